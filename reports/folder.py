"""Reads and writes a run folder."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loadgen.errors import InputError
from reports.load import decode_load
from reports.migration import migrate
from reports.run import FORMAT, Run


class _Versioned(msgspec.Struct):
    format: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / "run.json"
        self.summary = path / "summary.json"
        self.report = path / "report.html"

    def read(self) -> Run:
        try:
            saved = self.manifest.read_bytes()
            if (found := msgspec.json.decode(saved, type=_Versioned).format) > FORMAT:
                raise InputError(
                    f"{self.path} is a run folder of format {found}, and this deadheat reads up to format "
                    f"{FORMAT}. Upgrade deadheat."
                )
            return migrate(msgspec.json.decode(saved, type=Run, dec_hook=decode_load))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} has no run.json. Give the folder that `deadheat run` wrote.") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{self.manifest} is damaged: {error}. Restore it from a copy.") from None

    def write(self, run: Run) -> None:
        write_whole(self.manifest, as_json(run))

    def file(self, name: str) -> Path:
        """A file that run.json names. Folders are passed around, so a name may not lead outside."""
        path = self.path / name
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{self.manifest} names {name}, which is outside the run folder.")
        return path

    def new_file(self, name: str) -> Path:
        path = self.file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Create the folder if need be, and keep any other run out of it."""
        self.path.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is writing to {self.path}. Wait, or choose another --out.") from None
            yield
        finally:
            os.close(handle)


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old content or the new, never a part."""
    unfinished = path.with_name(f".{path.name}.tmp")
    unfinished.write_bytes(content)
    unfinished.replace(path)
