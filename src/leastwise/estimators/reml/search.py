"""The search for the variance parameters θ that minimise the deviance.

BFGS comes near a minimum with the analytic gradient. Differences of that gradient then give the
Hessian, which confirms the minimum, refines it by a Newton step, and says how uncertain θ is.

The parameters have no bounds. They are entries of a Cholesky factor, whose sign is immaterial, so a
variance of 0 is an ordinary stationary point.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.estimators.reml.criterion import Criterion
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

_ROUNDS = 8  # BFGS is started again, in new units, at most this many times.
_STEP = 1e-4  # This is the step of the differences, as a share of each parameter's `sizes`.
# The Hessian is of the order of 1 in the search's units. A direction with less curvature than this
# is one that the data does not determine.
_FLAT = 1e-5
_SETTLED = 1e-6  # The search ends once a Newton step would lower the deviance by less than this.


@dataclass(frozen=True)
class Point:
    """The criterion at some parameters, with its gradient."""

    criterion: Criterion
    gradient: Vector
    variances: Vector  # These are any variances over σ² whose uncertainty is wanted.

    @property
    def estimates(self) -> Vector:
        """Return, in one vector, σ², the covariance of β, and the other variances."""
        relative = np.concatenate([[1], self.criterion.bread.ravel(), self.variances])
        return np.asarray(relative * self.criterion.variance)


class Deviance(ABC):
    """The deviance as a function of θ. `counts` says how many groups inform each parameter."""

    counts: Vector
    nobs: int

    @abstractmethod
    def at(self, parameters: Vector) -> Point:
        """Return the criterion and its gradient. It raises `LinAlgError` if V is near singular."""

    @abstractmethod
    def sizes(self, parameters: Vector) -> Vector:
        """Return, for each parameter, a change that would cost about 1 in deviance for a group."""


@dataclass(frozen=True)
class Minimum:
    """The estimate of θ, and its uncertainty.

    Each row of `changes` says how `Point.estimates` move if the variance parameters, σ² among them,
    move by one standard error along one of their uncorrelated axes.
    """

    parameters: Vector
    changes: Matrix
    is_flat: bool  # This says whether the deviance is level in some direction.


def lowest_minimum(deviance: Deviance, starts: Sequence[Vector], likely_cause: str) -> Minimum:
    """Return the best minimum that the `starts` lead to, or an error that ends with `likely_cause`.

    A descent that ends at no minimum is passed over. With very few rows the deviance can fall
    without end as σ goes to 0, which gives no estimate.
    """
    descents = [_descended(deviance, start) for start in starts]
    # The first start is preferred among equals, so that rounding does not choose between them.
    first = descents[0][1]
    descents.sort(key=lambda descent: descent[1] if descent[1] < first - _SETTLED / 2 else first)
    for parameters, _ in descents:
        if minimum := _minimum_near(deviance, parameters):
            return minimum
    raise LeastwiseError(f"The search for the variances did not converge. {likely_cause}")


def _descended(deviance: Deviance, start: Vector) -> tuple[Vector, float]:
    """Return the parameters at which BFGS stops, and the deviance there."""
    from scipy.optimize import minimize

    # In these units the Hessian is near the identity, as BFGS first assumes, and a step of 1 is a
    # moderate one.
    most = deviance.counts.max()
    units = deviance.sizes(start) * np.sqrt(most / deviance.counts)

    def scaled(steps: Vector) -> tuple[float, Vector]:
        try:
            point = deviance.at(start + steps * units)
        except np.linalg.LinAlgError:
            return math.inf, np.zeros(len(steps))
        return point.criterion.deviance / most, point.gradient * units / most

    # Rounding blurs the deviance in proportion to the rows, and no line search can see past that.
    tolerance = math.sqrt(max(1e-10, 1e-13 * deviance.nobs) / most)
    with np.errstate(all="ignore"):
        found = minimize(scaled, 0 * start, jac=True, method="BFGS", options={"gtol": tolerance})
    return start + found.x * units, float(found.fun * most)


def _minimum_near(deviance: Deviance, parameters: Vector) -> Minimum | None:
    """Return the minimum near `parameters`, or None if the Hessian confirms none."""
    for _ in range(_ROUNDS):
        try:
            around = _Surroundings(deviance, parameters)
        except np.linalg.LinAlgError:
            break
        curvatures, axes = np.linalg.eigh(around.hessian)
        is_curved = curvatures > _FLAT
        # Times their transpose, these give the inverse Hessian, and so Newton's step.
        roots = axes[:, is_curved] / np.sqrt(curvatures[is_curved])
        slopes = around.gradient @ roots
        parameters = parameters - around.units * (roots @ slopes)
        if curvatures[0] < -10 * _FLAT:  # This is a saddle, which BFGS must be pushed off.
            parameters = parameters + 0.3 * deviance.sizes(parameters) * axes[:, 0]
        elif slopes @ slopes / 2 < _SETTLED:
            # The covariance of θ is twice the inverse Hessian. Given θ, the variance of log σ² is
            # 2 / df, and every estimate is in proportion to σ².
            by_scale = around.estimates * math.sqrt(2 / around.df)
            changes = np.vstack([by_scale, math.sqrt(2) * roots.T @ around.jacobian])
            return Minimum(parameters, changes, not is_curved.all())
        parameters, _ = _descended(deviance, parameters)
    return None


class _Surroundings:
    """The derivatives at some parameters, by central differences, for steps of the `units`."""

    def __init__(self, deviance: Deviance, parameters: Vector) -> None:
        sizes = deviance.sizes(parameters)
        self.units = sizes / np.sqrt(deviance.counts)
        steps = np.diag(_STEP * sizes)
        points = [deviance.at(parameters + step) for step in [*steps, *-steps]]
        gradients = np.array([point.gradient for point in points]) * self.units
        estimates = np.array([point.estimates for point in points])
        lengths = 2 * _STEP * np.sqrt(deviance.counts)[:, None]
        hessian = np.subtract(*np.split(gradients, 2)) / lengths
        self.hessian = (hessian + hessian.T) / 2
        self.jacobian = np.subtract(*np.split(estimates, 2)) / lengths
        self.gradient = gradients.mean(axis=0)
        self.estimates = estimates.mean(axis=0)
        self.df = points[0].criterion.df
