"""Rows that arrive a batch at a time, from a Polars query or from files."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Matrix
from leastwise.data.chunk import Chunk
from leastwise.data.frames import PolarsFrame
from leastwise.data.source import (
    CHUNK_CELLS,
    CHUNK_ROWS,
    LABEL_COLUMN,
    ChunkTask,
    Source,
    T,
    slices,
)
from leastwise.display.progress import Progress
from leastwise.errors import LeastwiseError


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    place: Callable[[int], str] | None = None  # where a row stands in its file
    done: float | None = None  # the share of the data read so far, if that is known


class StreamSource(Source):
    @abstractmethod
    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Batch]:
        """At least one batch, of about `rows` rows, with any row labels as its first column."""

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        with Progress() as progress:
            for chunk, done in self.chunks(columns, rows, start=0):
                yield task(chunk)
                progress.done = done

    def chunks(
        self, columns: Sequence[str], rows: int, start: int | None
    ) -> Iterator[tuple[Chunk, float | None]]:
        """Each chunk, and the share of the data read so far."""
        batch_rows = min(max(rows, CHUNK_ROWS // 2), CHUNK_CELLS // 8 // max(len(columns), 1))
        for batch in self.batches(columns or self.names[:1], batch_rows):
            frame = PolarsFrame(batch.frame)
            for run in slices(frame.height, rows, len(columns)):
                yield frame.chunk(columns, run, start, batch.place), batch.done
            start = None if start is None else start + frame.height


class LazySource(StreamSource):
    def __init__(self, query: pl.LazyFrame, description: str = "the LazyFrame") -> None:
        self.query, self.description = query, description
        with reading(description):
            self.empty = PolarsFrame(pl.DataFrame(schema=query.collect_schema()))
        self.names = self.empty.names

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.empty.chunk(columns, slice(0, 0))

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Batch]:
        wanted = [LABEL_COLUMN] * self.empty.has_labels + list(columns)
        every = self.empty.frame.columns
        # By position, because Polars reads names such as `^x$` and `*` as patterns.
        selection = pl.nth([every.index(name) for name in wanted])
        with reading(self.description):
            frames = iter(self.query.select(selection).collect_batches(chunk_size=rows))
            yield Batch(next(frames, self.empty.frame.select(selection)))
            yield from map(Batch, frames)

    def count(self) -> int:
        with reading(self.description):
            return int(self.query.select(pl.len()).collect().item())

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        values = self._collected(added, task, columns, rows)
        return self.query.with_columns(pl.Series(k, v, nan_to_null=True) for k, v in values.items())


@contextmanager
def reading(description: str) -> Iterator[None]:
    """Report a library's failure to read as the user's error that it is."""
    try:
        yield
    except (OSError, EOFError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise LeastwiseError(f"Cannot read {description}: {reason}") from error
