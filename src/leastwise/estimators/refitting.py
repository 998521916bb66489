"""Fitting another model to the data of an existing fit.

A least-squares fit holds a triangle, the R factor of its `[1, X, y]`. A model whose columns are
combinations of those follows from the triangle alone. Any other model reads the rows again.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.parts import RowsWhere
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.learn import within_limits
from leastwise.design.operand import Learned
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.arguments import make_recipe
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.lags import with_lags
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Call, Expression
from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError, require_choice

F = TypeVar("F", bound=Fit)


def from_triangle(fit: F, formula: Formula) -> F | None:
    """Return the fit of `formula` to the same rows, or None if that needs a pass over them."""
    current = fit.design.formula
    has_no_new_predictor = set(formula.predictors) <= set(current.predictors)
    differs_only_in_terms = (
        formula.response == current.response
        and formula.offsets == current.offsets
        and set(formula.absorbed) == set(current.absorbed)
        and formula.instruments == current.instruments
    )
    if not (has_no_new_predictor and differs_only_in_terms):
        return None
    return cast(F | None, fit.recoded(within_limits(fit.design.for_formula(formula))))


def updated(
    data: FittedData[Fit], formula: Formula, new: Source | None, given: Mapping[str, Any]
) -> FittedData[Fit]:
    """Return the fit that `update` makes, which keeps every setting that is not given anew.

    `new` is the new data, or None for the fit's own. `given` holds the other arguments that the
    user changed: the weights, the subset, the contrasts and the estimator's options.
    """
    fit = data.fit
    recipe = fit.design.recipe
    per_row = recipe.arguments
    own_options = fit.estimator.option_names
    if "by" in given:
        raise LeastwiseError(
            "update() gives one model, and so has no by=. For a model of each group, give by= to "
            "the fitting function. For one group, give subset=."
        )
    for name in given:
        choices = ["data", *per_row, "contrasts", "vcov", *own_options]
        require_choice("An argument of update", name, choices)
    new_options = {name: value for name, value in given.items() if name in own_options}
    estimator = fit.estimator.with_options(new_options).for_formula(formula)
    estimator.require_suitable(formula)

    if not (new or given) and (shortcut := _updated_from_triangle(data, formula)):
        return shortcut

    if new is None:
        source = data.verified_source()
    elif recipe.group:
        source = recipe.group.rows_in(new)
    else:
        source = new
    if source.lacks_rows and "subset" in given:
        raise LeastwiseError(
            "This model was pickled, and so holds only the rows of its subset. To choose other "
            "rows, give data= too."
        )
    _require_arrays(source, estimator, per_row, given)

    arguments = per_row | {name: x for name, x in given.items() if name not in own_options}
    contrasts: Any = arguments.pop("contrasts", contrasts_for(fit.design, formula))
    is_retimed = "unit" in given or "time" in given
    fresh, source = make_recipe(formula, source, **arguments, lags_afresh=is_retimed)
    fresh = replace(fresh, other_responses=recipe.other_responses, group=recipe.group)
    source = with_lags(source, fresh)
    fresh = fresh.reading(source)
    if source.lacks_rows:
        # A pickle dropped rows from which some statistics were learned, so the old ones must stay.
        fresh = replace(fresh, learned=recipe.learned, learned_for_subset=recipe.learned_for_subset)
    return estimator.fit_recipe(fresh, source, contrasts)


def _updated_from_triangle(data: FittedData[Fit], formula: Formula) -> FittedData[Fit] | None:
    """Return the fit of a new formula without reading rows, or None if a fresh fit could differ."""
    fit = data.fit
    recipe = fit.design.recipe
    # Dropping a variable or an effect may bring back rows that were left out on its account.
    if fit.observations.incomplete or formula.grouping_variables:
        return None
    # What a dropped variable had learned, such as the values behind rank(x), must go with it.
    dropped = set(recipe.variables).difference(formula.predictors, [formula.response])
    if recipe.learned and data.source and any(isinstance(x, Call) for x in dropped):
        return None
    smaller = from_triangle(fit, formula)
    if smaller is None:
        return None
    design = replace(smaller.design, recipe=replace(smaller.design.recipe, also_complete=()))
    return FittedData(LeastSquares(replace(smaller.linearization, design=design)), data.source)


def _require_arrays(
    source: Source,
    estimator: Estimator,
    per_row: Mapping[str, Expression | None],
    given: Mapping[str, Any],
) -> None:
    """Refuse to carry over an argument that was given as an array, if the source lacks that array.

    Such an array is attached to the fit's own source as a column with a name like `(weights)`.
    """
    for name in estimator.option_names:
        was_array = getattr(estimator, name) == f"`({name})`"
        if was_array and not source.answers_to(f"({name})"):
            raise LeastwiseError(f"The fit's {name} were not kept with it. Give {name}= again.")
    for name, expression in per_row.items():
        if expression is None:
            continue
        lost = [column for column in expression.names() if not source.answers_to(column)]
        if name not in given and lost and lost[0].startswith(f"({name})"):
            raise LeastwiseError(
                f"The fit's {name} went by the positions of its own rows. Give {name}= again."
            )


def on_same_rows(
    data: FittedData[F], formula: Formula, learned: Learned | None = None
) -> FittedData[F]:
    """Return the fit of `formula` to this fit's rows, less any in which a new variable is missing.

    The statistics that the formula needs, such as the knots of a spline, are taken from this fit if
    it has them, and otherwise from `learned`. Any that are in neither are learned from the rows.
    """
    if shortcut := from_triangle(data.fit, formula):
        return FittedData(shortcut, data.source)
    design, source = data.fit.design, data.verified_source()
    old = design.recipe
    recipe = replace(old, formula=formula, also_complete=tuple(old.variables))
    source = with_lags(source, recipe)
    recipe = recipe.reading(source)
    learned = {**recipe.learned, **(learned or {}), **old.learned}
    recipe = replace(
        recipe,
        learned=learned,
        learned_for_subset={**recipe.learned_for_subset, **old.learned_for_subset},
    )
    refitted = data.fit.estimator.for_formula(formula).fit_recipe(
        recipe, source, contrasts_for(design, formula)
    )
    return cast(FittedData[F], refitted)


def without_rows(data: FittedData[Fit], positions: Indices) -> Fit:
    """Return the fit to all rows but those at `positions`, with the same levels and knots."""
    others = RowsWhere(data.verified_source(), [], partial(_is_elsewhere, positions))
    return data.fit.estimator.fit(Problem(data.fit.design, others))


def _is_elsewhere(positions: Indices, chunk: Chunk) -> Mask:
    return ~np.isin(chunk.positions(), positions)


def contrasts_for(design: Design, formula: Formula) -> Contrasts:
    """Return the design's contrasts for those of its factors that are also in `formula`."""
    shared = (design.variables[v] for v in formula.coded_variables if v in design.variables)
    return {v.expression.text: v.contrast for v in shared if v.is_factor}
