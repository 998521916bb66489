"""AR(1) errors, whose correlation is ρᵈ between rows of one unit that are d steps apart in time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.design.ids import places_within
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.gls.correlated_fit import CorrelatedFit
from leastwise.estimators.gls.held_rows import held_rows
from leastwise.estimators.gls.neighbours import UNRELATED, Neighbours, WhitenedProducts
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.reestimated import CoefficientShift
from leastwise.estimators.reml.criterion import Criterion
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.summary_text import SummaryText
from leastwise.linalg.factored import stacked
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.display.number_formats import format_general
from leastwise.support.errors import LeastwiseError, plural

# The search covers atanh ρ from minus half of this up to this: ρ from −0.9998 to 1 − 3 × 10⁻⁸.
_FARTHEST = 9.0
_NEAR_ONE = 0.999  # above this ρ, a note says that the errors are like a random walk


class AutoregressiveFit(CorrelatedFit):
    """A fit with AR(1) errors. `step` says in words how far apart times with the correlation ρ are.

    `gaps` counts the neighbouring rows that are more than one step apart.
    """

    variance_parameters = 2

    def __init__(
        self,
        estimator: Estimator,
        start: Linearization,
        shift: CoefficientShift,
        log_likelihood: float | None,
        rho: float,
        step: str,
        gaps: int,
    ) -> None:
        super().__init__(estimator, start, shift, log_likelihood)
        self.rho, self.step, self.gaps = rho, step, gaps

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Subtract from each row what the one before it predicts (Prais and Winsten, 1954)."""
        occasions = Occasions.of(self.design, matrix.chunk)
        order, units = occasions.order(), occasions.units.codes
        recipe = self.design.recipe
        times = (
            places_within(units) if recipe.unit and not recipe.time else occasions.steps().counts
        )
        gaps = _gaps(units[order], times[order])
        correlations = np.where(gaps == UNRELATED, 0, self.rho**gaps)
        innovations = weighted[..., order[1:]] - correlations * weighted[..., order[:-1]]
        result = weighted.copy()
        result[..., order[1:]] = innovations / np.sqrt(1 - correlations**2)
        return result

    @property
    def figures(self) -> dict[str, float]:
        return super().figures | {"rho": self.rho}

    @property
    def summary_text(self) -> SummaryText:
        unit, time = self.design.recipe.unit, self.design.recipe.time
        along = f"in {time}, for a step of {self.step}" if time else "along the rows"
        within = f" within {unit}" if unit else ""
        return self.text_with(
            f"AR(1) errors{within} {along}, by REML: rho = {format_general(self.rho)}"
        )

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.gls.record import SavedAutoregressiveFit

        own = {name: getattr(self, name) for name in ("log_likelihood", "rho", "step", "gaps")}
        return SavedAutoregressiveFit.state_of(self.coefficient_shift, **own)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.rho > _NEAR_ONE and self.gaps < self.nobs / 2:
            notes.append(
                "With rho so near 1 the errors wander like a random walk, and neither the "
                "intercept nor the residual standard error means much. Model the changes instead."
            )
        if self.gaps and not self.design.recipe.time:
            notes.append(
                f"The rows that were left out make {plural(self.gaps, 'gap')} in time. If they are "
                "no part of the series, give time=."
            )
        return notes


def autoregressive_fit(estimator: Estimator, data: FittedData[LeastSquares]) -> AutoregressiveFit:
    """Return the REML fit, given the least-squares fit and its rows."""
    from scipy.optimize import minimize_scalar

    start, recipe = data.fit, data.fit.design.recipe
    neighbours, step = _sorted(data) if recipe.unit or recipe.time else (_streamed(data), "1")
    by_gap = neighbours.by_gap()
    if not by_gap:
        raise LeastwiseError(
            f"No {recipe.unit} has two rows, so there is no correlation to estimate. Use lm()."
        )
    # Rows that all skip alike, as when every other one is chosen, are one step apart.
    shared = 1 if recipe.time else math.gcd(*by_gap)
    products = WhitenedProducts(by_gap, shared)

    def criterion(z: float) -> Criterion:
        return Criterion.of(*products.at(np.tanh(z)), start.nobs, is_restricted=True)

    def deviance(z: float) -> float:
        return criterion(z).deviance

    # The likelihood may have several peaks, so a grid finds the highest before it is refined. If
    # all the gaps are even, the sign of ρ is unknown, and is taken as positive.
    grid = np.linspace(-_FARTHEST / 2, _FARTHEST, 55)
    grid = grid if (products.gaps % 2).any() else grid[grid >= 0]
    best = int(np.argmin(list(map(deviance, grid))))
    bounds = grid[max(best - 1, 0) : best + 2][[0, -1]]
    z = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9}).x
    found, linearization = criterion(z), start.linearization
    return AutoregressiveFit(
        estimator,
        linearization,
        found.shift_from(linearization),
        found.log_likelihood(linearization),
        float(np.tanh(z)),
        step,
        sum(sums.count for gap, sums in by_gap.items() if gap > shared),
    )


def _streamed(data: FittedData[LeastSquares]) -> Neighbours:
    """Sum one series whose rows are in order of time, a chunk at a time."""
    start, source = data.fit, data.problem.source
    source.require_order("gls", ", or give time=")
    # Under by=, the rows of the other groups are no gaps in this group's series.
    own = source.own_positions() if start.design.recipe.group else None

    def of_chunk(fitted: FittedChunk) -> Neighbours:
        residuals = fitted.weighted_residuals[fitted.counted] / start.rss**0.5
        positions = fitted.chunk.positions()[fitted.counted]
        times = positions if own is None else own.searchsorted(positions)
        return Neighbours.of(stacked(fitted.compact_q, residuals), times)

    return data.reduce(of_chunk, Neighbours.merge, is_dense=not start.large_factor)


def _sorted(data: FittedData[LeastSquares]) -> tuple[Neighbours, str]:
    """Sum the series of every unit, and return the sums with the step of time in words."""
    occasions, rows = held_rows(data)
    order, steps = occasions.order(), occasions.steps()
    times = steps.counts[order]
    gaps = _gaps(occasions.units.codes[order], times)
    return Neighbours.of(rows.take(order, axis=1), times, gaps), steps.step


def _gaps(units: Indices, times: Indices) -> Indices:
    """Return the steps from each row to the next, for rows sorted by unit and time."""
    return np.where(np.diff(units) == 0, np.diff(times), UNRELATED)
