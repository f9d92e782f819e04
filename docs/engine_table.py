"""Writes the table in reference/engines.md from the adapters: `python docs/engine_table.py`."""

import re
from collections.abc import Iterable
from pathlib import Path

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec

PAGE = Path(__file__).parent / "reference" / "engines.md"

_HEAD = ["Adapter", "Default image", "Package", "APIs", "Portable settings"]
_SPEC = EngineSpec(id="", model="org/model", runtime="docker")


def with_table(page: str) -> str:
    """The page, with what stands between its two markers brought up to date."""
    before, _, after = re.split(r"(?s)(?<=engine_table.py -->\n)(.*)(?=<!-- end -->)", page)
    rows = [_HEAD, *(_row(adapter()) for adapter in BUILT_IN.values() if adapter.program)]
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([before, head, "|---" * len(_HEAD) + "|", *body, "", after])


def _row(adapter: Adapter) -> list[str]:
    image = f"`{adapter.image}`" if adapter.image else "None"
    return [f"`{adapter.name}`", image, _package(adapter), ", ".join(adapter.apis), ", ".join(_settings(adapter))]


def _package(adapter: Adapter) -> str:
    if adapter.pip_packages:
        return f"pip: `{' '.join(adapter.pip_packages)}`"
    return "conda" if adapter.conda_packages(_SPEC) else "None"


def _settings(adapter: Adapter) -> Iterable[str]:
    read_back = adapter.read_back(Evidence(model=""), _SPEC).settings
    for name in Settings.model_fields:
        if name in adapter.expressible:
            yield f"**`{name}`**" if name in read_back else f"`{name}`"


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
