"""Matrices made straight from data: the model matrix, correlations and scatterplots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from leastwise.api.slips import require_formula_first
from leastwise.data.opening import Data, is_vector, open_source
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.matrix import dense_chunk_rows
from leastwise.design.recipe import recipe_for, require_column
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.estimators.ols.estimator import OLS, LeastSquares
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.formula.syntax import Name, Unary
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError, as_names, listing, plural, require_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument
    from leastwise.plots.paired import Paired


def model_matrix(formula: str | Formula, data: Data, *, contrasts: Contrasts = None) -> Table:
    """Return the model matrix X of a formula, for the rows that have no missing value.

    The formula needs no response. `data` and `contrasts` are as for `lm`.
    """
    require_formula_first(formula, data)
    source = open_source(data)
    recipe = recipe_for(parse_formula(formula, source.names), source)
    if recipe.formula.absorbed:
        raise LeastwiseError("Absorbed effects have no columns. Leave out the | and what follows.")
    return retry_on_stray_cells(
        source.with_codes(recipe.codes),
        lambda s: _matrix_table(learn_design(recipe, s, contrasts), s),
    )


@overload
def cor(data: Data, columns: Sequence[str] | None = None) -> Table: ...
@overload
def cor(data: Data, columns: Data) -> float: ...
def cor(data: Data, columns: Data = None) -> Table | float:
    """Return the table of Pearson correlations among columns, or the correlation of two vectors.

    `cor(data)` uses all the numeric columns, and `cor(data, columns)` the named ones. A row with a
    missing value in any of those columns is left out. `cor(x, y)` of two vectors returns a single
    number, from the pairs in which neither is missing.
    """
    if _is_vector(data):
        if not _is_vector(columns):
            raise LeastwiseError("cor needs two vectors of numbers, as in cor(x, y), or a table.")
        return float(cor({"x": data, "y": columns}, ["x", "y"])["x"][1])
    chosen = None if columns is None else as_names("columns", columns)
    source = open_source(data)
    names = _numeric_columns(source, source.names) if chosen is None else chosen
    if not names:
        raise LeastwiseError(
            "There are no numeric columns." if chosen is None else "columns is empty."
        )
    skipped = [name for name in source.names if chosen is None and name not in names]
    notes = [f"Not numeric, so left out: {listing(skipped)}."] if skipped else []
    table = _correlations(_fit_of_columns(source, names), notes)
    table._inputs = source.stamps.paths
    return table


def pairs(
    data: Data,
    columns: Sequence[str] | None = None,
    *,
    by: str | None = None,
    ax: "AxesArgument" = None,
    **style: Any,
) -> "Figure":
    """Draw a scatterplot matrix, with the correlations of the numeric columns.

    Args:
        data: A frame, a dict of columns or a path.
        columns: The columns to plot, by default all but `by`. A factor with more than 12 levels is
            left out.
        by: A column whose levels colour the points.
        ax: Matplotlib axes to draw in, one for each panel.
        **style: Options such as `title`, `bins`, `marker` or `color={level: colour}`.
    """
    from leastwise.plots.pairs import plot_pairs

    if _is_vector(data):
        raise LeastwiseError("pairs needs a table of columns, as in pairs({'x': x, 'y': y}).")
    source = open_source(data)
    if by is not None:
        require_name("by", by)
        require_column(by, source, "the data")
    if columns is None:
        names = [name for name in source.names if name != by]
    else:
        names = as_names("columns", columns)
    for name in names:
        require_column(name, source, "the data")
    distinct = list(dict.fromkeys(names))
    paired, correlations = retry_on_stray_cells(
        source, lambda s: _points_and_correlations(s, distinct, by)
    )
    return plot_pairs(paired, correlations, ax, style)


def _points_and_correlations(
    source: Source, names: Sequence[str], by: str | None
) -> tuple["Paired", Table | None]:
    """Return the points to plot, and the correlations of the numeric columns if there are any."""
    from leastwise.plots.paired import gather

    if not (numeric := _numeric_columns(source, names)):
        return gather(source, names, by, None, source.count()), None
    fit = _fit_of_columns(source, numeric)
    return gather(source, names, by, fit.design.recipe, fit.nobs), _correlations(fit, [])


def _is_vector(data: Data) -> bool:
    """Return whether `data` is one column. A list of text is not: it is the paths of a table."""
    is_paths = isinstance(data, list | tuple) and data and isinstance(data[0], str)
    return is_vector(data) and not is_paths


def _numeric_columns(source: Source, names: Sequence[str]) -> list[str]:
    """Return those of `names` that are not text or factors. Truth values count as numbers."""
    kinds = source.schema(names).columns
    return [name for name in names if not isinstance(kinds[name], Factor)]


def _matrix_table(design: Design, source: Source) -> Table:
    """Return the design's model matrix for the complete rows of the source."""

    def encode(chunk: Chunk) -> tuple[RowNames, Matrix]:
        matrix = design.matrix_of(design.recipe.frame(chunk))
        return matrix.chunk.names(), matrix.dense()[design.in_model]

    encoded = source.map(encode, design.recipe.columns, dense_chunk_rows(design.width))
    names, parts = zip(*encoded, strict=True)
    rows = RowNames.joined(names)
    table = Table.of_matrix(rows, design.names, np.hstack(parts).T, inputs=source.stamps.paths)
    table.notes.clear()  # the table singles out no row, so it needs no note on their numbering
    return table


def _fit_of_columns(source: Source, columns: Sequence[str]) -> LeastSquares:
    """Regress the last column on the others, as a way to find all their covariances in one pass.

    The fit keeps the R factor of the QR decomposition of the columns. Once they are centred, RᵀR is
    their matrix of sums of squares and products.
    """
    # The unary plus makes truth values count as numbers, and text an error that names the cell.
    *others, last = (Unary("+", Name(name)) for name in dict.fromkeys(columns))
    formula = Formula(last, tuple(Term([x]) for x in others))
    return cast(LeastSquares, OLS.fit_recipe(recipe_for(formula, source), source).fit)


def _correlations(fit: LeastSquares, notes: Sequence[str]) -> Table:
    """Return the correlations from `_fit_of_columns`: the cosines between the centred columns."""
    design = fit.design
    centred = fit.triangle.centred
    names = design.recipe.columns_of([*design.formula.predictors, *design.recipe.variables])
    lengths = column_norms(centred)
    # A column that varies by no more than rounding noise is constant, and its correlations are NaN.
    unit = ratio(centred, np.where(lengths > fit.solution.noise[1:], lengths, np.nan))
    matrix = np.clip(unit.T @ unit, -1, 1)
    np.fill_diagonal(matrix, np.rint(matrix.diagonal()))
    if dropped := fit.observations.incomplete:
        notes = [*notes, f"{plural(dropped, 'row')} with a missing value left out."]
    return Table.of_matrix(names, names, matrix, notes=notes)
