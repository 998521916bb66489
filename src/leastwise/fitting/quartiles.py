"""The quartiles of a stream's residuals, found exactly in the first pass after the fit.

The fitting pass keeps some evenly spaced rows. Their residuals bracket each quartile, and the next
pass, whatever it is for, also tallies the residuals within those brackets.
"""

from collections.abc import Callable

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.quantiles import Brackets, Sketch, Tally, quantiles
from leastwise.data.sources.source import T
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Vector

_PROBABILITIES = (0, 0.25, 0.5, 0.75, 1)
_NAME = "quartiles"
_MOST_TALLIED = 2**23  # If the brackets would hold more residuals than this, a sketch is used.


@np.errstate(all="ignore")
def expect_quartiles(data: FittedData[Fit], sample: Chunk) -> None:
    """Have the next pass tally the residuals, given a `sample` of the rows."""
    fit = data.fit
    residuals = FittedChunk(fit, data.problem.encoder(sample)).weighted_residuals
    # Together, the three inner brackets hold about 12 / √(rows sampled) of all the residuals.
    if 12 * fit.observations.used <= _MOST_TALLIED * len(residuals) ** 0.5:
        brackets = Brackets.from_sample(residuals, _PROBABILITIES)
        fit.riders.waiting[_NAME] = lambda x: brackets.tally(x.weighted_residuals), Tally.merge


def residual_quartiles(data: FittedData[Fit]) -> Vector:
    """Return the least and greatest weighted residual, with the three quartiles between them."""
    riders, source = data.fit.riders, data.problem.source

    def one_pass(task: Callable[[Vector], T], merge: Callable[[T, T], T]) -> T:
        return data.reduce(
            lambda fitted: task(fitted.weighted_residuals), merge, is_dense=False, any_order=True
        )

    if _NAME in riders.waiting:
        one_pass(len, int.__add__)  # No pass has carried the tally yet, and any task will do.
    if isinstance(tally := riders.results.get(_NAME), Tally):
        riders.results[_NAME] = tally.quantiles()
    if (found := riders.results.get(_NAME)) is not None:
        source.require_unchanged()
        return np.asarray(found)
    sketch = one_pass(lambda residuals: Sketch.of(residuals, source.in_memory), Sketch.merge)
    return quantiles(sketch, _PROBABILITIES, one_pass)
