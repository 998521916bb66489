"""A triangle for each group, made and merged all at once. The group is always the first axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.source import slices
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.cluster_rows import alike_in_size
from leastwise.support.arrays import Indices, Matrix

_BLOCK_CELLS = 2**17  # about what stays in a processor's cache
_LEAST_DETERMINANT = 1e-3


def blocks(matrix: ModelMatrix, codes: Indices) -> Iterator[tuple[Indices, Matrix, Matrix | None]]:
    """Some groups of one size, their `[1, X, y]` by group, row and column, and any weights."""
    width = matrix.width
    # Laid out by rows, shuffled groups are gathered twice as fast as a column at a time.
    table = np.empty((matrix.size, width))
    for run in slices(matrix.size, _BLOCK_CELLS // width, width):
        matrix.write(table[run].T, matrix.terms, run, np.zeros(width))
    for groups, rows in alike_in_size(codes, width, _BLOCK_CELLS):
        weights = None if matrix.weights is None else matrix.weights[rows, None]
        yield groups, table.take(rows, axis=0), weights


@dataclass(frozen=True)
class Triangles:
    """As in a `Triangle`, each is the R factor of rows less a shift near their own means."""

    r: Matrix
    shift: Matrix

    @classmethod
    def empty(cls, count: int, width: int) -> "Triangles":
        return cls(np.zeros((count, width, width)), np.zeros((count, width)))

    @classmethod
    @np.errstate(all="ignore")  # overflow shows in the result, and a single fit will name it
    def of(cls, matrix: ModelMatrix, codes: Indices, count: int) -> "Triangles":
        found = cls.empty(count, matrix.width)
        for groups, block, weights in blocks(matrix, codes):
            r, shift = _factored(block, weights)
            found.r[groups, : r.shape[1]], found.shift[groups] = r, shift
        return found

    def __getitem__(self, groups: Indices) -> "Triangles":
        return Triangles(self.r[groups], self.shift[groups])

    @np.errstate(all="ignore")
    def merge(self, other: "Triangles", places: Indices, count: int) -> "Triangles":
        """`places` has the place among the `count` groups of each of ours, and then of theirs."""
        both = Triangles.empty(count, self.shift.shape[1])
        own, places = np.split(places, [len(self.r)])
        both.r[own], both.shift[own] = self.r, self.shift
        is_new = both.r[places, 0, 0] == 0
        ours, theirs, shared = (
            both[places[~is_new]],
            other[np.flatnonzero(~is_new)],
            places[~is_new],
        )
        both.r[places], both.shift[places] = other.r, other.shift
        is_heavier = np.abs(ours.r[:, 0, :1]) >= np.abs(theirs.r[:, 0, :1])
        shift = both.shift[shared] = np.where(is_heavier, ours.shift, theirs.shift)
        both.r[shared] = r_factors(np.hstack([ours.shifted_by(shift), theirs.shifted_by(shift)]))
        return both

    def shifted_by(self, shift: Matrix | float) -> Matrix:
        r = self.r.copy()
        r[:, 0] += r[:, 0, :1] * (self.shift - shift)
        return r

    def select(self, columns: list[int]) -> "Triangles":
        if len(columns) == self.shift.shape[1]:
            return self
        return Triangles(r_factors(self.r[:, :, columns]), self.shift[:, columns])


def _factored(block: Matrix, weights: Matrix | None) -> tuple[Matrix, Matrix]:
    size = block.shape[1]
    sums = (np.ones((1, size)) if weights is None else weights.mT) @ block
    shift = sums / np.where(sums[..., :1], sums[..., :1], 1)
    shift[..., 0] = 0
    block -= shift.repeat(size, axis=1)  # broadcasting is slow along so short an axis
    if weights is not None:
        block *= np.sqrt(weights)
    return _by_safe_route(block), shift[:, 0]


def _by_safe_route(block: Matrix) -> Matrix:
    """From cross products, which are quicker, for the groups where they keep about 12 digits.

    Scaled to a unit diagonal, their least eigenvalue is at least their determinant over e.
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
    """By back substitution. That of a singular triangle is not finite, and spoils no other."""
    inverse = np.zeros_like(r)
    for j in reversed(range(r.shape[1])):
        later = slice(j + 1, None)
        inverse[:, j, j] = 1
        inverse[:, j, later] = -(r[:, j, None, later] @ inverse[:, later, later])[:, 0]
        inverse[:, j, j:] /= r[:, j, j, None]
    return inverse
