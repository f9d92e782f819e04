import json
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from deadheat import open_run
from deadheat.cli import app
from tests.doubles.command import deadheat

SAMPLE = Path(__file__).parents[2] / "examples" / "vllm-vs-tgi-cpu"


def test_the_sample_is_predicted_with_ranges_under_a_steps_own_names(tmp_path):
    saved = tmp_path / "estimate.json"
    done = deadheat("predict", SAMPLE, "--concurrency", "4", "--price-per-hour", "tgi=0.2", "-o", saved)
    assert done.code == 0, done.err
    steps = open_run(SAMPLE).summary.steps
    at_four = [each for each in json.loads(saved.read_text())["predictions"] if not each["is_capacity"]]
    assert [each["entrant"] for each in at_four] == ["vllm", "tgi"]
    for each in at_four:
        step = next(step for step in steps if (step.entrant, step.load) == (each["entrant"], each["load"]))
        low, high = each["ranges"]["tpot_ms.p50"]
        assert low < step.tpot_ms.p50 < high < 1.2 * low
        assert each["output_tokens_per_s"] == pytest.approx(step.output_tokens_per_s, rel=0.06)
    assert at_four[1]["cost_per_million_output_tokens"] > 2 * at_four[0]["cost_per_million_output_tokens"]


def test_lengths_far_from_those_measured_get_no_answer_but_a_command_that_runs(tmp_path):

    done = deadheat("predict", SAMPLE, "--prompt-tokens", "400-600", "--rate", "0.1")
    assert done.code == 4
    program, name, *words = shlex.split(done.out.splitlines()[-1])
    flags = get_command(app).commands[name].make_context(name, words).params
    asked = (flags["prompt_tokens"], flags["output_tokens"], flags["rate"], flags["engine"])
    assert (program, *asked) == ("deadheat", "400-600", "64", "0.1", ["vllm", "tgi"])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--workload", "caht"], "chat"),
        (["--rate", "0"], "rate"),
        (["--turns", "0"], "turns"),
    ],
)
def test_a_mistake_is_named(flags, named):
    done = deadheat("predict", SAMPLE, *flags)
    assert done.code == 2
    assert named in done.err
