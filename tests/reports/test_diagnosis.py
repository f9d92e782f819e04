"""Each rule, on readings in which its fault is planted. tests/e2e/test_diagnoses.py plants them in a server."""

import pytest
from msgspec.structs import replace

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.adapters.translation import flag_templates
from deadheat.engines.common.settings import SettingOutcome
from deadheat.engines.common.spec import EngineSpec
from deadheat.reports.diagnosis.diagnose import diagnose
from deadheat.reports.intervals import Estimate
from deadheat.reports.steps.flags import flag_readings
from deadheat.reports.store.readings import Efficiency, GpuReadings, HostReadings, ServerReadings
from deadheat.reports.store.run import PrefixProbe
from deadheat.reports.store.summary import Latency
from deadheat.reports.units import Load
from tests.doubles.replay import refused, steady, step_of, summarize

RUN = summarize({"a": [steady(100, 50, 10, prompt=200, index=index) for index in range(10)]})
FLAGS = {
    "memory_share": "--gpu-memory-utilization {}",
    "max_sequences": "--max-num-seqs {}",
    "prefix_caching": "--enable-prefix-caching",
    "chunked_prefill": "--enable-chunked-prefill",
    "batch_tokens": "--max-num-batched-tokens {}",
    "tensor_parallel": "--tensor-parallel-size {}",
    "quantization": "--quantization {}",
    "kv_dtype": "--kv-cache-dtype {}",
}
REMEDIES = ["max_sequences", "prefix_caching", "batch_tokens"]
SERVER = ServerReadings(
    samples=30,
    running_mean=62,
    running_max=64,
    running_at_max_share=0.9,
    waiting_mean=0.1,
    waiting_max=2,
    kv_cache_max=0.5,
    preemptions=0,
    queue_ms=5,
    ttft_less_queue_ms=10,
    prefix_hit_rate=0.0,
)
GPU = GpuReadings(utilization=0.98, memory_share=0.92, throttled={"power_cap": 0.9}, other_processes=0)


def race(top=None, launch=None, settings=None, workload=None, rounds=(1, 2, 3), faulty=(1, 2, 3), loads=(16, 64)):
    """A healthy, saturated engine, but for what is planted in its top step in the `faulty` rounds."""
    healthy = replace(
        RUN.steps[0],
        server=SERVER,
        gpu=GPU,
        host=HostReadings(busiest_process_cores=1.0),
        efficiency=Efficiency(flops_share=0.35, bandwidth_share=0.5),
        client=replace(RUN.steps[0].client, peak_open=64),
    )
    steps = [
        replace(
            healthy,
            round=round,
            load=Load(concurrency=load),
            **(top or {}) if load == loads[-1] and round in faulty else {},
        )
        for round in rounds
        for load in loads
    ]
    for step in steps:
        flag_readings(step)
    outcomes = [SettingOutcome(name=k, asked=v, effective=v, status="confirmed") for k, v in (settings or {}).items()]
    stated = {"flags": FLAGS, "remedies": REMEDIES, "settings": outcomes} | (launch or {})
    return replace(
        RUN,
        steps=steps,
        entrants=[replace(RUN.entrants[0], runtime="docker", relaunched=None, gpu_count=1)],
        workloads=[replace(RUN.workloads[0], **workload or {})],
        launches=[replace(RUN.launches[0], round=round, **stated) for round in rounds],
    )


def findings(**planted):
    return diagnose(race(**planted))


def server(**planted):
    return {"server": replace(SERVER, **planted)}


def probe(cached_ttft_ms):
    return {"prefix_probe": PrefixProbe(prompt_tokens=512, pairs=3, unique_ttft_ms=100, cached_ttft_ms=cached_ttft_ms)}


def prompts_of(tokens):
    return {"prompt_tokens": tokens * RUN.steps[0].requests.ok}


CAPPED = server(running_max=8, waiting_mean=55, waiting_max=56, kv_cache_max=0.1)
SHARED = {"shares_prefixes": True}
STALLS = {"itl_ms": Latency(n=999, p50=10, p99=400)}
DECODING = {"efficiency": Efficiency(flops_share=0.05, bandwidth_share=0.8)}


