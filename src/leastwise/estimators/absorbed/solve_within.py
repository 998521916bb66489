"""From a panel's sums to its fit, by the theorem of Frisch, Waugh and Lovell."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.source import merge_each
from leastwise.data.sources.threads import in_threads
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import within
from leastwise.estimators.absorbed.effects import AbsorbedEffects, added_ranks
from leastwise.estimators.absorbed.level_sums import LevelSums, crosstabs, pairs_of
from leastwise.estimators.absorbed.panel import Panel
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.precision import with_stored_precision
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import MOST_INFLATION, triangle_of
from leastwise.fitting.solve import noting, require_moderate
from leastwise.linalg.basics import invert_upper
from leastwise.linalg.crosstab import Crosstab
from leastwise.linalg.fixed_effect_solver import FixedEffectSolver
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, warn

_SLACK = 1e-11  # of a column: if the effects leave less of it, they explain it
_LEVERAGE_CELLS = 20_000_000


def absorbed_solve(problem: Problem, is_quiet: bool = False) -> Linearization:
    """Least squares with the effects absorbed. If it `is_quiet`, it warns of nothing.

    The triangle is of the columns less what the effects explain of them, but with their own means.
    """
    design, source, panel = problem.design, problem.source, Panel(problem)
    if panel.singletons > 4 * panel.count and not is_quiet:
        warn(
            f"Only {panel.count:,} of the {panel.count + panel.singletons:,} rows are fitted. The "
            f"others are alone in a level of {panel.levels[0].label} or another effect. A control "
            "goes before the |."
        )
    sizes, shift, count = [x.count for x in panel.levels], panel.shift, panel.count
    if sum(sizes) * len(shift) > limits.ABSORBED_CELLS:
        raise LeastwiseError(
            f"{sum(sizes):,} absorbed levels and {design.width:,} columns are too many: their "
            f"product is limited to {limits.ABSORBED_CELLS:,}. Move a large factor after the |."
        )
    note = noting(design, source)

    def summed(matrix: ModelMatrix) -> list[Any]:
        return [note(matrix), LevelSums.of(matrix, shift, sizes), *crosstabs(matrix, sizes, count)]

    observations, sums, *tables = panel.reduce(summed, merge_each)
    lengths = np.sqrt(sums.products.diagonal())
    require_moderate(lengths + np.abs(shift) * lengths[0], design)
    tables = list(in_threads(Crosstab.total, tables))
    weights = [each[0].copy() for each in sums.by_level]
    solver = FixedEffectSolver(weights, dict(zip(pairs_of(len(sizes)), tables, strict=True)))
    with ThreadPoolExecutor(1) as pool:
        if not solver.is_factored:  # so there are many levels, whose sets can be found meanwhile
            pool.submit(lambda: solver.sets)
        parts, left_over = _explained(solver, sums)
    triangle = _from_products(left_over, sums, shift, count) or _from_rows(panel, solver, parts)
    triangle = replace(
        triangle, slack=triangle.slack + _SLACK * lengths * (np.arange(len(shift)) > 0)
    )
    total = float(sums.products[-1, -1] - sums.products[0, -1] * sums.means[-1])
    solution = solve(triangle, intercept=True)
    triangle, solution = with_stored_precision(problem, triangle, solution, lengths)
    effects = _effects(panel, solver, parts, solution, total)
    return Linearization(design, observations, triangle, solution, effects)


def _explained(solver: FixedEffectSolver, sums: LevelSums) -> tuple[list[Matrix], Matrix]:
    """The effects' part in each column, about its mean, and the cross products of the rest."""
    products = sums.products[1:, 1:]
    parts, explained = solver.solve([x[1:].T for x in sums.by_level], products.diagonal())
    parts[0] -= sums.means
    return parts, products - explained


def _from_products(
    left_over: Matrix, sums: LevelSums, shift: Vector, count: int
) -> Triangle | None:
    """Unless so much has cancelled that few digits are left, as `safe_factor` judges it."""
    lengths = np.sqrt(sums.products.diagonal())
    try:
        centred = np.linalg.cholesky(left_over).T
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        if not np.square(lengths[1:, None] * invert_upper(centred)).sum() <= MOST_INFLATION:
            return None
    r = np.zeros_like(sums.products)
    r[0], r[1:, 1:] = sums.products[0] / lengths[0], centred
    return Triangle(r, shift, count, np.zeros(len(shift)))


def _from_rows(panel: Panel, solver: FixedEffectSolver, parts: Sequence[Matrix]) -> Triangle:
    """Two more passes: one absorbs what rounding left of the effects, and one reduces the rows."""
    sizes, shift = [x.count for x in panel.levels], panel.shift
    again = panel.reduce(lambda x: LevelSums.of(within(x, parts), shift, sizes), LevelSums.merge)
    for part, correction in zip(parts, _explained(solver, again)[0], strict=True):
        part += correction
    return panel.reduce(lambda matrix: triangle_of(within(matrix, parts)), Triangle.merge)


def _effects(
    panel: Panel,
    solver: FixedEffectSolver,
    parts: list[Matrix],
    solution: Solution,
    total_squares: float,
) -> AbsorbedEffects:
    sizes = [x.count for x in panel.levels]
    added = added_ranks(sizes, solver.sets, range(len(sizes)))
    is_exact = np.count_nonzero(added) <= 2
    y_less_xb = np.append(-solution.padded(solution.shifted_coefficients)[1:], 1)
    aliased = [part[:, :-1] @ solution.null_vectors[1:] for part in parts]
    is_cheap = solver.is_factored and 0 < sizes[0] * sum(sizes[1:]) <= _LEVERAGE_CELLS
    return AbsorbedEffects(
        panel.levels,
        panel.design.recipe.learned,
        values=[part @ y_less_xb for part in parts],
        sets=solver.sets,
        null=[np.column_stack(x) for x in zip(solver.null_vector(), aliased, strict=True)],
        rank=sum(added) if is_exact else solver.rank or sum(added),
        is_rank_exact=bool(is_exact or solver.rank),
        singletons=panel.singletons,
        response_squares=total_squares,
        parts=parts,
        first_weights=solver.weights[0],
        coordinates=solver.coordinates() if is_cheap else None,
    )
