"""The observed rates along a slice, which stand in for rows that are only ever 0 or 1."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.data.sources.columns import numbers_in
from leastwise.data.sources.times import Times
from leastwise.effects.predictors import as_factor
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.plots.adjusting import moved
from leastwise.plots.bins import Bins, inner_edges, row_sizes, sums_in_bins, usual_count
from leastwise.plots.line_values import nearest_lines
from leastwise.plots.slices import Slice
from leastwise.support.arrays import Indices, Matrix, Vector

_MOST_BINS = 20  # on all the lines together
_FEWEST_BINS = 4  # on each line


@dataclass(frozen=True)
class Rates:
    """The share of events in each bin of x, on each line, with its confidence limits."""

    lines: Indices
    x: Vector
    values: Vector
    low: Vector
    high: Vector

    @classmethod
    def of(cls, view: Slice, level: float, is_log: bool, asked: int | None) -> "Rates":
        """Count the events among all the rows, in the number of bins that was `asked` for.

        `is_log` says that x has a log axis, on which the bins are then spaced.
        """
        sample, family = view.sample, view.sample.fit.family
        assert family is not None
        cuts = _Cuts.of(view, is_log, asked)
        bins = Bins.of(sample.over_all_rows(partial(_sums, cuts), np.add))
        lines = bins.numbers // cuts.room
        x = np.rint(bins.places) if view.x.levels else bins.places
        heights = [bins.observed, *bins.rate_limits(sample.fit.scale**2, level)]
        if view.points.is_adjusted:
            target = view.means_at(x, lines)
            # Where the line has no height, as at a level with only one outcome, the rate is raw.
            heights = [
                np.where(np.isnan(target), each, moved(family, each, bins.fitted, target))
                for each in heights
            ]
        return cls(lines, x, *heights)


@dataclass(frozen=True)
class _Column:
    """The way to read a predictor's values from any chunk. It holds no rows, and so can travel."""

    name: str
    levels: tuple[str, ...]

    def values(self, fitted: FittedChunk) -> Vector:
        column = fitted.chunk.columns[self.name]
        if not self.levels:
            return numbers_in(column)
        if isinstance(column, Times):  # its levels may be those of a part, such as the weekday
            for expression, variable in fitted.fit.design.variables.items():
                if expression.names() == [self.name] and tuple(variable.levels) == self.levels:
                    return fitted.matrix.variables[expression.text].astype(float)
        return as_factor(self.name, fitted.chunk, self.levels, np.empty(0)).values


@dataclass(frozen=True)
class _Cuts:
    """The rule that gives each row its line and its bin."""

    x: _Column
    by: _Column | None
    groups: list[float]
    is_by_logged: bool
    edges: list[Vector]  # the boundaries between the bins of each line

    @classmethod
    def of(cls, view: Slice, is_log: bool, asked: int | None) -> "_Cuts":
        x, by, lines = view.x, view.by, len(view.groups)
        if x.levels:
            edges = [np.arange(len(x.levels) - 1) + 0.5] * lines
        else:
            count = asked or max(usual_count(view.sample, _MOST_BINS) // lines, _FEWEST_BINS)
            places, sizes = np.log(x.values) if is_log else x.values, row_sizes(view.sample)
            on_lines = (view.line_of_row == line for line in range(lines))
            edges = [inner_edges(places[rows], sizes[rows], count) for rows in on_lines]
            edges = list(map(np.exp, edges)) if is_log else edges
        second = None if by is None else _Column(by.name, tuple(by.levels))
        return cls(_Column(x.name, tuple(x.levels)), second, view.groups, view.is_by_logged, edges)

    @property
    def room(self) -> int:
        """How many bin numbers each line has to itself."""
        return 1 + max(map(len, self.edges))


def _sums(cuts: _Cuts, fitted: FittedChunk) -> Matrix:
    x = cuts.x.values(fitted)
    lines = np.zeros(len(x), np.intp)
    if by := cuts.by:
        lines = nearest_lines(by.values(fitted), cuts.groups, bool(by.levels), cuts.is_by_logged)
    is_counted = np.zeros(len(x), bool)
    is_counted[fitted.counted] = True
    bins = np.full(len(x), -1)
    for line, edges in enumerate(cuts.edges):
        rows = is_counted & (lines == line) & ~np.isnan(x)
        bins[rows] = line * cuts.room + np.searchsorted(edges, x[rows])
    return sums_in_bins(fitted, x, bins, len(cuts.edges) * cuts.room)
