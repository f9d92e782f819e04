"""Apptainer's image files: the user's own, and those that are converted once from a registry or an archive."""

import json
import os
import re
import signal
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from deadheat.engines.common import disk
from deadheat.engines.common.spec import IMAGE_FILES, EngineError
from deadheat.engines.runtimes import ownership
from deadheat.engines.runtimes.environment import Environment, InstallError


class Conversion(Environment):
    key = "apptainer"
    installer = "as an image file of Apptainer's"

    def __init__(self, image: str, least_bytes: int) -> None:
        self._image, self._least_bytes = image, least_bytes
        version = str(_version(Path(image))) if is_file(image) else ""  # An archive may be written anew.
        super().__init__([image.rpartition("/")[2], image, version])
        self.file = self.prefix / "image.sif"

    @property
    def source(self) -> str:
        if not is_file(self._image):
            return self._image if "://" in self._image else f"docker://{self._image}"
        with suppress(OSError, tarfile.TarError), tarfile.open(self._image) as archive:
            if "manifest.json" not in map(os.path.normpath, archive.getnames()):
                return f"oci-archive:{self._image}"
        return f"docker-archive:{self._image}"

    def facts(self) -> dict[str, str]:
        return {}

    def needs(self) -> Iterator[disk.Need]:
        if not self.is_installed():  # The file is compressed, to about half.
            yield disk.Need(f"the image {self}", self._least_bytes // 3, self.prefix, "XDG_CACHE_HOME")

    def _install(self, lock: IO[str], on_status: Callable[[str], None]) -> None:
        self.prefix.mkdir()
        # A build that is killed leaves the whole image unpacked there.
        with TemporaryDirectory(dir=os.environ.get("APPTAINER_TMPDIR"), ignore_cleanup_errors=True) as scratch:
            self._build(lock, scratch)

    def _build(self, lock: IO[str], scratch: str) -> None:
        with subprocess.Popen(
            ["apptainer", "--quiet", "build", "--disable-cache", self.file, self.source],
            env=os.environ | {ownership.VARIABLE: ownership.mark(), "APPTAINER_TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            pass_fds=[lock.fileno()],
            start_new_session=True,  # So that mksquashfs ends with it.
        ) as build:
            try:
                said, _ = build.communicate()
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(build.pid, signal.SIGKILL)
                raise
        if build.returncode:
            raise InstallError(said.rpartition("FATAL:")[2] or f"apptainer ended with code {build.returncode}.")

    def _failure(self, reason: str) -> str:
        if disk.is_full(reason):
            next_step = (
                "A disk is full. Apptainer unpacks an image in APPTAINER_TMPDIR, and the result is kept under "
                "XDG_CACHE_HOME. Set them to folders on a larger disk."
            )
        elif is_file(self._image):
            next_step = "Check that it is an archive of one image, as `docker save` writes."
        else:
            next_step = (
                "Check `image`, the network and `apptainer registry login`. Where there is no network, run "
                f"`apptainer build engine.sif {self.source}` elsewhere, and give that file as `image`."
            )
        return f"Could not get the image {self}: {reason.strip()}\n{next_step}"

    def __str__(self) -> str:
        return self._image


class Contents(NamedTuple):
    digest: str
    working_folder: str | None
    """Its Dockerfile's WORKDIR, which Apptainer keeps and does not go to."""


def is_file(image: str) -> bool:
    return image.endswith(IMAGE_FILES) and "://" not in image


def contents(file: Path) -> Contents:
    return _contents(file, _version(file))


@cache
def _contents(file: Path, version: tuple[int, int] | None) -> Contents:
    """Remembered, as a file of many gigabytes would otherwise be read for every launch."""
    folder = None
    for part in re.findall(r"^(\d+) .*\|JSON", _sif("list", file), re.MULTILINE):
        with suppress(ValueError, AttributeError):
            folder = json.loads(_sif("dump", part, file)).get("WorkingDir") or folder
    with file.open("rb") as data:
        return Contents(f"sha256:{file_digest(data, 'sha256').hexdigest()}", folder)


def _sif(*words: str | Path) -> str:
    done = subprocess.run(["apptainer", "sif", *words], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0]
        raise EngineError(f"Apptainer cannot read {words[-1]}: {reason}\nCheck `image`, or build that file again.")
    return done.stdout


def _version(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return file.stat().st_size, file.stat().st_mtime_ns
    return None
