"""The YAML file that an engine's `pod` names. The cluster judges all but the parts that deadheat itself reads."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from deadheat.loadgen.common.errors import InputError

_EXAMPLE = "It is a part of a Pod's manifest, such as `spec: {nodeSelector: {pool: gpu}}`."


class _Mount(msgspec.Struct, rename="camel"):
    mount_path: str


class _Named(msgspec.Struct, rename="camel"):
    name: str
    volume_mounts: list[_Mount] = []


class _Spec(msgspec.Struct, rename="camel"):
    containers: list[_Named] = []
    init_containers: list[_Named] = []
    volumes: list[_Named] = []


class _Metadata(msgspec.Struct, forbid_unknown_fields=True):
    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}


class _Pod(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    api_version: Literal["v1"] = "v1"
    kind: Literal["Pod"] = "Pod"
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)


def read_pod_file(path: str) -> dict[str, Any]:
    import yaml

    try:
        additions: dict[str, Any] = yaml.safe_load(Path(path).read_bytes())
        msgspec.convert(additions, _Pod)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check `pod`.") from None
    except yaml.YAMLError as error:  # Its own message quotes the line, which may hold a secret.
        where = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path} is not one YAML document{where}. {_EXAMPLE}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path} cannot be added to a pod: {error}. {_EXAMPLE}") from None
    return additions
