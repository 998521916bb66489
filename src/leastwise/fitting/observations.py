"""What the fitting pass records about the rows besides their triangle: counts, weights and means.

Each chunk is recorded separately, and the records are merged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.data.sources.columns import numbers_in
from leastwise.data.sources.row_order import OrderChecksum
from leastwise.data.sources.source import merge_each
from leastwise.data.sources.spaced_rows import SpacedRows
from leastwise.design.coding import CodedTerm
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.extents import Extents
from leastwise.support.arrays import Vector


@dataclass(frozen=True)
class Covariate:
    """The typical value of a numeric column, kept so that adjusted means need no rows."""

    mean: float
    distinct: frozenset[float]  # At most three values are kept, enough to tell two from many.
    count: int = 1

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Vector) -> "Covariate":
        # The first few values usually show that there are more than two, which saves a sort.
        distinct = set(values[:32].tolist())
        if len(distinct) <= 2 and len(values) > 32:
            distinct.update(np.unique(values)[:3].tolist())
        mean = float(values.sum()) / max(len(values), 1)
        return cls(mean, frozenset(sorted(distinct)[:3]), len(values))

    def merge(self, other: "Covariate") -> "Covariate":
        count = self.count + other.count
        mean = self.mean + other.count / max(count, 1) * (other.mean - self.mean)
        return Covariate(mean, frozenset(sorted(self.distinct | other.distinct)[:3]), count)

    @property
    def typical(self) -> list[float]:
        """Return the mean or, as in emmeans, both values of a column that has only two.

        The list is empty if the mean is not finite, as when the column has missing values.
        """
        if not np.isfinite(self.mean):
            return []
        return sorted(self.distinct) if len(self.distinct) == 2 else [self.mean]


def covariate_names(design: Design) -> list[str]:
    """Return the data columns that adjusted means may have to hold at a typical value.

    These are the columns behind the numeric variables, and behind a factor that is computed from
    several columns, such as `I(x > z)`.
    """
    recipe = design.recipe
    factors = {v for v in design.formula.predictors if design.variables[v].is_factor}
    held = (v for v in design.inputs if v not in factors or len(recipe.columns_of([v])) > 1)
    return recipe.columns_of(held)


def noted_covariates(design: Design) -> list[str]:
    """Return the columns whose typical values the fitting pass should record.

    There are none for a model without a factor, since its adjusted means are seldom asked for.
    """
    return covariate_names(design) if any(term.factors for term in design.terms) else []


def _cell_weights(matrix: ModelMatrix, term: CodedTerm) -> dict[tuple[str, str], float]:
    """Return the total weight of the rows in each cell of a `sunab` term, by label and level."""
    totals = np.bincount(matrix.cells(term), matrix.weights, term.cell_count).tolist()
    levels = term.parts[0].variable.levels
    return {(term.term.label, x): float(total) for x, total in zip(levels, totals, strict=True)}


@dataclass(frozen=True)
class Observations:
    """Counts and summaries of the rows that a fit used."""

    used: int  # This count includes the rows of zero weight.
    incomplete: int  # This many rows were dropped because of a missing value.
    log_weights: float = 0.0  # The log likelihood needs this sum of log w over positive weights.
    least_weight: float = 1.0
    greatest_weight: float = 1.0
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    # This checksum of the response detects reordered rows. A source that would notice a change by
    # itself needs none.
    order: OrderChecksum | None = None
    # The predictors' ranges are recorded only for a stream. In memory they are found when needed.
    extents: Extents = field(default_factory=Extents)
    # This has the total weight of the rows in each cell of a `sunab` term. The keys are the term's
    # label and the cell's level, since the chunks of a stream may number their levels differently.
    cell_weights: Mapping[tuple[str, str], float] = field(default_factory=dict)

    # If the problem asks for them, this holds some spaced rows until `Estimator.fit_recipe` takes
    # them out, so that no finished fit keeps a row.
    sample: list[SpacedRows] = field(default_factory=list)

    @classmethod
    def of(cls, matrix: ModelMatrix, covariates: Sequence[str], with_order: bool) -> "Observations":
        """Return the record of one chunk, with the typical values of the named `covariates`."""
        weights = matrix.weights
        if weights is not None and matrix.size:
            log_weights = float(np.log(weights[weights > 0]).sum())
            least_weight = float(weights.min())
            greatest_weight = float(weights.max())
        else:
            log_weights = 0.0
            least_weight = greatest_weight = 1.0
        columns = {name: numbers_in(matrix.chunk.columns[name]) for name in covariates}
        return cls(
            matrix.size,
            matrix.incomplete,
            log_weights,
            least_weight,
            greatest_weight,
            {name: Covariate.of(values[matrix.counted]) for name, values in columns.items()},
            OrderChecksum.of(matrix.target) if with_order else None,
            cell_weights={
                cell: weight
                for term in matrix.terms
                if term.has_cohorts
                for cell, weight in _cell_weights(matrix, term).items()
            },
        )

    def column_weights(self, term: CodedTerm) -> Vector:
        """Return the total weight of the rows in each column of a `sunab` term."""
        cells = term.parts[0].variable.levels[1:]
        return np.array([self.cell_weights[term.term.label, cell] for cell in cells])

    @property
    def has_uneven_weights(self) -> bool:
        return self.least_weight != self.greatest_weight

    def merge(self, other: "Observations") -> "Observations":
        # A chunk without rows has only default weights, which must not enter the range.
        present = [each for each in (self, other) if each.used] or [self]
        return Observations(
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.log_weights + other.log_weights,
            min(each.least_weight for each in present),
            max(each.greatest_weight for each in present),
            {name: c.merge(other.covariates[name]) for name, c in self.covariates.items()},
            self.order and other.order and self.order.merge(other.order),
            self.extents.merge(other.extents),
            {
                cell: self.cell_weights.get(cell, 0) + other.cell_weights.get(cell, 0)
                for cell in {**self.cell_weights, **other.cell_weights}
            },
            merge_each(self.sample, other.sample),
        )
