"""Separation: rows that some combination of the columns predicts without fail.

Along such a direction the likelihood rises for ever, so that Newton's steps stop shrinking (Albert
and Anderson, 1984). The last step then suggests the direction, and a few passes prove it. It must
move some rows toward their own outcome, and be 0 in every other row. Fitted values near 0 or 1
prove nothing.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.passes import Passes
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.tally import response_of
from leastwise.fitting.family import Family
from leastwise.fitting.links import Link
from leastwise.fitting.reduce import triangle_of
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import LeastwiseError

_MOVING = 1e-3  # a row whose η a step moves this far toward its own outcome is a suspect
_STILL = 1e-5  # a direction is taken to be 0 where it is less than this
_FAINT = 1e-10  # the weight of a suspect, in the regression that clears the other rows


class CompleteSeparationError(LeastwiseError):
    """The error raised when every row is predicted without fail, so that none is left to fit."""


@dataclass(frozen=True)
class Separation:
    # Where the first direction is 0, the second decides, and so on.
    """The directions in which the estimate goes to infinity. It is false if there are none."""

    directions: Sequence[LinearPredictor] = ()

    def __bool__(self) -> bool:
        return bool(self.directions)

    def limits(self, matrix: ModelMatrix) -> Vector:
        """Return for each row the infinity to which its η goes, or 0 if its η stays finite."""
        limits = np.zeros(matrix.size)
        for direction in reversed(self.directions):
            values = direction.of(matrix)
            limits = np.where(np.abs(values) > _STILL, np.copysign(np.inf, values), limits)
        return limits

    def is_open(self, matrix: ModelMatrix) -> Mask:
        """Return whether each row is *open*: not separated, and so still to be fitted."""
        return np.asarray(self.limits(matrix) == 0)

    def extended(
        self, passes: Passes, bounds: Mapping[float, float], step: LinearPredictor
    ) -> "Separation | None":
        """Return this with a further direction that the `step` reveals, or None if there is none.

        `bounds` has the sign of the infinity that η must reach for each bound of the response.
        """

        def is_suspect(matrix: ModelMatrix) -> Mask:
            return _sides(bounds, matrix) * step.of(matrix) > _MOVING

        rough = self._cleared(passes, replace(step, by_level=()), is_suspect, _FAINT)
        if not self._is_separating(passes, bounds, rough):
            return None
        # A direction that is merely small in the other rows can pass that test, if the suspects
        # lie far out. So it is made exactly 0 in those rows, and must then pass again.
        exact = self._cleared(passes, rough, lambda matrix: np.abs(rough.of(matrix)) > _STILL, 0.0)
        if not self._is_separating(passes, bounds, exact):
            return None
        return Separation([*self.directions, exact])

    def _cleared(
        self,
        passes: Passes,
        direction: LinearPredictor,
        is_suspect: Callable[[ModelMatrix], Mask],
        suspect_weight: float,
    ) -> LinearPredictor:
        """Return the direction less its regression on the columns in the rows that are no suspects.

        What is left is 0 in those rows. A small `suspect_weight` keeps it as it was in the others.
        """

        def of_rows(matrix: ModelMatrix) -> Triangle:
            suspects = is_suspect(matrix)
            weights = np.where(self.is_open(matrix), np.where(suspects, suspect_weight, 1.0), 0.0)
            values = np.where(suspects, 0, direction.of(matrix))
            rows = replace(matrix, response=values, offset=None, weights=weights)
            return triangle_of(rows.without_zero_weights())

        triangle, shift = passes.reduce(of_rows, Triangle.merge), direction.shift
        if not triangle.count:
            return direction
        solution = solve(triangle, passes.design.formula.intercept)
        return direction.plus(
            LinearPredictor.of_solution(shift, np.arange(len(shift)), solution), -1
        )

    def _is_separating(
        self, passes: Passes, bounds: Mapping[float, float], direction: LinearPredictor
    ) -> bool:
        """Return whether the direction moves some open rows, and each toward its own outcome."""

        def counted(matrix: ModelMatrix) -> Vector:
            values = np.where(self.is_open(matrix), direction.of(matrix), 0.0)
            is_toward = _sides(bounds, matrix) * values > _STILL
            return np.array([is_toward.sum(), (~is_toward & (np.abs(values) > _STILL)).sum()])

        toward, otherwise = passes.reduce(counted, operator.add)
        return bool(toward and not otherwise)

    def count_in(self, passes: Passes) -> int:
        """Return the number of rows that are separated, from one pass."""
        return int(passes.reduce(lambda x: np.count_nonzero(self.limits(x)), operator.add))


@np.errstate(divide="ignore")
def reachable_bounds(family: Family, link: Link) -> dict[float, float]:
    """Return each bound of the response that only an infinite η reaches, with that η's sign.

    For a logit they are {0: −1, 1: 1}, and for counts with the log link {0: −1}. Without such a
    bound there can be no separation.
    """
    ends = [x for x in (family.lowest, family.highest) if family.is_discrete and math.isfinite(x)]
    linear = {end: link.of_mean(np.array(end)) for end in ends}
    return {end: float(np.sign(value)) for end, value in linear.items() if np.isinf(value)}


def _sides(bounds: Mapping[float, float], matrix: ModelMatrix) -> Vector:
    """Return for each row the sign of the bound on which its response lies, or 0 if on none."""
    y = response_of(matrix)
    return np.select([y == bound for bound in bounds], list(bounds.values()), 0.0)
