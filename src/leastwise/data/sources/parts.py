"""Sources that give only some rows of the data, such as those of one group.

The rows keep the positions and the names that they have in the whole data. So a row's number means
the same to a group's model as to any other.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import only_used_levels
from leastwise.data.sources.convert import as_series, library_of
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.frames import PolarsFrame, matrix_column
from leastwise.data.sources.source import Names, Order, Source, StrayCellError, T, Task, slices
from leastwise.data.sources.stamps import FileStamps
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.errors import LeastwiseError

_IS_OWN = "(is own)"  # a column that marks the chosen rows in a frame of all of them


class RowsWhere(Source):
    """This source gives the rows of the source `whole` that a function chooses.

    `chooses` takes a chunk that has the columns `keys`, and returns a mask of the rows to keep.
    """

    is_partial = True

    def __init__(self, whole: Source, keys: Names, chooses: Callable[[Chunk], Mask]) -> None:
        self.whole, self.keys, self.chooses = whole, keys, chooses
        self.names, self.matrices, self.advice = whole.names, whole.matrices, whole.advice
        self.hidden, self.decimal = [*whole.hidden, *whole.attached], whole.decimal
        self.stamps, self.in_memory, self.index = whole.stamps, whole.in_memory, whole.index
        self.is_query, self.is_guarded = whole.is_query, whole.is_guarded
        self.lacks_rows, self.lacks_columns = whole.lacks_rows, whole.lacks_columns
        self.lag_statistics = whole.lag_statistics

    def unfiltered(self) -> Source | None:
        return self.whole.unfiltered()

    def _schema(self, columns: Names) -> Chunk:
        return self.whole.schema(columns)

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        return self.whole.map(self._of_own_rows(task, columns), self._with_keys(columns), most)

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        """Extend the whole data and then filter it, since only `whole` knows its kind of frame."""
        chooses = self.chooses

        def marked(chunk: Chunk) -> Matrix:
            is_own = chooses(chunk)
            values = np.zeros((1 + len(added), chunk.size))
            values[0] = is_own
            values[1:, is_own] = task(chunk[is_own].detached())
            return values

        frame = self.whole.extended([_IS_OWN, *added], marked, self._with_keys(columns), most)
        return _marked_rows(frame)

    def count(self) -> int:
        return self.whole.count()

    def own_positions(self) -> Indices:
        return np.concatenate(list(self.map(Chunk.positions, [])))

    def answers_to(self, name: str) -> bool:
        return self.has(name) or self.whole.answers_to(name)

    def corrected(self, stray: StrayCellError) -> Source:
        return self.replaced(whole=self.whole.corrected(stray))

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        return self.whole.value_labels(name)

    def written_as_percentages(self, columns: Names) -> Mapping[str, bool]:
        return self.whole.written_as_percentages([x for x in columns if x not in self.attached])

    def why_text(self, name: str) -> LeastwiseError | None:
        return self.whole.why_text(name)

    def with_codes(self, columns: Names) -> Source:
        return self.replaced(whole=self.whole.with_codes(columns))

    def only(self, columns: Names) -> Source:
        return KeptRows(joined(list(self.map(_itself, columns))), self)

    def require_unchanged(self) -> None:
        self.whole.require_unchanged()

    def order(self) -> Order:
        return self.whole.order()

    def _with_keys(self, columns: Names) -> Names:
        return list(dict.fromkeys([*self.keys, *columns]))

    def _of_own_rows(self, task: Task[T], columns: Names) -> Task[T]:
        """Return a task for chunks of the whole data, which runs `task` on their chosen rows."""
        chooses = self.chooses  # the task may travel to a cluster, and must not hold the source
        return lambda chunk: task(chunk[chooses(chunk)].narrowed(columns).detached())


class KeptRows(Source):
    """This source is what a pickle keeps of another: some of its rows, in some of its columns.

    `like` is the original source, whose row count, value labels and files are remembered.
    """

    in_memory = is_guarded = holds_cells = is_partial = True

    def __init__(self, rows: Chunk, like: Source) -> None:
        self.rows, self._count = rows, like.count()
        self._labels = {name: like.value_labels(name) for name in rows.columns}
        self.matrices = {
            name: parts
            for name, parts in like.matrices.items()
            if matrix_column(name, parts[0]) in rows.columns
        }
        self.names = [name for name in like.names if name in rows.columns or name in self.matrices]
        self.hidden = [name for name in rows.columns if name not in self.names]
        self.is_query, self.lacks_rows, self.stamps = like.is_query, like.lacks_rows, like.stamps
        self.lag_statistics = like.lag_statistics

    def unfiltered(self) -> Source | None:
        return self if self.rows.size == self._count else None

    def _schema(self, columns: Names) -> Chunk:
        return self.rows.narrowed(columns)[:0]

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        rows = self.rows.narrowed(columns)
        return (task(rows[run].detached()) for run in slices(rows.size, most, len(columns)))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        import polars as pl

        shown = {name: x for name, x in self.rows.columns.items() if name in self.names}
        frame = pl.DataFrame({name: as_series(column) for name, column in shown.items()})
        return PolarsFrame(frame).with_columns(super()._extended(task, columns, most, added))

    def count(self) -> int:
        return self._count

    def own_positions(self) -> Indices:
        return self.rows.positions()

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        return self._labels.get(name, [])

    def only(self, columns: Names) -> Source:
        return KeptRows(joined(list(self.map(_itself, columns))), self)

    def require_unchanged(self) -> None:
        """Do nothing, since these rows are a copy that no change to their files can reach."""


def copied_rows(source: Source, columns: Names) -> Source:
    """Return every row of these columns, for a pickle of a source that cannot be opened again."""
    kept = KeptRows(joined(list(source.map(_itself, columns))), source)
    return kept.replaced(is_partial=False, is_guarded=source.is_guarded, stamps=FileStamps())


def for_pickle(source: Source, columns: Names, chooses: Callable[[Chunk], Mask] | None) -> Source:
    """Return a source that holds values of only these columns, in any rows that `chooses` marks.

    A source that holds only the paths of files reveals no values, and so is not filtered.
    """
    narrow = source.only(columns)
    if chooses and narrow.holds_cells:
        rows = joined(list(RowsWhere(narrow, columns, chooses).map(_itself, columns)))
        own = {name: only_used_levels(column) for name, column in rows.columns.items()}
        narrow = KeptRows(replace(rows, columns=own), narrow).replaced(lacks_rows=True)
    lacks_columns = source.lacks_columns or not set(source.names) <= set(narrow.names)
    return narrow.replaced(lacks_columns=lacks_columns)


def _itself(chunk: Chunk) -> Chunk:
    return chunk


def _marked_rows(frame: Any) -> Any:
    """Return the rows that `_IS_OWN` marks, without that column, from any kind of frame or dict."""
    import polars as pl

    match library_of(frame):
        case "polars":
            return frame.filter(pl.col(_IS_OWN) == 1).drop(_IS_OWN)
        case "pyarrow":  # PyArrow cannot filter its own string views
            return _marked_rows(pl.DataFrame(frame)).to_arrow()
        case "pandas" | "dask":
            return frame[frame[_IS_OWN] == 1].drop(columns=_IS_OWN)
    rows = np.flatnonzero(frame.pop(_IS_OWN))
    return {name: _rows_of(values, rows) for name, values in frame.items()}


def _rows_of(values: Any, rows: Indices) -> Any:
    is_list = library_of(values) == "python"
    return [values[row] for row in rows] if is_list else getattr(values, "iloc", values)[rows]
