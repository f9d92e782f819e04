"""The regression gate's rules, on runs that are written out by hand."""

import math
import random

import pytest
from msgspec.structs import replace
from scipy import stats

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.accuracy.assess import assess
from deadheat.reports.accuracy.sheets import Question, Reply
from deadheat.reports.compare import gate
from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.render.pages.comparison import render
from deadheat.reports.store.run import AnswerSheet, Task
from deadheat.reports.store.scores import AccuracyGap, Truncation
from deadheat.reports.store.summary import Latency
from tests.doubles.curves import at_least, bracketed, never, race, step
from tests.doubles.summaries import HOSTILE

USUAL = (1, 1.01, 0.99, 1)


def compare(old, new, **limits):
    runs = (run if isinstance(run, Examined) else Examined(run, None) for run in (old, new))
    comparison = gate.compare(*runs, **limits)
    assert all(shift.reason and shift.next_step for shift in comparison.gated if shift.outcome == "unknown")
    assert render(comparison)
    return comparison


def timed(load, speed=1.0, ttft=85.0, tail=None, strain=0.5, **more):
    found = step(load, 1000 * speed, strain, **{"output_tokens_asked": 20_000} | more)
    found.ttft_ms, found.tpot_ms = Latency(p50=ttft, p95=tail or 2 * ttft), Latency(p50=10, p95=12)
    return found


def run_of(speeds=USUAL, ttfts=None, entrants=None, workload=None, **more):
    """With no targets, at one load."""
    rounds = [[timed(4, speed, ttft, **more)] for speed, ttft in zip(speeds, ttfts or [85] * len(speeds), strict=True)]
    return race({"a": rounds}, entrants=entrants, **{"slo": {}} | (workload or {}))


def with_ttfts(*ttfts, **more):
    return run_of([1] * len(ttfts), ttfts, **more)


def codes(shifts):
    return {shift.reason_code for shift in shifts} - {None}


@pytest.mark.parametrize(
    ("new", "outcome", "shifted", "code"),
    [
        ([0.9, 0.91, 0.89, 0.9], "regression", "regression", None),
        ([0.95, 0.951, 0.949], "regression", "regression", None),
        ([0.98, 0.981, 0.979, 0.98], "pass", "worse", None),
        (USUAL, "pass", "no_change", None),
        ([1.1, 1.11, 1.09], "pass", "better", None),
        ([0.85, 1.1, 0.9, 1.05], "unknown", "unknown", "loss_not_ruled_out"),
        ([0.5], "unknown", "unknown", "one_round"),
        ([1], "unknown", "unknown", "one_round"),
    ],
)
def test_a_pass_rules_out_a_loss_and_a_regression_is_beyond_noise_and_the_margin(new, outcome, shifted, code):
    comparison = compare(run_of(), run_of(new))
    (shift,) = comparison.primary
    assert (comparison.outcome, shift.outcome, shift.reason_code) == (outcome, shifted, code)
    assert comparison.regressed == (outcome == "regression")


def test_a_loss_of_37_percent_with_a_wide_interval_does_not_pass():
    comparison = compare(run_of(), run_of([0.466, 0.63, 0.852]))
    (shift,) = comparison.primary
    assert (shift.ratio, *shift.interval) == pytest.approx((0.63, 0.3, 1.33), abs=0.01)
    assert (comparison.outcome, shift.reason_code) == ("unknown", "too_few_rounds")


def test_the_interval_is_welchs_and_allows_for_the_shared_error():
    new = [0.9, 0.95, 0.84]
    logs = [[math.log(value) for value in values] for values in (new, USUAL)]
    expected = stats.ttest_ind(*logs, equal_var=False).confidence_interval()
    assert compare(run_of(), run_of(new)).primary[0].interval == pytest.approx([math.exp(end) for end in expected])
    exact = run_of([1, 1], workload={"shared_error": 0.02})
    assert compare(exact, exact).primary[0].interval == pytest.approx((0.9616, 1.04), abs=1e-3)
    assert codes(compare(exact, exact, tolerance="3%").primary) == {"tolerance_too_fine"}


