"""Outliers that hide one another by pulling least squares their way. The MM fit stays put."""

from dataclasses import dataclass

import numpy as np

from leastwise.advice.examination import OUTLIER_RISK, failing_bonferroni, fitted_to
from leastwise.advice.suspects import Deletion, Suspects
from leastwise.estimators.robust.estimator import RobustRegression
from leastwise.fitting.fitted import FittedChunk
from leastwise.support.distributions import t_p_value
from leastwise.support.errors import LeastwiseError

APART = 1.5  # a group is this many times further out than the rest
_MOST_COLUMNS = 25  # past this, the search for the MM fit is slow and unsure
_SUSPECT = 2.5  # in robust scales
_LARGEST_SHARE = 0.35


@dataclass(frozen=True)
class Group:
    """Rows that stand apart from the fit to the others."""

    deletion: Deletion
    robust: FittedChunk
    is_masked: bool  # testing one row at a time would not name these very rows

    @property
    def suspects(self) -> Suspects:
        return self.deletion.suspects

    @property
    def sigma_ratio(self) -> float:
        """Of the residual standard error without it to that with it."""
        return max(self.deletion.sigma / self.suspects.fitted.fit.scale, 1e-10)

    @property
    def variance_with_shift(self) -> float:
        """Of the errors, if the group had an intercept of its own."""
        fitted = self.suspects.fitted
        dummy = np.isin(np.arange(fitted.chunk.size), self.suspects.rows) * 1.0
        directions = fitted.projection.new_directions(fitted.matrix.weighted(dummy[None]))
        return fitted.projection.extended(directions).variance

    @property
    def gap(self) -> float:
        """How many times further out than any other row its typical one is."""
        sizes, rows = np.abs(self.deletion.residuals), self.suspects.rows
        return float(np.median(sizes[rows]) / np.delete(sizes, rows).max())


def robust_fit_to(fitted: FittedChunk) -> FittedChunk | None:
    fit = fitted.fit
    if fit.effects.levels or not 0 < fit.rank <= min(_MOST_COLUMNS, fit.nobs / 3):
        return None
    try:
        return fitted_to(fit.design, fitted.chunk, RobustRegression())
    except LeastwiseError:  # half of the rows fit exactly
        return None


def outlying_group(robust: FittedChunk | None, fitted: FittedChunk) -> Group | None:
    """MM alone overstates outliers among few rows. Confirmed, and made to stand apart, they are a
    false alarm in about 1% of sound models or fewer."""
    if robust is None:
        return None
    sizes = np.abs(robust.weighted_residuals)
    deletion = _confirmed(Suspects.ranked(fitted, sizes > _SUSPECT * robust.fit.scale, sizes))
    deletion = deletion and _confirmed(_apart(deletion))
    if not deletion or len(deletion.suspects) > _LARGEST_SHARE * fitted.fit.nobs:
        return None
    is_masked = set(deletion.suspects.rows) != set(np.flatnonzero(failing_bonferroni(fitted)))
    return Group(deletion, robust, is_masked)


def _confirmed(suspects: Suspects) -> Deletion | None:
    """Take back the rows that the others could have predicted, as Hadi and Simonoff (1993) do."""
    while suspects and (deletion := suspects.deletion()):
        p_values = t_p_value(deletion.studentized, deletion.df)
        is_outlying = suspects.fitted.fit.nobs * p_values < OUTLIER_RISK
        if is_outlying.all():
            return deletion
        suspects = suspects[is_outlying]
    return None


def _apart(deletion: Deletion) -> Suspects:
    """The furthest suspects, down to the last gap that is almost empty. A long tail has none."""
    sizes, suspects = np.abs(deletion.residuals), deletion.suspects
    rows = suspects.rows[np.argsort(-sizes[suspects.rows], kind="stable")]
    counts = np.arange(1, len(rows) + 1)
    in_gap = np.searchsorted(np.sort(-sizes), -sizes[rows] / APART) - counts
    return Suspects(suspects.fitted, rows[: max(counts[in_gap <= counts / 4], default=0)])
