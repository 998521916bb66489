"""Putting curves, uneven spread, non-normality and serial correlation into words.

Throughout, `offers` are the remedies to suggest, and `kind` is the covariance in use, or None for
the classical one. A `proviso` is empty, or opens the message with a phrase such as "with outliers
set aside, ".
"""

from collections.abc import Sequence
from dataclasses import replace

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
# In a large sample, skew alone is a remark. It has this many rows, and also satisfies Cochran's
# rule for a mean to be nearly normal: more than 25 rows for each unit of squared skewness.
_LARGE_SAMPLE = 200
_ROWS_FOR_SKEWNESS = 25
_BOUNDLESS = 1e6  # a larger ratio of spreads means that the narrower one is practically 0
_WANDERING = 0.9  # errors with a higher correlation can hardly be told from a random walk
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
    proviso = f"with {examination.omitted} set aside, " if examination.lacks_outliers else ""
    clearest, *further = dict.fromkeys(described(curve, has_numbers) for curve in curves)
    message = capitalized(
        f"{proviso}{clearest}. That explains {curves[0].share:.0%} of the residual variation "
        f"({p_in_prose(curves[0].p_value)})."
    )
    if further:
        message += f" Beyond that, {listing(further)}."
    if rivals:
        message += f" It rests on {rivals}: either the relation bends there, or the data is off."
        advice = "The residuals cannot settle which. Decide from what you know of those rows."
    elif offers:
        advice = "Refit, and check again."
    elif examination.misfit == "curvature":
        advice = "No formula that was tried cured it. Look at plot_partial() for the shape."
    else:
        advice = "No formula that was tried cured it. Look at plot(which=1)."
    terms = dict.fromkeys(str(variable) for curve in curves for variable in curve.variables)
    return Finding("nonlinearity", message, advice, offers, terms=list(terms))


def wrong_scale(suspects: Suspects, offer: Offer) -> Finding:
    """The finding about rows that are outliers on this scale, and ordinary on that of `offer`."""
    largest = np.abs(suspects.fitted.influence.studentized[suspects.rows]).max()
    message = (
        f"{capitalized(suspects)} {suspects.either('looks', 'look')} outlying, but only on this "
        f"scale, where the largest studentized residual is {largest:.1f}."
    )
    advice = "Change the scale before you doubt any row."
    return Finding("nonlinearity", message, advice, [offer], rows=suspects.labels)


def with_side_effects(
    finding: Finding, examination: Examination, kinds: Sequence[str], influential: Suspects | None
) -> Finding:
    """The finding with one more sentence, on the other `kinds` of problem that share its cure."""
    clauses, rows, terms = [], finding.rows, finding.terms
    if "heteroscedasticity" in kinds and (spread := examination.spread):
        contrast = f"is uneven, by a ratio of {spread.ratio:.1f}"
        clauses.append(
            f"the spread {'vanishes in places' if spread.ratio > _BOUNDLESS else contrast}"
        )
        if spread.driver and spread.driver not in terms:
            terms = [*terms, spread.driver]
    if "non_normality" in kinds and examination.shape:
        clauses.append("the residuals {} ({})".format(*_appearance(examination.shape)))
    if "influence" in kinds and influential:
        clauses.append(f"{influential} {influential.either('pulls', 'pull')} the fit a long way")
        rows = [*rows, *influential.labels]
    if not clauses:
        return finding
    message = f"{finding.message} Also, {', and '.join(clauses)}."
    return replace(finding, message=message, rows=rows, terms=terms)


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
        f"{proviso}the {residuals} {contrast} ({p_in_prose(spread.p_value)}). "
        f"Prediction intervals are unreliable. {effect}"
    )
    advice = "If you know how the variance changes, give weights= in proportion to its inverse."
    if not kind and data.fit.has(Has.SCORES):
        use = "Or keep the formula and use" if offers else "Use"
        advice = f'{use} robust standard errors: update(vcov="{name}").'
    if data.fit.is_weighted:
        mismatch = "The weights do not match the variance: they should go as its inverse."
        advice = mismatch if kind or not data.fit.has(Has.SCORES) else f"{advice} {mismatch}"
    terms = [spread.driver] if spread.driver else []
    return Finding(
        "heteroscedasticity",
        message,
        advice,
        offers,
        terms=terms,
        is_remark=bool(kind and not offers),
    )


def is_harmless(shape: Shape, count: int) -> bool:
    """Whether `count` rows are so many that errors of this shape leave tests sound."""
    return count >= max(_LARGE_SAMPLE, _ROWS_FOR_SKEWNESS * shape.skewness**2)


def non_normality(shape: Shape, proviso: str, count: int, offers: Sequence[Offer]) -> Finding:
    """The finding about skewness or tails, for a fit to `count` rows.

    In a large sample it is a remark, unless the tails are heavy and a remedy is offered for them.
    """
    look, figure = _appearance(shape)
    is_remark = is_harmless(shape, count) and (shape.is_skewed or not offers)
    if count < max(_MANY_ROWS, _ROWS_FOR_SKEWNESS * shape.skewness**2):
        effect = "Prediction intervals are unreliable, and with so few rows p-values are too."
    else:
        effect = "With this many rows, tests are little affected"
        if max(abs(shape.below - 0.025), abs(shape.above - 0.025)) > 0.01:
            effect += (
                f", but {shape.below:.1%} of the rows fall below a 95% prediction interval and "
                f"{shape.above:.1%} above it."
            )
        else:
            effect += ", and 95% prediction intervals happen to hold."
    message = capitalized(
        f"{proviso}the residuals {look} ({figure}, {p_in_prose(shape.p_value)}). {effect}"
    )
    if is_remark and offers:  # only the message of a remark is printed
        message += f" For predictions, try {offers[0]} ({offers[0].outcome})."
    advice = "Look at plot(which=2)."
    if not offers:
        advice += " For a range of outcomes, use quantiles of the residuals."
    return Finding("non_normality", message, advice, offers, is_remark=is_remark)


def _appearance(shape: Shape) -> tuple[str, str]:
    """What the residuals look like, as a predicate, and the figure that shows it."""
    if shape.is_skewed:
        side = "right" if shape.skewness > 0 else "left"
        return f"are skewed to the {side}", f"skewness {shape.skewness:.1f}"
    weight = "heavier" if shape.kurtosis > 0 else "lighter"
    return f"have {weight} tails than a normal", f"excess kurtosis {shape.kurtosis:.1f}"


def autocorrelation(
    test: DurbinWatson,
    proviso: str,
    data: FittedData[Fit],
    offers: Sequence[Offer],
    kind: CovarianceKind | None,
    time_column: str | None = None,
) -> Finding:
    """The finding about serial correlation, or a remark if the standard errors allow for it.

    `time_column` names a column of time that the rows are known to follow as one series.
    """
    is_allowed = bool(kind and kind.allows_correlation)
    if not is_allowed:
        effect = effect_on_errors(data, NeweyWest(), proviso)
    elif isinstance(kind, NeweyWest):
        effect = _ALLOWED_FOR
    else:
        effect = _IF_CLUSTERED
    time = data.fit.design.recipe.time or time_column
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
    if time:
        advice = f"{'Or use' if offers else 'Use'} update(vcov=lw.NeweyWest())."
        if test.correlation > _WANDERING:
            advice += (
                " Errors this persistent can make unrelated series look related, even then. See "
                "whether the relation holds between their changes, with diff() and time=."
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
        return "Robust standard errors differ little here."
    return (
        f"The standard error of {name} is {in_prose(usual)}, and its robust one {in_prose(robust)}."
    )
