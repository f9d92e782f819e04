"""Steps and races written out by hand, for the rules that read them."""

import itertools

from deadheat.reports.store.run import Entrant, Host, Launch, Workload
from deadheat.reports.store.summary import Judgement, Latency, Requests, Step, Summary
from deadheat.reports.units import Load
from deadheat.reports.wording.conclude import conclude

_numbers = itertools.count()


def step(load, tokens_per_s=1000.0, strain=0.5, *, kind="concurrency", sent=200, failed=0, sure=True, **more):
    """Its requests have 300 prompt and 100 output tokens. `strain` is its latency over the target."""
    ok = sent - failed
    return Step(
        id=str(next(_numbers)),
        entrant="a",
        workload="chat",
        round=1,
        load=Load.of(kind, load),
        requests=Requests(sent=sent, ok=ok, failed=failed),
        prompt_tokens=300 * ok,
        output_tokens=100 * ok,
        requests_per_s=tokens_per_s / 100,
        output_tokens_per_s=tokens_per_s,
        tokens_per_hour=tokens_per_s * 3600,
        ttft_ms=Latency(p50=more.pop("ttft_ms", None)),
        e2e_ms=Latency(mean=more.pop("e2e_ms", None)),
        targets=Judgement(measured_ms={}, strain=strain, met=strain <= 1, sure=sure, good_requests=0, good_share=0.9),
        **{"status": "complete"} | more,
    )


def bracketed(*speeds, kind="concurrency", **more):
    """A round for each speed, whose capacity is concurrency 20 and 1,000 tokens a second times that speed."""
    return [
        [step(16, 900 * speed, 0.8, kind=kind, **more), step(24, 1100 * speed, 1.25, kind=kind)] for speed in speeds
    ]


def at_least(*speeds):
    return [[step(64, 1000 * speed)] for speed in speeds]


def never(rounds):
    return [[step(1, 100, 2.0)] for _ in range(rounds)]


def entrant(name="a", **more):
    return Entrant(id=name, adapter="vllm", **{"runtime": "docker", "gpu_count": 1} | more)


def workload(**more):
    return Workload(name="chat", api="chat", description="", **{"slo": {"ttft_p95_ms": 500}, "searched": True} | more)


def race(
    rounds_by_entrant, *, entrants=None, launched=None, checks=(), status="complete", hosted=None, **workload_fields
):
    """`launched` has fields for an entrant's launches: under its name for them all, or under a name and a round."""
    launched = launched or {}
    prepared = [entrant(name, **(entrants or {}).get(name, {})) for name in rounds_by_entrant]
    launches, steps = [], []
    for racer, rounds in zip(prepared, rounds_by_entrant.values(), strict=True):
        for number, own in enumerate(rounds, 1):
            fields = (
                {"status": "ok" if own else "failed"}
                | launched.get(racer.id, {})
                | launched.get((racer.id, number), {})
            )
            launches.append(Launch(id=racer.id, entrant=racer.id, round=number, **fields))
            for one in own:
                one.entrant, one.round = racer.id, number
                one.tokens_per_gpu_hour = racer.gpu_count and one.tokens_per_hour / racer.gpu_count
            steps += own
    summary = Summary(
        deadheat="0",
        started_at="",
        status=status,
        provisional=status != "complete",
        rounds=max(map(len, rounds_by_entrant.values())),
        hosted_prices=hosted or {},
        plan={},
        host=Host(os="Linux", cpu="x", cores=1, memory_gib=1, python="3"),
        entrants=prepared,
        workloads=[workload(**workload_fields)],
        launches=launches,
        steps=steps,
        checks=list(checks),
    )
    return conclude(summary)
