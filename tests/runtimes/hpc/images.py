"""The double as an image that needs no daemon to build: in an archive, and in a registry on loopback."""

import gzip
import io
import json
import platform
import shutil
import tarfile
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

TAG = "localhost/double:1"
# It says what it was given. With HOLD, it lists a process in that file of a made-up GPU, as if it used the GPU.
_ENTRYPOINT = b"""#!/bin/sh
echo "user $(busybox id -u) in $PWD"
echo "gpus [$CUDA_VISIBLE_DEVICES]" /dev/nvidia*
busybox grep Cpus_allowed_list /proc/self/status
[ -z "$HOLD" ] || echo $((5000000 + RANDOM)) > "$HOLD"
exec vllm serve "$@"
"""


class Image:
    def __init__(self, engine_environment):
        busybox = Path(shutil.which("busybox")).read_bytes()
        vllm = (engine_environment / "bin/vllm").read_bytes()
        programs = {"bin/sh": busybox, "bin/busybox": busybox, "bin/vllm": vllm, "app/start": _ENTRYPOINT}
        self.layer = _tar(programs | {"etc/passwd": b"", "etc/group": b""})
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Entrypoint": ["/app/start"], "Env": ["PATH=/bin"], "WorkingDir": "/app"},
            "rootfs": {"type": "layers", "diff_ids": [_digest(self.layer)]},
        }
        self.config = json.dumps(config).encode()

    def archive(self):
        """As `docker save` writes it."""
        manifest = json.dumps([{"Config": "config.json", "RepoTags": [TAG], "Layers": ["layer.tar"]}]).encode()
        return _tar({"layer.tar": self.layer, "config.json": self.config, "manifest.json": manifest})

    @contextmanager
    def in_a_registry(self):
        """Yields its name there."""
        kind, layer = "application/vnd.oci.image", gzip.compress(self.layer, compresslevel=1)
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{kind}.manifest.v1+json",
            "config": {"mediaType": f"{kind}.config.v1+json", "digest": _digest(self.config), "size": len(self.config)},
            "layers": [{"mediaType": f"{kind}.layer.v1.tar+gzip", "digest": _digest(layer), "size": len(layer)}],
        }
        routes = {"/v2/": b"{}", "/v2/double/manifests/1": json.dumps(manifest).encode()}
        routes |= {f"/v2/double/blobs/{_digest(blob)}": blob for blob in (self.config, layer)}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if self.path in routes else 404)
                self.send_header("content-type", manifest["mediaType"])
                self.end_headers()
                self.wfile.write(routes.get(self.path, b""))

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"127.0.0.1:{server.server_port}/double:1"
            finally:
                server.shutdown()


def _digest(data):
    return f"sha256:{sha256(data).hexdigest()}"


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
