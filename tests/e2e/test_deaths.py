"""An engine that is paused, frozen or restarted under load: a real container, a real process, a running server."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest

import deadheat
from deadheat.engines.runtimes import ports
from tests.doubles import tokenizers
from tests.doubles.command import QUICK, until
from tests.doubles.command import deadheat as command
from tests.doubles.containers import containers_of


@pytest.fixture(autouse=True)
def impatient(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("deadheat.engines.launch.watchdog._QUIET_S", 0.5)
    monkeypatch.setattr("deadheat.engines.launch.running._ANSWER_WITHIN_S", 2)
    monkeypatch.setattr("deadheat.engines.launch.running._REFUSED_FOR_S", 0.3)


@pytest.fixture
def no_wait_for_a_thaw(monkeypatch):
    monkeypatch.setattr("deadheat.engines.launch.post_mortem._THAW_WITHIN_S", 0.5)


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:8]}"


class Saboteur(deadheat.Observer):
    """Acts once, when the step has some requests behind it. In a thread, as an observer that blocks is a pause."""

    def __init__(self, act):
        self.act, self.acted_at = threading.Thread(target=act), None

    def status(self, text):
        if not self.acted_at and re.search(r"measuring \([1-9]\d+ ended", text):
            self.acted_at = time.monotonic()
            self.act.start()


def sabotaged(name, engine, act, **workload):
    Path("model").mkdir()
    Path("model/config.json").write_text('{"torch_dtype": "bfloat16"}')
    tokenizers.by_word(Path("model"))
    plan = {
        "model": str(Path("model").absolute()),
        "rounds": 1,
        "hardware": {"gpus": []},
        "engines": {name: {"adapter": "vllm"} | engine},
        "workloads": {"chat": {"concurrency": 4, "prompt_tokens": 32, "output_tokens": 20} | workload},
    }
    saboteur = Saboteur(act)
    summary = deadheat.run(plan, out="out", bare=True, observer=saboteur).summary
    saboteur.act.join()
    assert time.monotonic() - saboteur.acted_at < 60, "it waited for requests to time out"
    (launch,), (step,) = summary.launches, summary.steps
    return launch, step


def fate(launch, step):
    return launch.status, launch.died, step.status


DIED = ("failed", True, "failed")


@pytest.mark.long
def test_a_paused_container_stalls_its_step_and_keeps_its_launch(name, engine_image, docker_client):
    def pause():
        container = containers_of(docker_client, name)[0]["Id"]
        docker_client.api.pause(container)
        time.sleep(2)
        docker_client.api.unpause(container)

    launch, step = sabotaged(name, {"image": engine_image}, pause, seconds=4)
    assert fate(launch, step) == ("ok", False, "complete")
    assert step.disturbed["stalled"] >= 0.45


@pytest.mark.usefixtures("no_wait_for_a_thaw")
@pytest.mark.parametrize("action", ["restart", "pause"])
def test_a_container_that_is_restarted_or_frozen_fails_its_launch(name, engine_image, docker_client, action):
    def act():
        getattr(docker_client.api, action)(containers_of(docker_client, name)[0]["Id"])

    assert fate(*sabotaged(name, {"image": engine_image}, act, seconds=2)) == DIED
    assert not containers_of(docker_client, name)


@pytest.mark.usefixtures("no_wait_for_a_thaw")
@pytest.mark.parametrize("which", ["pid", "child"])
def test_a_frozen_process_fails_its_launch(name, engine_environment, which):
    def freeze():
        log = next(Path("out/logs").iterdir()).read_text()
        os.kill(int(re.search(rf"^{which} (\d+)", log, re.MULTILINE)[1]), signal.SIGSTOP)

    engine = {"runtime": "process", "environment": str(engine_environment), "env": {"DOUBLE_CHILD": "1"}}
    assert fate(*sabotaged(name, engine, freeze, requests=120)) == DIED


@pytest.fixture
def running_server(engine_environment):
    """Its url, and a function that starts it and returns the process."""
    port, _ = ports.choose(None)
    with contextlib.ExitStack() as stack:

        def start():
            argv = [engine_environment / "bin/vllm", "--port", str(port)]
            process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            until(lambda: "listening" in process.stdout.readline())
            return process

        yield f"http://127.0.0.1:{port}", start


@pytest.mark.parametrize("action", ["freeze", "restart"])
def test_a_running_server_that_is_frozen_or_restarted_fails_its_launch(name, running_server, action):
    url, start = running_server
    server = start()

    def restart():
        server.kill()
        time.sleep(0.5)
        start()

    if action == "freeze":  # Left alone, the requests would take 20 minutes to time out one after another.
        found = sabotaged(name, {"url": url}, lambda: server.send_signal(signal.SIGSTOP), requests=5000, timeout_s=1)
    else:
        found = sabotaged(name, {"url": url}, restart, seconds=2)
    assert fate(*found) == DIED


def test_a_server_that_refuses_drops_and_ignores_some_requests_has_not_died(serve):
    async def overloaded(exchange):
        if exchange.number % 4 == 0:
            exchange.reset()
        else:
            await [exchange.stream, exchange.hang, lambda: exchange.reply(503, {})][exchange.number % 4 - 1]()

    server = serve(overloaded, on_get=lambda exchange: exchange.reply(503, {}))
    outcome = command(f"run --url {server.url} --model m {QUICK} --requests 8 --timeout 1 --bare --out out")
    (launch,) = outcome.summary["launches"]
    assert (launch["status"], launch["died"], len(outcome.step["errors"])) == ("ok", False, 3)


def test_a_server_too_busy_for_its_health_route_has_not_died_while_it_streams(serve):
    async def slow(exchange):
        await exchange.stream(gap=0.05)

    async def when_idle(exchange):
        await (exchange.hang() if 0 < len(server.posts) < 8 else exchange.reply(404, {}))

    server = serve(slow, on_get=when_idle)
    load = "--rounds 1 --concurrency 1 --requests 8 --output-tokens 100 --timeout 0.5"
    outcome = command(f"run --url {server.url} --model m {load} --bare --out out")
    assert (outcome.summary["launches"][0]["died"], outcome.step["errors"]) == (False, {"timeout": 8})
