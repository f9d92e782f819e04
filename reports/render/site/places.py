"""Gives hosts, local paths and served names stand-ins, such as server-1 and path-2. No two get the same one."""

import functools
import re
import socket
from pathlib import PurePath
from typing import TypeVar

import msgspec

from deadheat.loadgen.common.harmless import is_harmless
from deadheat.reports.store.reasons import REASONS
from deadheat.reports.store.renaming import with_text
from deadheat.reports.store.run import Run
from deadheat.reports.store.summary import FLAGS, Summary
from deadheat.reports.store.withholding import strings

_T = TypeVar("_T")
_PUBLIC = {"127.0.0.1", "0.0.0.0", "localhost", "docker.io", "ghcr.io", "nvcr.io", "quay.io", "huggingface.co"}
_ENDINGS = "com|net|org|io|ai|dev|cloud|edu|gov|internal|local|lan|corp|svc|example|test|invalid"
_FILES = "jinja|jsonl?|gguf|toml|py|ya?ml|csv|txt|pem|parquet"
_PART = r"""[^\s/:,;'"`()\[\]<>]*[^\s/:,;'"`()\[\]<>.]"""

_URL = re.compile(r"""\b([a-z][a-z0-9+]*://)(?:[^\s/@]*@)?(\[[\w:.%]+\]|[\w.-]*\w|)(?:[^\s'"<>]*[^\s'"<>.,;:)\]])?""")
_PATH = re.compile(
    rf"(?<![\w/.)\]%*>-])(?:(?:~\w*|\.\.?)(?:/{_PART})+|/(?!v\d/|api/){_PART}(?:/{_PART})+"
    rf"|(?:[\w.-]+/)+[\w.-]+\.(?:{_FILES})\b)"
)
_HOST = re.compile(
    rf"(?<![\w./-])(?:(?:[\w-]+\.)+(?:{_ENDINGS})|(?<![:=]=)[1-9]\d{{0,2}}(?:\.\d{{1,3}}){{3}})(?![\w-]|\.\w)"
    r"|(?<![\w:])(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){1,6}(?![\w:])|\b(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}\b"
)
_NAMED_HOST = re.compile(r"(?i)[_-](?:host|hostname|addr|address)[= ]([a-z][\w.-]*\w)")
_REGISTRY = re.compile(r"([\w-]+(?:\.[\w-]+)+|[\w-]+(?=:))(?::\d+)?/")
_VERSIONS = {"version", "os", "python", "deadheat"}


class Places:
    """Knows the places that a run names, wherever they turn up. Any other is recognised by its form."""

    def __init__(self, run: Run) -> None:
        self._stand_ins: dict[str, dict[str, str]] = {"server": {}, "path": {}, "name": {}}
        self._in_text = functools.cache(self._with_stand_ins)
        hosts, self._paths = {socket.gethostname()}, set[str]()
        hosts.update(launch.node for launch in run.launches if launch.node)
        for key, text in strings([run.plan, [{"image": launch.image} for launch in run.launches]]):
            if text.startswith(("/", "~/", "./", "../")) and len(text) > 1 and not text.startswith("/v1/"):
                self._paths.add(text)
            if key in ("file", "trace"):  # Notes give these by their last part alone.
                self._paths.add(PurePath(text).name)
            if key == "image" and (registry := _REGISTRY.match(text)):
                hosts.add(registry[1])
            if key.lower() == "host":
                hosts.add(text.partition(":")[0])
            hosts.update(_NAMED_HOST.findall(f"{key}={text}"))
        for _, text in strings(msgspec.to_builtins(run)):
            hosts.update(url[2].strip("[]") for url in _URL.finditer(text))
            hosts.update(_NAMED_HOST.findall(text))
        # A container is often named for its engine, which is no secret.
        hosts -= _PUBLIC | {entrant.adapter for entrant in run.entrants} | {"", "::1"}
        hosts = {host for host in hosts if host.lower() not in _own_words()}
        self._hosts = re.compile(rf"(?<![^\W_])(?<!-)(?:{_any_of(hosts)})(?:\.[\w-]+)*(?![^\W_]|-)", re.IGNORECASE)
        self._known_paths = re.compile(rf"(?<![\w/])(?:{_any_of(self._paths - {''})})(?!\w)(?:/{_PART})*")
        self._names = re.compile(rf"(?<![\w-])(?:{_any_of(_private_names(run))})(?![\w-])")

    def hide(self, value: _T) -> _T:
        """A copy of any nest of structs and collections."""
        return with_text(value, self._in_text, but_for=_VERSIONS)

    def _with_stand_ins(self, text: str) -> str:
        text = _URL.sub(lambda url: url[1] + self._stand_in("server", url[2].strip("[]").lower()), text)
        for pattern in (self._known_paths, _PATH):
            text = pattern.sub(lambda path: self._stand_in("path", path[0]), text)
        for pattern in (self._hosts, _HOST):
            text = pattern.sub(lambda host: self._stand_in("server", host[0].lower()), text)
        return self._names.sub(lambda name: self._stand_in("name", name[0]), text)

    def _stand_in(self, kind: str, place: str) -> str:
        given = self._stand_ins[kind]
        return place if place in _PUBLIC else given.setdefault(place, f"{kind}-{len(given) + 1}")


@functools.cache
def _own_words() -> frozenset[str]:
    """A host that is named `gpu` or `chat` gives nothing away, and to replace that word would change our own codes."""
    fields = msgspec.json.schema(Summary, schema_hook=lambda _: {"type": "object"})
    return frozenset(re.findall("[a-z]+", str([fields, FLAGS, REASONS]).lower()))


def _any_of(names: set[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"


def _private_names(run: Run) -> set[str]:
    """Each `served_name`, unless it is a name that the site shows anyway."""
    planned = list(strings(run.plan))
    shown = {part for key, text in planned if key == "model" and text[:1] != "/" for part in (text, *text.split("/"))}
    shown |= {*run.plan.get("engines", {}), *run.plan.get("workloads", {})}
    return {text for key, text in planned if key == "served_name" and not is_harmless(text)} - shown
