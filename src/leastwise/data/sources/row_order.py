"""This checksum changes when rows are shuffled: it sums each value times its position."""

import zlib
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, numbers_in
from leastwise.support.arrays import Vector


@dataclass(frozen=True)
class OrderChecksum:
    """This is the checksum of a run of values v₀, v₁, …. Consecutive runs can be merged."""

    count: int
    total: float  # Σ vᵢ
    moment: float  # Σ i vᵢ, which depends on the order

    @classmethod
    def of(cls, values: Vector) -> "OrderChecksum":
        # With the values laid out as a square, a position is side × row + column. The moment then
        # follows from the row sums and column sums, with no long array of positions.
        side = int(len(values) ** 0.5)
        square, rest = values[: side**2].reshape(side, side), values[side**2 :]
        margins = side * np.einsum("ij->i", square) + np.einsum("ij->j", square)
        moment = np.arange(side) @ margins + np.arange(side**2, len(values)) @ rest
        return cls(len(values), float(margins.sum() / (side + 1) + rest.sum()), float(moment))

    @classmethod
    @np.errstate(all="ignore")
    def of_chunk(cls, chunk: Chunk) -> "OrderChecksum":
        """Return the checksum of a chunk, after hashing each row to a number between 0 and 1.

        Numbers are first rounded to float32, so that noise in their last bits rarely matters.
        """
        digests: Vector = np.zeros(chunk.size)
        for column in chunk.columns.values():
            if isinstance(column, Factor):
                column = column.mapped([zlib.crc32(ascii(x).encode()) for x in column.levels])
            bits = np.nan_to_num(numbers_in(column)).astype(np.float32).view(np.uint32)
            digests = (digests + bits % 8191 / 8191) * 3 % 1
        return cls.of(digests)

    def merge(self, other: "OrderChecksum") -> "OrderChecksum":
        """Return the checksum of these values followed by the `other` values."""
        moment = self.moment + other.moment + self.count * other.total
        return OrderChecksum(self.count + other.count, self.total + other.total, moment)

    def agrees_with(self, other: "OrderChecksum", magnitude: float) -> bool:
        """Return whether two checksums are equal, apart from rounding error.

        `magnitude` is Σ |vᵢ|. Times the count, it bounds the moment, and so sets the tolerance.
        """
        return abs(self.moment - other.moment) <= 1e-13 * self.count * magnitude
