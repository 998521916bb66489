"""Several models side by side, as a paper would show them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.fit import Fit
from leastwise.fitting.summary_text import heading_of
from leastwise.inference.choosing import (
    has_effect,
    matching,
    new_names,
    shown_names,
    usual_spellings,
)
from leastwise.inference.coefficients import coefficient_estimates
from leastwise.inference.summary import glance_table
from leastwise.inference.summary_notes import inseparable, inseparable_notes
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table, plain_layout
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.errors import (
    LeastwiseError,
    as_names,
    require_choice,
    require_count,
    require_probability,
    require_switch,
)

Line: TypeAlias = tuple[str, list[str]]  # a label, and a cell for each model

USUAL_STARS = (0.05, 0.01, 0.001)
# The last rows come in this order. A figure that is not listed goes before the AIC.
_FIRST_STATISTICS = ("response", "nobs", "r_squared", "adj_r_squared", "within_r_squared", "sigma")
_LAST_STATISTICS = ("aic", "bic")
_ONLY_IF_ASKED = ("log_likelihood", "rss", "statistic", "df_residual", "vcov")
_LIKELIHOODS = ("aic", "bic", "log_likelihood")


@dataclass(frozen=True)
class Style:
    """The options of `compare`, as they were given."""

    digits: int = 3
    keep: Any = None
    drop: Any = None
    rename: Any = None
    indicate: Any = None
    stars: Any = USUAL_STARS
    statistics: Any = None
    intervals: bool = False
    level: float = 0.95

    def __post_init__(self) -> None:
        require_count("digits", self.digits)
        require_switch("intervals", self.intervals)
        require_probability("level", self.level)

    @property
    def thresholds(self) -> list[float]:
        """For one star, for two, and so on."""
        given = USUAL_STARS if self.stars is True else self.stars
        given = [] if given is None or given is False else given
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        bounds: list[Any] = list(given) if is_several else [given]
        for bound in bounds:
            require_probability("Each threshold of stars", bound)
        return sorted(set(map(float, bounds)), reverse=True)

    @property
    def indicated(self) -> Mapping[str, Any]:
        if isinstance(self.indicate, Mapping):
            return {str(label): names for label, names in self.indicate.items()}
        return {
            x: x for x in ([] if self.indicate is None else as_names("indicate", self.indicate))
        }


def shown_labels(fits: Sequence[Fit], style: Style) -> dict[str, str]:
    """The coefficients that have rows, each with its label."""
    designs = [fit.design for fit in fits]
    hidden = {x for each in style.indicated.values() for x in matching("indicate", each, designs)}
    labels, names = new_names(designs, style.rename), shown_names(designs, style.keep, style.drop)
    usual = usual_spellings(designs)
    renamed = {usual[name]: label for name, label in reversed(labels.items()) if label != name}
    return {name: renamed.get(usual[name], usual[name]) for name in names if name not in hidden}


def comparison_parts(
    covariances: Sequence[Covariance], headings: Sequence[str], style: Style
) -> dict[str, Any]:
    """The arguments of the table."""
    fits, estimates = [x.fit for x in covariances], list(map(coefficient_estimates, covariances))
    labels = shown_labels(fits, style)
    cells = [_coefficient_cells(*pair, labels, style) for pair in zip(fits, estimates, strict=True)]
    lines: list[Line] = [
        (text, [model.get(label, ("", ""))[i] for model in cells])
        for label in dict.fromkeys(labels.values())
        for i, text in enumerate((label, ""))
    ]
    for label, given in style.indicated.items():
        names = set(matching("indicate", given, [fit.design for fit in fits]))
        terms = {x.term for fit in fits for x in fit.design.terms if names.issuperset(x.names())}
        has = [
            not names.isdisjoint(fit.design.names)
            or any(term.as_absorbed in fit.design.formula.absorbed for term in terms)
            for fit in fits
        ]
        lines.append((label, ["Yes" if each else "No" for each in has]))
    if not all(fit.has(Has.SUMS_OF_SQUARES) for fit in fits):
        lines.append(("Estimator", [fit.estimator.label for fit in fits]))
    for effect in dict.fromkeys(x for fit in fits for x in fit.design.formula.absorbed):
        name = effect.as_effect
        answers = ["Yes" if has_effect(fit.design, effect) else "No" for fit in fits]
        lines.append(((style.rename or {}).get(name, f"{name} effects"), answers))
    statistics, cautions = _statistics(covariances, style)
    notes = [_legend(style), *cautions, *kinds_of_error(covariances, headings)]
    notes += [caution for covariance in covariances for caution in covariance.cautions]
    for fit, each in zip(fits, estimates, strict=True):
        is_shown = np.isin(fit.design.names, list(labels)) & ~np.isnan(each.values)
        notes += each.caveats if np.isnan(each.std_errors[is_shown]).any() else []
    for heading, fit, model in zip(headings, fits, cells, strict=True):
        has_dagger = any(cell.endswith("†") for cell, _ in model.values())
        notes += inseparable_notes(fit, f"† In {heading}, ", set(labels)) * has_dagger
    if not (lines := lines + statistics):
        raise LeastwiseError("With these options the table would have no rows.")
    rows, body = zip(*lines, strict=True)
    columns = zip(headings, np.array(body, object).T, strict=True)
    return {"rows": rows, "columns": columns, "layout": _layout, "notes": dict.fromkeys(notes)}


def _coefficient_cells(
    fit: Fit, estimates: Estimates, labels: Mapping[str, str], style: Style
) -> dict[str, tuple[str, str]]:
    """A coefficient that cannot be separated from others gets a dagger, and no stars."""
    marks = ["*" * sum(p < x for x in style.thresholds) for p in estimates.tests()["p_value"]]
    for column in inseparable(fit):
        marks[column - fit.design.in_model.start] = "†"
    below = estimates.limits(style.level).values() if style.intervals else [estimates.std_errors]
    cells = {}
    for name, b, mark, *rest in zip(fit.design.names, estimates.values, marks, *below, strict=True):
        if name in labels:
            inner = ", ".join(_decimal(x, style.digits) for x in rest)
            second = f"[{inner}]" if style.intervals else f"({inner})"
            has_error = fit.has(Has.TESTS) and not math.isnan(b)
            cells[labels[name]] = _decimal(b, style.digits) + mark, second if has_error else ""
    return cells


def _statistics(covariances: Sequence[Covariance], style: Style) -> tuple[list[Line], list[str]]:
    fits, notes = [covariance.fit for covariance in covariances], []
    own = (name for fit in fits for name in fit.figures)
    own = (name for name in own if name not in _LAST_STATISTICS + _ONLY_IF_ASKED)
    usual = list(dict.fromkeys([*_FIRST_STATISTICS, *own, *_LAST_STATISTICS]))
    names = usual if style.statistics is None else as_names("statistics", style.statistics)
    for name in names:
        require_choice("Each of statistics", name, sorted({*usual, *_ONLY_IF_ASKED, "rho"}))
    if not all(map(fits[0].shares_rows, fits)):
        hidden = " AIC and BIC are not shown and" * any(name in _LIKELIHOODS for name in names)
        if hidden or any(name.endswith("r_squared") for name in names):
            notes.append(
                f"The models differ in response, rows or weights, so{hidden} R-squared is not "
                "comparable."
            )
        names = [name for name in names if name not in _LIKELIHOODS]
    if len({fit.design.formula.intercept for fit in fits}) > 1 and "r_squared" in names:
        notes.append("Without an intercept, R-squared is measured about zero.")
    figures = [_figures(covariance, style.digits) for covariance in covariances]
    return [
        (heading_of(name), [x.get(name, "") for x in figures])
        for name in names
        if any(x.get(name) for x in figures)
    ], notes


def _figures(covariance: Covariance, digits: int) -> dict[str, str]:
    texts = {
        name: str(x)
        if isinstance(x, np.integer)
        else f"{x:.1f}"
        if name in _LIKELIHOODS
        else _decimal(x, digits)
        for name, (x,) in glance_table(covariance).items()
    }
    response = str(covariance.fit.design.formula.response)
    errors = covariance.description or ("classical" if covariance.fit.has(Has.TESTS) else "")
    return texts | {"response": response, "vcov": _in_brief(errors)}


def _in_brief(description: str) -> str:
    """Short enough for a cell. The notes have the rest."""
    brief = re.sub(r" \([\d,]+ clusters\)|, with .*|, [\d,]+ draws", "", description)
    return re.sub(r"heteroscedasticity-consistent \((\w+)\)", r"\1", brief).replace(
        "clustered ", ""
    )


def _legend(style: Style) -> str:
    below = (
        f"{percent(style.level)} intervals in brackets."
        if style.intervals
        else "Standard errors in parentheses."
    )
    marks = ", ".join(f"{'*' * count} p < {x:g}" for count, x in enumerate(style.thresholds, 1))
    return f"{below} {marks}." if marks else below


def kinds_of_error(covariances: Sequence[Covariance], headings: Sequence[str]) -> list[str]:
    if all(covariance.notes == covariances[0].notes for covariance in covariances):
        return covariances[0].notes
    return [
        " ".join([f"Standard errors of {heading}: {x.description or 'classical'}.", *x.notes[1:]])
        for heading, x in zip(headings, covariances, strict=True)
    ]


def _decimal(value: float, digits: int) -> str:
    """Fixed decimals, unless they would leave fewer than two significant digits."""
    if math.isnan(value):
        return "NA"
    return f"{value:#.2g}" if 0 < abs(value) < 10 ** (1 - digits) else f"{value:.{digits}f}"


def _layout(table: Table) -> TextTable:
    """Stars and closing brackets hang to the right, so that the digits line up."""
    blanks = [row for row, label in enumerate(table.rows, 1) if not label]
    rule = max(blanks, default=0)  # under the last standard error

    def hung(cell: str) -> str:
        return cell + " " * (3 - len(cell) + len(cell.rstrip("*)]†")))

    def aligned(column: TextColumn) -> TextColumn:
        cells = [*map(hung, column.cells[:rule]), *(x + "   " for x in column.cells[rule:])]
        return TextColumn(column.heading + "   ", cells)

    columns = list(map(aligned, plain_layout(table).columns))
    return TextTable(table.rows, columns, rules=[rule] * (0 < rule < len(table)))
