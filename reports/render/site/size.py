"""Keeps a run's files under 1 MB, so that a site in git can take one every day."""

import gzip
from collections.abc import Container
from pathlib import Path

REQUESTS, SUMMARY, PACKED_SUMMARY = "requests.parquet", "summary.json", "summary.json.gz"
_MOST_BYTES = 980_000
"""The rest is for the run's rows in the index and the catalogue."""


def shrink(files: Path, keep: Container[str]) -> list[str]:
    """Drops the requests and then compresses the summary, as far as need be. Returns the names that went."""
    gone = []
    for path in (files / REQUESTS, files / SUMMARY):
        if path.exists() and path.name not in keep and sum(f.stat().st_size for f in files.iterdir()) > _MOST_BYTES:
            if path.name == SUMMARY:
                (files / PACKED_SUMMARY).write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()
            gone.append(path.name)
    return gone
