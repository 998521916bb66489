"""Putting curves, uneven spread, non-normality and serial correlation into words.

Throughout, `offers` are the remedies to suggest, and `kind` is the covariance in use, or None for
the classical one. A `proviso` is empty, or opens the message with a phrase such as "with outliers
set aside, ".
"""

from collections.abc import Sequence

import numpy as np

from leastwise.advice.curvature import Curve
from leastwise.advice.examination import Examination
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.patterns import Shape, Spread
from leastwise.advice.suspects import Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hac import NeweyWest
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.kinds import covariance_of
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import listing

_MANY_ROWS = 100  # from here on, the central limit theorem is trusted to protect the p-values
_BOUNDLESS = 1e6  # a larger ratio of spreads means that the narrower one is practically 0
NOTABLE_RATIO = 1.15  # a robust standard error must differ from the usual one by this factor
_ALLOWED_FOR = "The model's robust standard errors allow for this."
_IF_CLUSTERED = "The clustered errors allow for this only if related rows share a cluster."


def nonlinearity(
    examination: Examination, offers: Sequence[Offer], rivals: Suspects | None = None
) -> Finding:
    """The finding about missing powers and interactions.

    `rivals` are unusual rows that would explain the same residuals as the curve does.
    """
    curves = examination.curves
    has_numbers = examination.has_numbers
    proviso = "with outliers set aside, " if examination.lacks_outliers else ""
    clearest, *further = dict.fromkeys(described(curve, has_numbers) for curve in curves)
    message = capitalized(
        f"{proviso}{clearest}. That accounts for "
        f"{curves[0].share:.0%} of the variation left in the residuals "
        f"({p_in_prose(curves[0].p_value)})."
    )
    if further:
        message += f" Beyond that, {listing(further)}."
    if rivals:
        message += f" It rests on {rivals}: either the relation bends there, or the data is off."
        advice = "The residuals cannot settle which. Decide from what you know of those rows."
    else:
        places = "regions" if has_numbers else "groups"
        message += f" Predictions are too high in some {places} and too low in others."
        if offers:
            advice = "Refit, and check again: this can hide other faults, or mimic them."
        elif examination.misfit == "curvature":
            advice = "No formula that was tried cured it. Look at plot_partial() for the shape."
        else:
            advice = "No formula that was tried cured it. Look at plot(which=1)."
    terms = dict.fromkeys(str(variable) for curve in curves for variable in curve.variables)
    return Finding("nonlinearity", message, advice, offers, terms=list(terms))


def heteroscedasticity(
    spread: Spread,
    proviso: str,
    data: FittedData[Fit],
    offers: Sequence[Offer],
    kind: CovarianceKind | None,
) -> Finding:
    """The finding about uneven spread.

    It is only a remark if the standard errors are robust already and no formula is offered.
    """
    name = "HC1" if data.fit.effects.levels else "HC3"
    effect = _ALLOWED_FOR if kind else effect_on_errors(data, Heteroscedastic(name), proviso)
    residuals = "weighted residuals" if data.fit.is_weighted else "residuals"
    contrast = f"are {spread.ratio:.1f} times as wide {spread.wide} as {spread.narrow}"
    if spread.ratio > _BOUNDLESS:
        contrast = f"vary {spread.wide}, but hardly at all {spread.narrow}"
    message = capitalized(
        f"{proviso}the {residuals} {contrast} "
        f"({p_in_prose(spread.p_value)}). That does not bias the coefficients, but "
        "prediction intervals are too narrow in one place and too wide in the other. "
        f"{effect}"
    )
    advice = "If you know how the variance changes, give weights= in proportion to its inverse."
    if data.fit.is_weighted:
        advice = "The weights do not match the variance: they should go as its inverse."
    if not kind and data.fit.has(Has.SCORES):
        keep = "Or keep" if offers else "Keep"
        advice = (
            f'{keep} the formula and use robust standard errors: update(vcov="{name}"). {advice}'
        )
    terms = [spread.driver] if spread.driver else []
    return Finding(
        "heteroscedasticity",
        message,
        advice,
        offers,
        terms=terms,
        is_remark=bool(kind and not offers),
    )


