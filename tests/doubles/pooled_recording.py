"""Run folders of embeddings or rerank, from an engine that reads one request at a time at a known speed."""

import itertools
from dataclasses import dataclass

from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workers.recording import ClientReport, write_recording
from deadheat.loadgen.workers.spool import Row
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Entrant, Host, Launch, Run, StepRecord, Workload
from deadheat.reports.units import Load

BATCH = 8
_REQUESTS = 120


@dataclass(frozen=True)
class Reader:
    request_ms: float
    special_tokens: int | None = 2
    """Counted for each input. With None, it gives no count."""
    longest_input: int = 512


def play(reader, load, tokens=100):
    """Its rows, and a window that opens once every user has had a reply."""
    rows, busy_ns, users = [], int(reader.request_ms * 1e6), int(load.users)
    counted = reader.special_tokens is not None and min(tokens + reader.special_tokens, reader.longest_input)
    for index in range(_REQUESTS + 2 * users):
        if load.is_closed:
            start_ns = rows[index - users].end_ns if index >= users else 0
        else:
            start_ns = int(index / load.level * 1e9)
        end_ns = max(start_ns, rows[-1].end_ns if rows else 0) + busy_ns
        counts = {"prompt_tokens_sent": BATCH * tokens, "prompt_tokens": BATCH * counted or None, "output_tokens": 0}
        rows.append(Row(index=index, start_ns=start_ns, sent_ns=start_ns, end_ns=end_ns, **counts))
    return rows, (rows[users].start_ns + 1, rows[users + _REQUESTS - 1].start_ns + 1)


def record_pooled(
    path, readers, *, api="embeddings", loads=(1, 2, 4, 8), slo=None, tokens=100, rounds=2, **of_workload
):
    """Into a new run, or as a further workload of the run that is there. A load is users, or a Load."""
    folder = RunFolder(path)
    run = folder.read() if folder.manifest.exists() else _new_run(readers, rounds)
    keys = {"slo": slo or {}, "searched": bool(slo), "tokenizer": "the model's", "batch": BATCH} | of_workload
    run.workloads.append(Workload(name=api, api=api, description=f"{BATCH} texts of {tokens} tokens", **keys))
    for launch, given in itertools.product(run.launches, loads):
        load = given if isinstance(given, Load) else Load(concurrency=given)
        rows, window_ns = play(readers[launch.entrant], load, tokens)
        step = f"{launch.id}-{api}-{load.level}"
        recording = f"recordings/{step}.parquet"
        write_recording(folder.new_file(recording), rows, 0, tokenizer=Tokenizer(), redact=str)
        place = {"launch": launch.id, "entrant": launch.entrant, "workload": api, "round": launch.round, "load": load}
        how = {"status": "complete", "window_ns": window_ns, "timed": True, "client": ClientReport()}
        run.steps.append(StepRecord(id=step, recording=recording, **place, **how))
    folder.write(run)
    return path


def _new_run(names, rounds):
    return Run(
        deadheat="0",
        started_at="2026-01-01T00:00:00+00:00",
        status="complete",
        plan={},
        salt="",
        rounds=rounds,
        currency="USD",
        host=Host(os="model", cpu="model", cores=1, memory_gib=1, python="3"),
        entrants=[
            Entrant(id=name, adapter="vllm", runtime="docker", gpu_count=1, price_per_hour=3.6) for name in names
        ],
        workloads=[],
        launches=[
            Launch(id=f"{name}-{number}", entrant=name, round=number, status="ok", version="1")
            for number, name in itertools.product(range(1, rounds + 1), names)
        ],
    )
