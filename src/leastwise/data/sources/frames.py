"""Tables held in memory, each library behind the same few methods."""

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

# Larger frames are shared, not copied. Their libraries copy on write, and an edit that goes
# behind a library's back, through a NumPy array, is caught when the rows are next read.
COPIED_CELLS = 2**20
_LONG_PIECE = 2**16
_WITNESS_ROWS = 256


class Frame(ABC):
    names: list[str]
    hidden: Sequence[str] = ()  # the named levels of a pandas index
    matrices: Mapping[str, Sequence[str]] = {}  # the suffixes of each one's hidden columns
    height: int
    is_labelled = False  # whether rows go by their labels
    labels: Any = None
    index: Any = None  # from pandas

    def __init__(self) -> None:
        self._converted: dict[str, Column] = {}

    @property
    def is_shared(self) -> bool:
        """Whether a snapshot is no true copy."""
        return self.height * len(self.names) > COPIED_CELLS

    @abstractmethod
    def snapshot(self) -> "Frame":
        """A frame that later edits to this one do not reach."""

    @abstractmethod
    def select(self, columns: Sequence[str]) -> "Frame": ...

    @abstractmethod
    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        """A frame of the caller's own library."""

    @abstractmethod
    def _convert(self, name: str) -> Column: ...

    def witness(self) -> Any:
        """A copy of a few evenly spaced rows, in the columns that NumPy could overwrite."""
        return None

    def runs(self, columns: Sequence[str], most_rows: int) -> list[slice]:
        """The rows of each chunk of a pass."""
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
        """Some rows of this frame, which itself begins at row `start` of the data."""
        require_distinct(self.names, columns)
        size = rows.stop - rows.start
        origin = Origin(
            None if start is None else start + rows.start,
            self.labels if self.labels is None or size == self.height else self.labels[rows],
            self.is_labelled,
            (lambda row: place(rows.start + row)) if place else None,
        )
        values = {name: self.column(name, rows) for name in columns}
        return Chunk(values, size, origin)


class PolarsFrame(Frame):
    def __init__(self, frame: "pl.DataFrame") -> None:
        super().__init__()
        self.frame, self.height = frame, frame.height
        self.is_labelled = frame.columns[:1] == [LABEL_COLUMN]
        self.labels = frame.to_series(0) if self.is_labelled else None
        self.names = frame.columns[self.is_labelled :]

    def snapshot(self) -> Frame:
        return type(self)(self.frame.clone() if self.is_shared else _gathered(self.frame))

    def select(self, columns: Sequence[str]) -> Frame:
        import polars as pl

        names = [LABEL_COLUMN] * self.is_labelled + list(columns)
        return type(self)(pl.DataFrame({name: self.frame.get_column(name) for name in names}))

    def witness(self) -> Any:
        spaced = self.frame[np.arange(0, self.height, self.height // _WITNESS_ROWS + 1)]
        return spaced[[c.name for c in spaced if c.dtype.is_numeric() or c.dtype.is_temporal()]]

    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        import polars as pl

        return self.frame.with_columns(pl.Series(k, v, nan_to_null=True) for k, v in added.items())

    def runs(self, columns: Sequence[str], most_rows: int) -> list[slice]:
        """A frame read from a file lies in pieces, and a run that straddles two must be copied."""
        # Each chunk costs a factorization, which is why wide models ask for more rows.
        long = max(_LONG_PIECE, most_rows // 16)
        series = [self.frame.get_column(name) for name in columns] if self.height > long else []
        lengths = series[0].chunk_lengths() if series else []
        is_numeric = all(each.dtype.is_numeric() for each in series)
        if not (lengths and is_numeric and self.height >= long * len(lengths)):
            return super().runs(columns, most_rows)
        return [
            slice(start + run.start, start + run.stop)
            for start, length in zip(itertools.accumulate([0, *lengths]), lengths, strict=False)
            for run in slices(length, most_rows, len(columns))
        ]

    def column(self, name: str, rows: slice) -> Column:
        if name not in self._converted and rows.stop - rows.start < self.height > COPIED_CELLS // 8:
            series = self.frame.get_column(name)
            if series.dtype.is_numeric():  # a run at a time, so that no whole column is copied
                return as_column(series[rows], name)
        return super().column(name, rows)

    def _convert(self, name: str) -> Column:
        return as_column(self.frame.get_column(name), name)


class PandasFrame(Frame):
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
    """A dict of sequences, where a single value stands for a whole column of it."""

    is_shared = False

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        super().__init__()
        self.given = columns
        split = {str(key): _split_matrix(x) for key, x in columns.items()}
        self.matrices = {name: list(parts) for name, parts in split.items() if parts}
        parts = {matrix_column(name, k): x for name in split for k, x in split[name].items()}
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
    return f"{name}[, {suffix}]"


def _split_matrix(values: Any) -> dict[str, Any]:
    """The columns of a matrix or a frame, by their names or numbers. Anything else has none."""
    if len(getattr(values, "shape", ())) != 2:
        return {}
    keys = list(getattr(values, "columns", []))
    if keys and library_of(values) != "pyarrow" and len(set(keys)) == len(keys):
        is_named = all(isinstance(key, str) for key in keys)
        return {key if is_named else str(j): values[key] for j, key in enumerate(keys, 1)}
    return {str(j): column for j, column in enumerate(np.asarray(values).T, 1)}


def require_same_index(what: str, values: Any, index: Any) -> None:
    """pandas would match the rows by label, and we would by position. Both must agree."""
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
    if isinstance(values, Mapping | Set | Iterator):
        raise LeastwiseError(f"Column '{name}' must be a sequence, not a {type(values).__name__}.")
    is_sized = isinstance(values, Sized) and not isinstance(values, str)
    return is_sized and getattr(values, "ndim", 1) > 0


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) else value


def _copied(values: Any) -> Any:
    if library_of(values) == "polars":
        return _gathered(values)
    if isinstance(values, ValuesView):
        return list(values)
    return copy.copy(values) if isinstance(values, Sequence) else copy.deepcopy(values)


def _gathered(polars_rows: Any) -> Any:
    """A true copy. A clone would still share a NumPy array's memory."""
    return polars_rows[np.arange(len(polars_rows))]
