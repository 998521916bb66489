"""`at=`: values at which to hold some of the data's columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical, is_missing, label_of
from leastwise.data.sources.convert import as_column
from leastwise.data.sources.long_numbers import identities
from leastwise.data.sources.times import Times
from leastwise.design.design import Design
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, suggestion


def settings_of(design: Design, at: Any) -> dict[str, list[Any]]:
    """The user's `at`, checked, with a list of values for each column or factor that it names."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise LeastwiseError(
            'at must map columns to values, as in {"age": 40} or {"age": [30, 50]}.'
        )
    factors = (v.text for v in design.formula.predictors if design.variables[v].is_factor)
    known = dict.fromkeys([*design.recipe.columns_of(design.inputs), *factors])
    settings = {}
    for name, given in at.items():
        if name not in known:
            raise LeastwiseError(
                f"at names '{name}', which is no predictor. {suggestion(str(name), known)}"
            )
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        settings[name] = list(given) if is_several else [given]
        if not settings[name] or is_missing(as_column(settings[name], name)).any():
            raise LeastwiseError(f"at must give {name} one or more values, with none missing.")
    return settings


def as_fitted(design: Design, name: str, values: list[Any]) -> Column:
    """The user's values for the column `name`, with any times in the fit's unit and time zone."""
    chunk = Chunk({name: as_column(values, name)}, len(values))
    design.require_same_kinds(chunk)
    column = design.in_fitted_units(chunk).columns[name]
    if isinstance(column, Factor) and design.kinds.get(name) in ("numbers", "float64"):
        raise LeastwiseError(f"{name} is numeric, so at must give it numbers, not {values[0]!r}.")
    return column


def as_keys(column: Column) -> list[Any]:
    """A column's values as plain Python texts or numbers, for the key columns of a table."""
    if isinstance(column, Factor):
        return [column.levels[code] for code in column.codes]
    if isinstance(column, Logical):
        return [label_of(bool(x)) for x in column.values]
    if isinstance(column, Times) and not column.is_span:
        return list(map(column.label, identities(column.values).tolist()))
    numbers = column.values if isinstance(column, Times) else column
    return list(np.asarray(numbers).tolist())


def written(key: object) -> str:
    """A key as it appears in a label. A number has no commas, since those separate the keys."""
    if isinstance(key, float):
        return in_prose(key, 5).replace(",", "")
    return without_midnight(str(key))


def without_midnight(level: str) -> str:
    """The level without a final 00:00:00, which pandas adds because it holds a date as a time."""
    return level.removesuffix(" 00:00:00")
