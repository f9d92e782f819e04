"""What was released keeps working: every name that the docs have ever shown, and every run folder.

A line leaves promises.txt only with a break that the changelog lists, and not because the docs got shorter.
"""

import json
import re
import shutil
from pathlib import Path

import msgspec
import pytest

import deadheat
from tests import surface

HERE = Path(__file__).parent
PROMISED = set((HERE / "promises.txt").read_text().splitlines())


def test_nothing_that_was_promised_has_gone():
    assert sorted(PROMISED - set(surface.everything())) == []


def test_what_the_docs_show_is_promised():
    assert sorted(set(surface.shown()) - PROMISED) == [], "add these to tests/promises.txt, or stop showing them"


def test_every_exported_name_is_in_the_docs():
    page = (surface.ROOT / surface.PYTHON_PAGE).read_text()
    assert [name for name in deadheat.__all__ if not re.search(rf"`[^`\n]*\b{name}\b", page)] == []


def as_written(old, new):
    """`new`, without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_written(value, new.get(key, "gone")) for key, value in old.items()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_written, old, new))
    return pytest.approx(new) if isinstance(new, float) else new


def test_a_folder_of_format_1_gives_the_figures_that_it_gave_when_written():
    written = json.loads((HERE / "format-1/summary.json").read_text())
    now = json.loads(msgspec.json.encode(deadheat.open_run(HERE / "format-1").summary))
    assert (len(written["steps"]), written["verdicts"][0]["rounds"]) == (4, 2)
    for verdict in written["verdicts"]:
        del verdict["sentence"]  # Words may get better.
        verdict["at"] = "highest_load"  # It said "peak", of two users who saturated neither server.
    for part in ("entrants", "launches", "steps", "peaks", "verdicts", "accuracy"):
        assert written[part] == as_written(written[part], now[part])


def test_a_folder_of_a_newer_format_is_refused_by_name(tmp_path):
    manifest = Path(shutil.copytree(HERE / "format-1", tmp_path / "run"), "run.json")
    manifest.write_text(json.dumps({"format": 2, "all else": "has changed"}))
    with pytest.raises(deadheat.InputError, match=r"format 2, and this deadheat reads up to format 1\. Upgrade"):
        deadheat.open_run(manifest.parent)
