"""`pip`: the real uv installs a tiny wheel, from a folder or from an index on loopback."""

import os
import random
import re
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.cache import cache_dir
from deadheat.engines.common.spec import EngineError, EngineSpec
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.launch.preview import example_recipe, preview
from deadheat.engines.runtimes import pip, session
from deadheat.engines.runtimes.pip import PipEnvironment
from deadheat.plan.engine import EnginePlan
from tests.doubles.containers import unavailable
from tests.doubles.hub import serving

VLLM = BUILT_IN["vllm"]()
PROVIDE = """
import sys
from deadheat.engines.runtimes.pip import PipEnvironment
try:
    PipEnvironment(["tiny"]).provide(print)
except Exception as error:
    sys.exit(str(error))
"""


def write_wheel(folder, version, files=None, python=">=3"):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\nRequires-Python: {python}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        contents = {f"tiny-{version}.dist-info/{name}": text for name, text in about.items()}
        contents |= {"tiny.py": "", **(files or {})}
        record = f"tiny-{version}.dist-info/RECORD"
        for name, body in (contents | {record: "".join(f"{name},,\n" for name in (*contents, record))}).items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, body, zipfile.ZIP_DEFLATED)


def left_behind():
    return [path.name for path in (cache_dir() / "pip").glob("*") if path.is_dir()]


