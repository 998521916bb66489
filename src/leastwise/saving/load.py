"""Reading a model back, trusting nothing in the file."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydantic

from leastwise.data.sources.chunk import Chunk
from leastwise.design.coding import Variable
from leastwise.design.contrasts import as_contrast
from leastwise.design.design import Design
from leastwise.design.evaluate import NAMED_CONSTANTS
from leastwise.design.grouping import Cell, Grouping, GroupKey, Groups
from leastwise.design.learn import within_limits
from leastwise.design.operand import matrix_columns
from leastwise.design.recipe import Recipe
from leastwise.design.statistics import UnlearnedError
from leastwise.design.unknown import require_known_functions
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.observations import Covariate, Observations
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.formula.parser import parse_expression
from leastwise.inference.residual_quartiles import FEW_DF, QUARTILE_NAMES, ResidualSummary
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution, solve
from leastwise.saving import schema
from leastwise.saving.covariances import loaded_covariance
from leastwise.saving.facts import loaded_facts
from leastwise.saving.migrations import migrated
from leastwise.saving.saved_triangles import loaded_triangle
from leastwise.selection.history import History, steps_table
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, require_path
from leastwise.support.records import require_agreement

# What a record of the wrong shape, such as a statistic with too few values, can raise.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, UnlearnedError)


class _Label(pydantic.BaseModel):
    format: str
    version: int


@dataclass(frozen=True)
class LoadedModels:
    """What a file holds of the models of several groups or responses."""

    formula: Formula
    responses: list[str]
    groups: Groups
    keyless: int
    models: list[tuple[FittedData[Fit], History] | str]  # text says why a model is absent


def load(path: str | os.PathLike[str]) -> tuple[FittedData[Fit], History] | LoadedModels:
    require_path(path)
    try:
        content = Path(os.path.expanduser(path)).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise LeastwiseError(f"Cannot read {path}: {error.strerror}") from error
    label = _known_label(content, path)
    try:
        if label.format == schema.FORMAT_OF_SEVERAL:
            return _several(schema.SavedModels.model_validate_json(content))
        if label.version < schema.VERSION:
            return restored(migrated(content))
        return restored(schema.SavedModel.model_validate_json(content))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        reason = f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}"
    except _DAMAGE as error:
        reason = str(error)
    raise LeastwiseError(f"The saved model {path} is damaged. {reason}")


@np.errstate(all="ignore")
def restored(saved: schema.SavedModel) -> tuple[FittedData[Fit], History]:
    linearization, entry = _linearization(saved), saved.estimator
    if entry.name not in ESTIMATORS:
        raise LeastwiseError(f"This leastwise has no estimator called '{entry.name}'.")
    estimator = ESTIMATORS[entry.name].with_options(entry.options)
    estimator.require_suitable(linearization.design.formula)
    fit = estimator.restore(linearization, entry.state)
    return FittedData(fit, None, loaded_facts(saved.facts, fit.design)), _history(saved, fit)


def _several(saved: schema.SavedModels) -> LoadedModels:
    grouping = _grouping(saved.grouping)
    groups = Groups(grouping, [_cell(each, grouping) for each in saved.cells])
    models = [x if isinstance(x, str) else restored(x) for x in saved.models]
    has_all = len(models) == len(groups) * max(len(saved.responses), 1)
    is_distinct = len(set(groups.labels)) == len(groups)
    require_agreement(
        has_all and is_distinct and not all(isinstance(x, str) for x in models), "models"
    )
    first = next(x[0].fit.design.formula for x in models if not isinstance(x, str))
    formula = parse_formula(saved.formula, known=first.predictors)
    return LoadedModels(formula, saved.responses, groups, saved.keyless, models)


def _known_label(content: bytes, path: object) -> _Label:
    try:
        label = _Label.model_validate_json(content)
    except pydantic.ValidationError:
        label = None
    if label is None or label.format not in (schema.FORMAT, schema.FORMAT_OF_SEVERAL):
        raise LeastwiseError(f"{path} is not a whole model saved by leastwise.")
    if label.version > schema.VERSION:
        raise LeastwiseError(
            f"{path} has format version {label.version}, "
            f"and this leastwise reads up to {schema.VERSION}. Upgrade leastwise."
        )
    return label


def _linearization(saved: schema.SavedModel) -> Linearization:
    design = _design(saved.design)
    require_agreement(design.formula.response is not None, "response")
    triangle = loaded_triangle(saved.triangle, design.width + 2)
    require_agreement(triangle.count <= saved.tally.used, "counts of rows")
    solution = _stored_solution(saved.solution, solve(triangle, design.formula.intercept))
    typical = saved.covariates.items()
    covariates = {name: Covariate(at[0] if at else np.nan, frozenset(at)) for name, at in typical}
    observations = Observations(
        **dict(saved.tally), covariates=covariates, extents=Extents(saved.extents)
    )
    return Linearization(design, observations, triangle, solution)


def _stored_solution(saved: schema.SavedSolution, solved: Solution) -> Solution:
    """The stored figures, provided that they are the triangle's up to rounding."""
    coefficients, shifted = np.array(saved.coefficients), np.array(saved.shifted_coefficients)
    require_agreement(len(coefficients) == len(shifted) == len(solved.kept), "coefficients")
    slack = 1e-6 * solved.rss**0.5 + 100 * solved.rounding
    require_agreement(abs(saved.rss**0.5 - solved.rss**0.5) <= slack, "residual sum of squares")
    for stored, ours, root in (
        (coefficients, solved.coefficients, solved.root),
        (shifted, solved.shifted_coefficients, solved.inverse),
    ):
        allowed = slack * column_norms(root.T) + 1e-9 * np.abs(ours)
        require_agreement(bool((np.abs(stored - ours) <= allowed).all()), "coefficients")
    return replace(solved, coefficients=coefficients, shifted_coefficients=shifted, rss=saved.rss)


