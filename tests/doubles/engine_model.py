"""A serving engine as arithmetic: continuous batching over a finite KV cache. It owns no clock and does no I/O."""

from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field

BLOCK = 16


@dataclass(frozen=True, kw_only=True)
class Model:
    iteration_s: float = 0.008
    """Reading the weights, whatever the batch."""
    decode_s: float = 0.0002
    """For each sequence in an iteration."""
    context_s: float = 0.0
    """For each token that those sequences hold."""
    prefill_s: float = 0.00005
    """For each prompt token that is not cached."""
    batch_tokens: int = 2048
    chunked_prefill: bool = True
    max_sequences: int = 256
    admission_limit: int | None = None
    """With so many requests open, the next is refused."""
    kv_tokens: int = 400_000
    prefix_caching: bool = True


@dataclass(eq=False, slots=True)
class Job:
    arrived_s: float
    prompt: int
    output: int
    blocks: tuple[int, ...] = ()
    """For each whole block of the prompt, a hash of all the text up to its end."""
    cached: int = 0
    scheduled_s: float | None = None
    ended_s: float | None = None
    spans: list[range] = field(default_factory=list)
    """The iterations in which it writes a token. A preemption cuts one short."""


class Engine:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.ticks: list[float] = []
        """When each iteration ended."""
        self.waiting: deque[Job] = deque()
        self.kv_used = self.preemptions = self.cache_queries = self.cache_hits = 0
        self._decoding: dict[Job, None] = {}
        self._prefilling: Job | None = None
        self._prefill_left = 0
        self._ending: defaultdict[int, list[Job]] = defaultdict(list)
        self._cache: OrderedDict[int, None] = OrderedDict()

    @property
    def running(self) -> int:
        return len(self._decoding) + (self._prefilling is not None)

    @property
    def busy(self) -> bool:
        return bool(self._decoding or self.waiting or self._prefilling)

    def written(self, job: Job) -> int:
        return sum(min(span.stop, len(self.ticks)) - span.start for span in job.spans)

    def submit(self, job: Job) -> bool:
        """False if it is refused."""
        limit = self.model.admission_limit
        if job.prompt + job.output > self.model.kv_tokens or (limit and self.running + len(self.waiting) >= limit):
            return False
        self.waiting.append(job)
        return True

    def cancel(self, job: Job) -> None:
        if job in self._decoding or job is self._prefilling:
            self._evict(job)
        elif job in self.waiting:
            self.waiting.remove(job)

    def iterate(self, now_s: float) -> list[Job]:
        """Run one batch, which ends at `ticks[-1]`, and return the jobs that it finished."""
        model = self.model
        while self.kv_used + len(self._decoding) > model.kv_tokens:  # The newest makes room, and is computed again.
            newest = self._prefilling or next(reversed(self._decoding))
            self._evict(newest)
            self.waiting.appendleft(newest)
            self.preemptions += 1
        decoded, held = len(self._decoding), self.kv_used
        self.kv_used += decoded
        prefilled = self._prefill(now_s, model.batch_tokens - decoded) if self.waiting or self._prefilling else 0
        ends_s = now_s + model.iteration_s + decoded * model.decode_s + prefilled * model.prefill_s
        ends_s += held * model.context_s
        finished = self._ending.pop(len(self.ticks), [])
        self.ticks.append(ends_s)
        for job in finished:
            del self._decoding[job]
            self.kv_used -= job.prompt + job.output
            job.ended_s = ends_s
        return finished

    def _prefill(self, now_s: float, budget: int) -> int:
        spent = 0
        while spent < budget and (job := self._prefilling or self._admit(now_s)):
            tokens = min(self._prefill_left, budget - spent) if self.model.chunked_prefill else self._prefill_left
            spent += tokens
            self._prefill_left -= tokens
            if not self._prefill_left:
                span = range(len(self.ticks), len(self.ticks) + job.output - self.written(job))
                job.spans.append(span)
                self._ending[span[-1]].append(job)
                self._decoding[job] = self._prefilling = None
                self._remember(job)
        return spent

    def _admit(self, now_s: float) -> Job | None:
        if not self.waiting or len(self._decoding) >= self.model.max_sequences:
            return None
        job = self.waiting[0]
        context = job.prompt + self.written(job)
        if self.kv_used + context + 1 > self.model.kv_tokens:
            return None
        self.kv_used += context + 1
        hits = next((at for at, block in enumerate(job.blocks) if block not in self._cache), len(job.blocks))
        cached = min(hits * BLOCK, job.prompt - 1)
        if job.scheduled_s is None:
            job.scheduled_s, job.cached = now_s, cached
            self.cache_queries += job.prompt * self.model.prefix_caching
            self.cache_hits += cached
        self._prefilling, self._prefill_left = self.waiting.popleft(), context - cached
        return job

    def _remember(self, job: Job) -> None:
        """Cached blocks live in the room that running sequences leave. A prompt's tail goes first."""
        for block in reversed(job.blocks if self.model.prefix_caching else ()):
            self._cache[block] = None
            self._cache.move_to_end(block)
        while len(self._cache) > max((self.model.kv_tokens - self.kv_used) // BLOCK, len(job.blocks)):
            self._cache.popitem(last=False)

    def _evict(self, job: Job) -> None:
        self.kv_used -= job.prompt + self.written(job)
        if job is self._prefilling:
            self.kv_used -= 1
            self._prefilling = None
        else:
            del self._decoding[job]
            self._ending[job.spans[-1][-1]].remove(job)
            job.spans[-1] = range(job.spans[-1].start, len(self.ticks))
