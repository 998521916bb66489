"""Detecting columns that are collinear up to the precision at which they were stored.

Shares kept as float32, or Celsius and Fahrenheit written with ten digits, miss being collinear only
by their rounding. To tell that from a real difference, each stored value is perturbed by half a
unit in its last digit. If that changes the nearly vanishing combination of columns by more than its
own length, the combination is rounding, and its last column is aliased. Powers of one variable are
perturbed together, and so are never aliased by mistake.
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

# A column with fewer significant digits than this was measured that coarsely. It is taken as exact,
# as it is under R's tolerance.
_FEWEST_DIGITS = 7
# A column with more digits than this has full precision, which `Triangle.noise` already allows for.
_MOST_DIGITS = 14
# A combination is examined only if one of its terms is this many times longer than the whole. With
# less cancellation, rounding in the seventh digit cannot explain what is left.
CANCELLATION = 1e4
NEARLY_CONSTANT = 1e6  # A column is nearly constant if its size is this many times its spread.
_PERTURBED_ROWS = 256  # This many rows of each chunk are perturbed.


def with_stored_precision(
    problem: Problem, triangle: Triangle, solution: Solution, lengths: Vector | float = 0.0
) -> tuple[Triangle, Solution]:
    """Return the triangle and its solution, with any column that is only rounding made aliased.

    Such a column's slack is raised above the length of its residual, and the triangle is solved
    again. This costs a pass over the rows, but only if some columns are nearly dependent.

    If effects have been absorbed, `lengths` are the lengths that the columns had before that.
    """
    design = problem.design
    perturbations = None
    while suspects := _suspects(design, triangle, solution, lengths):
        if perturbations is None:
            task = partial(_perturbations, design, problem.encoder)
            perturbations = problem.source.reduce(
                task, _stacked, design.recipe.columns, 4 * CHUNK_ROWS
            )
        # Column j of `root` makes column j's residual on the earlier columns, scaled to length 1.
        moved = column_norms(perturbations[:, solution.kept] @ solution.root[:, suspects])
        if not (moved > 1).any():
            break
        first = suspects[(moved > 1).argmax()]
        slack = triangle.slack.copy()
        slack[solution.kept[first]] += 2 * abs(solution.r[first, first])
        triangle = replace(triangle, slack=slack)
        solution = solve(triangle, design.formula.intercept)
    return triangle, solution


def _suspects(
    design: Design, triangle: Triangle, solution: Solution, lengths: Vector | float
) -> list[int]:
    """Return the places, among the kept columns, of those that nearly cancel with earlier ones.

    A cancellation within one data column, as among the powers of x, does not count unless the
    column is nearly constant.
    """
    sizes = np.maximum(column_norms(triangle.shifted_by(0.0)), lengths)[solution.kept]
    # parts[i, j] is the length of column i's term in the residual of column j, relative to the
    # length of that residual.
    parts = np.abs(solution.root) * sizes[:, None]
    if parts.max(initial=0) < CANCELLATION:
        return []
    # For each column of [1, X], this lists the data columns behind its numeric variables.
    data_columns: list[list[str]] = [[]]
    for term in design.terms:
        names = design.recipe.columns_of(part.variable.expression for part in term.numerics)
        data_columns.extend(names for _ in term.columns)
    suspects = []
    for j in np.flatnonzero(parts.max(axis=0) >= CANCELLATION).tolist():
        involved = solution.kept[parts[:, j] > CANCELLATION / 100]
        is_nearly_constant = np.count_nonzero(involved) == 1 and parts[j, j] > NEARLY_CONSTANT
        involved_names = {name for k in involved for name in data_columns[k]}
        if is_nearly_constant or len(involved_names) > 1:
            suspects.append(j)
    return suspects


@np.errstate(all="ignore")
def _perturbations(design: Design, encode: Encoder, chunk: Chunk) -> Matrix:
    """Return a sample of the changes that rounding of the data could make in the rows of [1, X].

    The rows are weighted and scaled up, so that their cross products estimate the whole chunk's.
    """
    rng = np.random.default_rng(0)
    # If the fit uses too few rows of a small draw, the whole chunk is drawn.
    for drawn in (min(2 * _PERTURBED_ROWS, chunk.size), chunk.size):
        matrix = encode(chunk[np.sort(rng.choice(chunk.size, drawn, replace=False))])
        rows = np.arange(matrix.size)[matrix.counted]
        if len(rows) >= _PERTURBED_ROWS or drawn == chunk.size:
            break
    count = len(rows) * chunk.size / max(drawn, 1)  # This estimates the rows used in the chunk.
    # If there are too few rows, `resize` repeats them.
    rows = np.resize(rng.permutation(rows), _PERTURBED_ROWS if len(rows) else 0)
    chunk = matrix.chunk[rows]
    perturbed = {
        name: x + rng.choice([-0.5, 0.5], len(x)) * _last_digits(x.astype(float))
        for name, x in chunk.columns.items()
        if isinstance(x, np.ndarray) and len(x)
    }
    numeric = [v for v in design.formula.predictors if not design.variables[v].is_factor]
    perturbed_chunk = Chunk({**chunk.columns, **perturbed}, chunk.size)
    moved = evaluate(numeric, perturbed_chunk, design.recipe.learned)
    stored = {label: values[..., rows] for label, values in matrix.variables.items()}
    changed = {v.text: np.atleast_2d(x.numbers()) for v, x in zip(numeric, moved, strict=True)}
    before = ModelMatrix(matrix.terms, chunk, stored).dense()
    after = ModelMatrix(matrix.terms, chunk, stored | changed).dense()
    # A large change is a jump, as in floor(x), and does not count as rounding.
    is_small = np.abs(after - before) < 1e-3 * np.abs(before).max(axis=1, keepdims=True, initial=0)
    weights = 1 if matrix.weights is None else matrix.weights[rows]
    changes = np.where(is_small, after - before, 0) * np.sqrt(weights * count / max(len(rows), 1))
    return np.asarray(changes.T)


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    """Return a short matrix with the same cross products as the rows of both matrices together."""
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def _last_digits(values: Vector) -> Vector:
    """Return the unit of the last stored digit of each value, or 0 for an exact column."""
    leading = np.floor(np.log10(np.abs(np.where(values, values, 1))))
    places = np.arange(_MOST_DIGITS)[:, None]
    scaled = values / 10.0**leading * 10.0**places
    ends_here = np.abs(scaled - np.rint(scaled)) <= 1e-15 * np.abs(scaled)
    # Each value has the fewest significant digits that reproduce it, or else all 17 of a float64.
    digits = np.where(ends_here.any(axis=0), ends_here.argmax(axis=0) + 1, 17)
    own_unit = 10.0 ** (leading - digits + 1)
    # Whole numbers are exact unless they are large amounts. That is judged by their range and not
    # their size, since timestamps are large and yet exact.
    is_count = not (values % 1).any() and np.ptp(values) < 10**_FEWEST_DIGITS
    if digits.max() < _FEWEST_DIGITS or is_count:
        return np.zeros(len(values))
    # The column was written either to some number of significant digits, or of decimal places.
    written = np.maximum(10.0 ** (leading - digits.max() + 1), own_unit[values != 0].min())
    singles = values.astype(np.float32)
    if (np.abs(singles - values) <= 0.51 * own_unit).all():
        # The values were float32, even if they have since been written as text. Arithmetic in
        # float32 is rounded at each step, and so is out by a few units.
        return np.asarray(np.maximum(written, 4 * np.spacing(np.abs(singles))))
    return np.asarray(written * (digits.max() <= _MOST_DIGITS))
