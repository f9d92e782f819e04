"""Samples of vectors in the gate, in merged reports and on a site."""

import json
from pathlib import Path

import pytest

from deadheat import compare, merge
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workers.recording import write_recording
from deadheat.questions.compared import unkeyed
from deadheat.reports.accuracy.sheets import save_questions
from deadheat.reports.render.pages.comparison import render
from deadheat.reports.store.run import AnswerSheet, Task
from tests.doubles.command import deadheat
from tests.doubles.folders import finished_run
from tests.doubles.replay import steady

RIGHT, WRONG, TILTED = [1, 0], [0, 1], [0.96, 0.28]


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sampled_run(name, vectors, asked="same", model="m-f32.gguf", day=1):
    """Each entrant gives its vector, or took no sample if it has None."""
    folder = finished_run(name, {entrant: [10] * 3 for entrant in vectors}, prompt=30, sent=30, model=model, day=day)
    run = folder.read()
    (workload,) = run.workloads
    workload.api, workload.batch = "embeddings", 1
    run.tasks = [Task(name="sample", kind="agreement", description="", margin=0, workload=workload.name)]
    for launch in (launch for launch in run.launches if vectors[launch.entrant]):
        row, recording = steady(10, 10, 10), f"{launch.id}-sample.parquet"
        row.text = json.dumps([vectors[launch.entrant]])
        write_recording(folder.file(recording), [row], 0, tokenizer=Tokenizer(), redact=str, keep_text=True)
        questions = save_questions(folder, [unkeyed(asked)])
        launch.answer_sheets = {"sample": AnswerSheet(questions=questions, recording=recording)}
    folder.write(run)
    return name


@pytest.mark.parametrize(
    ("vectors", "more", "outcome", "code"),
    [
        ({"a": RIGHT}, {}, "pass", None),
        ({"a": WRONG}, {}, "regression", "results_changed"),
        ({"a": [3, 0]}, {}, "regression", "results_changed"),
        ({"a": TILTED}, {"model": "m-Q4_0.gguf"}, "unknown", "results_of_other_weights"),
        ({"a": ["no number"]}, {}, "regression", "results_changed"),
        ({"a": RIGHT}, {"asked": "other"}, "unknown", "other_sample"),
        ({"a": None}, {}, "unknown", "no_sample"),
    ],
)
def test_changed_results_do_not_pass_the_gate(vectors, more, outcome, code):
    found = compare(sampled_run("old", {"a": RIGHT}), sampled_run("new", vectors, **more))
    assert (found.outcome, [shift.reason_code for shift in found.accuracy]) == (outcome, [code])
    assert (found.accuracy[0].reason or "") in render(found).replace("\\", "")


def test_a_failed_check_of_results_counts_against_another_run():
    runs = sampled_run("old", {"a": None}), sampled_run("new", {"a": WRONG, "b": RIGHT})
    found = compare(*runs)
    assert (found.outcome, found.primary[0].reason_code) == ("unknown", "disputed_results")
    assert "no_sample" in [shift.reason_code for shift in found.not_gated]
    merged = merge(*runs)
    assert [verdict.reason_code for verdict in merged.verdicts] == ["other_results", *["disputed_results"] * 2]
    assert "compared_results" in [check.name for check in merged.checks if not check.passed]


@pytest.mark.parametrize(("vector", "gap", "code"), [(RIGHT, "agree", None), (WRONG, "disagree", "other_results")])
def test_merged_runs_must_give_the_same_results(vector, gap, code):
    merged = merge(sampled_run("old", {"a": RIGHT}), sampled_run("new", {"a": vector}, day=2))
    assert (merged.result_gaps[0].outcome, merged.verdicts[0].reason_code) == (gap, code)


def test_vectors_are_not_published_with_the_text():
    assert deadheat(f"publish {sampled_run('run', {'a': RIGHT})} --site site --with-text").code == 0
    assert [path.name for path in Path("site").rglob("*.parquet")] == ["requests.parquet"]
