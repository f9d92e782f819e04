"""What is refused before anything is downloaded, on cards that the real NVML binding is shown."""

import json
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from pynvml import NVML_ERROR_GPU_IS_LOST, NVML_ERROR_NO_PERMISSION, NVML_ERROR_NOT_SUPPORTED

from deadheat.engines.runtimes import ownership, session
from deadheat.plan.file import load_plan
from deadheat.prepare.estimate import forecast
from deadheat.prepare.prepared_race import PreparedRace
from tests.doubles import tokenizers
from tests.doubles.command import race
from tests.doubles.configs import GEMMA3_4B, GEMMA3_27B, MIXTRAL, QWEN3_MOE, QWEN_7B
from tests.doubles.nvml import Card

SHIPPED = (Path(__file__).parents[2] / "benchmarks.toml").read_text().replace("Qwen/Qwen2.5-7B-Instruct", "model")
ANY_GPU = SHIPPED.replace("gpus = [0]", "")
QWEN = QWEN_7B | {"max_position_embeddings": 32768}
H100 = Card()
A100 = Card("GPU-b", "NVIDIA A100-SXM4-80GB", (8, 0), 81920)
RTX_4090 = Card("GPU-c", "NVIDIA GeForce RTX 4090", (8, 9), 24564)
L4 = Card("GPU-d", "NVIDIA L4", (8, 9), 23034)
FOUR = [Card(f"GPU-{letter * 8}") for letter in "abcd"]
SLICE = Card("MIG-1", "NVIDIA A100-SXM4-80GB MIG 3g.40gb", total_mib=40192)
SPLIT = replace(
    A100, mig=True, slices=(SLICE, replace(SLICE, uuid="MIG-2")), fails={"memory": NVML_ERROR_NO_PERMISSION}
)


