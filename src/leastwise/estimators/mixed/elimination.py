"""Eliminating the effects of one factor from the likelihood, for all its levels at once.

Different levels of a factor share no rows. So if C = ZᵀZ for one level, Woodbury's identity gives

    |V| = Π |I + ΛᵀCΛ|    and    V⁻¹ = I − Σ Z M Zᵀ,    where M = Λ (I + ΛᵀCΛ)⁻¹ Λᵀ.

The cross products of all other columns T then lose Σ BᵀMB, where B = ZᵀT. What is left is a smaller
problem of the same kind. Once that is solved, substituting back gives this factor's effects.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Indices, Matrix, Vector


@dataclass(frozen=True)
class FactorSolution:
    """What the gradient and the predictions need of one factor, at given variances."""

    effects: Matrix  # These are the predicted effects G ZᵀV⁻¹A, as if each column of A were y.
    covariances: Matrix  # These are the effects' covariances over σ², given the data and β.
    scores: Matrix  # This is ZᵀV⁻¹A.
    traces: Matrix  # This is ZᵀV⁻¹Z Λ, summed over the levels: half the gradient of log |V|.


class Solved(ABC):
    """The whole problem solved at given variances: log |V|, AᵀV⁻¹A, and each factor's part."""

    log_det: float
    products: Matrix
    factors: list[FactorSolution]

    @abstractmethod
    def covariance_between(self, codes: Sequence[Indices], columns: Sequence[Matrix]) -> Vector:
        """Return, for some rows, the sum of Cov(zⱼᵀbⱼ, zₖᵀbₖ) / σ² over the factors j < k.

        Each factor has the rows' levels in `codes`, and their standardized Z in `columns`.
        """


class Elimination:
    """The elimination of a factor whose levels have the cross products `own`. Λ is `root`."""

    def __init__(self, own: Matrix, root: Matrix) -> None:
        self.own = own
        self.root = root
        penalized = transformed(root.T, own, root.T)
        penalized += np.eye(len(root))[..., None]
        inverses, self.log_det = _inverses(penalized)
        self.inner = transformed(root, inverses, root)  # This is M.

    def solution(self, left_over: Matrix, explained: Matrix | None = None) -> FactorSolution:
        """Return this factor's part of the solution, given that of the factors eliminated later.

        `left_over` is ZᵀA less what their effects explain of it. `explained` is B E Bᵀ, where E is
        the covariance of those effects, and is None if there are none.
        """
        inner = self.inner
        shrinkage = np.eye(len(inner))[..., None] - times(self.own, inner)
        traces = summed_outer(shrinkage, self.own)
        covariances = inner
        if explained is not None:
            traces -= summed_outer(times(shrinkage, explained), shrinkage)
            covariances = inner + times(times(inner, explained), inner)
        return FactorSolution(
            times(inner, left_over), covariances, times(shrinkage, left_over), traces @ self.root
        )


def times(left: Matrix, right: Matrix) -> Matrix:
    """Return the matrix product for each level."""
    return np.asarray(np.einsum("ijl,jkl->ikl", left, right))


def transformed(left: Matrix, tables: Matrix, right: Matrix) -> Matrix:
    """Return `left @ table @ right.T` for the table of each level."""
    by_right = right @ tables
    return (left @ by_right.reshape(len(tables), -1)).reshape(len(left), len(right), -1)


def summed_outer(left: Matrix, right: Matrix) -> Matrix:
    """Return the sum over the levels of `left @ right.T`."""
    return np.asarray(np.einsum("ikl,jkl->ij", left, right))


def summed_inner(left: Matrix, right: Matrix) -> Matrix:
    """Return the sum over the levels of `left.T @ right`."""
    return np.asarray((left @ right.mT).sum(axis=0))


def _inverses(tables: Matrix) -> tuple[Matrix, float]:
    """Invert positive definite matrices in place, and return them with their total log determinant.

    This is Gauss–Jordan elimination, with each step taken for all levels together. LAPACK would be
    called once for each level, which takes many times as long.
    """
    log_det = 0.0
    for k in range(len(tables)):
        pivot, column = tables[k, k].copy(), tables[:, k].copy()
        if not pivot.min() > 0:
            raise np.linalg.LinAlgError
        log_det += np.log(pivot).sum()
        tables[:, k] = column[k] = 0
        tables[k, k] = 1
        tables[k] /= pivot
        tables -= column[:, None] * tables[k]
    return tables, log_det
