"""Variance inflation factors, generalised to terms of several columns (Fox and Monette, 1992)."""

import numpy as np

from leastwise.arrays import Matrix
from leastwise.display.table import Table
from leastwise.errors import listing
from leastwise.estimators.ols import LeastSquares
from leastwise.linalg.basics import r_factor


def vif_table(fit: LeastSquares) -> Table:
    """GVIF is det(XᵀX) det((XᵀX)⁻¹) over the term's own block, with X centred."""
    solution, design = fit.solution, fit.design
    first = int(design.formula.intercept)
    found = np.full((len(design.terms), 2), [np.nan, 0.0])
    for row, term in enumerate(design.terms):
        own = slice(*solution.kept.searchsorted([term.columns.start, term.columns.stop]))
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
        [term.term.label for term in design.terms],
        {"gvif": gvif, "df": df, "gvif_adjusted": gvif ** (0.5 / np.maximum(df, 1))},
        headings={"gvif": "GVIF", "df": "Df", "gvif_adjusted": "GVIF^(1/(2*Df))"},
        notes=notes,
    )


def _log_volume(columns: Matrix) -> float:
    """log det(AᵀA)."""
    return float(2 * np.log(np.abs(r_factor(columns).diagonal())).sum())
