"""What a run ends with in the terminal: the answer and its price. The whole of each is printed further up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from deadheat.reports import units
from deadheat.reports.render.pages.blocks import Paragraph
from deadheat.reports.render.pages.curves import Curves, workload_curves
from deadheat.reports.render.pages.glance import Glance, glance
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import COSTS, Answer, Standing, Verdict
from deadheat.reports.wording import sentences
from deadheat.reports.yardsticks import YARDSTICKS

WIDTH = 80

_PRICES: dict[str, str] = {
    **{yardstick.cost: f"Cost of a million {yardstick.token}s" for yardstick in YARDSTICKS.values()},
    "tokens_per_gpu_hour": "Tokens per GPU-hour (no price was given)",
    "tokens_per_hour": "Tokens per hour (no price was given)",
}


@dataclass(frozen=True)
class _Workload:
    answer: Answer
    glance: Glance
    verdict: Verdict | None
    standings: list[Standing]
    """Those whose figures may be quoted, the leader's first."""

    @property
    def in_a_word(self) -> str:
        outcome = f"{self.verdict.winner} wins" if self.verdict and self.verdict.winner else self.glance.outcome.lower()
        return f"{self.answer.workload} ({outcome})" if outcome else self.answer.workload


def last_lines(summary: Summary, fits: Callable[[list[Paragraph]], bool]) -> list[Paragraph]:
    """The fullest ending that fits. The first answer, its reason and next step, and a caution are kept regardless."""
    curves = {each.workload.name: each for each in workload_curves(summary)}
    workloads = [_workload(summary, answer, curves[answer.workload]) for answer in summary.answers]
    endings = list(_endings(summary, workloads)) if workloads else [[]]
    return next(filter(fits, endings), endings[-1])


def _workload(summary: Summary, answer: Answer, curves: Curves) -> _Workload:
    name = answer.workload
    verdict = summary.verdict_of(answer)
    standings = {standing.entrant: standing for standing in summary.standings if standing.workload == name}
    quoted = [] if verdict and verdict.outcome in (None, "invalid") else answer.entrants
    if quoted and _sweep_sentence(summary):
        quoted = [best.entrant for best in summary.studies[0].bests if best.workload == name and best.entrant]
    alone = replace(summary, answers=[answer])  # Or another workload's answer would be a caution as well as a line.
    return _Workload(answer, glance(alone, curves), verdict, [standings[entrant] for entrant in quoted])


def _sweep_sentence(summary: Summary) -> str:
    """A race of one sweep's setups asks which of them is best, on all its workloads at once."""
    is_one_sweep = len(summary.studies) == 1 and all(entrant.sweep for entrant in summary.entrants)
    return summary.studies[0].sentence if is_one_sweep else ""


def _endings(summary: Summary, workloads: list[_Workload]) -> Iterator[list[Paragraph]]:
    """The fullest first. What goes is a further figure, then other prices, the later workloads, and the price."""
    for count in range(len(workloads), 0, -1):
        shown, rest = workloads[:count], workloads[count:]
        answers = _answers(summary, shown, rest)
        said = " ".join(answer.text for answer in answers)
        cautions = _cautions([c.text for each in workloads for c in each.glance.cautions if c.text not in said])
        priced = [standing for each in shown for standing in each.standings[: 1 if workloads[1:] else 2]]
        prices = [list(_price(summary, priced[:most])) for most in range(len(priced) or 1, 0, -1)]
        if len(workloads) == 1 and not _sweep_sentence(summary):
            prices.insert(0, [*prices[0], *_further_figure(shown[0], prices[0])])
        yield from ([*answers, *price, *cautions] for price in prices)
    yield [*answers, *cautions]


