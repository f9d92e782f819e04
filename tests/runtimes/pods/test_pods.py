"""What only a pod does, on a real node. The suite of every runtime has the rest."""

import json
import os
import re
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
import yaml

from deadheat.engines.common.spec import EngineError
from deadheat.engines.launch.lifecycle import check_machine
from deadheat.engines.launch.preview import preview
from deadheat.engines.runtimes import remove_orphans
from deadheat.engines.runtimes.kubernetes import job, output
from deadheat.engines.runtimes.kubernetes.cluster import Cluster, current_context
from tests.doubles import hub, tokenizers
from tests.doubles.command import deadheat, race, strict_json, until
from tests.runtimes.pods.stage import NODE, kubectl, objects
from tests.runtimes.stage import VLLM

pytestmark = pytest.mark.kubernetes
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}


@pytest.fixture
def stage(kubernetes_stage):
    yield kubernetes_stage
    assert not kubernetes_stage.remains()


def failure_of(launch, spec):
    with pytest.raises(EngineError) as failure, launch(spec):
        pass
    return str(failure.value)


def test_the_token_reaches_only_the_download_and_the_next_launch_finds_the_model_cached(stage, launch, monkeypatch):
    spec = stage.spec(model="org/gated", env={"DOUBLE_FILES": "/deadheat/hub/*/snapshots/*/*"})
    with hub.serving({"org/gated": FILES}, monkeypatch) as server:
        fetched = []
        server.on_request = fetched.append
        with launch(spec) as first:
            assert hub.TOKEN not in json.dumps(stage.remains()) + first.command
            assert stage.own("secrets")
        with launch(spec) as second:
            pass
    assert fetched == list(FILES)
    assert [engine.cold_start.warm for engine in (first, second)] == [
        {"program": True, "weights": False},
        {"program": True, "weights": True},
    ]
    assert "hub token absent" in stage.log()
    assert f"file r- /deadheat/hub/models--org--gated/snapshots/{'a' * 40}/model.safetensors" in stage.log()
    assert (stage.cache / "hub/models--org--gated/refs/main").read_text() == second.facts["model_commit"] == "a" * 40
    until(lambda: not stage.own("secrets"))


def test_a_refused_download_says_what_to_do_and_leaves_no_file(stage, launch, monkeypatch):
    with hub.serving({"org/gated": FILES}, monkeypatch):
        monkeypatch.setenv("HF_TOKEN", "hf_wrong")
        assert re.search(r"(?s)config\.json.*401.*HF_TOKEN", failure_of(launch, stage.spec(model="org/gated")))
    assert not [path for path in stage.cache.rglob("*") if path.is_file()]


def test_args_and_env_arrive_as_written_and_cannot_be_read_in_the_pod(stage, launch):
    words = ("--x", "$(PATH) $$ key-31415")
    spec = stage.spec(args=words, env={"MINE": "env-31415"}, served_name="$(PATH)")
    with launch(spec) as engine:
        (pod,) = stage.own("pods")
        assert "31415" not in json.dumps(stage.remains())
        seen = kubectl("exec", pod["metadata"]["name"], "--", "cat", "/proc/1/cmdline", "/proc/1/environ").split("\0")
        assert engine.image_digest == pod["status"]["containerStatuses"][0]["imageID"].rpartition("@")[2]
    assert {*words, "$(PATH)", "MINE=env-31415"} <= set(seen)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"image": "127.0.0.1:1/absent:1"}, r"(?s)127.0.0.1:1/absent:1 \((ErrImagePull|ImagePullBackOff)\).*`image`"),
        ({"gpus": ("0", "1", "2"), "startup_timeout_s": 10}, "Insufficient nvidia.com/gpu"),
        ({"node": "elsewhere", "startup_timeout_s": 10}, "held on the node elsewhere"),
    ],
    ids=["failed pull", "too many GPUs", "the race's node is gone"],
)
def test_a_pod_that_cannot_start_says_why(stage, launch, fields, said):
    assert re.search(said, failure_of(launch, stage.spec(**fields)))


def test_a_volume_that_cannot_be_mounted_is_named(stage, launch):
    pod = stage.pod()
    pod["spec"]["volumes"][0] = {"name": "model", "configMap": {"name": "absent"}}
    assert 'configmap "absent" not found' in failure_of(launch, stage.spec(pod=pod, startup_timeout_s=10))


def test_running_out_of_memory_is_named(stage, launch):
    hungry = stage.pod(command=["sh", "-c", "sleep 1; exec tail /dev/zero"], resources={"limits": {"memory": "32Mi"}})
    assert re.search("code 137.*OOMKilled", failure_of(launch, stage.spec(pod=hungry)))


def test_a_pod_that_someone_deletes_is_a_death(stage, launch):
    with pytest.raises(EngineError, match="removed by someone else"), launch(stage.spec()) as engine:
        kubectl("delete", "pod", stage.own("pods")[0]["metadata"]["name"])
        until(engine.raise_if_dead)


def test_no_connection_through_the_tunnel_is_offered_for_a_second_request(stage, launch):
    with launch(stage.spec()) as engine:
        reply = httpx.get(engine.endpoint.address("/v1/models"), trust_env=False, timeout=60)
    assert (reply.headers["connection"], reply.json()["data"][0]["id"]) == ("close", engine.model)


