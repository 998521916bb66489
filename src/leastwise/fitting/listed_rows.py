"""Rows that the user lists: by their numbers from 1, as in R, or by their labels."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from leastwise.arrays import Vector
from leastwise.errors import LeastwiseError, suggestion
from leastwise.sources.columns import Factor
from leastwise.sources.convert import as_column, library_of
from leastwise.sources.source import Source


def times_listed(role: str, given: Any, source: Source) -> Vector:
    """How often each row of the data is listed."""
    if library_of(given) == "pandas" and not hasattr(given, "iloc"):  # an index holds labels
        return _by_index(role, given, source)
    column = as_column(given, role)
    if isinstance(column, np.ndarray):
        return _by_number(role, column, source.count())
    if not isinstance(column, Factor) or (column.codes < 0).any():
        raise LeastwiseError(f"{role} must list row numbers or row labels, with none missing.")
    labels = [str(x) for part in source.map(lambda c: c.names().labels, []) for x in part]
    return _by_label(role, [column.levels[code] for code in column.codes], labels)


def _by_number(role: str, numbers: Vector, count: int) -> Vector:
    """Negative numbers list all the other rows."""
    rows = np.abs(numbers)
    if not ((rows >= 1) & (rows <= count) & (rows % 1 == 0)).all() or len({*np.sign(numbers)}) > 1:
        raise LeastwiseError(
            f"{role} must be true or false for each row, row labels, or row numbers from 1 to "
            f"{count:,} as in R (negative to leave rows out)."
        )
    times = np.bincount(rows.astype(np.intp) - 1, minlength=count)
    if len(numbers) == count > 2 and (times[2:] == 0).all():
        raise LeastwiseError(
            f"{role} has a number for each row, but as row numbers they name only rows 1 and 2. "
            "Give true or false for each row."
        )
    return np.asarray(times == 0 if (numbers < 0).any() else times, float)


def _by_index(role: str, index: Any, source: Source) -> Vector:
    labels = source.map(lambda chunk: chunk.names().for_pandas(), [])
    return _by_label(role, list(index), [label for part in labels for label in part])


def _by_label(role: str, wanted: list[Any], labels: list[Any]) -> Vector:
    times, known = Counter(wanted), Counter(labels)
    for label in times:
        if not known[label]:
            hint = suggestion(str(label), [str(x) for x in labels[:2000]])
            raise LeastwiseError(f"{role} lists '{label}', but no row has that label. {hint}")
        if known[label] > 1:
            raise LeastwiseError(
                f"{role} lists '{label}', which is the label of {known[label]:,} rows. "
                "Give true or false for each row."
            )
    return np.array([times[label] for label in labels], float)
