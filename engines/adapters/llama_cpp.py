"""llama.cpp's `llama-server`.

It batches only requests for the same LoRA adapter. On b9222, with prefix caching on, greedy text for one adapter also
depends on which adapter the same prompt was sent to before.
"""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from deadheat.engines.adapters.base import LORA_NOTE, Adapter, Expressed, Inexpressible, Launch, Loras, Options
from deadheat.engines.adapters.diagnosis import Symptom, bad_argument, out_of_memory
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
from deadheat.engines.dialects.llama_cpp import LlamaCppDialect
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_KV_DTYPES = ("f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1")
_MODES: dict[str, Options] = {"generate": {}, "embed": {"--embeddings": ()}, "rerank": {"--reranking": ()}}


class LlamaCpp(Adapter):
    name = "llama-cpp"
    summary = "llama.cpp's server, for GGUF models"
    honours_ignore_eos = True
    apis = ("chat", "completions", "responses", "messages", "embeddings", "rerank")

    program = ("llama-server",)
    image = "ghcr.io/ggml-org/llama.cpp:server-cuda-b12407"
    port = 8080
    expressible = (
        *("kv_dtype", "max_context", "max_sequences", "batch_tokens"),
        *("prefix_caching", "attention", "lora_adapters", "speculation"),
    )
    flags = {"max_sequences": "--parallel", "batch_tokens": "--batch-size"}
    remedies = ("max_sequences", "prefix_caching")  # A smaller batch made both its stalls and its TTFT longer.
    aliases = {
        "--model": ("-m",),
        "--hf-file": ("-hff", "LLAMA_ARG_HF_FILE"),
        "--alias": ("-a",),
        "--ctx-size": ("-c", "LLAMA_ARG_CTX_SIZE"),
        "--parallel": ("-np", "LLAMA_ARG_N_PARALLEL"),
        "--batch-size": ("-b", "LLAMA_ARG_BATCH"),
        "--ubatch-size": ("-ub", "LLAMA_ARG_UBATCH"),
        "--embeddings": ("--embedding", "LLAMA_ARG_EMBEDDINGS"),
        "--reranking": ("--rerank", "LLAMA_ARG_RERANKING"),
        "--cache-type-k": ("-ctk",),
        "--cache-type-v": ("-ctv",),
        "--flash-attn": ("-fa", "LLAMA_ARG_FLASH_ATTN"),
        "--cache-prompt": ("--no-cache-prompt",),
        "--no-cache-prompt": ("--cache-prompt",),
        "--cache-ram": ("-cram",),
        "--kv-unified": ("-kvu",),
        "--gpu-layers": ("-ngl", "--n-gpu-layers", "LLAMA_ARG_N_GPU_LAYERS"),
        "--device": ("-dev",),
        "--api-key": ("LLAMA_API_KEY",),
        "--lora": ("--lora-scaled",),
        "--mmproj": ("-mm", "LLAMA_ARG_MMPROJ", "--mmproj-url", "-mmu", "LLAMA_ARG_MMPROJ_URL"),
    }
    api_key_option = "--api-key"
    lora_option = "--lora"
    projector_option = "--mmproj"
    hub_format = "gguf"
    serves_gguf = True
    own_variables = ("LLAMA_*", "GGML_*")

    routes = ("/props",)
    lora_route = "/lora-adapters"
    metrics = {"running": ("llamacpp:requests_processing",), "waiting": ("llamacpp:requests_deferred",)}
    symptoms = (
        out_of_memory(r"failed to allocate|unable to allocate"),
        bad_argument(r"error while handling argument"),
        Symptom(
            r"invalid magic|failed to read magic|failed to open GGUF file|(?i:no GGUF files found)",
            "The model is not a GGUF file that it can read.",
            "Give `model` as the path of a .gguf file, or a hub repository that holds some.",
        ),
    )

    def conda_packages(self, spec: EngineSpec) -> tuple[str, ...]:
        return (f"llama.cpp * {'cuda' if spec.gpus else 'cpu'}*",)

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        model = spec.model or ""
        device: Options = {"--gpu-layers": 999} if spec.gpus else {"--device": "none"}
        projector: Options = {"--mmproj": spec.projector} if spec.projector else {}
        if spec.demand.pictures and not spec.gpus:
            device["--no-mmproj-offload"] = ()  # --device does not reach it.
        return Launch(
            essential={
                "--model" if PurePath(model).is_absolute() else "--hf-repo": model,
                "--alias": self.served_name(spec),
                "--host": site.host,
                "--port": site.port,
            },
            options=device | projector | _MODES[spec.demand.work] | {"--metrics": (), "LLAMA_CACHE": site.state_dir},
        )

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        if spec.demand.work == "generate":
            return fitted_slots(spec)
        return fitted_slots(spec) | {"batch_tokens": self.given_count("--ubatch-size", spec) or physical_batch(spec)}

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "dtype" | "quantization" | "revision":
                return Inexpressible("the GGUF file decides it")
            case "kv_dtype":
                kind = GGML_TYPES.get(value, value)
                if kind not in _KV_DTYPES:
                    return Inexpressible(f"llama.cpp knows only {', '.join(_KV_DTYPES)}")
                return Expressed({"--cache-type-k": kind, "--cache-type-v": kind})
            case "max_context":
                slots = self._slots(spec)
                return Expressed({"--ctx-size": value * slots}, note=f"{value} for each of {slots} slots")
            case "batch_tokens" if spec.demand.work != "generate":
                return Expressed({"--batch-size": value, "--ubatch-size": value})
            case "prefix_caching":
                return Expressed({"--cache-prompt": ()} if value else {"--no-cache-prompt": (), "--cache-ram": 0})
            case "attention" if value in FLASH_ATTENTION:
                return Expressed({"--flash-attn": "on" if FLASH_ATTENTION[value] else "off"})
            case "attention":
                return Inexpressible(f"llama.cpp knows only {' and '.join(FLASH_ATTENTION)}")
            case "lora_adapters":
                return Expressed({"--lora": ",".join(value.values())}, note=LORA_NOTE)
            case "speculation" if value["method"] == "ngram":
                return Expressed({"--spec-type": "ngram-simple", "--spec-ngram-simple-size-m": value["tokens"]})
            case "speculation" if value["method"] == "draft":
                draft = {"--spec-draft-model": value["model"], "--spec-draft-n-max": value["tokens"]}
                return Expressed({"--spec-type": "draft-simple"} | draft)
            case "speculation":
                return Inexpressible("deadheat can ask llama.cpp only for ngram or draft speculation")
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        total, needed = self.given_count("--ctx-size", spec), spec.demand.request_tokens
        slots = 1 if self.given("--kv-unified", spec) is not None else self._slots(spec)
        if total and total // slots < needed:
            yield (
                f"llama.cpp divides its context of {total} tokens among {slots} slots, which leaves "
                f"{total // slots} per slot, and a request needs {needed}. "
                "Remove --ctx-size, and it is sized to fit."
            )
        asked = (
            self.given_count(flag, spec) or spec.settings.batch_tokens for flag in ("--batch-size", "--ubatch-size")
        )
        batch, whole = min(filter(None, asked), default=None), needed + spec.demand.special_tokens
        if spec.demand.work != "generate" and batch and batch < whole:
            yield (
                f"llama.cpp takes an input only if it fits one batch, which holds {batch} tokens, and the longest "
                f"needs {whole}. Raise `batch_tokens`, or leave it out and it is sized to fit."
            )
        if "tools" in spec.demand.features and self.given("--no-jinja", spec) is not None:
            yield "Requests carry tools, which llama.cpp refuses under --no-jinja. Remove it from `args`."
        if lacks_projector(spec) and not self.given("--mmproj", spec):
            yield projector_advice("--mmproj PATH")
        for name, source in (spec.settings.lora_adapters or {}).items():
            if not PurePath(source).is_absolute():
                yield (
                    f"llama.cpp cannot fetch the LoRA adapter {name} from the hub. Convert it with "
                    "convert_lora_to_gguf.py, and give the file's path in this engine's `lora_adapters`."
                )

    def refusals(self, spec: EngineSpec) -> Iterator[str]:
        if "messages" in spec.demand.apis and (spec.demand.loras or spec.settings.lora_adapters):
            yield (
                "On the messages API, llama.cpp cannot choose among LoRA adapters, and applies all that it holds. "
                'Set api = "chat", or take the adapters out of the plan.'
            )

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        model = spec.model or ""
        if spec.is_relaunched and not PurePath(model).is_absolute() and ":" not in model:
            yield f"llama.cpp picks a quantization itself, Q4_K_M by preference. To choose: {model}:Q8_0."
        if not self.given("--parallel", spec):
            yield from slot_warnings(self._slots(spec), spec)
        if len(spec.demand.loras) > 1:
            yield "llama.cpp batches only requests for the same LoRA adapter, so the others wait their turn."
        if ("messages", "tool_choice") in spec.demand.options:
            yield 'On the messages API, llama.cpp takes a `tool_choice` of "none" for "auto".'
        if "messages" in spec.demand.apis and spec.demand.temperature and self.given("--min-p", spec) is None:
            yield "On the messages API, no request can turn off llama.cpp's min_p. Start it with --min-p 0."

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        if api in ("embeddings", "rerank"):
            return super().dialect(api, loras)
        return LlamaCppDialect(api, loras)

    def served_name(self, spec: EngineSpec) -> str:
        model = PurePath(spec.model or "")
        return spec.served_name or (model.stem if model.is_absolute() else str(model))

    def neutral_body(self) -> dict[str, Any]:
        return {"top_k": 0, "top_p": 1.0, "min_p": 0.0}

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if "exceeds the available context size" in message:
            return "A request is longer than one slot's context. Raise `max_context`, or shorten the workload."
        if "increase the physical batch size" in message:
            return "An input is longer than llama.cpp's batch. Raise `batch_tokens` (-ub), or shorten the workload."
        if "provide the mmproj" in message:
            return projector_advice("--mmproj PATH")
        if "requires --jinja" in message:
            return "llama.cpp takes tools only with the model's own template. Start it with --jinja."
        return None

    def held_loras(self, evidence: Evidence, spec: EngineSpec) -> Loras | None:
        # It knows adapters by position alone, so one that is not listed cannot be asked for.
        listed = evidence.json(self.lora_route)
        paths = [str(dig(entry, "path")) for entry in listed] if isinstance(listed, list) else []
        named = {source: name for name, source in (spec.settings.lora_adapters or {}).items()}
        held: dict[str, str] = {}
        for path in paths:
            name = named.get(path, PurePath(path).stem)
            held[f"{path}#{len(held)}" if name in held else name] = path
        return held

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(
            weights_s=log.between("load_model: loading model", "warming up the model"),
            warm_up_s=log.between("warming up the model", "initializing slots"),
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        if spec.gpus and not any(self.given(flag, spec) for flag in ("--gpu-layers", "--device")):
            on_gpu, _, layers = (evidence.logged(r"offloaded (\d+/\d+) layers to GPU") or "").partition("/")
            if "no usable GPU found" in evidence.log:
                raise spilled("llama.cpp found no GPU that it can use", "--gpu-layers")
            if on_gpu != layers:
                raise spilled(f"llama.cpp put only {on_gpu} of {layers} layers on the GPU", "--gpu-layers")
        return Reading(
            version=evidence.json("/props", "build_info"),
            settings={
                "max_context": as_int(evidence.json("/props", "default_generation_settings", "n_ctx")),
                "max_sequences": as_int(evidence.json("/props", "total_slots")),
            },
            facts={"threads": as_int(evidence.logged(r"n_threads = (\d+)")), "build": cpu_build(evidence, spec)},
        )

    def _slots(self, spec: EngineSpec) -> int:
        planned = spec.settings.max_sequences or self.defaults(spec)["max_sequences"]
        return self.given_count("--parallel", spec) or planned
