"""This source reads one or more files, which are given as paths, folders, globs or addresses.

The format of each column is guessed from its first cells, and then holds for all the files. Folders
named `key=value` add further columns, which are called *keys* here.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, cast

import polars as pl
import polars.selectors as cs

from leastwise.data.files.column_format import ColumnFormat, Schema
from leastwise.data.files.finding import find_files
from leastwise.data.files.formats import open_table
from leastwise.data.files.partitions import partition_keys
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.table_file import ReadPlan, TableFile
from leastwise.data.files.text import TextTable
from leastwise.data.files.typed import LoadedFile
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.parts import copied_rows
from leastwise.data.sources.source import Names, Source, StrayCellError, Task
from leastwise.data.sources.stamps import FileStamps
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

# If the columns of a pass take no more bytes than this, they stay in memory for the next pass.
KEPT_BYTES = 2**27


@dataclass
class _Cache:
    """The cache holds only what reading the files again would give, and so can be dropped."""

    first: TableFile | None = None  # the first file, opened
    formats: dict[str, ColumnFormat] = field(default_factory=dict)  # as guessed, by column
    kept: tuple[Names, list[Batch]] = ((), [])  # the columns and the batches of an earlier pass


class FileSource(StreamSource):
    """This source reads files one after another, as one table with the first file's columns.

    If `name` is given, messages use it in place of the path, as for standard input.
    """

    is_guarded = True

    def __init__(
        self, paths: PathLike | Sequence[PathLike], options: ReadOptions, name: str | None = None
    ) -> None:
        is_several = isinstance(paths, Iterable) and not isinstance(paths, str)
        given: list[Any] = list(cast(Iterable[Any], paths)) if is_several else [paths]
        for path in given or [paths]:
            require_path(path)
        found = find_files(given)
        files = [each.path for each in found]
        self._files = [(each.path.absolute(), name or each.name) for each in found]
        # A download deletes its copies as soon as no source refers to it.
        self._downloads = [each.download for each in found if each.download]
        self.stamps, self._options, self._cache = FileStamps(files), options, _Cache()
        self._corrections: Schema = {}  # the formats that replace the guessed ones
        first = self._table(0, [])
        keys = partition_keys(found)
        self._keys = {key: values for key, values in keys.items() if key not in first.names}
        self.names = [*first.names, *self._keys]
        self.hidden, self.advice = first.hidden, first.advice
        if isinstance(options.missing, Mapping):
            for column in options.missing:
                require_name("Each key of missing", column)
                if not self.answers_to(column):
                    raise LeastwiseError(
                        f"missing names '{column}', which is no column of {first.name}. "
                        f"{suggestion(column, self.names)}"
                    )
        self.is_typed = not isinstance(first, TextTable)  # whether the format records types
        self.decimal = None
        if not self.is_typed:
            tables = (self._table(number, []) for number in range(len(files)))
            self.decimal = next((table.decimal for table in tables if table.decimal), None)
        self._plan = ReadPlan({}, self.decimal, options.keep_totals)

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
            name: replace(form, as_codes=True)
            for name, form in formats
            if form.contents == "numbers"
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
        pairs = (pair for table in tables for pair in table.value_labels(name).items())
        return list(dict.fromkeys(pairs))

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
        plan = ReadPlan({}, self.decimal or decimal, keeps_totals=True, keeps_empty_rows=True)
        keys = {
            key: values.cast(pl.String) if key in levels else values
            for key, values in self._keys.items()
        }
        return self._with_formats(formats).replaced(_plan=plan, _keys=keys)

    def only(self, columns: Names) -> Source:
        """Return this source without its cache, so that a pickle holds paths and no rows.

        Downloads do not outlive this process, so a pickle holds their columns instead.
        """
        if self._downloads:
            return copied_rows(self, columns)
        return self.replaced(_cache=_Cache())

    def batches(self, columns: Names) -> Iterator[Batch]:
        self.require_unchanged()
        cached_columns, cached_batches = self._cache.kept
        if set(cached_columns) >= set(columns):
            yield from cached_batches
            return
        kept: list[Batch] = []
        size, will_fit = 0.0, True
        for batch in self._read(columns):
            # Polars' estimate leaves out the 16-byte view of each string. Each row's line number
            # takes 8 bytes more.
            per_row = 8 + 16 * batch.frame.dtypes.count(pl.String())
            size += batch.frame.estimated_size() + per_row * batch.frame.height
            # The share of a typed file that has been read predicts its whole size, so one that is
            # too large is given up early.
            share = batch.done if self.is_typed and batch.done else 1
            will_fit &= size <= KEPT_BYTES * share
            kept = [*kept, batch] if will_fit else []
            yield batch
        self.require_unchanged()
        if kept:
            self._cache.kept = columns, kept

    def whole(self) -> pl.DataFrame:
        """Return every row and column as one frame. A column of mixed kinds is left as text."""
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
        coded = cs.categorical()  # these categories were only a quick way to read text
        if self.is_typed:
            formats = source._formats([*self.hidden, *self.names]).items()
            coded &= cs.by_name([name for name, form in formats if form.declared == pl.String])
        frames = [frame.with_columns(coded.cast(pl.String)) for frame in frames]
        later = (self._table(number, []) for number in range(1, len(self._files)))
        if extra := {x: None for table in later for x in table.names if not self.answers_to(x)}:
            warn(f"Left out, because {self._files[0][1]} has no such column: {listing(extra)}.")
        with reading(self._files[0][1]):
            return pl.concat(frames, how="diagonal_relaxed")

    def as_written(self, name: str) -> pl.Series:
        """Return the cells of one column as text, so that long numbers keep all their digits."""
        formats = self._formats([name]).items()  # this is empty for a key, which has no format
        source = self._with_formats({x: replace(form, as_text=True) for x, form in formats})
        return pl.concat(batch.frame[name].cast(pl.String) for batch in source._read([name]))

    def pieces(self, columns: Names, most_rows: int) -> list[Callable[[], Iterator[Batch]]]:
        """Return functions that each read one part of the data, for the workers of a cluster.

        A Parquet file is cut into parts of at most `most_rows` rows. Any other file is one part.
        """
        plan = self._plan_for(columns)
        return [
            partial(_keyed_batches, part, plan, self._keys_of(number, columns))
            for number in range(len(self._files))
            for part in self._table(number, list(plan.schema)).split(most_rows)
        ]

    def _with_formats(self, formats: Schema) -> "FileSource":
        """Return a source that reads these columns by the given formats."""
        cache = replace(self._cache, kept=((), []))
        return self.replaced(_corrections={**self._corrections, **formats}, _cache=cache)

    def _formats(self, columns: Names) -> dict[str, ColumnFormat]:
        """Return the format of each of these columns, apart from keys.

        Files are examined in order until every format is settled. The top of the first file is
        usually enough.
        """
        self.require_unchanged()
        known = self._cache.formats
        columns = [name for name in columns if name not in self._keys]
        new = {x: ColumnFormat(x, self._options.for_column(x)) for x in columns if x not in known}
        for number in range(len(self._files)):
            if unsettled := {name: form for name, form in new.items() if not form.is_settled}:
                new |= self._table(number, list(unsettled)).settled(unsettled)
        known |= new
        return {name: self._corrections.get(name, known[name]) for name in columns}

    def _plan_for(self, columns: Names) -> ReadPlan:
        """Return the plan for one pass over these columns."""
        schema = self._formats(columns)
        if not schema:
            # Even if only keys are wanted, one column must be read in order to count the rows.
            first = self._formats(self.names[:1])
            schema = {name: replace(form, as_text=True) for name, form in first.items()}
        return replace(self._plan, schema=schema, spellings={})

    def _keys_of(self, number: int, columns: Names) -> list[pl.Series]:
        """Return the value of each wanted key in the file of this number, as a series of one."""
        return [values[number : number + 1] for key, values in self._keys.items() if key in columns]

    def _read(self, columns: Names) -> Iterator[Batch]:
        """Yield the batches of every file in turn, without using the cached ones."""
        plan = self._plan_for(columns)
        for number in range(len(self._files)):
            table = self._table(number, list(plan.schema))
            for batch in _keyed_batches(table, plan, self._keys_of(number, columns)):
                yield replace(batch, done=(number + (batch.done or 0)) / len(self._files))

    def _table(self, number: int, columns: Names) -> TableFile:
        """Open the file of this number, from 0, and check that it has these columns."""
        path, name = self._files[number]
        if number == 0:
            table = self._cache.first or open_table(path, name, self._options)
            self._cache.first = table
        else:
            table = open_table(path, name, self._options)
        if absent := [column for column in columns if table.own_name(column) is None]:
            raise LeastwiseError(
                f"{name} has no column '{absent[0]}', which {self._files[0][1]} has. "
                f"Choose the files with a pattern. {table.advice}"
            )
        return table


def _keyed_batches(table: TableFile, plan: ReadPlan, keys: list[pl.Series]) -> Iterator[Batch]:
    """Yield the batches of one file, with a constant column added for each of its keys."""
    for batch in table.batches(plan):
        columns = [key.new_from_index(0, batch.frame.height) for key in keys]
        yield replace(batch, frame=batch.frame.hstack(columns)) if keys else batch
