"""What a plan for Kubernetes means, before any cluster is asked."""

import re
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from deadheat.engines.runtimes.kubernetes import download, status
from deadheat.engines.runtimes.kubernetes.cluster import PERMISSIONS
from deadheat.reports.fairness.nodes import node_for
from deadheat.reports.store.run import Entrant, Launch
from deadheat.reports.verdict.faults import unrankable
from deadheat.reports.verdict.side import Side
from tests.doubles import tokenizers
from tests.doubles.command import race
from tests.doubles.nvml import Card

EXAMPLE = Path(__file__).parents[3] / "examples/kubernetes"


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(tmp_path, monkeypatch, own_caches):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    tokenizers.by_word(tmp_path)


def dry_run(engine="", top="", pod=None, model="org/model"):
    if pod is not None:
        Path("pod.yaml").write_text(pod)
        engine += '\npod = "pod.yaml"'
    plan = f'model = "{model}"\ntokenizer = "./tokenizer.json"\n{top}\n[engines.vllm]\nruntime = "kubernetes"\n{engine}'
    return race(plan, "--dry-run")


def printed(outcome):
    return yaml.safe_load(re.search(r"<<'EOF'\n(.*)\nEOF", outcome.out, re.DOTALL)[1])


def test_with_no_client_the_manifest_is_printed_and_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    outcome = dry_run('gpus = [0, 1]\nshm_size = "16g"')
    spec = printed(outcome)["spec"]
    assert (outcome.code, "deadheat[kubernetes]" in outcome.out) == (1, True)
    assert spec["containers"][0]["resources"] == {"limits": {"nvidia.com/gpu": 2}}
    assert spec["volumes"] == [
        {"name": "cache", "persistentVolumeClaim": {"claimName": "deadheat-cache"}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "16Gi"}},
    ]


def test_a_cluster_that_is_missing_broken_or_down_is_one_problem(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "config")
    outcomes = {"KUBECONFIG": dry_run()}
    Path("config").write_text("users: [token: tok-31415\n")
    outcomes["could not be loaded"] = dry_run()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        Path("config").write_text(
            f"clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{closed.getsockname()[1]}'}}}}]\n"
            "contexts: [{name: x, context: {cluster: c}}]\ncurrent-context: x\nusers: []"
        )
        outcomes["Connection refused"] = dry_run()
    for words, outcome in outcomes.items():
        assert (outcome.code, outcome.out.count("problem:"), printed(outcome)["kind"]) == (1, 1, "Pod")
        assert words in outcome.out
        assert "31415" not in outcome.out + outcome.err


def test_a_kubeconfig_that_cannot_be_reached_is_one_problem(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "x" * 300)  # It fails as a closed folder does, and for root too.
    outcome = dry_run()
    assert (outcome.code, outcome.out.count("problem:"), printed(outcome)["kind"]) == (1, 1, "Pod")


def test_a_gateway_that_answers_with_its_login_page_is_one_problem(monkeypatch):
    class LoginPage(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>Log in</html>")

    monkeypatch.setenv("KUBECONFIG", "config")
    with HTTPServer(("127.0.0.1", 0), LoginPage) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        Path("config").write_text(
            f"clusters: [{{name: c, cluster: {{server: 'http://127.0.0.1:{gateway.server_port}'}}}}]\n"
            "contexts: [{name: x, context: {cluster: c}}]\ncurrent-context: x\nusers: []"
        )
        try:
            outcome = dry_run()
        finally:
            gateway.shutdown()
    assert (outcome.code, outcome.out.count("problem:"), printed(outcome)["kind"]) == (1, 1, "Pod")
    assert "JSON" in outcome.out


def test_no_secret_is_printed_and_only_the_download_is_told_of_the_token(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_31415")
    pod = """
    metadata: {annotations: {key: pod-31415-a}}
    spec: {containers: [{name: engine, env: [{name: KEY, value: pod-31415-b}], args: [--key, pod-31415-c]}]}
    """
    outcome = dry_run('args = ["--api-key", "arg-31415-x"]\nenv = { MINE = "env-31415-y" }', pod=pod)
    spec = printed(outcome)["spec"]
    assert "31415" not in outcome.out + outcome.err
    assert [variable["name"] for variable in spec["initContainers"][0]["env"]] == ["HF_TOKEN"]
    assert "HF_TOKEN" not in str(spec["containers"])


def test_a_pod_file_adds_replaces_and_removes():
    pod = """
    spec:
      restartPolicy: Always
      tolerations: [{key: team}]
      containers: [{name: engine, resources: {limits: {nvidia.com/gpu: null, nvidia.com/mig-1g.10gb: 1}}}]
      volumes: [{name: cache, emptyDir: {}}]
    """
    spec = printed(dry_run(pod=pod))["spec"]
    assert [toleration["key"] for toleration in spec["tolerations"]] == ["nvidia.com/gpu", "team"]
    assert spec["containers"][0]["resources"] == {"limits": {"nvidia.com/mig-1g.10gb": 1}}
    assert (spec["volumes"][0], spec["restartPolicy"]) == ({"name": "cache", "emptyDir": {}}, "Never")


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"pod": "nodeSelector: {a: b}"}, "nodeSelector"),
        ({"pod": "spec: {containers: [{image: x}]}"}, "name"),
        ({"pod": "spec: [\n"}, "YAML"),
        ({"pod": ""}, "pod.yaml"),
        ({"pod": "spec: {containers: [{name: engine, resources: {limits: {nvidia.com/gpu: 4}}}]}"}, "gpu to 4"),
        ({"engine": 'pod = "absent.yaml"'}, "absent.yaml"),
        ({"engine": 'shm_size = "lots"'}, "shm_size"),
        ({"top": "hardware.engine_cpus = [0]"}, "engine_cpus"),
        ({"model": "/models/mine"}, "/models/mine"),
    ],
)
def test_what_cannot_work_is_refused_by_name(given, named):
    outcome = dry_run(**given)
    assert outcome.code == 2
    assert named in outcome.err + "".join(re.findall("problem:.*", outcome.out))


