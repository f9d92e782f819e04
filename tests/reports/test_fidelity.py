"""Fidelity, against models whose whole distributions are known."""

import json
import math
from statistics import fmean

import pytest

from deadheat.reports.accuracy.divergence import least_divergence, top_tokens
from deadheat.reports.accuracy.fidelity import find_fidelity
from deadheat.reports.accuracy.sheets import Question, Reply
from deadheat.reports.store.run import Task
from tests.doubles.predictor import likeliest, true_divergence

PLACES = [f"{passage}:{place}" for passage in range(10) for place in range(4)]
TASK = Task(name="fidelity", kind="fidelity", description="", margin=0, reference="exact")


def top(**chances):
    return top_tokens([(text, math.log(chance)) for text, chance in chances.items()])


def sheet(noise=0.0, change=lambda place, listed: listed, prompt_tokens=9):
    return [
        (
            Question(id=place, prompt=place, grader="compared", answers=[]),
            Reply(json.dumps(change(place, likeliest(place, noise))), prompt_tokens=prompt_tokens),
        )
        for place in PLACES
    ]


def against_exact(other):
    return list(find_fidelity(TASK, {"exact": {1: sheet()}, "other": {1: other}}))[1]


@pytest.mark.parametrize("noise", [0.05, 0.5, 3])
def test_the_bound_is_never_above_the_truth_and_is_near_it(noise):
    bounds = [least_divergence(top_tokens(likeliest(at)), top_tokens(likeliest(at, noise))) for at in PLACES]
    truths = [true_divergence(place, noise) for place in PLACES]
    assert all(bound <= truth + 1e-9 for bound, truth in zip(bounds, truths, strict=True))
    assert sum(bounds) > 0.7 * sum(truths)
    found = against_exact(sheet(noise))
    assert found.kl_interval[0] < found.kl_divergence == pytest.approx(fmean(bounds))
    assert found.same_top_token == fmean(likeliest(at)[0][0] == likeliest(at, noise)[0][0] for at in PLACES)


def test_lists_with_no_token_in_common_are_far_apart():
    assert least_divergence(top(a=0.9, b=0.05), top(c=0.9, d=0.01)) > 3


def test_an_end_token_that_one_engine_does_not_spell_is_no_difference():
    hidden = top_tokens([("", math.log(0.9)), ("a", math.log(0.05)), ("", math.log(0.01))])
    assert least_divergence(top(end=0.9, a=0.05, pad=0.01), hidden) == pytest.approx(0, abs=1e-9)


def test_a_top_token_with_no_text_differs_from_one_that_is_listed_beside_it():
    def ends_instead(place, listed):
        (text, chance), (_, second), *rest = listed
        return [("", chance), (text, second), *rest] if place in PLACES[:30] else listed

    assert against_exact(sheet(change=ends_instead)).same_top_token == 0.25


def test_a_place_where_one_token_overwrote_another_is_left_out():
    def overwritten(place, listed):
        return [(listed[0][0], listed[-1][1]), *listed[1:-1]] if place == PLACES[0] else listed

    found = against_exact(sheet(change=overwritten))
    assert (found.kl_divergence, found.positions) == (0, len(PLACES) - 1)


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ({"change": lambda _, listed: []}, "no_probabilities"),
        ({"change": lambda _, listed: [(text, value + 9) for text, value in listed]}, "no_probabilities"),
        ({"change": lambda _, top: [(top[0][0], 0), *((text, -9999) for text, _ in top[1:])]}, "no_probabilities"),
        ({"change": lambda _, listed: [(text.strip(), value) for text, value in listed]}, "spaces_dropped"),
        ({"prompt_tokens": None}, "not_counted"),
        ({"prompt_tokens": 10}, "other_tokens"),
    ],
)
def test_what_cannot_be_compared_gets_no_figure(flaw, reason):
    found = against_exact(sheet(**flaw))
    assert (found.reason_code, found.kl_divergence, found.same_top_token) == (reason, None, None)


def test_the_reference_is_held_against_its_own_first_round_and_must_have_answered():
    (itself,) = find_fidelity(TASK, {"exact": {1: sheet(), 2: sheet(0.5)}})
    assert itself.kl_divergence == against_exact(sheet(0.5)).kl_divergence
    (alone,) = find_fidelity(TASK, {"exact": {}, "other": {1: sheet()}})
    assert (alone.reason_code, alone.kl_divergence) == ("no_reference", None)
