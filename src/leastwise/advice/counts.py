"""Whether a response is a count, and which model of counts to offer.

Whole numbers alone prove nothing, since a blood pressure is one. A count also comes near zero, and
a model of counts gives it a higher likelihood than rounded normal errors do.
"""

import math
from dataclasses import replace

import numpy as np

from leastwise.advice import column_names
from leastwise.advice.findings import Finding
from leastwise.advice.generalized.dispersion import dispersion_of
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.other_fits import as_call, for_other_scale
from leastwise.advice.response_kinds import (
    ResponseKind,
    are_whole,
    glm_trial,
    impossible_predictions,
    response_of,
    robust_advice,
    successes,
)
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Name, call
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.distributions import normal_cdf, special

_SMALL = 5  # a response is near zero if a tenth of its positive values are no larger than this
_FARTHEST = 20  # unless it is named as a count, its least value must be no larger than this
_LEAST_GAIN = 1.0  # the log-likelihood by which a model of counts must beat the normal one
_VAST = 20  # an exposure with no telling name must be this many times the counts, and vary as much
_LEAST_CROWD = 10  # fewer rows than this may share the greatest count by chance
_MOST_EXPOSURES = 3  # no more columns than this are fitted as the exposure


def count(rows: WiderRows, is_robust: bool) -> ResponseKind | None:
    """The finding about a count, which may prove to be a number of successes out of some trials."""
    y, response = response_of(rows.fitted), rows.formula.response
    if not (isinstance(response, Name) and y.min() >= 0 and are_whole(y) and y.any()):
        return None
    is_named = column_names.suggests_count(response.name)
    if y.min() > _FARTHEST and not is_named:
        return None
    is_small = np.quantile(y[y > 0], 0.1) <= _SMALL
    if (is_small or is_named) and (trials := _trials(rows)):
        opening = f"{response} looks like a number of events out of {trials}"
        return successes(rows, response, trials, opening)
    if not is_named and _is_score(rows, response.name):
        return None
    formula = for_other_scale(rows.formula)
    if (poisson := glm_trial(rows, formula, "poisson")) is None:
        return None
    exposed = _with_exposure(rows, poisson)
    # Away from zero, a count is known by its name, by a variance that equals its mean, or by being
    # a rare event in some population.
    is_rare = exposed and rows.numbers[exposed[0].name].sum() > _VAST * y.sum()
    if not (is_small or is_named or is_rare or 0.7 < _dispersion(poisson) < 1.4):
        return None
    better, family = _with_enough_variance(rows, poisson)
    if not _log_likelihood(better) > _rounded_normal_likelihood(rows.fitted) + _LEAST_GAIN:
        return None
    message = f"{response} looks like a count: whole numbers from {y.min():.0f} to {y.max():.0f}"
    if (zeros := np.mean(y == 0)) >= 0.01:
        message += f", with {zeros:.0%} zeros"
    message += ". A count varies more where its mean is higher, which this model ignores"
    if rows.fitted.values.min() < 2 * np.sqrt(np.square(rows.fitted.residuals).mean()):
        message += f", and {impossible_predictions(rows.fitted, 0)}"
    message += "."
    advice = f"The coefficients become log ratios of means. {robust_advice(rows, is_robust)}"
    subset = {}
    if exposed:
        name, poisson = exposed
        better, family = _with_enough_variance(rows, poisson)
        message += f" It grows about in proportion to {name}, which looks like its exposure."
        advice = f"The coefficients become log ratios of rates per unit of {name}."
        if poisson.chunk.size < rows.fitted.chunk.size:
            subset = {"subset": f"{name} > 0"}
    gain = f"the variance is {in_prose(_dispersion(poisson), 2)} times the Poisson's"
    if family != "poisson":
        gain = f"it allows for a variance {in_prose(_dispersion(poisson), 2)} times the Poisson's"
    offer = as_call(better.fit, gain, family=family, **subset)
    return ResponseKind(Finding("count_response", message, advice, [offer]), better)


def _is_score(rows: WiderRows, name: str) -> bool:
    """Whether the response is marked on a scale with a top, whereas a count thins out gradually.

    The signs are its name, a crowd at the top, or a top that most of the predictors share.
    """
    y = response_of(rows.fitted)
    values, sizes = np.unique(y, return_counts=True)
    is_crowded = sizes[-1] >= max(_LEAST_CROWD, 0.05 * len(y), sizes[-2])
    tops = [x.max() for k, x in rows.numbers.items() if rows.is_predictor(k) and are_whole(x)]
    is_shared = tops.count(values[-1]) >= max(2, len(rows.formula.predictors) / 2)
    return bool(column_names.suggests_score(name) or is_crowded or is_shared)


def _trials(rows: WiderRows) -> Name | None:
    """A column named like a number of trials, which the response nears but never passes."""
    y = response_of(rows.fitted)
    for name, values in rows.numbers.items():
        is_possible = column_names.suggests_trials(name) and not rows.is_predictor(name)
        is_limit = is_possible and are_whole(values) and (values >= np.maximum(y, 1)).all()
        if is_limit and (y / values).max() > 0.5:
            return Name(name)
    return None


