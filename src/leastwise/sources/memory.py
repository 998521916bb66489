"""Rows in memory, as a source."""

from collections.abc import Iterator, Sequence
from typing import Any

from leastwise.arrays import Matrix
from leastwise.display.progress import progress
from leastwise.sources.chunk import Chunk
from leastwise.sources.frames import Frame
from leastwise.sources.source import CHUNK_ROWS, ChunkTask, Source, T


class MemorySource(Source):
    in_memory = True

    def __init__(self, frame: Frame) -> None:
        self.frame, self.names, self.index = frame, frame.names, frame.index
        self.is_guarded = frame.is_small

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.frame.chunk(columns, slice(0, 0))

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        with progress() as report:
            for run in self.frame.runs(columns, rows):
                yield task(self.frame.chunk(columns, run))
                report(run.stop / max(self.frame.height, 1))

    def count(self) -> int:
        return self.frame.height

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        return self.frame.with_columns(self._collected(added, task, columns, rows))


class ChunkSource(Source):
    """One chunk, such as a sample of some larger source."""

    in_memory = True

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.names = chunk, list(chunk.columns)

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.chunk[:0]

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        yield task(self.chunk)
