"""The profile likelihood of a power of the response (Box and Cox, 1964)."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import Chebyshev, chebpts2

from leastwise.data.sources.source import add_each
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Call, Expression, Name
from leastwise.linalg.solution import solve
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import chi_squared_quantile
from leastwise.support.errors import LeastwiseError, require_probability

WIDEST = 3.0  # the search covers the powers from minus this to plus this
# The powers that are easy to interpret, in order of preference, and how a formula writes each.
_FAMILIAR = {
    1: "{}",
    0: "log({})",
    0.5: "sqrt({})",
    -1: "I(1/{})",
    2: "I({}^2)",
    -0.5: "I(1/sqrt({}))",
    1 / 3: "I({}^(1/3))",
}


@dataclass(frozen=True)
class Profile:
    """The profile log likelihood on a fine grid of `powers`, with its maximum and its interval."""

    powers: Vector
    log_likelihoods: Vector
    power: float  # the power with the greatest likelihood
    interval: tuple[float, float]  # its likelihood-ratio interval, at `level`
    level: float
    cutoff: float  # the log likelihood at the ends of the interval

    @property
    def rounded(self) -> float:
        """The preferred familiar power in the interval or within 0.1 of the estimate.

        If there is none, it is the estimate to one decimal.
        """
        low, high = self.interval
        near = [p for p in _FAMILIAR if low <= p <= high or abs(p - self.power) < 0.1]
        return near[0] if near else round(self.power, 1)


def powered(response: Expression, power: float) -> Expression:
    """The response raised to a power, as a formula would write it. The power 0 is the logarithm."""
    text = response.text if isinstance(response, Name | Call) else f"({response})"
    template = _FAMILIAR.get(power, f"I({{}}^{power:g})")
    return parse_expression(template.replace("{}", text))


def profile(data: FittedData[LeastSquares], level: float = 0.95) -> Profile:
    """The profile likelihood of the power, from two passes over the rows.

    The first pass finds the RSS on a coarse grid of powers, in steps of 0.2. The second finds it at
    Chebyshev points within one step of the best. The rest is interpolated.
    """
    from scipy.interpolate import CubicSpline

    require_probability("level", level)
    fit = data.fit
    if fit.design.formula.offsets or not fit.rss:
        raise LeastwiseError("Box-Cox needs a model that has no offset and does not fit exactly.")
    coarse = np.linspace(-WIDEST, WIDEST, 31)
    coarse_rss = _scaled_rss(data, coarse)
    low, high = np.clip(coarse[coarse_rss.argmin()] + np.array([-0.2, 0.2]), -WIDEST, WIDEST)
    fine = low + (high - low) * (1 + chebpts2(25)) / 2
    fine_rss = _scaled_rss(data, fine)

    # Near its minimum the RSS is almost a parabola; far from it, its logarithm is almost a line.
    near = Chebyshev.fit(fine, fine_rss, len(fine) - 1)
    grid, places = np.unique(np.append(coarse, fine).round(9), return_index=True)
    far = CubicSpline(grid, np.log(np.append(coarse_rss, fine_rss)[places]))
    powers = np.union1d(np.linspace(-WIDEST, WIDEST, 60_001), np.linspace(low, high, 40_001))
    is_near = (low <= powers) & (powers <= high)
    log_rss = far(powers)
    log_rss[is_near] = np.log(np.maximum(near(powers[is_near]), 1e-14 * fine_rss.max()))

    likelihood = fit.figures["log_likelihood"] - fit.nobs / 2 * (log_rss - np.log(fit.rss))
    cutoff = likelihood.max() - chi_squared_quantile(level, 1) / 2
    inside = powers[likelihood >= cutoff]
    interval = float(inside[0]), float(inside[-1])
    best = float(powers[likelihood.argmax()])
    return Profile(powers, likelihood, best, interval, level, float(cutoff))


def _scaled_rss(data: FittedData[LeastSquares], powers: Vector) -> Vector:
    """The RSS of (y^λ − 1) / (λ g^(λ − 1)) for each power λ, where g is the geometric mean of y.

    Dividing by g^(λ − 1) allows for the Jacobian, so that the least RSS has the greatest
    likelihood.
    """
    fit = data.fit
    # y / unit is near 1, so its powers neither overflow nor vanish beside the 1 that is subtracted.
    unit = abs(fit.triangle.means[-1]) or 1.0
    # That change of unit shifts the transformed response by a constant, which must be put back. But
    # if the columns span a constant, as those of `0 + f` do, the shift would only cost digits.
    spans_constant = fit.design.formula.intercept or len(solve(fit.triangle, True).kept) == fit.rank
    constant = 0 if spans_constant else -_box_cox(-np.log([unit]), powers)

    def sums(fitted: FittedChunk) -> tuple[Matrix, Vector, float]:
        """A chunk's Qᵀz and zᵀz for the transformed response z at each power, and its Σ log y."""
        response = fitted.matrix.target
        if (response <= 0).any():
            row = int((response <= 0).argmax())
            raise LeastwiseError(
                f"Box-Cox needs a positive response, but {fit.design.formula.response} is "
                f"{response[row]:g} in {fitted.chunk.name_row(row)}."
            )
        logs = np.log(response / unit)
        z = fitted.matrix.weighted(_box_cox(logs, powers) + constant)
        qty = (fitted.compact_q @ z[:, fitted.counted].T).T
        return qty, np.einsum("ij,ij->i", z, z), float(logs[fitted.counted].sum())

    qty, squares, log_sum = data.reduce(sums, add_each, is_dense=not fit.large_factor)
    rss = np.maximum(squares - np.square(qty).sum(axis=1), 1e-15 * squares)
    return np.asarray(unit**2 * rss * np.exp(-2 * (powers - 1) * log_sum / fit.nobs))


def _box_cox(logs: Vector, powers: Vector) -> Matrix:
    """(y^λ − 1) / λ from the logarithms of y, with a row for each power λ. At λ = 0 it is log y."""
    return np.array([np.expm1(p * logs) / p if abs(p) > 1e-9 else logs for p in powers])
