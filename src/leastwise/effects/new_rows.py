"""Reading new rows as the fit read its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number
from os import PathLike

import numpy as np

from leastwise.data.opening import Data, open_source
from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.operand import matrix_columns, matrix_key
from leastwise.design.recipe import ModelFrame, Recipe
from leastwise.fitting.lags import with_lags
from leastwise.formula.formula import Formula
from leastwise.formula.lags import lags_in, names_behind
from leastwise.formula.syntax import Expression
from leastwise.support.errors import LeastwiseError, listing, misspelt

_MOST_IN_EXAMPLE = 6  # how many columns an example of new data may name


def open_new(new: Data, formula: Formula, by: Sequence[Expression] = ()) -> Source:
    """Open the rows to predict. Bare values, as in `predict(3)`, are refused with an example."""
    if not _is_bare(new):
        return open_source(new)
    inputs = [*formula.predictors, *formula.offsets, *by]
    names = list(dict.fromkeys(name for x in inputs for name in names_behind(x))) or ["x"]
    value = repr(new) if len(names) == 1 and type(new) in (int, float) else "..."
    entries = [f"{name!r}: {value}" for name in names[:_MOST_IN_EXAMPLE]]
    if len(names) > _MOST_IN_EXAMPLE:
        entries.append("...")
    raise LeastwiseError(
        f"New values need the names of their columns. Write {{{', '.join(entries)}}}, "
        "or give a frame with those columns."
    )


def _is_bare(new: Data) -> bool:
    """Return whether `new` is a number, or a list or an array of values without names."""
    if isinstance(new, list | tuple):
        return not all(isinstance(x, str | PathLike | Mapping) for x in new)
    return isinstance(new, Number | range | np.ndarray)


def read_as_fitted(design: Design, source: Source) -> Source:
    """The new rows, read with the fit's text columns and decimal mark in place of guesses."""
    require_percent_signs(design, source)
    return with_fitted_lags(
        design.recipe, source.for_prediction(design.text_levels(), design.decimal)
    )


def with_fitted_lags(recipe: Recipe, source: Source) -> Source:
    """The new rows with the fit's lags, which come from their own earlier rows.

    A lag in the response is added only if the new rows have its columns.
    """
    formula = recipe.formula
    needed = lags_in([*formula.predictors, *formula.offsets, *formula.random_slopes])
    optional = lags_in([formula.response, recipe.weights])
    wanted = needed + [x for x in optional if all(map(source.answers_to, names_behind(x)))]
    wanted = [x for x in wanted if not (source.has(x.name) or x.name in source.matrices)]
    keys = [name for x in (recipe.unit, recipe.time) if x for name in x.names()]
    if absent := [name for name in keys if not source.answers_to(name)]:
        if not set(wanted) & set(needed):
            return source
        what = "was given as an array" if absent[0].startswith("(") else "is not in the new data"
        raise LeastwiseError(
            f"{wanted[0]} is found from the new data's own earlier rows, but "
            f"{absent[0].strip('()')} "
            f"{what}. Make it a column of both tables, or give a column named '{wanted[0]}'."
        )
    return with_lags(source, recipe, wanted, recipe.learned_for_subset)


def require_percent_signs(design: Design, source: Source) -> None:
    """Refuse a file that lacks the % sign of the fitted data, since 25 could be 25% or 2,500%."""
    present = [name for name in design.percentages if source.answers_to(name)]
    for name, has_sign in source.written_as_percentages(present).items():
        if not has_sign:
            raise LeastwiseError(
                f"{name} was written with a % sign in the fit, and has none in the new data. "
                "Write 25% for a quarter there too."
            )


def columns_needed(design: Design, source: Source, also: Sequence[Expression] = ()) -> list[str]:
    """The data's columns behind the predictors, the offsets and the expressions in `also`.

    It raises if the new data lacks one, or if a matrix in it does not match the fit's.
    """
    learned = design.recipe.learned
    for name, suffixes in source.matrices.items():
        if list(learned.get(matrix_key(name), suffixes)) != list(suffixes):
            fitted = listing(learned[matrix_key(name)])
            raise LeastwiseError(f"The matrix {name} must have the fit's columns: {fitted}.")
    for name in (x for v in design.inputs for x in v.names()):
        if matrix_columns(name, learned) and name not in source.matrices:
            raise LeastwiseError(
                f"The new data must hold {name} as an array of two dimensions, or a frame."
            )
    columns = design.recipe.columns_of([*design.inputs, *also])
    for term in design.formula.random:
        absent = [x for x in design.recipe.columns_of(term.group) if not source.answers_to(x)]
        if absent and absent[0] in columns:
            raise LeastwiseError(
                f"The new data has no column '{absent[0]}', which the random effects need. To "
                "predict for the population, without them, use predict(new, random=False)."
            )
    require_new_columns(columns, source)
    return columns


def require_new_columns(columns: Sequence[str], source: Source) -> None:
    """Refuse new data that lacks any of the `columns`, and say what to add or to rename."""
    absent = [x for x in columns if not (source.answers_to(x) or x in source.matrices)]
    if not absent:
        return
    unused = [name for name in source.names if name not in columns]
    if similar := misspelt(absent[0], unused):
        advice = f"If '{similar}' is that column, rename it."
    else:
        advice = f"Add {listing(absent)}, which the model needs. {source.advice}".strip()
    raise LeastwiseError(f"There is no column '{absent[0]}' in the new data. {advice}")


def weights_in(source: Source, recipe: Recipe) -> Expression | None:
    """The expression for the fit's weights, or None unless the new data has all that it reads."""
    columns = recipe.columns_of(filter(None, [recipe.weights]))
    # Weights that were given as an array go by the name "(weights)", and suit only the fit's rows.
    is_known = all(source.answers_to(x) and not x.startswith("(weights)") for x in columns)
    return recipe.weights if is_known else None


def with_seen_levels(design: Design, frame: ModelFrame) -> ModelFrame:
    """The rows in which every factor has a level that the fit saw."""
    is_seen = np.ones(frame.chunk.size, bool)
    for predictor, variable in design.variables.items():
        if variable.is_factor and predictor in frame.variables:
            is_seen &= frame.variables[predictor].factor().codes_among(variable.levels) >= 0
    if is_seen.all():
        return frame
    kept = np.flatnonzero(is_seen)
    chunk = frame.chunk[kept]
    variables = {v: x.in_rows(kept, chunk) for v, x in frame.variables.items()}
    return replace(frame, chunk=chunk, variables=variables)
