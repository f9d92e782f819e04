"""A port on loopback that leads to a pod's, through the API server. It is all that reaches a pod from outside."""

import selectors
import socket
import socketserver
import threading
from contextlib import closing, suppress
from typing import Any

from deadheat.engines.runtimes.kubernetes.cluster import Cluster, ClusterError
from deadheat.engines.runtimes.ports import LOOPBACK

_FORWARD = "forward a port to the pod"
_DATA = b"\0"  # Each message opens with its channel. The other one carries errors.
_END_OF_HEAD = b"\r\n\r\n"
# That an engine has hung up comes through a second late, and a request sent meanwhile would be lost. So each connection
# serves one request.
_LAST_RESPONSE = b"\r\nConnection: close"


class Tunnel(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, cluster: Cluster, pod: str, port: int) -> None:
        super().__init__((LOOPBACK, 0), socketserver.BaseRequestHandler)
        self._cluster, self._pod, self._pod_port = cluster, pod, port
        threading.Thread(target=self.serve_forever, args=[0.1], name="port-forward", daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Whatever goes wrong, the caller sees a connection that was closed."""
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ClusterError), self._cluster.explained(_FORWARD), closing(self.connect()) as opened:
            _relay(request, opened.sock)

    def connect(self) -> Any:
        return self._cluster.websocket(_FORWARD, f"pods/{self._pod}/portforward", ports=self._pod_port)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def _relay(near: socket.socket, far: Any) -> None:
    """The client's own relay uses select(), which fails once a process has over 1,024 files open."""
    far.recv(), far.recv()  # Each channel begins by naming the port.
    is_marked, pending = False, b""
    with selectors.PollSelector() as selector:
        selector.register(near, selectors.EVENT_READ)
        selector.register(far.sock, selectors.EVENT_READ)
        while True:
            is_buffered = far.is_ssl() and far.sock.pending()
            ready = [far.sock] if is_buffered else [key.fileobj for key, _ in selector.select()]
            if far.sock in ready:
                if (message := far.recv())[:1] != _DATA:
                    return
                pending += message[1:]
                if not is_marked and _END_OF_HEAD in pending:
                    is_marked, pending = True, pending.replace(_END_OF_HEAD, _LAST_RESPONSE + _END_OF_HEAD, 1)
                if is_marked:
                    near.sendall(pending)
                    pending = b""
            if near in ready:
                if not (data := near.recv(65536)):
                    return
                far.send_binary(_DATA + data)
