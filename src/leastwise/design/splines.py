"""B-splines and natural cubic splines, with R's knots and R's choice of basis."""

from typing import Any

import numpy as np

from leastwise.design.operand import Basis, Operand, is_true
from leastwise.design.statistics import Moments, Quantiles, learned
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError

_MOST_KNOTS = 500  # each knot adds a dense column, so this bounds a spline's time and memory


def bs(
    x: Operand,
    df: Operand | None = None,
    knots: Operand | None = None,
    degree: Operand | None = None,
    intercept: Operand | None = None,
    boundary_knots: Operand | None = None,
) -> Basis:
    """R's `bs`: a B-spline basis. Beyond the boundary knots, the outer polynomials continue."""
    power = degree.whole_number("spline degree", 1, limits.DEGREE) if degree else 3
    keeps_first = is_true(intercept)
    splines = _b_splines(_knots(x, df, knots, boundary_knots, power + keeps_first), power)
    return Basis.numbered(splines(x.vector()).T[0 if keeps_first else 1 :])


def ns(
    x: Operand,
    df: Operand | None = None,
    knots: Operand | None = None,
    intercept: Operand | None = None,
    boundary_knots: Operand | None = None,
) -> Basis:
    """R's `ns`: a basis of cubic splines that are straight at and beyond the boundary knots."""
    keeps_first = is_true(intercept)
    every_knot = _knots(x, df, knots, boundary_knots, 1 + keeps_first)
    # Dividing by a power of 2 near the range is exact, and no second derivative then overflows.
    unit = 2.0 ** np.frexp(np.ptp(every_knot))[1]
    values = x.vector() / unit
    every_knot = every_knot / unit
    splines = _b_splines(every_knot, 3)
    ends = every_knot[[0, -1]]
    inside = np.clip(values, *ends)
    basis = splines(inside)
    # Beyond a boundary knot, each spline follows its tangent at that knot.
    beyond = np.flatnonzero(np.abs(values - inside) > 0)
    basis[beyond] += (values - inside)[beyond, None] * splines(inside[beyond], nu=1)
    used = slice(0 if keeps_first else 1, None)
    # These combinations of the B-splines have a second derivative of zero at both ends.
    without_curvature = np.linalg.qr(splines(ends, nu=2)[:, used].T, mode="complete").Q[:, 2:]
    return Basis.numbered(without_curvature.T @ basis[:, used].T)


def _b_splines(knots: Vector, degree: int) -> Any:
    """Return a function that evaluates all the B-splines on these knots, with a column for each."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _knots(
    x: Operand,
    df: Operand | None,
    knots: Operand | None,
    boundary: Operand | None,
    df_without_knots: int,
) -> Vector:
    """Return all the knots in order, including the two at the boundary.

    Unless `knots` are given, there are `df − df_without_knots` inner knots, at equally spaced
    quantiles of the values within the boundary. The boundary defaults to the range of `x`.
    """
    ends = np.sort(boundary.constant_numbers(x.value)).tolist() if boundary else None
    if boundary and not (ends and len(ends) == 2 and np.isfinite(ends).all()):
        raise boundary.must_be("two numbers")
    inner = sorted(knots.constant_numbers(x.value).tolist()) if knots else []
    total = df.whole_number("spline's df", df_without_knots, _MOST_KNOTS) if df and not knots else 0
    if (count := total - df_without_knots) > 0:
        shares = tuple(np.linspace(0, 1, count + 2).tolist())
        within = (ends[0], ends[1]) if ends else (-np.inf, np.inf)
        least, *inner, greatest = learned(Quantiles(x.expression, shares, within), x)
        ends = ends or [least, greatest]
        inner = _off_the_boundary(inner, *ends)
    low, high = ends or learned(Moments(x.expression), x)[-2:]
    are_inside = all(low < knot < high for knot in inner or [(low + high) / 2])
    if len(inner) > _MOST_KNOTS or not are_inside:
        raise LeastwiseError(
            f"The knots for {x.expression}, at most {_MOST_KNOTS}, "
            f"must lie strictly between {low:g} and {high:g}."
        )
    return np.array([low, *inner, high])


def _off_the_boundary(inner: list[float], low: float, high: float) -> list[float]:
    """Return the inner knots, moving any that ties have put on the boundary.

    As in R, such a knot moves an eighth of the way to the next knot inward.
    """
    above = min((knot for knot in inner if knot > low), default=high)
    inner = [low + (above - low) / 8 if knot == low else knot for knot in inner]
    below = max((knot for knot in inner if knot < high), default=low)
    return [high - (high - below) / 8 if knot == high else knot for knot in inner]
