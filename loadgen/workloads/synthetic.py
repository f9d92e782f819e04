"""Made-up prompts of chosen lengths, alone or as conversations.

A conversation's replies are scripted. Each request still begins with the whole of the one before, so a prefix cache
earns its hits as in production. Only a hit on the latest reply is lost, and every engine loses that alike.
"""

from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.common.request import Api, Message, Request
from deadheat.loadgen.workloads.prose import Passage, Prose
from deadheat.loadgen.workloads.traffic import Seeds


@dataclass(frozen=True, kw_only=True)
class SyntheticTraffic:
    prose: Prose
    seeds: Seeds
    api: Api
    prompt_tokens: Lengths
    """Of the first prompt, shared prefix included. Each later turn adds as much again, less the prefix."""
    output_tokens: Lengths
    temperature: float = 0.0
    ignore_eos: bool = False
    prefix_tokens: int = 0
    prefix_groups: int = 1
    turns: int = 1
    think_s: float = 0.0
    fan_out: int = 1
    """The calls in each turn after the first. The history goes on from the first of them."""

    def conversation(self, index: int) -> list[Request]:
        seed = self.seeds.text
        # Taken in turn, groups would fall in step with replicas that are taken in turn, and each would cache fewer.
        group = Random(f"{self.seeds.lengths}/group/{index}").randrange(self.prefix_groups) if self.prefix_tokens else 0
        shared = [Passage(f"{seed}/prefix/{group}", self.prefix_tokens)]
        requests: list[Request] = []
        history: list[Message] = []
        total = self.prefix_tokens
        for turn in range(self.turns):
            key = f"{index}/{turn}"
            own = self.prompt_tokens.deal(f"{self.seeds.lengths}/prompt/{turn}", index) - self.prefix_tokens
            cap = self.output_tokens.deal(f"{self.seeds.lengths}/output/{turn}", index)
            text = self.prose.write([*([] if turn else shared), Passage(f"{seed}/{key}", own)], self.api)
            history.append({"role": "user", "content": text})
            total += own
            request = Request(
                prompt=list(history) if turn else text,
                prompt_tokens=total,
                max_tokens=cap,
                temperature=self.temperature,
                ignore_eos=self.ignore_eos,
                think_s=self.think_s if turn else 0.0,
            )
            requests.append(request)
            if turn and self.fan_out > 1:
                requests += (self._beside(request, total - own, index, turn, call) for call in range(1, self.fan_out))
            if turn + 1 < self.turns:  # A scripted reply, as engines' own replies would part their histories.
                history.append(
                    {"role": "assistant", "content": self.prose.write([Passage(f"{seed}/{key}/reply", cap)])}
                )
                total += cap
        return requests

    def _beside(self, first: Request, history_tokens: int, index: int, turn: int, call: int) -> Request:
        """A further call of a turn: the same history, with a last message and a cap of its own."""
        own = self.prompt_tokens.deal(f"{self.seeds.lengths}/prompt/{turn}/{call}", index) - self.prefix_tokens
        text = self.prose.write([Passage(f"{self.seeds.text}/{index}/{turn}/{call}", own)], self.api)
        return replace(
            first,
            prompt=[*first.messages[:-1], {"role": "user", "content": text}],
            prompt_tokens=history_tokens + own,
            max_tokens=self.output_tokens.deal(f"{self.seeds.lengths}/output/{turn}/{call}", index),
            call=call,
        )
