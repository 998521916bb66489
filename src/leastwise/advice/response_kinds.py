"""Responses that least squares does not suit: proportions, censored times and piles at a bound."""

from dataclasses import dataclass

import numpy as np

from leastwise.advice import column_names
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.other_fits import as_call, for_other_scale, logistic
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Formula
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Chain, Expression, Name, is_call
from leastwise.support.arrays import Mask, Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.distributions import normal_cdf
from leastwise.support.errors import listing, plural

_LEAST_OUTSIDE = 0.02  # bounds matter if normal errors would put this share of the rows beyond them
_LEAST_PILE = 0.1  # the share of the rows that a pile must hold
_LEAST_PILE_OF_SCALE = 0.4  # the same on a short scale, each of whose points holds many rows
_LONGEST_SCALE = 11  # the points of a scale from 0 to 10
_WIDE_DISPERSION = 1.5  # beyond this ratio to the binomial variance, the quasi family is offered


@dataclass(frozen=True)
class ResponseKind:
    """A finding about the response. `better` is the fit of its first offer, to be checked."""

    finding: Finding
    better: FittedChunk | None = None


def response_of(fitted: FittedChunk) -> Vector:
    assert fitted.matrix.response is not None
    return fitted.matrix.response


def are_whole(values: Vector) -> bool:
    return bool((values == np.rint(values)).all())


def glm_trial(
    rows: WiderRows,
    formula: Formula,
    family: str,
    kept: Mask | None = None,
    is_weighted: bool = True,
) -> FittedChunk | None:
    """A fit of this family with its usual link, or None if it fails."""
    estimator = ESTIMATORS["glm"].with_options({"family": family})
    return rows.trial(formula, estimator, kept, is_weighted)


def impossible_predictions(fitted: FittedChunk, low: float, high: float = np.inf) -> str:
    """A clause on how the model oversteps the bounds of its response."""
    where = f"below {low:g}" if high == np.inf else f"outside {low:g} to {high:g}"
    if count := int(((fitted.values < low - 1e-9) | (fitted.values > high + 1e-9)).sum()):
        share = count / fitted.chunk.size
        amount = f"{share:.0%} of the rows" if share >= 0.01 else plural(count, "row")
        return f"its fitted value is {where} in {amount}"
    return f"its prediction intervals can reach {where}"


def robust_advice(rows: WiderRows, is_robust: bool) -> str:
    """A sentence on what least squares can still do for such a response."""
    if is_robust:
        return "For average differences this model will do."
    name = "HC1" if rows.formula.absorbed else "HC3"
    return f'For average differences this model will do, with update(vcov="{name}").'


def binary(rows: WiderRows, is_robust: bool) -> ResponseKind | None:
    """The finding about a response that takes only two values."""
    sample = rows.sample
    y = response_of(sample)
    low, high = y.min(), y.max()
    if not ((y == low) | (y == high)).all():
        return None
    message = (
        f"{rows.formula.response} is always {low:g} or {high:g}, so the model is of a "
        "probability. Its errors cannot be normal or evenly spread, and prediction intervals mean "
        "nothing."
    )
    beyond = np.abs(sample.values - (low + high) / 2) > (high - low) * (0.5 + 1e-9)
    if count := int(sample.stands_for[beyond].sum()):
        amount = plural(count, "row") if sample.is_whole else f"about {plural(count, 'row')}"
        message += f" The fitted value is outside that range in {amount}."
    advice = f"Use logistic regression. {robust_advice(rows, is_robust)}"
    offers, better = logistic(rows.fitted, low, high)
    return ResponseKind(Finding("binary_response", message, advice, offers), better)


