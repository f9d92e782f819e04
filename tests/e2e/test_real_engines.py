"""The demo's plan, shortened, on the real llama.cpp and Ollama. `make test-engines` runs it."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.doubles.command import race

EXAMPLES = Path(__file__).parents[2] / "examples"
WORKLOADS = """
[workloads.chat]
prompt_tokens = 32
output_tokens = 12
concurrency = [1, 2]
seconds = 2

[workloads.raw]
api = "completions"
prompt_tokens = 32
output_tokens = 12
concurrency = 2
requests = 4
"""


@pytest.fixture(autouse=True)
def the_same_prompts_every_time(monkeypatch):
    """Ollama and the Messages API cannot be told to write up to the cap, and a rare prompt gets a shorter reply."""
    monkeypatch.setattr("deadheat.race.run_writer.secrets", SimpleNamespace(token_hex=lambda size: "00" * size))


@pytest.mark.real_engines
def test_llama_cpp_against_ollama():
    engines = (EXAMPLES / "demo.toml").read_text().partition("[workloads.")[0]
    engines = engines.replace("budget = ", "# budget = ")
    outcome = race(engines.replace('"../', f'"{EXAMPLES.parent}/') + WORKLOADS, "--rounds 1")
    assert outcome.code == 0, outcome.err
    summary = outcome.summary
    steps = [step for step in summary["steps"] if step["status"] != "superseded"]
    assert [launch["status"] for launch in summary["launches"]] == ["ok", "ok"]
    assert "unknown" not in {entrant["version"] for entrant in summary["entrants"]}
    assert len(steps) == 6
    for step in steps:
        answered = step["requests"]["ok"]
        assert (step["errors"], step["output_tokens"]) == ({}, 12 * answered)
        assert step["prompt_tokens"] == (32 if step["workload"] == "raw" else 62) * answered
        assert 0 < step["ttft_ms"]["p50"] < step["e2e_ms"]["p50"]
    assert not {"same_traffic", "same_work"} & outcome.failed_checks().keys()


@pytest.mark.real_engines
def test_ollama_cuts_in_silence_and_llama_cpp_refuses():
    outcome = race((EXAMPLES / "accuracy.toml").read_text().replace('"../', f'"{EXAMPLES.parent}/'))
    assert outcome.code == 0, outcome.err
    found = {found["entrant"]: (found["outcome"], found["from_tokens"]) for found in outcome.summary["truncation"]}
    assert found == {"llama-cpp": ("refuses", 288), "ollama": ("cuts", 288)}
    assert [(found["questions"], found["failed"]) for found in outcome.summary["accuracy"]] == [(12, 0), (12, 0)]


@pytest.mark.real_engines
def test_responses_and_messages_count_the_tokens_that_chat_does():
    engines = (EXAMPLES / "demo.toml").read_text().partition("[workloads.")[0].replace("budget = ", "# budget = ")
    keys = "prompt_tokens = 32\noutput_tokens = 8\nturns = 2\nthinking = false\nconcurrency = 1\nrequests = 1\n"
    workloads = "".join(f'[workloads.{api}]\napi = "{api}"\n{keys}' for api in ("chat", "responses", "messages"))
    outcome = race(engines.replace('"../', f'"{EXAMPLES.parent}/') + workloads, "--rounds 1 --bare")
    assert outcome.code == 0, outcome.err
    steps = [step for step in outcome.summary["steps"] if step["status"] != "superseded"]
    counts = [(step["requests"]["ok"], step["prompt_tokens"], step["output_tokens"]) for step in steps]
    assert counts == [(2, 175, 16)] * 6


@pytest.mark.real_engines
def test_llama_cpp_against_ollama_on_embeddings():
    engines = (EXAMPLES / "embeddings.toml").read_text().partition("[workloads.")[0]
    engines = engines.replace("budget = ", "# budget = ").replace('"../', f'"{EXAMPLES.parent}/')
    workload = '[workloads.w]\napi = "embeddings"\nbatch = 3\nprompt_tokens = 32\nconcurrency = [1, 2]\nseconds = 2'
    outcome = race(engines + workload, "--rounds 1")
    assert outcome.code == 0, outcome.err
    steps = [step for step in outcome.summary["steps"] if step["status"] != "superseded"]
    assert len(steps) == 4
    for step in steps:
        answered = step["requests"]["ok"]
        assert answered and step["errors"] == {}
        assert step["prompt_tokens"] == 3 * (32 + 2) * answered  # The tokenizer puts one at each end.
    assert not {"same_traffic", "same_work"} & outcome.failed_checks().keys()
    (gap,) = outcome.summary["result_gaps"]
    assert (gap["outcome"], gap["vectors"]["dimensions"]) == ("agree", [384, 384])


@pytest.mark.real_engines
def test_ollama_gives_the_probabilities_that_llama_cpp_does():
    engines = (EXAMPLES / "accuracy.toml").read_text().partition("[workloads.")[0]
    workload = (
        '[workloads.raw]\napi = "completions"\nprompt_tokens = 16\noutput_tokens = 4\nconcurrency = 2\nrequests = 2\n'
    )
    fidelity = '[accuracy.fidelity]\nreference = "llama-cpp"\nquestions = 20'
    outcome = race(engines.replace('"../', f'"{EXAMPLES.parent}/') + workload + fidelity)
    assert outcome.code == 0, outcome.err
    _, ollama = outcome.summary["fidelity"]
    assert ollama["kl_divergence"] < 1e-4
    assert min(ollama["positions"] / 20, ollama["same_top_token"]) >= 0.9
