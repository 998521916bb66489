"""The typical value of each numeric column, noted during the fit so that `means` needs no rows."""

from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.sources.columns import Column, numbers_in


def covariate_names(design: Design) -> list[str]:
    """The columns behind the numeric variables. Without a factor there are no means to adjust."""
    factors = {v for v in design.formula.predictors if design.variables[v].is_factor}
    return design.recipe.columns_of(v for v in design.inputs if v not in factors) if factors else []


@dataclass(frozen=True)
class Covariate:
    total: float
    distinct: frozenset[float]  # never more than three, which is enough to tell two from many

    @classmethod
    def of(cls, column: Column) -> "Covariate":
        values = numbers_in(column)
        distinct = set(values[:32].tolist())
        if len(distinct) <= 2 and len(values) > 32:
            distinct.update(np.unique(values)[:3].tolist())
        with np.errstate(all="ignore"):
            return cls(float(values.sum()), frozenset(sorted(distinct)[:3]))

    def merge(self, other: "Covariate") -> "Covariate":
        return Covariate(
            self.total + other.total, frozenset(sorted(self.distinct | other.distinct)[:3])
        )

    def typical(self, count: int) -> list[float]:
        """The mean or, as in emmeans, both values of a two-valued column. Empty if it has gaps."""
        if not np.isfinite(self.total):
            return []
        return sorted(self.distinct) if len(self.distinct) == 2 else [self.total / count]
