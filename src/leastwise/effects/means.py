"""Adjusted means of a factor's levels, and their differences, as emmeans defines them.

Each is the prediction averaged equally over the levels of the other factors, with numeric columns
at their means (Searle, Speed and Milliken, 1980).
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from leastwise.arrays import Indices, Matrix, Vector
from leastwise.covariance.covariance import Combinations, Covariance
from leastwise.design.coding import Part, Variable
from leastwise.design.evaluate import evaluate
from leastwise.display.layouts import estimates_layout
from leastwise.display.numbers import in_prose
from leastwise.display.table import Table
from leastwise.effects.tukey import range_p_value, range_quantile
from leastwise.errors import LeastwiseError, listing, require_probability
from leastwise.fitting.estimate import Estimate
from leastwise.formula.syntax import Expression, Name
from leastwise.inference.coefficients import limits, t_tests
from leastwise.sources.chunk import Chunk

MOST_ROWS = 50_000
_HEADINGS = {
    "std_error": "SE",
    "conf_low": "lower.CL",
    "conf_high": "upper.CL",
    "statistic": "t.ratio",
    "p_value": "p.value",
}


def means_table(covariance: Covariance, name: str, by: str | None, level: float) -> Table:
    grid = _Grid(covariance.estimate, name, by)
    means = Combinations.of(covariance.estimate, grid.multipliers())
    values, errors = means.values + grid.offset(), covariance.standard_errors(means.coordinates)
    return Table(
        grid.labels(grid.factor.levels),
        {"estimate": values, "std_error": errors, "df": np.full(len(values), covariance.df)}
        | limits(values, errors, covariance.df, level),
        headings=_HEADINGS | {"estimate": "emmean"},
        layout=estimates_layout,
        notes=[*grid.notes(values), f"Confidence level used: {level:g}", *covariance.notes],
    )


def pairwise_table(covariance: Covariance, name: str, by: str | None, level: float) -> Table:
    require_probability("level", level)
    grid = _Grid(covariance.estimate, name, by)
    levels = grid.factor.levels
    first, second = np.triu_indices(len(levels), 1)
    if len(first) * len(grid.by.levels if grid.by else "1") > MOST_ROWS:
        raise LeastwiseError(
            f"The {len(levels):,} levels of {name} make more than the limit of {MOST_ROWS:,} pairs."
        )
    cells = grid.multipliers().reshape(-1, len(levels), covariance.estimate.design.width + 1)
    differences = Combinations.of(
        covariance.estimate, np.concatenate(cells[:, first] - cells[:, second])
    )
    columns = t_tests(
        differences.values, covariance.standard_errors(differences.coordinates), covariance.df
    )
    if len(levels) > 2:
        columns["p_value"] = range_p_value(
            np.abs(columns["statistic"]) * 2**0.5, len(levels), covariance.df
        )
    margin = range_quantile(level, len(levels), covariance.df) / 2**0.5 * columns["std_error"]
    columns |= {"conf_low": differences.values - margin, "conf_high": differences.values + margin}
    method = (
        f"P values and {level:.0%} intervals: Tukey's method for a family of {len(levels)} "
        "estimates."
    )
    return Table(
        grid.labels([f"{levels[i]} - {levels[j]}" for i, j in zip(first, second, strict=True)]),
        columns,
        headings=_HEADINGS,
        layout=estimates_layout,
        notes=[*grid.notes(differences.values), method, *covariance.notes],
    )


class _Grid:
    """The cells of one factor, within those of another if there is one."""

    def __init__(self, estimate: Estimate, name: str, by: str | None) -> None:
        self.estimate, self.design = estimate, estimate.design
        self.factor = self.design.factor(name)
        self.by = None if by is None else self.design.factor(by)
        if self.by == self.factor:
            raise LeastwiseError("by must name a second factor.")
        if len(self.factor.levels) * len(self.by.levels if self.by else "1") > MOST_ROWS:
            raise LeastwiseError(
                f"{name} and {by} have more than the limit of {MOST_ROWS:,} cells."
            )
        self._require_separate_columns()

    def labels(self, within: Sequence[str]) -> list[str]:
        if self.by is None:
            return list(within)
        return [
            f"{label} | {self.by.expression} = {group}"
            for group in self.by.levels
            for label in within
        ]

    def multipliers(self) -> Matrix:
        """A row for each cell, over the constant and the terms' columns."""
        count, groups = len(self.factor.levels), len(self.by.levels) if self.by else 1
        codes = {self.factor: np.tile(np.arange(count), groups)}
        if self.by:
            codes[self.by] = np.repeat(np.arange(groups), count)
        rows = np.ones((count * groups, self.design.width + 1))
        for term in self.design.terms:
            by_cell = reduce(
                _row_kron, [rows[:, :1], *(_averaged(part, codes) for part in term.factors)]
            )
            numbers = self._typical([part.variable.expression for part in term.numerics])
            rows[:, term.positions()] = numbers[:, None] * by_cell[:, None, :]
        return rows

    def offset(self) -> float:
        return float(sum(self._typical([offset])[0] for offset in self.design.formula.offsets))

    def notes(self, values: Vector) -> list[str]:
        formula, shown = self.design.formula, (self.factor, self.by)
        others = [
            v
            for v in formula.predictors
            if self.design.variables[v].is_factor and self.design.variables[v] not in shown
        ]
        covariates = {name: self.estimate.covariates[name] for name in self._numeric_columns()}
        averaged = [*others, *(name for name, at in covariates.items() if len(at) == 2)]
        held = [f"{name} = {in_prose(at[0], 5)}" for name, at in covariates.items() if len(at) == 1]
        interacting = [
            t
            for t in formula.terms
            if self.factor.expression in t.variables
            and set(t.variables) - {v.expression for v in shown if v}
        ]
        notes = []
        if averaged:
            notes.append(f"Results are averaged over the levels of: {listing(averaged)}.")
        if held:
            notes.append(f"Held at the mean: {listing(held)}.")
        if interacting:
            notes.append(
                f"Because of {listing(interacting)}, the differences depend on the other variables."
            )
        if not isinstance(formula.response, Name):
            notes.append(f"Results are on the scale of {formula.response}.")
        if np.isnan(values).any():
            notes.append("NA: the data cannot estimate this, as when a cell is empty.")
        return notes

    def _typical(self, variables: Sequence[Expression]) -> Vector:
        """The products of numeric variables, averaged over the typical values of their columns."""
        if not variables:
            return np.ones(1)
        names = self.design.recipe.columns_of(variables)
        points = np.array(
            list(itertools.product(*(self.estimate.covariates[name] for name in names)))
        )
        chunk = self.design.in_fitted_units(
            Chunk(dict(zip(names, points.T, strict=True)), len(points))
        )
        columns = [
            np.atleast_2d(x.numbers()).T
            for x in evaluate(variables, chunk, self.design.recipe.learned)
        ]
        return np.asarray(reduce(_row_kron, columns).mean(axis=0))

    def _numeric_columns(self) -> list[str]:
        variables = self.design.variables
        return self.design.recipe.columns_of(
            v for v in self.design.inputs if v not in variables or not variables[v].is_factor
        )

    def _require_separate_columns(self) -> None:
        numeric = self._numeric_columns()
        for name in numeric:
            if not self.estimate.covariates.get(name):
                raise LeastwiseError(
                    f"Means hold each numeric column at its mean, and {name} has none."
                )
        for factor in filter(None, (self.factor, self.by)):
            own = set(self.design.recipe.columns_of([factor.expression]))
            for other in self.design.inputs:
                if other != factor.expression and (shared := own.intersection(other.names())):
                    raise LeastwiseError(
                        f"{factor.expression} cannot vary while {other} stays fixed, "
                        f"since both use {min(shared)}. Use predict()."
                    )


def _averaged(part: Part, codes: Mapping[Variable, Indices]) -> Matrix:
    coding = part.coding()
    return (
        coding[codes[part.variable]]
        if part.variable in codes
        else coding.mean(axis=0, keepdims=True)
    )


def _row_kron(fast: Matrix, slow: Matrix) -> Matrix:
    product = slow[:, :, None] * fast[:, None, :]
    return product.reshape(len(product), -1)
