"""The shape of a workload's conversations, and whether a target on them can mean anything."""

from collections.abc import Iterable
from dataclasses import dataclass

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.workloads.traffic import Seeds
from deadheat.plan.content import ContentPlan
from deadheat.plan.workload import WorkloadPlan
from deadheat.prepare.content import Content
from deadheat.reports import units
from deadheat.reports.metrics import Target

_LOOKED_AT = 1000


@dataclass(frozen=True, kw_only=True)
class ConversationShape:
    """Means over a mix, in which a lone request is a conversation of one turn. A file's may be shorter."""

    turns: float
    requests: float
    pauses_s: float
    fan_out: int
    """The most calls that any has open at once."""

    @staticmethod
    def of(plan: WorkloadPlan) -> "ConversationShape":
        parts = _weighted_parts(plan)
        later_turns = [(part, share * ((part.turns or 1) - 1)) for part, share in parts]
        return ConversationShape(
            turns=1 + sum(turns for _, turns in later_turns),
            requests=1 + sum(turns * (part.fan_out or 1) for part, turns in later_turns),
            pauses_s=sum(turns * (part.think_s or 0) for part, turns in later_turns),
            fan_out=max(part.fan_out or 1 for part, _ in parts),
        )


def check_targets(name: str, plan: WorkloadPlan, content: Content, targets: Iterable[Target]) -> None:
    talking = [part for part, _ in _weighted_parts(plan) if (part.turns or 1) > 1]
    for target in (target for target in targets if target.latency.of_conversations):
        where = f"workloads.{name}: {target.key} is a target on conversations"
        if not talking:
            raise InputError(f"{where}, and this workload has none. Set turns to 2 or more, or put the target on e2e.")
        traffic = content.traffic(Seeds("", ""))
        if not any(traffic.conversation(index)[1:] for index in range(_LOOKED_AT)):
            raise InputError(
                f"{where}, and none of the first {_LOOKED_AT:,} that would be sent has a second turn. "
                "Use a file of conversations, or put the target on e2e."
            )
        if target.limit_ms <= (pauses_ms := 1000 * min(map(_least_pauses_s, talking))):
            raise InputError(
                f"{where}, whose time includes their pauses, and those alone take {units.duration_ms(pauses_ms)}. "
                "Raise the target, or lower think_s."
            )


def _least_pauses_s(part: ContentPlan) -> float:
    """A file's conversation may end after its second turn."""
    return (part.think_s or 0) * (1 if part.file else (part.turns or 1) - 1)


def _weighted_parts(plan: WorkloadPlan) -> list[tuple[ContentPlan, float]]:
    if not plan.mix:
        return [(plan, 1.0)]
    total = sum(part.weight for part in plan.mix.values())
    return [(part, part.weight / total) for part in plan.mix.values()]
