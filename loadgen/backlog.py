"""Work that gives way to reads and sends: first parsing, then chores such as saving rows and making prompts."""

from collections import deque
from collections.abc import Callable
from time import monotonic_ns

from loadgen.intake.reader import Parsing

_CHORES_WAIT_NS = 500_000_000  # at most, or a worker that is never idle would save no rows
_MOST_ROOM_NS = 1_000_000


class Backlog:
    def __init__(self) -> None:
        self._parsing: deque[tuple[int, Parsing]] = deque()
        self._chores: deque[tuple[int, Callable[[], object]]] = deque()
        self._room_ns = 0  # what the longer chores have lately taken

    def __bool__(self) -> bool:
        return bool(self._parsing or self._chores)

    @property
    def behind_ns(self) -> int:
        return monotonic_ns() - self._parsing[0][0] if self._parsing else 0

    def add_parsing(self, parsing: Parsing) -> None:
        self._parsing.append((monotonic_ns(), parsing))

    def add_chore(self, chore: Callable[[], object]) -> None:
        self._chores.append((monotonic_ns() + _CHORES_WAIT_NS, chore))

    def step(self, now_ns: int, next_due_ns: float) -> bool:
        """Do a little, or say that there is nothing. No chore is begun that might still be running at `next_due_ns`."""
        parsing, chores = self._parsing, self._chores
        if chores and (chores[0][0] < now_ns or (not parsing and now_ns + self._room_ns < next_due_ns)):
            chores.popleft()[1]()
            self._room_ns = min(max(monotonic_ns() - now_ns, self._room_ns * 15 // 16), _MOST_ROOM_NS)
        elif not parsing:
            return False
        elif next(parsing[0][1], StopIteration):
            parsing.popleft()
        return True

    def finish(self) -> None:
        while self.step(monotonic_ns(), float("inf")):
            pass
