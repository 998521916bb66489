"""`check`: examine a fit, and report the causes of its problems rather than their side effects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from leastwise.advice import closing_notes, row_findings
from leastwise.advice.autocorrelation import autocorrelation
from leastwise.advice.collinearity import collinearity
from leastwise.advice.curvature import straightened
from leastwise.advice.diagnosis import Diagnosis
from leastwise.advice.examination import fitted_to
from leastwise.advice.findings import Check, Finding
from leastwise.advice.first_questions import about_groups, about_response, logged_formulas
from leastwise.advice.generalized.check import check_generalized
from leastwise.advice.grouped_rows import grouped_rows
from leastwise.advice.instruments import check_instruments
from leastwise.advice.mistakes import dates_as_numbers, missing_codes, missing_intercept
from leastwise.advice.mixed.check import check_mixed
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.panel_units import unclustered, whole_units
from leastwise.advice.staggered import staggered_adoption
from leastwise.advice.working_residuals import check_working_residuals
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import sum_residuals, summing_residuals, tests_table
from leastwise.estimators.ols.estimator import LeastSquares, as_least_squares
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.support.display.table import Table


def sample_to_check(data: FittedData[Fit]) -> Sample:
    """Draw the sample for `check`, in a pass that also makes the sums for the classical tests."""
    if not _has_classical_tests(data.fit):
        return Sample(data)
    with summing_residuals(as_least_squares(data, "check()").fit):
        return Sample(data)


def _has_classical_tests(fit: Fit) -> bool:
    return fit.has(Has.SUMS_OF_SQUARES) and bool(fit.residual_squares) and fit.df_residual > 1


def check(sample: Sample, kind: CovarianceKind | None) -> Check:
    """Check a fit's assumptions. `kind` is the covariance in use, or None for the classical one."""
    found = _check_errors(sample, kind)
    notes = list(found.notes)
    if sample.data.problem.source.lacks_columns:
        notes.append(closing_notes.WITHOUT_OTHER_COLUMNS)
    return replace(found, findings=staggered_adoption(sample) + found.findings, notes=notes)


def _check_errors(sample: Sample, kind: CovarianceKind | None) -> Check:
    """Run the checks that suit the fit's kind of errors."""
    if sample.fit.has(Has.SUMS_OF_SQUARES):
        return _check_least_squares(as_least_squares(sample.data, "check()"), sample, kind)
    if sample.fit.design.formula.instruments:
        return check_instruments(sample, kind)
    if sample.fit.effects.random_levels:
        return check_mixed(sample)
    if sample.fit.family and not sample.fit.has(Has.ADDITIVE_ERRORS):
        return check_generalized(sample, kind)
    return check_working_residuals(sample, kind)


@np.errstate(all="ignore")
def classical_tests(data: FittedData[Fit], kind: CovarianceKind | None) -> Table:
    """Return `check(...).tests`, without the rest of the work if the fit is by least squares."""
    sample = sample_to_check(data)
    if _has_classical_tests(data.fit):
        return tests_table(sample, sum_residuals(as_least_squares(data, "test()")))
    return check(sample, kind).tests


