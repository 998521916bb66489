"""Confidence intervals from the profile likelihood, as R's `confint` gives them for a `glm`.

A limit is the value of one coefficient at which the deviance, minimised over all the others, has
risen by z² times the dispersion. Unlike a Wald interval, this follows a skewed likelihood.

The *reach* of a value is the square root of its rise, as a share of that at a limit. It is 0 at the
estimate and 1 at a limit, and nearly linear between them, so its crossing is quick to find.
"""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.arrays import Vector
from leastwise.support.distributions import t_multiplier
from leastwise.support.errors import LeastwiseError, require_probability

_NEAR = 2e-3  # a Wald limit that is right to this share needs only to be rescaled
_MOST_DOUBLINGS = 30
_MOST_FAILURES = 5  # of the refits on the way to one limit. Each takes many passes.


def profile_limits(data: FittedData[Fit], level: float) -> dict[str, Vector]:
    """Return `conf_low` and `conf_high` for each coefficient.

    A limit is infinite if the deviance never rises so far, and NaN if a fit on the way fails.
    """
    require_probability("level", level)
    fit = data.fit
    if data.source is None:
        raise LeastwiseError(
            "A profile interval needs the rows of the data, and a saved model has none. "
            'Give method="wald", or fit it again with update(data=...).'
        )
    restricted = fit.restricted_deviance(data.verified_source())
    goal = float(t_multiplier(level, math.inf)) * fit.scale
    errors = fit.by_coefficient(fit.default_covariance().std_errors(fit.estimated.coordinates))
    columns = range(fit.design.width + 1)[fit.design.in_model]
    limits = np.full((2, len(columns)), np.nan)
    for place, (column, estimate) in enumerate(zip(columns, fit.coefficients, strict=True)):

        @functools.cache
        def reach(value: float, column: int = column) -> float:
            """Return the root of the rise in the deviance, as a share of that at a limit."""
            return math.sqrt(max(restricted({column: value})[0] - fit.deviance, 0)) / goal

        for side, sign in enumerate((-1, 1)):
            with contextlib.suppress(LeastwiseError):
                if column in fit.infinite_columns:
                    limits[side, place] = _limit_under_separation(reach, estimate, sign)
                elif errors[place] > 0:
                    margin = sign * errors[place] * goal / fit.scale
                    limits[side, place] = _limit(reach, estimate, margin)
    return {"conf_low": limits[0], "conf_high": limits[1]}


def _limit(reach: Callable[[float], float], estimate: float, margin: float) -> float:
    """Return the profile limit that lies on the same side as the Wald limit `estimate + margin`."""
    with contextlib.suppress(LeastwiseError):
        at_wald = reach(estimate + margin)
        if abs(at_wald - 1) < _NEAR:  # as in large data, where each refit is costly
            return estimate + margin / at_wald
    return _crossing(reach, estimate, margin)


def _limit_under_separation(reach: Callable[[float], float], estimate: float, sign: int) -> float:
    """Return the lower (`sign` −1) or the upper (`sign` 1) limit of an estimate that is not finite.

    Only the limit on the side away from the estimate can be finite. The search for it first goes
    toward the estimate, until it finds a value inside the interval.
    """
    if not estimate * sign < 0:
        return sign * math.inf
    for doublings in range(_MOST_DOUBLINGS):
        inside = -sign * (2.0**doublings - 1)
        if reach(inside) < 1:
            return _crossing(reach, inside, float(sign))
    return math.nan


def _crossing(reach: Callable[[float], float], inside: float, step: float) -> float:
    """Return where `reach` passes 1, going from a value `inside` the interval by growing steps.

    Under a link that can leave the family's range, a step may overshoot to where no fit exists.
    The limit may still lie before that, so from then on the steps shrink instead.
    """
    from scipy.optimize import brentq

    failures = 0
    for _ in range(_MOST_DOUBLINGS):
        beyond = inside + step
        try:
            is_outside = reach(beyond) >= 1
        except LeastwiseError:
            if failures == _MOST_FAILURES:
                raise
            failures, step = failures + 1, step / 2
            continue
        if is_outside:
            return float(brentq(lambda x: reach(x) - 1, inside, beyond, xtol=1e-7 * abs(step)))
        inside, step = beyond, step / 2 if failures else 2 * step
    return math.nan if failures else math.copysign(math.inf, step)
