"""Whether a comparison holds. Verdicts, merged runs, studies, the gate and a site's history all ask here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from deadheat.engines.common.settings import SettingOutcome, differs
from deadheat.reports import units
from deadheat.reports.fairness.nodes import belong_together, several_nodes
from deadheat.reports.fairness.pairing import TOLERATED_DIFFERENCE, tolerated_reasoning
from deadheat.reports.fairness.pictures import differ, tokens_by_entrant
from deadheat.reports.steps.costs import request_tokens
from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.steps.inputs import has_cut_inputs, tolerated_gap
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.summary import INTACT_FILES, Step
from deadheat.reports.verdict.side import Side

_ALIKE_WITHIN = 1.5  # Two entrants share a fault alike if neither has half as much again of it.
_WORK = {
    "replies reached {:.0%} and {:.0%} of their cap": ("output_tokens", "output_tokens_asked"),
    "the servers counted {:.0%} and {:.0%} of the prompt tokens sent": ("prompt_tokens", "prompt_tokens_sent"),
}
SPOILING_CHECKS = {"same_work": "unequal_work", "same_traffic": "other_traffic", "same_results": "other_results"}
"""The checks whose failure spoils a comparison, with the code of each one's reason. Any other is a warning."""


@dataclass(frozen=True)
class Fault:
    """Something about one entrant that the plan did not ask for, and that may have moved its figure."""

    reason: Reason
    may_flatter: bool = False
    may_hurt: bool = False
    kind: str | None = None
    """Faults of one kind and about one size cancel between entrants. None for a fault that never does."""
    size: float = 1.0


def obstacle(ahead: Side, behind: Side) -> Reason | None:
    """What, other than the engines, could have put `ahead` in front of `behind`, or level with it."""
    if reason := unequal_terms(ahead, behind) or _other_nodes(ahead, behind):
        return reason
    ours, theirs = faults_of(ahead), faults_of(behind)
    unshared = [
        *(fault for fault in ours if fault.may_flatter and not _is_shared(fault, theirs)),
        *(fault for fault in theirs if fault.may_hurt and not _is_shared(fault, ours)),
    ]
    return unshared[0].reason if unshared else _less_accurate(ahead, behind)


def caveat(side: Side) -> str | None:
    """Why one entrant's figure may not stand beside those of other runs."""
    if side.summary.provisional:
        return "the run is unfinished"
    checks = (c for c in side.summary.checks if c.workload == side.workload.name and side.name in c.entrants)
    reasons = [Reason(SPOILING_CHECKS[check.name]) for check in checks if check.name in SPOILING_CHECKS]
    reasons += [fault.reason for fault in faults_of(side)]
    if reason := next(iter(reasons), None) or _less_accurate(side, None):
        return str(reason)
    if side.has("at_least") or (side.workload.slo and not side.workload.searched):
        return "it is only a lower bound"
    return None if side.hardware else "its hardware was not recorded"


def unrankable(by_run: Mapping[str, Side]) -> Reason | None:
    """Why two entrants of separate runs cannot be ranked, whatever their figures. The keys are the runs' labels."""
    if unfinished := [label for label, side in by_run.items() if side.summary.provisional]:
        return Reason("unfinished", {"run": unfinished[0]})
    first, second = by_run.values()
    if first.entrant.model != second.entrant.model:
        return Reason("other_models")
    # Tokens per GPU-hour already allows for how many there are of one card.
    same_card = first.entrant.gpu and first.entrant.gpu == second.entrant.gpu
    priced = first.entrant.is_priced and second.entrant.is_priced
    found = [_cards_found(side) for side in (first, second)]
    same_hardware = first.hardware == second.hardware and not (all(found) and found[0] != found[1])
    return None if same_hardware or same_card or priced else Reason("needs_prices")


def unequal_terms(first: Side, second: Side) -> Reason | None:
    """Whether they were sent other requests or did other work, which spoils a comparison whoever is ahead."""
    if first.summary is not second.summary:
        if batch := first.workload.batch:
            return _disputed(first) or _disputed(second) or _unequal_inputs(first.deciding, second.deciding, batch)
        lengths = _unequal_lengths(first.deciding, second.deciding)
        return _unequal_pictures(first, second) or lengths or _unequal_reasoning(first, second)
    names = {first.name, second.name}
    for check in first.summary.checks:
        if check.name in SPOILING_CHECKS and check.workload == first.workload.name and names <= set(check.entrants):
            return Reason(SPOILING_CHECKS[check.name])
    return None


