"""The timing model, against the engine model's known costs and an independent simulation's capacity."""

import itertools
import json
import math
import tomllib
from dataclasses import replace

import msgspec
import pytest

import deadheat
from bench.predictions import ASKED, ENGINES, RACED, SLO, as_model, predicted_capacity
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.reports.analysis import Analysis
from deadheat.reports.intervals import Estimate
from deadheat.reports.metrics import parse_targets
from deadheat.reports.prediction.estimates import Estimator, Traffic
from deadheat.reports.prediction.figures import closed_loop, whole
from deadheat.reports.prediction.lead import explain_leads
from deadheat.reports.prediction.simulator import Turn, simulate
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import SettingOutcome
from deadheat.reports.store.timing import Costs
from deadheat.reports.units import Load
from tests.doubles.engine_model import Model
from tests.doubles.folders import finished_run
from tests.doubles.model_race import true_capacity
from tests.doubles.model_recording import Shape, record_race, slower

ENGINE = Model(iteration_s=0.02, decode_s=0.002, prefill_s=0.0005)
SHAPE = Shape(Lengths.between(100, 300), Lengths.between(32, 96), (1, 4, 8, 16))
TARGETS = {"tpot_p50_ms": 60}
COSTS = Costs(iteration_ms=10, sequence_ms=1, context_token_ms=0.01, prompt_token_ms=0.5)


def race(path, models, shape=SHAPE, **terms):
    return deadheat.open_run(record_race(path, models, {"chat": shape}, **{"slo": TARGETS} | terms))


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    return race(tmp_path_factory.mktemp("run"), {"a": ENGINE}, prices={"a": 3.6})


def test_a_lone_request_takes_what_arithmetic_says():
    ((_, began, first, ended, _),) = simulate(COSTS, [[Turn(100, 20, 11)]], 1, arrivals_ms=[5]).requests
    assert (began, first - began) == pytest.approx((5, 10 + 80 * 0.5), abs=0.01)
    assert ended - first == pytest.approx(sum(10 + 1 + (100 + written) * 0.01 for written in range(1, 11)))


def test_a_prompt_stalls_the_others_or_shares_their_iteration():
    def longest_gap_and_wait(**limits):
        costs = Costs(iteration_ms=10, sequence_ms=0, prompt_token_ms=1, **limits)
        figures = whole(simulate(costs, [[Turn(1, 0, 50)], [Turn(300, 0, 2)]], 2, arrivals_ms=[0, 100]))
        return round(figures.latency_ms("itl", 1)), round(figures.latency_ms("ttft", 1))

    assert longest_gap_and_wait() == (310, 311)
    assert longest_gap_and_wait(prefill_stalls=True) == (310, 301)
    assert longest_gap_and_wait(batch_tokens=101) == (110, 331)


def test_users_who_think_leave_the_engine_idle():
    costs = Costs(iteration_ms=10, sequence_ms=0, prompt_token_ms=0)
    figures = closed_loop(costs, [[Turn(8, 0, 10), Turn(26, 8, 10, think_ms=800)]], 1, 20)
    assert figures.output_tokens_per_s == pytest.approx(20, rel=0.001)


def test_each_cost_is_found_again(tmp_path):
    engine = replace(ENGINE, context_s=4e-6)
    shapes = {"chat": SHAPE, "long": replace(SHAPE, prompt=Lengths.between(600, 600), users=(1, 4))}
    (model,) = deadheat.open_run(record_race(tmp_path, {"a": engine}, shapes)).summary.timing_models
    found = (model.iteration_ms, model.sequence_ms, model.context_token_ms, model.prompt_token_ms)
    assert found == pytest.approx((20, 2, 0.004, 0.5), rel=0.05)
    assert (model.max_sequences, model.kv_cache_tokens, model.prefill_stalls) == (None, None, False)
    assert model.errors["tpot_ms.p50"].median < 0.02


