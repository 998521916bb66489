"""The files of Stata, SPSS, SAS and R, and Feather."""

from pathlib import Path
from typing import Any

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
    return _loaded(optional_library("pyarrow.feather", name).read_table(path), name)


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
    rdata, arrow = optional_library("rdata", name), optional_library("pyarrow", name)
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _r_dates, "POSIXct": _r_times}
    classes |= dict.fromkeys(["tbl_df", "tbl", "spec_tbl_df", "data.table"], classes["data.frame"])
    is_single = path.suffix.lower() == ".rds"
    read = rdata.read_rds if is_single else rdata.read_rda
    found = read(path, constructor_dict=classes, default_encoding=options.encoding or "utf-8")
    frames = {
        str(k): x for k, x in ({"": found} if is_single else found).items() if hasattr(x, "columns")
    }
    if not frames:
        raise LeastwiseError(f"{name} holds no data frame.")
    if options.sheet not in frames and (len(frames) > 1 or (options.sheet and not is_single)):
        raise LeastwiseError(
            f"{name} holds {listing(frames)}. Choose one, as in {scan_with(sheet=min(frames))}."
        )
    frame = frames.get(str(options.sheet), next(iter(frames.values()))).rename(columns=str)
    labels = None if frame.index.dtype.kind in "iu" else pl.Series(list(map(str, frame.index)))

    def column(title: str) -> pl.Series:
        return ArrowFrame(arrow.Table.from_pandas(frame[[title]], preserve_index=False)).series(
            title
        )

    return LoadedFile(name, list(frame.columns), column, labels)


def _loaded(table: Any, name: str) -> LoadedFile:
    frame = ArrowFrame(table)
    return LoadedFile(name, frame.names, frame.series, frame.labels, frame.hidden)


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


def _r_dates(days: Any, attributes: Any) -> Any:
    import pandas as pd

    return pd.to_datetime(pd.array(days, dtype="Float64"), unit="D").astype("date32[pyarrow]")


def _r_times(seconds: Any, attributes: Any) -> Any:
    import pandas as pd

    zone = next(iter(attributes.get("tzone", [])), "") or "UTC"
    return pd.to_datetime(seconds, unit="s", utc=True).tz_convert(str(zone))
