"""Embeddings and rerank, from recordings of engines whose speed is known."""

import re

import pytest

import deadheat
from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.workers.spool import Row
from deadheat.progress import Progress
from deadheat.reports.render.pages import card, csv, html, markdown
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.units import Load
from tests.doubles import command, pooled_recording
from tests.doubles.engine_model import Model
from tests.doubles.model_recording import Shape, record_race
from tests.doubles.pooled_recording import BATCH, Reader, record_pooled

READERS = {"fast": Reader(10), "slow": Reader(20, special_tokens=0)}
TARGET = {"e2e_p95_ms": 50}
OF_GENERATION = re.compile(r"TTFT|\bITL|TPOT|output|first token|speed|timing model|KV cache|writes", re.IGNORECASE)


def raced(path, readers=READERS, **how):
    return deadheat.open_run(record_pooled(path, readers, **how))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return raced(tmp_path_factory.mktemp("run"), slo=TARGET)


def test_throughput_is_of_the_tokens_that_were_sent(run):
    for step in run.summary.steps:
        per_s = 1000 / READERS[step.entrant].request_ms
        assert (step.inputs_per_s, step.prompt_tokens_per_s) == pytest.approx((8 * per_s, 800 * per_s), rel=0.002)
        assert (step.output_tokens, step.output_tokens_per_s, step.ttft_ms.n, step.flags) == (
            None,
            None,
            0,
            ["few_samples"],
        )
        assert {key.partition("_")[0] for key in step.thresholds} == {"e2e"}