@pytest.fixture
def on(show_gpus, monkeypatch, tmp_path):
    """Runs a plan on a machine with these cards, whose Docker lacks nothing."""
    monkeypatch.setattr("deadheat.engines.runtimes.docker.Container.machine_problems", lambda *_: [])
    monkeypatch.setattr("deadheat.engines.runtimes.docker.remove_orphans", lambda _: [])
    monkeypatch.setattr("deadheat.engines.runtimes.session.remove_orphans", lambda _: [])
    monkeypatch.setattr("deadheat.race.launcher.launched", lambda *_, **__: pytest.fail("it began a launch"))
    monkeypatch.setattr("deadheat.race.launcher._FREED_S", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    Path("model").mkdir()
    tokenizers.by_word(Path("model"))

    def on(*cards, plan=SHIPPED, config=QWEN, flags="--dry-run"):
        show_gpus(*cards)
        shutil.rmtree("out", ignore_errors=True)
        Path("model/config.json").write_text(json.dumps(config))
        return race(plan, flags)

    return on


def with_hardware(keys):
    return SHIPPED.replace("gpus = [0]", keys)


def with_settings(keys, plan=SHIPPED):
    return plan.replace("prefix_caching = true", keys)


def assert_refused(on, code, said, *cards, **given):
    for flags in ("--dry-run", ""):
        outcome = on(*cards, flags=flags, **given)
        assert (outcome.code, said in " ".join((outcome.out + outcome.err).split())) == (code, True), outcome


@pytest.mark.parametrize("card", [H100, A100, RTX_4090], ids=lambda card: card.name)
def test_a_healthy_card_passes(on, card):
    outcome = on(card)
    assert (outcome.code, outcome.out.splitlines()[-1]) == (0, "The plan and this machine passed every check.")


@pytest.mark.parametrize("metric", ["tpot", "itl"])
def test_a_target_under_the_cards_floor_is_refused(on, metric):
    said = f"{metric}_p95_ms = 50 of workload chat: even for one user, the L4 takes 52.4 ms"
    assert_refused(on, 2, said, L4, plan=SHIPPED.replace("tpot", metric))


@pytest.mark.parametrize(
    "plan",
    [
        SHIPPED.replace("tpot_p95_ms = 50", "tpot_p95_ms = 79"),
        with_settings('speculation = { method = "ngram", tokens = 3 }'),
        with_settings('quantization = "fp8"'),
        with_hardware("gpus = [0, 1]"),
    ],
    ids=["target", "speculation", "quantization", "GPUs"],
)
def test_each_way_out_from_under_the_floor_works(on, plan):
    assert on(L4, replace(L4, uuid="GPU-e"), plan=plan).code == 0


def test_only_the_experts_that_a_token_meets_set_the_floor(on):
    assert "takes 2.0 ms" in on(H100, plan=SHIPPED.replace("= 50 ", "= 1 "), config=QWEN3_MOE).out


def test_a_slow_card_lengthens_the_estimate(on):
    def round_s(card):
        on(card)
        return forecast(PreparedRace(load_plan("benchmarks.toml"), bare=False)).curves_s

    assert round_s(L4) - round_s(H100) == pytest.approx(2 * 5 * 2 * 256 * (0.0524 - 0.025), rel=0.01)


def test_a_sweep_skips_only_what_is_ruled_out(on):
    outcome = on(RTX_4090, plan=SHIPPED + "[engines.vllm.sweep]\nmemory_share = [0.5, 0.9]")
    assert (outcome.code, "skipped 1, as It cannot start" in outcome.out) == (0, True)


def test_a_gpu_that_is_largely_in_use_is_refused(on):
    assert_refused(on, 1, "is in use: 74,000 of its 81,559 MiB", replace(H100, used_mib=74000))
    assert on(H100, replace(A100, used_mib=74000)).code == 0


def test_a_desktop_is_noticed_and_taken_from_the_fit(on):
    assert "KV cache: about 5.9 GiB" in on(RTX_4090).out
    outcome = on(replace(RTX_4090, used_mib=1536, graphics_pids=(1,)))
    assert (outcome.code, "KV cache: about 4.4 GiB" in outcome.out, "draws a desktop" in outcome.out) == (0, True, True)


def test_a_small_use_that_leaves_too_little_is_refused(on):
    assert_refused(on, 1, "Others hold 3.0 GiB", replace(RTX_4090, total_mib=17000, used_mib=3072))


def test_what_an_orphan_holds_is_not_held_against_the_race(on, show_gpus, monkeypatch):
    machine, _, _ = ownership.mark().rsplit(" ", 2)
    owner, busy = f"{machine} {os.getpid()} -99", replace(H100, used_mib=74000)
    alive = [owner]

    def remove_orphans(is_gone):
        return [f"process of {alive.pop()}"] if is_gone(owner) else []

    monkeypatch.setattr(session, "remove_orphans", remove_orphans)
    outcome = on(busy)
    assert (outcome.code, alive, "every check" in outcome.out) == (0, [owner], False)
    assert "KV cache: about 56.0 GiB" in outcome.out
    assert "removes what an earlier run left" in outcome.out

    assert PreparedRace(load_plan("benchmarks.toml"), bare=False).gpus[0].used_mib is None

    freed_a_little_later = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: show_gpus(H100))
    monkeypatch.setattr("deadheat.engines.gpu.devices.time", freed_a_little_later)
    with pytest.raises(pytest.fail.Exception, match="it began a launch"):
        on(busy, flags="")


@pytest.mark.parametrize(("card", "config"), [(RTX_4090, GEMMA3_27B), (H100, MIXTRAL)])
def test_a_model_that_cannot_fit_is_refused(on, card, config):
    assert_refused(on, 2, "It cannot start: the weights and one request take at least", card, config=config)


def test_an_engine_that_offloads_is_only_warned(on):
    plan = SHIPPED.replace("[engines.tgi]", 'args = ["--cpu-offload-gb", "40"]\n[engines.tgi]')
    outcome = on(H100, plan=plan, config=MIXTRAL, flags="--dry-run --engine vllm")
    assert (outcome.code, "warning: vllm: It is unlikely to start" in outcome.out) == (0, True)


@pytest.mark.parametrize(("config", "parameters"), [(GEMMA3_27B, "27.0B"), (GEMMA3_4B, "3.88B")])
def test_a_language_model_inside_a_larger_one_is_counted(on, config, parameters):
    assert f"for {parameters} parameters" in on(H100, config=config).out


def test_an_unknown_architecture_is_unchecked_unless_its_files_are_too_large(on):
    scout = {"model_type": "llama4", "text_config": {"model_type": "llama4_text"}}
    shown = on(H100, config=scout, flags="--dry-run --engine vllm").out
    assert "not checked: vllm: whether the model and its KV cache fit" in shown
    assert shown.endswith("passed the checks that could be made.\n")
    Path("model/model.safetensors.index.json").write_text('{"metadata": {"total_size": 217283587072}}')
    assert_refused(on, 2, "It cannot start", H100, config=scout)


