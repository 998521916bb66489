"""Finding groups of outliers that mask one another.

Several outliers can pull least squares so far their way that none has a large residual. The MM
estimate resists that pull, so its residuals name the suspects, and t tests against the
least-squares fit to the other rows then confirm them.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.advice.examination import OUTLIER_RISK, failing_bonferroni, fitted_to
from leastwise.advice.suspects import Deletion, Suspects
from leastwise.estimators.robust.estimator import RobustRegression
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.distributions import t_p_value
from leastwise.support.errors import LeastwiseError

APART = 1.5  # a group's residuals must be this many times as large as nearly all the others
_MOST_COLUMNS = 25  # past this, the search for the MM fit is slow and unsure
_SUSPECT_RESIDUAL = 2.5  # a row is a suspect if its MM residual exceeds this many robust scales
_LARGEST_SHARE = 0.35  # with a larger share of the rows, the MM fit may have chosen the wrong ones
# A group is a second population if it has more than this share of the rows, and this many of them.
_POPULATION_SHARE = 0.1
_POPULATION_ROWS = 3
_ADJOINING = 0.6  # rows are close if their predictors differ by fewer standard deviations


@dataclass(frozen=True)
class OutlierGroup:
    """Rows that stand apart from the fit to the others."""

    deletion: Deletion  # the least-squares fit without these rows
    robust: FittedChunk  # the MM fit to all the rows
    is_masked: bool  # testing one row at a time would not name these very rows

    @property
    def suspects(self) -> Suspects:
        return self.deletion.suspects

    @property
    def is_population(self) -> bool:
        """Whether the group is too large to be called outliers."""
        count = len(self.suspects)
        return (
            count >= _POPULATION_ROWS and count > _POPULATION_SHARE * self.suspects.fitted.fit.nobs
        )

    @property
    def adjoins_others(self) -> bool:
        """Whether some other row has predictors close to those of the middle of the group."""
        fitted, rows = self.suspects.fitted, self.suspects.rows
        # The columns of Q, times √n, are the predictors standardized and made uncorrelated.
        points = fitted.q[:, np.arange(fitted.chunk.size)] * fitted.fit.nobs**0.5
        offsets = np.delete(points, rows, axis=1) - points[:, rows].mean(axis=1, keepdims=True)
        return bool(np.linalg.norm(offsets, axis=0).min() < _ADJOINING)

    @property
    def is_on_both_sides(self) -> bool:
        """Whether at least a quarter of the group lies on each side of the fit to the others."""
        above = (self.deletion.residuals[self.suspects.rows] > 0).mean()
        return bool(min(above, 1 - above) >= 0.25)

    @property
    def sigma_ratio(self) -> float:
        """The residual standard error without the group, divided by that with the group."""
        return max(self.deletion.sigma / self.suspects.fitted.fit.scale, 1e-10)

    @property
    def variance_with_shift(self) -> float:
        """The residual variance if the group had an intercept of its own."""
        fitted = self.suspects.fitted
        dummy = np.isin(np.arange(fitted.chunk.size), self.suspects.rows) * 1.0
        directions = fitted.projection.new_directions(fitted.matrix.weighted(dummy[None]))
        return fitted.projection.extended(directions).variance

    @property
    def gap(self) -> float:
        """The group's median absolute residual, divided by the largest among the other rows."""
        sizes = np.abs(self.deletion.residuals)
        rows = self.suspects.rows
        return float(np.median(sizes[rows]) / np.delete(sizes, rows).max())


def robust_fit_to(fitted: FittedChunk) -> FittedChunk | None:
    """The MM fit to the same rows, or None where it cannot be made or trusted.

    It needs three rows for each coefficient, few coefficients, and no absorbed effects.
    """
    fit = fitted.fit
    if fit.effects.levels or not 0 < fit.rank <= min(_MOST_COLUMNS, fit.nobs / 3):
        return None
    try:
        return fitted_to(fit.design, fitted.chunk, RobustRegression())
    except LeastwiseError:  # half of the rows fit exactly
        return None


def outlying_group(robust: FittedChunk | None, fitted: FittedChunk) -> OutlierGroup | None:
    """The group of outliers that the MM fit `robust` reveals in the fit `fitted`, or None.

    The MM residuals alone name too many outliers when rows are few. So the suspects must also pass
    a test, and lie beyond a gap. A group is then a false alarm in at most about 1% of sound models.
    """
    if robust is None:
        return None
    sizes = np.abs(robust.weighted_residuals)
    deletion = _confirmed(
        Suspects.ranked(fitted, sizes > _SUSPECT_RESIDUAL * robust.fit.scale, sizes)
    )
    deletion = deletion and _confirmed(_beyond_gap(deletion))
    if not deletion or len(deletion.suspects) > _LARGEST_SHARE * fitted.fit.nobs:
        return None
    is_masked = set(deletion.suspects.rows) != set(np.flatnonzero(failing_bonferroni(fitted)))
    return OutlierGroup(deletion, robust, is_masked)


def _confirmed(suspects: Suspects) -> Deletion | None:
    """The deletion of those suspects that really are outliers, or None if none is.

    A suspect that the other rows could have predicted is returned to the fit, and the remaining
    ones are tested again, as in Hadi and Simonoff (1993).
    """
    while suspects and (deletion := suspects.deletion()):
        p_values = t_p_value(deletion.studentized, deletion.df)
        is_outlying = suspects.fitted.fit.nobs * p_values < OUTLIER_RISK
        if is_outlying.all():
            return deletion
        suspects = suspects[is_outlying]
    return None


def _beyond_gap(deletion: Deletion) -> Suspects:
    """The furthest suspects, down to the last gap in the residuals that is almost empty.

    The gap below a residual r runs from |r| / APART to |r|. It is almost empty if it holds at most
    a quarter as many rows as lie beyond it. A long tail has no such gap.
    """
    sizes = np.abs(deletion.residuals)
    suspects = deletion.suspects
    rows = suspects.rows[np.argsort(-sizes[suspects.rows], kind="stable")]
    counts = np.arange(1, len(rows) + 1)
    in_gap = np.searchsorted(np.sort(-sizes), -sizes[rows] / APART) - counts
    return Suspects(suspects.fitted, rows[: max(counts[in_gap <= counts / 4], default=0)])
