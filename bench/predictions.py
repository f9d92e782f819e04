"""How right `deadheat predict` is about simulated engines, and what fitting costs. It prints Markdown tables.

python -m bench.predictions [--races N]
python -m bench.predictions --run DIR     The same for a real race, such as one of bench/unseen.toml.
"""

import argparse
import math
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import deadheat
from deadheat.loadgen.common.lengths import Lengths
from deadheat.reports.analysis import Analysis
from deadheat.reports.intervals import LAUNCH_SPREAD
from deadheat.reports.metrics import metric_at
from deadheat.reports.prediction.models import add_timing_models
from deadheat.reports.store.folder import RunFolder
from tests.doubles import model_step
from tests.doubles.engine_model import Model
from tests.doubles.model_race import TPOT_MS, TTFT_MS, true_capacity
from tests.doubles.model_recording import Shape, record_race, slower

SLO = {"ttft_p95_ms": TTFT_MS, "tpot_p95_ms": TPOT_MS}
_BASE = model_step.Engine(iteration_s=0.012, sequence_s=2e-4, prompt_token_s=8e-5)
ENGINES = {
    "Chunked prefill": _BASE._replace(chunk=512),
    "A cap on sequences": _BASE._replace(max_sequences=48),
    "A small cache": _BASE._replace(kv_tokens=30_000),
}
RACED = Shape(Lengths.between(256, 768), Lengths.between(64, 192), (1, 8, 32, 64, 96))
ASKED = [
    model_step.Traffic(Lengths.between(256, 768), Lengths.between(64, 192)),
    model_step.Traffic(Lengths.between(600, 1200), Lengths.between(64, 192)),
    model_step.Traffic(Lengths.between(200, 400), Lengths.between(150, 300)),
]
_CHANGED = ("prompt_tokens", "output_tokens", "arrival")
_KEPT_BACK = "unseen"


def as_model(engine: model_step.Engine) -> Model:
    return Model(
        iteration_s=engine.iteration_s,
        decode_s=engine.sequence_s,
        prefill_s=engine.prompt_token_s,
        batch_tokens=engine.chunk,
        max_sequences=engine.max_sequences,
        kv_tokens=engine.kv_tokens,
    )


def predicted_capacity(run: deadheat.Result, traffic: model_step.Traffic, *, closed: bool) -> tuple[float, ...]:
    """Its tokens a second, and the ends of their range."""
    lengths = {"prompt_tokens": traffic.prompt, "output_tokens": traffic.output}
    keys: dict[str, Any] = {key: {"min": each.low, "max": each.high} for key, each in lengths.items()}
    keys |= {} if closed else {"arrival": "poisson"}
    (found,) = deadheat.predict(run, **keys).predictions
    low, high = found.ranges["output_tokens_per_s"]
    return found.output_tokens_per_s or 0, low, high or math.inf


def accuracy(scratch: Path, races: int) -> None:
    print("| Engine | Load | Median error | Worst error | Ranges that held a new launch |\n|---|---|---|---|---|")
    for name, engine in ENGINES.items():
        errors, held = defaultdict[bool, list[float]](list), defaultdict[bool, list[bool]](list)
        for seed in range(races):
            terms = {"slo": SLO, "rounds": 4, "spread": LAUNCH_SPREAD, "seed": seed}
            run = deadheat.open_run(
                record_race(scratch / f"{name}{seed}", {"a": as_model(engine)}, {"chat": RACED}, **terms)
            )
            traffic, draw = ASKED[seed % len(ASKED)], random.Random(f"new/{seed}")
            for closed in (True, False):
                value, low, high = predicted_capacity(run, traffic, closed=closed)
                truth = true_capacity(engine, traffic, closed=closed)
                errors[closed].append(abs(value / truth - 1))
                # Near enough, a launch's capacity goes as a power of its speed.
                power = math.log(true_capacity(engine.faster(1.04), traffic, closed=closed) / truth) / math.log(1.04)
                launches = (truth * math.exp(power * draw.gauss(0, LAUNCH_SPREAD)) for _ in range(100))
                held[closed] += [low <= launch <= high for launch in launches]
        for closed, load in ((True, "Users"), (False, "Poisson")):
            figures = (statistics.median(errors[closed]), max(errors[closed]), statistics.fmean(held[closed]))
            print(f"| {name} | {load} | {figures[0]:.1%} | {figures[1]:.1%} | {figures[2]:.0%} |", flush=True)


