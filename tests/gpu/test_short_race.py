"""`deadheat run` on the real `transformers serve`, against itself, with a model of random weights."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.doubles import configs, tokenizers
from tests.gpu import smi
from tests.gpu.job import Job
from tests.gpu.variation import variation

pytestmark = pytest.mark.gpu

MODEL = configs.LLAMA_8B | {"num_hidden_layers": 4, "max_position_embeddings": 2048, "bos_token_id": None}
ROUNDS, REPEATS, STREAMS, PROMPT_TOKENS, OUTPUT_TOKENS = 4, 3, 8, 128, 32
WORKLOAD = """
[workloads.repeat{number}]
prompt_tokens = {prompt}
output_tokens = {output}
concurrency = {loads}
seconds = 3
"""
PLAN = """
model = "./model"
rounds = {rounds}
hardware.gpus = ["{gpu}"]
settings.dtype = "float16"
engines.one = {{ adapter = "transformers", runtime = "process" }}
engines.two = {{ adapter = "transformers", runtime = "process" }}
"""


def plan(gpu):
    """Every workload has the same step, to tell a step's spread from a launch's. The first has a lone stream too."""
    loads = [[1, STREAMS]] + [[STREAMS]] * (REPEATS - 1)
    return PLAN.format(rounds=ROUNDS, gpu=gpu) + "".join(
        WORKLOAD.format(number=number, prompt=PROMPT_TOKENS, output=OUTPUT_TOKENS, loads=its_loads)
        for number, its_loads in enumerate(loads, 1)
    )


@pytest.fixture(scope="module")
def race(card, tmp_path_factory):
    folder = tmp_path_factory.mktemp("race")
    (model := folder / "model").mkdir()
    tokenizers.by_word(model)
    with Job("save_model", config=MODEL, folder=str(model)) as job:
        job.answer()
    (folder / "benchmarks.toml").write_text(plan(card.uuid))
    before_mib = smi.used_mib()
    try:
        with smi.following("memory.used", every_ms=500) as memory:
            command = [sys.executable, "-m", "deadheat", "run", "--out", "out"]
            ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    finally:
        for weights in model.glob("*.safetensors"):
            weights.unlink()  # pytest keeps its last few folders.
    (folder / "output.txt").write_text(ran.stdout + ran.stderr)
    assert ran.returncode in (0, 4), ran.stdout + ran.stderr  # 4: a disturbed step spoilt only the verdict.
    summary = json.loads((folder / "out/summary.json").read_text())
    summary["steps"] = [step for step in summary["steps"] if step["status"] != "superseded"]
    return SimpleNamespace(**summary, out=folder / "out", held_mib=[used - before_mib for _, used in memory])


def steps_at(race, streams):
    return [step for step in race.steps if step["load"] == {"concurrency": streams}]


def test_every_launch_starts_on_the_card_and_says_how(race, card, note):
    assert [launch["status"] for launch in race.launches] == ["ok"] * 2 * ROUNDS
    ready_s = [launch["cold_start"]["ready_s"] for launch in race.launches]
    note(f"Race: transformers {race.entrants[0]['version']}, ready in {min(ready_s):.0f} to {max(ready_s):.0f} s")
    note(f"Its run folder: {race.out}")
    assert [found["uuid"] for found in race.host["gpus"]] == [card.uuid]
    assert "unknown" not in {entrant["version"] for entrant in race.entrants}
    for start in (launch["cold_start"] for launch in race.launches):
        assert 0 < start["warm_up_s"] < start["ready_s"] <= start["first_token_s"]
    assert (race.out / "report.html").stat().st_size > 0


def test_every_request_is_answered_in_full(race):
    assert len(race.steps) == 2 * ROUNDS * (REPEATS + 1)
    for step in race.steps:
        answered = step["requests"]["ok"]
        assert (step["status"], step["errors"]) == ("complete", {})
        assert (step["prompt_tokens"], step["output_tokens"]) == (PROMPT_TOKENS * answered, OUTPUT_TOKENS * answered)
        assert 0 < step["ttft_ms"]["p50"] < step["e2e_ms"]["p50"]


def test_every_step_has_the_cards_readings(race, card):
    (limit_w,) = smi.ask("power.limit")
    for step in race.steps:
        found = step["gpu"]
        assert 0 < found["utilization"] <= 1
        assert race.entrants[0]["shape"]["weight_bytes"] < found["memory_share"] * card.memory_mib * 2**20
        assert 0 < found["power_w"] < 1.1 * limit_w
        assert found["joules_per_token"] * step["output_tokens_per_s"] * step["window_s"] == pytest.approx(
            found["energy_j"], rel=0.01
        )
        assert not found["other_processes"]
        assert step["host"]["cpu_cores"] > 0


def test_batching_gives_more_tokens_for_less_energy_each(race):
    for alone, batched in zip(steps_at(race, 1), steps_at(race, STREAMS)[::REPEATS], strict=True):
        assert batched["output_tokens_per_s"] > 1.5 * alone["output_tokens_per_s"]
        assert batched["gpu"]["joules_per_token"] < alone["gpu"]["joules_per_token"]


def test_the_work_that_is_counted_fits_in_the_time_that_the_card_was_busy(race, note):
    if notes := race.entrants[0]["efficiency_notes"]:
        pytest.skip(" ".join(notes))
    for step in (steps_at(race, 1)[0], steps_at(race, STREAMS)[0]):
        note(
            f"At concurrency {step['load']['concurrency']}: {step['output_tokens_per_s']:,.0f} tokens a second, "
            f"{step['gpu']['power_w']:.0f} W, busy {step['gpu']['utilization']:.2f}, flops_share "
            f"{step['efficiency']['flops_share']:.3f}, bandwidth_share {step['efficiency']['bandwidth_share']:.3f}"
        )
    for step in race.steps:
        assert 0 < step["efficiency"]["flops_share"] < step["gpu"]["utilization"]
        assert 0 < step["efficiency"]["bandwidth_share"] < step["gpu"]["utilization"]


def test_the_memory_is_given_back_after_each_launch(race):
    in_use = [held > 256 for held in race.held_mib]
    assert sum(was and not is_now for was, is_now in zip(in_use, [*in_use[1:], False], strict=True)) == 2 * ROUNDS


def test_how_much_launches_and_steps_vary(race, note):
    """A measurement, with a bound only against nonsense: the figures belong to the machine and the engine."""
    steps = steps_at(race, STREAMS)
    rates = [[step["output_tokens_per_s"] for step in steps if step["launch"] == at["id"]] for at in race.launches]
    found = variation(rates)
    low, high = found.between_launches_95
    for launch, its_rates in zip(race.launches, rates, strict=True):
        note(f"Tokens a second in launch {launch['id']}: {', '.join(f'{rate:,.0f}' for rate in its_rates)}")
    note(
        f"Throughput varies by {found.between_launches:.1%} between launches (95%: {low:.1%} to {high:.1%}), "
        f"and by {found.between_steps:.1%} between the steps of one"
    )
    assert 0 < found.between_steps < 0.25
    assert found.between_launches < 0.25
