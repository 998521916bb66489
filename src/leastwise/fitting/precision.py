"""Columns that are collinear to the precision at which they were stored.

Shares kept as float32, or Celsius and Fahrenheit written with ten digits, miss being collinear
only by their rounding. To tell that from a real difference, shake each stored value by its last
digit and see what that does to the nearly vanishing combination. Powers of one variable move
together when it is shaken, so that they are never mistaken.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_ROWS
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.problem import Encoder, Problem
from leastwise.linalg.basics import column_norms
from leastwise.linalg.solution import Solution, solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector

# A column with fewer digits was measured so, and is taken as exact, as R's tolerance takes it.
_FEWEST_DIGITS, _MOST_DIGITS = 7, 14
CANCELLATION = 1e4  # with less, rounding in the seventh digit cannot be what is left
NEARLY_CONSTANT = 1e6  # the size of such a column, over its spread
_SHAKEN_ROWS = 256  # of each chunk


def with_stored_precision(
    problem: Problem, triangle: Triangle, solution: Solution, lengths: Vector | float = 0.0
) -> tuple[Triangle, Solution]:
    """What rounding left of a column counts as its noise. A near dependency costs a pass.

    The columns had these `lengths` before any effects were absorbed.
    """
    design, encode, shakes = problem.design, problem.encoder, None
    while suspects := _suspects(design, triangle, solution, lengths):
        if shakes is None:
            shakes = problem.source.reduce(
                partial(_shakes, design, encode), _stacked, design.recipe.columns, 4 * CHUNK_ROWS
            )
        # Each direction is a column's remainder after the earlier ones, scaled to length 1.
        moved = column_norms(shakes[:, solution.kept] @ solution.root[:, suspects])
        if not (moved > 1).any():
            break
        first, slack = suspects[(moved > 1).argmax()], triangle.slack.copy()
        slack[solution.kept[first]] += 2 * abs(solution.r[first, first])
        triangle = replace(triangle, slack=slack)
        solution = solve(triangle, design.formula.intercept)
    return triangle, solution


def _suspects(
    design: Design, triangle: Triangle, solution: Solution, lengths: Vector | float
) -> list[int]:
    """Kept columns that nearly cancel with those before, unless all are made of one variable."""
    sizes = np.maximum(column_norms(triangle.shifted_by(0.0)), lengths)[solution.kept]
    parts = np.abs(solution.root) * sizes[:, None]
    if parts.max(initial=0) < CANCELLATION:
        return []
    read = [set[str]()] + [
        set(design.recipe.columns_of(part.variable.expression for part in term.numerics))
        for term in design.terms
        for _ in term.columns
    ]
    suspects = []
    for j in np.flatnonzero(parts.max(axis=0) >= CANCELLATION).tolist():
        involved = solution.kept[parts[:, j] > CANCELLATION / 100]
        is_nearly_constant = np.count_nonzero(involved) == 1 and parts[j, j] > NEARLY_CONSTANT
        if is_nearly_constant or len(set[str]().union(*(read[k] for k in involved))) > 1:
            suspects.append(j)
    return suspects


@np.errstate(all="ignore")
def _shakes(design: Design, encode: Encoder, chunk: Chunk) -> Matrix:
    """Rows whose cross products are those of the changes that rounding could make in [1, X]."""
    rng = np.random.default_rng(0)
    for drawn in (min(2 * _SHAKEN_ROWS, chunk.size), chunk.size):  # all, if few of them are used
        matrix = encode(chunk[np.sort(rng.choice(chunk.size, drawn, replace=False))])
        rows = np.arange(matrix.size)[matrix.counted]
        if len(rows) >= _SHAKEN_ROWS or drawn == chunk.size:
            break
    count = len(rows) * chunk.size / max(drawn, 1)
    rows = np.resize(rng.permutation(rows), _SHAKEN_ROWS if len(rows) else 0)  # few are repeated
    chunk = matrix.chunk[rows]
    shaken = {
        name: x + rng.choice([-0.5, 0.5], len(x)) * _last_digits(x.astype(float))
        for name, x in chunk.columns.items()
        if isinstance(x, np.ndarray) and len(x)
    }
    numeric = [v for v in design.formula.predictors if not design.variables[v].is_factor]
    moved = evaluate(numeric, Chunk({**chunk.columns, **shaken}, chunk.size), design.recipe.learned)
    stored = {label: values[..., rows] for label, values in matrix.variables.items()}
    changed = {v.text: np.atleast_2d(x.numbers()) for v, x in zip(numeric, moved, strict=True)}
    before, after = (ModelMatrix(matrix.terms, chunk, stored | x).dense() for x in ({}, changed))
    # A step, as in floor(x), is no rounding.
    is_small = np.abs(after - before) < 1e-3 * np.abs(before).max(axis=1, keepdims=True, initial=0)
    weights = 1 if matrix.weights is None else matrix.weights[rows]
    changes = np.where(is_small, after - before, 0) * np.sqrt(weights * count / max(len(rows), 1))
    return np.asarray(changes.T)


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def _last_digits(values: Vector) -> Vector:
    """The unit of the last place to which each value was stored, or 0 if the column is exact."""
    leading = np.floor(np.log10(np.abs(np.where(values, values, 1))))
    places = np.arange(_MOST_DIGITS)[:, None]
    scaled = values / 10.0**leading * 10.0**places
    ends_here = np.abs(scaled - np.rint(scaled)) <= 1e-15 * np.abs(scaled)
    digits = np.where(ends_here.any(axis=0), ends_here.argmax(axis=0) + 1, 17)
    own = 10.0 ** (leading - digits + 1)
    # Whole numbers are exact unless they are large amounts: an epoch's first digits never vary.
    is_count = not (values % 1).any() and np.ptp(values) < 10**_FEWEST_DIGITS
    if digits.max() < _FEWEST_DIGITS or is_count:
        return np.zeros(len(values))
    written = np.maximum(10.0 ** (leading - digits.max() + 1), own[values != 0].min())
    singles = values.astype(np.float32)
    if (np.abs(singles - values) <= 0.51 * own).all():  # float32, perhaps since written as text
        # Arithmetic in float32 is rounded at each step, and so is out by a few units.
        return np.asarray(np.maximum(written, 4 * np.spacing(np.abs(singles))))
    return np.asarray(written * (digits.max() <= _MOST_DIGITS))
