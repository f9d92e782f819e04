"""An engine's output, on disk as it comes with secrets masked, and in memory as it was written."""

import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Thread

from deadheat.engines.telemetry.start_log import StartLog
from deadheat.loadgen.common.pictures import without_pictures
from deadheat.loadgen.common.redaction import Redactor

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LATEST_READS = 2000
_GAP = b"\n[deadheat could not write a part of this log]\n"


class EngineLog:
    def __init__(self, path: Path, redact: Redactor) -> None:
        self.path = path
        self.redact = redact
        self._copier: Thread | None = None
        self._start: list[tuple[float, str]] = []
        self._latest = deque[str](maxlen=_LATEST_READS)
        self._starting = True
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def follow(self, chunks: Iterable[bytes]) -> None:
        self._copier = Thread(target=self._copy, args=(chunks,), name="engine log", daemon=True)
        self._copier.start()

    def drain(self) -> None:
        """Wait for a dead engine's last words. Not for long: a child of it may still hold the pipe."""
        if self._copier:
            self._copier.join(timeout=2)

    def text(self) -> str:
        """Its start and its latest lines, unmasked: to be read, and never saved or shown as it is."""
        return "".join([*(text for _, text in self._start.copy()), *self._latest.copy()])

    def end_start(self) -> StartLog:
        """What came until now, and when."""
        self._starting = False
        return StartLog(self._start.copy())

    def _copy(self, chunks: Iterable[bytes]) -> None:
        """Reads on when the disk is full, since an engine whose output nobody reads blocks, or dies of SIGPIPE."""
        gap = b""
        for lines in filter(None, _whole_lines(chunks)):
            text = without_pictures(plain_text(lines))
            if self._starting:
                self._start.append((time.monotonic(), text))
            else:
                self._latest.append(text)
            try:
                with self.path.open("ab") as file:
                    file.write(gap + self.redact(text).encode())
                gap = b""
            except OSError:
                gap = _GAP


def plain_text(output: bytes) -> str:
    return _ESCAPES.sub("", output.decode(errors="replace"))


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A secret cut across two reads would escape the redactor."""
    rest = b""
    for chunk in chunks:
        rest += chunk
        end = max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1
        yield rest[:end]
        rest = rest[end:]
    yield rest
