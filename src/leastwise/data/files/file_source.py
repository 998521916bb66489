"""A path, a folder or a pattern, as a source."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import polars as pl
import polars.selectors as cs

from leastwise.data.files.column_format import ColumnFormat, Schema
from leastwise.data.files.formats import open_table
from leastwise.data.files.partitions import partition_keys
from leastwise.data.files.paths import matching_files, require_no_table_format
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.table_file import Reading, TableFile
from leastwise.data.files.text import TextTable
from leastwise.data.files.typed import LoadedFile
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.source import Names, StrayCellError, Task
from leastwise.data.sources.stamps import Stamps
from leastwise.data.sources.stream import Batch, StreamSource, reading
from leastwise.support.arrays import Matrix
from leastwise.support.errors import (
    LeastwiseError,
    listing,
    require_name,
    require_path,
    suggestion,
    warn,
)

PathLike: TypeAlias = str | os.PathLike[str]

# Columns up to this size are kept for the next pass. A typed file soon shows if it is larger.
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
        is_several = isinstance(paths, Iterable) and not isinstance(paths, str)
        given: list[Any] = list(cast(Iterable[Any], paths)) if is_several else [paths]
        for path in given or [paths]:
            require_path(path)
        found = list(map(matching_files, given))
        files = [file for each, _ in found for file in each]
        if files != [Path(given[0])]:  # one file that is named outright is surely meant
            require_no_table_format(files)
        self._files = [(file.absolute(), name or str(file)) for file in files]
        self.stamps, self._options, self._cache = Stamps(files), options, _Cache()
        self._corrections: Schema = {}
        first = self._table(0, [])
        keys = partition_keys(files, [root for each, root in found for _ in each])
        self._keys = {key: values for key, values in keys.items() if key not in first.names}
        self.names = [*first.names, *self._keys]
        self.hidden, self.advice = first.hidden, first.advice
        for column in options.missing if isinstance(options.missing, Mapping) else []:
            require_name("Each key of missing", column)
            if not self.answers_to(column):
                raise LeastwiseError(
                    f"missing names '{column}', which is no column of {first.name}. "
                    f"{suggestion(column, self.names)}"
                )
        self.is_typed = not isinstance(first, TextTable)
        tables = (self._table(number, []) for number in range(len(files)) if not self.is_typed)
        self.decimal = next((table.decimal for table in tables if table.decimal), None)
        self._plan = Reading({}, self.decimal, options.keep_totals)

    def answers_to(self, name: str) -> bool:
        return self.has(name) or self._table(0, []).own_name(name) is not None

    def _schema(self, columns: Names) -> Chunk:
        types = {name: form.dtype for name, form in self._formats(columns).items()}
        types |= {key: values.dtype for key, values in self._keys.items()}
        return PolarsFrame(pl.DataFrame(schema=types)).chunk(columns, slice(0, 0))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        return PolarsFrame(self.whole()).with_columns(super()._extended(task, columns, most, added))

    def corrected(self, stray: StrayCellError) -> "FileSource":
        if stray.better is None:
            raise stray
        return self._with_formats({stray.column: stray.better})

    def why_text(self, name: str) -> LeastwiseError | None:
        why = self._corrections[name].why_text if name in self._corrections else None
        return LeastwiseError(why) if why else None

    def with_codes(self, columns: Names) -> "FileSource":
        if self.is_typed:
            return self
        formats = self._formats([name for name in columns if name not in self.attached]).items()
        codes = {
            x: replace(form, as_codes=True) for x, form in formats if form.contents == "numbers"
        }
        return self._with_formats(codes) if codes else self

    def chosen_by(self, columns: Names) -> "FileSource":
        own = {self._table(0, []).own_name(name) or name for name in columns}
        return self.replaced(_plan=replace(self._plan, chosen_by=self._plan.chosen_by | own))

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        if (
            not isinstance(self._table(0, []), LoadedFile)
            or name not in self.names
            or name in self._keys
        ):
            return []
        tables = (self._table(number, [name]) for number in range(len(self._files)))
        return list(dict.fromkeys(pair for x in tables for pair in x.value_labels(name).items()))

    def written_as_percentages(self, columns: Names) -> Mapping[str, bool]:
        if self.is_typed:
            return {}
        formats = self._formats([name for name in columns if name not in self.attached]).items()
        return {name: form.unit == "%" for name, form in formats if form.contents == "numbers"}

    def for_prediction(
        self, levels: Mapping[str, Collection[str]], decimal: str | None
    ) -> "FileSource":
        formats = self._formats([name for name in levels if self.answers_to(name)])
        formats = {name: form.as_levels(levels[name]) for name, form in formats.items()}
        plan = Reading({}, self.decimal or decimal, keeps_totals=True, keeps_empty_rows=True)
        keys = {k: x.cast(pl.String) if k in levels else x for k, x in self._keys.items()}
        return self._with_formats(formats).replaced(_plan=plan, _keys=keys)

    def only(self, columns: Names) -> "FileSource":
        return self.replaced(_cache=_Cache())

    def batches(self, columns: Names) -> Iterator[Batch]:
        self.require_unchanged()
        if set(self._cache.kept[0]) >= set(columns):
            yield from self._cache.kept[1]
            return
        kept: list[Batch] = []
        size, will_fit = 0.0, True
        for batch in self._read(columns):
            # The estimate leaves out the view of each string, and each row's place in its file.
            per_row = 8 + 16 * batch.frame.dtypes.count(pl.String())
            size += batch.frame.estimated_size() + per_row * batch.frame.height
            will_fit &= size <= KEPT_BYTES * ((self.is_typed and batch.done) or 1)
            kept = [*kept, batch] if will_fit else []
            yield batch
        self.require_unchanged()
        if kept:
            self._cache.kept = columns, kept

    def whole(self) -> pl.DataFrame:
        """Every row and column, in memory. A column that is not of one kind stays text."""
        source = self.replaced(_corrections={})
        while True:
            try:
                frames = [batch.frame for batch in source._read([*self.hidden, *self.names])]
                break
            except StrayCellError as stray:
                if stray.better is None and stray.column:
                    warn(f"{stray} The column is left as text.")
                    stray.better = ColumnFormat(
                        stray.column, self._options.for_column(stray.column), "text", as_text=True
                    )
                source = source.corrected(stray)
        if not self.is_typed:  # categories were only a quick way to parse text
            frames = [frame.with_columns(cs.categorical().cast(pl.String)) for frame in frames]
        later = (self._table(number, []) for number in range(1, len(self._files)))
        if extra := {x: None for table in later for x in table.names if not self.answers_to(x)}:
            warn(f"Left out, because {self._files[0][1]} has no such column: {listing(extra)}.")
        with reading(self._files[0][1]):
            return pl.concat(frames, how="diagonal_relaxed")

    def as_written(self, name: str) -> pl.Series:
        """The cells of one column, as text."""
        formats = self._formats([name]).items()  # a partition's key has none
        source = self._with_formats({x: replace(form, as_text=True) for x, form in formats})
        return pl.concat(batch.frame[name].cast(pl.String) for batch in source._read([name]))

    def pieces(self, columns: Names, most_rows: int) -> list[Callable[[], Iterator[Batch]]]:
        """Parts that can be read apart: each text file, and runs of rows of a Parquet file."""
        plan = self._plan_for(columns)
        return [
            partial(_keyed_batches, part, plan, self._keys_of(number, columns))
            for number in range(len(self._files))
            for part in self._table(number, list(plan.schema)).split(most_rows)
        ]

    def _with_formats(self, formats: Schema) -> "FileSource":
        cache = replace(self._cache, kept=((), []))
        return self.replaced(_corrections={**self._corrections, **formats}, _cache=cache)

    def _formats(self, columns: Names) -> dict[str, ColumnFormat]:
        """Usually the top of the first file is enough to settle them."""
        self.require_unchanged()
        known, columns = self._cache.formats, [name for name in columns if name not in self._keys]
        new = {x: ColumnFormat(x, self._options.for_column(x)) for x in columns if x not in known}
        for number in range(len(self._files)):
            if unsettled := {name: form for name, form in new.items() if not form.is_settled}:
                new |= self._table(number, list(unsettled)).settled(unsettled)
        known |= new
        return {name: self._corrections.get(name, known[name]) for name in columns}

    def _plan_for(self, columns: Names) -> Reading:
        """Even keys alone need one of the file's columns, to count its rows."""
        schema = self._formats(columns) or {
            x: replace(form, as_text=True) for x, form in self._formats(self.names[:1]).items()
        }
        return replace(self._plan, schema=schema, spellings={})

    def _keys_of(self, number: int, columns: Names) -> list[pl.Series]:
        return [values[number : number + 1] for key, values in self._keys.items() if key in columns]

    def _read(self, columns: Names) -> Iterator[Batch]:
        plan = self._plan_for(columns)
        for number in range(len(self._files)):
            table = self._table(number, list(plan.schema))
            for batch in _keyed_batches(table, plan, self._keys_of(number, columns)):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self._files))

    def _table(self, number: int, columns: Names) -> TableFile:
        (path, name), first = self._files[number], self._cache.first
        table = first if first and not number else open_table(path, name, self._options)
        self._cache.first = first if number else table
        if absent := [column for column in columns if table.own_name(column) is None]:
            raise LeastwiseError(
                f"{name} has no column '{absent[0]}', which {self._files[0][1]} has. "
                f"Choose the files with a pattern. {table.advice}"
            )
        return table


def _keyed_batches(table: TableFile, plan: Reading, keys: list[pl.Series]) -> Iterator[Batch]:
    for batch in table.batches(plan):
        columns = [key.new_from_index(0, batch.frame.height) for key in keys]
        yield replace(batch, frame=batch.frame.hstack(columns)) if keys else batch
