"""The answer at a glance: on the page, in a real browser, and as a card."""

import struct
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import deadheat
from deadheat.loadgen.common.lengths import Lengths
from deadheat.reports.render.export import export
from deadheat.reports.render.pages import card
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.store.scores import AccuracyScore, Truncation
from deadheat.reports.store.verdicts import Estimate, Standing, Verdict
from deadheat.reports.wording.headline import margin_of
from deadheat.reports.yardsticks import TEXT
from tests.doubles.engine_model import Model
from tests.doubles.model_recording import Shape, record_race, slower
from tests.doubles.summaries import HOSTILE, hostile, in_full, race

ENGINE = Model(iteration_s=0.02, decode_s=0.002, prefill_s=0.0005)
SHAPE = Shape(Lengths.between(200, 200), Lengths.between(64, 64), (1, 4, 8, 16))
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


def raced(path, models, **terms):
    terms = {"slo": {"tpot_p50_ms": 50}, "rounds": 3, "spread": 0.01, "prices": dict.fromkeys(models, 2.0)} | terms
    return deadheat.open_run(record_race(path, models, {"chat": SHAPE}, **terms)).summary


def at_a_glance(summary):
    return glance(summary, workload_curves(summary)[0])


@pytest.fixture(scope="module")
def won(tmp_path_factory):
    return replace(
        raced(tmp_path_factory.mktemp("won"), {"slow": slower(ENGINE, 1.2), "quick": ENGINE}), currency="USD"
    )


@pytest.fixture(scope="module")
def crowded():
    """Eight long names, and more cautions than there is room for."""
    summary = in_full(race([f"engine-with-a-long-name-{n}" for n in range(8)], (1, 4), rounds=2))
    summary.answers[0].cautions = [f"Caution {n} is long. " * 20 for n in range(5)]
    return summary


@pytest.mark.parametrize("which", ["won", "crowded"])
def test_the_sentence_the_figures_and_the_chart_are_on_a_laptops_first_screen(show, request, which):
    page = show(request.getfixturevalue(which), viewport=LAPTOP, java_script_enabled=False)
    parts = page.locator("h1, .headline, .key-figure, .cost-chart svg:visible").all()
    assert len(parts) == 6
    for box in (part.bounding_box() for part in [*parts, *page.locator(".cautions").all()]):
        assert box["x"] + box["width"] <= 1280
        assert box["y"] + box["height"] <= 800
    assert parts[-1].bounding_box()["width"] > 800
    assert parts[-1].locator(".mark").count() >= 8


@pytest.mark.parametrize("which", ["won", "crowded"])
def test_on_a_phone_the_sentence_and_figures_come_first_and_nothing_runs_off_the_side(show, request, which):
    page = show(request.getfixturevalue(which), viewport=PHONE)
    selectors = (".headline", ".key-figures", ".terms", ".cost-chart svg:visible")
    tops = [page.locator(selector).bounding_box()["y"] for selector in selectors]
    assert tops == sorted(tops)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_figures_are_the_leaders_and_the_chart_has_them_at_the_target(won):
    found = at_a_glance(won)
    slow, quick = (standing.cost_per_million_output_tokens for standing in won.standings)
    saving = 1 - quick.value / slow.value
    assert [figure.value for figure in found.figures[::2]] == [f"${quick.value:.2f}", f"{saving:.0%}"]
    assert found.sentence.startswith(f"quick is {saving:.0%} cheaper")
    dot = found.chart.lines[1].capacity
    assert (dot.y, dot.low, dot.high) == pytest.approx((quick.value, *quick.interval))
    assert (dot.x, found.chart.target) == pytest.approx((20, 20), rel=0.03)
    assert [each.meets_targets for each in found.chart.lines[1].dots][-2:] == [True, False]


@pytest.mark.parametrize(
    ("metric", "ratio", "prices", "share", "is_saving"),
    [
        (TEXT.cost, 0.8, (1, 2), 0.2, True),
        (TEXT.cost, 1.25, (1, 2), 0.2, True),
        ("tokens_per_hour", 1.25, (2, 2), 0.2, True),
        ("tokens_per_hour", 0.8, (2, 2), 0.2, True),
        ("tokens_per_hour", 0.8, (None, None), 0.25, False),
        ("tokens_per_hour", 1.25, (4, 2), 0.25, False),  # A third entrant has no price, so tokens are compared.
    ],
)
def test_a_quarter_more_tokens_is_a_fifth_cheaper_at_the_same_price_alone(metric, ratio, prices, share, is_saving):
    verdict = Verdict(workload="w", metric=metric, at="capacity", entrants=("a", "b"), outcome="undecided", ratio=ratio)
    verdict.interval = (ratio / 1.1, ratio * 1.1)
    standings = {}
    for name, tokens, price in zip("ab", (ratio, 1), prices, strict=True):
        standings[name] = Standing(entrant=name, workload="w", at="capacity", bound="bracketed", rounds=2)
        standings[name].tokens_per_hour = Estimate(tokens)
        standings[name].cost_per_million_output_tokens = price and Estimate(price / tokens)
    found = margin_of(verdict, standings)
    assert found.interval[0] < found.share == pytest.approx(share)
    assert (found.share < found.interval[1], found.is_saving) == (True, is_saving)


