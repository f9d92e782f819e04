"""The page's "What if": its arithmetic, and that it never passes for the verdict."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from deadheat import open_run
from deadheat.engines.common.settings import SettingOutcome
from deadheat.reports import units
from deadheat.reports.render.pages import what_if
from deadheat.reports.store.money import TokenPrices
from deadheat.reports.store.readings import Threshold
from deadheat.reports.store.scores import AccuracyGap
from deadheat.reports.units import Load
from deadheat.reports.wording.conclude import conclude
from tests.doubles.budgeted import budgeted_race
from tests.doubles.pooled_recording import Reader, record_pooled
from tests.doubles.summaries import in_full, launch, race, step, summary

HOUR = 3600
TARGET = {"ttft_p95_ms": 100}


def at(entrant, load, rate, *, met, round=1, **changes):
    """A step that meets or misses TARGET."""
    return step(entrant, load, round, ttft=40 if met else 60, rate=rate, **changes)


def opened(show, run):
    page = show(run)
    expect(page.locator(".order")).not_to_be_empty()
    return page


def ask(page, slo, prices=()):
    """Fills the form in one go, as typing each field would take most of the test's time."""
    return page.locator(".what-if").evaluate(
        """(form, [slo, prices]) => {
            for (const input of form.querySelectorAll("input")) input.value = "";
            for (const [key, limit] of Object.entries(slo)) {
                const [metric, percentile] = key.split("_");
                form.querySelector(`[data-metric=${metric}] select`).value = percentile;
                form.querySelector(`[data-metric=${metric}] input`).value = limit;
            }
            prices.forEach((price, at) => (form.querySelectorAll(".price")[at].value = price));
            form.dispatchEvent(new Event("input"));
            return form.result;
        }""",
        [slo, list(prices)],
    )


def ranges(result):
    def per_second(per_hour):
        return per_hour and pytest.approx(per_hour / HOUR)

    return {
        row["name"]: (per_second(row.get("low")), per_second(row.get("high")), row["doubts"]) for row in result["rows"]
    }


def test_each_range_follows_from_the_steps(show):
    steps = [
        *(at("rising", 10, 100, met=True), at("rising", 20, 150, met=False)),
        *(at("falling", 10, 100, met=True), at("falling", 20, 90, met=False)),
        *(at("noisy", 5, 50, met=False), at("noisy", 10, 100, met=True), at("noisy", 20, 150, met=False)),
        at("unbounded", 10, 100, met=True),
        *(at("our-limit", 10, 100, met=True), at("our-limit", 20, 150, met=False)),
        at("never", 10, 100, met=False),
        *(at("few", 10, 100, met=True), at("few", 20, 150, met=False)),
        at("pooled", 100, 1000, met=True),
        at("pooled", 102, 970, met=True, round=2),
        at("pooled", 110, 1080, met=False, round=3),
        at("pooled", 112, 1100, met=False),
        at("disagree", 50, 500, met=True),
        at("disagree", 100, 1000, met=True),
        at("disagree", 98, 960, met=False, round=2),
        at("disagree", 110, 1080, met=False),
        *(at("uncounted", 10, 100, met=True), at("uncounted", 20, 150, met=False)),
        *(at("uncounted", 12, 900, met=True, role="scout"), at("uncounted", 13, 900, met=True, status="superseded")),
        at("uncounted", 14, 900, met=True, flags=["load_not_reached"]),
    ]
    run = in_full(summary(steps))
    slots = SettingOutcome(name="max_sequences", asked=None, sent="--slots 16", effective=16, status="default")
    next(each for each in run.launches if each.entrant == "our-limit").settings = [slots]
    next(each for each in run.steps if each.entrant == "few").thresholds["ttft_p95_ms"] = Threshold(ms=80, sure=False)
    assert ranges(ask(opened(show, run), TARGET)) == {
        "rising": (100, 150, []),
        "falling": (100, 200, []),
        "noisy": (100, 150, []),
        "unbounded": (100, None, ["lowerBound"]),
        "our-limit": (100, None, ["lowerBound"]),
        "never": (None, None, []),
        "few": (100, 150, ["fewRequests"]),
        "pooled": (970, 1100, []),
        "disagree": (500, 1080, ["launchesDisagree"]),
        "uncounted": (100, 150, []),
    }


