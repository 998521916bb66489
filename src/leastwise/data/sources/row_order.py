"""A checksum that shuffling the rows changes: the sum of each value times its position."""

import zlib
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, numbers_in
from leastwise.support.arrays import Vector


@dataclass(frozen=True)
class RowOrder:
    count: int
    total: float
    moment: float

    @classmethod
    def of(cls, values: Vector) -> "RowOrder":
        # Laid out as a square, a position is that of a row plus that of a column: two plain sums.
        side = int(len(values) ** 0.5)
        square, rest = values[: side**2].reshape(side, side), values[side**2 :]
        margins = side * np.einsum("ij->i", square) + np.einsum("ij->j", square)
        moment = np.arange(side) @ margins + np.arange(side**2, len(values)) @ rest
        return cls(len(values), float(margins.sum() / (side + 1) + rest.sum()), float(moment))

    @classmethod
    @np.errstate(all="ignore")
    def of_chunk(cls, chunk: Chunk) -> "RowOrder":
        """From a digest of each row between 0 and 1, which ignores the last bits of its numbers."""
        digests: Vector = np.zeros(chunk.size)
        for column in chunk.columns.values():
            if isinstance(column, Factor):
                column = column.mapped([zlib.crc32(ascii(x).encode()) for x in column.levels])
            bits = np.nan_to_num(numbers_in(column)).astype(np.float32).view(np.uint32)
            digests = (digests + bits % 8191 / 8191) * 3 % 1
        return cls.of(digests)

    def merge(self, other: "RowOrder") -> "RowOrder":
        moment = self.moment + other.moment + self.count * other.total
        return RowOrder(self.count + other.count, self.total + other.total, moment)

    def agrees_with(self, other: "RowOrder", magnitude: float) -> bool:
        """`magnitude` is the sum of the values' sizes, which sets the scale of rounding."""
        return abs(self.moment - other.moment) <= 1e-13 * self.count * magnitude
