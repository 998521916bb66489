"""A Parquet file, which records its columns' types."""

import importlib.util
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from leastwise.errors import warn
from leastwise.files.column_format import Schema
from leastwise.files.tables import TableFile
from leastwise.sources.frames import with_index_as_labels
from leastwise.sources.lazy import LazySource
from leastwise.sources.source import LABEL_COLUMN
from leastwise.sources.stream import Batch


class ParquetFile(TableFile):
    def __init__(self, query: pl.LazyFrame, name: str, start: int = 0) -> None:
        self._source, self._start = LazySource(query, name), start
        self.name, self.names = name, self._source.names

    def settled(self, schema: Schema) -> Schema:
        types = self._source.empty.frame.schema
        return {name: form.after_type(types[name]) for name, form in schema.items()}

    def batches(self, schema: Schema, keep_totals: bool) -> Iterator[Batch]:
        total, read = self._source.count(), 0
        for batch in self._source.batches(list(schema)):
            place = partial(self._place, self._start + read + 1)
            conformed = {
                c.name: c if c.name == LABEL_COLUMN else schema[c.name].conform(c, place)
                for c in batch.frame
            }
            read += batch.frame.height
            yield Batch(pl.DataFrame(conformed), place, read / max(total, 1))

    def split(self, most_rows: int) -> list[TableFile]:
        query, starts = self._source.query, range(0, self._source.count() or 1, most_rows)
        return [ParquetFile(query.slice(start, most_rows), self.name, start) for start in starts]

    def _place(self, first: int, row: int) -> str:
        return f"row {first + row} of {self.name}"


def scan_parquet(path: Path, root: Path) -> pl.LazyFrame:
    """As the frame that was saved: with a pandas index as labels, and categories in their order.

    Folders named `key=value` give columns, if they lie below `root`.
    """
    query = pl.scan_parquet(path, glob=False, hive_partitioning=True)
    if above := {part.partition("=")[0] for part in root.parts if "=" in part}:
        own = pl.scan_parquet(path, glob=False, hive_partitioning=False).collect_schema()
        query = query.drop(above.difference(own), strict=False)
    types = query.collect_schema()
    if any(isinstance(kind, pl.Categorical) for kind in types.values()):
        names = types.names()
        query = query.with_columns(
            pl.nth(names.index(name)).cast(pl.String).cast(pl.Enum(levels))
            for name, levels in _declared_levels(path).items()
        )
    return with_index_as_labels(query, types.names())


def _declared_levels(path: Path) -> dict[str, list[str]]:
    """pandas keeps their order only in the file's dictionaries, which Polars does not show."""
    with path.open("rb") as file:
        described = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    counts = {
        column["field_name"]: column["metadata"]["num_categories"]
        for column in described.get("columns", [])
        if column["pandas_type"] == "categorical"
    }
    if not counts:
        return {}
    if not importlib.util.find_spec("pyarrow"):
        warn(f"Without PyArrow, the categories in {path.name} lose their order and are sorted.")
        return {}
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        first = next(file.iter_batches(1, columns=list(counts)), None)
    columns = zip(first.schema.names, first.columns, strict=True) if first else []
    levels = {name: c.dictionary.to_pylist() for name, c in columns if types.is_dictionary(c.type)}
    # Sorted categories were most likely inferred, perhaps differently for each file.
    return {name: x for name, x in levels.items() if len(x) == counts[name] and x != sorted(x)}
