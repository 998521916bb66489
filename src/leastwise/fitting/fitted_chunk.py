"""Some rows of a fit, with their fitted values, residuals, scores and influence."""

import numpy as np

from leastwise.data.sources.excerpts import lottery
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.linalg.factored import Compact
from leastwise.linalg.projection import DevianceInfluence, Influence, Projection
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property
from leastwise.support.distributions import ratio

# A row is sampled if its own lottery number is small. Adding this to the rows' positions gives
# unrelated numbers, so that a sample's quantile residuals are not all low.
_OTHER_LOTTERY = 2**62
RESIDUAL_KINDS = ["response", "pearson", "deviance", "working", "quantile"]


class FittedChunk:
    """Some of the rows that a fit used, with their fitted `values` and `residuals`.

    Rows of zero weight are included. `counted` selects the rows of positive weight, and `linear`
    is the linear predictor.
    """

    def __init__(self, fit: Fit, matrix: ModelMatrix) -> None:
        self.fit = fit
        self.matrix = matrix
        self.chunk = matrix.chunk
        self.counted = matrix.counted
        self.linear, self.residuals = fit.linear_predictor(matrix)
        self.values = fit.link.mean(self.linear)
        self.weighted_residuals = fit.weighted_residuals(matrix, self.linear, self.residuals)
        self.deviance = float(np.square(self.deviance_residuals).sum())
        if not fit.residual_squares:  # The fit is exact, so these residuals are rounding noise.
            self.residuals[self.counted] = self.weighted_residuals[self.counted] = 0

    @cached_property
    def deviance_residuals(self) -> Vector:
        """Return the signed root of each row's deviance. Without a family, those are Pearson's."""
        family, y = self.fit.family, self.matrix.response
        if family is None or y is None:
            return self.weighted_residuals
        deviances = np.maximum(family.deviances(y, family.inside(self.values)), 0)
        return self.matrix.weighted(np.sign(self.residuals) * np.sqrt(deviances))

    @cached_property
    def quantile_residuals(self) -> Vector:
        """Return residuals that are standard normal if the model is right (Dunn and Smyth, 1996).

        For a count, each is drawn at random between those of that count and of the one below. The
        draw depends only on the row's position.
        """
        fit, y = self.fit, self.matrix.response
        if fit.family is None or y is None:
            return ratio(self.weighted_residuals, fit.scale)
        draws = lottery(self.chunk.positions() + _OTHER_LOTTERY)
        weights = 1.0 if self.matrix.weights is None else self.matrix.weights
        trials = fit.trials(self.matrix)
        return fit.family.quantile_residuals(y, self.values, weights, trials, fit.scale**2, draws)

    def residuals_of(self, kind: str) -> Vector:
        """Return the residuals of one of the `RESIDUAL_KINDS`."""
        if kind == "working" and self.fit.family:
            return self.working.residuals
        if kind == "quantile":
            return self.quantile_residuals
        by_kind = {"pearson": self.weighted_residuals, "deviance": self.deviance_residuals}
        return by_kind.get(kind, self.residuals)

    @cached_property
    def working(self) -> WorkingRows:
        """Return these rows' terms in the estimating equations."""
        return self.fit.working_rows(self.matrix, self.linear, self.residuals)

    @property
    def regressors(self) -> ModelMatrix:
        return self.working.regressors

    @cached_property
    def score_factors(self) -> Vector:
        """Return the weighted working residuals. A row's score is its column of `q` times this."""
        return self.regressors.weighted(self.working.residuals)

    @property
    def scores(self) -> Matrix:
        """Return the score of each row of positive weight as a column, on the axes of `q`."""
        return (self.q * self.score_factors)[:, self.counted]

    @cached_property
    def q(self) -> Matrix:
        """Return these rows of Q in √W X = QR, transposed, using the working W and regressors."""
        return self.regressors.weighted(self.fit.coordinates(self.regressors))

    @cached_property
    def compact_q(self) -> Compact:
        """Return `q` for the rows of positive weight, as a `Factored` matrix if that is quicker."""
        factor = self.fit.large_factor
        if factor and self.matrix.size > 4 * self.fit.rank:
            return factor.q(self.regressors.without_zero_weights())
        return self.q[:, self.counted]

    @cached_property
    def influence(self) -> Influence:
        """Return these rows' leverage and influence measures. A large factor spares forming Q."""
        fit = self.fit
        factor = fit.large_factor
        if factor:
            leverage = factor.leverage(self.regressors)
        else:
            leverage = np.einsum("ij,ij->j", self.q, self.q)
        leverage += fit.effects.leverage(self.regressors)
        squares = fit.scale**2 * fit.df_residual if fit.df_residual else 0.0
        usual = self.weighted_residuals, leverage, squares, fit.parameters, fit.df_residual
        if fit.family is None:
            return Influence(*usual)
        deviance = fit.deviance if fit.family.has_dispersion else None
        return DevianceInfluence(*usual, self.deviance_residuals, deviance)

    @cached_property
    def projection(self) -> Projection:
        """Return `influence` together with `q`, so that columns can be added without refitting."""
        own = self.influence
        return Projection(own.residuals, own.leverage, own.rss, own.rank, own.df, self.q)

    def as_regressors(self, columns: Matrix) -> Matrix:
        """Return new columns ready for `projection`: cleared of absorbed effects, and weighted."""
        return self.regressors.weighted(self.fit.effects.swept(columns, self.regressors))
