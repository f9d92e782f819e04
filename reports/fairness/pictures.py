"""How many tokens each engine made of the same pictures. Engines cut one picture into tiles in different ways."""

from collections.abc import Iterator, Sequence

from deadheat.reports import units
from deadheat.reports.fairness.pairing import TOLERATED_DIFFERENCE
from deadheat.reports.store.run import Launch, Workload
from deadheat.reports.store.summary import Check, Step

ADVICE = "Set them to tile pictures alike, or choose a size of picture at which they do."


def tokens_by_entrant(pictures: str, launches: Sequence[Launch]) -> dict[str, int]:
    return {launch.entrant: tokens for launch in launches if (tokens := launch.picture_tokens.get(pictures))}


def unequal_tiling(workload: Workload, launches: Sequence[Launch], first: str, second: str) -> Iterator[str]:
    """A picture's tokens cost far more than as many of text, so a long prompt must not hide a difference in them."""
    for pictures in workload.pictures:
        tokens = tokens_by_entrant(pictures, launches)
        if first in tokens and second in tokens and differ(tokens[first], tokens[second]):
            yield (
                f"Unequal work: {first} made {tokens[first]:,} tokens of {pictures} and {second} "
                f"{tokens[second]:,}. {ADVICE}"
            )


def differ(ours: float, theirs: float) -> bool:
    return abs(ours - theirs) > TOLERATED_DIFFERENCE * max(ours, theirs)


def pictures_counted(workload: Workload, steps: Sequence[Step], launches: Sequence[Launch]) -> Iterator[Check]:
    if not workload.pictures:
        return
    answered = dict.fromkeys(step.entrant for step in steps if step.requests.ok)
    silent = [name for name in answered if not any(step.prompt_tokens for step in steps if step.entrant == name)]
    counts = [
        f"Tokens for {pictures}: {', '.join(f'{name} {count:,}' for name, count in tokens.items())}."
        for pictures in workload.pictures
        if (tokens := tokens_by_entrant(pictures, launches))
    ]
    message = (
        f"{units.some(silent)}: the server gave no prompt counts, so it is not known whether it saw the pictures or "
        "how much work it made of them. Have it send usage."
        if silent
        else " ".join(counts) or "Every server counted its prompts, with their pictures."
    )
    yield Check(name="picture_tokens", workload=workload.name, passed=not silent, message=message, entrants=silent)
