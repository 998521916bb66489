"""A path, a folder or a pattern, as a source."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
import polars.selectors as cs

from leastwise.arrays import Matrix
from leastwise.errors import LeastwiseError, warn
from leastwise.files.column_format import ColumnFormat, Schema
from leastwise.files.formats import open_table
from leastwise.files.options import ReadOptions
from leastwise.files.paths import matching_files
from leastwise.files.sheet_file import SheetFile
from leastwise.files.tables import TableFile
from leastwise.sources.chunk import Chunk
from leastwise.sources.frames import PolarsFrame
from leastwise.sources.source import Names, StrayCellError, Task
from leastwise.sources.stamps import Stamps
from leastwise.sources.stream import Batch, StreamSource, reading

PathLike: TypeAlias = str | os.PathLike[str]

# Text is slow to parse, so parsed columns up to this size are kept for the next pass.
KEPT_BYTES = 2**27


@dataclass
class _Cache:
    """What reading the files again would give."""

    first: TableFile | None = None
    formats: dict[str, ColumnFormat] = field(default_factory=dict)
    kept: tuple[Names, list[Batch]] = ((), [])


class FileSource(StreamSource):
    is_guarded = True

    def __init__(
        self, paths: PathLike | Sequence[PathLike], options: ReadOptions, name: str | None = None
    ) -> None:
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        files = [file for each in given for file in matching_files(each)]
        self._files = [(file.absolute(), name or str(file)) for file in files]
        self.stamps, self._options, self._cache = Stamps(files), options, _Cache()
        self._root = Path(os.path.commonpath(self.stamps.paths))
        self._corrections: Schema = {}
        self._keeps_totals = options.keep_totals
        first = self._table(0, [])
        self.names = first.names
        self.is_typed = not isinstance(first, SheetFile)  # as Parquet records its types

    def _schema(self, columns: Names) -> Chunk:
        types = {name: form.dtype for name, form in self._formats(columns).items()}
        return PolarsFrame(pl.DataFrame(schema=types)).chunk(columns, slice(0, 0))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        return PolarsFrame(self.whole()).with_columns(super()._extended(task, columns, most, added))

    def corrected(self, stray: StrayCellError) -> "FileSource":
        if stray.better is None:
            raise stray
        corrections = {**self._corrections, stray.column: stray.better}
        return self.replaced(_corrections=corrections, _cache=replace(self._cache, kept=((), [])))

    def why_text(self, name: str) -> LeastwiseError | None:
        why = self._corrections[name].why_text if name in self._corrections else None
        return LeastwiseError(why) if why else None

    def for_prediction(self, text_columns: Names) -> "FileSource":
        formats = self._formats([name for name in text_columns if name in self.names])
        corrections = {name: replace(form, as_text=True) for name, form in formats.items()}
        cache = replace(self._cache, kept=((), []))
        return self.replaced(_corrections=corrections, _cache=cache, _keeps_totals=True)

    def only(self, columns: Names) -> "FileSource":
        return self.replaced(_cache=_Cache())

    def batches(self, columns: Names) -> Iterator[Batch]:
        self.require_unchanged()
        if set(self._cache.kept[0]) >= set(columns):
            yield from self._cache.kept[1]
            return
        kept: list[Batch] = []
        room: float = -1 if self.is_typed else KEPT_BYTES
        for batch in self._read(columns):
            room -= batch.frame.estimated_size() + 8 * batch.frame.height
            kept = [*kept, batch] if room >= 0 else []
            yield batch
        self.require_unchanged()
        if kept:
            self._cache.kept = columns, kept

    def whole(self) -> pl.DataFrame:
        """Every row and column, in memory. A column that is not of one kind stays text."""
        source = self.replaced(_corrections={})
        while True:
            try:
                frames = [batch.frame for batch in source._read(self.names)]
                break
            except StrayCellError as stray:
                if stray.better is None:
                    warn(f"{stray} The column is left as text.")
                    stray.better = ColumnFormat(stray.column, self._options, "text", as_text=True)
                source = source.corrected(stray)
        if not self.is_typed:  # categories were only a quick way to parse text
            frames = [frame.with_columns(cs.categorical().cast(pl.String)) for frame in frames]
        with reading(self._files[0][1]):
            return pl.concat(frames, how="diagonal_relaxed")

    def pieces(self, columns: Names, most_rows: int) -> list[Callable[[], Iterator[Batch]]]:
        """Parts that can be read apart: each text file, and runs of rows of a Parquet file."""
        schema = self._formats(columns)
        tables = (self._table(number, columns) for number in range(len(self._files)))
        parts = (part for table in tables for part in table.split(most_rows))
        return [partial(part.batches, schema, self._keeps_totals) for part in parts]

    def _formats(self, columns: Names) -> Schema:
        """Usually the top of the first file is enough to settle them."""
        self.require_unchanged()
        known = self._cache.formats
        new = {name: ColumnFormat(name, self._options) for name in columns if name not in known}
        for number in range(len(self._files)):
            if unsettled := {name: form for name, form in new.items() if not form.is_settled}:
                new |= self._table(number, list(unsettled)).settled(unsettled)
        known |= new
        return {name: self._corrections.get(name, known[name]) for name in columns}

    def _read(self, columns: Names) -> Iterator[Batch]:
        schema = self._formats(columns)
        for number in range(len(self._files)):
            for batch in self._table(number, columns).batches(schema, self._keeps_totals):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self._files))

    def _table(self, number: int, columns: Names) -> TableFile:
        (path, name), first = self._files[number], self._cache.first
        table = first if first and not number else open_table(path, self._root, name, self._options)
        self._cache.first = first if number else table
        if absent := set(columns).difference(table.names):
            raise LeastwiseError(
                f"{name} has no column '{min(absent)}', which {self._files[0][1]} has."
            )
        return table
