"""The covariance for errors that are correlated over time: Newey and West (1987)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance import bartlett
from leastwise.covariance.covariance_kind import CorrelatedOverTime
from leastwise.covariance.sandwich import Sandwich, sum_scores
from leastwise.fitting.arguments import as_given
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.serial_sums import SerialSum
from leastwise.formula.syntax import Expression
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError, plural


@dataclass(frozen=True)
class NeweyWest(CorrelatedOverTime):
    """Standard errors that allow correlation between rows that are near in time.

    If the fit has `time`, rows are paired within each `unit` by their distance in steps, so gaps
    count and the order of the rows does not. Otherwise the rows are one series, in the data's
    order. The weights are Bartlett's, with no prewhitening and no small-sample correction.

    Attributes:
        lags: How many steps apart the correlation may reach. By default, ⌊4 (T/100)^(2/9)⌋ for T
            distinct times.
    """

    def covariance(self, data: FittedData[Fit]) -> Sandwich:
        time = data.fit.design.recipe.time
        return self._by_time(data, time) if time else self._in_order(data)

    def _lags_for(self, periods: int) -> int:
        if self.lags is None:
            return min(int(4 * (periods / 100) ** (2 / 9)), periods - 1)
        return int(self.lags)

    def _in_order(self, data: FittedData[Fit]) -> Sandwich:
        """Return the covariance of one series, whose rows stream by in order of time."""
        fit = data.fit
        if effects := fit.design.formula.absorbed:
            raise LeastwiseError(
                "Newey-West errors take the rows for one series in time, and would run from one "
                f"level of {effects[0].as_effect} into the next. Fit with time=, and for a panel "
                "with unit= too, or cluster by unit with lw.Cluster."
            )
        lags = self._lags_for(fit.nobs)
        if lags >= fit.nobs:
            raise LeastwiseError(f"lags must be less than the number of rows, {fit.nobs:,}.")
        data.problem.source.require_order("Newey-West errors", "")

        def chunk_sum(fitted: FittedChunk) -> SerialSum:
            # A `SerialSum` also counts the pairs of rows that lie in neighbouring chunks.
            scores = fitted.compact_q * fitted.score_factors[fitted.counted]
            return SerialSum.of(partial(bartlett.of_consecutive, lags), lags, scores)

        meat, unseen = sum_scores(
            data, chunk_sum, SerialSum.merge, any_order=False, is_dense=not fit.large_factor
        )
        text = f"Newey-West ({plural(lags, 'lag')})"
        remarks: tuple[str, ...] = ()
        if fit.design.recipe.unit:
            remarks = ("These errors take the rows for one series. To keep to units, give time=.",)
        return Sandwich(fit, fit.df_tests, text, meat=meat.total, unseen=unseen, remarks=remarks)

    def _by_time(self, data: FittedData[Fit], time: Expression) -> Sandwich:
        """Return the covariance within units, for which every row's score is held and sorted."""
        fit, unit = data.fit, data.fit.design.recipe.unit
        if fit.nobs * fit.rank > limits.CLUSTER_CELLS:
            raise LeastwiseError(
                "With time=, Newey-West errors hold a number for each row and coefficient, and "
                f"at most {limits.CLUSTER_CELLS:,}. Use lw.DriscollKraay, which for a single "
                "series gives the same errors, or cluster by unit with lw.Cluster."
            )
        parts, unseen = sum_scores(data, _dated_scores, list.__add__)
        occasions = Occasions.joined([occasions for occasions, _ in parts])
        order = occasions.order()
        steps = occasions.steps().counts[order]
        lags = self._lags_for(occasions.times.count)
        require_shorter_than_series(lags, steps, time)
        gaps = np.diff(steps)
        gaps[np.diff(occasions.units.codes[order]) != 0] = lags + 1  # This keeps the units apart.
        scores = np.hstack([scores for _, scores in parts]).take(order, axis=1)
        within = f" within {as_given('unit', unit) or 'units'}" if unit else ""
        text = f"Newey-West ({plural(lags, 'lag')} of {as_given('time', time) or 'time'}{within})"
        meat = bartlett.across_gaps(lags, scores, gaps)
        return Sandwich(fit, fit.df_tests, text, meat=meat, unseen=unseen)


def _dated_scores(fitted: FittedChunk) -> list[tuple[Occasions, Matrix]]:
    """Return the occasions and the scores of one chunk's rows of positive weight."""
    rows = fitted.matrix.without_zero_weights().chunk
    return [(Occasions.of(fitted.fit.design, rows), fitted.scores)]


def require_shorter_than_series(lags: int, steps: Indices, time: Expression) -> None:
    """Refuse lags that reach past the whole series. `steps` count the times from 0."""
    if lags > (span := int(steps.max())):
        name = as_given("time", time) or "time"
        raise LeastwiseError(
            f"lags must be at most {span:,}, the number of steps from the first {name} to the last."
        )
