"""The engine model in real time, behind OpenAI's streaming API and vLLM's /metrics."""

import asyncio
import itertools
import time

from tests.doubles.engine_model import BLOCK, Engine, Job
from tests.doubles.server import STREAM_HEAD, Server, chunked, delta, ending, event, list_one_model


class ModelServer(Server):
    """A word is a token. A test may replace `engine.model` while it runs."""

    def __init__(self, model, port=0):
        self.engine = Engine(model)
        self.longest_queue_reported = 0
        self._streams, self._batching, self._batches_ended = {}, None, 0
        self._prompt_tokens = self._output_tokens = self._scheduled = self._queued_s = 0
        super().__init__(self._complete, self._get, port=port)

    async def _complete(self, exchange):
        body = exchange.body
        words = " ".join(m["content"] for m in body.get("messages", [])).split() or body["prompt"].split()
        blocks = (tuple(words[at : at + BLOCK]) for at in range(0, len(words) - BLOCK + 1, BLOCK))
        hashes = tuple(itertools.accumulate(blocks, lambda before, block: hash((before, block)), initial=0))[1:]
        job = Job(time.monotonic(), len(words), body["max_tokens"], hashes)
        if not self.engine.submit(job):
            return await exchange.reply(429, {"error": {"message": "The model is overloaded."}})
        token = chunked(delta(content=" word") if "messages" in body else event(choices=[{"text": " word"}]))
        progress = self._streams[job] = asyncio.Event()
        if not self._batching or self._batching.done():
            self._batching = asyncio.create_task(self._run_batches())
        try:
            await exchange.raw(STREAM_HEAD)
            sent = 0
            while sent < job.output:
                await progress.wait()
                progress.clear()
                if exchange.reader.at_eof():
                    raise ConnectionResetError
                if new := self._delivered(job) - sent:
                    await exchange.raw(token * new)
                    if not sent:
                        self._count_prompt(job)
                    sent += new
                    self._output_tokens += new
            await exchange.raw(chunked(ending(job.output, job.prompt, job.cached)) + chunked(b""))
        finally:
            self.engine.cancel(job)
            del self._streams[job]

    def _delivered(self, job):
        """The engine has already counted the tokens of the batch that is still running."""
        return sum(max(0, min(span.stop, self._batches_ended) - span.start) for span in job.spans)

    async def _run_batches(self):
        while self.engine.busy:
            self.engine.iterate(time.monotonic())
            await asyncio.sleep(self.engine.ticks[-1] - time.monotonic())
            self._batches_ended = len(self.engine.ticks)
            for progress in self._streams.values():
                progress.set()

    def _count_prompt(self, job):
        self._prompt_tokens += job.prompt
        self._scheduled += 1
        self._queued_s += job.scheduled_s - job.arrived_s

    async def _get(self, exchange):
        if exchange.target != "/metrics":
            return await list_one_model(exchange)
        engine, model = self.engine, self.engine.model
        self.longest_queue_reported = max(self.longest_queue_reported, len(engine.waiting))
        values = {
            "num_requests_running": engine.running,
            "num_requests_waiting": len(engine.waiting),
            "kv_cache_usage_perc": engine.kv_used / model.kv_tokens,
            "num_preemptions_total": engine.preemptions,
            "prefix_cache_queries_total": engine.cache_queries,
            "prefix_cache_hits_total": engine.cache_hits,
            "prompt_tokens_total": self._prompt_tokens,
            "generation_tokens_total": self._output_tokens,
            "request_queue_time_seconds_sum": self._queued_s,
            "request_queue_time_seconds_count": self._scheduled,
        }
        config = (
            f'block_size="{BLOCK}",enable_prefix_caching="{model.prefix_caching}",'
            f'num_gpu_blocks="{model.kv_tokens // BLOCK}"'
        )
        lines = [f'vllm:{name}{{engine="0",model_name="mock"}} {float(value)}\n' for name, value in values.items()]
        await exchange.reply(200, f"{''.join(lines)}vllm:cache_config_info{{{config}}} 1.0\n".encode())
