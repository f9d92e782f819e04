"""How a race with a budget reads: its launches run different loads, and its last is no round."""

import csv as csv_files
import io

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from deadheat.reports.analysis import Analysis
from deadheat.reports.intervals import Estimate
from deadheat.reports.render import tables
from deadheat.reports.render.pages import (
    answer,
    circumstances,
    close_up,
    csv,
    html,
    markdown,
    problems,
    results,
    start_up,
)
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.store.verdicts import Standing
from deadheat.reports.units import Load
from tests.doubles.budgeted import CURVES, budgeted_race
from tests.doubles.replay import steady, write_run
from tests.doubles.summaries import launch, refused_step, step, summary
from tests.reports.pages.test_content import rows
from tests.reports.pages.test_text_formats import printed


def test_steps_off_the_curve_are_listed_and_go_into_no_median():
    (curves,) = workload_curves(budgeted_race())
    assert {(each.role, each.status) for each in curves.steps} == {("listed", "complete"), ("search", "complete")}
    listed = [(row["Load"].text, row["Status"].text) for row in rows(results.step_speed(curves))]
    assert listed[-3:] == [
        ("a rate of 15.5/s", "complete"),
        ("75 users", "run again"),
        ("a rate of 15.5/s", "complete"),
    ]
    assert len(results.why_they_ran(curves)) == 2
    assert problems.of_workload(curves) == [], "the step that stalled was run again"


def test_what_a_resume_replaced_is_not_listed():
    old = step(status="superseded", flags=["stalled"], launch="old")
    (curves,) = workload_curves(summary([old, step()], [launch(id="old", status="superseded"), launch()]))
    assert curves.off_the_curve == []


@pytest.mark.parametrize("render", [html.render, markdown.render])
def test_a_race_that_only_scouted_still_lists_its_steps(render):
    assert "64 users" in render(summary([step(concurrency=64, role="scout")]))


def test_failures_keep_their_kind_of_load():
    steps = [refused_step(concurrency=64, role="scout"), refused_step(load=Load(rate=2.0))]
    errors, _ = problems.of_workload(*workload_curves(summary(steps)))
    assert errors.lines == ["40 got HTTP 400 at a rate of 2/s, and 64 users"]


def test_the_launch_for_the_curves_is_no_round():
    run = budgeted_race()
    run.launches[3].status = "failed"
    (curves,) = workload_curves(run)
    for table in (circumstances.launches(run), start_up.cold_starts(run), results.step_work(curves)):
        assert {row["Round"].text for row in rows(table)} == {"1", "2", "3", "curves"}
    at_64 = next(row for row in rows(results.overview(curves)) if row["Users"].text == "64")
    assert at_64["Round"].text == "1, curves"
    named = [
        problems.of_run(run)[0].title,
        circumstances.commands(run)[0][0],
        *(close_up.label(curves, each) for each in curves.steps if each.round == CURVES),
    ]
    assert not [text for text in named if "round 4" in text or "3, 4" in text]
    exported = list(csv_files.DictReader(io.StringIO(csv.render(run))))
    assert {(row["round"], row["role"]) for row in exported if row["load"] == "256.0"} == {("", "listed")}
    assert {row["load_kind"] for row in exported if row["role"] == "bill"} == {"rate"}


def test_the_tables_tell_rounds_and_roles_apart(tmp_path):
    folder = write_run(tmp_path, {name: [steady(4, 20, 5)] for name in ("scout", "curves")})
    run = folder.read()
    run.launches.append(replace(run.launches[0], id="last", round=2, for_curves=True))
    run.steps[0].role = "scout"
    run.steps[1].launch, run.steps[1].round = "last", 2
    analysis = Analysis(folder, run)
    for table in (tables.requests_table(analysis), tables.steps_table(analysis.summary())):
        pq.write_table(table, tmp_path / "table.parquet")
        assert table.select(["round", "role"]).to_pydict() == {"round": [1, None], "role": ["scout", "listed"]}


@pytest.mark.parametrize("render", [html.render, markdown.render, lambda run: printed(run, 400)])
def test_every_format_gives_the_budget_and_counts_only_rounds(render):
    page = render(budgeted_race())
    for figure in ("21 min 30 s", "30 min", "after 3 rounds"):
        assert figure in page


def test_each_way_to_end_reads_differently():
    run = budgeted_race()
    said = {circumstances.budget(replace(run, stopped=why)) for why in ("decided", "budget", "rounds", None)}
    assert len(said) == 4
    assert circumstances.budget(replace(run, budget_s=None)) is None


def standing(interval, **changes):
    usual = {"entrant": "vllm", "workload": "chat", "at": "peak", "bound": "peak", "rounds": 2}
    return Standing(tokens_per_hour=Estimate(200, interval), **usual | changes)


@pytest.mark.parametrize(("interval", "under"), [((100, 300), "100–300"), ((100, 301), "too few rounds")])
def test_an_interval_that_says_nothing_is_not_shown(interval, under):
    (row,) = rows(answer.standings(summary([step()], standings=[standing(interval)]), "chat"))
    assert row["Tokens per hour"].details == [under]


def test_a_throughput_that_was_still_rising_is_no_peak():
    rising = standing(None, at="highest_load", load_kind="concurrency", load=Estimate(16))
    (row,) = rows(answer.standings(summary([step()], standings=[rising]), "chat"))
    assert not {"Peak", "Capacity"} & set(row)
    assert row["Tokens per hour"].text == "≥ 200"
