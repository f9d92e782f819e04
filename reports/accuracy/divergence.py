"""How far apart two next-token distributions must be, given only the likeliest tokens of each."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_ROUNDING = 1e-3  # Probabilities in 32 bits may add up to a little over 1.
_LEAST_REST = 1e-6  # What is left of 1 after so many sums is not known more finely.
_RULED_OUT = -100.0  # Servers write the logarithm of 0 as some such number.


class TopTokens(NamedTuple):
    """Tokens are matched by their text, which is all that every engine gives."""

    named: dict[str, float]
    """The probability of each token whose text is its own. Half a character has none, nor has a hidden end token."""
    ceiling: float
    """The most that any other token can have."""
    likeliest: str | None
    """None if the likeliest token is not among the named."""


def top_tokens(listed: Sequence[tuple[str, float]]) -> TopTokens | None:
    """From texts and log probabilities. None if they are logits, or what was left after choosing the likeliest."""
    if sum(value > _RULED_OUT for _, value in listed) < 2 or any(value > _ROUNDING for _, value in listed):
        return None
    chances = [(text, math.exp(max(value, _RULED_OUT))) for text, value in listed]
    if sum(chance for _, chance in chances) > 1 + _ROUNDING:
        return None
    uses = Counter(text for text, _ in chances)
    named = {text: chance for text, chance in chances if text and "\ufffd" not in text and uses[text] == 1}
    nameless = [chance for text, chance in chances if text not in named]
    likeliest = max(chances, key=lambda each: (each[1], each[0]))[0]
    ceiling = max([min(chance for _, chance in chances), *nameless])
    return TopTokens(named, ceiling, likeliest if likeliest in named else None)


def least_divergence(reference: TopTokens, other: TopTokens) -> float:
    """A lower bound on KL(reference ‖ other), in nats.

    What `other` does not list is taken to be spread just as the reference's is, which adds the least. But no token
    there can have more than its ceiling. Without that, two lists with no token in common would seem the same.
    """
    shared = [(chance, other.named[text]) for text, chance in reference.named.items() if text in other.named]
    total = sum(ours * math.log(ours / theirs) for ours, theirs in shared)
    our_rest, their_rest = 1 - sum(ours for ours, _ in shared), 1 - sum(theirs for _, theirs in shared)
    for chance in sorted((c for text, c in reference.named.items() if text not in other.named), reverse=True):
        if chance * their_rest <= other.ceiling * max(our_rest, _LEAST_REST):
            break
        total += chance * math.log(chance / other.ceiling)
        our_rest, their_rest = our_rest - chance, their_rest - other.ceiling
    our_rest, their_rest = max(our_rest, _LEAST_REST), max(their_rest, _LEAST_REST)
    return max(0.0, total + our_rest * math.log(our_rest / their_rest))
