"""The HTML report, in a real browser."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.doubles.studies import studied, sweep
from tests.doubles.summaries import HOSTILE, hostile, in_full, race, refused_step, step, summary

CHARTS = ":is(#curves, #why) .plot"


def seen(plot):
    """A chart is drawn once it is near the screen."""
    plot.scroll_into_view_if_needed()
    plot.locator(".main-svg").first.wait_for()
    return plot


def drawn(plot, field="y"):
    return seen(plot).evaluate("(plot, field) => plot.data.map(trace => trace[field])", field)


def unfold(page):
    page.eval_on_selector_all("details:not(figure details)", "all => all.forEach(fold => fold.open = true)")
    return page


def figure(page, title):
    return page.locator("figure", has=page.locator("figcaption", has_text=title))


def test_every_chart_is_drawn_and_fits_a_phone(show):
    run = in_full(race([f"engine-with-a-long-name-{n}" for n in range(8)], (1, 4), rounds=2))
    page = show(run, viewport={"width": 360, "height": 740}, color_scheme="dark")
    titles = ["The answer", "What if", "The curves", "Why", "Was it fair?", "Run it again"]
    expect(page.locator("h2")).to_have_text(titles)
    expect(page.locator("nav a")).to_have_text(titles[1:])

    expect(page.locator(f"{CHARTS}:visible")).to_have_count(2)
    expect(unfold(page).locator(f"{CHARTS}:visible")).to_have_count(16)
    for plot in page.locator(CHARTS).all():
        assert seen(plot).locator(".point").count() >= 16
    lines = page.eval_on_selector_all(CHARTS, "all => all.map(p => p.data.flatMap(trace => trace.line?.color ?? []))")
    assert len(set(lines[0])) == 8
    assert [line for line in lines if line] == [lines[0]] * 14
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hockey_stick_is_one_line_through_every_load(show):
    waits = {16: 50, 60: 60, 70: 900, 256: 5000}
    steps = [step("a", load, ttft=ms, role="search" if load in (60, 70) else "listed") for load, ms in waits.items()]
    ttft = show(summary(steps)).locator(CHARTS).first
    assert (drawn(ttft, "x"), drawn(ttft), drawn(ttft, "mode")) == ([[*waits]], [[*waits.values()]], ["lines+markers"])


@pytest.mark.long
def test_the_switch_and_the_legend_redraw_the_charts(show):
    page = show(summary([step("a", ttft=50, unsure_percentiles=["p99"]), step("b", ttft=70)]))
    ttft, hourly, itl, *_ = unfold(page).locator(CHARTS).all()
    unsure = ttft.locator(".point").first
    assert drawn(ttft) == [[50], [70]]
    expect(unsure).to_have_css("fill", "rgb(0, 114, 178)")

    page.locator("#curves").get_by_label("p95").focus()
    page.keyboard.press("ArrowRight")
    expect(ttft).to_contain_text("TTFT p99 (ms)")
    assert (drawn(ttft), drawn(itl), drawn(hourly)) == ([[150], [210]], [[30], [30]], [[360_000], [360_000]])
    expect(unsure).to_have_css("fill", "rgb(255, 255, 255)")

    page.locator("#curves").get_by_role("checkbox", name="a", exact=True).uncheck()
    assert drawn(ttft) == [[210]]


@pytest.mark.long
def test_a_chosen_step_is_charted_tabled_and_saved(show):
    run = in_full(race(loads=(1, 4), rounds=2))
    ours, theirs = (each for each in run.steps if (each.round, each.load) == (2, {"concurrency": 1}))
    page = unfold(show(run))
    power, waterfall = figure(page, "Power"), figure(page, "Each request")
    expect(power).to_contain_text("4 users, round 1")

    page.locator(".close-up select").select_option("1 user, round 2: tgi")
    power.scroll_into_view_if_needed()
    page.wait_for_function(
        "([plot, watts]) => JSON.stringify(plot.data?.map(trace => trace.y)) === JSON.stringify(watts)",
        arg=[power.locator(".plot").element_handle(), [ours.timeline.power_w, theirs.timeline.power_w]],
    )
    waterfall.locator("summary").click()
    expect(waterfall.locator("tbody tr")).to_have_count(40)
    expect(waterfall.locator("tbody tr").first).to_contain_text(f"{theirs.waterfall.e2e_ms[0]:,.0f}")

    with page.expect_download() as saved:
        waterfall.get_by_role("button").click()
    assert saved.value.path().read_bytes().startswith(b"\x89PNG")
    assert drawn(waterfall.locator(".plot"), "base")[0] == theirs.waterfall.start_s


@pytest.mark.long
def test_printing_draws_the_charts_that_were_never_scrolled_to(show):
    page = show(in_full(race(loads=(1, 4), rounds=2)), color_scheme="dark")
    page.wait_for_function("() => document.querySelector('#cold-start .plot').view")
    page.locator("#cold-start").evaluate("fold => fold.open = true")
    assert not page.locator("#cold-start .main-svg").count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(f"{CHARTS}:has(.point)").count() == 3, "what is folded is not printed"
    expect(page.locator("#cold-start .point path").first).to_have_css("fill", "rgb(0, 114, 178)")


def test_other_peoples_text_stays_text(show):
    page = show(in_full(hostile()))
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".legend").first).to_have_text(HOSTILE)
    expect(page.locator(".workload .problem pre")).to_have_text(HOSTILE)
    expect(page.locator(".what-if td").first).to_have_text(HOSTILE)
    expect(figure(page, "Each request")).to_contain_text(HOSTILE)
    expect(page.locator("b", has_text="x")).to_have_count(0)

    seen(page.locator(CHARTS).first).locator(".point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(f"{HOSTILE} at 1 user")


def test_the_tables_are_there_without_javascript(show):
    page = show(summary([step(ttft=55.1)]), java_script_enabled=False)
    page.get_by_text("Results at each load").click()
    assert "55.1" in page.get_by_role("region", name="Results").inner_text()
    assert not page.locator(".plot").first.is_visible()


def test_with_no_data_there_are_no_charts(show):
    page = show(summary([refused_step()]))
    expect(page.locator(".empty").last).to_contain_text("no data")
    expect(page.locator(".plot")).to_have_count(0)
    expect(page.locator("h2")).to_have_text(["The answer", "The curves", "Was it fair?", "Run it again"])


@pytest.mark.long
def test_a_sweeps_frontier_and_effects_are_charted_and_no_label_hides_another(show):
    factors = {"kernel": ["a", "b", HOSTILE], "cache": ["off", "on"], "idle": ["off", "on"]}
    run = studied(sweep(factors, lambda swept, _: 1.3 if swept["cache"] == "on" else 1, rounds=3, noise=0.03))
    (study,) = run.studies
    page = show(run)
    frontier = page.locator("#study-1 .plot").first
    costs = [[p.cost_per_million_output_tokens for p in study.positions if p.on_frontier is on] for on in (False, True)]
    assert drawn(frontier) == costs
    labels = frontier.locator(".annotation-text", has_text="#")
    boxes = labels.evaluate_all("all => all.map(label => label.getBoundingClientRect())")
    assert len(boxes) == 12
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]

    effects = page.locator("#study-1 [style*='--rows'] .plot").first
    changes = [[100 * (effect.change.value - 1)] for effect in study.effects if effect.measure == "throughput"]
    assert drawn(effects, "x")[1::2] == changes
    expect(effects).to_contain_text("cache: off → on")
