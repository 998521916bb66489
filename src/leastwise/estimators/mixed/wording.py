"""What a mixed model prints: lme4's summary, and plain words about a variance on its boundary."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from leastwise.estimators.mixed.calls import SimplerCalls
from leastwise.estimators.mixed.effects import FactorEffects
from leastwise.fitting.arguments import as_given
from leastwise.fitting.summary_text import DIGITS, SummaryText, deleted_rows_lines
from leastwise.formula.random_terms import RandomTerm
from leastwise.support.arrays import Matrix
from leastwise.support.display.number_formats import format_general, format_numbers
from leastwise.support.display.prose import wrapped
from leastwise.support.display.table import Table
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.distributions import ratio
from leastwise.support.errors import listing, visible

if TYPE_CHECKING:
    from leastwise.estimators.mixed.mixed_fit import MixedFit

_MOST_CORRELATED = 12  # As in lme4, the correlations of more fixed effects are not printed.
_FEW_LEVELS = 5  # A variance that rests on fewer levels than this gets a note.


def summary_text(fit: "MixedFit") -> SummaryText:
    recipe, figures = fit.design.recipe, fit.figures
    method = "REML" if fit.estimator.reml else "maximum likelihood"
    title = [
        f"Linear mixed model fit by {method}. t-tests use Satterthwaite's method",
        f"Formula: {recipe.formula}",
    ]
    for heading, argument in (("Weights", recipe.weights), (" Subset", recipe.subset)):
        if argument:
            title.append(f"{heading}: {as_given(heading.strip().lower(), argument) or '<array>'}")
    shares = [
        f"Intraclass correlation: {format_general(figures['icc']).strip()}",
        f"Marginal R-squared: {format_general(figures['marginal_r_squared']).strip()},  "
        f"Conditional R-squared: {format_general(figures['conditional_r_squared']).strip()}",
    ]
    return SummaryText(
        [*_correlation_lines(fit), *shares],
        title=[*map(visible, title), "", *_likelihood_lines(fit)],
        above=_random_effect_lines(fit, with_variances=True),
        coefficients_heading="Fixed effects:",
        shows_call=False,
        scales_residuals=True,
    )


def brief_lines(fit: "MixedFit") -> list[str]:
    lines = _random_effect_lines(fit, with_variances=False)
    return lines + [wrapped(note, "Note: ", "  ") for note in _boundary_notes(fit)]


def variance_table(fit: "MixedFit") -> Table:
    """Return a row for each random effect and for the residual, with any correlations."""
    groups, names, variances = list[str](), list[str](), list[float]()
    correlations: dict[str, dict[int, float]] = {}
    for each in fit.found.factors:
        for block, own in zip(each.factor.blocks, each.factor.names_by_term, strict=True):
            covariance = each.covariance[block, block]
            for i, j in zip(*np.tril_indices(len(own), -1), strict=True):
                column = correlations.setdefault(f"corr_{own[j]}", {})
                column[len(names) + int(i)] = _correlations(covariance)[i, j]
            groups += [each.factor.label] * len(own)
            names += own
            variances += covariance.diagonal().tolist()
    rows = [*map("{} {}".format, groups, names), "Residual"]
    variances.append(fit.scale**2)
    columns = {"variance": np.array(variances), "std_dev": np.sqrt(variances)}
    for name, values in correlations.items():
        columns[name] = np.array([values.get(row, np.nan) for row in range(len(rows))])
    keys = {"group": [*groups, "Residual"], "effect": [*names, ""]}
    return Table(rows, columns, keys=keys, notes=_boundary_notes(fit))


def notes(fit: "MixedFit") -> list[str]:
    found = _boundary_notes(fit)
    if fit.found.is_flat and not found:
        found.append(
            "The data cannot tell some of these variances and correlations apart, so other values "
            "would fit as well. Is there a random slope for a variable that never changes within "
            "a level? The fixed effects are not affected."
        )
    for each in fit.found.factors:
        if each.levels.count < _FEW_LEVELS:
            found.append(
                f"{each.factor.label} has only {each.levels.count} levels, so its variance is "
                "poorly known. If those levels are all that interest you, make it a fixed effect."
            )
    return found


def _boundary_notes(fit: "MixedFit") -> list[str]:
    """Return a note for each random term whose covariance is singular, with a simpler call."""
    found = []
    for each in fit.found.factors:
        for term, block in zip(each.factor.terms, each.factor.blocks, strict=True):
            if not each.root[block, block].any(axis=0).all():
                found.append(_boundary_note(fit, each, term, block))
    return found


def _boundary_note(fit: "MixedFit", each: FactorEffects, term: RandomTerm, block: slice) -> str:
    names, group = each.factor.names[block], each.factor.label
    calls = SimplerCalls(fit.design.recipe, fit.estimator.reml)
    if not each.root[block, block].any():
        return (
            f"The variance of {term} is estimated as 0: the levels of {group} differ no more than "
            "chance would make them. The estimates stand, and are those of "
            f"{calls.without(term)}. Keep the term if the design of the study calls for it."
        )
    if len(names) == 2:
        sign = np.sign(each.covariance[block, block][0, 1])
        finding = f"have a correlation of {sign:+.0f}"
    else:
        finding = "are so correlated that one follows from the others"
    return (
        f"The random effects {listing(names)} of {group} {finding}, which usually means that the "
        "data cannot support them all. The fixed effects can still be used. A simpler model is "
        f"{calls.with_fewer_slopes(term, len(term.slopes) - 1)}."
    )


def _likelihood_lines(fit: "MixedFit") -> list[str]:
    figures = fit.figures
    deviance = -2 * figures["log_likelihood"]
    if fit.estimator.reml:
        return [f"REML criterion at convergence: {format_numbers([round(deviance, 1)])[0]}"]
    values = [figures["aic"], figures["bic"], figures["log_likelihood"], deviance]
    cells = [*(f"{x:.1f}" for x in values), str(fit.nobs - fit.likelihood_parameters)]
    headings = ["AIC", "BIC", "logLik", "-2*log(L)", "df.resid"]
    width = max(map(len, headings + cells))
    return ["".join(f"{text:>{width}} " for text in row) for row in (headings, cells)]


def _random_effect_lines(fit: "MixedFit", with_variances: bool) -> list[str]:
    """Return lme4's table of the random effects, and its line of counts."""
    groups, names, variances, correlations = [], [], [], []
    for each in fit.found.factors:
        terms = zip(each.factor.blocks, each.factor.names_by_term, strict=True)
        for number, (block, own) in enumerate(terms):
            covariance = each.covariance[block, block]
            groups += [each.factor.label + (f".{number}" if number else ""), *[""] * (len(own) - 1)]
            names += own
            variances += covariance.diagonal().tolist()
            correlations += [row[:i] for i, row in enumerate(_correlations(covariance))]
    variances.append(fit.scale**2)
    cells = [("Groups", [*groups, "Residual"]), ("Name", [*names, ""])]
    if with_variances:
        cells.append(("Variance", _lined_up(variances)))
    cells.append(("Std.Dev.", _lined_up(np.sqrt(variances).tolist())))
    width = max((len(f"{x:.2f}") for row in correlations for x in row), default=0)
    for j in range(max(map(len, correlations))):
        texts = [f"{row[j]:{width}.2f} " if j < len(row) else "" for row in correlations]
        cells.append(("" if j else "Corr", [*(x.replace("nan", "NaN") for x in texts), ""]))
    columns = [TextColumn(heading, texts, flush_left=True) for heading, texts in cells]
    counts = "; ".join(f"{each.factor.label}, {each.levels.count}" for each in fit.found.factors)
    return [
        "Random effects:",
        *TextTable([""] * len(variances), columns).plain().split("\n"),
        visible(f"Number of obs: {fit.nobs}, groups:  {counts}"),
        *deleted_rows_lines(fit.observations),
    ]


