"""SGLang's `sglang serve`."""

import re
from collections.abc import Iterator
from typing import Any

from deadheat.engines.adapters.base import LORA_NOTE, Adapter, Expressed, Inexpressible, Launch, Loras, Options
from deadheat.engines.adapters.diagnosis import Symptom
from deadheat.engines.adapters.ggml import is_ggml_quantized
from deadheat.engines.adapters.needs import Needs, names_release_before
from deadheat.engines.adapters.pytorch import (
    base_model,
    image_without_a_gpu,
    largest_graph,
    listed_loras,
    over_all_gpus,
    workers_on_loopback,
)
from deadheat.engines.common.evidence import Evidence, Reading, as_float, as_int, dig
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineError, EngineSpec, Site
from deadheat.engines.dialects.pooling import OpenAIEmbeddings, SglangRerank
from deadheat.engines.dialects.sglang import SglangDialect
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_OLD_LAUNCHER = ("python3", "-m", "sglang.launch_server")
_INFO_ROUTES = ("/server_info", "/get_server_info")
_CHUNK = "--chunked-prefill-size"
_LORA_SLOTS = 8
_KV_DTYPES = {"fp8": "fp8_e4m3", "fp8_e4m3fn": "fp8_e4m3"}
_ALGORITHMS = {"draft": "STANDALONE"}
_OTHER_PARALLELISM = ("--dp-size", "--pp-size")
_PROMPT_MARGIN = 6
_CACHE_TYPES = {"float8_e4m3fn": "fp8_e4m3", "float8_e4m3fnuz": "fp8_e4m3"}
_COMPUTE_TYPES = ("bfloat16", "float16", "float32")