@pytest.mark.parametrize(
    ("planted", "rule", "flag"),
    [
        (
            {"top": server(kv_cache_max=1.0, preemptions=9) | {"gpu": replace(GPU, memory_share=0.5)}},
            "memory_share",
            "--gpu-memory-utilization 0.92",
        ),
        ({"top": server(kv_cache_max=0.99, waiting_mean=20, queue_ms=40)}, "kv_cache_full", "--kv-cache-dtype fp8"),
        (
            {"top": server(running_max=8, waiting_mean=55, waiting_max=56, kv_cache_max=0.1, queue_ms=45)},
            "max_sequences",
            "--max-num-seqs 64",
        ),
        (
            {
                "top": server(running_max=8, waiting_mean=55, waiting_max=56, kv_cache_max=None),
                "settings": {"max_sequences": 8},
            },
            "max_sequences",
            "--max-num-seqs 64",
        ),
        ({"workload": SHARED, "launch": probe(97)}, "prefix_caching", "--enable-prefix-caching"),
        (
            {"launch": {"interconnect": "pcie"}, "settings": {"tensor_parallel": 2}},
            "interconnect",
            "--tensor-parallel-size 1",
        ),
        ({"loads": (1,)}, "unsaturated", None),
        (
            {"top": {name: 3 * getattr(RUN.steps[0], name) for name in ("output_tokens_per_s", "tokens_per_hour")}},
            "unsaturated",
            None,
        ),
        ({"top": DECODING}, "memory_bound", "--quantization fp8"),
        ({"top": DECODING, "settings": {"quantization": "awq"}}, "memory_bound", "--kv-cache-dtype fp8"),
        (
            {"top": {"prompt_tokens": 80_000, "efficiency": Efficiency(flops_share=0.6)}},
            "prefill_bound",
            None,
        ),
        (
            {"top": STALLS | prompts_of(512), "settings": {"chunked_prefill": True, "batch_tokens": 8192}},
            "prefill_bound",
            "--max-num-batched-tokens 128",
        ),
        ({"top": server(queue_ms=40)}, "queueing", None),
        ({"top": {"refused_at_open": 32}}, "admission_limit", None),
        ({"top": {"gpu": replace(GPU, utilization=0.3)}}, "front_end_bound", None),
        ({"top": {"gpu": replace(GPU, throttled={"thermal": 0.4})}, "faulty": (2,)}, "disturbed", None),
        ({"top": {"gpu": replace(GPU, other_processes=1, shared=0.5)}}, "disturbed", None),
        ({"top": {"host": HostReadings(cpu_cores=0.4, waiting_cores=0.6)}, "faulty": (2,)}, "short_of_cores", None),
    ],
)
def test_a_planted_fault_gets_its_finding_and_no_other(planted, rule, flag):
    (finding,) = findings(**planted)
    assert (finding.rule, finding.flag) == (rule, flag)
    assert any(character.isdigit() for character in finding.evidence)


@pytest.mark.parametrize(
    "innocent",
    [
        {},
        {"top": {"server": None, "gpu": None, "host": None, "efficiency": None}},
        {"top": server(queue_ms=40), "faulty": (2,)},
        {"top": server(running_max=8, waiting_mean=55, kv_cache_max=None)},
        {"top": STALLS | {"flags": ["client_limited"]}},
        {"top": server(running_max=250, waiting_mean=8), "settings": {"max_sequences": 1024}},
        {"top": {"itl_ms": Latency(n=999, p50=10, p99=9000)}},
        {"workload": SHARED, "launch": probe(20)},
        {"workload": SHARED, "launch": probe(97), "top": {"cached_share": 0.7}},
        {"workload": SHARED | {"synthetic": False}, "launch": probe(97)},
        {"launch": {"interconnect": "nvlink"}, "settings": {"tensor_parallel": 2}},
    ],
)
def test_a_healthy_engine_gets_none(innocent):
    assert findings(**innocent) == []


def queued_behind(running, size, cache, **planted):
    """Requests of 32 tokens in and 64 out, which wait though nothing is preempted."""
    top = server(running_max=running, waiting_mean=20, waiting_max=20, kv_cache_max=cache, queue_ms=40)
    top |= {"prompt_tokens": 32 * RUN.steps[0].requests.ok, "output_tokens": 64 * RUN.steps[0].requests.ok}
    return findings(top=top, launch={"facts": {"kv_cache_tokens": size}}, **planted)


@pytest.mark.parametrize(("running", "size", "cache"), [(2, 256, 0.73), (40, 3900, 0.68), (2, 256, None)])
def test_a_cache_that_is_held_for_replies_to_come_is_named_though_it_never_looks_full(running, size, cache):
    (finding,) = queued_behind(running, size, cache)
    assert finding.rule == "kv_cache_full"
    assert f"a KV cache of {size:,} tokens" in finding.evidence


