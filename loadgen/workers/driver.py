"""Keeps one worker's share of a step's load on the server."""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from time import monotonic_ns
from typing import IO

from deadheat.loadgen.transport.poller import Poller
from deadheat.loadgen.transport.pool import Pool
from deadheat.loadgen.transport.readers.stamps import KERNEL_STAMPS
from deadheat.loadgen.workers.balance import Balancer
from deadheat.loadgen.workers.conversations import Conversations
from deadheat.loadgen.workers.job import Job, Progress
from deadheat.loadgen.workers.open_request import OpenRequest
from deadheat.loadgen.workers.spool import append_row
from deadheat.loadgen.workers.stagger import Stagger

_FEWEST_SPARES, _MOST_SPARES = 8, 512
_STAGGER_EVERY_NS = 2_000_000
_REST_AFTER_FAILURE_NS = 100_000_000  # Or a server that refuses at once would be sent thousands a second.


class Driver:
    """Subclasses decide when each conversation begins."""

    def __init__(self, job: Job, spool: IO[bytes], spares: int, opened_ahead: int) -> None:
        self.finished = asyncio.Event()
        closed = job.schedule.concurrency is not None
        # A ring sees an end a few milliseconds late, which would count in the latency of a request that waits for it.
        waits_for_ends = not closed and bool(job.schedule.max_open or job.traffic.conversation(0)[1:])
        waits_for_ends |= job.schedule.judges_conversations
        is_crowd = job.ring_from is not None and opened_ahead * job.fan_out >= job.ring_from
        whole_bodies = job.destinations[0].dialect.framing == "json"
        self.poller = Poller(ring=is_crowd and not waits_for_ends, whole_bodies=whole_bodies)
        each = math.ceil(min(spares * job.fan_out, _MOST_SPARES) / len(job.destinations))
        least = int(len(job.destinations) > 1)  # A user who moves to another replica has no connection to bring.
        self.pools = [
            Pool(
                destination.endpoint,
                self.poller,
                spares=each,
                patient=closed,
                timeout_s=job.timeout_s,
                least_spares=least,
            )
            for destination in job.destinations
        ]
        self._balancer = Balancer(job.balance, len(job.destinations), job.worker)
        self._job, self._spool, self._opened_ahead = job, spool, opened_ahead
        self._indices = itertools.islice(itertools.count(), job.worker, job.schedule.requests, job.workers)
        self._made: deque[OpenRequest] = deque()
        self._open: dict[OpenRequest, None] = {}  # oldest first
        self._held: deque[OpenRequest] = deque()  # by max_open
        self._under_way = Conversations(job)
        self._max_open = job.share(job.schedule.max_open) if job.schedule.max_open else math.inf
        self._conversations = self._begun = self._ended = self._failed = self._unanswered = 0
        self._last_start_ns = self._last_end_ns = 0
        self._ramped_ns: int | None = None
        self._first: OpenRequest | None = None  # the latest turn of the first conversation, whose life is the ramp
        self._stagger: Stagger | None = None

    @staticmethod
    def of(job: Job, spool: IO[bytes]) -> "Driver":
        if job.schedule.concurrency:
            return ClosedLoop(job, spool)
        return WarmOpenLoop(job, spool) if job.schedule.warm_start else OpenLoop(job, spool)

    async def prepare(self) -> None:
        while len(self._made) < self._opened_ahead and self._make_one():
            pass
        if any(made.conversation[-1].pictures for made in self._made):
            self.poller.backlog.expect_long_chores()
        each = math.ceil(self._opened_ahead * self._job.fan_out / len(self.pools))
        await asyncio.gather(*(pool.fill(each) for pool in self.pools))

    def start(self, origin_ns: int) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        """Cancel whatever is still open."""
        self.poller.catch_up()
        now_ns = monotonic_ns()
        for pool in self.pools:
            pool.close()
        for open_request in self._open:
            self._save(open_request, now_ns)
        self.poller.close()

    def progress(self) -> Progress:
        oldest = next(iter(self._open), None)
        return Progress(
            begun=self._begun,
            ended=self._ended,
            failed=self._failed,
            unanswered=self._unanswered,
            ramped_ns=self._ramped_ns,
            settled_ns=oldest.start_ns if oldest else self.poller.looked_ns,
            conversations_begun=self._under_way.begun,
            conversations_settled_ns=self._under_way.oldest_ns or self.poller.looked_ns,
            last_start_ns=self._last_start_ns,
            last_end_ns=self._last_end_ns,
            clock_steps=self.poller.clock.steps,
            kernel_stamps=KERNEL_STAMPS,
            io_uring=self.poller.reader.is_ring,
        )

    def _make_one(self) -> bool:
        if (index := next(self._indices, None)) is None:
            return False
        self._made.append(OpenRequest(self._job, index, self._job.traffic.conversation(index)))
        return True

    def _make_ahead(self) -> None:
        if len(self._made) < self._opened_ahead:
            self._make_one()

    def _next_conversation(self) -> OpenRequest | None:
        if not self._made and not self._make_one():
            return None
        self._conversations += 1
        self.poller.backlog.add_chore(self._make_ahead)
        return self._made.popleft()

    def _begin(self, open_request: OpenRequest, due_ns: int) -> None:
        open_request.start_ns = due_ns
        self._begun += 1
        self._last_start_ns = max(self._last_start_ns, due_ns)
        if not open_request.turn and len(open_request.conversation) > 1:
            self._under_way.begin(open_request.index, due_ns)
        if not self._first or open_request.index == self._first.index:
            self._first = open_request
        self._open[open_request] = None
        if len(self._open) > self._max_open:
            self._held.append(open_request)
        else:
            self._take_off(open_request, due_ns)

    def _take_off(self, open_request: OpenRequest, ready_ns: int) -> None:
        replica = self._balancer.choose(open_request.index)
        open_request.take_off(replica, self.pools[replica], ready_ns, self._land)

    def _land(self, open_request: OpenRequest, end_ns: int) -> None:
        del self._open[open_request]
        self._balancer.ended(open_request.replica)
        self._ended += 1
        self._failed += open_request.response.error is not None
        self._unanswered += open_request.went_unanswered(end_ns)
        self._last_end_ns = max(self._last_end_ns, end_ns)
        self.poller.backlog.add_chore(partial(self._save, open_request, end_ns))
        if self._held:
            self.poller.call_at(end_ns, partial(self._take_off, self._held.popleft(), end_ns))
        if len(open_request.conversation) == 1:
            self._turn_ended(open_request, end_ns, [])
        elif turn_end_ns := self._under_way.call_ended(open_request, end_ns):
            self._turn_ended(open_request, turn_end_ns, self._under_way.next_turn(open_request))

    def _turn_ended(self, last: OpenRequest, end_ns: int, following: list[OpenRequest]) -> None:
        for call in following:
            due_ns = end_ns + int(call.request.think_s * 1e9)
            self.poller.call_at(due_ns, partial(self._begin, call, due_ns))
        if not following:
            self._conversations -= 1
            self._conversation_ended(last, end_ns)

    def _is_of_the_first(self, open_request: OpenRequest) -> bool:
        return self._first is not None and open_request.index == self._first.index

    def _save(self, open_request: OpenRequest, end_ns: int) -> None:
        append_row(self._spool, open_request.row(end_ns))

    def _conversation_ended(self, last: OpenRequest, end_ns: int) -> None:
        raise NotImplementedError

    def _stagger_users(self, users: int, origin_ns: int, first: OpenRequest, start_one: Callable[[], None]) -> None:
        """Start so many users, one after another over the life of a usual conversation."""
        schedule = self._job.schedule
        patience_ns = int(min(schedule.seconds or 0, self._job.timeout_s / 2) * 1e9)
        cap = fmean(request.max_tokens for request in first.conversation) or 1
        self._stagger = stagger = Stagger(users, origin_ns, patience_ns, cap / (schedule.mean_output or cap))

        def ramp() -> None:
            now_ns = monotonic_ns()
            for _ in range(stagger.due(now_ns, self._first.progress if self._first else 0)):
                self.poller.call_at(now_ns, start_one)
            if stagger.started < users:
                if self._first:
                    self._first.refresh_progress()
                self.poller.call_at(now_ns + _STAGGER_EVERY_NS, ramp)
            self._ramp_moved(now_ns)

        self.poller.call_at(origin_ns, start_one)
        self.poller.call_at(origin_ns + _STAGGER_EVERY_NS, ramp)

    def _ramp_moved(self, now_ns: int) -> None:
        pass

    def _free_again(self, last: OpenRequest, end_ns: int) -> int:
        """When the user of a timed closed loop, whose conversation this ended, begins the next."""
        assert self._stagger
        if self._is_of_the_first(last):
            self._stagger.first_ended(end_ns)
        self._ramp_moved(end_ns)
        return end_ns + (_REST_AFTER_FAILURE_NS if last.response.error else 0)


