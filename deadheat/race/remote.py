"""What a race asks of a venue that has machines besides this one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from deadheat.race.ledger import Ledger
from deadheat.race.lineup import Lineup
from deadheat.race.observer import Observer
from deadheat.race.venue import Venue


class Remote(Venue, ABC):
    is_cluster = True

    @abstractmethod
    def problems(self, lineup: Lineup) -> Iterator[str]:
        """Why this plan cannot be raced there."""

    @abstractmethod
    def send_out(self, lineup: Lineup, ledger: Ledger, observer: Observer) -> None:
        """Run every launch of an engine that we start, and return when they have ended."""


def remote_problems(lineup: Lineup) -> list[str]:
    return list(map(lineup.redact, lineup.venue.problems(lineup))) if isinstance(lineup.venue, Remote) else []
