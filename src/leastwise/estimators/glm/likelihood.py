"""The likelihood of a generalized linear model, and Newton's step from any point of it.

A *point* is a value of the coefficients. The step from it is the weighted regression of the working
residuals on the columns, as `working.py` explains. The *objective* that the steps reduce is the
deviance, less any penalty of Firth's.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.glm.families import ExponentialFamily
from leastwise.estimators.glm.firth import FirthReweighting, jeffreys_penalty
from leastwise.estimators.glm.passes import Passes, Regression
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.separation import Separation
from leastwise.estimators.glm.tally import ResponseTally, response_of
from leastwise.estimators.glm.working import Working, first_linear
from leastwise.fitting.links import Link
from leastwise.linalg.solution import solve
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError


@dataclass(frozen=True)
class Step:
    """The result of one pass over the rows at a point: its deviance, and the move to the next."""

    point: LinearPredictor
    deviance: float  # infinite at the very start, where the means are only guesses
    objective: float  # the deviance, less any penalty of Firth's
    regression: Regression  # of the working residuals on the columns
    move: LinearPredictor  # from the point to the next
    rank: int  # of the columns that are free to move
    decrement: float  # the fall in the objective that the move promises

    @property
    def next_point(self) -> LinearPredictor:
        return self.point.plus(self.move)


@dataclass(frozen=True)
class _Reweighting:
    """The function that gives some rows their working weights, working residuals and deviance.

    It is sent to wherever the rows are, such as Dask's workers, and so it holds none of them.
    """

    family: ExponentialFamily
    link: Link
    separation: Separation
    is_observed: bool = False
    guessed_from: float | None = None  # the mean response, if the means are to be guessed
    is_panel: bool = False

    def __call__(
        self, matrix: ModelMatrix, rows: slice, linear: Vector
    ) -> tuple[Vector, Vector, float]:
        y, prior = (
            response_of(matrix)[rows],
            None if matrix.weights is None else matrix.weights[rows],
        )
        if matrix.offset is not None:
            linear = linear + matrix.offset[rows]
        at = linear if self.guessed_from is None else self._guessed(y, prior, self.guessed_from)
        if self.separation:
            is_open = self.separation.is_open(matrix[np.arange(matrix.size)[rows]])
            prior = np.where(is_open, 1.0 if prior is None else prior, 0.0)
        working = Working.at(self.family, self.link, y, at, prior, self.is_observed)
        residuals = working.residuals if at is linear else working.residuals + (at - linear)
        return working.weights, residuals, working.deviance(self.family, y, prior)

    def _guessed(self, y: Vector, prior: Vector | None, mean: float) -> Vector:
        """Return η at the first guesses of the means.

        The absorbed effect of a small level follows its rows' guesses closely. So in a panel they
        are drawn halfway to the overall `mean`, which keeps that effect from starting far out.
        """
        if self.is_panel:
            return first_linear(self.link, (y + mean) / 2, mean)
        means = self.family.first_means(y, 1.0 if prior is None else prior)
        return first_linear(self.link, means, mean)


@dataclass(frozen=True)
class Likelihood:
    """The likelihood of some rows, leaving out any that are separated."""

    passes: Passes
    family: ExponentialFamily
    link: Link
    is_firth: bool = False
    separation: Separation = field(default_factory=Separation)
    fixed: Mapping[int, float] = field(default_factory=dict)  # coefficients that may not move

    def first_step(self) -> Step:
        """Return the step from means that are guessed from the responses, which needs no point."""
        passes, mean = self.passes, self.passes.tally.mean
        is_panel = bool(passes.design.formula.absorbed)
        reweighting = _Reweighting(self.family, self.link, self.separation, False, mean, is_panel)
        _, regression = passes.regression(self._null_point, reweighting, None)
        if regression is None:
            raise LeastwiseError(
                f"The {self.link.name} link cannot take the mean of "
                f"{passes.design.formula.response}, which is {mean:g}. Use another link."
            )
        return self._step(self._null_point, math.inf, math.inf, regression, regression)

    def step_from(
        self, point: LinearPredictor, is_observed: bool = False, before: Step | None = None
    ) -> Step | None:
        """Return the step from a point, or None if a mean there is outside the family's range.

        `is_observed` chooses the observed information over the expected. The step `before` says
        which columns are aliased, so that they need not be found again.
        """
        slack = _rounding_slack(before.regression) if before else None
        reweighting = _Reweighting(self.family, self.link, self.separation, is_observed)
        deviance, regression = self.passes.regression(point, reweighting, slack)
        if regression is None:
            return None
        if not self.is_firth:
            return self._step(point, deviance, deviance, regression, regression)
        adjusted = FirthReweighting(reweighting, self.family, self.link, regression.solution)
        _, penalized = self.passes.regression(point, adjusted, slack)
        assert penalized is not None
        objective = deviance - jeffreys_penalty(regression.solution)
        return self._step(point, deviance, objective, regression, penalized)

    def _step(
        self,
        point: LinearPredictor,
        deviance: float,
        objective: float,
        regression: Regression,
        moving: Regression,
    ) -> Step:
        """Return the step that solves `moving`, which differs from `regression` if penalized."""
        triangle, solution, columns = moving.triangle, moving.solution, np.arange(len(point.shift))
        if self.fixed:
            columns = np.array([j for j in columns if not (j and j in self.fixed)])
            has_intercept = self.passes.design.formula.intercept and 0 not in self.fixed
            solution = solve(triangle.select(columns[1:]), has_intercept)
        move = LinearPredictor.of_solution(point.shift, columns, solution)
        decrement = float(np.square(move.in_triangle(triangle)).sum()) + moving.explained_by_effects
        move = replace(move, by_level=moving.effects_given(move.values[1:]))
        return Step(point, deviance, objective, regression, move, len(solution.kept), decrement)

    @property
    def _null_point(self) -> LinearPredictor:
        """Return the point with the held coefficients, the null intercept, and 0 for the rest."""
        shift, fixed = self.passes.shift, self.fixed
        point = LinearPredictor.of_coefficients(
            shift, np.array(list(fixed), np.intp), np.array(list(fixed.values()))
        )
        if self.passes.design.formula.intercept and 0 not in fixed:
            point.values[0] = null_intercept(self.link, self.passes.tally)
        return point


def null_intercept(link: Link, tally: ResponseTally) -> float:
    """Return η at the mean response, less the logarithm of the mean of exp(offset).

    For a Poisson model with the log link and no terms, that is the estimate of the intercept. For
    any other model it is a good start.
    """
    mean = tally.family.inside(np.array(tally.mean))
    with np.errstate(all="ignore"):
        linear = float(np.nan_to_num(link.of_mean(mean), posinf=0, neginf=0))
    return linear - (tally.log_exposure - math.log(tally.weight))


def _rounding_slack(regression: Regression) -> Vector:
    """Return an allowance for rounding that keeps the aliased columns so as the weights change."""
    slack = np.zeros(len(regression.triangle.r))
    aliased = regression.solution.aliased
    slack[aliased] = 4 * regression.triangle.slack[aliased]
    return slack
