"""Several models side by side, as a paper would show them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.summary_text import heading_of
from leastwise.inference.coefficients import coefficient_estimates
from leastwise.inference.compared_variances import (
    LIKELIHOODS,
    group_counts,
    incomparable_likelihoods,
    random_spreads,
)
from leastwise.inference.comparison_style import (
    ComparisonOptions,
    Line,
    decimal,
    legend,
    paired_lines,
    table_parts,
)
from leastwise.inference.shown_coefficients import (
    has_effect,
    matching_coefficients,
    new_names,
    shown_names,
    usual_spellings,
)
from leastwise.inference.summary import glance_table
from leastwise.inference.summary_notes import inseparable, inseparable_notes
from leastwise.support.arrays import Vector
from leastwise.support.errors import (
    as_names,
    require_choice,
)

# The statistics under the coefficients come in this order. Any other figure of a fit goes between
# the first and the last.
_FIRST_STATISTICS = (
    "response",
    "nobs",
    "groups",
    "r_squared",
    "adj_r_squared",
    "within_r_squared",
    "marginal_r_squared",
    "conditional_r_squared",
    "random_sd",
    "sigma",
)
_LAST_STATISTICS = ("aic", "bic")
_ONLY_IF_ASKED = ("response_mean", "log_likelihood", "rss", "statistic", "df_residual", "vcov")


def shown_labels(fits: Sequence[Fit], style: ComparisonOptions) -> dict[str, str]:
    """A map from the name of each coefficient that the table shows to the label of its row."""
    designs = [fit.design for fit in fits]
    hidden: set[str] = set()
    for given in style.indicated.values():
        hidden.update(matching_coefficients("indicate", given, designs))
    labels = new_names(designs, style.rename)
    names = shown_names(designs, style.keep, style.drop)
    # `a:b` and `b:a` share a row. If both are renamed, the reversal lets the earlier label win.
    usual = usual_spellings(designs)
    renamed = {usual[name]: label for name, label in reversed(labels.items()) if label != name}
    return {name: renamed.get(usual[name], usual[name]) for name in names if name not in hidden}


def comparison_parts(
    covariances: Sequence[Covariance],
    headings: Sequence[str],
    style: ComparisonOptions,
    response_means: Sequence[float] = (),
) -> dict[str, Any]:
    """The keyword arguments of the `Table` that `compare` returns.

    Each model is given by its covariance, which holds its fit, and by the heading of its column.
    `response_means` are needed only if `statistics` asks for them.
    """
    fits = [covariance.fit for covariance in covariances]
    estimates = list(map(coefficient_estimates, covariances))
    labels = shown_labels(fits, style)
    cells = [_coefficient_cells(*pair, labels, style) for pair in zip(fits, estimates, strict=True)]

    lines = paired_lines(labels, cells)
    lines += _indicator_lines(fits, style)
    if not all(fit.has(Has.SUMS_OF_SQUARES) for fit in fits):
        lines.append(("Estimator", [fit.estimator.label for fit in fits]))
    lines += _absorbed_effect_lines(fits, style)
    lines += style.added_lines(len(fits))
    statistics, cautions = _statistic_lines(covariances, headings, style, response_means)
    lines += statistics

    notes = [legend(style, style.level), *cautions, *standard_error_notes(covariances, headings)]
    notes += [caution for covariance in covariances for caution in covariance.cautions]
    for fit, own in zip(fits, estimates, strict=True):
        is_shown = np.isin(fit.design.names, list(labels)) & ~np.isnan(own.values)
        if np.isnan(own.std_errors[is_shown]).any():
            notes += own.caveats
    for heading, fit, model_cells in zip(headings, fits, cells, strict=True):
        if any(estimate.endswith("†") for estimate, _ in model_cells.values()):
            notes += inseparable_notes(fit, f"† In {heading}, ", set(labels))
    return table_parts(lines, headings, notes, style)


def _indicator_lines(fits: Sequence[Fit], style: ComparisonOptions) -> list[Line]:
    """The rows that `indicate` asks for. A model gets Yes if it has those terms or absorbs them."""
    designs = [fit.design for fit in fits]
    every_term = [term for design in designs for term in design.terms]
    lines = []
    for label, given in style.indicated.items():
        names = set(matching_coefficients("indicate", given, designs))
        effects = [term.term.as_absorbed for term in every_term if names.issuperset(term.names())]
        answers = []
        for design in designs:
            has_coefficients = not names.isdisjoint(design.names)
            absorbs = any(effect in design.formula.absorbed for effect in effects)
            answers.append("Yes" if has_coefficients or absorbs else "No")
        lines.append((label, answers))
    return lines


def _absorbed_effect_lines(fits: Sequence[Fit], style: ComparisonOptions) -> list[Line]:
    """A row of Yes and No for each effect that any of the models absorbs."""
    rename = style.rename or {}
    lines = []
    for effect in dict.fromkeys(x for fit in fits for x in fit.design.formula.absorbed):
        label = rename.get(effect.as_effect, f"{effect.as_effect} effects")
        lines.append((label, ["Yes" if has_effect(fit.design, effect) else "No" for fit in fits]))
    return lines


def _coefficient_cells(
    fit: Fit, estimates: Estimates, labels: Mapping[str, str], style: ComparisonOptions
) -> dict[str, tuple[str, str]]:
    """One model's two cells for each row label: the estimate, and its standard error or interval.

    `labels` maps the names of the coefficients to be shown to their row labels. A coefficient that
    aliasing leaves inseparable from others gets a dagger in place of stars.
    """
    p_values = estimates.tests()["p_value"]
    marks = list(map(style.stars_for, p_values))
    for column in inseparable(fit):
        marks[column - fit.design.in_model.start] = "†"
    below = estimates.limits(style.level).values() if style.intervals else [estimates.std_errors]
    cells = {}
    by_coefficient = zip(fit.design.names, estimates.values, marks, *below, strict=True)
    for name, estimate, mark, *numbers_below in by_coefficient:
        if name not in labels:
            continue
        uncertainty = ""
        if fit.has(Has.TESTS) and not math.isnan(estimate):
            uncertainty = style.bracketed(numbers_below)
        cells[labels[name]] = decimal(estimate, style.digits) + mark, uncertainty
    return cells


def _statistic_lines(
    covariances: Sequence[Covariance],
    headings: Sequence[str],
    style: ComparisonOptions,
    response_means: Sequence[float],
) -> tuple[list[Line], list[str]]:
    """The last rows, such as R² and the AIC, and notes on any that cannot be compared."""
    fits = [covariance.fit for covariance in covariances]
    placed_elsewhere = _LAST_STATISTICS + _ONLY_IF_ASKED
    own = [name for fit in fits for name in fit.figures if name not in placed_elsewhere]
    usual = list(dict.fromkeys([*_FIRST_STATISTICS, *own, *_LAST_STATISTICS]))
    names = usual if style.statistics is None else as_names("statistics", style.statistics)
    for name in names:
        require_choice("Each of statistics", name, sorted({*usual, *_ONLY_IF_ASKED, "rho"}))

    notes = []
    if not all(map(fits[0].shares_rows, fits)):
        cause = "The models differ in response, rows or weights"
        if any(name in LIKELIHOODS for name in names):
            notes.append(f"{cause}, so AIC and BIC are not shown and R-squared is not comparable.")
        elif any(name.endswith("r_squared") for name in names):
            notes.append(f"{cause}, so R-squared is not comparable.")
        names = [name for name in names if name not in LIKELIHOODS]
    if len({fit.design.formula.intercept for fit in fits}) > 1 and "r_squared" in names:
        notes.append("Without an intercept, R-squared is measured about zero.")

    by_model = [_formatted_figures(covariance, style.digits) for covariance in covariances]
    for figures, mean in zip(by_model, response_means, strict=False):
        figures["response_mean"] = decimal(mean, style.digits)
    if response_means and any(fit.design.recipe.weights for fit in fits):
        notes.append("The mean of the response is weighted, where the model is.")
    blank, reasons = incomparable_likelihoods(fits, headings, names)
    notes += reasons
    for heading, fit, figures in zip(headings, fits, by_model, strict=True):
        if fit.is_reml:
            figures |= dict.fromkeys(blank, "")
        if "sigma" in names and fit.is_reml and "heteroscedasticity" in fit.allows_for:
            notes.append(f"The residual standard error of {heading} is that of its first time.")
    lines = []
    for name in names:
        cells = [figures.get(name, "") for figures in by_model]
        if any(cells):
            lines.append((heading_of(name), cells))
        lines += _random_effect_lines(name, fits, style)
    return lines, notes


def _random_effect_lines(name: str, fits: Sequence[Fit], style: ComparisonOptions) -> list[Line]:
    """The rows of the statistic "groups" or "random_sd", which can each have several."""
    places, rename = range(len(fits)), style.rename or {}
    if name == "groups":
        counts = group_counts(fits, rename).items()
        return [(label, [str(row.get(k, "")) for k in places]) for label, row in counts]
    if name == "random_sd":
        return [
            (label, [decimal(row[k], style.digits) if k in row else "" for k in places])
            for label, row in random_spreads(fits, rename).items()
        ]
    return []


def response_mean(data: FittedData[Fit]) -> float:
    """The weighted mean of the response in the rows that a model used."""
    fit = data.fit
    if not fit.design.formula.offsets:
        return fit.response_moments[1]

    # A fit records only the mean of the response less its offset.
    def sums(fitted: FittedChunk) -> Vector:
        y, weights = fitted.matrix.response, fitted.matrix.weights
        assert y is not None
        weights = np.ones(len(y)) if weights is None else weights
        return np.array([weights @ y, weights.sum()])

    total, weight = data.reduce(sums, lambda a, b: a + b, is_dense=False, any_order=True)
    return float(total / weight)


def _formatted_figures(covariance: Covariance, digits: int) -> dict[str, str]:
    """One model's cell for each statistic: those of `glance`, `response` and `vcov`."""
    texts = {}
    for name, (value,) in glance_table(covariance).items():
        if isinstance(value, np.integer):
            texts[name] = str(value)
        elif name in LIKELIHOODS:
            texts[name] = f"{value:.1f}"
        else:
            texts[name] = decimal(value, digits)
    response = str(covariance.fit.design.formula.response)
    default = "classical" if covariance.fit.has(Has.TESTS) else ""
    return texts | {"response": response, "vcov": _in_brief(covariance.description or default)}


def _in_brief(description: str) -> str:
    """A covariance's description, cut to fit a cell. The table's notes give it in full."""
    brief = re.sub(r" \([\d,]+ clusters\)|, with .*|, [\d,]+ draws", "", description)
    brief = re.sub(r"heteroscedasticity-consistent \((\w+)\)", r"\1", brief)
    return brief.replace("clustered ", "")


def standard_error_notes(covariances: Sequence[Covariance], headings: Sequence[str]) -> list[str]:
    """Notes that name the kind of standard error: once if the models share it, or else by model."""
    if all(covariance.notes == covariances[0].notes for covariance in covariances):
        return covariances[0].notes
    notes = []
    for heading, covariance in zip(headings, covariances, strict=True):
        # This sentence replaces the covariance's first note, which does not name the model.
        kind = f"Standard errors of {heading}: {covariance.description or 'classical'}."
        notes.append(" ".join([kind, *covariance.notes[1:]]))
    return notes
