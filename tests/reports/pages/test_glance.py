"""What the first screen may claim, and what it must say beside that."""

import pytest

from deadheat.reports.render.pages import notebook
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.store.money import Bill, TokenPrices
from deadheat.reports.store.summary import Latency
from deadheat.reports.wording.money import of_lower_bill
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


def test_an_undecided_leader_that_may_serve_more_has_no_upper_end_to_its_lead():
    lead = first_screen({"a": at_least(1.1, 0.98, 1.04), "b": bracketed(*USUAL)}).figures[-1]
    assert ("undecided" in lead.label, lead.value[0], " to " in lead.notes[-1]) == (True, "≥", False)


@pytest.mark.parametrize(
    ("leader", "other", "end"), [(at_least, bracketed, "over 29%"), (bracketed, at_least, "under 31%")]
)
def test_the_sentence_gives_the_one_end_that_a_bound_has(leader, other, end):
    summary = race({"a": leader(*FASTER), "b": other(*USUAL)}, entrants=PRICED)
    assert f"(95% sure that it is {end}, 3 rounds)" in summary.answers[0].sentence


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


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        ({}, {}, ["has"]),
        ({"is_at_most": True}, {}, ["may have"]),
        ({"replicas_range": (1, 2)}, {}, ["may have"]),
        ({}, {"is_estimate": True}, ["may have"]),
        ({}, {"requests_per_s": 1}, []),
    ],
)
def test_a_lower_bill_is_for_the_same_demand_and_no_surer_than_both_bills(ours, theirs, said):
    summary = race({"a": bracketed(*FASTER, kind="rate"), "b": bracketed(*USUAL, kind="rate")}, entrants=PRICED)
    bill = {"workload": summary.workloads[0].name, "requests_per_s": 20, "replicas": 2}
    summary.bills = [Bill(entrant="a", monthly=200, **bill | ours), Bill(entrant="b", monthly=100, **bill | theirs)]
    found = of_lower_bill(summary, summary.workloads[0], "a")
    assert [text.partition(", b ")[2].partition(" the lower")[0] for text in found] == said


def test_a_notebook_has_the_cautions_that_the_answers_sentence_lacks():
    summary = race({name: bracketed(*USUAL, flags=["gpu_throttled"]) for name in "ab"}, entrants=PRICED)
    assert notebook.render(summary).count("<p>Warning: The figures may be off") == 2


def test_nothing_is_a_hundred_percent_cheaper():
    found = first_screen({"a": bracketed(1000, 1010, 990), "b": bracketed(*USUAL)})
    assert found.figures[-1].value == "99.9%"


def test_an_entrant_keeps_its_colour_where_the_chart_leaves_another_out():
    found = first_screen({name: bracketed(*USUAL) for name in ("api", "a", "b")}, {"api": API})
    assert {line.entrant: line.lane for line in found.chart.lines} == {"a": 1, "b": 2}
