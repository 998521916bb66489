"""Telling a wrong formula from wrong rows, where rows share their values of the predictors."""

import numpy as np

from leastwise.advice.suspects import Suspects
from leastwise.support.arrays import Mask, Vector

# Any rounded predictor has some ties. They are replicates only if this share of rows is tied.
_LEAST_REPLICATED = 0.9


def agree_with_replicates(suspects: Suspects, residuals: Vector) -> Mask:
    """A mask of the suspects that are less than half as far from their replicates as from the fit.

    Such a row was measured again with the same result, so it is the fit that is wrong there.
    `residuals` has every row's distance from the fit by which the suspects were judged.
    """
    values = suspects.fitted.values
    # Rows with the same predictors have the same fitted value, but for rounding.
    places = np.round((values - values.min()) / (np.ptp(values) or 1), 9)
    _, cells, counts = np.unique(places, return_inverse=True, return_counts=True)
    if (counts[cells] > 1).mean() < _LEAST_REPLICATED:
        return np.zeros(len(suspects), dtype=bool)
    own, cell = residuals[suspects.rows], cells[suspects.rows]
    others = (np.bincount(cells, residuals)[cell] - own) / np.maximum(counts[cell] - 1, 1)
    return np.asarray(np.abs(own - others) < np.abs(own) / 2)
