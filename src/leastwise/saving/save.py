"""Writing a model."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from leastwise.design.coding import Variable
from leastwise.design.contrasts import OwnContrasts
from leastwise.design.design import Design
from leastwise.design.functions import traits
from leastwise.design.grouping import GroupKey
from leastwise.estimators.reestimated import Reestimated, start_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.observations import Observations, covariate_names
from leastwise.formula.syntax import Expression
from leastwise.inference.residual_quartiles import summarise_residuals
from leastwise.saving import schema
from leastwise.saving.absorption import saved_absorption
from leastwise.saving.covariances import saved_covariance
from leastwise.saving.departures import saved_departure
from leastwise.saving.facts import saved_facts
from leastwise.saving.penalty import saved_penalty
from leastwise.saving.saved_triangles import saved_triangle
from leastwise.saving.schema import SavedFacts
from leastwise.selection.history import History
from leastwise.support.errors import LeastwiseError


def require_no_rows(expressions: Iterable[Expression | None], promise: str) -> None:
    """Refuse a function whose frozen statistic is a whole column of the data."""
    for expression in filter(None, expressions):
        for node in expression.walk():
            if traits(node).holds_values:
                raise LeastwiseError(
                    f"{node} keeps every value of its column, and {promise}. "
                    "Compute it in the data."
                )


def without_rows_as_json(data: FittedData[Fit], history: History) -> str:
    """The whole saved model, with what its methods would otherwise read the rows for."""
    recipe = data.fit.design.recipe
    ways = recipe.group.grouping.ways if recipe.group else []
    require_no_rows([*recipe.variables, recipe.subset, *ways], "a saved model holds no rows")
    noted = replace(data.fit.observations, extents=data.extents())

    if data.source:
        noted = replace(noted, covariates=data.covariates(covariate_names(data.fit.design)))
    residuals = (history.residuals or summarise_residuals(data)).without_labels()
    return as_json(data.fit, replace(history, residuals=residuals), noted, saved_facts(data))


def as_json(
    own: Fit, history: History, observations: Observations, facts: SavedFacts | None = None
) -> str:
    fit = start_of(own)
    solution, steps = fit.solution, history.steps
    path = {k: [x if math.isfinite(x) else None for x in steps[k]] for k in steps} if steps else {}
    saved = schema.SavedModel(
        format=schema.FORMAT,
        version=schema.VERSION,
        design=_design(fit.design),
        triangle=saved_triangle(fit.triangle),
        facts=facts,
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
            "response": formula.response and formula.response.text,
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
        "percentages": list(design.percentages),
        "other_responses": [response.text for response in recipe.other_responses],
        "group": recipe.group and _group(recipe.group),
    }
    return schema.SavedDesign.model_validate(record)


def _group(key: GroupKey) -> schema.SavedGroup:
    cell = [x if isinstance(x, str) else (float(x.real), float(x.imag)) for x in key.cell]
    return schema.SavedGroup(grouping=_design(key.grouping.design), cell=cell)


def _variable(v: Variable) -> dict[str, object]:
    contrast: object = v.contrast
    if isinstance(v.contrast, OwnContrasts):
        contrast = dict(zip(v.contrast.names, np.transpose(v.contrast.rows).tolist(), strict=True))
    return {"suffixes": list(v.suffixes), "levels": list(v.levels), "contrast": contrast}