def proportion(rows: WiderRows, is_robust: bool) -> ResponseKind | None:
    """The finding about a proportion or a percentage that comes near its bounds."""
    fitted, response = rows.fitted, rows.formula.response
    assert response is not None
    y = response_of(fitted)
    counts = _numerator_and_denominator(response, fitted)
    whole = 1 if y.max() <= 1 else 100
    if y.min() < 0 or y.max() > 100 or _share_outside(fitted, whole) < _LEAST_OUTSIDE:
        return None
    if whole == 1 and counts:
        return successes(rows, *counts, f"{response} is a proportion")
    if not _seems_proportion(str(response), y, whole):
        return None
    message = f"{response} looks like a {'proportion' if whole == 1 else 'percentage'}"
    for bound in (0, whole):
        if (share := np.mean(y == bound)) >= _LEAST_PILE:
            message += f", and {share:.0%} of the rows are at {bound}"
    message += (
        f". A straight line ignores the bounds: {impossible_predictions(fitted, 0, whole)}, and "
        "the spread must shrink near them."
    )
    fraction = response if whole == 1 else parse_expression(f"I({response}/100)")
    better = glm_trial(rows, for_other_scale(rows.formula, fraction), "quasibinomial")
    offers = [as_call(better.fit, _range(better), family="quasibinomial")] if better else []
    advice = (
        "That is a fractional logit. If each row is out of a known number of trials, give those "
        f"as weights=. {robust_advice(rows, is_robust)}"
    )
    return ResponseKind(Finding("proportion_response", message, advice, offers), better)


def successes(rows: WiderRows, events: Name, trials: Name, opening: str) -> ResponseKind:
    """The finding about a number of events out of a number of trials."""
    pairs = parse_expression(f"cbind({events}, {trials} - {events})")
    formula, family = for_other_scale(rows.formula, pairs), "binomial"
    message = (
        f"{opening}. Its variance depends on its mean and on {trials}, and a straight line "
        "ignores its bounds."
    )
    offers: list[Offer] = []
    # The trials weight the rows already, so weights that are made from them are dropped.
    weights = rows.fitted.fit.design.recipe.weights
    is_weighted = weights is not None and trials.name not in weights.names()
    if better := glm_trial(rows, formula, family, is_weighted=is_weighted):
        gain = _range(better)
        dispersion = np.square(better.weighted_residuals).sum() / max(better.fit.df_residual, 1)
        wider = glm_trial(rows, formula, "quasibinomial", is_weighted=is_weighted)
        if wider and dispersion > _WIDE_DISPERSION:
            better, family = wider, "quasibinomial"
            gain += f", and the variance is {in_prose(dispersion, 2)} times the binomial's"
        offers = [as_call(better.fit, gain, family=family)]
    advice = "Use logistic regression, whose coefficients are log odds ratios."
    return ResponseKind(Finding("proportion_response", message, advice, offers), better)


def _numerator_and_denominator(
    response: Expression, fitted: FittedChunk
) -> tuple[Name, Name] | None:
    """The two columns of a response such as `I(dead/total)`, if both hold whole numbers."""
    ratio = response.children[0] if is_call(response, "I") else response
    if not (isinstance(ratio, Chain) and list(ratio.operators) == ["/"]):
        return None
    top, bottom = ratio.children
    if not (isinstance(top, Name) and isinstance(bottom, Name)):
        return None
    columns = [fitted.chunk.columns.get(x.name) for x in (top, bottom)]
    are_counts = all(isinstance(x, np.ndarray) and are_whole(x) for x in columns)
    return (top, bottom) if are_counts else None


def _seems_proportion(name: str, y: Vector, whole: int) -> bool:
    """Whether values that happen to lie between 0 and `whole` are bound to do so."""
    stops_at_top = (y == whole).sum() >= max(3, 0.02 * len(y))
    if whole == 100:
        return stops_at_top or column_names.suggests_percentage(name)
    fills_range = len(y) >= 30 and y.min() < 0.1 and y.max() > 0.9
    return stops_at_top or fills_range or column_names.suggests_proportion(name)


def _share_outside(fitted: FittedChunk, whole: int) -> float:
    """The share of the rows that normal errors would put below 0 or above `whole`."""
    spread = np.sqrt(np.square(fitted.residuals).mean())
    means = fitted.values
    return float(np.mean(normal_cdf(-means / spread) + normal_cdf((means - whole) / spread)))