def test_a_figure_that_is_only_a_bound_has_only_the_end_of_its_interval_that_holds(won):
    bounded = replace(won, standings=[replace(standing, bound="at_least") for standing in won.standings])
    low, high = won.standings[1].cost_per_million_output_tokens.interval
    sure = at_a_glance(bounded).figures[0].notes[-1]
    assert (f"${low:.2f}" in sure, f"${high:.2f}" in sure) == (False, True)


def test_an_entrant_that_cuts_prompts_or_fails_its_questions_is_flagged_on_the_first_screen(won):
    cut = Truncation(entrant="quick", task="long", outcome="cuts", sentence="It cuts.")
    failed = AccuracyScore(entrant="quick", task="quiz", score=0.5, requests=10, failed=5)
    found = at_a_glance(replace(won, truncation=[cut], accuracy=[failed]))
    assert [(each.tone, each.anchor) for each in found.cautions[:2]] == [("bad", "accuracy")] * 2


def test_another_workload_with_the_same_leader_and_no_winner_is_flagged(won):
    answer = replace(won.answers[0], workload="long", headline="It could be chance.")
    verdict = replace(won.verdicts[0], workload="long", outcome="undecided", winner=None)
    found = at_a_glance(replace(won, answers=[*won.answers, answer], verdicts=[*won.verdicts, verdict]))
    assert sum(answer.headline in each.text for each in found.cautions) == 1


def test_a_lead_that_could_be_chance_says_how_many_rounds_would_settle_it(won):
    close = replace(won.verdicts[0], outcome="undecided", winner=None, reason_code="within_noise", rounds_needed=17)
    assert "17 rounds" in at_a_glance(replace(won, verdicts=[close])).terms


def test_traffic_with_no_description_gets_no_empty_label(won):
    assert "Traffic" not in at_a_glance(replace(won, workloads=[replace(won.workloads[0], description="")])).terms


def test_an_invalid_verdict_has_no_large_figure_to_quote(won):
    invalid = replace(won, verdicts=[replace(won.verdicts[0], outcome="invalid", winner=None)])
    found = at_a_glance(invalid)
    assert found.tone == "bad"
    assert not any(character.isdigit() for figure in found.figures for character in figure.value)


def test_one_server_leads_with_its_users_and_requests(tmp_path):
    summary = raced(tmp_path, {"only": ENGINE})
    (standing,), found = summary.standings, at_a_glance(summary)
    assert [figure.unit for figure in found.figures[:2]] == ["users", "requests/s"]
    assert float(found.figures[0].value) == pytest.approx(standing.load.value, abs=0.1)
    assert standing.tpot_ms == pytest.approx(50, rel=0.03)


def test_the_card_is_a_picture_in_which_users_text_stays_text(tmp_path, won):
    for summary in (won, hostile()):
        export(summary, path := tmp_path / "card.svg")
        root = ElementTree.parse(path).getroot()
        assert (root.get("width"), root.get("height")) == ("1200", "675")
        assert {each.tag.partition("}")[2] for each in root.iter()} <= {
            "svg",
            "title",
            "rect",
            "text",
            "tspan",
            "g",
            "path",
        }
    assert HOSTILE[:8] in "".join(root.itertext())


def test_no_text_of_the_card_runs_off_it_or_into_its_chart(browser, won, crowded):
    page = browser.new_page(viewport={"width": 1300, "height": 700})
    for summary in (won, crowded):
        page.set_content(f'<body style="margin: 0">{card.render(summary)}')
        boxes = page.eval_on_selector_all("text", "all => all.map(each => each.getBoundingClientRect().toJSON())")
        assert all(box["left"] >= 0 and box["right"] <= 1200 and box["bottom"] <= 675 for box in boxes)
        figures = page.eval_on_selector_all("g[transform^='translate(40 ']", "all => all.map(g => g.getBBox().width)")
        assert max(figures) <= 380
    page.close()


def test_the_page_saves_the_card_as_a_png(show, won):
    page = show(won)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as PNG").click()
    png = download.value.path().read_bytes()
    assert (png[1:4], struct.unpack(">II", png[16:24])) == (b"PNG", (2400, 1350))
    assert len(png) > 50_000
