"""What the dry run says of memory, and which model and card a run is reckoned from."""

import json
from pathlib import Path

import pytest

from tests.doubles import nvml, tokenizers
from tests.doubles.command import race
from tests.doubles.configs import LLAMA_8B, SMOLLM2


@pytest.fixture
def rehearse(monkeypatch, show_gpus):
    monkeypatch.setattr("deadheat.prepare.prepared_race.check_machine", lambda *_: [])
    Path("model").mkdir()
    tokenizers.by_word(Path("model"))

    def rehearse(hardware, engine="", config=LLAMA_8B, cards=(), adapter="vllm"):
        show_gpus(*cards)
        Path("model/config.json").write_text(json.dumps(config))
        tables = f"[hardware]\n{hardware}\n[engines.{adapter}]\n{engine}\n[workloads.chat]\nconcurrency = 64"
        return race(f'model = "model"\n{tables}', "--dry-run").out

    return rehearse


def test_a_named_card_is_sized_with_no_gpu_here(rehearse):
    shown = rehearse('gpu = "H100 SXM"')
    assert "weights: 15.0 GiB for 8.03B parameters, in 90% of 1 × H100 SXM (80 GiB)" in shown
    assert "KV cache: about 55.5 GiB, or 455k tokens" in shown
    assert "chat: room for about 592 of its longest requests (768 tokens) at once\n" in shown
    assert "passed every check" in shown


@pytest.mark.parametrize(
    ("hardware", "engine", "config", "said"),
    [
        ('gpu = "L4"', "settings = { memory_share = 0.7 }", LLAMA_8B, "no room for a KV cache"),
        ('gpu = "L4"', "", LLAMA_8B, "Set `max_context`"),
        ('gpu = "L4"', "settings = { max_context = 65536 }", LLAMA_8B, "Lower `max_context`"),
    ],
)
def test_a_launch_that_would_not_start_is_warned_of(rehearse, hardware, engine, config, said):
    shown = rehearse(hardware, engine, config)
    assert said in shown.partition("warning: vllm: ")[2]
    assert "passed every check" not in shown


@pytest.mark.parametrize(
    ("hardware", "engine", "said"),
    [
        ('gpu = "L4"', "settings = { max_context = 4096 }", "at 64 users, some may wait"),
        ('gpu = "L4"', 'args = ["-q", "fp8", "--gpu-memory-utilization=0.8"]', "8.5 GiB for 8.03B parameters, in 80%"),
        ('gpu = "L4"\ngpus = [0, 1]', "", "2 × L4"),
        ('gpu = "L4"\ngpus = [0, 1]', 'args = ["--data-parallel-size", "2"]', "Bandwidth use and memory fit"),
        ('gpu = "Mine"\ngpu_memory_gib = 32', "", "1 × Mine (32 GiB)"),
        ('gpu = "H100"', "", "H100 is not a card that deadheat knows"),
        ("gpus = [0]", "", "name it with `gpu`"),
    ],
)
def test_the_estimate_follows_the_plan(rehearse, hardware, engine, said):
    assert said in rehearse(hardware, engine)


def test_a_card_that_is_here_comes_before_the_plans(rehearse):
    assert "1 × H100 SXM (79.6 GiB)" in rehearse('gpu = "L4"', cards=[nvml.Card("GPU-a")])


def test_no_estimate_is_made_on_a_cpu_or_for_gguf(rehearse):
    assert "weights:" not in rehearse("gpus = []")
    assert "config.json does not describe" in rehearse('gpu = "L4"', adapter="llama-cpp")


@pytest.mark.parametrize("cached", [True, False])
def test_an_endpoint_is_reckoned_from_the_hubs_cache_and_never_the_hub(serve, monkeypatch, tmp_path, cached):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("it asked the hub"))
    if cached:
        for path, text in {"refs/main": "abc", "snapshots/abc/config.json": json.dumps(SMOLLM2)}.items():
            (file := tmp_path / "models--org--m" / path).parent.mkdir(parents=True)
            file.write_text(text)
    server = serve(lambda exchange: exchange.stream())
    engine = f'[engines.e]\nurl = "{server.url}"\ngpu = "NVIDIA B200"\ngpu_count = 1'
    workload = "[workloads.w]\nprompt_tokens = 32\noutput_tokens = 4\nconcurrency = 1\nrequests = 2"
    summary = race(f'model = "org/m"\nrounds = 1\n{engine}\n{workload}', "--bare").summary
    (entrant,), (step,) = summary["entrants"], summary["steps"]
    assert entrant["card"]["name"] == "B200"
    if cached:
        assert 0 < step["efficiency"]["flops_share"] < 1
    else:
        assert step["efficiency"] is None
        assert "config.json was not found" in entrant["efficiency_notes"][0]


def test_a_file_is_said_to_repeat_even_if_one_pass_should_do(serve):
    Path("prompts.txt").write_text("".join(f"prompt {number}\n" for number in range(50)))
    server = serve(lambda exchange: exchange.stream())
    plan = f'[engines.e]\nurl = "{server.url}"\n[workloads.w]\nfile = "prompts.txt"\nconcurrency = 1'
    shown = race(plan, "--dry-run").out
    assert "The file has 50 rows, and starts again after that many" in shown
    assert "will be sent" not in shown
