"""Parallel calls and whole conversations, from the plan to the summary."""

import asyncio
from pathlib import Path

import pytest

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.job import Progress
from deadheat.loadgen.workers.recording import read_recording
from deadheat.loadgen.workers.window import Window
from deadheat.plan.flags import plan_from_tables
from deadheat.prepare.prepared_race import PreparedRace
from tests.doubles.command import deadheat, race

AGENT = "prompt_tokens = 16\noutput_tokens = 2\nturns = 3\nfan_out = 3\n"
S = 10**9


def run(workload, *servers, flags="--bare"):
    engines = "".join(f'[engines.e{number}]\nurl = "{server.url}"\n' for number, server in enumerate(servers))
    return race(f"rounds = 1\n{engines}[workloads.w]\n{workload}", flags)


def rows_of(step):
    return read_recording(Path("out/recordings", f"{step['id']}.parquet")).to_pylist()


@pytest.mark.long
def test_a_turn_s_calls_go_together_and_the_next_turn_waits_for_them_all(serve):
    def in_threes():
        barrier = asyncio.Barrier(3)

        async def answer(exchange):
            if len(exchange.body["messages"]) > 1:
                await asyncio.sleep(0.02 * await barrier.wait())
            await exchange.stream()

        return serve(answer)

    servers = in_threes(), in_threes()
    summary = run(AGENT + "think_s = 0.02\nconcurrency = 1\nrequests = 1\ntimeout_s = 20", *servers).summary
    histories = [post.body["messages"] for post in servers[0].posts]
    assert list(map(len, histories)) == [1, 3, 3, 3, 5, 5, 5]
    assert len({str(each[:-1]) for each in histories}) == 3 and len({str(each[-1]) for each in histories}) == 7
    assert histories[4][:3] in histories[1:4]

    step, other = summary["steps"]
    rows = rows_of(step)
    second_ended = max(row["end_ns"] for row in rows if row["turn"] == 1)
    assert min(row["start_ns"] for row in rows if row["turn"] == 2) >= second_ended + 0.02 * S
    whole_ns = max(row["end_ns"] for row in rows) - min(row["start_ns"] for row in rows)
    assert step["conversation_ms"]["p50"] == pytest.approx(whole_ns / 1e6, abs=0.001)
    assert [part["requests"]["ok"] for part in step["parts"]] == [1, 3, 3]
    assert step["traffic_hash"] == other["traffic_hash"] is not None
    assert {doubt["code"] for doubt in summary["timing_doubts"]} <= {"fan_out", "no_steps"}
    refused = deadheat("predict out --concurrency 2")
    assert (refused.code, "fan_out" in refused.err) == (2, True)


def test_at_a_set_rate_max_open_counts_calls_and_every_conversation_of_the_window_ends(serve):
    server = serve()
    load = 'think_s = 0.1\nrate = 20\narrival = "constant"\nseconds = 0.3\nmax_open = 2\n'
    step = run(AGENT + load + "slo = { conversation_p50_ms = 60000 }", server).step
    assert step["conversations"] == {"sent": 6, "ok": 6, "failed": 0, "cancelled": 0}
    assert step["client"]["peak_open"] == 2
    assert step["targets"]["met"] and step["conversation_ms"]["p50"] > 200


@pytest.mark.parametrize(("judges", "settled"), [(False, [False, True, True]), (True, [False, False, True])])
def test_only_a_target_makes_a_step_wait_for_its_conversations_without_end(judges, settled):
    window, seen = Window(Schedule(concurrency=1, seconds=2, judges_conversations=judges), 0), []
    for now_s, oldest_s in [(5, 2), (7, 2), (9, 4)]:
        window.observe([Progress(ramped_ns=S, settled_ns=now_s * S, conversations_settled_ns=oldest_s * S)], now_s * S)
        seen.append(window.settled)
    assert seen == settled


def test_the_window_stays_open_for_enough_conversations():
    window = Window(Schedule(concurrency=1, seconds=1, min_conversations=5, max_seconds=60), 0)
    for now_s, begun in [(1, 1), (3, 5), (4, 6), (5, 9)]:
        report = Progress(ramped_ns=S, begun=100 * begun, conversations_begun=begun, last_start_ns=now_s * S)
        window.observe([report], now_s * S)
    assert window.span(9 * S) == (S, 4 * S)


def test_a_window_does_not_wait_without_end_for_a_request_to_begin():
    window, phases = Window(Schedule(concurrency=1, seconds=2), 0), []
    for now_s in (3, 4, 5):
        window.observe([Progress(ramped_ns=S, last_start_ns=2 * S)], now_s * S)
        phases.append(window.phase)
    assert (phases, window.span(9 * S)) == (["measuring", "measuring", "finishing"], (S, 3 * S))


def test_engines_are_sized_for_calls_and_the_search_for_users():
    workload = {"turns": 3, "fan_out": 4, "concurrency": [2], "slo": {"conversation_p90_ms": 9000}}
    tables = {"engines": {"a": {"url": "http://127.0.0.1:9"}}, "workloads": {"w": workload}}
    (prepared,) = PreparedRace(plan_from_tables(tables), bare=False).workloads
    assert (prepared.demand.top_concurrency, prepared.demand.max_concurrency, prepared.most_open) == (8, 32, 8)
    assert prepared.windows.of_users(prepared.schedule(prepared.loads[0], ""), 1).min_conversations == 29


@pytest.mark.parametrize(
    ("workload", "named"),
    [
        ("fan_out = 4", "turns"),
        ('file = "one.txt"\nturns = 2\nfan_out = 4', "with a file"),
        ("slo = { conversation_p95_ms = 9000 }", "turns"),
        ('file = "one.txt"\nturns = 2\nslo = { conversation_p95_ms = 9000 }', "second turn"),
        ("turns = 4\nthink_s = 3\nslo = { conversation_p95_ms = 9000 }", "think_s"),
    ],
)
def test_what_could_mean_nothing_is_refused_before_the_race(serve, workload, named):
    Path("one.txt").write_text("Why?\n")
    outcome = run(workload, server := serve())
    assert (outcome.code, named in outcome.err, server.posts) == (2, True, [])