def test_the_tolerance_decides_what_must_be_ruled_out():
    noisy, slower = run_of([0.85, 1.1, 0.9, 1.05]), run_of([0.975, 0.976, 0.974])
    assert [compare(run_of(), noisy, tolerance=share).outcome for share in (0.1, "25%")] == ["unknown", "pass"]
    assert [compare(run_of(), slower, tolerance=share).outcome for share in (0.1, "2%")] == ["pass", "regression"]


@pytest.mark.parametrize(("price", "outcome"), [(2.4, "regression"), (1.6, "pass")])
def test_cost_is_the_figure_when_the_price_changed(price, outcome):
    old, new = (run_of(entrants={"a": {"price_per_hour": each}}) for each in (2, price))
    comparison = compare(old, new)
    assert (comparison.outcome, comparison.primary[0].ratio) == (outcome, pytest.approx(price / 2))


@pytest.mark.parametrize(
    ("old", "new", "outcome", "code"),
    [
        (at_least(*USUAL), bracketed(*USUAL), "unknown", "top_load_passed"),
        (at_least(*USUAL), at_least(*USUAL), "unknown", "top_load_passed"),
        (bracketed(*USUAL), at_least(0.7, 0.71), "unknown", "top_load_passed"),
        (bracketed(*USUAL), at_least(*USUAL), "pass", None),
        (at_least(*USUAL), bracketed(0.7, 0.71), "regression", None),
        (bracketed(*USUAL), never(2), "regression", "no_longer_meets_targets"),
        (bracketed(*USUAL), never(1), "unknown", "never_met"),
        (bracketed(*USUAL), never(1) + bracketed(1), "unknown", "met_in_some_rounds"),
        (never(2), bracketed(*USUAL), "pass", "never_met"),
        (never(2), never(2), "unknown", "never_met"),
        (bracketed(*USUAL), [[], []], "regression", "now_fails"),
        (bracketed(*USUAL), [*bracketed(*USUAL), []], "regression", "now_fails"),
        ([*bracketed(*USUAL), []], [[], []], "regression", "now_fails"),
        ([*bracketed(*USUAL), []], [*bracketed(*USUAL), []], "pass", None),
        ([[], []], bracketed(*USUAL), "unknown", "finished_no_round"),
    ],
)
def test_bounds_and_failures_count_only_in_the_direction_that_they_prove(old, new, outcome, code):
    comparison = compare(race({"a": old}), race({"a": new}))
    assert (comparison.outcome, comparison.primary[0].reason_code) == (outcome, code)


def test_brackets_that_were_not_searched_can_hide_a_loss():
    old, new = (race({"a": bracketed(*USUAL)}, searched=False) for _ in range(2))
    assert codes(compare(old, new).primary) == {"brackets_overlap"}


@pytest.mark.parametrize(
    ("old", "new", "speed", "outcome", "code"),
    [
        ({}, {"flags": ["client_limited"]}, 0.5, "unknown", "client_limited"),
        ({}, {"flags": ["client_limited"]}, 1, "pass", None),
        ({"flags": ["gpu_shared"]}, {}, 1, "unknown", "gpu_shared"),
        ({"flags": ["gpu_shared"]}, {}, 0.5, "regression", None),
        ({}, {"flags": ["cached_prompts"], "cached_share": 0.9}, 1, "unknown", "cached_prompts"),
        ({}, {"output_tokens_asked": 40_000}, 0.5, "unknown", "unequal_lengths"),
        ({}, {"output_tokens_asked": 40_000}, 1, "unknown", "unequal_lengths"),
        ({"prompt_tokens_sent": 60_000}, {"prompt_tokens_sent": 240_000}, 1.5, "unknown", "unequal_lengths"),
    ],
)
def test_a_result_that_a_fault_could_have_made_is_not_given(old, new, speed, outcome, code):
    comparison = compare(run_of(**old), run_of([speed * each for each in USUAL], **new))
    assert (comparison.outcome, comparison.primary[0].reason_code) == (outcome, code)


