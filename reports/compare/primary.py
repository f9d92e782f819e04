"""Throughput or cost, from one run to the next: a regression, a pass, or the reason why it is neither."""

from statistics import geometric_mean

from deadheat.reports.compare.values import Shift, direction
from deadheat.reports.intervals import is_too_wide
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.summary import WORK_CHECKS
from deadheat.reports.store.verdicts import COSTS, MetricName
from deadheat.reports.verdict.faults import obstacle
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.verdict import Rule, interval_of, ratio_of


def judge_primary(shift: Shift, old: Side, new: Side, metric: MetricName, tolerance: float) -> Shift:
    shift.old, shift.new = _figure(old, metric), _figure(new, metric)
    if shift.old and new.failures and not (old.failures and new.capacities):
        return shift.ends("regression", Reason("now_fails", {"failures": new.failures, "launches": len(new.launches)}))
    if unfinished := _unfinished(old, "old") or _unfinished(new, "new"):
        return shift.ends("unknown", unfinished)
    if shift.old and _never_served(new):
        fault = obstacle(old, new)
        lost = Reason("no_longer_meets_targets" if new.workload.slo else "always_failed")
        return shift.ends("unknown", fault) if fault else shift.ends("regression", lost)
    if shift.new and _never_served(old):
        fault = obstacle(new, old)
        return shift.ends("unknown", fault) if fault else shift.ends("better", old.why("none"))
    if not (shift.old and shift.new):
        return shift.ends("unknown", _why_no_figure(old if shift.new else new))
    return _weigh(shift, old, new, Rule(metric=metric, margin=min(new.summary.margin, tolerance), pairs=1), tolerance)


def _weigh(shift: Shift, old: Side, new: Side, rule: Rule, tolerance: float) -> Shift:
    ratio = ratio_of(new, old, rule.metric)
    shift.ratio, shift.interval = ratio.value, interval_of(new, old, rule)
    if not shift.interval:
        return shift.ends("unknown", obstacle(old, new) or obstacle(new, old) or Reason("one_round"))
    ends = (shift.interval[0], ratio.value, shift.interval[1])
    least_loss, loss, most_loss = sorted(end - 1 if rule.metric in COSTS else 1 - end for end in ends)
    if least_loss > 0 and loss > rule.margin:
        if doubt := _doubt(old, new):
            return shift.ends("unknown", doubt)
        shift.outcome = "regression"
    elif doubt := _doubt(new, old):
        shift.ends("unknown", doubt)
    elif most_loss <= tolerance:
        shift.outcome = direction(-most_loss, -least_loss)
    elif new.workload.slo and not (old.workload.searched and new.workload.searched):
        shift.ends("unknown", Reason("brackets_overlap"))
    elif is_too_wide(shift.interval):
        shift.ends("unknown", Reason("too_few_rounds"))
    else:
        figures = {"loss": most_loss, "tolerance": tolerance}
        if rounds := ratio.rounds_needed(tolerance, 1):
            shift.ends("unknown", Reason("loss_not_ruled_out", figures | {"rounds": rounds}))
        else:
            shift.ends("unknown", Reason("tolerance_too_fine", figures))
    return shift


def _doubt(ahead: Side, behind: Side) -> Reason | None:
    """A lower bound on the one in front only understates its lead. On the other, it may hide anything."""
    return obstacle(ahead, behind) or (behind.why("at_least") if behind.has("at_least") else None)


def _figure(side: Side, metric: MetricName) -> float | None:
    values = [getattr(capacity, metric) for capacity in side.capacities]
    return geometric_mean(values) if values and all(values) else None


def _unfinished(side: Side, which_run: str) -> Reason | None:
    unequal = any(check.name in WORK_CHECKS and not check.passed for check in side.summary.checks)
    if side.summary.status == "stopped" and unequal:
        return Reason("unequal_work")
    return Reason("run_unfinished", {"run": which_run}) if side.summary.provisional else None


def _never_served(side: Side) -> bool:
    return len(side.capacities) > 1 and all(capacity.bound == "none" for capacity in side.capacities)


def _why_no_figure(side: Side) -> Reason:
    if not side.capacities:
        return Reason("finished_no_round", {"entrant": side.name})
    if side.has("unknown"):
        return side.why("unknown")
    if not side.has("none"):
        return Reason("needs_prices")
    if side.workload.slo and any(capacity.bound != "none" for capacity in side.capacities):
        return Reason("met_in_some_rounds", {"of": side.name})
    return side.why("none")
