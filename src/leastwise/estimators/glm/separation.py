"""Separation: rows that some combination of the columns predicts without fail.

Along such a direction the likelihood rises for ever, so that Newton's steps stop shrinking (Albert
and Anderson, 1984). The last step then suggests the direction, and two passes prove it: it must be
0 in every other row. Fitted values near 0 or 1 prove nothing.
"""

import math
import operator
from collections.abc import Mapping, Sequence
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

_MOVING = 1e-3  # a row whose η a step moves this far toward its own outcome is a suspect
_STILL = 1e-5  # a direction is taken to be 0 where it is less than this
_FAINT = 1e-10  # the weight of a suspect, in the regression that clears the other rows


@dataclass(frozen=True)
class Separation:
    # Where the first direction is 0, the second decides, and so on.
    directions: Sequence[LinearPredictor] = ()

    def __bool__(self) -> bool:
        return bool(self.directions)

    def limits(self, matrix: ModelMatrix) -> Vector:
        """For each row, the infinity to which its η goes, or 0 if it stays finite."""
        limits = np.zeros(matrix.size)
        for direction in reversed(self.directions):
            values = direction.of(matrix)
            limits = np.where(np.abs(values) > _STILL, np.copysign(np.inf, values), limits)
        return limits

    def is_open(self, matrix: ModelMatrix) -> Mask:
        """Whether each row is still to be fitted."""
        return np.asarray(self.limits(matrix) == 0)

    def extended(
        self, passes: Passes, bounds: Mapping[float, float], step: LinearPredictor
    ) -> "Separation | None":
        """This with a further direction that the `step` reveals, or None if it reveals none.

        `bounds` has the sign of the infinity that η must reach for each bound of the response.
        """
        direction = replace(step, by_level=())

        def cleared(matrix: ModelMatrix) -> Triangle:
            """Regress the step on the columns, where only the rows that are no suspects count."""
            is_suspect = _sides(bounds, matrix) * step.of(matrix) > _MOVING
            weights = np.where(is_suspect, _FAINT, 1.0) * self.is_open(matrix)
            values = np.where(is_suspect, 0, direction.of(matrix))
            return triangle_of(replace(matrix, response=values, offset=None, weights=weights))

        solution = solve(passes.reduce(cleared, Triangle.merge), passes.design.formula.intercept)
        rest = LinearPredictor.of_solution(step.shift, np.arange(len(step.shift)), solution)
        direction = direction.plus(rest, -1)

        def counted(matrix: ModelMatrix) -> Vector:
            """Count the rows that the direction moves toward their own outcome, and otherwise."""
            values = direction.of(matrix) * self.is_open(matrix)
            is_toward = _sides(bounds, matrix) * values > _STILL
            return np.array([is_toward.sum(), (~is_toward & (np.abs(values) > _STILL)).sum()])

        toward, otherwise = passes.reduce(counted, operator.add)
        return Separation([*self.directions, direction]) if toward and not otherwise else None

    def count_in(self, passes: Passes) -> int:
        """How many of the rows it separates."""
        return int(passes.reduce(lambda x: np.count_nonzero(self.limits(x)), operator.add))


@np.errstate(divide="ignore")
def reachable_bounds(family: Family, link: Link) -> dict[float, float]:
    """The bounds of the response that only an infinite η reaches, each with the sign of that."""
    ends = [x for x in (family.lowest, family.highest) if family.is_discrete and math.isfinite(x)]
    linear = {end: link.of_mean(np.array(end)) for end in ends}
    return {end: float(np.sign(value)) for end, value in linear.items() if np.isinf(value)}


def _sides(bounds: Mapping[float, float], matrix: ModelMatrix) -> Vector:
    """For each row, −1 or 1 if its response lies on a bound that way, and else 0."""
    y = response_of(matrix)
    return sum((sign * (y == bound) for bound, sign in bounds.items()), np.zeros(matrix.size))
