"""What the first screen may claim, and what it must say beside that."""

import pytest

from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.store.money import TokenPrices
from deadheat.reports.store.summary import Latency
from tests.doubles.curves import at_least, bracketed, race

USUAL, FASTER = (1, 1.01, 0.99), (1.3, 1.31, 1.28)
PRICED = {name: {"price_per_hour": 2} for name in "ab"}
API = {"token_prices": TokenPrices(input=0.2, output=0.6), "gpu_count": None, "gpu_count_assumed": True}


def first_screen(rounds, entrants=PRICED, **terms):
    for step in (step for own in rounds.values() for steps in own for step in steps):
        step.tpot_ms = Latency(n=200, p50=step.load.level)
    summary = race(rounds, entrants=entrants, **terms)
    return glance(summary, workload_curves(summary)[0])


def test_a_lead_over_one_that_may_serve_more_is_only_an_upper_bound():
    found = first_screen({"a": bracketed(*FASTER), "b": at_least(*USUAL)})
    lead = found.figures[-1]
    assert (lead.value, lead.notes[-1], "at most 23%" in found.sentence) == ("≤ 23%", "95% sure: under 23%", True)
    exact, bound = (line.capacity for line in found.chart.lines)
    assert (exact.is_exact, exact.low < exact.y, bound.is_exact, bound.low < bound.y) == (True, True, False, False)


def test_a_race_with_no_verdict_has_no_capacity_in_its_chart():
    cached = bracketed(*FASTER, flags=["cached_prompts"], cached_share=0.5)
    found = first_screen({"a": cached, "b": bracketed(*USUAL)})
    assert (found.tone, [line.capacity for line in found.chart.lines]) == ("bad", [None, None])


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("flags", [[], ["gpu_throttled"]])
def test_a_disturbance_is_a_caution_even_if_it_spoils_no_verdict(names, flags):
    found = first_screen({name: bracketed(*USUAL, flags=flags) for name in names})
    assert ["throttled" in caution.text for caution in found.cautions] == [True] * len(names) * len(flags)


@pytest.mark.parametrize(("demand", "cautions"), [(1, [True]), (12, [])])
def test_a_rival_with_a_lower_bill_than_the_winners_is_a_caution(demand, cautions):
    rounds = {"a": bracketed(*FASTER, kind="rate"), "api": bracketed(*USUAL, kind="rate")}
    found = first_screen(rounds, PRICED | {"api": API}, peak_requests_per_s=demand)
    assert found.sentence.startswith("a is")
    assert ["315" in caution.text and "1,460" in caution.text for caution in found.cautions] == cautions


def test_nothing_is_a_hundred_percent_cheaper():
    found = first_screen({"a": bracketed(1000, 1010, 990), "b": bracketed(*USUAL)})
    assert found.figures[-1].value == "99.9%"


def test_an_entrant_keeps_its_colour_where_the_chart_leaves_another_out():
    found = first_screen({name: bracketed(*USUAL) for name in ("api", "a", "b")}, {"api": API})
    assert {line.entrant: line.lane for line in found.chart.lines} == {"a": 1, "b": 2}
