"""Coefficients and errors of prediction, as a penalty falls."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.estimators.penalized.penalty import ErrorCurve
from leastwise.plots.canvas import AxesArgument, drawing, name_axes
from leastwise.plots.legends import add_legend, entries
from leastwise.plots.looks import BLUE, GUIDE, PALETTE, VERMILION
from leastwise.plots.marks import users_style
from leastwise.plots.rulers import Ruler
from leastwise.plots.style_options import Options
from leastwise.support.arrays import Matrix, Vector

_NAMED = len(PALETTE) - 1  # this many paths get a colour and a name; the last colour is a grey


def plot_path(
    penalties: Vector,
    slopes: Matrix,
    names: Sequence[str],
    chosen: float,
    method: str,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    """Plot each standardized slope against the penalty.

    `slopes` has a row for each penalty and a column for each name. `chosen` is the fit's own
    penalty, and `method` names the estimator in the title.
    """
    options = Options.of(style, ["line"])
    # The largest slopes at the chosen penalty are named. Ties, such as slopes that are still 0
    # there, are broken by their total size along the path.
    sizes = np.abs(slopes)
    ranked = np.lexsort([-sizes.sum(axis=0), -sizes[np.abs(penalties - chosen).argmin()]])
    ranked = ranked[: np.count_nonzero(sizes.sum(axis=0))]
    with drawing(1, ax, options, size=(5.6, 3.7)) as sheet:
        (axes,) = sheet.axes
        axes.plot(penalties, slopes[:, ranked[_NAMED:]], color="#BBBBBB", linewidth=0.8)
        labels = entries([names[j] for j in ranked[:_NAMED]])
        for j, label, colour in zip(ranked, labels, PALETTE, strict=False):
            look: dict[str, Any] = {"color": colour, "label": label, **options.style}
            with users_style():
                axes.plot(penalties, slopes[:, j], **look)
        axes.axhline(0, **GUIDE)
        if chosen:
            axes.axvline(chosen, linestyle="--", label=f"λ = {chosen:.3g}", **GUIDE)
        _finish(axes, "Slope per standard deviation", f"{method} Path", beside=sheet.is_ours)
        if len(ranked) > _NAMED:
            sheet.caption(["The other columns are grey."])
    return sheet.figure


def plot_error(curve: ErrorCurve, ax: AxesArgument, style: Mapping[str, Any]) -> Figure:
    """Plot the cross-validated error against the penalty, and mark the choice of each rule."""
    options = Options.of(style, ["line"])
    penalties, mse = curve.penalties, curve.mse
    with drawing(1, ax, options) as sheet:
        (axes,) = sheet.axes
        with users_style():
            (line,) = axes.plot(penalties, mse, **{"color": BLUE, **options.style})
        low, high = mse - curve.std_error, mse + curve.std_error
        axes.fill_between(penalties, low, high, fc=line.get_color(), alpha=0.15)
        for rule, name, dash in (("min", "Least error", "--"), ("1se", "Within one SE", ":")):
            label = f"{name}: λ = {curve.chosen(rule):.3g}"
            axes.axvline(curve.chosen(rule), color=VERMILION, lw=1.2, ls=dash, label=label)
        _finish(axes, "Mean squared error", "Error of Prediction")
        sheet.caption([f"From {curve.description}. The band is one standard error (SE) each way."])
    return sheet.figure


def _finish(axes: Axes, ylabel: str, title: str, beside: bool = False) -> None:
    Ruler("x", is_log=True).lay(axes)
    with rc_context({"legend.framealpha": 1}):  # the marks for λ may run under it
        add_legend(axes, beside=beside)
    name_axes(axes, "Penalty λ", ylabel, title)
