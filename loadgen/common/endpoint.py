"""Where a server is, and what it takes to be let in."""

import re
import ssl
from base64 import b64encode
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from deadheat.loadgen.common.errors import InputError

_ROUTE = re.compile(r"((/chat)?/completions|/embeddings|/rerank)$")
_VERSION = re.compile(r"/v\d+(?:\.\d+)?(?:(?:alpha|beta|p\d)\w*)?(?:/|$)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_FRAMING_HEADERS = {"content-length", "transfer-encoding"}
URL_SAFE = "/%:@!$&'()*+,;=?"


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    insecure: bool = False

    def __post_init__(self) -> None:
        try:
            valid = self._parts.scheme in ("http", "https") and self.host.encode("idna") and self.port
        except ValueError:
            valid = False
        if not valid:  # The address is not echoed: it may hold a password.
            raise InputError("A url must look like http://127.0.0.1:8000 or https://host/v1. Check yours.")
        for name, value in self.request_headers.items():
            if not _HEADER_NAME.fullmatch(name):  # Not echoed: with a colon missing, it holds the value too.
                raise InputError("One name cannot be set as a header, as it is not one word. Check `headers`.")
            if name in _FRAMING_HEADERS:
                raise InputError(f"{name!r} cannot be set as a header. Remove it from `headers`.")
            if not _HEADER_VALUE.fullmatch(value):
                raise InputError(
                    f"The value for the {name} header holds a line break or a character beyond ASCII. "
                    "Check `headers` and the API key."
                )

    @cached_property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url.strip())

    @property
    def tls(self) -> bool:
        return self._parts.scheme == "https"

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @property
    def port(self) -> int:
        return self._parts.port or (443 if self.tls else 80)

    @property
    def on_loopback(self) -> bool:
        return self.host in ("localhost", "::1", "0.0.0.0") or bool(re.fullmatch(r"127[.\d]+", self.host))

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host.encode("idna").decode()
        return f"{host}:{self.port}" if self._parts.port else host

    @property
    def request_headers(self) -> dict[str, str]:
        headers = {}
        if self._parts.username is not None:
            login = unquote(f"{self._parts.username}:{self._parts.password or ''}")
            # Both want Authorization. With a key as well, the login can only be for a proxy in front.
            name = "proxy-authorization" if self.api_key else "authorization"
            headers[name] = f"Basic {b64encode(login.encode()).decode()}"
        if self.api_key:
            headers["authorization"] = f"Bearer {self.api_key}"
        return headers | {name.lower(): value.strip() for name, value in self.headers.items()}

    def path(self, route: str) -> str:
        """The path and query for a route such as /v1/models, however much of it the url spelled out."""
        base, spelled_out = _ROUTE.subn("", self._parts.path.rstrip("/"))
        # A whole route, or a version of the base's own, shows where the API is.
        if (spelled_out or _VERSION.search(base)) and route.startswith("/v1/"):
            path = base + route.removeprefix("/v1")
        else:
            path = base.removesuffix("/v1") + route
        if self._parts.query:
            path += ("&" if "?" in route else "?") + self._parts.query
        return quote(path, safe=URL_SAFE)

    def read_the_other_way(self) -> "Endpoint | None":
        """With the /v1 that `path` leaves out, or without the one that it adds. None if the url leaves no doubt."""
        base = self._parts.path.rstrip("/")
        if not base or base.endswith("/v1") or _ROUTE.search(base):
            return None
        ending = "/v1" if _VERSION.search(base) else "/chat/completions"
        return replace(self, url=self._parts._replace(path=base + ending).geturl())

    def address(self, route: str) -> str:
        return f"{self._parts.scheme}://{self.authority}{self.path(route)}"

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"ca_file {self.ca_file} is not a readable PEM file: {error}") from None
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context