class ClosedLoop(Driver):
    """A fixed number of users, each of whom begins anew as soon as they are done."""

    def __init__(self, job: Job, spool: IO[bytes]) -> None:
        slots = min(job.schedule.concurrency or 0, job.schedule.requests or 2**63)
        self._slots = self._users = job.share(slots)
        self._lives_ended = 0
        super().__init__(job, spool, min(self._slots, _MOST_SPARES), self._slots)

    def start(self, origin_ns: int) -> None:
        if self._job.schedule.seconds:
            self._stagger_users(self._slots, origin_ns, self._made[0], self._fill_slot)
        else:
            for _ in range(self._slots):
                self.poller.call_at(origin_ns, self._fill_slot)

    def _ramp_moved(self, now_ns: int) -> None:
        assert self._stagger
        # Should the first conversation be stuck, as many others as there are slots stand in for it.
        a_life_has_passed = self._stagger.first_is_over or self._lives_ended > self._slots
        if not self._ramped_ns and self._stagger.started == self._slots and a_life_has_passed:
            self._ramped_ns = now_ns

    def _fill_slot(self, free_ns: int | None = None) -> None:
        if open_request := self._next_conversation():
            self._begin(open_request, free_ns or monotonic_ns())
        else:
            self._users -= 1
            if not self._users:
                self.finished.set()

    def _conversation_ended(self, last: OpenRequest, end_ns: int) -> None:
        self._lives_ended += 1
        free_ns = self._free_again(last, end_ns) if self._stagger else end_ns
        self.poller.call_at(free_ns, partial(self._fill_slot, free_ns))


