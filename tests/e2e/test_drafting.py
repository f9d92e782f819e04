"""A race with no plan file: what is chosen on which machine, and that the choice is saved and can be resumed."""

import json
import os
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from deadheat.engines.runtimes import pip
from tests.doubles import tokenizers
from tests.doubles.command import deadheat
from tests.doubles.configs import LLAMA_8B, MIXTRAL, QWEN_7B, SMOLLM2
from tests.doubles.nvml import Card

BOTH = "--model model --engine vllm --engine sglang"
L4 = Card("GPU-d", "NVIDIA L4", (8, 9), 23034)
RTX_4090 = Card("GPU-c", "NVIDIA GeForce RTX 4090", (8, 9), 24564)
NO_DOCKER = ["Docker is not running. Start it."]


@pytest.fixture
def machine(show_gpus, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("deadheat.engines.runtimes.pip._resolve", lambda _, python: pip._Resolution(python))
    which = shutil.which  # Whether or not this machine has Apptainer, only one in the working folder counts.
    monkeypatch.setattr(
        shutil, "which", lambda name, **more: which(f"./{name}" if name == "apptainer" else name, **more)
    )
    Path("model").mkdir()
    tokenizers.by_word(Path("model"))

    def machine(*cards, config=QWEN_7B, docker=(), **driver):
        show_gpus(*cards, **driver)
        monkeypatch.setattr("deadheat.engines.runtimes.docker.Container.machine_problems", lambda *_: docker)
        Path("model/config.json").write_text(json.dumps({"max_position_embeddings": 32768} | config))

    return machine


def drafted(flags=BOTH):
    """What `init` writes, which must pass its own dry run."""
    assert deadheat(f"init {flags}").code == 0
    dry_run = deadheat("run --dry-run")
    assert dry_run.code == 0, dry_run.out
    return tomllib.loads(Path("benchmarks.toml").read_text())


def test_on_a_healthy_h100_both_run_from_their_images(machine):
    machine(Card())
    plan = drafted(f"{BOTH} --budget 20m")
    assert [list(engine) for engine in plan["engines"].values()] == [["image"], ["image"]]
    assert (plan["budget"], plan["hardware"], plan["settings"]) == ("20m", {"gpus": ["0"]}, {"max_context": 4096})
    assert plan["workloads"]["chat"]["slo"] == {"ttft_p95_ms": 500, "tpot_p95_ms": 50}


def test_on_a_pod_with_no_docker_each_gets_an_environment(machine):
    machine(Card(), docker=NO_DOCKER)
    assert drafted()["engines"] == {"vllm": {"pip": ["vllm==0.35.0"]}, "sglang": {"pip": ["sglang==1.0.1"]}}


def test_on_a_cluster_with_apptainer_and_no_docker_each_runs_from_its_image(machine):
    machine(Card(), docker=NO_DOCKER)
    Path("apptainer").touch(0o755)
    assert drafted()["engines"]["vllm"] == {"runtime": "apptainer", "image": "vllm/vllm-openai:v0.35.0"}


def test_an_image_file_is_found_beside_its_plan_and_only_apptainer_takes_it(machine):
    machine(Card())
    Path("plans").mkdir()
    for runtime, said in [("apptainer", "There is no file"), ("docker", "Docker cannot start the file")]:
        engine = f'engines.vllm = {{ runtime = "{runtime}", image = "v.sif" }}'
        Path("plans/a.toml").write_text(f'model = "../model"\n{engine}\nworkloads.chat.concurrency = 1')
        refusal = deadheat("run plans/a.toml --dry-run")
        assert refusal.code
        assert f"{said} {Path.cwd()}/plans/v.sif" in " ".join((refusal.out + refusal.err).split())


def test_an_older_driver_gets_the_release_that_runs_on_it(machine):
    machine(Card(), driver="570.86", cuda=(12, 8))
    assert "v0.32.0" in drafted("--model model --engine vllm")["engines"]["vllm"]["image"]


def test_a_slow_card_gets_a_target_that_it_can_meet(machine):
    machine(L4)
    assert drafted()["workloads"]["chat"]["slo"]["tpot_p95_ms"] == 150  # One pass takes at least 52 ms.


@pytest.mark.parametrize(("config", "gpus"), [(LLAMA_8B, ["1"]), (MIXTRAL, ["1", "2"])])
def test_it_takes_the_fewest_idle_cards_that_hold_the_model(machine, config, gpus):
    machine(Card("GPU-a", used_mib=70_000), Card("GPU-b"), Card("GPU-c"), Card("GPU-d"), config=config)
    assert drafted()["hardware"]["gpus"] == gpus


@pytest.mark.parametrize(
    ("config", "flags", "gpus"),
    [
        (QWEN_7B, "", ["1"]),
        (QWEN_7B | {"torch_dtype": "float32"}, "", ["1", "0"]),
        (LLAMA_8B, "--prompt-tokens 60000", ["1", "0"]),
    ],
)
def test_the_type_and_the_prompts_count_and_a_card_with_a_desktop_comes_last(machine, config, flags, gpus):
    machine(replace(RTX_4090, uuid="GPU-e", used_mib=1536), RTX_4090, config=config)
    said = deadheat(f"run {BOTH} {flags} --dry-run")
    assert (said.code, f'device={",".join(gpus)}"' in said.out) == (0, True), said.out


def test_a_card_without_bfloat16_gets_float16_and_refuses_a_plan_that_insists(machine):
    machine(Card(name="Tesla T4", capability=(7, 5), total_mib=15360), config=SMOLLM2)
    drafted(f"{BOTH} --slo ttft_p95_ms=900 --price-per-gpu-hour 0.5")
    assert deadheat("run --dry-run").out.count("--dtype float16") == 2
    plan = Path("benchmarks.toml")
    plan.write_text(plan.read_text().replace("[settings]", '[settings]\ndtype = "bfloat16"'))
    refused = deadheat("run --dry-run")
    assert (refused.code, 'dtype = "float16"' in refused.out) == (1, True)


def test_a_hidden_gpu_is_not_taken_for_a_missing_one(machine, monkeypatch):
    machine(Card())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" in deadheat(f"run {BOTH} --dry-run").err


def test_a_short_context_bounds_the_settings_and_the_traffic(machine):
    machine(Card(), config=QWEN_7B | {"max_position_embeddings": 1024})
    plan = drafted()
    assert (plan["settings"]["max_context"], plan["workloads"]["chat"]["prompt_tokens"]) == (1024, 32)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (BOTH, "need an NVIDIA GPU"),
        ("--model ./nope --engine vllm", "does not exist"),
        ("--model model", "--engine vllm"),
        ("--model model --engine vlm", "Did you mean vllm?"),
        ("--model model --engine openai", "--url"),
        ("--model model --engine vllm --engine vllm", "twice"),
        (f"{BOTH} --header A:b", "--header is for a running server"),
    ],
)
def test_what_cannot_be_drafted_is_refused_with_the_way_out(machine, flags, named):
    machine()
    outcome = deadheat(f"run {flags} --out out")
    assert (outcome.code, named in outcome.err, Path("out").exists()) == (2, True, False)