def test_what_the_new_run_lacks_or_did_not_finish_cannot_pass():
    both, one = race({"a": bracketed(*USUAL), "b": bracketed(*USUAL)}), race({"a": bracketed(*USUAL)})
    wider = replace(one, workloads=[*one.workloads, replace(one.workloads[0], name="rag")])
    unfinished = race({"a": bracketed(*USUAL)}, status="interrupted")
    for old, new, code in [(both, one, "entrant_missing"), (wider, one, "workload_missing")]:
        assert (compare(old, new).outcome, codes(compare(old, new).primary)) == ("unknown", {code})
        assert compare(new, old).outcome == "pass"
    assert codes(compare(one, unfinished).primary) == codes(compare(unfinished, one).primary) == {"run_unfinished"}


def test_an_entrant_that_always_answered_worse_than_its_rival_can_pass():
    run = race({"a": bracketed(*USUAL), "b": bracketed(*USUAL)})
    run.accuracy_gaps = [AccuracyGap(task="sums", entrants=("a", "b"), questions=99, margin=0.05, worse="b")]
    assert compare(run, run).outcome == "pass"


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"name": "rag"}, "rag"),
        ({"traffic": {"prompt_tokens": 9}}, "prompt_tokens"),
        ({"digest": "x"}, "files"),
        ({"api": "completions"}, "api"),
        ({"tokenizer": "t"}, "tokenizer"),
        ({"slo": {"ttft_p95_ms": 5}}, "ttft_p95_ms = 5"),
    ],
)
def test_runs_of_different_workloads_are_refused(other, named):
    old = run_of()
    with pytest.raises(InputError, match=named):
        compare(old, replace(old, workloads=[replace(old.workloads[0], **other)]))


@pytest.mark.parametrize(
    "limits",
    [
        *({"tolerance": share} for share in (10, "10", "0%", "-5%", "100%", "nan%", "a lot")),
        *({"fail_on": {key: "10%"}} for key in ("ttft", "ttft_p42", "speed_p50")),
        *({"fail_on": {"ttft_p95": share}} for share in (25, "", "inf%")),
    ],
)
def test_bad_limits_are_refused(limits):
    with pytest.raises(InputError):
        compare(run_of(), run_of(), **limits)


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ((85, 86), (300, 305), "regression"),
        ((75, 95), (260, 340), "regression"),
        ((85, 70, 99), (300, 250, 360), "regression"),
        ((85, 86, 84), (115, 116, 114), "regression"),
        ((85, 86, 84), (100, 101, 99), "pass"),
        ((85, 86, 84), (30, 31, 29), "pass"),
        ((85, 86, 84), (85, 200, 84), "pass"),
        ((1, 1.01), (2.5, 2.51), "pass"),
        ((85, 86), (120, 150), "unknown"),
        ((85, 86, 84), (400, 90, 400), "unknown"),
    ],
)
def test_a_rise_in_latency_fails_the_gate_at_the_same_throughput(old, new, outcome):
    few = {"unsure_percentiles": ["p50", "p90", "p95", "p99"], "tail": 500}
    comparison = compare(with_ttfts(*old, **few), with_ttfts(*new, **few))
    assert (comparison.outcome, comparison.primary[0].outcome) == (outcome, "no_change")


def test_fail_on_sets_one_limit_and_keeps_the_others():
    old, new = with_ttfts(85, 86, 84, tail=200), with_ttfts(85, 86, 84, tail=230)
    assert compare(old, new).outcome == "pass"
    tight = compare(old, new, fail_on={"ttft_p95": "10%"})
    assert [shift.metric for shift in tight.latency if shift.outcome == "regression"] == ["ttft_ms.p95"]
    slow = with_ttfts(300, 305, 295, tail=200)
    assert compare(old, slow, fail_on={"ttft_p95": "10%"}).outcome == "regression"
    assert compare(old, slow, fail_on={"ttft_p50": "400%"}).outcome == "pass"
    unmeasured = compare(old, new, fail_on={"first_answer_p50": 0.1})
    assert (unmeasured.outcome, codes(unmeasured.latency)) == ("unknown", {"latency_not_measured"})


