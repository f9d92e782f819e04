"""Which Kubernetes nodes a race's engines ran on."""

from collections.abc import Iterable, Sequence

from deadheat.reports.store.prices import unlike_cards
from deadheat.reports.store.run import Entrant, Launch

_OUTSIDE = "a machine outside the cluster"


def belong_together(first: Entrant, second: Entrant) -> bool:
    """Whether one node could hold both, and so should. The plan may ask for kinds of hardware that no node combines."""
    alike = first.on_cpu == second.on_cpu and not unlike_cards([first, second])
    return bool(alike and first.relaunched and second.relaunched)


def node_for(entrant: Entrant, entrants: Sequence[Entrant], launches: Iterable[Launch]) -> str | None:
    """Where its next launch must go. None if it is the first."""
    peers = {other.id for other in entrants if belong_together(entrant, other)}
    return next((launch.node for launch in launches if launch.node and launch.entrant in peers), None)


def several_nodes(launches: Iterable[Launch]) -> list[str]:
    """Where these finished launches ran, unless that was one place."""
    nodes = list(dict.fromkeys(launch.node or _OUTSIDE for launch in launches if launch.status == "ok"))
    return nodes if len(nodes) > 1 else []
