"""A run of rows, and the means to name any one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Column
from leastwise.data.sources.convert import library_of
from leastwise.support.arrays import Indices, Selector
from leastwise.support.display.row_names import RowNames


class PositionUnknownError(Exception):
    """A Dask partition was asked where it starts before the partitions had been counted."""


@dataclass(frozen=True)
class Origin:
    """Where a chunk's rows stand in the data."""

    start: int | Indices | None = 0  # the position of the first, or of each
    index: Any = None  # a pandas index, or a column of labels
    is_labelled: bool = False
    place: Callable[[int], str] | None = None  # in a file: "line 12 of sales.csv"


@dataclass(frozen=True)
class Chunk:
    columns: Mapping[str, Column]
    size: int
    origin: Origin = field(default_factory=Origin)
    kept: Indices | None = None  # which of the origin's rows are left, if not all

    def __getitem__(self, rows: Selector) -> "Chunk":
        kept = self.offsets()[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Chunk(columns, len(kept), self.origin, kept)

    def detached(self) -> "Chunk":
        """The same rows with an origin of their own. They keep their positions and their names."""
        names = self.names()
        origin = Origin(names.positions, names.index, names.is_labelled)
        return Chunk(self.columns, self.size, origin)

    def narrowed(self, columns: Sequence[str]) -> "Chunk":
        return replace(self, columns={name: self.columns[name] for name in columns})

    def offsets(self) -> Indices:
        """Each row's position within the origin."""
        return np.arange(self.size) if self.kept is None else self.kept

    def positions(self) -> Indices:
        """Each row's position in the whole data, from 0."""
        if (start := self.origin.start) is None:
            raise PositionUnknownError
        return start[self.offsets()] if isinstance(start, np.ndarray) else start + self.offsets()

    def names(self) -> RowNames:
        index = self.origin.index
        if index is not None and self.kept is not None:
            index = index[self.kept]
        if library_of(index) == "polars":
            is_whole = index.dtype.is_integer() and not index.has_nulls()
            index = (index if is_whole else index.cast(str).fill_null("NA")).to_numpy()
        return RowNames(self.positions(), index, self.origin.is_labelled)

    def name_row(self, row: int) -> str:
        """How a message points to a row."""
        (name,) = self[row : row + 1].names().in_prose()
        place = self.origin.place and self.origin.place(self.offsets()[row])
        named = f"row {name}"
        return f"{named} ({place})" if place and self.origin.is_labelled else place or named