def non_normality(shape: Shape, proviso: str, count: int, offers: Sequence[Offer]) -> Finding:
    """The finding about skewness or tails, for a fit to `count` rows."""
    if shape.is_skewed:
        look = f"are skewed to the {'right' if shape.skewness > 0 else 'left'}"
        figure = f"skewness {shape.skewness:.1f}"
    else:
        look = f"have {'heavier' if shape.kurtosis > 0 else 'lighter'} tails than a normal"
        figure = f"excess kurtosis {shape.kurtosis:.1f}"
    if count < _MANY_ROWS:
        effect = "Prediction intervals are unreliable, and with so few rows p-values are too."
    else:
        if max(abs(shape.below - 0.025), abs(shape.above - 0.025)) > 0.01:
            effect = (
                f"Prediction intervals are wrong: {shape.below:.1%} of the rows fall below a 95% "
                f"interval and {shape.above:.1%} above it, where each should be 2.5%."
            )
        else:
            effect = "Prediction intervals happen to hold at 95%, but may not at other levels."
        effect += " With this many rows, tests and confidence intervals are little affected."
    message = capitalized(
        f"{proviso}the residuals {look} ({figure}; Shapiro-Wilk {p_in_prose(shape.p_value)}). "
        f"{effect}"
    )
    advice = "Look at plot(which=2)."
    if not offers:
        advice += " For a range of outcomes, use quantiles of the residuals."
    return Finding("non_normality", message, advice, offers)


def autocorrelation(
    test: DurbinWatson,
    proviso: str,
    data: FittedData[Fit],
    offers: Sequence[Offer],
    kind: CovarianceKind | None,
) -> Finding:
    """The finding about serial correlation, or a remark if the standard errors allow for it."""
    is_allowed = bool(kind and kind.allows_correlation)
    if not is_allowed:
        effect = effect_on_errors(data, NeweyWest(), proviso)
    elif isinstance(kind, NeweyWest):
        effect = _ALLOWED_FOR
    else:
        effect = _IF_CLUSTERED
    time = data.fit.design.recipe.time
    order = "If the rows are in order of time or place, they are not independent."
    if time:
        order = f"The rows were taken in order of {time}."
    message = capitalized(
        f"{proviso}each residual has a correlation of {test.correlation:.2f} with the one before "
        f"it (Durbin-Watson {test.statistic:.2f}, {p_in_prose(test.two_sided)}). "
        f"{order} {effect}"
    )
    advice = (
        f"{'Or, for' if offers else 'For'} a series, use update(vcov=lw.NeweyWest()). For rows in "
        'groups, add the group to the model or use vcov=lw.Cluster("group"). '
        "If the order is only that of a sort, ignore this."
    )
    if not data.fit.has(Has.SCORES):
        advice = (
            "This is left after the correlation that the model allows for. Add a trend or a "
            "season, or fit lm() with vcov=lw.NeweyWest()."
        )
    return Finding("autocorrelation", message, advice, offers, is_remark=is_allowed)


def described(curve: Curve, has_numbers: bool) -> str:
    """A clause that says what a curve is. `has_numbers` says whether any term is numeric."""
    if curve.family == "interaction":
        return "the relation with {} depends on {}".format(*curve.variables)
    if curve.family == "power":
        return f"the relation with {curve.variables[0]} is curved"
    if not has_numbers:
        return "the effects of the factors do not simply add"
    return "the residuals curve when plotted against the fitted values"


def most_changed(
    data: FittedData[Fit],
    kind: CovarianceKind,
    before: CovarianceKind | None = None,
    only_larger: bool = False,
) -> tuple[str, float, float] | None:
    """The coefficient whose standard error changes most from the covariance `before` to `kind`.

    The result is its name and its two standard errors in that order, or None if no coefficient can
    be compared. With `only_larger`, the greatest rise is chosen instead of the greatest change. The
    intercept counts only if it is the model's sole coefficient.
    """
    fit = data.fit
    usual = covariance_of(data, before).std_errors(fit.estimated.coordinates)
    robust = covariance_of(data, kind).std_errors(fit.estimated.coordinates)
    changes = np.log(robust / usual) if only_larger else np.abs(np.log(robust / usual))
    if fit.effects.levels or (fit.design.formula.intercept and fit.rank > 1):
        changes[0] = np.nan
    if np.isnan(changes).all():
        return None
    most = int(np.nanargmax(changes))
    return fit.design.column_names[fit.kept[most]], usual[most], robust[most]


def effect_on_errors(data: FittedData[Fit], kind: CovarianceKind, proviso: str) -> str:
    """A sentence on how the robust covariance `kind` would change the standard errors.

    After a proviso the sentence has no figures. They would come from the model as fitted, whereas
    the finding is about the model without its outliers or with its curves.
    """
    if proviso or not data.fit.has(Has.SCORES) or not (changed := most_changed(data, kind)):
        return "Standard errors may be wrong."
    name, usual, robust = changed
    if max(robust / usual, usual / robust) < NOTABLE_RATIO:
        return "Standard errors could be wrong, though here the robust ones differ little."
    return (
        f"Standard errors are unreliable: that of {name} is {in_prose(usual)}, "
        f"and its robust one {in_prose(robust)}."
    )
