"""Matplotlib's constrained layout, run once and not at each drawing, on a figure that may grow."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox

from leastwise.support.arrays import Vector

_PAD = 0.07  # the space left around the labels of each panel, in inches
_TITLE_HEIGHT = 0.22  # in inches
_LEAST_SHARE = 0.6  # the panels keep this share of the width and the height that were planned
_MATRIX_GAP = 0.08  # the gap between the panels of a matrix, as a share of their size


def lay_out(figure: Figure, axes: Sequence[Axes], may_grow: bool = True) -> None:
    """Set the margins so that every label fits.

    If that leaves the panels squashed, or shorter than their own labels, the figure is enlarged.
    """
    # A line is left free above a plot with no title, for one that the user may add.
    lacks_title = may_grow and not (figure.get_suptitle() or axes[0].get_title())
    top = 1 - _TITLE_HEIGHT / figure.get_figheight() if lacks_title else 1
    engine = ConstrainedLayoutEngine(w_pad=_PAD, h_pad=_PAD, rect=(0, 0, 1, top))
    engine.execute(figure)
    grid = axes[0].get_gridspec()
    assert grid is not None
    counts = np.array([grid.ncols, grid.nrows])
    planned = _LEAST_SHARE * np.array(figure.bbox.size) / counts
    needed = np.max([planned, *map(_label_lengths, axes)], axis=0)
    lacking = np.maximum(needed - axes[0].bbox.size, 0)
    size = figure.bbox.size + lacking * counts
    for text in figure.texts:  # a title and a caption
        size[0] = max(size[0], text.get_window_extent().width + 2 * _PAD * figure.dpi)
    if may_grow and (size > figure.bbox.size).any():
        figure.set_size_inches(*size / figure.dpi)
        engine.execute(figure)


def lay_out_matrix(figure: Figure, axes: Sequence[Axes]) -> None:
    """Set the outer margins of a matrix of panels, and leave equal gaps between them."""
    for ax in axes:  # only the outer panels have labels, and measuring the others takes long
        ax.set_in_layout(ax.xaxis.get_visible() or ax.yaxis.get_visible())
    ConstrainedLayoutEngine(w_pad=_PAD, h_pad=_PAD).execute(figure)
    outline = Bbox.union([ax.get_position() for ax in axes if ax.get_in_layout()])
    for ax in axes:
        ax.set_in_layout(True)
    # The top left panel has no labels and was not moved, so the top comes from a title, if any.
    titles = [text for text in figure.texts if text.get_text() == figure.get_suptitle()]
    ceiling = titles[0].get_window_extent().y0 if titles else figure.bbox.height
    top = (ceiling - 2 * _PAD * figure.dpi) / figure.bbox.height
    figure.subplots_adjust(outline.x0, outline.y0, outline.x1, top, _MATRIX_GAP, _MATRIX_GAP)


def give_up_height(ax: Axes, pixels: float) -> None:
    """Raise the bottom of a panel to make room under it, as a colour bar would."""
    box = ax.get_position()
    share = min(pixels / ax.bbox.height, 0.5)
    ax.set_position((box.x0, box.y0 + share * box.height, box.width, (1 - share) * box.height))
    ax.set_in_layout(True)  # `set_position` would hide the panel from a later `tight_layout`


def _label_lengths(ax: Axes) -> Vector:
    """The least width and height, in pixels, at which a panel's labels and legend fit along it.

    A label may reach a little past the ends of its panel, into the margins.
    """
    width = max(text.get_window_extent().width for text in (ax.title, ax.xaxis.label))
    height = ax.yaxis.label.get_window_extent().height
    if legend := ax.get_legend():
        height = max(height, legend.get_window_extent().height)
    return np.asarray(np.subtract([width, height], 2 * _PAD * ax.figure.dpi))
