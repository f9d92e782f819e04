"""A win must be earned: which faults take it away, which do not, and what the answer must name."""

import random

import pytest

from deadheat.engines.common.settings import SettingOutcome
from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.store.readings import ServerReadings
from deadheat.reports.store.summary import Check, Latency
from deadheat.reports.verdict.saturation import is_saturated
from tests.doubles.curves import bracketed, race, step

AHEAD, LEVEL = (1.3, 1.32, 1.28, 1.3), (1, 1, 1, 1)


def verdict_of(a=None, b=None, lead=AHEAD, **more):
    """`a` leads. Each entrant's dict has fields for its steps."""
    (verdict,) = race({"a": bracketed(*lead, **a or {}), "b": bracketed(*LEVEL, **b or {})}, **more).verdicts
    return verdict


def judged(*steps, **more):
    verdict = verdict_of(*steps, **more)
    return verdict.winner or verdict.reason_code or verdict.outcome


def flagged(flag, share=0.4):
    return {"flags": [flag], "disturbed": {flag: share}, "cached_share": share}


def ran_with(name="dtype", asked="bfloat16", effective="float16", status="differs", **more):
    return {"settings": [SettingOutcome(name=name, asked=asked, effective=effective, status=status, **more)]}


def test_a_cache_that_nobody_asked_for_takes_the_win_unless_it_is_the_losers_or_shared():
    cached = flagged("cached_prompts")
    assert [judged(cached), judged({}, cached), judged(cached, cached)] == ["cached_prompts", "a", "a"]
    assert judged(flagged("cached_prompts", 0.9), flagged("cached_prompts", 0.15)) == "cached_prompts"


@pytest.mark.parametrize("flag", DISTURBANCES)
def test_a_disturbance_takes_the_win_only_if_it_hurt_the_loser(flag):
    assert [judged({}, flagged(flag)), judged(flagged(flag))] == [flag, "a"]
    assert judged(flagged(flag, 0.1), flagged(flag, 0.6)) == flag
    assert judged(flagged(flag), flagged(flag)) == ("client_limited" if flag == "client_limited" else "a")
    assert judged(flagged(flag), lead=(1.001, 1, 1.002, 1)) == flag  # Unhurt, it might have won outright.


def test_only_the_steps_that_decide_are_looked_at():
    beyond = [[*own, step(256, strain=9, flags=["client_limited"])] for own in bracketed(*LEVEL)]
    again = [[step(16, 100, status="superseded", flags=["stalled"]), *own] for own in beyond]
    assert race({"a": bracketed(*AHEAD), "b": again}).verdicts[0].winner == "a"


def test_an_invalid_verdict_has_no_figures_and_says_why_and_what_to_do():
    verdict = verdict_of({}, flagged("gpu_shared"))
    assert (verdict.outcome, verdict.ratio, verdict.interval, verdict.break_even_share) == ("invalid", None, None, None)
    assert verdict.sentence == (
        "No verdict between a and b: another process used the GPU beside b at 16 users. Free the GPU, and race again."
    )


@pytest.mark.parametrize(
    ("launched", "expected"),
    [
        ({"a": ran_with()}, "setting_differs"),
        ({"b": ran_with()}, "setting_differs"),
        ({"a": ran_with("prefix_caching", False, True, "not_expressible")}, "setting_differs"),
        ({"a": ran_with("max_context", 4096, 2048)}, "setting_differs"),
        ({"a": ran_with(), "b": ran_with()}, "a"),
        ({"a": ran_with(replaced=True)}, "a"),
        ({"a": ran_with(effective=None, status="unconfirmed")}, "a"),
        ({"a": ran_with(asked="float16", status="confirmed")}, "a"),
        ({"a": ran_with("max_context", 1000, 1024)}, "a"),
        ({"a": {"version": "1"}, ("a", 3): {"version": "2"}}, "version_changed"),
        ({"b": {"version": "1"}, ("b", 3): {"version": "2"}}, "version_changed"),
        ({"a": {"node": "n1"}, "b": {"node": "n1"}}, "a"),
        ({"a": {"node": "n1"}, "b": {"node": "n2"}}, "other_nodes"),
        ({"a": {"node": "n1"}, "b": {"node": "n1"}, ("b", 3): {"node": "n2"}}, "other_nodes"),
        ({"a": {"node": "n1"}}, "other_nodes"),
        ({"a": {"tunnelled": True}, "b": {"tunnelled": True}}, "port_forward"),
        ({"b": {"tunnelled": True}}, "port_forward"),
        ({("a", 2): {"status": "failed", "died": True}}, "died"),
        ({("a", 2): {"status": "superseded", "died": True}}, "died"),
        ({("b", 2): {"status": "failed", "died": True}}, "a"),
    ],
)
def test_how_the_entrants_were_launched(launched, expected):
    assert judged(launched=launched) == expected


