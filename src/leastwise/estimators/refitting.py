"""Other models on the same data: from the triangle where it suffices, and else from the rows."""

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
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Call
from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError, require_choice

F = TypeVar("F", bound=Fit)


def from_triangle(fit: F, formula: Formula) -> F | None:
    """The fit of `formula` to the same rows, if that needs no pass over them."""
    own = fit.design.formula
    is_within = set(formula.predictors) <= set(own.predictors)
    rest = [(x.response, x.offsets, set(x.absorbed)) for x in (formula, own)]
    if not is_within or rest[0] != rest[1]:
        return None
    return cast(F | None, fit.recoded(within_limits(fit.design.for_formula(formula))))


def updated(
    data: FittedData[Fit], formula: Formula, new: Source | None, given: Mapping[str, Any]
) -> FittedData[Fit]:
    """A fresh fit, with the arguments and options that are given, and else the ones from before."""
    fit, recipe = data.fit, data.fit.design.recipe
    per_row = {"weights": recipe.weights, "subset": recipe.subset}
    own_options = fit.estimator.option_names
    for name in given:
        choices = ["data", *per_row, "contrasts", "vcov", *own_options]
        require_choice("An argument of update", name, choices)
    estimator = fit.estimator.with_options({k: x for k, x in given.items() if k in own_options})
    has_same_rows = not (new or given or fit.observations.incomplete or formula.absorbed)
    # What a dropped variable had learnt, such as the values behind rank(x), must go with it.
    dropped = set(recipe.variables).difference(formula.predictors, [formula.response])
    is_stale = recipe.learned and data.source and any(isinstance(x, Call) for x in dropped)
    if has_same_rows and not is_stale and (found := from_triangle(fit, formula)):
        design = replace(found.design, recipe=replace(found.design.recipe, also_complete=()))
        return FittedData(LeastSquares(replace(found.linearization, design=design)), data.source)
    if new is None:
        source = data.verified_source()
    else:
        source = recipe.group.rows_in(new) if recipe.group else new
    if source.lacks_rows and "subset" in given:
        raise LeastwiseError(
            "This model was pickled, and so holds only the rows of its subset. To choose other "
            "rows, give data= too."
        )
    for name in (x for x in own_options if getattr(estimator, x) == f"`({x})`"):
        if not source.answers_to(f"({name})"):
            raise LeastwiseError(f"The fit's {name} were not kept with it. Give {name}= again.")
    for name, before in per_row.items():
        lost = [x for x in (before.names() if before else []) if not source.answers_to(x)]
        if name not in given and lost and lost[0].startswith(f"({name})"):
            raise LeastwiseError(
                f"The fit's {name} went by the positions of its own rows. Give {name}= again."
            )
    arguments = per_row | {name: x for name, x in given.items() if name not in own_options}
    contrasts: Any = arguments.pop("contrasts", contrasts_for(fit.design, formula))
    fresh, source = make_recipe(formula, source, **arguments)
    fresh = replace(fresh, other_responses=recipe.other_responses, group=recipe.group)
    fresh = fresh.reading(source)
    if source.lacks_rows:  # some statistics were of rows or levels that are gone
        fresh = replace(fresh, learned=recipe.learned, learned_for_subset=recipe.learned_for_subset)
    return estimator.fit_recipe(fresh, source, contrasts)


def on_same_rows(
    data: FittedData[F], formula: Formula, learned: Learned | None = None
) -> FittedData[F]:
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
    refitted = data.fit.estimator.fit_recipe(recipe, source, contrasts_for(design, formula))
    return cast(FittedData[F], refitted)


def without_rows(data: FittedData[Fit], positions: Indices) -> Fit:
    """The fit to all but some rows. The levels and knots stay as they were."""
    others = RowsWhere(data.verified_source(), [], partial(_is_elsewhere, positions))
    return data.fit.estimator.fit(Problem(data.fit.design, others))


def _is_elsewhere(positions: Indices, chunk: Chunk) -> Mask:
    return ~np.isin(chunk.positions(), positions)


def contrasts_for(design: Design, formula: Formula) -> Contrasts:
    """The contrasts of those of the design's factors that the formula has too."""
    shared = (design.variables[v] for v in formula.predictors if v in design.variables)
    return {v.expression.text: v.contrast for v in shared if v.is_factor}
