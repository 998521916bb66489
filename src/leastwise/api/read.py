"""`read` and `scan`, which open files and let the user set the reading options."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.long_numbers import LARGEST_EXACT_INTEGER
from leastwise.support.errors import LeastwiseError, suggestion

if TYPE_CHECKING:
    import polars as pl

    from leastwise.data.files.file_source import FileSource


class Options(TypedDict, total=False):
    """The keyword arguments of `read` and `scan`. The docstring of `read` describes them."""

    separator: str
    decimal: str
    encoding: str
    missing: str | float | Sequence[str | float] | Mapping[str, Any]
    skip: int
    lines: tuple[int, int | None]
    header: bool
    names: Sequence[str]
    sheet: str | int
    date_format: str
    keep_totals: bool
    fill: bool


def read(path: str | PathLike[str], **options: Unpack[Options]) -> "pl.DataFrame":
    """Read a file, a folder or a glob into a Polars frame, by the same rules as `lm`.

    An unnamed first column keeps the name `""`, and `lm` takes it for row labels. Each option is
    worked out from the file unless it is given:

    - `separator` is the one character between cells. A space stands for any run of spaces.
    - `decimal` is the decimal mark, `"."` or `","`.
    - `encoding` is the name of a Python codec.
    - `missing` adds words or codes that mean a missing value, for all columns or as a dict by
      column.
    - `skip` is the number of lines above the header.
    - `lines` gives the first and the last line of the table, counted from 1.
    - `header` says whether the first row holds the names of the columns.
    - `names` gives the names of the columns.
    - `sheet` is the name of a worksheet, or its number from 1.
    - `date_format` is the format of dates, as for `strftime`.
    - `keep_totals=True` accepts a row that looks like totals.
    - `fill=True` accepts a row that leaves out its last cells.

    Args:
        path: Delimited text, a workbook, Parquet, Feather, or a file of Stata, SPSS, SAS or R.
        **options: Any of the options above.
    """
    import polars as pl

    source = scan(path, **options)
    frame = source.whole()
    if source.is_typed:
        return frame
    return pl.DataFrame({column.name: _as_integers(column, source) for column in frame})


def scan(path: str | PathLike[str], **options: Unpack[Options]) -> "FileSource":
    """Open a path with the options of `read`, without loading its rows.

    Pass the result as the data of `lm` or another function, which then streams the rows.
    """
    from leastwise.data.files.file_source import FileSource

    for name in options:
        if name not in Options.__annotations__:
            raise LeastwiseError(
                f"There is no option '{name}'. {suggestion(name, Options.__annotations__)}"
            )
    return FileSource(path, ReadOptions(**options))


def _as_integers(column: "pl.Series", source: "FileSource") -> "pl.Series":
    """Return a column as integers if all its values are whole numbers, and otherwise unchanged.

    A float rounds very long numbers, such as IDs, so those are read again from the file's text.
    """
    import polars as pl

    if column.dtype == pl.Int128 and (column.abs() < 2**63).all():
        return column.cast(pl.Int64)
    if not (column.dtype.is_float() and (column % 1 == 0).all()):
        return column
    if (column.abs() < LARGEST_EXACT_INTEGER).all():
        return column.cast(pl.Int64)
    text = source.as_written(column.name)
    for dtype in (pl.Int64, pl.Int128):
        exact = text.cast(dtype, strict=False)
        if exact.null_count() == column.null_count():  # no value failed to convert
            return exact
    return column
