"""A source with the caller's own arrays, such as weights, as extra columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leastwise.arrays import Matrix
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Column
from leastwise.sources.source import CHUNK_ROWS, ChunkTask, Source, StrayCellError, T


class WithColumns(Source):
    """The extra columns can be read by name, but `names` leaves them out, and so does `.`."""

    def __init__(self, source: Source, extra: Mapping[str, Column]) -> None:
        self.source, self.extra = source, extra
        self.names, self.paths, self.index = source.names, source.paths, source.index
        self.in_memory, self.is_guarded = source.in_memory, source.is_guarded
        self.is_query, self.strays = source.is_query, source.strays

    def reread_as_text(self, stray: StrayCellError) -> None:
        self.source.reread_as_text(stray)

    def has(self, name: str) -> bool:
        return name in self.extra or self.source.has(name)

    def schema(self, columns: Sequence[str]) -> Chunk:
        attach, own = self._attaching(lambda chunk: chunk, columns)
        return attach(self.source.schema(own))

    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        return self.source.map(*self._attaching(task, columns), rows)

    def reduce(
        self,
        task: ChunkTask[T],
        merge: Callable[[T, T], T],
        columns: Sequence[str],
        rows: int = CHUNK_ROWS,
    ) -> T:
        attached, own = self._attaching(task, columns)
        return self.source.reduce(attached, merge, own, rows)

    def count(self) -> int:
        return self.source.count()

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        return self.source.extended(added, *self._attaching(task, columns), rows)

    def _attaching(
        self, task: ChunkTask[T], columns: Sequence[str]
    ) -> tuple[ChunkTask[T], list[str]]:
        extra = {name: self.extra[name] for name in columns if name in self.extra}

        def attached(chunk: Chunk) -> T:
            aligned = {name: column[chunk.positions()] for name, column in extra.items()}
            return task(replace(chunk, columns={**chunk.columns, **aligned}))

        return attached, [name for name in columns if name not in extra]
