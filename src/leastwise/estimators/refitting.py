"""Other models on the same data: from the triangle where it suffices, and else from the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.learn import within_limits
from leastwise.design.matrix import ModelMatrix
from leastwise.design.operand import Learned
from leastwise.estimators.dispatch import least_squares
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.arguments import make_recipe
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.fitting.solve import weighted_solve
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Call
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError, require_choice


def from_triangle(fit: LeastSquares, formula: Formula) -> LeastSquares | None:
    """The fit of `formula` to the same rows, if that needs no pass over them."""
    own = fit.design.formula
    is_within = set(formula.predictors) <= set(own.predictors)
    rest = [(x.response, x.offsets, set(x.absorbed)) for x in (formula, own)]
    if not is_within or rest[0] != rest[1]:
        return None
    return fit.recoded(within_limits(fit.design.for_formula(formula)))


def updated(
    data: FittedData[LeastSquares], formula: Formula, new: Source | None, given: Mapping[str, Any]
) -> FittedData[LeastSquares]:
    """A fresh fit, with the arguments of `lm` that are given, and else the ones from before."""
    fit, recipe = data.fit, data.fit.design.recipe
    has_same_rows = not (new or given or fit.observations.incomplete or formula.absorbed)
    # What a dropped variable had learnt, such as the values behind rank(x), must go with it.
    dropped = set(recipe.variables).difference(formula.predictors, [formula.response])
    is_stale = recipe.learned and data.source and any(isinstance(x, Call) for x in dropped)
    if has_same_rows and not is_stale and (found := from_triangle(fit, formula)):
        design = replace(found.design, recipe=replace(found.design.recipe, also_complete=()))
        fit = LeastSquares(design, found.observations, found.triangle, found.solution)
        return FittedData(fit, data.source)
    if new is None:
        source = data.verified_source()
    else:
        source = recipe.group.rows_in(new) if recipe.group else new
    if source.lacks_rows and "subset" in given:
        raise LeastwiseError(
            "This model was pickled, and so holds only the rows of its subset. To choose other "
            "rows, give data= too."
        )
    per_row = {"weights": recipe.weights, "subset": recipe.subset}
    for name in given:
        require_choice("An argument of update", name, ["data", *per_row, "contrasts", "vcov"])
    for name, before in per_row.items():
        lost = [x for x in (before.names() if before else []) if not source.answers_to(x)]
        if name not in given and lost and lost[0].startswith(f"({name})"):
            raise LeastwiseError(
                f"The fit's {name} went by the positions of its own rows. Give {name}= again."
            )
    arguments = per_row | dict(given)
    contrasts: Any = arguments.pop("contrasts", contrasts_for(fit.design, formula))
    fresh, source = make_recipe(formula, source, **arguments)
    fresh = replace(fresh, other_responses=recipe.other_responses, group=recipe.group)
    fresh = fresh.reading(source)
    if source.lacks_rows:  # some statistics were of rows or levels that are gone
        fresh = replace(fresh, learned=recipe.learned, learned_for_subset=recipe.learned_for_subset)
    return least_squares(fresh, source, contrasts)


def on_same_rows(
    data: FittedData[LeastSquares], formula: Formula, learned: Learned | None = None
) -> FittedData[LeastSquares]:
    """The fit of `formula` to this fit's rows, less any in which a new variable is missing.

    Its statistics, such as knots, are this fit's or else those `learned`.
    """
    if found := from_triangle(data.fit, formula):
        return FittedData(found, data.source)
    design, source = data.fit.design, data.verified_source()
    old = design.recipe
    recipe = replace(old, formula=formula, also_complete=tuple(old.variables)).reading(source)
    learned = {**recipe.learned, **(learned or {}), **old.learned}
    recipe = replace(recipe, learned=learned, learned_for_subset=old.learned_for_subset)
    return least_squares(recipe, source, contrasts_for(design, formula))


def without_rows(data: FittedData[LeastSquares], positions: Indices) -> LeastSquares:
    """They get a weight of 0, so that the levels and knots stay as they were."""

    def unweighted(matrix: ModelMatrix) -> ModelMatrix:
        weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
        return replace(matrix, weights=weights * ~np.isin(matrix.chunk.positions(), positions))

    problem = Problem(data.fit.design, data.verified_source(), unweighted)
    return LeastSquares(problem.design, *weighted_solve(problem))


def contrasts_for(design: Design, formula: Formula) -> Contrasts:
    """The contrasts of those of the design's factors that the formula has too."""
    shared = (design.variables[v] for v in formula.predictors if v in design.variables)
    return {v.expression.text: v.contrast for v in shared if v.is_factor}