class OpenLoop(Driver):
    """Each conversation begins when it is due, however the server is doing."""

    def __init__(self, job: Job, spool: IO[bytes]) -> None:
        schedule = job.schedule
        assert schedule.arrivals is not None
        self._offsets: Iterator[float] = itertools.islice(schedule.arrivals, job.worker, schedule.requests, job.workers)
        self._all_begun = False
        per_second = math.ceil(schedule.arrivals.peak_rate / job.workers)
        spares = min(max(per_second // 2, _FEWEST_SPARES), _MOST_SPARES, schedule.requests or _MOST_SPARES)
        at_once = sum(1 for _ in itertools.takewhile(lambda offset: offset == 0, schedule.arrivals))
        first_busy = min(per_second // 2, spares)  # Or their replacements would all be opened as the step begins.
        warm_users = schedule.warm_start.users if schedule.warm_start else 0
        super().__init__(job, spool, spares, spares + first_busy + job.share(at_once + warm_users))

    def start(self, origin_ns: int) -> None:
        self._origin_ns = origin_ns
        self._await_next()

    def _await_next(self) -> None:
        if (offset := next(self._offsets, None)) is None:
            self._all_begun = True
            self._finish_if_done()
        else:
            due_ns = self._origin_ns + round(offset * 1e9)
            self.poller.call_at(due_ns, partial(self._arrive, due_ns))

    def _arrive(self, due_ns: int) -> None:
        if open_request := self._next_conversation():
            self._begin(open_request, due_ns)
        self._await_next()

    def _conversation_ended(self, last: OpenRequest, end_ns: int) -> None:
        if self._is_of_the_first(last):
            self._ramped_ns = end_ns
        self._finish_if_done()

    def _finish_if_done(self) -> None:
        if self._all_begun and not self._conversations:
            self.finished.set()


class WarmOpenLoop(OpenLoop):
    """Begins as a closed loop. Its users leave, each at the end of a conversation, as the arrivals take over."""

    def __init__(self, job: Job, spool: IO[bytes]) -> None:
        super().__init__(job, spool)
        assert job.schedule.warm_start and job.schedule.arrivals
        self._warm = job.schedule.warm_start
        # To begin again any closer to the first arrival would add a request to the rate, which shows in a low one.
        self._gap_ns = int(1e9 / job.schedule.arrivals.peak_rate)
        numbers = itertools.count(self._warm.first_index + job.worker, job.workers)
        self._warm_open_requests = (OpenRequest(job, number, job.traffic.conversation(number)) for number in numbers)
        self._next_warm = next(self._warm_open_requests)

    def start(self, origin_ns: int) -> None:
        super().start(origin_ns + int(self._warm.seconds * 1e9))
        self.poller.call_at(self._origin_ns, self._end_ramp)
        if (users := self._job.share(self._warm.users)) and origin_ns < self._origin_ns - self._gap_ns:
            self._stagger_users(users, origin_ns, self._next_warm, partial(self._start_user, self._origin_ns))

    def _start_user(self, until_ns: int) -> None:
        if (now_ns := monotonic_ns()) < until_ns:
            self._conversations += 1
            self._begin(self._next_warm, now_ns)
            self._next_warm = next(self._warm_open_requests)

    def _end_ramp(self) -> None:
        self._ramped_ns = self._origin_ns

    def _conversation_ended(self, last: OpenRequest, end_ns: int) -> None:
        if last.index >= self._warm.first_index:
            self.poller.call_at(
                self._free_again(last, end_ns), partial(self._start_user, self._origin_ns - self._gap_ns)
            )
