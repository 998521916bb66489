"""The degrees of freedom of CR2: Satterthwaite (1946), and Tipton and Pustejovsky (2015).

Let the rows of C be some contrasts, in the fit's coordinates. CR2 estimates their covariance by Σ
s_g s_gᵀ, where s_g is the adjusted score of cluster g. Under independent normal errors of variance
1, the scores of clusters g and h have the covariance

    O_gh = (Y_g Cᵀ)ᵀ K (Y_h Cᵀ)  if g and h differ,
    O_gg = C N_g Cᵀ.

The matrices come from `cr2`. With a cluster's adjustment A_g and the covariance I + Z K Zᵀ of the
residuals, Y_g is Z_gᵀ A_g times the cluster's weighted regressors, and N_g is the covariance of its
adjusted score.

The degrees of freedom are those of the Wishart distribution that has the same mean, Σ O_gg, and the
same total variance, Σ tr(O_gh²) + tr(O_gh)² over all g and h.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, warn

_CELLS_AT_ONCE = 2**21  # contrasts are taken in runs that need about this many numbers in memory
_MOST_POOLED = 2_000  # cells in a cluster's matrix, past which pooling needs too much memory


@dataclass(frozen=True)
class ClusterMatrices:
    """A matrix M_g for each cluster.

    Each is held as two factors, M_g = leftᵀ right, because a small cluster's matrix has a small
    rank.
    """

    batches: list[tuple[Matrix, Matrix]]  # (left, right), each indexed by cluster, row and column

    @classmethod
    def of(cls, matrices: Matrix) -> "ClusterMatrices":
        """Wrap whole matrices, which are indexed by cluster, row and column."""
        return cls([(matrices.mT, np.eye(matrices.shape[2])[None])])

    @property
    def shape(self) -> tuple[int, int, int]:
        """The number of matrices, and the height and width of each."""
        left, right = self.batches[0]
        return sum(len(each) for each, _ in self.batches), left.shape[2], right.shape[2]

    def times(self, contrasts: Matrix) -> Iterator[Matrix]:
        """Yield M_g Cᵀ for each batch of clusters."""
        return (left.mT @ (right @ contrasts.T) for left, right in self.batches)

    def forms(self, contrasts: Matrix) -> Iterator[Matrix]:
        """Yield the quadratic forms C M_g Cᵀ for each batch of clusters."""
        return ((left @ contrasts.T).mT @ (right @ contrasts.T) for left, right in self.batches)

    def diagonals(self, contrasts: Matrix) -> Matrix:
        """Return the diagonal of C M_g Cᵀ, with a row for each cluster."""
        return np.vstack([(a @ contrasts.T * (b @ contrasts.T)).sum(1) for a, b in self.batches])

    def pooled(self) -> Matrix:
        """Return the principal components of the matrices, which can stand in for them.

        Any sum over the clusters that is quadratic in M_g is the same over the components. There
        are at most as many components as cells in one matrix, however many clusters there are.
        """
        count, height, width = self.shape
        flat = ((left.mT @ right).reshape(len(left), -1) for left, right in self.batches)
        if count > height * width:  # decompose whichever matrix of cross products is smaller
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
    """The matrices from which the degrees of freedom of any contrasts follow."""

    kernel: Matrix  # K
    own: ClusterMatrices  # N_g
    shared: ClusterMatrices  # Y_g
    overlap: ClusterMatrices  # Y_gᵀ K Y_g, which a sum over all pairs wrongly counts for g = h
    mean: Matrix  # Σ N_g

    @cached_property
    def pooled(self) -> "Satterthwaite":
        """The same sums, with principal components in place of the clusters."""
        stacks = (
            ClusterMatrices.of(each.pooled()) for each in (self.own, self.shared, self.overlap)
        )
        own, shared, overlap = stacks
        return Satterthwaite(self.kernel, own, shared, overlap, self.mean)

    def df(self, contrasts: Matrix) -> Vector:
        """Return the degrees of freedom of each contrast (a row), taken by itself."""
        count, height, width = self.shared.shape
        pooling_pays = height * width < min(count, len(contrasts), _MOST_POOLED)
        sums = self.pooled if pooling_pays else self
        step = max(_CELLS_AT_ONCE // max(sums.shared.shape[0] * height, 1), 1)
        runs = np.split(contrasts, range(step, len(contrasts), step))
        return np.concatenate([sums._df(run) for run in runs])

    @np.errstate(all="ignore")
    def _df(self, contrasts: Matrix) -> Vector:
        """Return (Σ O_gg)² / Σ O_gh² for each contrast, whose O_gh are single numbers."""
        y = np.concatenate(list(self.shared.times(contrasts))).transpose(2, 0, 1).copy()
        # For each contrast, y has a row for each cluster. The squares of y K yᵀ and yᵀ y K have the
        # same trace, so the smaller of the two is formed.
        has_few_clusters = y.shape[1] < y.shape[2]
        pairs = y @ self.kernel @ y.mT if has_few_clusters else y.mT @ y @ self.kernel
        variances = np.einsum("cgh,chg->c", pairs, pairs)
        variances += np.square(self.own.diagonals(contrasts)).sum(axis=0)
        variances -= np.square(self.overlap.diagonals(contrasts)).sum(axis=0)
        return np.asarray((contrasts @ self.mean * contrasts).sum(axis=1) ** 2 / variances)

    @np.errstate(all="ignore")
    def wishart_df(self, contrasts: Matrix) -> float:
        """Return the degrees of freedom of all the contrasts together, or NaN if that fails.

        Once q contrasts are scaled so that the mean is I, this is q (q + 1) over the total
        variance.
        """
        count, height, _ = self.shared.shape
        size = len(contrasts)
        # The sum over pairs of clusters can be taken pair by pair, or from the second moments of
        # the Y_g Cᵀ. The cheaper route is used.
        work_by_pairs = count**2 * size**2 * height
        work_by_moments = count * (height * size) ** 2
        if min(work_by_pairs, work_by_moments) > limits.CR2_WORK:
            warn(f"With so many clusters, CR2 has no joint test of {size} equations. Use CR1.")
            return np.nan
        values, axes = np.linalg.eigh(contrasts @ self.mean @ contrasts.T)
        if not values[0] > 1e-100:  # the clusters show nothing of some combination
            return np.nan
        contrasts = (axes / np.sqrt(values)).T @ contrasts  # so that the mean is I
        variance = sum(map(_total_variance, self.own.forms(contrasts)))
        variance -= sum(map(_total_variance, self.overlap.forms(contrasts)))
        if work_by_pairs < work_by_moments:
            y = np.concatenate(list(self.shared.times(contrasts)))
            kernel_times_y = np.hstack(list(self.kernel @ y))
            # Each item holds the O_gh of one cluster g with every cluster h.
            covariances = ((x.T @ kernel_times_y).reshape(size, -1, size).swapaxes(0, 1) for x in y)
            variance += sum(map(_total_variance, covariances))
        else:
            flat = (y.reshape(len(y), -1) for y in self.shared.times(contrasts))
            moments = np.reshape(sum(y.T @ y for y in flat), (height, -1))
            moments = (self.kernel @ moments).reshape(height, size, height, size)
            variance += np.einsum("asbt,bsat->", moments, moments)
            variance += np.einsum("asbt,btas->", moments, moments)
        return float(np.divide(size * (size + 1), variance))


@dataclass(frozen=True)
class KnownDegrees:
    """Stands in for `Satterthwaite` in a saved model that was too wide to keep those matrices.

    It knows only the degrees of freedom that a summary shows, and refuses any other contrast.
    """

    directions: Matrix  # each coefficient's coordinates, as a row of length 1
    by_coefficient: Vector  # the degrees of freedom of each coefficient
    of_all_slopes: float  # the Wishart degrees of freedom of the test that all slopes are 0
    slopes: int  # the number of slopes

    def df(self, contrasts: Matrix) -> Vector:
        """Return the degrees of freedom of unit contrasts, each of which must be a coefficient."""
        cosines = np.abs(contrasts @ self.directions.T)
        if (cosines.max(axis=1, initial=0) < 1 - 1e-12).any():
            raise self._unknown()
        return np.asarray(self.by_coefficient[cosines.argmax(axis=1)])

    def wishart_df(self, contrasts: Matrix) -> float:
        """Return the joint degrees of freedom of all the slopes, or of a single coefficient."""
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


def _total_variance(forms: Matrix) -> float:
    """Return Σ tr(O²) + tr(O)² over a stack of square matrices O."""
    traces = np.einsum("gss->g", forms)
    return float(np.einsum("gst,gts->", forms, forms) + traces @ traces)
