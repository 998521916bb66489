"""This module recognises what the user passed as data, and opens the right `Source` for it."""

import importlib.util
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.convert import library_of
from leastwise.data.sources.frames import DictFrame, Frame, PandasFrame, PolarsFrame
from leastwise.data.sources.memory import MemorySource
from leastwise.data.sources.source import Source
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError

Data: TypeAlias = Any  # no static type spans pandas, Polars, Arrow and Dask without importing them


def open_source(data: Data, *, keep: bool = False) -> Source:
    """Return a source that reads a frame, a query, a function, a dict, or one or more paths.

    Pass `keep` if the source will outlive the call, as it does in a fitted model. A table in memory
    is then snapshotted, so that the user's later edits do not change the model's rows.
    """
    if isinstance(data, Source):
        return data
    if _is_path(data) or (isinstance(data, list | tuple) and data and all(map(_is_path, data))):
        from leastwise.data.files.file_source import FileSource

        return FileSource(data, ReadOptions())
    library = library_of(data)
    # Types are recognised by their methods, so that no library has to be imported to test for one.
    if library == "polars" and hasattr(data, "collect_schema") and hasattr(data, "sink_csv"):
        from leastwise.data.sources.lazy import LazySource

        return LazySource.watching_files(data)
    if library == "dask" and hasattr(type(data), "merge"):
        from leastwise.data.sources.dask_frame import DaskSource

        return DaskSource(data)
    # Without PyArrow a relation cannot be streamed, and is read into memory as any stream is.
    if _is_relation(data) and importlib.util.find_spec("pyarrow"):
        from leastwise.data.sources.duckdb_relation import DuckDBSource

        return DuckDBSource(data)
    if callable(data) and not hasattr(data, "__arrow_c_stream__"):
        return _from_function(data)
    frame = _as_frame(data, library)
    if keep:
        return MemorySource(frame.snapshot(), frame.is_shared)
    return MemorySource(frame)


def is_vector(values: Any) -> bool:
    """Return whether `values` is one column, as opposed to a table, its records or its paths."""
    if isinstance(values, list | tuple | range):
        is_paths = all(isinstance(x, os.PathLike) for x in values)
        return not (values and (is_paths or isinstance(values[0], Mapping)))
    is_arrow = library_of(values) == "pyarrow" and hasattr(values, "type")
    return is_arrow or (library_of(values) != "dask" and len(getattr(values, "shape", ())) == 1)


def _as_frame(data: Data, library: str) -> Frame:
    """Wrap a table that is held in memory as a `Frame`, or explain why `data` is not a table."""
    if data is None:
        raise LeastwiseError(
            'The data is missing. Give the table or its path, as in lw.lm("y ~ x", data): '
            "a formula never sees Python's variables."
        )
    if "GroupBy" in type(data).__name__:
        raise LeastwiseError(
            'The data must be a frame, not its groups. Fit each with by="g", or give each group '
            'its own line in one model: "y ~ x * g".'
        )
    if isinstance(data, Mapping | Table):
        return DictFrame(dict(data.items()))
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return DictFrame({name: [row.get(name) for row in data] for name in names})
    if library in ("polars", "pyarrow") and is_vector(data):
        raise LeastwiseError("The data must be a table, not one column. Use data.select(['x']).")
    if library == "pandas" and data.ndim == 1:
        raise LeastwiseError(
            "The data must be a frame, not a Series. Use data[['x']] for one column, "
            "or data.iloc[[0]] for one row."
        )
    if library == "pandas":
        return PandasFrame(data)
    if library == "polars" and hasattr(data, "height"):
        return PolarsFrame(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data)
    if hasattr(data, "execute"):
        raise LeastwiseError(
            "The data is a database's connection or cursor, whose rows can be read only once. Give "
            "a function that runs the query, as in lambda: connection.cursor().execute(sql) with "
            "an ADBC driver. For DuckDB, give connection.sql(sql)."
        )
    raise LeastwiseError(
        "The data must be a pandas, Polars or Dask frame, a DuckDB relation, an Arrow table or "
        f"stream, a dict of columns or a path, not a {type(data).__name__}."
    )


def _from_function(function: Data) -> Source:
    if not importlib.util.find_spec("pyarrow"):
        raise LeastwiseError("A function as the data needs PyArrow. Install leastwise[formats].")
    from leastwise.data.sources.stream_function import FunctionSource

    return FunctionSource(function)


def _from_arrow(stream: Data) -> Frame:
    """Read an Arrow table or stream into memory, since a stream may be readable only once."""
    import polars as pl

    from leastwise.data.sources.arrow import ArrowFrame, enum_levels
    from leastwise.data.sources.stream import reading

    with reading(f"the {type(stream).__name__}"):
        if not importlib.util.find_spec("pyarrow"):
            frame = pl.DataFrame(stream)
            # Polars forgets the order of a dictionary, but a DuckDB relation can tell it.
            enums = enum_levels(stream) if _is_relation(stream) else {}
            ordered = [
                frame[x].cast(pl.String).cast(pl.Enum(levels)) for x, levels in enums.items()
            ]
            return PolarsFrame(frame.with_columns(ordered))
        import pyarrow as pa

        return ArrowFrame(pa.table(stream))


def _is_relation(data: Data) -> bool:
    return type(data).__name__ == "DuckDBPyRelation"


def _is_path(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)
