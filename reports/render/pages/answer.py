"""The tables that stand beside a workload's answer."""

from collections.abc import Callable
from functools import partial

from deadheat.reports import units
from deadheat.reports.intervals import Estimate, is_too_wide
from deadheat.reports.render.pages import fidelity
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, with_figures, words
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Standing, Verdict
from deadheat.reports.wording.sentences import load_of

METHOD = (
    "An entrant is one engine with one model and its settings. Its capacity is the highest load at which it meets "
    "the target, and its figures are taken at that load. Each figure is an average over rounds, and a round runs every "
    "entrant once. Under a figure is its 95% interval, the range that the true value is likely to lie in. ≥ and ≤ mark "
    "a figure that is only a bound, as the engine may do better at a load that was not tried."
)
_NO_FIGURE = {"none": "never met", "unknown": "not known"}


def standings(summary: Summary, workload: str) -> Table[Standing]:
    """All that a choice between the entrants turns on, in one row for each."""
    rows, money = _rows(summary, workload), partial(units.money, currency=summary.currency)
    yardstick = summary.workload(workload).yardstick
    figures: list[Column[Standing]] = [
        _estimate("Cost", yardstick.cost_unit, lambda standing: standing.cost, "≤", money),
        _estimate("Cost", f"per 1M {yardstick.input}s", lambda standing: standing.cost_per_million_inputs, "≤", money),
        _estimate(f"{yardstick.input}s".capitalize(), "per s", lambda standing: standing.inputs_per_s),
        _estimate("Tokens", "per GPU-hour", lambda standing: standing.tokens_per_gpu_hour),
        _estimate(
            "Tokens", "per hour", lambda standing: None if standing.tokens_per_gpu_hour else standing.tokens_per_hour
        ),
        Column(yardstick.wait_title, lambda s: units.duration_ms(getattr(s, yardstick.wait.field)), "typical wait"),
        Column("Speed", lambda s: units.number(s.tpot_ms and 1000 / s.tpot_ms), "tokens/s per user"),
        Column("Memory", partial(_memory, summary)),
        *(Column("Accuracy", partial(_score, summary, task.name), task.name) for task in summary.tasks),
        Column("Fidelity", lambda standing: fidelity.cell(summary, standing.entrant), "KL divergence"),
        Column("Changed", partial(_changed, summary), "answers"),
    ]
    columns: list[Column[Standing]] = [
        words("Entrant", lambda s: Cell(s.entrant, [s.precision] if s.precision else [], entrant=s.entrant)),
        words(_load_title(rows), load_cell),
        *with_figures(figures, rows),
    ]
    return Table(columns, rows)


def other_figures(summary: Summary, workload: str) -> Table[Standing]:
    rows, money = _rows(summary, workload), partial(units.money, currency=summary.currency)
    figures: list[Column[Standing]] = [
        _estimate("Requests", "per s", lambda standing: standing.requests_per_s),
        _estimate("Cost", "per 1M tokens, in and out", lambda each: each.cost_per_million_total_tokens, "≤", money),
        _estimate("Cost", "per 1,000 requests in time", lambda each: each.cost_per_thousand_good_requests, "≤", money),
        Column("Cached", lambda standing: units.share(standing.cached_share), "share of prompts"),
    ]
    shown = with_figures(figures, rows)
    return Table([ENTRANT, *shown], rows if shown else [])


def pairs(summary: Summary, workload: str) -> Table[Verdict]:
    """Every verdict, where the answer alone does not give them all."""
    rows = [verdict for verdict in summary.verdicts if verdict.workload == workload and verdict.outcome]
    columns: list[Column[Verdict]] = [
        words("Entrants", lambda verdict: " and ".join(verdict.entrants)),
        words("Outcome", lambda verdict: (verdict.outcome or "").replace("_", " ")),
        words("Verdict", lambda verdict: verdict.sentence),
    ]
    return Table(columns, rows if len(rows) > 1 else [])


def load_cell(standing: Standing) -> Cell:
    return Cell(load_of(standing) or _NO_FIGURE.get(standing.bound, ""), standing.notes)


def is_bound(standing: Standing, sign: str) -> bool:
    """A hosted API charges the same for a token at any load, so its cost is never a bound."""
    return standing.is_lower_bound and not (standing.is_hosted and sign == "≤")


def telling_interval(estimate: Estimate) -> tuple[float, float] | None:
    """Its interval, unless there were too few rounds for one that says anything."""
    interval = estimate.interval
    return interval if interval and not is_too_wide(interval) else None


def _load_title(rows: list[Standing]) -> str:
    """A throughput that was still rising at the highest load is no peak."""
    taken_at = {standing.at for standing in rows}
    if taken_at <= {"capacity"}:
        return "Capacity"
    return "Peak" if taken_at == {"peak"} else "Best load tried"


def _rows(summary: Summary, workload: str) -> list[Standing]:
    shown = featured_ids(summary)
    return [standing for standing in summary.standings if standing.workload == workload and standing.entrant in shown]


def _memory(summary: Summary, standing: Standing) -> Cell | str:
    """An engine takes nearly all of a GPU whatever it serves, so there it is the weights that differ."""
    entrant = next(entrant for entrant in summary.entrants if entrant.id == standing.entrant)
    if entrant.on_cpu and standing.memory_mib:
        return Cell(f"{units.number(standing.memory_mib / 1024)} GiB", ["in use"])
    if not entrant.shape:
        return units.MISSING
    rooms = (launch.facts.get("kv_cache_tokens") for launch in summary.launches if launch.entrant == entrant.id)
    room = [f"and room for {units.quantity(tokens)} tokens" for tokens in rooms if isinstance(tokens, int)]
    return Cell(f"{units.number(entrant.shape.weight_bytes / 2**30)} GiB", ["of weights", *room[:1]])


def _score(summary: Summary, task: str, standing: Standing) -> Cell | str:
    found = next((each for each in summary.accuracy if (each.entrant, each.task) == (standing.entrant, task)), None)
    if not found or found.score is None:
        return units.MISSING
    is_worse = any((gap.task, gap.worse) == (task, standing.entrant) for gap in summary.accuracy_gaps)
    interval = ["–".join(map(units.share, found.interval))] if found.interval else []
    return Cell(units.share(found.score), interval, "bad" if is_worse else None)


def _changed(summary: Summary, standing: Standing) -> Cell | str:
    """The share of its replies that differ from those of the plan's first entrant."""
    first = summary.entrants[0].id
    gaps = [gap for gap in summary.accuracy_gaps if {*gap.entrants} == {first, standing.entrant} and gap.agreement]
    if not (questions := sum(gap.questions for gap in gaps)):
        return units.MISSING
    identical = sum(gap.agreement.identical * gap.questions for gap in gaps if gap.agreement) / questions
    return Cell(units.share(1 - identical), [f"from {first}'s"])


def _estimate(
    title: str,
    unit: str,
    read: Callable[[Standing], Estimate | None],
    sign: str = "≥",
    write: Callable[[float], str] = units.quantity,
) -> Column[Standing]:
    """`sign` marks a figure that is only a bound."""

    def cell(standing: Standing) -> Cell | str:
        if not (estimate := read(standing)):
            return units.MISSING
        bound = f"{sign} " if is_bound(standing, sign) else ""
        interval = telling_interval(estimate)
        under = "–".join(map(write, interval)) if interval else "too few rounds"
        return Cell(bound + write(estimate.value), [under] if estimate.interval else [])

    return Column(title, cell, unit)
