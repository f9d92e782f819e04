"""The HTML report as a whole, and what its charts are given."""

from deadheat.reports.render.pages import charts, close_up, html, markdown, why
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.store.readings import SpikeReadings
from deadheat.reports.store.summary import Check
from deadheat.reports.wording.conclude import conclude
from tests.doubles.summaries import in_full, race, step, summary
from tests.reports.pages.test_content import chart_of, dots


def test_a_large_race_is_small_enough_to_send():
    loads = (1, 2, 4, 8, 16, 32, 64, 96, 128, 256)
    run = in_full(race([f"engine-{n}" for n in range(8)], loads, rounds=4, workloads=("chat", "code", "summaries")))
    assert len(html.render(run).encode()) < 8_000_000
    curves = workload_curves(run)[0]
    steps = close_up.choices(curves, 3)
    assert {each.round for each in steps} == {1}
    assert close_up.note(curves, steps)


def test_a_failed_check_is_said_once_beside_the_answer():
    run = race(rounds=2)
    run.checks = [Check(name="cache", workload="chat", passed=False, message="Prompts came from a cache.")]
    top, _, rest = html.render(conclude(run)).partition('<section id="curves"')
    assert top.count("Prompts came from a cache.") == rest.count("Prompts came from a cache.") == 1


def test_searched_loads_do_not_crowd_the_ticks():
    listed = [step(concurrency=load, round=round) for load in (1, 16, 256) for round in (1, 2)]
    searched = [step(concurrency=load, round=n, role="search") for load, n in [(64, 1), (64, 2), (70, 1), (15, 2)]]
    view = chart_of(*workload_curves(summary(listed + searched))).figure["views"]["p50"]
    assert sorted(view["x"]["ticks"]) == [1, 16, 64, 256]
    assert [dot["x"] for dot in view["curves"][0]["dots"]] == [1, 15, 16, 64, 70, 256]


def test_a_target_is_drawn_only_at_its_own_percentile():
    (curves,) = workload_curves(in_full(race(), ttft_p95_ms=600))
    views = chart_of(curves).figure["views"]
    assert [view["y"]["target"] for view in views.values()] == [None, None, 600, None]
    assert charts.first_percentile(curves) == "p95"


def test_the_knee_is_ringed():
    steps = [step(concurrency=4, ttft=50, itl=10, rate=400), step(concurrency=16, ttft=90, itl=40, rate=500)]
    run = in_full(summary(steps), price=3.6)
    (chart,) = charts.with_knee(run, *workload_curves(run))
    line = [(dot["x"], dot["y"], dot["knee"], dot["label"]) for dot in dots(chart, "p50")["vllm"]]
    assert line == [(400, 2550, True, "4"), (500, 10_090, False, "16")]


def test_no_chart_with_a_target_is_folded_away():
    run = race()
    run.workloads[0].slo = {"e2e_p50_ms": 9000, "itl_p50_ms": 50}
    first, rest = charts.of_workload(run, *workload_curves(run))
    axes = [[next(iter(chart.views.values()))[1].title for chart in some] for some in (first, rest)]
    assert axes == [["TTFT p50", "ITL p50", "E2E p50", "Tokens"], ["TPOT p50", "E2E p50"]]


def test_a_round_that_never_recovered_from_a_spike_says_so():
    spikes = [SpikeReadings(recovered=True, recovery_s=2.5), SpikeReadings(recovered=False)]
    run = summary([step(round=round, spike=spike) for round, spike in enumerate(spikes, 1)])
    assert [row[-1].text for row in why.spikes(*workload_curves(run)).cells()] == ["2.50", "did not recover"]
    for page in (html.render(run), markdown.render(run)):
        assert "did not recover" in page
    assert not list(why.readings(*workload_curves(run))), "a median would be of the rounds that recovered"


def test_a_load_that_was_run_again_for_longer_is_still_one_round():
    (point,) = workload_curves(summary([step(ttft=90.0), step(ttft=50.0, id="again", role="search")]))[0].points
    assert [each.ttft_ms.p50 for each in point.measured] == [50]
