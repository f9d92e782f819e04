"""A step against its targets, and whether its backlog grew."""

import pytest

from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.recording import ClientReport
from deadheat.reports.metrics import LATENCIES, parse_targets
from deadheat.reports.steps.figures import summarize_step
from deadheat.reports.store.run import Entrant, StepRecord, Workload
from deadheat.reports.units import Load
from tests.doubles.model_step import SHORT_REPLIES, Engine
from tests.doubles.model_step import play as play_model
from tests.doubles.replay import play, refused, steady, step_of
from tests.doubles.server import delta, ending


def judged(rows, **slo):
    return step_of(*rows, slo=slo).targets


def test_targets_are_read_and_written():
    targets = parse_targets({"ttft_p95_ms": 1500, "e2e_p99_9_ms": 20})
    assert list(map(str, targets)) == ["TTFT p95 ≤ 1,500 ms", "E2E p99.9 ≤ 20 ms"]
    for key, limit in [("ttft_p100_ms", 1), ("ttft_p95", 1), ("ttft_p95_ms", 0), ("ttft_p95_ms", float("nan"))]:
        with pytest.raises(ValueError, match=key):
            parse_targets({key: limit})


@pytest.mark.parametrize("metric", [name for name, latency in LATENCIES.items() if not latency.of_conversations])
def test_a_failure_is_infinitely_slow(metric):
    rows = [steady(5, 500, 10)] * 60 + [refused()] * 40
    step = step_of(*rows, window_s=(0, 10), slo={f"{metric}_p95_ms": 1000})
    assert (step.targets.met, step.targets.strain, step.targets.sure) == (False, None, True)
    assert (step.targets.good_share, step.goodput_per_s) == (0.6, 6)
    assert judged(rows, **{f"{metric}_p50_ms": 1000}).met


def test_goodput_counts_the_requests_that_met_every_target():
    rows = [steady(5, 100, 10)] * 6 + [steady(5, 300, 10)] * 2 + [steady(5, 100, 50)] * 2
    found = judged(rows, ttft_p50_ms=200, tpot_p50_ms=12.5)
    assert found.measured_ms == {"ttft_p50_ms": 100, "tpot_p50_ms": 10}
    assert (found.met, found.strain, found.good_requests) == (True, 0.8, 6)


def test_a_stall_counts_against_its_own_request():
    stalled = play([*((ms, delta(content="x")) for ms in (10, 20, 30, 530)), (530, ending(4))])
    rows = [steady(1, 10, 10), steady(4, 10, 10), stalled, steady(4, 10, 10)]
    assert (judged(rows, itl_p99_ms=100).good_requests, judged(rows, itl_p50_ms=100).good_requests) == (3, 4)


@pytest.mark.parametrize(("quick", "slow", "sure"), [(58, 0, False), (59, 0, True), (9, 1, False), (5, 5, True)])
def test_few_requests_can_only_be_sure_of_a_clear_miss(quick, slow, sure):
    assert judged([steady(2, 10, 5)] * quick + [steady(2, 900, 5)] * slow, ttft_p95_ms=100).sure == sure


@pytest.mark.parametrize("key", ["itl_p50_ms", "tpot_p50_ms"])
def test_buffered_tokens_prove_no_target_on_their_gaps(key):
    assert not judged([steady(50, 1000, 0)] * 10, **{key: 30}).sure
    assert judged([steady(50, 1000, 20)] * 10, **{key: 30}).sure


ADMITS = Engine(0.008, 0.0002, 0.00005, max_sequences=256)
QUEUES = ADMITS._replace(max_sequences=32)


def from_empty(engine, rate, seed, process="poisson"):
    played = play_model(engine, SHORT_REPLIES, Schedule(arrivals=Steady(rate, process, seed=seed), seconds=15), seed)
    place = {"id": "", "launch": "", "entrant": "a", "workload": "chat", "round": 1, "recording": ""}
    window_ns = tuple(int(edge * 1e9) for edge in played.window_s)
    record = StepRecord(
        **place, load=Load(rate=rate), status="complete", window_ns=window_ns, timed=True, client=ClientReport()
    )
    workload, entrant = Workload(name="chat", api="chat", description=""), Entrant(id="a", adapter="", runtime="")
    return summarize_step(record, played.observations(), workload, entrant)


@pytest.mark.parametrize(
    ("engine", "rate", "grew"), [(ADMITS, 13, False), (ADMITS, 26, True), (QUEUES, 8, False), (QUEUES, 18, True)]
)
def test_a_backlog_is_told_from_a_run_of_arrivals(engine, rate, grew):
    """The engine that admits everything can serve 19 requests a second, and the one that queues, 12."""
    found = sum(from_empty(engine, rate, str(seed)).backlog_grew for seed in range(60))
    assert found >= 57 if grew else found <= 2


@pytest.mark.parametrize(("engine", "rate", "filling"), [(ADMITS, 17, True), (ADMITS, 4, False), (QUEUES, 18, False)])
def test_a_step_that_began_on_an_empty_engine_is_flagged_if_it_was_still_filling(engine, rate, filling):
    assert ("still_filling" in from_empty(engine, rate, "0", "constant").flags) == filling
