"""The diagnostic plots of a report, each with a caption that says how to read it."""

from functools import partial

from leastwise.fitting.sample import Sample
from leastwise.plots.export import as_data_uri
from leastwise.plots.outcomes import has_repeated_measures, is_generalized
from leastwise.plots.residual_panels import chosen_panels, family_notes, plot_panels, usual_panels
from leastwise.plots.row_residuals import are_normalized
from leastwise.report.dependence import MOST_EFFECTS

# The caption of each panel, under its name or the number that R's `plot.lm` gives it.
_GUIDES: dict[int | str, str] = {
    1: (
        "Residuals against fitted values. Look for a level band: a bend means a missing curve, "
        "a funnel uneven spread."
    ),
    2: "Normal Q-Q plot. Normal errors follow the line; a bow means skewness, an S heavy tails.",
    3: "Scale-location plot. With even spread, the smooth curve is level.",
    5: (
        "Residuals against leverage. Rows beyond any dashed contour of Cook's distance move the "
        "fit a long way."
    ),
    "random": (
        "Normal Q-Q plot of a random effect, with a point for each level. Normal effects follow "
        "the line, and a level far from it is unlike the rest."
    ),
    "binned": (
        "Binned residuals: the observed rate less the fitted one, among rows with like fitted "
        "values. About 19 points in 20 should lie in the band, and a run on one side means a "
        "missing curve."
    ),
    "calibration": (
        "Calibration. If the fitted probabilities are right, the observed rates follow the "
        "diagonal. These are the rows that were fitted, so new rows will agree less well."
    ),
    "roc": (
        "ROC curve. The area under it (AUC) is the chance that an event has a higher fitted "
        "probability than a non-event: 0.5 is guessing, and 1 is perfect. It too is measured on "
        "the rows that were fitted."
    ),
}
# These take the place of the captions above when the family sets the spread.
_FAMILY_GUIDES: dict[int | str, str] = {
    1: (
        "Residuals against fitted values. Look for a level band, mostly between −2 and 2: a bend "
        "means a missing curve or the wrong link."
    ),
    2: (
        "Normal Q-Q plot. If the family is right, the points follow the diagonal. A steeper run "
        "means more spread than the family allows, and a bow the wrong shape."
    ),
    3: (
        "Scale-location plot. If the spread changes with the mean as the family says, the smooth "
        "curve is level."
    ),
}
# Predicted effects are shrunk towards 0, which leaves a part of each in the residuals.
_MIXED_GUIDES: dict[int | str, str] = {
    1: f"{_GUIDES[1]} A gentle rise is usual when the groups have few rows."
}
# Where each time has its own variance, the raw residuals need not have an even spread.
_REPEATED_GUIDES: dict[int | str, str] = {
    1: "Residuals against fitted values. Look for a level band: a bend means a missing curve."
}
_QUASI_GUIDES: dict[int | str, str] = {
    2: (
        "Normal Q-Q plot. A quasi family assumes no distribution, so the points need not follow "
        "the line. Look for rows that stand apart from the rest."
    )
}


def residual_plots(sample: Sample) -> list[tuple[str, str]]:
    """A picture, as a data URI, and a caption for each of the fit's usual panels."""
    fit = sample.fit
    if not fit.residual_squares:
        return []
    guides = _GUIDES
    if fit.family and is_generalized(fit):
        guides = guides | _FAMILY_GUIDES | (_QUASI_GUIDES if fit.family.is_quasi else {})
    if fit.effects.random_levels:
        guides = guides | _MIXED_GUIDES
    if has_repeated_measures(fit):
        guides = guides | _REPEATED_GUIDES
    return [
        (as_data_uri(partial(plot_panels, sample, [panel], style={})), guides[which])
        for which in ([2] if fit.design.formula.endogenous else usual_panels(sample))
        for panel in chosen_panels(sample, which)[:MOST_EFFECTS]
    ]


def residuals_preface(sample: Sample) -> str:
    """The sentences that stand above the panels."""
    family = sample.fit.family
    if sample.fit.design.formula.endogenous:
        return (
            "Residuals are not plotted against the fitted values, because a fit with instruments "
            "gives that plot a trend even when the model is right."
        )
    if sample.fit.effects.random_levels:
        return (
            "The fitted values include the random effects, and the residuals are what those "
            "leave. Each plot labels its three most extreme points, unusual or not."
        )
    if not (family and is_generalized(sample.fit)):
        text = "Each plot labels its three most extreme rows, whether or not they are unusual."
        if are_normalized(sample):
            text += " Normalized residuals are freed of the fitted correlations and variances."
        return text
    sentences = ["A plot of single rows labels the three most extreme, unusual or not."]
    if 1 in usual_panels(sample) and not family.is_quasi:
        sentences.append(
            "A quantile residual gives the place of a response in its fitted distribution, and is "
            "standard normal if the model is right."
        )
        if family.is_discrete:
            sentences.append("Since this response comes in steps, each has a random part.")
    return " ".join([*sentences, *family_notes(sample)])