def _lined_up(values: list[float]) -> list[str]:
    texts = format_numbers(values, DIGITS)
    return [text.rjust(max(map(len, texts))) for text in texts]


def _correlation_lines(fit: "MixedFit") -> list[str]:
    if not 1 < fit.rank <= _MOST_CORRELATED:
        return []
    names = [fit.design.column_names[j] for j in fit.kept]
    matrix = _correlations(fit.default_covariance().between(fit.estimated.coordinates))
    columns = [
        TextColumn(
            _abbreviated(name, 6),
            [f"{round(x, 3) + 0.0:6.3f}" if i >= j else "" for i, x in enumerate(matrix[1:, j])],
            flush_left=True,
        )
        for j, name in enumerate(names[:-1])
    ]
    table = TextTable([_abbreviated(name, 11) for name in names[1:]], columns)
    if any(len({_abbreviated(x, length) for x in names}) < len(names) for length in (6, 11)):
        columns = [replace(x, heading=name) for x, name in zip(columns, names, strict=False)]
        table = TextTable(names[1:], columns)
    return ["Correlation of Fixed Effects:", *table.plain().split("\n"), ""]


def _correlations(covariance: Matrix) -> Matrix:
    spreads = np.sqrt(covariance.diagonal())
    return ratio(covariance, np.outer(spreads, spreads)).clip(-1, 1)


def _abbreviated(name: str, length: int) -> str:
    """Shorten a name from its end, as R does: small vowels go first, and then small letters."""
    for letters in ("[aeiou]", "[a-z]", "."):
        while len(name) > length and (found := re.fullmatch(f"(.+){letters}(.*)", name)):
            name = found[1] + found[2]
    return name
