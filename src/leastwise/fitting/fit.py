"""The fitting pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.design.survey import no_rows_error
from leastwise.errors import LeastwiseError
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.covariates import Covariate, covariate_names
from leastwise.fitting.estimate import Estimate, RowOrder, Tally
from leastwise.fitting.reduce import reduce_chunk
from leastwise.formula.formula import Formula
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.sources.chunk import Chunk
from leastwise.sources.source import CHUNK_ROWS, Source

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
    return fit_recipe(recipe, source, contrasts), source


def fit_recipe(recipe: Recipe, source: Source, contrasts: Mapping[str, str] | None) -> Estimate:
    return despite_stray_cells(
        source, lambda: fit_design(learn_design(recipe, source, contrasts), source)
    )


def fit_design(design: Design, source: Source) -> Estimate:
    covariates, is_query = covariate_names(design), source.is_query

    def totals_of(chunk: Chunk) -> _Totals:
        rows, triangle = reduce_chunk(design, chunk)
        return _Totals(
            triangle,
            Tally.of(rows),
            [Covariate.of(rows.chunk.columns[name]) for name in covariates],
            RowOrder.of(rows) if is_query else None,
        )

    # Enough rows that factoring a triangle is a small part of the work. In memory they are free.
    most_rows = max(CHUNK_ROWS * (4 if source.in_memory else 1), 16 * design.width**2)
    totals = source.reduce(totals_of, _Totals.merge, design.recipe.columns, most_rows)
    triangle, tally = totals.triangle, totals.tally
    if not triangle.count:
        if tally.used:
            raise LeastwiseError("All the weights are zero.")
        raise no_rows_error(design.recipe, source)
    _require_moderate(triangle, design)
    typical = {
        name: c.typical(tally.used) for name, c in zip(covariates, totals.covariates, strict=True)
    }
    solution = solve(triangle, design.formula.intercept)
    return Estimate(design, triangle, solution, tally, typical, totals.order)


@dataclass(frozen=True)
class _Totals:
    triangle: Triangle
    tally: Tally
    covariates: list[Covariate]
    order: RowOrder | None

    def merge(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.triangle.merge(other.triangle),
            self.tally.merge(other.tally),
            list(map(Covariate.merge, self.covariates, other.covariates)),
            self.order and other.order and self.order.merge(other.order),
        )


def _require_moderate(triangle: Triangle, design: Design) -> None:
    moderate = np.abs(triangle.r).max(axis=0) + np.abs(triangle.shift) < _LARGEST_VALUE
    if not moderate.all():
        name = ["the weights", *design.column_names[1:], design.formula.response][moderate.argmin()]
        raise LeastwiseError(f"The values of {name} are too large to square. Use larger units.")
