import io
import itertools
import math
import random

import pytest
from msgspec.structs import replace
from rich.console import Console

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.loadgen.workers.recording import ClientReport
from deadheat.reports.fairness.rivals import rivals, work_pairs
from deadheat.reports.render.pages import html, markdown, terminal
from deadheat.reports.steps.figures import summarize_step
from deadheat.reports.store.run import Entrant, StepRecord, Task, Workload
from deadheat.reports.store.scores import AccuracyGap, AccuracyScore
from deadheat.reports.store.summary import Check
from deadheat.reports.units import Load
from tests.doubles import curves
from tests.doubles.model_step import ADMITS, SHORT_REPLIES, play
from tests.doubles.studies import F32, Q4, Q8, quantized, setups, studied, sweep, swept_summary
from tests.doubles.summaries import HOSTILE

SWITCH = ["off", "on"]


def effects(made, measure="throughput"):
    (study,) = studied(made).studies
    return {effect.factor: effect for effect in study.effects if effect.measure == measure}


def positions(made):
    return {position.entrant: position for position in made.studies[0].positions}


def gain(factor, size):
    return lambda swept, workload: size if swept[factor] == "on" else 1


def played(name, round, model):
    run = play(model, SHORT_REPLIES, Schedule(concurrency=16, seconds=6), str(round))
    where = {"entrant": name, "workload": "chat", "round": round, "load": Load(concurrency=16)}
    window_ns = tuple(int(edge * 1e9) for edge in run.window_s)
    made_up = {"launch": name, "recording": "", "client": ClientReport(), "status": "complete", "timed": True}
    record = StepRecord(id=f"{name}{round}", window_ns=window_ns, **where, **made_up)
    entrant = Entrant(id=name, adapter="model", runtime="process", gpu_count=1)
    return summarize_step(record, run.observations(), Workload(name="chat", api="chat", description=""), entrant)


def test_a_quicker_kernel_in_the_engine_model_is_recovered_and_an_idle_factor_has_no_effect():
    draw, by_id, steps = random.Random(0), setups({"kernel": SWITCH, "cache": SWITCH}), []
    for name, swept in by_id.items():
        model = ADMITS.faster(1.2 if swept["kernel"] == "on" else 1)
        steps += [played(name, round, model.faster(math.exp(draw.gauss(0, 0.01)))) for round in range(1, 9)]
    for measure, planted in [("throughput", 1.2), ("tpot", 1 / 1.2)]:
        found = effects(swept_summary(steps, by_id), measure)
        low, high = found["kernel"].change.interval
        assert (found["kernel"].outcome, found["cache"].outcome) == ("effect", "none")
        assert low < planted < high < low * 1.05
        assert found["kernel"].share_of_variance > 0.8 > 0.02 > found["cache"].share_of_variance


@pytest.mark.long
def test_intervals_hold_when_one_launchs_luck_is_in_every_workload():
    runs = (sweep({"a": SWITCH}, gain("a", 1), workloads="vwxyz", rounds=4, noise=0.1, seed=n) for n in range(200))
    outcomes = [effects(made)["a"].outcome for made in runs]
    assert 2 <= outcomes.count("effect") + outcomes.count("depends") <= 18
    assert outcomes.count("none") <= 1, "noise is no proof that there is no effect"


def test_a_gain_and_a_loss_that_cancel_are_not_no_effect():
    def speed(swept, workload):
        return {"rag": 1.25, "chat": 0.8}[workload] if swept["cache"] == "on" else 1

    made = sweep({"model": ["s", "l"], "cache": SWITCH}, speed, workloads=("rag", "chat"))
    cache = effects(made)["cache"]
    (interaction,) = cache.interactions
    assert (cache.outcome, interaction.across) == ("depends", "workload")
    assert interaction.changes["rag"].value == pytest.approx(1.25, rel=0.02)
    assert interaction.share_of_variance > 0.95
    (study,) = made.studies
    leaders = {(best.model, best.workload): best.entrant for best in study.bests}
    assert (leaders["l", "rag"], leaders["l", "chat"]) == ("e[model=l, cache=on]", "e[model=l, cache=off]")
    assert study.sentence.startswith("No setup is best for every model and workload")


