"""The bodies of streams that real engines sent, each named ENGINE/API-CASE.

Where one holds reasoning, SmolLM2 had two tokens renamed to <think> and </think>. So the engine's parser is real, and
the text is nonsense.
"""

import re
from pathlib import Path

from deadheat.engines.adapters.built_in import BUILT_IN

WIRE = Path(__file__).parents[1] / "wire"
_FOLDERS = {"vllm": "vllm-0.32.0", "llama-cpp": "llama.cpp-b9222", "ollama": "ollama-0.24.0"}


def captured(name):
    engine, case = name.split("/")
    return (WIRE / _FOLDERS[engine] / f"{case}.sse").read_bytes()


def events_of(name):
    return re.findall(rb"(?s).+?\n\n", captured(name))


def dialect_of(name):
    engine, case = name.split("/")
    return BUILT_IN[engine]().dialect(case.partition("-")[0], {})
