"""The parts of a normal Q-Q plot: the plotting positions, the line and its envelope."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv

from leastwise.plots.looks import GREY, GUIDE
from leastwise.support.arrays import Vector
from leastwise.support.distributions import normal_quantile

NORMAL_QUARTILES = normal_quantile([0.25, 0.75])
ENVELOPE_NOTE = "The Q-Q envelope is a rough 95% range for each point, so a few may leave it."
_MOST_RANKS = 200  # an envelope is smooth enough if it is evaluated at this many ranks


def plotting_positions(ranks: Vector, count: float) -> Vector:
    """The normal quantile for each of the `ranks` from 1 to `count`, as with R's `ppoints`."""
    margin = 3 / 8 if count <= 10 else 1 / 2
    return normal_quantile((ranks - margin) / (count + 1 - 2 * margin))


def draw_line(ax: Axes, quartiles: Vector) -> None:
    """Draw the line on which a normal sample with these quartiles would lie."""
    ax.axline(*zip(NORMAL_QUARTILES, quartiles, strict=True), linestyle="--", **GUIDE)


def draw_envelope(ax: Axes, quartiles: Vector, count: int) -> None:
    """Shade the 95% range of each point of a normal sample with these quartiles.

    The kth smallest of n uniform values has the distribution Beta(k, n + 1 − k), and the normal
    quantile function carries its limits over.
    """
    ranks = np.arange(1.0, count + 1)
    if count > _MOST_RANKS:  # the ranks in the tails lie furthest apart, so most are taken there
        lower_half = np.geomspace(1, count / 2, _MOST_RANKS // 2).round()
        ranks = np.union1d(lower_half, count + 1 - lower_half)
    slope = np.ptp(quartiles) / np.ptp(NORMAL_QUARTILES)
    low, high = (
        np.mean(quartiles) + slope * normal_quantile(betaincinv(ranks, count + 1 - ranks, tail))
        for tail in (0.025, 0.975)
    )
    places = plotting_positions(ranks, count)
    ax.fill_between(places, low, high, color=GREY, alpha=0.16, linewidth=0, zorder=1)
