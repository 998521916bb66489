"""Finding the estimates that rest on a single cluster, in a model without absorbed effects.

Let √W X = QR, and let Q_g be the rows of Q in cluster g. A direction v is *confined* to g if Qv is
0 outside that cluster, as for the cluster's own dummy. The residuals are orthogonal to Qv, so every
cluster's score along v is 0, and no residual shows the error of that estimate.

For such a direction Q_gᵀQ_g v = v. Give each cluster a *mark*, which is a hash of its id between 1
and 2. Then v is an eigenvector of Σ mark(g) Q_gᵀQ_g, with its cluster's mark as the eigenvalue. So
one matrix finds all the confined directions, however many clusters there are.
"""

from dataclasses import replace

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.sandwich import Unseen, cluster_cause
from leastwise.data.sources.source import add_each
from leastwise.design.ids import Ids
from leastwise.fitting.cross_products import GroupedColumns
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Mask, Matrix, Vector

# An eigenvalue this close to a mark equals it, and a variance below this share of σ² is 0.
_ROUNDING = 1e-10
# A direction is not confined if the scores along it have more variance than this share of σ².
_FAINT = 0.05


def confined(
    fit: Fit, ways: ClusterVariables, ids: list[Ids], meats: list[Matrix], marked: list[Matrix]
) -> Unseen:
    """Return the directions that are confined to a single cluster of any way of clustering.

    `ids`, `meats` and `marked` have each way's clusters, one-way meat and `marked_products`. If
    `marked` is empty, a pass computes it, but only when some meat is nearly singular.
    """
    directions = [np.empty((fit.rank, 0))]
    error_variance = fit.scale**2
    for way, meat in enumerate(meats):
        if np.linalg.eigvalsh(meat).min(initial=np.inf) > _FAINT * error_variance:
            continue
        if not marked:
            marked = ways.reduce(fit, marked_products, add_each, is_dense=not is_sparse(fit))
        products = marked[way]
        if is_sparse(fit):
            products = fit.coordinates_of_sums(fit.coordinates_of_sums(products).T)
        eigenvalues, axes = np.linalg.eigh(products)
        marks = np.sort(ids[way].marks())
        nearest_marks = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, eigenvalues)]
        gaps = np.abs(eigenvalues - nearest_marks)
        variances = variances_along(axes, meat)
        is_confined = (gaps < _ROUNDING) & ~(variances > _ROUNDING * error_variance)
        is_near = (gaps < 1 - FULL_LEVERAGE) & (variances < _FAINT * error_variance)
        is_doubtful = ~is_confined & is_near
        if is_doubtful.any():
            is_confined[is_doubtful] = _are_confined(fit, ways, way, axes[:, is_doubtful])
        directions.append(axes[:, is_confined])
    return Unseen(np.hstack(directions), cluster_cause(fit))


def variances_along(axes: Matrix, meat: Matrix) -> Vector:
    """Return vᵀ M v for each column v of `axes`, where M is the meat."""
    return np.asarray(np.einsum("ij,ij->j", axes, meat @ axes))


def is_sparse(fit: Fit) -> bool:
    """Return whether large factors make Q too costly to write out."""
    grouped = sum(term.width for term in fit.design.terms if term.is_grouped)
    return grouped > NARROW and fit.regresses_on_dummies


def marked_products(fitted: FittedChunk, ways: list[Ids]) -> list[Matrix]:
    """Return one chunk's part of Σ mark(g) Q_gᵀQ_g, for each way of clustering.

    If the model `is_sparse`, the products are of its shifted columns and not of Q. The caller must
    then apply `Fit.coordinates_of_sums` to both sides of the total.
    """
    marks = (way.marks()[way.codes] for way in ways)
    if is_sparse(fitted.fit):
        return [_by_group_sums(fitted, each) for each in marks]
    return [cross_products(fitted.q[:, fitted.counted] * np.sqrt(each)) for each in marks]


def _by_group_sums(fitted: FittedChunk, marks: Vector) -> Matrix:
    """Return Σ mark × weight × x xᵀ over the shifted rows x, without writing out any dummies.

    `marks` has the mark of each row of positive weight.
    """
    matrix, shift = fitted.regressors, fitted.fit.shift
    if not len(marks):
        return np.zeros((len(shift), len(shift)))
    weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights.copy()
    weights[matrix.counted] *= marks
    columns = GroupedColumns(replace(matrix, weights=weights))
    return columns.products_about(np.append(shift, 0))[:-1, :-1]


def _are_confined(fit: Fit, ways: ClusterVariables, way: int, axes: Matrix) -> Mask:
    """Return whether each column v of `axes` has virtually all of |Qv|² within one cluster.

    This costs another pass, and so is kept for the rare directions that the eigenvalues leave in
    doubt.
    """

    def leverages(fitted: FittedChunk, ids: list[Ids]) -> GroupSums:
        along = fitted.regressors.weighted(fitted.fit.coordinates(fitted.regressors, axes))
        return GroupSums.of([ids[way]], ids[way], ids[way].sums(along[:, fitted.counted] ** 2))

    _, shares = ways.reduce(fit, leverages, GroupSums.merge).total()
    return np.asarray(shares.max(axis=1) > FULL_LEVERAGE)
