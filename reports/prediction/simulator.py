"""Plays traffic against an engine's costs, on a simulated clock.

Iterations in which nothing joins or ends are taken in one stride, so the work grows with requests and not tokens.
"""

import math
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.store.timing import Costs

# A busy engine has begun its next iteration before the request that follows a reply can arrive.
_LEAST_DELAY_MS = 1e-3


class Turn(NamedTuple):
    """A request, as its lengths in tokens."""

    prompt: int
    cached: int
    output: int
    think_ms: float = 0.0
    """The pause between the previous reply and this request."""


Conversation = Sequence[Turn]


class Played(NamedTuple):
    """Times are in milliseconds."""

    requests: NDArray[np.float64]
    """A row for each that ended: its conversation's number, its start, first token and end, and its output tokens."""
    timeline: NDArray[np.float64]
    """A row for each stride: its end, the iterations, sequences, context and prefill time so far, and first tokens."""


@dataclass(slots=True, eq=False)
class _Request:
    conversation: int
    place: int
    turn: Turn
    began_ms: float
    shared: int
    """The tokens that its conversation began with and found cached. Others hold them too, so they take no room."""
    first_ms: float = 0.0
    written: int = 0
    """Before it last joined the batch."""
    last_iteration: int = -1


_Timed = tuple[float, int, int, _Request]
"""A request in a heap: when it is next needed, and then its conversation and place, which settle a tie."""


def simulate(
    costs: Costs,
    conversations: Sequence[Conversation],
    count: int,
    *,
    users: int = 0,
    in_waves: bool = False,
    arrivals_ms: Sequence[float] = (),
) -> Played:
    """Run a closed loop of `users`, or the `arrivals_ms`, until the first `count` conversations have ended.

    Users in waves start together, and send no more than that count.
    """
    return _Engine(costs, conversations, count).run(min(users, count), in_waves, arrivals_ms)


