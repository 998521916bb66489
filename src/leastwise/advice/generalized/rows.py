"""The rows of a generalized linear model as the checks read them, and trial fits to those rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.examination import attempted, fitted_to, refitted
from leastwise.advice.findings import Offer
from leastwise.data.sources.chunk import Chunk
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.family import Family
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Formula
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Vector
from leastwise.support.caching import cached_property
from leastwise.support.distributions import f_p_value

_MOST_DISTINCT = 0.8  # in a table of frequencies, at most this share of the fitted values differ


@dataclass(frozen=True)
class Rows:
    """Some fitted rows of positive weight, with what their responses and weights mean.

    The weights of a count can mean two things. They are frequencies if they are whole numbers, rows
    share their predictors as in a table, and the standard errors are classical. Otherwise they are
    sampling weights, whose overall size means nothing.

    Attributes:
        model: The fit that is being checked. `fitted` may be a trial fit that differs from it.
        is_robust: Whether the model's standard errors are other than the classical ones.
    """

    fitted: FittedChunk
    model: Fit
    is_robust: bool

    @property
    def fit(self) -> Fit:
        return self.fitted.fit

    @property
    def family(self) -> Family:
        assert self.fit.family
        return self.fit.family

    @property
    def y(self) -> Vector:
        assert self.fitted.matrix.response is not None
        return self.fitted.matrix.response

    @property
    def means(self) -> Vector:
        return self.family.inside(self.fitted.values)

    @cached_property
    def trials(self) -> Vector:
        """The number of trials of which each response is a proportion, or else 1."""
        return np.broadcast_to(self.fit.trials(self.fitted.matrix), self.y.shape)

    # What kind of response it is

    @cached_property
    def has_fractions(self) -> bool:
        """Whether the family is of counts, and some response is not a whole number of them."""
        return self.family.is_discrete and not _are_whole(self.y * self.trials)

    @property
    def has_known_variance(self) -> bool:
        """Whether the mean of a response fixes its whole distribution."""
        return not (self.family.has_dispersion or self.has_fractions)

    @cached_property
    def is_binary(self) -> bool:
        """Whether each row is one yes or no, which cannot vary more than its mean implies."""
        is_single = bool((self.trials == 1).all())
        return self.family.is_of_proportions and is_single and not self.has_fractions

    @property
    def is_count(self) -> bool:
        """Whether the response is a count with no upper limit and a known distribution."""
        return self.has_known_variance and not self.family.is_of_proportions

    @property
    def theta(self) -> float:
        """The θ of a negative binomial, which is infinite for any other family."""
        return self.fit.figures.get("theta", math.inf)

    # What the weights mean

    @cached_property
    def _weights(self) -> Vector:
        """The weights apart from the trials. With a dispersion they are precisions, and give 1."""
        weights = self.fitted.matrix.weights
        if weights is None or not self.has_known_variance:
            return np.ones(len(self.y))
        return weights / self.trials

    @cached_property
    def has_sampling_weights(self) -> bool:
        if np.allclose(self._weights, 1):
            return False
        # Separate observations do not agree in a continuous predictor, so there a weight of 3
        # stands for one observation, and counting it thrice would make patterns of noise.
        is_table = len(np.unique(self.fitted.linear)) <= _MOST_DISTINCT * len(self.y)
        return self.is_robust or not (is_table and _are_whole(self._weights))

    @cached_property
    def unit(self) -> float:
        """The weight of one observation. For sampling weights it gives Kish's effective size."""
        weights = self._weights
        return float(weights @ weights / weights.sum()) if self.has_sampling_weights else 1.0

    @cached_property
    def copies(self) -> Vector:
        """The number of observations that each row is worth."""
        return self._weights / self.unit

    @property
    def frequencies(self) -> Vector:
        """The number of separate observations in each row."""
        return np.ones(len(self.y)) if self.has_sampling_weights else self._weights

    # Tests

    @property
    def pearson(self) -> float:
        """Pearson's statistic, which is the sum of the squared Pearson residuals."""
        return float(np.square(self.fitted.weighted_residuals).sum())

    @property
    def projection(self) -> Projection:
        """The regression of the Pearson residuals, with their own scale and not the family's."""
        return replace(self.fitted.projection, rss=self.pearson)

    @property
    def df(self) -> float:
        """The residual degrees of freedom, counting every observation of a row with a frequency."""
        return float(self.frequencies.sum()) - self.fit.parameters

    @property
    def dispersion(self) -> float:
        """The fall in deviance that one useless coefficient would give, on average.

        It is never below what the family assumes, so that no test gains from a lucky estimate.
        """
        if self.is_binary and self.has_known_variance:
            return self.unit
        estimate = self.pearson / self.df if self.df > 0 else math.nan
        return float(np.fmax(estimate, self.unit)) if self.has_known_variance else estimate

    def p_value(self, gain: float, added: int, pearson_left: float, df_left: float) -> float:
        """The p-value of a `gain` in deviance from `added` coefficients.

        The last two arguments are Pearson's statistic and the degrees of freedom of the larger
        model. Counts must pass the F test as well as the chi-squared test, because overdispersion
        would otherwise make every term significant.
        """
        mean_gain = max(gain, 0) / added
        estimated = math.nan
        if df_left >= 2:
            dispersion = max(pearson_left, 1e-12 * gain, 1e-300) / df_left
            estimated = float(f_p_value(mean_gain / dispersion, added, df_left))
        if not self.has_known_variance:
            return estimated
        known = float(f_p_value(mean_gain / self.unit, added, math.inf))
        return known if self.is_binary else float(np.fmax(known, estimated))

    # Trial fits, each of which is None if it cannot be made

    def with_options(self, **options: str | bool) -> "Rows | None":
        """The same formula fitted with another family, link or penalty."""
        design, chunk = self.fit.design, self.fitted.chunk
        return self._trial(lambda: fitted_to(design, chunk, self._estimator(options)))

    def with_formula(self, formula: Formula, **options: str | bool) -> "Rows | None":
        return self._trial(lambda: refitted(self.fitted, formula, self._estimator(options)))

    def on(self, chunk: Chunk) -> "Rows | None":
        """The same model fitted to other rows."""
        return self._trial(lambda: fitted_to(self.fit.design, chunk, self.fit.estimator))

    def unseparated(self) -> "Rows | None":
        """The fit without the rows that it predicts without fail, which have no residuals."""
        is_finite = np.isfinite(self.fitted.linear)
        if is_finite.all():
            return self
        rest = self.on(self.fitted.chunk[is_finite]) if is_finite.any() else None
        return rest if rest and np.isfinite(rest.fitted.linear).all() else None

    def _estimator(self, options: Mapping[str, str | bool]) -> Estimator:
        """This fit's estimator with other options. A new family keeps the link, but no penalty."""
        if "family" in options:
            options = {"link": self.fit.link.name, "firth": False, **options}
        return self.fit.estimator.with_options(options)

    def _trial(self, make_fit: Callable[[], FittedChunk]) -> "Rows | None":
        fitted = attempted(make_fit)
        return replace(self, fitted=fitted) if fitted else None

    def as_offer(self, gain: str, family: str = "", **others: str) -> Offer:
        """An offer of this fit, written as the change that makes it from the model.

        `family` names its family if that is a new one. `others` are any further arguments.
        """
        formula, link = self.fit.design.formula, self.fit.link.name
        options: dict[str, str | bool] = {"family": family} if family else {}
        if link != (self.family.links[0] if family else self.model.link.name):
            options["link"] = link
        if self.fit.has(Has.MAXIMUM_LIKELIHOOD) != self.model.has(Has.MAXIMUM_LIKELIHOOD):
            options["firth"] = not self.fit.has(Has.MAXIMUM_LIKELIHOOD)
        if not (options or others):
            return Offer(str(formula), gain)
        change = "" if formula == self.model.design.formula else str(formula)
        return Offer.of_update(gain, change, **options, **others)


def _are_whole(values: Vector) -> bool:
    # The tolerance forgives a proportion that was stored with only a few digits.
    nearest = np.rint(values)
    return bool((np.abs(values - nearest) <= np.where(nearest == 0, 0, 1e-3)).all())