def test_a_log_that_breaks_off_is_taken_up_with_no_line_twice(stage, launch):
    with launch(stage.spec()) as engine:
        cluster, name = Cluster(current_context()), stage.own("pods")[0]["metadata"]["name"]
        first_line = kubectl("logs", name, "--timestamps").partition("\n")[0]
        whole, limits, ends = cluster.open, iter([len(first_line) + 1, 10**6]), iter([False, True])
        cluster.open = lambda *call, **query: whole(*call, **query | {"follow": False, "limitBytes": next(limits)})
        assert b"".join(output.followed_log(cluster, name, ends.__next__)).decode() == kubectl("logs", name)
        assert engine.ask_to_stop() == "exited with code 0"


def test_a_pod_outlives_its_lease_only_while_it_is_renewed(stage, launch, monkeypatch):
    monkeypatch.setattr(job, "LEASE_S", 12)
    monkeypatch.setattr(job, "_KEPT_S", 0)
    with launch(stage.spec(env={"MINE": "env-31415"})) as engine:
        time.sleep(job.LEASE_S)
        engine.raise_if_dead()
        monkeypatch.setattr(job.Job, "_set", lambda *_: None)  # All that the cluster sees of a SIGKILL.
        until(lambda: not stage.own("jobs,pods,secrets"))


def test_clean_removes_a_killed_runs_pod_in_any_context_and_nothing_else(stage, monkeypatch):
    stranger = f"deadheat-stranger-{stage.fields['id']}"
    kubectl("create", "job", stranger, "--image", "localhost/pause:1")
    kubectl("label", "job", stranger, "app.kubernetes.io/managed-by=deadheat")
    with stage.held() as run:
        assert run.stdout.readline() == b"ready\n"
        run.kill()
    monkeypatch.setenv("KUBECONFIG", "/absent")
    assert f"Removed pod deadheat-{stage.fields['id']}" in deadheat("clean").out
    assert remove_orphans() == []
    assert objects("jobs", stranger)
    kubectl("delete", "job", stranger)


def test_the_printed_manifest_runs_as_pasted(stage):
    subprocess.run(preview(VLLM, stage.spec(port=19876)).command, shell=True, check=True)
    name = f"deadheat-{stage.fields['id']}"
    kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=60s")
    until(lambda: "listening" in kubectl("logs", name))
    kubectl("delete", "pod", name)


def test_the_checks_name_a_missing_claim_a_misspelt_field_and_each_missing_permission(stage, monkeypatch, tmp_path):
    spec = stage.spec()
    assert "deadheat-cache" in check_machine(VLLM, replace(spec, pod={}))[0]
    assert "nodeSelecter" in check_machine(VLLM, replace(spec, pod={"spec": {"nodeSelecter": {}}}))[0]
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"]["token"] = kubectl("create", "token", "default").strip()
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    (problem,) = check_machine(VLLM, spec)
    assert all(part in problem for part in ("races", "create jobs", "get pods/log", "get pods/portforward"))


def race_of_two(stage, folder, gpu):
    tokenizers.by_word(folder)
    (folder / "pod.yaml").write_text(yaml.safe_dump(stage.pod(env=[{"name": "DOUBLE_GPU", "value": "NVIDIA L4"}])))
    table = f'adapter = "vllm", runtime = "kubernetes", image = "{stage.fields["image"]}", pod = "pod.yaml"'
    return race(f"""
        model = "{stage.fields["model"]}"
        tokenizer = "./tokenizer.json"
        rounds = 1
        hardware.gpu = "{gpu}"
        engines.a = {{ {table} }}
        engines.b = {{ {table} }}
        workloads.chat = {{ concurrency = 2, requests = 4, prompt_tokens = 8, output_tokens = 4 }}
    """)


def test_a_race_from_outside_keeps_to_one_node_and_decides_nothing(stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pods, create = [], job.Job.create
    monkeypatch.setattr(job.Job, "create", lambda *given: (pods.append(given[1]), create(*given)))
    outcome = race_of_two(stage, tmp_path, "L4")
    (verdict,) = outcome.summary["verdicts"]
    assert (outcome.code, verdict["outcome"], verdict["reason_code"]) == (4, "invalid", "port_forward")
    assert [NODE in str(pod["spec"].get("affinity")) for pod in pods] == [False, True]
    assert {(step["gpu"], step["host"]) for step in outcome.summary["steps"]} == {(None, None)}
    assert all(step["output_tokens_per_s"] for step in outcome.summary["steps"])
    assert "no_tunnel" in outcome.failed_checks()


def test_a_pod_that_sees_more_gpus_than_it_is_priced_for_fails(stage, launch):
    spec = stage.spec(gpus=("0",), env={"DOUBLE_GPU": "NVIDIA L4\nNVIDIA L4"})
    with pytest.raises(EngineError, match="sees 2 GPUs"), launch(spec):
        pass


def test_another_card_than_the_plan_names_fails_the_launch(stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert race_of_two(stage, tmp_path, "H100").code == 1
    assert re.search("names a H100.*given a", strict_json("out/run.json")["launches"][0]["error"])