class _Engine:
    def __init__(self, costs: Costs, conversations: Sequence[Conversation], count: int) -> None:
        self._costs, self._conversations, self._count = costs, conversations, count
        self._delay_ms = max(costs.request_ms, _LEAST_DELAY_MS)
        self._most_sequences = costs.max_sequences or sys.maxsize
        self._batch_tokens = costs.batch_tokens or sys.maxsize
        self._room = sys.maxsize
        if costs.kv_cache_tokens:
            longest = max([turn.prompt + turn.output for conversation in conversations for turn in conversation])
            self._room = max(costs.kv_cache_tokens, longest + 1)
        self._due: list[_Timed] = []
        self._waiting: deque[_Request] = deque()
        self._running: dict[_Request, None] = {}  # oldest first
        self._ending: list[_Timed] = []
        self._prompt_left = 0  # of the first that waits, if the engine is part of the way through it
        self._context = self._shared = self._iteration = self._begun = 0
        self._unfinished = count
        self._ended: list[float] = []

    def run(self, users: int, in_waves: bool, arrivals_ms: Sequence[float]) -> Played:
        due, waiting, running, ending = self._due, self._waiting, self._running, self._ending
        costs, delay_ms = self._costs, self._delay_ms
        # As in a timed step, users start one after another over the life of a conversation.
        outputs = [turn.output for each in self._conversations for turn in each] if users and not in_waves else ()
        life = sum(outputs) / len(self._conversations)
        starts = deque(int(life * user / users) for user in range(users))
        arrivals = deque(arrivals_ms)
        now_ms = sequences_so_far = context_so_far = prefill_so_far_ms = firsts = 0.0
        timeline = [0.0] * 6
        is_stalled = False
        while self._unfinished:
            while starts and (starts[0] <= self._iteration or not (running or waiting or due)):
                starts.popleft()
                self._begin(now_ms)
            while arrivals and (not due or arrivals[0] <= now_ms or arrivals[0] + delay_ms < due[0][0]):
                self._begin(arrivals.popleft())
            while due and due[0][0] <= now_ms:
                waiting.append(heappop(due)[-1])
            while self._context - self._shared + len(running) > self._room:
                self._preempt()

            sequences = len(running)
            prompt_tokens, joining = self._take_prompts() if waiting else (0, ())
            prefill_ms = prompt_tokens * costs.prompt_token_ms + len(joining) * costs.prompt_ms
            iteration_ms = costs.iteration_ms + sequences * costs.sequence_ms + self._context * costs.context_token_ms
            if prompt_tokens:
                stride = int(not costs.prefill_stalls)
            elif not sequences:
                now_ms, stride = due[0][0], 0
            elif is_stalled:  # Alone in its stride, so that the gap which it ends is seen whole.
                stride = 1
            else:
                until_due = math.ceil((due[0][0] - now_ms) / iteration_ms) if due else math.inf
                until_start = starts[0] - self._iteration if starts else math.inf
                until_full = (self._room - self._context + self._shared) / sequences
                stride = int(min(ending[0][0] - self._iteration, until_due, until_start, until_full))

            growth = sequences * stride * (stride - 1) / 2
            now_ms += stride * iteration_ms + growth * costs.context_token_ms + prefill_ms
            context_so_far += stride * self._context + growth
            sequences_so_far += stride * sequences
            prefill_so_far_ms += prefill_ms
            self._context += stride * sequences
            self._iteration += stride
            for request in joining:
                firsts += 1
                self._join(request, now_ms)
            if not (is_stalled := bool(sequences and not stride)):
                timeline += (now_ms, self._iteration, sequences_so_far, context_so_far, prefill_so_far_ms, firsts)
            while ending and ending[0][0] <= self._iteration:
                iteration, _, _, request = heappop(ending)
                is_free = request.last_iteration == iteration and self._end(request, now_ms)
                if is_free and users and not (in_waves and self._begun >= self._count):
                    self._begin(now_ms)
        return Played(np.array(self._ended).reshape(-1, 5), np.array(timeline).reshape(-1, 6))

    def _begin(self, at_ms: float) -> None:
        self._send(self._begun, 0, at_ms)
        self._begun += 1

    def _send(self, conversation: int, place: int, at_ms: float) -> None:
        turns = self._conversations[conversation % len(self._conversations)]
        request = _Request(conversation, place, turns[place], at_ms + turns[place].think_ms, turns[0].cached)
        heappush(self._due, (request.began_ms + self._delay_ms, conversation, place, request))

    def _take_prompts(self) -> tuple[int, Sequence[_Request]]:
        """The prompt tokens of the next iteration, and the requests whose prompts it finishes."""
        waiting, sequences = self._waiting, len(self._running)
        budget = self._batch_tokens - sequences if self._batch_tokens > sequences else 1
        places, room = self._most_sequences - sequences, self._room - self._context + self._shared - sequences
        spent = 0
        joining: list[_Request] = []
        while waiting and spent < budget and places > 0:
            request = waiting[0]
            size = request.turn.prompt + request.written
            if (room := room - size + request.shared - 1) < 0:
                self._prompt_left = 0
                break
            spent += self._prompt_left or size - request.turn.cached or 1
            if spent > budget:
                self._prompt_left = spent - budget
                return budget, joining
            self._prompt_left, places = 0, places - 1
            joining.append(waiting.popleft())
        return spent, joining

    def _join(self, request: _Request, now_ms: float) -> None:
        if not request.written:
            request.first_ms = now_ms
        self._running[request] = None
        self._context += request.turn.prompt + request.written + 1
        self._shared += request.shared
        request.last_iteration = self._iteration + request.turn.output - request.written - 1
        heappush(self._ending, (request.last_iteration, request.conversation, request.place, request))

    def _preempt(self) -> None:
        """The newest sequence makes room, and is computed again later."""
        request, _ = self._running.popitem()
        request.written = request.turn.output - (request.last_iteration - self._iteration)
        request.last_iteration, self._prompt_left = -1, 0
        self._context -= request.turn.prompt + request.written
        self._shared -= request.shared
        self._waiting.appendleft(request)

    def _end(self, request: _Request, now_ms: float) -> bool:
        """Returns whether its conversation ends with it."""
        del self._running[request]
        request.last_iteration = -1
        self._context -= request.turn.prompt + request.turn.output
        self._shared -= request.shared
        self._ended += (request.conversation, request.began_ms, request.first_ms, now_ms, request.turn.output)
        if request.place + 1 < len(self._conversations[request.conversation % len(self._conversations)]):
            self._send(request.conversation, request.place + 1, now_ms)
            return False
        self._unfinished -= request.conversation < self._count
        return True
