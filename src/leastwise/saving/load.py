"""Reading a saved model back, trusting nothing in the file.

Pydantic checks the type and range of each field. The functions here check that the fields agree
with each other, so that a damaged file is refused when it is loaded and not when it is used.
"""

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


class _Header(pydantic.BaseModel):
    """The two fields that every version has, which say how to read the rest of the file."""

    format: str
    version: int


@dataclass(frozen=True)
class LoadedModels:
    """What a file holds of the models of several groups or responses."""

    formula: Formula
    responses: list[str]
    groups: Groups
    rows_without_group: int  # the number of rows that are in no group
    models: list[tuple[FittedData[Fit], History] | str]  # text says why a model is absent


def load(path: str | os.PathLike[str]) -> tuple[FittedData[Fit], History] | LoadedModels:
    """Read a file of any version, and return its one model or its several."""
    require_path(path)
    try:
        content = Path(os.path.expanduser(path)).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise LeastwiseError(f"Cannot read {path}: {error.strerror}") from error
    header = _checked_header(content, path)
    try:
        if header.format == schema.FORMAT_OF_SEVERAL:
            return _loaded_models(schema.SavedModels.model_validate_json(content))
        if header.version < schema.VERSION:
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
    """Rebuild a model from its record. The result has a fit and a history, but no rows."""
    linearization = _loaded_linearization(saved)
    entry = saved.estimator
    if entry.name not in ESTIMATORS:
        raise LeastwiseError(f"This leastwise has no estimator called '{entry.name}'.")
    estimator = ESTIMATORS[entry.name].with_options(entry.options)
    estimator.require_suitable(linearization.design.formula)
    fit = estimator.restore(linearization, entry.state)
    history = _loaded_history(saved, fit)
    return FittedData(
        fit,
        None,
        loaded_facts(saved.facts, fit.design, history.vcov.kind if history.vcov else None),
    ), history


def _loaded_models(saved: schema.SavedModels) -> LoadedModels:
    grouping = _loaded_grouping(saved.grouping)
    groups = Groups(grouping, [_loaded_cell(each, grouping) for each in saved.cells])
    models = [x if isinstance(x, str) else restored(x) for x in saved.models]
    has_all = len(models) == len(groups) * max(len(saved.responses), 1)
    is_distinct = len(set(groups.labels)) == len(groups)
    has_a_fit = not all(isinstance(x, str) for x in models)
    require_agreement(has_all and is_distinct and has_a_fit, "models")
    first = next(x[0].fit.design.formula for x in models if not isinstance(x, str))
    formula = parse_formula(saved.formula, known=first.predictors)
    return LoadedModels(formula, saved.responses, groups, saved.rows_without_group, models)


def _checked_header(content: bytes, path: object) -> _Header:
    """Return the file's format and version, and refuse any that this release cannot read."""
    try:
        header = _Header.model_validate_json(content)
    except pydantic.ValidationError:
        header = None
    if header is None or header.format not in (schema.FORMAT, schema.FORMAT_OF_SEVERAL):
        raise LeastwiseError(f"{path} is not a whole model saved by leastwise.")
    if header.version > schema.VERSION:
        raise LeastwiseError(
            f"{path} has format version {header.version}, "
            f"and this leastwise reads up to {schema.VERSION}. Upgrade leastwise."
        )
    return header


def _loaded_linearization(saved: schema.SavedModel) -> Linearization:
    """Rebuild the least-squares problem on which the fit rests, with its solution."""
    design = _loaded_design(saved.design)
    require_agreement(design.formula.response is not None, "response")
    triangle = loaded_triangle(saved.triangle, design.width + 2)
    require_agreement(triangle.count <= saved.tally.used, "counts of rows")
    solution = _stored_solution(saved.solution, solve(triangle, design.formula.intercept))
    covariates = {}
    for name, typical in saved.covariates.items():
        # Only the typical values were saved, and this `Covariate` gives the same ones back.
        covariates[name] = Covariate(typical[0] if typical else np.nan, frozenset(typical))
    observations = Observations(
        **dict(saved.tally),
        covariates=covariates,
        extents=Extents(saved.extents),
        cell_weights=_loaded_cell_weights(saved, design),
    )
    return Linearization(design, observations, triangle, solution)


