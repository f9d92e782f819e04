"""The agreement task: a small sample of an embeddings or rerank workload, the same in every launch and run."""

from collections.abc import Callable
from operator import methodcaller

from deadheat.loadgen.common.request import Request
from deadheat.loadgen.workloads.traffic import Seeds, Traffic
from deadheat.plan.accuracy import TaskPlan
from deadheat.questions.compared import ComparedTask, unkeyed
from deadheat.reports.accuracy.sheets import digest_of
from deadheat.reports.store.run import Task, Workload

_INPUTS = 64
_FEWEST_REQUESTS, _MOST_REQUESTS = 2, 32
_MOST_OPEN = 4


def agreement_task(workload: Workload, traffic: Callable[[Seeds], Traffic], timeout_s: float) -> ComparedTask:
    seeds = Seeds("agreement", f"agreement/{workload.name}")  # Not the plan's seed, so that any two runs compare.
    sample = _sample(traffic(seeds))
    # The inputs may be a user's own, so only their digests are saved.
    questions = [unkeyed(f"{request.digest():016x}") for request in sample]
    record = Task(
        name=f"agreement on {workload.name}",
        kind="agreement",
        description=f"{len(sample):,} of its requests are sent to each entrant, untimed, and the results compared.",
        margin=0,
        digest=digest_of(questions),
        workload=workload.name,
    )
    return ComparedTask(
        record=record,
        plan=TaskPlan(concurrency=min(_MOST_OPEN, workload.max_concurrency or 1), timeout_s=timeout_s),
        asked=list(zip(questions, sample, strict=True)),
        destination=methodcaller("destination", workload.api),
    )


def _sample(traffic: Traffic) -> list[Request]:
    sample: list[Request] = []
    inputs = 0
    while len(sample) < _FEWEST_REQUESTS or (inputs < _INPUTS and len(sample) < _MOST_REQUESTS):
        sample.append(traffic.conversation(len(sample))[0])
        inputs += sample[-1].batch
    return sample