def faults_of(side: Side) -> list[Fault]:
    return [*_of_launches(side), *_of_steps(side)]


def _cards_found(side: Side) -> set[str]:
    """What its pods were given, which is known even if the plan names no card."""
    return {str(launch.facts["gpu"]) for launch in side.launches if "gpu" in launch.facts}


def _other_nodes(first: Side, second: Side) -> Reason | None:
    if first.summary is not second.summary or not belong_together(first.entrant, second.entrant):
        return None
    nodes = several_nodes([*first.launches, *second.launches])
    return Reason("other_nodes", {"nodes": " and ".join(nodes)}) if nodes else None


def _is_shared(fault: Fault, others: Sequence[Fault]) -> bool:
    return any(fault.kind and other.kind == fault.kind and other.size * _ALIKE_WITHIN >= fault.size for other in others)


def _of_launches(side: Side) -> Iterator[Fault]:
    who = {"entrant": side.name}
    if any(launch.died for launch in side.launches):  # The launches that survived are its best ones.
        yield Fault(Reason("died", who), may_flatter=True)
    finished = [launch for launch in side.launches if launch.status == "ok"]
    if any(launch.tunnelled for launch in finished):  # It slows a quick engine more than a slow one.
        yield Fault(Reason("port_forward", who), may_flatter=True, may_hurt=True)
    if len(versions := dict.fromkeys(launch.version for launch in finished if launch.version)) > 1:
        reason = Reason("version_changed", who | {"versions": ", then ".join(versions)})
        yield Fault(reason, may_flatter=True, may_hurt=True)
    for field in dict.fromkeys(field for launch in finished for field in launch.left_out.get(side.workload.name, ())):
        yield Fault(Reason("field_left_out", who | {"field": field}), may_flatter=True, may_hurt=True, kind=field)
    for outcome in (outcome for launch in finished for outcome in launch.settings):
        if differs(outcome) and not _is_roomier_context(outcome):
            found = {"setting": outcome.name, "asked": outcome.asked, "effective": outcome.effective}
            kind = f"{outcome.name} = {outcome.effective}"
            yield Fault(Reason("setting_differs", who | found), may_flatter=True, may_hurt=True, kind=kind)
    was_set = any(launch.was_set_to_speculate for launch in finished)
    if side.workload.synthetic and (was_set or any(step.speculation for step in side.deciding)):
        yield Fault(Reason("synthetic_speculation", who), may_flatter=True, kind="speculation")


def _is_roomier_context(outcome: SettingOutcome) -> bool:
    """Some engines round a context up. Every request still fits, as it does in the one that was asked for."""
    return outcome.name == "max_context" and isinstance(outcome.effective, int) and outcome.effective > outcome.asked


def _of_steps(side: Side) -> Iterator[Fault]:
    # This never cancels: if both cut, the price of the tokens that were sent is wrong for both.
    if cut := [step for step in side.deciding if has_cut_inputs(step, side.workload, side.entrant)]:
        share = _share(cut, "prompt_tokens", "prompt_tokens_sent")
        yield Fault(Reason("cut_inputs", {"entrant": side.name, "share": share}), may_flatter=True)
    for flag in ("cached_prompts", "still_reasoning", "still_filling", *DISTURBANCES):
        if not (flagged := [step for step in side.deciding if flag in step.flags]):
            continue
        reason = Reason(flag, {"entrant": side.name, "load": units.load(flagged[0].load)})
        if flag == "cached_prompts":
            cached = fmean(step.cached_share or 0 for step in side.deciding)
            yield Fault(reason, may_flatter=True, kind=flag, size=cached)
        elif flag == "still_reasoning":  # If both did, `same_work` says whether they did so alike.
            yield Fault(reason, may_flatter=True, may_hurt=True, kind=flag)
        elif flag == "still_filling":  # It lowers throughput and latency both, by as much as the engine batches.
            yield Fault(reason, may_flatter=True, may_hurt=True)
        elif flag == "client_limited":  # A ceiling of ours makes any two engines look alike.
            yield Fault(reason, may_hurt=True)
        else:
            lost = fmean(step.disturbed.get(flag, float(flag in step.flags)) for step in side.deciding)
            yield Fault(reason, may_hurt=True, kind=flag, size=lost)


