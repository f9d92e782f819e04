"""The four outcomes, and the words for them."""

import pytest

from deadheat.reports.store.summary import Check
from deadheat.reports.wording.conclude import conclude
from tests.doubles import summaries
from tests.doubles.curves import at_least, bracketed, never, race, step
from tests.doubles.replay import refused, steady, summarize

AHEAD, LEVEL = (1.3, 1.32, 1.28, 1.3), (1, 1, 1, 1)
TARGET = "at TTFT p95 ≤ 500 ms"
AT = f"{TARGET} (a at 20 users, b at 20 users)"


def two(a=AHEAD, b=LEVEL, **more):
    return race({"a": bracketed(*a), "b": bracketed(*b)}, **more)


def priced(a, b):
    return {"a": {"price_per_hour": a}, "b": {"price_per_hour": b}}


def said(summary):
    (verdict,) = summary.verdicts
    assert summary.answers[0].sentence == verdict.sentence
    return verdict.outcome, verdict.winner, verdict.sentence


def coded(summary):
    (verdict,) = summary.verdicts
    return verdict.outcome, verdict.winner, verdict.reason_code


def test_a_winner_is_called_cheaper_only_with_prices():
    lead = "it serves 30% more tokens per GPU-hour than b (95% interval 27% to 33%, 4 rounds)."
    assert said(two()) == ("winner", "a", f"a wins {AT}: {lead}")
    assert two().answers[0].details == ["b would break even at 77% of what a GPU-hour costs for a."]
    summary, costs = two(entrants=priced(2, 2)), "A million output tokens cost 0.427 on a and 0.556 on b."
    assert said(summary) == ("winner", "a", f"a is cheaper {AT}: {lead} {costs}")
    assert summary.answers[0].details == ["b would break even at 1.54 an hour, 77% of its price."]


def test_the_ratio_is_first_over_second_whoever_wins():
    (verdict,) = two(LEVEL, AHEAD).verdicts
    assert (verdict.winner, verdict.ratio) == ("b", pytest.approx(1 / 1.3, rel=1e-3))
    assert "it serves 30% more tokens per GPU-hour than a (95% interval 27% to 33%" in verdict.sentence


def test_the_faster_loses_at_twice_the_price_and_breaks_even_where_it_is_told():
    summary = two(entrants=priced(4, 2))
    assert said(summary)[2] == (
        f"b is cheaper {TARGET} (b at 20 users, a at 20 users): it costs 35% less per output token "
        "than a (95% interval 34% to 36%, 4 rounds). A million output tokens cost 0.855 on a and 0.556 on b."
    )
    even = summary.verdicts[0].break_even_price_per_hour
    assert two(entrants=priced(even, 2)).verdicts[0].ratio == pytest.approx(1)


def test_two_gpus_must_do_twice_as_much():
    (verdict,) = two(entrants={"a": {"gpu_count": 2, "price_per_hour": 4}, "b": {"price_per_hour": 2}}).verdicts
    assert (verdict.metric, verdict.winner) == ("tokens_per_gpu_hour", "b")
    assert (verdict.ratio, verdict.break_even_price_per_hour) == pytest.approx((0.65, 2.6), rel=1e-3)


def test_a_cpu_meets_a_gpu_only_on_cost():
    assert coded(two(entrants={"a": {"gpu_count": None}})) == ("undecided", None, "needs_prices")
    assert two(entrants={"a": {"gpu_count": None}, "b": {"gpu_count": None}}).verdicts[0].metric == "tokens_per_hour"
    both = {"a": {"gpu_count": None, "price_per_hour": 1}, "b": {"price_per_hour": 1}}
    assert two(entrants=both).verdicts[0].winner == "a"


def test_no_claim_on_price_is_made_that_the_ratio_leaves_out():
    rounds = {"a": bracketed(*AHEAD), "b": bracketed(*LEVEL), "unpriced": bracketed(*LEVEL)}
    verdict = race(rounds, entrants=priced(10, 1)).verdicts[0]
    assert (verdict.winner, verdict.metric, verdict.break_even_share) == ("a", "tokens_per_gpu_hour", None)
    assert "cheaper" not in verdict.sentence
    assert two(entrants={"b": {"price_per_hour": 2}}).verdicts[0].break_even_price_per_hour is None