def _loaded_cell_weights(saved: schema.SavedModel, design: Design) -> dict[tuple[str, str], float]:
    """Return the weight in each cell of the `sunab` terms, by the term's label and the level."""
    cells = {x.term.label: x.parts[0].variable.levels[1:] for x in design.terms if x.has_cohorts}
    weights = saved.cell_weights
    sizes_agree = {k: len(x) for k, x in cells.items()} == {k: len(x) for k, x in weights.items()}
    require_agreement(sizes_agree, "cohorts")
    return {
        (label, cell): weight
        for label in cells
        for cell, weight in zip(cells[label], weights[label], strict=True)
    }


def _stored_solution(saved: schema.SavedSolution, solved: Solution) -> Solution:
    """Return the solution with the saved coefficients and RSS in place of the recomputed ones.

    `solved` was recomputed from the saved triangle, and the two must agree up to rounding.
    """
    coefficients, shifted = np.array(saved.coefficients), np.array(saved.shifted_coefficients)
    require_agreement(len(coefficients) == len(shifted) == len(solved.kept), "coefficients")
    slack = 1e-6 * solved.rss**0.5 + 100 * solved.rounding
    require_agreement(abs(saved.rss**0.5 - solved.rss**0.5) <= slack, "residual sum of squares")
    for stored, recomputed, root in (
        (coefficients, solved.coefficients, solved.root),
        (shifted, solved.shifted_coefficients, solved.inverse),
    ):
        allowed = slack * column_norms(root.T) + 1e-9 * np.abs(recomputed)
        require_agreement(bool((np.abs(stored - recomputed) <= allowed).all()), "coefficients")
    return replace(solved, coefficients=coefficients, shifted_coefficients=shifted, rss=saved.rss)


def _loaded_formula(saved: schema.SavedFormula) -> Formula:
    """Rebuild a formula, and check that it is one that the parser could have produced."""
    require_agreement(len(saved.terms) <= limits.TERMS, "terms")
    terms = tuple(Term(map(parse_expression, term)) for term in saved.terms)
    offsets = tuple(map(parse_expression, saved.offsets))
    absorbed = tuple(Term(map(parse_expression, effect)) for effect in saved.absorbed)
    response = parse_expression(saved.response) if saved.response else None
    bars = tuple(bar for text in saved.bars for bar in parse_formula(f"~ {text}").bars)
    formula = Formula(response, terms, saved.intercept, offsets, saved.typed, absorbed, bars)
    instruments = tuple(Term(map(parse_expression, term)) for term in saved.instruments)
    formula = replace(
        formula, endogenous=tuple(terms[j] for j in saved.endogenous), instruments=instruments
    )
    reparsed = parse_formula(str(formula), known=formula.predictors)
    if instruments and set(reparsed.terms) == set(
        terms
    ):  # ivreg's terms have an order of their own
        reparsed = replace(reparsed, terms=terms)
    repeats_no_variable = all(len(term.members) == len(term) for term in terms)
    require_agreement(reparsed == formula and repeats_no_variable, "terms")
    return formula


def _loaded_recipe(saved: schema.SavedDesign) -> Recipe:
    """Rebuild a recipe, and check that its variables use only known functions and columns."""
    recipe = Recipe(
        _loaded_formula(saved.formula),
        frozenset(saved.columns),
        parse_expression(saved.weights) if saved.weights else None,
        parse_expression(saved.subset) if saved.subset else None,
        tuple(map(parse_expression, saved.also_complete)),
        saved.statistics,
        saved.subset_statistics,
        tuple(map(parse_expression, saved.other_responses)),
        unit=parse_expression(saved.unit) if saved.unit else None,
        time=parse_expression(saved.time) if saved.time else None,
        group=_loaded_group(saved.group) if saved.group else None,
    )
    for expression in recipe.variables:
        require_known_functions(expression)
        columns_read: set[str] = set()
        for name in expression.names():  # the name of a matrix stands for all its columns
            columns_read.update(matrix_columns(name, recipe.learned) or [name])
        require_agreement({*recipe.data_columns, *NAMED_CONSTANTS} >= columns_read, "columns")
    return recipe