@pytest.mark.parametrize("name", ENGINES)
def test_capacity_on_unseen_lengths_is_within_five_percent(tmp_path, name):
    engine = ENGINES[name]
    run = race(tmp_path, {"a": as_model(engine)}, RACED, slo=SLO)
    (model,) = run.summary.timing_models
    assert model.max_sequences == (48 if engine.max_sequences == 48 else None)
    assert model.kv_cache_tokens == (pytest.approx(30_000, rel=0.03) if engine.kv_tokens == 30_000 else None)
    for traffic in ASKED[1:]:
        value, low, high = predicted_capacity(run, traffic, closed=True)
        truth = true_capacity(engine, traffic, closed=True)
        assert value == pytest.approx(truth, rel=0.05)
        assert 0.8 * truth < low < truth < high < 1.2 * truth


@pytest.mark.long
@pytest.mark.parametrize("name", ENGINES)
def test_so_is_capacity_at_random_arrivals(tmp_path, name):
    run = race(tmp_path, {"a": as_model(ENGINES[name])}, RACED, slo=SLO)
    value, _, _ = predicted_capacity(run, ASKED[1], closed=False)
    assert value == pytest.approx(true_capacity(ENGINES[name], ASKED[1], closed=False), rel=0.05)


def test_a_cache_size_that_the_engine_states_is_used_though_no_step_filled_it(tmp_path):
    (model,) = race(tmp_path, {"a": ENGINE}, facts={"kv_cache_tokens": 400_000}).summary.timing_models
    assert model.kv_cache_tokens == 400_000


@pytest.mark.parametrize(
    ("other", "prices", "cause"),
    [
        (slower(ENGINE, prefill=1.6), None, "prefill"),
        (slower(ENGINE, decoding=1.3), None, "decoding"),
        (replace(ENGINE, max_sequences=4), None, "scheduling"),
        (ENGINE, {"a": 1, "b": 1.5}, "price"),
    ],
)
def test_a_planted_handicap_is_named_as_the_only_cause(tmp_path, other, prices, cause):
    slo = TARGETS | {"ttft_p50_ms": 500}
    summary = race(tmp_path, {"b": other, "a": ENGINE}, rounds=2, prices=prices, slo=slo).summary
    (lead,) = summary.leads
    assert (lead.entrants, lead.causes) == (("a", "b"), [cause])
    assert cause in lead.sentence


