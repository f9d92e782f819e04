"""What only a process must do."""

import os

import psutil
import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.launch.lifecycle import check_machine


@pytest.fixture
def stage(process_stage):
    return process_stage


def test_a_process_gets_only_its_cores_and_gpus(stage, launch):
    core = max(os.sched_getaffinity(0))
    with launch(stage.spec(cpus=(core,), gpus=("1", "3"))):
        process = psutil.Process(*stage.remains())
        assert process.cpu_affinity() == [core]
        assert process.environ()["CUDA_VISIBLE_DEVICES"] == "1,3"


def test_an_engines_own_variables_come_from_the_plan_alone(stage, launch, monkeypatch):
    shell = {"VLLM_API_KEY": "key-16180", "VLLM_HOST_IP": "0.0.0.0", "VLLM_PLANNED": "shell", "UNRELATED": "kept"}
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    with launch(stage.spec(env={"VLLM_PLANNED": "plan"})) as engine:
        seen = psutil.Process(*stage.remains()).environ()
    assert [seen.get(name) for name in shell] == [None, "127.0.0.1", "plan", "kept"]
    assert (seen["GLOO_SOCKET_IFNAME"], seen["NCCL_SOCKET_IFNAME"]) == ("lo", "lo")
    assert engine.endpoint.api_key is None
    assert "from the shell: VLLM_API_KEY, VLLM_HOST_IP. " in engine.warnings[0]


def test_a_missing_program_and_model_are_both_named(tmp_path):
    spec = EngineSpec(id="a", model=str(tmp_path / "m.gguf"), runtime="process", environment=str(tmp_path))
    program, model = check_machine(BUILT_IN["llama-cpp"](), spec)
    assert program.startswith(f"llama-server is not in {tmp_path}/bin")
    assert model.startswith(f"{tmp_path}/m.gguf does not exist")