def test_a_dead_heat_comes_before_a_tiny_sure_lead():
    assert said(two((1.01, 1.012, 1.008, 1.01))) == (
        "dead_heat",
        None,
        f"A dead heat {AT}: a serves 1.0% more tokens per GPU-hour than b (95% interval 0.7% to 1.3%, 4 rounds), "
        "which is within the 3% margin.",
    )


def test_undecided_says_how_many_rounds_it_would_take():
    assert said(two((1.0, 1.1, 1.02, 1.08))) == (
        "undecided",
        None,
        f"Undecided {AT}, but any lead is under 13%: a serves 4.9% more tokens per GPU-hour than b (95% interval "
        "−2.4% to 13%, 4 rounds). To settle it, race again with about 10 rounds.",
    )


def test_an_interval_too_wide_to_mean_anything_is_not_shown():
    assert said(two((2, 6), (1, 1)))[2] == (
        f"Undecided {AT}: there were too few rounds to tell. So far a serves 246% more tokens per GPU-hour than b "
        "(2 rounds). To settle it, race again with about 6 rounds."
    )


def test_one_round_names_no_winner():
    assert said(two([2], [1])) == (
        "undecided",
        None,
        f"Undecided {AT}: a serves 100% more tokens per GPU-hour than b, but one round cannot show how much "
        "launches vary. Race again with at least two rounds.",
    )
    assert coded(race({"a": bracketed(1), "b": never(1)})) == ("undecided", None, "one_round")


def test_only_rounds_that_both_finished_are_paired():
    (verdict,) = race({"a": bracketed(2, 9, 4), "b": [*bracketed(1), [], *bracketed(2)]}).verdicts
    assert (verdict.rounds, verdict.ratio) == (2, pytest.approx(2))
    assert coded(race({"a": bracketed(1, 1), "b": [[], []]})) == ("undecided", None, "no_rounds")


def test_a_lower_bound_can_win_but_never_lose_or_tie():
    assert said(race({"a": at_least(*AHEAD), "b": bracketed(*LEVEL)}))[2] == (
        f"a wins {TARGET} (a at 64 users or more, b at 20 users): it serves at least 30% more tokens "
        "per GPU-hour than b (95% sure that it is over 27%, 4 rounds)."
    )
    for other in (bracketed(*AHEAD), bracketed(*LEVEL), at_least(*AHEAD)):
        (verdict,) = race({"a": at_least(*LEVEL), "b": other}).verdicts
        assert (verdict.outcome, verdict.winner, verdict.reason_code) == ("undecided", None, "top_load_passed")


def test_never_meeting_the_targets_loses_without_a_ratio():
    summary = race({"a": never(2), "b": bracketed(1, 1)})
    sentence = f"b beats a in all 2 rounds {TARGET} (b at 20 users): for a, no load met the targets."
    assert (*said(summary), summary.verdicts[0].ratio) == ("winner", "b", sentence, None)
    assert coded(race({"a": never(2), "b": never(2)})) == ("undecided", None, "never_met")
    wavering = race({"a": never(1) + bracketed(1), "b": bracketed(9, 9)})
    assert coded(wavering) == ("undecided", None, "met_in_some_rounds")


def test_too_few_requests_give_no_figure():
    (verdict,) = race({"a": bracketed(2, 2, sure=False), "b": bracketed(1, 1)}).verdicts
    assert (verdict.ratio, verdict.reason_code, verdict.reason_figures) == (None, "too_few_requests", {"of": "a"})


def test_there_is_no_outcome_before_the_last_round():
    sentence = "Provisional: a and b get no verdict until the last round has ended."
    assert said(two(status="running")) == said(two(status="interrupted")) == (None, None, sentence)


def failed(name, entrants=("a", "b")):
    return [Check(name=name, workload="chat", passed=False, message="Mend it.", entrants=list(entrants))]


@pytest.mark.parametrize("status", ["complete", "stopped"])
def test_unequal_work_is_invalid(status):
    summary = two(checks=failed("same_work"), status=status)
    assert coded(summary) == ("invalid", None, "unequal_work")
    assert summary.verdicts[0].ratio is None


@pytest.mark.parametrize("checks", [*map(failed, ["cache", "settings", "client"]), failed("same_work", "ac")])
def test_any_other_failed_check_is_a_warning(checks):
    summary = two(checks=checks)
    assert (said(summary)[0], summary.answers[0].warnings) == ("winner", ["Mend it."])


