"""The elastic net's coefficients from a triangle, for many penalties at once."""

import math

import numpy as np

from leastwise.linalg.shrinkage import Lasso, Ridge
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

# Ridge alone sets no slope to 0 at any penalty. So, as in glmnet, the sequence of penalties starts
# where it would for this α.
_LEAST_ALPHA = 1e-3
# Beside a diagonal of 1 in ZᵀZ, a ridge below this would be lost to rounding.
_LEAST_RIDGE = 1e-12


class ElasticNet(Lasso):
    """The elastic net, whose penalty is λ [α‖b‖₁ + (1 − α)‖b‖² / 2s].

    Here s is the standard deviation of the response. Dividing by it is glmnet's convention, and
    makes α mean the same whatever the response's units. The slopes are not linear in λ, as the
    lasso's are. So each penalty is solved exactly by an active-set method, which starts from the
    solution at the penalty before.
    """

    def __init__(self, triangle: Triangle, intercept: bool, alpha: float) -> None:
        super().__init__(triangle, intercept)
        self.alpha = alpha
        self.selects = alpha > 0
        self._ridge_alone = None if self.selects else Ridge(triangle, intercept)
        self._spread = math.hypot(*self.y) or 1.0

    def penalties(self) -> Vector:
        return super().penalties() / max(self.alpha, _LEAST_ALPHA)

    def standardized(self, penalties: Vector) -> Matrix:
        if self._ridge_alone:  # One SVD then serves every penalty.
            return self._ridge_alone.standardized(penalties / self._spread)
        # Coming down the usual sequence first is quicker than starting cold at a small penalty.
        usual = self.penalties()
        approach = usual[usual > penalties[0]]
        slopes: Vector = np.zeros(self.z.shape[1])
        path = []
        for penalty in [*approach, *penalties]:
            if self._ridge(penalty) < _LEAST_RIDGE:
                (slopes,) = super().standardized(np.array([self.alpha * penalty]))
            else:
                slopes = self._solved(self.alpha * penalty, self._ridge(penalty), slopes)
            path.append(slopes)
        return np.array(path[len(approach) :])

    def degrees_of_freedom(self, penalty: float, slopes: Vector) -> float:
        """Return the trace of the hat matrix of a ridge regression on the columns in use."""
        variances = np.linalg.svd(self.z[:, slopes != 0], compute_uv=False) ** 2
        return float((variances / (variances + self._ridge(penalty))).sum())

    def _ridge(self, penalty: float) -> float:
        return penalty * (1 - self.alpha) / self._spread

    @cached_property
    def _gram(self) -> Matrix:
        return self.z.T @ self.z

    def _solved(self, threshold: float, ridge: float, start: Vector) -> Vector:
        """Return the b that minimizes ‖y − Z b‖²/2 + `threshold` ‖b‖₁ + `ridge` ‖b‖²/2.

        With the signs of b known, that is a linear system. Each step moves towards its solution,
        and stops early where a slope reaches 0, whose column then leaves. At the solution, every
        column whose product with the residuals is beyond the threshold enters.
        """
        products = self.y @ self.z
        b, signs = start.copy(), np.sign(start)
        for _ in range(100 * (len(b) + 1)):
            active = np.flatnonzero(signs)
            system = self._gram[np.ix_(active, active)] + ridge * np.eye(len(active))
            target = np.zeros(len(b))
            target[active] = np.linalg.solve(system, products[active] - threshold * signs[active])
            crossing = np.flatnonzero(target * signs < 0)
            if len(crossing):
                shares = b[crossing] / (b[crossing] - target[crossing])
                b += shares.min() * (target - b)
                leaving = crossing[shares == shares.min()]
                b[leaving] = signs[leaving] = 0
                continue
            b = target
            pulls = products - self._gram @ b
            entering = (signs == 0) & (np.abs(pulls) > threshold + 1e-13 * self._spread)
            if not entering.any():
                return b
            signs[entering] = np.sign(pulls[entering])
        raise LeastwiseError("The elastic net does not settle. Remove nearly collinear columns.")
