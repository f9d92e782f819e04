"""Hugging Face's Text Generation Inference."""

import re
from collections.abc import Iterator
from typing import Any

from deadheat.engines.adapters.base import (
    LORA_NOTE,
    Adapter,
    Expressed,
    Inexpressible,
    Launch,
    Loras,
    OfficialClient,
    Options,
)
from deadheat.engines.adapters.diagnosis import Symptom, out_of_memory
from deadheat.engines.adapters.needs import Needs, names_release_before
from deadheat.engines.adapters.pytorch import largest_graph, workers_on_loopback
from deadheat.engines.adapters.tgi_models import BORROWED, NATIVE
from deadheat.engines.common.evidence import Evidence, Reading, as_bool, as_int, dig, is_commit
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.tgi import TgiChat, TgiGenerate, adapter_id
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_ADMISSION = "--max-concurrent-requests"
_ROUND_TOKENS = 1024
_USUAL_GRAPHS = (1, 2, 4, 8, 16, 32)
_FURTHER_GRAPHS = (48, *range(64, 256, 32), *range(256, 513, 64))  # Sparse, as each keeps its batch's logits.
_WITHOUT_GRAPHS = ("bitsandbytes", "exl2")
_ONLY_IN_ITS_OWN_MODELS = ("awq", "gptq", "eetq", "exl2", "bitsandbytes-nf4", "bitsandbytes-fp4")
_WIGGLE_ROOM = 0.9  # TGI multiplies its memory fraction by this.
_KV_DTYPES = {
    "fp8": "fp8_e4m3fn",
    "fp8_e4m3": "fp8_e4m3fn",
    "fp8_e4m3fn": "fp8_e4m3fn",
    "fp8_e5m2": "fp8_e5m2",
}
_KERNELS = ("flashinfer", "flashdecoding", "flashdecoding-ipex", "paged")
_QUANTIZERS = (
    *("awq", "compressed-tensors", "eetq", "exl2", "fp8", "gptq", "marlin"),
    *("bitsandbytes", "bitsandbytes-nf4", "bitsandbytes-fp4"),
)