def test_speculation_wins_only_on_real_text():
    guessing = ran_with("speculation", {"method": "ngram"}, None, "unconfirmed", sent="--speculate")
    assert judged(launched={"a": guessing}) == "synthetic_speculation"
    assert judged(launched={"a": guessing}, synthetic=False) == judged(launched={"a": guessing, "b": guessing}) == "a"


def test_other_traffic_is_invalid():
    check = Check(name="same_traffic", workload="chat", passed=False, message="", entrants=["a", "b"])
    assert judged(checks=[check]) == "other_traffic"


def test_steps_that_measured_an_engine_filling_up_decide_nothing():
    filling = flagged("still_filling")
    assert {judged(filling), judged({}, filling), judged(filling, filling)} == {"still_filling"}


def test_launches_that_failed_are_in_the_sentence():
    (verdict,) = race({"a": [[], *bracketed(1.3, 1.31), []], "b": bracketed(*LEVEL)}).verdicts
    assert (verdict.winner, "a failed in 2 of 4 launches." in verdict.sentence) == ("a", True)
    assert "a failed in 1 of 3 launches." in race({"a": [[], *bracketed(1, 1)]}).answers[0].sentence


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ({"entrants": {"a": {"model": "tiny-135m"}, "b": {"model": "llama-70b"}}}, ["tiny-135m", "llama-70b"]),
        ({"launched": {"a": {"build": "AVX-512"}, "b": {"build": "SSE3"}}}, ["AVX-512", "SSE3"]),
        (
            {
                "launched": {
                    "a": ran_with("quantization", "fp8", "fp8", "confirmed"),
                    "b": ran_with(asked=None, status="default"),
                }
            },
            ["fp8", "float16"],
        ),
    ],
)
def test_the_answer_names_models_builds_and_weights_that_differ(more, names):
    verdict = verdict_of(**more)
    assert (verdict.winner, [name for name in names if name in verdict.sentence]) == ("a", names)
    assert "differ" not in verdict_of().sentence


def test_weights_do_not_differ_for_being_unconfirmed():
    told = ran_with(asked="Float16", effective=None, status="unconfirmed", sent="--dtype")
    launched = {"a": told, "b": ran_with(asked=None, status="default")}
    assert verdict_of(launched=launched).sentence == verdict_of().sentence


def test_servers_with_no_gpu_count_are_compared_whole():
    unknown = {"runtime": "endpoint", "gpu_count": None, "gpu_count_assumed": True}
    for other in (unknown, {"runtime": "endpoint", "gpu_count": 8}):
        verdict = verdict_of(entrants={"a": unknown, "b": other})
        assert (verdict.metric, verdict.ratio) == ("tokens_per_hour", pytest.approx(1.3, rel=1e-3))
        assert (verdict.sentence.startswith("The server a wins"), "GPU" in verdict.sentence) == (True, False)


def test_unlike_cards_are_ranked_only_by_their_own_prices():
    def on_cards(h100, l4):
        return judged(entrants={"a": {"gpu": "H100", "price_per_hour": h100}, "b": {"gpu": "L4", "price_per_hour": l4}})

    assert [on_cards(None, None), on_cards(2.49, None), on_cards(2.49, 0.44)] == ["needs_prices"] * 2 + ["b"]


