"""The sample is a real run folder of format 1, which every later release must open whole."""

from pathlib import Path

import pytest

import deadheat

SAMPLE = Path(__file__).parents[2] / "examples/vllm-vs-tgi-cpu"


def test_the_sample_run_opens_whole():
    result = deadheat.open_run(SAMPLE)
    summary, (verdict,) = result.summary, result.verdicts
    assert [(entrant.id, entrant.version) for entrant in summary.entrants] == [
        ("vllm", "0.32.0"),
        ("tgi", "3.3.6-dev0"),
    ]
    assert (verdict.winner, verdict.ratio, verdict.rounds) == ("vllm", pytest.approx(1.083, abs=0.001), 4)
    assert [round(found.cost_per_million_output_tokens.value, 2) for found in summary.standings] == [1.25, 1.35]
    assert all(step.requests.ok and step.server and step.host for step in summary.steps)
    assert all(launch.cold_start and launch.prefix_probe for launch in summary.launches if not launch.for_curves)
    assert [check.name for check in summary.checks if not check.passed] == []
    result.export("sample.html")
    assert "vllm vs tgi" in Path("sample.html").read_text()
