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
from leastwise.fitting.fitted import FittedChunk
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Indices, Vector
from leastwise.support.distributions import f_p_value, ratio

SPREAD_RISKS = {"fitted": 0.009, "predictors": 0.009, "middle": 0.001}
SHAPE_RISK, ORDER_RISK = 0.005, 0.002
LEAST_SPREAD_RATIO, LEAST_SKEWNESS, LEAST_KURTOSIS, LEAST_CORRELATION = 1.5, 0.5, 1.0, 0.2
_MOST_DRIVERS, _MOST_GROUPS, _LEAST_GROUP = 20, 20, 5
_MOST_NOISE = 0.04  # the share of the fitted values' variance that is error in absorbed effects


@dataclass(frozen=True)
class Spread:
    driver: str | None  # a term, or None for the fitted values
    wide: str  # where the residuals are widest, as a phrase
    narrow: str
    ratio: float
    p_value: float
    risk: float

    @property
    def size(self) -> float:
        return math.log(self.ratio, LEAST_SPREAD_RATIO)

    @property
    def is_problem(self) -> bool:
        return self.p_value < self.risk and self.size >= 1


@dataclass(frozen=True)
class Shape:
    skewness: float
    kurtosis: float  # in excess of the normal's
    p_value: float
    below: float  # the shares of rows outside the middle 95% of a normal
    above: float

    @property
    def size(self) -> float:
        return max(abs(self.skewness) / LEAST_SKEWNESS, abs(self.kurtosis) / LEAST_KURTOSIS)

    @property
    def is_skewed(self) -> bool:
        """Rather than heavy in both tails, which makes some skewness by chance."""
        return abs(self.skewness) >= max(LEAST_SKEWNESS, self.kurtosis / 8)

    @property
    def is_problem(self) -> bool:
        return self.p_value < SHAPE_RISK and self.size >= 1


def is_serial(test: DurbinWatson) -> bool:
    return test.two_sided < ORDER_RISK and abs(test.correlation) >= LEAST_CORRELATION


def spread_of(fitted: FittedChunk, projection: Projection) -> Spread | None:
    """The clearest change in spread, preferring one with the fitted values."""
    spreads = list(_spreads(fitted, projection))
    problems = [spread for spread in spreads if spread.is_problem]
    if problems:
        widest = max(problems, key=lambda spread: spread.ratio)
        return problems[0] if problems[0].ratio > 0.75 * widest.ratio else widest
    return spreads[0] if spreads else None


def shape_of(projection: Projection) -> Shape:
    r = projection.standardized[~np.isnan(projection.standardized)]
    z = (r - r.mean()) / r.std()
    squares = z * z
    moments = float((squares * z).mean()), float((squares * squares).mean() - 3)
    return Shape(*moments, shapiro_wilk(r)[1], float((z < -1.96).mean()), float((z > 1.96).mean()))


def _spreads(fitted: FittedChunk, projection: Projection) -> Iterator[Spread]:
    """Absolute residuals against ranks: robust to odd predictor values and to heavy tails."""
    known = ~np.isnan(projection.standardized)
    r = projection.standardized[known]
    sizes = np.abs(r - np.median(r))
    drivers = [term for term in main_effects(fitted) if term.factors or term.width == 1]
    terms = drivers[:_MOST_DRIVERS]
    alone = len(terms) == 1 and len(fitted.fit.design.terms) == 1
    if fitted.fit.df_model and not (alone and terms[0].factors):
        ranks = _ranks(_without_own_errors(fitted)[known])
        risk = SPREAD_RISKS["fitted"] + SPREAD_RISKS["predictors"] * alone
        ends = "the highest fitted values", "the lowest fitted values"
        yield from _trend(sizes, ranks, None, ends, risk)
        ends = "both ends of the fitted values", "middling fitted values"
        yield from _trend(sizes, _ranks(np.abs(ranks - 0.5)), None, ends, SPREAD_RISKS["middle"])
    for term in terms:
        label, (part,) = term.term.label, term.parts
        values, risk = fitted.matrix.variables[label], SPREAD_RISKS["predictors"] / len(terms)
        if part.variable.is_factor and len(part.variable.levels) <= _MOST_GROUPS:
            risk += SPREAD_RISKS["fitted"] * alone
            yield from _by_level(r, values[known], label, part.variable.levels, risk)
        elif not part.variable.is_factor and not alone:
            ends = f"the highest {label}", f"the lowest {label}"
            yield from _trend(sizes, _ranks(values[0, known]), label, ends, risk)


def _without_own_errors(fitted: FittedChunk) -> Vector:
    """The fitted values. The effects of small levels can hold so much of their own errors
    that they would make skewed ones look uneven, and then they are left out."""
    fit = fitted.fit
    noise = np.square(fitted.residuals).mean() * (fit.parameters - fit.rank) / fit.df_residual
    is_noisy = noise > _MOST_NOISE * fitted.values.var()
    return fit.without_effects(fitted.matrix)[0] if is_noisy else fitted.values


def _trend(
    sizes: Vector, ranks: Vector, driver: str | None, ends: tuple[str, str], risk: float
) -> Iterator[Spread]:
    if not np.ptp(ranks) or not np.ptp(sizes):
        return
    explained, df = np.corrcoef(sizes, ranks)[0, 1] ** 2, len(sizes) - 2
    p_value = float(f_p_value(ratio(explained * df, 1 - explained), 1, df))
    tail = 1 / 3 if len(sizes) < 100 else 1 / 5
    low, high = np.quantile(ranks, [tail, 1 - tail])
    growth = float(ratio(sizes[ranks >= high].mean(), sizes[ranks <= low].mean()))
    wide, narrow = ends if growth >= 1 else ends[::-1]
    times = max(growth, float(ratio(1, growth)))
    yield Spread(driver, f"at {wide}", f"at {narrow}", times, p_value, risk)


def _by_level(
    r: Vector, codes: Indices, label: str, levels: tuple[str, ...], risk: float
) -> Iterator[Spread]:
    """Brown and Forsythe's (1974) test."""
    groups = {level: r[codes == code] for code, level in enumerate(levels)}
    sizes = {key: np.abs(x - np.median(x)) for key, x in groups.items() if len(x) >= _LEAST_GROUP}
    if len(sizes) < 2:
        return
    every = np.concatenate(list(sizes.values()))
    means = {level: float(x.mean()) for level, x in sizes.items()}
    between = math.fsum(len(sizes[level]) * (means[level] - every.mean()) ** 2 for level in sizes)
    within = len(every) * every.var() - between
    df, df_within = len(sizes) - 1, len(every) - len(sizes)
    p_value = float(f_p_value(ratio(between / df, within / df_within), df, df_within))
    narrow, *_, wide = sorted(means, key=means.__getitem__)
    times = float(ratio(means[wide], means[narrow]))
    yield Spread(label, f"where {label} is {wide}", f"where it is {narrow}", times, p_value, risk)


def _ranks(values: Vector) -> Vector:
    """Between 0 and 1, with ties averaged."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] / len(values))
