"""What the fitting pass notes of the rows besides their triangle. Notes of chunks merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.data.sources.columns import numbers_in
from leastwise.data.sources.row_order import RowOrder
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.extents import Extents
from leastwise.support.arrays import Vector


@dataclass(frozen=True)
class Covariate:
    """The typical value of a numeric column, so that adjusted means need no rows."""

    mean: float
    distinct: frozenset[float]  # never more than three, which is enough to tell two from many
    count: int = 1

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Vector) -> "Covariate":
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
        """The mean or, as in emmeans, both values of a two-valued column. Empty if it has gaps."""
        if not np.isfinite(self.mean):
            return []
        return sorted(self.distinct) if len(self.distinct) == 2 else [self.mean]


def covariate_names(design: Design) -> list[str]:
    """The columns that adjusted means may have to hold at a typical value.

    They are those behind the numeric variables, and behind a factor such as `I(x > z)`.
    """
    recipe = design.recipe
    factors = {v for v in design.formula.predictors if design.variables[v].is_factor}
    held = (v for v in design.inputs if v not in factors or len(recipe.columns_of([v])) > 1)
    return recipe.columns_of(held)


def noted_covariates(design: Design) -> list[str]:
    """Without a factor, means are seldom asked for, and the fit does not prepare for them."""
    return covariate_names(design) if any(term.factors for term in design.terms) else []


@dataclass(frozen=True)
class Observations:
    used: int  # rows of zero weight among them
    incomplete: int
    log_weights: float = 0.0
    least_weight: float = 1.0
    greatest_weight: float = 1.0
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    order: RowOrder | None = None  # of the response, unless the source guards its rows
    extents: Extents = field(default_factory=Extents)  # of a stream; in memory they can wait

    @classmethod
    def of(cls, matrix: ModelMatrix, covariates: Sequence[str], with_order: bool) -> "Observations":
        w, weighting = matrix.weights, (0.0, 1.0, 1.0)
        if w is not None and matrix.size:
            weighting = float(np.log(w[w > 0]).sum()), float(w.min()), float(w.max())
        columns = {name: numbers_in(matrix.chunk.columns[name]) for name in covariates}
        return cls(
            matrix.size,
            matrix.incomplete,
            *weighting,
            {name: Covariate.of(values[matrix.counted]) for name, values in columns.items()},
            RowOrder.of(matrix.target) if with_order else None,
        )

    @property
    def has_uneven_weights(self) -> bool:
        return self.least_weight != self.greatest_weight

    def merge(self, other: "Observations") -> "Observations":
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
        )
