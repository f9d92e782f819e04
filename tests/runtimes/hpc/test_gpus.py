"""Apptainer and Podman start with no GPU and say nothing. Here NVML's cards are made up, and the rest is real."""

from contextlib import nullcontext

import pytest

from deadheat.engines.common.spec import EngineError
from tests.doubles.nvml import Card

pytestmark = pytest.mark.runtimes
NO_MEMORY = {"memory": 3}  # NVML's "not supported"


@pytest.mark.parametrize("stage", ["apptainer", "podman"], indirect=True)
@pytest.mark.parametrize("probe", [True, False])
def test_an_engine_that_is_not_on_its_gpu_fails_its_launch(stage, launch, show_gpus, probe):
    show_gpus(Card(used_mib=900, pids=(1,)))
    with (
        pytest.raises(EngineError, match="given GPU 0, and answers without"),
        launch(stage.spec(gpus=("0",)), probe=probe),
    ):
        assert not probe
    assert not stage.remains()


@pytest.mark.parametrize(
    ("before", "after", "is_checked"),
    [
        (Card(), Card(used_mib=500), True),
        (Card(fails=NO_MEMORY), Card(fails=NO_MEMORY, pids=(7,)), True),
        (Card(fails=NO_MEMORY), Card(fails=NO_MEMORY), False),
    ],
)
def test_either_sign_of_use_will_do_and_doubt_is_said(apptainer_stage, launch, show_gpus, before, after, is_checked):
    show_gpus(before)
    spec = apptainer_stage.spec(gpus=("0",))
    with launch(spec, on_status=lambda text: text == "starting" and show_gpus(after)) as engine:
        assert any("not checked" in warning for warning in engine.warnings) != is_checked
    assert " --nv " in engine.command
    assert "gpus [0]" in apptainer_stage.log()


@pytest.mark.parametrize("gpu", ["0", "1"])
def test_podman_gives_a_gpu_by_cdi_and_one_that_is_not_listed_is_named(podman_stage, launch, show_gpus, gpu):
    show_gpus(Card("GPU-a"), Card("GPU-b"))
    failure = pytest.raises(EngineError, match="nvidia-ctk cdi generate") if gpu == "1" else nullcontext()

    def load(text):
        if text == "starting":
            show_gpus(Card("GPU-a", used_mib=500), Card("GPU-b"))

    with failure, launch(podman_stage.spec(gpus=(gpu,)), on_status=load):
        assert "/dev/nvidia0" in podman_stage.log()
    assert not podman_stage.remains()
