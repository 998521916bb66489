"""The files of Stata, SPSS, SAS and R, and Feather."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, listing, optional_library, scan_with
from leastwise.files.options import ReadOptions
from leastwise.files.typed import LoadedFile
from leastwise.sources.arrow import ArrowFrame
from leastwise.sources.columns import number_label

READSTAT = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".xpt": "xport",
    ".sas7bdat": "sas7bdat",
}
R_SUFFIXES = (".rds", ".rda", ".rdata")


def feather_file(path: Path, name: str) -> LoadedFile:
    frame = ArrowFrame(optional_library("pyarrow.feather", name).read_table(path))
    return LoadedFile(name, frame.names, frame.series, frame.labels, frame.hidden)


def readstat_file(path: Path, name: str, options: ReadOptions) -> LoadedFile:
    read = getattr(optional_library("pyreadstat", name), f"read_{READSTAT[path.suffix.lower()]}")
    frame, described = read(
        path, output_format="polars", **{"encoding": options.encoding} if options.encoding else {}
    )

    def column(title: str) -> pl.Series:
        values: pl.Series = frame.get_column(title)
        if values.dtype == pl.String:
            values = values.replace("", None)  # which is how these formats write missing text
        return _labelled(values, described.variable_value_labels.get(title, {}), options, name)

    return LoadedFile(name, frame.columns, column)


def r_file(path: Path, name: str, options: ReadOptions) -> LoadedFile:
    rdata, is_single = optional_library("rdata", name), path.suffix.lower() == ".rds"
    read = rdata.read_rds if is_single else rdata.read_rda
    try:
        found = read(
            path, constructor_dict=_AnyClass(), default_encoding=options.encoding or "utf-8"
        )
    except (AssertionError, NotImplementedError):  # as for a function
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
    columns, rows = {str(k): x for k, x in frame.value.items()}, frame.attributes["row.names"]
    labels = pl.Series(rows.tolist()) if rows.dtype.kind in "UO" else None
    return LoadedFile(
        name, list(columns), lambda x: _r_column(x, columns[x], options, name), labels
    )


def _labelled(
    values: pl.Series, labels: dict[Any, str], options: ReadOptions, name: str
) -> pl.Series:
    """A factor in the order of its codes, or numbers if only some of them have labels."""
    if not labels:
        return values
    given = options.missing_words if options.missing is not None else []
    spelled = {
        x: x if isinstance(x, str) else number_label(float(x))
        for x in values.drop_nulls().unique().sort()
    }
    codes = [x for x in spelled if spelled[x] not in given and labels.get(x) not in given]
    plain = [x for x in codes if x not in labels]
    if not plain or values.dtype == pl.String:
        levels = [labels.get(x, x) for x in codes]
        return values.replace_strict(codes, levels, default=None, return_dtype=pl.String).cast(
            pl.Enum(list(dict.fromkeys(levels)))
        )
    apart = [x for x in codes if x < min(plain[0], 0) or not plain[0] - 2 <= x <= plain[-1] + 2]
    if apart and options.missing is None:
        raise LeastwiseError(
            f"In {name}, {values.name} holds numbers, but {spelled[apart[0]]} is labelled "
            f"'{labels[apart[0]]}'. Give {scan_with(missing=[spelled[x] for x in apart])} if such "
            f"codes are missing, and {scan_with(missing='')} if they are numbers."
        )
    return values.set(~values.is_in(codes).fill_null(True), None)


@dataclass(frozen=True)
class _RObject:
    value: Any
    attributes: Mapping[str, Any]

    def is_a(self, kind: str) -> bool:
        return kind in self.attributes.get("class", ())


class _AnyClass(dict[str, Any]):
    """Leaves each object as it is, so that one which is not used cannot fail."""

    def get(self, key: str, default: Any = None) -> Any:
        return _RObject


def _r_column(title: str, column: Any, options: ReadOptions, name: str) -> pl.Series:
    column = column if isinstance(column, _RObject) else _RObject(column, {})
    array, attributes = column.value, column.attributes
    if not hasattr(array, "shape") or array.size != len(array) or column.is_a("integer64"):
        raise LeastwiseError(f"In {name}, {title} is not a plain column of numbers, text or dates.")
    values = pl.Series(title, np.ma.ravel(getattr(array, "values", array)).tolist())
    values = values.fill_nan(None) if values.dtype.is_float() else values
    if column.is_a("factor"):
        levels = pl.Series(attributes["levels"].tolist(), dtype=pl.String)
        return (
            levels.gather(values.cast(pl.Int64) - 1).cast(pl.Enum(levels.drop_nulls())).alias(title)
        )
    if column.is_a("Date"):
        return values.cast(pl.Int32).cast(pl.Date)
    if column.is_a("POSIXct"):
        zone = str(next(iter(attributes.get("tzone", [])), "") or "UTC")
        return (values.cast(pl.Float64) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", zone))
    if column.is_a("haven_labelled") and "labels" in attributes:
        codes = attributes["labels"]
        names = codes.coords[codes.dims[0]].values.tolist()
        return _labelled(
            values, dict(zip(codes.values.tolist(), names, strict=True)), options, name
        )
    return values