def test_replies_that_come_in_waves_do_not_move_the_throughput(tmp_path, monkeypatch):
    def in_waves(_, load, tokens):
        ends = [(index // 16 + 1) * 10**9 for index in range(64)]
        counts = {"prompt_tokens_sent": BATCH * tokens, "output_tokens": 0}
        rows = [Row(index=at, start_ns=end - 10**9, end_ns=end, **counts) for at, end in enumerate(ends)]
        return rows, (int(1.01e9), int(3.9e9))  # Only two waves end in it.

    monkeypatch.setattr(pooled_recording, "play", in_waves)
    (step,) = raced(tmp_path, {"a": None}, loads=[16], rounds=1).summary.steps
    assert step.inputs_per_s == pytest.approx(16 * BATCH)


def test_the_verdict_and_the_prices_follow_from_the_speeds(run):
    (verdict,), (fast, slow) = run.verdicts, run.summary.standings
    assert (verdict.winner, verdict.ratio) == ("fast", pytest.approx(2, rel=0.002))
    assert (fast.load.value, slow.load.value) == pytest.approx((5, 2.5), rel=0.1)
    assert fast.cost_per_million_prompt_tokens.value == pytest.approx(3.6 / 3600 / 80_000 * 1e6, rel=0.002)
    assert fast.cost_per_million_inputs.value == pytest.approx(3.6 / 3600 / 800 * 1e6, rel=0.002)
    assert (fast.cost_per_million_output_tokens, fast.cost_per_million_total_tokens) == (None, None)
    assert run.summary.timing_doubts == run.summary.diagnosis == []
    assert all(check.passed for check in run.summary.checks)

    (by_cost,) = deadheat.open_run(run.folder, price_per_hour={"fast": 14.4}).verdicts
    assert (by_cost.metric, by_cost.winner) == ("cost_per_million_prompt_tokens", "slow")


def test_a_rate_that_piles_up_fails_and_the_bill_is_sized_below_it(tmp_path):
    folder = record_pooled(
        tmp_path, {"a": Reader(10)}, loads=[Load(rate=80), Load(rate=150)], rounds=1, slo={"e2e_p50_ms": 9000}
    )
    summary = deadheat.open_run(folder, demand=200, hosted={"api": {"input": 0.1, "output": 0}}).summary
    assert [step.backlog_grew for step in summary.steps] == [False, True]
    assert [step.inputs_per_s for step in summary.steps] == pytest.approx([640, 800], rel=0.02)
    assert summary.bills[0].replicas == 3
    assert summary.hosted[0].monthly == pytest.approx(200 * 816 * 0.1 / 1e6 * 3600 * 730)  # By the server's count.


def test_a_raced_api_is_priced_for_the_same_requests(run):
    summary = deadheat.open_run(run.folder, hosted={"fast": {"input": 0.1, "output": 0}}).summary
    assert summary.standings[0].cost_per_million_prompt_tokens.value == pytest.approx(0.102)
    assert summary.verdicts[0].winner == "slow"


@pytest.mark.parametrize(
    ("fast", "slow", "how", "code", "failed"),
    [
        ({"special_tokens": 4}, {"special_tokens": 0}, {"tokens": 8}, None, set()),
        ({"longest_input": 90}, {}, {}, "unequal_work", {"same_work", "prompt"}),
        ({"longest_input": 90}, {}, {"tokenizer": None}, "unequal_work", {"same_work"}),
        ({"longest_input": 90}, {"longest_input": 90}, {}, "cut_inputs", {"prompt"}),
        ({"longest_input": 90}, {"special_tokens": None}, {}, "cut_inputs", {"prompt", "counted_inputs"}),
        ({"special_tokens": 30}, {"special_tokens": 30}, {"tokenizer": None}, None, {"token_counts"}),
    ],
)
def test_cut_inputs_stop_a_verdict_and_special_tokens_do_not(tmp_path, fast, slow, how, code, failed):
    summary = raced(tmp_path, {"fast": Reader(10, **fast), "slow": Reader(20, **slow)}, loads=[2], **how).summary
    (verdict,) = summary.verdicts
    assert (verdict.outcome, verdict.reason_code) == ("invalid" if code else "winner", code)
    assert {check.name for check in summary.checks if not check.passed} == failed


def test_the_gate_and_a_merge_judge_whole_replies(tmp_path):
    readers = {"old": Reader(10), "same": Reader(10, 0), "slow": Reader(20), "cuts": Reader(8, longest_input=80)}
    old, same, slow, cuts = (
        raced(tmp_path / name, {"a": each}, loads=[2], tokens=100) for name, each in readers.items()
    )
    assert deadheat.compare(old, same).outcome == "pass"
    worse = deadheat.compare(old, slow)
    assert {shift.metric for shift in worse.gated if shift.outcome == "regression"} == {
        "tokens_per_gpu_hour",
        "e2e_ms.p50",
        "e2e_ms.p95",
    }
    assert [shift.reason_code for shift in worse.not_gated] == ["no_sample"]
    assert deadheat.compare(old, cuts).primary[0].reason_code == "unequal_inputs"
    assert deadheat.merge(old.folder, slow.folder).verdicts[0].winner == "a@old"
    with pytest.raises(deadheat.InputError, match="e2e_p95"):
        deadheat.compare(old, same, fail_on={"ttft_p95": 0.1})


def test_a_target_that_no_workload_has_is_refused(run):
    with pytest.raises(deadheat.InputError, match="e2e_p95_ms"):
        deadheat.open_run(run.folder, slo={"ttft_p95_ms": 50})


def test_nothing_that_is_shown_speaks_of_generation(run):
    summary = deadheat.open_run(run.folder, demand=50, hosted={"api": {"input": 0.1, "output": 0}}).summary
    page = re.sub(r"<(script|style)\b.*?</\1>|<[^>]*>", " ", html.render(summary), flags=re.DOTALL)
    shown = [page, markdown.render(summary), card.render(summary), command.deadheat(f"report {run.folder}").out]
    for text in [*shown, Progress().row(summary.steps[0])]:
        assert OF_GENERATION.findall(text) == []
    assert '"prompt_tokens_per_s","inputs_per_s"' in csv.render(summary)


def test_text_and_rerank_keep_their_own_units_in_one_report(tmp_path):
    shape = Shape(Lengths.between(8, 8), Lengths.between(8, 8), (2,), seconds=2)
    record_race(
        tmp_path, dict.fromkeys(READERS, Model(iteration_s=0.02)), {"chat": shape}, prices=dict.fromkeys(READERS, 1)
    )
    record_pooled(tmp_path, READERS, api="rerank", loads=[2, 8], slo=TARGET)
    summary = deadheat.open_run(tmp_path, slo={"ttft_p50_ms": 900}).summary
    assert [workload.slo for workload in summary.workloads] == [{"ttft_p50_ms": 900}, TARGET]
    priced = {
        (s.workload, bool(s.cost_per_million_output_tokens), bool(s.cost_per_million_inputs)) for s in summary.standings
    }
    assert priced == {("chat", True, False), ("rerank", False, True)}
    assert {"per 1M output", "per 1M documents"} <= set(re.findall(r"per 1M \w+", html.render(summary)))


def test_a_long_silence_among_whole_replies_is_a_stall(tmp_path, monkeypatch):
    def with_a_pause(*given, play=pooled_recording.play):
        rows, (opens, closes) = play(*given)
        paused_at, pause_ns = rows[60].end_ns, 2 * 10**9
        for row in rows:
            row.start_ns = row.sent_ns = row.start_ns + pause_ns * (row.start_ns > paused_at)
            row.end_ns += pause_ns * (row.end_ns > paused_at)
        return rows, (opens, closes + pause_ns)

    (slow,) = raced(tmp_path / "slow", {"a": Reader(700)}, loads=[4], rounds=1).summary.steps
    monkeypatch.setattr(pooled_recording, "play", with_a_pause)
    (paused,) = raced(tmp_path / "paused", {"a": Reader(10)}, loads=[4], rounds=1).summary.steps
    assert (slow.disturbed, paused.disturbed) == ({}, {"stalled": pytest.approx(2 / 3.2, abs=0.02)})


def test_a_sweep_is_studied_in_prompt_tokens(tmp_path):
    folder = RunFolder(record_pooled(tmp_path, READERS, loads=[1, 2]))
    saved = folder.read()
    for entrant in saved.entrants:
        entrant.sweep, entrant.swept = "vllm", {"dtype": entrant.id}
    folder.write(saved)
    summary = deadheat.open_run(tmp_path).summary
    (study,) = summary.studies
    assert {e.measure: e.change.value for e in study.effects} == pytest.approx({"throughput": 0.5, "e2e": 2}, rel=0.002)
    assert [p.cost_per_million_prompt_tokens for p in study.positions] == pytest.approx([0.0125, 0.025], rel=0.002)
    assert OF_GENERATION.findall(markdown.render(summary)) == []
