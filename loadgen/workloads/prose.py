"""Readable text of an exact number of tokens, made quickly enough to do between two sends.

Each phrase is counted once. Most tokenizers never merge across a space, so the counts add up and making
a prompt needs no tokenizer. That is checked, and where it does not hold each text is cut to fit instead.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from hashlib import shake_128
from itertools import accumulate, count, product
from typing import NamedTuple

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import APIS, Api
from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workloads import phrases

_SENTENCES = 1024
_TITLE_WORDS = 6  # About 39 bits, so that no two passages begin alike.
_FEWEST_WORDS = 48
_TRIES = 50


class Passage(NamedTuple):
    """The same seed begins with the same text, whatever the length: that is how prefixes are shared."""

    seed: str
    tokens: int


class Prose:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        full_stop = tokenizer.count("end.")

        def cost(phrase: str) -> int:
            return max(1, tokenizer.count(f"end.{phrase}") - full_stop)

        self._sentences = phrases.sentences(_SENTENCES)
        self._costs = [cost(sentence) for sentence in self._sentences]
        self._by_cost: dict[int, list[str]] = {}
        for sentence, tokens in zip(self._sentences, self._costs, strict=True):
            self._by_cost.setdefault(tokens, []).append(sentence)
        self._endings = {api: {text: cost(text) for text in texts} for api, texts in phrases.ENDINGS.items()}
        nouns = [f" {noun}" for noun in phrases.NOUNS]
        self._words = [word for word in nouns if cost(word) == 1]
        bare = (word.strip() for word in self._words)
        self._openings = [word for word in bare if tokenizer.count(word) == 1]
        usable = len(self._words) >= _FEWEST_WORDS and len(self._openings) >= _FEWEST_WORDS // 4
        self._adds_up = not tokenizer.file or (usable and self._check_sums())
        if not self._adds_up:
            self._words, self._openings = nouns, phrases.NOUNS

    def write(self, passages: Sequence[Passage], api: Api | None = None) -> str:
        """Text of exactly the passages' tokens. With `api`, it ends by asking for a long story."""
        return self._assemble(passages, api) if self._adds_up else self._cut_to_fit(passages, api)

    def title(self, seed: str) -> str:
        """A few words that no other seed gives."""
        return "".join(self._words[pick % len(self._words)] for pick in _picks(seed, _TITLE_WORDS)).strip()

    def _assemble(self, passages: Sequence[Passage], api: Api | None) -> str:
        *earlier, last = [passage for passage in passages if passage.tokens]
        ending, ending_tokens = self._ending(api, last.tokens)
        last = Passage(last.seed, last.tokens - ending_tokens)
        return " ".join(map(self._passage, [*earlier, last])) + ending

    def _ending(self, api: Api | None, room: int) -> tuple[str, int]:
        endings = self._endings["chat" if APIS[api].carries_messages else "completions"].items() if api else ()
        return next(((text, cost) for text, cost in endings if cost + _TITLE_WORDS + 2 <= room), ("", 0))

    def _passage(self, passage: Passage) -> str:
        seed, left = passage
        picks = _picks(seed, _TITLE_WORDS + left // 8 + 8)
        words = [self._words[pick % len(self._words)] for pick in picks[:_TITLE_WORDS]]
        parts = [self._openings[picks[0] // len(self._words) % len(self._openings)], *words, "."][:left]
        left -= len(parts)

        chosen = [pick % _SENTENCES for pick in picks[_TITLE_WORDS:]]
        totals = list(accumulate(map(self._costs.__getitem__, chosen), initial=0))
        whole = bisect_right(totals, left) - 1
        parts += map(self._sentences.__getitem__, chosen[:whole])
        left -= totals[whole]

        while left:
            fitting = left if left in self._by_cost else max((c for c in self._by_cost if c < left), default=0)
            if not fitting:  # Too short for a sentence, so it lengthens the last one.
                parts[-1:] = [parts[-1][:-1], *(words * left)[:left], "."]
                break
            choices = self._by_cost[fitting]
            parts.append(choices[picks[0] % len(choices)])
            left -= fitting
        return "".join(parts)

    def _check_sums(self) -> bool:
        """Try every pair of words side by side, every sentence, and passages of every small size."""
        pairs = "".join(first + second for first, second in product(self._words, repeat=2))
        expected = {
            f"{self._openings[0]}{pairs}.": 2 * len(self._words) ** 2 + 2,
            f"{self._openings[0]}.{''.join(self._sentences)}": sum(self._costs) + 2,
        }
        for tokens, api in product(range(1, 48), APIS):
            expected[self._assemble([Passage(f"a{tokens}", tokens), Passage("b", tokens)], api)] = 2 * tokens
        return all(self._tokenizer.count(text) == tokens for text, tokens in expected.items())

    def _cut_to_fit(self, passages: Sequence[Passage], api: Api | None) -> str:
        *earlier, last = [passage for passage in passages if passage.tokens]
        ending, _ = self._ending(api, last.tokens // 2)
        text, total = "", 0
        for passage in earlier:
            total += passage.tokens
            text = self._extend(text, passage.seed, total, "")
        return self._extend(text, last.seed, total + last.tokens, ending)

    def _extend(self, text: str, seed: str, total: int, ending: str) -> str:
        for attempt in count():
            more = self._passage(Passage(f"{seed}/{attempt}", 2 * total + 16))
            more = f" {more}" if text else more

            def tokens(cut: int, more: str = more) -> int:
                return self._tokenizer.count(text + more[:cut] + ending)

            cut = bisect_left(range(len(more)), total, key=tokens)
            if tokens(cut) == total:
                return text + more[:cut] + ending
            if attempt == _TRIES:
                break
        raise InputError(
            f"The tokenizer {self._tokenizer.name} gives no text of exactly {total} tokens. "
            "Choose a longer prompt, or use a prompt file."
        )


def _picks(seed: str, how_many: int) -> tuple[int, ...]:
    return struct.unpack(f"<{how_many}H", shake_128(seed.encode()).digest(2 * how_many))
