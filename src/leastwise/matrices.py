"""Matrices made straight from data: the model matrix, correlations and scatterplots."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.arrays import Matrix
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.matrix import dense_rows
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.display.row_names import RowNames
from leastwise.display.table import Table
from leastwise.distributions import ratio
from leastwise.errors import LeastwiseError, listing, plural
from leastwise.estimators.ols import LeastSquares, least_squares
from leastwise.fitting.arguments import recipe_for
from leastwise.fitting.sample import MOST_ROWS
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.formula.syntax import Name, Unary
from leastwise.linalg.basics import column_norms
from leastwise.opening import Data, open_source
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Factor, numbers_in
from leastwise.sources.excerpts import Sampling
from leastwise.sources.source import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument

MOST_PAIRED = 14


def model_matrix(
    formula: str | Formula, data: Data, *, contrasts: Mapping[str, str] | None = None
) -> Table:
    """The matrix X of a formula, for the complete rows. The formula needs no response."""
    source = open_source(data)
    recipe = recipe_for(parse_formula(formula, source.names), source)
    return despite_stray_cells(
        source.with_codes(recipe.codes),
        lambda s: _written_out(learn_design(recipe, s, contrasts), s),
    )


def cor(data: Data, columns: Sequence[str] | None = None) -> Table:
    """Pearson correlations of `columns`, or of all numeric ones, over the rows complete in them."""
    source = open_source(data)
    return _correlations(source, _as_one_model(source, columns), columns)


def pairs(
    data: Data, columns: Sequence[str] | None = None, *, ax: "AxesArgument" = None, **style: Any
) -> "Figure":
    """A scatterplot matrix of `columns`, or of all numeric ones, with their correlations."""
    from leastwise.plots.marks import Pen
    from leastwise.plots.pairs import plot_pairs

    source = open_source(data)
    fit = _as_one_model(source, columns)
    table = _correlations(source, fit, columns)
    if not 2 <= len(table) <= MOST_PAIRED:
        raise LeastwiseError(
            f"pairs shows from 2 to {MOST_PAIRED} columns, not {len(table)}. "
            "Choose some with columns=."
        )
    share = MOST_ROWS / fit.nobs

    def values(chunk: Chunk) -> Matrix:
        return np.array([numbers_in(chunk.columns[name]) for name in table.columns])

    def select(chunk: Chunk) -> Sampling:
        complete = fit.design.recipe.frame(chunk).chunk
        return Sampling.of(complete, share, np.vstack([values(complete), -values(complete)]))

    excerpt, is_sampled, is_extreme = source.reduce(select, Sampling.merge, table.columns).excerpt()
    pen = Pen(style, is_sampled, is_extreme, fit.nobs)
    return plot_pairs(table.columns, values(excerpt), np.asarray(table), pen, ax, table.notes)


def _written_out(design: Design, source: Source) -> Table:
    def encode(chunk: Chunk) -> tuple[RowNames, Matrix]:
        matrix = design.matrix_of(design.recipe.frame(chunk))
        return matrix.chunk.names(), matrix.dense()[design.in_model]

    encoded = source.map(encode, design.recipe.columns, dense_rows(design.width))
    names, parts = zip(*encoded, strict=True)
    return Table.of_matrix(RowNames.joined(names), design.names, np.hstack(parts).T)


def _as_one_model(source: Source, columns: Sequence[str] | None) -> LeastSquares:
    """The last column regressed on the others, whose triangle holds all their covariances."""
    if columns is None:
        kinds = source.schema(source.names).columns
        columns = [name for name, column in kinds.items() if not isinstance(column, Factor)]
    if not len(columns):
        raise LeastwiseError("There are no numeric columns.")
    # The unary plus makes truth values count as numbers, and text an error that names the cell.
    names = dict.fromkeys([columns] if isinstance(columns, str) else columns)
    *others, last = (Unary("+", Name(name)) for name in names)
    formula = Formula(last, tuple(Term([x]) for x in others))
    return least_squares(recipe_for(formula, source), source).fit


def _correlations(source: Source, fit: LeastSquares, columns: Sequence[str] | None) -> Table:
    design, centred = fit.design, fit.triangle.centred
    names = design.recipe.columns_of([*design.formula.predictors, *design.recipe.variables])
    lengths = column_norms(centred)
    unit = ratio(centred, np.where(lengths > fit.solution.noise[1:], lengths, np.nan))
    matrix = np.clip(unit.T @ unit, -1, 1)
    np.fill_diagonal(matrix, np.rint(matrix.diagonal()))
    notes = []
    if columns is None and (skipped := [name for name in source.names if name not in names]):
        notes.append(f"Not numeric, so left out: {listing(skipped)}.")
    if dropped := fit.observations.incomplete:
        notes.append(f"{plural(dropped, 'row')} with a missing value left out.")
    return Table.of_matrix(names, names, matrix, notes=notes)
