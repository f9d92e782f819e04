"""Ollama. Its server takes no arguments, so a plan's `args` are lines for the model's Modelfile."""

import re
import shlex
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import PurePath
from typing import Any

from deadheat.engines.adapters.base import Adapter, Expressed, Inexpressible, Launch, Loras, OfficialClient
from deadheat.engines.adapters.diagnosis import Symptom, out_of_memory
from deadheat.engines.adapters.ggml import (
    FLASH_ATTENTION,
    GGML_TYPES,
    cpu_build,
    fitted_slots,
    lacks_projector,
    physical_batch,
    projector_advice,
    slot_warnings,
    spilled,
)
from deadheat.engines.common.evidence import Evidence, Reading, as_int, dig
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.next_token import OllamaNextToken
from deadheat.engines.dialects.ollama import OLLAMA_DIALECTS
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_KV_DTYPES = ("f16", "q8_0", "q4_0")
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
# Its chat route has no fields for these, and its repeat penalty of 1.1 changes even greedy output.
_NEUTRAL_SAMPLING = {"repeat_penalty": 1, "top_k": 0, "top_p": 1}


class Ollama(Adapter):
    name = "ollama"
    summary = "Ollama, for GGUF files and the models of its library"
    apis = ("chat", "completions", "responses", "messages", "embeddings")

    program = ("ollama",)
    image = "ollama/ollama:0.32.15"
    port = 11434
    takes_args = False
    expressible = ("kv_dtype", "max_context", "max_sequences", "attention")
    flags = {"max_context": "OLLAMA_CONTEXT_LENGTH", "max_sequences": "OLLAMA_NUM_PARALLEL"}
    hub_format = None
    serves_gguf = True
    own_variables = ("OLLAMA_*", "LLAMA_*", "GGML_*")

    health_route = "/api/version"
    routes = ("/api/version", "/api/ps")
    symptoms = (
        out_of_memory(r"requires more system memory|unable to allocate"),
        Symptom(
            r"pull model manifest",
            "The model could not be pulled from Ollama's library.",
            "Give `model` as one of its tags, hf.co/USER/REPO, or the path of a .gguf file.",
        ),
        Symptom(
            r"command must be one of|unknown parameter",
            "It refused the Modelfile.",
            'Each of `args` is one line of it, such as "PARAMETER num_thread 4".',
        ),
    )

    def conda_packages(self, spec: EngineSpec) -> tuple[str, ...]:
        return (f"ollama * {'cuda' if spec.gpus else 'cpu'}*",)

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        parameters = _NEUTRAL_SAMPLING if spec.demand.work == "generate" else {"num_batch": physical_batch(spec)}
        modelfile = [
            f"FROM {spec.model}",
            *([f"FROM {spec.projector}"] if spec.projector and not _names_a_file(spec) else []),
            *(f"PARAMETER {name} {value}" for name, value in parameters.items()),
            *spec.args,  # The last value of a parameter holds.
        ]
        name = shlex.quote(self.served_name(spec))
        # In a container its client calls 0.0.0.0, which would go to any proxy that Docker has set there.
        create = f'printf "%s\\n" "$@" | NO_PROXY=0.0.0.0 ollama create {name} -f /dev/stdin'
        return Launch(
            positional=["serve"],
            essential={"OLLAMA_HOST": f"{site.host}:{site.port}"},
            options={
                "HOME": site.state_dir,  # The user's own models and key stay untouched.
                "OLLAMA_KEEP_ALIVE": -1,
                "OLLAMA_MAX_QUEUE": max(512, 2 * spec.demand.max_concurrency, 2 * spec.demand.top_concurrency),
                "OLLAMA_NO_CLOUD": 1,
            },
            then=[["sh", "-c", create, "sh", *modelfile]],
        )

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        # Left alone it serves one request at a time, and cuts a long prompt without a word.
        return fitted_slots(spec, self.given_count(self.flags["max_context"], spec))

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "dtype" | "quantization" | "revision":
                return Inexpressible("the model's file or tag decides it")
            case "kv_dtype":
                kind = GGML_TYPES.get(value, value)
                if kind not in _KV_DTYPES:
                    return Inexpressible(f"Ollama knows only {', '.join(_KV_DTYPES)}")
                note = None if kind == "f16" else "a quantized cache needs flash attention"
                return Expressed({"OLLAMA_KV_CACHE_TYPE": kind}, reads_back_as=kind, note=note)
            case "attention" if value in FLASH_ATTENTION:
                return Expressed({"OLLAMA_FLASH_ATTENTION": int(FLASH_ATTENTION[value])})
            case "attention":
                return Inexpressible(f"Ollama knows only {' and '.join(FLASH_ATTENTION)}")
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        if any(arg.startswith("-") for arg in spec.args):
            yield (
                "Ollama's server takes no flags. Its `args` are lines of a Modelfile, such as "
                '"PARAMETER num_thread 4"; the server is set through `env`.'
            )
        if lacks_projector(spec) and not _names_a_file(spec):
            yield projector_advice('"FROM PATH"')

    def refusals(self, spec: EngineSpec) -> Iterator[str]:
        if spec.demand.loras:
            yield (
                "Requests ask for LoRA adapters, and Ollama cannot choose one per request. "
                "Take it out of this race, or the adapters out of the workload."
            )

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        if not self.given(self.flags["max_sequences"], spec):
            yield from slot_warnings(self.defaults(spec)["max_sequences"], spec)
        if "tools" in spec.demand.features:
            yield "Ollama ignores `tool_choice` and sends each tool call whole, so a call's TTFT includes all of it."
        if not spec.is_relaunched and spec.demand.work == "generate":
            yield (
                "On chat, Ollama applies the model's repeat penalty (1.1 unless its Modelfile sets one), "
                "which no request can turn off. Its text may differ from other engines' for that reason."
            )

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        return OLLAMA_DIALECTS[api]

    def next_token_dialect(self, loras: Loras) -> Dialect | None:
        return OllamaNextToken()

    def official_clients(self, api: Api) -> tuple[OfficialClient, ...]:
        return ("openai",) if api in ("chat", "responses") else ()

    def served_name(self, spec: EngineSpec) -> str:
        stem = PurePath(spec.model or "").name.removesuffix(".gguf")
        # Launches that share a machine share its store of models, so each Modelfile needs a name of its own.
        # The name is published, so the digest is too short to tell much of the Modelfile.
        files = (spec.model, spec.projector) if spec.projector else spec.model
        digest = blake2b(repr((files, spec.args)).encode(), digest_size=2).hexdigest()
        return spec.served_name or f"deadheat-{re.sub(r'[^a-z0-9.]+', '-', stem.lower())[:60]}-{digest}"

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if "maximum pending requests exceeded" in message:
            return "Ollama refused requests because its queue was full. Raise OLLAMA_MAX_QUEUE."
        if "does not support thinking" in message:
            return "Ollama's template for this model has no reasoning. Take another `model`, or remove `thinking`."
        if "input length exceeds the context length" in message:
            return "An input is longer than Ollama's context or the model's. Raise `max_context`, or shorten it."
        if "does not support tools" in message:
            return "Ollama's template for this model has no place for tools. Take another `model`, or set a TEMPLATE."
        return None

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(weights_s=log.stated(r"runner started in (\d+\.\d+) seconds"))

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        names = (evidence.model, f"{evidence.model}:latest")
        model = next((entry for entry in evidence.entries("/api/ps", "models") if entry.get("name") in names), {})
        weights = dig(model, "details", "quantization_level")
        size, on_gpu = as_int(model.get("size")), as_int(model.get("size_vram"))
        flash = evidence.logged(r"(?:flash_attn += |Flash Attention was auto, set to )(enabled|disabled)")
        warnings = []
        if spec.gpus and size and on_gpu is not None and on_gpu < size:
            placed = f"Ollama put only {100 * on_gpu // size}% of the model on the GPU"
            if not any("num_gpu" in line for line in spec.args):
                raise spilled(placed, '"PARAMETER num_gpu LAYERS"')
            warnings.append(f"{placed}, and runs the rest on the CPU.")
        return Reading(
            version=evidence.json("/api/version", "version"),
            settings={
                "dtype": _DTYPES.get(str(weights)),
                "quantization": None if str(weights) in (*_DTYPES, "unknown", "") else weights,
                "kv_dtype": evidence.logged(r"llama_kv_cache: .* K \((\w+)\)"),
                "max_context": as_int(model.get("context_length")),
                "max_sequences": as_int(evidence.logged(r"Operation:commit .*?Parallel:(\d+)")),
                "attention": flash and ("flash_attn" if flash == "enabled" else "eager"),
            },
            facts={
                "threads": as_int(evidence.logged(r"Operation:commit .*?NumThreads:(\d+)")),
                "build": cpu_build(evidence, spec),
            },
            warnings=tuple(warnings),
        )


def _names_a_file(spec: EngineSpec) -> bool:
    return any(line.upper().startswith("FROM ") for line in spec.args)
