"""Keeps secrets out of everything that is printed or saved."""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote, urlsplit

from loadgen.endpoint import URL_SAFE, Endpoint

MASK = "***"
_SECRET_NAME = re.compile(
    r"(keys?|token|secret|password|passwd|sig|signature|jwt|credentials?|auth|authorization|cookie|code)$",
    re.IGNORECASE,
)
_NOT_SECRET = re.compile(r"remote.code$|(bos|eos|pad|per).token$", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=Bearer )[\w.~+/=-]{8,}")
_SHORTEST = 4  # Masking anything shorter would shred ordinary text.
_SHORTEST_UNNAMED = 8


def is_secret_name(name: str) -> bool:
    """Whether a variable, flag or query key of this name holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def _looks_random(value: str) -> bool:
    """Long, and not a version or a date, such as api-version=2024-10-01-preview."""
    return len(value) >= _SHORTEST_UNNAMED and not re.fullmatch(r"v?[\d.-]+(preview)?", value)


class Redactor:
    """Learns a run's secrets, and masks them in any text."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def add(self, secret: str | None) -> None:
        if secret and len(secret) >= _SHORTEST:
            self._secrets |= {secret, quote(secret, safe=""), quote(secret, safe=URL_SAFE), json.dumps(secret)[1:-1]}

    def add_env(self, env: Mapping[str, object]) -> None:
        for name, value in env.items():
            if is_secret_name(name) and isinstance(value, str):
                self.add(value)

    def add_args(self, args: Sequence[str]) -> None:
        secret = False
        for arg in args:
            if arg.startswith("-"):
                flag, _, arg = arg.partition("=")
                secret = is_secret_name(flag)
            if secret:  # A flag may take several keys.
                self.add(arg)

    def add_endpoint(self, endpoint: Endpoint) -> None:
        parts = urlsplit(endpoint.url)
        pairs = (pair.partition("=") for pair in parts.query.split("&"))
        in_query = [value for name, _, value in pairs if is_secret_name(name) or _looks_random(value)]
        for secret in (parts.password or parts.username or "", *in_query):
            self.add(secret)
            self.add(unquote(secret))
        for name, value in endpoint.request_headers.items():
            if is_secret_name(name) or len(value) >= _SHORTEST_UNNAMED:
                self.add(value.rpartition(" ")[2])  # Servers echo a key without its "Bearer".
                self.add(value)
        self.add(endpoint.api_key)
        self.add_env(endpoint.extra_body)

    def __call__(self, text: str) -> str:
        text = _CREDENTIAL.sub(MASK, text)
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, MASK)
        return text
