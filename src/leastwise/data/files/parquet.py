"""This module reads a Parquet file, and restores any pandas index, categories and periods in it."""

import copy
import importlib.util
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from leastwise.data.files.table_file import TableFile
from leastwise.data.files.typed import TypedFile, as_labels
from leastwise.data.sources.arrow import declared_levels, period_starts, stored_index
from leastwise.data.sources.convert import private_categories
from leastwise.data.sources.lazy import LazySource
from leastwise.data.sources.source import LABEL_COLUMN
from leastwise.support.errors import warn

# In a file of many rows, text is coded as it is read if the top rows have few distinct values.
_MANY_ROWS, _TOP_ROWS, _FEW_VALUES = 200_000, 20_000, 200


class ParquetFile(TypedFile):
    """This streams a Parquet file through a Polars query."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path, name
        query = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        with path.open("rb") as file:
            from_pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        self._pandas_columns = {x["field_name"]: x for x in from_pandas.get("columns", [])}
        every = query.collect_schema().names()
        self.names, self.hidden, labels = stored_index(every, from_pandas)
        if labels:
            query = query.select(pl.nth(every.index(labels)).alias(LABEL_COLUMN), pl.all())
        self._source = LazySource(query, name)

    def split(self, most_rows: int) -> list[TableFile]:
        parts: list[TableFile] = []
        for start in range(0, self._source.count() or 1, most_rows):
            part = copy.copy(self)
            part.start = start
            part._source = LazySource(self._source.query.slice(start, most_rows), self.name)
            parts.append(part)
        return parts

    def coding(self, names: Sequence[str]) -> "ParquetFile":
        """Polars makes categories from the file's dictionaries far more quickly than from text.

        Every chunk lists all the categories so far, so only columns that seem to have few are
        coded.
        """
        schema = self._source.empty.frame.schema
        names = [name for name in names if schema[name] == pl.String]
        if not names or self._source.count() < _MANY_ROWS:
            return self
        places = {name: pl.nth(schema.names().index(name)) for name in names}
        top = self._source.query.head(_TOP_ROWS).select(places.values()).collect()
        few = [places[x.name] for x in top if x.n_unique() <= _FEW_VALUES]
        coded = copy.copy(self)
        query = self._source.query.with_columns(x.cast(private_categories()) for x in few)
        coded._source = LazySource(query, self.name)
        return coded

    def _type(self, name: str) -> pl.DataType:
        empty = self._restored(self._source.empty.frame.get_column(name))
        was_categorical = self._pandas_columns.get(name, {}).get("pandas_type") == "categorical"
        if empty.dtype.is_numeric() and was_categorical:
            # Numeric categories are stored as plain numbers, so their levels must be collected.
            values = pl.concat(
                x.frame.get_column(name).unique() for x in self._source.batches([name])
            )
            return pl.Enum(
                as_labels(values.unique().sort()).drop_nulls().unique(maintain_order=True)
            )
        levels = self._levels(name) if isinstance(empty.dtype, pl.Categorical) else None
        return empty.dtype if levels is None else pl.Enum(levels)

    def _frames(self, names: Sequence[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        total, read = max(self._source.count(), 1), 0
        for batch in self._source.batches(names):
            read += batch.frame.height
            yield pl.DataFrame({x.name: self._restored(x) for x in batch.frame}), read / total

    def _restored(self, column: pl.Series) -> pl.Series:
        """Return a column of pandas periods as their starting times, and any other unchanged."""
        kind = self._pandas_columns.get(column.name, {}).get("numpy_type", "")
        return period_starts(column, kind) if kind.startswith("period[") else column

    def _levels(self, name: str) -> list[str] | None:
        """Return a categorical column's levels in their declared order, or None if that is unknown.

        The order is only in the file's dictionaries, which PyArrow shows and Polars does not.
        """
        if not importlib.util.find_spec("pyarrow"):
            if name in self._pandas_columns:
                warn(f"Without PyArrow, the categories of {name} lose their order and are sorted.")
            return None
        from pyarrow import parquet

        with parquet.ParquetFile(self._path) as file:
            parts = (batch[name] for batch in file.iter_batches(2**20, columns=[name]))
            return declared_levels(file.schema_arrow.field(name), parts)