def _loaded_design(saved: schema.SavedDesign) -> Design:
    """Rebuild a design, and check that each variable gives the columns that were saved for it."""
    recipe = _loaded_recipe(saved)
    predictors = recipe.formula.coded_variables
    require_agreement(saved.variables.keys() == {v.text for v in predictors}, "variables")
    variables = {}
    for expression in predictors:
        entry = saved.variables[expression.text]
        # A factor has two or more distinct levels, and a number has none.
        require_agreement(len(set(entry.levels)) == len(entry.levels) != 1, "levels")
        contrast = as_contrast(entry.contrast, expression.text, entry.levels)
        variables[expression] = Variable(
            expression, tuple(entry.suffixes), tuple(entry.levels), contrast
        )
    how_read = saved.kinds, saved.zones, saved.decimal, tuple(saved.percentages)
    design = within_limits(Design(recipe, variables, *how_read, saved.response_levels))
    # Evaluating the design on no rows uses every saved statistic, and so finds any damaged one.
    frame = design.new_frame(Chunk(dict.fromkeys(recipe.columns, np.empty(0)), 0), predictors)
    for expression, variable in variables.items():
        if not variable.is_factor:
            columns = np.atleast_2d(frame.variables[expression].numbers())
            require_agreement(len(columns) == len(variable.suffixes), "variables")
    return design


def _loaded_group(saved: schema.SavedGroup) -> GroupKey:
    """Rebuild the key of the group to which one of the models of a `by=` was fitted."""
    grouping = _loaded_grouping(saved.grouping)
    key = GroupKey(grouping, _loaded_cell(saved.cell, grouping))
    require_agreement(bool(key.cell) and bool(str(key)), "group")
    return key


def _loaded_grouping(saved: schema.SavedDesign) -> Grouping:
    """Rebuild the variables of a `by=`, whose design cannot itself belong to a group."""
    require_agreement(saved.group is None, "group")
    design = _loaded_design(saved)
    require_agreement(design.kinds.keys() >= set(design.recipe.columns), "group")
    return Grouping.of(design)


def _loaded_cell(saved: Sequence[str | tuple[float, float]], grouping: Grouping) -> Cell:
    """Return a group's value of each variable in the grouping."""
    require_agreement(len(saved) == len(grouping.ways), "group")
    return tuple(map(_loaded_value, saved))


def _loaded_value(saved: str | tuple[float, float]) -> str | float | complex:
    """Return text or a number. An integer too long for a float is complex: float and remainder."""
    if isinstance(saved, str):
        return saved
    number, remainder = saved
    return complex(number, remainder) if remainder else number


def _loaded_history(saved: schema.SavedModel, fit: Fit) -> History:
    """Rebuild what a model keeps besides its fit: its search, residuals and own covariance."""
    table = residuals = None
    if steps := saved.steps:
        require_agreement(
            all(len(values) == len(steps.moves) for values in steps.columns.values()), "steps"
        )
        table = steps_table(steps.moves, {k: np.array(v, float) for k, v in steps.columns.items()})
    require_agreement(fit.shows_residuals == (saved.residuals is not None), "residuals")
    if saved.residuals is not None:
        # As in R, a summary shows the quartiles, or every residual if there are few df.
        if fit.df_residual > FEW_DF:
            shown = len(QUARTILE_NAMES)
        elif fit.df_residual:
            shown = fit.observations.used
        else:
            shown = 0
        require_agreement(len(saved.residuals) == len(saved.residual_names) == shown, "residuals")
        residuals = ResidualSummary(saved.residual_names, saved.residuals)
    vcov = loaded_covariance(saved.vcov, fit) if saved.vcov else None
    return History(saved.chosen_by, table, residuals, vcov)
