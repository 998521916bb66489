"""A `Frame` gives one interface to a table in memory, whether from Polars, pandas or a dict."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, Sized, ValuesView
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.data.sources.chunk import Chunk, Origin
from leastwise.data.sources.columns import Column
from leastwise.data.sources.convert import as_column, library_of
from leastwise.data.sources.source import LABEL_COLUMN, require_distinct, slices
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    import polars as pl

# A snapshot copies a frame of up to this many cells, and shares the memory of a larger one. The
# libraries copy on write, and an edit that bypasses them, through a NumPy array, is caught when
# the rows are next read.
COPIED_CELLS = 2**20
# Chunks follow the pieces of a Polars frame only if those average at least this many rows.
_LEAST_PIECE_ROWS = 2**16
_WITNESS_ROWS = 256  # the most rows that are copied in order to notice edits to a shared frame


class Frame(ABC):
    """A frame wraps a table in memory. It converts each column when that is first used."""

    names: list[str]
    hidden: Sequence[str] = ()  # the named levels of a pandas index, and the columns of matrices
    matrices: Mapping[str, Sequence[str]] = {}  # for each matrix, the suffixes of its columns
    height: int
    is_labelled = False  # whether rows are named by `labels`, and not by their numbers
    labels: Any = None  # a pandas index or a Polars series, with a label for each row
    index: Any = None  # the pandas index, if the table has one

    def __init__(self) -> None:
        self._converted: dict[str, Column] = {}

    @property
    def is_shared(self) -> bool:
        """Return whether a snapshot would share this frame's memory, and not copy it."""
        return self.height * len(self.names) > COPIED_CELLS

    @abstractmethod
    def snapshot(self) -> "Frame":
        """Return a frame that the user's later edits do not reach.

        If `is_shared`, an edit that is made through a NumPy array still reaches it.
        """

    @abstractmethod
    def select(self, columns: Sequence[str]) -> "Frame":
        """Return a frame of only these columns, with the same row labels."""

    @abstractmethod
    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        """Return the table with the added columns, as an object of the user's own library."""

    @abstractmethod
    def _convert(self, name: str) -> Column:
        """Convert the whole of one column to a `Column`."""

    def witness(self) -> Any:
        """Return a copy of a few evenly spaced rows, with which later edits can be noticed.

        It has only the columns that could be overwritten through a NumPy array. It is None for a
        kind of frame that does not support the check.
        """
        return None

    def runs(self, columns: Sequence[str], most_rows: int) -> list[slice]:
        """Return a slice of rows for each chunk of a pass over these columns."""
        return slices(self.height, most_rows, len(columns))

    def column(self, name: str, rows: slice) -> Column:
        if name not in self._converted:
            self._converted[name] = self._convert(name)
        return self._converted[name][rows]

    def chunk(
        self,
        columns: Sequence[str],
        rows: slice,
        start: int | None = 0,
        place: Callable[[int], str] | None = None,
    ) -> Chunk:
        """Return the given rows and columns of this frame as a chunk.

        The frame may be one part of larger data. `start` is then the position of its first row, or
        None if that is unknown, and `place` says where a row of the frame stands in its file.
        """
        require_distinct(self.names, columns)
        size = rows.stop - rows.start
        labels = self.labels
        if labels is not None and size != self.height:
            labels = labels[rows]
        origin = Origin(
            None if start is None else start + rows.start,
            labels,
            self.is_labelled,
            (lambda row: place(rows.start + row)) if place else None,
        )
        values = {name: self.column(name, rows) for name in columns}
        return Chunk(values, size, origin)


