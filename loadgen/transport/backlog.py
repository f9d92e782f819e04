"""Work that gives way to reads and sends: first parsing, then chores such as saving rows and making prompts."""

from collections import deque
from collections.abc import Callable
from time import monotonic_ns

from deadheat.loadgen.transport.readers.reader import Parsing

_YIELD_TO_PARSING_NS = 500_000_000  # at most, or a worker that is never idle would save no rows
_YIELD_TO_TIMERS_NS = 10_000_000
_MOST_ROOM_NS = 1_000_000


class Backlog:
    def __init__(self) -> None:
        self._parsing: deque[tuple[int, Parsing]] = deque()
        self._chores: deque[tuple[int, Callable[[], object]]] = deque()
        self._room_ns = 0  # what the longer chores have lately taken
        self._most_room_ns = _MOST_ROOM_NS

    def __bool__(self) -> bool:
        return bool(self._parsing or self._chores)

    @property
    def behind_ns(self) -> int:
        return monotonic_ns() - self._parsing[0][0] if self._parsing else 0

    def expect_long_chores(self) -> None:
        """Otherwise one that took over a millisecond is taken to have been interrupted, and the next gets no more."""
        self._most_room_ns = _YIELD_TO_TIMERS_NS

    def add_parsing(self, parsing: Parsing) -> None:
        self._parsing.append((monotonic_ns(), parsing))

    def add_chore(self, chore: Callable[[], object]) -> None:
        self._chores.append((monotonic_ns(), chore))

    def step(self, now_ns: int, next_due_ns: float) -> bool:
        """Do a little, or say that there is nothing to do before the timer at `next_due_ns`."""
        parsing, chores = self._parsing, self._chores
        waited_ns = now_ns - chores[0][0] if chores else 0
        if parsing and waited_ns < _YIELD_TO_PARSING_NS:
            for _ in parsing[0][1]:
                return True
            parsing.popleft()
        elif chores and (now_ns + self._room_ns < next_due_ns or waited_ns >= _YIELD_TO_TIMERS_NS):
            chores.popleft()[1]()
            self._room_ns = min(max(monotonic_ns() - now_ns, self._room_ns * 15 // 16), self._most_room_ns)
        else:
            return False
        return True

    def finish(self) -> None:
        while self.step(monotonic_ns(), float("inf")):
            pass
