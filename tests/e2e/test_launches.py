"""`deadheat run` on engines that it starts, in real containers."""

import os
import signal
import uuid
from pathlib import Path

import pytest

from tests.doubles import tokenizers
from tests.doubles.command import LIVE, deadheat, race, spawn, strict_json, until
from tests.doubles.containers import containers_of

WORKLOAD = "[workloads.chat]\nprompt_tokens = 32\noutput_tokens = 4\n"


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def plan(engine_image, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    Path("model").mkdir()
    Path("model/config.json").write_text('{"torch_dtype": "bfloat16"}')
    tokenizers.by_word(Path("model"))

    def plan(engines, load="concurrency = 2\nrequests = 4", rounds=1):
        tables = (
            f'[engines.{name}]\nadapter = "vllm"\nimage = "{engine_image}"\n{more}\n' for name, more in engines.items()
        )
        return f'model = "model"\nrounds = {rounds}\nhardware.gpus = []\n{"".join(tables)}{WORKLOAD}{load}'

    return plan


@pytest.mark.long
def test_one_engine_dying_does_not_cost_the_others(plan, name, docker_client):
    engines = {f"{name}-dead": 'env = { DOUBLE_DIE = "unknown option" }', name: "", f"{name}-b": ""}
    outcome = race(plan(engines, rounds=2), "--bare")
    dead, *alive = outcome.summary["launches"]
    assert (outcome.code, dead["status"], [launch["status"] for launch in alive]) == (1, "failed", ["ok"] * 4)
    assert "code 2" in dead["error"]
    assert "It refused its command line" in dead["error"], "diagnosed from words that are then masked"
    assert "***" in Path("out", dead["log"]).read_text().splitlines()  # Docker keeps no order between its streams.
    assert "It refused its command line" in Path("out/report.html").read_text()
    assert "--dtype bfloat16" in alive[0]["command"], "the checkpoint's type is set on every engine"
    assert [(step["requests"]["ok"], step["tokens_per_gpu_hour"]) for step in outcome.summary["steps"]] == [
        (4, None)
    ] * 4
    assert not containers_of(docker_client, name)


def test_an_engines_secrets_reach_it_and_nothing_else(plan, name, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hubsecret")
    outcome = race(plan({name: 'args = ["--api-key", "argsecret"]\nenv = { MY_TOKEN = "envsecret" }'}))
    assert outcome.code == 0
    for text in (outcome.out, outcome.err, *(path.read_text(errors="replace") for path in Path("out").rglob("*.*"))):
        assert not [secret for secret in ("hubsecret", "argsecret", "envsecret") if secret in text]


@pytest.mark.parametrize(
    ("sent", "during"), [(signal.SIGINT, "a step"), (signal.SIGTERM, "start-up"), (signal.SIGHUP, "a step")]
)
@pytest.mark.long
def test_a_signal_leaves_no_container(plan, name, docker_client, sent, during):
    stalls = "env = { DOUBLE_NEVER_READY = 1 }" if during == "start-up" else ""
    Path("benchmarks.toml").write_text(plan({name: stalls}, "concurrency = 1\nseconds = 100"))
    # The signal is heeded even under nohup.
    child = spawn("run --out out", env=os.environ | LIVE, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL))
    until(lambda: containers_of(docker_client, name))
    while during == "a step" and "1 user: measuring" not in child.stderr.readline():
        assert child.poll() is None
    child.send_signal(sent)
    _, err = child.communicate(timeout=120)
    assert (child.returncode, "Traceback" in err) == (130, False)
    assert not containers_of(docker_client, name)
    assert strict_json("out/summary.json")["launches"][0]["status"] == "interrupted"


@pytest.mark.long
def test_a_killed_runs_container_is_removed_and_its_launch_is_run_again_whole(plan, name, docker_client):
    Path("benchmarks.toml").write_text(plan({name: ""}, "concurrency = [1, 2]\nseconds = 1"))
    child = spawn("run --out out")
    while "1 user" not in child.stderr.readline():
        assert child.poll() is None
    assert "Another run" in deadheat("run --out out --resume").err
    child.kill()
    child.communicate()
    outcome = deadheat("run --out out --resume")
    assert not containers_of(docker_client, name)
    assert [launch["status"] for launch in outcome.summary["launches"]] == ["superseded", "ok"]
    assert [step["status"] for step in outcome.summary["steps"]] == ["superseded", "complete", "complete"]


def test_no_docker_is_explained_and_costs_only_the_engines_that_need_it(plan, name, serve, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")
    outcome = race(plan({name: f'[engines.a]\nurl = "{serve().url}"\n[engines.b]\nurl = "{serve().url}"'}), "--bare")
    assert [launch["status"] for launch in outcome.summary["launches"]] == ["failed", "ok", "ok"]
    assert (outcome.code, "Docker" in outcome.err) == (1, True)
    dry = deadheat("run --dry-run")
    assert (dry.code, dry.out.count("docker run"), "problem:" in dry.out) == (1, 1, True)


@pytest.mark.long
def test_a_race_stops_when_one_of_two_cannot_start_and_a_resume_takes_it_mended(plan, name):
    broken = {name: "", f"{name}-dead": 'env = { DOUBLE_DIE = "no driver" }'}
    stopped = race(plan(broken, rounds=2), "--bare")
    assert (stopped.code, stopped.summary["status"]) == (1, "stopped")
    assert [launch["status"] for launch in stopped.summary["launches"]] == ["ok", "failed"]
    measured = [step["id"] for step in stopped.summary["steps"]]

    changed_rival = {name: "settings.max_context = 512", f"{name}-dead": ""}
    assert f"engines.{name}.settings" in race(plan(changed_rival, rounds=2), "--bare --resume").err

    resumed = race(plan(broken | {f"{name}-dead": "settings.max_context = 512"}, rounds=2), "--bare --resume")
    assert (resumed.code, resumed.summary["status"]) == (0, "complete")
    assert [launch["status"] for launch in resumed.summary["launches"]] == ["ok", "superseded", "ok", "ok", "ok"]
    assert [step["id"] for step in resumed.summary["steps"]][: len(measured)] == measured
    assert resumed.summary["entrants"][1]["settings"]["max_context"] == 512


def test_an_entrant_that_this_machine_cannot_start_stops_the_race_before_its_rival_is_launched(plan, name):
    absent = '[engines.absent]\nadapter = "vllm"\nenvironment = "nowhere"\n[workloads.chat]'
    stopped = race(plan({name: ""}).replace("[workloads.chat]", absent))
    assert [(launch["entrant"], launch["status"]) for launch in stopped.summary["launches"]] == [("absent", "failed")]
    another = race(plan({name: "", f"{name}-other": ""}), "--bare --resume")
    assert [launch["status"] for launch in another.summary["launches"]] == ["ok", "ok"]