def test_a_rise_that_may_be_the_load_generators_is_not_a_regression_unless_calm_rounds_show_it():
    new = with_ttfts(300, 305, 295, flags=["client_limited"])
    comparison = compare(with_ttfts(85, 86, 84), new)
    assert (comparison.outcome, codes(comparison.latency)) == ("unknown", {"client_limited"})
    new.steps[0].flags = new.steps[1].flags = []
    assert compare(with_ttfts(85, 86, 84), new).outcome == "regression"


def test_errors_at_a_load_that_had_none_cannot_pass():
    old, new = (race({"a": [[timed(1, 0.3, failed=n), timed(4, s)] for s in USUAL]}, slo={}) for n in (0, 50))
    comparison = compare(old, new)
    assert (comparison.outcome, codes(comparison.gated)) == ("unknown", {"new_errors"})


def test_the_waits_of_a_backlog_are_not_compared():
    old, new = (with_ttfts(ttft, ttft + 1, kind="rate", backlog_grew=True) for ttft in (2000, 9000))
    comparison = compare(old, new)
    assert (comparison.outcome, codes(comparison.not_gated)) == ("pass", {"old_overloaded"})


@pytest.mark.parametrize(("rounds", "most_alarms"), [(2, 10), (4, 3)])
def test_an_unchanged_engine_seldom_fails_though_twenty_latencies_are_compared(rounds, most_alarms):
    draw = random.Random(0)

    def noisy():
        def at(load):
            return timed(load, load, 85 * draw.lognormvariate(0, 0.05), 200 * draw.lognormvariate(0, 0.15))

        return race({"a": [[at(load) for load in (1, 2, 4, 8, 16)] for _ in range(rounds)]}, slo={})

    assert sum(compare(noisy(), noisy()).outcome != "pass" for _ in range(150)) <= most_alarms


def budgeted(loads, ttft, curve_ttft=None, speed=1.0):
    """Each round has a bracket of its own, and only a last launch may run the listed load."""
    rounds = [
        [
            timed(load, speed, ttft + number, strain=0.95, role="search"),
            timed(load + 10, 1.01 * speed, 9 * ttft, strain=2, role="search"),
            timed(300, 5, 9999 / ttft, role="scout"),
        ]
        for number, load in enumerate(loads)
    ]
    run = race({"a": [*rounds, [timed(1, 0.1, curve_ttft)]] if curve_ttft else rounds})
    run.launches[-1].for_curves = bool(curve_ttft)
    return run


@pytest.mark.parametrize(
    ("loads", "ttft", "curve_ttft", "outcome", "reasons"),
    [
        ((101, 99, 103), 85, None, "pass", set()),
        ((101, 99, 103), 300, None, "regression", set()),
        ((99, 98, 100), 120, None, "regression", set()),
        ((104, 103, 105), 120, None, "pass", set()),
        ((120, 121, 122), 300, None, "regression", set()),
        ((80, 81, 82), 85, None, "pass", {"other_loads"}),
        ((80, 81, 82), 300, None, "regression", {"other_loads"}),
        ((101, 99, 103), 85, 55, "pass", {"measured_once"}),
        ((101, 99, 103), 85, 150, "unknown", {"measured_once", "rise_seen_once"}),
    ],
)
def test_with_a_budget_latency_is_gated_near_capacity_as_far_as_the_loads_agree(
    loads, ttft, curve_ttft, outcome, reasons
):
    comparison = compare(budgeted((100, 102, 98), 85, 50), budgeted(loads, ttft, curve_ttft))
    assert (comparison.outcome, codes([*comparison.latency, *comparison.not_gated])) == (outcome, reasons)


def test_latency_at_a_greater_capacity_is_not_gated_and_the_lead_says_so():
    comparison = compare(budgeted((100, 102, 98), 85), budgeted((120, 121, 122), 300, speed=1.2))
    assert (comparison.outcome, comparison.latency, codes(comparison.not_gated)) == ("pass", [], {"other_loads"})
    assert "Latency was not gated" in render(comparison).split("\n\n")[1]


