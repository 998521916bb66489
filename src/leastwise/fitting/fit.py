"""The fitting pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.data.chunk import Chunk
from leastwise.data.source import CHUNK_ROWS, Source
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.survey import no_rows_error
from leastwise.errors import LeastwiseError
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.covariates import Covariate, covariate_names
from leastwise.fitting.estimate import Estimate, Tally
from leastwise.fitting.reduce import triangle_of
from leastwise.formula.formula import Formula
from leastwise.linalg.triangle import Triangle

_LARGEST_VALUE = 1e150  # whose square is still a float64


def fit_formula(
    formula: Formula,
    source: Source,
    weights: PerRow,
    subset: PerRow,
    contrasts: Mapping[str, str] | None,
) -> tuple[Estimate, Source]:
    """The estimate, and the source with any arrays among the arguments attached."""
    if formula.response is None:
        raise LeastwiseError(f"The formula {formula} has no response. Put one before the ~.")
    recipe, source = make_recipe(formula, source, weights, subset)
    return fit_design(learn_design(recipe, source, contrasts), source), source


def fit_design(design: Design, source: Source) -> Estimate:
    covariates = covariate_names(design)

    def reduce_chunk(chunk: Chunk) -> _Totals:
        rows = design.encode(chunk)
        return _Totals(
            triangle_of(rows),
            Tally.of(rows),
            [Covariate.of(rows.chunk.columns[name]) for name in covariates],
        )

    totals = source.reduce(reduce_chunk, _Totals.merge, design.recipe.columns, fitting_rows(design))
    triangle, tally = totals.triangle, totals.tally
    if not triangle.count:
        raise (
            LeastwiseError("All the weights are zero.")
            if tally.used
            else no_rows_error(design.recipe, source)
        )
    _require_moderate(triangle, design)
    typical = {
        name: c.typical(tally.used) for name, c in zip(covariates, totals.covariates, strict=True)
    }
    return Estimate.solved(design, triangle, tally, typical)


def fitting_rows(design: Design) -> int:
    """Rows in a chunk: enough that factoring its triangle is a small part of the work."""
    return max(CHUNK_ROWS, 16 * design.width**2)


@dataclass(frozen=True)
class _Totals:
    triangle: Triangle
    tally: Tally
    covariates: list[Covariate]

    def merge(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.triangle.merge(other.triangle),
            self.tally.merge(other.tally),
            list(map(Covariate.merge, self.covariates, other.covariates)),
        )


def _require_moderate(triangle: Triangle, design: Design) -> None:
    moderate = np.abs(triangle.r).max(axis=0) + np.abs(triangle.shift) < _LARGEST_VALUE
    if not moderate.all():
        name = ["the weights", *design.column_names[1:], design.formula.response][moderate.argmin()]
        raise LeastwiseError(f"The values of {name} are too large to square. Use larger units.")
