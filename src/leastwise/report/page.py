"""Gathering the equation, findings, sentences and plots of a report, and filling its template."""

import math
from collections.abc import Sequence
from functools import partial

import jinja2
import numpy as np

from leastwise.advice.check import check
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.design.coding import CodedTerm
from leastwise.design.design import INTERCEPT
from leastwise.effects.predictors import predictors_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.sample import Sample
from leastwise.fitting.summary_text import heading_of
from leastwise.inference.coefficients import tidy
from leastwise.inference.compared_variances import LIKELIHOODS
from leastwise.inference.summary import Summary
from leastwise.plots.binned_panels import ranking_of
from leastwise.plots.export import as_data_uri
from leastwise.plots.fitted_line import plot_slice
from leastwise.plots.looks import MOST_GROUPS
from leastwise.plots.outcomes import (
    counts_events,
    event_name,
    has_repeated_measures,
    is_generalized,
)
from leastwise.plots.partial import plot_partial
from leastwise.plots.slices import Slice
from leastwise.report.dependence import (
    caterpillar_plots,
    dependence_notes,
    random_effect_paragraphs,
    random_pieces,
)
from leastwise.report.guides import residual_plots, residuals_preface
from leastwise.report.response_words import ResponseWords, ratio_in_prose
from leastwise.report.slope_sentences import readings, slopes_preface
from leastwise.report.words import CoefficientSentences
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import format_p_values, in_prose
from leastwise.support.display.table import Table
from leastwise.support.errors import visible

_MOST_FIT_PLOTS = 6  # the fit is plotted against at most this many predictors
_LONGEST_EQUATION = 30  # the equation writes out at most this many coefficients
_DIGITS = range(4, 16)  # the numbers of significant digits that the equation may use


def render_report(
    data: FittedData[Fit],
    covariance: Covariance,
    kind: CovarianceKind | None,
    summary: Summary,
    notes: Sequence[str],
) -> str:
    """The HTML of the report.

    `covariance` gives the standard errors, and `kind` is its kind, or None for the fit's default.
    `notes` are shown with the notes of the table of coefficients.
    """
    fit = data.fit
    sample = Sample(data)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leastwise.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": in_prose,
        "ratio": ratio_in_prose,
        "visible": visible,
        "p": lambda p: format_p_values([p], 2)[0],
    }
    event = event_name(sample) if counts_events(sample) else ""
    interpreter = CoefficientSentences(fit, data.extents(), event)
    table = tidy(covariance, 0.95)
    columns = dict(table.items()) | {"estimate": interpreter.coefficients}
    columns["is_ratio"] = np.array(list(interpreter.are_ratios()))
    coefficients = []
    for row, sentence in enumerate(interpreter.sentences()):
        figures = {column: values[row] for column, values in columns.items()}
        coefficients.append({"name": table.rows[row], "sentence": sentence} | figures)
    slopes = readings(data, sample, covariance, interpreter)
    return environment.get_template("page.html").render(
        formula=str(fit.design.formula),
        fit=fit,
        equation=_equation(interpreter.words, interpreter.coefficients, _digits_needed(sample)),
        coefficients=coefficients,
        ratio=interpreter.words.ratio,
        is_repeated=has_repeated_measures(fit),
        readings=slopes,
        slopes_preface=slopes_preface(sample, slopes),
        model_notes=_model_notes(fit),
        error_notes=[*_coefficient_notes(fit, table), *table.notes, *notes],
        random_paragraphs=random_effect_paragraphs(fit),
        caterpillar_plots=caterpillar_plots(fit),
        summary=summary,
        figures=_family_figures(sample) if fit.family else _headline_figures(fit),
        check=check(sample, kind) if fit.has(Has.TESTS) else None,
        fit_plots=_fit_plots(sample, covariance),
        residual_plots=residual_plots(sample),
        residuals_preface=residuals_preface(sample),
    )


