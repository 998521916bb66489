"""This module converts columns of pandas, Polars, Arrow, NumPy and plain Python to `Column`s.

Throughout, `name` is the column's name, which is needed only for error messages.
"""

import datetime as dt
import functools
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.columns import Column, Factor, Logical, label_of, numbers_in
from leastwise.data.sources.long_numbers import (
    LARGEST_EXACT_INTEGER,
    from_integers,
    remainders_of,
    with_remainders,
)
from leastwise.data.sources.times import EPOCH, NO_ONE_ZONE, Times, zone_name
from leastwise.support.arrays import Indices, Vector
from leastwise.support.errors import LeastwiseError, encodable
from leastwise.support.threads import THREADS, in_threads

if TYPE_CHECKING:
    import polars as pl

_SECOND = np.timedelta64(1, "s")


def library_of(value: object) -> str:
    """Return the name of the data library that a value belongs to, without importing any.

    The result is "pandas", "polars", "pyarrow", "dask" or "numpy", and otherwise "python".
    """
    kind: type = type(value)
    return _library_defining(kind)


@functools.lru_cache
def _library_defining(kind: type) -> str:
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    known = ("pandas", "polars", "pyarrow", "dask", "numpy")
    return next((library for library in libraries if library in known), "python")


# A Polars column of text with more rows than this is coded in several threads.
_LONG_TEXT = 2**17


def as_column(values: Any, name: str) -> Column:
    """Convert one column from any library to numbers, a `Logical`, `Times` or a `Factor`."""
    match library_of(values):
        case "polars":
            return _from_polars(values, name)
        case "pandas":
            return _from_pandas(values, name)
        case "numpy":
            return _from_numpy(values, name)
        case "pyarrow":
            import polars as pl

            return _from_polars(pl.Series(values), name)
    return _from_objects(values, name)


def as_series(column: Column) -> "pl.Series":
    """Convert a `Column` back to a Polars series. A factor becomes text."""
    import polars as pl

    if isinstance(column, Factor):
        labels = np.array([*column.levels, None], object)[column.codes]
        return pl.Series(labels.tolist(), dtype=pl.String)
    values = pl.Series(np.asarray(numbers_in(column)), nan_to_null=True)
    if (remainders := remainders_of(column)) is not None:
        return values.cast(pl.Int128) + pl.Series(remainders).cast(pl.Int128)
    if isinstance(column, Logical):
        return values.cast(pl.Boolean)
    if not isinstance(column, Times):
        return values
    if column.unit == "days" and not column.is_span:
        return values.cast(pl.Int32).cast(pl.Date)
    microseconds = (values * (86_400e6 if column.unit == "days" else 1e6)).round().cast(pl.Int64)
    if column.is_span:
        return microseconds.cast(pl.Duration("us"))
    # Polars does not accept a fixed offset, such as +0530, as a time zone.
    is_offset = column.zone and column.zone[0] in "+-"
    return microseconds.cast(pl.Datetime("us", "UTC" if is_offset else column.zone))


def _from_polars(series: "pl.Series", name: str) -> Column:
    import polars as pl

    kind = series.dtype
    if kind in (pl.Float64, pl.Float32):
        return series.to_numpy()
    if kind.is_numeric() or kind == pl.Null:
        floats = series.cast(pl.Float64).to_numpy()
        if kind in (pl.Int64, pl.UInt64, pl.Int128) and _may_be_rounded(floats):
            lost = series.cast(pl.Int128) - series.cast(pl.Float64).cast(pl.Int128, strict=False)
            return with_remainders(floats, lost.cast(pl.Float64).fill_null(0).to_numpy())
        return floats
    if kind == pl.Boolean:
        return Logical(series.cast(pl.Float64).to_numpy())
    if kind == pl.Time:  # a time of day becomes seconds since midnight
        return (series.to_physical() / 1e9).to_numpy()
    if kind.is_temporal():
        return _from_numpy(series.to_numpy(), name, getattr(kind, "time_zone", None))
    if isinstance(kind, pl.Enum):
        return Factor.declared(_polars_codes(series), kind.categories.to_list())
    if kind == pl.String and len(series) > _LONG_TEXT:
        return _from_long_text(series)
    if isinstance(kind, pl.String | pl.Categorical):
        coded = series.cast(private_categories()) if kind == pl.String else series
        return Factor(_polars_codes(coded), categories_of(coded), is_text=True)
    return _from_objects(series.to_list(), name)


def _may_be_rounded(floats: Vector) -> bool:
    """Return whether any integer behind these floats is too large for a float to hold exactly."""
    largest = np.fmax.reduce(floats, initial=0), -np.fmin.reduce(floats, initial=0)
    return bool(max(largest) >= LARGEST_EXACT_INTEGER)


def private_categories() -> "pl.Categorical":
    """Return a categorical type with its own table of strings.

    The default table of Polars is global, and would keep every string that the process has seen.
    """
    import polars as pl

    return pl.Categorical(pl.Categories.random())


