"""The covariance for errors that are correlated from row to row: Newey and West (1987)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.sandwich import Sandwich, sum_scores
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.serial_sums import SerialSum
from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError, plural, require_count


@dataclass(frozen=True)
class NeweyWest(CovarianceKind):
    """Standard errors that allow correlation between nearby rows, taken in the data's order.

    Bartlett weights, with no prewhitening and no small-sample correction.

    Attributes:
        lags: How many rows apart the correlation may reach. By default, ⌊4 (n/100)^(2/9)⌋.
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            require_count("lags", self.lags)

    @property
    def allows_correlation(self) -> bool:
        return True

    def covariance(self, data: FittedData[Fit]) -> Sandwich:
        if effects := data.fit.design.formula.absorbed:
            raise LeastwiseError(
                "Newey-West errors take the rows for one series in time, and would run from one "
                f"level of {effects[0].as_effect} into the next. For a panel, cluster by unit with "
                "lw.Cluster. For a single series, move the effects before the | as factors."
            )
        n = data.fit.nobs
        usual_lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1)
        lags = usual_lags if self.lags is None else int(self.lags)
        if lags >= n:
            raise LeastwiseError(f"lags must be less than the number of rows, {n:,}.")
        data.problem.source.require_order("Newey-West errors", "")

        def chunk_sum(fitted: FittedChunk) -> SerialSum:
            # A `SerialSum` also counts the pairs of rows that lie in neighbouring chunks.
            return SerialSum.of(partial(_bartlett, lags), lags, fitted.scores)

        meat, unseen = sum_scores(data, chunk_sum, SerialSum.merge, any_order=False)
        text = f"Newey-West ({plural(lags, 'lag')})"
        return Sandwich(data.fit, data.fit.df_tests, text, meat=meat.total, unseen=unseen)


def _bartlett(lags: int, scores: Matrix) -> Matrix:
    """Return Σ (1 − |i − j| / (lags + 1)) sᵢ sⱼᵀ over the pairs of rows at most `lags` apart.

    `scores` has a column sᵢ for each row. Two rows lie together in lags + 1 − |i − j| windows of
    lags + 1 rows. So the result is the cross products of the windows' sums, over lags + 1.
    """
    running = np.pad(scores, [(0, 0), (lags + 1, lags)]).cumsum(axis=1)
    windows: Matrix = running[:, lags + 1 :] - running[:, : -(lags + 1)]
    return windows @ windows.T / (lags + 1)
