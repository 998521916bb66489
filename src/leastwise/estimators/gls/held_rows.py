"""The rows of repeated measures, brought together by unit and time from any order."""

from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.ids import Ids, places_within
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError


def held_rows(data: FittedData[LeastSquares]) -> tuple[Occasions, Matrix]:
    """Return the occasions of the rows of positive weight, and those rows of [Q, e], transposed.

    Q and e are as in `reml.criterion`. Without `time`, a row's time is its place among the rows of
    its unit, which counts those that the fit left out.
    """
    fit, recipe = data.fit, data.fit.design.recipe
    if fit.nobs * (fit.rank + 1) > limits.REPEATED_CELLS:
        raise LeastwiseError(
            f"With unit= or time=, gls holds the rows in memory, and rows × columns is limited to "
            f"{limits.REPEATED_CELLS:,}. Use lw.lmer, which has no such limit."
        )

    def of_chunk(fitted: FittedChunk) -> tuple[Occasions, Matrix]:
        columns = np.vstack([fitted.q, fitted.weighted_residuals / fit.rss**0.5])
        return Occasions.of(fit.design, fitted.chunk[fitted.counted]), columns[:, fitted.counted]

    parts, columns = zip(*data.map(of_chunk, any_order=bool(recipe.time)), strict=True)
    occasions = Occasions.joined(parts)
    if recipe.time is None:
        positions = occasions.times.labels[occasions.times.codes]
        occasions = replace(occasions, times=Ids.of_numbers(_places_in_units(data, positions)))
    return occasions, np.hstack(columns)


def _places_in_units(data: FittedData[LeastSquares], positions: Indices) -> Indices:
    """Return the place, from 1, of the rows at these positions among the rows of their units."""
    recipe = data.fit.design.recipe
    unit, learned = recipe.unit, recipe.learned
    assert unit is not None

    def of_chunk(chunk: Chunk) -> tuple[Ids, Indices]:
        x = evaluate_frozen(unit, chunk, learned)
        return Ids.of(x, ~x.missing()), chunk.positions()[~x.missing()]

    ids, every = zip(*data.problem.source.map(of_chunk, recipe.columns), strict=True)
    places = places_within(Ids.joined(ids).codes)
    return np.asarray(1 + places[np.concatenate(every).searchsorted(positions)])
