"""Points, densities and smooth curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from leastwise.arrays import Indices, Mask, Vector
from leastwise.errors import LeastwiseError
from leastwise.fitting.sample import Sample
from leastwise.plots.canvas import BLUE, VERMILION
from leastwise.plots.lowess import lowess

DENSE = 20_000  # more points than this are drawn as a density
SMOOTHED_ROWS = 5_000
_BINS = 90
_SPARSE = 2  # a cell with no more points than this shows them as points
_SHADES = LinearSegmentedColormap.from_list("density", ["#BBDAEC", BLUE, "#00243A"])
_LINE_SPELLINGS = {
    "markeredgecolor": "edgecolor",
    "mec": "edgecolor",
    "markerfacecolor": "facecolor",
    "mfc": "facecolor",
}


@dataclass(frozen=True)
class Pen:
    """Draws one point for each of some rows."""

    style: Mapping[str, Any]
    is_sampled: Mask
    is_extreme: Mask
    total: int

    @classmethod
    def of(cls, sample: Sample, style: Mapping[str, Any]) -> "Pen":
        return cls(style, sample.is_sampled, sample.is_extreme, sample.fit.nobs)

    @property
    def is_dense(self) -> bool:
        return len(self.is_sampled) > DENSE

    def points(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        shown = np.isfinite(x) & np.isfinite(y)
        if self.is_dense and shown.any():
            is_apart = _shade(ax, x[shown], y[shown], self.is_sampled[shown])
            shown[shown] = is_apart | self.is_extreme[shown]
        self.scatter(ax, x[shown], y[shown], **defaults)

    def scatter(self, ax: Axes, x: Vector, y: Vector, **defaults: Any) -> None:
        count = len(self.is_sampled)
        size, alpha = (22, 0.8) if count <= 150 else (13, 0.6) if count <= 2000 else (5, 0.45)
        respelled = {_LINE_SPELLINGS.get(key, key): value for key, value in self.style.items()}
        given = normalize_kwargs(respelled, PathCollection)
        for key in {"markersize", "ms"} & given.keys():
            given["s"] = given.pop(key) ** 2
        options: dict[str, Any] = {"s": size, "alpha": alpha, "color": BLUE, "zorder": 2}
        options |= {"linewidth": 0.8 if given else 0} | defaults
        if given.keys() & {"c", "facecolor"}:
            del options["color"]
        try:
            ax.scatter(x, y, rasterized=len(x) > 5000, **options | given)
        except (AttributeError, TypeError, ValueError) as error:
            raise LeastwiseError(
                f"The style options are passed to Matplotlib's scatter, which says: {error}"
            ) from error

    def smooth(self, ax: Axes, x: Vector, y: Vector) -> None:
        rows = np.flatnonzero(self.is_sampled & np.isfinite(x) & np.isfinite(y))
        if self.is_dense and len(rows) > SMOOTHED_ROWS:
            rows = np.random.default_rng(0).choice(rows, SMOOTHED_ROWS, replace=False)
        ax.plot(*lowess(x[rows], y[rows]), color=VERMILION, linewidth=1.6, zorder=3)

    def approximations(self, smooths: bool = True) -> str:
        """What a caption must admit."""
        if not self.is_dense and len(self.is_sampled) == self.total:
            return ""
        if len(self.is_sampled) == self.total:
            text = f"Shading shows the density of all {self.total:,} rows."
        else:
            text = (
                f"Drawn from a random sample of {self.is_sampled.sum():,} of {self.total:,} rows, "
                "plus the most extreme of all."
            )
        if smooths and self.is_dense:
            text += f" Smooth curves use a sample of {SMOOTHED_ROWS:,}."
        return text


def jitter(codes: Vector, width: float = 0.18) -> Vector:
    return codes + np.random.default_rng(0).uniform(-width, width, len(codes))


def _shade(ax: Axes, x: Vector, y: Vector, counted: Mask) -> Mask:
    """Shade the crowded cells, and say which points lie outside them."""
    (column, x_edges), (row, y_edges) = _binned(x), _binned(y)
    cells = row * _BINS + column
    counts = np.bincount(cells[counted], minlength=_BINS**2)
    crowded = np.ma.masked_less_equal(counts, _SPARSE).reshape(_BINS, _BINS)
    norm = LogNorm(_SPARSE, max(counts.max(), 2 * _SPARSE))
    ax.pcolormesh(x_edges, y_edges, crowded, cmap=_SHADES, norm=norm, rasterized=True, zorder=1)
    ax.use_sticky_edges = False
    return np.asarray(counts[cells] <= _SPARSE)


def _binned(values: Vector) -> tuple[Indices, Vector]:
    if np.ptp(values) > 1e-9 * np.abs(values).max():
        edges = np.histogram_bin_edges(values, _BINS)
    else:
        edges = values[0] + np.linspace(-0.5, 0.5, _BINS + 1) * (abs(values[0]) or 1)
    bins = ((values - edges[0]) / (edges[1] - edges[0])).astype(np.intp)
    return np.minimum(bins, _BINS - 1), edges
