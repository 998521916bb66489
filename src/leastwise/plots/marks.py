"""Points, densities and smooth curves."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgb, to_rgba_array
from matplotlib.markers import MarkerStyle

from leastwise.fitting.sample import Sample
from leastwise.plots.histograms import even_edges
from leastwise.plots.looks import BLUE, MARKERS, VERMILION
from leastwise.plots.lowess import lowess
from leastwise.plots.rulers import from_axis_scale, to_axis_scale
from leastwise.plots.style_options import Options
from leastwise.support.arrays import Indices, Mask, Vector
from leastwise.support.errors import LeastwiseError

DENSE = 20_000  # more points than this are drawn as a density
THINNED_ROWS = 5_000  # a dense plot uses this many rows for a smooth, or for points by group
_BINS = 90  # a density is shaded on a grid with this many cells along each side
_SPARSE = 2  # a cell with no more points than this shows them as points


@dataclass(frozen=True)
class Pen:
    """Draws the rows of a sample as points, or as a density if they are too many.

    The x and y that its methods take have one value for each row of the sample.
    """

    options: Options
    is_sampled: Mask  # the rows that were drawn at random
    is_extreme: Mask  # the rows that are among the most extreme of all the data
    total: int  # the number of rows in all the data

    @classmethod
    def of(cls, sample: Sample, options: Options) -> "Pen":
        return cls(options, sample.is_sampled, sample.is_extreme, sample.fit.nobs)

    @property
    def is_dense(self) -> bool:
        return len(self.is_sampled) > DENSE

    def points(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        """Draw the rows. In a dense plot, only isolated and extreme ones are drawn as points."""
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
        """Draw the rows with a colour and a marker for each group.

        A density cannot show groups, so a dense plot draws a random subset and the extremes.
        """
        shown = self._thinned(x, y)
        for number, colour in enumerate(colours):
            rows = shown & (group == number)
            self.scatter(ax, x[rows], y[rows], color=colour, marker=MARKERS[number], **look)

    def mingled_groups(
        self, ax: Axes, x: Vector, y: Vector, group: Indices, colours: Sequence[Any], **look: Any
    ) -> None:
        """Draw the rows as `groups` does, but in a random order, so that no group hides another."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._thinned(x, y)))
        self.scatter(ax, x[rows], y[rows], color=to_rgba_array(colours)[group[rows]], **look)
        if "marker" not in self.options.style:
            markers = map(MarkerStyle, MARKERS)
            shapes = [each.get_path().transformed(each.get_transform()) for each in markers]
            ax.collections[-1].set_paths([shapes[number] for number in group[rows]])

    def _thinned(self, x: Vector, y: Vector) -> Mask:
        """The rows that a plot by group shows."""
        shown = np.isfinite(x) & np.isfinite(y)
        if self.is_dense:
            share = THINNED_ROWS / self.is_sampled.sum()
            is_chosen = self.is_sampled & (np.random.default_rng(0).random(len(x)) < share)
            shown &= is_chosen | self.is_extreme
        return np.asarray(shown)

    def scatter(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        """Draw every given point, smaller and fainter the larger the sample.

        The user's style overrides the `defaults`.
        """
        count = len(self.is_sampled)
        if count <= 150:
            size, alpha = 22, 0.8
        elif count <= 2000:
            size, alpha = 13, 0.6
        else:
            size, alpha = 5, 0.45
        given = self.options.style
        options: dict[str, Any] = {"s": size, "alpha": alpha, "color": BLUE, "zorder": 2}
        options |= {"linewidth": 0.8 if given else 0} | defaults
        if given.keys() & {"c", "facecolor"}:
            del options["color"]
            options.pop("facecolor", None)
        with users_style():
            ax.scatter(x, y, **{"rasterized": len(x) > 5000, **options, **given})

    def means(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        """Draw points that each pool many rows, and so stay bold however large the sample is."""
        self.scatter(ax, x, y, **{"s": 24, "alpha": 0.9, "zorder": 3.5} | defaults)

    def smooth(self, ax: Axes, x: Vector, y: Vector, weights: Vector | None = None) -> None:
        """Draw a lowess curve through the randomly drawn rows, on the scale of the x axis.

        With `weights`, the curve is a local mean that does not discount outliers.
        """
        known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        rows = known[self.is_sampled[known]]
        if self.is_dense and len(rows) > THINNED_ROWS:
            rows = np.random.default_rng(0).choice(rows, THINNED_ROWS, replace=False)
        if len(rows) < len(known):  # a sample would stop short of both ends
            rows = np.union1d(rows, known[[x[known].argmin(), x[known].argmax()]])
        own_weights = None if weights is None else weights[rows]
        places, heights = lowess(to_axis_scale(ax.xaxis, x[rows]), y[rows], own_weights)
        ax.plot(from_axis_scale(ax.xaxis, places), heights, c=VERMILION, linewidth=1.6, zorder=3)

    def approximations(self, smooths: bool = True, in_groups: bool = False) -> str:
        """The sentences by which a caption admits to sampling or shading, or "" if there is none.

        `smooths` says that the plot has smooth curves, and `in_groups` that it colours the points
        by group.
        """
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
    """Turn Matplotlib's errors into a `LeastwiseError` that blames the style options.

    Only Matplotlib can judge the values of those options, and it does so while drawing.
    """
    try:
        yield
    except (AttributeError, TypeError, ValueError) as error:
        raise LeastwiseError(
            f"The style options are passed to Matplotlib, which says: {error}"
        ) from error


def jitter(codes: Vector, width: float = 0.18, seed: int = 0) -> Vector:
    """The codes of levels, each moved at random by up to `width`, the same way on every run."""
    return codes + np.random.default_rng(seed).uniform(-width, width, len(codes))


def _shade(ax: Axes, x: Vector, y: Vector, counted: Mask, colour: Any) -> Mask:
    """Shade the crowded cells of a grid, and return a mask of the points outside those cells.

    Only the `counted` points add to the density, so that the extremes do not distort a sample's.
    """
    column, x_edges = _binned(to_axis_scale(ax.xaxis, x))
    row, y_edges = _binned(to_axis_scale(ax.yaxis, y))
    cells = row * _BINS + column
    counts = np.bincount(cells[counted], minlength=_BINS**2)
    crowded = np.ma.masked_less_equal(counts, _SPARSE).reshape(_BINS, _BINS)
    norm = LogNorm(_SPARSE, max(counts.max(), 2 * _SPARSE))
    rgb = np.array(to_rgb(colour))
    shades = LinearSegmentedColormap.from_list("density", [0.73 + 0.27 * rgb, rgb, 0.32 * rgb])
    edges = from_axis_scale(ax.xaxis, x_edges), from_axis_scale(ax.yaxis, y_edges)
    ax.pcolormesh(*edges, crowded, cmap=shades, norm=norm, rasterized=True, zorder=1)
    ax.use_sticky_edges = False
    return np.asarray(counts[cells] <= _SPARSE)


def _binned(values: Vector) -> tuple[Indices, Vector]:
    """The bin of each value among bins of equal width, and the edges of the bins."""
    edges = even_edges(values, _BINS)
    bins = ((values - edges[0]) / (edges[1] - edges[0])).astype(np.intp)
    return np.minimum(bins, _BINS - 1), edges
