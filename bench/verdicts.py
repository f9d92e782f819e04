"""How often the verdicts are right, in seeded races on a model engine. Prints the tables in docs/verdicts.md."""

import math
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean, geometric_mean, median

from tests.doubles.model_race import LOADS, NOTCH, Track, true_capacity

TRAFFIC_SEEDS = 16
EQUAL_RACES, LEAD_RACES, LAUNCHES = 2000, 400, 40
TRUTH_REQUESTS = 30_000
LEADS, ROUNDS = (0.03, 0.05, 0.10, 0.20), (2, 3, 4, 8)

HEADS = {
    "equal": ["Load", "Equal entrants", "Races with any winner", "Races in which every interval held the truth"],
    "leads": ["Load", "True lead", *(f"{rounds} rounds" for rounds in ROUNDS), "Wrong winner", "Interval held it"],
    "capacity": [
        "Load",
        "`min_requests`",
        "True capacity",
        "Error in load",
        "Error in tokens per GPU-hour",
        "Its mean",
        "Lead read",
    ],
}


def share(count: int, of: int) -> str:
    """With its 95% sampling error."""
    return f"{count / of:.1%} ± {1.96 * math.sqrt(count * (of - count) / of**3):.1%}"


def equal_entrants(track: Track, entrants: int, races: int) -> tuple[int, int]:
    """In how many races of four rounds there was any winner, and in how many every interval held 1."""
    draw = random.Random(f"equal/{entrants}")
    winners = held = 0
    for _ in range(races):
        verdicts = track.race([0] * entrants, 4, draw).verdicts
        winners += any(verdict.winner for verdict in verdicts)
        held += all(verdict.interval and verdict.interval[0] <= 1 <= verdict.interval[1] for verdict in verdicts)
    return winners, held


def with_a_lead(track: Track, notches: int, true_ratio: float, rounds: int, races: int) -> Counter[str]:
    draw = random.Random(f"lead/{notches}/{rounds}")
    counts: Counter[str] = Counter()
    for _ in range(races):
        (verdict,) = track.race([notches, 0], rounds, draw).verdicts
        counts["found"] += verdict.winner == "a"
        counts["wrong"] += verdict.winner == "b"
        counts["held"] += bool(verdict.interval and verdict.interval[0] <= true_ratio <= verdict.interval[1])
    return counts


def capacity_errors(track: Track, truth: tuple[float, float], launches: int) -> tuple[list[float], list[float]]:
    """Of the load and of the throughput, in launches at the typical speed that each have traffic of their own."""
    found = [track.capacity(0, 1000 + seed) for seed in range(launches)]
    return (
        [(capacity.load.level if capacity.load else 0) / truth[0] - 1 for capacity in found],
        [(capacity.tokens_per_hour or 0) / truth[1] - 1 for capacity in found],
    )


def _rows(kind: str) -> dict[str, list[list[str]]]:
    rows: dict[str, list[list[str]]] = {name: [] for name in HEADS}
    track, truth = Track(kind, TRAFFIC_SEEDS), true_capacity(kind, 0, TRUTH_REQUESTS)
    for entrants in (2, 3, 5):
        winners, held = equal_entrants(track, entrants, EQUAL_RACES)
        counted = f"{winners} of {EQUAL_RACES:,}: {share(winners, EQUAL_RACES)}"
        rows["equal"].append([kind, str(entrants), counted, share(held, EQUAL_RACES)])
    for lead in LEADS:
        notches = round(math.log1p(lead) / NOTCH / 1.3)  # Capacity at a target grows faster than speed does.
        ratio = true_capacity(kind, notches, TRUTH_REQUESTS)[1] / truth[1]
        counts = [with_a_lead(track, notches, ratio, rounds, LEAD_RACES) for rounds in ROUNDS]
        total, races = sum(counts, Counter[str]()), LEAD_RACES * len(ROUNDS)
        found = [f"{count['found'] / LEAD_RACES:.0%}" for count in counts]
        rows["leads"].append(
            [kind, f"{ratio - 1:.1%}", *found, f"{total['wrong']} of {races:,}", share(total["held"], races)]
        )
    rows["capacity"] = [_capacity_row(kind, requests, truth, notches, ratio) for requests in (200, 2000)]
    return rows


def _capacity_row(kind: str, requests: int, truth: tuple[float, float], notches: int, ratio: float) -> list[str]:
    track = Track(kind, min_requests=requests, max_seconds=600)
    errors = capacity_errors(track, truth, LAUNCHES)
    sizes = [f"{median(map(abs, each)):.1%}, worst {max(map(abs, each)):.1%}" for each in errors]
    slow, fast = (
        geometric_mean(track.capacity(speed, 1000 + seed).tokens_per_hour or 0 for seed in range(LAUNCHES))
        for speed in (0, notches)
    )
    lead = f"{fast / slow - 1:.1%} for {ratio - 1:.1%}"
    return [kind, f"{requests:,}", f"{truth[0]:.3g}", *sizes, f"{fmean(errors[1]):+.1%}", lead]


def main() -> None:
    with ProcessPoolExecutor(len(LOADS)) as pool:
        by_kind = list(pool.map(_rows, LOADS))
    for name, head in HEADS.items():
        table = [head, ["---"] * len(head), *(row for rows in by_kind for row in rows[name])]
        print("".join(f"| {' | '.join(row)} |\n" for row in table))


if __name__ == "__main__":
    main()