@pytest.mark.parametrize(
    "planted",
    [
        {"running": 2, "size": 2560, "cache": 0.07},
        {"running": 2, "size": None, "cache": 0.73},
        {"running": 2, "size": 256, "cache": 0.73, "settings": {"max_sequences": 2}},
        {"running": 2, "size": 256, "cache": None, "workload": SHARED | {"synthetic": False}},
    ],
)
def test_a_queue_is_not_laid_to_a_cache_that_may_have_room(planted):
    (finding,) = queued_behind(**planted)
    assert finding.rule in ("max_sequences", "queueing")


def test_the_advice_is_a_line_that_a_plan_takes():
    (finding,) = findings(workload=SHARED, launch=probe(97))
    assert finding.plan_line == "settings.prefix_caching = true"


def of_adapter(name):
    adapter = BUILT_IN[name]()
    return {
        "flags": flag_templates(adapter, EngineSpec(id=name, runtime="docker", model="m")),
        "remedies": list(adapter.remedies),
    }


@pytest.mark.parametrize(
    ("adapter", "planted", "plan_line"),
    [
        ("vllm", STALLS | prompts_of(512), "settings.batch_tokens = 128"),
        ("llama-cpp", STALLS | prompts_of(512), None),
        ("ollama", STALLS | prompts_of(512), None),
        ("llama-cpp", CAPPED, "settings.max_sequences = 64"),
        ("llama-cpp", DECODING, None),
    ],
)
def test_a_setting_is_advised_only_to_an_engine_that_it_was_seen_to_help(adapter, planted, plan_line):
    (finding,) = findings(top=planted, launch=of_adapter(adapter))
    assert finding.plan_line == plan_line
    assert bool(finding.advice) == bool(finding.flag) == bool(plan_line)


def test_an_fp8_cache_is_not_advised_on_a_cpu():
    summary = race(top=server(kv_cache_max=1.0, preemptions=9) | {"gpu": None})
    summary.entrants[0].gpu_count = None
    (finding,) = diagnose(summary)
    assert (finding.rule, finding.flag) == ("kv_cache_full", None)


@pytest.mark.parametrize(
    ("prompt", "settings", "chunk"),
    [
        (8000, {"batch_tokens": 8192}, 512),
        (8000, {"batch_tokens": 512}, None),
        (512, {"batch_tokens": 128}, None),
        (200, {}, None),
        (8000, {"max_sequences": 1024}, 1024),
        (8000, {"chunked_prefill": False}, None),
    ],
    ids=[
        "long prompts",
        "followed",
        "followed, shorter",
        "64 streams would fill it",
        "never below the sequences",
        "off",
    ],
)
def test_the_chunk_suits_the_traffic_and_is_advised_once(prompt, settings, chunk):
    (finding,) = findings(top=STALLS | prompts_of(prompt), settings=settings)
    assert finding.plan_line == (chunk and f"settings.batch_tokens = {chunk}")


@pytest.mark.parametrize(("target", "is_advised"), [("ttft_p95_ms", False), ("itl_p99_ms", True)])
def test_smaller_chunks_are_advised_only_for_a_target_that_they_help(target, is_advised):
    (finding,) = findings(top=STALLS | prompts_of(8000), workload={"slo": {target: 100}})
    assert bool(finding.advice) == is_advised


def test_an_engine_with_no_memory_share_is_not_told_that_it_is_too_low():
    full = server(kv_cache_max=1.0, preemptions=9) | {"gpu": replace(GPU, memory_share=0.2)}
    (finding,) = findings(top=full, launch={"flags": {}})
    assert (finding.rule, bool(finding.advice)) == ("kv_cache_full", True)


def test_no_more_sequences_are_advised_than_an_iteration_has_tokens():
    (finding,) = findings(top=CAPPED, settings={"batch_tokens": 32})
    assert finding.plan_line == "settings.max_sequences = 32"


