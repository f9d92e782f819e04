"""The cluster of with-cluster.sh, as a stage."""

import json
import os
import subprocess

from tests.runtimes.stage import Stage

NODE = "127.0.0.1"
ENGINE_IMAGE, TOOLS_IMAGE = "localhost/engine:1", "localhost/tools:1"


def kubectl(*words, text=None):
    """As its administrator. No other cluster is ever asked, whatever the developer's own context is."""
    command = ["kubectl", "--kubeconfig", os.environ["DEADHEAT_TEST_KUBECONFIG"], *map(str, words)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(kinds, prefix):
    found = json.loads(kubectl("get", kinds, "-o", "json"))["items"]
    return [each for each in found if each["metadata"]["name"].startswith(prefix)]


class KubernetesStage(Stage):
    listen_host = "0.0.0.0"

    def __init__(self, log_path, cache):
        super().__init__(log_path, runtime="kubernetes", image=ENGINE_IMAGE)
        self.cache = cache
        self.fields["pod"] = self.pod()

    def pod(self, **engine):
        """This cluster has no network for pods, no storage class, and no image that it was not given."""
        model = self.fields["model"]
        mounts = [{"name": "model", "mountPath": model}]
        spec = {
            "hostNetwork": True,
            "initContainers": [{"name": "download", "image": TOOLS_IMAGE}],
            "containers": [{"name": "engine", "volumeMounts": mounts, **engine}],
            "volumes": [
                {"name": "model", "hostPath": {"path": model}},
                {"name": "cache", "hostPath": {"path": str(self.cache)}},
            ],
        }
        return {"spec": spec}

    def remains(self):
        return self.own("jobs,pods")

    def own(self, kinds):
        return objects(kinds, f"deadheat-{self.fields['id']}")
