"""Points, densities and smooth curves."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgb

from leastwise.fitting.sample import Sample
from leastwise.plots.histograms import even_edges
from leastwise.plots.looks import BLUE, MARKERS, VERMILION
from leastwise.plots.lowess import lowess
from leastwise.plots.rulers import straightened, unstraightened
from leastwise.plots.style_options import Options
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.errors import LeastwiseError

DENSE = 20_000  # more points than this are drawn as a density
THINNED_ROWS = 5_000  # of a dense plot, for a smooth or for points coloured by group
STANDARDIZED = "Standardized residuals"
_BINS = 90
_SPARSE = 2  # a cell with no more points than this shows them as points


@dataclass(frozen=True)
class Pen:
    """Draws one point for each of some rows."""

    options: Options
    is_sampled: Mask
    is_extreme: Mask
    total: int

    @classmethod
    def of(cls, sample: Sample, options: Options) -> "Pen":
        return cls(options, sample.is_sampled, sample.is_extreme, sample.fit.nobs)

    @property
    def is_dense(self) -> bool:
        return len(self.is_sampled) > DENSE

    def points(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        shown = np.isfinite(x) & np.isfinite(y)
        if self.is_dense and shown.any():
            colour = (defaults | self.options.bar_style).get("color", BLUE)
            with users_style():
                is_apart = _shade(ax, x[shown], y[shown], self.is_sampled[shown], colour)
            shown[shown] = is_apart | self.is_extreme[shown]
        self.scatter(ax, x[shown], y[shown], **defaults)

    def groups(
        self, ax: Axes, x: Vector, y: Vector, group: Indices, colours: Sequence[Any], **look: Any
    ) -> None:
        """A density cannot show groups, so of too many points only some are drawn."""
        shown = np.isfinite(x) & np.isfinite(y)
        if self.is_dense:
            share = THINNED_ROWS / self.is_sampled.sum()
            is_chosen = self.is_sampled & (np.random.default_rng(0).random(len(x)) < share)
            shown &= is_chosen | self.is_extreme
        for number, colour in enumerate(colours):
            rows = shown & (group == number)
            self.scatter(ax, x[rows], y[rows], color=colour, marker=MARKERS[number], **look)

    def scatter(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        count = len(self.is_sampled)
        size, alpha = (22, 0.8) if count <= 150 else (13, 0.6) if count <= 2000 else (5, 0.45)
        given = self.options.style
        options: dict[str, Any] = {"s": size, "alpha": alpha, "color": BLUE, "zorder": 2}
        options |= {"linewidth": 0.8 if given else 0} | defaults
        if given.keys() & {"c", "facecolor"}:
            del options["color"]
        with users_style():
            ax.scatter(x, y, **{"rasterized": len(x) > 5000, **options, **given})

    def smooth(self, ax: Axes, x: Vector, y: Vector) -> None:
        known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        rows = known[self.is_sampled[known]]
        if self.is_dense and len(rows) > THINNED_ROWS:
            rows = np.random.default_rng(0).choice(rows, THINNED_ROWS, replace=False)
        if len(rows) < len(known):  # a sample would stop short of both ends
            rows = np.union1d(rows, known[[x[known].argmin(), x[known].argmax()]])
        places, heights = lowess(straightened(ax.xaxis, x[rows]), y[rows])
        ax.plot(unstraightened(ax.xaxis, places), heights, c=VERMILION, linewidth=1.6, zorder=3)

    def approximations(self, smooths: bool = True, in_groups: bool = False) -> str:
        """What a caption must admit."""
        if not self.is_dense and len(self.is_sampled) == self.total:
            return ""
        if self.is_dense and in_groups:
            text = f"Points are a random sample of about {THINNED_ROWS:,} of {self.total:,} rows."
        elif len(self.is_sampled) == self.total:
            text = f"Shading shows the density of all {self.total:,} rows."
        else:
            text = (
                f"Drawn from a random sample of {self.is_sampled.sum():,} of {self.total:,} rows, "
                "plus the most extreme of all."
            )
        if smooths and self.is_dense:
            text += f" Smooth curves use a sample of {THINNED_ROWS:,}."
        return text


@contextlib.contextmanager
def users_style() -> Iterator[None]:
    """Only Matplotlib can judge the values of style options."""
    try:
        yield
    except (AttributeError, TypeError, ValueError) as error:
        raise LeastwiseError(
            f"The style options are passed to Matplotlib, which says: {error}"
        ) from error


def residuals_name(sample: Sample) -> str:
    return "Weighted residuals" if sample.fit.is_weighted else "Residuals"


def jitter(codes: Vector, width: float = 0.18, seed: int = 0) -> Vector:
    return codes + np.random.default_rng(seed).uniform(-width, width, len(codes))


def _shade(ax: Axes, x: Vector, y: Vector, counted: Mask, colour: Any) -> Mask:
    """Shade the crowded cells, and say which points lie outside them."""
    column, x_edges = _binned(straightened(ax.xaxis, x))
    row, y_edges = _binned(straightened(ax.yaxis, y))
    cells = row * _BINS + column
    counts = np.bincount(cells[counted], minlength=_BINS**2)
    crowded = np.ma.masked_less_equal(counts, _SPARSE).reshape(_BINS, _BINS)
    norm = LogNorm(_SPARSE, max(counts.max(), 2 * _SPARSE))
    rgb = np.array(to_rgb(colour))
    shades = LinearSegmentedColormap.from_list("density", [0.73 + 0.27 * rgb, rgb, 0.32 * rgb])
    edges = unstraightened(ax.xaxis, x_edges), unstraightened(ax.yaxis, y_edges)
    ax.pcolormesh(*edges, crowded, cmap=shades, norm=norm, rasterized=True, zorder=1)
    ax.use_sticky_edges = False
    return np.asarray(counts[cells] <= _SPARSE)


def _binned(values: Vector) -> tuple[Indices, Vector]:
    edges = even_edges(values, _BINS)
    bins = ((values - edges[0]) / (edges[1] - edges[0])).astype(np.intp)
    return np.minimum(bins, _BINS - 1), edges