def _headline_figures(fit: Fit) -> dict[str, float]:
    """The few figures that say most about the fit, under their headings."""
    if fit.effects.random_levels:
        return {
            "Marginal R²": fit.figures["marginal_r_squared"],
            "Conditional R²": fit.figures["conditional_r_squared"],
            "Intraclass correlation": fit.figures["icc"],
        }
    about_zero = "" if fit.design.formula.intercept else " (about zero)"
    headings = {"r_squared": f"R²{about_zero}", "sigma": "Residual standard error"}
    if has_repeated_measures(fit) and "heteroscedasticity" in fit.allows_for:
        headings["sigma"] += " at the first time"
    unhelpful = ("adj_r_squared", "rss", *(LIKELIHOODS if fit.is_reml else ()))
    shown = [name for name in fit.figures if name not in unhelpful][:2]
    return {headings.get(name) or heading_of(name): fit.figures[name] for name in shown}


def _family_figures(sample: Sample) -> dict[str, float]:
    """The figures that take the place of R² and σ under a family, under their headings."""
    figures = sample.fit.figures
    shown = {"Residual deviance": sample.fit.deviance}
    if 0 < figures.get("null_deviance", 0) < math.inf:
        explained = 1 - sample.fit.deviance / figures["null_deviance"]
        # The null model's own deviance is found by another route, and differs by rounding.
        shown["Deviance explained"] = round(explained, 7)
    if counts_events(sample):
        shown["AUC"] = ranking_of(sample).area
    return shown | {heading_of(x): figures[x] for x in ("dispersion", "theta") if x in figures}


def _model_notes(fit: Fit) -> list[str]:
    """The sentences on a fit's family and link or on its groups, and any cautions that it gives."""
    if fit.family is None:
        return dependence_notes(fit)
    family = fit.family.name.replace("_", " ").lower()
    return [f"The family is {family}, and the link is {fit.link.name}.", *fit.notes]


def _coefficient_notes(fit: Fit, table: Table) -> list[str]:
    """The sentences that say whose the coefficients are, and what their degrees of freedom are."""
    notes = []
    if fit.effects.random_levels:
        notes.append("Each is a fixed effect, which holds on average over the groups.")
    if fit.effects.random_levels or (has_repeated_measures(fit) and "df" in dict(table.items())):
        notes.append("Each interval and test has Satterthwaite's degrees of freedom (df).")
    return notes


def _digits_needed(sample: Sample) -> int:
    """The fewest digits, from four, with which the equation gives the fit's own predictions.

    Rounding the coefficients may move no prediction by more than a hundredth of the root mean
    square residual. The terms of a polynomial in the year nearly cancel, and so need many digits.
    """
    fit = sample.fit
    # An intercept that absorbed effects hide is not in the equation, so it is set to 0 here.
    exact = fit.estimated.values * (fit.kept >= fit.design.in_model.start)
    residual_size = np.sqrt(np.mean(sample.residuals**2)) or 1e-6 * np.ptp(sample.values)
    if not fit.link.is_identity:  # rounding moves η, which moves a prediction by the link's slope
        slopes = fit.link.slope(sample.linear[np.isfinite(sample.linear)])
        residual_size /= np.sqrt(np.mean(slopes**2))
    roundings = np.zeros((fit.design.width + 1, len(_DIGITS)))
    roundings[fit.kept] = [[float(f"{b:.{digits}g}") - b for digits in _DIGITS] for b in exact] or 0
    largest_changes = np.abs(sample.matrix.times(roundings, 0 * fit.shift)).max(axis=1)
    for digits, change in zip(_DIGITS, largest_changes, strict=True):
        if change <= residual_size / 100:
            return digits
    return _DIGITS[-1]


