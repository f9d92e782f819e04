"""What all three formats say, before it is laid out."""

import re
from pathlib import Path
from typing import get_args

import pytest

from deadheat.engines.common.settings import SettingOutcome, Settings
from deadheat.reports.accuracy import agreement_checks
from deadheat.reports.compare.merge import differences
from deadheat.reports.fairness import checks, pictures, setup_checks
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.render.pages import charts, circumstances, markdown, plain, problems, results
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.store.summary import FLAGS, INTACT_FILES, Check, Judgement, Latency, Part, Requests, StepStatus
from tests.doubles.summaries import latency, launch, refused_step, step, summary


def curves_from(*steps):
    (curves,) = workload_curves(summary(list(steps)))
    return curves


def rows(table):
    titles = [f"{column.title} {column.unit}".strip() for column in table.columns]
    return [dict(zip(titles, row, strict=True)) for row in table.cells()]


def chart_of(curves, name="ttft"):
    return charts.of_latency(curves, LATENCIES[name])


def dots(chart, view):
    return {curve["entrant"]: curve["dots"] for curve in chart.figure["views"][view]["curves"]}


def test_a_figure_is_the_median_of_the_complete_rounds():
    curves = curves_from(
        step(round=1, ttft=10),
        step(round=2, ttft=90),
        step(round=3, ttft=20),
        step(round=3, ttft=5000, status="superseded"),
        step(round=4, ttft=5000, status="partial"),
        step(round=5, ttft=5000, status="failed"),
        refused_step(round=6, output_tokens_per_s=0.0),
    )
    (row,) = rows(results.overview(curves))
    assert (row["TTFT p50 ms"].text, row["TTFT p50 ms"].details) == ("20.0", ["10.0–90.0"])
    assert [row[title].text for title in ("Round", "OK", "Failed")] == ["1, 2, 3", "2,000", "20"]
    assert row["Users"].text == "! 1"
    assert curves.points[0].doubts == ["cut short in round 4", "failed in round 5", "nothing succeeded in round 6"]
    (dot,) = dots(chart_of(curves), "p50")["vllm"]
    assert (dot["low"], dot["y"], dot["high"], dot["mark"]) == (10, 20, 90, "×!")


def test_rows_go_by_load_and_then_by_entrant():
    curves = curves_from(step("z", 16), step("z", 4), step("a", 16), step("a", 4))
    assert [(point.level, point.entrant) for point in curves.points] == [
        (4, "z"),
        (4, "a"),
        (16, "z"),
        (16, "a"),
    ]


def test_one_unsure_round_marks_that_percentile_alone():
    curves = curves_from(step(round=1), step(round=2, unsure_percentiles=["p95", "p99"], flags=["few_samples"]))
    (row,) = rows(results.overview(curves))
    assert [row[title].text for title in ("TTFT p50 ms", "TTFT p95 ms", "Users")] == ["50.0", "~100", "1"]


def test_a_load_with_no_data_breaks_the_curve():
    curves = curves_from(step(concurrency=1), refused_step(concurrency=4), step(concurrency=16))
    assert [dot["y"] for dot in dots(chart_of(curves), "p50")["vllm"]] == [50, None, 50]


def test_what_was_not_measured_is_not_zero():
    curves = curves_from(step(itl_ms=Latency(), prompt_tokens=None))
    assert rows(results.overview(curves))[0]["ITL p50 ms"].text == "–"
    (work,) = rows(results.step_work(curves))
    assert [work[title].text for title in ("Prompt counted", "Cached share")] == ["–", "–"]
    assert chart_of(curves, "itl").figure["views"]["p50"]["empty"]


def test_lengths_are_means_over_the_successful_requests():
    (work,) = rows(results.step_work(curves_from(step(requests=Requests(sent=500, ok=400, failed=100)))))
    titles = ("Prompt sent", "Prompt counted", "Output asked", "Output got")
    assert [work[title].text for title in titles] == ["512", "541", "256", "250"]


def test_tokens_per_hour_never_share_an_axis_with_tokens_per_gpu_hour():
    (on_cpu,) = charts.of_throughput(curves_from(step(gpus=None)))
    assert on_cpu.figure["views"]["only"]["y"]["title"] == "Tokens per hour"

    per_gpu, per_hour = charts.of_throughput(curves_from(step("gpu", gpus=2), step("cpu", gpus=None)))
    assert [dots(per_gpu, "only")[name][0]["y"] for name in ("gpu", "cpu")] == [180_000, None]
    assert [dots(per_hour, "only")[name][0]["y"] for name in ("gpu", "cpu")] == [360_000, 360_000]


