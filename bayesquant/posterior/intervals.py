"""Intervals from draws. Each function takes draws sorted along their last axis."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from bayesquant.support.types import Array

REACH = 1.05  # an interval runs to a bound when that makes it at most this much wider


def quantile(ordered: Array, probability: Array | float) -> Array:
    """One quantile for each row, at the positions that give it the stated probability on average."""
    n = ordered.shape[-1]
    position = np.clip(np.broadcast_to(probability, len(ordered)) * (n + 1) - 1, 0, n - 1)
    below = np.minimum(position.astype(int), n - 2)
    rows = np.arange(len(ordered))
    return ordered[rows, below] + (position - below) * (ordered[rows, below + 1] - ordered[rows, below])


def equal_tailed(ordered: Array, level: float) -> tuple[Array, Array]:
    return quantile(ordered, (1 - level) / 2), quantile(ordered, (1 + level) / 2)


def shortest(ordered: Array, level: float, bounds: tuple[float, float]) -> tuple[Array, Array]:
    """The shortest interval. Unlike an equal-tailed one, it can hold a true share of zero."""
    n = ordered.shape[-1]
    span = min(round(level * n), n - 1)
    widths = ordered[:, span:] - ordered[:, : n - span]
    # The least of many noisy widths is too short to hold its share; smoothing first avoids that.
    smooth = uniform_filter1d(widths, max(min(n - span, span) // 5, 1), axis=1, mode="nearest")
    tail = (smooth.argmin(axis=1) + 0.5) / (n - span) * (1 - level)
    lower, upper = quantile(ordered, tail), quantile(ordered, tail + level)

    top, bottom = quantile(ordered, level), quantile(ordered, 1 - level)
    from_low, to_high = top - bounds[0], bounds[1] - bottom
    reaches = np.minimum(from_low, to_high) <= REACH * (upper - lower)
    low, high = reaches & (from_low <= to_high), reaches & (from_low > to_high)
    return np.select([low, high], [bounds[0], bottom], lower), np.select([low, high], [top, bounds[1]], upper)


def simultaneous(
    draws: Array, ordered: Array, level: float, bounds: tuple[float, float]
) -> tuple[Array, Array]:
    """Shortest intervals, all widened alike until a share `level` of the draws lie in every one at once."""
    low, high = level, 1.0
    for _ in range(14):
        middle = (low + high) / 2
        lower, upper = shortest(ordered, middle, bounds)
        held = ((draws >= lower[:, None]) & (draws <= upper[:, None])).all(axis=0).mean()
        low, high = (middle, high) if held < level else (low, middle)
    return shortest(ordered, high, bounds)
