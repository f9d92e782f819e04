"""What a step sends, as a pure function of the request's number."""

from dataclasses import dataclass
from typing import Protocol

from deadheat.loadgen.common.request import Request


class Traffic(Protocol):
    """Pickled on its way to each load worker, so that any of them can make any request."""

    def conversation(self, index: int) -> list[Request]:
        """The requests of one user, in order. Each turn is sent after the replies to the last. Usually just one."""


@dataclass(frozen=True)
class Seeds:
    lengths: str
    """From the plan's seed, the workload and the round, so that every load has the same lengths."""
    text: str
    """From the load and the run's salt as well, so that no cache has seen the text."""


@dataclass(frozen=True)
class Listed:
    """Traffic that was written out beforehand."""

    requests: list[Request]

    def conversation(self, index: int) -> list[Request]:
        return [self.requests[index]]
