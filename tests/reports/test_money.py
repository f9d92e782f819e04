"""Bills and break-evens, against arithmetic. A hand-written step's requests have 300 prompt and 100 output tokens."""

import math
import random

import pytest

import deadheat
from deadheat.loadgen.common.lengths import Lengths
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.store.money import TokenPrices
from deadheat.reports.store.summary import Check
from deadheat.reports.wording.money import NO_RANGE, of_hosted
from tests.doubles.curves import at_least, bracketed, never, race, step
from tests.doubles.engine_model import Model
from tests.doubles.model_recording import Shape, record_race

MONTH_S = 730 * 3600
ACME = TokenPrices(input=2, output=6, cached_input=0.5)
A_REQUEST = (300 * 2 + 100 * 6) / 1e6
HOSTED = {"token_prices": ACME, "gpu_count": None, "gpu_count_assumed": True, "runtime": "endpoint"}


def serving(per_s, rounds=3, **more):
    """So many requests a second pass at random arrivals, and a few more fail."""
    passing = {"load": per_s, "tokens_per_s": 100 * per_s, "strain": 1.0, "kind": "rate"}
    return [
        [step(**passing, **more), step(1.01 * per_s, 100 * per_s, 2, kind="rate", failed=50, **more)]
        for _ in range(rounds)
    ]


def priced(price, **more):
    return {"price_per_hour": price} | more


@pytest.mark.parametrize(("demand", "copies"), [(0.001, 1), (10, 1), (10.1, 2), (25, 3)])
def test_a_bill_is_for_whole_copies_of_all_its_replicas(demand, copies):
    summary = race({"a": serving(10)}, entrants={"a": priced(8, gpu_count=4, replicas=2)}, peak_requests_per_s=demand)
    (bill,), (standing,) = summary.bills, summary.standings
    assert (bill.requests_per_s, bill.replicas, bill.gpus, bill.monthly) == (
        demand,
        2 * copies,
        4 * copies,
        5840 * copies,
    )
    assert bill.headroom == pytest.approx(10 * copies / demand - 1, abs=1e-9)
    assert not (bill.is_estimate or bill.is_at_most)
    assert (standing.replicas_needed, standing.gpus_needed, standing.monthly_bill) == (
        bill.replicas,
        bill.gpus,
        bill.monthly,
    )


def test_a_count_that_the_interval_could_change_has_a_range():
    def of(demand):
        return race({"a": serving(10)}, peak_requests_per_s=demand, shared_error=0.005).bills[0].replicas_range

    assert (of(25), of(29.9)) == (None, (3, 4))


@pytest.mark.parametrize(("rounds", "is_sure"), [((8, 8.01, 8), True), ((8, 12), False), ((8,), False)])
def test_rounds_that_give_no_interval_prove_nothing_of_a_bill_or_an_api(rounds, is_sure):
    """A copy would pay for itself at 10.4 requests a second."""
    terms = {"entrants": {"a": priced(45)}, "hosted": {"acme": ACME}, "peak_requests_per_s": 29}
    summary = race({"a": [serving(per_s, 1)[0] for per_s in rounds]}, **terms)
    assert summary.hosted[0].reason_code == ("always_cheaper" if is_sure else "cheaper_so_far")
    bill = glance(summary, workload_curves(summary)[0]).figures[-1]
    assert (NO_RANGE not in bill.notes[0]) == is_sure


def test_a_bill_needs_neither_a_price_nor_a_gpu_count():
    (bill,) = race({"a": serving(10)}, entrants={"a": {"gpu_count": None}}, peak_requests_per_s=25).bills
    assert (bill.replicas, bill.gpus, bill.monthly) == (3, None, None)


def test_a_conversations_turns_are_each_a_request():
    summary = race({"a": serving(10, served_per_s=2.5)}, peak_requests_per_s=25)
    assert (summary.supplies[0].turns, summary.bills[0].replicas) == (4, 3)


