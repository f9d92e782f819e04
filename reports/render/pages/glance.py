"""A workload's answer at a glance: the page's first screen, the card, and a run's last lines in the terminal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from deadheat.reports import units
from deadheat.reports.intervals import Estimate
from deadheat.reports.metrics import parse_targets
from deadheat.reports.render.pages import answer, problems, tuning
from deadheat.reports.render.pages.cost_chart import CostChart
from deadheat.reports.render.pages.curves import Curves
from deadheat.reports.render.pages.table import Tone
from deadheat.reports.store.money import Bill
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Answer, Standing, Verdict
from deadheat.reports.wording import headline, money, sentences
from deadheat.reports.yardsticks import Yardstick

_OUTCOMES: dict[str | None, tuple[str, Tone | None]] = {
    "winner": ("A clear answer", "good"),
    "dead_heat": ("A dead heat", "good"),
    "undecided": ("Undecided", "doubt"),
    "invalid": ("No verdict", "bad"),
    None: ("Not finished", "doubt"),
}


class KeyFigure(NamedTuple):
    label: str
    value: str
    unit: str = ""
    notes: Sequence[str] = ()


class Caution(NamedTuple):
    text: str
    tone: Tone
    anchor: str
    """Of the section that says more."""


@dataclass(frozen=True, kw_only=True)
class Glance:
    sentence: str
    outcome: str
    """A word or two, or nothing in a race of one."""
    tone: Tone | None
    terms: str
    """How to settle a lead that could be chance, and then the target and the traffic."""
    figures: list[KeyFigure]
    cautions: list[Caution]
    chart: CostChart


def glance(summary: Summary, curves: Curves) -> Glance:
    workload = curves.workload
    found = next((each for each in summary.answers if each.workload == workload.name), None)
    found = found or Answer(workload=workload.name, sentence="", headline="This race has no answer yet.")
    standings = {standing.entrant: standing for standing in summary.standings if standing.workload == workload.name}
    named = [standings[name] for name in found.entrants]
    verdict = summary.verdict_of(found)
    outcome, tone = _OUTCOMES[verdict.outcome] if verdict else ("", None)
    tuned = tuning.headline(summary, found)
    way_on = "" if tuned else _way_to_settle(summary, verdict)
    return Glance(
        sentence=tuned or found.headline,
        outcome="" if tuned else outcome,
        tone=tone,
        terms=" ".join(filter(None, [way_on, *_terms(summary, workload)])),
        figures=_Figures(summary, workload.yardstick, named, verdict).all() if named else [],
        cautions=sorted(dict.fromkeys(_cautions(summary, found, curves)), key=_urgency),
        chart=CostChart(summary, curves),
    )


def _way_to_settle(summary: Summary, verdict: Verdict | None) -> str:
    """Any other verdict with no winner has its next step among the cautions."""
    could_be_chance = verdict and verdict.outcome == "undecided" and verdict.reason_code == "within_noise"
    return sentences.next_step(verdict, summary) if verdict and could_be_chance else ""


def _terms(summary: Summary, workload: Workload) -> Iterator[str]:
    targets = headline.of_targets(parse_targets(workload.slo))
    yield f"Target: {targets}." if targets else "There is no latency target."
    is_one_of_several = len(summary.workloads) > 1
    if workload.description:
        yield f"Traffic{f' ({workload.name})' if is_one_of_several else ''}: {workload.description}."
    elif is_one_of_several:
        yield f"Traffic: {workload.name}."


def _cautions(summary: Summary, found: Answer, curves: Curves) -> Iterator[Caution]:
    """Each is one line, and the page has the whole of it further down."""
    if unfinished := problems.unfinished(summary):
        yield Caution(f"{unfinished.title}.", "doubt", "details")
    yield from (Caution(text, "doubt", "details") for text in found.cautions)
    yield from (
        Caution(gap.sentence, "bad", "accuracy") for gap in summary.accuracy_gaps if gap.worse in found.entrants
    )
    for cut in summary.truncation:
        if cut.entrant in found.entrants and cut.outcome in ("cuts", "may_cut"):
            yield Caution(cut.sentence, "bad" if cut.outcome == "cuts" else "doubt", "accuracy")
    for score in summary.accuracy:
        if score.entrant in found.entrants and score.failed:
            failed = f"{score.failed:,} of {score.entrant}'s {score.requests:,} requests for {score.task} failed."
            yield Caution(failed, "bad", "accuracy")
    errors = [problem for problem in problems.of_workload(curves) if problem.tone == "bad"]
    yield from (Caution(f"{error.title}.", "bad", "curves") for error in errors)
    yield from (Caution(f"{problem.title}.", problem.tone, "problems") for problem in problems.of_run(summary))
    for other in summary.answers if found.workload == summary.workloads[0].name else []:
        if _gist(summary, other) != _gist(summary, found):
            yield Caution(f"The workload {other.workload} has another answer: {other.headline}", "doubt", "details")


def _urgency(caution: Caution) -> tuple[bool, bool]:
    """What bears on the answer itself comes first, and then the worst."""
    return caution.anchor != "details", caution.tone != "bad"


def _gist(summary: Summary, found: Answer) -> tuple[object, ...]:
    """What a reader would act on: the outcome and its winner or, in a race of one, whether any load passed."""
    if verdict := summary.verdict_of(found):
        return verdict.outcome, verdict.winner
    return tuple(each.bound == "none" for each in summary.standings if each.workload == found.workload)


def _how_sure(interval: tuple[float, float] | None, write: Callable[[float], str], bound: str) -> str:
    return f"95% sure: {headline.of_range(interval, write, bound)}" if interval else money.NO_RANGE


@dataclass(frozen=True)
class _Figures:
    summary: Summary
    yardstick: Yardstick
    standings: list[Standing]
    """The leader's, and then its closest rival's if it has one."""
    verdict: Verdict | None

    def all(self) -> list[KeyFigure]:
        if not self.verdict:
            return [self._users(), self._capacity(), self._bill() or self._price()]
        if self.verdict.outcome == "invalid":  # A large figure would be quoted without its reason.
            return [KeyFigure(label, "Not known") for label in (self._cost_label, "Capacity", "The lead")]
        return [self._price(), self._capacity(), self._bill() or self._lead(self.verdict)]

    @property
    def _cost_label(self) -> str:
        return f"Cost of a million {self.yardstick.token}s"

    def _price(self) -> KeyFigure:
        price = partial(units.money, currency=self.summary.currency)
        if next(each for each in self.summary.entrants if each.id == self.standings[0].entrant).is_priced:
            return self._with_price_of_inputs(self._estimate(self._cost_label, self.yardstick.cost, price, bound="≤"))
        field, unit = ("tokens_per_gpu_hour", "per GPU-hour")
        if not self.standings[0].tokens_per_gpu_hour:
            field, unit = ("tokens_per_hour", "an hour")
        return self._estimate(f"{self.yardstick.token.capitalize()}s (no price was given)", field, units.quantity, unit)

    def _with_price_of_inputs(self, figure: KeyFigure) -> KeyFigure:
        leader = self.standings[0]
        if not (cost := leader.cost_per_million_inputs):
            return figure
        price = ("≤ " if answer.is_bound(leader, "≤") else "") + units.money(cost.value, self.summary.currency)
        return figure._replace(notes=[*figure.notes, f"{price} for a million {self.yardstick.input}s"])

    def _capacity(self) -> KeyFigure:
        thing, field = (self.yardstick.input, "inputs_per_s") if self.yardstick.input else ("request", "requests_per_s")
        figure, crowd = (
            self._estimate("Capacity", field, units.number, f"{thing}s/s"),
            self.standings[0].users,
        )
        return (
            figure._replace(label=f"Capacity ({headline.users(crowd)} at once)") if crowd and self.verdict else figure
        )

    def _users(self) -> KeyFigure:
        (standing,) = self.standings
        if not standing.users:
            return KeyFigure("Users at once", "Not known")
        count, unit = headline.users(standing.users).split()
        return KeyFigure(
            "Users at once", ("≥ " if standing.is_lower_bound else "") + count, unit, ["each waiting for a reply"]
        )

    def _estimate(
        self, label: str, field: str, write: Callable[[float], str], unit: str = "", bound: str = "≥"
    ) -> KeyFigure:
        def written(standing: Standing) -> str | None:
            found: Estimate | None = getattr(standing, field)
            return (f"{bound} " if answer.is_bound(standing, bound) else "") + write(found.value) if found else None

        leader, *rivals = self.standings
        if not (value := written(leader)):
            return KeyFigure(label, "Not known")
        interval = answer.telling_interval(getattr(leader, field))
        sure = _how_sure(interval, write, bound if answer.is_bound(leader, bound) else "")
        whose = [f"on {leader.entrant}, against {written(rival) or 'no figure'} on {rival.entrant}" for rival in rivals]
        return KeyFigure(label, value, unit, [*whose, sure])

    def _lead(self, verdict: Verdict) -> KeyFigure:
        if not (ahead := headline.margin_of(verdict, {standing.entrant: standing for standing in self.standings})):
            return KeyFigure("The lead", "Not known")
        value = f"{verdict.lead_bound} {units.percent(ahead.share)}".strip()
        sure = _how_sure(ahead.interval, units.percent, verdict.lead_bound)
        rounds = f"over {verdict.rounds} round{'s' if verdict.rounds != 1 else ''} of the race"
        why_no_win = "too small to matter" if verdict.outcome == "dead_heat" else "undecided"
        label = "The lead" if verdict.winner else f"The lead ({why_no_win})"
        return KeyFigure(label, value, "cheaper" if ahead.is_saving else headline.more_tokens(verdict), [rounds, sure])

    def _bill(self) -> KeyFigure | None:
        """Only one that can be relied on."""
        summary, (leader, *rivals) = self.summary, self.standings
        bills = summary.sound_bills(leader.workload)
        if not (bill := bills.get(leader.entrant)):
            return None
        label = f"{'Estimate' if bill.is_estimate else 'The bill'} for {bill.requests_per_s:,g} requests/s"
        bound, ends = "≤ " if bill.is_at_most else "", money.range_needed(bill)
        unsure = (
            f" (it could be {ends})" if ends else "" if summary.supply_of(bill).interval else f" ({money.NO_RANGE})"
        )
        needs = [f"{money.hardware_needed(bill)}{unsure} on {bill.entrant}"]  # The card cuts a long note at its end.
        notes = [
            *(needs if bill.replicas else []),
            *self._other_bills(bill, [bills.get(rival.entrant) for rival in rivals]),
        ]
        if bill.monthly is None:
            return KeyFigure(label, bound + money.hardware_needed(bill), "", notes)
        return KeyFigure(label, bound + units.money(bill.monthly, summary.currency), "a month", notes)

    def _other_bills(self, bill: Bill, rivals: Sequence[Bill | None]) -> list[str]:
        currency, said = self.summary.currency, []
        for rival in filter(None, rivals):
            if rival.requests_per_s != bill.requests_per_s:
                continue
            if rival.entrant in bill.same_as:
                said.append(f"the same on {rival.entrant}")
            else:
                amount = money.hardware_needed(rival) if rival.monthly is None else units.money(rival.monthly, currency)
                said.append(f"{money.hedge_of(rival)}{amount} on {rival.entrant}")
        missed = (s for s in self.summary.standings if s.workload == bill.workload and s.bound == "none")
        left_out = {standing.entrant for standing in (*self.standings, *missed)}
        hosted = [
            found
            for found in self.summary.hosted
            if (found.workload, found.requests_per_s) == (bill.workload, bill.requests_per_s)
            and found.monthly
            and found.name not in left_out
        ]
        if cheapest := min(hosted, key=lambda found: found.monthly or 0, default=None):
            said.append(f"{units.money(cheapest.monthly, currency)} on {cheapest.name}")
        return [", and ".join(said)] if said else []
