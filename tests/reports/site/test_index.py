"""The site's table of runs, in Chromium."""

import pytest
from playwright.sync_api import expect

import deadheat
from deadheat.reports.render.site.listing import find_listing
from tests.doubles.folders import finished_run
from tests.doubles.summaries import HOSTILE

# From the oldest. As text, a price of 100 would come before one of 9.
RUNS = {
    "euro": {"price_per_hour": 50, "gpu": "A100"},
    "dear": {"price_per_hour": 100},
    "free": {"model": HOSTILE},
    "cheap": {"price_per_hour": 9, "gpu": "A100"},
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for day, (name, entrant) in enumerate(RUNS.items(), 1):
        finished_run(root / name, {name: [10, 10]}, day=day, **entrant)
    first, *rest = (root / name for name in RUNS)
    catalogue = deadheat.publish(first, site=root / "site").with_name("site.json")
    catalogue.write_text(catalogue.read_text().replace('"currency": null', '"currency": "EUR"'))
    return deadheat.publish(*rest, site=root / "site")


def titles(page):
    return page.locator("#runs tbody th a:visible")


def test_without_scripts_it_is_whole_and_newest_first(browser, index):
    page = browser.new_page(java_script_enabled=False, viewport={"width": 390, "height": 800})
    page.goto(index.as_uri())
    assert titles(page).all_inner_texts() == ["cheap", "free", "dear", "euro"]
    assert page.locator("button:visible, input:visible").count() == 0
    assert HOSTILE in page.locator("#runs").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    (standing,) = deadheat.open_run(index.parents[1] / "cheap").summary.standings
    keys = [float(cell.get_attribute("data-key")) for cell in page.locator("td.figure").all()[:2]]
    assert keys == [standing.cost_per_million_output_tokens.value, standing.requests_per_s.value]


def test_the_keyboard_sorts_and_filters_it(browser, index):
    page = browser.new_page()
    page.route("**/plotly-*", lambda route: route.abort())  # The table does not wait for it.
    page.goto(index.as_uri())
    page.get_by_label("Filter").focus()
    for key in ["Tab"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    expect(titles(page)).to_have_text(["cheap", "dear", "euro", "free"])
    page.keyboard.press("Space")
    expect(titles(page)).to_have_text(["dear", "cheap", "euro", "free"])
    expect(page.locator("[aria-sort]")).to_have_attribute("aria-sort", "descending")
    for words, found in [("a100", ["cheap", "euro"]), ("01-04  A100", ["cheap"]), ("parquet", [])]:
        page.get_by_label("Filter").fill(words)
        expect(titles(page)).to_have_text(found)
    page.get_by_label("Filter").clear()
    expect(titles(page)).to_have_count(4)


@pytest.mark.long
def test_a_runs_page_draws_with_the_sites_one_plotly(browser, index):
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report := next(index.parent.glob("runs/*/report.html")).as_uri())
    page.locator(".plot").first.scroll_into_view_if_needed()
    page.wait_for_selector(".plot .point")
    (plotly,) = index.parent.rglob("*.js")
    assert requests == [report, plotly.as_uri()]


def test_an_invalid_race_has_no_figure_to_sort_by(tmp_path):
    summary = deadheat.open_run(finished_run(tmp_path, {"a": [20, 21], "b": [10, 11]}, price_per_hour=1).path).summary
    assert find_listing(summary).leader == "b"
    summary.verdicts[0].outcome = "invalid"
    listing = find_listing(summary)
    assert (listing.leader, listing.price, listing.requests_per_s) == (None, None, None)