def test_only_the_same_hardware_at_the_same_price_costs_the_same():
    rounds = {name: serving(per_s) for name, per_s in {"a": 10, "b": 12, "dearer": 10, "faster": 13}.items()}
    rounds["bounded"] = [[step(10, kind="rate")] for _ in range(3)]
    prices = {name: priced(3 if name == "dearer" else 2) for name in rounds}
    bills = race(rounds, entrants=prices, peak_requests_per_s=25).bills
    assert {bill.entrant: bill.same_as for bill in bills if bill.same_as} == {"a": ["b"], "b": ["a"]}
    assert [bill.entrant for bill in bills if bill.is_at_most] == ["bounded"]


@pytest.mark.parametrize(
    ("rounds", "terms", "reason"),
    [
        (bracketed(1, 1), {}, "no_random_arrivals"),
        (serving(10), {"traffic": {"arrival": "constant"}}, "no_random_arrivals"),
        (bracketed(1, 1), {"status": "interrupted"}, "race_not_ended"),
        (never(2), {}, "never_met"),
        ([[*own, step(8, 800, 2, kind="rate", role="bill")] for own in bracketed(1, 1)], {}, "no_rate_met"),
        ([[], []], {}, "finished_no_round"),
    ],
)
def test_no_bill_has_a_reason(rounds, terms, reason):
    summary = race({"a": rounds}, peak_requests_per_s=25, **terms)
    assert (summary.bills, summary.supplies[0].reason_code) == ([], reason)


def test_with_no_targets_the_peak_is_an_estimate():
    (bill,) = race({"a": [[step(8, 500), step(16, 1000)]]}, slo={}, searched=False, peak_requests_per_s=25).bills
    assert (bill.replicas, bill.is_estimate, bill.is_at_most) == (3, True, True)


def test_an_invalid_verdict_keeps_its_bills_out_of_every_comparison():
    unequal = Check(name="same_work", workload="chat", passed=False, message="", entrants=["a", "b"])
    terms = {"entrants": {"a": priced(2), "b": priced(2)}, "hosted": {"acme": ACME}, "peak_requests_per_s": 25}
    summary = race({"a": serving(10), "b": serving(10)}, checks=[unequal], **terms)
    assert [supply.reason_code for supply in summary.supplies] == ["unequal_work"] * 2
    assert ([bill.same_as for bill in summary.bills], summary.hosted[0].reason_code) == ([[], []], "no_rival")


@pytest.mark.parametrize(
    ("prices", "cached", "each"),
    [(ACME, None, 1200), (ACME, 0.5, 150 * 2 + 150 * 0.5 + 600), (TokenPrices(input=2, output=6), 0.5, 1200)],
)
def test_a_hosted_bill_follows_the_servers_counts(prices, cached, each):
    rounds = serving(10, cached_share=cached, prompt_tokens_sent=1)
    (found,) = race({"a": rounds}, hosted={"acme": prices}, peak_requests_per_s=20).hosted
    assert found.monthly == pytest.approx(20 * MONTH_S * each / 1e6)


def test_the_break_even_is_where_a_search_over_demands_finds_it():
    draw, rate, seen = random.Random(0), A_REQUEST * MONTH_S, set()
    for _ in range(30):
        copies = {name: (draw.uniform(2, 12), draw.uniform(10, 50)) for name in "ab"}
        rounds = {name: serving(per_s, 2) for name, (per_s, _) in copies.items()}
        entrants = {name: priced(price) for name, (_, price) in copies.items()}
        (found,) = race(rounds, entrants=entrants, hosted={"acme": ACME}).hosted

        def is_cheaper(demand, per_s, price):
            return math.ceil(demand / per_s) * price * 730 < demand * rate

        demands = [hundredths / 100 for hundredths in range(1, 3000)]
        least = next((d for d in demands if any(is_cheaper(d, *copy) for copy in copies.values())), None)
        assert found.break_even_requests_per_s == (least and pytest.approx(least, abs=0.01))
        if least and found.stays_cheaper_from_requests_per_s < 29:
            last = max(d for d in demands if not is_cheaper(d, *copies[found.break_even_entrant]))
            assert found.stays_cheaper_from_requests_per_s == pytest.approx(last, abs=0.01)
        seen.add(found.reason_code or found.stays_cheaper_from_requests_per_s > least)
    assert seen == {"always_cheaper", True, False}