def test_a_skipped_combination_does_not_lend_one_factors_effect_to_another():
    made = sweep({"a": SWITCH, "b": SWITCH}, gain("a", 2), keep=lambda swept: [*swept.values()] != ["off", "on"])
    found = effects(made)
    assert (found["b"].outcome, found["b"].pairs, found["b"].pairs_left_out) == ("none", 1, 0)
    assert found["b"].share_of_variance < 0.01


def test_shares_of_variance_are_those_planted():
    made = sweep({"a": SWITCH, "b": SWITCH}, lambda s, w: gain("a", 4)(s, w) * gain("b", 2)(s, w), noise=0)
    assert [effect.share_of_variance for effect in effects(made).values()] == pytest.approx([0.8, 0.2])


def test_a_setup_that_always_leads_is_best_everywhere_and_alone_on_the_frontier():
    made = studied(sweep({"a": SWITCH}, gain("a", 1.5), workloads=("x", "y")))
    (study,) = made.studies
    assert study.best_everywhere == [{"a": "on"}]
    (best,) = [position for position in study.positions if position.on_frontier and position.workload == "x"]
    assert best.cost_per_million_output_tokens == pytest.approx(2 / (1600 * 1.5 * 3600) * 1e6, rel=0.02)
    (unsure,) = studied(sweep({"a": SWITCH}, gain("a", 1), rounds=2, noise=0.1)).studies
    assert (unsure.best_everywhere, "cannot tell" in unsure.sentence) == ([], True)


@pytest.mark.parametrize(("reach", "outcome", "leader"), [(0.03, "effect", "off"), (0.4, "undecided", "on")])
def test_accuracy_is_judged_on_its_questions_however_often_rounds_repeat_them(reach, outcome, leader):
    made = sweep({"a": SWITCH}, gain("a", 1.5))
    pair, worse = ("e[a=off]", "e[a=on]"), {"outcome": "worse", "worse": "e[a=on]"} if outcome == "effect" else {}
    made.tasks = [Task(name="t", kind="graded", description="", margin=0.05)]
    for name, score in zip(pair, (0.9, 0.7), strict=True):
        figures = {"score": score, "interval": (score - reach, score + reach), "questions": 10, "requests": 60}
        made.accuracy += [AccuracyScore(entrant=name, task="t", by_round=dict.fromkeys(range(1, 7), score), **figures)]
    interval = (0.2 - reach, 0.2 + reach)
    made.accuracy_gaps = [AccuracyGap(task="t", entrants=pair, questions=10, margin=0.05, interval=interval, **worse)]
    found = effects(made, "accuracy")["a"]
    assert (found.outcome, found.change.value) == (outcome, pytest.approx(-0.2))
    assert made.studies[0].bests[0].entrant == f"e[a={leader}]"
    assert [position.on_frontier for position in made.studies[0].positions] == [True, True]


def test_a_setup_as_inaccurate_as_a_poor_baseline_is_not_the_best():
    made = sweep({"kv": ["q4", "q2", "full"]}, lambda swept, _: {"q4": 2, "q2": 3, "full": 1}[swept["kv"]])
    made.accuracy_gaps = [
        AccuracyGap(task="t", entrants=("e[kv=q4]", other), questions=200, margin=0.05, interval=interval, worse=worse)
        for other, interval, worse in [("e[kv=q2]", (-0.03, 0.03), None), ("e[kv=full]", (-0.4, -0.2), "e[kv=q4]")]
    ]
    (best,) = studied(made).studies[0].bests
    assert (best.entrant, best.beaten) == ("e[kv=full]", ["e[kv=q4]", "e[kv=q2]"])


