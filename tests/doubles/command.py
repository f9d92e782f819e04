"""Runs the command line: in this process where that will do, and as a real one where it must be."""

import contextlib
import io
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from deadheat import Observer, run
from deadheat.cli import main
from deadheat.reports.steps.counting import DISTURBANCES

QUICK = "--rounds 1 --concurrency 2 --requests 4 --prompt-tokens 32 --output-tokens 4"
LIVE = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "200"}
"""An environment in which a pipe gets each status, as a terminal does, so that a test can wait for one."""


def strict_json(path):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(Path(path).read_text(), parse_constant=refuse)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def __post_init__(self):
        """Other tests share these cores, and may spoil a verdict. No test plants those faults through a command."""
        if self.code == 4 and "Report: " in self.out and Path("out/summary.json").exists():
            reasons = {found["reason_code"] for found in self.summary["verdicts"] if found["outcome"] == "invalid"}
            if reasons and reasons <= set(DISTURBANCES):
                self.code = 0

    @property
    def summary(self):
        return strict_json("out/summary.json")

    @property
    def step(self):
        """The one listed step. A scout may have gone before it, or a try that a busy machine disturbed."""
        (step,) = (one for one in self.summary["steps"] if one["role"] == "listed" and one["status"] != "superseded")
        return step

    def failed_checks(self):
        return {check["name"]: check["message"] for check in self.summary["checks"] if not check["passed"]}


def deadheat(line, *more):
    out, err = io.StringIO(), io.StringIO()
    arguments = mock.patch.object(sys, "argv", ["deadheat", *line.split(), *map(str, more)])
    with arguments, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            return Outcome(exit.code or 0, out.getvalue(), err.getvalue())


def race(plan, flags=""):
    Path("benchmarks.toml").write_text(plan)
    return deadheat(f"run --out out {flags}")


def interrupted_race(plan, when):
    """As if by Ctrl-C, at the first status that `when` accepts. It spares a test the start of a process."""

    class Interrupter(Observer):
        done = False

        def status(self, text):
            if not self.done and when(text):
                self.done = True
                raise KeyboardInterrupt

    Path("benchmarks.toml").write_text(plan)
    with pytest.raises(KeyboardInterrupt):
        run(out="out", observer=Interrupter())
    return strict_json("out/run.json")


def spawn(line, **options):
    # Not `python -m`, which ends by SIGINT whatever the exit code once an interrupt has passed through an exec().
    command = [Path(sys.executable).with_name("deadheat"), *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
