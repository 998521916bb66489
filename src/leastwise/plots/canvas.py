"""Figures, axes and colours."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.display.escape import as_plot_text
from leastwise.errors import LeastwiseError, plural

AxesArgument: TypeAlias = Axes | Sequence[Axes] | np.ndarray[Any, Any] | None

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, VERMILION = PALETTE[:2]
GREY = "#666666"
MARKERS = "os^DvPX*<>"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "zorder": 1.5}
MOST_PANELS = 36


class ShownOnce(Figure):
    """A notebook shows a new figure when its cell ends, and again if it is the cell's value."""

    def _ipython_display_(self) -> None:
        from IPython.display import display
        from matplotlib import pyplot

        if "inline" in matplotlib.get_backend():
            pyplot.close(self)
        image = io.BytesIO()
        self.savefig(image, format="png")
        display({"image/png": image.getvalue(), "text/plain": repr(self)}, raw=True)


def new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=ShownOnce)


def panels(
    count: int, ax: AxesArgument, size: tuple[float, float] = (4.6, 3.7)
) -> tuple[Figure, list[Axes]]:
    """The caller's axes, or a new grid."""
    figure, axes = _new_grid(count, size) if ax is None else _given_axes(count, ax)
    for each in axes:
        if each.get_xscale() == "linear":
            each.locator_params(axis="x", nbins=5)  # with more, numbers of five digits collide
    return figure, axes


def _given_axes(count: int, ax: AxesArgument) -> tuple[Figure, list[Axes]]:
    axes = list(np.ravel(np.array(ax, object)))
    if len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise LeastwiseError(
            f"This plot has {plural(count, 'panel')}, so ax must hold as many Matplotlib axes."
        )
    return axes[0].figure.figure, axes


def _new_grid(count: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    if not 1 <= count <= MOST_PANELS:
        raise LeastwiseError(
            f"A figure can have from 1 to {MOST_PANELS} panels, and this would have {count}. "
            "Choose the terms to show."
        )
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows, scale = math.ceil(count / columns), 1.35 if count == 1 else 1 if columns < 3 else 0.8
    figure = new_figure(columns * size[0] * scale, rows * size[1] * scale)
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def name_axes(ax: Axes, x: object, y: object, title: str = "") -> None:
    ax.set_xlabel(short(x, 45))
    ax.set_ylabel(short(y, 36))
    ax.set_title(short(title, 48), fontsize="medium", fontweight="bold", loc="center")
    ax.spines[["top", "right"]].set_visible(False)


def name_levels(ax: Axes, levels: Sequence[str]) -> None:
    step = math.ceil(len(levels) / 15)
    is_crowded = len(levels) * (1 + max(map(len, levels))) > 36
    texts = [short(level, 16) for level in levels[::step]]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(levels), step), texts, **slant if is_crowded else {})
    ax.set_xlim(-0.6, len(levels) - 0.4)


def caption(
    figure: Figure, ax: AxesArgument, sentences: Sequence[str], essential: str = ""
) -> None:
    """Under a figure of ours. In the caller's axes only the essential is said, in a corner."""
    if ax is None and (text := " ".join(filter(None, [*sentences, essential]))):
        lines = textwrap.wrap(text, int(14.5 * figure.get_figwidth()), max_lines=4)
        figure.supxlabel("\n".join(map(as_plot_text, lines)), fontsize="small", color=GREY)
    elif essential:
        text = "\n".join(map(as_plot_text, textwrap.wrap(essential, 70)))
        last = np.ravel(np.array(ax, object))[-1]
        look = {"ha": "right", "va": "bottom", "fontsize": "x-small", "color": GREY}
        last.annotate(text, (1, 0), xycoords="axes fraction", **look)


def short(text: object, most: int) -> str:
    whole = str(text)
    return as_plot_text(whole if len(whole) <= most else whole[: most - 1] + "…")