def cost_of_fitting(scratch: Path) -> None:
    gpu = as_model(model_step.ADMITS)
    shape = Shape(Lengths.between(256, 768), Lengths.between(128, 384), (1, 16, 128, 512, 768), seconds=13)
    folder = RunFolder(
        record_race(scratch / "large", {"a": gpu, "b": slower(gpu, 1.2)}, {"chat": shape}, slo=SLO, rounds=4)
    )
    analysis = Analysis(folder, folder.read())
    tokens = sum(int(analysis.observations(record).requests["chunks"].sum()) for record in analysis.run.steps)
    analysis.run.status = "running"  # A race in progress gets no timing model.
    summary, plain_s = analysis.summary(), _seconds(analysis.summary)
    fit_s = _seconds(lambda: add_timing_models(summary, [], analysis.sample))
    analysis = Analysis(folder, analysis.run)
    analysis.summary()
    analysis.run.status = "complete"
    print(f"Fitting adds {fit_s:.1f} s to a report of {tokens / 1e6:.1f} million tokens.")
    print(f"With the lead explained and the bills estimated, it is {_seconds(analysis.summary) - plain_s:.1f} s.\n")


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def unseen_steps(path: Path) -> None:
    """Workloads named unseen-X are kept from the model, and predicted from their keys alone."""
    folder = RunFolder(path)
    whole, seen = deadheat.open_run(path).summary, folder.read()
    seen.workloads = [workload for workload in seen.workloads if not workload.name.startswith(_KEPT_BACK)]
    seen.steps = [step for step in seen.steps if not step.workload.startswith(_KEPT_BACK)]
    fitted = deadheat.Result(Analysis(folder, seen))
    print(*(doubt.sentence for doubt in fitted.summary.timing_doubts), sep="\n")
    fitted.summary.timing_doubts.clear()  # To leave out the models that fit badly would flatter the rest.
    errors, repeats, held = defaultdict(list), defaultdict(list), defaultdict(list)
    listed = [step for step in whole.steps if (step.role, step.status) == ("listed", "complete")]
    for step in (step for step in listed if step.workload.startswith(_KEPT_BACK)):
        place = (step.entrant, step.workload, step.load)
        again = next(each for each in listed if each is not step and (each.entrant, each.workload, each.load) == place)
        traffic = next(workload.traffic for workload in whole.workloads if workload.name == step.workload)
        keys: dict[str, Any] = {key: traffic[key] for key in _CHANGED if key in traffic}
        keys |= step.load
        found = deadheat.predict(fitted, **keys).predictions
        expected = next(each for each in found if each.entrant == step.entrant)
        for field, value in {
            "output_tokens_per_s": expected.output_tokens_per_s,
            "tpot_ms.p50": expected.tpot_ms.get("p50"),
            "ttft_ms.p50": expected.ttft_ms.get("p50"),
        }.items():
            if field == "output_tokens_per_s" and not step.load.is_closed:  # Any model would get that right.
                continue
            measured, (low, high) = metric_at(field).read(step) or math.nan, expected.ranges.get(field, (0, 0))
            errors[step.entrant, field].append(abs((value or math.inf) / measured - 1))
            repeats[step.entrant, field].append(abs((metric_at(field).read(again) or math.inf) / measured - 1))
            held[step.entrant, field].append(low <= measured <= (high or math.inf))
    print("| Engine | Figure | Steps | Median error (worst) | Of a repeat | In range |\n|---|---|---|---|---|---|")
    for key, sizes in errors.items():
        ours, repeat = (f"{statistics.median(each):.1%} ({max(each):.0%})" for each in (sizes, repeats[key]))
        print(f"| {' | '.join(key)} | {len(sizes)} | {ours} | {repeat} | {sum(held[key])} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.predictions", description=__doc__)
    parser.add_argument("--races", type=int, default=9, help="of each engine")
    parser.add_argument("--run", type=Path, metavar="DIR")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.run:
            unseen_steps(given.run)
        else:
            cost_of_fitting(Path(scratch))
            accuracy(Path(scratch), given.races)