class PolarsFrame(Frame):
    """This wraps a Polars DataFrame. A first column with an empty name holds the row labels."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        super().__init__()
        self.frame, self.height = frame, frame.height
        self.is_labelled = frame.columns[:1] == [LABEL_COLUMN]
        self.labels = frame.to_series(0) if self.is_labelled else None
        self.names = frame.columns[1:] if self.is_labelled else frame.columns

    def snapshot(self) -> Frame:
        return type(self)(self.frame.clone() if self.is_shared else _gathered(self.frame))

    def select(self, columns: Sequence[str]) -> Frame:
        import polars as pl

        names = [LABEL_COLUMN, *columns] if self.is_labelled else list(columns)
        return type(self)(pl.DataFrame({name: self.frame.get_column(name) for name in names}))

    def witness(self) -> Any:
        spaced = self.frame[np.arange(0, self.height, self.height // _WITNESS_ROWS + 1)]
        return spaced[[c.name for c in spaced if c.dtype.is_numeric() or c.dtype.is_temporal()]]

    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        import polars as pl

        return self.frame.with_columns(pl.Series(k, v, nan_to_null=True) for k, v in added.items())

    def runs(self, columns: Sequence[str], most_rows: int) -> list[slice]:
        """Return slices that follow the pieces in which Polars stores the columns, if that pays.

        A frame read from a file is stored in pieces, and a slice that straddles two must be copied.
        But each chunk costs a factorization, so short pieces are not followed. Wide models, whose
        factorizations cost more, pass a larger `most_rows`.
        """
        least_rows = max(_LEAST_PIECE_ROWS, most_rows // 16)
        if self.height <= least_rows or not columns:
            return super().runs(columns, most_rows)
        series = [self.frame.get_column(name) for name in columns]
        lengths = series[0].chunk_lengths()
        is_numeric = all(each.dtype.is_numeric() for each in series)
        if not (lengths and is_numeric and self.height >= least_rows * len(lengths)):
            return super().runs(columns, most_rows)
        return [
            slice(start + run.start, start + run.stop)
            for start, length in zip(itertools.accumulate([0, *lengths]), lengths, strict=False)
            for run in slices(length, most_rows, len(columns))
        ]

    def column(self, name: str, rows: slice) -> Column:
        # Long numeric columns are converted a slice at a time, so that none is copied whole.
        is_part = rows.stop - rows.start < self.height
        if name not in self._converted and is_part and self.height > COPIED_CELLS // 8:
            series = self.frame.get_column(name)
            if series.dtype.is_numeric():
                return as_column(series[rows], name)
        return super().column(name, rows)

    def _convert(self, name: str) -> Column:
        return as_column(self.frame.get_column(name), name)


class PandasFrame(Frame):
    """This wraps a pandas DataFrame. Its index labels the rows, unless that is just 0, 1, 2, …"""

    def __init__(self, frame: Any) -> None:
        import pandas as pd

        super().__init__()
        self.frame, self.height = frame, len(frame)
        self.index = self.labels = frame.index
        self.is_labelled = not frame.index.equals(pd.RangeIndex(self.height))
        keys = frame.columns.tolist()
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))
        self.hidden = [x for x in frame.index.names if isinstance(x, str) and x not in self._keys]

    def snapshot(self) -> Frame:
        import pandas as pd

        copies_on_write = int(pd.__version__.partition(".")[0]) >= 3
        twin = copy.copy(self)
        twin.frame = self.frame.copy(deep=not (self.is_shared and copies_on_write))
        return twin

    def select(self, columns: Sequence[str]) -> Frame:
        return PandasFrame(self.frame[[self._keys[x] for x in columns if x in self._keys]].copy())

    def witness(self) -> Any:
        spaced = self.frame.iloc[:: self.height // _WITNESS_ROWS + 1]
        return spaced.select_dtypes(["number", "bool", "datetime"]).copy()

    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        return self.frame.assign(**added)

    def _convert(self, name: str) -> Column:
        if name in self.hidden:
            return as_column(self.frame.index.get_level_values(name), name)
        return as_column(self.frame[self._keys[name]], name)


class DictFrame(Frame):
    """This wraps a dict of columns. A single value is repeated for every row.

    A value with two dimensions is a matrix, and each of its columns becomes a hidden column.
    """

    is_shared = False

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        super().__init__()
        self.given = columns
        split = {str(key): _split_matrix(x) for key, x in columns.items()}
        self.matrices = {name: list(parts) for name, parts in split.items() if parts}
        parts = {
            matrix_column(name, suffix): values
            for name in split
            for suffix, values in split[name].items()
        }
        self.names, self.hidden = list(split), list(parts)
        columns = {key: x for key, x in columns.items() if not split[str(key)]} | parts
        lengths = {str(key): len(x) for key, x in columns.items() if _is_sequence(str(key), x)}
        self.height = max(lengths.values(), default=1)
        for name, length in lengths.items():
            if length != self.height:
                longest = max(lengths, key=lengths.__getitem__)
                raise LeastwiseError(
                    f"Columns differ in length: '{name}' has {length} values and '{longest}' has "
                    f"{self.height}."
                )
        self.columns = {
            str(k): x if str(k) in lengths else [_scalar(x)] * self.height
            for k, x in columns.items()
        }
        for name, values in self.columns.items():
            require_same_index(f"Column '{name}'", values, self.index)
            self.index = _index_of(values) if self.index is None else self.index
        self.labels = self.index

    def snapshot(self) -> Frame:
        return DictFrame({name: _copied(values) for name, values in self.given.items()})

    def select(self, columns: Sequence[str]) -> Frame:
        whole = {x for x in self.matrices if matrix_column(x, self.matrices[x][0]) in columns}
        given = {str(key): x for key, x in self.given.items()}
        return DictFrame({name: given[name] for name in self.names if name in {*columns, *whole}})

    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        repeated = {
            name: self.columns.get(name, x)
            for name, x in zip(self.names, self.given.values(), strict=True)
        }
        return {name: _copied(values) for name, values in repeated.items()} | dict(added)

    def _convert(self, name: str) -> Column:
        if name in self.matrices:
            raise LeastwiseError(f"'{name}' is a matrix, which only a formula can take whole.")
        return as_column(self.columns[name], name)


def matrix_column(name: str, suffix: str) -> str:
    """Return the name of the hidden column that holds one column of a matrix, such as `X[, 2]`."""
    return f"{name}[, {suffix}]"


def _split_matrix(values: Any) -> dict[str, Any]:
    """Return the columns of a matrix or a frame, keyed by their names or by numbers from 1.

    The result is empty for anything that does not have two dimensions.
    """
    if len(getattr(values, "shape", ())) != 2:
        return {}
    keys = list(getattr(values, "columns", []))
    if keys and library_of(values) != "pyarrow" and len(set(keys)) == len(keys):
        is_named = all(isinstance(key, str) for key in keys)
        return {key if is_named else str(j): values[key] for j, key in enumerate(keys, 1)}
    return {str(j): column for j, column in enumerate(np.asarray(values).T, 1)}


def require_same_index(what: str, values: Any, index: Any) -> None:
    """Raise if `values` is a pandas object whose index overlaps `index` but differs from it.

    pandas matches rows by label and leastwise by position, so the user could mean either. If the
    indexes share no label, only position can be meant. `what` names the values in the message.
    """
    own = _index_of(values)
    if own is None or index is None or own.equals(index):
        return
    if own.isin(index).any():
        raise LeastwiseError(
            f"{what} has a pandas index in another order than the data's. To match its rows by "
            "label use .reindex(data.index), and by position .to_numpy()."
        )


def _index_of(values: Any) -> Any:
    return getattr(values, "index", None) if library_of(values) == "pandas" else None


def _is_sequence(name: str, values: object) -> bool:
    """Return whether `values` is a column, as opposed to a single value to be repeated."""
    if isinstance(values, Mapping | Set | Iterator):
        raise LeastwiseError(f"Column '{name}' must be a sequence, not a {type(values).__name__}.")
    is_sized = isinstance(values, Sized) and not isinstance(values, str)
    return is_sized and getattr(values, "ndim", 1) > 0


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) else value


def _copied(values: Any) -> Any:
    """Return a copy of one value of the user's dict, which shares no array with the original."""
    if library_of(values) == "polars":
        return _gathered(values)
    if isinstance(values, ValuesView):
        return list(values)
    return copy.copy(values) if isinstance(values, Sequence) else copy.deepcopy(values)


def _gathered(polars_rows: Any) -> Any:
    """Return a true copy of a Polars frame or series. A clone could share memory with NumPy."""
    return polars_rows[np.arange(len(polars_rows))]