def test_the_gpus_of_this_machine_have_no_part_in_it(show_gpus):
    before = dry_run(top='hardware.gpu = "L4"').out
    show_gpus(Card("Tesla T4"))
    assert dry_run(top='hardware.gpu = "L4"').out == before


def test_a_launch_follows_those_that_could_share_its_node():
    def entrant(name, gpu, count=1):
        return Entrant(id=name, adapter="vllm", runtime="kubernetes", gpu=gpu, gpu_count=count)

    entrants = [entrant("a", "H100"), entrant("b", "H100 SXM"), entrant("c", "L4"), entrant("d", None, None)]
    launches = [Launch(id="0", entrant="b", round=1), Launch(id="1", entrant="a", round=1, node="n1")]
    assert [node_for(each, entrants, launches) for each in entrants] == ["n1", "n1", None, None]


def test_runs_whose_pods_got_unlike_cards_are_not_ranked_though_no_plan_names_one():
    def side(card):
        entrant = Entrant(id="vllm", adapter="vllm", runtime="kubernetes", gpu_count=1)
        launches = [Launch(id="0", entrant="vllm", round=1, facts={"gpu": card})]
        summary = SimpleNamespace(provisional=False, host=None)
        return Side(summary=summary, workload=None, entrant=entrant, launches=launches, capacities=[], deciding=[])

    assert unrankable({"a": side("NVIDIA L4"), "b": side("NVIDIA L4")}) is None
    assert unrankable({"a": side("NVIDIA H100"), "b": side("NVIDIA L4")}).code == "needs_prices"


def test_an_eviction_and_a_refusal_by_the_node_are_told_from_a_removal():
    evicted = {"conditions": [{"type": "DisruptionTarget", "status": "True", "message": "preempted"}]}
    refused = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"}
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    assert "preempted" in status.disruption({"metadata": deleted, "status": evicted})
    assert "no healthy devices" in status.disruption({"metadata": {}, "status": refused})
    assert status.disruption({"metadata": deleted, "status": {}}) == status.REMOVED


def test_the_example_role_allows_what_is_checked_for_and_no_more():
    (role,) = (each for each in yaml.safe_load_all((EXAMPLE / "access.yaml").read_text()) if each["kind"] == "Role")
    allowed = {(verb, *rule["resources"], *rule["apiGroups"]) for rule in role["rules"] for verb in rule["verbs"]}
    assert allowed == set(PERMISSIONS)


def test_the_example_job_is_left_alone_by_meshes_and_autoscalers_as_an_engine_is():
    job = yaml.safe_load((EXAMPLE / "job.yaml").read_text())
    assert job["spec"]["template"]["metadata"]["annotations"] == printed(dry_run())["metadata"]["annotations"]


def test_a_password_in_a_mirrors_address_is_not_saved():
    shown = download.without_logins("fetch https://me:p@ss@mirror.example/org/model/resolve/abc/config.json /hub/a@b")
    assert shown == "fetch https://***@mirror.example/org/model/resolve/abc/config.json /hub/a@b"
