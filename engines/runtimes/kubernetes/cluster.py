"""The cluster and namespace of the user's current context, or those of the pod that we run in."""

import importlib.util
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from deadheat.engines.common.spec import EngineError

Json = dict[str, Any]

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TIMEOUT_S = 15.0


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""


PERMISSIONS = (
    *(Permission(verb, "jobs", "batch") for verb in ("create", "patch", "delete")),
    *(Permission(verb, "pods") for verb in ("list", "delete")),
    Permission("get", "pods/log"),
    *(Permission(verb, "pods/exec") for verb in ("get", "create")),  # A WebSocket needs the second since 1.35.
    Permission("list", "events"),
    Permission("create", "secrets"),
)
TO_FORWARD = tuple(Permission(verb, "pods/portforward") for verb in ("get", "create"))


class ClusterError(EngineError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the cluster answered."""


class Context(NamedTuple):
    kubeconfig: str | None
    """None inside the cluster, where our own pod's service account speaks for us."""
    name: str
    namespace: str


def require_client() -> None:
    if not importlib.util.find_spec("kubernetes"):
        raise ClusterError("The kubernetes runtime needs the Kubernetes client: pip install 'deadheat[kubernetes]'")


def current_context() -> Context:
    """As kubectl would choose it."""
    require_client()
    paths = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    files = [str(path.absolute()) for path in (Path(each).expanduser() for each in paths) if path.is_file()]
    if not files:
        if os.environ.get("KUBERNETES_SERVICE_HOST") and _OWN_NAMESPACE.exists():
            return Context(None, "this pod's service account", _OWN_NAMESPACE.read_text().strip())
        raise ClusterError(
            f"No Kubernetes cluster is set up: there is no file {' or '.join(paths)}. "
            "Set KUBECONFIG to the file that kubectl uses."
        )
    from kubernetes import config

    with _loading():
        _, current = config.list_kube_config_contexts(os.pathsep.join(files))
        return Context(os.pathsep.join(files), current["name"], current["context"].get("namespace") or "default")


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The message is left out, since a parser's may quote a line that holds a token.
        raise ClusterError(
            f"The Kubernetes configuration could not be loaded ({type(error).__name__}). "
            "Check it with `kubectl config current-context` and `kubectl get pods`."
        ) from None


class Cluster:
    def __init__(self, context: Context) -> None:
        require_client()
        from kubernetes import client, config

        self.context, self.is_inside = context, context.kubeconfig is None
        self._configuration = client.Configuration()
        with _loading():
            if self.is_inside:
                config.load_incluster_config(self._configuration)
            else:
                config.load_kube_config(context.kubeconfig, context.name, self._configuration, persist_config=False)
        self._configuration.retries = 0
        self._client = client.ApiClient(self._configuration)
        self.core: Any = client.CoreV1Api(self._client)
        self.batch: Any = client.BatchV1Api(self._client)

    def ask(self, what: str, method: Callable[..., Any], **arguments: Any) -> Json:
        """Call one of the client's methods in our namespace. `what` completes "Kubernetes could not"."""
        return self._answer(what, method, namespace=self.context.namespace, **arguments)

    def open(self, what: str, method: Callable[..., Any], **arguments: Any) -> Any:
        """The response, with its body unread."""
        with self.explained(what):
            response = method(_preload_content=False, **{"_request_timeout": _TIMEOUT_S} | arguments)
            if response.status >= 400:
                raise self._refusal(what, response.status, response.data)
            return response

    def websocket(self, method: str, pod: str, **arguments: Any) -> Any:
        """Each gets a client of its own, since `stream` alters the one that it is given while it connects."""
        from kubernetes import client, stream

        with client.ApiClient(self._configuration) as own, self.explained(f"connect to the pod {pod}"):
            connect = getattr(client.CoreV1Api(own), method)
            return stream.stream(connect, pod, self.context.namespace, _preload_content=False, binary=True, **arguments)

    def allows(self, permission: Permission) -> bool:
        from kubernetes import client

        resource, _, part = permission.resource.partition("/")
        wish = {"verb": permission.verb, "group": permission.group, "resource": resource, "subresource": part}
        body = {"spec": {"resourceAttributes": wish | {"namespace": self.context.namespace}}}
        review = client.AuthorizationV1Api(self._client).create_self_subject_access_review
        return bool(self._answer("check your permissions", review, body=body)["status"]["allowed"])

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def explained(self, what: str) -> Iterator[None]:
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError
        from websocket import WebSocketException

        try:
            yield
        except (ApiException, HTTPError, WebSocketException, OSError) as error:
            if isinstance(error, ApiException) and error.status:
                raise self._refusal(what, error.status, error.body or str(error.reason)) from None
            reason = str(getattr(error, "reason", None) or error).partition(" -+-+- ")[0]  # Headers follow that.
            raise ClusterError(
                f"Kubernetes could not {what}, as the cluster of {self.context.name} does not answer: {reason}\n"
                "Check that `kubectl get pods` works."
            ) from None

    def _answer(self, what: str, method: Callable[..., Any], **arguments: Any) -> Json:
        with self.explained(what):
            answer: Json = json.loads(self.open(what, method, **arguments).data)
        return answer

    def _refusal(self, what: str, status: int, body: str | bytes) -> ClusterError:
        reason = f"it answered with status {status}"
        with suppress(ValueError, KeyError, TypeError):
            reason = json.loads(body)["message"]
        advice = f"\nLog in to {self.context.name} again." if status == 401 else ""
        return ClusterError(f"Kubernetes could not {what}: {reason}{advice}", status)
