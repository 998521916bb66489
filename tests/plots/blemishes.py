"""Finding what a reader would call a blemish in a drawn figure."""

import itertools
from unittest import mock

import numpy as np
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox

LEAST_INCHES = 0.6  # no panel may be narrower or lower than this
LEAST_SHARE = 0.42  # the panels together take this share of the figure's width, and of its height


def blemishes(figure):
    """A sentence for each text that overlaps, is cut off or repeats, and each squashed panel."""
    outlines = _drawn_texts(figure)
    found = []
    for words, outline in outlines:
        if not all(figure.bbox.padded(1).contains(*corner) for corner in outline.vertices):
            found.append(f"{words!r} is cut off")
    boxes = [Bbox([x.vertices.min(axis=0), x.vertices.max(axis=0)]) for _, x in outlines]
    for i, j in itertools.combinations(range(len(outlines)), 2):
        if boxes[i].overlaps(boxes[j]) and outlines[i][1].intersects_path(outlines[j][1]):
            found.append(f"{outlines[i][0]!r} overlaps {outlines[j][0]!r}")
    for legend in filter(None, [*figure.legends, *(ax.get_legend() for ax in figure.axes)]):
        entries = [text.get_text() for text in legend.get_texts()]
        found += [f"{x!r} repeats in a legend" for x in set(entries) if entries.count(x) > 1]
    return found + _squashed_panels(figure)


def _drawn_texts(figure):
    """Draw the figure, and return the words and the outline of each text that was painted."""
    painted = {}
    draw = Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            painted[id(text)] = text.get_text(), _outline(text, renderer)

    with mock.patch.object(Text, "draw", record):
        figure.draw_without_rendering()
    return list(painted.values())


def _outline(text, renderer):
    """The rectangle of a text, turned as the text is, less the blank pixel around its letters."""
    box = Text.get_window_extent(text, renderer)
    size, angle = box.size, text.get_rotation()
    if angle % 90:
        cos, sin = np.abs([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        size = np.linalg.solve([[cos, sin], [sin, cos]], size)
    else:
        angle = 0
    place = Affine2D().translate(-0.5, -0.5).scale(*(size - 2)).rotate_deg(angle)
    return Path.unit_rectangle().transformed(place.translate(*(box.p0 + box.p1) / 2))


def _squashed_panels(figure):
    sizes = np.array([ax.bbox.size for ax in figure.axes])
    rows, columns = figure.axes[0].get_gridspec().get_geometry()
    shares = sizes.min(axis=0) * [columns, rows] / figure.bbox.size
    found = []
    if sizes.min() < LEAST_INCHES * figure.dpi or shares.min() < LEAST_SHARE:
        found.append(f"a panel is squashed to {sizes.min(axis=0).round()} pixels")
    if (sizes.min(axis=0) < 0.95 * sizes.max(axis=0)).any():
        found.append("the panels are uneven")
    return found
