"""The formula functions that read the calendar. Names of months and days are in English."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from leastwise.data.sources.columns import Factor
from leastwise.data.sources.convert import as_column
from leastwise.data.sources.times import DAYS, Times
from leastwise.design.operand import Operand, Value, is_true

if TYPE_CHECKING:
    import polars as pl

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_LOCAL_CLOCK = Times(np.empty(0), "seconds")  # it has no zone, so times convert to local readings


def as_date(x: Operand) -> Value:
    """R's `as.Date`: the local date of each time or ISO text, in whole days since 1970."""
    days = replace(DAYS, values=np.floor(x.times(DAYS).values))
    if isinstance(x.value, tuple):
        return tuple(replace(days, values=day) for day in days.values)
    return days


def part(name: str) -> Callable[[Operand], Value]:
    """Return the formula function that gives a part of a date, such as "year", as a number."""
    return lambda x: getattr(_local_times(x).dt, name)().cast(float).to_numpy()


def month(x: Operand, label: Operand | None = None) -> Value:
    """The month from 1 to 12 or, with `label`, as an ordered factor of names, as in lubridate."""
    numbers = _local_times(x).dt.month()
    if not is_true(label):
        return numbers.cast(float).to_numpy()
    codes = numbers.fill_null(0).to_numpy().astype(np.intp) - 1
    return replace(Factor.declared(codes, _MONTHS), ordered=True)


def months(x: Operand, abbreviate: Operand | None = None) -> Value:
    return _as_text(x, "%b" if is_true(abbreviate) else "%B")


def weekdays(x: Operand, abbreviate: Operand | None = None) -> Value:
    return _as_text(x, "%a" if is_true(abbreviate) else "%A")


def quarters(x: Operand) -> Value:
    return as_column("Q" + _local_times(x).dt.quarter().cast(str), "quarters")


def formatted(x: Operand, format: Operand) -> Value:
    """R's `format` for dates and times, with a layout such as "%Y-%m"."""
    import polars as pl

    if not isinstance(format.value, str):
        raise format.must_be('a format in quotes, such as "%Y-%m"')
    try:
        return _as_text(x, format.value)
    except pl.exceptions.PolarsError:
        raise format.must_be('a format for local dates and times, such as "%Y-%m"') from None


def _as_text(x: Operand, layout: str) -> Value:
    """Return the local times as a column of text, in a `strftime` layout."""
    return as_column(_local_times(x).dt.to_string(layout), layout)


def _local_times(x: Operand) -> pl.Series:
    """Return Polars datetimes, to the second, as the clock read in the column's own time zone."""
    import polars as pl

    is_time = isinstance(x.value, Factor) or (isinstance(x.value, Times) and not x.value.is_span)
    if x.is_constant or not (is_time or x.missing().all()):
        raise x.must_be("a column of dates or times")
    seconds = x.times(_LOCAL_CLOCK).values
    whole = pl.Series(np.floor(seconds), nan_to_null=True).cast(pl.Int64, strict=False)
    return (whole * 1000).cast(pl.Datetime("ms"))
