"""Solving for factors that are crossed, such as subjects and items.

The factor with most levels is eliminated level by level. That connects the levels of all the other
factors, so their effects are found together, from one dense Cholesky factor. Those effects are
numbered by factor, then by column, and then by level.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations, pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from leastwise.estimators.mixed.coupling import coupling_of
from leastwise.estimators.mixed.elimination import (
    Elimination,
    FactorSolution,
    Solved,
    summed_inner,
    times,
)
from leastwise.estimators.mixed.products import LevelProducts, PairProducts
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.errors import LeastwiseError, listing

_BLOCK_CELLS = 2**22  # Rows are predicted in blocks that hold about this many numbers.


class CrossedFactors:
    """The cross products of crossed factors.

    `own` and `with_model` are ZᵀZ and ZᵀA for all but the `largest` factor, and `places` has the
    numbers of each such factor's effects, by column and level.
    """

    def __init__(
        self, factors: Sequence[LevelProducts], pairs: Mapping[tuple[int, int], PairProducts]
    ) -> None:
        self.largest, *others = factors
        ends = list(accumulate((x.width * x.count for x in others), initial=0))
        size = ends[-1]
        if size > limits.CROSSED_EFFECTS:
            raise LeastwiseError(
                f"The groupings are crossed, and besides {self.largest.factor.label} there are "
                f"{size:,} random effects, for {listing(x.factor.label for x in others)}. The "
                f"limit is {limits.CROSSED_EFFECTS:,}. If one grouping lies within another, write "
                "(1 | outer/inner). Or absorb the groupings instead, with lw.lm and a |."
            )
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        numbers = (np.arange(size)[span] for span in self.spans)
        self.places = [x.reshape(f.width, f.count) for x, f in zip(numbers, others, strict=True)]

        met = [pairs[0, k + 1] for k in range(len(others))]
        effects = np.hstack([x[:, p.second].ravel() for x, p in zip(self.places, met, strict=True)])
        levels = np.hstack([np.tile(pair.first, pair.table.shape[1]) for pair in met])
        values = np.hstack([pair.table.reshape(self.largest.width, -1) for pair in met])
        where, shape = (effects.astype(np.int32), levels.astype(np.int32)), (size, factors[0].count)
        matrices = [sparse.csc_array((each, where), shape=shape) for each in values]
        self.coupling = coupling_of(matrices, self.largest.factor.label)

        self.with_model = np.vstack([np.vstack(list(x.with_model.mT)) for x in others])
        self.own = np.zeros((size, size))
        for places, factor in zip(self.places, others, strict=True):
            self.own[places[:, None], places] = factor.own
        for j, k in combinations(range(len(others)), 2):
            pair = pairs[j + 1, k + 1]
            rows, columns = self.places[j][:, None, pair.first], self.places[k][:, pair.second]
            self.own[rows, columns] = self.own[columns, rows] = pair.table

    def solved(self, roots: Sequence[Matrix]) -> "CrossedSolved":
        return CrossedSolved(self, roots)

    def times_left(self, roots: Sequence[Matrix], matrix: Matrix) -> Matrix:
        """Return Λ times `matrix`, where Λ has each factor's root once for each of its levels."""
        result = np.empty_like(matrix)
        for root, span in zip(roots, self.spans, strict=True):
            by_column = matrix[span].reshape(len(root), -1)
            np.einsum("ij,jc->ic", root, by_column, out=result[span].reshape(by_column.shape))
        return result

    def times_right(self, matrix: Matrix, roots: Sequence[Matrix]) -> Matrix:
        """Return `matrix` times that Λ."""
        result = np.empty_like(matrix)
        for root, span in zip(roots, self.spans, strict=True):
            by_column = matrix[:, span].reshape(len(matrix), len(root), -1)
            np.einsum("ril,ij->rjl", by_column, root, out=result[:, span].reshape(by_column.shape))
        return result


class CrossedSolved(Solved):
    """The solution for crossed factors, whose matrices Λ are the `roots`."""

    def __init__(self, problem: CrossedFactors, roots: Sequence[Matrix]) -> None:
        self._matrices, self._places = problem.coupling.matrices, problem.places
        largest, others = problem.largest, roots[1:]
        first = Elimination(largest.own, roots[0])
        reduced = times(first.inner, largest.with_model)
        own = problem.coupling.taken(-first.inner)
        own += problem.own
        pairs = zip(self._matrices, reduced, strict=True)
        with_model = problem.with_model - sum(matrix @ each.T for matrix, each in pairs)

        # This is the same elimination again, with one large matrix in place of many small ones.
        transposed = [root.T for root in others]
        half_scaled = problem.times_right(own, others)
        inverse, log_det = _inverse_of_penalized(problem.times_left(transposed, half_scaled))
        covariance = problem.times_left(others, problem.times_right(inverse, transposed))
        effects = _product(covariance, with_model)
        scores = with_model - _product(own, effects)

        self.log_det = first.log_det + log_det
        self.products = np.eye(effects.shape[1]) - with_model.T @ effects
        self.products -= summed_inner(largest.with_model, reduced)
        left_over = largest.with_model - [(matrix.T @ effects).T for matrix in self._matrices]
        self.factors = [first.solution(left_over, problem.coupling.explained(covariance))]
        for places, span in zip(self._places, problem.spans, strict=True):
            by_column = (len(places), -1, len(own))
            traces = np.einsum(
                "ilr,jlr->ij",
                half_scaled[span].reshape(by_column),
                inverse[span].reshape(by_column),
            )
            own_covariances = covariance[places[:, None], places]
            self.factors.append(
                FactorSolution(effects[places].mT, own_covariances, scores[places].mT, traces)
            )
        self._inner, self._covariance = first.inner, covariance

    def covariance_between(self, codes: Sequence[Indices], columns: Sequence[Matrix]) -> Vector:
        total = np.zeros(len(codes[0]))
        step = _BLOCK_CELLS // len(self._covariance)
        for rows in (slice(start, start + step) for start in range(0, len(total), step)):
            levels = codes[0][rows]
            # This is the covariance of each of the other effects with the factors taken so far.
            so_far = np.zeros((len(self._covariance), len(levels)))
            for places, code, z in zip(self._places, codes[1:], columns[1:], strict=True):
                for effects, values in zip(places[:, code[rows]], z[:, rows], strict=True):
                    total[rows] += values * so_far[effects, np.arange(len(levels))]
                for effects, values in zip(places[:, code[rows]], z[:, rows], strict=True):
                    so_far += self._covariance[effects].T * values
            # The largest factor's effects have the covariance −M B E with the others.
            shares = np.einsum("ijn,jn->in", self._inner[..., levels], columns[0][:, rows])
            for share, matrix in zip(shares, self._matrices, strict=True):
                total[rows] -= share * (matrix[:, levels] * so_far).sum(axis=0)
        return total


def _product(symmetric: Matrix, columns: Matrix) -> Matrix:
    """Multiply by SciPy's BLAS. The threads of NumPy's would slow the next factorization."""
    return np.asarray(blas.dgemm(1, symmetric.T, columns))


def _inverse_of_penalized(scaled: Matrix) -> tuple[Matrix, float]:
    """Return the inverse of I + ΛᵀCΛ and its log determinant, given ΛᵀCΛ, which is overwritten."""
    scaled[np.diag_indices(len(scaled))] += 1
    factor, failure = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError
    log_det = 2 * float(np.log(factor.diagonal()).sum())
    lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower.T + lower
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, log_det
