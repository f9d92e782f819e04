"""When requests start, and how long a step lasts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol


class Arrivals(Protocol):
    """Arithmetic only: it owns no clock, so every worker and every engine sees the same times."""

    @property
    def peak_rate(self) -> float:
        """The most requests in a second, roughly. It sizes the connections that are opened ahead."""

    def __iter__(self) -> Iterator[float]:
        """Seconds from the start at which each request is due, in order."""


@dataclass(frozen=True)
class WarmStart:
    """A closed loop that fills the engine before arrivals begin. From empty, that can take minutes at a high rate."""

    users: int
    seconds: float
    first_index: ClassVar = 2**30
    """Its conversations are numbered apart, so that arrival i brings the same request to every engine."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Closed loop with `concurrency`, open loop with `arrivals`.

    With `seconds` it is timed: it has a ramp, a window and a tail. Otherwise it is measured whole, and
    ends after `requests`, or with its arrivals.
    """

    concurrency: int | None = None
    arrivals: Arrivals | None = None
    seconds: float | None = None
    requests: int | None = None
    min_requests: int = 0
    """The window stays open until so many have begun in it, for at most `max_seconds`."""
    min_conversations: int = 0
    """The same for conversations of several requests."""
    max_seconds: float = 0.0
    judges_conversations: bool = False
    """Whether the tail lasts until the window's conversations have ended, however long they take."""
    max_open: int | None = None
    """A cap of the user's own on open requests. The wait for it counts in their latency."""
    mean_output: float | None = None
    """A ramp starts its users over so many tokens of the first one's reply. If None, over all of it."""
    warm_start: WarmStart | None = None
