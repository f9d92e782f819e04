"""One launch's capacity and cost, and the landmarks on its curve."""

import pytest

from deadheat.engines.common.settings import SettingOutcome
from deadheat.reports.steps.bracket import curve, guide_of
from deadheat.reports.store.run import Launch
from deadheat.reports.verdict import landmarks
from deadheat.reports.verdict.capacity import closed_by_us, find_capacity, find_peak
from tests.doubles.curves import bracketed, entrant, race, step, workload


def capacity(*steps, find=find_capacity, launch=None, guide=(), **fields):
    launch = Launch(id="a", entrant="a", round=1, **launch or {})
    return find(curve(steps), workload(**fields), entrant(price_per_hour=3.6), launch, *guide)


def test_capacity_is_interpolated_and_priced():
    found = capacity(step(4, 300), *bracketed(1)[0], step(64, 1500, 4))
    assert (found.bound, found.bracket, found.load) == ("bracketed", (16, 24), {"concurrency": 20})
    assert (found.tokens_per_hour, found.requests_per_s, found.goodput_per_s) == pytest.approx((3.6e6, 10, 9))
    assert found.cost_per_million_output_tokens == pytest.approx(1)
    assert found.cost_per_million_total_tokens == pytest.approx(0.25)
    assert found.cost_per_thousand_good_requests == pytest.approx(1 / 9)


@pytest.mark.parametrize(
    ("steps", "bound", "load"),
    [
        ([step(4), step(16)], "at_least", 16),
        ([step(1, strain=1.1), step(4, strain=2)], "none", None),
        ([step(4, sure=False), step(16, strain=2)], "unknown", None),
        ([step(4), step(16, strain=2, sure=False)], "unknown", None),
        ([], "unknown", None),
        ([step(4), step(16, 2000, failed=2)], "at_least", 16),
        ([step(4), step(16, 2000, 2, failed=3)], "bracketed", 4),
        ([step(4, kind="rate"), step(5, 2000, kind="rate", backlog_grew=True)], "bracketed", 4),
        ([step(1, strain=2), step(4), step(16, strain=2)], "bracketed", 10),
        ([step(4), step(16), step(16, strain=2, role="search")], "bracketed", 10),
        ([step(4), step(16, status="partial"), step(64, flags=["load_not_reached"])], "at_least", 4),
    ],
)
def test_each_bound(steps, bound, load):
    found = capacity(*steps)
    assert (found.bound, found.load and next(iter(found.load.values()))) == (bound, load)
    assert (found.cost_per_million_output_tokens is None) == (load is None)


@pytest.mark.parametrize(
    ("asked", "slots", "bound"), [(None, 16, "at_least"), (16, 16, "bracketed"), (None, 24, "bracketed")]
)
def test_slots_that_we_chose_do_not_close_a_bracket(asked, slots, bound):
    outcome = SettingOutcome(name="max_sequences", asked=asked, sent="-np", effective=slots, status="confirmed")
    assert capacity(*bracketed(1)[0], launch={"settings": [outcome]}).bound == bound


@pytest.mark.parametrize(("batch", "is_ours"), [(1, False), (32, True)])
def test_each_input_of_a_batch_takes_a_slot(batch, is_ours):
    outcome = SettingOutcome(name="max_sequences", asked=None, sent="-np", effective=256, status="confirmed")
    launch = Launch(id="a", entrant="a", round=1, settings=[outcome])
    assert bool(closed_by_us(step(16), workload(batch=batch), launch)) == is_ours


@pytest.mark.parametrize(("ours", "bound"), [(16, "at_least"), (64, "bracketed")])
def test_nor_does_an_admission_limit_that_we_chose(ours, bound):
    launch = {"facts": {"admission_limit": 16}}
    assert capacity(step(16), step(24, failed=50), launch=launch, max_concurrency=ours).bound == bound


