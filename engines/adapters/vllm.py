"""vLLM's `vllm serve`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from deadheat.engines.adapters.base import LORA_NOTE, Adapter, Expressed, Inexpressible, Launch, Loras, Options
from deadheat.engines.adapters.diagnosis import Symptom, out_of_memory
from deadheat.engines.adapters.ggml import is_ggml_quantized
from deadheat.engines.adapters.needs import Needs, names_release_before
from deadheat.engines.adapters.pytorch import (
    base_model,
    image_without_a_gpu,
    largest_batch,
    listed_loras,
    over_all_gpus,
    workers_on_loopback,
)
from deadheat.engines.common.evidence import Evidence, Reading, as_bool, as_float, as_int, is_commit
from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.vllm import VLLM_DIALECTS
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_SWITCHES = {"prefix_caching": "enable-prefix-caching", "chunked_prefill": "enable-chunked-prefill"}
_OTHER_PARALLELISM = ("--data-parallel-size", "--pipeline-parallel-size", "-dp", "-pp")
_OLD_KERNELS = {"Flash Attention": "FLASH_ATTN", "FlashInfer": "FLASHINFER"}
_USUAL_SEQUENCES = 256  # On an A100 and smaller cards. It queues the rest, where its rivals run them.
_ATTENTION_ROW = re.compile(r"\battention +\| +\d+ \| (\w+).*")
_OTHER_LAYERS = re.compile(r"MAMBA|GDN_|LINEAR_ATTN|SHORT_CONV|INDEXER|visual|vision|audio")
_TOOL_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser")
_TOOL_ADVICE = (
    'Give it `args = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]`, '
    "with the parser for your model's family in place of hermes."
)


class Vllm(Adapter):
    name = "vllm"
    summary = "vLLM's OpenAI-compatible server"
    honours_ignore_eos = True
    apis = ("chat", "completions", "responses", "messages", "embeddings", "rerank")

    program = ("vllm", "serve")
    image = "vllm/vllm-openai:v0.35.0"
    pip_packages = ("vllm==0.35.0",)
    needs = (
        Needs(
            releases=">=0.20",
            image=image,
            pip=pip_packages[0],
            cuda=(13, 0),
            min_capability=(7, 5),
            compatibility_variable="VLLM_ENABLE_CUDA_COMPATIBILITY",
            compatible_drivers=(535, 570),
        ),
        # The last with CUDA 12 binaries. Its wheel on PyPI is not one of them.
        Needs(releases=">=0.20,<0.33", image="vllm/vllm-openai:v0.32.0-cu129", cuda=(12, 0), min_capability=(7, 5)),
        Needs(
            releases=">=0.9,<0.20",
            image="vllm/vllm-openai:v0.19.1",
            pip="vllm==0.19.1",
            cuda=(12, 0),
            min_capability=(7, 0),
        ),
    )
    expressible = tuple(Settings.model_fields)
    flags = {
        "dtype": "--dtype",
        "quantization": "--quantization",
        "kv_dtype": "--kv-cache-dtype",
        "tensor_parallel": "--tensor-parallel-size",
        "max_context": "--max-model-len",
        "max_sequences": "--max-num-seqs",
        "batch_tokens": "--max-num-batched-tokens",
        "memory_share": "--gpu-memory-utilization",
    }
    remedies = ("max_sequences", "prefix_caching", "batch_tokens")
    aliases = {"--tensor-parallel-size": ("-tp",), "--quantization": ("-q",), "--api-key": ("VLLM_API_KEY",)}
    api_key_option = "--api-key"
    lora_option = "--lora-modules"
    tokenizer_option = "--tokenizer"
    own_variables = ("VLLM_*",)

    routes = ("/version", "/v1/models", "/metrics")
    metrics = {
        "running": ("vllm:num_requests_running",),
        "waiting": ("vllm:num_requests_waiting",),
        "kv_cache": ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),  # A share, despite its name.
        "prefix_hits": ("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"),
        "prefix_queries": ("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"),
        "preemptions": ("vllm:num_preemptions_total",),
        "queue_s": ("vllm:request_queue_time_seconds_sum",),
        "queued": ("vllm:request_queue_time_seconds_count",),
        "drafts": ("vllm:spec_decode_num_drafts_total",),
        "drafted_tokens": ("vllm:spec_decode_num_draft_tokens_total",),
        "accepted_tokens": ("vllm:spec_decode_num_accepted_tokens_total",),
    }
    symptoms = (
        Symptom(
            r"unrecognized arguments: .*--attention-backend",
            "This vLLM is older than 0.13, and takes its attention kernel from a variable.",
            "Remove `attention`, and set VLLM_ATTENTION_BACKEND in `env`.",
        ),
        Symptom(
            r"api_server\.py: error: unrecognized arguments: [^-]",
            "This image starts vLLM's older server, which takes the model in another way.",
            "Name it by a tag that shows its release, such as vllm/vllm-openai:v0.9.2.",
        ),
        Symptom(
            r"To serve at least one request with the model's max seq len",
            "One request of the full context does not fit its KV cache.",
            "Set a lower `max_context`, or raise `memory_share`.",
        ),
        Symptom(
            r"Free memory on device .* on startup",
            "Less of the GPU's memory is free than it was told to take.",
            "Lower `memory_share`, or see who holds the rest with nvidia-smi.",
        ),
        Symptom(r"Unknown attention backend", "It has no such attention kernel.", "Change `attention`."),
        out_of_memory(r"No available memory for the cache blocks"),
        Symptom(r"Bfloat16 is only supported on GPUs", "This GPU has no bfloat16.", 'Set `dtype = "float16"`.'),
        Symptom(
            r"must be divisible by tensor parallel size",
            "The model's attention heads cannot be shared evenly among the GPUs.",
            "Change `tensor_parallel`.",
        ),
        Symptom(
            r"smaller than max_model_len",
            "Without chunked prefill, one step must hold a whole context.",
            "Raise `batch_tokens` to `max_context`.",
        ),
    )

    def spellings(self, option: str) -> tuple[str, ...]:
        if not option.startswith("--"):
            return (option,)
        stem = option.removeprefix("--").removeprefix("no-")
        flags = (f"--{stem}", f"--no-{stem}")
        underscored = ("--" + flag[2:].replace("-", "_") for flag in flags)
        return (*flags, *underscored, *self.aliases.get(option, ()))

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        model = spec.model or ""
        is_lora = spec.served_name in (spec.settings.lora_adapters or {})
        # Old releases may lack the flag, and go by the model's files.
        runner: Options = {} if spec.demand.work == "generate" or _is_old(spec) else {"--runner": "pooling"}
        pictures = [demand.pictures.number for demand in spec.demand.pictures]  # Older releases take only one.
        return Launch(
            # Old images start another server, but hold this one too.
            entrypoint=self.program if _is_old(spec) else (),
            positional=[model],
            essential={
                "--host": site.host,
                "--port": site.port,
                "--served-model-name": model if is_lora else self.served_name(spec),
            },
            options={
                **runner,
                "--generation-config": "vllm",  # Or the model's own file would change even greedy output.
                "--enable-prompt-tokens-details": (),
                "VLLM_NO_USAGE_STATS": 1,
                "VLLM_HOST_IP": "127.0.0.1",
                **workers_on_loopback(spec),
                "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": 3600,  # Our connections are opened ahead of their requests.
                "VLLM_CACHE_ROOT": site.state_dir,
                **({"--limit-mm-per-prompt": json.dumps({"image": max(pictures)})} if pictures else {}),
            },
        )

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        chosen = over_all_gpus(self, spec, _OTHER_PARALLELISM)
        # It refuses more sequences than a step has tokens, and a step has at least 2,048 unless the plan says so.
        step_tokens = self.given_count(self.flags["batch_tokens"], spec) or spec.settings.batch_tokens or 2048
        if spec.gpus and (sequences := min(largest_batch(spec), step_tokens)) > _USUAL_SEQUENCES:
            chosen["max_sequences"] = sequences
        return chosen

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "prefix_caching" | "chunked_prefill":
                return Expressed({f"--{'' if value else 'no-'}{_SWITCHES[setting]}": ()})
            case "kv_dtype" if is_ggml_quantized(value):
                return Inexpressible("only engines built on ggml have that type")
            case "attention" if _is_old(spec):
                return Expressed({"VLLM_ATTENTION_BACKEND": value.upper()}, note="as vLLM before 0.13 takes it")
            case "attention":
                return Expressed({"--attention-backend": value.upper()})
            case "memory_share" if (own := spec.share_left(value)) != value:
                note = f"less the {spec.taken_mib:,} MiB that other programs hold"
                return Expressed({self.flags[setting]: own}, reads_back_as=own, note=note)
            case "revision":
                return Expressed({"--revision": value, "--tokenizer-revision": value})
            case "lora_adapters":
                modules = tuple(f"{name}={source}" for name, source in value.items())
                return Expressed(
                    {"--enable-lora": (), "--max-loras": len(value), "--lora-modules": modules},
                    reads_back_as=sorted(value),
                    note=LORA_NOTE,
                )
            case "speculation":
                method = "draft_model" if value["method"] == "draft" else value["method"]
                config = {"method": method, "num_speculative_tokens": value["tokens"]}
                config |= {"model": value["model"]} if "model" in value else {}
                return Expressed(
                    {"--speculative-config": json.dumps(config)},
                    reads_back_as={"method": method, "tokens": value["tokens"]},
                )
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        # A --config file may hold the flags. Then the trial request decides.
        if "tools" in spec.demand.features and not self.given("--config", spec):
            missing = [flag for flag in _TOOL_FLAGS if self.given(flag, spec) is None]
            if missing:
                yield f"Requests carry tools, which vLLM refuses without {' and '.join(missing)}. {_TOOL_ADVICE}"

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        return image_without_a_gpu("vLLM", spec)

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        return VLLM_DIALECTS[api]

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if "maximum context length" in message:
            return "A request is longer than vLLM's context. Raise `max_context`, or shorten the workload."
        if "--tool-call-parser" in message:
            return _TOOL_ADVICE
        if "cannot accept new requests" in message:
            return "vLLM refused requests because its queue was full. Raise --max-num-queued-reqs."
        if "prefill token backlog limit" in message:
            return "vLLM refused requests because too many prompt tokens were waiting. Raise --max-num-queued-tokens."
        return None

    def read_start(self, log: StartLog) -> ColdStart:
        compile_s = log.stated(r"(?:\(compilation:|torch\.compile (?:took|takes)) (\d+\.\d+) s")
        init_s = log.stated(r"init engine \(.*?\) took (\d+\.\d+) s")  # It compiles within this.
        compiled, reused = log.says("Compiling a graph"), log.says("Directly load")
        return ColdStart(
            download_s=log.stated(r"Time spent downloading weights for .*: (\d+\.\d+) seconds"),
            weights_s=log.stated(r"Loading weights took (\d+\.\d+) seconds"),
            compile_s=compile_s,
            warm_up_s=init_s - (compile_s or 0) if init_s and init_s >= (compile_s or 0) else None,
            warm={"compilation": not compiled} if compiled or reused else {},
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        def config(key: str) -> str | None:
            return evidence.logged(rf"LLM engine \(.*?\) with config: .*? {key}=([^,\s]+)")

        cache = evidence.labels("/metrics", "vllm:cache_config_info")
        share_applies = cache.get("kv_cache_memory_bytes", "None") == "None"
        method = evidence.logged(r"speculative_config=SpeculativeConfig\(method='(\w+)'")
        tokens = as_int(evidence.logged(r"speculative_config=SpeculativeConfig\(.*?num_spec_tokens=(\d+)"))
        quantization, revision = config("quantization"), config("revision")
        if revision == "None" or (is_commit(revision) and not is_commit(spec.settings.revision)):
            revision = None  # A branch or tag cannot be held against a commit.
        return Reading(
            version=evidence.json("/version", "version"),
            settings={
                "dtype": (config("dtype") or "").removeprefix("torch.") or None,
                "quantization": quantization and quantization.lower(),
                "kv_dtype": cache.get("cache_dtype") or config("kv_cache_dtype"),
                "tensor_parallel": as_int(config("tensor_parallel_size")),
                "max_context": as_int(base_model(evidence).get("max_model_len") or config("max_seq_len")),
                "batch_tokens": as_int(evidence.logged(r"prefill is enabled with max_num_batched_tokens=(\d+)")),
                "memory_share": as_float(cache.get("gpu_memory_utilization")) if share_applies else None,
                "prefix_caching": as_bool(cache.get("enable_prefix_caching") or config("enable_prefix_caching")),
                "chunked_prefill": as_bool(config("(?:enable_chunked_prefill|chunked_prefill_enabled)")),
                "attention": _tabled_attention(evidence.log)
                or evidence.logged(r"Using ([A-Z_]+) attention backend")
                or evidence.logged(r"Using AttentionBackendEnum\.(\w+) backend")
                or _OLD_KERNELS.get(evidence.logged(r"Using (Flash ?\w+) backend") or ""),
                "lora_adapters": listed_loras(evidence) or None,
                "speculation": {"method": method, "tokens": tokens} if method and tokens else None,
                "revision": revision,
            },
            facts={
                "kv_cache_tokens": as_int(cache.get("kv_cache_size_tokens"))
                or as_int(evidence.logged(r"KV cache size: ([\d,]+) tokens")),
                "kv_block_tokens": as_int(cache.get("block_size")),
            },
        )


def _tabled_attention(log: str) -> str | None:
    """From the first table of backends. A draft model's comes later, and encoders and state layers have rows too."""
    rows = _ATTENTION_ROW.finditer(log.partition("Backends selected for")[2])
    return next((row[1] for row in rows if not _OTHER_LAYERS.search(row[0])), None)


def _is_old(spec: EngineSpec) -> bool:
    return names_release_before((0, 13), "vllm", spec)
