"""A random sample of a fixed size, drawn in a pass that does not know how many rows there are."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import joined, lottery


@dataclass(frozen=True)
class Reservoir:
    """The rows with the smallest lottery numbers. They are the same however the data is chunked."""

    rows: Chunk  # in the data's order
    capacity: int
    is_whole: bool  # whether it holds every row that it was offered

    @classmethod
    def of(cls, chunk: Chunk, capacity: int) -> "Reservoir":
        if chunk.size <= capacity:
            return cls(joined([chunk]), capacity, True)
        numbers = lottery(chunk.positions())
        is_drawn = numbers < np.partition(numbers, capacity)[capacity]
        return cls(joined([chunk[is_drawn]]), capacity, False)

    def merge(self, other: "Reservoir") -> "Reservoir":
        both = Reservoir.of(joined([self.rows, other.rows]), self.capacity)
        return replace(both, is_whole=both.is_whole and self.is_whole and other.is_whole)