def test_a_lower_load_that_is_cheaper_is_used_and_named():
    summary = race({"a": [[step(8, 1200), *own] for own in bracketed(1, 1)]})
    found = summary.capacities[0]
    assert (found.load, found.priced_at) == ({"concurrency": 20}, {"concurrency": 8})
    assert (found.tokens_per_hour, summary.standings[0].load.value) == (1200 * 3600, pytest.approx(8))
    assert summary.answers[0].details == [
        "In 2 of 2 rounds a was cheaper below its capacity, so its figures are from there (8 users)."
    ]
    assert capacity(step(8, 1005), *bracketed(1)[0]).priced_at == {"concurrency": 20}


def test_without_targets_the_peak_is_the_best_step_with_few_errors():
    found = capacity(step(4, 500), step(16, 900), step(32, 800), step(64, 2000, failed=9), find=find_peak)
    assert (found.bound, found.load) == ("peak", {"concurrency": 16})
    assert capacity(step(4, failed=80), find=find_peak).bound == "none"
    assert capacity(step(4, flags=["short_window"]), find=find_peak).bound == "unknown"
    assert capacity(step(4, kind="rate"), find=find_peak).bound == "at_least"


@pytest.mark.parametrize(
    ("strain", "bound", "load"),
    [(1.0, "bracketed", 20), (0.95, "bracketed", 20.95), (1.05, "bracketed", 19.13), (0.8, "at_least", 20)],
)
def test_one_step_near_the_target_is_slid_onto_it_along_an_earlier_launchs_slope(strain, bound, load):
    found = capacity(step(20, 1000, strain), guide=[guide_of(bracketed(7))])
    assert (found.bound, found.load.level) == (bound, pytest.approx(load, abs=0.01))
    assert found.tokens_per_hour == pytest.approx(3.6e6 * (load / 20) ** 0.495, rel=1e-3)


def test_goodput_at_a_target_is_its_percentile_even_from_a_step_in_which_every_request_just_missed():
    just_missed = step(20, 1000, 1.01)
    just_missed.targets.good_share = 0.0
    found = capacity(just_missed, guide=[guide_of(bracketed(1))], slo={"tpot_p50_ms": 100})
    assert found.goodput_per_s == pytest.approx(found.requests_per_s / 2)


def test_a_slide_never_goes_below_one_user():
    assert capacity(step(1, strain=1.05), guide=[guide_of(bracketed(1))]).bound == "none"


def test_a_rate_is_read_from_what_was_served_and_scouts_are_on_no_curve():
    rates = [
        step(rate, 100 * served, strain, kind="rate", served_per_s=served)
        for rate, served, strain in [(10, 9, 0.5), (11, 10, 1.5)]
    ]
    found = capacity(step(64, 5000, role="scout"), *rates, step(99, 9000, kind="rate", role="bill"))
    assert (found.load, found.tokens_per_hour) == ({"rate": 9.5}, pytest.approx(950 * 3600))
    with pytest.raises(TypeError):
        capacity(step(64), *rates)


def test_the_knee_the_first_queue_and_the_sustained_rate():
    rows = [(1, 100, 50, 1000), (4, 380, 55, 1050), (16, 1000, 120, 1600), (64, 1100, 4000, 5800)]
    steps = [step(load, tokens, ttft_ms=ttft, e2e_ms=e2e) for load, tokens, ttft, e2e in rows]
    assert (landmarks.knee(steps), landmarks.knee(steps[:3])) == (16, None)
    assert (landmarks.queues_from(steps), landmarks.queues_from(steps[:3])) == (64, None)
    rates = [step(rate, 100 * rate, kind="rate", ttft_ms=50, backlog_grew=rate > 8) for rate in (4, 8, 16)]
    assert (landmarks.sustained(rates), landmarks.queues_from(rates)) == (8, 16)
    assert (landmarks.in_most_rounds([16, None, 32]), landmarks.in_most_rounds([16, None])) == (16, None)
