"""Least squares with absorbed effects, by the theorem of Frisch, Waugh and Lovell.

The slopes are those of the regression of y on X after both have been regressed on the effects'
dummies. One pass gathers the cross products, the sums by level and the cross-tabulations of the
effects, and those usually suffice. The rows are read again if too many digits have cancelled.

Throughout, `parts` holds the coefficients of those first regressions. It has a table for each
effect, with a row for every level and a column for each column of `[X, y]`.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.sources.source import merge_each
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import within
from leastwise.estimators.absorbed.effects import AbsorbedEffects, added_ranks
from leastwise.estimators.absorbed.level_sums import LevelSums, crosstabs, pairs_of
from leastwise.estimators.absorbed.panel import Panel
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.precision import with_stored_precision
from leastwise.fitting.problem import Problem, RowTransform
from leastwise.fitting.reduce import MOST_INFLATION, triangle_of
from leastwise.fitting.solve import observation_recorder, require_moderate
from leastwise.linalg.basics import invert_upper
from leastwise.linalg.crosstab import Crosstab
from leastwise.linalg.fixed_effect_solver import FixedEffectSolver
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import warn
from leastwise.support.threads import in_threads

# A column is aliased with the effects if they leave less than this share of its length.
_SLACK = 1e-11
# Exact leverage needs a table of the largest effect's levels by all the other levels. It is made
# only if it has no more than this many cells.
_LEVERAGE_CELLS = 20_000_000


def absorbed_solve(problem: Problem, is_quiet: bool = False) -> Linearization:
    """Solve least squares with the formula's effects absorbed.

    The result's triangle is the R factor of `[1, X, y]` after what the effects explain has been
    subtracted and the overall means have been added back. `is_quiet` turns off the warning that
    most rows are singletons.
    """
    design, source = problem.design, problem.source
    panel = Panel(problem)
    if panel.singletons > 4 * panel.count and not is_quiet:
        warn(
            f"Only {panel.count:,} of the {panel.count + panel.singletons:,} rows are fitted. The "
            f"others are alone in a level of {panel.levels[0].label} or another effect. A control "
            "goes before the |."
        )
    panel.require_room()
    observations_of = observation_recorder(design, source, problem.keeps_sample)
    sums_of = partial(panel_sums, panel.shift, panel.sizes, panel.count)
    observations, *sums = panel.reduce(lambda x: [observations_of(x), *sums_of(x)], merge_each)
    found = WithinRegression.of(panel, panel.shift, sums)
    triangle, solution = with_stored_precision(
        problem, found.triangle, solve(found.triangle, intercept=True), found.lengths
    )
    return Linearization(design, observations, triangle, solution, found.effects(solution))


def panel_sums(shift: Vector, sizes: Sequence[int], count: int, matrix: ModelMatrix) -> list[Any]:
    """Return a chunk's `LevelSums`, followed by its cross-tabulation of each pair of effects."""
    return [LevelSums.of(matrix, shift, sizes), *crosstabs(matrix, sizes, count)]