def _from_long_text(text: "pl.Series") -> Factor:
    """Convert a long column of text to a factor, coding its parts in several threads.

    Polars alone would use one thread. The threads assign codes in an unpredictable order, so the
    levels are sorted afterwards to make the result repeatable.
    """
    import polars as pl

    kind = private_categories()
    parts = text.to_frame().iter_slices(-(-len(text) // THREADS))
    coded = pl.concat(in_threads(lambda part: part.to_series().cast(kind), parts))
    levels = kind.categories.to_series().fill_null("")
    places = np.append(levels.rank("ordinal").to_numpy().astype(np.intp) - 1, -1)
    return Factor(places.take(_polars_codes(coded)), levels.sort().to_list(), is_text=True)


def categories_of(coded: "pl.Series") -> list[str]:
    """Return the categories of a Polars Categorical, in the order of their codes.

    Some may not occur in this series, because other columns can share its table of strings.
    """
    import polars as pl

    assert isinstance(coded.dtype, pl.Categorical)
    return [level or "" for level in coded.dtype.categories.to_series().to_list()]


def _polars_codes(series: "pl.Series") -> Indices:
    """Return the integer codes of a Categorical or an Enum, with -1 for a missing value."""
    import polars as pl

    codes = series.to_physical()
    codes = codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes
    return codes.to_numpy().astype(np.intp)


def _from_pandas(series: Any, name: str) -> Column:
    import pandas as pd

    if isinstance(series, pd.DataFrame):
        raise LeastwiseError(f"'{name}' must be one column, not a table.")
    kind = series.dtype
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return _from_numpy(series.to_numpy(), name)
    if isinstance(kind, pd.CategoricalDtype):
        codes = pd.Categorical(series).codes.astype(np.intp)
        return Factor.declared(codes, encodable(list(map(label_of, kind.categories))))
    if isinstance(kind, pd.PeriodDtype):
        return _from_numpy(period_times(series.array), name)
    if isinstance(kind, pd.IntervalDtype):
        return _from_pandas(series.astype("category"), name)
    if isinstance(kind, pd.ArrowDtype) and str(kind).startswith("dictionary"):
        from leastwise.data.sources.arrow import dictionary_series

        return as_column(dictionary_series(series.array.__arrow_array__()), name)
    if str(kind) == "string_view[pyarrow]":  # pandas cannot yet compute with these
        return as_column(series.array.__arrow_array__(), name)
    if isinstance(kind, pd.DatetimeTZDtype):
        in_utc = pd.DatetimeIndex(series).tz_convert(None).to_numpy()
        return _from_numpy(in_utc, name, zone_name(kind.tz))
    if kind.kind in "fiub":
        is_single = kind.kind == "f" and getattr(kind, "itemsize", 8) == 4
        numbers = series.to_numpy(dtype=np.float32 if is_single else np.float64, na_value=np.nan)
        if kind.kind in "iu" and _may_be_rounded(numbers):
            return from_integers(series.to_numpy(dtype=f"{kind.kind}8", na_value=0), numbers)
        return Logical(numbers) if kind.kind == "b" else numbers
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise _unusable(name, "lists or other collections") from None
    if kind.type is str:
        return Factor(codes, encodable(distinct.tolist()), is_text=True)
    return _from_distinct(codes, distinct.tolist(), name)


def period_times(periods: Any) -> NDArray[Any]:
    """Return the start of each pandas period: an instant if it is under a day long, else a date."""
    # pandas writes the frequencies below a day in lower case, as in "h" and "15min".
    is_short = periods.freqstr.lstrip("0123456789").islower()
    return np.asarray(periods.start_time, "datetime64[us]" if is_short else "datetime64[D]")


def _from_numpy(array: NDArray[Any], name: str, zone: str | None = None) -> Column:
    """Convert a NumPy array. If it holds instants in UTC, `zone` is their time zone."""
    if array.ndim != 1:
        raise LeastwiseError(f"Column '{name}' must have one dimension, not shape {array.shape}.")
    if hasattr(array, "mask"):
        return _from_objects((None if x is np.ma.masked else x for x in array), name)
    match array.dtype.kind:
        # A float32 is not widened, so that comparisons give what they do in the user's frame.
        case "f" if array.itemsize <= 8:
            return array
        case "f" | "i" | "u":
            floats = array.astype(np.float64)
            is_long = array.dtype.kind != "f" and array.itemsize == 8 and _may_be_rounded(floats)
            return from_integers(array, floats) if is_long else floats
        case "b":
            return Logical(array.astype(np.float64))
        case "m" if np.datetime_data(array.dtype)[0] in "YM":
            raise _unusable(name, "months or years, which have no one length")
        case "m":
            return Times(array / _SECOND, "seconds", is_span=True)
        case "M" if np.datetime_data(array.dtype)[0] in "YMWD":
            days = (array - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            return Times(_with_infinities(days, array, 2**31 - 1), "days")
        case "M":
            nanoseconds = _nanoseconds(array)
            # Whole microseconds give the same float in any unit, and so match from any source.
            is_fine = np.datetime_data(array.dtype)[0] == "ns"
            whole = array.astype("datetime64[us]") if is_fine else array
            seconds = _with_infinities((whole - np.datetime64(0, "s")) / _SECOND, array, 2**63 - 1)
            return Times(with_remainders(seconds, nanoseconds), "seconds", zone)
    return _from_objects(array.tolist(), name)


def _with_infinities(values: Vector, times: NDArray[Any], greatest: int) -> Vector:
    """Make `values` infinite where `times` stores ±`greatest`, and return them.

    Databases store an infinite date as the greatest number that its type holds.
    """
    stored = times.view(np.int64)
    values[stored == greatest], values[stored == -greatest] = np.inf, -np.inf
    return values


def _nanoseconds(times: NDArray[Any]) -> NDArray[Any] | None:
    """Return each time's nanoseconds past its last whole microsecond, or None if all are 0.

    A float of seconds since 1970 is too coarse to hold them, so they are kept as its remainders.
    """
    if np.datetime_data(times.dtype)[0] != "ns":
        return None
    nanoseconds = np.where(np.isnat(times), 0, times.view(np.int64) % 1000)
    return nanoseconds if nanoseconds.any() else None


def _from_objects(values: Iterable[Any], name: str) -> Column:
    """Convert Python objects, by coding them and then converting only the distinct ones."""
    seen: dict[Any, int] = {}
    try:
        codes = [-1 if _is_absent(x) else seen.setdefault(x, len(seen)) for x in values]
    except (TypeError, ValueError):
        raise _unusable(name, "lists or other collections") from None
    return _from_distinct(np.array(codes, np.intp), list(seen), name)


def _from_distinct(codes: Indices, distinct: Sequence[Any], name: str) -> Column:
    """Convert a column given as its `distinct` values, whose types decide the kind of column.

    `codes` has each row's position in `distinct`, or -1 if the row is missing.
    """
    kinds = set(map(type, distinct))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    def by_row(numbers: Iterable[Any]) -> NDArray[np.float64]:
        return np.array([*map(float, numbers), np.nan])[codes]

    if kinds and all_are(bool, np.bool_):
        return Logical(by_row(distinct))
    if kinds in ({np.datetime64}, {np.timedelta64}, {np.float32}):  # NumPy knows their units
        gap = np.float32("nan") if kinds == {np.float32} else type(distinct[0])("NaT")
        return _from_numpy(np.array([*distinct, gap])[codes], name)
    if all_are(Real, Decimal) and np.timedelta64 not in kinds:
        floats = by_row(distinct)
        if all_are(Integral) and _may_be_rounded(floats) and max(map(abs, distinct)) < 2**100:
            lost = [int(x) - int(float(x)) for x in distinct]
            return with_remainders(floats, np.nan_to_num(by_row(lost)))
        return floats
    if all_are(dt.datetime):
        # A pandas Timestamp can have nanoseconds, which only the route through NumPy keeps.
        if any(getattr(x, "nanosecond", 0) for x in distinct):
            instants = np.array([*(x.asm8 for x in distinct), "NaT"], "datetime64[ns]")
            return _from_numpy(instants[codes], name, zone_name(distinct[0].tzinfo))
        seconds = (x.replace(tzinfo=x.tzinfo or dt.UTC).timestamp() for x in distinct)
        zones = set(map(zone_name, {id(x.tzinfo): x.tzinfo for x in distinct}.values()))
        return Times(by_row(seconds), "seconds", zones.pop() if len(zones) == 1 else NO_ONE_ZONE)
    if kinds == {dt.date}:
        return Times(by_row((x - EPOCH.date()).days for x in distinct), "days")
    if all_are(dt.timedelta):
        return Times(by_row(x.total_seconds() for x in distinct), "seconds", is_span=True)
    if all_are(str, Real, Decimal, np.bool_) and np.timedelta64 not in kinds:
        labels = Factor(codes, encodable(list(map(label_of, distinct))))
        levels = list(dict.fromkeys(labels.levels))  # 1 and "1" are one level
        return Factor(labels.codes_among(levels), levels, is_text=True)
    raise _unusable(name, " and ".join(sorted(kind.__name__ for kind in kinds)))


def _is_absent(value: Any) -> bool:
    """Return whether a value is None, pandas' NA, or a NaN or NaT, which differs from itself."""
    return value is None or type(value).__name__ == "NAType" or value != value


def _unusable(name: str, contents: str) -> LeastwiseError:
    return LeastwiseError(
        f"Column '{name}' holds {contents}. A model needs numbers, text, truth values or dates."
    )