class Sglang(Adapter):
    name = "sglang"
    summary = "SGLang's OpenAI-compatible server"
    honours_ignore_eos = True
    apis = ("chat", "completions", "responses", "messages", "embeddings", "rerank")

    program = ("sglang", "serve")
    image = "lmsysorg/sglang:v1.0.1"
    pip_packages = ("sglang==1.0.1",)
    needs = (
        Needs(releases=">=0.5.11", image=image, pip=pip_packages[0], cuda=(13, 0), min_capability=(7, 5)),
        Needs(
            releases=">=0.5.3,<0.5.11",
            image="lmsysorg/sglang:v0.5.10.post1",
            pip="sglang==0.5.10.post1",
            cuda=(12, 0),
            min_capability=(7, 5),
        ),
    )
    port = 30000
    expressible = tuple(Settings.model_fields)
    flags = {
        "dtype": "--dtype",
        "quantization": "--quantization",
        "tensor_parallel": "--tp-size",
        "max_context": "--context-length",
        "max_sequences": "--max-running-requests",
        "batch_tokens": _CHUNK,
        "memory_share": "--mem-fraction-static",
        "attention": "--attention-backend",
        "revision": "--revision",
    }
    aliases = {
        "--model-path": ("--model",),
        "--tp-size": ("--tensor-parallel-size", "--tp"),
        "--dp-size": ("--data-parallel-size", "--dp"),
        "--pp-size": ("--pipeline-parallel-size", "--pp"),
        "--max-loras-per-batch": ("--max-device-loras",),
        "--speculative-draft-model-path": ("--speculative-draft-model",),
    }
    api_key_option = "--api-key"
    lora_option = "--lora-paths"
    tokenizer_option = "--tokenizer-path"
    own_variables = ("SGLANG_*", "SGL_*")

    routes = (*_INFO_ROUTES, "/model_info", "/v1/models")
    # The gauges in /metrics miss the requests of the last prefill for 40 decode steps, and a shorter
    # --decode-log-interval would slow the scheduler. These come from a snapshot that it writes in any case.
    gauge_route = "/v1/loads?format=prometheus&include=core"
    metrics = {
        "running": ("sglang_num_running_reqs", "sglang:num_running_reqs"),
        "waiting": ("sglang_num_waiting_reqs", "sglang:num_queue_reqs"),
        "kv_cache": ("sglang_token_usage", "sglang:token_usage"),
        "prefix_hits": ("sglang:cached_tokens_total",),
        "prefix_queries": ("sglang:prompt_tokens_total",),
        "preemptions": ("sglang:num_retracted_requests_total",),
        "queue_s": ("sglang:queue_time_seconds_sum",),
        "queued": ("sglang:queue_time_seconds_count",),
        "tokens_per_pass": ("sglang:spec_accept_length",),
    }
    zero_beside = {
        "prefix_hits": "sglang:prompt_tokens_total",
        "preemptions": "sglang:kv_used_tokens",  # Releases too old to count retractions lack this gauge too.
    }
    gauge_lag_s = 0.5  # A batch in prefill shows in neither gauge.
    symptoms = (
        Symptom(
            r"leave no GPU memory for the KV cache|Not enough memory\. Please try to increase",
            "The weights leave no room for a KV cache in its share of the memory.",
            "Raise `memory_share`, or take a smaller or quantized model.",
        ),
    )

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        return Launch(
            # Its images do not start the server. Not every 0.x has `sglang serve`; all have the other launcher.
            entrypoint=_OLD_LAUNCHER if names_release_before((1,), "sglang", spec) else self.program,
            essential={
                "--model-path": spec.model or "",
                "--served-model-name": self.served_name(spec),
                "--host": site.host,
                "--port": site.port,
            },
            options={
                "--enable-metrics": (),
                "--enable-cache-report": (),
                "--nccl-port": site.spare_port,
                "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": 0,  # Or /health would add a second to its start.
                "SGLANG_TIMEOUT_KEEP_ALIVE": 3600,  # Our connections are opened ahead of their requests.
                "SGLANG_CACHE_DIR": site.state_dir,
                **self._on_loopback(spec, site),
                **(self._cuda_graphs(spec) if spec.demand.work == "generate" else {"--is-embedding": ()}),
                **({"--enable-multimodal": ()} if spec.demand.pictures else {}),  # It is off for Gemma 3 and others.
            },
        )

    def _cuda_graphs(self, spec: EngineSpec) -> Options:
        """Left alone they stop at a batch of 8 to 256, by the card's size. Given `max_sequences`, they follow that."""
        if not spec.gpus or spec.settings.max_sequences or self.given("--max-running-requests", spec):
            return {}
        if names_release_before((0, 5, 12), "sglang", spec):
            return {"--cuda-graph-max-bs": largest_graph(spec)}
        if names_release_before((1,), "sglang", spec):  # The flag was renamed in one of these.
            return {}
        return {"--cuda-graph-max-bs-decode": largest_graph(spec)}

    def _on_loopback(self, spec: EngineSpec, site: Site) -> Options:
        if not spec.shares_our_network:
            return {}
        options: Options = {"SGLANG_HOST_IP": site.host, **workers_on_loopback(spec)}
        # PyTorch opens --nccl-port on every interface, whatever the host, so its workers meet in a file instead.
        # Several groups of workers cannot share one.
        if (self.given_count("--dp-size", spec) or 1) == 1 and not self.given("--dist-init-addr", spec):
            options["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{site.scratch_file}"
        return options

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        chosen: dict[str, Any] = over_all_gpus(self, spec, _OTHER_PARALLELISM)
        if spec.demand.work != "generate" and "bert" in str(spec.model_config.get("model_type")):
            # An encoder reads its input whole and in both directions, which not every kernel can do.
            chosen |= {"prefix_caching": False, "chunked_prefill": False}
            chosen["attention"] = "triton" if spec.gpus else "torch_native"
        return chosen

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "kv_dtype" if is_ggml_quantized(value):
                return Inexpressible("only engines built on ggml have that type")
            case "kv_dtype":
                kind = _KV_DTYPES.get(value, value)
                return Expressed({"--kv-cache-dtype": kind}, reads_back_as=kind)
            case "batch_tokens" if spec.settings.chunked_prefill is False:
                return Inexpressible("it is the size of SGLang's prefill chunks, and those are off")
            case "memory_share":
                # It takes its share of what is free when it starts.
                own = round(spec.share_left(value) / spec.share_left(1), 4)
                note = "weights and KV cache; activations come on top"
                return Expressed({self.flags[setting]: own}, reads_back_as=own, note=note)
            case "prefix_caching" | "chunked_prefill" if value:
                return Expressed({}, note="the engine's default")
            case "prefix_caching":
                return Expressed({"--disable-radix-cache": ()})
            case "chunked_prefill":
                return Expressed({_CHUNK: -1})
            case "lora_adapters":
                paths: Options = {"--lora-paths": tuple(f"{name}={source}" for name, source in value.items())}
                slots = len(value) + 1  # The base model takes one.
                room: Options = {"--max-loras-per-batch": slots} if slots > _LORA_SLOTS else {}
                return Expressed(paths | room, reads_back_as=sorted(value), note=LORA_NOTE)
            case "speculation":
                return _speculation(**value)
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        parser = self.given("--tool-call-parser", spec) or self.given("--config", spec)
        if "tools" in spec.demand.features and not parser:
            yield (
                "Requests carry tools, and without --tool-call-parser SGLang sends a call as plain text. Give it "
                '`args = ["--tool-call-parser", "auto"]`, or the parser for your model\'s family in place of auto.'
            )

    def refusals(self, spec: EngineSpec) -> Iterator[str]:
        context, demand = spec.settings.max_context, spec.demand
        if context and demand.request_tokens <= context < demand.prompt_tokens + _PROMPT_MARGIN:
            yield (
                f"SGLang takes a prompt of at most {context - _PROMPT_MARGIN} tokens, {_PROMPT_MARGIN} fewer than "
                f"its context, and the longest has {demand.prompt_tokens}. Raise `max_context`, or shorten the prompts."
            )
        if demand.loras and demand.apis & {"responses", "messages"}:
            yield (
                "SGLang's responses and messages APIs have no field for a LoRA adapter. "
                'Set api = "chat", or take the adapters out of the workload.'
            )

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        return image_without_a_gpu("SGLang", spec)

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        if api in ("embeddings", "rerank"):
            return SglangRerank() if api == "rerank" else OpenAIEmbeddings()
        return SglangDialect(api, loras)

    def runs_to_the_cap(self, api: Api) -> bool:
        return super().runs_to_the_cap(api) and api != "responses"

    def neutral_body(self) -> dict[str, Any]:
        # On chat these come from the model's own file. Not every release has the flag that stops it.
        return {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if re.search(r"exceeds the maximum allowed length|is longer than the|Requested token count exceeds", message):
            return "A request is longer than SGLang's context. Raise `max_context`, or shorten the workload."
        if "The request queue is full" in message:
            return "SGLang refused requests because its queue was full. Raise --max-queued-requests."
        if re.search(r"LoRA is not enabled|has never been loaded", message):
            return "SGLang does not hold that LoRA adapter. Start it with --lora-paths NAME=PATH."
        return None

    def held_loras(self, evidence: Evidence, spec: EngineSpec) -> Loras | None:
        # Older releases list no adapters, and all refuse a name that they do not hold.
        return {name: name for name in listed_loras(evidence)} or None

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(
            weights_s=log.between("Load weight begin", "Load weight end"),
            warm_up_s=log.between("Load weight end", r"max_total_num_tokens=\d+, chunked_prefill_size="),
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        # These are its arguments once it has fitted them to the model and the card.
        info = next(filter(None, map(evidence.json, _INFO_ROUTES)), None)
        chunk, no_radix = dig(info, "chunked_prefill_size"), dig(info, "disable_radix_cache")
        algorithm, verified = dig(info, "speculative_algorithm"), as_int(dig(info, "speculative_num_draft_tokens"))
        if "tools" in spec.demand.features:
            _require_tool_parser(evidence, info)
        dtype, kv_dtype = _types(evidence, info, spec)
        cache_tokens, groups = as_int(dig(info, "max_total_num_tokens")), as_int(dig(info, "dp_size")) or 1
        # The scheduler overrules these two later, and says so only in the log.
        radix_dropped, chunks_dropped = (
            f"{it} is disabled" in evidence.log for it in ("Radix cache", "Chunked prefill")
        )
        return Reading(
            version=dig(info, "version"),
            settings={
                "dtype": dtype,
                "quantization": dig(info, "quantization"),
                "kv_dtype": kv_dtype,
                "tensor_parallel": as_int(dig(info, "tp_size")),
                "max_context": as_int(base_model(evidence).get("max_model_len")),
                "max_sequences": as_int(evidence.logged(r"max_running_requests=(\d+), context_len=")),
                "batch_tokens": None if chunks_dropped else as_int(chunk),
                "memory_share": as_float(str(dig(info, "mem_fraction_static"))),
                "prefix_caching": None if no_radix is None else not (no_radix or radix_dropped),
                "chunked_prefill": chunk > 0 and not chunks_dropped if isinstance(chunk, int) else None,
                "attention": dig(info, "attention_backend"),
                "lora_adapters": listed_loras(evidence) or None,
                "speculation": {"method": algorithm, "tokens": verified - 1} if algorithm and verified else None,
            },
            facts={
                "kv_cache_tokens": cache_tokens and cache_tokens * groups,
                "kv_block_tokens": as_int(dig(info, "page_size")),
            },
            warnings=tuple(_prompt_too_long(info, spec)),
        )


def _types(evidence: Evidence, info: Any, spec: EngineSpec) -> tuple[str | None, str | None]:
    """The model's and the KV cache's. /server_info has only the arguments, and 1.0 logs only the cache's type."""
    dtype, kv_dtype = evidence.logged(r"Load weight end\. .*dtype=torch\.(\w+)"), dig(info, "kv_cache_dtype")
    # The first such line, since a draft model's follows.
    cache = evidence.logged(r"(?s)\A.*?KV Cache (?:is allocated|VA upper bound)\. dtype: torch\.(\w+)")
    if kv_dtype == "auto" and cache:  # It then has the model's type, unless the checkpoint asks for FP8.
        dtype = dtype or (cache if cache in _COMPUTE_TYPES else None)
        if spec.settings.kv_dtype != "auto":
            kv_dtype = _CACHE_TYPES.get(cache, cache)
    if not spec.is_relaunched and (told := dig(info, "dtype")) != "auto":  # Here it is no echo of the plan.
        dtype = {"half": "float16", "float": "float32"}.get(told, told)
    return dtype, kv_dtype


def _prompt_too_long(info: Any, spec: EngineSpec) -> Iterator[str]:
    most = as_int(dig(info, "max_req_input_len"))
    if most and most < spec.demand.prompt_tokens:
        yield (
            f"It takes a prompt of at most {most} tokens, a few fewer than its context or its KV cache holds, and the "
            f"longest has {spec.demand.prompt_tokens}: expect refusals."
        )


def _require_tool_parser(evidence: Evidence, info: Any) -> None:
    """`auto` turns the parser off if it does not know the chat template."""
    stated = (each for each in (evidence.json("/model_info"), info) if isinstance(each, dict))
    off = any(each.get("tool_call_parser", "not stated") is None for each in stated)
    if off or "Disabling tool-call parser" in evidence.log:
        raise EngineError(
            "Requests carry tools, and SGLang is running without a tool-call parser, so it would send each call as "
            "plain text. `--tool-call-parser auto` turns itself off if it does not know the model's chat template. "
            'Name the parser for your model\'s family, as in `args = ["--tool-call-parser", "qwen"]`.'
        )


def _speculation(method: str, tokens: int, model: str | None = None) -> Expressed:
    algorithm = _ALGORITHMS.get(method, method.upper())
    # Its count includes the token that the guesses follow.
    options: Options = {"--speculative-algorithm": algorithm, "--speculative-num-draft-tokens": tokens + 1}
    if algorithm != "NGRAM":  # One chain of guesses, as other engines make, and not a tree.
        options |= {"--speculative-num-steps": tokens, "--speculative-eagle-topk": 1}
    if model:
        options["--speculative-draft-model-path"] = model
    return Expressed(options, reads_back_as={"method": algorithm, "tokens": tokens})
