"""What a load worker is told, and what it says back."""

from dataclasses import dataclass

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.workers.balance import Balance
from deadheat.loadgen.workloads.traffic import Traffic


@dataclass(frozen=True, kw_only=True)
class Job:
    destinations: tuple[Destination, ...]
    """Replicas of one engine, with one dialect and one model."""
    traffic: Traffic
    schedule: Schedule
    balance: Balance = "round_robin"
    fan_out: int = 1
    """The most requests that one conversation has open at once."""
    timeout_s: float = 300.0
    silence_timeout_s: float | None = None
    keep_text: bool = False
    cpus: tuple[int, ...] = ()
    ring_from: int | None = 512
    """A worker that opens so many connections ahead reads through io_uring, if it may. Fewer would not repay it.

    With None, it reads with epoll at every load.
    """
    worker: int = 0
    workers: int = 1
    """Worker k of n sends conversations k, k + n, k + 2n and so on."""

    def share(self, total: int) -> int:
        return len(range(self.worker, total, self.workers))


@dataclass(frozen=True, kw_only=True)
class Progress:
    begun: int = 0
    ended: int = 0
    failed: int = 0
    unanswered: int = 0
    """Those of the failed requests from which nothing was heard for most of their time."""
    ramped_ns: int | None = None
    """When the load was fully on and one request had lived out its life."""
    settled_ns: int = 0
    """Every request that began before this has ended."""
    conversations_begun: int = 0
    """Those of several requests."""
    conversations_settled_ns: int = 0
    """Every conversation that began before this has ended, or has had a failure."""
    last_start_ns: int = 0
    last_end_ns: int = 0
    finished: bool = False
    """The worker has stopped, and all its rows are in its spool."""
    paused: bool = False
    """It stopped early, since it was suspended or nobody was listening."""
    cpu_share: float = 0.0
    clock_steps: int = 0
    kernel_stamps: bool = True
    io_uring: bool = False
