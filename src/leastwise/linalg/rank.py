"""Which columns add nothing to those before them."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.linalg.basics import solve_upper
from leastwise.support.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class Echelon:
    kept: Indices
    aliased: Indices
    r: Matrix  # every column, on a basis whose first vectors span the kept ones, in order


def echelon(r: Matrix, noise: Vector, candidates: int, most: int) -> Echelon:
    """Walk the first `candidates` columns of r from the left, keeping at most `most`.

    A column is aliased when what is left of it, after regression on the columns kept so far, is no
    longer than the rounding `noise` of the columns in that regression. No fixed tolerance can do
    this job: NIST's Filip has a real column with less left of it than `x + 1e9` has after `x`.
    """
    r = r.copy()
    kept: list[int] = []
    aliased: list[int] = []
    doubt = np.zeros(candidates)  # at most this share of each basis vector is noise
    depths = (len(r) - (r[::-1] != 0).argmax(axis=0)) * r.any(axis=0)
    depth = 0
    for j in range(candidates):
        rank = len(kept)
        depth = max(depth, depths[j])
        remainder = math.hypot(*r[rank:depth, j].tolist())
        reach = noise[j] + np.abs(r[:rank, j]) @ doubt[:rank]
        if noise[j] < remainder <= reach:  # the quick bound cannot decide
            slopes = solve_upper(r[:rank, kept], r[:rank, j])
            reach = noise[j] + np.abs(slopes) @ noise[kept]
        if remainder <= reach or rank == most:
            aliased.append(j)
            r[rank:, j] = 0
            continue
        if depth > rank + 1:
            _reflect(r[rank:depth, j:], remainder)
        doubt[rank] = reach / remainder
        kept.append(j)
    return Echelon(np.array(kept, np.intp), np.array(aliased, np.intp), r)


def _reflect(block: Matrix, length: float) -> None:
    """The Householder reflection that clears the first column below its top."""
    sign = math.copysign(1, block[0, 0])
    normal = block[:, 0] / length
    normal[0] += sign
    block -= np.outer(normal / abs(normal[0]), normal @ block)
    block[:, 0] = 0
    block[0, 0] = -sign * length
