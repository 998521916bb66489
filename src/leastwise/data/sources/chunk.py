"""A chunk holds some rows as typed columns, and knows where in the data each row came from."""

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
    """An origin records where a chunk's rows stood in the data, before any were filtered out."""

    # The position of the first row, or an array with the position of each row. It is None in a Dask
    # partition, until the partitions have been counted.
    start: int | Indices | None = 0
    index: Any = None  # a pandas index, or a column of labels
    is_labelled: bool = False  # whether rows are named by `index`, and not by their numbers
    # For a file, this turns a row's offset into words such as "line 12 of sales.csv".
    place: Callable[[int], str] | None = None


@dataclass(frozen=True)
class Chunk:
    """A chunk holds `size` rows as named columns. Indexing it selects rows."""

    columns: Mapping[str, Column]
    size: int
    origin: Origin = field(default_factory=Origin)
    kept: Indices | None = None  # the offsets of the origin's rows that are left; None means all

    def __getitem__(self, rows: Selector) -> "Chunk":
        kept = self.offsets()[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Chunk(columns, len(kept), self.origin, kept)

    def detached(self) -> "Chunk":
        """Return these rows with an origin that covers only them. Positions and names are kept."""
        names = self.names()
        origin = Origin(names.positions, names.index, names.is_labelled)
        return Chunk(self.columns, self.size, origin)

    def narrowed(self, columns: Sequence[str]) -> "Chunk":
        """Return the same rows with only the given columns."""
        return replace(self, columns={name: self.columns[name] for name in columns})

    def offsets(self) -> Indices:
        """Return each row's position within the origin, from 0."""
        return np.arange(self.size) if self.kept is None else self.kept

    def positions(self) -> Indices:
        """Return each row's position in the whole data, from 0."""
        if (start := self.origin.start) is None:
            raise PositionUnknownError
        return start[self.offsets()] if isinstance(start, np.ndarray) else start + self.offsets()

    def names(self) -> RowNames:
        """Return the names of the rows: their positions, and their labels if the data has any."""
        index = self.origin.index
        if index is not None and self.kept is not None:
            index = index[self.kept]
        if library_of(index) == "polars":
            is_whole = index.dtype.is_integer() and not index.has_nulls()
            index = (index if is_whole else index.cast(str).fill_null("NA")).to_numpy()
        return RowNames(self.positions(), index, self.origin.is_labelled)

    def name_row(self, row: int) -> str:
        """Return the words by which a message points to a row, given its offset in this chunk."""
        (name,) = self[row : row + 1].names().in_prose()
        place = self.origin.place and self.origin.place(self.offsets()[row])
        named = f"row {name}"
        if place and self.origin.is_labelled:
            return f"{named} ({place})"
        return place or named
