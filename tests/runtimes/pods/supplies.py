"""supplies.py FOLDER: writes the cluster's images there, installs Kubernetes, and prints where its programs are.

The images are made of this machine's own programs, so that none is pulled.
"""

import io
import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from hashlib import sha256
from pathlib import Path

from deadheat.engines.runtimes.conda import CondaEnvironment

PACKAGES = (*(f"kubernetes-{part} ==1.34.3" for part in ("server", "node", "client")), "etcd")
TOOLS = ("sh", "cat", "chmod", "curl", "mkdir", "mktemp", "mv", "rm", "sleep", "tail", "tar")
NVIDIA_SMI = b'#!/bin/sh\n[ -n "$DOUBLE_GPU" ] && echo "$DOUBLE_GPU"\n'


def with_libraries(*names):
    files = {}
    for name in names:
        program = shutil.which(name)
        libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True))
        files |= {f"bin/{name}": Path(program).read_bytes()} | {path[1:]: Path(path).read_bytes() for path in libraries}
    return files


def archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def write_image(folder, name, files, *entrypoint):
    layer = archive(files)
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [f"localhost/{name}:1"], "Layers": ["layer.tar"]}]
    parts = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    (folder / f"{name}.tar").write_bytes(archive(parts | {"layer.tar": layer}))


if __name__ == "__main__":
    folder, tools = Path(sys.argv[1]), with_libraries(*TOOLS)
    source = Path(__file__).parents[2] / "doubles/engine.c"
    subprocess.run(["cc", "-static", "-pthread", "-o", folder / "vllm", source], check=True)
    engine = {"bin/vllm": (folder / "vllm").read_bytes(), "bin/nvidia-smi": NVIDIA_SMI}
    write_image(folder, "pause", with_libraries("sleep"), "sleep", "infinity")
    write_image(folder, "tools", tools)
    write_image(folder, "engine", tools | engine, "vllm", "serve")
    environment = CondaEnvironment(PACKAGES)
    environment.provide(lambda status: print(status, file=sys.stderr))
    print(environment.prefix / "bin")
