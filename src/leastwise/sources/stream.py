"""Rows that arrive a batch at a time, from a Polars query or from files."""

import bisect
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from leastwise.arrays import Matrix
from leastwise.display.progress import progress
from leastwise.errors import LeastwiseError
from leastwise.sources.chunk import Chunk
from leastwise.sources.frames import PolarsFrame
from leastwise.sources.memory import MemorySource
from leastwise.sources.source import (
    CHUNK_CELLS,
    CHUNK_ROWS,
    LABEL_COLUMN,
    ChunkTask,
    Source,
    T,
)


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    place: Callable[[int], str] | None = None  # where a row stands in its file
    done: float | None = None  # the share of the data read so far, if that is known


class StreamSource(Source):
    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """At least one batch, with any row labels as its first column."""

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        with progress() as report:
            for chunk, done in self.chunks(columns, rows, start=0):
                yield task(chunk)
                report(done or 0)

    def chunks(
        self, columns: Sequence[str], rows: int, start: int | None
    ) -> Iterator[tuple[Chunk, float | None]]:
        return chunks_of(self.batches(columns or self.names[:1]), columns, rows, start)


def chunks_of(
    batches: Iterator[Batch], columns: Sequence[str], rows: int, start: int | None
) -> Iterator[tuple[Chunk, float | None]]:
    """Each chunk, and the share of the data read so far."""
    # Small batches are joined, since each chunk costs a factorization. Wide models ask for more.
    wanted = rows if rows > CHUNK_ROWS else CHUNK_ROWS // 8
    for batch in _joined(batches, min(wanted, CHUNK_CELLS // 8 // max(len(columns), 1))):
        frame = PolarsFrame(batch.frame)
        for run in frame.runs(columns, rows):
            yield frame.chunk(columns, run, start, batch.place), batch.done
        start = None if start is None else start + frame.height


def _joined(batches: Iterator[Batch], least_rows: int) -> Iterator[Batch]:
    waiting: list[Batch] = []
    for batch in batches:
        if waiting and batch.frame.schema != waiting[0].frame.schema:
            yield _join(waiting)
            waiting = []
        waiting.append(batch)
        if sum(each.frame.height for each in waiting) >= least_rows:
            yield _join(waiting)
            waiting = []
    if waiting:
        yield _join(waiting)


def _join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = list(itertools.accumulate((batch.frame.height for batch in batches), initial=0))
    places = [batch.place for batch in batches]

    def place(row: int) -> str:
        number = bisect.bisect(starts, row) - 1
        within = places[number]
        return within(row - starts[number]) if within else ""

    return Batch(pl.concat([batch.frame for batch in batches]), place, batches[-1].done)


class LazySource(StreamSource):
    is_query = True

    def __init__(self, query: pl.LazyFrame, description: str = "the LazyFrame") -> None:
        self.query, self.description = query, description
        with reading(description):
            self.empty = PolarsFrame(pl.DataFrame(schema=query.collect_schema()))
        self.names = self.empty.names

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.empty.chunk(columns, slice(0, 0))

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        wanted = [LABEL_COLUMN] * self.empty.has_labels + list(columns)
        every = self.empty.frame.columns
        # By position, because Polars reads names such as `^x$` and `*` as patterns.
        selection = pl.nth([every.index(name) for name in wanted])
        with reading(self.description):
            frames = iter(self.query.select(selection).collect_batches())
            yield Batch(next(frames, self.empty.frame.select(selection)))
            yield from map(Batch, frames)

    def count(self) -> int:
        with reading(self.description):
            return int(self.query.select(pl.len()).collect().item())

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        # Collected, because a second run of the query might give its rows in another order.
        with reading(self.description):
            source = MemorySource(PolarsFrame(self.query.collect()))
        return source.extended(added, task, columns, rows).lazy()


@contextmanager
def reading(description: str) -> Iterator[None]:
    """Report a library's failure to read as the user's error that it is."""
    try:
        yield
    except (OSError, EOFError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise LeastwiseError(f"Cannot read {description}: {reason}") from error
