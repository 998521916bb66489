"""Measuring the spread, the shape and the order of residuals.

Each pattern must be both clear (a small p-value) and large enough to matter, so that a million
rows do not turn every trifle into a finding.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.curvature import main_effects
from leastwise.diagnostics.assumptions import shapiro_wilk
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Indices, Vector
from leastwise.support.distributions import f_p_value, ratio

# A risk is the level of a test, which is its chance of a false alarm. The spread is tested against
# the fitted values, against all the predictors, and between middling and extreme fitted values.
SPREAD_RISKS = {"fitted": 0.009, "predictors": 0.009, "middle": 0.001}
SHAPE_RISK = 0.005  # for the Shapiro-Wilk test
ORDER_RISK = 0.002  # for the Durbin-Watson test

# These are the smallest departures that are worth a finding.
LEAST_SPREAD_RATIO = 1.5
LEAST_SKEWNESS = 0.5
LEAST_KURTOSIS = 1.0
LEAST_CORRELATION = 0.2

_MOST_DRIVERS = 20  # the spread is tested against this many of the strongest predictors
_MOST_GROUPS = 20  # it is not tested against a factor with more levels
_LEAST_GROUP = 5  # a level with fewer rows is left out of that test
# Absorbed effects count in the fitted values only while their estimation error makes up at most
# this share of the variance of the fitted values.
_MOST_NOISE = 0.04


@dataclass(frozen=True)
class Spread:
    """One test of whether the spread of the residuals changes with some variable."""

    driver: str | None  # a term, or None for the fitted values
    wide: str  # where the residuals are widest, as a phrase
    narrow: str
    ratio: float  # the mean absolute deviation where it is widest, over that where it is narrowest
    p_value: float
    risk: float  # the level at which this test rejects

    @property
    def size(self) -> float:
        """The log of the ratio, scaled so that 1 is the least that matters."""
        return math.log(self.ratio, LEAST_SPREAD_RATIO)

    @property
    def is_problem(self) -> bool:
        return self.p_value < self.risk and self.size >= 1


@dataclass(frozen=True)
class Shape:
    """How far the standardized residuals are from a normal distribution."""

    skewness: float
    kurtosis: float  # in excess of the normal's
    p_value: float  # from the Shapiro-Wilk test
    below: float  # the share of rows below the middle 95% of a normal
    above: float  # the share of rows above it

    @property
    def size(self) -> float:
        """The larger of skewness and kurtosis, each as a multiple of the least that matters."""
        return max(abs(self.skewness) / LEAST_SKEWNESS, abs(self.kurtosis) / LEAST_KURTOSIS)

    @property
    def is_skewed(self) -> bool:
        """Whether the skewness is more than two heavy tails would make by chance."""
        return abs(self.skewness) >= max(LEAST_SKEWNESS, self.kurtosis / 8)

    @property
    def is_problem(self) -> bool:
        return self.p_value < SHAPE_RISK and self.size >= 1


def is_serial(test: DurbinWatson) -> bool:
    """Whether the serial correlation is both significant and large enough to matter."""
    return test.two_sided < ORDER_RISK and abs(test.correlation) >= LEAST_CORRELATION


def spread_of(fitted: FittedChunk, projection: Projection) -> Spread | None:
    """The clearest change in spread, or None if no test could be made.

    The first test to find a problem is preferred unless another finds a much larger ratio, and the
    tests against the fitted values come first. If none finds a problem, the first test is returned.
    """
    spreads = list(_spreads(fitted, projection))
    problems = [spread for spread in spreads if spread.is_problem]
    if problems:
        widest = max(problems, key=lambda spread: spread.ratio)
        return problems[0] if problems[0].ratio > 0.75 * widest.ratio else widest
    return spreads[0] if spreads else None


def shape_of(projection: Projection) -> Shape:
    """Measure the skewness and the tails of the standardized residuals."""
    return shape_of_values(projection.standardized[~np.isnan(projection.standardized)])


def shape_of_values(residuals: Vector) -> Shape:
    """Measure the skewness and the tails of values that should be a sample from one normal."""
    z = (residuals - residuals.mean()) / residuals.std()
    squares = z * z
    return Shape(
        skewness=float((squares * z).mean()),
        kurtosis=float((squares * squares).mean() - 3),
        p_value=shapiro_wilk(residuals)[1],
        below=float((z < -1.96).mean()),
        above=float((z > 1.96).mean()),
    )


def _spreads(fitted: FittedChunk, projection: Projection) -> Iterator[Spread]:
    """Yield the tests of spread against the fitted values, and then against each predictor.

    The tests relate absolute residuals to ranks, so that neither heavy tails nor odd values of a
    predictor mislead them.
    """
    known = ~np.isnan(projection.standardized)
    residuals = projection.standardized[known]
    sizes = np.abs(residuals - np.median(residuals))
    drivers = [term for term in main_effects(fitted) if term.factors or term.width == 1]
    terms = drivers[:_MOST_DRIVERS]
    # With one predictor, its test and that of the fitted values are the same. Only one of the two
    # is made, and it gets the risk of both.
    is_sole_predictor = len(terms) == 1 and len(fitted.fit.design.terms) == 1
    if fitted.fit.df_model and not (is_sole_predictor and terms[0].factors):
        ranks = _ranks(_without_own_errors(fitted)[known])
        risk = SPREAD_RISKS["fitted"]
        if is_sole_predictor:
            risk += SPREAD_RISKS["predictors"]
        ends = "the highest fitted values", "the lowest fitted values"
        yield from _trend(sizes, ranks, None, ends, risk)
        ends = "both ends of the fitted values", "middling fitted values"
        yield from _trend(sizes, _ranks(np.abs(ranks - 0.5)), None, ends, SPREAD_RISKS["middle"])
    for term in terms:
        label = term.term.label
        (part,) = term.parts
        values = fitted.matrix.variables[label]
        risk = SPREAD_RISKS["predictors"] / len(terms)
        if part.variable.is_factor and len(part.variable.levels) <= _MOST_GROUPS:
            if is_sole_predictor:
                risk += SPREAD_RISKS["fitted"]
            yield from _by_level(residuals, values[known], label, part.variable.levels, risk)
        elif not part.variable.is_factor and not is_sole_predictor:
            ends = f"the highest {label}", f"the lowest {label}"
            yield from _trend(sizes, _ranks(values[0, known]), label, ends, risk)


def _without_own_errors(fitted: FittedChunk) -> Vector:
    """The fitted values, less any absorbed effects that are estimated too noisily.

    The effect of a small level holds part of its own rows' errors. Skewed errors would then seem to
    spread out as the fitted values rise.
    """
    fit = fitted.fit
    noise = np.square(fitted.residuals).mean() * (fit.parameters - fit.rank) / fit.df_residual
    is_noisy = noise > _MOST_NOISE * fitted.values.var()
    return fit.without_effects(fitted.matrix)[0] if is_noisy else fitted.values


def _trend(
    sizes: Vector, ranks: Vector, driver: str | None, ends: tuple[str, str], risk: float
) -> Iterator[Spread]:
    """Yield the test for a correlation between absolute residuals, `sizes`, and some `ranks`.

    `ends` are the phrases for the highest and the lowest ranks. The ratio of spreads compares the
    top and bottom fifths of the rows, or thirds if there are fewer than 100. Nothing is yielded if
    the sizes or the ranks are constant.
    """
    if not np.ptp(ranks) or not np.ptp(sizes):
        return
    explained = np.corrcoef(sizes, ranks)[0, 1] ** 2
    df = len(sizes) - 2
    p_value = float(f_p_value(ratio(explained * df, 1 - explained), 1, df))
    tail = 1 / 3 if len(sizes) < 100 else 1 / 5
    low, high = np.quantile(ranks, [tail, 1 - tail])
    growth = float(ratio(sizes[ranks >= high].mean(), sizes[ranks <= low].mean()))
    wide, narrow = ends if growth >= 1 else ends[::-1]
    times = max(growth, float(ratio(1, growth)))
    yield Spread(driver, f"at {wide}", f"at {narrow}", times, p_value, risk)


def _by_level(
    residuals: Vector, codes: Indices, label: str, levels: tuple[str, ...], risk: float
) -> Iterator[Spread]:
    """Yield Brown and Forsythe's (1974) test for equal spread in the levels of a factor.

    It is a one-way ANOVA of each residual's distance from the median of its level.
    """
    groups = {level: residuals[codes == code] for code, level in enumerate(levels)}
    sizes = {key: np.abs(x - np.median(x)) for key, x in groups.items() if len(x) >= _LEAST_GROUP}
    if len(sizes) < 2:
        return
    all_sizes = np.concatenate(list(sizes.values()))
    means = {level: float(x.mean()) for level, x in sizes.items()}
    between = math.fsum(
        len(sizes[level]) * (means[level] - all_sizes.mean()) ** 2 for level in sizes
    )
    within = len(all_sizes) * all_sizes.var() - between
    df = len(sizes) - 1
    df_within = len(all_sizes) - len(sizes)
    p_value = float(f_p_value(ratio(between / df, within / df_within), df, df_within))
    narrow, *_, wide = sorted(means, key=means.__getitem__)
    times = float(ratio(means[wide], means[narrow]))
    yield Spread(label, f"where {label} is {wide}", f"where it is {narrow}", times, p_value, risk)


def _ranks(values: Vector) -> Vector:
    """The ranks of the values, scaled to lie between 0 and 1, with ties averaged."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] / len(values))
