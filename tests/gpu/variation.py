"""Splits the spread of a figure into what launches add and what steps add, by a one-way analysis of variance."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2


class Variation(NamedTuple):
    """Standard deviations of the figure's logarithm, which are shares of the figure."""

    between_steps: float
    between_launches: float
    """Without what the steps' own spread adds to a launch's mean."""
    between_launches_95: tuple[float, float]
    """An interval that takes the steps' spread as known."""


def variation(figures):
    """`figures` has a row for each launch, and a column for each repeat of one step."""
    logs = np.log(figures)
    launches, steps = logs.shape
    within, of_means = logs.var(axis=1, ddof=1).mean(), logs.mean(axis=1).var(ddof=1)
    scales = [1, *((launches - 1) / chi2.ppf([0.975, 0.025], launches - 1))]
    between, low, high = (float(np.sqrt(max(0, of_means * scale - within / steps))) for scale in scales)
    return Variation(float(np.sqrt(within)), between, (low, high))