def _range(better: FittedChunk, what: str = "the means") -> str:
    low, high = (in_prose(float(x), 2) for x in (better.values.min(), better.values.max()))
    return f"{what} run from {low} to {high}"


def censored(rows: WiderRows, is_robust: bool) -> ResponseKind | None:
    """The finding about a duration beside an unused column that says whether it had ended."""
    response = rows.formula.response
    if not isinstance(response, Name) or response_of(rows.fitted).min() < 0:
        return None
    for name, values in rows.numbers.items():
        if rows.is_predictor(name) or not column_names.suggests_status(name, response.name):
            continue
        codes, sizes = np.unique(values, return_counts=True)
        if codes.tolist() not in ([0, 1], [1, 2], [0, 1, 2]):
            continue
        shares = listing(
            f"{code:.0f} in {size / len(values):.0%}"
            for code, size in zip(codes, sizes, strict=True)
        )
        message = (
            f"{response} looks like a time to an event, and {name} like a record of whether the "
            f"event was seen: it is {shares} of the rows. Where it was not seen, the true time is "
            "longer than the recorded one. Least squares ignores that, so its estimates are biased."
        )
        advice = (
            "Use a survival model such as Cox's, which leastwise does not have. Dropping the "
            f"unfinished rows is biased too. If {name} means something else, drop that column and "
            "check again."
        )
        return ResponseKind(Finding("censored_response", message, advice, terms=[name]))
    return None


def piled(rows: WiderRows, is_robust: bool) -> ResponseKind | None:
    """The finding about many rows at the least or the greatest value of the response."""
    y, response = response_of(rows.fitted), rows.formula.response
    values, counts = np.unique(y, return_counts=True)
    is_scale = len(values) <= _LONGEST_SCALE and are_whole(values)
    at_top = counts[-1] > counts[0]
    bound, (pile, *others) = (values[-1], counts[::-1]) if at_top else (values[0], counts)
    # A pile towers over the next values, which the end of a rounded distribution does not.
    if not others or pile < max(5, (1.5 if is_scale else 3) * max(others[:3])):
        return None
    if pile < len(y) * (_LEAST_PILE_OF_SCALE if is_scale else _LEAST_PILE):
        return None
    message = (
        f"{response} is at its {'highest' if at_top else 'lowest'} value, {bound:.6g}, in "
        f"{pile / len(y):.0%} of the rows. No change of scale can spread a pile out, so the errors "
        "cannot be normal, and prediction intervals are wrong."
    )
    # The threshold is halfway to the next value unless the bound can be written exactly.
    edge = (
        bound if float(f"{bound:.6g}") == bound else values[[-1, -2] if at_top else [0, 1]].mean()
    )
    is_off = f"{response} {'<' if at_top else '>'} {edge:.10g}"
    event = for_other_scale(rows.formula, parse_expression(f"I({is_off})"))
    offers = []
    is_amount = bound == 0 and not at_top and not is_scale and isinstance(response, Name)
    mean = glm_trial(rows, for_other_scale(rows.formula), "quasipoisson") if is_amount else None
    # An exponential mean is never negative, but is no remedy if it fits the amounts worse.
    if mean and np.square(mean.residuals).sum() < 1.05 * np.square(rows.fitted.residuals).sum():
        offers.append(as_call(mean.fit, _range(mean), family="quasipoisson"))
    if chance := glm_trial(rows, event, "binomial"):
        gain = _range(chance, "the chances of being off the pile")
        offers.append(as_call(chance.fit, gain, family="binomial"))
    advice = (
        f'A two-part model adds a fit with subset="{is_off}". If the bound hides values beyond it, '
        "the slopes are too flat and need a Tobit model, which leastwise does not have."
    )
    if is_scale:
        advice = "Ordered categories need an ordinal regression, which leastwise does not have."
    advice += f" {robust_advice(rows, is_robust)}"
    return ResponseKind(Finding("piled_response", message, advice, offers))
