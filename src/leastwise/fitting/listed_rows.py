"""Finding the rows that the user lists, by their numbers from 1 (as in R) or by their labels.

Throughout, `role` is the name of the argument, such as "subset", for use in error messages.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Factor, Logical, label_of
from leastwise.data.sources.convert import as_column, library_of
from leastwise.data.sources.frames import require_same_index
from leastwise.data.sources.source import Source
from leastwise.support.arrays import Indices, Vector
from leastwise.support.errors import LeastwiseError, suggestion


def times_listed(role: str, given: Any, source: Source) -> Vector:
    """Return the number of times that each row of the data is listed in `given`."""
    if _is_pandas_index(given):
        return _by_index(role, given, source)
    column = as_column(given, role)
    if isinstance(column, np.ndarray):
        return _by_number(role, column, source.count())
    if not isinstance(column, Factor) or (column.codes < 0).any():
        raise LeastwiseError(f"{role} must list row numbers or row labels, with none missing.")
    return _by_label(role, [column.levels[code] for code in column.codes], _labels(source), source)


def rows_as_shown(role: str, given: Any, source: Source) -> Indices:
    """Return the positions of rows that are listed by the names that plots and checks show.

    If the rows have labels and all of them are whole numbers, a listed number is taken as a label
    and not as a row number. One row on its own, or a truth value for each row, is accepted too.
    """
    given = given if isinstance(given, Sized) and not isinstance(given, str) else [given]
    if getattr(given, "ndim", 1) != 1 or isinstance(given, Mapping):
        raise LeastwiseError(f"{role} must list row numbers or row labels.")
    column = as_column(given, role)
    if isinstance(column, Logical) and len(given) == source.count():
        require_same_index(role, given, source.index)
        return np.flatnonzero(column.values == 1)
    if (
        isinstance(column, np.ndarray)
        and not _is_pandas_index(given)
        and source.schema([]).origin.is_labelled
    ):
        labels = _labels(source)
        if all(map(str.isdecimal, labels)):
            wanted = list(map(label_of, column.tolist()))
            return np.flatnonzero(_by_label(role, wanted, labels, source))
    return np.flatnonzero(times_listed(role, given, source))


def _is_pandas_index(given: Any) -> bool:
    return library_of(given) == "pandas" and not hasattr(given, "iloc")


def _labels(source: Source) -> list[str]:
    return [str(x) for part in source.map(lambda chunk: chunk.names().labels, []) for x in part]


def _by_number(role: str, numbers: Vector, count: int) -> Vector:
    """Return how often each of `count` rows is listed by its number.

    As in R, negative numbers select all the rows except those.
    """
    rows = np.abs(numbers)
    if not ((rows >= 1) & (rows <= count) & (rows % 1 == 0)).all() or len({*np.sign(numbers)}) > 1:
        raise LeastwiseError(
            f"{role} must be true or false for each row, row labels, or row numbers from 1 to "
            f"{count:,} as in R (negative to leave rows out)."
        )
    times = np.bincount(rows.astype(np.intp) - 1, minlength=count)
    # A column of 1s and 2s is more likely a coded condition than a list of row numbers.
    if len(numbers) == count > 2 and (times[2:] == 0).all():
        raise LeastwiseError(
            f"{role} has a number for each row, but as row numbers they name only rows 1 and 2. "
            "Give true or false for each row."
        )
    return np.asarray(times == 0 if (numbers < 0).any() else times, float)


def _by_index(role: str, index: Any, source: Source) -> Vector:
    """Return how often each row is listed in a pandas index, whose labels need not be text."""
    labels = source.map(lambda chunk: chunk.names().for_pandas(), [])
    return _by_label(role, list(index), [label for part in labels for label in part], source)


def _by_label(role: str, wanted: list[Any], labels: list[Any], source: Source) -> Vector:
    """Return how often each row of the data is listed in `wanted`.

    `labels` has the label of each row of the source. Each wanted label must name exactly one row.
    """
    times = Counter(wanted)
    known = Counter(labels)
    for label in times:
        if not known[label]:
            hint = suggestion(str(label), [str(x) for x in labels[:2000]])
            raise LeastwiseError(f"{role} lists '{label}', but no row has that label. {hint}")
        if known[label] > 1:
            raise LeastwiseError(
                f"{role} lists '{label}', which is the label of {known[label]:,} rows. "
                "Give true or false for each row."
            )
    listed = np.array([times[label] for label in labels], float)
    own = source.own_positions()
    return listed if own is None else np.bincount(own, listed, source.count()).astype(float)
