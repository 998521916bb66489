"""A run of rows, and the means to name any one of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Indices, Labels, Selector
from leastwise.sources.columns import Column


class PositionUnknownError(Exception):
    """A Dask partition was asked where it starts before the partitions had been counted."""


@dataclass(frozen=True)
class Origin:
    """Where a chunk's rows stand in the data."""

    start: int | None = 0
    labels: Callable[[], Labels] | None = None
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

    def offsets(self) -> Indices:
        """Each row's position within the origin."""
        return np.arange(self.size) if self.kept is None else self.kept

    def positions(self) -> Indices:
        """Each row's position in the whole data, from 0."""
        if self.origin.start is None:
            raise PositionUnknownError
        return self.origin.start + self.offsets()

    def labels(self) -> Labels:
        """The data's own row labels, or else row numbers from 1."""
        return self.origin.labels()[self.offsets()] if self.origin.labels else self.positions() + 1

    def name_row(self, row: int) -> str:
        """How a message points to a row."""
        label = self.labels()[row]
        place = self.origin.place and self.origin.place(self.offsets()[row])
        if isinstance(label, str):
            return f"row '{label}' ({place})" if place else f"row '{label}'"
        return place or f"row {label}"
