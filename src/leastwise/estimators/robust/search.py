"""A start for the S estimate, from lines through a few rows: Salibián-Barrera and Yohai (2006).

Every array has a row for each candidate, so that they are all improved at once.
"""

import numpy as np

from leastwise.estimators.robust.losses import NORMAL_MAD, RESISTANT
from leastwise.linalg.basics import unit_rows
from leastwise.support.arrays import Matrix, Vector

CANDIDATES, _FINALISTS = 500, 8
_FIRST_ROWS, _FINALIST_ROWS = 400, 3_000
_CELLS_AT_ONCE = 2**21


def least_scale(q: Matrix, y: Vector, least: float) -> tuple[Vector, float]:
    """The coefficients whose residuals have about the least robust scale, and that scale.

    `q` has full rank and a column for each row. No scale is taken to be below `least`.
    """
    rng, (rank, count) = np.random.default_rng(0), q.shape
    if not rank:
        return np.empty(0), float(_improved(q, y, np.empty((1, 0)), 1, least)[1][0])
    few = rng.permutation(count)[: max(_FIRST_ROWS, 5 * rank)]
    batches = -(-CANDIDATES * rank * len(few) // _CELLS_AT_ONCE)
    sizes = map(len, np.array_split(range(CANDIDATES), min(batches, CANDIDATES)))
    tried = [_improved(q[:, few], y[few], _through_rows(q, y, n, rng), 2, least) for n in sizes]
    moves, scales = map(np.concatenate, zip(*tried, strict=True))
    # Few rows have many minima, and cost little to search.
    finalists = scales.argsort()[: max(_FINALISTS, _FINALIST_ROWS // count)]
    moves, scales = _improved(q, y, moves[finalists], 20, least)
    return moves[scales.argmin()], float(scales.min())


def _through_rows(q: Matrix, y: Vector, count: int, rng: np.random.Generator) -> Matrix:
    """Exact fits to random sets of rows that determine one."""
    rank, directions = len(q), unit_rows(q.T)
    sets = len(directions) // rank  # from each shuffle, so that no set has a row twice
    shuffles = [rng.permutation(len(directions))[: sets * rank] for _ in range(0, count, sets)]
    rows = np.reshape(shuffles, (-1, rank))[:count]
    r = np.asarray(np.linalg.qr(directions[rows].mT, mode="r"))
    is_singular = np.abs(r.diagonal(0, 1, 2)).min(axis=1) < 1e-8
    if is_singular.any():  # as most are, with factors
        from scipy.linalg.lapack import dgeqp3

        for number in np.flatnonzero(is_singular):
            # Pivoting takes the rows in about the order of these random lengths, as they add rank.
            lengths = 1e-6 ** rng.random(len(directions))
            rows[number] = dgeqp3(directions.T * lengths)[1][:rank] - 1
    return np.asarray(np.linalg.solve(q.T[rows], y[rows, None])[..., 0])


def _improved(
    q: Matrix, y: Vector, moves: Matrix, steps: int, least: float
) -> tuple[Matrix, Vector]:
    """Each step of reweighting lowers the scale."""
    half = (len(y) - len(q)) / 2
    residuals = y - moves @ q
    scales = np.maximum(np.median(np.abs(residuals), axis=1, keepdims=True) / NORMAL_MAD, least)

    def rescaled(times: int, scales: Matrix) -> Matrix:
        for _ in range(times):
            shares = RESISTANT.share(residuals / scales).sum(axis=1, keepdims=True)
            growth = RESISTANT.share_growth(residuals / scales).sum(axis=1, keepdims=True)
            change = ((shares - half) / np.maximum(growth, 1e-9)).clip(-0.4, 0.4)  # Newton's
            scales = np.maximum(scales * np.exp(change), least)
        return scales

    for _ in range(steps):
        scales = rescaled(1, scales)
        weighted = RESISTANT.weights(residuals / scales)[:, None] * q
        products = weighted @ q.T + 1e-10 * np.eye(len(q))  # a level may have no weight left
        moves = moves + np.linalg.solve(products, weighted @ residuals[..., None])[..., 0]
        residuals = y - moves @ q
    return moves, rescaled(3, scales)[:, 0]