def _answers(summary: Summary, shown: Sequence[_Workload], rest: Sequence[_Workload]) -> list[Paragraph]:
    def named(each: _Workload, text: str) -> str:
        return f"{each.answer.workload}: {text}" if text and len(summary.workloads) > 1 else text

    if sentence := _sweep_sentence(summary):
        spoilt = [named(each, _way_on(summary, each)) for each in shown if each.glance.tone == "bad"]
        return [Paragraph(" ".join([sentence, *spoilt[:1]]), "verdict")]
    answers = [
        Paragraph(named(each, f"{each.answer.headline} {_way_on(summary, each)}".strip()), "verdict") for each in shown
    ]
    return [*answers, Paragraph(_see_above(rest))] if rest else answers


def _see_above(rest: Sequence[_Workload]) -> str:
    return _first_that_fits(
        f"See above for {', '.join(each.in_a_word for each in rest)}.",
        f"See above for {', '.join(each.answer.workload for each in rest)}.",
        f"See above for the other {f'{len(rest)} workloads' if rest[1:] else 'workload'}.",
    )


def _way_on(summary: Summary, workload: _Workload) -> str:
    """Why there is no winner, and what to do about it."""
    if not (verdict := workload.verdict):
        return "" if any(each.requests_per_s for each in workload.standings) else _way_to_a_figure(summary, workload)
    if verdict.outcome not in ("undecided", "invalid"):
        return ""
    if verdict.reason_code == "within_noise":  # The headline has said why.
        return sentences.next_step(verdict, summary)
    return workload.answer.cautions[0]


def _way_to_a_figure(summary: Summary, workload: _Workload) -> str:
    """For a race of one."""
    for found in (*summary.capacities, *summary.peaks):
        if found.workload == workload.answer.workload and found.reason_code:
            reason = Reason(found.reason_code, found.reason_figures)
            return reason.next_step if reason.code == "never_met" else f"That is because {reason}. {reason.next_step}"
    return ""


def _price(summary: Summary, standings: Sequence[Standing]) -> Iterator[Paragraph]:
    """A line for each kind of token, since their prices cannot stand side by side."""
    by_token = defaultdict(list)
    for standing in standings:
        by_token[summary.workload(standing.workload).yardstick.token].append(standing)
    for alike in by_token.values():
        yield from _price_of_alike(summary, alike)


def _price_of_alike(summary: Summary, standings: Sequence[Standing]) -> Iterator[Paragraph]:
    field = next((field for field in _PRICES if getattr(standings[0], field)), None)
    if not field:
        return

    def written(standing: Standing) -> str:
        value = getattr(standing, field).value
        figure = units.money(value, summary.currency) if field in COSTS else units.quantity(value)
        bound = ("≤ " if field in COSTS else "≥ ") if standing.is_lower_bound else ""
        where = f" for {standing.workload}" if len(summary.workloads) > 1 else ""
        return f"{bound}{figure} on {standing.entrant}{where}"

    yield Paragraph(f"{_PRICES[field]}: {', '.join(written(each) for each in standings if getattr(each, field))}.")


def _further_figure(workload: _Workload, price: Sequence[Paragraph]) -> Iterator[Paragraph]:
    """The page's last key figure, which is the lead or the bill, unless it is the price once more."""
    for figure in workload.glance.figures[-1:]:
        if price and figure.notes and figure.value not in price[0].text:
            yield Paragraph(f"{figure.label}: {f'{figure.value} {figure.unit}'.strip()} ({figure.notes[0]}).")


def _cautions(texts: Sequence[str]) -> list[Paragraph]:
    if not (distinct := list(dict.fromkeys(texts))):
        return []
    first, *more = distinct
    opening = re.split(r": |\. | \(", first)[0].removesuffix(".")
    read = f"See {len(distinct)} cautions above." if more else "See the caution above."
    choices = [f"! {first} {read}" if more else f"! {first}"]
    if " " in opening:  # A name alone is no sentence.
        choices.append(f"! {opening}. {read}")
    return [Paragraph(_first_that_fits(*choices, f"! {read}"), "warning")]


def _first_that_fits(*lines: str) -> str:
    return next((line for line in lines if len(line) <= WIDTH), lines[-1])
