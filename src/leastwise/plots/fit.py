"""The data with the fitted line or curve, in the data's own units."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.arrays import Mask, Matrix, Vector
from leastwise.covariance.covariance import Covariance
from leastwise.design.inverse import inverse_of
from leastwise.diagnostics.cases import Cases
from leastwise.effects.prediction import Predictions
from leastwise.effects.predictors import named_predictor, predict_at, predictors_of
from leastwise.errors import LeastwiseError, listing, require_choice
from leastwise.formula.syntax import quoted_name
from leastwise.plots.canvas import (
    BLUE,
    GREY,
    MARKERS,
    PALETTE,
    VERMILION,
    AxesArgument,
    caption,
    name_axes,
    name_levels,
    panels,
    short,
)
from leastwise.plots.marks import Pen, jitter
from leastwise.sources.columns import Times, numbers_in

MOST_LINES = len(PALETTE)
_GRID_POINTS = 200
_BANDS = {
    None: [],
    "none": [],
    "confidence": ["confidence"],
    "prediction": ["prediction"],
    "both": ["confidence", "prediction"],
}


def plot_fit(
    cases: Cases,
    x: str | None,
    by: str | None,
    at: Sequence[Any] | None,
    interval: str | None,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    require_choice("interval", interval, ["auto", *_BANDS])
    picture = _Picture(cases, x, by, at, level)
    if interval == "auto":  # with weights, a prediction band depends on the new row's weight
        interval = "confidence" if picture.by or cases.estimate.is_weighted else "both"
    figure, (axes,) = panels(1, ax, size=(5.2, 3.6))
    pen = Pen.of(cases, style)
    picture.draw_data(axes, pen)
    for number in range(len(picture.groups)):
        picture.draw_fit(axes, number, _BANDS[interval])
    # A band that runs off to infinity must not flatten the data.
    span = np.ptp(picture.y) or 1
    low, high = (
        max(axes.dataLim.y0, picture.y.min() - span / 2),
        min(axes.dataLim.y1, picture.y.max() + span / 2),
    )
    axes.set_ylim(low - span / 20, high + span / 20)
    picture.finish(axes, outside=ax is None)
    bands = (
        f"Bands: {100 * level:g}% {listing(_BANDS[interval])}."
        if picture.by and _BANDS[interval]
        else ""
    )
    caption(
        figure,
        ax,
        [f"{cases.estimate.design.formula}"[:150] + ".", bands, *picture.held()],
        pen.approximations(smooths=False),
    )
    return figure


class _Picture:
    def __init__(
        self, cases: Cases, x: str | None, by: str | None, at: Sequence[Any] | None, level: float
    ) -> None:
        self.cases, self.level = cases, level
        self.predictors = predictors_of(cases, with_offsets=True)
        if not self.predictors:
            raise LeastwiseError("The model has no predictor to plot against.")
        self.by = None if by is None else named_predictor(self.predictors, by, cases)
        free = [p for p in self.predictors if p is not self.by] or self.predictors
        self.x = (
            min(free, key=lambda p: bool(p.levels))
            if x is None
            else named_predictor(self.predictors, x, cases)
        )
        if self.x is self.by:
            raise LeastwiseError("x and by must be different predictors.")
        others = [p for p in self.predictors if p is not self.x]
        if by is None and len(others) == 1 and 0 < len(others[0].levels) <= MOST_LINES:
            self.by = others[0]
        self.groups = self._groups(at)
        self.inverse = inverse_of(cases.estimate.design.recipe)
        response = cases.rows.rows.response
        assert response is not None
        self.y = numbers_in(cases.chunk.columns[self.inverse.column]) if self.inverse else response
        # Not every transformation can be undone: y^2 loses the sign of y.
        if self.inverse and not np.allclose(self.inverse(response), self.y):
            self.inverse, self.y = None, response

    def draw_data(self, ax: Axes, pen: Pen) -> None:
        x = jitter(self.x.values, 0.18 / len(self.groups)) if self.x.levels else self.x.values
        if not (self.by and self.by.levels) or pen.is_dense:
            pen.points(ax, x, self.y, color=GREY if self.by and not pen.is_dense else BLUE)
            return
        for number in range(len(self.groups)):
            rows = self._rows_of(number)
            pen.scatter(
                ax,
                x[rows] + self._dodge(number),
                self.y[rows],
                color=PALETTE[number],
                marker=MARKERS[number],
            )

    def draw_fit(self, ax: Axes, number: int, bands: Sequence[str]) -> None:
        grid, colour = self._grid(number), PALETTE[number] if self.by else VERMILION
        label = short(self.by.describe(self.groups[number]), 24) if self.by else "Fit"
        fit = self._predicted(grid, number, None)[0]
        x = grid + self._dodge(number)
        marker = MARKERS[number] if self.x.levels else ""
        line = "" if self.x.levels and not self.by else "-"
        # A leading underscore would hide a level from the legend; the zero-width space prevents it.
        ax.plot(
            x,
            fit,
            color=colour,
            linewidth=2,
            marker=marker,
            linestyle=line,
            markeredgecolor="white",
            markersize=8,
            zorder=4,
            label="\u200b" * label.startswith("_") + label,
        )
        for band in bands:
            _, low, high = self._predicted(grid, number, band)
            name = "" if self.by else f"{100 * self.level:g}% {band}"
            if self.x.levels:
                ax.vlines(
                    x,
                    low,
                    high,
                    color=colour,
                    linewidth=3.5 if band == "confidence" else 1,
                    label=name,
                    zorder=3,
                )
            elif band == "confidence":
                ax.fill_between(
                    x, low, high, color=colour, alpha=0.22, linewidth=0, label=name, zorder=2.5
                )
            else:
                ax.plot(
                    [*x, np.nan, *x],
                    [*low, np.nan, *high],
                    color=colour,
                    linestyle="--",
                    linewidth=1,
                    label=name,
                    zorder=3,
                )

    def finish(self, ax: Axes, outside: bool) -> None:
        name_axes(
            ax,
            self.x.name,
            self.inverse.column if self.inverse else self.cases.estimate.design.formula.response,
        )
        if self.x.levels:
            name_levels(ax, self.x.levels)
        elif isinstance(self.x.column, Times):
            ticks = np.linspace(np.nanmin(self.x.values), np.nanmax(self.x.values), 4)
            ax.set_xticks(ticks, [self.x.describe(tick).replace(" ", "\n") for tick in ticks])
        place: dict[str, Any] = (
            {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside and self.by else {}
        )
        ax.legend(
            title=self.by and short(self.by.name, 24), fontsize="small", edgecolor="none", **place
        )

    def held(self) -> list[str]:
        fixed = [
            f"{p.name} = {p.describe(p.typical())}"
            for p in self.predictors
            if p is not self.x and p is not self.by
        ]
        notes = [f"Held fixed: {listing(fixed, most=6)}."] if fixed else []
        response = self.cases.estimate.design.formula.response
        if self.inverse and str(response) != quoted_name(self.inverse.column):
            notes.append("Transformed back, the fit is a median.")
        return notes

    def _groups(self, at: Sequence[Any] | None) -> list[float]:
        by = self.by
        if by is None:
            if at is not None:
                raise LeastwiseError("at gives values of the second predictor, so it needs by.")
            return [np.nan]
        wanted = None if at is None else np.ravel(np.array(at, object)).tolist()
        if by.levels:
            labels = (
                by.levels
                if wanted is None
                else [x if isinstance(x, str) else f"{x:g}" for x in wanted]
            )
            for label in labels:
                require_choice(f"A level of {by.name}", label, by.levels)
            groups = [float(by.levels.index(label)) for label in labels]
        elif wanted is None:
            distinct = np.unique(by.values[~np.isnan(by.values)])
            spread = np.nanquantile(by.values, [0.1, 0.5, 0.9], method="nearest")
            groups = (distinct if len(distinct) <= 4 else np.unique(spread)).tolist()
        elif all(isinstance(value, Real) for value in wanted):
            groups = list(map(float, wanted))
        else:
            raise LeastwiseError(f"{by.name} is numeric, so at must hold numbers.")
        if not 1 <= len(groups) <= MOST_LINES:
            raise LeastwiseError(
                f"{by.name} would need {len(groups)} lines. "
                f"Choose from 1 to {MOST_LINES} values with at=."
            )
        return groups

    def _rows_of(self, number: int) -> Mask:
        return (
            self.by.values == self.groups[number]
            if self.by and self.by.levels
            else np.ones(len(self.y), bool)
        )

    def _grid(self, number: int) -> Vector:
        """Each level's line spans that level's own data."""
        if self.x.levels:
            return np.arange(len(self.x.levels), dtype=float)
        values = self.x.values[self._rows_of(number)]
        low, high = np.nanmin(values), np.nanmax(values)
        closer_when_small = np.geomspace(low, high, _GRID_POINTS) if low > 0 else np.empty(0)
        return np.union1d(np.linspace(low, high, _GRID_POINTS), closer_when_small)

    def _dodge(self, number: int) -> float:
        return 0.5 * ((number + 0.5) / len(self.groups) - 0.5) if self.x.levels else 0.0

    def _predicted(self, grid: Vector, number: int, band: str | None) -> Matrix:
        settings = {self.x.name: grid} | (
            {self.by.name: np.full(len(grid), self.groups[number])} if self.by else {}
        )
        predictions = Predictions(Covariance.classical(self.cases.estimate), band, self.level)
        values = predict_at(predictions, self.predictors, settings, len(grid))
        return self.inverse(values) if self.inverse else values