def test_a_lower_bound_never_proves_an_api_cheaper_at_any_demand():
    summary = race({"a": [[step(10, kind="rate")]]}, entrants={"a": priced(100)}, hosted={"acme": ACME})
    assert (summary.hosted[0].break_even_requests_per_s, summary.hosted[0].reason_code) == (None, "cheaper_so_far")


@pytest.mark.parametrize("has_price", [True, False])
def test_only_an_entrant_with_no_price_is_asked_for_one(has_price):
    rounds = {name: [[step(10, kind="rate")]] for name in ("a", "other")}
    entrants = {"a": priced(100)} | ({"other": priced(100)} if has_price else {})
    summary = race(rounds, entrants=entrants, hosted={"acme": ACME})
    assert ("other a price" in of_hosted(summary.hosted[0], summary)) != has_price


def test_an_entrant_with_no_price_might_cost_less_than_the_api():
    rounds = {"dear": serving(10), "unpriced": serving(10)}
    (found,) = race(rounds, entrants={"dear": priced(1000)}, hosted={"acme": ACME}).hosted
    assert found.reason_code == "cheaper_so_far"


@pytest.mark.parametrize("searched", [True, False])
@pytest.mark.parametrize(("price", "winner"), [(21.6, "own"), (86.4, "api")])
def test_an_entrant_that_is_an_api_is_ranked_by_its_token_prices_at_any_speed(price, winner, searched):
    for speed in (0.1, 10):
        rounds = {"own": serving(10), "api": at_least(speed, speed, speed)}
        summary = race(
            rounds, entrants={"own": priced(price), "api": HOSTED}, peak_requests_per_s=25, searched=searched
        )
        (verdict,) = summary.verdicts
        assert (verdict.winner, verdict.lead_is_at_least) == (winner, False)
        assert verdict.ratio == (pytest.approx(price / 3.6 / 12) if searched else None)
        assert summary.standings[1].cost_per_million_output_tokens.value == pytest.approx(A_REQUEST / 100 * 1e6)
        bill = summary.bills[1]
        assert (bill.replicas, bill.gpus, bill.monthly) == (None, None, pytest.approx(25 * MONTH_S * A_REQUEST))


def test_an_api_must_meet_the_targets_and_its_rival_have_a_price():
    slow = race(
        {"own": serving(10), "api": never(3)}, entrants={"own": priced(999), "api": HOSTED}, peak_requests_per_s=1
    )
    assert (slow.verdicts[0].winner, [bill.entrant for bill in slow.bills]) == ("own", ["own"])
    unpriced = race({"a": serving(10), "b": serving(20), "api": at_least(9, 9, 9)}, entrants={"api": HOSTED})
    assert [v.winner or v.reason_code for v in unpriced.verdicts] == ["b", "needs_prices", "needs_prices"]


def test_a_closed_loop_is_billed_by_its_timing_model(tmp_path):
    engine = Model(iteration_s=0.02, decode_s=0.002, prefill_s=0.0005)
    shape = Shape(Lengths.between(200, 200), Lengths.between(64, 64), (1, 4, 8, 16), seconds=30)
    folder = record_race(tmp_path, {"a": engine}, {"chat": shape}, slo={"tpot_p50_ms": 60}, prices={"a": 2})
    summary = deadheat.open_run(folder, demand=100).summary
    (supply,), (bill,), (standing,) = summary.supplies, summary.bills, summary.standings
    assert (supply.basis, bill.is_estimate, standing.bill_is_estimate) == ("timing_model", True, True)
    assert supply.requests_per_s < 0.99 * standing.requests_per_s.value, "bursts cost capacity"
    low, high = supply.interval
    assert bill.replicas_range == (math.ceil(100 / high), math.ceil(100 / low))
    assert bill.replicas_range[0] < bill.replicas == math.ceil(100 / supply.requests_per_s) < bill.replicas_range[1]

    loose = deadheat.open_run(folder, demand=100, slo={"tpot_p50_ms": 5000}).summary
    seen = max(each.output_tokens_per_s / 64 for each in loose.steps)
    assert (loose.supplies[0].requests_per_s, loose.bills[0].is_at_most) == (pytest.approx(seen), True)
