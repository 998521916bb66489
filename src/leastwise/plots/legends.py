"""Legends that keep off the data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.legend import Legend
from matplotlib.patches import Rectangle

from leastwise.plots.looks import short, short_and_distinct
from leastwise.support.arrays import Mask, Matrix, Vector

_ROWS_INSIDE = 4  # a legend inside the axes gains columns rather than have more rows than this
_SLACK = 1.15  # a box is taken to be this much larger, because the axes may yet shrink
_GAP = 0.04  # the space kept between a box and the data, as a share of the axes


def add_legend(ax: Axes, title: str | None = None, *, beside: bool = False) -> None:
    """Add a legend in the upper left corner, or `beside` the axes on their right."""
    count = len(ax.get_legend_handles_labels()[1])
    place: dict[str, Any] = (
        {"bbox_to_anchor": (1, 1)} if beside else {"ncols": math.ceil(count / _ROWS_INSIDE)}
    )
    heading = title and short(title, 24)
    ax.legend(title=heading, loc="upper left", fontsize="small", edgecolor="#DDDDDD", **place)


def entries(labels: Sequence[str]) -> list[str]:
    """Some labels made fit for one legend.

    Matplotlib hides a label that starts with an underscore, so a zero-width space is put first.
    """
    return ["\u200b" + x if x.startswith("_") else x for x in short_and_distinct(labels, 24)]


def keep_clear(ax: Axes, legend: Legend, may_grow: bool) -> None:
    """Move a legend that is inside the axes to the emptier upper corner.

    If `may_grow` is true, the top of the y axis is then raised until that corner is empty.
    """
    if legend.get_bbox_to_anchor() is not ax.bbox:
        return
    width, height = _size(ax, legend)
    x, y = _marks(ax)
    corners: dict[Any, Mask] = {"upper left": x < width, "upper right": x > 1 - width}
    tops = {name: np.max(y[under & (y <= 1)], initial=0) for name, under in corners.items()}
    corner = min(tops, key=tops.__getitem__)
    legend.set_loc(corner)
    if may_grow and (growth := tops[corner] / max(1 - height, 0.5)) > 1:
        ax.set_ylim(top=_height_at(ax, growth))


def _size(ax: Axes, box: Legend) -> Vector:
    """The width and height to keep free for a box, as shares of the axes."""
    return np.asarray(_SLACK * np.array(box.get_window_extent().size) / ax.bbox.size + _GAP)


def _height_at(ax: Axes, share: float) -> float:
    """The value of y that lies this share of the way up the axes."""
    return float((ax.transAxes - ax.transData).transform((0, share))[1])


def _marks(ax: Axes) -> Matrix:
    """The x and y at which something is drawn, as shares of the axes."""
    ax.get_ylim()  # settles any automatic limits
    places: list[Any] = [np.empty((0, 2))]
    places += [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    places += [bar.get_bbox().corners() for bar in ax.patches if isinstance(bar, Rectangle)]
    for collection in ax.collections:
        if isinstance(collection, QuadMesh):
            is_shaded = ~np.ma.getmaskarray(np.ma.asarray(collection.get_array()))
            places.append(np.asarray(collection.get_coordinates())[1:, 1:][is_shaded])
        elif isinstance(collection, PathCollection):
            places.append(collection.get_offsets())
        else:
            places += [path.vertices for path in collection.get_paths()]
    shares = (ax.transData - ax.transAxes).transform(np.asarray(np.vstack(places)))
    return shares[(shares[:, 0] >= 0) & (shares[:, 0] <= 1)].T
