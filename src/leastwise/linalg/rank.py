"""Finding the aliased columns: those that are linear combinations of the columns before them."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.basics import solve_upper
from leastwise.support.arrays import Indices, Matrix, Vector

_FEW_COLUMNS = 30  # Up to this many columns, judging each in turn is as quick as any shortcut.


@dataclass(frozen=True)
class Echelon:
    """An R factor in row echelon form, with the numbers of its kept and its aliased columns."""

    kept: Indices
    aliased: Indices
    # This has every column, on an orthonormal basis whose first k vectors span the first k kept
    # columns. So `r[:rank, kept]` is the triangular factor of the kept columns.
    r: Matrix


def echelon(r: Matrix, noise: Vector, candidates: int, most: int) -> Echelon:
    """Return the echelon form of `r`, deciding from left to right which columns to keep.

    Only the first `candidates` columns are judged. Later ones, such as the response, are rotated
    along with them. At most `most` columns are kept, since the rank cannot exceed the number of
    rows.

    A column is aliased when its residual, after regression on the columns kept so far, is no longer
    than the rounding `noise` of the columns in that regression. No fixed tolerance can do this job:
    NIST's Filip data has a real column whose relative residual is smaller than that of `x + 1e9`
    after `x`.
    """
    r = r.copy()
    if _FEW_COLUMNS < candidates <= most and _is_plainly_independent(r[:, :candidates], noise):
        return Echelon(np.arange(candidates), np.arange(0), r)
    kept: list[int] = []
    aliased: list[int] = []
    noise_shares = np.zeros(candidates)  # At most this share of each basis vector is noise.
    # A column's depth is the number of rows down to its last nonzero entry.
    depths = (len(r) - (r[::-1] != 0).argmax(axis=0)) * r.any(axis=0)
    depth = 0
    for j in range(candidates):
        rank = len(kept)
        depth = max(depth, depths[j])
        remainder = math.hypot(*r[rank:depth, j].tolist())
        noise_bound = noise[j] + np.abs(r[:rank, j]) @ noise_shares[:rank]
        if noise[j] < remainder <= noise_bound:  # The quick bound is too loose to decide.
            slopes = solve_upper(r[:rank, kept], r[:rank, j])
            noise_bound = noise[j] + np.abs(slopes) @ noise[kept]
        if remainder <= noise_bound or rank == most:
            aliased.append(j)
            r[rank:, j] = 0
            continue
        if depth > rank + 1:
            _reflect(r[rank:depth, j:], remainder)
        noise_shares[rank] = noise_bound / remainder
        kept.append(j)
    return Echelon(np.array(kept, np.intp), np.array(aliased, np.intp), r)


@np.errstate(all="ignore")
def _is_plainly_independent(columns: Matrix, noise: Vector) -> bool:
    """Return whether the columns are already triangular, and pass `echelon`'s quick bound.

    Column j's share of noise is sⱼ = (noiseⱼ + Σ |rᵢⱼ| sᵢ) / |rⱼⱼ|, summed over the earlier
    columns i. That is a triangular system, which gives all the shares at once.
    """
    width = columns.shape[1]
    if np.tril(columns, -1).any() or not columns.diagonal().all():
        return False
    system = -np.abs(columns[:width])
    np.fill_diagonal(system, -system.diagonal())
    # Reversing the order of the unknowns makes the transposed system upper triangular.
    return bool((solve_upper(system.T[::-1, ::-1], noise[:width][::-1]) < 1).all())


def _reflect(block: Matrix, length: float) -> None:
    """Apply, in place, the Householder reflection that zeroes the first column below its top.

    `length` is the length of that column.
    """
    sign = math.copysign(1, block[0, 0])
    normal = block[:, 0] / length
    normal[0] += sign
    block -= np.outer(normal / abs(normal[0]), normal @ block)
    block[:, 0] = 0
    block[0, 0] = -sign * length
