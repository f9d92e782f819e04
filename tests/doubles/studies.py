"""Made-up sweeps, whose effects are known."""

import itertools
import math
import random

from msgspec.structs import replace

from deadheat.reports.accuracy.gaps import paired_interval
from deadheat.reports.store.readings import GpuReadings
from deadheat.reports.store.run import Task
from deadheat.reports.store.scores import AccuracyGap, AccuracyScore, Agreement
from deadheat.reports.store.summary import Judgement
from deadheat.reports.sweeps.study import find_studies
from deadheat.reports.wording.conclude import conclude
from tests.doubles.summaries import step, summary

F32, Q8, Q4 = "e[model=f32]", "e[model=q8]", "e[model=q4]"


def setups(factors):
    every = (dict(zip(factors, values, strict=True)) for values in itertools.product(*factors.values()))
    return {f"e[{', '.join(map('='.join, swept.items()))}]": swept for swept in every}


def swept_summary(steps, by_id, **changes):
    made = summary(steps, **changes)
    made.entrants = [
        replace(e, sweep="e", swept=by_id[e.id], model=by_id[e.id].get("model", "m"), price_per_hour=2.0)
        for e in made.entrants
    ]
    return made


def studied(made):
    conclude(made)
    made.studies = find_studies(made)
    return made


def sweep(factors, speed, *, workloads=("chat",), rounds=6, loads=(16,), noise=0.01, seed=0, keep=lambda swept: True):
    """`speed(swept, workload)` scales throughput, and its inverse latency and energy. Each launch has its luck."""
    draw, steps = random.Random(seed), []
    by_id = {name: swept for name, swept in setups(factors).items() if keep(swept)}
    for (name, swept), round in itertools.product(by_id.items(), range(1, rounds + 1)):
        luck = math.exp(draw.gauss(0, noise))
        for workload, load in itertools.product(workloads, loads):
            pace = luck * speed(swept, workload)
            figures = {"ttft": 50 / pace, "itl": 10 / pace, "rate": 100 * load * pace}
            more = {"id": f"{name}-{round}-{workload}-{load}", "gpu": GpuReadings(joules_per_token=0.2 / pace)}
            steps.append(step(name, load, round, workload=workload, **figures, **more))
    return swept_summary(steps, by_id)


def quantized(passes_top=Q8):
    """Three files of one model. Q8 is the quickest and as accurate. Q4 changes half of the replies."""
    by_id, steps, rounds = setups({"model": ["f32", "q8", "q4"]}), [], range(1, 5)
    for (name, pace), round, load in itertools.product({F32: 1, Q8: 2, Q4: 1.4}.items(), rounds, (15, 16)):
        met = load == 15 or (name, round) == (passes_top, 1)
        ttft = 50 / pace if met else 900
        judged = Judgement(measured_ms={}, strain=ttft / 100, met=met, sure=True, good_requests=0, good_share=0.9)
        steps.append(
            step(name, load, round, ttft=ttft, itl=10 / pace, rate=(100 + round) * load * pace, targets=judged)
        )
    made = swept_summary(steps, by_id)
    made.workloads = [replace(made.workloads[0], slo={"ttft_p50_ms": 100}, searched=True)]
    made.tasks = [Task(name="t", kind="graded", description="", margin=0.05)]
    wrong = {F32: 0, Q8: 0, Q4: 4}
    for name, count in wrong.items():
        score = 0.8 - count / 200
        figures = {"interval": (score - 0.06, score + 0.06), "by_round": dict.fromkeys(rounds, score)}
        made.accuracy += [AccuracyScore(entrant=name, task="t", score=score, questions=200, requests=800, **figures)]
    for pair in itertools.combinations(wrong, 2):
        lost = wrong[pair[1]]
        figures = {"difference": lost / 200, "interval": paired_interval([1] * lost + [0] * (200 - lost), 3)}
        figures["agreement"] = Agreement(identical=0.5 if lost else 1)
        made.accuracy_gaps += [
            AccuracyGap(task="t", entrants=pair, questions=200, margin=0.05, outcome="held", **figures)
        ]
    return made
