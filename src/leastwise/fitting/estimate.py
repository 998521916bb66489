"""A fitted model without its rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.design.design import Design
from leastwise.design.recode import express, shared_columns
from leastwise.design.rows import ModelRows
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle


@dataclass(frozen=True)
class Tally:
    """Counts of rows, and what the likelihood and the summary need to know of the weights."""

    used: int  # zero weights included
    incomplete: int
    log_weights: float = 0.0
    least_weight: float = 1.0
    greatest_weight: float = 1.0

    @classmethod
    def of(cls, rows: ModelRows) -> "Tally":
        w = rows.weights
        if w is None or not rows.size:
            return cls(rows.size, rows.incomplete)
        return cls(
            rows.size,
            rows.incomplete,
            float(np.log(w[w > 0]).sum()),
            float(w.min()),
            float(w.max()),
        )

    def merge(self, other: "Tally") -> "Tally":
        present = [tally for tally in (self, other) if tally.used] or [self]
        return Tally(
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.log_weights + other.log_weights,
            min(tally.least_weight for tally in present),
            max(tally.greatest_weight for tally in present),
        )


@dataclass(frozen=True)
class RowOrder:
    """A checksum that shuffling the rows changes: the sum of each response times its position."""

    count: int
    total: float
    moment: float
    size: float  # the sum of the responses' magnitudes

    @classmethod
    def of(cls, rows: ModelRows) -> "RowOrder":
        y = rows.target
        moment = np.einsum("i,i", np.arange(len(y), dtype=float), y)
        return cls(len(y), float(y.sum()), float(moment), float(np.abs(y).sum()))

    def merge(self, other: "RowOrder") -> "RowOrder":
        moment = self.moment + other.moment + self.count * other.total
        return RowOrder(
            self.count + other.count, self.total + other.total, moment, self.size + other.size
        )

    def agrees_with(self, other: "RowOrder") -> bool:
        return abs(self.moment - other.moment) <= 1e-12 * self.count * self.size


@dataclass(frozen=True)
class Estimate:
    design: Design
    triangle: Triangle
    solution: Solution
    tally: Tally
    covariates: Mapping[str, Sequence[float]]  # where adjusted means hold each numeric column
    order: RowOrder | None = None  # if the source is a query, which may not keep it

    def recoded(self, design: Design) -> "Estimate | None":
        """The fit of another design to the same rows, if this one's columns span it."""
        if (columns := shared_columns(self.design, design)) is not None:
            triangle = self.triangle.select(columns)
        elif (combinations := express(self.design, design)) is not None:
            triangle = self.triangle.combine(combinations)
        else:
            return None
        solution = solve(triangle, design.formula.intercept)
        return replace(self, design=design, triangle=triangle, solution=solution)

    @property
    def is_weighted(self) -> bool:
        return self.design.recipe.weights is not None

    def by_coefficient(self, values: Matrix) -> Matrix:
        """Rows for the kept columns, among rows of NaN for the aliased ones."""
        full = self.solution.spread(values)
        full[self.solution.aliased] = np.nan
        return full[self.design.in_model]

    @property
    def coefficients(self) -> Vector:
        return self.by_coefficient(self.solution.coefficients)

    @property
    def nobs(self) -> int:
        return self.triangle.count

    @property
    def rank(self) -> int:
        return len(self.solution.kept)

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    @property
    def df_model(self) -> int:
        return self.rank - self.design.formula.intercept

    @property
    def rss(self) -> float:
        return self.solution.rss

    @property
    def variance(self) -> float:
        return self.rss / self.df_residual if self.df_residual else math.nan

    @property
    def sigma(self) -> float:
        return math.sqrt(self.variance)

    @cached_property
    def explained(self) -> float:
        """The model's sum of squares: about the mean, or about zero if there is no intercept."""
        effects = self.solution.effects[int(self.design.formula.intercept) :]
        squares = float(effects @ effects)
        return squares if self.rss or squares > self.solution.noise[-1] ** 2 else 0.0

    @property
    def r_squared(self) -> float:
        total = self.explained + self.rss
        return self.explained / total if total else math.nan

    @property
    def adj_r_squared(self) -> float:
        if not self.df_residual:
            return math.nan
        return 1 - (1 - self.r_squared) * (self.df_model + self.df_residual) / self.df_residual

    @property
    def centred_r_squared(self) -> float:
        """R² about the mean, whether or not the model has an intercept."""
        total = float(np.square(self.triangle.centred[:, -1]).sum())
        return 1 - self.rss / total if total > self.solution.noise[-1] ** 2 else math.nan

    @property
    def log_likelihood(self) -> float:
        if not self.rss:
            return math.inf
        per_row = math.log(2 * math.pi * self.rss / self.nobs) + 1
        return (self.tally.log_weights - self.nobs * per_row) / 2

    def information_criterion(self, penalty: float) -> float:
        """The error variance counts as a parameter, as in R."""
        return penalty * (self.rank + 1) - 2 * self.log_likelihood
