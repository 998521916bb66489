"""These sources read rows that are already in memory."""

from collections.abc import Iterator
from typing import Any

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import Frame, matrix_column
from leastwise.data.sources.source import Names, Source, T, Task, results_for, threads_for_chunks
from leastwise.support.arrays import Matrix
from leastwise.support.errors import CHANGED_DATA, LeastwiseError


class MemorySource(Source):
    """This source reads a `Frame`."""

    in_memory = holds_cells = True

    def __init__(self, frame: Frame, is_shared: bool = False) -> None:
        """Pass `is_shared` if the user could still overwrite the frame, through a NumPy array."""
        self.frame, self.names, self.index = frame, frame.names, frame.index
        self.hidden, self.matrices = frame.hidden, frame.matrices
        self.is_guarded = not is_shared
        self._witness = frame.witness() if is_shared else None

    def _schema(self, columns: Names) -> Chunk:
        return self.frame.chunk(columns, slice(0, 0))

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        frame = self.frame
        chunks = (
            (frame.chunk(columns, run), run.stop / max(frame.height, 1))
            for run in frame.runs(columns, most)
        )
        return results_for(task, chunks, threads_for_chunks(most, frame.height))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        return self.frame.with_columns(super()._extended(task, columns, most, added))

    def count(self) -> int:
        return self.frame.height

    def only(self, columns: Names) -> Source:
        own = [name for name in columns if name not in self.attached]
        narrow = MemorySource(self.frame.select(own))
        matrices = {k: x for k, x in self.matrices.items() if matrix_column(k, x[0]) in columns}
        return narrow.replaced(
            attached=self.attached,
            is_guarded=self.is_guarded,
            matrices=matrices,
            lag_statistics=self.lag_statistics,
        )

    def require_unchanged(self) -> None:
        if self._witness is not None and not self._witness.equals(self.frame.witness()):
            raise LeastwiseError(CHANGED_DATA)


class ChunkSource(Source):
    """This source gives one chunk, such as a sample of a larger source, whole at every pass."""

    in_memory = is_guarded = True

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.names = chunk, list(chunk.columns)

    def _schema(self, columns: Names) -> Chunk:
        return self.chunk[:0]

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        yield task(self.chunk)