@pytest.fixture(autouse=True)
def wheels(own_caches, tmp_path, monkeypatch):
    """The only place that packages can come from."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{tmp_path}/wheels /absent"}
    for name, value in (settings | {"UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0"}).items():
        monkeypatch.setenv(name, value)
    write_wheel(tmp_path / "wheels", "1.0")
    pip._resolve.cache_clear()
    return tmp_path / "wheels"


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Named in pip.conf, with a login. It holds version 2.0, and under /other, 3.0."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                server.on_request(self)
                super().do_GET()

        def log_message(self, *_):
            pass

    write_wheel(tmp_path / "site/simple/tiny", "2.0", {"noise": random.Random(0).randbytes(2 * 10**6)})
    write_wheel(tmp_path / "site/other/tiny", "3.0")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        server.on_request = lambda _: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://me:opensesame@127.0.0.1:{server.server_port}/simple"
        (tmp_path / "pip.conf").write_text(f"\ufeff[global]\r\nindex_url = {address}\r\n", encoding="utf-8")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("PIP_NO_INDEX", "no")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", address)  # In place of any that this machine's pip.conf names.
        yield server
        server.shutdown()


def test_an_engine_starts_from_its_environment_with_its_weights_fetched_first(
    wheels, engine_environment, launch, monkeypatch
):
    write_wheel(wheels, "1.1", {"tiny-1.1.data/scripts/vllm": (engine_environment / "bin/vllm").read_bytes()})
    monkeypatch.setattr(type(VLLM), "pip_packages", ("tiny==1.1",))
    monkeypatch.setenv("UV_SYSTEM_PYTHON", "1")  # As the images of pods do.
    spec, said = EngineSpec(id="a", model="org/small", runtime="process", pip=()), []
    with serving({"org/small": {"model.safetensors": b"0"}}, monkeypatch):
        assert check_machine(VLLM, spec) == []
        with launch(spec, on_status=said.append) as first:
            assert first.facts["pip"] == "tiny==1.1"
            assert first.facts["python"] == "{}.{}".format(*sys.version_info)
        with launch(spec) as second:
            pass
    assert said[0] == "installing tiny==1.1 with uv"
    assert first.cold_start.pull_s > 0
    assert first.cold_start.warm.items() >= {"program": False, "weights": False}.items()
    assert (second.cold_start.pull_s, second.cold_start.warm["program"]) == (None, True)
    prefix = PipEnvironment(["tiny==1.1"]).prefix
    assert list(prefix.glob("lib/*/site-packages/__pycache__/tiny.*.pyc"))
    assert not (prefix / "downloads").exists()


def test_a_wrong_version_is_named_by_the_check_and_by_the_install_and_leaves_nothing(launch, tmp_path):
    spec = EngineSpec(id="a", model=str(tmp_path), runtime="process", pip=("tiny==9",))
    words = r"(?s)Could not install tiny==9.*no version of tiny==9.*Check `pip`"
    assert re.match(words, check_machine(VLLM, spec)[0])
    with pytest.raises(EngineError, match=words), launch(spec):
        pass
    assert left_behind() == []


def test_packages_without_the_program_are_named(launch, tmp_path):
    spec = EngineSpec(id="a", model=str(tmp_path), runtime="process", pip=("tiny",))
    with pytest.raises(EngineError, match="tiny brings no program called vllm"), launch(spec):
        pass


def test_a_disk_that_fills_up_is_named_and_left_empty(wheels, tmp_path):
    write_wheel(wheels, "1.1", {"zeros": bytes(8 * 10**6)})  # Far larger than its wheel lets anyone expect.
    (tmp_path / "cache").mkdir()
    apart, mount = ["unshare", "-rm", "sh", "-c"], 'mount -t tmpfs -o size=2m tmpfs "$XDG_CACHE_HOME"'
    if subprocess.run([*apart, mount], capture_output=True).returncode:
        unavailable("needs to mount a tmpfs in a namespace of its own")
    script = f'{mount}; "$0" -c "$1" >/dev/null; cd "$XDG_CACHE_HOME/deadheat/pip" && ls'
    result = subprocess.run([*apart, script, sys.executable, PROVIDE], capture_output=True, text=True)
    assert re.search(r"No space left on device.*is full\. Free some space, or set XDG_CACHE_HOME", result.stderr, re.S)
    assert result.stdout.split() == [f"{PipEnvironment(['tiny']).prefix.name}.lock"]


def test_an_environment_that_cannot_fit_is_refused_first(monkeypatch):
    monkeypatch.setattr(pip, "_resolve", lambda _, python: pip._Resolution(python, wheel_bytes=10**18))
    with pytest.raises(EngineError, match=r"no room for the environment of tiny.*XDG_CACHE_HOME"):
        PipEnvironment(["tiny"]).provide(print)
    assert left_behind() == []


def test_pips_index_is_used_with_progress_and_its_login_is_never_shown(index):
    logins, said = set(), []
    index.on_request = lambda request: logins.add(request.headers["authorization"])
    environment = PipEnvironment(["tiny"])
    environment.provide(said.append)
    assert (environment.facts()["pip"], logins - {None}) == ("tiny==2.0", {"Basic bWU6b3BlbnNlc2FtZQ=="})
    assert said[-2:] == ["installing tiny: 2 of at least 2 MB", "installing tiny: compiling bytecode"]
    index.on_request = lambda request: request.send_error(500)
    assert list(PipEnvironment(["other"]).problems()) == []
    with pytest.raises(EngineError, match=r"127\.0\.0\.1") as failure:
        PipEnvironment(["other"]).provide(print)
    assert "opensesame" not in str(failure.value)


def test_uvs_own_index_comes_before_pips(index, monkeypatch):
    monkeypatch.setenv("UV_INDEX", f"http://127.0.0.1:{index.server_port}/other")
    environment = PipEnvironment(["tiny"])
    environment.provide(print)
    assert environment.facts()["pip"] == "tiny==3.0"


def test_two_runs_at_once_install_once():
    said = []
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: PipEnvironment(["tiny"]).provide(said.append), range(2)))
    assert said.count("installing tiny with uv") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_install_that_is_cut_short_is_never_used_and_the_next_one_works(index, number):
    environment, reached, released = PipEnvironment(["tiny"]), threading.Event(), threading.Event()

    def stall(_):
        if (environment.prefix / "downloads").exists():
            reached.set()
            released.wait(60)

    index.on_request = stall
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", heeding + PROVIDE], stderr=subprocess.DEVNULL) as run:
        assert reached.wait(60)
        run.send_signal(number)
    assert not environment.is_installed()
    if number == signal.SIGINT:
        assert left_behind() == []
        assert session.remove_orphans(lambda owner: f" {run.pid} " in owner) == []
        released.set()
    said = []
    environment.provide(lambda line: (said.append(line), released.set()))
    assert said[0].startswith("waiting" if number == signal.SIGKILL else "installing")  # Its uv lived on.
    assert environment.facts()["pip"] == "tiny==2.0"


def test_an_environment_whose_python_is_gone_is_made_again():
    environment = PipEnvironment(["tiny"])
    environment.provide(print)
    (environment.prefix / "bin/python").unlink()
    environment.provide(print)
    assert (environment.prefix / "bin/python").exists()


def test_wheels_that_refuse_our_python_get_another(wheels, monkeypatch):
    other = f"3.{sys.version_info.minor + 1}"
    monkeypatch.setattr(pip, "_USUAL_PYTHON", other)
    write_wheel(wheels, "1.1", python=f">={other}")
    assert PipEnvironment(["tiny==1.0"])._resolution().python == sys.executable
    resolution = PipEnvironment(["tiny==1.1"])._resolution()
    assert (resolution.python, resolution.conflict) == (other, None)


@pytest.mark.parametrize(
    ("given", "kept"), [(" vllm == 0.35.0", ["vllm==0.35.0"]), (["a[b]", "c"], ["a[b]", "c"]), (True, True)]
)
def test_pip_implies_the_process_runtime(given, kept):
    engine = EnginePlan(pip=given)
    assert (engine.pip, engine.runs_on) == (kept, "process")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"pip": "vllm=0.35.0"}, "not one Python requirement"),
        ({"pip": "vllm\n--no-index"}, "not one Python requirement"),
        ({"pip": "vllm @ https://me:key@wheels.example/v.whl"}, "netrc"),
        ({"pip": "vllm", "conda": True}, "pip and conda cannot go together"),
        ({"pip": "vllm", "image": "vllm"}, "image would have no effect"),
        ({"pip": "vllm", "runtime": "docker"}, "pip would have no effect"),
    ],
)
def test_a_mistaken_pip_is_refused(table, words):
    with pytest.raises(ValidationError, match=words):
        EnginePlan(**table)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("vllm", 'put `pip = "vllm==0.35.0"`'),
        ("sglang", 'put `pip = "sglang==1.0.1"`'),
        ("ollama", "put `conda = true`"),
        ("tgi", "it needs its image. Race on a machine with Docker, or rent a pod that runs ghcr.io/huggingface"),
    ],
)
def test_on_a_pod_every_refusal_gives_the_way_that_works(name, advice, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    adapter, spec = BUILT_IN[name](), partial(EngineSpec, id="a", model=str(tmp_path))
    in_a_container = spec(runtime="docker", image="mine")
    assert advice in check_machine(adapter, in_a_container)[0]
    assert advice in check_machine(adapter, spec(runtime="process", environment=str(tmp_path)))[0]
    assert (
        advice in preview(adapter, spec(runtime="process", **{"pip" if name == "ollama" else "conda": ()})).problems[-1]
    )
    assert name == "tgi" or "in place of `image`" in example_recipe(adapter, in_a_container).without_docker