def test_equal_engines_that_are_never_relaunched_seldom_get_a_winner():
    draw, servers = random.Random(0), {name: {"runtime": "endpoint"} for name in "ab"}

    def rounds():
        launch = draw.gauss(1, 0.02)
        return bracketed(*(launch * draw.gauss(1, 0.005) for _ in range(4)))

    races = [race({"a": rounds(), "b": rounds()}, entrants=servers, shared_error=0.01) for _ in range(300)]
    assert sum(bool(summary.verdicts[0].winner) for summary in races) <= 25  # It was 140.
    assert judged(lead=[1.045] * 4, entrants=servers, shared_error=0.01) == "within_margin"


def test_a_cliff_of_errors_widens_the_interval_by_what_its_bracket_hides():
    def refusing_above(users, failing):
        return [[step(users, users * 10 * speed), step(failing, failed=80)] for speed in (1, 1.001, 0.999, 1)]

    (wide,) = race({"a": refusing_above(64, 70), "b": refusing_above(61, 64)}).verdicts
    (tight,) = race({"a": refusing_above(64, 65), "b": refusing_above(61, 62)}).verdicts
    assert (wide.interval[0] < 64 / 63 * 1.001 < wide.interval[1], tight.winner) == (True, "a")


def test_a_lead_where_nobody_saturated_is_only_a_lead_at_that_load():
    def curves(*speeds, top):
        return [[step(4, 400 * speed), step(16, top * speed)] for speed in speeds]

    prices = {name: {"price_per_hour": 2} for name in "ab"}
    summary = race({"a": curves(*AHEAD, top=1500), "b": curves(*LEVEL, top=410)}, slo={}, entrants=prices)
    assert [summary.verdicts[0].at, *(standing.at for standing in summary.standings)] == ["highest_load"] * 2 + ["peak"]
    assert "A million output tokens cost at most 0.285 on a and 1.36 on b." in summary.verdicts[0].sentence
    assert race({"a": curves(*AHEAD, top=410), "b": curves(*LEVEL, top=410)}, slo={}).verdicts[0].at == "peak"


def test_throughput_must_gain_five_percent_a_doubling():
    steps = [step(users, tokens) for users, tokens in [(1, 100), (2, 190), (4, 300), (16, 325)]]
    assert [is_saturated(steps[:count]) for count in (1, 2, 3, 4)] == [False, False, False, True]


def test_half_of_the_requests_in_a_queue_is_saturation_however_throughput_rose():
    def at(users, tokens, ttft_ms, **more):
        found = step(users, tokens, e2e_ms=ttft_ms + 1000, **more)
        found.ttft_ms, found.tpot_ms = Latency(mean=ttft_ms), Latency(mean=10)
        return found

    light = at(16, 1600, 20)
    assert [is_saturated([light, at(64, 3200, ttft_ms)]) for ttft_ms in (40, 1020)] == [False, True]
    assert is_saturated([at(64, 3200, 1020, server=ServerReadings(samples=9, waiting_mean=32))])


def test_a_closed_loop_alone_gives_no_bill():
    summary = race({"a": bracketed(1, 1)}, peak_requests_per_s=25)
    assert (summary.standings[0].replicas_needed, len(summary.answers[0].details)) == (None, 1)
    billed = [[*own, step(8, 800, kind="rate", role="bill")] for own in bracketed(1, 1)]
    assert race({"a": billed}, peak_requests_per_s=25).standings[0].replicas_needed == 4


def test_failing_at_the_lightest_load_that_was_tried_is_no_loss_if_a_lighter_one_could_win():
    def against(tokens_per_s):
        failing = [[step(64, tokens_per_s, 2.0)] for _ in range(2)]
        return race({"a": failing, "b": bracketed(1, 1)}, searched=False).verdicts[0]

    assert (against(5000).reason_code, against(800).winner) == ("brackets_overlap", "b")