def _dispersion(poisson: FittedChunk) -> float:
    """The ratio of the variance to the Poisson's, whatever the scale of any weights."""
    weights = poisson.matrix.weights
    squares = np.nan_to_num(np.square(poisson.residuals) / poisson.values)
    rows_per_df = poisson.chunk.size / max(poisson.fit.df_residual, 1)
    return float(np.average(squares, weights=weights) * rows_per_df)


def _with_enough_variance(rows: WiderRows, poisson: FittedChunk) -> tuple[FittedChunk, str]:
    """The Poisson fit, or a wider one if the counts are overdispersed, and its family."""
    judged = Rows(poisson, poisson.fit, is_robust=False).unseparated()
    test = judged and dispersion_of(judged)
    if not (test and test.is_high):
        return poisson, "poisson"
    formula = poisson.fit.design.formula
    kept = np.isin(rows.fitted.chunk.positions(), poisson.chunk.positions())
    # Beside an effect for each small unit, the negative binomial's θ is far too large.
    for family in ["quasipoisson"] if formula.absorbed else ["negative_binomial", "quasipoisson"]:
        if wider := glm_trial(rows, formula, family, kept):
            return wider, family
    return poisson, "poisson"


def _log_likelihood(counts: FittedChunk) -> float:
    """The unweighted log-likelihood of a fit to counts.

    A quasi family is judged as the negative binomial that has its variance.
    """
    y, means = response_of(counts), np.maximum(counts.values, 1e-12)
    log_gamma = special().gammaln
    theta: Vector | float = counts.fit.figures.get("theta", math.inf)
    if counts.fit.family and counts.fit.family.has_dispersion:
        theta = means / max(_dispersion(counts) - 1, 1e-3)
    elif theta > 1e6:
        return float(np.sum(y * np.log(means) - means - log_gamma(y + 1)))
    ways = log_gamma(y + theta) - log_gamma(theta) - log_gamma(y + 1)
    return float(np.sum(ways - theta * np.log1p(means / theta) - y * np.log1p(theta / means)))


def _rounded_normal_likelihood(fitted: FittedChunk) -> float:
    """The unweighted log-likelihood of the model, if its normal responses were then rounded."""
    # Rounding adds 1/12 to the variance.
    spread = math.sqrt(max(np.square(fitted.residuals).mean() - 1 / 12, 0.01))
    sizes = np.abs(fitted.residuals)
    chances = normal_cdf((0.5 - sizes) / spread) - normal_cdf((-0.5 - sizes) / spread)
    # The floor keeps one wild row from making a count of the rest.
    return float(np.log(np.maximum(chances, 1e-6)).sum())


def _with_exposure(rows: WiderRows, poisson: FittedChunk) -> tuple[Name, FittedChunk] | None:
    """A column to which the counts are proportional, and the Poisson fit with it as an offset.

    Its log must have a coefficient that is clearly above 0 and is near 1. A column whose name does
    not suggest an exposure must be far larger than the counts, and be nearer to 1.
    """
    estimator = poisson.fit.estimator
    for name in _possible_exposures(rows)[:_MOST_EXPOSURES]:
        kept, exposure = rows.numbers[name] > 0, call("log", Name(name))
        base = _without(poisson.fit.design.formula, name)
        free = rows.trial(base.updated(f"~ . + {exposure}"), estimator, kept=kept)
        if free is None or exposure.text not in free.fit.design.column_names:
            continue
        column = free.fit.design.column_names.index(exposure.text)
        if column not in free.fit.kept:
            continue
        place, estimated = free.fit.kept.tolist().index(column), free.fit.estimated
        power = estimated.values[place]
        std_error = free.fit.default_covariance().std_errors(estimated.coordinates)[place]
        std_error *= math.sqrt(max(np.square(free.weighted_residuals).mean(), 1))
        slack = max(0.4, 2 * std_error) if column_names.suggests_exposure(name) else 0.3
        if not (power > 3 * std_error and abs(power - 1) < slack):
            continue
        if offset := rows.trial(base.updated(f"~ . + offset({exposure})"), estimator, kept=kept):
            return Name(name), offset
    return None


def _possible_exposures(rows: WiderRows) -> list[str]:
    """The columns that could be an exposure, in descending order of correlation with the counts."""
    y, correlations = response_of(rows.fitted), {}
    for name, values in rows.numbers.items():
        is_exposed = values > 0
        # Rows with no exposure are left out by a subset, which must not displace the model's own.
        if values.min() < 0 or y[~is_exposed].any() or not np.ptp(values[is_exposed]):
            continue
        if not is_exposed.all() and rows.fitted.fit.design.recipe.subset:
            continue
        is_vast = values.sum() > _VAST * y.sum() and values.max() > _VAST * values[is_exposed].min()
        if column_names.suggests_exposure(name) or is_vast:
            correlations[name] = np.corrcoef(np.log(values[is_exposed]), y[is_exposed])[0, 1]
    related = [name for name, correlation in correlations.items() if correlation > 0]
    return sorted(related, key=lambda name: -correlations[name])


def _without(formula: Formula, name: str) -> Formula:
    """The formula without the terms that read this column alone."""
    terms = [x for x in formula.terms if any(list(v.names()) != [name] for v in x.variables)]
    return replace(formula, terms=tuple(terms), typed=None)
