"""The meats of HC0 to HC4 for a whole batch, in one more pass."""

import numpy as np

from leastwise.covariance.hc import inflation
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source, add_each
from leastwise.design.grouping import Groups
from leastwise.estimators.ols.batch import Batch
from leastwise.fitting.group_summaries import encoded, most_rows, with_groups
from leastwise.fitting.group_triangles import blocks
from leastwise.fitting.responses import columns_of_response, widened
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Indices, Mask, Matrix

_FAINT = 1e-8  # of the usual variances. Along an axis with less, the scores may show nothing.


def meats_of(name: str, batch: Batch, groups: Groups, source: Source) -> tuple[Matrix, Mask]:
    """With the models for which they hold. Any other needs a covariance that can say why not."""
    wide, responses = widened(batch.designs), len(batch.designs)

    @np.errstate(all="ignore")
    def summed(chunk: Chunk) -> list[Matrix]:
        chunk = with_groups(wide.in_fitted_units(chunk), groups.find(chunk))
        _, matrix, codes = encoded(wide, wide.recipe.chosen(chunk)[0])
        meats = np.zeros(batch.inverse.shape)
        rss, lone_rows = np.zeros((2, len(meats)))
        for found, block, weights in blocks(matrix, codes):
            for response in range(responses):
                models = found * responses + response
                q, squares = _projected(batch, models, response, block, weights)
                leverage = np.einsum("gjn,gjn->gn", q, q)
                counts = batch.nobs[models, None], batch.df_residual[models, None]
                meats[models] = (q * (squares * inflation(name, leverage, *counts))[:, None]) @ q.mT
                rss[models] = squares.sum(axis=1)
                lone_rows[models] = (leverage > FULL_LEVERAGE).sum(axis=1)
        return [meats, rss, lone_rows]

    source.require_unchanged()
    columns = list(dict.fromkeys([*groups.grouping.columns, *wide.recipe.columns]))
    with np.errstate(all="ignore"):
        meats, rss, lone_rows = source.reduce(summed, add_each, columns, most_rows(wide))
        is_unchanged = np.abs(rss / batch.rss - 1) < 1e-9
    holds = batch.is_safe & is_unchanged & (lone_rows == 0)
    variances = np.linalg.eigvalsh(meats[holds])
    holds[holds] = variances[:, 0] > _FAINT * np.maximum(variances[:, -1], batch.sigma[holds] ** 2)
    return meats, holds


def _projected(
    batch: Batch, models: Indices, response: int, block: Matrix, weights: Matrix | None
) -> tuple[Matrix, Matrix]:
    """For each model, its rows of Q, transposed, and the squares of their weighted residuals."""
    design = batch.design
    columns = block.mT[:, columns_of_response(design.width, response)]
    columns = (columns - batch.shift[models, :, None]) * (
        1 if weights is None else np.sqrt(weights.mT)
    )
    x, y = columns[:, design.in_model], columns[:, -1]
    residuals = y - (batch.shifted_coefficients[models, None] @ x)[:, 0]
    return batch.inverse[models].mT @ x, residuals**2