def test_prices_change_the_order_and_the_overlaps(show):
    steps = [
        at(name, load, rate * load, met=load == 10)
        for name, rate in (("c", 5), ("a", 10), ("b", 9.5))
        for load in (10, 12)
    ]
    page = opened(show, in_full(summary(steps), price=3.6))
    found = ask(page, TARGET)
    assert (found["ranked"], found["overlaps"]) == (["a", "b", "c"], [["a", "b"]])
    expect(page.locator(".what-if tbody tr").first.locator("td")).to_have_text(
        ["a", "10 to 12 users", "8.33 to 10.0", "360k to 432k"]
    )
    found = ask(page, TARGET, [1, 3.6, 7.2])
    assert (found["ranked"], found["overlaps"]) == (["c", "a", "b"], [])


@pytest.mark.long
def test_a_race_with_a_budget_is_pooled_over_its_launches(show):
    run = budgeted_race()
    by_place = {(each.load.level, each.round): each.output_tokens_per_s for each in run.steps if each.entrant == "vllm"}
    found = ranges(ask(opened(show, run), {"ttft_p95_ms": 1000}))
    assert found["vllm"] == (by_place[96, 1], by_place[256, 4], [])


def test_the_runs_own_targets_give_its_own_figures_and_reset_gives_them_back(show):
    run = in_full(race())
    page = opened(show, run)
    first = page.locator(".what-if tbody tr").first
    cost, own = run.standings[0].cost_per_million_output_tokens, first.text_content()
    assert f"{units.quantity(cost.value)} {'–'.join(map(units.quantity, cost.interval))}" in own

    page.get_by_label("Price per GPU-hour").fill("5")
    expect(first).to_contain_text(units.quantity(2 * cost.value))
    page.get_by_label("TTFT target").fill("599")
    expect(first).to_contain_text("64 to 256 users")
    page.get_by_label("Price per GPU-hour").fill("0")
    expect(page.get_by_label("Price per GPU-hour")).to_have_attribute("aria-invalid", "true")
    expect(first).to_have_count(0)
    page.get_by_role("button", name="Reset").click()
    assert first.text_content() == own


def test_what_the_run_held_against_an_entrant_stays_on_the_page(show):
    steps = [at(name, load, 10 * load, met=load == 10) for name in "ab" for load in (10, 12, 40)]
    steps[1].flags, steps[5].flags = ["gpu_throttled"], ["stalled"]
    run = in_full(summary(steps, [launch("a"), launch("b"), launch("b", 2, status="failed")]))
    run.verdicts = [replace(run.verdicts[0], outcome="invalid", sentence="Any words at all.")]
    run.accuracy_gaps = [
        AccuracyGap(task="t", entrants=("a", "b"), questions=9, margin=0.1, worse="a", sentence="Less.")
    ]
    run.accuracy_gaps[0].interval = (-0.5, -0.3)
    page = opened(show, run)
    a, b = ask(page, TARGET)["rows"]
    assert (a["flags"], b["flags"]) == (["gpu_throttled"], []), "b's step at 40 was not used"
    # Beside the verdict, a lost accuracy. b lost a launch, and stalled in the step that the run itself used.
    assert (len(a["faults"]), len(b["faults"])) == (2, 3)
    expect(page.locator(".what-if .problem p")).to_have_text(["Any words at all.", "Less."])
    expect(page.locator(".what-if tbody tr").first).to_contain_text("gpu_throttled")
    assert what_if.objections(in_full(race()), run.workloads[0]) is None


@pytest.mark.parametrize(
    ("first", "second", "measure", "per_gpu"),
    [
        ({}, {"gpu_count": 2}, "gpus", [1, 2]),
        ({"gpu": "L4"}, {"gpu": "H100"}, None, [1, 1]),
        ({}, {"gpu": None, "gpu_count": None}, None, [1, None]),
        ({"gpu_count": None, "gpu_count_assumed": True}, {"gpu_count_assumed": True}, "server", [None, None]),
    ],
)
@pytest.mark.long
def test_only_like_cards_share_a_price_or_an_order_without_one(show, first, second, measure, per_gpu):
    run = in_full(race(loads=(1, 4), rounds=1), price=None)
    run.entrants = [replace(run.entrants[0], **first), replace(run.entrants[1], **second)]
    page = opened(show, run)
    found = ask(page, {"ttft_p95_ms": 500})
    assert (found["measure"], [row["gpus"] for row in found["rows"]]) == (measure, per_gpu)
    assert bool(found["ranked"]) == bool(measure)
    expect(page.locator(".price-of-all")).to_have_count(int(measure == "gpus"))
    assert ("GPU" in page.locator(".what-if").inner_text()) == any(per_gpu)
    priced = ask(page, {"ttft_p95_ms": 500}, [1, 3])
    assert (priced["measure"], [row["price"] for row in priced["rows"]]) == ("price", [1, 3 * (per_gpu[1] or 1)])


