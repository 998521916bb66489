"""Writing a model."""

import math

import numpy as np

from leastwise.arrays import Matrix
from leastwise.design.coding import Variable
from leastwise.design.contrasts import OwnContrasts
from leastwise.design.design import Design
from leastwise.design.functions import traits
from leastwise.errors import LeastwiseError
from leastwise.estimators.reestimated import Reestimated, start_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.observations import Observations
from leastwise.saving import schema
from leastwise.saving.absorption import saved_absorption
from leastwise.saving.covariances import saved_covariance
from leastwise.saving.departures import saved_departure
from leastwise.saving.penalty import saved_penalty
from leastwise.selection.history import History


def require_no_rows(design: Design) -> None:
    """A file is promised to hold no column of the data."""
    recipe = design.recipe
    for expression in filter(None, [*recipe.variables, recipe.subset]):
        for node in expression.walk():
            if traits(node).holds_values:
                raise LeastwiseError(
                    f"{node} keeps every value of its column, and a saved model holds no rows. "
                    "Compute it in the data, or pickle the model."
                )


def as_json(own: Fit, history: History, observations: Observations) -> str:
    fit = start_of(own)
    triangle, solution, steps = fit.triangle, fit.solution, history.steps
    path = {k: [x if math.isfinite(x) else None for x in steps[k]] for k in steps} if steps else {}
    saved = schema.SavedModel(
        format=schema.FORMAT,
        version=schema.VERSION,
        design=_design(fit.design),
        triangle=schema.SavedTriangle(
            r=_upper(triangle.r),
            shift=triangle.shift.tolist(),
            slack=triangle.slack.tolist(),
            count=triangle.count,
            products_high=_upper(triangle.exact.high) if triangle.exact else None,
            products_low=_upper(triangle.exact.low) if triangle.exact else None,
        ),
        tally=schema.SavedObservations.model_validate(observations, from_attributes=True),
        solution=schema.SavedSolution(
            coefficients=solution.coefficients.tolist(),
            shifted_coefficients=solution.shifted_coefficients.tolist(),
            rss=solution.rss,
        ),
        covariates={name: x.typical for name, x in observations.covariates.items()},
        extents=dict(observations.extents.ranges),
        residual_names=list(history.residuals.names) if history.residuals else [],
        residuals=list(history.residuals.values) if history.residuals else None,
        chosen_by=history.chosen_by,
        penalty=saved_penalty(history.penalty) if history.penalty else None,
        steps=schema.SavedSteps(moves=steps.rows, columns=path) if steps else None,
        vcov=saved_covariance(history.vcov) if history.vcov else None,
        absorption=saved_absorption(fit.absorption, fit.design) if fit.absorption else None,
        departure=saved_departure(own) if isinstance(own, Reestimated) else None,
    )
    return saved.model_dump_json() + "\n"


def _design(design: Design) -> schema.SavedDesign:
    recipe, formula = design.recipe, design.formula
    variables = {str(v): _variable(design.variables[v]) for v in formula.predictors}
    record = {
        "formula": {
            "response": str(formula.response),
            "terms": [[variable.text for variable in term.variables] for term in formula.terms],
            "intercept": formula.intercept,
            "offsets": [offset.text for offset in formula.offsets],
            "typed": formula.typed,
            "absorbed": [list(map(str, effect.variables)) for effect in formula.absorbed],
        },
        "columns": sorted(recipe.data_columns),
        "weights": recipe.weights and recipe.weights.text,
        "subset": recipe.subset and recipe.subset.text,
        "also_complete": [variable.text for variable in recipe.also_complete],
        "statistics": {key: list(x) for key, x in recipe.learned.items()},
        "subset_statistics": {key: list(x) for key, x in recipe.learned_for_subset.items()},
        "variables": variables,
        "kinds": dict(design.kinds),
        "zones": dict(design.zones),
        "decimal": design.decimal,
    }
    return schema.SavedDesign.model_validate(record)


def _variable(v: Variable) -> dict[str, object]:
    contrast: object = v.contrast
    if isinstance(v.contrast, OwnContrasts):
        contrast = dict(zip(v.contrast.names, np.transpose(v.contrast.rows).tolist(), strict=True))
    return {"suffixes": list(v.suffixes), "levels": list(v.levels), "contrast": contrast}


def _upper(matrix: Matrix) -> list[list[float]]:
    return [row[i:].tolist() for i, row in enumerate(matrix)]