class Tgi(Adapter):
    name = "tgi"
    summary = "Hugging Face's Text Generation Inference"

    program = ("text-generation-launcher",)
    image = "ghcr.io/huggingface/text-generation-inference:3.3.7"
    needs = (
        Needs(
            releases=">=3.3,<=3.3.7",
            image=image,
            cuda=(12, 0),
            min_capability=(7, 5),
            max_capability=(9, 0),
            processors=("x86_64",),
            model_types=NATIVE | BORROWED,
            advice="TGI is in maintenance mode. For SGLang in its place, write [engines.sglang] or --engine sglang.",
        ),
    )
    port = 3000
    expressible = tuple(name for name in Settings.model_fields if name != "max_sequences")
    flags = {
        "dtype": "--dtype",
        "quantization": "--quantize",
        "tensor_parallel": "--num-shard",
        "batch_tokens": "--max-batch-prefill-tokens",
        "attention": "ATTENTION",
        "revision": "--revision",
    }
    aliases = {"--port": ("-p",), "--max-input-tokens": ("--max-input-length", "MAX_INPUT_LENGTH")}
    api_key_option = "--api-key"
    lora_option = "--lora-adapters"
    # Each flag is also a variable, with no prefix. HOSTNAME and PORT are not listed, as our flags overrule them.
    own_variables = (
        *("MODEL_ID", "REVISION", "SHARDED", "NUM_SHARD", "QUANTIZE", "SPECULATE", "DTYPE", "KV_CACHE_DTYPE"),
        *("MAX_*_TOKENS", "MAX_*_SIZE", "MAX_CONCURRENT_REQUESTS", "MAX_BEST_OF", "MAX_STOP_SEQUENCES"),
        *("MAX_INPUT_LENGTH", "WAITING_SERVED_RATIO", "VALIDATION_WORKERS", "PAYLOAD_LIMIT", "TRUST_REMOTE_CODE"),
        *("CUDA_GRAPHS", "*_MEMORY_FRACTION", "ROPE_*", "WATERMARK_*", "LORA_ADAPTERS", "TOKENIZER_CONFIG_PATH"),
        *("DISABLE_CUSTOM_KERNELS", "DISABLE_GRAMMAR_SUPPORT", "DISABLE_EXLLAMA", "EXLLAMA_VERSION", "ROCM_USE_*"),
        *("PREFIX_CACHING", "PREFILL_CHUNKING", "USE_FLASH_ATTENTION", "REQUEST_LOGPROBS", "ENABLE_PREFILL_LOGPROBS"),
        *("MASTER_ADDR", "MASTER_PORT", "PROMETHEUS_PORT", "SHARD_UDS_PATH", "WEIGHTS_CACHE_OVERRIDE", "API_KEY"),
        *("NGROK*", "OTLP_*", "AIP_*", "CORS_ALLOW_ORIGIN", "JSON_OUTPUT", "USAGE_STATS", "TGI_*"),
        "GRACEFUL_TERMINATION_TIMEOUT",
    )

    routes = ("/info",)
    metrics = {
        "running": ("tgi_batch_current_size",),
        "waiting": ("tgi_queue_size",),
        "queue_s": ("tgi_request_queue_duration_sum",),
        "queued": ("tgi_request_queue_duration_count",),
        # Despite its name, this has a value for each pass of each request: the tokens that it got beyond one.
        "drafts": ("tgi_request_skipped_tokens_count",),
        "accepted_tokens": ("tgi_request_skipped_tokens_sum",),
    }
    gauge_lag_s = 0.5  # A batch in prefill shows in neither gauge.
    symptoms = (
        Symptom(
            r"Only 1 can be set between `dtype` and `quantize`",
            "TGI takes no dtype for a quantized model.",
            "Remove `dtype` from this engine's settings.",
        ),
        out_of_memory(r"Not enough memory to handle|NotEnoughMemory|must be <= `max_batch_total_tokens`"),
        Symptom(
            r"make sure the model is already quantized|quantization is not supported for AutoModel",
            "It cannot apply this quantization to this model.",
            "Take a checkpoint that is already quantized, or remove `quantization`.",
        ),
        Symptom(r"Unsupported model type", "TGI does not know this architecture.", "Take another `model`."),
        Symptom(
            r"Prefix caching is only supported with",
            "This attention kernel has no prefix cache.",
            "Set `prefix_caching = false`, or change `attention`.",
        ),
    )

    def spellings(self, option: str) -> tuple[str, ...]:
        return (*super().spellings(option), option.removeprefix("--").replace("-", "_").upper())

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        options: Options = {
            # It refuses what others queue. Twice the load, as a finished request frees its place late.
            _ADMISSION: max(128, 2 * spec.demand.max_concurrency, 2 * spec.demand.top_concurrency),
            "--master-port": site.spare_port,
            "--shard-uds-path": f"/tmp/text-generation-server-{site.port}",
            "--usage-stats": "off",
            "TRITON_CACHE_DIR": f"{site.state_dir}/triton",
            **workers_on_loopback(spec),
            **self._cuda_graphs(spec),
        }
        if not names_release_before((3, 3), "text-generation-inference", spec):
            options["--prometheus-port"] = 0  # Or it binds 9000, and dies if that is taken. /metrics is not there.
        if spec.demand.pictures and not names_release_before((3, 0), "text-generation-inference", spec):
            options["--payload-limit"] = 2 * spec.demand.picture_bytes  # It refuses a body of over 2 MB.
        if context := self.given_count("--max-total-tokens", spec):
            options |= _context(context)
        return Launch(
            essential={"--model-id": spec.model or "", "--hostname": site.host, "--port": site.port},
            options=options,
        )

    def _cuda_graphs(self, spec: EngineSpec) -> Options:
        largest = largest_graph(spec)
        if not spec.gpus or largest <= _USUAL_GRAPHS[-1] or self._quantizer(spec) in _WITHOUT_GRAPHS:
            return {}
        sizes = (*_USUAL_GRAPHS, *(size for size in _FURTHER_GRAPHS if size < largest), largest)
        return {"--cuda-graphs": ",".join(map(str, sizes))}

    def _quantizer(self, spec: EngineSpec) -> str | None:
        """Unless it is told one, its launcher takes the checkpoint's own."""
        stored = dig(spec.model_config, "quantization_config", "quant_method")
        named = (self.given("--quantize", spec), spec.settings.quantization, stored)
        return next((name for name in named if name in _QUANTIZERS), None)

    def _borrowed_family(self, spec: EngineSpec) -> str | None:
        family = str(spec.model_config.get("model_type"))
        return family if family in BORROWED and self.needs_of(spec) else None

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        return {"tensor_parallel": max(1, len(spec.gpus))}

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        quantizer = self._quantizer(spec)
        match setting:
            case "dtype" if value == "float32":
                return Inexpressible("TGI has no float32, and runs most models in float16")
            case "dtype" if quantizer and not quantizer.startswith("bitsandbytes"):
                return Inexpressible(f"TGI takes no dtype beside {quantizer} quantization")
            case "quantization" if value not in _QUANTIZERS:
                return Inexpressible(f"TGI knows only {', '.join(_QUANTIZERS)}")
            case "attention" if value not in _KERNELS:
                return Inexpressible(f"TGI knows only {', '.join(_KERNELS)}")
            case "attention" if value == "paged" and spec.settings.prefix_caching is None:
                return Expressed({"ATTENTION": value, "PREFIX_CACHING": 0}, note="it has no prefix cache")
            case "kv_dtype" if value == "auto":
                return Expressed({}, note="the engine's default")
            case "kv_dtype" if value in _KV_DTYPES:
                return Expressed({"--kv-cache-dtype": _KV_DTYPES[value]})
            case "kv_dtype":
                return Inexpressible("TGI knows only fp8, fp8_e4m3 and fp8_e5m2")
            case "max_context":
                return Expressed(_context(value))
            case "max_sequences":
                return Inexpressible("TGI can limit only running and queued requests together, by refusing them")
            case "memory_share" if value <= _WIGGLE_ROOM:
                return Expressed(
                    {"--cuda-memory-fraction": round(value / _WIGGLE_ROOM, 4)},
                    note=f"TGI takes {_WIGGLE_ROOM} of the fraction; CUDA graphs come on top",
                )
            case "memory_share" if value < 1:
                return Expressed({"TGI_WIGGLE_ROOM": value}, note="CUDA graphs come on top")
            case "memory_share":
                return Inexpressible(f"TGI's share must be below 1, and stays at {_WIGGLE_ROOM}")
            case "prefix_caching":
                return Expressed({"PREFIX_CACHING": int(value)})
            case "chunked_prefill":
                return Expressed({"PREFILL_CHUNKING": int(value)})
            case "lora_adapters":
                # An adapter from the hub cannot be given a name: it goes by its id.
                adapters = [f"{name}={source}" if source.startswith("/") else source for name, source in value.items()]
                return Expressed({"--lora-adapters": ",".join(adapters)}, note=LORA_NOTE)
            case "speculation" if value["method"] == "ngram":
                return Expressed({"--speculate": value["tokens"]})
            case "speculation":
                return Inexpressible("deadheat can ask TGI only for ngram speculation")
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        words = (spec.model or "", *spec.args, *(spec.settings.lora_adapters or {}).values())
        if spec.in_container and any(" " in word for word in words):
            yield "TGI's image splits arguments at spaces. Remove them from the model's path and `args`."
        if (family := self._borrowed_family(spec)) and (quantizer := self._quantizer(spec)) in _ONLY_IN_ITS_OWN_MODELS:
            yield (
                f"TGI runs {family} models through transformers, where it cannot use {quantizer} quantization. "
                "Take weights that are not quantized, or race SGLang in its place."
            )
        if spec.demand.features and self.given("--disable-grammar-support", spec) not in (None, "false"):
            yield "TGI needs its grammars for tools and JSON schemas. Remove --disable-grammar-support."

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        demand = spec.demand
        if demand.output_tokens > _ROUND_TOKENS:
            yield (
                f"TGI generates in rounds of {_ROUND_TOKENS} tokens, so it will pause between rounds and miss "
                f"a cap of {demand.output_tokens}. Keep `output_tokens` at {_ROUND_TOKENS} or less."
            )
        if "tools" in demand.features:
            yield (
                "TGI adds a prompt of its own to tools, and sends nothing until the tool's name is whole. If the "
                "model picks no tool, it generates again from the start. Both count towards its TTFT."
            )
        if not spec.is_relaunched:
            return
        if family := self._borrowed_family(spec):
            yield (
                f"TGI has no code of its own for {family} models and runs this one through transformers, "
                "so the result says little about TGI on the families that it was tuned for."
            )
        if (limit := self.given_count(_ADMISSION, spec)) and limit < demand.top_concurrency:
            yield _too_few_admitted(limit, spec)

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        return TgiGenerate(loras) if api == "completions" else TgiChat(loras)

    def official_clients(self, api: Api) -> tuple[OfficialClient, ...]:
        # TGI's own client cannot read its chat stream.
        return ("text-generation", "openai") if api == "completions" else ("openai",)

    def served_name(self, spec: EngineSpec) -> str:
        loras = spec.settings.lora_adapters or {}
        if spec.served_name and spec.served_name in loras:
            return adapter_id(spec.served_name, loras)
        return "tgi"  # Any other name is taken for a LoRA adapter's.

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if error_kind in ("overloaded", "http_429"):
            limit = self.given_count(_ADMISSION, spec)
            return (
                f"TGI refused requests beyond its admission limit{f' of {limit}' if limit else ''}. Raise {_ADMISSION}."
            )
        if re.search(r"must be <= \d+|must have less than \d+ tokens", message):
            return "A request is longer than TGI's context. Raise `max_context`, or shorten the workload."
        if "Grammar and tools are mutually exclusive" in message:
            return "TGI takes tools or a JSON schema in one request, not both. Put them in separate workloads."
        if "'sgmv_shrink' is not defined" in message:
            return "This build of TGI has no LoRA kernels. Take another `image`, or the adapters out of the workload."
        if "grammar is not supported" in message:
            return "TGI needs its grammars for tools and JSON schemas. Start it without --disable-grammar-support."
        return None

    def held_loras(self, evidence: Evidence, spec: EngineSpec) -> Loras | None:
        return None  # Its list holds the base model alone, whatever is loaded.

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(
            download_s=log.between("Starting check and download process", "Successfully downloaded weights"),
            weights_s=log.between("Starting shard", "Shard ready in"),
            warm_up_s=log.between("Warming up model", "Setting max batch total tokens"),
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        commit = evidence.json("/info", "model_sha")
        limit = as_int(evidence.json("/info", "max_concurrent_requests"))
        ngram_tokens = as_int(evidence.logged(r"Using speculation n-gram with (\d+)"))
        warnings = []
        if not spec.is_relaunched and limit and limit < spec.demand.top_concurrency:
            warnings.append(_too_few_admitted(limit, spec))
        if "Could not import Flash Attention enabled models" in evidence.log:
            warnings.append("TGI is on its fallback without flash attention, which is slow and fails under load.")
        return Reading(
            version=evidence.json("/info", "version"),
            settings={
                "quantization": evidence.logged(r"Auto selecting quantization method (\S+)"),
                "tensor_parallel": evidence.log.count("Shard ready in") or None,
                "max_context": as_int(evidence.json("/info", "max_total_tokens")),
                "batch_tokens": as_int(evidence.logged(r"Default `max_batch_prefill_tokens` to (\d+)")),
                "prefix_caching": as_bool(evidence.logged(r"Using prefix caching = (\w+)")),
                "chunked_prefill": as_bool(evidence.logged(r"Using prefill chunking = (\w+)")),
                "attention": evidence.logged(r"Using Attention = (\S+)"),
                "speculation": ngram_tokens and {"method": "ngram", "tokens": ngram_tokens},
                # A branch or tag cannot be held against a commit.
                "revision": commit if is_commit(spec.settings.revision) else None,
            },
            facts={
                "admission_limit": limit,
                "kv_cache_tokens": as_int(evidence.logged(r"Setting max batch total tokens to (\d+)")),
                "kv_block_tokens": as_int(evidence.logged(r"KV-cache blocks: \d+, size: (\d+)")),
                "model_commit": commit,
                "engine_commit": evidence.json("/info", "sha"),  # Release 3.3.7 calls itself 3.3.6-dev0.
            },
            warnings=tuple(warnings),
        )


def _context(tokens: int) -> Options:
    """Sets both limits. Given only the total, TGI's warm-up can ask for billions of tokens."""
    return {"--max-total-tokens": tokens, "--max-input-tokens": tokens - 1}


def _too_few_admitted(limit: int, spec: EngineSpec) -> str:
    return (
        f"TGI admits {limit} requests at once and the load reaches {spec.demand.top_concurrency}: "
        f"it will refuse the rest. Raise {_ADMISSION}."
    )
