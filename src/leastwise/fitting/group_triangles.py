"""The triangles (R factors) of many groups, computed and merged in vectorised batches.

The first axis of every array runs over the groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.source import slices
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.cluster_rows import alike_in_size
from leastwise.support.arrays import Indices, Matrix

BLOCK_CELLS = 2**17  # About this many numbers stay in a processor's cache.
# Cross products keep about 12 digits if their determinant, at a unit diagonal, is above this.
_LEAST_DETERMINANT = 1e-3


def blocks(matrix: ModelMatrix, codes: Indices) -> Iterator[tuple[Indices, Matrix, Matrix | None]]:
    """Yield batches of groups of equal size: their numbers, their `[1, X, y]`, and any weights.

    Both arrays are indexed by group, row and column. `codes` gives the group of every row.
    """
    width = matrix.width
    # If the groups are interleaved, gathering whole rows is twice as fast as gathering by column.
    table = np.empty((matrix.size, width))
    for run in slices(matrix.size, BLOCK_CELLS // width, width):
        matrix.write(table[run].T, matrix.terms, run, np.zeros(width))
    for groups, rows in alike_in_size(codes, width, BLOCK_CELLS):
        weights = None if matrix.weights is None else matrix.weights[rows, None]
        yield groups, table.take(rows, axis=0), weights


@dataclass(frozen=True)
class Triangles:
    """For each group, the R factor of √W ([1, X, y] − shift), as in a single `Triangle`.

    Each group has its own shift, which is near its own column means.
    """

    r: Matrix
    shift: Matrix

    @classmethod
    def empty(cls, count: int, width: int) -> "Triangles":
        return cls(np.zeros((count, width, width)), np.zeros((count, width)))

    @classmethod
    @np.errstate(all="ignore")  # A group that overflows is later fitted alone, which reports it.
    def of(cls, matrix: ModelMatrix, codes: Indices, count: int) -> "Triangles":
        """Return the triangles of `count` groups, where `codes` gives the group of every row."""
        found = cls.empty(count, matrix.width)
        for groups, block, weights in blocks(matrix, codes):
            r, shift = _factored(block, weights)
            found.r[groups, : r.shape[1]] = r
            found.shift[groups] = shift
        return found

    def __getitem__(self, groups: Indices) -> "Triangles":
        return Triangles(self.r[groups], self.shift[groups])

    @np.errstate(all="ignore")
    def merge(self, other: "Triangles", places: Indices, count: int) -> "Triangles":
        """Return the triangles of both sets of rows, which have `count` distinct groups.

        `places` gives the new number of each group of `self`, and then of each group of `other`.
        """
        both = Triangles.empty(count, self.shift.shape[1])
        own_places, other_places = np.split(places, [len(self.r)])
        both.r[own_places] = self.r
        both.shift[own_places] = self.shift
        is_shared = both.r[other_places, 0, 0] != 0
        shared = other_places[is_shared]
        ours = both[shared]
        theirs = other[np.flatnonzero(is_shared)]
        both.r[other_places] = other.r
        both.shift[other_places] = other.shift
        # A group with rows on both sides takes the shift of the side that has more weight.
        is_heavier = np.abs(ours.r[:, 0, :1]) >= np.abs(theirs.r[:, 0, :1])
        shift = np.where(is_heavier, ours.shift, theirs.shift)
        both.shift[shared] = shift
        both.r[shared] = r_factors(np.hstack([ours.shifted_by(shift), theirs.shifted_by(shift)]))
        return both

    def shifted_by(self, shift: Matrix | float) -> Matrix:
        """Return the R factors under other shifts. A shift of 0 gives those of the raw columns."""
        r = self.r.copy()
        r[:, 0] += r[:, 0, :1] * (self.shift - shift)
        return r

    def select(self, columns: list[int]) -> "Triangles":
        """Return the triangles of some columns, which must be listed in ascending order."""
        if len(columns) == self.shift.shape[1]:
            return self
        return Triangles(r_factors(self.r[:, :, columns]), self.shift[:, columns])


def _factored(block: Matrix, weights: Matrix | None) -> tuple[Matrix, Matrix]:
    """Return the R factor and the shift of each group in a batch. The block is overwritten."""
    size = block.shape[1]
    sums = (np.ones((1, size)) if weights is None else weights.mT) @ block
    shift = sums / np.where(sums[..., :1], sums[..., :1], 1)
    shift[..., 0] = 0
    block -= shift.repeat(size, axis=1)  # Broadcasting is slow along so short an axis.
    if weights is not None:
        block *= np.sqrt(weights)
    return _by_safe_route(block), shift[:, 0]


def _by_safe_route(block: Matrix) -> Matrix:
    """Return each group's R factor, by Cholesky where that is accurate and otherwise by QR.

    Cholesky is quicker for a group with at least twice as many rows as columns. Its accuracy is
    judged by the determinant of the cross products, scaled to a unit diagonal: their smallest
    eigenvalue is at least that determinant divided by e = 2.718.
    """
    if block.shape[1] < 2 * block.shape[2]:
        return r_factors(block)
    products = block.mT @ block
    try:
        r = np.linalg.cholesky(products, upper=True)
    except np.linalg.LinAlgError:
        return r_factors(block)
    determinants = (r.diagonal(0, 1, 2) ** 2 / products.diagonal(0, 1, 2)).prod(axis=1)
    if (is_unsafe := ~(determinants > _LEAST_DETERMINANT)).any():
        r[is_unsafe] = r_factors(block[is_unsafe])
    return r


def r_factors(matrices: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def inverses(r: Matrix) -> Matrix:
    """Return the inverse of each upper triangular matrix, by back substitution.

    A singular matrix gets an inverse that is not finite, where `np.linalg.inv` would raise an error
    for the whole batch.
    """
    inverse = np.zeros_like(r)
    for j in reversed(range(r.shape[1])):
        later = slice(j + 1, None)
        inverse[:, j, j] = 1
        inverse[:, j, later] = -(r[:, j, None, later] @ inverse[:, later, later])[:, 0]
        inverse[:, j, j:] /= r[:, j, j, None]
    return inverse
