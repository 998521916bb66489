"""The bootstrap of an estimator that is not linear in the rows, by fitting each resample anew."""

import warnings

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.memory import ChunkSource
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.problem import Problem
from leastwise.linalg.basics import unit_rows
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.progress import progress
from leastwise.support.errors import LeastwiseError, LeastwiseWarning


def held_rows(fitted: FittedChunk) -> Chunk:
    """Return a copy of the rows of positive weight, which does not keep the whole chunk alive."""
    return joined([fitted.chunk[fitted.counted]])


def require_few_enough(fit: Fit, draws: int) -> None:
    """Refuse a bootstrap whose refits would take too long."""
    if fit.nobs * draws > limits.REFITTED_ROWS:
        raise LeastwiseError(
            f"The bootstrap of {fit.kind} fits every draw afresh, and takes at most "
            f"{limits.REFITTED_ROWS:,} draws × rows, not {draws:,} × {fit.nobs:,}. With so many "
            'rows, vcov="HC1" or lw.Cluster gives nearly the same errors.'
        )


def refitted_draws(
    fit: Fit, rows: Chunk, units: Indices, draws: int, seed: int
) -> tuple[Matrix, Matrix]:
    """Return how each draw moves the coefficients, and a direction that it cannot determine.

    Both have a row for each draw, in the fit's coordinates. The direction is a random one in the
    draw's null space, and so is 0 for a draw of full rank. `units` numbers the unit of each row
    from 0: its cluster, or the row itself.
    """
    rng = np.random.default_rng(seed)
    count = int(units.max()) + 1
    probe = np.random.default_rng(0).normal(size=fit.rank)
    moves, blind = np.zeros((2, draws, fit.rank))
    with progress("Resampling") as report, warnings.catch_warnings():
        warnings.simplefilter("ignore", LeastwiseWarning)
        for draw in range(draws):
            picks = np.bincount(rng.integers(count, size=count), minlength=count)
            resample = ChunkSource(rows[np.repeat(np.arange(rows.size), picks[units])])
            try:
                refit = fit.estimator.fit(Problem(fit.design, resample, start=fit))
                moves[draw], blind[draw] = _compared(fit, refit, probe)
            except LeastwiseError:  # a draw that cannot be fitted determines nothing
                blind[draw] = probe
            report((draw + 1) / draws)
    return moves, unit_rows(blind)


def _compared(fit: Fit, refit: Fit, probe: Vector) -> tuple[Vector, Vector]:
    """Return the move from `fit` to `refit`, and a direction that the refit cannot determine.

    The random vector `probe` mixes the null vectors of the columns that only the refit has aliased.
    """
    if not np.isin(refit.kept, fit.kept).all():
        # The refit keeps a column that the fit aliased, so their coefficients are not comparable.
        return 0 * probe, probe
    values = np.zeros(fit.design.width + 1)
    values[refit.kept] = refit.estimated.values
    lost = np.isin(refit.aliased, fit.kept)
    solution = refit.linearization.solution
    null = solution.null_vectors[:, lost] @ probe[: lost.sum()]
    null[0] -= solution.shift[:-1] @ null  # from the shifted columns to the columns as they are
    changes = np.column_stack([values[fit.kept] - fit.estimated.values, null[fit.kept]])
    move, direction = np.linalg.solve(fit.estimated.coordinates, changes).T
    return move, direction
