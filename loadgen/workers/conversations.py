"""The conversations of several requests that one worker has under way."""

from dataclasses import dataclass

from deadheat.loadgen.workers.job import Job
from deadheat.loadgen.workers.open_request import OpenRequest


@dataclass(slots=True)
class _Turn:
    calls_open: int = 1
    next_place: int = 1
    end_ns: int = 0


class Conversations:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._turns: dict[int, _Turn] = {}
        self._began_ns: dict[int, int] = {}  # oldest first
        self.begun = 0

    @property
    def oldest_ns(self) -> int | None:
        """When the oldest began whose time is still to be seen. One with a failed request will have none."""
        return next(iter(self._began_ns.values()), None)

    def begin(self, index: int, at_ns: int) -> None:
        self._turns[index], self._began_ns[index] = _Turn(), at_ns
        self.begun += 1

    def call_ended(self, call: OpenRequest, end_ns: int) -> int | None:
        """When its turn ended, or None while another of the turn's calls is open."""
        turn = self._turns[call.index]
        turn.calls_open -= 1
        turn.end_ns = max(turn.end_ns, end_ns)  # Replies are not always read in the order in which they ended.
        if call.response.error:
            self._began_ns.pop(call.index, None)
        return None if turn.calls_open else turn.end_ns

    def next_turn(self, last: OpenRequest) -> list[OpenRequest]:
        """The calls that follow the turn of `last`. If there are none, the conversation is over."""
        turn, requests = self._turns[last.index], last.conversation
        calls: list[OpenRequest] = []
        while turn.next_place < len(requests) and (not calls or requests[turn.next_place].call_number):
            calls.append(OpenRequest(self._job, last.index, requests, last.turn + 1, turn.next_place))
            turn.next_place += 1
        turn.calls_open = len(calls)
        if not calls:
            del self._turns[last.index]
            self._began_ns.pop(last.index, None)
        return calls
