"""What only a real Apptainer must do."""

import os
import re

import pytest

from deadheat.engines.common.cache import cache_dir
from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.runtimes.sif import Conversion
from tests.doubles.command import until
from tests.doubles.hub import serving
from tests.runtimes.stage import VLLM

pytestmark = pytest.mark.runtimes


@pytest.fixture
def stage(apptainer_stage):
    return apptainer_stage


def engine_of(stage):
    (engine,) = (process for process in stage.remains() if process.name() == "vllm")
    return engine


def test_a_named_image_is_converted_once_and_then_needs_no_registry(stage, launch, double_image):
    with double_image.in_a_registry() as name, launch(stage.spec(image=name)) as first:
        pass
    with launch(stage.spec(image=name)) as second:
        pass
    assert [engine.cold_start.warm["program"] for engine in (first, second)] == [False, True]
    assert (second.image, second.image_digest) == (name, first.image_digest)
    assert re.fullmatch("sha256:[0-9a-f]{64}", first.image_digest)


def test_an_archive_is_converted_again_only_when_it_is_written_anew(stage, launch, double_image, tmp_path):
    archive, were_present = tmp_path / "engine.tar", []
    for is_written in (True, False, True):
        if is_written:
            archive.write_bytes(double_image.archive())
        with launch(stage.spec(image=str(archive))) as engine:
            were_present.append(engine.cold_start.warm["program"])
    assert were_present == [False, True, False]


def test_an_image_that_cannot_be_had_is_named_and_nothing_of_it_is_kept(stage, launch, double_image, tmp_path):
    (tmp_path / "text.sif").write_text("no image")
    (tmp_path / "text.tar").write_text("no archive")
    with double_image.in_a_registry() as name:
        next_steps = {
            name + "0": "apptainer build engine.sif",
            f"{tmp_path}/text.sif": "build that file again",
            f"{tmp_path}/text.tar": "docker save",
            f"{tmp_path}/absent.sif": "Check `image`",
        }
        for image, next_step in next_steps.items():
            with pytest.raises(EngineError, match=f"(?s){image}.*{next_step}"), launch(stage.spec(image=image)):
                pass
    assert {path.suffix for path in (cache_dir() / "apptainer").iterdir()} == {".lock"}


def test_a_missing_apptainer_is_named_with_the_next_step(stage, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "module load apptainer" in check_machine(VLLM, stage.spec())[0]


def test_it_gets_its_own_cores_and_variables_and_nothing_of_the_shell(stage, launch, monkeypatch, tmp_path_factory):
    private = tmp_path_factory.mktemp("home")
    (private / "token").write_text("hf_27182")
    leaks = ("HF_TOKEN", "APPTAINERENV_HF_TOKEN", "SINGULARITYENV_LEAK", "http_proxy", "UNRELATED")
    for name, value in (dict.fromkeys(leaks, "hf_27182") | {"HOME": private, "APPTAINER_BIND": private}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(private)
    core, text = max(os.sched_getaffinity(0)), 'it\'s $HOME, `id` and "a=b"'
    with launch(stage.spec(cpus=(core,), args=("--x", text), env={"TEXT": text, "DOUBLE_FILES": f"{private}/*"})):
        engine = engine_of(stage)
        seen, ports = engine.environ(), [each.laddr for each in engine.net_connections() if each.status == "LISTEN"]
        assert (engine.cpu_affinity(), engine.cmdline()[-1], seen["TEXT"]) == ([core], text, text)
    assert "27182" not in str(seen)
    assert (seen["CUDA_VISIBLE_DEVICES"], seen["GLOO_SOCKET_IFNAME"]) == ("", "lo")
    assert [port.ip for port in ports] == ["127.0.0.1"]
    assert "user 1000 in /app" in stage.log()
    assert str(private) not in stage.log()
    assert not list(cache_dir().glob("state/*/launch-*"))


def test_a_local_model_is_read_only_whatever_its_path(stage, launch, tmp_path):
    model = tmp_path / 'a,b:c "d"'
    model.mkdir()
    (tmp_path / "blob").write_text("{}")
    (model / "config.json").symlink_to("../blob")
    (model / "weights").write_text("")
    with launch(stage.spec(model=str(model), env={"DOUBLE_FILES": f"{model}/*"})):
        pass
    assert re.findall(r"file (..) .*/(\S+)", stage.log()) == [("r-", "config.json"), ("r-", "weights")]


def test_a_model_from_the_hub_is_fetched_outside_and_is_read_only(stage, launch, monkeypatch):
    spec = stage.spec(model="org/model", env={"DOUBLE_FILES": "/deadheat/hub/*/snapshots/*/*"})
    with serving({"org/model": {"model.safetensors": b"1"}}, monkeypatch), launch(spec):
        assert engine_of(stage).environ()["HF_HUB_OFFLINE"] == "1"
    assert re.findall(r"file (..) .*/(\S+)", stage.log()) == [("r-", "model.safetensors")]


def test_it_can_write_in_its_own_folder(stage, launch):
    with launch(stage.spec(env={"HOLD": str(kept := cache_dir() / "state/vllm-apptainer/kept")})):
        pass
    assert kept.exists()


def test_an_images_entrypoint_can_be_replaced(stage, launch, monkeypatch):
    monkeypatch.setattr("deadheat.engines.adapters.vllm.names_release_before", lambda *_: True)
    with launch(stage.spec()):
        pass
    assert "user 1000" not in stage.log()


def test_an_interrupted_conversion_leaves_nothing_unpacked(own_caches, tmp_path, monkeypatch):
    """A real conversion of so small an image could end before it was interrupted."""

    def interrupt_once_it_unpacks(process, *_, **__):
        until(lambda: list(scratch.rglob("*-temp-*")))
        raise KeyboardInterrupt

    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "apptainer").write_text('#!/bin/sh\nmkdir "$APPTAINER_TMPDIR/build-temp-1"\nexec sleep 60\n')
    (tmp_path / "apptainer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("APPTAINER_TMPDIR", str(scratch))
    monkeypatch.setattr("subprocess.Popen.communicate", interrupt_once_it_unpacks)
    with pytest.raises(KeyboardInterrupt):
        Conversion("org/large", 0).provide(lambda _: None)
    assert list(scratch.iterdir()) == []
