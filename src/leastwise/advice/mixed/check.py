"""`check` for a mixed model, which reports causes rather than their side effects.

A missing random slope passes for interactions, uneven spread and serial correlation. So random
slopes are added first, curves are taken out next, and the rest is judged on what remains.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.advice import closing_notes
from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF
from leastwise.advice.findings import Check, Finding
from leastwise.advice.mistakes import dates_as_numbers, missing_codes
from leastwise.advice.mixed import levels, serial
from leastwise.advice.mixed.group_means import within_and_between
from leastwise.advice.mixed.patterns import Errors, Outliers, about_errors, curves_in
from leastwise.advice.mixed.rows import Rows
from leastwise.advice.mixed.slopes import Slope, missing_slopes, slopes_in
from leastwise.advice.mixed.whole_groups import rows_to_examine
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER, shapiro_wilk, tests_table
from leastwise.fitting.sample import Sample
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import listing


@np.errstate(all="ignore")
def check_mixed(sample: Sample) -> Check:
    """Check a fit that has random effects."""
    fit = sample.fit
    rows = rows_to_examine(sample)
    if rows and rows.conditional.df < LEAST_DF:
        rows = None
    codes = list(missing_codes(sample))
    found = [*codes, *dates_as_numbers(sample)]
    if rows and not codes:
        found += [*_about_residuals(rows, sample), *levels.singular(rows, fit)]
    found += [*levels.few_levels(fit), *collinearity(fit, sample)]
    problems = [finding for finding in found if not finding.is_remark]
    remarks = [finding for finding in found if finding.is_remark]
    notes = [remark.message for remark in remarks]
    formula = str(fit.design.formula)
    if rows is None:
        notes.append("Not checked: the residuals, because too little is left in them.")
        return Check(formula, problems, tests_table(sample, None), [], notes, remarks, False)
    notes += [closing_notes.ECHOES] if codes else _limits(rows, sample, problems)
    outliers = Outliers.of(rows, sample)
    possible = outliers.among(np.abs(outliers.studentized) > POSSIBLE_OUTLIER).labels
    tests = _tests(rows, outliers, sample)
    return Check(
        formula, problems, tests, possible, [*notes, closing_notes.BEYOND_RESIDUALS], remarks
    )


def _about_residuals(rows: Rows, sample: Sample) -> Iterator[Finding]:
    """Yield the findings about the rows and the groups, with the likeliest cause first."""
    is_whole = rows.size == sample.fit.nobs
    slopes, sloped = slopes_in(rows)
    allowed = [] if sloped is rows else ["the random slope"]
    curves, straight = curves_in(sloped, _proviso(allowed))
    if straight is not sloped:
        allowed.append("the shape")
    proviso = _proviso(allowed)
    has_residuals = straight.conditional.df >= LEAST_DF
    correlated = list(serial.serial_correlation(straight, proviso)) if has_residuals else []
    for finding in missing_slopes(slopes, of_sample=not is_whole):
        needs_rival = not (finding.is_remark or correlated)
        yield _with_rival(finding, slopes[0], sloped) if needs_rival else finding
    yield from curves
    if not has_residuals:
        return
    yield from within_and_between(straight, proviso)
    errors = Errors.of(straight)
    aside = "with outliers set aside, " if errors.has_outliers else ""
    yield from about_errors(errors, straight, sample, proviso or aside)
    yield from correlated
    # A pattern makes large residuals too. Rows and levels outside the sample can be judged only
    # by the model as fitted, so there every pattern must be dealt with first.
    if is_whole or straight is rows:
        if not errors.size:
            yield from Outliers.of(straight, sample).findings(proviso)
        fit = straight.fit if is_whole else sample.fit
        yield from levels.about_levels(fit, straight if is_whole else None, proviso)


def _proviso(allowed: list[str]) -> str:
    return f"with {listing(allowed)} allowed for, " if allowed else ""


def _with_rival(finding: Finding, slope: Slope, sloped: Rows) -> Finding:
    """Add an offer of `gls` if it fits better, since serial correlation mimics a slope in time."""
    names = slope.term.term.variables[0].names()
    series = next((x for x in serial.series_in(sloped) if x.time in names), None)
    rivals = serial.correlated_errors(sloped, series) if series else []
    return replace(finding, offers=[*finding.offers, *rivals])


def _limits(rows: Rows, sample: Sample, problems: list[Finding]) -> Iterator[str]:
    """Yield notes on what the check looked for, what it could not judge, and the rows it used."""
    has_time = bool(serial.series_in(rows))
    if not problems:
        errors = "non-normal or serially correlated errors" if has_time else "non-normal errors"
        yield (
            f"Looked for, among rows: curvature, interactions, uneven spread, {errors}, outliers "
            "and collinearity. Among groups: missing random slopes, slopes that differ within and "
            "between groups, outlying groups and non-normal effects."
        )
    if {"heteroscedasticity", "non_normality"} & {finding.kind for finding in problems}:
        yield "Not checked: outlying rows, which cannot be judged until the errors are regular."
    if not has_time:
        yield (
            "Not checked: serial correlation, because no predictor gives the levels of "
            f"{rows.groupings[0].label} a series of three or more shared times."
        )
    if rows.size < sample.fit.nobs:
        counts = listing(f"{x.ids.count:,} levels of {x.label}" for x in rows.groupings)
        yield (
            f"Patterns and remedies were judged, and their figures found, on a sample of "
            f"{rows.size:,} of the {sample.fit.nobs:,} rows, with {counts}. Outlying rows and "
            "groups are sought among all of them, once no random slope or curve is missing."
        )


def _tests(rows: Rows, outliers: Outliers, sample: Sample) -> Table:
    """The table of tests for the model as fitted, with NaN for those of least squares alone."""
    table = tests_table(sample, None)
    results = np.array(table)
    residuals = rows.conditional.standardized
    results[table.rows.index("shapiro_wilk")] = shapiro_wilk(residuals[~np.isnan(residuals)])
    worst = np.abs(np.nan_to_num(outliers.studentized)).argmax()
    results[table.rows.index("outlier")] = outliers.studentized[worst], outliers.p_values[worst]
    note = "The tests are of conditional residuals. One that is NA holds only for least squares."
    return Table.of_matrix(
        table.rows, table.columns, results, layout=estimates_layout, notes=[note]
    )
