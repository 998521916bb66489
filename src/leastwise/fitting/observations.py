"""What the fitting pass notes of the rows besides their triangle. Notes of chunks merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Vector
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.extents import Extents
from leastwise.sources.columns import numbers_in
from leastwise.sources.row_order import RowOrder


@dataclass(frozen=True)
class Covariate:
    """The typical value of a numeric column, so that adjusted means need no rows."""

    mean: float
    distinct: frozenset[float]  # never more than three, which is enough to tell two from many

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Vector) -> "Covariate":
        distinct = set(values[:32].tolist())
        if len(distinct) <= 2 and len(values) > 32:
            distinct.update(np.unique(values)[:3].tolist())
        return cls(float(values.sum()) / max(len(values), 1), frozenset(sorted(distinct)[:3]))

    def merge(self, other: "Covariate", others_share: float) -> "Covariate":
        mean = self.mean + others_share * (other.mean - self.mean)
        return Covariate(mean, frozenset(sorted(self.distinct | other.distinct)[:3]))

    @property
    def typical(self) -> list[float]:
        """The mean or, as in emmeans, both values of a two-valued column. Empty if it has gaps."""
        if not np.isfinite(self.mean):
            return []
        return sorted(self.distinct) if len(self.distinct) == 2 else [self.mean]


def covariate_names(design: Design) -> list[str]:
    """The columns behind the numeric variables."""
    factors = {v for v in design.formula.predictors if design.variables[v].is_factor}
    return design.recipe.columns_of(v for v in design.inputs if v not in factors)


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
        return cls(
            matrix.size,
            matrix.incomplete,
            *weighting,
            {name: Covariate.of(numbers_in(matrix.chunk.columns[name])) for name in covariates},
            RowOrder.of(matrix.target) if with_order else None,
        )

    @property
    def has_uneven_weights(self) -> bool:
        return self.least_weight != self.greatest_weight

    def merge(self, other: "Observations") -> "Observations":
        used = self.used + other.used
        present = [each for each in (self, other) if each.used] or [self]
        share = other.used / max(used, 1)
        return Observations(
            used,
            self.incomplete + other.incomplete,
            self.log_weights + other.log_weights,
            min(each.least_weight for each in present),
            max(each.greatest_weight for each in present),
            {name: c.merge(other.covariates[name], share) for name, c in self.covariates.items()},
            self.order and other.order and self.order.merge(other.order),
            self.extents.merge(other.extents),
        )
