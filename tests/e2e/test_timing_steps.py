"""The steps of other lengths that a budget adds for the timing model."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from deadheat import Plan
from deadheat.prepare.estimate import forecast
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.prepare.timing import TimingStep
from deadheat.race.timing import allowance_s, timing_schedules
from deadheat.reports.analysis import Analysis
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Round
from deadheat.reports.store.summary import Step
from deadheat.reports.units import Load
from tests.doubles.command import deadheat, interrupted_race, race, strict_json

CHAT = {"prompt_tokens": 400, "output_tokens": 100, "concurrency": [16]}
LONG_PROMPTS, LONG_REPLIES = TimingStep(4, 800, 50), TimingStep(12, 200, 200)


def prepared(*workloads, bare=False, engine=None, **top):
    tables = {
        "model": "some/model",
        "budget": "30m",
        "hardware": {"gpus": []},
        "adapters": {"mine": {"program": "mine", "args": "--port {port}", "settings": {"max_context": "--ctx"}}},
        "engines": {"mine": {"settings": {"max_context": 4096}} if engine is None else engine},
        "workloads": {f"w{number}": CHAT | keys for number, keys in enumerate(workloads or [{}])},
    }
    return PreparedRace(Plan.from_dict(tables | top), bare=bare, offline_ok=True)


@pytest.mark.parametrize(
    ("workloads", "steps"),
    [
        ([{}], (LONG_PROMPTS, LONG_REPLIES)),
        ([{}, {"prompt_tokens": 500}], (LONG_PROMPTS, LONG_REPLIES)),
        ([{}, {"prompt_tokens": 2000}], (LONG_REPLIES,)),
        ([{"output_tokens": {"min": 10, "max": 190}}], (LONG_PROMPTS,)),
        ([{}, {"prompt_tokens": 50, "output_tokens": 800}], ()),
        ([{"concurrency": [2]}], (TimingStep(1, 800, 50), TimingStep(2, 200, 200))),
    ],
)
def test_only_what_the_traffic_lacks_is_added(workloads, steps):
    assert prepared(*workloads).timing.steps == steps


@pytest.mark.parametrize(("engine", "room"), [({}, 500), ({"settings": {"max_context": 700}}, 665)])
def test_they_stay_inside_the_context_or_else_the_longest_request(engine, room):
    long_prompts, _ = prepared(engine=engine).timing.steps
    assert 400 < long_prompts.prompt_tokens <= room - long_prompts.output_tokens


def test_none_is_sent_where_only_the_plan_was_asked_for():
    server = {"url": "http://127.0.0.1:9"}
    races = [prepared(budget=None), prepared(bare=True), prepared({"requests": 32}), prepared(engine=server)]
    assert [(each.timing, forecast(each).timing_s) for each in races] == [(None, 0)] * 4
    assert 0 < forecast(prepared()).timing_s <= 180


@pytest.mark.parametrize(("first_round_s", "allowed_s"), [(100, 180), (880, 40), (900, 0)])
def test_the_second_round_comes_before_them_in_the_budget(first_round_s, allowed_s):
    run = SimpleNamespace(
        budget_s=1800, spent_s=first_round_s, planned=[Round(number=1, entrants=[], took_s=first_round_s)]
    )
    assert allowance_s(prepared().timing, run) == allowed_s


@pytest.mark.parametrize(
    ("lives_s", "users"),
    [({8: 1, 16: 2}, [4, 12, 1]), ({1: 1, 16: 2}, [4, 12]), ({1: 2, 16: 32}, [2, 3]), ({16: 100}, [])],
)
def test_a_slow_engine_gets_fewer_users_or_fewer_steps(lives_s, users):
    place = {"id": "", "entrant": "", "workload": "", "round": 1, "status": "complete"}
    measured = [Step(**place, load=Load(concurrency=n), served_per_s=n / life_s) for n, life_s in lives_s.items()]
    for step in measured:
        step.requests.sent = step.requests.ok = 10
    schedules = timing_schedules(prepared().timing, measured, lambda: 60)
    assert [schedule.concurrency for _, schedule in schedules] == users


ENGINE = """
import os, sys, threading
sys.path.insert(0, {root!r})
from tests.doubles.engine_model import Model
from tests.doubles.model_server import ModelServer

