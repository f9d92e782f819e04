"""Hugging Face's Text Embeddings Inference."""

from collections.abc import Iterator
from typing import Any

from deadheat.engines.adapters.base import Adapter, Expressed, Inexpressible, Launch, Loras
from deadheat.engines.adapters.diagnosis import Symptom
from deadheat.engines.adapters.needs import Needs
from deadheat.engines.adapters.pytorch import image_without_a_gpu
from deadheat.engines.common.evidence import Evidence, Reading, as_int, is_commit
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.pooling import OpenAIEmbeddings, TeiRerank
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_ADMISSION, _CLIENT_BATCH = "--max-concurrent-requests", "--max-client-batch-size"
_USUAL_BATCH_TOKENS = 16_384
_MOST_BYTES_IN_A_TOKEN = 32


class Tei(Adapter):
    name = "tei"
    summary = "Hugging Face's Text Embeddings Inference, for embeddings and rerank"

    program = ("text-embeddings-router",)
    image = "ghcr.io/huggingface/text-embeddings-inference:cuda-1.9.3"
    needs = (Needs(cuda=(12, 0), min_capability=(7, 5), processors=("x86_64",)),)
    port = 3000
    expressible = ("dtype", "max_sequences", "batch_tokens", "revision")
    flags = {
        "dtype": "--dtype",
        "max_sequences": "--max-batch-requests",
        "batch_tokens": "--max-batch-tokens",
        "revision": "--revision",
    }
    aliases = {"--port": ("-p",)}
    api_key_option = "--api-key"
    # Each flag is also a variable, with no prefix. Those that our own flags overrule are not listed.
    own_variables = (
        *("REVISION", "DTYPE", "POOLING", "DENSE_PATH", "DEFAULT_PROMPT", "DEFAULT_PROMPT_NAME", "SERVED_MODEL_NAME"),
        *("MAX_BATCH_*", "TOKENIZATION_WORKERS", "USE_FLASH_ATTENTION", "API_KEY", "JSON_OUTPUT", "DISABLE_SPANS"),
        *("OTLP_*", "AIP_*", "CORS_ALLOW_ORIGIN"),
    )

    apis = ("embeddings", "rerank")
    routes = ("/info",)
    metrics = {
        "waiting": ("te_queue_size",),
        "queue_s": ("te_request_queue_duration_sum",),
        "queued": ("te_request_queue_duration_count",),
    }
    gauge_lag_s = 0.5  # The batch that is running shows in no gauge.
    symptoms = (
        Symptom(
            r"which exceeds `--max-batch-tokens=\d+`\. Either increase",
            "One batch must hold the longest input that the model takes, or TEI would cut inputs.",
            "Raise `batch_tokens` to that length.",
        ),
        Symptom(
            r"could not find a pooling configuration .* for this model\.",
            "The model does not say how its tokens are pooled.",
            'Give it `args = ["--pooling", "mean"]`, with the model\'s own method in place of mean.',
        ),
    )

    def spellings(self, option: str) -> tuple[str, ...]:
        return (*super().spellings(option), option.removeprefix("--").replace("-", "_").upper())

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        demand = spec.demand
        return Launch(
            essential={"--model-id": spec.model or "", "--hostname": site.host, "--port": site.port},
            options={
                "--auto-truncate": "false",
                # It refuses what others queue, and counts each input as a request.
                _ADMISSION: max(512, 2 * demand.batch * max(demand.max_concurrency, demand.top_concurrency)),
                _CLIENT_BATCH: max(32, demand.batch),
                "--payload-limit": max(2_000_000, demand.batch * demand.request_tokens * _MOST_BYTES_IN_A_TOKEN),
                "--prometheus-port": 0,  # Or it binds 9000. /metrics is not there.
                "--uds-path": f"/tmp/text-embeddings-inference-{site.port}",
            },
        )

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        # Told not to cut inputs, it starts only if a batch holds the longest that the model takes.
        longest = (spec.purpose and spec.purpose.longest_input) or 0
        return {"batch_tokens": longest} if longest > _USUAL_BATCH_TOKENS else {}

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match setting:
            case "dtype" if value == "bfloat16":
                return Inexpressible("TEI has only float16 and float32")
            case "max_context":
                return Inexpressible("TEI takes it from the model's files")
        return super().express(setting, value, spec)

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        return image_without_a_gpu("TEI", spec)

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        return TeiRerank() if api == "rerank" else OpenAIEmbeddings()

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if error_kind in ("overloaded", "http_429"):
            return f"TEI refused inputs beyond its admission limit, which counts each input. Raise {_ADMISSION}."
        if "maximum allowed batch size" in message:
            return f"TEI takes fewer inputs in a request than `batch`. Raise {_CLIENT_BATCH}."
        if "must have less than" in message:
            return "An input is longer than TEI takes for this model. Shorten the workload."
        return None

    def read_start(self, log: StartLog) -> ColdStart:
        return ColdStart(
            weights_s=log.between("Starting model backend", "Warming up model"),
            warm_up_s=log.between("Warming up model", "Ready"),
        )

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        commit = evidence.json("/info", "model_sha")
        limit = as_int(evidence.json("/info", "max_concurrent_requests"))
        warnings = []
        if limit and limit < spec.demand.top_sequences:
            warnings.append(
                f"TEI admits {limit} inputs at once and the load reaches {spec.demand.top_sequences}: "
                f"it will refuse the rest. Raise {_ADMISSION}."
            )
        if evidence.json("/info", "auto_truncate") and spec.demand.work == "embed":
            warnings.append("TEI silently cuts a long input. Start it with --auto-truncate false.")
        return Reading(
            version=evidence.json("/info", "version"),
            settings={
                "dtype": evidence.json("/info", "model_dtype"),
                "max_context": as_int(evidence.json("/info", "max_input_length")),
                "max_sequences": as_int(evidence.json("/info", "max_batch_requests")),
                "batch_tokens": as_int(evidence.json("/info", "max_batch_tokens")),
                # A branch or tag cannot be held against a commit.
                "revision": commit if is_commit(spec.settings.revision) else None,
            },
            facts={"admission_limit": limit},
            warnings=tuple(warnings),
        )
