"""The figure that a plot is drawn on, and the finishing that every plot shares."""

import contextlib
import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, ScalarFormatter

from leastwise.plots.fonts import add_fallbacks
from leastwise.plots.layout import give_up_height, lay_out, lay_out_matrix
from leastwise.plots.legends import keep_clear
from leastwise.plots.looks import GREY, short
from leastwise.plots.rulers import Side, shows_dates
from leastwise.plots.style_options import Limits, Options
from leastwise.plots.ticks import RoundTicks, WholeLabels
from leastwise.support.display.escape import as_plot_text
from leastwise.support.errors import LeastwiseError, plural

AxesArgument: TypeAlias = Axes | Sequence[Axes] | np.ndarray[Any, Any] | None

MOST_PANELS = 36  # in a larger grid, the panels would be too small to read
# A title with no height of its own is fitted above the ticks at every drawing, which is slow.
_TITLE: dict[str, Any] = {"fontsize": "medium", "fontweight": "bold", "y": 1.0}


class ShownOnce(Figure):
    """A figure that a notebook shows only once.

    An ordinary new figure is shown when its cell ends, and again if it is the cell's value.
    """

    def _ipython_display_(self) -> None:
        from IPython.display import display
        from matplotlib import pyplot

        from leastwise.plots.notebook import show_earlier_figures

        if "inline" in matplotlib.get_backend():
            show_earlier_figures(self)
            pyplot.close(self)
        image = io.BytesIO()
        self.savefig(image, format="png")
        display({"image/png": image.getvalue(), "text/plain": repr(self)}, raw=True)


class Sheet:
    """A figure and the panels in it that one plot draws on.

    `is_ours` says that the figure was made for this plot. Otherwise the user passed the axes, and
    the rest of their figure must be left alone.
    """

    def __init__(self, figure: Figure, axes: list[Axes], is_ours: bool) -> None:
        self.figure = figure
        self.axes = axes
        self.is_ours = is_ours
        # For each side, these are the panels to which the user's limits and labels apply.
        self.limited: dict[Side, list[Axes]] = {"x": axes, "y": axes}
        self.labelled: dict[Side, list[Axes]] = {"x": axes, "y": axes}
        self.is_matrix = False  # whether the panels share the axes of their rows and columns
        self._earlier_legends = [ax.get_legend() for ax in axes]
        for ax in axes:
            # Ticks are most of the time of drawing, so there are fewer than Matplotlib would give.
            for axis, count in ((ax.xaxis, 5), (ax.yaxis, 6)):
                if isinstance(axis.get_major_locator(), AutoLocator):
                    axis.set_major_locator(RoundTicks(count))
                if type(axis.get_major_formatter()) is ScalarFormatter:
                    axis.set_major_formatter(WholeLabels())

    def caption(self, sentences: Sequence[str], essential: Sequence[str] = ()) -> None:
        """Write the `sentences` and the `essential` ones under a figure of ours.

        In the user's axes only the essential sentences are written, under the last panel.
        Empty sentences are skipped.
        """
        said = [*sentences, *essential] if self.is_ours else essential
        if not (text := " ".join(filter(None, said))):
            return
        if self.is_ours:
            lines = textwrap.wrap(text, int(14.5 * self.figure.get_figwidth()))
            self.figure.supxlabel("\n".join(map(as_plot_text, lines)), size="small", color=GREY)
            return
        last = self.axes[-1]
        lines = textwrap.wrap(text, max(int(17 * last.bbox.width / self.figure.dpi), 24))
        note = last.annotate(
            "\n".join(map(as_plot_text, lines)),
            (0.5, 0),
            (0, -3),
            xycoords=last.xaxis.label,
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize="x-small",
            color=GREY,
            zorder=5,  # the note is drawn after the axis, which places its label as it is drawn
        )
        if not self.figure.get_layout_engine():
            give_up_height(last, note.get_window_extent().height + 4 * self.figure.dpi / 72)

    def finish(self, options: Options) -> None:
        """Apply the user's labels and limits, and then settle the fonts, margins and legends."""
        self._set_axis("x", options.xlabel, options.xlim)
        self._set_axis("y", options.ylabel, options.ylim)
        if options.title is not None:
            self._set_title(options.title)
        in_legends = [text for legend in self.figure.legends for text in legend.findobj(Text)]
        add_fallbacks(self.axes, [*self.figure.texts, *in_legends] if self.is_ours else [])
        if self.is_ours and not self.figure.get_layout_engine():
            (lay_out_matrix if self.is_matrix else lay_out)(self.figure, self.axes)
        _, ceiling = options.ylim or (None, None)
        for ax, earlier in zip(self.axes, self._earlier_legends, strict=True):
            if (legend := ax.get_legend()) and legend is not earlier:
                keep_clear(ax, legend, may_grow=ceiling is None)

    def _set_title(self, title: str) -> None:
        first = self.axes[0]
        if len(self.axes) == 1:
            first.set_title(title, **_TITLE)
        elif self.is_ours:
            self.figure.suptitle(title, fontweight="bold")
        else:  # the caller's figure may hold other plots too
            first.set_title(f"{title}\n{first.get_title()}".strip(), **_TITLE)

    def _set_axis(self, side: Side, label: str | None, limits: Limits | None) -> None:
        """Apply a label and limits to the x or y axes, and refuse limits that do not suit them."""
        if label is not None:
            for ax in self.labelled[side]:
                ax.set(**{f"{side}label": label})
        if limits is None:
            return
        if not self.limited[side]:
            raise LeastwiseError(f"{side}lim needs numbers on an axis, and these show only levels.")
        for ax in self.limited[side]:
            axis = ax.xaxis if side == "x" else ax.yaxis
            if any(isinstance(end, np.datetime64) for end in limits) and not shows_dates(axis):
                raise LeastwiseError(f"{side}lim must hold numbers, as the axis shows no dates.")
            if axis.get_scale() == "log" and any(isinstance(x, float) and x <= 0 for x in limits):
                raise LeastwiseError(
                    f"{side}lim must be positive on a log axis. Or give {side}scale='linear'."
                )
            ax.set(**{f"{side}lim": limits})


