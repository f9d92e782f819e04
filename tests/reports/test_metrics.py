"""One row of the table of metrics reaches targets, tables, charts, CSV and the gate."""

import csv
import io
import json
import subprocess
import sys

import pytest

from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.compare.gate import compare
from deadheat.reports.render.pages import charts, results, what_if
from deadheat.reports.render.pages.curves import workload_curves
from tests.doubles.folders import finished_run
from tests.doubles.replay import play, steady, step_of, summarize
from tests.doubles.server import delta, ending

# Saved steps get their fields on import, so the row is added in a process that has imported nothing else.
WITH_A_NEW_ROW = """
import contextlib, sys
from deadheat.reports.metrics import LATENCIES, LatencyMetric

LATENCIES["fifth"] = LatencyMetric(
    name="fifth",
    label="Fifth",
    title="Time to the fifth chunk",
    in_words="time to the fifth chunk",
    definition="From a request's start to its fifth chunk.",
    measure_ns=lambda replies: replies.wait_for(4),
)

from deadheat.cli import main

for command in (
    "report old -o steps.csv",
    "report old --slo fifth_p50_ms=40 -o summary.json",
    "compare old new --fail-on fifth_p50=10% -o gate.json",
    "report old",
):
    sys.argv = ["deadheat", *command.split()]
    with contextlib.suppress(SystemExit):
        main()
"""


def test_a_new_latency_needs_one_row_and_one_function(tmp_path):
    finished_run(tmp_path / "old", {"a": [10, 10.1, 9.9]})
    finished_run(tmp_path / "new", {"a": [20, 20.2, 19.8]})
    said = subprocess.run([sys.executable, "-c", WITH_A_NEW_ROW], cwd=tmp_path, capture_output=True, text=True)
    assert (said.returncode, "Fifth" in said.stdout) == (0, True), said.stderr

    rows = csv.DictReader(io.StringIO((tmp_path / "steps.csv").read_text()))
    assert [float(row["fifth_p50_ms"]) for row in rows] == [50, 50.5, 49.5]
    page = (tmp_path / "old/report.html").read_text()
    for part in ("Fifth p95", "Time to the fifth chunk", 'data-field="fifth_ms"', 'data-metric="fifth"'):
        assert part in page
    judged = json.loads((tmp_path / "summary.json").read_text())["steps"][0]["targets"]
    assert (judged["measured_ms"], judged["met"]) == ({"fifth_p50_ms": 50}, False)
    shifts = {shift["metric"]: shift for shift in json.loads((tmp_path / "gate.json").read_text())["latency"]}
    assert (shifts["fifth_ms.p50"]["outcome"], shifts["fifth_ms.p50"]["ratio"]) == ("regression", pytest.approx(2))


def thinks(answer_ms):
    """With None, the reply ends while it is still reasoning."""
    thought = [(ms, delta(reasoning="hm")) for ms in (100, 120)]
    if answer_ms is None:
        return play([*thought, (120, ending(2))])
    return play([*thought, (answer_ms, delta(content="4") + ending(3))])


def test_a_target_on_the_first_answer_waits_through_the_reasoning():
    slo = {"ttft_p50_ms": 200, "first_answer_p95_ms": 200}
    judged = step_of(*[thinks(400)] * 5, slo=slo).targets
    assert (judged.measured_ms, judged.met) == ({"ttft_p50_ms": 100, "first_answer_p95_ms": 400}, False)


def test_a_reply_that_never_answers_misses_the_target_and_flatters_no_figure():
    summary = summarize({"a": [thinks(150)] * 6 + [thinks(None)] * 14}, slo={"first_answer_p50_ms": 200})
    step, (curves,) = summary.steps[0], workload_curves(summary)
    assert (step.targets.met, step.targets.sure, step.targets.good_share) == (False, True, 0.3)
    assert step.thresholds["first_answer_p50_ms"].ms is None
    medians = {metric.title: curves.points[0].spread(metric) for metric in curves.headline}
    assert (medians["TTFT p50"].unsure, medians["First answer p50"].unsure) == (False, True)
    gate = compare(Examined(summary, None), Examined(summary, None), fail_on={"first_answer_p50": 0.1})
    assert {shift.reason_code for shift in gate.latency if "first_answer" in shift.metric} == {"latency_not_measured"}


@pytest.mark.parametrize(
    ("reply", "slo", "shown"),
    [
        (steady(3, 100, 20), {}, False),
        (steady(3, 100, 20), {"first_answer_p50_ms": 500}, True),
        (thinks(400), {}, True),
    ],
)
def test_the_first_answer_is_shown_only_where_it_says_more_than_ttft(reply, slo, shown):
    summary = summarize({"a": [reply] * 5}, slo=slo)
    (curves,) = workload_curves(summary)
    for table in (results.overview(curves), results.step_speed(curves)):
        assert ("First answer p95" in [column.title for column in table.columns]) == shown
    assert (
        any("Time to the answer" in chart.hint for some in charts.of_workload(summary, curves) for chart in some)
        == shown
    )
    assert ("first_answer" in [field[0].name for field in what_if.fields(summary, curves.workload)]) == shown
