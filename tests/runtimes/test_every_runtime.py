"""The life of an engine that we start. Every runtime in conftest.py passes all of this."""

import os
import re
import signal
import socket
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.launch.preview import preview
from deadheat.engines.runtimes import remove_orphans
from deadheat.engines.runtimes.base import Runtime
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.single import send_one
from tests.doubles.command import until
from tests.doubles.scripted import CHAT, scripted, stream
from tests.runtimes.stage import VLLM


def test_an_engine_starts_generates_is_read_back_and_is_asked_to_stop(stage, launch):
    spec = stage.spec(settings=Settings(max_context=4096, max_sequences=8), env={"DOUBLE_CHILD": "1"})
    assert check_machine(VLLM, spec) == []
    with launch(spec, apis=["chat", "completions"]) as engine:
        assert send_one(engine.destination("chat"), Request(prompt="Hi", max_tokens=2), 60).answer == " la la"
        assert (engine.model, engine.version) == (spec.model, "0.0.1")
        assert engine.startup_s > 0
        port = re.search(rf"--host {stage.listen_host} --port (\d+)", stage.log())[1]
        assert port in engine.command
        assert engine.is_tunnelled or int(port) == engine.endpoint.port
        assert {s.name: s.status for s in engine.settings} == {
            "max_context": "confirmed",
            "max_sequences": "unconfirmed",
        }
        assert stage.remains()
    assert not stage.remains()
    assert f"args serve {spec.model}" in stage.log()  # The double prints "args" in colour.
    assert "shutting down" in stage.log()


def test_an_exception_in_the_race_stops_the_engine(stage, launch):
    with pytest.raises(ZeroDivisionError), launch(stage.spec()):
        raise ZeroDivisionError
    assert not stage.remains()


def test_death_at_start_gives_the_code_and_the_line_without_waiting_for_the_deadline(stage, launch):
    spec = stage.spec(env={"DOUBLE_DIE": "unknown option --fast"}, startup_timeout_s=86400)
    with pytest.raises(EngineError) as failure, launch(spec):
        pass
    for part in ("exited with code 2", "  | ***", "Check `args`", str(stage.log_path)):
        assert part in str(failure.value)
    assert not stage.remains()


def test_an_engine_that_never_gets_ready_is_stopped_at_the_deadline(stage, launch):
    spec = stage.spec(env={"DOUBLE_NEVER_READY": "1"}, startup_timeout_s=0.3)
    with pytest.raises(EngineError, match="raise `startup_timeout_s`"), launch(spec):
        pass
    assert not stage.remains()


@pytest.mark.parametrize("code", [0, 3])
def test_commands_that_follow_the_start_run_beside_the_engine(stage, launch, monkeypatch, code):
    plain = VLLM.launch
    then = [["vllm", "exit", str(code)]]
    monkeypatch.setattr(type(VLLM), "launch", lambda _, *args: replace(plain(*args), then=then))
    failure = pytest.raises(EngineError, match=r"exit code 3\. From its log:\s+\| set-up ran")
    with failure if code else nullcontext(), launch(stage.spec()):
        pass
    assert not stage.remains()


def test_death_under_load_is_diagnosed(stage, launch):
    with pytest.raises(EngineError, match=r"exited with code 1\. It ran out of memory"), launch(stage.spec()) as engine:
        endless = {"max_tokens": 10**6}
        with httpx.stream("POST", engine.endpoint.address(CHAT), json=endless, trust_env=False, timeout=60) as reply:
            engine.raise_if_dead()
            with pytest.raises(httpx.TransportError):
                httpx.get(engine.endpoint.address("/crash"), trust_env=False)
            with pytest.raises(httpx.TransportError):
                reply.read()
        until(engine.raise_if_dead)
    assert not stage.remains()


