"""Row labels that keep clear of one another and of the edges, at any size of figure."""

import itertools

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.path import Path
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from leastwise.plots.looks import GREY, short
from leastwise.support.arrays import Indices, Labels, Matrix, Vector

# A label is tried in each of these directions from its point, at each of the gaps.
_SIDES = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
_GAPS = [4.5, 13, 24, 36]  # in points
_POINTS_AVOIDED = 2_000  # for speed, labels keep clear of only about this many of the points


def most_extreme(sizes: Vector, count: int = 3) -> Indices:
    """The positions of the `count` largest sizes, largest first, less any that is not finite."""
    order = np.argsort(-sizes, kind="stable")[:count]
    return order[np.isfinite(sizes[order])]


def label_points(ax: Axes, x: Vector, y: Vector, labels: Labels, rows: Indices) -> None:
    """Label the points of `rows`. The labels' places are chosen each time the figure is drawn."""
    leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 2}
    texts = [
        ax.annotate(
            short(labels[row], 28),
            (x[row], y[row]),
            (0, 0),
            textcoords="offset points",
            fontsize="small",
            ha="center",
            va="center",
            arrowprops=leader,
            bbox={"pad": 0, "facecolor": "white", "alpha": 0.6, "linewidth": 0},
            in_layout=False,
            zorder=5,
        )
        for row in rows
        if np.isfinite(x[row]) and np.isfinite(y[row])
    ]
    others = np.append(rows, np.arange(0, len(x), 1 + len(x) // _POINTS_AVOIDED))
    ax.add_artist(_Placer(ax, texts, np.column_stack([x[others], y[others]])))


class _Placer(Artist):
    """An artist that draws nothing, but moves the labels to their best places.

    It is drawn before the labels and after the layout is final, when sizes in pixels are known.
    """

    def __init__(self, ax: Axes, texts: list[Annotation], points: Matrix) -> None:
        super().__init__()
        self.ax, self.texts, self.points = ax, texts, points
        self.set(zorder=0, in_layout=False)

    def draw(self, renderer: RendererBase) -> None:
        """Move each label in turn to its place of least cost.

        A place costs more for what the label would cover, for the lines and labels that it or its
        leader would cross, and for its distance from the point.
        """
        pixels_per_point = self.ax.figure.dpi / 72
        points = self.ax.transData.transform(self.points)
        legend = self.ax.get_legend()
        taken = [legend.get_window_extent(renderer)] if legend else []
        lines = [line.get_transform().transform_path(line.get_path()) for line in self.ax.lines]
        for text in self.texts:
            anchor = self.ax.transData.transform(text.xy)
            width, height, _ = renderer.get_text_width_height_descent(
                text.get_text(), text.get_fontproperties(), False
            )
            half_size = (
                np.array([width, max(height, 8 * pixels_per_point)]) / 2 + 0.5 * pixels_per_point
            )
            options: list[tuple[float, float, Vector, Bbox]] = []
            for gap, side in itertools.product(_GAPS, np.array(_SIDES)):
                # A place costs at least gap / 4, so no place further out could be better.
                if any(option[0] <= gap / 4 for option in options):
                    break
                offset = side * (half_size + gap * pixels_per_point / np.hypot(*side))
                box = Bbox([anchor + offset - half_size, anchor + offset + half_size])
                leader = Path([anchor, anchor + offset])
                crossings = sum(line.intersects_bbox(box, filled=False) for line in lines)
                crossings += 5 * sum(leader.intersects_bbox(other, filled=False) for other in taken)
                cost = self._cost(box, taken, points) + 2.5 * crossings + gap / 4
                options.append((cost, gap, offset, box))
            _, gap, offset, box = min(options, key=lambda option: option[0])
            text.set_position(tuple(offset / pixels_per_point))
            if text.arrow_patch:
                text.arrow_patch.set_visible(gap > _GAPS[0])
            taken.append(box)
            lines.append(Path([anchor, anchor + offset]))

    def _cost(self, box: Bbox, taken: list[Bbox], points: Matrix) -> float:
        """The cost of a label's box for leaving the panel, overlapping others and hiding points."""
        frame = self.ax.bbox
        is_clipped = not (frame.contains(*box.p0) and frame.contains(*box.p1))
        return (
            1000 * is_clipped
            + 100 * box.count_overlaps(taken)
            + min(2 * box.padded(2).count_contains(points), 12)
        )
