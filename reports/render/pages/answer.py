"""The tables that stand beside a workload's answer."""

from collections.abc import Callable

from deadheat.reports import units
from deadheat.reports.intervals import Estimate, is_too_wide
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, with_figures, words
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Standing, Verdict
from deadheat.reports.wording.sentences import load_of

METHOD = (
    "Each figure is the geometric mean over rounds, with its 95% interval under it. ≥ and ≤ mark a figure that is "
    "only a bound: the engine may do better at a load that was not tried. Costs are in the currency of the price."
)
_NO_FIGURE = {"none": "never met", "unknown": "not known"}


def standings(summary: Summary, workload: str) -> Table[Standing]:
    rows = _rows(summary, workload)
    figures: list[Column[Standing]] = [
        _estimate("Cost", "per 1M output", lambda standing: standing.cost_per_million_output_tokens, "≤"),
        _estimate("Tokens", "per GPU-hour", lambda standing: standing.tokens_per_gpu_hour),
        _estimate(
            "Tokens", "per hour", lambda standing: None if standing.tokens_per_gpu_hour else standing.tokens_per_hour
        ),
        _estimate("Requests", "per s", lambda standing: standing.requests_per_s),
        _estimate("Cost", "per 1M total", lambda standing: standing.cost_per_million_total_tokens, "≤"),
        _estimate("Cost", "per 1,000 good requests", lambda standing: standing.cost_per_thousand_good_requests, "≤"),
        Column("Cached", lambda standing: units.share(standing.cached_share), "share"),
    ]
    columns: list[Column[Standing]] = [
        ENTRANT,
        words(_load_title(rows), load_cell),
        *with_figures(figures, rows),
    ]
    if any(standing.precision for standing in rows):
        columns.append(words("Weights", lambda standing: standing.precision or "not known"))
    return Table(columns, rows)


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


def is_lower_bound(standing: Standing) -> bool:
    return standing.bound == "at_least" or standing.at == "highest_load" or bool(standing.bracket)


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


def _estimate(title: str, unit: str, read: Callable[[Standing], Estimate | None], sign: str = "≥") -> Column[Standing]:
    """`sign` marks a figure that is only a bound."""

    def cell(standing: Standing) -> Cell | str:
        if not (estimate := read(standing)):
            return units.MISSING
        bound = f"{sign} " if is_lower_bound(standing) else ""
        interval = telling_interval(estimate)
        under = "–".join(map(units.quantity, interval)) if interval else "too few rounds"
        return Cell(bound + units.quantity(estimate.value), [under] if estimate.interval else [])

    return Column(title, cell, unit)
