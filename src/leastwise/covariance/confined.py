"""Directions v for which Qv lies within one cluster, so that no residual shows their errors.

For those Q_gᵀQ_g v = v. Give each cluster a random mark. Then v is an eigenvector of
Σ mark(g) Q_gᵀQ_g, with its cluster's mark as the eigenvalue, and every cluster's score along it is
0. So one matrix finds them all, however many the clusters.
"""

from dataclasses import replace

import numpy as np

from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.sandwich import Unseen, cluster_cause
from leastwise.data.sources.source import add_each
from leastwise.design.ids import Ids
from leastwise.fitting.cross_products import GroupedColumns
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.linalg.basics import NARROW, cross_products
from leastwise.linalg.projection import FULL_LEVERAGE
from leastwise.support.arrays import Mask, Matrix, Vector

_ROUNDING = 1e-10
_FAINT = 0.05  # of σ². Scores that vary more than this along an axis do show its errors.


def confined(
    fit: Fit, ways: ClusterVariables, ids: list[Ids], meats: list[Matrix], marked: list[Matrix]
) -> Unseen:
    """From each way's ids and meat. `marked_products` are read only if needed and not given."""
    found, usual = [np.empty((fit.rank, 0))], fit.scale**2

    for way, meat in enumerate(meats):
        if np.linalg.eigvalsh(meat).min(initial=np.inf) > _FAINT * usual:
            continue
        marked = marked or ways.reduce(fit, marked_products, add_each, not is_sparse(fit))
        products = fit.rotated(fit.rotated(marked[way]).T) if is_sparse(fit) else marked[way]
        values, axes = np.linalg.eigh(products)
        marks = np.sort(ids[way].marks())
        gaps = np.abs(values - marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, values)])
        variances = variances_along(axes, meat)
        is_confined = (gaps < _ROUNDING) & ~(variances > _ROUNDING * usual)
        is_doubtful = ~is_confined & (gaps < 1 - FULL_LEVERAGE) & (variances < _FAINT * usual)
        if is_doubtful.any():
            is_confined[is_doubtful] = _are_confined(fit, ways, way, axes[:, is_doubtful])
        found.append(axes[:, is_confined])
    return Unseen(np.hstack(found), cluster_cause(fit))


def variances_along(axes: Matrix, meat: Matrix) -> Vector:
    return np.asarray(np.einsum("ij,ij->j", axes, meat @ axes))


def is_sparse(fit: Fit) -> bool:
    """Whether large factors make Q too costly to write out."""
    grouped = sum(term.width for term in fit.design.terms if term.is_grouped)
    return grouped > NARROW and fit.regresses_on_own_columns


def marked_products(fitted: FittedChunk, ways: list[Ids]) -> list[Matrix]:
    """Σ mark(g) Q_gᵀQ_g for each way. Those of a sparse model are yet to be rotated."""
    marks = (way.marks()[way.codes] for way in ways)
    if is_sparse(fitted.fit):
        return [_by_group_sums(fitted, each) for each in marks]
    return [cross_products(fitted.q[:, fitted.counted] * np.sqrt(each)) for each in marks]


def _by_group_sums(fitted: FittedChunk, marks: Vector) -> Matrix:
    matrix, shift = fitted.regressors, fitted.fit.shift
    if not len(marks):
        return np.zeros((len(shift), len(shift)))
    weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights.copy()
    weights[matrix.counted] *= marks
    columns = GroupedColumns(replace(matrix, weights=weights))
    products = columns.in_model(columns.in_model(columns.products()).T)[:-1, :-1]
    moves = columns.model_shift()[:-1] - shift  # from the chunk's shift to the fit's
    products += np.outer(moves, products[0])
    products += np.outer(products[:, 0], moves)
    return products


def _are_confined(fit: Fit, ways: ClusterVariables, way: int, axes: Matrix) -> Mask:
    """Another pass settles the rare directions that lie almost within one cluster."""

    def leverages(fitted: FittedChunk, ids: list[Ids]) -> GroupSums:
        along = fitted.regressors.weighted(fitted.fit.coordinates(fitted.regressors, axes))
        return GroupSums.of([ids[way]], ids[way], ids[way].sums(along[:, fitted.counted] ** 2))

    _, shares = ways.reduce(fit, leverages, GroupSums.merge).total()
    return np.asarray(shares.max(axis=1) > FULL_LEVERAGE)