def test_no_setup_is_best_when_each_is_less_accurate_on_some_task():
    made, pair = sweep({"a": SWITCH}, gain("a", 1.5)), ("e[a=off]", "e[a=on]")
    made.accuracy_gaps = [
        AccuracyGap(task=task, entrants=pair, questions=200, margin=0.05, interval=interval, worse=worse)
        for task, interval, worse in [("t", (-0.4, -0.2), pair[0]), ("u", (0.2, 0.4), pair[1])]
    ]
    (best,) = studied(made).studies[0].bests
    assert (best.entrant, best.beaten) == (None, [*pair])
    assert "each is less accurate than another" in markdown.render(made)


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        ("failed launch", (None, "failed_launches")),
        ("client", (None, "client_limited")),
        ("lower bound", (None, "measure_missing")),
        ("unequal work", (None, "other_work")),
    ],
)
def test_figures_that_are_not_the_engines_are_left_out_and_counted(fault, place):
    made, spoiled = sweep({"a": SWITCH, "b": SWITCH}, gain("a", 1.5)), "e[a=on, b=on]"
    if fault == "failed launch":
        made.launches[-1].status = "failed"
    elif fault == "client":
        made.steps[-1].flags = ["client_limited"]
    elif fault == "lower bound":
        for step in made.steps[-6:]:
            step.load = Load(rate=16)  # It kept up with all that was sent.
    else:
        pair = [made.entrants[0].id, spoiled]
        made.checks = [Check(name="same_work", workload="chat", passed=False, message="", entrants=pair)]
    found = effects(made)["a"]
    assert (found.pairs, found.pairs_left_out, "a=on, b=on" in made.studies[0].notes[0]) == (1, 1, True)
    position = positions(made)[spoiled]
    assert (position.on_frontier, position.reason_code) == place


def test_a_setup_that_passes_the_top_load_in_one_round_is_on_the_frontier_at_its_bound():
    made = studied(quantized())
    found = positions(made)
    assert [(p.entrant, p.on_frontier, p.at_least, p.reason_code) for p in found.values()] == [
        (Q8, True, True, "top_load_passed"),
        (Q4, False, False, "bettered"),
        (F32, False, False, "bettered"),
    ]
    assert found[F32].reason_figures == {"by": Q8}
    standing = next(standing for standing in made.standings if standing.entrant == Q8)
    assert found[Q8].cost_per_million_output_tokens == standing.cost_per_million_output_tokens.value
    assert [(best.entrant, set(best.beaten)) for best in made.studies[0].bests] == [(Q8, {F32, Q4})]


def test_a_low_bound_is_not_bettered_since_the_truth_may_be_higher():
    found = positions(studied(quantized(passes_top=F32)))
    assert found[F32].figures["throughput"] < found[Q8].figures["throughput"]
    assert (found[F32].on_frontier, found[Q8].on_frontier) == (True, True)


def test_a_setup_that_a_budget_stopped_launching_keeps_its_place():
    made, quick = sweep({"a": [*"xyz"]}, lambda swept, _: 2 if swept["a"] == "z" else 1), "e[a=z]"
    made.steps = [s for s in made.steps if s.entrant != quick or s.round < 4]
    made.launches = [x for x in made.launches if x.entrant != quick or x.round < 4]
    assert [name for name, position in positions(studied(made)).items() if position.on_frontier] == [quick]


def test_one_setups_unequal_work_is_not_held_against_those_after_it():
    made = sweep({"a": [*"xyz"]}, lambda swept, _: 1)
    x, y, z = (entrant.id for entrant in made.entrants)
    made.checks = [
        Check(name="same_work", workload="chat", passed=False, message="", entrants=p) for p in ([x, y], [y, z])
    ]
    assert [name for name, position in positions(studied(made)).items() if position.on_frontier is None] == [y]


def test_every_pair_of_a_small_sweep_is_compared_unless_a_cluster_split_it():
    made = studied(quantized())
    every = [(F32, Q8), (F32, Q4), (Q8, Q4)]
    assert [verdict.entrants for verdict in made.verdicts] == work_pairs(made.entrants) == every
    assert made.verdicts[-1].winner == Q8
    assert rivals(made.entrants, dealt=True) == every[:2]