def test_a_race_with_no_plan_saves_its_plan_and_is_resumed_from_it(machine, engine_environment, monkeypatch):
    machine()
    monkeypatch.setenv("PATH", f"{engine_environment}/bin{os.pathsep}{os.environ['PATH']}")
    Path("prompts.txt").write_text("one\ntwo\n")
    line = "run --model model --engine vllm --file prompts.txt --concurrency 1 --requests 2 --output-tokens 4 --bare"
    outcome = deadheat(f"{line} --rounds 1 --out out --system", "Only the house style.")
    assert (outcome.code, outcome.step["requests"]["ok"], "on your PATH" in outcome.err) == (0, 2, True)
    saved = Path("out/plan.toml").read_text()
    assert (tomllib.loads(saved)["engines"], "house style" in saved) == ({"vllm": {"runtime": "process"}}, False)

    machine(Card())  # A resume keeps to what was chosen, though the machine now looks different.
    again = deadheat(f"{line} --rounds 1 --out out --resume --system", "Only the house style.")
    assert (again.code, len(again.summary["launches"])) == (0, 1)
    priced = deadheat(f"{line} --rounds 1 --out out --resume --price-per-hour 3 --system", "Only the house style.")
    assert "hardware.price_per_hour changed" in priced.err
    whole = deadheat(f"{line.removesuffix(' --bare')} --rounds 1 --out out --resume --system", "Only the house style.")
    assert "--bare changed" in whole.err
