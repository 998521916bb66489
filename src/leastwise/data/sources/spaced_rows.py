"""Evenly spaced rows of a stream, kept in a pass that knows neither its length nor its place."""

from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import concatenated_column

_MOST_CELLS = 2**20  # The rows are thinned to hold at most this many values.
_FIRST_SPACING = 37  # This is prime, so that it seldom falls in step with a panel's periods.


@dataclass(frozen=True)
class SpacedRows:
    """Every so many rows of each chunk. Merging thins them, so that their number stays bounded."""

    parts: list[Chunk]
    spacing: int = _FIRST_SPACING

    @classmethod
    def of(cls, chunk: Chunk) -> "SpacedRows":
        return cls([_every(_FIRST_SPACING, chunk)])

    def merge(self, other: "SpacedRows") -> "SpacedRows":
        spacing = max(self.spacing, other.spacing)
        # Files may repeat one another, so each part is thinned from a random place of its own.
        rng = np.random.default_rng(len(self.parts))
        both = SpacedRows(self._at(spacing, rng) + other._at(spacing, rng), spacing)
        cells = sum(part.size * len(part.columns) for part in both.parts)
        is_full = cells > _MOST_CELLS and any(part.size > 1 for part in both.parts)
        return SpacedRows(both._at(2 * spacing, rng), 2 * spacing) if is_full else both

    def joined(self) -> Chunk:
        """Return the rows as one chunk, which no longer knows where they came from."""
        parts = [part for part in self.parts if part.size] or self.parts[:1]
        columns = {
            x: concatenated_column([part.columns[x] for part in parts]) for x in parts[0].columns
        }
        return Chunk(columns, sum(part.size for part in parts))

    def _at(self, spacing: int, rng: np.random.Generator) -> list[Chunk]:
        step = spacing // self.spacing
        if step == 1:
            return self.parts
        return [_every(step, part, int(rng.integers(step))) for part in self.parts]


def _every(step: int, chunk: Chunk, first: int = 0) -> Chunk:
    """Return a copy of every so many rows, so that the chunk itself can be freed."""
    rows = np.arange(first, chunk.size, step)
    return Chunk({name: x[rows] for name, x in chunk.columns.items()}, len(rows))