@pytest.mark.parametrize("key", [{"args": ("--api-key", "key-31415")}, {"env": {"VLLM_API_KEY": "key-31415"}}])
def test_secrets_reach_the_engine_and_neither_its_log_nor_its_command(stage, launch, monkeypatch, key):
    monkeypatch.setenv("HF_TOKEN", "hf_27182")
    spec = stage.spec(**key)
    with launch(spec) as engine:
        assert httpx.get(engine.endpoint.address("/v1/models"), trust_env=False).status_code == 401
    assert ("hub token absent" if spec.in_container else "hub token ***") in stage.log()
    assert not re.search("31415|27182", stage.log() + engine.command + preview(VLLM, spec).command)


def test_a_port_in_use_is_refused_and_its_server_left_alone(stage, launch):
    if not stage.spec().is_local:
        pytest.skip("its port is not one of this machine's")
    with scripted({"/health": [(200, "")], CHAT: [stream("hi")]}) as squatter:
        spec = stage.spec(port=squatter.server_port)
        (problem,) = check_machine(VLLM, spec)
        with pytest.raises(EngineError, match=f"Port {squatter.server_port} "), launch(spec):
            pass
    assert f"Port {squatter.server_port} " in problem
    assert squatter.calls == []


@pytest.mark.parametrize(
    ("number", "env"),
    [
        (signal.SIGINT, {}),
        (signal.SIGTERM, {}),
        (signal.SIGHUP, {"DOUBLE_CHILD": "1"}),
        (signal.SIGINT, {"DOUBLE_NEVER_READY": "1", "DOUBLE_DEAF": "1"}),
        (signal.SIGTERM, {"DOUBLE_NEVER_READY": "1"}),
    ],
    ids=["INT", "TERM", "HUP", "INT while starting", "TERM while starting"],
)
def test_a_signal_leaves_nothing_behind(stage, number, env):
    with stage.held(env=env) as run:
        if "DOUBLE_NEVER_READY" not in env:
            assert run.stdout.readline() == b"ready\n"
        assert stage.remains()
        run.send_signal(number)
        assert run.wait(60) == 130
    assert not stage.remains()


def test_an_interrupt_while_it_is_being_stopped_kills_it(stage, launch, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), launch(stage.spec(env={"DOUBLE_DEAF": "1"})):
        monkeypatch.setattr(Runtime, "wait", interrupt)
    assert not stage.remains()


def test_a_failure_to_remove_it_is_told_and_hides_no_interrupt(stage, launch, monkeypatch):
    def stop_and_fail(runtime, _):
        stop(runtime, 0)
        raise EngineError("no answer")

    stop, told = Runtime.stop, []
    monkeypatch.setattr(Runtime, "stop", stop_and_fail)
    with pytest.raises(KeyboardInterrupt), launch(stage.spec(), on_left_behind=told.append):
        raise KeyboardInterrupt
    assert told == ["no answer"]


def test_an_engine_is_an_orphan_only_once_its_run_is_dead(stage):
    with stage.held(env={"DOUBLE_CHILD": "1"}) as run:
        assert run.stdout.readline() == b"ready\n"
        remove_orphans()
        assert stage.remains()
        run.kill()
        run.wait()
    remove_orphans()
    until(lambda: not stage.remains())  # A parallel test's sweep may have got there first.


def test_the_previewed_command_runs_as_pasted_once_its_hidden_variables_are_exported(stage):
    if not stage.spec().is_local:
        pytest.skip("a manifest is not run in the foreground, and has a test of its own")
    with socket.create_server(("127.0.0.1", 0)) as free:
        spec = stage.spec(port=free.getsockname()[1], env={"DOUBLE_DIE": "it's $here"}, args=("--x", '{"a": 1}'))
    for folder in re.findall(r"-v ([^:]+):", command := preview(VLLM, spec).command):
        Path(folder).mkdir(parents=True, exist_ok=True)
    result = subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | spec.env)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (2, "it's $here")
    assert '--x {"a": 1}' in result.stdout
