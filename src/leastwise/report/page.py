"""Gathering the equation, findings, sentences and plots of a report, and filling its template."""

import math
from collections.abc import Sequence

import jinja2
import numpy as np

from leastwise.advice.check import check
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.design.design import INTERCEPT
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.fitting.summary_text import heading_of
from leastwise.inference.coefficients import coefficient_estimates, tidy
from leastwise.inference.compared_variances import LIKELIHOODS
from leastwise.inference.instrument_strength import strength_of
from leastwise.inference.summary import Summary
from leastwise.plots.binned_panels import ranking_of
from leastwise.plots.outcomes import (
    counts_events,
    has_repeated_measures,
)
from leastwise.report.dependence import (
    caterpillar_plots,
    dependence_notes,
    random_effect_paragraphs,
    random_pieces,
)
from leastwise.report.events import cohort_terms, event_paragraphs
from leastwise.report.fit_pictures import fit_pictures
from leastwise.report.guides import residual_plots, residuals_preface
from leastwise.report.instruments import instrument_paragraphs
from leastwise.report.passages import Passages
from leastwise.report.response_words import ResponseWords
from leastwise.report.words import CoefficientSentences
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.display.table import Table
from leastwise.support.errors import visible

_LONGEST_EQUATION = 30  # the equation writes out at most this many coefficients
_DIGITS = range(4, 16)  # the numbers of significant digits that the equation may use


def render_report(
    sample: Sample,
    covariance: Covariance,
    kind: CovarianceKind | None,
    summary: Summary,
    notes: Sequence[str],
) -> str:
    """The HTML of the report.

    `covariance` gives the standard errors, and `kind` is its kind, or None for the fit's default.
    `notes` are shown with the notes of the table of coefficients.
    """
    data, fit = sample.data, sample.fit
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leastwise.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": in_prose, "figure": _figure, "visible": visible}
    sentences = CoefficientSentences(sample, covariance)
    strength = strength_of(data, kind) if fit.design.formula.endogenous else None
    passages = Passages(sentences, has_weak_instruments=bool(strength and strength.weak))
    checked = check(sample, kind) if fit.has(Has.TESTS) else None
    instruments = []
    if strength and checked:
        instruments = instrument_paragraphs(fit, strength, bool(kind), checked)
    table = tidy(covariance, 0.95)
    caveats = coefficient_estimates(covariance).caveats
    return environment.get_template("page.html").render(
        formula=str(fit.design.formula),
        fit=fit,
        equation=_equation(sentences.words, sentences.values, _digits_needed(sample)),
        passages=passages,
        is_repeated=has_repeated_measures(fit),
        model_notes=_model_notes(fit),
        error_notes=[*_coefficient_notes(fit, table), *caveats, *notes],
        events=[x for term in cohort_terms(fit) for x in event_paragraphs(covariance, term)],
        instruments=instruments,
        random_paragraphs=random_effect_paragraphs(sample),
        caterpillar_plots=caterpillar_plots(fit),
        summary=summary,
        figures=_family_figures(sample) if fit.family else _headline_figures(fit),
        check=checked,
        fit_plots=fit_pictures(
            sample, covariance, sentences.ties, not passages.has_weak_instruments
        ),
        residual_plots=residual_plots(sample),
        residuals_preface=residuals_preface(sample),
    )


def _figure(value: float) -> str:
    """A headline figure, with enough digits that an R² of 0.9998 does not read as a perfect fit."""
    nines = -math.floor(math.log10(1 - value)) if 0.99 < value < 1 - 1e-9 else 0
    return in_prose(value, max(3, nines + 1))


def _headline_figures(fit: Fit) -> dict[str, float]:
    """The few figures that say most about the fit, under their headings."""
    if fit.effects.random_levels:
        return {
            "Marginal R²": fit.figures["marginal_r_squared"],
            "Conditional R²": fit.figures["conditional_r_squared"],
        }
    if fit.design.formula.endogenous:  # instruments do not aim at a high R², which can be negative
        return {"Residual standard error": fit.figures["sigma"]}
    if "within_r_squared" in fit.figures:
        return {
            "R² with the effects": fit.figures["r_squared"],
            "R² within them": fit.figures["within_r_squared"],
            "Residual standard error": fit.figures["sigma"],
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
    studies = cohort_terms(words.fit)
    cells = {name for term in studies for name in term.names()}
    known = [(name, b) for name, b in pairs if not math.isnan(b) and name not in cells]
    pieces = []
    for name, b in known[:_LONGEST_EQUATION]:
        size = "∞" if math.isinf(b) else in_prose(abs(b), digits)
        product = size + ("" if name == INTERCEPT else f" × {name}")
        pieces.append(f"{'−' if b < 0 else '+'} {product}")
    if len(known) > _LONGEST_EQUATION:
        pieces.append(f"+ {len(known) - _LONGEST_EQUATION:,} more terms")
    pieces += [f"+ the effect of {term.term} for each cohort and period" for term in studies]
    if pieces:
        pieces[0] = pieces[0].removeprefix("+ ")
    pieces += [f"+ {offset.children[0]}" for offset in design.formula.offsets]
    pieces += [f"+ the effect of {effect.as_effect}" for effect in design.formula.absorbed]
    pieces += random_pieces(words.fit)
    return [left, *(pieces or ["0"])]
