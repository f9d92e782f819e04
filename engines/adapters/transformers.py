"""Hugging Face's `transformers serve`.

With continuous batching, the model's generation_config.json decides which sampling a request can have, and a repetition
penalty there cannot be turned off. It also replaces sdpa and eager attention by flash attention where it can.
"""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from deadheat.engines.adapters.base import Adapter, Expressed, Inexpressible, Launch, Loras, Options
from deadheat.engines.adapters.diagnosis import Symptom, bad_argument, out_of_memory
from deadheat.engines.common.evidence import Evidence, Reading, is_commit
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.openai import OpenAIChat, OpenAICompletions
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_BATCHING = "--continuous-batching"
_NO_BATCHING = "--no-continuous-batching"
_QUANTIZERS = ("bnb-4bit", "bnb-8bit")
_KERNELS = ("eager", "sdpa", "flash_attention_2", "flash_attention_3", "flex_attention")
_RENAMED = {"flash_attn": "flash_attention_2"}


class Transformers(Adapter):
    name = "transformers"
    summary = "Hugging Face's `transformers serve`, as a process or a running server"

    program = ("transformers", "serve")
    pip_packages = ("transformers[serving]==5.27.1",)
    expressible = ("dtype", "quantization", "max_context", "batch_tokens", "attention", "revision")
    flags = {"dtype": "--dtype", "max_context": "--max-model-len", "batch_tokens": "--cb-max-batch-tokens"}
    aliases = {_BATCHING: (_NO_BATCHING,)}
    own_variables = ("TRANSFORMERS_*",)

    symptoms = (
        Symptom(
            r"Missing dependencies for serving",
            "It was installed without its server.",
            "Run `pip install 'transformers[serving]'` in its environment.",
        ),
        out_of_memory(r"Not enough memory for the cache"),
        bad_argument(r"No such option|Invalid value for|Unsupported attention implementation"),
    )

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        device: Options = {} if spec.gpus else {"--device": "cpu"}
        return Launch(
            entrypoint=self.program,  # It has no image of its own, so any image that holds it will do.
            positional=[self.served_name(spec)],
            essential={"--host": site.host, "--port": site.port},
            options=device
            | {
                _BATCHING: (),  # Or it serves one request at a time.
                "TRANSFORMERS_VERBOSITY": "info",  # No route gives its version, and only then does its log.
                "HF_HUB_DISABLE_UPDATE_CHECK": 1,
            },
        )

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "quantization" if value in _QUANTIZERS:
                return Expressed({"--quantization": value})
            case "quantization":
                return Inexpressible(f"it applies only {' and '.join(_QUANTIZERS)}, and detects a quantized checkpoint")
            case "attention" if (kernel := _RENAMED.get(value, value)) in _KERNELS or "/" in kernel:
                return Expressed({"--attn-implementation": kernel}, reads_back_as=kernel)
            case "attention":
                return Inexpressible(f"it knows only {', '.join(_KERNELS)} and kernels from the hub")
            case "batch_tokens" if _NO_BATCHING in spec.args:
                return Inexpressible("it has no batches without continuous batching")
            case "memory_share":
                return Inexpressible("its --cb-max-memory-percent is a share of what the weights leave free")
            case "prefix_caching" | "chunked_prefill":
                return Inexpressible("it is on with continuous batching, and off without")
            case "revision" if _is_a_folder(spec):
                return Inexpressible("a folder has no revisions")
            case "revision":
                return Expressed({}, note="sent in the model's name, as MODEL@REVISION")
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        if spec.served_name:
            yield "transformers answers only to the model's own name. Remove `served_name`."

    def refusals(self, spec: EngineSpec) -> Iterator[str]:
        if spec.demand.loras:
            yield (
                "Requests ask for LoRA adapters, and transformers cannot choose one per request. "
                "Take it out of this race, or the adapters out of the workload."
            )
        if "json_schema" in spec.demand.features:
            yield (
                "Requests carry a JSON schema, which transformers accepts and ignores. "
                "Take it out of this race, or the schema out of the workload."
            )

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        if "tools" in spec.demand.features:
            yield "transformers ignores `tool_choice` and sends a tool call whole, so its TTFT includes all of it."
        if spec.demand.temperature and _NO_BATCHING not in spec.args:
            yield (
                "With continuous batching, transformers stays greedy at any `temperature` unless the model's "
                "generation_config.json sets do_sample. Its rivals sample, so race at 0 for the same work."
            )
        if len(spec.gpus) > 1:
            yield "transformers has no tensor parallelism to serve with: its GPUs hold layers, and take turns."

    def served_name(self, spec: EngineSpec) -> str:
        revision = None if _is_a_folder(spec) else spec.settings.revision
        return f"{spec.model}@{revision}" if revision else spec.model or ""

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        # It ignores or refuses the other fields, and takes `frequency_penalty` for a repetition penalty.
        return (OpenAIChat if api == "chat" else OpenAICompletions)(options=("top_p", "seed", "stop"))

    def next_token_dialect(self, loras: Loras) -> Dialect | None:
        return None

    def neutral_body(self) -> dict[str, Any]:
        # Or the model's own file would decide whether a temperature counts. At 0 it is still greedy.
        return {"generation_config": '{"do_sample": true, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}'}

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if "but the model takes at most" in message:
            return "A request is longer than transformers' context. Raise `max_context`, or shorten the workload."
        if "Unexpected fields in the request" in message:
            return "transformers refuses fields that it does not know. Remove them from `extra_body`."
        return None

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(
            weights_s=log.between("loading weights file", r"Loading weights: 100%"),
            warm_up_s=log.between(r"Loading weights: 100%", "Started server process"),
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        commit = evidence.logged(r"loading weights file .*/snapshots/([0-9a-f]{40})/")
        warnings = []
        if "Falling back to sequential generation" in evidence.log:
            warnings.append("transformers cannot batch this kind of model, and serves one request at a time.")
        return Reading(
            # It prints a config under its own version, not that of the file.
            version=evidence.logged(r'"transformers_version": "([^"]+)"'),
            settings={
                "attention": evidence.logged(r"using flash attention\. Switching from \S+ to (\w+)"),
                "revision": commit if is_commit(spec.settings.revision) else None,
            },
            facts={"model_commit": commit},
            warnings=tuple(warnings),
        )


def _is_a_folder(spec: EngineSpec) -> bool:
    return PurePath(spec.model or "").is_absolute()
