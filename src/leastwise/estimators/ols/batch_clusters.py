"""The clustered covariances CR1 and CR2 for a whole batch of models.

A *cell* is one cluster within one group. Its score is Σ w e x, over its shifted rows x. CR2 also
needs its block of the hat matrix, which follows from Σ x xᵀ.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.covariance.cluster import FEW_FOR_CR1, Cluster
from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.cr1 import cr1_correction
from leastwise.covariance.cr2 import cr2_description
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.grouping import Groups
from leastwise.design.id_variables import complete_ids, with_ids_as_codes
from leastwise.design.ids import Ids
from leastwise.estimators.ols.batch import Batch, BatchErrors
from leastwise.fitting.cluster_rows import alike_in_size
from leastwise.fitting.group_summaries import WEIGHTS, encoded, most_rows, with_groups
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.group_triangles import BLOCK_CELLS
from leastwise.formula.syntax import Expression
from leastwise.linalg.inverse_roots import inverse_roots
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.errors import LeastwiseError

# If some direction's variance is below this share of σ², an estimate may rest on a single cluster.
# Only a single fit can tell, and explain it.
_FAINT = 1e-4


def batch_clusters(
    kind: Cluster, batch: Batch, groups: Groups, source: Source
) -> list[BatchErrors]:
    """Return the covariances of the models that have nothing unusual about their clusters."""
    ways = ClusterVariables.of(kind.by, source)
    if len(ways.texts) > 1 or len(batch.designs) > 1:
        return []
    columns = [*groups.grouping.columns, *batch.design.recipe.columns, *ways.columns]
    source = with_ids_as_codes(source, ways.columns, batch.design)
    source.require_unchanged()

    def sums(cr2_below: float) -> tuple[Indices, Matrix]:
        task = partial(_cell_sums, batch, groups, next(iter(ways.texts)), cr2_below)
        merge = partial(_merged, batch.rank)
        found = source.reduce(task, merge, list(dict.fromkeys(columns)), most_rows())
        (models, _), totals = found.total()
        return models.labels[models.codes].astype(np.intp), totals.T.copy()

    # A group needs CR2 if it has fewer clusters than this. The batch has CR2 only without weights.
    cr2_below = {None: FEW_FOR_CR1, "CR1": 0, "CR2": np.inf}[kind.kind]
    is_weighted = WEIGHTS in batch.summaries.least
    try:
        models, totals = sums(0 if is_weighted else cr2_below)
    except LeastwiseError:  # The groups that have the fault will each report it.
        return []
    counts = np.bincount(models, minlength=len(batch.rss))
    rss = np.bincount(models, totals[:, 0], len(counts)).astype(float)
    is_usable = batch.is_safe & batch.has_rss(rss) & (counts > 1)
    needs_cr2 = is_usable & (counts < cr2_below)
    found = list(_cr1(batch, ways, models, totals[:, : batch.rank + 1], is_usable & ~needs_cr2))
    if needs_cr2.any() and _has_room(len(models), batch.rank) and not is_weighted:
        if totals.shape[1] == batch.rank + 1:  # Most groups have many clusters, but not these.
            models, totals = sums(np.inf)
        found += _cr2(batch, ways, models, totals, needs_cr2)
    return found


@np.errstate(all="ignore")
def _cell_sums(
    batch: Batch, groups: Groups, way: Expression, cr2_below: float, chunk: Chunk
) -> GroupSums:
    """Return each cell's Σ w e², and then its score.

    Its Σ x xᵀ follows, if the groups have fewer than `cr2_below` clusters on average.
    """
    design = batch.design
    chunk = with_groups(design.in_fitted_units(chunk), groups.find(chunk))
    frame, matrix, models = encoded(design, design.recipe.chosen(chunk)[0])
    given = evaluate_frozen(way, frame.chunk, {})
    keys = [Ids.of_numbers(models[matrix.counted]), complete_ids("cluster", given, matrix.counted)]
    x = matrix.dense()[design.in_model]
    residuals = matrix.target - batch.shift[:, -1].take(models)
    shifts = batch.shift[:, :-1].T[design.in_model]
    for column, shift, coefficient in zip(x, shifts, batch.shifted_coefficients.T, strict=True):
        column -= shift.take(models)
        residuals -= column * coefficient.take(models)
    weighted = residuals if matrix.weights is None else residuals * matrix.weights
    pairs = [(weighted, residuals), *((weighted, column) for column in x)]
    cells, counted = Ids.crossed(keys), matrix.counted
    if cells.count < cr2_below * max(keys[0].count, 1) and _has_room(cells.count, batch.rank):
        pairs += itertools.combinations_with_replacement(x, 2)
    return GroupSums.of(keys, cells, cells.sums((a * b)[counted] for a, b in pairs))


def _merged(rank: int, first: GroupSums, second: GroupSums) -> GroupSums:
    """Merge two results of `_cell_sums`, and keep Σ x xᵀ only if both have it and there is room."""
    height = min(len(first.parts[0]), len(second.parts[0]))
    if not _has_room(first.parts[0].shape[1], rank):
        height = rank + 1
    first, second = (GroupSums(x.ids, [part[:height] for part in x.parts]) for x in (first, second))
    return first.merge(second)


def _has_room(cells: int, rank: int) -> bool:
    return cells * rank**2 <= limits.CLUSTER_CELLS


def _by_count(
    models: Indices, totals: Matrix, is_wanted: Mask
) -> Iterator[tuple[Indices, Matrix, int]]:
    """Yield some wanted models that have equally many clusters, their sums, and that count."""
    for numbers, cells in alike_in_size(models, totals.shape[1], BLOCK_CELLS):
        if (chosen := is_wanted[numbers]).any():
            yield numbers[chosen], totals[cells[chosen]], cells.shape[1]


def _cr1(
    batch: Batch, ways: ClusterVariables, models: Indices, totals: Matrix, is_wanted: Mask
) -> Iterator[BatchErrors]:
    for numbers, sums, count in _by_count(models, totals, is_wanted):
        scores = sums[..., 1:] @ batch.inverse[numbers]
        corrections = cr1_correction(count, batch.nobs[numbers], batch.df_residual[numbers])
        meats = scores.mT @ scores * corrections[:, None, None]
        kept = np.linalg.eigvalsh(meats)[:, 0] > _FAINT * batch.sigma[numbers] ** 2
        df = np.full((kept.sum(), 1), count - 1.0)
        yield BatchErrors(numbers[kept], df, meats[kept], f"clustered by {ways.described([count])}")


def _cr2(
    batch: Batch, ways: ClusterVariables, models: Indices, totals: Matrix, is_wanted: Mask
) -> Iterator[BatchErrors]:
    """Without weights, CR2 multiplies a cluster's score by (I − A)^−½, where A is its QᵀQ."""
    rank = batch.rank
    places = np.zeros((rank, rank), np.intp)
    places[np.triu_indices(rank)] = 1 + rank + np.arange(rank * (rank + 1) // 2)

    for numbers, sums, count in _by_count(models, totals, is_wanted):
        inverse, root = batch.inverse[numbers], batch.root[numbers]
        blocks = inverse.mT[:, None] @ sums[..., np.maximum(places, places.T)] @ inverse[:, None]
        adjustments = inverse_roots(blocks)
        scores = (adjustments @ (sums[..., 1 : rank + 1] @ inverse)[..., None])[..., 0]
        meats = scores.mT @ scores

        # These are the O_gg and the Y_g of `covariance/satterthwaite.py`, for each coefficient.
        directions = root / np.linalg.norm(root, axis=-1, keepdims=True)
        along = directions[:, None] @ blocks
        own = np.vecdot(along, directions[:, None])
        y = (along @ adjustments).swapaxes(1, 2)
        between = np.square(y.mT @ y).sum(axis=(2, 3)) - np.square(np.vecdot(y, y)).sum(axis=2)
        df = (1 / (np.square(own).sum(axis=1) + between)).clip(1, count)

        variances = np.vecdot(directions @ meats, directions).min(axis=1)
        # A cluster with a leverage near 1 makes the variances NaN, and is left to a single fit.
        kept = variances > _FAINT * batch.sigma[numbers] ** 2
        description = cr2_description(ways.described([count]))
        yield BatchErrors(numbers[kept], df[kept], meats[kept], description, has_own_df=True)
