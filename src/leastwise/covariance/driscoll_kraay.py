"""The covariance for panels whose units share shocks: Driscoll and Kraay (1998).

The scores are summed over the units in each period, and the meat is Newey and West's for that one
series of sums. So a period is a cluster, which may also be correlated with the periods near it.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.covariance import bartlett
from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.confined import confined
from leastwise.covariance.covariance_kind import CorrelatedOverTime
from leastwise.covariance.cr1 import summed_scores, unseen_in_clusters
from leastwise.covariance.hac import require_shorter_than_series
from leastwise.covariance.sandwich import Sandwich, Unseen
from leastwise.design.ids import Ids, add_by_group
from leastwise.fitting.arguments import as_given
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.occasions import Occasions
from leastwise.support.arrays import Matrix
from leastwise.support.errors import LeastwiseError, plural

_FEW_PERIODS = 50  # With fewer, 95% intervals covered under 90% in the manual's simulation.
# A column may rest on a single period if that has more than this share of its sum of squares.
_SUSPECT_SHARE = 0.25
_ROUNDING = 1e-8  # A variance below this share of σ² is what the search for the effects left.
# This completes the sentence "An estimate has no test if it rests on ...".
LONE_PERIOD = (
    "what is fitted within a single period, such as its own dummy, or on the overall level if the "
    "periods' effects are absorbed, since no residual shows that error"
)


@dataclass(frozen=True)
class DriscollKraay(CorrelatedOverTime):
    """Standard errors that allow any correlation between rows that are near in the fit's `time`.

    The rows may be of different units. The weights are Bartlett's, by the distance in steps, with
    no small-sample correction. With T distinct times, tests have T − 1 degrees of freedom.

    Attributes:
        lags: How many steps apart the correlation may reach. By default, ⌊T^(1/4)⌋.
    """

    def covariance(self, data: FittedData[Fit]) -> "ByPeriod":
        fit, time = data.fit, data.fit.design.recipe.time
        if time is None:
            raise LeastwiseError(
                "Driscoll-Kraay errors need to know when each row was measured. Fit with time=, "
                'as in time="year".'
            )
        name = as_given("time", time) or "time"
        ways = ClusterVariables({time: time.text}, data.problem.source)
        sums = ways.reduce(fit, _period_sums, GroupSums.merge, is_dense=fit.effects.hold_intercept)
        (periods,), totals = sums.total()
        if periods.count < 2:
            raise LeastwiseError(
                f"Driscoll-Kraay errors need many periods, and {name} has only one value."
            )
        sums_of_scores, squares = np.split(totals, [len(fit.shift)])
        scores = fit.coordinates_of_sums(sums_of_scores)
        one_unit = Ids.of_numbers(np.zeros(periods.count))
        steps = Occasions.joined([Occasions(fit.design, one_unit, periods)]).steps().counts
        lags = int(periods.count**0.25 if self.lags is None else self.lags)
        require_shorter_than_series(lags, steps, time)
        order = steps.argsort()
        return ByPeriod(
            fit,
            periods.count - 1,
            f"Driscoll-Kraay ({plural(lags, 'lag')} of {name}, {periods.count:,} periods)",
            meat=bartlett.across_gaps(lags, scores[:, order], np.diff(steps[order])),
            unseen=Unseen(_unseen_directions(fit, ways, periods, scores, squares), LONE_PERIOD),
        )


@dataclass(frozen=True, kw_only=True)
class ByPeriod(Sandwich):
    """Driscoll and Kraay's covariance, whose degrees of freedom are one less than the periods."""

    @property
    def cautions(self) -> list[str]:
        if self.df + 1 >= _FEW_PERIODS:
            return []
        return [
            f"With only {self.df + 1} periods these errors tend to be too small, however many "
            "units there are. If the units are independent once each period has its own effect, "
            "absorb those effects and cluster by unit with lw.Cluster."
        ]


def _period_sums(fitted: FittedChunk, ways: list[Ids]) -> GroupSums:
    """Return one chunk's sums of the scores by period.

    With absorbed effects, further rows have the sum of squares of each demeaned column of X.
    """
    sums = summed_scores(fitted, ways)
    if not fitted.fit.effects.hold_intercept:
        return sums
    matrix, (periods,) = fitted.regressors, ways
    squares = np.zeros((len(fitted.fit.shift), periods.count))
    for rows, block in matrix.blocks(matrix.terms, fitted.fit.shift):
        block *= block
        if matrix.weights is not None:
            block *= matrix.weights[rows]
        add_by_group(squares[1:], periods.codes[rows], block[1:])
    return GroupSums(sums.ids, [np.vstack([*sums.parts, squares])])


def _unseen_directions(
    fit: Fit, ways: ClusterVariables, periods: Ids, scores: Matrix, squares: Matrix
) -> Matrix:
    """Return the directions whose errors the periods' `scores` cannot show, as columns.

    With absorbed effects that search costs several passes. So it is made only if, by the `squares`
    of `_period_sums`, some column lies largely within one period.
    """
    if not fit.effects.hold_intercept:
        return confined(fit, ways, [periods], [scores @ scores.T], []).q
    kept = squares[fit.kept[1:]]
    if (kept.max(axis=1) > _SUSPECT_SHARE * kept.sum(axis=1)).any():
        return unseen_in_clusters(fit, ways).q
    # Effects that are nested in the periods make each period's residuals sum to 0.
    hides_level = scores[0] @ scores[0] < _ROUNDING * fit.scale**2
    return np.eye(fit.rank, int(hides_level))