@contextlib.contextmanager
def drawing(
    count: int,
    ax: AxesArgument,
    options: Options,
    size: tuple[float, float] = (4.6, 3.7),
    square: float | None = None,
) -> Iterator[Sheet]:
    """Provide a sheet of `count` panels, and apply the `options` once the plot is drawn.

    The panels are the user's `ax`, if that is given. Otherwise they are on a new figure, where
    `size` is the usual width and height of a panel in inches, or `square` is the side of the whole
    figure. If anything fails, a new figure is closed again.
    """
    if ax is not None:
        axes = _given_axes(count, ax)
        sheet = Sheet(axes[0].figure.figure, axes, is_ours=False)
    elif square:
        sheet = _new_sheet(count, math.isqrt(count), square, square)
        sheet.is_matrix = True
    else:
        sheet = _new_grid(count, size)
    try:
        yield sheet
        sheet.finish(options)
    except BaseException:
        if sheet.is_ours:
            from matplotlib import pyplot

            pyplot.close(sheet.figure)
        raise


def _given_axes(count: int, ax: AxesArgument) -> list[Axes]:
    axes = list(np.ravel(np.array(ax, object)))
    if not axes or len(axes) != count or not all(isinstance(each, Axes) for each in axes):
        raise LeastwiseError(
            f"This plot has {plural(count, 'panel')}, so ax must hold as many Matplotlib axes."
        )
    return axes


def _new_grid(count: int, size: tuple[float, float]) -> Sheet:
    """A new figure with up to three panels in a row, or more in a nearly square grid."""
    if not 1 <= count <= MOST_PANELS:
        raise LeastwiseError(
            f"A figure can have from 1 to {MOST_PANELS} panels, and this would have {count}. "
            "Choose the terms to show."
        )
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if count == 1:
        scale = 1.35
    elif columns < 3:
        scale = 1
    else:
        scale = 0.8
    return _new_sheet(count, columns, columns * size[0] * scale, rows * size[1] * scale)


def _new_sheet(count: int, columns: int, width: float, height: float) -> Sheet:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), FigureClass=ShownOnce)
    grid = figure.add_gridspec(math.ceil(count / columns), columns)
    return Sheet(figure, [figure.add_subplot(grid[place]) for place in range(count)], is_ours=True)


def name_axes(ax: Axes, x: object, y: object, title: str = "") -> None:
    """Set a panel's labels and title, shortened to fit, and hide its top and right borders."""
    ax.set_xlabel(short(x, 45))
    ax.set_ylabel(short(y, 36))
    ax.set_title(short(title, 48), loc="center", **_TITLE)
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks(ax: Axes, count: int = 5) -> None:
    """Put about `count` ticks on the x axis, at whole numbers only."""
    ax.xaxis.set_major_locator(RoundTicks(count, is_whole=True))
