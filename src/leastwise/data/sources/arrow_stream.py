"""This module is the base of sources that ask a database for a new Arrow stream at every pass."""

from abc import abstractmethod
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa

from leastwise.data.sources.arrow import ArrowFrame
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.memory import MemorySource
from leastwise.data.sources.parts import copied_rows
from leastwise.data.sources.source import (
    LABEL_COLUMN,
    Names,
    Source,
    Task,
    require_distinct,
)
from leastwise.data.sources.stream import Batch, StreamSource, chunks_of, reading
from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError

# For each dictionary column, its levels in their declared order, or None if it declares no order.
Levels: TypeAlias = Mapping[str, list[str] | None]


class ArrowStreamSource(StreamSource):
    """A subclass of this source gives `_tables`, which runs its query once.

    `schema` is the Arrow schema of all the columns, and `description` is what messages call the
    data. `rows` is the number of rows, if that is already known.
    """

    is_query = True

    def __init__(
        self, schema: Any, description: str, levels: Levels, rows: int | None = None
    ) -> None:
        self._arrow_schema, self.description = schema, description
        self._empty = pa.Table.from_batches([], schema)
        frame = ArrowFrame(self._empty)
        self.names, self.hidden = frame.names, frame.hidden
        self._levels = levels
        # Copies of the source share this list, to which the first whole reading adds its count.
        self._counted = [] if rows is None else [rows]

    @abstractmethod
    def _tables(self, columns: Names) -> Generator[Any]:
        """Yield the rows as Arrow tables that have at least these columns, and any row labels."""

    def _schema(self, columns: Names) -> Chunk:
        return PolarsFrame(self._converted(self._empty, columns)).chunk(columns, slice(0, 0))

    def batches(self, columns: Names) -> Generator[Batch]:
        rows = 0
        with reading(self.description, Exception), closing(self._tables(columns)) as tables:
            for table in filter(len, tables):
                rows += len(table)
                yield Batch(self._converted(table, columns))
        self._require_same_count(rows)
        if rows == 0:
            yield Batch(self._converted(self._empty, columns))

    def chunks(self, columns: Names, most: int) -> Generator[tuple[Chunk, float | None]]:
        # A connection runs one query at a time. If an error's traceback kept this one open, the
        # user could run no other.
        with closing(self.batches(columns or self.names[:1])) as batches:
            yield from chunks_of(batches, columns, most, start=0)

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        # The rows are collected, because a second run might give them in another order.
        with reading(self.description, Exception):
            table = pa.concat_tables(list(self._tables(self.names)) or [self._empty])
        self._require_same_count(len(table))
        return MemorySource(ArrowFrame(table)).extended(added, task, columns, most)

    def count(self) -> int:
        return self._counted[0] if self._counted else super().count()

    def only(self, columns: Names) -> Source:
        """Return the values of these columns, since a pickle must not hold a connection."""
        return copied_rows(self, columns)

    def _require_same_count(self, rows: int) -> None:
        if not self._counted:
            self._counted.append(rows)
        if rows != self._counted[0]:
            raise LeastwiseError(
                f"The data has changed: it had {self._counted[0]:,} rows, and now has {rows:,}. "
                "Fit the model again, to a query that gives the same rows each time it is run."
            )

    def _converted(self, table: Any, columns: Names) -> pl.DataFrame:
        """Return these columns of an Arrow table, after any row labels."""
        require_distinct(self.names, columns)
        frame = ArrowFrame(table)
        series = {LABEL_COLUMN: frame.labels} if frame.is_labelled else {}
        for name in columns:
            series[name] = frame.series(name)
            if name in self._levels:  # One batch may not show all the levels.
                text, levels = series[name].cast(pl.String), self._levels[name]
                series[name] = text if levels is None else text.cast(pl.Enum(levels))
        return pl.DataFrame(series)
