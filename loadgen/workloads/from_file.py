"""The prompts and conversations of a user's file, over and over."""

from dataclasses import dataclass

from loadgen.files.rows import MARKER_TOKENS, PromptFile
from loadgen.lengths import Lengths
from loadgen.request import Request
from loadgen.workloads.prose import Passage, Prose
from loadgen.workloads.traffic import Seeds


@dataclass(frozen=True, kw_only=True)
class FileTraffic:
    prompts: PromptFile
    prose: Prose
    seeds: Seeds
    output_tokens: Lengths
    temperature: float = 0.0
    ignore_eos: bool = False
    reuse: bool = False
    think_s: float = 0.0

    def conversation(self, index: int) -> list[Request]:
        lap, position = divmod(index, len(self.prompts.rows))
        row = self.prompts.rows[position]
        added = 0
        if not self.reuse:
            # One marker for the whole pass: what rows really share stays shared, and a repeat is never cached.
            row.messages[0]["content"] = f"{self.prose.title(f'{self.seeds.text}/{lap}')}. {row.messages[0]['content']}"
            added = MARKER_TOKENS

        requests = []
        for number, turn in enumerate(row.turns):
            cap = row.cap or self.output_tokens.deal(f"{self.seeds.lengths}/output/{number}", index)
            requests.append(
                Request(
                    prompt=row.messages[0]["content"] if row.is_plain else row.messages[: turn.end],
                    # Each engine's template writes tools out in its own way.
                    prompt_tokens=None if row.uses_tools else turn.tokens + added,
                    max_tokens=cap,
                    temperature=self.temperature,
                    ignore_eos=self.ignore_eos,
                    options=row.options,
                    think_s=self.think_s if number else 0.0,
                )
            )
            # An engine's own answer would give each engine another history.
            if turn.end < len(row.messages) and (reply := row.messages[turn.end])["content"] is None:
                reply["content"] = self.prose.write([Passage(f"{self.seeds.text}/reply/{index}/{number}", cap)])
                added += cap
        return requests
