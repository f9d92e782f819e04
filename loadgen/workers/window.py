"""Places a step's window from what its workers report, and says when the load may stop."""

from collections.abc import Sequence

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.job import Progress


class Window:
    def __init__(self, schedule: Schedule, origin_ns: int) -> None:
        self._schedule, self._origin_ns = schedule, origin_ns
        self._start_ns = None if schedule.seconds else origin_ns
        self._due_ns: int | None = None  # when it has been open for long enough
        self._end_ns: int | None = None
        self._begun_before = self._conversations_before = 0
        self._extended = False
        self.settled = False
        """Every request that overlaps the window has ended, and no conversation is still waited for."""

    def observe(self, workers: Sequence[Progress], now_ns: int) -> None:
        schedule = self._schedule
        if not schedule.seconds:
            if all(worker.finished for worker in workers):
                self._end_ns = max(worker.last_end_ns for worker in workers)
            return
        begun = sum(worker.begun for worker in workers)
        conversations = sum(worker.conversations_begun for worker in workers)
        if self._start_ns is None:
            ramped = [worker.ramped_ns for worker in workers if worker.ramped_ns]
            if len(ramped) < len(workers):
                return
            self._start_ns, self._begun_before, self._conversations_before = max(ramped), begun, conversations
        if self._due_ns is None:
            soonest_ns = self._start_ns + int(schedule.seconds * 1e9)
            latest_ns = max(soonest_ns, self._start_ns + int(schedule.max_seconds * 1e9))
            has_requests = begun - self._begun_before >= schedule.min_requests
            has_conversations = conversations - self._conversations_before >= schedule.min_conversations
            if now_ns >= soonest_ns and has_requests and has_conversations:
                self._due_ns = min(now_ns, latest_ns) if self._extended else soonest_ns
            elif now_ns >= latest_ns:
                self._due_ns = latest_ns
            self._extended = now_ns >= soonest_ns
        if self._due_ns is not None and self._end_ns is None:
            self._end_ns = self._closing_ns(workers, self._due_ns, now_ns)
        self.settled = self._end_ns is not None and self._has_settled(workers, self._end_ns, now_ns)

    def _closing_ns(self, workers: Sequence[Progress], due_ns: int, now_ns: int) -> int | None:
        """A window that opens as a request begins also closes as one does. None until that has happened.

        Cut anywhere else, it would miscount part of a request, and by the same amount in every round.
        """
        schedule, last_start_ns = self._schedule, max(worker.last_start_ns for worker in workers)
        if not (schedule.concurrency or schedule.warm_start):
            return due_ns
        if last_start_ns >= due_ns:
            return last_start_ns
        return due_ns if now_ns - due_ns >= (schedule.seconds or 0) * 1e9 else None

    def _has_settled(self, workers: Sequence[Progress], end_ns: int, now_ns: int) -> bool:
        """Behind a growing queue a conversation takes very long, so only a target on it is worth the whole wait."""
        is_patient = self._schedule.judges_conversations or now_ns - end_ns < end_ns - self._origin_ns
        if is_patient and any(worker.conversations_settled_ns < end_ns for worker in workers):
            return False
        return all(worker.settled_ns >= end_ns for worker in workers)

    @property
    def phase(self) -> str:
        if self._start_ns is None:
            return "ramping up"
        return "finishing" if self._end_ns and self._schedule.seconds else "measuring"

    def span(self, stopped_ns: int) -> tuple[int, int] | None:
        """The window's start and end, counted from the origin. A step that was cut short ends where it was stopped."""
        if self._start_ns is None:
            return None
        start_ns, end_ns = self._start_ns, self._end_ns or stopped_ns
        return (start_ns - self._origin_ns, end_ns - self._origin_ns) if end_ns > start_ns else None