@pytest.mark.parametrize(
    ("value", "gain", "other", "is_advised"),
    [
        (64, 1.0, {}, False),
        (48, 1.02, {}, False),
        (64, None, {}, True),
        (64, 1.5, {}, True),
        (12, 1.0, {}, True),
        (64, 1.0, {"model": "a larger one"}, True),
        (64, 0.5, {"swept": {"max_sequences": "64", "attention": "eager"}}, True),
        (64, 0.5, {"settings": {"attention": "eager"}}, True),
        (64, 0.5, {"version": "older"}, True),
    ],
    ids=[
        "no better",
        "within the margin",
        "no figure",
        "better",
        "far short",
        "other model",
        "other kernel too",
        "in another table",
        "other version",
    ],
)
def test_a_value_that_the_run_found_no_better_is_not_advised(value, gain, other, is_advised):
    summary = race(top=CAPPED, settings={"max_sequences": 8})
    (own,), (standing,) = summary.entrants, summary.standings
    own.swept = {"max_sequences": "8"}
    told = [SettingOutcome(name="max_sequences", asked=value, sent="-np", status="unconfirmed")]
    measured = gain and Estimate(gain * standing.tokens_per_hour.value)
    summary = replace(
        summary,
        entrants=[own, replace(own, id="b", **{"swept": {"max_sequences": str(value)}} | other)],
        launches=[*summary.launches, replace(summary.launches[0], entrant="b", settings=told)],
        standings=[standing, replace(standing, entrant="b", tokens_per_hour=measured)],
    )
    (finding,) = diagnose(summary)
    assert (finding.rule, finding.flag) == ("max_sequences", "--max-num-seqs 64" if is_advised else None)
    assert bool(finding.advice) == is_advised


def sent(row):
    row.sent_ns = row.start_ns
    return row


def test_refusals_at_one_count_are_told_from_refusals_at_random():
    admitted = [sent(steady(2, 1000, 10, start_ms=100 * index, index=index)) for index in range(8)]
    when_full = [sent(refused(start_ms=800 + 20 * index, index=8 + index)) for index in range(5)]
    whenever = [sent(refused(start_ms=50 + 150 * index, index=8 + index)) for index in range(5)]
    assert step_of(*admitted, *when_full, load={"rate": 10}).refused_at_open == 8
    assert step_of(*admitted, *whenever, load={"rate": 10}).refused_at_open is None
    assert step_of(*admitted, *when_full, load={"concurrency": 9}).refused_at_open is None


@pytest.mark.parametrize(
    ("slow_until_s", "recovered", "recovery_s"), [(4, True, 0), (7, True, 2.95), (99, False, None)]
)
def test_a_spike_gives_its_worst_wait_its_refusals_and_its_recovery(slow_until_s, recovered, recovery_s):
    def request(index):
        start_s = index / 20
        if index in (50, 51):
            return refused(start_ms=1000 * start_s, index=index)
        return steady(1, 900 if 2 <= start_s < slow_until_s else 50, 0, start_ms=1000 * start_s, index=index)

    phases = {"before": (0, 2), "spike": (2, 4), "after": (4, 10)}
    spike = step_of(*map(request, range(200)), load={"rate": 20}, phases=phases, slo={"ttft_p90_ms": 100}).spike
    assert (spike.worst_ttft_ms, spike.refused, spike.recovered, spike.recovery_s) == (900, 2, recovered, recovery_s)


def test_a_usual_slow_tail_does_not_put_off_recovery():
    rows = [steady(1, 900 if index % 40 == 39 else 50, 0, start_ms=50 * index, index=index) for index in range(200)]
    phases = {"before": (0, 2), "spike": (2, 4), "after": (4, 10)}
    spike = step_of(*rows, load={"rate": 20}, phases=phases, slo={"ttft_p99_ms": 100, "e2e_p95_ms": 100}).spike
    assert (spike.recovered, spike.recovery_s) == (True, 0)


@pytest.mark.parametrize(("last_ttft_ms", "bound"), [(60, "at_least"), (5000, "peak")])
def test_a_ramp_shows_whether_the_engine_kept_up(last_ttft_ms, bound):
    rows = [steady(2, 50 if index < 10 else last_ttft_ms, 10, start_ms=100 * index, index=index) for index in range(20)]
    summary = summarize({"a": rows}, load={"rate": 10}, phases={"low": (0, 1), "high": (1, 2)})
    assert summary.peaks[0].bound == bound


@pytest.mark.parametrize(("waiting", "is_capped"), [(7, False), (20, True)])
def test_the_wait_for_a_pass_to_end_is_no_cap_on_sequences(waiting, is_capped):
    readings = server(running_max=44, waiting_mean=waiting, waiting_max=waiting, kv_cache_max=0.1)
    short_replies = readings | {"output_tokens": 8 * RUN.steps[0].requests.ok}
    assert ("max_sequences" in {finding.rule for finding in diagnose(race(top=short_replies))}) == is_capped
