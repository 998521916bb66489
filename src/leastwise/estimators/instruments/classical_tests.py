"""The classical tests of a fit with instruments, which follow from its wide triangle alone."""

from typing import cast

import numpy as np

from leastwise.estimators.instruments.estimator import Stages, TwoStageFit
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.linalg.basics import r_factor
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.distributions import ratio


def first_stage_tests(fit: Fit) -> dict[str, FTest]:
    """Return, for each endogenous column, the classical F test of the excluded instruments."""
    stages, tests = cast(TwoStageFit, fit).stages, {}
    for column in np.intersect1d(stages.endogenous, fit.kept).tolist():
        small = stages.regression(column, stages.exogenous)
        large = stages.regression(column, [*stages.exogenous, *stages.excluded])
        df = len(large.kept) - len(small.kept)
        tests[fit.design.column_names[column]] = _f_test(
            fit, small.rss, large.rss, df, len(large.kept)
        )
    return tests


def wu_hausman(fit: Fit) -> FTest:
    """Return the test that least squares would do, by adding the first stages' fitted values."""
    stages = cast(TwoStageFit, fit).stages
    wide, width = stages.triangle, fit.design.width + 1
    r, second = wide.shifted_by(stages.shift), fit.linearization.triangle
    columns = np.hstack([r[:, :width], r @ stages.projection[:, stages.endogenous], r[:, -1:]])
    places = [*range(width), *stages.endogenous, -1]
    both = Triangle(r_factor(columns), second.shift[places], wide.count, second.slack[places])
    small = stages.regression(-1, range(1, width))
    large = solve(both, fit.design.formula.intercept)
    return _f_test(fit, small.rss, large.rss, len(large.kept) - len(small.kept), len(large.kept))


def sargan(fit: Fit) -> tuple[float, int]:
    """Return Sargan's chi-squared statistic that the instruments agree, and its df.

    It is n R² for the regression of the residuals on the instruments, and is NaN if there are no
    more instruments than are needed. Absorbed effects are taken off n, so that it keeps its size.
    """
    fit = cast(TwoStageFit, fit)
    kept, basis = _basis_of_instruments(fit.stages)
    share = ratio(np.square(fit.wide_residuals @ basis).sum(), fit.residual_squares)
    df = len(kept) - fit.rank
    return float((fit.nobs - fit.effects.parameters) * share) if df else np.nan, df


def reduced_form(fit: Fit, column: int, beta: float) -> tuple[Vector, Matrix, float]:
    """Return the instruments' coefficients for y − β x, their covariance, and its df.

    x is the endogenous `column`. The coefficients are on orthonormal axes, along which their
    classical covariance is a multiple of the identity.
    """
    stages = cast(TwoStageFit, fit).stages
    kept, basis = _basis_of_instruments(stages)
    r = stages.triangle.shifted_by(stages.shift)
    target = r[:, -1] - beta * r[:, column]
    explained, df = target @ basis, fit.nobs - len(kept) - fit.effects.parameters
    gamma = explained[np.isin(kept, stages.excluded)]
    variance = np.square(target - basis @ explained).sum() / (df or np.nan)
    return gamma, variance * np.eye(len(gamma)), df


def _basis_of_instruments(stages: Stages) -> tuple[Indices, Matrix]:
    """Return the instruments' independent columns in the triangle, and an orthonormal basis."""
    instruments = [*stages.exogenous, *stages.excluded]
    kept = np.array([0, *instruments])[stages.regression(-1, instruments).kept]
    return kept, np.linalg.qr(stages.triangle.shifted_by(stages.shift)[:, kept]).Q


def _f_test(fit: Fit, small_rss: float, large_rss: float, df: int, rank: int) -> FTest:
    df_residual = fit.nobs - rank - fit.effects.parameters
    statistic = ratio(ratio(max(small_rss - large_rss, 0), df), ratio(large_rss, df_residual))
    return FTest(float(statistic), df, df_residual)
