"""Other models on the same data: from the triangle where it suffices, and else from the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from leastwise.design.design import Design
from leastwise.design.learn import within_limits
from leastwise.errors import LeastwiseError, require_choice
from leastwise.fitting.arguments import recipe_for
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fit import fit_recipe
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Name
from leastwise.sources.source import Source


def from_triangle(estimate: Estimate, formula: Formula) -> Estimate | None:
    """The fit of `formula` to the same rows, if that needs no pass over them."""
    design, own = estimate.design, estimate.design.formula
    if (formula.response, formula.offsets) != (own.response, own.offsets):
        return None
    if not set(formula.predictors) <= set(own.predictors):
        return None
    return estimate.recoded(within_limits(design.for_formula(formula)))


def without_new_rows(estimate: Estimate, formula: Formula) -> Estimate | None:
    """A fresh fit of `formula` from the triangle, if no row was lost to a missing value."""
    found = None if estimate.tally.incomplete else from_triangle(estimate, formula)
    if found is None:
        return None
    return replace(
        found, design=replace(found.design, recipe=replace(found.design.recipe, also_complete=()))
    )


def carried_arguments(
    estimate: Estimate, formula: Formula, source: Source, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of `lm` for an update: those given, and else the ones from before."""
    recipe = estimate.design.recipe
    carried = {
        "weights": recipe.weights,
        "subset": recipe.subset,
        "contrasts": contrasts_for(estimate.design, formula),
    }
    for name in given:
        require_choice("An argument of update", name, ["data", *carried])
    for name, before in carried.items():
        if name not in given and before == Name(f"({name})") and not source.has(f"({name})"):
            raise LeastwiseError(
                f"The fit's {name} came as an array, for its own rows. Give {name}= again."
            )
    return carried | dict(given)


def on_same_rows(estimate: Estimate, formula: Formula, source: Callable[[], Source]) -> Estimate:
    """The fit of `formula` to this fit's rows, less any in which a new variable is missing."""
    if found := from_triangle(estimate, formula):
        return found
    recipe = estimate.design.recipe
    extended = recipe_for(formula, source(), recipe.weights, recipe.subset, tuple(recipe.variables))
    extended = replace(
        extended, learned=recipe.learned, learned_for_subset=recipe.learned_for_subset
    )
    fitted = fit_recipe(extended, source(), contrasts_for(estimate.design, formula))
    return replace(fitted, design=fitted.design.for_formula(formula))


def contrasts_for(design: Design, formula: Formula) -> Mapping[str, str]:
    """The contrasts of those of the design's factors that the formula has too."""
    shared = (design.variables[v] for v in formula.predictors if v in design.variables)
    return {
        variable.expression.text: variable.contrast for variable in shared if variable.is_factor
    }
