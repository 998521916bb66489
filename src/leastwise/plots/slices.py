"""A model seen along one predictor: a line for each group, and the rows adjusted to match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.inverse import inverse_of
from leastwise.effects.grid import ReferenceGrid
from leastwise.effects.overlap import MOST, evenly_spaced, has_rows_like
from leastwise.effects.prediction import Predictions
from leastwise.effects.predictors import (
    Predictor,
    grid_at,
    named_predictor,
    predictors_of,
    random_slope_predictors,
    response_of,
)
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.plots.adjusting import moved, within_range
from leastwise.plots.groupings import Grouping, groupings_of
from leastwise.plots.line_values import nearest_lines, values_with_lines
from leastwise.plots.looks import MOST_GROUPS
from leastwise.plots.outcomes import counts_events, event_name, is_generalized
from leastwise.plots.partial import instrument_caution
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, listing, plural

_GRID_POINTS = 200  # a line is evaluated at this many evenly spaced values, to look smooth
_FEW_TRIALS = 20  # the proportions of rows with fewer trials are too coarse to show one by one


@dataclass(frozen=True)
class Points:
    """The height at which each row is drawn, and whether it was adjusted or is the raw response."""

    values: Vector  # in the response's own units, with NaN for a row that is not shown
    is_adjusted: bool


class Slice:
    """The fit as a function of one predictor, with the others held at typical values.

    Attributes:
        x: The predictor on the x axis. By default it is the first numeric one.
        by: The predictor that has a line for each of its values, or for those in `at`. If the only
            other predictor is a factor with few levels, it is the default.
        held: The other predictors, which are held at their means or commonest levels.
        groups: The value of `by` on each line. A method's `line` is an index into these.
        line_of_row: The line to which each row belongs, or -1 for none.
        groupings: The groupings that have random effects. The lines are the population's.
        inverse: The function that undoes the formula's transformation of the response, if any.
        shows_rates: Whether the rows are pooled in bins, as they must be if each is 0 or 1.
    """

    def __init__(
        self,
        sample: Sample,
        covariance: Covariance,
        x: str | None,
        by: str | None,
        at: Sequence[Any] | None,
        two_values_as_levels: bool = False,
    ) -> None:
        """With `two_values_as_levels`, a 0/1 column is drawn and held as a factor would be."""
        self.sample = sample
        self.covariance = covariance
        self.predictors = _predictors(sample)
        if two_values_as_levels:
            self.predictors = [p.with_two_values_as_levels() for p in self.predictors]
        if not self.predictors:
            raise LeastwiseError("The model has no predictor to plot against.")
        self.by = None if by is None else named_predictor(self.predictors, by, sample, "by")
        taken = [*sample.fit.design.absorbed_columns, self.by and self.by.name]
        if is_generalized(sample.fit):  # an exposure is seldom what the reader wants to see
            in_terms = sample.fit.design.recipe.columns_of(sample.fit.design.formula.predictors)
            taken += [p.name for p in self.predictors if p.name not in in_terms]
        free = [p for p in self.predictors if p.name not in taken] or self.predictors
        first_numeric = min(free, key=lambda p: bool(p.levels))
        self.x = first_numeric if x is None else named_predictor(self.predictors, x, sample, "x")
        if self.x is self.by:
            raise LeastwiseError("x and by must be different predictors.")
        sample.fit.design.require_not_absorbed(p.name for p in (self.x, self.by) if p)
        others = [p for p in self.predictors if p is not self.x]
        if (
            by is None
            and len(others) == 1
            and others[0].name not in taken
            and 0 < len(others[0].levels) <= MOST_GROUPS
        ):
            self.by = others[0]
        self.held = [p for p in others if p is not self.by]
        self.groups = values_with_lines(self.by, at)
        self.line_of_row = self._lines_of_rows()
        self.groupings = groupings_of(sample)
        # A family describes the response as it was fitted, and its mean cannot be transformed back.
        self.inverse = None if is_generalized(sample.fit) else inverse_of(sample.fit.design.recipe)
        self.response = response_of(sample, self.inverse.column if self.inverse else None)
        # Not every transformation can be undone: y^2 loses the sign of y.
        as_fitted = response_of(sample, None)
        if self.inverse and not np.allclose(self.inverse(as_fitted.values), self.response.values):
            self.inverse = None
            self.response = as_fitted
        self.shows_rates = False
        if counts_events(sample):
            self.response = replace(self.response, name=f"Chance of {event_name(sample)}")
            self.shows_rates = bool(np.median(sample.fit.trials(sample.matrix)) < _FEW_TRIALS)
        self.points = self._points()

    @property
    def has_bands(self) -> bool:
        """Whether the height of a line has a standard error.

        With absorbed effects, the height depends on their mean, which has no standard error if the
        effects are nested in the clusters.
        """
        fit = self.sample.fit
        if fit.effects.hold_intercept:
            return not np.isnan(self.covariance.std_errors(np.eye(1, fit.rank))[0])
        return fit.has(Has.TESTS)

    @property
    def is_by_logged(self) -> bool:
        """Whether a row's nearest line is judged by the logarithm of `by`."""
        by = self.by
        return bool(by and by.is_logged and np.nanmin(by.values) > 0 and min(self.groups) > 0)

    @property
    def is_among_rows(self) -> bool:
        """Whether the data has rows like most settings on the lines, or like every level of x."""
        if not self.held:
            return True
        rows = np.flatnonzero((self.line_of_row >= 0) & ~np.isnan(self.x.values))
        if self.x.levels:
            rows = rows[np.unique(self.x.values[rows], return_index=True)[1]]
        rows = evenly_spaced(rows)
        settings = {p.name: np.full(len(rows), p.typical()) for p in self.held}
        settings[self.x.name] = self.x.values[rows]
        if self.by:
            settings[self.by.name] = np.take(self.groups, self.line_of_row[rows])
        # Any exposure suits any row, so a column that only an offset reads is not judged.
        design = self.sample.fit.design
        in_terms = design.recipe.columns_of(design.formula.predictors)
        every = [p for p in self.predictors if p.name in in_terms]
        points = np.array([settings[p.name] for p in every])
        found = has_rows_like([p.values for p in every], [bool(p.levels) for p in every], points)
        return bool(found.all() if self.x.levels else found.mean() >= MOST)

    def means_at(self, x: Vector, lines: Indices) -> Vector:
        """The fitted mean at each value of x, on its own one of the `lines`."""
        cells = self._cells(x, np.take(self.groups, lines))
        linear = cells.predictions(with_coordinates=False).values
        fit = self.sample.fit
        return np.asarray(within_range(fit, fit.link.mean(linear)[None])[0])

    def span(self, line: int) -> Vector:
        """The values of x at which to draw a line. A level's line spans only that level's data."""
        if self.x.levels:
            return np.arange(len(self.x.levels), dtype=float)
        is_level = self.by and self.by.levels
        values = self.x.values[self.line_of_row == line] if is_level else self.x.values
        low, high = np.nanmin(values), np.nanmax(values)
        # Geometric steps keep the line smooth on a log axis too.
        closer_when_small = np.geomspace(low, high, _GRID_POINTS) if low > 0 else np.empty(0)
        return np.union1d(np.linspace(low, high, _GRID_POINTS), closer_when_small)

    def curve(
        self, fit: Fit, x: Vector, line: int, band: str | None = None, level: float = 0.95
    ) -> Matrix:
        """The fitted values along a line, and the limits of any `band`, in the response's units.

        The result has a row for each of those. `fit` may be another fit of the same model, such as
        one that omits some rows.
        """
        cells = self._cells(x, np.full(len(x), self.groups[line]))
        weights = self._weights(cells) if band == "prediction" and fit.is_weighted else None
        predictions = Predictions(self.covariance, band, level)
        found = replace(cells, model=cells.model.with_fit(fit)).predictions(bool(band))
        return self._in_own_units(within_range(fit, predictions.at(found, weights)))

    def curve_of_group(
        self, x: Vector, line: int, row: int, groupings: Sequence[Grouping]
    ) -> Vector:
        """The fitted values along a line, with the effects that one row has in the `groupings`."""
        lines, rows = np.full(len(x), line), np.full(len(x), row)
        effects = self._random_effects(x, lines, rows, groupings)
        return self._in_own_units(self.means_at(x, lines) + effects)

    def adjustment(self) -> str:
        """The sentences that say what is held fixed, and whether the points were adjusted to it."""
        fixed = listing([f"{p.name} = {p.describe(p.typical())}" for p in self.held], most=6)
        marks = "Rates" if self.shows_rates else "Points"
        if not self.points.is_adjusted:
            return f"Held fixed: {fixed}. The points are the raw data." if fixed else ""
        notes = [f"Held fixed: {fixed}."] if fixed else []
        targets = ["these values"] if fixed else []
        if self.sample.fit.effects.hold_intercept:
            targets.append("the mean of the absorbed effects")
        if self.by and self._adjusts_by():
            targets.append(f"the nearest line's {self.by.name}")
        return " ".join([*notes, f"{marks} are adjusted to {' and '.join(targets)}."])

    def notes(self, with_prediction_band: bool) -> list[str]:
        """The caption's other sentences, on what is left out and how to read the lines."""
        notes = []
        fit = self.sample.fit
        is_on_a_line = self.line_of_row >= 0
        if self.by and not is_on_a_line.all():
            notes.append(f"Rows with other values of {self.by.name} are left out.")
        lost = int((is_on_a_line & np.isnan(self.points.values)).sum())
        if lost and not self.shows_rates:
            notes.append(f"Left out, with no adjusted value: {plural(lost, 'row')}.")
        if fit.infinite_columns and self._has_gaps():
            notes.append("No fit is drawn where its estimate is infinite, because of separation.")
        elif self._lacks_a_line():
            notes.append(
                "No line is drawn where other effects hide its height. See slopes() instead."
            )
        elif fit.has(Has.TESTS) and not self.has_bands:
            notes.append("There is no band: effects nested in the clusters hide its height.")
        notes += self.general_notes()
        if with_prediction_band and fit.is_weighted and not self._sets_weights():
            weight = in_prose(self._typical_weight())
            notes.append(f"The prediction band is for a row of average variance (weight {weight}).")
        return notes + self.covariance.notes

    def general_notes(self) -> list[str]:
        """Those of the `notes` that hold for every slice of the fit."""
        fit = self.sample.fit
        notes = instrument_caution(fit)
        if fit.effects.hold_intercept:
            notes.append(
                "The slope rests only on variation within the effects, so judge its strength "
                "by plot_partial()."
            )
        if self.inverse and self.inverse.steps:
            notes.append("Transformed back, the fit is a median.")
        return notes

    def _has_gaps(self) -> bool:
        """Whether any part of any line cannot be estimated."""
        lines = range(len(self.groups))
        return any(np.isnan(self.curve(self.sample.fit, self.span(k), k)).any() for k in lines)

    def _lacks_a_line(self) -> bool:
        """Whether some line cannot be estimated at all, as far as 50 values of x show."""
        values = self.x.values[~np.isnan(self.x.values)][:50]
        lines = (self.curve(self.sample.fit, values, line) for line in range(len(self.groups)))
        return any(np.isnan(line).all() for line in lines)

    def _lines_of_rows(self) -> Indices:
        """The line of each row: that of its level, or the nearest one if `by` is numeric.

        A row whose level has no line gets -1.
        """
        if self.by is None:
            return np.zeros(len(self.x.values), np.intp)
        return nearest_lines(self.by.values, self.groups, bool(self.by.levels), self.is_by_logged)

    def _adjusts_by(self) -> bool:
        """Whether `by` is numeric and some rows lie between its lines, and so must be adjusted."""
        by = self.by
        return bool(by and not by.levels and not np.isin(by.values, self.groups).all())

    def _points(self) -> Points:
        """The rows' heights, adjusted if need be to the values at which the lines are drawn.

        An adjusted row keeps its residual, and so lies as far from its line as from its own fitted
        value. Under a family, that distance is a ratio or an odds ratio. A row also keeps its
        random effects, so that it lies about the line of its own group.
        """
        rows = (self.line_of_row >= 0) & ~np.isnan(self.x.values)
        raw = Points(np.where(rows, self.response.values, np.nan), is_adjusted=False)
        fit = self.sample.fit
        is_moved = self.held or self._adjusts_by() or fit.effects.hold_intercept
        if not (is_moved and (fit.family or fit.has(Has.ADDITIVE_ERRORS))):
            return raw
        x, lines = self.x.values[rows], self.line_of_row[rows]
        on_line = self.means_at(x, lines)
        if self.groupings:
            on_line = on_line + self._random_effects(x, lines, np.flatnonzero(rows), self.groupings)
        values = np.full(len(rows), np.nan)
        if fit.family and is_generalized(fit):
            values[rows] = moved(fit.family, raw.values[rows], self.sample.values[rows], on_line)
        else:
            values[rows] = self._in_own_units(on_line + self.sample.residuals[rows])
        values[np.isinf(values)] = np.nan
        # With aliased columns, the fit may say nothing about the values held.
        return raw if np.isnan(values).all() else Points(values, is_adjusted=True)

    def _random_effects(
        self, x: Vector, lines: Indices, rows: Indices, groupings: Sequence[Grouping]
    ) -> Vector:
        """What the random effects of some `rows` would add at these values of x, on the `lines`."""
        cells = self._cells(x, np.take(self.groups, lines))
        chunk = cells.design.in_fitted_units(Chunk(cells.columns, cells.size))
        return np.asarray(sum(each.effects.part(chunk, each.codes[rows]) for each in groupings))

    def _cells(self, x: Vector, by: Vector) -> ReferenceGrid:
        """A grid of rows with these values of x and `by`, and typical values of the rest."""
        settings = {self.x.name: x} | ({self.by.name: by} if self.by else {})
        return grid_at(self.sample, self.predictors, settings, len(x))

    def _in_own_units(self, values: Matrix) -> Matrix:
        return self.inverse(values) if self.inverse else values

    def _sets_weights(self) -> bool:
        """Whether a row's place in the plot decides its weight, as with weights of 1 / x."""
        recipe = self.sample.fit.design.recipe
        used = set(recipe.columns_of([recipe.weights] if recipe.weights else []))
        return bool(used) and used <= {p.name for p in (self.x, self.by) if p}

    def _weights(self, cells: ReferenceGrid) -> Vector:
        """The weight of a new row at each cell, which sets the width of a prediction band."""
        recipe = cells.design.recipe
        if recipe.weights and self._sets_weights():
            chunk = Chunk(cells.columns, cells.size)
            weights = evaluate_frozen(recipe.weights, chunk, recipe.learned).numbers()
            return np.where(weights > 0, weights, np.nan)
        return np.full(cells.size, self._typical_weight())

    def _typical_weight(self) -> float:
        """The harmonic mean of the weights, which is the weight of a row of average variance."""
        weights = self.sample.matrix.weights
        assert weights is not None
        return float(1 / np.average(1 / weights, weights=self.sample.stands_for))


def _predictors(sample: Sample) -> list[Predictor]:
    """The predictors and offsets, whose typical values are those of rows with a finite estimate."""
    stands_for = np.where(np.isinf(sample.linear), 0, sample.stands_for)
    every = [*predictors_of(sample, with_offsets=True), *random_slope_predictors(sample)]
    return [replace(p, stands_for=stands_for) for p in every]
