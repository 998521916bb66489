"""The draws of the wild cluster bootstrap, from sums by cluster: Roodman and others (2019).

A draw fits the model under the null hypothesis, gives the residuals of each cluster g a random sign
v_g, and finds the clustered t statistic of the data that results. None of that needs the rows.

Let U hold orthonormal columns for the weighted model, of which the first are Q, the coefficients'.
Let the estimate lie δ from the null value, along the unit direction a. The null's residuals are
then e + δ Q a, and a cluster's sum of scores is s_g = U_gᵀe_g + δ U_gᵀQ_g a. A draw moves the fit
by m = Σ v_g s_g, and leaves the cluster with the score v_g s_g·a − m·U_gᵀQ_g a. Both are linear in
δ, so a few numbers for each draw give its t under every null value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError

_BLOCK_CELLS = 2**18  # The signs come in blocks of about this many, which fit in the cache.
_TIED = 1 - 1e-9  # A draw that reaches this share of the observed statistic ties with it.
_FARTHEST = 2.0**20  # If a null value this many standard errors away is accepted, all of them are.
_HALVINGS = 44  # This many narrow a confidence limit to about 13 digits.


@dataclass(frozen=True)
class SignedT:
    """The t statistics of one estimate's draws, under any null value.

    Where the data's own t is τ, a draw's is (n₀ + n₁ τ) / √(d₀ + d₁ τ + d₂ τ²). `terms` has a row
    for each of those five, and a column for each draw.
    """

    terms: Matrix

    def p_value(self, t: float) -> float:
        """Return the share of the draws, and of the data itself, that are as far from 0 as `t`."""
        n0, n1, d0, d1, d2 = self.terms
        is_beyond = (n0 + n1 * t) ** 2 >= _TIED * t**2 * (d0 + t * (d1 + t * d2))
        return (1 + np.count_nonzero(is_beyond)) / (1 + len(is_beyond))

    def reach(self, side: int, observed: float, level: float) -> float:
        """Return the |t| beyond which the test rejects, for t of the sign `side`.

        The p-value need not fall steadily as |t| grows. So the search starts from the `observed` t,
        and then the interval holds 0 exactly when the test of 0 does not reject.
        """

        def accepts(distance: float) -> bool:
            return self.p_value(side * distance) > 1 - level + 1e-12

        inner, outer = 0.0, side * observed if 0 < side * observed < _FARTHEST else 1.0
        while accepts(outer):
            if outer > _FARTHEST:
                return np.inf
            inner, outer = outer, max(2 * outer, 1)
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            inner, outer = (middle, outer) if accepts(middle) else (inner, middle)
        return inner


@dataclass(frozen=True)
class ClusterSums:
    """What the draws need of each cluster. The first axis of both arrays is the cluster."""

    scores: Matrix  # U_gᵀe_g
    products: Matrix  # U_gᵀQ_g
    in_hat: Vector  # This is 0 for a column of U that the others span, and otherwise 1.
    draws: int
    seed: int

    @property
    def uses_every_pattern(self) -> bool:
        return bool(2 ** len(self.scores) <= self.draws)

    def of_direction(self, direction: Vector, std_error: float) -> SignedT:
        """Return the draws of the estimate along a unit direction, which has this `std_error`."""
        pulls = self.products @ direction
        # Two sets of scores make up a draw: those of the fit, and their change for each unit of t.
        both = self.scores, std_error * pulls
        own = [scores[:, : len(direction)] @ direction for scores in both]
        # The data's own t has CR1's correction for size, and so each draw's must have it too.
        correction = std_error**2 / (own[0] @ own[0])
        blocks = []
        for signs in self._signs():
            fixed, moving = (
                signs * along - (signs @ scores * self.in_hat) @ pulls.T
                for scores, along in zip(both, own, strict=True)
            )
            squares = (
                np.vecdot(fixed, fixed),
                2 * np.vecdot(fixed, moving),
                np.vecdot(moving, moving),
            )
            blocks.append([signs @ own[0], signs @ own[1], *(correction * x for x in squares)])
        return SignedT(np.hstack(blocks))

    def joint_p_value(self, basis: Matrix, departures: Vector) -> float:
        """Return the p-value of Wald's statistic, with the arguments of `Covariance.joint_test`."""
        pulls = self.products @ basis.T
        null_scores = self.scores + pulls @ departures
        own = null_scores[:, : basis.shape[1]] @ basis.T
        observed = _wald(departures, self.scores[:, : basis.shape[1]] @ basis.T)
        beyond = count = 1  # The data itself counts as a draw.
        for signs in self._signs(len(basis)):
            moves = signs @ null_scores * self.in_hat
            scores = signs[..., None] * own - np.tensordot(moves, pulls, (1, 1))
            beyond += int(np.count_nonzero(_wald(signs @ own, scores) >= _TIED * observed))
            count += len(signs)
        return beyond / count

    def _signs(self, width: int = 1) -> Iterator[Matrix]:
        """Yield the same signs at each call, in blocks with a row for each draw.

        A block is smaller if the caller needs `width` numbers for each sign. Of all the patterns,
        those that end in −1 are left out, since each has the t of its opposite. So is the pattern
        that changes no sign, which is the data itself.
        """
        clusters = len(self.scores)
        count = 2 ** (clusters - 1) - 1 if self.uses_every_pattern else self.draws
        step = max(_BLOCK_CELLS // (clusters * width), 1)
        stream = np.random.PCG64(self.seed)
        for start in range(0, count, step):
            size = min(step, count - start)
            if self.uses_every_pattern:
                words = np.arange(start + 1, start + size + 1, dtype=np.uint64)[:, None]
            else:
                words = stream.random_raw((size, math.ceil(clusters / 64)))
            octets = words.astype("<u8").view(np.uint8)
            yield 1 - 2.0 * np.unpackbits(octets, 1, clusters, bitorder="little")


@dataclass(frozen=True)
class KeptDraws:
    """What a saved model has in place of `ClusterSums`, which could reveal a small cluster's rows.

    It can test each coefficient against any value, and all the slopes against 0.
    """

    directions: Matrix  # This has a row for each coefficient that has a standard error.
    by_coefficient: list[SignedT]
    slopes: Vector  # The estimates lie this far from all slopes being 0, in the fit's coordinates.
    slope_count: int
    p_value_of_slopes: float
    draws: int
    seed: int

    def of_direction(self, direction: Vector, std_error: float) -> SignedT:
        for known, draws in zip(self.directions, self.by_coefficient, strict=True):
            if np.abs(direction - known).max() < 1e-9:
                return draws
            if np.abs(direction + known).max() < 1e-9:  # The opposite estimate has the opposite t.
                return SignedT(draws.terms * np.array([[1], [-1], [1], [-1], [1]]))
        raise _needs_rows()

    def joint_p_value(self, basis: Matrix, departures: Vector) -> float:
        intercepts = basis.shape[1] - self.slope_count
        is_of_slopes = len(basis) == self.slope_count and np.allclose(basis[:, :intercepts], 0)
        missed = np.linalg.norm(departures @ basis - self.slopes)
        if is_of_slopes and missed <= 1e-9 * np.linalg.norm(self.slopes):
            return self.p_value_of_slopes
        raise _needs_rows()


def _needs_rows() -> LeastwiseError:
    return LeastwiseError(
        "A saved model has the wild bootstrap of each coefficient, and of all the slopes together. "
        "Any other test or interval needs the rows. Fit it again with update(data=...)."
    )


def _wald(departures: Matrix, scores: Matrix) -> Vector:
    """Return Wald's statistic for each draw, whose `scores` have a row for each cluster."""
    variances, axes = np.linalg.eigh(scores.mT @ scores)
    along = (departures[..., None, :] @ axes)[..., 0, :]
    # A draw whose covariance is singular has an infinite statistic.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray((along**2 / np.maximum(variances, 0)).sum(axis=-1))
