"""What it means for some variables to be 0, and whether the data has rows like that."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.design.contrasts import OwnContrasts
from leastwise.design.design import Design
from leastwise.design.functions import subject_of, traits
from leastwise.effects.overlap import has_rows_like
from leastwise.effects.predictors import has_two_values
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Expression
from leastwise.report.response_words import pure_log_base
from leastwise.report.steps import is_standardized
from leastwise.support.arrays import Vector
from leastwise.support.errors import listing


def why_zero_is_unreadable(
    sample: Sample, variables: Sequence[Expression], given: Mapping[Expression, float] | None = None
) -> str | None:
    """The reason why a coefficient that holds where these variables are 0 has no reading.

    The result is a clause, or None if that point has a plain meaning and rows like it exist.
    `given` holds some other variables at a value, which for a factor is the position of a level.
    """
    design = sample.fit.design
    settings = {}
    for variable in variables:
        coded = design.variables[variable]
        if isinstance(coded.contrast, OwnContrasts) and not np.allclose(
            np.sum(coded.contrast.rows, axis=0), 0
        ):
            return f"it holds where the contrasts of {subject_of(variable)} are all 0"
        if is_curve(design, variable):
            columns = listing(design.recipe.columns_of([variable]))
            return f"it depends on how the curve in {columns} is written"
        if not coded.is_factor or coded.contrast == "treatment":  # any other is averaged over
            settings[variable] = 0.0
    for variable in settings:
        if not _occurs(sample, {variable: 0.0}):
            return f"it holds where {at_zero(sample.fit, variable)}, which is outside the data"
    if settings and not _occurs(sample, {**settings, **(given or {})}):
        where = listing([at_zero(sample.fit, x) for x in settings], most=4)
        rows = "no row that it compares" if given else "no row"
        return f"it holds where {where}, and {rows} is like that"
    return None


def _occurs(sample: Sample, settings: Mapping[Expression, float]) -> bool:
    """Whether some rows are like these values of the variables, all at once."""
    columns: list[Vector] = []
    are_levels, point = [], []
    for variable, value in settings.items():
        is_factor = sample.fit.design.variables[variable].is_factor
        for column in np.atleast_2d(sample.matrix.variables[variable.text]):
            columns.append(column)
            # A standardized variable is 0 at its mean, which stands for an average over the rows.
            is_pair = has_two_values(column) and not is_standardized(variable)
            are_levels.append(is_factor or is_pair)
            point.append([value])
    return bool(has_rows_like(columns, are_levels, np.array(point))[0])


def at_zero(fit: Fit, expression: Expression) -> str:
    """A clause that says what it means for a variable's columns to be 0."""
    design = fit.design
    variable = design.variables[expression]
    if variable.is_factor:
        is_baseline = variable.contrast == "treatment"
        level = variable.levels[0] if is_baseline else "averaged over its levels"
        if not (is_baseline or fit.link.is_identity):
            level += f" on the {fit.link.name} scale"
        return f"{subject_of(expression)} is {level}"
    if expression in design.time_units and design.kinds.get(expression.names()[0]) != "span":
        return f"{expression} is in 1970"
    return number_at_zero(expression)


def number_at_zero(expression: Expression) -> str:
    if pure_log_base(expression):
        return f"{expression.children[0]} is 1"
    if is_standardized(expression):
        return f"{expression.children[0]} is at its mean"
    return f"{expression} is 0"


def is_curve(design: Design, variable: Expression) -> bool:
    """Whether a variable is a basis for a curve, such as a polynomial or a spline."""
    is_wide = len(design.variables[variable].suffixes) > 1
    return traits(variable).is_curve or (is_wide and not design.is_matrix(variable))