def _equation(words: ResponseWords, coefficients: Vector, digits: int) -> list[str]:
    """The equation in pieces, so that a narrow screen breaks it between terms."""
    design, link = words.fit.design, words.fit.link
    mean = words.mean if words.event else f"mean of {words.response}"
    if link.is_identity:
        left = f"{mean} =" if words.event else f"{words.response} ≈"
    else:
        left = f"{link.name}({mean}) ="
    pairs = zip(design.names, coefficients, strict=True)
    known = [(name, b) for name, b in pairs if not math.isnan(b)]
    pieces = []
    for name, b in known[:_LONGEST_EQUATION]:
        size = "∞" if math.isinf(b) else in_prose(abs(b), digits)
        product = size + ("" if name == INTERCEPT else f" × {name}")
        pieces.append(f"{'−' if b < 0 else '+'} {product}")
    if pieces:
        pieces[0] = pieces[0].removeprefix("+ ")
    if len(known) > _LONGEST_EQUATION:
        pieces.append(f"+ {len(known) - _LONGEST_EQUATION:,} more terms")
    pieces += [f"+ {offset.children[0]}" for offset in design.formula.offsets]
    pieces += [f"+ the effect of {effect.as_effect}" for effect in design.formula.absorbed]
    pieces += random_pieces(words.fit)
    return [left, *(pieces or ["0"])]


def _fit_plots(sample: Sample, covariance: Covariance) -> list[tuple[str, str]]:
    """A picture, as a data URI, and a caption for the fit against each of the first predictors.

    If the predictor interacts with another, the plot has a line for each of several values of that
    partner.
    """
    design = sample.fit.design
    predictors = [p for p in predictors_of(sample) if p.name not in design.absorbed_columns]
    columns_by_term = [
        set(design.recipe.columns_of(term.variables)) for term in design.formula.terms
    ]
    plots: list[tuple[str, str]] = []
    for x in predictors[:_MOST_FIT_PLOTS]:
        own_terms = [
            t for t, used in zip(design.terms, columns_by_term, strict=True) if x.name in used
        ]
        if sample.fit.effects.hold_intercept and _is_one_slope(own_terms, sample.fit):
            plots.append(_within_effects(sample, own_terms[0].term.label))
            continue
        partners = [
            p
            for p in predictors
            if p is not x
            and len(p.levels) <= MOST_GROUPS
            and any({x.name, p.name} <= used for used in columns_by_term)
        ]
        by = next((p.name for p in partners if p.levels or not x.levels), None)
        view = Slice(sample, covariance, x.name, by, None)
        draw = partial(plot_slice, view, "auto", 0.95, style={})
        bands = ", with 95% bands" if view.has_bands else ""
        text = f"The data and the fit against {x.name}{bands}."
        if view.groupings:
            text += " The fit and its band are those of the population, and not of any one group."
        if view.held:
            text += " Other predictors are held at their means or commonest levels."
        if view.shows_rates:
            text += " Each point is the observed rate among like rows, with its 95% interval."
        if view.points.is_adjusted and is_generalized(sample.fit):
            text += " A point is adjusted to stand to the line as it does to its own fitted value."
        elif view.points.is_adjusted and view.groupings:
            text += " Each point is adjusted to match, and keeps its random effects and residual."
        elif view.points.is_adjusted:
            text += " Each point is adjusted to match: it is its line's value plus its residual."
        text = " ".join([text, *view.notes(with_prediction_band=False)])
        plots.append((as_data_uri(draw), text))
    return plots


def _is_one_slope(terms: Sequence[CodedTerm], fit: Fit) -> bool:
    """Whether the terms have a single column between them, and its estimate is finite."""
    if sum(x.width for x in terms) != 1:
        return False
    return terms[0].start in fit.kept and terms[0].start not in fit.infinite_columns


def _within_effects(sample: Sample, label: str) -> tuple[str, str]:
    """The added-variable plot of a term in a model with absorbed effects, and its caption.

    A plot against the raw values would make any slope look certain, because the effects absorb most
    of their spread and the fit never uses it.
    """
    draw = partial(plot_partial, sample, label, "added_variable", style={})
    response = "working response" if is_generalized(sample.fit) else "response"
    text = (
        f"The {response} against {label}, after the effects and the other predictors are taken "
        "out of both. The coefficient rests on this variation alone, and is the slope of the line."
    )
    return as_data_uri(draw), text