def _design(saved: schema.SavedDesign) -> Design:
    f = saved.formula
    require_agreement(len(f.terms) <= limits.TERMS, "terms")
    terms = tuple(Term(map(parse_expression, term)) for term in f.terms)
    offsets = tuple(map(parse_expression, f.offsets))
    absorbed = tuple(Term(map(parse_expression, effect)) for effect in f.absorbed)
    response = parse_expression(f.response) if f.response else None
    formula = Formula(response, terms, f.intercept, offsets, f.typed, absorbed)
    reparsed = parse_formula(str(formula), known=formula.predictors)
    require_agreement(
        reparsed == formula and all(len(term.members) == len(term) for term in terms), "terms"
    )
    recipe = Recipe(
        formula,
        frozenset(saved.columns),
        parse_expression(saved.weights) if saved.weights else None,
        parse_expression(saved.subset) if saved.subset else None,
        tuple(map(parse_expression, saved.also_complete)),
        saved.statistics,
        saved.subset_statistics,
        tuple(map(parse_expression, saved.other_responses)),
        _group(saved.group) if saved.group else None,
    )
    for expression in recipe.variables:
        require_known_functions(expression)
        read = {
            x for name in expression.names() for x in matrix_columns(name, recipe.learned) or [name]
        }
        require_agreement({*recipe.data_columns, *NAMED_CONSTANTS} >= read, "columns")
    require_agreement(saved.variables.keys() == {v.text for v in formula.predictors}, "variables")
    variables = {}
    for expression in formula.predictors:
        v = saved.variables[expression.text]
        require_agreement(len(set(v.levels)) == len(v.levels) != 1, "levels")
        contrast = as_contrast(v.contrast, expression.text, v.levels)
        variables[expression] = Variable(expression, tuple(v.suffixes), tuple(v.levels), contrast)
    design = within_limits(
        Design(recipe, variables, saved.kinds, saved.zones, saved.decimal, tuple(saved.percentages))
    )
    # Evaluating on no rows tries every frozen statistic.
    frame = design.new_frame(Chunk(dict.fromkeys(recipe.columns, np.empty(0)), 0))
    for expression, variable in variables.items():
        if not variable.is_factor:
            columns = np.atleast_2d(frame.variables[expression].numbers())
            require_agreement(len(columns) == len(variable.suffixes), "variables")
    return design


def _group(saved: schema.SavedGroup) -> GroupKey:
    grouping = _grouping(saved.grouping)
    key = GroupKey(grouping, _cell(saved.cell, grouping))
    require_agreement(bool(key.cell) and bool(str(key)), "group")
    return key


def _grouping(saved: schema.SavedDesign) -> Grouping:
    require_agreement(saved.group is None, "group")
    design = _design(saved)
    require_agreement(design.kinds.keys() >= set(design.recipe.columns), "group")
    return Grouping.of(design)


def _cell(saved: Sequence[str | tuple[float, float]], grouping: Grouping) -> Cell:
    require_agreement(len(saved) == len(grouping.ways), "group")
    return tuple(x if isinstance(x, str) else complex(*x) if x[1] else x[0] for x in saved)


def _history(saved: schema.SavedModel, fit: Fit) -> History:
    table = residuals = None
    if steps := saved.steps:
        require_agreement(
            all(len(values) == len(steps.moves) for values in steps.columns.values()), "steps"
        )
        table = steps_table(steps.moves, {k: np.array(v, float) for k, v in steps.columns.items()})
    require_agreement(fit.shows_residuals == (saved.residuals is not None), "residuals")
    if saved.residuals is not None:
        shown = len(QUARTILE_NAMES) if fit.df_residual > FEW_DF else fit.observations.used
        counts = {len(saved.residuals), len(saved.residual_names), shown if fit.df_residual else 0}
        require_agreement(len(counts) == 1, "residuals")
        residuals = ResidualSummary(saved.residual_names, saved.residuals)
    vcov = loaded_covariance(saved.vcov, fit) if saved.vcov else None
    return History(saved.chosen_by, table, residuals, vcov)
