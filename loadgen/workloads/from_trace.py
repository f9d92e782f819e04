"""Made-up prompts with the lengths, and the shared prefixes, that a trace recorded.

A prompt's last 20 tokens or so ask for a long answer, and may differ from a prefix that it shares.
"""

from dataclasses import dataclass

from deadheat.loadgen.common.request import Api, Request
from deadheat.loadgen.files.traces.rows import Trace
from deadheat.loadgen.workloads.prose import Passage, Prose
from deadheat.loadgen.workloads.traffic import Seeds


@dataclass(frozen=True, kw_only=True)
class TraceTraffic:
    trace: Trace
    prose: Prose
    seeds: Seeds
    api: Api
    temperature: float = 0.0
    ignore_eos: bool = False

    def conversation(self, index: int) -> list[Request]:
        row = self.trace.rows[index % len(self.trace.rows)]  # Requests are made ahead, also past the end.
        size = self.trace.block_tokens
        shared = [
            Passage(f"{self.seeds.text}/block/{block}", min(size, row.prompt_tokens - number * size))
            for number, block in enumerate(row.blocks)
        ]
        own = Passage(f"{self.seeds.text}/{index}", row.prompt_tokens - sum(passage.tokens for passage in shared))
        request = Request(
            prompt=self.prose.write([*shared, own], self.api),
            prompt_tokens=row.prompt_tokens,
            max_tokens=row.output_tokens,
            temperature=self.temperature,
            ignore_eos=self.ignore_eos,
        )
        return [request]