@pytest.mark.parametrize(
    ("rope", "is_refused"),
    [
        (None, True),
        ({"rope_type": "llama3", "factor": 8}, True),
        ({"type": "yarn", "factor": 4, "original_max_position_embeddings": 512}, True),
        ({"type": "yarn", "factor": 4, "original_max_position_embeddings": 2048}, False),
        ({"type": "linear", "factor": 2}, False),
    ],
)
def test_max_context_is_held_against_the_config(on, rope, is_refused):
    outcome = on(H100, config=QWEN | {"max_position_embeddings": 2048, "rope_scaling": rope})
    said = "`max_context` is 4,096, and the model's config.json allows 2,048 tokens"
    assert (outcome.code, said in outcome.out) == (2 * is_refused, is_refused)


@pytest.mark.parametrize(
    ("listed", "first"), [("3", "3"), ("2, 1", "2"), ("GPU-bbbbbbbb", "1"), ("GPU-d,0", "3"), ("1,9,0", "1")]
)
def test_the_default_gpu_is_the_first_that_the_shell_leaves(on, monkeypatch, listed, first):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    shown = on(*FOUR, plan=ANY_GPU.replace('image = "vllm/vllm-openai:v0.35.0"', 'runtime = "process"')).out
    assert (f"CUDA_VISIBLE_DEVICES={first} " in shown, f'"device={first}"' in shown) == (True, True)


@pytest.mark.parametrize(
    ("listed", "said"), [("3", "leaves 3"), ("1,9,0", "leaves 1"), ("", "leaves none"), ("7", "names no usable GPU")]
)
def test_a_gpu_that_the_shell_hides_is_refused(on, monkeypatch, listed, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert_refused(on, 2, said, *FOUR)


def test_with_every_gpu_hidden_the_default_is_the_cpu(on, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    on(H100, plan=ANY_GPU)
    assert PreparedRace(load_plan("benchmarks.toml"), bare=False).gpus == []


def test_numbers_of_unlike_cards_need_an_order(on, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in on(L4, H100, plan=ANY_GPU).err
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert "1 × H100 SXM" in on(L4, H100, plan=ANY_GPU).out


@pytest.mark.parametrize("call", ["handle", "uuid", "memory"])
def test_a_lost_gpu_matters_only_if_it_is_wanted(on, call):
    lost = replace(A100, fails={call: NVML_ERROR_GPU_IS_LOST})
    assert on(H100, lost).code == 0
    assert "GPU 0 does not answer (GPU is lost)" in on(lost, plan=ANY_GPU).out


def test_memory_that_cannot_be_read_is_said_to_be_unchecked(on):
    outcome = on(replace(H100, fails={"memory": NVML_ERROR_NO_PERMISSION}))
    assert (outcome.code, "(80 GiB)" in outcome.out, "every check" in outcome.out) == (0, True, False)
    assert "not checked: vllm, tgi: whether GPU 0 (NVIDIA H100 80GB HBM3) is free" in outcome.out


def test_unified_memory_is_the_machines(on):
    shown = on(Card(name="NVIDIA GB10", fails={"memory": NVML_ERROR_NOT_SUPPORTED})).out
    assert f"1 × NVIDIA GB10 ({psutil.virtual_memory().total // 2**20 / 1024:.3g} GiB)" in shown


def test_a_mig_card_is_used_by_the_slice(on, monkeypatch):
    assert_refused(on, 1, "Put one of its slices in `gpus`: MIG-1", SPLIT)
    outcome = on(SPLIT, plan=with_hardware('gpus = ["MIG-2"]\ngpu = "A100 SXM 80GB"'))
    assert (outcome.code, "MIG 3g.40gb (39.2 GiB)" in outcome.out, "device=MIG-2" in outcome.out) == (0, True, True)
    assert "device=MIG-1" in on(SPLIT, plan=ANY_GPU).out
    assert "cannot spread one model" in on(SPLIT, plan=with_hardware('gpus = ["MIG-1", "MIG-2"]')).err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-2")
    assert "device=MIG-2" in on(SPLIT, plan=ANY_GPU).out


def test_naming_another_card_never_replaces_the_memory_that_is_there(on):
    assert "1 × L40S (24 GiB)" in on(replace(RTX_4090, name="NVIDIA RTX 4500"), plan=with_hardware('gpu = "L40S"')).out
