"""The passes of a fit with absorbed effects, which first drops the levels that say nothing."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.sources.source import Merge, T, add_each, merge_each
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import codes_in
from leastwise.estimators.absorbed.panel import Panel
from leastwise.estimators.absorbed.solve_within import WithinRegression, panel_sums
from leastwise.estimators.glm.families import ExponentialFamily
from leastwise.estimators.glm.passes import Passes, Regression, Reweighting, working_matrix
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.separation import reachable_bounds
from leastwise.estimators.glm.tally import response_of
from leastwise.fitting.links import Link
from leastwise.fitting.precision import with_stored_precision
from leastwise.fitting.problem import Problem
from leastwise.support.arrays import Mask, Matrix, Vector
from leastwise.support.errors import NoRowsError


class PanelPasses(Passes):
    """The passes over rows with absorbed effects, leaving out the levels that are settled.

    A level is *settled* if its responses all lie on one bound, such as all 0 or all 1. An infinite
    effect fits them exactly, so they say nothing of the coefficients.
    """

    def __init__(self, problem: Problem, family: ExponentialFamily, link: Link) -> None:
        self.problem, self.design, self._family = problem, problem.design, family
        self._bounds = list(reachable_bounds(family, link))
        self.panel = Panel(problem)
        self.shift = self.panel.shift[:-1]
        self.without_settled_levels(None)

    @property
    def is_held(self) -> bool:
        return self.panel.is_held

    def reduce(self, task: Callable[[ModelMatrix], T], merge: Merge[T]) -> T:
        return self.panel.reduce(task, merge)

    def regression(
        self, point: LinearPredictor, reweighting: Reweighting, slack: Vector | None
    ) -> tuple[float, Regression | None]:
        """Return what `Passes.regression` does, absorbing the effects at the working weights."""
        shift, working = np.append(self.shift, 0), partial(working_matrix, point, reweighting)
        summed = partial(panel_sums, shift, self.panel.sizes, self.panel.count)

        def of_rows(matrix: ModelMatrix) -> tuple[float, list[Any]]:
            deviance, rows = working(matrix)
            return deviance, summed(rows)

        deviance, sums = self.reduce(of_rows, lambda a, b: (a[0] + b[0], merge_each(a[1], b[1])))
        if not math.isfinite(deviance):
            return deviance, None
        within = WithinRegression.of(self.panel, shift, sums, lambda matrix: working(matrix)[1])
        triangle, solution = self._solved_with(
            0 * shift if slack is None else slack, within.triangle
        )
        if slack is None:
            triangle, solution = with_stored_precision(
                self.problem, triangle, solution, within.lengths
            )
        return deviance, Regression(triangle, solution, within)

    def without_settled_levels(self, is_open: Callable[[ModelMatrix], Mask] | None) -> None:
        """Drop the levels that are settled or have one row, and tally the rows that are left.

        Dropping the levels of one effect may settle some of another's, so this repeats until none
        go. If `is_open` is given, only the rows that it marks can keep a level from being settled.
        """
        panel = self.panel
        while self._bounds:
            counts = self.reduce(partial(_counts, self._bounds, is_open, panel.sizes), add_each)
            alive = [(each[0] > 1) & each[1:].all(axis=0) for each in counts]
            panel.count = int(counts[0][0].sum())
            if all(each.all() for each in alive):
                break
            if not all(each.any() for each in alive):
                raise NoRowsError(
                    f"No rows are left to fit: {self.design.formula.response} never varies within "
                    "a level of the absorbed effects, which therefore explain it wholly."
                )
            panel.keep_levels(alive)
        self.observations, self.tally = self.reduce(self._noting(self._family), merge_each)
        panel.require_room()


def _counts(
    bounds: Sequence[float],
    is_open: Callable[[ModelMatrix], Mask] | None,
    sizes: Sequence[int],
    matrix: ModelMatrix,
) -> list[Matrix]:
    """Return a table of counts for each effect, with a column for each level.

    Its first row counts all the level's rows. Each further row belongs to a bound, and counts the
    open rows whose response is not on that bound.
    """
    off_bounds = [response_of(matrix) != bound for bound in bounds]
    if is_open:
        off_bounds = [is_open(matrix) & each for each in off_bounds]
    return [
        np.array([np.bincount(codes, rows, size) for rows in (None, *off_bounds)], float)
        for codes, size in zip(codes_in(matrix), sizes, strict=True)
    ]
