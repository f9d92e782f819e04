"""The cluster and namespace of the user's current context, or those of the pod that we run in."""

import importlib.util
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from deadheat.engines.common.spec import EngineError

Json = dict[str, Any]

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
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
    with _loading():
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
        self._configuration.retries = 1
        self._client: Any = client.ApiClient(self._configuration)

    def ask(self, what: str, method: str, resource: str, body: Any = None, **query: Any) -> Json:
        """`what` completes "Kubernetes could not". `resource` is as in "pods/NAME", in our namespace."""
        with self.explained(what):
            data = self.open(what, method, resource, body, **query).data
        try:
            answer: Json = json.loads(data)
        except ValueError:
            raise ClusterError(
                f"Kubernetes could not {what}: the answer is not JSON, and may be a gateway's page. "
                f"Log in to {self.context.name} again, and check it with `kubectl get pods`."
            ) from None
        return answer

    def open(self, what: str, method: str, resource: str, body: Any = None, **query: Any) -> Any:
        """The response, unread. The client's typed methods would refuse YAML that the cluster takes, such as cpu: 4."""
        with self.explained(what):
            request = self._request(method, resource, body, query)
            timeout_s = (_TIMEOUT_S, None) if query.get("follow") else _TIMEOUT_S
            response = self._client.call_api(*request, _request_timeout=timeout_s).response
            if response.status >= 400:
                raise self._refusal(what, response.status, response.data)
            return response

    def websocket(self, what: str, resource: str, **query: Any) -> Any:
        """Not through the client's `stream`, which is unsafe in threads and turns Ctrl-C into an error of its own."""
        from kubernetes.stream import ws_client

        channels: Any = ws_client
        with self.explained(what):
            _, url, headers, *_ = self._request("GET", resource, None, query)
            return channels.WSClient(self._configuration, channels.get_websocket_url(url), headers, True, binary=True)

    def allows(self, permission: Permission) -> bool:
        resource, _, part = permission.resource.partition("/")
        wish = {"verb": permission.verb, "group": permission.group, "resource": resource, "subresource": part}
        body = {"spec": {"resourceAttributes": wish | {"namespace": self.context.namespace}}}
        return bool(self.ask("check your permissions", "POST", _REVIEWS, body)["status"]["allowed"])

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
                f"Kubernetes could not {what}: {reason}\n"
                f"Check that the cluster of {self.context.name} answers, as with `kubectl get pods`."
            ) from None

    def _request(self, method: str, resource: str, body: Any, query: Json) -> Any:
        group = "/apis/batch/v1" if resource.startswith("jobs") else "/api/v1"
        path = resource if resource.startswith("/") else f"{group}/namespaces/{self.context.namespace}/{resource}"
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        options = {"auth_settings": ["BearerToken"], "collection_formats": {"command": "multi"}}
        return self._client.param_serialize(method, path, None, list(query.items()), headers, body, **options)

    def _refusal(self, what: str, status: int, body: str | bytes) -> ClusterError:
        reason = f"it answered with status {status}"
        with suppress(ValueError, KeyError, TypeError):
            reason = json.loads(body)["message"]
        advice = f"\nLog in to {self.context.name} again." if status == 401 else ""
        return ClusterError(f"Kubernetes could not {what}: {reason}{advice}", status)
