"""This module loads the files of Stata, SPSS, SAS and R, and Arrow's Feather format.

Throughout, `name` is what messages call the file, and `title` is the name of a column.
"""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.files.column_format import ColumnFormat
from leastwise.data.files.epochs import from_sas, from_spss, from_stata
from leastwise.data.files.labelled import LabelledColumn
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.typed import LoadedFile
from leastwise.data.sources.arrow import ArrowFrame
from leastwise.support.errors import LeastwiseError, listing, optional_library, scan_with

# Each suffix maps to the end of the name of pyreadstat's function, as in `read_dta`.
READSTAT = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".xpt": "xport",
    ".sas7bdat": "sas7bdat",
}
_TIME_CONVERTERS = {"dta": from_stata, "sav": from_spss, "por": from_spss}  # the rest are SAS's
R_SUFFIXES = (".rds", ".rda", ".rdata")


def arrow_file(path: Path, name: str, is_stream: bool) -> LoadedFile:
    """Load a Feather file or, if `is_stream`, a file in Arrow's streaming format."""
    with optional_library("pyarrow", name).OSFile(str(path)) as file:
        ipc = optional_library("pyarrow.ipc", name)
        frame = ArrowFrame((ipc.open_stream if is_stream else ipc.open_file)(file).read_all())

    def column(title: str) -> LabelledColumn:
        return LabelledColumn(frame.series(title))

    return LoadedFile(name, frame.names, column, frame.labels, frame.hidden)


def readstat_file(path: Path, name: str, options: ReadOptions) -> LoadedFile:
    """Load a file of Stata, SPSS or SAS, with its value labels and its dates."""
    kind = READSTAT[path.suffix.lower()]
    read = getattr(optional_library("pyreadstat", name), f"read_{kind}")
    # The library wants iconv's name for an encoding, such as iso8859-1 for latin-1.
    encoding = options.encoding and codecs.lookup(options.encoding).name
    frame, described = read(
        path, output_format="polars", disable_datetime_conversion=True, encoding=encoding
    )

    def column(title: str) -> LabelledColumn:
        values: pl.Series = frame.get_column(title)
        labels = described.variable_value_labels.get(title, {})
        if values.dtype == pl.String:
            values = values.replace("", None)  # which is how these formats write missing text
        found = LabelledColumn(values, labels).resolved(options, name)
        if not found.values.dtype.is_numeric():
            return found
        # Missing codes are removed first, because they refer to the stored numbers, not to dates.
        numbers = ColumnFormat(title, options.for_column(title)).without_missing_codes(found.values)
        display = described.original_variable_types.get(title) or ""
        return LabelledColumn(_TIME_CONVERTERS.get(kind, from_sas)(numbers, display).alias(title))

    return LoadedFile(name, frame.columns, column)


def r_file(path: Path, name: str, options: ReadOptions) -> LoadedFile:
    """Load a data frame that R saved. If there are several, the option `sheet` names one."""
    rdata = optional_library("rdata", name)
    is_single = path.suffix.lower() == ".rds"
    read = rdata.read_rds if is_single else rdata.read_rda
    try:
        found = read(
            path, constructor_dict=_AnyClass(), default_encoding=options.encoding or "utf-8"
        )
    except (AssertionError, NotImplementedError):  # rdata cannot parse some objects, like functions
        raise LeastwiseError(
            f"Cannot read {name}. In R, save the frame alone with saveRDS."
        ) from None
    objects = {"": found} if is_single else found
    frames = {
        str(k): x for k, x in objects.items() if isinstance(x, _RObject) and x.is_a("data.frame")
    }
    if not frames:
        raise LeastwiseError(f"{name} holds no data frame.")
    if options.sheet not in frames and (len(frames) > 1 or (options.sheet and not is_single)):
        raise LeastwiseError(
            f"{name} holds {listing(frames)}. Choose one, as in {scan_with(sheet=min(frames))}."
        )
    frame = frames.get(str(options.sheet), next(iter(frames.values())))
    columns = {str(title): values for title, values in frame.value.items()}
    row_names = frame.attributes["row.names"]
    labels = pl.Series(row_names.tolist()) if row_names.dtype.kind in "UO" else None
    titles = list(map(str, frame.attributes.get("names", columns)))  # these may repeat

    def column(title: str) -> LabelledColumn:
        return _r_column(title, columns[title], name).resolved(options, name)

    return LoadedFile(name, titles, column, labels)


@dataclass(frozen=True)
class _RObject:
    """This is an R object that has a class, left as its raw value and its attributes."""

    value: Any
    attributes: Mapping[str, Any]

    def is_a(self, kind: str) -> bool:
        return kind in self.attributes.get("class", ())


class _AnyClass(dict[str, Any]):
    """This gives rdata `_RObject` as the constructor for every R class.

    No object is then converted on loading, so one that is never used cannot cause a failure.
    """

    def get(self, key: str, default: Any = None) -> Any:
        return _RObject


def _r_column(title: str, column: Any, name: str) -> LabelledColumn:
    """Convert one column of an R data frame, with any value labels that haven gave it."""
    column = column if isinstance(column, _RObject) else _RObject(column, {})
    array, attributes = column.value, column.attributes
    if not hasattr(array, "shape") or array.size != len(array) or column.is_a("integer64"):
        raise LeastwiseError(f"In {name}, {title} is not a plain column of numbers, text or dates.")
    values = pl.Series(title, np.ma.ravel(getattr(array, "values", array)).tolist())
    values = values.fill_nan(None) if values.dtype.is_float() else values
    if not column.is_a("haven_labelled"):
        return LabelledColumn(_as_its_class(values, column))
    codes, labels = attributes.get("labels"), {}
    # rdata keeps the labels of numeric codes as coordinates, and loses those of text codes.
    if codes is not None and hasattr(codes, "coords"):
        names = codes.coords[codes.dims[0]].values.tolist()
        labels = dict(zip(codes.values.tolist(), names, strict=True))
    return LabelledColumn(_without_declared_codes(values, attributes), labels)


def _without_declared_codes(values: pl.Series, attributes: Mapping[str, Any]) -> pl.Series:
    """Return the values with null for the codes, and any range, that SPSS declared missing."""
    comparable = values if values.dtype == pl.String else values.cast(pl.Float64)
    codes = pl.Series(np.ravel(attributes.get("na_values", [])).tolist()).cast(comparable.dtype)
    is_missing = comparable.is_in(codes.implode())
    if "na_range" in attributes:
        low, high = np.ravel(attributes["na_range"]).tolist()
        is_missing |= (comparable >= low) & (comparable <= high)
    return values.set(is_missing.fill_null(False), None)


def _as_its_class(values: pl.Series, column: _RObject) -> pl.Series:
    """Convert raw values by their R class, if that is factor, Date or POSIXct."""
    attributes = column.attributes
    if column.is_a("factor"):
        levels = pl.Series(attributes["levels"].tolist(), dtype=pl.String)
        levels = levels.fill_null("<NA>" if "NA" in levels else "NA")  # the level that addNA makes
        return levels.gather(values.cast(pl.Int64) - 1).cast(pl.Enum(levels)).alias(values.name)
    if column.is_a("Date"):
        return values.cast(pl.Float64).floor().cast(pl.Int32).cast(pl.Date)
    if column.is_a("POSIXct"):
        zone = str(next(iter(attributes.get("tzone", [])), "") or "UTC")
        return (values.cast(pl.Float64) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", zone))
    return values
