"""Whole races over real sockets: the budget, warm starts, steps that are run again, and what the exit code says."""

import asyncio
import contextlib
import json
import time
from pathlib import Path

import pytest

from deadheat import InputError, Plan
from tests.doubles.command import QUICK, deadheat, interrupted_race, race, strict_json
from tests.doubles.engine_model import Model
from tests.doubles.model_server import ModelServer

SMALL = "prompt_tokens = 16\noutput_tokens = 8\n"


@pytest.fixture
def engine():
    with contextlib.ExitStack() as stack:
        yield lambda **fields: stack.enter_context(contextlib.closing(ModelServer(Model(prefill_s=0, **fields))))


def plan(top, workload, **servers):
    engines = "".join(f'[engines.{name}]\nurl = "{server.url}"\n' for name, server in servers.items())
    return f"{top}\n{engines}[workloads.chat]\n{workload}"


def kept(summary):
    return [step for step in summary["steps"] if step["status"] == "complete"]


@pytest.mark.parametrize(("given", "seconds"), [("90s", 90), ("30m", 1800), ("2h", 7200), (" 1H 30 min", 5400)])
def test_a_budget_is_read_as_people_write_it(given, seconds):
    found = Plan.from_dict({"budget": given, "engines": {"vllm": {}}})
    assert (found.budget_s, found.most_rounds, found.narrowed([], [], 3).most_rounds) == (seconds, None, 3)


@pytest.mark.parametrize("given", [30, "30", "", "0s", "-5m", "30ms", "1,5h", "soon", "200h"])
def test_any_other_budget_is_refused(given):
    with pytest.raises(InputError, match="budget"):
        Plan.from_dict({"budget": given, "engines": {"vllm": {}}})
    assert deadheat("run --url http://127.0.0.1:9 --dry-run", f"--budget={given}").code == 2


def test_a_dry_run_says_where_the_time_goes_and_a_larger_budget_finds_a_smaller_lead():
    def lead(budget):
        out = deadheat(
            f"run --url a=http://127.0.0.1:8 --url b=http://127.0.0.1:9 --slo e2e_p95_ms=9 --dry-run --budget {budget}"
        ).out
        assert "measuring in round 1" in out
        return int(out.partition("a lead of ")[2].partition("%")[0])

    assert lead("4m") > lead("30m") > 0


@pytest.mark.long
def test_a_budget_stops_early_survives_an_interrupt_and_ends_with_the_curves(engine, undisturbed):
    """Past its sequences a request waits out a whole reply, so each edge is clear on a busy machine."""
    servers = {name: engine(iteration_s=0.03, decode_s=0, max_sequences=n) for name, n in (("wide", 6), ("narrow", 1))}
    workload = SMALL + "concurrency = [1, 8]\nseconds = 0.5\nmin_requests = 5\nslo = { ttft_p50_ms = 150 }"
    before = interrupted_race(plan('budget = "10m"', workload, **servers), lambda text: text.startswith("round 2"))
    assert (len(before["launches"]), before["stopped"], before["spent_s"] > 1) == (3, None, True)

    summary = deadheat("run --out out --resume").summary
    (verdict,), curves = summary["verdicts"], [x["id"] for x in summary["launches"] if x["for_curves"]]
    assert (summary["stopped"], len(curves), before["spent_s"] < summary["spent_s"] < 600) == ("decided", 2, True)
    assert [launch["id"] for launch in summary["launches"][:3]] == [launch["id"] for launch in before["launches"]]
    assert [step["launch"] for step in kept(summary) if step["role"] == "listed"] == sorted(curves * 2)
    assert len(summary["capacities"]) == 2 * summary["rounds"]
    assert verdict["winner"] == "wide"


@pytest.mark.long
def test_a_step_at_a_set_rate_measures_the_steady_state(engine):
    """At 25 requests a second of 32 tokens, an iteration settles at 10 ms / (1 - 800/s × 1 ms), with 40 open."""
    workload = 'prompt_tokens = 16\noutput_tokens = 32\nrate = 25\narrival = "constant"\nseconds = 2'
    outcome = race(plan("rounds = 1", workload, a=engine(iteration_s=0.01, decode_s=0.001)))
    step, records = outcome.step, strict_json("out/run.json")["steps"]
    assert {one["role"] for one in outcome.summary["steps"] if "concurrency" in one["load"]} == {"scout"}
    assert (records[-1]["warm_users"] >= 32, step["tpot_ms"]["p50"] > 42) == (True, True)
    assert step["output_tokens_per_s"] == pytest.approx(800, rel=0.08)  # From empty, it reads about 650 and 33 ms.


@pytest.mark.parametrize("flags", ["--requests 6", "--seconds 0.3 --bare"])
def test_a_count_of_requests_or_bare_sends_only_what_is_listed(serve, flags):
    line = f"run --url {serve().url} --rate 20 --output-tokens 2 --slo e2e_p50_ms=5000 --budget 5m --rounds 1 --out out"
    deadheat(f"{line} {flags}")
    (record,) = strict_json("out/run.json")["steps"]
    assert (record["role"], record["warm_users"]) == ("listed", None)