def test_an_accuracy_gap_has_one_interval_and_changed_replies_are_in_the_answer():
    made = studied(quantized())
    (study,) = made.studies
    changes = [effect.change for effect in study.effects if effect.measure == "accuracy"]
    assert [(-c.value, (-c.interval[1], -c.interval[0])) for c in changes] == [
        (gap.difference, gap.interval) for gap in made.accuracy_gaps[:2]
    ]
    assert [(c.entrant, c.against, c.share) for c in study.changed_replies] == [(Q8, F32, 0), (Q4, F32, 0.5)]
    answer = markdown.render(made).partition("## The curves")[0]
    assert ["50% with model=q4" in line for line in study.details] == [True]
    assert "50% with model=q4" in answer
    assert all(f"| model={name}" in answer for name in ("f32", "q8", "q4"))


def test_an_unfinished_study_judges_nothing():
    made = replace(sweep({"a": SWITCH}, gain("a", 1.5)), provisional=True, status="interrupted")
    assert (effects(made)["a"].outcome, made.studies[0].bests) == (None, [])


def test_a_large_study_has_one_baseline_and_a_page_of_bounded_size():
    factors = {"model": [*"vwxyz"], "a": SWITCH, "b": SWITCH, "c": [HOSTILE, "on"]}
    made = studied(sweep(factors, gain("a", 1.2), workloads="pqrst", rounds=4, loads=(1, 4, 16)))
    assert (len(made.steps), len(made.verdicts)) == (2400, 5 * 39)
    assert {verdict.entrants[0] for verdict in made.verdicts} == {made.entrants[0].id}
    assert len(work_pairs(made.entrants)) < 2 * 40 < math.comb(40, 2)
    console = Console(file=io.StringIO(), width=200)
    console.print(terminal.render(made))
    page, text = html.render(made), markdown.render(made)
    for shown in (page, text, console.file.getvalue()):
        assert all(words in shown for words in ("a: off → on", "no effect", "6 of the 40 entrants"))
    assert "<b>x</b>" not in page + text.partition("```")[0]
    assert page.count("<tr>") < len(made.steps) * 1.5


def test_a_setup_that_was_flattered_has_no_effect_and_does_not_lead():
    made = sweep({"a": ["off", "on", "warm"]}, lambda swept, _: {"off": 1, "on": 1.2, "warm": 1.5}[swept["a"]])
    for step in (step for step in made.steps if "warm" in step.entrant):
        step.flags, step.cached_share = ["cached_prompts"], 0.5
    (study,) = studied(made).studies
    assert {effect.level for effect in study.effects} == {"on"}
    assert (study.bests[0].entrant, study.bests[0].not_told_apart) == ("e[a=on]", ["e[a=warm]"])


def test_an_effect_on_throughput_is_as_unsure_as_the_verdict_on_the_same_pair():
    made = sweep({"a": SWITCH}, gain("a", 1.025), noise=0.001)
    made.workloads = [replace(made.workloads[0], shared_error=0.03)]
    effect = effects(made)["a"]
    low, high = made.verdicts[0].interval
    assert (effect.outcome, effect.change.interval) == ("undecided", pytest.approx((1 / high, 1 / low), rel=0.001))


def test_a_cliff_of_errors_hides_any_effect_within_its_bracket():
    by_id, steps = setups({"a": SWITCH}), []
    for name, round in itertools.product(by_id, (1, 2, 3)):
        own = [curves.step(16, 1000 + round), curves.step(24, 1000, failed=100)]
        steps += [replace(step, entrant=name, round=round, tokens_per_gpu_hour=step.tokens_per_hour) for step in own]
    made = swept_summary(steps, by_id)
    made.workloads = [replace(made.workloads[0], slo={"ttft_p50_ms": 100}, searched=True)]
    effect = effects(made)["a"]
    assert (effect.outcome, effect.change.interval) == ("undecided", pytest.approx(made.verdicts[0].interval, rel=0.01))


def test_a_setup_that_never_ran_does_not_stand_in_the_way_of_the_best():
    made = sweep({"a": [*SWITCH, "huge"]}, gain("a", 1.44))
    made.steps = [step for step in made.steps if "huge" not in step.entrant]
    for launch in (launch for launch in made.launches if "huge" in launch.entrant):
        launch.status = "failed"
    assert studied(made).studies[0].best_everywhere == [{"a": "on"}]
