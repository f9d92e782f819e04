"""Which settings to try next: one change at a time to the best so far, going on in a direction that pays.

A dozen noisy launches are too few to fit a model to. This way each one answers a question, and a change that gained
nothing is never part of the winner.
"""

from collections import deque
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from deadheat.tuning.space import Space, is_number

Changes = dict[str, Any]
Ladder = tuple[str, list[Any]]
"""A setting and some of its values, each further from the present one than the last."""


class Search:
    def __init__(self, space: Space, own_score: float, margin: float, measure: Callable[[Changes], float]) -> None:
        self.best: Changes = {}
        self._space, self._margin, self._measure = space, margin, measure
        self._scores: list[tuple[Changes, float]] = [({}, own_score)]

    def run(self, may_go_on: Callable[[], bool]) -> Changes:
        """One setting may matter only once another has changed, so a pass that gained is followed by another."""
        before = None
        while self.best != before:
            before, ladders = self.best, self._ladders()
            while ladders and may_go_on():
                self._climb(ladders)
        return self.best

    def _climb(self, ladders: deque[Ladder]) -> None:
        key, (value, *further) = ladders.popleft()
        changes = {name: to for name, to in (self.best | {key: value}).items() if to != self._space[name].own}
        score, to_beat = self._score(changes), self._score(self.best)
        if score > to_beat * (1 + self._margin):  # Each had one launch, so a smaller lead is as likely luck.
            if is_number(self._present(key)):  # The other direction is now known to be the wrong one.
                for opposite in [ladder for ladder in ladders if ladder[0] == key]:
                    ladders.remove(opposite)
            self.best = changes
            if further:
                ladders.appendleft((key, further))
        elif further and score * (1 + self._margin) >= to_beat:
            ladders.append((key, further))

    def _score(self, changes: Changes) -> float:
        known = next((score for tried, score in self._scores if tried == changes), None)
        if known is None:
            self._scores.append((changes, known := self._measure(changes)))
        return known

    def _present(self, key: str) -> Any:
        return self.best.get(key, self._space[key].own)

    def _ladders(self) -> deque[Ladder]:
        """Every setting has a turn before any has a second."""
        by_key = ([(key, values) for values in self._directions(key) if values] for key in self._space)
        return deque(ladder for turn in zip_longest(*by_key) for ladder in turn if ladder)

    def _directions(self, key: str) -> list[list[Any]]:
        present, choice = self._present(key), self._space[key]
        if not is_number(present):
            return [[value] for value in choice.others if value != present]
        values = sorted([*choice.others, choice.own] if is_number(choice.own) else choice.others)
        return [[value for value in values if value > present], [value for value in values[::-1] if value < present]]