def pausing(spells):
    """A server that holds every stream for 1.5 s, soon after each of so many steps has begun."""
    state = {"left": spells, "seen": 0, "until": 0.0}

    async def on_post(exchange):
        now = time.monotonic()
        state["seen"] = 0 if exchange.body["max_tokens"] != 8 else state["seen"] + 1
        if state["seen"] == 24 and state["left"]:
            state["left"], state["until"] = state["left"] - 1, now + 1.5
        await asyncio.sleep(state["until"] - now)
        await exchange.stream(gap=0.005)

    return on_post


@pytest.mark.parametrize("spells", [1, 2])
def test_a_stalled_step_is_run_again_once(serve, spells):
    outcome = race(plan("rounds = 1", SMALL + "concurrency = 4\nseconds = 2", a=serve(pausing(spells))))
    first, second = outcome.summary["steps"]
    assert (first["status"], "stalled" in first["flags"], second["status"]) == ("superseded", True, "complete")
    assert second["disturbed"].get("stalled", 0) > 0.4 if spells == 2 else second["disturbed"].get("stalled", 0) < 0.4
    assert outcome.summary["peaks"][0]["steps"] == [second["id"]]


def test_a_load_generator_at_its_limit_gets_more_workers_if_cores_are_free(serve, monkeypatch):
    monkeypatch.setattr("deadheat.prepare.machines.available_cores", lambda: 3)
    monkeypatch.setattr("deadheat.reports.steps.flags._client_limited", lambda step: step.client.workers == 1)
    steps = race(plan("rounds = 1", SMALL + "concurrency = 4\nseconds = 0.3", a=serve())).summary["steps"]
    assert [(step["client"]["workers"], step["status"]) for step in steps] == [(1, "superseded"), (2, "complete")]


def test_a_server_that_answers_from_a_cache_unasked_does_not_win(serve):
    def server(gap, cached):
        return serve(lambda exchange: exchange.stream(gap=gap, prompt=64, cached=cached))

    workload = "prompt_tokens = 64\noutput_tokens = 8\nconcurrency = 2\nrequests = 6"
    outcome = race(plan("rounds = 2", workload, a=server(0.005, 64), b=server(0.03, 0)), "--bare")
    (verdict,) = outcome.summary["verdicts"]
    assert (outcome.code, verdict["outcome"], verdict["reason_code"]) == (4, "invalid", "cached_prompts")


def test_a_death_under_load_still_counts_after_a_resume(serve):
    dying, steady = serve(), serve(lambda exchange: exchange.stream(gap=0.03))
    tables = plan("rounds = 2", SMALL + "concurrency = 2\nrequests = 6", a=dying, b=steady)
    race(tables, "--bare")
    run = strict_json("out/run.json")
    run["launches"][0] |= {"status": "failed", "died": True}
    Path("out/run.json").write_text(json.dumps(run))
    outcome = deadheat("run --out out --resume --bare")
    assert [launch["status"] for launch in outcome.summary["launches"]] == ["ok"] * 4
    assert (outcome.code, outcome.summary["verdicts"][0]["reason_code"]) == (4, "died")


def test_the_exit_code_is_1_if_most_requests_fail_and_4_if_no_load_meets_the_targets(serve):
    async def one_in_twenty(exchange):
        await (exchange.reply(500, {}) if exchange.number % 20 else exchange.stream())

    failing = deadheat(
        f"run --url {serve(one_in_twenty).url} {QUICK.replace('requests 4', 'requests 20')} --bare --out out"
    )
    assert (failing.code, failing.step["requests"]["ok"]) == (1, 1)
    slow = serve(lambda exchange: exchange.stream(ttft=0.05))
    assert deadheat(f"run --url {slow.url} {QUICK} --requests 6 --slo ttft_p50_ms=1 --out slow").code == 4


@pytest.mark.long
def test_a_budget_is_not_spent_on_a_race_whose_rival_keeps_failing(serve, undisturbed):
    async def refusing_later(exchange):
        await (exchange.reply(400, {}) if Path("out/summary.json").exists() else exchange.stream())

    workload = SMALL + "concurrency = [1, 2, 3]\nrequests = 3"
    outcome = race(plan('budget = "10m"', workload, a=serve(refusing_later), b=serve()))
    statuses = [launch["status"] for launch in outcome.summary["launches"] if launch["entrant"] == "a"]
    assert (outcome.code, statuses, outcome.summary["rounds"]) == (1, ["ok", "failed", "failed"], 3)
    assert [step["load"]["concurrency"] for step in outcome.summary["steps"] if step["entrant"] == "b"] == [1, 2, 3] * 3
