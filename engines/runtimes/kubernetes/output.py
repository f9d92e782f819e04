"""What comes out of a pod: its containers' logs, and the output of a command that is run in it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from deadheat.engines.runtimes.kubernetes.cluster import Cluster, ClusterError, Json
from deadheat.engines.runtimes.kubernetes.manifest import ENGINE
from deadheat.engines.runtimes.log import plain_text

_READ = "read the pod's log"
_OVERLAP_S = 30
_NOT_RUN = 127  # As a shell says it.


def whole_log(cluster: Cluster, pod: Json, container: str) -> str:
    with cluster.explained(_READ):
        return plain_text(cluster.open(_READ, "GET", f"pods/{pod['metadata']['name']}/log", container=container).data)


def followed_log(cluster: Cluster, pod: str, is_over: Callable[[], bool]) -> Iterator[bytes]:
    """The engine's lines as they come. A gateway may hang up on a quiet log, so it is asked again until `is_over`."""
    options = {"container": ENGINE, "follow": True, "timestamps": True}
    latest, heard_at = b"", 0.0
    while True:
        already = latest
        since: Json = {"sinceSeconds": math.ceil(time.monotonic() - heard_at + _OVERLAP_S)} if heard_at else {}
        with suppress(ClusterError), cluster.explained(_READ):
            for line in cluster.open(_READ, "GET", f"pods/{pod}/log", **options, **since):
                stamp, _, text = line.partition(b" ")
                if stamp[:1].isdigit() and stamp > already:  # A line with no time is the kubelet's own.
                    latest, heard_at = max(latest, stamp), time.monotonic()
                    yield text
        if is_over():
            return


def execute(cluster: Cluster, pod: str, command: Sequence[str], timeout_s: float) -> tuple[int, bytes]:
    wishes = {"container": ENGINE, "command": list(command), "stdout": True, "stderr": True}
    channels = cluster.websocket("run a command in the pod", f"pods/{pod}/exec", **wishes)
    with closing(channels), cluster.explained("run a command in the pod"):
        channels.run_forever(timeout=timeout_s)
        if channels.is_open():
            raise ClusterError(f"{command[0]} had not ended in the pod after {timeout_s:g} s.")
        try:
            code = int(channels.returncode)
        except (ValueError, TypeError, KeyError):  # The cluster sent a reason in place of a code.
            code = _NOT_RUN
        return code, channels.read_all() or (f"{command[0]} could not be run".encode() if code == _NOT_RUN else b"")
