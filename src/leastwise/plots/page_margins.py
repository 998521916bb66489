"""Margins for a grid of panels, set once. Matplotlib's own layouts would triple a plot's time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_GAP = 0.09  # the space left around the labels of each panel, in inches


def fit_margins(figure: Figure, axes: Sequence[Axes]) -> None:
    """Set the margins so that every label fits.

    On each side, every panel gets as much room as the panel whose labels reach furthest.
    """
    gap = _GAP * figure.dpi
    width, height = figure.bbox.size
    left, bottom, right, top = np.max([_overhang(ax) for ax in axes], axis=0) + gap
    above = below = 0.0
    for text in figure.texts:  # a title and a caption
        if (box := text.get_window_extent()).y0 > height / 2:
            above = height - box.y0
        else:
            below = box.y1
    grid = axes[0].get_gridspec()
    assert grid is not None
    rows, columns = grid.get_geometry()
    panel_width = width / columns - left - right
    panel_height = (height - above - below) / rows - top - bottom
    if min(panel_width, panel_height) > 0:
        figure.subplots_adjust(
            left=left / width,
            bottom=(bottom + below) / height,
            right=1 - right / width,
            top=1 - (top + above) / height,
            wspace=(left + right) / panel_width,
            hspace=(top + bottom) / panel_height,
        )


def _overhang(ax: Axes) -> list[float]:
    """How many pixels a panel's labels and legend reach past its left, bottom, right and top.

    The length of an axis label or a title along its own side does not count.
    """
    x, y = (axis.get_tightbbox(for_layout_only=True) for axis in (ax.xaxis, ax.yaxis))
    legend = ax.get_legend()
    boxes = [box for box in (ax.bbox, x, y, legend and legend.get_window_extent()) if box]
    ends = np.array([box.extents for box in boxes])
    frame = ax.bbox.extents
    reach = np.append(frame[:2] - ends[:, :2].min(axis=0), ends[:, 2:].max(axis=0) - frame[2:])
    # A line is left free even with no title, for one that the user may add.
    reach[3] = max(reach[3], ax.title.get_window_extent().y1 - frame[3], 2 * _GAP * ax.figure.dpi)
    return list(reach)
