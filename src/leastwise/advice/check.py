"""`check`: examine a fit, and report causes rather than their echoes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from leastwise.advice import closing_notes, row_findings
from leastwise.advice.autocorrelation import autocorrelation
from leastwise.advice.collinearity import collinearity
from leastwise.advice.diagnosis import Diagnosis
from leastwise.advice.examination import fitted_to
from leastwise.advice.findings import Check, Finding
from leastwise.advice.mistakes import dates_as_numbers, mistakes
from leastwise.advice.panel_units import unclustered, whole_units
from leastwise.advice.working_residuals import check_working_residuals
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import sum_residuals, tests_table
from leastwise.estimators.ols.estimator import LeastSquares, as_least_squares
from leastwise.fitting.abilities import Has
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.sample import Sample


def check(sample: Sample, kind: CovarianceKind | None) -> Check:
    """`kind` is that of the standard errors in use."""
    if sample.fit.has(Has.SUMS_OF_SQUARES):
        return _of_least_squares(as_least_squares(sample.data, "check()"), sample, kind)
    return check_working_residuals(sample, kind)


@np.errstate(all="ignore")
def _of_least_squares(
    data: FittedData[LeastSquares], sample: Sample, kind: CovarianceKind | None
) -> Check:
    fit, formula = data.fit, str(data.fit.design.formula)
    if not fit.residual_squares or fit.df_residual < 2:
        is_exact = fit.df_residual > 1
        reason = "the fit is exact" if is_exact else "there are almost as many coefficients as rows"
        lines = [f"Not checked: anything that needs residuals, because {reason}."]
        tests = tests_table(sample, None)
        return Check(formula, collinearity(fit), tests, [], lines, was_checked=False)

    sums, fitted = sum_residuals(data), _random_part(sample)
    tests, possible = tests_table(sample, sums), row_findings.possible_outliers(sample)
    dates, unrelated = list(dates_as_numbers(sample)), collinearity(fit)
    if fit.effects.levels:
        unrelated = unclustered(data, kind) + unrelated
    if basic := mistakes(sample, fitted, kind):
        skipped = "Not checked: the residuals, whose patterns would only echo the first problem."
        lines = [skipped, closing_notes.BEYOND_RESIDUALS]
        return Check(formula, basic + dates + unrelated, tests, possible.labels, lines)

    diagnosis = Diagnosis(sample, fitted, kind)
    examination = diagnosis.examination
    serial = [] if fit.effects.levels else list(autocorrelation(sample, examination, sums, kind))
    found = list(_offering_once([*dates, *diagnosis.findings(), *serial, *unrelated]))
    findings, remarks = [x for x in found if not x.is_remark], [x for x in found if x.is_remark]

    lines = []
    named = [row for finding in findings if finding.kind == "outlier" for row in finding.rows]
    if not diagnosis.group and set(possible.labels).difference(named):
        lines.append(row_findings.possible_outliers_note(possible, sums.possible_outliers))
    lines += [remark.message for remark in remarks]
    if kind and any(finding.rows for finding in found):
        lines.append("The effects of single rows are measured in classical standard errors.")
    if examination.projection and not (examination.sizes() or examination.proviso or serial):
        lines += closing_notes.despite_tests(tests, sample, examination)
    lines += [
        *closing_notes.limits(sample, examination, not findings),
        closing_notes.BEYOND_RESIDUALS,
    ]
    return Check(formula, findings, tests, possible.labels, lines, remarks)


def _random_part(sample: Sample) -> FittedChunk:
    if sample.is_whole:
        return sample
    rows = whole_units(sample) if sample.fit.effects.levels else sample.chunk[sample.is_sampled]
    return fitted_to(sample.fit.design, rows)


def _offering_once(findings: Iterable[Finding]) -> Iterator[Finding]:
    offered: list[str] = []
    for finding in findings:
        if again := [offer for offer in finding.offers if str(offer) in offered]:
            which = "The formula above" if len(offered) == 1 else str(again[0])
            advice = f"{which} helps here too: {again[0].gain}. {finding.advice}"
            finding = replace(finding, offers=[], advice=advice)
        offered += map(str, finding.offers)
        yield finding