@dataclass(frozen=True)
class WithinRegression:
    """The regressions of `[X, y]` on the effects, and the triangle of what those leave."""

    panel: Panel
    solver: FixedEffectSolver
    parts: list[Matrix]
    triangle: Triangle
    lengths: Vector  # of the shifted columns, before the effects were absorbed
    total_squares: float  # of the response about its mean, also before that

    @classmethod
    def of(
        cls,
        panel: Panel,
        shift: Vector,
        summed: Sequence[Any],
        transform: RowTransform = lambda matrix: matrix,
    ) -> "WithinRegression":
        """Solve from the total `panel_sums` of the rows, which were changed by any `transform`."""
        sums, *tables = summed
        lengths = np.sqrt(sums.products.diagonal())
        require_moderate(lengths + np.abs(shift) * lengths[0], panel.design)
        pairs = pairs_of(len(panel.levels))
        totals = dict(zip(pairs, in_threads(Crosstab.total, tables), strict=True))
        solver = FixedEffectSolver([each[0].copy() for each in sums.by_level], totals)
        with ThreadPoolExecutor(1) as pool:
            if not solver.is_factored:
                # The solver must iterate, and another thread can find the connected sets meanwhile.
                pool.submit(lambda: solver.sets)
            parts, left_over = _explained(solver, sums)
        triangle = _from_products(left_over, sums, shift, panel.count)
        triangle = triangle or _from_rows(panel, shift, transform, solver, parts)
        is_not_constant = np.arange(len(shift)) > 0
        triangle = replace(triangle, slack=triangle.slack + _SLACK * lengths * is_not_constant)
        total_squares = float(sums.products[-1, -1] - sums.products[0, -1] * sums.means[-1])
        return cls(panel, solver, parts, triangle, lengths, total_squares)

    def effects_given(self, slopes: Vector) -> list[Vector]:
        """Return the best effects for these slopes. They are linear in y, so those of y − Xb."""
        return [part @ np.append(-slopes, 1) for part in self.parts]

    def effects(self, solution: Solution) -> AbsorbedEffects:
        """Return the estimated effects, with their rank and what predictions and leverage need."""
        panel, solver, sizes = self.panel, self.solver, self.panel.sizes
        added = added_ranks(sizes, solver.sets, range(len(sizes)))
        # Connected sets give the exact rank of two effects. For more they give an upper bound,
        # which serves unless the solver has found the rank by factoring.
        is_exact = np.count_nonzero(added) <= 2
        rank = sum(added)
        if not is_exact and solver.rank:
            rank = solver.rank
        aliased_parts = [part[:, :-1] @ solution.null_vectors[1:] for part in self.parts]
        is_leverage_cheap = solver.is_factored and 0 < sizes[0] * sum(sizes[1:]) <= _LEVERAGE_CELLS
        return AbsorbedEffects(
            panel.levels,
            panel.design.recipe.learned,
            values=self.effects_given(solution.padded(solution.shifted_coefficients)[1:]),
            sets=solver.sets,
            null=list(map(np.column_stack, zip(solver.null_vector(), aliased_parts, strict=True))),
            rank=rank,
            is_rank_exact=bool(is_exact or solver.rank),
            singletons=panel.singletons,
            unvarying=panel.all_rows - panel.singletons - panel.count,
            response_squares=self.total_squares,
            parts=self.parts,
            first_weights=solver.weights[0],
            coordinates=solver.coordinates() if is_leverage_cheap else None,
        )


def _explained(solver: FixedEffectSolver, sums: LevelSums) -> tuple[list[Matrix], Matrix]:
    """Regress `[X, y]` on the effects, and return the `parts` and the residuals' cross products.

    The parts are measured from each column's overall mean, which is left to the intercept.
    """
    products = sums.products[1:, 1:]
    parts, explained = solver.solve([x[1:].T for x in sums.by_level], products.diagonal())
    parts[0] -= sums.means
    return parts, products - explained


def _from_products(
    left_over: Matrix, sums: LevelSums, shift: Vector, count: int
) -> Triangle | None:
    """Return the triangle as a Cholesky factor, or None if that would keep too few digits.

    `left_over` holds the cross products of what the effects leave of `[X, y]`. The test is on the
    sum of the variance inflation factors, with each column's length taken before the effects were
    absorbed.
    """
    lengths = np.sqrt(sums.products.diagonal())
    try:
        centred = np.linalg.cholesky(left_over).T
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        inflation = np.square(lengths[1:, None] * invert_upper(centred)).sum()
        if not inflation <= MOST_INFLATION:  # written so that NaN fails too
            return None
    r = np.zeros_like(sums.products)
    r[0] = sums.products[0] / lengths[0]
    r[1:, 1:] = centred
    return Triangle(r, shift, count, np.zeros(len(shift)))


def _from_rows(
    panel: Panel,
    shift: Vector,
    transform: RowTransform,
    solver: FixedEffectSolver,
    parts: Sequence[Matrix],
) -> Triangle:
    """Return the triangle from the demeaned rows themselves, in two more passes.

    The first pass finds what rounding left of the effects, and corrects the `parts` in place. The
    second reduces the rows to their R factor.
    """
    sizes = panel.sizes

    def demeaned(matrix: ModelMatrix) -> ModelMatrix:
        return within(transform(matrix), parts)

    again = panel.reduce(lambda x: LevelSums.of(demeaned(x), shift, sizes), LevelSums.merge)
    corrections, _ = _explained(solver, again)
    for part, correction in zip(parts, corrections, strict=True):
        part += correction
    return panel.reduce(lambda matrix: triangle_of(demeaned(matrix)), Triangle.merge)