def test_the_lead_changes_hands_where_a_race_says_so(tmp_path):
    models = {"a": ENGINE, "b": slower(ENGINE, decoding=1.25, prefill=0.6)}
    summary = race(tmp_path / "short", models, rounds=2).summary
    (lead,) = summary.leads
    (tokens,) = lead.changes_hands_at_prompt_tokens
    assert lead.entrants == ("a", "b")
    there = replace(
        SHAPE, prompt=Lengths.between(tokens // 2, tokens * 3 // 2), users=(5, 6, 7, 8, 9, 10, 11), seconds=60
    )
    (verdict,) = race(tmp_path / "there", models, there, rounds=2).verdicts
    assert abs(math.log(verdict.ratio)) < 0.02 < abs(math.log(summary.verdicts[0].ratio))


def test_the_parts_of_a_request_add_up_to_the_measured_throughput(raced):
    (spent,), (standing,) = raced.summary.time_spent, raced.summary.standings
    whole_ms = spent.iterations_ms + spent.sequences_ms + spent.context_ms + spent.prefill_ms
    assert 64 * 3.6e6 / whole_ms == pytest.approx(standing.tokens_per_hour.value, rel=0.07)
    assert (spent.sequences_ms, spent.prefill_ms) == pytest.approx((63 * 2, 200 * 0.5), rel=0.05)


def test_at_a_rate_the_users_who_are_thinking_count_too(raced):
    folder = RunFolder(raced.folder)
    analysis = Analysis(folder, folder.read())
    summary = analysis.summary()
    step, standing = summary.steps[0], summary.standings[0]
    sample = replace(analysis.sample(step), conversations=[[Turn(100, 0, 20), Turn(200, 0, 20, think_ms=20_000)]])
    step.load, step.requests_per_s, step.e2e_ms.mean = Load(rate=1), 2, 500
    standing.load_kind, standing.load, summary.time_spent = "rate", Estimate(1), []
    explain_leads(summary, {"a": [replace(sample, step=step)]})
    assert summary.time_spent[0].users == 1 + 20


@pytest.mark.long
def test_a_setup_of_a_large_sweep_is_told_why_it_has_no_model(tmp_path):
    models = {f"s{number}": slower(ENGINE, 1 + number / 10) for number in range(7)}
    folder = RunFolder(record_race(tmp_path, models, {"chat": SHAPE}, slo=TARGETS))
    run = folder.read()
    for entrant in run.entrants:
        entrant.sweep, entrant.swept = "s", {"args": entrant.id}
    folder.write(run)
    supplies = deadheat.open_run(folder.path, demand=10).summary.supplies
    assert {each.entrant: each.model_doubt.code for each in supplies if each.model_doubt} == {"s6": "large_sweep"}


def test_a_prediction_is_what_another_race_then_measures(raced, tmp_path):
    other = Shape(Lengths.between(300, 400), Lengths.between(40, 40), (6,), seconds=60)
    (step,) = race(tmp_path, {"a": ENGINE}, other).summary.steps
    found = deadheat.predict(raced, prompt_tokens={"min": 300, "max": 400}, output_tokens=40, concurrency=6)
    at_six, capacity = found.predictions
    assert (at_six.load, at_six.meets_targets, capacity.is_capacity) == (step.load, True, True)
    measured = (step.output_tokens_per_s, step.ttft_ms.p50, step.tpot_ms.p50, step.e2e_ms.p95)
    expected = (at_six.output_tokens_per_s, at_six.ttft_ms["p50"], at_six.tpot_ms["p50"], at_six.e2e_ms["p95"])
    assert expected == pytest.approx(measured, rel=0.03)
    assert at_six.cost_per_million_output_tokens == pytest.approx(1000 / at_six.output_tokens_per_s, rel=0.001)
    assert capacity.tpot_ms["p50"] == pytest.approx(60, rel=0.01)


def test_a_rate_beyond_its_means_has_no_figures(raced):
    light, swamped = deadheat.predict(raced, rate=[1, 9], slo={"e2e_p50_ms": 1}).predictions
    assert (light.keeps_up, light.requests_per_s) == (True, pytest.approx(1, rel=0.01))
    assert (swamped.keeps_up, swamped.output_tokens_per_s, swamped.ttft_ms) == (False, None, {})


@pytest.mark.parametrize(
    ("rate", "cap", "keeps_up"), [(37, None, True), (44, None, False), (26, 100, False), (20, 100, True)]
)
def test_an_engine_keeps_up_until_it_is_saturated_though_it_fills_slowly(rate, cap, keeps_up):
    """A request takes 23 ms of its time, so it saturates at 43.5 a second, or at 20.6 with the cap."""
    costs = Costs(iteration_ms=10, sequence_ms=0.05, prompt_token_ms=0.02, max_sequences=cap)
    pattern_s = list(itertools.islice(Steady(1, "poisson", 1, "test"), 3000))
    found = Estimator(costs, Traffic([[Turn(512, 0, 256)]], "rate", pattern_s)).at(rate)
    assert found.latency_ms("tpot", 0.5) == (pytest.approx(10 / (1 - rate * 0.023), rel=0.08) if keeps_up else None)


def test_a_trace_has_no_capacity_beyond_the_speed_that_fills_the_engine():
    costs = Costs(iteration_ms=10, sequence_ms=0, prompt_token_ms=0, max_sequences=4)  # 4 requests a second
    trace = Traffic([[Turn(8, 0, 100)]], "speed", [row / 10 for row in range(300)])
    assert Estimator(costs, trace).capacity(parse_targets(TARGETS), 0.3).level == pytest.approx(0.4, rel=0.1)


@pytest.fixture(scope="module")
def caching(tmp_path_factory):
    """It reuses prompts, in a cache of 20,000 tokens."""
    folder = RunFolder(
        record_race(tmp_path_factory.mktemp("run"), {"a": ENGINE}, {"chat": SHAPE}, facts={"kv_cache_tokens": 20_000})
    )
    run = folder.read()
    run.launches[0].settings = [SettingOutcome(name="prefix_caching", asked=None, effective=True, status="default")]
    folder.write(run)
    return deadheat.open_run(folder.path)


def test_conversations_that_outgrow_the_cache_get_no_estimate(caching):
    found = deadheat.predict(caching, turns=3, think_s=60, prompt_tokens=100, concurrency=[20, 200])
    assert [each.load.level for each in found.predictions] == [20]
    (doubt,) = found.doubts
    assert (doubt.code, doubt.figures["load"]) == ("cache_too_small", "200 users")
    # Nearly all are thinking, half with the first prompt in the cache and half with the second.
    assert doubt.figures["asked"] == pytest.approx(200 * (100 + 264) / 2, rel=0.1)


@pytest.mark.parametrize(("prompts", "fresh_tokens"), [(50, 1), (150, 200)])
def test_a_traces_prompts_are_found_again_only_if_the_cache_could_hold_them(caching, tmp_path, prompts, fresh_tokens):
    rows = (
        {
            "timestamp": 5 * row,
            "input_length": 200,
            "output_length": 64,
            "hash_ids": [row % prompts, 999 + row % prompts],
        }
        for row in range(600)
    )
    (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (found,) = deadheat.predict(
        caching, trace=str(tmp_path / "trace.jsonl"), time_unit="s", block_tokens=100
    ).predictions
    assert found.ttft_ms["p50"] == pytest.approx(20 + 0.5 * fresh_tokens, abs=3)


def test_a_prefix_that_a_race_would_refuse_is_refused(raced):
    with pytest.raises(InputError, match="counts the shared prefix"):
        deadheat.predict(raced, shared_prefix_tokens=250)


@pytest.mark.parametrize(("limit_ms", "doubts", "never"), [(21.8, ["too_close"], []), (15, [], ["a"])])
def test_a_target_is_out_of_reach_only_if_the_whole_range_misses_it(raced, limit_ms, doubts, never):
    found = deadheat.predict(raced, slo={"tpot_p50_ms": limit_ms})  # One user gets 22 ms.
    assert ([doubt.code for doubt in found.doubts], found.never_meets_targets) == (doubts, never)


def test_a_trace_is_replayed_with_its_own_times(raced, tmp_path):
    bursts = "".join(f"{10 * (row // 4)},200,64\n" for row in range(40))
    (tmp_path / "trace.csv").write_text(f"timestamp,input_length,output_length\n{bursts}")
    first, *_ = deadheat.predict(raced, trace=str(tmp_path / "trace.csv"), time_unit="s").predictions
    assert (first.ttft_ms["p50"], first.tpot_ms["p50"]) == pytest.approx((20 + 800 * 0.5, 20 + 4 * 2), rel=0.02)


@pytest.mark.parametrize(
    ("keys", "code", "has_figures"),
    [
        ({"prompt_tokens": 450}, "other_lengths", False),
        ({"prompt_tokens": {"mean": 200, "stdev": 250}}, "longer_tail", False),
        ({"output_tokens": 20}, "other_lengths", False),
        ({"slo": {"first_answer_p50_ms": 500}}, "other_target", False),
        ({"concurrency": 64}, "more_sequences", True),
        ({"concurrency": 16, "prompt_tokens": 380}, "unknown_cache_size", True),
    ],
)
def test_a_question_beyond_what_was_measured_is_doubted(raced, keys, code, has_figures):
    found = deadheat.predict(raced, **keys)
    assert ([doubt.code for doubt in found.doubts], bool(found.predictions)) == ([code], has_figures)


def test_an_engine_that_the_model_cannot_follow_gets_no_estimate(tmp_path):
    def doubts(run):
        found = deadheat.predict(run)
        assert not found.predictions
        return [doubt.code for doubt in found.doubts]

    assert doubts(race(tmp_path / "few", {"a": ENGINE}, replace(SHAPE, users=(1, 8)))) == ["too_few_steps"]

    erratic = race(tmp_path / "erratic", {"a": ENGINE}, rounds=3, spread=0.8)
    assert doubts(erratic) == ["poor_fit"]

    folder = RunFolder(erratic.folder)
    run = folder.read()
    folder.write(msgspec.structs.replace(run, entrants=[msgspec.structs.replace(run.entrants[0], replicas=2)]))
    assert doubts(folder.path) == ["replicas"]

    assert doubts(finished_run(tmp_path / "two-requests", {"a": [10]}).path) == ["no_steps"]


def test_tokens_that_come_several_at_a_time_are_not_taken_for_iterations(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.doubles.model_recording.TOKENS_A_CHUNK", 3)
    summary = race(tmp_path, {"a": ENGINE}).summary
    assert (summary.timing_models, [doubt.code for doubt in summary.timing_doubts]) == ([], ["bursts"])


def test_with_no_targets_a_cap_is_still_the_cause(tmp_path):
    capped = slower(replace(ENGINE, max_sequences=4), prefill=1.05)
    shape = replace(SHAPE, users=(1, 4, 8, 16, 64, 128), seconds=30)
    (lead,) = race(tmp_path, {"a": ENGINE, "b": capped}, shape, rounds=2, slo=None).summary.leads
    assert lead.causes == ["scheduling"]


def test_a_shared_prefix_takes_no_room_in_each_sequence():
    costs = Costs(iteration_ms=10, sequence_ms=0, prompt_token_ms=0, kv_cache_tokens=10_000)
    apart, sharing = (closed_loop(costs, [[Turn(4000, cached, 50)]], 16, 64) for cached in (0, 3500))
    assert (round(apart.per_iteration("sequences")), sharing.per_iteration("sequences") > 15) == (2, True)


@pytest.mark.long
def test_long_conversations_are_played_until_the_engine_has_filled(raced):
    (found,) = deadheat.predict(
        raced, turns=2, think_s=3000, prompt_tokens=100, rate=0.5, slo={"e2e_p50_ms": 1}
    ).predictions
    assert (found.keeps_up, found.requests_per_s) == (True, pytest.approx(1, rel=0.03))


def test_what_flags_cannot_say_is_given_as_a_table_for_the_plan(raced):
    found = deadheat.predict(raced, prompt_tokens={"mean": 900, "stdev": 50}, concurrency=[2])
    plan = deadheat.Plan.from_dict(tomllib.loads(found.plan_table) | {"engines": {"a": {"url": "http://localhost"}}})
    (workload,) = plan.workloads.values()
    assert (workload.prompt_tokens.stdev, workload.concurrency, workload.slo) == (50, [2], TARGETS)


def test_a_fault_in_the_fit_does_not_cost_the_report(raced, monkeypatch, fitting_guard):
    monkeypatch.setattr("deadheat.reports.analysis._as_a_doubt", fitting_guard)
    monkeypatch.setattr("deadheat.reports.prediction.models.find_limits", lambda *_: 1 / 0)
    summary = deadheat.open_run(raced.folder).summary
    assert (summary.standings, [doubt.code for doubt in summary.timing_doubts]) == (
        raced.summary.standings,
        ["unfitted"],
    )
