"""Putting curves, uneven spread, odd shape and serial correlation into words."""

from collections.abc import Sequence

import numpy as np

from leastwise.advice.curvature import Curve
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.patterns import LEAST_SKEWNESS, Order, Shape, Spread
from leastwise.diagnostics.fitted_rows import FittedRows
from leastwise.diagnostics.robust import Kind, NeweyWest, robust_covariance
from leastwise.display.numbers import in_prose, p_in_prose
from leastwise.errors import listing
from leastwise.inference.covariance import Covariance


def nonlinearity(curves: Sequence[Curve], offers: Sequence[Offer]) -> Finding:
    curve, *others = curves
    message = (
        f"{_described(curve, first=True)}. That accounts for {curve.share:.0%} of the variation "
        "left "
        f"in the residuals ({p_in_prose(curve.p_value)})."
    )
    if further := [
        text for text in dict.fromkeys(map(_described, others)) if text != _described(curve)
    ]:
        message += f" Beyond that, {listing(further)}."
    message += (
        " Predictions are too high in some regions and too low in others, "
        "and a single slope misstates the relation."
    )
    if offers:
        advice = "Refit, and check again: a curve can hide other faults, or mimic them."
    else:
        advice = (
            "No square, log or interaction that was tried cured it. "
            "Look at plot_partial() for the shape, and consider a spline such as ns(x, df = 4)."
        )
    terms = [str(variable) for each in curves for variable in each.variables]
    return Finding("nonlinearity", message, advice, offers, terms=list(dict.fromkeys(terms)))


def _described(curve: Curve, first: bool = False) -> str:
    the = "The" if first else "the"
    if curve.family == "interaction":
        return "{} relation with {} depends on {}".format(the, *curve.variables)
    if curve.family == "power":
        return f"{the} relation with {curve.variables[0]} is curved"
    return f"{the} residuals curve when plotted against the fitted values"


def heteroscedasticity(
    spread: Spread, rows: FittedRows, has_unit_leverage: bool, offers: Sequence[Offer]
) -> Finding:
    kind = "HC1" if has_unit_leverage else "HC3"
    message = (
        f"The residuals are {spread.ratio:.1f} times as wide {spread.wide} as {spread.narrow} "
        f"({p_in_prose(spread.p_value)}). "
        "That does not bias the coefficients, but prediction intervals are too narrow in one "
        "place and too "
        f"wide in the other, and standard errors are unreliable{_robust_contrast(rows, kind)}."
    )
    advice = (
        f"{'Or keep' if offers else 'Keep'} the formula and use robust standard errors: "
        f'summary(vcov="{kind}"). '
        "If you know how the variance changes, give weights= in proportion to its inverse."
    )
    return Finding(
        "heteroscedasticity",
        message,
        advice,
        offers,
        terms=[spread.driver] if spread.driver else [],
    )


def non_normality(shape: Shape, count: int, offers: Sequence[Offer]) -> Finding:
    if abs(shape.skewness) >= max(LEAST_SKEWNESS, shape.kurtosis / 8):
        look = (
            f"are skewed to the {'right' if shape.skewness > 0 else 'left'} (skewness "
            f"{shape.skewness:.1f}"
        )
    else:
        look = (
            f"have {'heavier' if shape.kurtosis > 0 else 'lighter'} tails than a normal (excess "
            f"kurtosis {shape.kurtosis:.1f}"
        )
    tests = (
        "With this many rows, tests and confidence intervals are little affected."
        if count >= 100
        else "With so few rows, p-values are only approximate too."
    )
    message = (
        f"The residuals {look}; Shapiro-Wilk {p_in_prose(shape.p_value)}). "
        "Prediction intervals are wrong: "
        f"{shape.below:.1%} of the rows fall below a 95% interval and {shape.above:.1%} above it, "
        f"where each should be 2.5%. {tests}"
    )
    advice = (
        "Look at plot(which=2)."
        if offers
        else (
            "Look at plot(which=2). For a range of outcomes, "
            "use quantiles of the residuals in place of prediction intervals."
        )
    )
    return Finding("non_normality", message, advice, offers)


def autocorrelation(order: Order, rows: FittedRows) -> Finding:
    message = (
        f"Each residual has a correlation of {order.correlation:.2f} with the one before it "
        "(Durbin-Watson "
        f"{order.durbin_watson:.2f}, {p_in_prose(order.p_value)}). "
        "If the rows are in order of time or place, they are "
        f"not independent, and standard errors are unreliable{_robust_contrast(rows, NeweyWest())}."
    )
    advice = (
        "For a series, use summary(vcov=lw.NeweyWest()). For rows in groups, add the group to the "
        'model or use vcov=lw.Cluster("group"). If the order is only that of a sort, ignore this.'
    )
    return Finding("autocorrelation", message, advice)


def _robust_contrast(rows: FittedRows, kind: Kind) -> str:
    """The standard error that a robust covariance changes most."""
    estimate = rows.estimate
    usual, robust = (
        c.standard_errors(estimate.solution.root)
        for c in (Covariance.classical(estimate), robust_covariance(rows, kind))
    )
    changes = np.abs(np.log(robust / usual))
    changes[: int(estimate.design.formula.intercept and estimate.rank > 1)] = 0
    if not len(changes) or not np.isfinite(changes).all():
        return ""
    most = int(changes.argmax())
    name = estimate.design.column_names[estimate.solution.kept[most]]
    return (
        f": that of {name} is {in_prose(usual[most])}, and its robust one {in_prose(robust[most])}"
    )
