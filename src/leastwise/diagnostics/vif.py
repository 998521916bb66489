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
    """GVIF is det(XᵀX) det((XᵀX)⁻¹) over the term's own block, with X centred."""
    solution, design = fit.solution, fit.design
    first = int(design.formula.intercept)
    blocks: list[tuple[str, range]] = []
    for term in design.terms:
        each = [(design.column_names[j], range(j, j + 1)) for j in term.columns]
        blocks += each if term.term in by_column else [(term.term.label, term.columns)]
    found = np.full((len(blocks), 2), [np.nan, 0.0])
    for row, (_, columns) in enumerate(blocks):
        own = slice(*solution.kept.searchsorted([columns.start, columns.stop]))
        if df := own.stop - own.start:
            volumes = _log_volume(solution.r[first:, own]) + _log_volume(solution.inverse[own].T)
            found[row] = np.exp(volumes), df
    gvif, df = found.T
    notes = []
    if len(solution.aliased):
        aliased = listing(design.column_names[j] for j in solution.aliased)
        notes.append(f"Left out as aliased, with infinite inflation: {aliased}.")
    if not first:
        notes.append(
            "With no intercept the columns are not centred, so their means inflate these figures."
        )
    return Table(
        [label for label, _ in blocks],
        {"gvif": gvif, "df": df, "gvif_adjusted": gvif ** (0.5 / np.maximum(df, 1))},
        headings={"gvif": "GVIF", "df": "Df", "gvif_adjusted": "GVIF^(1/(2*Df))"},
        notes=notes,
    )


def _log_volume(columns: Matrix) -> float:
    """log det(AᵀA)."""
    return float(2 * np.log(np.abs(r_factor(columns).diagonal())).sum())
