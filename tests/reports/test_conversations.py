"""The time of a whole conversation, as a figure, a target and a limit of the gate."""

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.analysis import Analysis
from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.compare.gate import compare
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.render.pages import csv, results
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.verdict.what_if import with_targets
from tests.doubles.replay import refused, steady, step_of, summarize, write_run


def conversation(index, start_ms=0, slowest_ms=300):
    """A turn of 100 ms, a pause of 50 ms, and two calls at once."""
    rows = [
        steady(1, 100, 0, index=index, start_ms=start_ms),
        replace(steady(1, slowest_ms, 0, index=index, start_ms=start_ms + 150), turn=1),
        replace(steady(1, 200, 0, index=index, start_ms=start_ms + 150), turn=1, call=1),
    ]
    return [replace(row, conversation_requests=3) for row in rows]


def conversations(indices, **shape):
    return [row for index in indices for row in conversation(index, **shape)]


def test_it_runs_from_the_first_start_to_the_last_end_and_belongs_to_the_window_that_it_began_in():
    before, inside, after = conversation(0, 900, 5000), conversation(1, 1950), conversation(2, 2000, 5000)
    alone = steady(1, 10, 0, index=3, start_ms=1500)
    step = step_of(*before, *inside, *after, alone, window_s=(1, 2), times_conversations=True)
    assert (step.conversation_ms.n, step.conversation_ms.max, step.conversations.ok) == (1, 450, 1)
    assert [part.conversation_ms.n for part in step.parts] == [0, 0]


@pytest.mark.parametrize(
    ("spoil", "failed"),
    [
        (lambda rows: rows[:1], 0),
        (lambda rows: [*rows[:2], replace(rows[2], status="cancelled")], 0),
        (lambda rows: [replace(refused(), index=rows[0].index, conversation_requests=3), *rows[1:]], 4),
    ],
    ids=["stopped in a pause", "cancelled", "failed"],
)
def test_one_that_did_not_end_well_is_the_slowest(spoil, failed):
    rows = [*conversations(range(6)), *(row for index in range(6, 10) for row in spoil(conversation(index)))]
    slo = {"conversation_p50_ms": 500, "conversation_p90_ms": 500}
    summary = summarize({"a": rows}, slo=slo, times_conversations=True)
    step, (curves,) = summary.steps[0], workload_curves(summary)
    assert (step.conversation_ms.p50, step.conversation_ms.p90, step.conversation_ms.mean) == (450, None, None)
    assert step.targets.measured_ms == {"conversation_p50_ms": 450, "conversation_p90_ms": None}
    assert (step.targets.met, step.targets.good_requests, step.thresholds["conversation_p90_ms"].ms) == (
        False,
        18,
        None,
    )
    assert (step.conversations.failed, step.conversations.cancelled) == (failed, 4 - failed)
    assert curves.points[0].spread(LATENCIES["conversation"].at("p90")) is None


@pytest.mark.parametrize(("count", "sure"), [(28, False), (29, True)])
def test_a_percentile_needs_enough_conversations_however_many_requests_they_hold(count, sure):
    summary = summarize({"a": conversations(range(count))}, slo={"conversation_p90_ms": 500}, times_conversations=True)
    assert (summary.steps[0].targets.met, summary.steps[0].targets.sure) == (True, sure)
    assert workload_curves(summary)[0].points[0].spread(LATENCIES["conversation"].at("p90")).unsure != sure


def test_a_window_in_which_none_began_meets_no_target():
    step = step_of(*conversation(0, 900), window_s=(1, 2), slo={"conversation_p50_ms": 500}, times_conversations=True)
    assert (step.requests.ok, step.targets.met, step.targets.sure) == (2, False, False)


@pytest.mark.parametrize("has_turns", [True, False])
def test_it_is_shown_only_for_a_workload_with_turns(has_turns):
    summary = summarize({"a": conversation(0) if has_turns else [steady(2, 5, 5)]}, times_conversations=has_turns)
    titles = [column.title for column in results.overview(workload_curves(summary)[0]).columns]
    assert ("Conversation p95" in titles) == ("conversation_p95_ms" in csv.render(summary)) == has_turns
    assert ("conversation_p95_ms" in summary.steps[0].thresholds) == has_turns


def test_the_gate_judges_it_only_where_there_are_turns():
    def run(rows, **workload):
        return Examined(summarize({"a": rows}, **workload), None)

    old, new = (run(conversations(range(5), slowest_ms=ms), times_conversations=True) for ms in (300, 1200))
    gate = compare(old, new, fail_on={"conversation_p50": 0.1})
    assert [shift.ratio for shift in gate.latency if shift.metric == "conversation_ms.p50"] == [pytest.approx(3)]
    plain = run([steady(2, 5, 5)])
    with pytest.raises(InputError, match="turns"):
        compare(plain, plain, fail_on={"conversation_p50": 0.1})


def test_an_older_recording_opens_and_times_no_conversation(tmp_path):
    folder = write_run(tmp_path, {"a": conversation(0)[:2]})
    added = ["call", "conversation_requests", "drafted_tokens", "accepted_tokens"]
    pq.write_table(pq.read_table(tmp_path / "a.parquet").drop_columns(added), tmp_path / "a.parquet")
    (step,) = Analysis(folder, folder.read()).summary().steps
    assert (step.requests.ok, step.conversation_ms.n, step.conversations, step.speculation) == (2, 0, None, None)
    with pytest.raises(InputError, match="e2e_p95_ms"):
        with_targets(folder.read(), {"conversation_p95_ms": 500})
