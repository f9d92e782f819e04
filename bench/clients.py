"""How each load generator is asked for the same job, and where it says what it measured."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.rig import Metronome

TOKENS = 128
FIGURES = ("ttft_p50_ms", "ttft_p99_ms", "itl_p50_ms", "itl_p99_ms")


@dataclass(frozen=True)
class Client:
    arguments: str
    """With {url}, {port}, {tokenizer}, {streams}, {requests} and {tokens} to fill in."""
    result: str | None = None
    figures: Callable[[Any], list[float]] = list
    """From the parsed result to FIGURES."""

    def command(self, program: Path, server: Metronome, tokenizer: Path, streams: int, requests: int) -> list[str]:
        job = {"url": server.url, "port": server.port, "tokenizer": tokenizer, "tokens": TOKENS}
        words = self.arguments.split()
        return [str(program), *(word.format(streams=streams, requests=requests, **job) for word in words)]

    def reported(self, folder: Path) -> dict[str, float]:
        if not self.result:
            return {}
        return dict(zip(FIGURES, self.figures(json.loads((folder / self.result).read_text())), strict=True))


CLIENTS = {
    "floor": Client("{port} {streams} {requests} {tokens}"),
    "deadheat": Client(
        "run --url {url} --model metronome --tokenizer {tokenizer} --concurrency {streams} --requests {requests}"
        " --prompt-tokens {tokens} --output-tokens {tokens} --rounds 1 --bare --out run",
        "run/summary.json",
        lambda found: [found["steps"][0][metric][p] for metric in ("ttft_ms", "itl_ms") for p in ("p50", "p99")],
    ),
    "vllm-rs": Client(
        "bench serve --backend openai --base-url {url} --model metronome --tokenizer {tokenizer}"
        " --dataset-name random --random-input-len {tokens} --random-output-len {tokens} --max-concurrency {streams}"
        " --num-prompts {requests} --save-result --result-filename result.json --disable-tqdm",
        "result.json",
        lambda found: [found[f"{p}_{metric}_ms"] for metric in ("ttft", "itl") for p in ("median", "p99")],
    ),
    "aiperf": Client(
        "profile -m metronome --tokenizer {tokenizer} --url {url} --endpoint-type chat --streaming"
        " --concurrency {streams} --request-count {requests} --isl {tokens} --osl {tokens} --ui none"
        " --no-gpu-telemetry --no-server-metrics --use-server-token-count --artifact-dir .",
        "profile_export_aiperf.json",
        lambda found: [found[m][p] for m in ("time_to_first_token", "inter_chunk_latency") for p in ("p50", "p99")],
    ),
    "guidellm": Client(
        "run --backend kind=openai_http,target={url},model=metronome --profile kind=concurrent,streams={streams}"
        " --constraint kind=max_requests,count={requests} --tokenizer kind=huggingface_auto,model={tokenizer}"
        " --output kind=json,path=result.json --disable-progress"
        " --data kind=synthetic_text,prompt_tokens={tokens},output_tokens={tokens}",
        "result.json",
        lambda found: [
            found["benchmarks"][0]["metrics"][metric]["successful"]["percentiles"][p]
            for metric in ("time_to_first_token_ms", "inter_token_latency_ms")
            for p in ("p50", "p99")
        ],
    ),
}
CLIENTS["deadheat, 2 workers"] = replace(
    CLIENTS["deadheat"], arguments=f"{CLIENTS['deadheat'].arguments} --load-workers 2"
)
