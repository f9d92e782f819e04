"""Traffic made of other traffic: several kinds at once, or one kind with its requests changed."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from deadheat.loadgen.common.request import Request
from deadheat.loadgen.workloads.traffic import Traffic

# Multiples of these fall evenly over 0 to 1, so even a few requests hold each choice in its proportion.
_GOLDEN, _SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1


@dataclass(frozen=True)
class Mix:
    parts: dict[str, Traffic]
    weights: dict[str, float]

    def conversation(self, index: int) -> list[Request]:
        name = _choose(self.weights, index * _GOLDEN)
        return [replace(request, part=name) for request in self.parts[name].conversation(index)]


@dataclass(frozen=True)
class WithExtras:
    traffic: Traffic
    options: dict[str, Any]
    lora_weights: dict[str, float]

    def conversation(self, index: int) -> list[Request]:
        lora = _choose(self.lora_weights, index * _SILVER) if self.lora_weights else None
        return [
            replace(
                request,
                lora=lora,
                part=lora,
                options=request.options | self.options,
                # Each template writes tools into the prompt in its own way.
                prompt_tokens=None if "tools" in self.options else request.prompt_tokens,
            )
            for request in self.traffic.conversation(index)
        ]


@dataclass(frozen=True)
class WithThinking:
    traffic: Traffic
    thinking: bool

    def conversation(self, index: int) -> list[Request]:
        return [replace(request, thinking=self.thinking) for request in self.traffic.conversation(index)]


@dataclass(frozen=True)
class WithPilot:
    """Gives a timed step a long first request, by whose progress the other users are started.

    Were it drawn like the rest, one short reply would open the window on an engine that is still filling up.
    """

    traffic: Traffic
    index: int
    tokens: int

    def conversation(self, index: int) -> list[Request]:
        requests = self.traffic.conversation(index)
        return [replace(requests[0], max_tokens=self.tokens)] if index == self.index else requests


def _choose(weights: dict[str, float], position: float) -> str:
    left = position % 1 * sum(weights.values())
    for name, weight in weights.items():
        if (left := left - weight) < 0:
            return name
    return name
