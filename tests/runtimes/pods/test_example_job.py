"""examples/kubernetes, with its own Role. This Python and this checkout are mounted in place of deadheat's image."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.doubles import tokenizers
from tests.doubles.command import strict_json, until
from tests.runtimes.pods.stage import ENGINE_IMAGE, NODE, TOOLS_IMAGE, kubectl

pytestmark = pytest.mark.kubernetes
ROOT = Path(__file__).parents[3]
THERE = ("--namespace", "example")


def fit_to_this_cluster(folder, model):
    """It has no network for pods, no Services, no storage class and few cores."""
    places = (sys.prefix, sys.base_prefix, ROOT, "/usr", "/lib", "/lib64", model)
    paths = [str(path) for path in dict.fromkeys(map(Path, places)) if path.exists()]
    variables = {"KUBERNETES_SERVICE_HOST": NODE, "KUBERNETES_SERVICE_PORT": "6443", "PYTHONPATH": str(ROOT)}
    container = {
        "name": "deadheat",
        "command": [sys.executable, "-m", "deadheat"],
        "env": [{"name": name, "value": value} for name, value in (variables | {"HOME": "/tmp"}).items()],
        "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}},
        "volumeMounts": [{"name": f"v{at}", "mountPath": path, "readOnly": True} for at, path in enumerate(paths)],
    }
    spec = {
        "hostNetwork": True,
        "securityContext": {"runAsNonRoot": False, "runAsUser": 0},  # This Python may be in root's home.
        "containers": [container],
        "volumes": [{"name": f"v{at}", "hostPath": {"path": path}} for at, path in enumerate(paths)],
    }
    patch = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "deadheat"}}
    own = yaml.safe_load((folder / "kustomization.yaml").read_text())
    own["images"] = [{"name": "deadheat", "newName": TOOLS_IMAGE}]
    own["patches"] = [{"patch": json.dumps(patch | {"spec": {"template": {"spec": spec}}})}]
    own["configMapGenerator"][0]["files"] += ["pod.yaml", "tokenizer.json"]
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(own))
    for claim in ("deadheat-cache", "deadheat-runs"):
        (folder / claim).mkdir()
        volume = {
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(folder / claim)},
            "claimRef": {"namespace": "example", "name": claim},
        }
        manifest = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": claim}, "spec": volume}
        kubectl("create", "-f", "-", text=json.dumps(manifest))


def test_the_job_races_from_inside_and_its_run_folder_can_be_copied_out(kubernetes_stage, tmp_path):
    folder = Path(shutil.copytree(ROOT / "examples/kubernetes", tmp_path / "example"))
    model, pod = kubernetes_stage.fields["model"], kubernetes_stage.pod()
    del pod["spec"]["volumes"][1]  # The example's own claim is the cache.
    (folder / "pod.yaml").write_text(yaml.safe_dump(pod))
    tokenizers.by_word(folder)
    table = f'adapter = "vllm", runtime = "kubernetes", image = "{ENGINE_IMAGE}", pod = "pod.yaml"'
    (folder / "benchmarks.toml").write_text(f"""
        model = "{model}"
        tokenizer = "./tokenizer.json"
        rounds = 1
        engines.a = {{ {table}, env = {{ DOUBLE_GPU = "NVIDIA L4" }} }}
        engines.b = {{ {table} }}
        workloads.chat = {{ concurrency = 2, requests = 4, prompt_tokens = 8, output_tokens = 4 }}
    """)
    fit_to_this_cluster(folder, model)
    kubectl("create", "namespace", "example")
    kubectl(*THERE, "apply", "-k", folder)
    until(lambda: kubectl(*THERE, "get", "job/deadheat", "-o", "jsonpath={.status.conditions}"), seconds=240)

    reader = (folder / "reader.yaml").read_text().replace("busybox:1.37", TOOLS_IMAGE)
    kubectl(*THERE, "apply", "-f", "-", text=reader.replace("\nspec:\n", "\nspec:\n  hostNetwork: true\n"))
    kubectl(*THERE, "wait", "--for=condition=Ready", "pod/deadheat-reader", "--timeout=60s")
    kubectl(*THERE, "cp", "deadheat-reader:/runs", tmp_path / "runs")
    reports = list(tmp_path.glob("runs/*/report.html"))
    assert len(reports) == 1, kubectl(*THERE, "logs", "job/deadheat")
    summary = strict_json(reports[0].with_name("summary.json"))
    assert [(x["status"], x["node"], x["tunnelled"]) for x in summary["launches"]] == [("ok", NODE, False)] * 2
    assert {x["entrant"]: "gpu" in x["facts"] for x in summary["launches"]} == {"a": True, "b": False}
    assert {"same_node", "no_tunnel"} <= {check["name"] for check in summary["checks"] if check["passed"]}
    assert kubectl(*THERE, "get", "jobs", "-o", "name") == "job.batch/deadheat\n"
