"""Divides a race's launches into heats. A heat has one set of GPUs to itself, from its first launch to its last.

Without a sweep, a round is one heat, so rivals always share a physical GPU. A sweep's cells are dealt anew in each
round, so differences between GPUs widen the intervals of its effects and do not bias them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from deadheat.reports.store.run import Launch, Round


@dataclass(frozen=True)
class Needs:
    """Entrants with the same needs can take turns on one piece of a node."""

    kind: str | None
    """Ray's name for the GPU."""
    gpus: int
    whole_node: bool


@dataclass(frozen=True)
class Heat:
    round: int
    entrants: tuple[str, ...]
    needs: Needs
    control: str | None = None
    """A baseline that has its own launch of this round in another heat."""


def heats_due(
    wave: Sequence[Round],
    base: str | None,
    needs: Mapping[str, Needs],
    room: Mapping[Needs, int],
    launches: Sequence[Launch],
) -> Iterator[Heat]:
    """`base` is a sweep's baseline, and `room` how many heats of each need the cluster can hold at once."""
    for due in wave:
        finished = (launch for launch in launches if (launch.round, launch.status) == (due.number, "ok"))
        done = {(launch.entrant, launch.place.heat): launch for launch in finished if launch.place}
        for need, names in _by_needs(due.entrants, needs).items():
            if base:
                yield from _of_sweep(due.number, names, need, base, done, math.ceil(room[need] / len(wave)))
            elif not any(all((name, heat) in done for name in names) for _, heat in done):
                yield Heat(due.number, tuple(names), need)


def _by_needs(order: Sequence[str], needs: Mapping[str, Needs]) -> dict[Needs, list[str]]:
    groups = defaultdict(list)
    for name in order:
        if name in needs:
            groups[needs[name]].append(name)
    return groups


def _of_sweep(
    round: int, names: list[str], need: Needs, base: str, done: Mapping[tuple[str, int], Launch], most: int
) -> Iterator[Heat]:
    """Cells are compared with the baseline, so each heat has it too. Their order is random, and so is their deal."""
    settled = {name for name, heat in done if base not in names or (base, heat) in done}
    cells = [name for name in names if name != base and name not in settled]
    has_own = any(launch.entrant == base and not launch.is_control for launch in done.values())
    count = min(most, len(cells)) or int(base in names and not has_own)
    for number in range(count):
        chosen = {base, *cells[number::count]}
        control = base if base in names and (number or has_own) else None
        yield Heat(round, tuple(name for name in names if name in chosen), need, control)
