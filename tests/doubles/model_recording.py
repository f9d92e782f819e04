"""Run folders with every token's time, from the engine model on a simulated clock.

It shares no code with the product's simulator, so a prediction is never marked by its own arithmetic.
"""

import heapq
import itertools
import math
import random
from dataclasses import dataclass, replace

import numpy as np

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workers.recording import ClientReport, write_recording
from deadheat.loadgen.workers.spool import Row
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Entrant, Host, Launch, Run, StepRecord, Workload
from deadheat.reports.units import Load
from tests.doubles.engine_model import Engine, Job

_ROUND_TRIP_S = 0.0005
_JITTER_S = 0.0002
TOKENS_A_CHUNK = 1


@dataclass(frozen=True)
class Shape:
    prompt: Lengths
    output: Lengths
    users: tuple[int, ...]
    seconds: float = 10


def slower(model, by=1.0, *, decoding=1.0, prefill=1.0):
    costs = {name: getattr(model, name) * by * decoding for name in ("iteration_s", "decode_s", "context_s")}
    return replace(model, **costs, prefill_s=model.prefill_s * by * prefill)


def play(model, shape, users, seed):
    """A timed step of staggered users. Returns its rows and its window."""
    engine, jobs, open_jobs, due, now_s, opens_s = Engine(model), [], set(), [], 0.0, math.inf

    def send(at_s):
        index = len(jobs)
        jobs.append(Job(at_s, shape.prompt.deal(f"{seed}/in", index), shape.output.deal(f"{seed}/out", index)))
        open_jobs.add(jobs[-1])
        heapq.heappush(due, (at_s + _ROUND_TRIP_S, index))

    started = ended = 0
    while now_s < (closes_s := opens_s + shape.seconds) or any(job.arrived_s < closes_s for job in open_jobs):
        while started < min(users, 1 + users * len(engine.ticks) / shape.output.mean):
            started += 1
            send(now_s)
        now_s = now_s if engine.busy else max(now_s, due[0][0])
        while due and due[0][0] <= now_s:
            engine.submit(jobs[heapq.heappop(due)[1]])
        finished = engine.iterate(now_s)
        now_s, ended = engine.ticks[-1], ended + len(finished)
        for job in finished:
            open_jobs.remove(job)
            send(now_s)
        if ended >= users:
            opens_s = min(opens_s, now_s)
    ticks_ns, jitter = np.array(engine.ticks) * 1e9, np.random.default_rng(len(jobs))
    rows = [_row(index, job, ticks_ns, jitter.uniform(0, _JITTER_S)) for index, job in enumerate(jobs)]
    return rows, (int(opens_s * 1e9), int((opens_s + shape.seconds) * 1e9))


def _row(index, job, ticks_ns, late_s):
    times = np.concatenate([[], *(ticks_ns[span.start : span.stop] for span in job.spans)]) + late_s * 1e9
    has_ended = job.ended_s is not None
    return Row(
        index=index,
        status="ok" if has_ended else "cancelled",
        start_ns=int(job.arrived_s * 1e9),
        sent_ns=int(job.arrived_s * 1e9),
        end_ns=int(times[-1] if has_ended else ticks_ns[-1]),
        prompt_tokens_sent=job.prompt,
        max_tokens=job.output,
        prompt_tokens=job.prompt if has_ended else None,
        output_tokens=job.output if has_ended else None,
        chunk_ns=times[::TOKENS_A_CHUNK].astype(np.int64).tobytes(),
    )


def record_race(path, models, shapes, *, slo=None, rounds=1, spread=0.0, seed=0, prices=None, facts=None):
    """Each shape is a workload. A launch's speed is drawn with this `spread`."""
    folder, draw = RunFolder(path), random.Random(seed)
    targets = {"slo": slo, "searched": True} if slo else {}
    path.mkdir(parents=True, exist_ok=True)
    run = Run(
        deadheat="0",
        started_at="2026-01-01T00:00:00+00:00",
        status="complete",
        plan={},
        salt="",
        rounds=rounds,
        host=Host(os="model", cpu="model", cores=1, memory_gib=1, python="3"),
        entrants=[
            Entrant(id=name, adapter="vllm", runtime="docker", gpu_count=1, price_per_hour=(prices or {}).get(name))
            for name in models
        ],
        workloads=[Workload(name=name, api="chat", description="", **targets) for name in shapes],
    )
    for number, (name, model) in itertools.product(range(1, rounds + 1), models.items()):
        launch = Launch(id=f"{name}-{number}", entrant=name, round=number, status="ok", version="1", facts=facts or {})
        run.launches.append(launch)
        launched = slower(model, math.exp(draw.gauss(0, spread)))
        for workload, shape in shapes.items():
            for users in shape.users:
                rows, window_ns = play(launched, shape, users, f"{seed}/{number}")
                step = f"{launch.id}-{workload}-{users}"
                recording = f"recordings/{step}.parquet"
                write_recording(folder.new_file(recording), rows, 0, tokenizer=Tokenizer(), redact=str)
                place = {"launch": launch.id, "entrant": name, "workload": workload, "round": number}
                load = Load(concurrency=users)
                run.steps.append(
                    StepRecord(
                        id=step,
                        **place,
                        load=load,
                        status="complete",
                        recording=recording,
                        window_ns=window_ns,
                        timed=True,
                        client=ClientReport(),
                    )
                )
    folder.write(run)
    return path
