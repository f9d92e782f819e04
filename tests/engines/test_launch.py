"""What a launch is given, before any runtime starts it."""

import os

import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.launch.preview import example_recipe
from deadheat.engines.runtimes import ports


def test_a_chosen_port_is_one_that_the_kernel_gives_to_no_one_else():
    chosen = ports.choose(None)
    assert len(set(chosen)) == 2
    assert max(chosen) < 32768


@pytest.mark.parametrize(
    ("adapter", "names"),
    [
        ("sglang", ["SGLANG_TEST_RETRACT", "SGL_X"]),
        ("ollama", ["GGML_X", "OLLAMA_NUM_PARALLEL"]),
        ("llama-cpp", ["LLAMA_API_KEY", "LLAMA_ARG_CTX_SIZE"]),
        ("tgi", ["ATTENTION", "MAX_BATCH_TOTAL_TOKENS", "NGROK", "QUANTIZE"]),
    ],
)
def test_each_adapter_knows_its_engines_variables(monkeypatch, adapter, names):
    monkeypatch.setattr(os, "environ", dict.fromkeys([*names, "PATH", "MAX_JOBS", "HF_TOKEN", "VLLM_X"], "1"))
    recipe = example_recipe(BUILT_IN[adapter](), EngineSpec(id="a", model="org/model", runtime="process"))
    assert list(recipe.withheld) == names


@pytest.mark.parametrize(("args", "in_a_file"), [((), True), (("--dp", "2"), False)])
def test_sglangs_workers_meet_in_a_file_and_not_at_a_port(args, in_a_file):
    recipe = example_recipe(BUILT_IN["sglang"](), EngineSpec(id="a", model="org/model", runtime="process", args=args))
    meeting = recipe.env.get("SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE")
    assert meeting == (f"file://{recipe.site.scratch_file}" if in_a_file else None)
    assert (recipe.env["SGLANG_HOST_IP"], recipe.env["GLOO_SOCKET_IFNAME"]) == ("127.0.0.1", "lo")
