"""Measuring the spread, the shape and the order of residuals.

Each pattern must be both clear (a small p-value) and large enough to matter, so that a million
rows do not turn every trifle into a finding.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.curvature import main_effects
from leastwise.advice.residual_space import Residuals
from leastwise.arrays import Indices, Vector
from leastwise.diagnostics.assumptions import durbin_watson_p_value, shapiro_wilk
from leastwise.distributions import f_p_value, ratio
from leastwise.fitting.fitted_rows import FittedChunk

SPREAD_RISKS = {"fitted": 0.009, "predictors": 0.009, "middle": 0.001}
SHAPE_RISK, ORDER_RISK = 0.005, 0.002
LEAST_SPREAD_RATIO, LEAST_SKEWNESS, LEAST_KURTOSIS, LEAST_CORRELATION = 1.5, 0.5, 1.0, 0.2
_MOST_DRIVERS, _MOST_GROUPS, _LEAST_GROUP = 20, 20, 5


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
    def is_problem(self) -> bool:
        return self.p_value < SHAPE_RISK and self.size >= 1


@dataclass(frozen=True)
class Order:
    durbin_watson: float
    p_value: float  # two-sided

    @classmethod
    def of(cls, statistic: float, q: Vector | None, count: int) -> "Order":
        below = durbin_watson_p_value(statistic, q, count)
        return cls(statistic, 2 * min(below, 1 - below))

    @property
    def correlation(self) -> float:
        return 1 - self.durbin_watson / 2

    @property
    def is_problem(self) -> bool:
        return self.p_value < ORDER_RISK and abs(self.correlation) >= LEAST_CORRELATION


def spread_of(rows: FittedChunk, residuals: Residuals) -> Spread | None:
    """The clearest change in spread, preferring one with the fitted values."""
    spreads = list(_spreads(rows, residuals))
    problems = [spread for spread in spreads if spread.is_problem]
    if problems:
        widest = max(problems, key=lambda spread: spread.ratio)
        return problems[0] if problems[0].ratio > 0.75 * widest.ratio else widest
    return spreads[0] if spreads else None


def shape_of(residuals: Residuals) -> Shape:
    r = residuals.standardized[~np.isnan(residuals.standardized)]
    z = (r - r.mean()) / r.std()
    squares = z * z
    moments = float((squares * z).mean()), float((squares * squares).mean() - 3)
    return Shape(*moments, shapiro_wilk(r)[1], float((z < -1.96).mean()), float((z > 1.96).mean()))


def order_of(residuals: Residuals) -> Order:
    statistic = float(np.square(np.diff(residuals.errors)).sum() / residuals.rss)
    return Order.of(statistic, residuals.q, len(residuals.errors))


def _spreads(rows: FittedChunk, residuals: Residuals) -> Iterator[Spread]:
    """Absolute residuals against ranks: robust to odd predictor values and to heavy tails."""
    known = ~np.isnan(residuals.standardized)
    r = residuals.standardized[known]
    sizes = np.abs(r - np.median(r))
    terms = [term for term in main_effects(rows) if term.factors or term.width == 1][:_MOST_DRIVERS]
    alone = len(terms) == 1 and len(rows.estimate.design.terms) == 1
    if rows.estimate.df_model and not (alone and terms[0].factors):
        ranks = _ranks(rows.fitted[known])
        risk = SPREAD_RISKS["fitted"] + SPREAD_RISKS["predictors"] * alone
        yield from _trend(
            sizes, ranks, None, ("the highest fitted values", "the lowest fitted values"), risk
        )
        yield from _trend(
            sizes,
            _ranks(np.abs(ranks - 0.5)),
            None,
            ("both ends of the fitted values", "middling fitted values"),
            SPREAD_RISKS["middle"],
        )
    for term in terms:
        label, (part,) = term.term.label, term.parts
        values, risk = rows.rows.values[label], SPREAD_RISKS["predictors"] / len(terms)
        if part.variable.is_factor and len(part.variable.levels) <= _MOST_GROUPS:
            risk += SPREAD_RISKS["fitted"] * alone
            yield from _by_level(r, values[known], label, part.variable.levels, risk)
        elif not part.variable.is_factor and not alone:
            yield from _trend(
                sizes,
                _ranks(values[0, known]),
                label,
                (f"the highest {label}", f"the lowest {label}"),
                risk,
            )


def _trend(
    sizes: Vector, ranks: Vector, driver: str | None, ends: tuple[str, str], risk: float
) -> Iterator[Spread]:
    if not np.ptp(ranks) or not np.ptp(sizes):
        return
    explained = np.corrcoef(sizes, ranks)[0, 1] ** 2
    p_value = float(
        f_p_value(ratio(explained * (len(sizes) - 2), 1 - explained), 1, len(sizes) - 2)
    )
    tail = 1 / 3 if len(sizes) < 100 else 1 / 5
    low, high = np.quantile(ranks, [tail, 1 - tail])
    growth = float(ratio(sizes[ranks >= high].mean(), sizes[ranks <= low].mean()))
    wide, narrow = ends if growth >= 1 else ends[::-1]
    yield Spread(
        driver, f"at {wide}", f"at {narrow}", max(growth, float(ratio(1, growth))), p_value, risk
    )


def _by_level(
    r: Vector, codes: Indices, label: str, levels: tuple[str, ...], risk: float
) -> Iterator[Spread]:
    """Brown and Forsythe's (1974) test."""
    groups = {level: r[codes == code] for code, level in enumerate(levels)}
    sizes = {
        level: np.abs(x - np.median(x)) for level, x in groups.items() if len(x) >= _LEAST_GROUP
    }
    if len(sizes) < 2:
        return
    every = np.concatenate(list(sizes.values()))
    means = {level: float(x.mean()) for level, x in sizes.items()}
    between = math.fsum(
        len(sizes[level]) * (mean - every.mean()) ** 2 for level, mean in means.items()
    )
    df, df_within = len(sizes) - 1, len(every) - len(sizes)
    p_value = float(
        f_p_value(
            ratio(between / df, (len(every) * every.var() - between) / df_within), df, df_within
        )
    )
    narrow, *_, wide = sorted(means, key=means.__getitem__)
    yield Spread(
        label,
        f"where {label} is {wide}",
        f"where it is {narrow}",
        float(ratio(means[wide], means[narrow])),
        p_value,
        risk,
    )


def _ranks(values: Vector) -> Vector:
    """Between 0 and 1, with ties averaged."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places] / len(values))
