"""CR2's degrees of freedom: Satterthwaite (1946), Tipton and Pustejovsky (2015).

For contrasts C, the estimated covariance is a sum over clusters of squared normal vectors. Those of
clusters g and h covary by O_gh = (Y_g Cᵀ)ᵀ K (Y_h Cᵀ) if they differ, and O_gg = C N_g Cᵀ. The df
are those of the Wishart with the same mean, Σ O_gg, and total variance, Σ tr(O_gh²) + tr(O_gh)².
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, warn

_CELLS_AT_ONCE = 2**21
_MOST_POOLED = 2_000  # cells in a cluster's matrix, past which pooling needs too much memory


@dataclass(frozen=True)
class Stack:
    """A matrix for each cluster, as leftᵀ right, since a small cluster's has a small rank."""

    batches: list[tuple[Matrix, Matrix]]  # each by cluster, row and column

    @classmethod
    def of(cls, matrices: Matrix) -> "Stack":
        return cls([(matrices.mT, np.eye(matrices.shape[2])[None])])

    @property
    def shape(self) -> tuple[int, int, int]:
        left, right = self.batches[0]
        return sum(len(each) for each, _ in self.batches), left.shape[2], right.shape[2]

    def times(self, contrasts: Matrix) -> Iterator[Matrix]:
        return (left.mT @ (right @ contrasts.T) for left, right in self.batches)

    def forms(self, contrasts: Matrix) -> Iterator[Matrix]:
        """C M Cᵀ."""
        return ((left @ contrasts.T).mT @ (right @ contrasts.T) for left, right in self.batches)

    def diagonals(self, contrasts: Matrix) -> Matrix:
        """Those of the forms."""
        return np.vstack([(a @ contrasts.T * (b @ contrasts.T)).sum(1) for a, b in self.batches])

    def pooled(self) -> Matrix:
        """Principal components: as few matrices as give every quadratic sum, and no more detail."""
        count, height, width = self.shape
        flat = ((left.mT @ right).reshape(len(left), -1) for left, right in self.batches)
        if count > height * width:
            squares, axes = np.linalg.eigh(sum(each.T @ each for each in flat))
            components = (axes * np.sqrt(np.abs(squares))).T
        else:
            matrices = np.vstack(list(flat))
            squares, axes = np.linalg.eigh(matrices @ matrices.T)
            components = axes.T @ matrices
        components = components[squares >= 1e-15 * squares.max(initial=0)]
        return np.asarray(components.reshape(len(components), height, width))


@dataclass(frozen=True)
class Satterthwaite:
    kernel: Matrix  # K
    own: Stack  # N_g
    shared: Stack  # Y_g
    overlap: Stack  # Y_gᵀ K Y_g, which a sum over all pairs counts in place of N_g
    mean: Matrix  # Σ N_g

    @cached_property
    def pooled(self) -> "Satterthwaite":
        stacks = (Stack.of(each.pooled()) for each in (self.own, self.shared, self.overlap))
        own, shared, overlap = stacks
        return Satterthwaite(self.kernel, own, shared, overlap, self.mean)

    def df(self, contrasts: Matrix) -> Vector:
        """Of each row by itself."""
        count, height, width = self.shared.shape
        pays = height * width < min(count, len(contrasts), _MOST_POOLED)
        sums = self.pooled if pays else self
        step = max(_CELLS_AT_ONCE // max(sums.shared.shape[0] * height, 1), 1)
        runs = np.split(contrasts, range(step, len(contrasts), step))
        return np.concatenate([sums._df(run) for run in runs])

    @np.errstate(all="ignore")
    def _df(self, contrasts: Matrix) -> Vector:
        y = np.concatenate(list(self.shared.times(contrasts))).transpose(2, 0, 1).copy()
        is_short = y.shape[1] < y.shape[2]
        pairs = y @ self.kernel @ y.mT if is_short else y.mT @ y @ self.kernel
        variances = np.einsum("cgh,chg->c", pairs, pairs)
        variances += np.square(self.own.diagonals(contrasts)).sum(axis=0)
        variances -= np.square(self.overlap.diagonals(contrasts)).sum(axis=0)
        return np.asarray((contrasts @ self.mean * contrasts).sum(axis=1) ** 2 / variances)

    @np.errstate(all="ignore")
    def wishart_df(self, contrasts: Matrix) -> float:
        """Of all the rows together."""
        (count, height, _), size = self.shared.shape, len(contrasts)
        by_pairs, by_columns = count**2 * size**2 * height, count * (height * size) ** 2
        if min(by_pairs, by_columns) > limits.CR2_WORK:
            warn(f"With so many clusters, CR2 has no joint test of {size} equations. Use CR1.")
            return np.nan
        values, axes = np.linalg.eigh(contrasts @ self.mean @ contrasts.T)
        if not values[0] > 1e-100:  # the clusters show nothing of some combination
            return np.nan
        contrasts = (axes / np.sqrt(values)).T @ contrasts  # so that the mean is I
        variance = sum(map(_variance, self.own.forms(contrasts)))
        variance -= sum(map(_variance, self.overlap.forms(contrasts)))
        if by_pairs < by_columns:
            y = np.concatenate(list(self.shared.times(contrasts)))
            every = np.hstack(list(self.kernel @ y))
            variance += sum(
                _variance((x.T @ every).reshape(size, -1, size).swapaxes(0, 1)) for x in y
            )
        else:
            flat = (y.reshape(len(y), -1) for y in self.shared.times(contrasts))
            moments = np.reshape(sum(y.T @ y for y in flat), (height, -1))
            moments = (self.kernel @ moments).reshape(height, size, height, size)
            variance += np.einsum("asbt,bsat->", moments, moments)
            variance += np.einsum("asbt,btas->", moments, moments)
        return float(np.divide(size * (size + 1), variance))


@dataclass(frozen=True)
class KnownDegrees:
    """Only the degrees of freedom that a summary shows, for a model too wide to save them all."""

    directions: Matrix  # of the coefficients
    by_coefficient: Vector
    of_all_slopes: float
    slopes: int

    def df(self, contrasts: Matrix) -> Vector:
        alike = np.abs(contrasts @ self.directions.T)
        if (alike.max(axis=1, initial=0) < 1 - 1e-12).any():
            raise self._unknown()
        return np.asarray(self.by_coefficient[alike.argmax(axis=1)])

    def wishart_df(self, contrasts: Matrix) -> float:
        rank = len(self.directions)
        if np.array_equal(contrasts, np.eye(self.slopes, rank, rank - self.slopes)):
            return self.of_all_slopes
        if len(contrasts) > 1:
            raise self._unknown()
        return float(self.df(contrasts)[0])

    @staticmethod
    def _unknown() -> LeastwiseError:
        return LeastwiseError(
            "With so many columns, a saved model keeps CR2's degrees of freedom only for its "
            'coefficients. Refit it with update(data=...), or save it with kind="CR1".'
        )


def _variance(forms: Matrix) -> float:
    traces = np.einsum("gss->g", forms)
    return float(np.einsum("gst,gts->", forms, forms) + traces @ traces)
