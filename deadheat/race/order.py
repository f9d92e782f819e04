"""Who goes first in each round, and whether later rounds are worth running."""

import random

from deadheat.race.entrants import PreparedEntrant
from deadheat.race.lineup import Lineup
from deadheat.race.observer import Observer
from reports.summary import Summary
from reports.sweeps.rivals import baseline


def running_order(lineup: Lineup, round: int) -> list[PreparedEntrant]:
    """Every other round runs backwards, so that no entrant always has the cooler GPU.

    A sweep is shuffled instead: in the plan's order, a slow drift would pass for its first factor's effect.
    """
    order = lineup.entrants[:: 1 if round % 2 else -1]
    if baseline([entrant.record for entrant in lineup.entrants]):
        random.Random(f"{lineup.plan.seed}/{round}").shuffle(order)
    return order


def stops_for_unequal_work(lineup: Lineup, summary: Summary, observer: Observer) -> bool:
    """Asked once round 1 has ended, if more are due."""
    models = {entrant.id: entrant.model for entrant in summary.entrants}
    unequal = (check for check in summary.checks if check.name == "same_work" and not check.passed)
    stops = any(len({models[entrant] for entrant in check.entrants}) == 1 for check in unequal)
    if stops := stops and not lineup.plan.allow_unequal_work:
        observer.warning(
            "Stopped after round 1: the entrants did unequal work, so more rounds could not rank them. "
            "Mend that, or set allow_unequal_work = true (--allow-unequal-work)."
        )
    return stops
