"""`read` and `scan`: files with options given outright."""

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

    An unnamed first column keeps the name `""`, and `lm` takes it for row labels.

    Args:
        path: Delimited text, a workbook, Parquet, Feather, or a file of Stata, SPSS, SAS or R.
        **options: Whatever should not be worked out from the file. `separator` is one character,
            and a space stands for any run of spaces. `decimal` is `"."` or `","`. `encoding` is a
            Python codec. `missing` adds words or codes that mean a missing value, for all columns
            or as a dict by column. `skip` counts the lines above the header, and `lines` gives the
            first and last of the table, from 1. `header` says whether there is one, and `names`
            names the columns. `sheet` is a name, or a number from 1. `date_format` is as for
            `strftime`. `keep_totals` accepts a row that looks like totals, and `fill` one that
            leaves out its last cells.
    """
    import polars as pl

    source = scan(path, **options)
    frame = source.whole()
    if source.is_typed:
        return frame
    return pl.DataFrame({column.name: _as_integers(column, source) for column in frame})


def scan(path: str | PathLike[str], **options: Unpack[Options]) -> "FileSource":
    """A path with the options of `read`, to pass as data. Its rows are streamed, not loaded."""
    from leastwise.data.files.file_source import FileSource

    for name in options:
        if name not in Options.__annotations__:
            raise LeastwiseError(
                f"There is no option '{name}'. {suggestion(name, Options.__annotations__)}"
            )
    return FileSource(path, ReadOptions(**options))


def _as_integers(column: "pl.Series", source: "FileSource") -> "pl.Series":
    """If they all are. Long ones, such as IDs, are read again, since a float rounds them."""
    import polars as pl

    if column.dtype == pl.Int128 and (column.abs() < 2**63).all():
        return column.cast(pl.Int64)
    if not (column.dtype.is_float() and (column % 1 == 0).all()):
        return column
    if (column.abs() < LARGEST_EXACT_INTEGER).all():
        return column.cast(pl.Int64)
    text = source.as_written(column.name)
    exact = (text.cast(kind, strict=False) for kind in (pl.Int64, pl.Int128))
    return next((x for x in exact if x.null_count() == column.null_count()), column)
