"""Variance inflation factors, generalised to terms of several columns (Fox and Monette, 1992)."""

from collections.abc import Collection

import numpy as np

from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.formula.formula import Term
from leastwise.linalg.basics import r_factor
from leastwise.support.arrays import Matrix
from leastwise.support.display.table import Table
from leastwise.support.errors import listing


def vif_table(fit: LeastSquares, by_column: Collection[Term] = ()) -> Table:
    """The generalised variance inflation factor of each term, as `car::vif` gives it.

    It is the determinant of the term's block of XᵀX times that of its block of (XᵀX)⁻¹, with X
    centred. The terms in `by_column` get a row for each of their columns instead.
    """
    solution, design = fit.solution, fit.design
    # Leaving out the intercept's row of R centres the other columns.
    first = 1 if design.formula.intercept else 0
    blocks: list[tuple[str, range]] = []
    for term in design.terms:
        if term.term in by_column:
            blocks += [(design.column_names[j], range(j, j + 1)) for j in term.columns]
        else:
            blocks.append((term.term.label, term.columns))
    found = np.full((len(blocks), 2), [np.nan, 0.0])
    for row, (_, columns) in enumerate(blocks):
        own = slice(*solution.kept.searchsorted([columns.start, columns.stop]))
        if df := own.stop - own.start:
            of_products = _log_determinant(solution.r[first:, own])
            of_inverse = _log_determinant(solution.inverse[own].T)
            found[row] = np.exp(of_products + of_inverse), df
    gvif, df = found.T
    notes = []
    if len(solution.aliased):
        aliased = listing(design.column_names[j] for j in solution.aliased)
        notes.append(f"Left out as aliased, with infinite inflation: {aliased}.")
    if not design.formula.intercept:
        notes.append(
            "With no intercept the columns are not centred, so their means inflate these figures."
        )
    return Table(
        [label for label, _ in blocks],
        {"gvif": gvif, "df": df, "gvif_adjusted": gvif ** (0.5 / np.maximum(df, 1))},
        headings={"gvif": "GVIF", "df": "Df", "gvif_adjusted": "GVIF^(1/(2*Df))"},
        notes=notes,
    )


def _log_determinant(columns: Matrix) -> float:
    """log det(AᵀA), for the matrix A that has these columns."""
    return float(2 * np.log(np.abs(r_factor(columns).diagonal())).sum())
