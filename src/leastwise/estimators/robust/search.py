"""A start for the S estimate, by the fast-S search of Salibián-Barrera and Yohai (2006).

The S estimate minimises the robust scale s that solves Σ ρ(residual / s) = (n − p) / 2, and that
scale has many local minima. The search takes exact fits to random sets of p rows as candidates,
improves each a little, and then improves the best few much further.

Arrays of coefficients, residuals and scales have a row for each candidate, so that all the
candidates are improved at once.
"""

import math
from typing import Any

import numpy as np

from leastwise.estimators.robust.losses import NORMAL_MAD, RESISTANT
from leastwise.linalg.basics import lapack, unit_rows
from leastwise.support.arrays import Indices, Matrix, Vector

CANDIDATES = 500  # the number of random starts
_FIRST_ROWS = 400  # the first round judges them on at least this many rows
ROWS_A_LEVEL = 12  # those include about this many of each level of a factor, or all that it has
_FIRST_STEPS = 2  # the steps of reweighting that each candidate gets in the first round
_FINALISTS = 8  # at least this many candidates go on to the final round, on all the rows
# A small sample has many minima and costs little to search, so it gets more finalists: as many as
# keep finalists × rows within this number.
_FINALIST_ROWS = 3_000
_FINAL_STEPS = 20  # the steps of reweighting that each finalist gets
_CELLS_AT_ONCE = 2**21  # the limit on candidates × columns × rows in a batch, which bounds memory


def least_scale(q: Matrix, y: Vector, scale_floor: float) -> tuple[Vector, float]:
    """Return the coefficients whose residuals have about the least robust scale, and that scale.

    `q` is the transposed matrix of regressors, with a column for each row of the data. Its rows
    must be orthonormal. No scale is taken to be below `scale_floor`.
    """
    rng = np.random.default_rng(0)
    rank, count = q.shape
    if not rank:
        _, scales = _improved(q, y, np.empty((1, 0)), 1, scale_floor)
        return np.empty(0), float(scales[0])

    few = _first_rows(q, rng)
    batch_count = math.ceil(CANDIDATES * rank * len(few) / _CELLS_AT_ONCE)
    first_round = []

    for batch in np.array_split(range(CANDIDATES), min(batch_count, CANDIDATES)):
        starts = _exact_fits(q, y, len(batch), few, rng)
        first_round.append(_improved(q[:, few], y[few], starts, _FIRST_STEPS, scale_floor))
    candidates, scales = map(np.concatenate, zip(*first_round, strict=True))

    finalists = scales.argsort()[: max(_FINALISTS, _FINALIST_ROWS // count)]
    # With many rare levels, nearly every random start fits an outlier in one of them. Least
    # absolute deviations does not, and fails only at high leverage, where the random starts serve.
    starts = np.vstack([candidates[finalists], _least_absolute(q, y, scale_floor)])
    candidates, scales = _improved(q, y, starts, _FINAL_STEPS, scale_floor)
    return candidates[scales.argmin()], float(scales.min())


def _least_absolute(q: Matrix, y: Vector, scale_floor: float) -> Vector:
    """Return roughly the coefficients of least absolute deviations, by reweighting."""
    coefficients: Any = q @ y
    for _ in range(_FINAL_STEPS):
        sizes = np.abs(y - coefficients @ q)
        weighted = q / np.maximum(sizes, max(float(np.median(sizes)) / 10, scale_floor))
        coefficients = np.linalg.lstsq(weighted @ q.T, weighted @ y)[0]
    return np.asarray(coefficients)


def _first_rows(q: Matrix, rng: np.random.Generator) -> Indices:
    """Return some random rows that have full rank, and enough of each level to outvote an outlier.

    A level of m rows gives each a leverage of at least 1/m, so a row's chance grows with that.
    """
    rank, count = q.shape
    order = rng.permutation(count)
    leverage = np.square(q).sum(axis=0)[order]
    few = order[np.arange(count) < np.maximum(_FIRST_ROWS, ROWS_A_LEVEL * leverage * count)]
    if np.linalg.matrix_rank(q[:, few]) < rank:  # Once in 100,000 times, a level is missed.
        return order
    return np.asarray(few)


def _exact_fits(
    q: Matrix, y: Vector, count: int, spanning: Indices, rng: np.random.Generator
) -> Matrix:
    """Return `count` rows of coefficients, each an exact fit to p random, independent rows.

    A set that proves singular is drawn again from the `spanning` rows, which have full rank.
    """
    rank = len(q)
    directions = unit_rows(q.T)
    # Each shuffle of the rows is cut into this many sets, so that no set has a row twice.
    sets = len(directions) // rank
    shuffles = [rng.permutation(len(directions))[: sets * rank] for _ in range(0, count, sets)]
    rows = np.reshape(shuffles, (-1, rank))[:count]
    r = np.asarray(np.linalg.qr(directions[rows].mT, mode="r"))
    is_singular = np.abs(r.diagonal(0, 1, 2)).min(axis=1) < 1e-8
    pool = directions[spanning].T
    for number in np.flatnonzero(is_singular):  # with factors most are, since they miss a level
        # A pivoted QR takes the longest row that adds to the rank. Random lengths of very different
        # sizes therefore make it pick a random set of independent rows.
        pivots = lapack("dgeqp3", rank, pool * 1e-6 ** rng.random(len(spanning)))[1]
        rows[number] = spanning[pivots[:rank] - 1]  # LAPACK counts from 1
    return np.asarray(np.linalg.solve(q.T[rows], y[rows, None])[..., 0])


def _improved(
    q: Matrix, y: Vector, candidates: Matrix, steps: int, scale_floor: float
) -> tuple[Matrix, Vector]:
    """Return the candidates after some `steps` of reweighting, and the robust scale of each."""
    target = (len(y) - len(q)) / 2
    residuals = y - candidates @ q
    scales = np.maximum(
        np.median(np.abs(residuals), axis=1, keepdims=True) / NORMAL_MAD, scale_floor
    )

    def rescaled(times: int, scales: Matrix) -> Matrix:
        """Take some Newton steps in log s towards Σ ρ(residual / s) = (n − p) / 2."""
        for _ in range(times):
            losses = RESISTANT.rho(residuals / scales).sum(axis=1, keepdims=True)
            growth = RESISTANT.rho_growth(residuals / scales).sum(axis=1, keepdims=True)
            # The sum is flat far from the solution, where a whole step would overshoot.
            change = ((losses - target) / np.maximum(growth, 1e-9)).clip(-0.4, 0.4)
            scales = np.maximum(scales * np.exp(change), scale_floor)
        return scales

    for _ in range(steps):
        scales = rescaled(1, scales)
        weighted = RESISTANT.weights(residuals / scales)[:, None] * q
        # The small ridge keeps the system solvable when all rows of a level have a weight of 0.
        products = weighted @ q.T + 1e-10 * np.eye(len(q))
        candidates = candidates + np.linalg.solve(products, weighted @ residuals[..., None])[..., 0]
        residuals = y - candidates @ q
    return candidates, rescaled(3, scales)[:, 0]
