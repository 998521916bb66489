"""The confidence set of Anderson and Rubin (1949), which is right however weak the instruments.

If β is the true coefficient of x, the instruments explain nothing of y − βx. The set holds each β
at which that is not rejected. The instruments' coefficients γ are linear in β, and their covariance
V is quadratic. Wald's statistic is below c where cV − γγᵀ is positive definite, so the set's ends
are among the roots of that matrix's determinant.
"""

from itertools import pairwise
from typing import TypeAlias

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import covariance_of
from leastwise.estimators.instruments.classical_tests import reduced_form
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.formula.syntax import Chain, Group, Literal, call
from leastwise.inference.first_stage import (
    endogenous_columns,
    excluded_coefficients,
    on_instruments,
)
from leastwise.inference.wald import orthonormalized
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_quantile
from leastwise.support.errors import LeastwiseError, listing

Pieces: TypeAlias = list[tuple[float, float]]
# For one value of β: the coefficients γ, their covariance V, and the test's denominator df.
_Reduced: TypeAlias = tuple[Vector, Matrix, float]


def anderson_rubin_set(data: FittedData[Fit], kind: CovarianceKind | None, level: float) -> Pieces:
    """Return the set for the one endogenous coefficient, as its intervals in ascending order.

    It may be empty, one interval, two rays or the whole line. Robust errors cost several passes.
    """
    from scipy.linalg import eigvals

    fit, names = data.fit, list(endogenous_columns(data.fit))
    if len(names) != 1:
        raise LeastwiseError(
            f"The Anderson–Rubin set is for one endogenous coefficient, and here are "
            f"{listing(names)}."
        )
    column = fit.design.column_names.index(names[0])
    centre = float(fit.coefficients[column - fit.design.in_model.start])
    # β is measured from its estimate, in a unit that keeps y − βx of a moderate size.
    unit = fit.residual_squares**0.5 / fit.spreads[column] or 1.0
    values = [centre + step * unit for step in (-1, 0, 1)]
    found = [_robust(data, kind, x) if kind else reduced_form(fit, column, x) for x in values]
    count, df = len(found[1][0]), found[1][2]
    critical = count * float(f_quantile(level, count, df))
    below, middle, above = (critical * v - np.outer(gamma, gamma) for gamma, v, _ in found)
    if not np.isfinite([below, middle, above]).all():
        return [(np.nan, np.nan)]
    size = np.abs([below, middle, above]).max() or 1
    constant, linear, square = (
        middle / size,
        (above - below) / (2 * size),
        ((above + below) / 2 - middle) / size,
    )

    identity, zero = np.eye(count), np.zeros((count, count))
    roots = eigvals(
        np.block([[zero, identity], [-constant, -linear]]),
        np.block([[identity, zero], [zero, square]]),
    )
    ends = [-np.inf, *np.sort(roots.real[np.isfinite(roots) & (roots.imag == 0)]), np.inf]
    pieces: Pieces = []
    for low, high in pairwise(ends):
        inside = np.tan((np.arctan(low) + np.arctan(high)) / 2)
        if np.linalg.eigvalsh(constant + inside * linear + inside**2 * square)[0] > 0:
            start = pieces.pop()[0] if pieces and pieces[-1][1] == low else low
            pieces.append((start, high))
    return [(centre + float(low) * unit, centre + float(high) * unit) for low, high in pieces]


def _robust(data: FittedData[Fit], kind: CovarianceKind, beta: float) -> _Reduced:
    formula = data.fit.design.formula
    (x,) = endogenous_columns(data.fit).values()
    if x is None or formula.response is None:
        raise LeastwiseError(
            'For this endogenous term, the Anderson–Rubin set needs vcov="classical".'
        )
    parts = [Group(formula.response), *formula.offsets, Chain([Literal(beta), x], ["*"])]
    reduced = on_instruments(data, call("I", Chain(parts, ["-"] * (len(parts) - 1))))
    covariance = covariance_of(reduced, kind)
    found = orthonormalized(excluded_coefficients(data.fit, reduced.fit))
    assert found is not None
    basis, gamma = found
    if covariance.own_tests(basis):
        raise LeastwiseError(
            "The wild bootstrap gives no Anderson–Rubin set. Use vcov=lw.Cluster for one."
        )
    test = covariance.joint_test(basis, gamma)
    # A small-sample test, such as CR2's, scales Wald's statistic. V is scaled to match.
    scale = covariance.wald_f(basis, gamma) / test.statistic if test.statistic else 1.0
    return gamma, scale * covariance.between(basis), test.df_residual
