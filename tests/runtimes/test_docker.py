"""What only a container of a real Docker daemon must do."""

import os
import secrets
import socket

import psutil
import pytest

from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.runtimes import docker as docker_runtime
from deadheat.engines.runtimes import ports, remove_orphans
from deadheat.engines.runtimes.daemon import Daemon
from tests.doubles.containers import networks_of
from tests.doubles.scripted import scripted
from tests.runtimes.stage import VLLM


@pytest.fixture
def stage(docker_stage):
    return docker_stage


def test_containers_of_strangers_and_of_other_machines_are_not_orphans(docker_client, engine_image):
    labels = [{}, {docker_runtime.OWNER_LABEL: "elsewhere/1 4194305 1.00"}]
    containers = [docker_client.containers.create(engine_image, labels=each) for each in labels]
    remove_orphans()
    for container in containers:
        container.remove()  # Raises if it is gone.


def test_a_container_gets_the_plans_resources_and_records_them(stage, launch):
    core = min(os.sched_getaffinity(0))
    with launch(stage.spec(shm_size="2GiB", cpus=(core,))) as engine:
        container = stage.inspect()
    assert (container["HostConfig"]["ShmSize"], container["HostConfig"]["CpusetCpus"]) == (2 * 2**30, str(core))
    assert engine.facts == {"network": "own", "shm_size": "2g"}
    assert (engine.image, engine.image_digest) == (stage.fields["image"], container["Image"])


def test_an_images_entrypoint_can_be_replaced(stage, launch, monkeypatch):
    monkeypatch.setattr("deadheat.engines.adapters.vllm.names_release_before", lambda *_: True)
    with launch(stage.spec()):
        config = stage.inspect()["Config"]
        assert (config["Entrypoint"], config["Cmd"][:2]) == (["vllm"], ["serve", stage.fields["model"]])


def test_without_a_route_to_it_the_port_is_published_on_loopback_and_the_run_says_so(stage, launch, monkeypatch):
    monkeypatch.setattr(Daemon, "routes_to_containers", False)
    with launch(stage.spec()) as engine:
        port = engine.endpoint.port
        bindings = stage.inspect()["HostConfig"]["PortBindings"]
    assert bindings == {f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(port)}]}
    assert engine.facts["network"] == "published"
    assert "Docker's proxy" in engine.warnings[0]


def test_a_local_model_is_mounted_with_the_files_that_it_links_to(stage, launch, tmp_path):
    (tmp_path / "blob").write_text("{}")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/config.json").symlink_to("../blob")
    with launch(stage.spec(model=str(tmp_path / "snapshot"))):
        pass
    assert "read config.json" in stage.log()


def test_a_daemon_that_cannot_give_gpus_is_named_as_the_cause(stage, launch):
    if not Daemon(stage.docker.info()).gpu_problem(["0"]):
        pytest.skip("this daemon can give GPUs")
    spec = stage.spec(gpus=("0",))
    assert "NVIDIA Container Toolkit" in check_machine(VLLM, spec)[0]
    with pytest.raises(EngineError, match="NVIDIA Container Toolkit"), launch(spec):
        pass
    assert not stage.remains()


def test_without_docker_the_check_says_so_and_the_sweep_is_silent(monkeypatch, tmp_path, launch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    spec = EngineSpec(id="a", model="org/model", runtime="docker")
    assert "Docker is not running" in check_machine(VLLM, spec)[0]
    assert docker_runtime.remove_orphans(lambda owner: False) == []
    with pytest.raises(EngineError, match="Docker is not running"), launch(spec):
        pass


def test_an_image_that_cannot_be_pulled_is_named(stage, launch):
    with scripted({}) as registry:
        image, said = f"127.0.0.1:{registry.server_port}/absent:1", []
        failure = pytest.raises(EngineError, match=rf"(?s)Could not get the image {image}.*Check `image`")
        with failure, launch(stage.spec(image=image), on_status=said.append):
            pass
    assert said == [f"pulling {image}"]


def test_a_pull_reports_progress_and_a_failure_midway():
    def layer(name, done_mb):
        return {"status": "Downloading", "id": name, "progressDetail": {"current": done_mb * 1e6, "total": 1e8}}

    events = [{"status": "Pulling fs layer"}, layer("a", 50), layer("a", 51), layer("b", 20), {"error": "EOF"}]
    progress = docker_runtime.pull_progress(events)
    assert [next(progress), next(progress)] == ["50 of at least 100 MB", "71 of at least 200 MB"]
    with pytest.raises(OSError, match="EOF"):
        next(progress)


def test_a_port_that_a_container_opens_everywhere_is_not_open_on_the_host(stage, launch, monkeypatch):
    side_port, _ = ports.choose(None)
    with scripted({}) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        with launch(stage.spec(env={"DOUBLE_SIDE_PORT": str(side_port)})) as engine:
            assert engine.second_opinion("chat") is None
            container = stage.inspect()
            ((name, network),) = container["NetworkSettings"]["Networks"].items()
            assert (name, network["IPAddress"]) == (container["Name"].lstrip("/"), engine.endpoint.host)
            assert not container["HostConfig"]["PortBindings"]
            for port in (side_port, engine.endpoint.port):
                socket.create_connection((engine.endpoint.host, port), 5).close()
                assert port not in {each.laddr.port for each in psutil.net_connections() if each.status == "LISTEN"}
                for host in ("127.0.0.1", network["Gateway"]):
                    with pytest.raises(ConnectionRefusedError):
                        socket.create_connection((host, port), 5)
    assert proxy.calls == []


def test_a_network_whose_run_was_killed_before_its_container_was_made_is_removed(docker_client):
    name = f"t{secrets.token_hex(4)}"
    docker_client.api.create_network(f"deadheat-{name}-0", labels={docker_runtime.OWNER_LABEL: name})
    assert docker_runtime.remove_orphans(lambda owner: owner == name) == [f"network deadheat-{name}-0"]
    assert not networks_of(docker_client, name)
