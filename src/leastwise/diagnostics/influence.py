"""What deleting each row would do, in closed form (Belsley, Kuh and Welsch, 1980)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.design.rows import dense_rows
from leastwise.display.table import Table
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.linalg.basics import column_norms
from leastwise.sources.chunk import Chunk


def _unexplained(rows: FittedChunk) -> Vector:
    """1 − h, the share of its error that a residual shows. A leverage of 1 shows nothing."""
    return np.where(rows.hat < 1, 1 - rows.hat, np.nan)


def rstandard(rows: FittedChunk) -> Vector:
    return rows.errors / (rows.estimate.sigma * np.sqrt(_unexplained(rows)))


def variance_without(rows: FittedChunk) -> Vector:
    """The estimate of σ² with each row left out."""
    estimate = rows.estimate
    rest = estimate.rss - np.nan_to_num(rows.errors**2 / _unexplained(rows))
    rest[rest < 1e-13 * estimate.rss] = 0  # the other rows fit exactly
    return rest / (estimate.df_residual - 1) if estimate.df_residual > 1 else rest * np.nan


def rstudent(rows: FittedChunk) -> Vector:
    return rows.errors / np.sqrt(variance_without(rows) * _unexplained(rows))


def cooks_distance(rows: FittedChunk) -> Vector:
    return rstandard(rows) ** 2 * rows.hat / (_unexplained(rows) * rows.estimate.rank)


def dffits(rows: FittedChunk) -> Vector:
    return rstudent(rows) * np.sqrt(rows.hat / _unexplained(rows))


def covratio(rows: FittedChunk) -> Vector:
    variance_ratio = variance_without(rows) / rows.estimate.variance
    return variance_ratio**rows.estimate.rank / _unexplained(rows)


def dfbetas(rows: FittedChunk) -> Matrix:
    """As in R, 0 for a row of leverage 1, whose residual is 0."""
    root = rows.estimate.solution.root
    moves = root @ rows.q * np.nan_to_num(rows.errors / _unexplained(rows))
    return moves / np.sqrt(variance_without(rows)) / column_norms(root.T)[:, None]


MEASURES: dict[str, Callable[[FittedChunk], Vector]] = {
    "hat": lambda rows: rows.hat,
    "rstandard": rstandard,
    "rstudent": rstudent,
    "cooks_distance": cooks_distance,
    "dffits": dffits,
    "covratio": covratio,
}


def _all_measures(rows: FittedChunk) -> Matrix:
    return np.array([measure(rows) for measure in MEASURES.values()])


def influence_table(rows: FittedRows) -> Table:
    labels, values = rows.labelled(_all_measures)
    notes = [
        "A row with a leverage of 1 is always fitted exactly, so its other measures are undefined."
    ]
    return Table.of_matrix(
        labels, list(MEASURES), values.T, notes=notes if (values[0] == 1).any() else []
    )


def dfbetas_table(rows: FittedRows) -> Table:
    labels, values = rows.labelled(dfbetas)
    names = [rows.estimate.design.column_names[j] for j in rows.estimate.solution.kept]
    return Table.of_matrix(labels, names, values.T)


def augmented(rows: FittedRows) -> Any:
    estimate = rows.estimate

    def added(chunk: Chunk) -> Matrix:
        with np.errstate(all="ignore"):
            used = FittedChunk(estimate, estimate.design.encode(chunk))
            measures = _all_measures(used)
        values = np.full((2 + len(MEASURES), chunk.size), np.nan)
        offsets = used.rows.chunk.offsets()
        values[:2, offsets] = used.fitted, used.residuals
        values[2:, offsets[used.counted]] = measures[:, used.counted]
        return values

    names = ["fitted", "residual", *MEASURES]
    while any(map(rows.source.has, names)):  # never overwrite a column of the user's
        names = [f".{name}" for name in names]
    return rows.verified_source().extended(
        names, added, estimate.design.recipe.columns, dense_rows(estimate.design.width)
    )