def examined(wrong, questions=200, digest="same"):
    asked = [Question(id=str(n), prompt="", grader="numeric", answers=["4"]) for n in range(questions)]
    sheet = [(question, Reply("5" if n < wrong else "4")) for n, question in enumerate(asked)]
    run = Examined(run_of(), lambda _: sheet)
    run.summary.tasks = [Task(name="sums", kind="graded", description="", margin=0.05, digest=digest)]
    run.summary.launches[0].answer_sheets = {"sums": AnswerSheet(questions="", recording="")}
    assess(*run)
    return run


@pytest.mark.parametrize(
    ("old", "new", "outcome", "code"),
    [
        (examined(10), examined(50), "regression", None),
        (examined(10), examined(22), "unknown", "accuracy_loss_not_ruled_out"),
        (examined(10), examined(12), "pass", None),
        (examined(50), examined(10), "pass", None),
        (examined(2, 18), examined(2, 18), "pass", None),
        (examined(10), examined(10, digest="other"), "unknown", "other_questions"),
        (examined(10), run_of(), "unknown", "task_lost"),
    ],
)
def test_accuracy_is_held_on_the_same_questions(old, new, outcome, code):
    comparison = compare(old, new)
    assert (comparison.outcome, comparison.accuracy[0].reason_code) == (outcome, code)


@pytest.mark.parametrize(
    ("fates", "outcome"),
    [(("refuses", "cuts"), "regression"), (("refuses", "may_cut"), "unknown"), (("cuts", "cuts"), "pass")],
)
def test_an_engine_may_not_begin_to_cut_prompts(fates, outcome):
    runs = examined(0), examined(0)
    for run, fate in zip(runs, fates, strict=True):
        run.summary.tasks[0].kind = "truncation"
        run.summary.truncation = [Truncation(entrant="a", task="sums", outcome=fate)]
    assert compare(*runs).outcome == outcome


def test_the_markdown_leads_with_the_largest_move_in_plain_words():
    old, new = run_of(tail=400), run_of([0.9] * 3, [300] * 3, {"a": {"version": "<b>2.0"}}, tail=400)
    markdown = render(compare(old, new))
    headline, lead, *_ = markdown.split("\n\n")
    assert headline == "# Regression"
    assert "median time to first token at 4 users rose from 85.0 ms to 300 ms (+253%)" in lead
    assert r"| a: version | – | \<b\>2.0 |" in markdown
    assert "_" not in markdown


def test_names_cannot_become_markup():
    old, new = (race({HOSTILE: bracketed(*speeds)}) for speeds in (USUAL, [0.5]))
    assert "<b>" not in render(compare(old, new))


def test_fewer_tokens_for_a_picture_are_unequal_work_however_long_the_prompt():
    def run(tokens):
        launched = {"a": {"picture_tokens": {"a picture": tokens}}}
        return race({"a": bracketed(*USUAL)}, launched=launched, pictures=["a picture"])

    assert [compare(run(256), run(new)).primary[0].reason_code for new in (256, 64)] == [None, "unequal_tiling"]


@pytest.mark.parametrize(
    ("each", "thinking", "is_unequal"),
    [(70, True, False), (20, None, True), (0, True, True), (0, None, False), (None, True, False)],
)
def test_a_run_that_reasons_far_less_did_unequal_work(each, thinking, is_unequal):
    def run(tokens):
        rounds = bracketed(*USUAL)
        for one in (one for steps in rounds for one in steps):
            one.reasoning_tokens = tokens and tokens * one.requests.ok
        return race({"a": rounds}, thinking=thinking)

    assert compare(run(80), run(each)).primary[0].reason_code == ("unequal_reasoning" if is_unequal else None)


def test_a_server_that_fails_every_request_is_not_said_to_reason_less():
    rounds = bracketed(*USUAL)
    for one in (one for steps in rounds for one in steps):
        one.reasoning_tokens = 80 * one.requests.ok
    failing = [[step(1, 0, 9, failed=200)] for _ in USUAL]
    assert compare(race({"a": rounds}, thinking=True), race({"a": failing}, thinking=True)).outcome == "regression"
