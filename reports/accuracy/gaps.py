"""Two entrants on the same questions: is one worse, and do they say the same?

The question is the sample. Rounds repeat the questions, so they steady each one's mark and add none.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from statistics import fmean, median_low

import numpy as np

from deadheat.reports.accuracy.scores import Mark, Marks, answered, share_right
from deadheat.reports.intervals import normal_reach
from deadheat.reports.store.run import Task
from deadheat.reports.store.scores import AccuracyGap, Agreement, Divergence

_WORD = re.compile(r"\s*\S+")
_WORDS_SHOWN = 6
_MOST_QUESTIONS = 100_000


def find_gap(task: Task, pair: tuple[str, str], marks: Mapping[str, Marks], comparisons: int) -> AccuracyGap:
    first, second = (marks[entrant] for entrant in pair)
    shared = [(own, second[question]) for question, own in first.items() if question in second]
    gap = AccuracyGap(task=task.name, entrants=pair, questions=len(shared), margin=task.margin)
    if shared:
        differences = [share_right(ours) - share_right(theirs) for ours, theirs in shared]
        gap.difference = fmean(differences)
        gap.interval = low, high = paired_interval(differences, comparisons)
        replies = [(answered(ours), answered(theirs)) for ours, theirs in shared]
        gap.agreement = _agreement([(ours[0], theirs[0]) for ours, theirs in replies if ours and theirs])
        if high < -task.margin:
            gap.outcome, gap.worse = "worse", pair[0]
        elif low > task.margin:
            gap.outcome, gap.worse = "worse", pair[1]
        elif -task.margin <= low and high <= task.margin:
            gap.outcome = "held"
        else:
            gap.questions_needed = _questions_needed(differences, task.margin, comparisons)
    gap.sentence = _sentence(gap)
    return gap


def paired_interval(differences: Sequence[float], comparisons: int = 1) -> tuple[float, float]:
    """Bonett and Price's: one win is added to each side, so a few questions that all agree prove nothing."""
    return _interval(fmean(differences), float(np.mean(np.square(differences))), len(differences), comparisons)


def _interval(mean: float, mean_square: float, questions: int, comparisons: int) -> tuple[float, float]:
    padded = questions + 2
    middle = mean * questions / padded
    variance = (mean_square * questions + 2) / padded - middle**2
    reach = normal_reach(comparisons) * math.sqrt(variance / padded)
    return max(-1, middle - reach), min(1, middle + reach)


def _questions_needed(differences: Sequence[float], margin: float, comparisons: int) -> int | None:
    """The fewest that put the interval on one side of the margin, if further questions go as these did."""
    mean, mean_square = abs(fmean(differences)), float(np.mean(np.square(differences)))

    def settles(questions: int) -> bool:
        low, high = _interval(mean, mean_square, questions, comparisons)
        return low > margin or high <= margin

    counts = range(len(differences) + 1, _MOST_QUESTIONS)
    at = bisect_left(counts, True, key=settles)
    return counts[at] if at < len(counts) else None


def _agreement(pairs: list[tuple[Mark, Mark]]) -> Agreement | None:
    if not pairs:
        return None
    partings = [_parting(ours, theirs) for ours, theirs in pairs if ours.text != theirs.text]
    if not partings:
        return Agreement(identical=1)
    word = median_low(word for word, _ in partings)
    return Agreement(identical=1 - len(partings) / len(pairs), first_differs_at_word=word, example=dict(partings)[word])


def _parting(first: Mark, second: Mark) -> tuple[int, Divergence]:
    ours, theirs = _WORD.findall(first.text), _WORD.findall(second.text)
    at = next(n for n, (a, b) in enumerate(zip([*ours, ""], [*theirs, ""], strict=False)) if a != b)

    def words(reply: list[str], start: int, stop: int) -> str:
        return "".join(reply[max(0, start) : stop]).strip()

    return at + 1, Divergence(
        question=first.question.id,
        shared=words(ours, at - _WORDS_SHOWN, at),
        continuations=(words(ours, at, at + _WORDS_SHOWN), words(theirs, at, at + _WORDS_SHOWN)),
    )


def _sentence(gap: AccuracyGap) -> str:
    if gap.difference is None or gap.interval is None:
        return f"On {gap.task}, {' and '.join(gap.entrants)} were asked no question in common."
    first_trails = gap.difference < 0
    behind, ahead = gap.entrants if first_trails else gap.entrants[::-1]
    low, high = sorted(100 * (-end if first_trails else end) for end in gap.interval)
    size = f"{100 * abs(gap.difference):.1f} points below" if gap.difference else "the same as"
    span = f"{low:z.1f} to {high:z.1f}".replace("-", "−")
    questions = "1 question" if gap.questions == 1 else f"{gap.questions:,} questions"
    margin = f"the {100 * gap.margin:g}-point margin"
    enough = (
        f"about {gap.questions_needed:,} questions would settle it"
        if gap.questions_needed
        else "the gap is so near the margin that only another `margin` would settle it"
    )
    upshot = {
        "worse": f"which is beyond {margin}",
        "held": f"which is within {margin}",
        "too_few": f"but that is too few questions to tell whether they are within {margin}; {enough}",
    }
    return f"On {gap.task}, {behind} scores {size} {ahead} (95% interval {span}, {questions}), {upshot[gap.outcome]}."
