"""A path, a folder or a pattern, as a source."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs

from leastwise.arrays import Matrix
from leastwise.errors import LeastwiseError, warn
from leastwise.files.formats import open_table
from leastwise.files.kinds import Readers
from leastwise.files.options import ReadOptions
from leastwise.files.paths import matching_files
from leastwise.files.sheet_file import SheetFile
from leastwise.files.tables import TableFile
from leastwise.sources.chunk import Chunk
from leastwise.sources.frames import PolarsFrame
from leastwise.sources.source import ChunkTask, StrayCellError
from leastwise.sources.stream import Batch, StreamSource, reading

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
        self._root = Path(os.path.commonpath(self.paths))
        self._shown = [name or str(file) for file in files]
        self._options = options
        self._stamps = self._current_stamps()
        self._first = self._open(0)
        self.names = self._first.names
        self._readers = Readers(options)
        self._seen: set[str] = set()  # columns that are as settled as all the files can make them
        self._kept: tuple[set[str], list[Batch]] = (set(), [])
        self.strays: dict[str, StrayCellError] = {}

    def schema(self, columns: Sequence[str]) -> Chunk:
        self.require_unchanged()
        self._settle(columns)
        empty = pl.DataFrame(schema={name: self._readers[name].dtype for name in columns})
        return PolarsFrame(empty).chunk(columns, slice(0, 0))

    def reread_as_text(self, stray: StrayCellError) -> None:
        self.strays[stray.column] = stray
        self._readers[stray.column].as_text = True
        self._kept = (set(), [])

    def for_prediction(self, text_columns: Sequence[str]) -> "FileSource":
        twin = self._afresh(replace(self._options, keep_totals=True))
        for name in text_columns:
            twin._readers[name].as_text = True
        return twin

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
        """Every row and column, in memory. A column that is not of one kind stays text."""
        source = self._afresh(self._options)
        while True:
            try:
                frames = [batch.frame for batch in source._read(self.names)]
                break
            except StrayCellError as stray:
                source._readers[stray.column].as_text = True
                if stray.is_unclear:
                    source._readers[stray.column].kind = "text"
                    warn(f"{stray} The column is left as text.")
        if not self.is_typed:  # categories were only a quick way to parse text
            frames = [frame.with_columns(cs.categorical().cast(pl.String)) for frame in frames]
        with reading(self._shown[0]):
            return pl.concat(frames, how="diagonal_relaxed")

    @property
    def is_typed(self) -> bool:
        """Whether the files record their columns' types, as Parquet does."""
        return not isinstance(self._first, SheetFile)

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        return PolarsFrame(self.whole()).with_columns(self._collected(added, task, columns, rows))

    def pieces(self, columns: Sequence[str], most_rows: int) -> list[Callable[[], Iterator[Batch]]]:
        """Parts that can be read apart: each text file, and runs of rows of a Parquet file."""
        self.schema(columns)
        return [
            partial(table.batches, columns, self._readers)
            for number in range(len(self.paths))
            for table in self._table(number, columns).split(most_rows)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": (set(), [])}

    def _afresh(self, options: ReadOptions) -> "FileSource":
        """The same files, with nothing yet decided about their columns."""
        twin = copy.copy(self)
        twin._readers, twin.strays = Readers(options), {}
        twin._seen, twin._kept = set(), (set(), [])
        return twin

    def _settle(self, columns: Sequence[str]) -> None:
        """Usually the top of the first file is enough."""
        unseen = [name for name in columns if name not in self._seen]
        for number in range(len(self.paths)):
            if not (unsettled := self._readers.unsettled(unseen)):
                break
            self._table(number, unsettled).settle(unsettled, self._readers)
        self._seen.update(unseen)

    def _read(self, columns: Sequence[str]) -> Iterator[Batch]:
        self._settle(columns)
        for number in range(len(self.paths)):
            for batch in self._table(number, columns).batches(columns, self._readers):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self.paths))

    def _table(self, number: int, columns: Sequence[str]) -> TableFile:
        table = self._open(number) if number else self._first
        if absent := set(columns).difference(table.names):
            raise LeastwiseError(
                f"{table.name} has no column '{min(absent)}', which {self._first.name} has."
            )
        return table

    def _open(self, number: int) -> TableFile:
        return open_table(self.paths[number], self._root, self._shown[number], self._options)

    def _current_stamps(self) -> list[tuple[int, int] | None]:
        stats = (path.stat() if path.exists() else None for path in self.paths)
        return [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]

    def require_unchanged(self) -> None:
        for name, then, now in zip(self._shown, self._stamps, self._current_stamps(), strict=True):
            if then != now:
                what = "changed" if now else "been moved or deleted"
                raise LeastwiseError(f"{name} has {what} since the model was fitted. Fit it again.")