class Fragile(ModelServer):
    async def _complete(self, exchange):
        if exchange.body["max_tokens"] == 32 and "DIES" in os.environ:
            os._exit(1)
        if exchange.body["max_tokens"] == 32 and "HANGS" in os.environ:
            exchange.body["max_tokens"] = 20_000
        await super()._complete(exchange)

server = Fragile(Model(prefill_s=0, decode_s=0, iteration_s=float(os.environ["ITERATION_S"])), port=int(sys.argv[1]))
threading.Event().wait()
"""


def launched_plan(fault=""):
    Path("engine.py").write_text(ENGINE.format(root=str(Path(__file__).parents[2])))
    return f"""
        model = "mock"
        budget = "280s"
        rounds = 2
        hardware.gpus = []
        settings.max_context = 512
        [adapters.mine]
        program = "{sys.executable} {Path("engine.py").absolute()}"
        args = "{{port}}"
        health_route = "/v1/models"
        settings.max_context = "CONTEXT"
        [engines.quick]
        adapter = "mine"
        env = {{ ITERATION_S = "0.003"{fault} }}
        [engines.slow]
        adapter = "mine"
        env.ITERATION_S = "0.01"
        [workloads.chat]
        prompt_tokens = 64
        output_tokens = 16
        concurrency = [1, 4]
        seconds = 0.5
    """


def timing_steps():
    return [step for step in strict_json("out/run.json")["steps"] if step["role"] == "timing"]


def lengths(step):
    rows = pq.read_table(f"out/{step['recording']}", columns=["prompt_tokens_sent", "max_tokens"]).to_pylist()
    (found,) = {tuple(row.values()) for row in rows}
    return found


@pytest.mark.long
def test_they_have_other_lengths_and_change_nothing_but_the_timing_models():
    summary, steps = race(launched_plan()).summary, timing_steps()
    for name in ("quick", "slow"):
        own = [(s["round"], s["status"], s["load"]["concurrency"], lengths(s)) for s in steps if s["entrant"] == name]
        assert own == [(2, "complete", 2, (128, 8)), (2, "complete", 4, (32, 32))]
    assert 4 < sum(launch["timing_s"] for launch in summary["launches"]) <= 28

    folder = RunFolder(Path("out"))
    run = folder.read()

    def measured():
        return replace(Analysis(folder, run).summary(), timing_models=[], timing_doubts=[], time_spent=[], leads=[])

    with_them = measured()
    Path("out", steps[0]["recording"]).unlink()
    assert measured() == with_them
    run.steps = [step for step in run.steps if step.role != "timing"]
    assert measured() == with_them
    assert deadheat("run --out out --resume").summary["launches"] == summary["launches"]


@pytest.mark.long
@pytest.mark.parametrize(("fault", "status"), [("DIES", "failed"), ("HANGS", "partial")])
def test_an_engine_that_dies_or_hangs_in_one_keeps_its_launch_and_the_tenth(fault, status):
    launches = race(launched_plan(f', {fault} = "1"')).summary["launches"]
    assert [step["status"] for step in timing_steps() if step["entrant"] == "quick"] == ["complete", status]
    assert [(x["status"], x["died"], x["timing_s"] <= 14) for x in launches] == [("ok", False, True)] * 4


@pytest.mark.long
def test_an_interrupt_during_one_costs_no_launch():
    before = interrupted_race(launched_plan(), lambda text: "timing" in text)
    after = deadheat("run --out out --resume").summary
    assert [launch["status"] for launch in before["launches"]] == ["ok"] * 3
    assert [launch["status"] for launch in after["launches"]] == ["ok"] * 4