def money_race(demand=None, hosted=None):
    """Three entrants with random arrivals, of which the last is a hosted API."""
    steps = [
        replace(at(name, load, rate * load, met=load == 10, round=round), load=units.Load(rate=load))
        for name, rate in (("a", 100), ("b", 104), ("api", 50))
        for load in (10, 12)
        for round in (1, 2, 3)
    ]
    run = in_full(summary(steps), ttft_p95_ms=100)
    api = {"token_prices": TokenPrices(input=1, output=3), "price_per_hour": None, "gpu_count": None}
    run.entrants[2] = replace(run.entrants[2], **api)
    run.workloads[0].peak_requests_per_s, run.hosted_prices = demand, hosted or {}
    return conclude(replace(run, currency="USD", capacities=[], standings=[], verdicts=[], answers=[]))


def test_the_forms_bills_are_those_of_the_report(show):
    page = opened(show, money_race())
    for demand, prices in [(3, (2, 6)), (55, (0.5, 0.5)), (400, (0, 0.01))]:
        page.get_by_label("Peak requests").fill(str(demand))
        for key, price in zip(("input", "output"), prices, strict=True):
            page.get_by_label(f"Another API, {key}").fill(str(price))
        found = page.locator(".what-if").evaluate("form => form.result")
        run = money_race(demand, {"Another API": TokenPrices(input=prices[0], output=prices[1])})
        assert {bill["name"]: (bill["copies"], bill["monthly"], bill["headroom"]) for bill in found["bills"]} == {
            bill.entrant: pytest.approx((bill.replicas, bill.monthly, bill.headroom)) for bill in run.bills[:2]
        }
        assert bool(found["sameCost"]) == bool(run.bills[0].same_as)
        assert [
            tuple(map(api.get, ("monthly", "breakEven", "staysCheaperFrom", "reason"))) for api in found["hosted"]
        ] == [
            pytest.approx((h.monthly, h.break_even_requests_per_s, h.stays_cheaper_from_requests_per_s, h.reason_code))
            for h in run.hosted
        ]
        expect(page.locator(".bills")).to_contain_text(units.money(run.bills[0].monthly, "USD"))


@pytest.mark.long
def test_the_address_keeps_the_form(show, browser):
    page = opened(show, money_race())
    plain = page.url
    page.get_by_label("TTFT target").fill("")
    page.get_by_label("TPOT percentile").select_option("p50")
    page.get_by_label("Peak requests").fill("55")
    page.get_by_label("api, output", exact=True).fill("0")
    assert page.locator(".what-if").evaluate("form => form.result.ranked")[0] != "a"
    page.locator("nav a").last.click()

    sent = browser.new_page(offline=True)
    sent.goto(page.url.replace("?", "?price=<b>&"))
    expect(sent.locator(".order")).not_to_be_empty()
    values = "form => [[...form.elements].map((each) => each.value), form.result]"
    assert sent.locator(".what-if").evaluate(values) == page.locator(".what-if").evaluate(values)
    sent.get_by_role("button", name="Reset").click()
    assert sent.url.partition("#")[0] == plain


def test_embeddings_are_priced_and_billed_by_their_prompt_tokens(show, tmp_path):
    folder = record_pooled(tmp_path / "run", {"a": Reader(10)}, loads=[Load(rate=80), Load(rate=150)], rounds=1)
    page = opened(show, open_run(folder).summary)
    for name, value in {"e2e": "50", "demand": "200", "api-1-input": "0.1"}.items():
        page.locator(f"[name={name}]").evaluate("(input, value) => (input.value = value)", value)
    result = page.locator(".what-if").evaluate("(form) => (form.dispatchEvent(new Event('input')), form.result)")
    assert (result["bills"][0]["perS"], result["bills"][0]["copies"]) == (pytest.approx(80, rel=0.02), 3)
    assert result["hosted"][0]["monthly"] == pytest.approx(200 * 816 * 0.1 / 1e6 * HOUR * 730)