@np.errstate(all="ignore")
def _check_least_squares(
    data: FittedData[LeastSquares], sample: Sample, kind: CovarianceKind | None
) -> Check:
    """Check a least-squares fit.

    A basic mistake, the kind of response or a grouping ends the check early, because it would
    distort every pattern in the residuals.
    """
    fit = data.fit
    formula = str(fit.design.formula)
    if not _has_classical_tests(fit):
        is_exact = fit.df_residual > 1
        reason = "the fit is exact" if is_exact else "there are almost as many coefficients as rows"
        notes = [f"Not checked: anything that needs residuals, because {reason}."]
        tests = tests_table(sample, None)
        return Check(formula, collinearity(fit, sample), tests, [], notes, was_checked=False)

    sums = sum_residuals(data)
    fitted = _fit_to_random_rows(sample)
    tests = tests_table(sample, sums)
    possible_outliers = row_findings.possible_outliers(sample)
    dates = list(dates_as_numbers(sample))
    unrelated = collinearity(fit, sample)  # These stand whatever the residuals show.
    if fit.effects.levels:
        unrelated = unclustered(data, kind) + unrelated
    rows = WiderRows(sample, fitted)
    first, note = _first_findings(rows, kind)
    if note:
        found = [*first, *dates, *unrelated]
        findings = [finding for finding in found if not finding.is_remark]
        remarks = [finding for finding in found if finding.is_remark]
        notes = [*(remark.message for remark in remarks), note]
        if not sample.is_whole:
            notes.append(f"Remedies were judged on {sample}.")
        return Check(formula, findings, tests, possible_outliers.labels, notes, remarks)

    diagnosis = Diagnosis(sample, fitted, kind)
    examination = diagnosis.examination
    # Within groups, neighbours are alike whatever their order.
    serial = None if first or fit.effects.levels else autocorrelation(rows, examination, sums, kind)
    found = [*dates, *_with_serial(rows, diagnosis.findings(), serial), *first, *unrelated]
    found = list(_without_repeated_offers(found))
    findings = [finding for finding in found if not finding.is_remark]
    remarks = [finding for finding in found if finding.is_remark]

    # A missing trend or season explains any large residuals.
    notes = [] if serial and serial.terms else diagnosis.notes(found)
    notes += [remark.message for remark in remarks]
    if kind and any(finding.rows for finding in found):
        notes.append("The effects of single rows are measured in classical standard errors.")
    if examination.projection and not (
        examination.sizes() or examination.proviso or serial or first
    ):
        notes += closing_notes.despite_tests(tests, sample, examination)
    notes += closing_notes.limits(sample, examination, is_sound=not findings)
    notes.append(closing_notes.BEYOND_RESIDUALS)
    return Check(formula, findings, tests, possible_outliers.labels, notes, remarks)


def _first_findings(rows: WiderRows, kind: CovarianceKind | None) -> tuple[list[Finding], str]:
    """The findings that come before the residuals, and a closing note if they end the check."""
    if found := list(missing_codes(rows.sample)):
        return found, closing_notes.ECHOES
    if found := about_response(rows, kind):
        return found, closing_notes.CHECK_AGAIN
    if found := list(missing_intercept(rows.fitted)):
        return found, closing_notes.ECHOES
    if (grouped := grouped_rows(rows, kind)) is None:
        return [], ""
    if grouped.finding.is_remark or grouped.mixed is None:
        return [grouped.finding], ""
    return about_groups(rows, grouped), closing_notes.CHECK_AGAIN


def _with_serial(rows: WiderRows, findings: list[Finding], serial: Finding | None) -> list[Finding]:
    """The findings with that of serial correlation, which leads if it names a missing term.

    Otherwise it still comes before non-normality, whose test takes the rows to be independent.
    """
    if serial is None:
        return findings
    if not serial.terms:
        kinds = [x.kind for x in findings]
        place = kinds.index("non_normality") if "non_normality" in kinds else len(findings)
        return [*findings[:place], serial, *findings[place:]]
    # The missing term makes patterns of its own. So all that is worth offering with it is a change
    # of scale, or a curve that the term does not remove.
    after = rows.trial(rows.formula.updated(f"~ . + {' + '.join(serial.terms)}"))
    curves = straightened(after)[0] if after else []
    curved = {str(x.variables[0]) for x in curves if x.family == "power"}
    lasting = (
        x
        for x in findings
        if logged_formulas(x, rows) or (x.kind == "nonlinearity" and curved.intersection(x.terms))
    )
    return [serial, *islice(lasting, 1)]


def _fit_to_random_rows(sample: Sample) -> FittedChunk:
    """The model refitted to the randomly drawn rows, or the sample itself if it has every row.

    A sample of large data also holds the most extreme rows, which would exaggerate any pattern.
    """
    if sample.is_whole:
        return sample
    rows = whole_units(sample) if sample.fit.effects.levels else sample.chunk[sample.is_sampled]
    return fitted_to(sample.fit.design, rows)


def _without_repeated_offers(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the findings, with any offer that an earlier one made replaced by a mention of it."""
    offered: list[str] = []
    for finding in findings:
        if repeated := [offer for offer in finding.offers if str(offer) in offered]:
            which = "The formula above" if len(offered) == 1 else str(repeated[0])
            advice = f"{which} helps here too: {repeated[0].gain}. {finding.advice}"
            finding = replace(finding, offers=[], advice=advice)
        offered += map(str, finding.offers)
        yield finding
