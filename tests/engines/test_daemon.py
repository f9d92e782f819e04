"""Daemons that this machine has not: the real client talks to one on loopback that only answers."""

import json
import re
import resource
import shutil
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.launch.preview import example_recipe, preview
from deadheat.engines.runtimes import daemon
from deadheat.engines.runtimes.docker import Container
from deadheat.engines.runtimes.log import EngineLog
from deadheat.loadgen.common.redaction import Redactor
from deadheat.plan.model import Plan
from deadheat.prepare.prepared_race import PreparedRace
from tests.doubles.hub import serving
from tests.doubles.nvml import Card

VLLM = BUILT_IN["vllm"]()
CDI = {"DiscoveredDevices": [{"Source": "cdi", "ID": f"nvidia.com/gpu={name}"} for name in ("0", "all")]}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        route = re.sub(r"^/v[\d.]+", "", self.path.partition("?")[0])
        self.server.received[route] = self.rfile.read(int(self.headers["content-length"] or 0))
        status, body = next((reply for end, reply in self.server.replies.items() if route.endswith(end)), (200, {}))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(own_caches, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name, **_: name == "nvidia-cdi-hook")  # The toolkit's base alone.
    daemon._first_answer.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.received = {}
        server.replies = {
            "/version": (200, {"ApiVersion": "1.50"}),
            "/images/json": (200, []),
            "/json": (200, {"Id": "sha256:0"}),
            "/start": (500, {"message": "it only answers"}),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def describe(server, info, podman=None):
    parts = [{"Name": "Podman Engine" if podman else "Engine", "Version": podman or "29.0.0"}]
    server.replies |= {"/info": (200, info), "/version": (200, {"ApiVersion": "1.50", "Components": parts})}


def spec_for(*gpus):
    return EngineSpec(id="a", model="/model", runtime="docker", gpus=gpus)


def problems(spec):
    return list(Container(spec).machine_problems(example_recipe(VLLM, spec)))


def failure_of(spec, log_path):
    container, recipe = Container(spec), example_recipe(VLLM, spec)
    with pytest.raises(EngineError) as failure:
        container.prepare(recipe, print)
        container.start(recipe, EngineLog(log_path, Redactor()))
    return str(failure.value)


@pytest.mark.parametrize(
    ("info", "podman", "driver", "device", "shown"),
    [
        (CDI, None, "cdi", "nvidia.com/gpu=0", "docker run --rm --device=nvidia.com/gpu=0"),
        ({}, "5.4.0", "cdi", "nvidia.com/gpu=0", "podman run --rm --device=nvidia.com/gpu=0"),
        ({"Runtimes": {"nvidia": {}}}, None, "", "0", "docker run --rm --gpus '\"device=0\"'"),
    ],
)
def test_gpus_are_asked_for_as_the_daemon_gives_them(server, log_path, info, podman, driver, device, shown):
    describe(server, info, podman)
    assert problems(spec_for("0")) == []
    assert preview(VLLM, spec_for("0")).command.startswith(shown)
    assert "it only answers" in failure_of(spec_for("0"), log_path)
    created = json.loads(server.received["/containers/create"])
    (request,) = created["HostConfig"]["DeviceRequests"]
    assert (request["Driver"], request["DeviceIDs"], request["Count"]) == (driver, [device], 0)
    assert ("NVIDIA_VISIBLE_DEVICES=void" in created["Env"]) == (driver == "cdi")


@pytest.mark.parametrize(
    ("info", "podman", "words"),
    [({}, None, "not only its -base"), (CDI, None, "nvidia-ctk cdi generate"), ({}, "4.9.3", "This is Podman 4.9.3")],
)
def test_a_daemon_that_would_give_no_gpu_is_refused(server, info, podman, words):
    describe(server, info, podman)
    assert words in problems(spec_for("1"))[0]
    assert problems(spec_for()) == []


def test_in_a_slurm_job_a_gpu_is_asked_for_by_its_uuid(request, show_gpus, monkeypatch):
    show_gpus(Card("GPU-ours"))  # Before the server's fixture hides the compiler.
    describe(request.getfixturevalue("server"), {}, "5.4.0")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert " --device=nvidia.com/gpu=GPU-ours " in preview(VLLM, spec_for("0")).command


def test_a_rootless_daemons_command_is_shown_with_its_published_port(server):
    describe(server, {"SecurityOptions": ["name=rootless"]})
    assert " -p 127.0.0.1:8000:8000 " in preview(VLLM, spec_for()).command


@pytest.mark.parametrize(
    ("error", "next_step"),
    [
        ("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.2, please", "needs CUDA 13.2, and"),
        ("nvidia-container-cli: mount error: failed to add device rules: bpf_prog_query", "no-cgroups"),
        ("CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=0", "cdi generate"),
    ],
)
def test_the_toolkits_errors_get_their_next_step(server, log_path, error, next_step):
    server.replies["/start"] = 500, {"message": error}
    assert next_step in failure_of(spec_for("0"), log_path).splitlines()[-1]


def test_a_disk_that_fills_during_a_pull_is_named(server, log_path):
    server.replies["/json"] = 404, {"message": "No such image"}
    server.replies["/images/create"] = 200, {"error": "failed to register layer: write /x: no space left on device"}
    assert "Docker's disk is full" in failure_of(spec_for(), log_path)


def test_an_image_that_cannot_fit_is_not_pulled(server, log_path, tmp_path, monkeypatch):
    describe(server, {"DockerRootDir": str(tmp_path)})
    server.replies["/json"] = 404, {"message": "No such image"}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    assert f"no room for the image {VLLM.image}" in failure_of(spec_for(), log_path)
    assert "/images/create" not in server.received


@pytest.mark.parametrize(("free", "fits"), [(10**10 + 10**6, True), (10**10 + 10**6 - 1, False)])
def test_a_race_needs_room_for_all_its_images_and_its_weights_once(server, tmp_path, monkeypatch, free, fits):
    describe(server, {"DockerRootDir": str(tmp_path)})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    workloads = {"chat": {"prompt_tokens": 8, "output_tokens": 8}}
    plan = Plan(model="org/model", engines={"vllm": {}, "tgi": {}}, workloads=workloads, hardware={"gpus": []})
    with serving({"org/model": {"model.safetensors": bytes(10**6)}}, monkeypatch):
        found = PreparedRace(plan, bare=False, offline_ok=True).machine_problems()
    assert found["vllm"] == found["tgi"]
    assert len(found["vllm"]) == (0 if fits else 1)
    assert fits or re.search(r"image vllm/.*org/model \(1.0 MB\).*image ghcr.*at least 10.0 GB", found["vllm"][0])


@pytest.mark.parametrize("address", ["ssh://me@far.invalid", "tcp://far.invalid:2376", "far.invalid:2375"])
@pytest.mark.parametrize("setting", ["DOCKER_HOST", "Docker's current context"])
def test_a_daemon_on_another_machine_is_refused_before_any_client_is_made(tmp_path, monkeypatch, setting, address):
    monkeypatch.setattr("docker.from_env", lambda **_: pytest.fail("it would have connected"))
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_HOST", address if setting == "DOCKER_HOST" else "")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"currentContext": "far"}')
    folder = tmp_path / "contexts/meta" / sha256(b"far").hexdigest()
    folder.mkdir(parents=True)
    context = {"Name": "far", "Metadata": {}, "Endpoints": {"docker": {"Host": address, "SkipTLSVerify": False}}}
    (folder / "meta.json").write_text(json.dumps(context))
    assert problems(spec_for())[0].startswith(f"{setting} names another machine")


def test_a_real_container_may_open_as_many_files_as_we_may(engine_image, docker_client, launch, tmp_path):
    spec = EngineSpec(id="files", model=str(tmp_path), runtime="docker", image=engine_image)
    most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 524_288)
    with launch(spec) as engine:
        assert f"--ulimit nofile={most} " in engine.command
        (container,) = docker_client.containers.list(filters={"name": "deadheat-files-", "ancestor": engine_image})
        assert container.attrs["HostConfig"]["Ulimits"] == [{"Name": "nofile", "Soft": most, "Hard": most}]
