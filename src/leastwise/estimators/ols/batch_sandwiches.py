"""The HC0 to HC4 covariances for a whole batch of models, in one more pass.

A model's meat is Σ c e² q qᵀ over its rows, where q is the row of Q in √W X = QR, e is the weighted
residual, and c is the inflation that the kind of HC gives to the row.
"""

import numpy as np

from leastwise.covariance.hc import Heteroscedastic, inflation
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source, add_each
from leastwise.design.grouping import Groups
from leastwise.estimators.ols.batch import Batch, BatchErrors
from leastwise.fitting.group_summaries import encoded, most_rows, with_groups
from leastwise.fitting.group_triangles import blocks
from leastwise.fitting.responses import columns_of_response, widened
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Indices, Matrix

# A meat is nearly singular if its least eigenvalue is below this share of its greatest, or of σ².
# Some estimate may then have no standard error, which only a single fit can detect and explain.
_FAINT = 1e-8


def batch_hc(
    kind: Heteroscedastic, batch: Batch, groups: Groups, source: Source
) -> list[BatchErrors]:
    """Return the covariances of the models whose meats can be used.

    A meat cannot be used if its model is not safe, has a row of leverage 1 or has rows that changed
    since the fit, or if it is nearly singular. Such a model needs the covariance of a single fit,
    which can say what is wrong.
    """
    wide = widened(batch.designs)  # one design that encodes every response
    responses = len(batch.designs)

    def summed(chunk: Chunk) -> list[Matrix]:
        chunk = with_groups(wide.in_fitted_units(chunk), groups.find(chunk))
        _, matrix, codes = encoded(wide, wide.recipe.chosen(chunk)[0])
        meats = np.zeros(batch.inverse.shape)
        rss, lone_rows = np.zeros((2, len(meats)))
        for block_groups, block, weights in blocks(matrix, codes):
            for response in range(responses):
                models = block_groups * responses + response
                q, squares = _projected(batch, models, response, block, weights)
                leverage = np.einsum("gjn,gjn->gn", q, q)
                nobs, df_residual = batch.nobs[models, None], batch.df_residual[models, None]
                inflated = squares * inflation(kind.name, leverage, nobs, df_residual)
                meats[models] = (q * inflated[:, None]) @ q.mT
                rss[models] = squares.sum(axis=1)
                lone_rows[models] = (leverage > FULL_LEVERAGE).sum(axis=1)
        return [meats, rss, lone_rows]

    def summed_quietly(chunk: Chunk) -> list[Matrix]:
        # As a decorator, `errstate` would keep the task from being pickled for a cluster.
        with np.errstate(all="ignore"):
            return summed(chunk)

    source.require_unchanged()
    columns = list(dict.fromkeys([*groups.grouping.columns, *wide.recipe.columns]))
    with np.errstate(all="ignore"):
        meats, rss, lone_rows = source.reduce(summed_quietly, add_each, columns, most_rows(wide))
    is_usable = batch.is_safe & batch.has_rss(rss) & (lone_rows == 0)
    variances = np.linalg.eigvalsh(meats[is_usable])
    is_usable[is_usable] = variances[:, 0] > _FAINT * np.maximum(
        variances[:, -1], batch.sigma[is_usable] ** 2
    )
    numbers = np.flatnonzero(is_usable)
    return [
        BatchErrors(numbers, batch.df_residual[numbers, None], meats[numbers], kind.description)
    ]


def _projected(
    batch: Batch, models: Indices, response: int, block: Matrix, weights: Matrix | None
) -> tuple[Matrix, Matrix]:
    """Return each model's rows of Q, transposed, and the squares of its weighted residuals.

    `block` holds the rows of the models' groups, indexed by group, row and column.
    """
    design = batch.design
    columns = block.mT[:, columns_of_response(design.width, response)]
    root_weights = 1 if weights is None else np.sqrt(weights.mT)
    columns = (columns - batch.shift[models, :, None]) * root_weights
    x, y = columns[:, design.in_model], columns[:, -1]
    residuals = y - (batch.shifted_coefficients[models, None] @ x)[:, 0]
    return batch.inverse[models].mT @ x, residuals**2