def test_an_endpoint_is_said_not_to_be_relaunched():
    (warning,) = two(entrants={"b": {"runtime": "endpoint"}}).answers[0].warnings
    assert "not relaunched between rounds (b)" in warning


def test_more_entrants_widen_the_intervals_and_the_closest_call_leads():
    summary = race({"c": bracketed(0.5, 0.5, 0.5, 0.5), "a": bracketed(1.1, 1.04, 1.11, 1.05), "b": bracketed(*LEVEL)})
    assert said(two((1.1, 1.04, 1.11, 1.05)))[0] == "winner"
    assert [verdict.winner for verdict in summary.verdicts] == ["a", "b", None]
    assert summary.answers[0].sentence == summary.verdicts[2].sentence


def test_an_entrant_that_never_ran_does_not_take_the_headline():
    summary = race({"dead": [], "a": bracketed(1.3, 1.31, 1.3, 1.31), "b": bracketed(*LEVEL)})
    (raced,) = (verdict for verdict in summary.verdicts if verdict.entrants == ("a", "b"))
    assert (raced.winner, summary.answers[0].sentence) == ("a", raced.sentence)


def test_a_target_that_was_not_searched_for_gives_only_brackets():
    overlapping = two((1.1, 1.1), (1, 1), searched=False)
    assert (*coded(overlapping), overlapping.verdicts[0].ratio) == ("undecided", None, "brackets_overlap", None)
    assert said(two(searched=False)) == (
        "winner",
        "a",
        f"a beats b in all 4 rounds {TARGET} (a at 16 to 24 users, b at 16 to 24 users): capacity at "
        "these targets was not searched for, but the ranges in which it could lie do not overlap.",
    )
    assert race({"a": bracketed(9, 9), "b": at_least(1, 1)}, searched=False).verdicts[0].winner is None


def test_a_race_of_one_and_its_bill():
    machine = {"a": {"gpu_count": 2, "price_per_hour": 3.6}}
    (answer,) = race({"a": bracketed(0.99, 1, 1.01, kind="rate")}, entrants=machine, peak_requests_per_s=25).answers
    assert answer.sentence == (
        "a serves 1.78M tokens per GPU-hour (95% interval 1.74M to 1.82M, 3 rounds), at 1.01 per million output "
        f"tokens, {TARGET} (a at a rate of 19.6/s)."
    )
    assert answer.details == [
        "For a peak of 25 requests a second, a needs 6 GPUs, for 7,884 a month. "
        "One copy serves 9.89 a second when they arrive at random, so the demand can grow by 19%."
    ]
    unbounded = race({"a": [[step(10, kind="rate")]]}, peak_requests_per_s=10)
    assert (unbounded.standings[0].gpus_needed, unbounded.standings[0].bill_is_at_most) == (1, True)


def test_a_crossover_must_hold_in_more_than_one_round():
    def curve(low_ms, high_ms):
        return [step(4, e2e_ms=low_ms), step(64, strain=2, e2e_ms=high_ms)]

    def crossover(a, b):
        return race({"a": a, "b": b}).verdicts[0].crossover

    sentence = "a answers sooner at low load and b at high load; they cross near 16 users."
    assert crossover([curve(100, 800), curve(100, 800)], [curve(200, 400), curve(200, 400)]) == sentence
    assert crossover([curve(100, 800), curve(100, 390)], [curve(200, 400), curve(200, 400)]) is None
    assert crossover([curve(100, 800) + curve(100, 800)], [curve(200, 400)]) is None


def test_an_engine_that_refuses_two_in_five_does_not_lead():
    quick = [steady(10, 500, 1, index=i) if i < 60 else refused(index=i) for i in range(100)]
    slow = [steady(10, 800, 1, index=i) for i in range(100)]
    summary = summarize({"quick": quick, "slow": slow}, slo={"ttft_p95_ms": 1000})
    assert [capacity.bound for capacity in summary.capacities] == ["none", "at_least"]
    assert [peak.bound for peak in summarize({"quick": quick, "slow": slow}).peaks] == ["none", "peak"]


def test_peaks_at_different_loads_are_given_as_those_loads():
    rates = {(1, 2): 100, (1, 4): 90, (2, 2): 90, (2, 4): 100}
    steps = [summaries.step("a", load, round, rate=rate) for (round, load), rate in rates.items()]
    assert "(a at 2 to 4 users)" in conclude(summaries.summary(steps)).answers[0].sentence
