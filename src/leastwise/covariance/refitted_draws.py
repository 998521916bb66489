"""The bootstrap of an estimator that is not linear in the rows, by fitting each resample anew."""

import warnings

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.memory import ChunkSource
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.problem import Problem
from leastwise.linalg.basics import unit_rows
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.progress import progress
from leastwise.support.errors import LeastwiseError, LeastwiseWarning


def held_rows(fitted: FittedChunk) -> Chunk:
    """The rows that count, in a chunk that does not hold on to the data that they came from."""
    return joined([fitted.chunk[fitted.counted]])


def require_few_enough(fit: Fit, draws: int) -> None:
    if fit.nobs * draws > limits.REFITTED_ROWS:
        raise LeastwiseError(
            f"The bootstrap of {fit.kind} fits every draw afresh, and takes at most "
            f"{limits.REFITTED_ROWS:,} draws × rows, not {draws:,} × {fit.nobs:,}. With so many "
            'rows, vcov="HC1" or lw.Cluster gives nearly the same errors.'
        )


def refitted_draws(
    fit: Fit, rows: Chunk, units: Indices, draws: int, seed: int
) -> tuple[Matrix, Matrix]:
    """How each draw moves the coefficients, and a direction in which it cannot see them.

    Both are in the fit's coordinates. `units` numbers the cluster of each row, or the rows.
    """
    rng, count = np.random.default_rng(seed), int(units.max()) + 1
    probe = np.random.default_rng(0).normal(size=fit.rank)
    moves, blind = np.zeros((2, draws, fit.rank))
    with progress("Resampling") as report, warnings.catch_warnings():
        warnings.simplefilter("ignore", LeastwiseWarning)
        for draw in range(draws):
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            resample = ChunkSource(rows[np.repeat(np.arange(rows.size), times[units])])
            try:
                other = fit.estimator.fit(Problem(fit.design, resample, start=fit))
                moves[draw], blind[draw] = _compared(fit, other, probe)
            except LeastwiseError:  # a draw that cannot be fitted determines nothing
                blind[draw] = probe
            report((draw + 1) / draws)
    return moves, unit_rows(blind)


def _compared(fit: Fit, other: Fit, probe: Vector) -> tuple[Vector, Vector]:
    """The move from one fit to the other, and a random direction that the other cannot see."""
    if not np.isin(other.kept, fit.kept).all():
        return 0 * probe, probe
    values = np.zeros(fit.design.width + 1)
    values[other.kept] = other.estimated.values
    lost = np.isin(other.aliased, fit.kept)
    solution = other.linearization.solution
    null = solution.null_vectors[:, lost] @ probe[: lost.sum()]
    null[0] -= solution.shift[:-1] @ null  # from the shifted columns to the columns as they are
    changes = np.column_stack([values[fit.kept] - fit.estimated.values, null[fit.kept]])
    move, direction = np.linalg.solve(fit.estimated.coordinates, changes).T
    return move, direction
