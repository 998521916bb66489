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
from leastwise.display.numbers import percent
from leastwise.effects.prediction import Predictions
from leastwise.effects.predictors import grid_at, named_predictor, predictors_of
from leastwise.errors import LeastwiseError, listing, require_choice
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import quoted_name
from leastwise.plots import canvas
from leastwise.plots.canvas import BLUE, GREY, MARKERS, PALETTE, VERMILION, AxesArgument
from leastwise.plots.marks import Pen, jitter
from leastwise.sources.columns import numbers_in
from leastwise.sources.times import Times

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
    sample: Sample,
    x: str | None,
    by: str | None,
    at: Sequence[Any] | None,
    interval: str | None,
    level: float,
    ax: AxesArgument,
    style: Mapping[str, Any],
) -> Figure:
    require_choice("interval", interval, ["auto", *_BANDS])
    picture = _Picture(sample, x, by, at, level)
    if interval == "auto":  # with weights, a prediction band depends on the new row's weight
        interval = "confidence" if picture.by or sample.fit.is_weighted else "both"
    figure, (axes,) = canvas.panels(1, ax, size=(5.2, 3.6))
    pen = Pen.of(sample, style)
    picture.draw_data(axes, pen)
    for number in range(len(picture.groups)):
        picture.draw_fit(axes, number, _BANDS[interval])
    # A band that runs off to infinity must not flatten the data.
    span = np.ptp(picture.y) or 1
    low = max(axes.dataLim.y0, picture.y.min() - span / 2)
    high = min(axes.dataLim.y1, picture.y.max() + span / 2)
    axes.set_ylim(low - span / 20, high + span / 20)
    picture.finish(axes, outside=ax is None)
    sentences = [f"{sample.fit.design.formula}"[:150] + "."]
    if picture.by and _BANDS[interval]:
        sentences.append(f"Bands: {percent(level)} {listing(_BANDS[interval])}.")
    canvas.caption(figure, ax, sentences + picture.held(), pen.approximations(smooths=False))
    return figure


class _Picture:
    def __init__(
        self, sample: Sample, x: str | None, by: str | None, at: Sequence[Any] | None, level: float
    ) -> None:
        self.sample, self.level = sample, level
        self.predictors = predictors_of(sample, with_offsets=True)
        if not self.predictors:
            raise LeastwiseError("The model has no predictor to plot against.")
        self.by = None if by is None else named_predictor(self.predictors, by, sample)
        free = [p for p in self.predictors if p is not self.by] or self.predictors
        first_numeric = min(free, key=lambda p: bool(p.levels))
        self.x = first_numeric if x is None else named_predictor(self.predictors, x, sample)
        if self.x is self.by:
            raise LeastwiseError("x and by must be different predictors.")
        others = [p for p in self.predictors if p is not self.x]
        if by is None and len(others) == 1 and 0 < len(others[0].levels) <= MOST_LINES:
            self.by = others[0]
        self.groups = self._groups(at)
        self.inverse = inverse_of(sample.fit.design.recipe)
        response = sample.matrix.response
        assert response is not None
        self.y = numbers_in(sample.chunk.columns[self.inverse.column]) if self.inverse else response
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
            look = {"color": PALETTE[number], "marker": MARKERS[number]}
            pen.scatter(ax, x[rows] + self._dodge(number), self.y[rows], **look)

    def draw_fit(self, ax: Axes, number: int, bands: Sequence[str]) -> None:
        places, colour = self._places(number), PALETTE[number] if self.by else VERMILION
        label = canvas.short(self.by.describe(self.groups[number]), 24) if self.by else "Fit"
        x = places + self._dodge(number)
        look: dict[str, Any] = {"linewidth": 2, "markeredgecolor": "white", "markersize": 8}
        if self.x.levels:
            look |= {"marker": MARKERS[number], "linestyle": "-" if self.by else ""}
        # A leading underscore would hide a level from the legend; the zero-width space prevents it.
        label = "\u200b" * label.startswith("_") + label
        fit = self._predicted(places, number, None)[0]
        ax.plot(x, fit, color=colour, zorder=4, label=label, **look)
        for band in bands:
            _, low, high = self._predicted(places, number, band)
            look = {"color": colour, "label": "" if self.by else f"{percent(self.level)} {band}"}
            if self.x.levels:
                width = 3.5 if band == "confidence" else 1
                ax.vlines(x, low, high, linewidth=width, zorder=3, **look)
            elif band == "confidence":
                ax.fill_between(x, low, high, alpha=0.22, linewidth=0, zorder=2.5, **look)
            else:
                both = [*x, np.nan, *x], [*low, np.nan, *high]
                ax.plot(*both, linestyle="--", linewidth=1, zorder=3, **look)

    def finish(self, ax: Axes, outside: bool) -> None:
        response = self.inverse.column if self.inverse else self.sample.fit.design.formula.response
        canvas.name_axes(ax, self.x.name, response)
        if self.x.levels:
            canvas.name_levels(ax, self.x.levels)
        elif isinstance(self.x.column, Times):
            ticks = np.linspace(np.nanmin(self.x.values), np.nanmax(self.x.values), 4)
            ax.set_xticks(ticks, [self.x.describe(tick).replace(" ", "\n") for tick in ticks])
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        place = beside if outside and self.by else {}
        title = self.by and canvas.short(self.by.name, 24)
        ax.legend(title=title, fontsize="small", edgecolor="none", **place)

    def held(self) -> list[str]:
        others = (p for p in self.predictors if p is not self.x and p is not self.by)
        fixed = [f"{p.name} = {p.describe(p.typical())}" for p in others]
        notes = [f"Held fixed: {listing(fixed, most=6)}."] if fixed else []
        response = self.sample.fit.design.formula.response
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
            given = by.levels if wanted is None else wanted
            labels = [x if isinstance(x, str) else f"{x:g}" for x in given]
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
        if self.by and self.by.levels:
            return np.asarray(self.by.values == self.groups[number])
        return np.ones(len(self.y), bool)

    def _places(self, number: int) -> Vector:
        """Each level's line spans that level's own data."""
        if self.x.levels:
            return np.arange(len(self.x.levels), dtype=float)
        values = self.x.values[self._rows_of(number)]
        low, high = np.nanmin(values), np.nanmax(values)
        closer_when_small = np.geomspace(low, high, _GRID_POINTS) if low > 0 else np.empty(0)
        return np.union1d(np.linspace(low, high, _GRID_POINTS), closer_when_small)

    def _dodge(self, number: int) -> float:
        return 0.5 * ((number + 0.5) / len(self.groups) - 0.5) if self.x.levels else 0.0

    def _predicted(self, places: Vector, number: int, band: str | None) -> Matrix:
        settings = {self.x.name: places}
        if self.by:
            settings[self.by.name] = np.full(len(places), self.groups[number])
        predictions = Predictions(Covariance.classical(self.sample.fit), band, self.level)
        cells = grid_at(self.sample, self.predictors, settings, len(places))
        values = predictions.at(cells.predictions(self.sample.fit))
        return self.inverse(values) if self.inverse else values
