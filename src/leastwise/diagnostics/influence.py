"""What deleting each row would do, in closed form (Belsley, Kuh and Welsch, 1980)."""

from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.basics import unit_rows
from leastwise.support.arrays import Matrix
from leastwise.support.display.table import Table

MEASURES = ["hat", "rstandard", "rstudent", "cooks_distance", "dffits", "covratio"]


def measures(fitted: FittedChunk) -> Matrix:
    """A row for each of `MEASURES`, with a column for each row of the chunk."""
    influence = fitted.influence
    # `visible` is 1 − h, and `variance_without` is the estimate of σ² with the row left out.
    dffits = influence.studentized * np.sqrt(influence.leverage / influence.visible)
    covratio = (
        influence.variance_without / influence.variance
    ) ** fitted.fit.parameters / influence.visible
    return np.array(
        [
            influence.leverage,
            influence.standardized,
            influence.studentized,
            influence.cooks_distance,
            dffits,
            covratio,
        ]
    )


def dfbetas(fitted: FittedChunk) -> Matrix:
    """The change in each kept coefficient from including each row, in standard errors.

    The standard errors use the estimate of σ with that row left out. As in R, the change is 0 for a
    row of leverage 1, whose residual is 0.
    """
    influence = fitted.influence
    directions = unit_rows(fitted.fit.estimated.coordinates)
    deleted_residuals = np.nan_to_num(influence.residuals / influence.visible)
    return directions @ fitted.q * deleted_residuals / np.sqrt(influence.variance_without)


def influence_table(data: FittedData[Fit]) -> Table:
    data.fit.require(Has.LEVERAGE, "influence()")
    data.require_exact_leverage("influence()")
    names, values = data.named(measures, is_dense=not data.fit.large_factor)
    note = "A row of leverage 1 is always fitted exactly, so its other measures are undefined."
    return Table.of_matrix(names, MEASURES, values.T, notes=[note] if 1 in values[0] else [])


def dfbetas_table(data: FittedData[Fit]) -> Table:
    fit = data.fit
    fit.require(Has.LEVERAGE, "dfbetas()")
    data.require_exact_leverage("dfbetas()")
    names, values = data.named(dfbetas)
    shown = fit.kept >= fit.design.in_model.start
    columns = [fit.design.column_names[j] for j in fit.kept[shown]]
    return Table.of_matrix(names, columns, values[shown].T, inputs=data.problem.source.stamps.paths)


def augmented(data: FittedData[Fit]) -> Any:
    """The fit's own data with columns for the fitted values, the residuals and any `MEASURES`.

    The new columns are NaN in rows that the fit did not use.
    """
    fit = data.fit
    encode = data.problem.encoder
    source = data.verified_source()
    measured = MEASURES if fit.has(Has.LEVERAGE) and fit.effects.has_exact_leverage else []

    def added(chunk: Chunk) -> Matrix:
        values = np.full((2 + len(measured), chunk.size), np.nan)
        with np.errstate(all="ignore"):
            fitted = FittedChunk(fit, encode(chunk))
            used = fitted.chunk.offsets()
            values[:2, used] = fitted.values, fitted.residuals
            if measured:
                values[2:, used[fitted.counted]] = measures(fitted)[:, fitted.counted]
        return values

    names = source.unused(["fitted", "residual", *measured])
    columns, most_rows = data.columns_and_chunk_rows((), is_dense=not fit.large_factor)
    return source.extended(names, added, columns, most_rows)
