"""A path, a folder or a pattern, as a source."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs

from leastwise.arrays import Matrix
from leastwise.data.chunk import Chunk
from leastwise.data.files.kinds import UnclearColumnError
from leastwise.data.files.options import ReadOptions
from leastwise.data.files.paths import matching_files
from leastwise.data.files.tables import SheetFile, TableFile, open_table
from leastwise.data.frames import PolarsFrame
from leastwise.data.source import ChunkTask
from leastwise.data.stream import Batch, StreamSource, reading
from leastwise.errors import LeastwiseError, warn

PathLike: TypeAlias = str | os.PathLike[str]

# Text is slow to parse, so parsed columns up to this size are kept for the next pass.
KEPT_BYTES = 2**27


class FileSource(StreamSource):
    is_guarded = True

    def __init__(
        self, paths: PathLike | Sequence[PathLike], options: ReadOptions, name: str | None = None
    ) -> None:
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        files = [file for each in given for file in matching_files(each)]
        self.paths = [file.absolute() for file in files]
        self._shown = [name or str(file) for file in files]
        self._options = options
        self._stamps = self._current_stamps()
        self._first = self._open(0)
        self.names = self._first.names
        self._kept: tuple[set[str], list[Batch]] = (set(), [])

    def schema(self, columns: Sequence[str]) -> Chunk:
        self.require_unchanged()
        return _Piece(self._first, self._first).schema(columns)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        self.require_unchanged()
        if self._kept[0].issuperset(columns):
            yield from self._kept[1]
            return
        kept: list[Batch] = []
        room: float = -1 if self.is_typed else KEPT_BYTES
        for batch in self._read(columns):
            room -= batch.frame.estimated_size() + 8 * batch.frame.height
            kept = [*kept, batch] if room >= 0 else []
            yield batch
        self.require_unchanged()
        if kept:
            self._kept = (set(columns), kept)

    def whole(self) -> pl.DataFrame:
        """Every row and column, in memory. A column that is unclear stays text, with a warning."""
        try:
            frames = [batch.frame for batch in self._read(self.names)]
        except UnclearColumnError as error:
            assert isinstance(self._first, SheetFile)
            reader = self._first.reader(error.column)
            warn(f"{error} The column is left as text.")
            kind, reader.kind = reader.kind, "text"
            try:
                return self.whole()
            finally:
                reader.kind = kind
        if not self.is_typed:  # categories were only a quick way to parse text
            frames = [frame.with_columns(cs.categorical().cast(pl.String)) for frame in frames]
        with reading(self._shown[0]):
            return pl.concat(frames, how="vertical_relaxed")

    @property
    def is_typed(self) -> bool:
        """Whether the files record their columns' types, as Parquet does."""
        return not isinstance(self._first, SheetFile)

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        return PolarsFrame(self.whole()).with_columns(self._collected(added, task, columns, rows))

    def pieces(self, most_rows: int) -> list[StreamSource]:
        """Parts that can be read apart: each text file, and runs of rows of a Parquet file."""
        return [
            _Piece(table, self._first)
            for number in range(len(self.paths))
            for table in self._table(number).split(most_rows)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": (set(), [])}

    def _read(self, columns: Sequence[str]) -> Iterator[Batch]:
        for number in range(len(self.paths)):
            for batch in _Piece(self._table(number), self._first).batches(columns):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self.paths))

    def _table(self, number: int) -> TableFile:
        return self._open(number) if number else self._first

    def _open(self, number: int) -> TableFile:
        return open_table(self.paths[number], self._shown[number], self._options)

    def _current_stamps(self) -> list[tuple[int, int] | None]:
        stats = (path.stat() if path.exists() else None for path in self.paths)
        return [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]

    def require_unchanged(self) -> None:
        for name, then, now in zip(self._shown, self._stamps, self._current_stamps(), strict=True):
            if then != now:
                what = "changed" if now else "been moved or deleted"
                raise LeastwiseError(f"{name} has {what} since the model was fitted. Fit it again.")


class _Piece(StreamSource):
    """One file of several, read as the first one is."""

    def __init__(self, table: TableFile, first: TableFile) -> None:
        self.table, self.first, self.names = table, first, first.names

    def schema(self, columns: Sequence[str]) -> Chunk:
        return PolarsFrame(self.first.empty(columns)).chunk(columns, slice(0, 0))

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        if absent := set(columns).difference(self.table.names):
            raise LeastwiseError(
                f"{self.table.name} has no column '{min(absent)}', which {self.first.name} has."
            )
        return self.table.batches(columns, like=self.first)
