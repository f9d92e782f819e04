"""The search for capacity: its choice of loads, and whole races on the model engine's server."""

import dataclasses
import signal

import httpx
import pytest

from deadheat.race.search import Search
from reports.findings.bracket import bracket
from reports.summary import Client, Latency
from tests.doubles.command import deadheat, race, spawn, strict_json, until
from tests.doubles.curves import step
from tests.doubles.engine_model import Model
from tests.doubles.model_server import ModelServer

STREAMS = Search(whole_numbers=True, floor=1, ceiling=256, most_open=256, min_requests=200)
RATES = Search(whole_numbers=False, floor=0.25, ceiling=1000, most_open=256, min_requests=200)


def searched(search, listed, capacity, **more):
    steps = [step(load, strain=load / capacity, **more) for load in listed]
    while wanted := search.next_level(steps):
        steps.append(step(wanted, strain=wanted / capacity, role="search"))
    return [one.load.level for one in steps[len(listed) :]], tuple(end and end.load.level for end in bracket(steps))


@pytest.mark.parametrize(
    ("listed", "capacity", "loads", "found"),
    [
        ([1, 4, 16], 40, [32, 64, 45, 38, 41], (38, 41)),
        ([1, 4, 16], 999, [32, 64, 128, 256], (256, None)),
        ([16], 2.5, [8, 4, 2, 3], (2, 3)),
        ([4], 0.5, [2, 1], (None, 1)),
    ],
)
def test_the_grid_is_extended_and_bisected(listed, capacity, loads, found):
    assert searched(STREAMS, listed, capacity) == (loads, found)


@pytest.mark.parametrize("earlier", [(None, None), (38, 41), (3, 4), (256, None), (None, 1)])
@pytest.mark.parametrize("search", [STREAMS, RATES])
def test_the_bracket_closes_wherever_the_first_round_was(search, earlier):
    for capacity in (1.5, 7.3, 16, 39, 43, 90, 250):
        _, (low, high) = searched(dataclasses.replace(search, earlier=earlier), [1, 4, 16], capacity)
        assert low <= capacity < high <= (max(1.1 * low, low + 1) if search.whole_numbers else 1.05 * low)


def test_a_later_round_starts_from_the_first_ones_bracket():
    assert searched(dataclasses.replace(STREAMS, earlier=(38, 41)), [1, 4, 16], 40)[0] == [38, 41]


def test_a_short_listed_step_in_the_bracket_is_run_again():
    assert searched(STREAMS, [1, 2, 3, 4], 2.5, sent=20)[0] == [2, 3]


def test_a_search_begins_again_when_no_listed_step_reached_its_load():
    assert searched(STREAMS, [16], 40, flags=["load_not_reached"]) == ([16, 32, 64, 45, 38, 41], (38, 41))


def test_a_rate_stops_rising_once_too_many_requests_are_open():
    client = Client(workers=1, cpu_share=0, peak_open=256, merged_reads=0, send_lag_ms=Latency(), added_delay_ms=None)
    assert searched(RATES, [4], 100, client=client) == ([], (4, None))
    assert searched(RATES, [4], 0.01) == ([2, 1, 0.5, 0.25], (None, 0.25))


@pytest.fixture
def engine():
    """Past its sequences a request waits out a whole reply, 0.32 s, so the edge is clear on a busy machine."""
    servers = []

    def start(sequences):
        servers.append(ModelServer(Model(iteration_s=0.04, decode_s=0, prefill_s=0, max_sequences=sequences)))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


def plan(rounds, **servers):
    engines = "".join(f'[engines.{name}]\nurl = "{server.url}"\ngpu_count = 1\n' for name, server in servers.items())
    workload = "concurrency = 4\nrequests = 8\nprompt_tokens = 32\noutput_tokens = 8\nslo = { ttft_p50_ms = 300 }"
    return f"rounds = {rounds}\n{engines}[workloads.chat]\n{workload}\nmax_concurrency = 8\n"


def test_a_searched_race_from_plan_to_verdict(engine):
    wide, narrow = engine(8), engine(2)
    outcome = race(plan(2, wide=wide, narrow=narrow))
    summary = outcome.summary
    assert outcome.code == 0
    assert [capacity["bound"] for capacity in summary["capacities"]] == ["at_least"] * 2 + ["bracketed"] * 2
    assert [capacity["bracket"] for capacity in summary["capacities"][:2]] == [[8, None]] * 2
    (verdict,) = summary["verdicts"]
    if "client" in outcome.failed_checks() and verdict["outcome"] == "invalid":  # As it may be on a busy machine.
        assert "load generator" in verdict["reason"]
    else:
        assert (verdict["ratio"] > 2, verdict["winner"] in ("wide", None)) == (True, True)
    assert " ".join(verdict["sentence"].split()[:4]) in " ".join(outcome.out.split())
    metrics = httpx.get(f"{narrow.url}/metrics", trust_env=False).text
    assert 'vllm:num_requests_running{engine="0",model_name="mock"} 0.0' in metrics


def test_a_search_goes_on_after_an_interrupt(engine, tmp_path):
    server = engine(2)
    (tmp_path / "benchmarks.toml").write_text(plan(1, a=server).replace("concurrency = 4", "concurrency = 8"))
    complete = server.on_post

    def finished():
        path = tmp_path / "out/run.json"
        return [one["id"] for one in strict_json(path)["steps"] if one["status"] == "complete"] if path.exists() else []

    async def hang_after_a_search_step(exchange):
        if len(finished()) == 2 and exchange.body["max_tokens"] == 8:
            hung.append(exchange)
            return await exchange.hang()
        await complete(exchange)

    hung, server.on_post = [], hang_after_a_search_step
    child = spawn("run --out out")
    try:
        until(lambda: hung)
    finally:
        child.send_signal(signal.SIGINT)
        child.communicate(timeout=120)
    before, server.on_post = finished(), complete
    summary = deadheat("run --out out --resume").summary
    steps = [one for one in summary["steps"] if one["status"] == "complete"]
    loads = [one["load"]["concurrency"] for one in steps]
    assert (child.returncode, [one["id"] for one in steps[:2]]) == (130, before)
    assert (loads[:3], len(set(loads))) == ([8, 4, 2], len(loads))
    assert (summary["provisional"], summary["capacities"][0]["bound"]) == (False, "bracketed")
