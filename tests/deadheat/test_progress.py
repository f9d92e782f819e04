"""A race as it goes: in a terminal, a log and a notebook."""

import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import deadheat
from deadheat.cli import display
from deadheat.progress import Progress, mark
from tests.doubles import command
from tests.doubles.curves import step


@pytest.mark.parametrize(
    ("judged", "expected"),
    [
        (step(8, strain=0.9), "pass"),
        (step(8, strain=1.1), "FAIL"),
        (step(8, strain=0.9, sure=False), "pass?"),
        (step(8, strain=0.9, failed=20), "FAIL"),
        (step(8, strain=0.9, kind="rate", backlog_grew=True), "FAIL"),
        (replace(step(8), status="partial"), ""),
        (replace(step(8), targets=None), ""),
    ],
)
def test_a_step_is_marked_as_the_search_judges_it(judged, expected):
    assert mark(judged) == expected


def test_a_row_shows_the_targeted_percentiles_within_80_columns():
    judged = replace(step(256, strain=1.1), entrant="llama.cpp", workload="chat")
    judged.targets.measured_ms = {"ttft_p99_9_ms": 1234.0, "tpot_p50_ms": 45.6}
    row = Progress().row(judged, 80)
    assert len(row) <= 80
    assert " ".join(row.split()).startswith("FAIL llama.cpp chat 256 users TTFT p99.9 1.23 s TPOT p50 45.6 ms")


def test_a_log_gets_one_line_for_each_launch_and_each_step(serve):
    outcome = command.deadheat(f"run --url a={serve().url} {command.QUICK} --concurrency 1,2 --bare --out out")
    assert len(outcome.err.splitlines()) == len(outcome.summary["launches"]) + len(outcome.summary["steps"]) == 3


def test_a_log_gets_a_sign_of_life_in_a_wait_that_is_told_of_once(monkeypatch, capsys):
    monkeypatch.setattr(display, "_LONGEST_SILENCE_S", 0.01)
    with display.Display() as shown:
        shown.status("starting")
        for _ in range(2):
            command.until(lambda: "starting" in capsys.readouterr().err, seconds=10)


@pytest.mark.parametrize("in_notebook", [True, False])
def test_run_shows_progress_only_in_a_notebook(serve, monkeypatch, capsys, in_notebook):
    drawn = []
    output = SimpleNamespace(update=lambda data, raw: drawn.append(data))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None) if in_notebook else SimpleNamespace(),
        display=SimpleNamespace(display=lambda data, **_: output),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    workload = {"concurrency": 2, "requests": 4, "prompt_tokens": 32, "output_tokens": 3}
    plan = {"rounds": 1, "engines": {"a": {"url": serve().url}}, "workloads": {"chat": workload}}
    result = deadheat.run(plan, out="out", bare=True)
    assert capsys.readouterr() == ("", "")
    assert ["4/4 ok" in data["text/plain"] for data in drawn[-1:]] == ([True] if in_notebook else [])
    assert set(result._repr_mimebundle_()) == {"text/html", "text/plain"}
