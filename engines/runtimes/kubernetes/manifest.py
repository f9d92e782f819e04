"""The pod of one launch. What may be secret is named in it, and kept in a Secret."""

import copy
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.runtimes.base import Recipe, shm_size
from deadheat.engines.runtimes.kubernetes import download
from deadheat.engines.runtimes.kubernetes.cluster import Json
from deadheat.engines.runtimes.mounts import hub_folder, hub_variables
from deadheat.loadgen.common.harmless import MASK, Hide, masked, screen, screen_args

ENGINE, DOWNLOAD, CACHE = "engine", "download", "cache"
"""The names of its two containers and of the model cache's volume, by which a plan's `pod` file adds to them."""
CLAIM = "deadheat-cache"
GPU = "nvidia.com/gpu"
TOKEN_KEY = "hub-token"

_LEFT_ALONE = {  # A proxy would be timed with the engine, and an autoscaler would move it in the middle of a step.
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


class Manifest(NamedTuple):
    pod: Json
    secrets: dict[str, str]
    """What the Secret of the same name must hold for the engine."""


def shm_quantity(spec: EngineSpec) -> str | None:
    size = shm_size(spec)
    return size and f"{size.upper()}i"


def manifest(spec: EngineSpec, recipe: Recipe, name: str, download_script: str) -> Manifest:
    engine, secrets = _engine(spec, recipe, name)
    token = {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": TOKEN_KEY, "optional": True}}}
    downloading = {
        "name": DOWNLOAD,
        "image": download.IMAGE,
        "command": ["sh", "-c", _literal(download_script)],
        "env": [token],
        "volumeMounts": _hub_mounts(recipe, read_only=False),
    }
    own = {
        "metadata": {"labels": {"app.kubernetes.io/managed-by": "deadheat"}, "annotations": _LEFT_ALONE},
        "spec": {
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,  # An orderly stop asks for longer. A node may not cut one short.
            "enableServiceLinks": False,  # A Service named vllm would set VLLM_PORT to an address.
            **({"tolerations": [{"key": GPU, "operator": "Exists"}]} if spec.gpus else {}),
            "initContainers": [downloading],
            "containers": [engine],
            "volumes": [
                {"name": CACHE, "persistentVolumeClaim": {"claimName": CLAIM}},
                {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": shm_quantity(spec)}},
            ],
        },
    }
    pod = _merged(copy.deepcopy(own), copy.deepcopy({key: spec.pod.get(key, {}) for key in own}))
    if not recipe.downloads:
        pod["spec"]["initContainers"] = [step for step in pod["spec"]["initContainers"] if step["name"] != DOWNLOAD]
    pod["spec"]["restartPolicy"] = "Never"  # A death must be seen, and not mended.
    pod["metadata"]["name"] = name
    return Manifest(pod, secrets)


def pin(pod: Json, node: str) -> None:
    """Not by `nodeName`, which would pass the scheduler by, and with it the wait for free GPUs."""
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        term["matchFields"] = [{"key": "metadata.name", "operator": "In", "values": [node]}]


def screened(additions: Any, hide: Hide, key: str = "") -> Any:
    """A `pod` file to show: its own variables, commands and annotations may be secret too."""
    if isinstance(additions, dict):
        are_values = key == "annotations"
        return {name: screened(value, hide, "value" if are_values else name) for name, value in additions.items()}
    if key in ("args", "command") and isinstance(additions, list):
        return screen_args([str(word) for word in additions], hide)
    if isinstance(additions, list):
        return [screened(value, hide, key) for value in additions]
    return screen(additions, hide) if key == "value" and isinstance(additions, str) else additions


def named(items: list[Json], name: str) -> Json:
    return next((item for item in items if item["name"] == name), {})


def _engine(spec: EngineSpec, recipe: Recipe, secret: str) -> tuple[Json, dict[str, str]]:
    """Whoever may list pods can read one, so it holds no more of the plan's `args` and `env` than a report does."""
    variables = {} if spec.gpus else {"NVIDIA_VISIBLE_DEVICES": "void"}  # Or a CUDA image may get every GPU.
    variables |= hub_variables(recipe) | recipe.env
    private = {name for name, value in spec.env.items() if screen(value, masked) != value}
    private |= {name for name, value in variables.items() if MASK in value}
    private_args = set(spec.args).difference(screen_args(spec.args, masked))
    args = []
    for at, word in enumerate(recipe.args):
        if word in private_args:
            variables[name := f"DEADHEAT_ARG_{at}"] = word
            private.add(name)
        args.append(f"$(DEADHEAT_ARG_{at})" if word in private_args else _literal(word))
    state_dir = recipe.site.state_dir
    container = {
        "name": ENGINE,
        "image": recipe.image or "IMAGE",
        **({"command": [_literal(word) for word in recipe.program]} if recipe.replaces_entrypoint else {}),
        "args": args,
        "env": [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
            if name in private
            else {"name": name, "value": _literal(value)}
            for name, value in variables.items()
        ],
        **({"resources": {"limits": {GPU: len(spec.gpus)}}} if spec.gpus else {}),
        "volumeMounts": [
            {"name": "shm", "mountPath": "/dev/shm"},
            {"name": CACHE, "mountPath": state_dir, "subPath": f"state/{PurePosixPath(state_dir).name}"},
            *_hub_mounts(recipe, read_only=True),
        ],
    }
    return container, {name: value for name, value in variables.items() if name in private}


def _hub_mounts(recipe: Recipe, *, read_only: bool) -> list[Json]:
    folders = dict.fromkeys(map(hub_folder, recipe.downloads))
    return [
        {"name": CACHE, "mountPath": folder, "subPath": f"hub/{PurePosixPath(folder).name}", "readOnly": read_only}
        for folder in folders
    ]


def _literal(text: str) -> str:
    """Kubernetes would put a variable's value in place of $(NAME)."""
    return text.replace("$", "$$")


def _merged(own: Json, added: Json) -> Json:
    """Tables merge, lists grow, and null removes. A container merges with the one of its name."""
    merged = dict(own)
    for key, value in added.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(own.get(key), dict):
            merged[key] = _merged(own[key], value)
        elif key in ("containers", "initContainers", "volumes"):
            items = {item["name"]: item for item in own.get(key, ())}
            for item in value:  # A volume has one source, so it is replaced whole.
                items[item["name"]] = item if key == "volumes" else _merged(items.get(item["name"], {}), item)
            merged[key] = list(items.values())
        elif isinstance(value, list) and key != "command":
            merged[key] = [*own.get(key, ()), *value]
        else:
            merged[key] = value
    return merged