def _less_accurate(side: Side, rival: Side | None) -> Reason | None:
    """Accuracy is compared only within a run, so against another run any loss in its own counts."""
    for gap in side.summary.accuracy_gaps:
        if gap.worse == side.name and not (rival and rival.summary is side.summary and rival.name not in gap.entrants):
            return Reason("less_accurate", {"entrant": side.name, "task": gap.task})
    if any(check.name == INTACT_FILES for check in side.summary.checks):
        finished = (launch for launch in side.summary.launches if launch.status == "ok")
        readable = {(launch.entrant, task) for launch in finished for task in launch.answer_sheets}
        names = [side.name, rival.name] if rival and rival.summary is side.summary else [side.name]
        for name, task in product(names, side.summary.tasks):
            can_spoil = task.kind == "graded" or task.workload == side.workload.name
            if can_spoil and (name, task.name) not in readable:
                return Reason("answers_lost", {"entrant": name, "task": task.name})
    return None


def _disputed(side: Side) -> Reason | None:
    """Nothing says which of two that disagree is right, so neither stands against another run."""
    failed = (c for c in side.summary.checks if c.name == "same_results" and c.workload == side.workload.name)
    own_names = {launch.entrant for launch in side.launches}  # The gate gives a side another name.
    is_disputed = any(own_names.intersection(check.entrants) for check in failed)
    return Reason("disputed_results", {"entrant": side.name}) if is_disputed else None


def _unequal_pictures(first: Side, second: Side) -> Reason | None:
    """We have no count of a prompt with pictures to hold each server's against, so theirs are compared directly."""
    for pictures in first.workload.pictures:
        counts = (tokens_by_entrant(pictures, side.launches).values() for side in (first, second))
        ours, theirs = (next(iter(own), None) for own in counts)  # Not by name, as the gate gives a side another.
        if not (ours and theirs):  # A bare race asks for no such counts.
            prompts = (request_tokens(side.deciding) for side in (first, second))
            ours, theirs = (round(tokens.prompt) if tokens else None for tokens in prompts)
        if ours and theirs and differ(ours, theirs):
            return Reason("unequal_tiling", {"first": ours, "second": theirs})
    return None


def _unequal_lengths(first: Sequence[Step], second: Sequence[Step]) -> Reason | None:
    """Two runs drew different requests, so each is held against what it was asked for."""
    for words, fields in _WORK.items():
        ours, theirs = _share(first, *fields), _share(second, *fields)
        if ours and theirs and max(ours, theirs) > (1 + TOLERATED_DIFFERENCE) * min(ours, theirs):
            return Reason("unequal_lengths", {"what": words.format(ours, theirs)})
    return None


def _unequal_reasoning(first: Side, second: Side) -> Reason | None:
    """Unless the race is about it, a reply with no sign of reasoning may only lack a parser."""
    ours, theirs = (_each(side.deciding, "reasoning_tokens") for side in (first, second))
    if ours is None or theirs is None or not (first.workload.is_about_reasoning or (ours and theirs)):
        return None
    is_unequal = abs(ours - theirs) > tolerated_reasoning(ours, theirs, _each(first.deciding, "output_tokens") or 0)
    return Reason("unequal_reasoning", {"first": ours, "second": theirs}) if is_unequal else None


def _each(steps: Sequence[Step], tokens: str) -> float | None:
    """The mean for a reply. None if there was no reply, or some were not counted."""
    totals = [getattr(step, tokens) for step in steps if step.requests.ok]
    return sum(totals) / sum(step.requests.ok for step in steps) if totals and None not in totals else None


def _unequal_inputs(first: Sequence[Step], second: Sequence[Step], batch: int) -> Reason | None:
    ours, theirs = (_share(steps, "prompt_tokens", "prompt_tokens_sent") for steps in (first, second))
    if not (ours and theirs):
        return None
    sent = fmean(step.prompt_tokens_sent / step.requests.ok for step in first if step.prompt_tokens_sent)
    is_unequal = abs(ours - theirs) * sent > tolerated_gap(sent, batch)
    return Reason("unequal_inputs", {"first": ours, "second": theirs}) if is_unequal else None


def _share(steps: Sequence[Step], done: str, asked: str) -> float | None:
    counted = [step for step in steps if getattr(step, done) and getattr(step, asked)]
    total: int = sum(getattr(step, asked) for step in counted)
    return sum(getattr(step, done) for step in counted) / total if total else None
