"""Writes the table in engines.md from the adapters: `python docs/engine_table.py`."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

from deadheat.engines.adapters.base import Adapter, Expressed
from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.telemetry.vocabulary import Quantity
from deadheat.loadgen.common.request import Api

PAGE = Path(__file__).with_name("engines.md")

CHECKED_AGAINST = {
    "vllm": "The real 0.32.0, a CPU build, in a container. Source only: 0.35.0 and 0.9.2",
    "tgi": "The real 3.3.7, a CPU build, in a container",
    "sglang": "The real 1.0.1 on the CPU, without its compiled kernels. Source only: 0.5.3",
    "llama-cpp": "The real b9222 from conda-forge, on the CPU",
    "ollama": "The real 0.24.0 from conda-forge, on the CPU",
    "transformers": "The real 5.27.1, on the CPU",
    "tei": "Source only: 1.9.3. It has not run for real",
}

EXAMPLES: dict[str, list[Any]] = {
    "dtype": ["bfloat16", "float16"],
    "quantization": ["fp8", "bnb-4bit"],
    "kv_dtype": ["fp8", "q8_0"],
    "tensor_parallel": [2],
    "max_context": [3000],
    "max_sequences": [7],
    "batch_tokens": [640],
    "memory_share": [0.45],
    "prefix_caching": [True, False],
    "chunked_prefill": [True, False],
    "attention": ["flashinfer", "flash_attn"],
    "lora_adapters": [{"sql": "/adapters/sql"}],
    "speculation": [{"method": "ngram", "tokens": 3}],
    "revision": ["v2"],
}
"""For each setting, enough values that an engine which has it takes one."""

_SPEC = EngineSpec(id="", model="org/model", runtime="docker")
_NONE = "–"


def with_table(page: str) -> str:
    """The page, with what stands between its two markers brought up to date."""
    before, _, after = re.split(r"(?s)(?<=engine_table.py -->\n)(.*)(?=<!-- end -->)", page)
    adapters = [adapter() for adapter in BUILT_IN.values() if adapter.program]
    rows = [[title, *map(cell, adapters)] for title, cell in _rows()]
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([before, head, "|---" * len(rows[0]) + "|", *body, "", after])


def _rows() -> Iterator[tuple[str, Callable[[Adapter], str]]]:
    yield "Adapter", lambda adapter: _code(adapter.name)
    yield "Checked against", lambda adapter: CHECKED_AGAINST[adapter.name]
    yield "Default image", lambda adapter: _code(adapter.image) if adapter.image else _NONE
    yield "Default `pip`", lambda adapter: _code(*adapter.pip_packages) or _NONE
    yield "`conda = true`", lambda adapter: "yes" if adapter.conda_packages(_SPEC) else _NONE
    yield "Raw text goes to", partial(_route, "completions")
    yield "Embeddings go to", partial(_route, "embeddings")
    yield "Rerank goes to", partial(_route, "rerank")
    yield "`ignore_eos`", lambda adapter: "yes" if adapter.honours_ignore_eos else _NONE
    yield "**Settings**", lambda _: ""
    for setting in Settings.model_fields:
        yield _code(setting), partial(_setting, setting)
    yield "**Metrics**", lambda _: ""
    for quantity in get_args(Quantity):
        yield _code(quantity), partial(_metric, quantity)


def _route(api: Api, adapter: Adapter) -> str:
    return _code(adapter.dialect(api, {}).path) if api in adapter.apis else _NONE


def _setting(name: str, adapter: Adapter) -> str:
    read_back = name in adapter.read_back(Evidence(model=""), _SPEC).settings
    attempts = (adapter.express(name, value, _SPEC) for value in EXAMPLES[name])
    expressed = [words for words in attempts if isinstance(words, Expressed)]
    if not expressed:
        return f"{_NONE} (**read**)" if read_back else _NONE
    options = next((words.options for words in expressed if words.options), {})
    cell = _code(*options) or expressed[0].note or ""
    return f"**{cell}**" if read_back else cell


def _metric(quantity: Quantity, adapter: Adapter) -> str:
    return ", or else ".join(map(_code, adapter.metrics.get(quantity, ()))) or _NONE


def _code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
