"""How many of the tokens that an engine guessed ahead it kept, from whatever it tells."""

import numpy as np

from deadheat.engines.telemetry.vocabulary import ServerSample
from deadheat.reports.steps.observations import RequestArray
from deadheat.reports.steps.series import Series, Window
from deadheat.reports.store.readings import Speculation


def speculation(samples: list[ServerSample], requests: RequestArray, window: Window) -> Speculation | None:
    """None if the engine drafted nothing, or does not tell."""
    return _of_counters(samples, window) or _of_replies(requests) or _of_gauge(samples, window)


def _of_counters(samples: list[ServerSample], window: Window) -> Speculation | None:
    drafts, drafted, accepted = (
        Series.of_counter(samples, name).around(window).growth
        for name in ("drafts", "drafted_tokens", "accepted_tokens")
    )
    # An engine that counts no drafted tokens may count every pass as a draft, even with speculation off.
    if accepted is None or not (drafted or accepted):
        return None
    return Speculation(
        accepted_per_draft=accepted / drafts if drafts else None,
        accepted_share=accepted / drafted if drafted else None,
        drafted_tokens=round(drafted) if drafted else None,
        accepted_tokens=round(accepted),
    )


def _of_replies(requests: RequestArray) -> Speculation | None:
    """A reply for which nothing was drafted has no counts."""
    told = requests[requests["ok"] & requests["in_window"] & ~np.isnan(requests["accepted_tokens"])]
    drafted, accepted = (int(np.nansum(told[name])) for name in ("drafted_tokens", "accepted_tokens"))
    if not drafted:
        return None
    return Speculation(accepted_share=accepted / drafted, drafted_tokens=drafted, accepted_tokens=accepted)


def _of_gauge(samples: list[ServerSample], window: Window) -> Speculation | None:
    """It reads zero until something has been drafted. Each pass writes one token of its own, too."""
    lengths = Series.of(samples, "tokens_per_pass").within(window).values
    lengths = lengths[lengths >= 1]
    return Speculation(accepted_per_draft=float(lengths.mean()) - 1) if len(lengths) else None
