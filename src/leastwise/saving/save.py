"""Turning a model into the records of `schema.py`, and writing those to a file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path

import numpy as np

from leastwise.design.coding import Variable
from leastwise.design.contrasts import OwnContrasts
from leastwise.design.design import Design
from leastwise.design.functions import traits
from leastwise.design.grouping import Cell, GroupKey, Groups
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.observations import covariate_names
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression
from leastwise.saving import schema
from leastwise.saving.covariances import saved_covariance
from leastwise.saving.facts import saved_facts
from leastwise.saving.saved_triangles import saved_triangle
from leastwise.selection.history import History
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError
from leastwise.support.records import Record
from leastwise.support.writing import replacing


def require_no_rows(expressions: Iterable[Expression | None], promise: str) -> None:
    """Refuse a function such as `rank(x)`, whose learned statistic is a whole column of the data.

    `promise` is the clause of the message that says what keeping the column would break.
    """
    for expression in filter(None, expressions):
        for node in expression.walk():
            if traits(node).holds_values:
                raise LeastwiseError(
                    f"{node} keeps every value of its column, and {promise}. "
                    "Compute it in the data."
                )


def saved_model(data: FittedData[Fit], history: History) -> schema.SavedModel:
    """Return the whole record of a model.

    This may cost passes over the rows, to find now what the loaded model will have no rows to find.
    """
    fit = data.fit
    recipe = fit.design.recipe
    by_variables = recipe.group.grouping.ways if recipe.group else []
    expressions = [*recipe.variables, recipe.subset, *by_variables]
    require_no_rows(expressions, "a saved model holds no rows")
    observations = replace(fit.observations, extents=data.extents())
    if data.source:
        covariates = data.covariates(covariate_names(fit.design))
        observations = replace(observations, covariates=covariates)
    residuals = history.residual_summary(data)
    residuals = residuals and residuals.without_labels()
    solution, estimator = fit.linearization.solution, fit.estimator

    return schema.SavedModel(
        format=schema.FORMAT,
        version=schema.VERSION,
        design=_saved_design(fit.design),
        triangle=saved_triangle(fit.linearization.triangle),
        facts=saved_facts(data, history.vcov.kind if history.vcov else None),
        tally=schema.SavedObservations.model_validate(observations, from_attributes=True),
        solution=schema.SavedSolution(
            coefficients=solution.coefficients.tolist(),
            shifted_coefficients=solution.shifted_coefficients.tolist(),
            rss=solution.rss,
        ),
        covariates={name: x.typical for name, x in observations.covariates.items()},
        extents=dict(observations.extents.ranges),
        cell_weights={
            term.term.label: observations.column_weights(term).tolist()
            for term in fit.design.terms
            if term.has_cohorts
        },
        residual_names=list(residuals.names) if residuals else [],
        residuals=list(residuals.values) if residuals else None,
        chosen_by=history.chosen_by,
        steps=_saved_steps(history.steps) if history.steps else None,
        vcov=saved_covariance(history.vcov) if history.vcov else None,
        estimator=schema.SavedEstimator(
            name=estimator.name, options=asdict(estimator), state=dict(fit.saved_state())
        ),
    )


def saved_models(
    formula: Formula,
    responses: list[str],
    groups: Groups,
    rows_without_group: int,
    models: list[schema.SavedModel | str],
) -> schema.SavedModels:
    """Return the record of the models of several groups or responses.

    `models` has, for each group in turn, the record of each response's model or the reason why
    there is none. `rows_without_group` is the number of rows that are in no group.
    """
    return schema.SavedModels(
        format=schema.FORMAT_OF_SEVERAL,
        version=schema.VERSION,
        responses=responses,
        formula=str(formula),
        grouping=_saved_design(groups.grouping.design),
        cells=list(map(_saved_cell, groups.cells)),
        rows_without_group=rows_without_group,
        models=models,
    )


def write_record(record: Record, path: str | PathLike[str], inputs: Sequence[Path]) -> None:
    """Write a record as JSON, either whole or not at all.

    `inputs` are the files that the model was fitted to, which must not be overwritten.
    """
    with replacing(path, "model", inputs) as scratch:
        scratch.write_text(record.model_dump_json() + "\n", encoding="utf-8")


def _saved_steps(steps: Table) -> schema.SavedSteps:
    """Return the table of a stepwise search, with None for the NaN and infinity that JSON lacks."""
    columns = {name: [x if math.isfinite(x) else None for x in steps[name]] for name in steps}
    return schema.SavedSteps(moves=steps.rows, columns=columns)


def _saved_design(design: Design) -> schema.SavedDesign:
    recipe, formula = design.recipe, design.formula
    variables = {str(v): _saved_variable(design.variables[v]) for v in formula.coded_variables}
    record = {
        "formula": {
            "response": formula.response and formula.response.text,
            "terms": [[variable.text for variable in term.variables] for term in formula.terms],
            "intercept": formula.intercept,
            "offsets": [offset.text for offset in formula.offsets],
            "typed": formula.typed,
            "absorbed": [list(map(str, effect.variables)) for effect in formula.absorbed],
            "endogenous": list(map(formula.terms.index, formula.endogenous)),
            "instruments": [list(map(str, term.variables)) for term in formula.instruments],
            "bars": [f"({bar})" for bar in formula.bars],
        },
        "columns": sorted(recipe.data_columns),
        **{name: argument and argument.text for name, argument in recipe.arguments.items()},
        "also_complete": [variable.text for variable in recipe.also_complete],
        "statistics": {key: list(x) for key, x in recipe.learned.items()},
        "subset_statistics": {key: list(x) for key, x in recipe.learned_for_subset.items()},
        "variables": variables,
        "kinds": dict(design.kinds),
        "zones": dict(design.zones),
        "decimal": design.decimal,
        "percentages": list(design.percentages),
        "response_levels": design.response_levels,
        "other_responses": [response.text for response in recipe.other_responses],
        "group": recipe.group and _saved_group(recipe.group),
    }
    return schema.SavedDesign.model_validate(record)


def _saved_group(key: GroupKey) -> schema.SavedGroup:
    return schema.SavedGroup(
        grouping=_saved_design(key.grouping.design), cell=_saved_cell(key.cell)
    )


def _saved_cell(cell: Cell) -> list[str | tuple[float, float]]:
    """Return a group's values, with each number as a pair: a float and its remainder."""
    return [x if isinstance(x, str) else (float(x.real), float(x.imag)) for x in cell]


def _saved_variable(variable: Variable) -> dict[str, object]:
    contrast: object = variable.contrast
    if isinstance(variable.contrast, OwnContrasts):
        contrast = dict(
            zip(variable.contrast.names, np.transpose(variable.contrast.rows).tolist(), strict=True)
        )
    return {
        "suffixes": list(variable.suffixes),
        "levels": list(variable.levels),
        "contrast": contrast,
    }
