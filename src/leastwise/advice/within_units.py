"""What is different in checking a fit whose errors are correlated within units, over time.

The rows of such a fit may be in any order, so neighbours are found by their unit and their time.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.advice.patterns import LEAST_CORRELATION, ORDER_RISK
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import Sampling
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.sample import Sample
from leastwise.linalg.projection import Projection
from leastwise.support.display.number_formats import p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import normal_cdf

_LEAST_UNITS = 100  # units are drawn whole only if about this many of them would be left
_LEAST_PAIRS = 10


def sampled_units(sample: Sample) -> Chunk | None:
    """The rows of some whole units, about as many as the sample has, or None if units are few."""
    share = sample.is_sampled.sum() / sample.fit.nobs
    if Occasions.of(sample.fit.design, sample.chunk).units.count * share < _LEAST_UNITS:
        return None

    def chosen(fitted: FittedChunk) -> Sampling:
        chunk = fitted.chunk[fitted.counted]
        units = Occasions.of(fitted.fit.design, chunk).units
        chunk = chunk[(units.marks() - 1)[units.codes] < share]
        return Sampling.of(chunk, 1, np.empty((0, chunk.size)))

    return sample.data.reduce(chosen, Sampling.merge, is_dense=False).excerpt()[0]


def in_order_of_time(projection: Projection, rows: FittedChunk) -> Projection:
    """The projection of a single series, with its rows sorted by the fit's time, if it has one."""
    if rows.fit.design.recipe.time is None:
        return projection
    order = Occasions.of(rows.fit.design, rows.chunk).order()
    residuals, leverage = projection.residuals[order], projection.leverage[order]
    q = projection.q[:, order]
    return Projection(residuals, leverage, projection.rss, projection.rank, projection.df, q)


def has_free_correlations(fit: Fit) -> bool:
    """Whether the fit estimates the correlation of every pair of times, and so can leave none."""
    return "rho" not in fit.figures


def has_hidden_gaps(sample: Sample) -> bool:
    """Whether the fit counted each row's place in time among rows that a check does not hold."""
    fit, recipe = sample.fit, sample.fit.design.recipe
    if recipe.unit:
        return bool(
            recipe.subset or fit.observations.incomplete or fit.observations.used > fit.nobs
        )
    is_series_of_group = recipe.group and not fit.has(Has.INDEPENDENT_ROWS)
    own = sample.data.problem.source.own_positions() if is_series_of_group else None
    return own is not None and bool((np.diff(own) > 1).any())


def correlation_left(projection: Projection, rows: FittedChunk, proviso: str) -> Iterator[Finding]:
    """Yield a finding if a unit's decorrelated residuals are still related, one or two rows apart.

    A lasting difference between units shows best two rows apart, since ρ is fitted to neighbours.
    """
    occasions = Occasions.of(rows.fit.design, rows.chunk)
    order = occasions.order()
    units, residuals = occasions.units.codes[order], projection.residuals[order]
    q, found = projection.q[:, order], []
    for lag, words in ((1, "the one before it"), (2, "the last but one")):
        first = np.flatnonzero(units[lag:] == units[:-lag])
        if len(first) < _LEAST_PAIRS:
            continue
        # Fitting the coefficients gives two residuals the covariance −σ² qᵢᵀqⱼ.
        expected = -np.einsum("ij,ij->j", q[:, first], q[:, first + lag])
        excess = residuals[first] * residuals[first + lag] / projection.variance - expected
        p_value = 2 * float(normal_cdf(-abs(excess.sum()) / np.linalg.norm(excess)))
        if p_value < ORDER_RISK and abs(excess.mean()) >= LEAST_CORRELATION / 2:
            found.append((p_value, float(excess.mean()), words))
    if not found:
        return
    p_value, correlation, words = min(found)
    unit = rows.fit.design.recipe.unit
    message = capitalized(
        f"{proviso}each decorrelated residual has a correlation of {correlation:.2f} with {words} "
        f"in its {unit} ({p_in_prose(p_value)}). AR(1) errors do not describe these rows, and "
        "standard errors may be wrong."
    )
    advice = (
        'With few times, use update(correlation="unstructured"). If each '
        f"{unit} keeps its own level or trend, give it random effects with lw.lmer."
    )
    yield Finding("autocorrelation", message, advice)