def test_errors_are_pooled_for_each_entrant():
    curves = curves_from(step(), refused_step(concurrency=4), refused_step(concurrency=16), step("tgi"))
    (errors,) = [problem for problem in problems.of_workload(curves) if problem.tone == "bad"]
    assert errors.title == "vllm: 40 of 440 requests failed on chat"
    assert (errors.lines, errors.quotes) == (["40 got HTTP 400 at 4 and 16 users"], ["prompt too long"])


def test_superseded_launches_are_left_out():
    run = summary([step()], [launch(status="superseded", error="old", warnings=["old"], command="old"), launch()])
    assert problems.of_run(run) == []
    assert len(circumstances.launches(run).rows) == len(circumstances.commands(run)) == 1


def test_a_setting_that_changed_between_launches_is_not_shown_as_confirmed():
    changed = SettingOutcome(name="dtype", asked="bfloat16", effective="float16", status="differs")
    run = summary([step()], [launch(round=1), launch(round=2, settings=[changed])])
    cell = rows(circumstances.settings(run))[0]["vllm"]
    assert cell.text == "varied between launches"
    assert cell.details[1] == "round 2: not as asked; asked: bfloat16; reported: float16"


def test_every_code_has_plain_words():
    source = "".join(Path(module.__file__).read_text() for module in (checks, setup_checks, differences, pictures))
    names = {*re.findall(r'(?:name=|yield \(?\s*)"(\w+)",', source), INTACT_FILES}
    names |= {name for name, *_ in checks._FLAG_CHECKS} | {f"same_{what}" for what, *_ in differences._FACTS}
    names |= {*re.findall(r'"(\w+_results)"', Path(agreement_checks.__file__).read_text())}
    assert plain.CHECKS.keys() == names
    assert plain.FLAGS.keys() == FLAGS.keys()
    assert plain.SETTINGS.keys() == Settings.model_fields.keys()
    assert plain.STATUSES.keys() == set(get_args(StepStatus))


def test_a_report_shows_no_code_of_a_flag_or_a_check():
    failed = [Check(name=name, workload="chat", passed=False, message="") for name in plain.CHECKS]
    page = markdown.render(summary([step(flags=[flag], round=n) for n, flag in enumerate(FLAGS, 1)], checks=failed))
    assert [code for code in [*FLAGS, *plain.CHECKS] if "_" in code and code in page] == []
    assert plain.FLAGS["short_of_cores"] in page


def conversation(entrant, users, met, turns=11):
    """Turn n waits n ms for each user."""
    same = dict.fromkeys(["prompt_tokens", "output_tokens", "cached_share", "output_tokens_per_s"])
    same |= {"kind": "turn", "requests": Requests(sent=9, ok=9), "unsure_percentiles": []}
    same |= dict.fromkeys(["itl_ms", "tpot_ms", "e2e_ms"], latency(1))
    parts = [Part(name=str(n), ttft_ms=latency(n * users), **same) for n in range(1, turns + 1)]
    judged = Judgement(measured_ms={}, strain=1, met=met, sure=True, good_requests=0, good_share=0)
    return step(entrant, users, parts=parts, targets=None if met is None else judged)


@pytest.mark.parametrize(("met", "users"), [([True, True, False], 4), ([False] * 3, 1), ([None] * 3, 1)])
def test_turns_are_charted_at_the_heaviest_shared_load_that_met_the_targets(met, users):
    steps = [conversation("a", load, each) for load, each in zip((1, 4, 16), met, strict=True)]
    steps += [conversation("b", load, True) for load in (1, 4, 16, 64)]
    (chart,) = charts.by_turn(curves_from(*steps))
    for line in map(dots(chart, "p50").get, "ab"):
        assert [(dot["x"], dot["y"]) for dot in line] == [(turn, turn * users) for turn in range(1, 12)]
    assert rows(chart.table)[-1]["Part"].text == "turn 11"


def test_single_requests_have_no_chart_of_turns():
    assert charts.by_turn(curves_from(step())) == []
