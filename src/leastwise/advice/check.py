"""`check`: examine a fit, and report causes rather than their echoes."""

from collections.abc import Iterator

import numpy as np

from leastwise.advice import pattern_findings, row_findings
from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF, Examination, examine, fitted_to
from leastwise.advice.findings import Check, Finding
from leastwise.advice.panel import unclustered, whole_units
from leastwise.advice.patterns import is_serial
from leastwise.advice.remedies import Remedies
from leastwise.covariance.covariance import CovarianceKind
from leastwise.diagnostics.assumptions import ResidualSums, sum_residuals, tests_table
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.errors import listing
from leastwise.estimators.ols import LeastSquares
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.sample import Sample

_FEW_ROWS = 30
_BEYOND_RESIDUALS = (
    "Not checked, because residuals cannot show it: whether the rows were sampled independently, "
    "whether a variable is left out, and whether any relation is causal."
)


def check(data: FittedData[LeastSquares], sample: Sample, kind: CovarianceKind | None) -> Check:
    """`kind` is that of the standard errors in use."""
    fit, formula = data.fit, str(data.fit.design.formula)
    if not fit.rss or fit.df_residual < 2:
        is_exact = fit.df_residual > 1
        reason = "the fit is exact" if is_exact else "there are almost as many coefficients as rows"
        notes = [f"Not checked: anything that needs residuals, because {reason}."]
        tests = tests_table(sample, None)
        return Check(formula, collinearity(fit), tests, [], notes, was_checked=False)

    sums = sum_residuals(data)
    with np.errstate(all="ignore"):
        examination = examine(_random_part(sample))
        remedies = Remedies(examination)
        findings = [
            *_patterns(data, examination, remedies, kind),
            *_serial(data, sample, examination, sums, kind),
            *_single_rows(sample, examination, remedies),
            *collinearity(fit),
        ]
        tests = tests_table(sample, sums)

    notes = [x.message for x in findings if x.is_remark] + _limits(sample, examination, findings)
    findings = [finding for finding in findings if not finding.is_remark]
    possible = row_findings.possible_outliers(sample)
    confirmed = [row for finding in findings if finding.kind == "outlier" for row in finding.rows]
    if set(possible.labels).difference(confirmed):
        notes.insert(0, row_findings.possible_outliers_note(possible, sums.possible_outliers))
    return Check(formula, findings, tests, possible.labels, notes)


def _random_part(sample: Sample) -> FittedChunk:
    if sample.is_whole:
        return sample
    rows = whole_units(sample) if sample.fit.absorption else sample.chunk[sample.is_sampled]
    return fitted_to(sample.fit.design, rows)


def _patterns(
    data: FittedData[LeastSquares],
    examination: Examination,
    remedies: Remedies,
    kind: CovarianceKind | None,
) -> Iterator[Finding]:
    problems, proviso = examination.sizes(), examination.proviso
    if "nonlinearity" in problems:
        offers = remedies.for_problem("nonlinearity")
        yield pattern_findings.nonlinearity(examination.curves, offers)
    if "heteroscedasticity" in problems and examination.spread:
        offers = remedies.for_problem("heteroscedasticity")
        yield pattern_findings.heteroscedasticity(examination.spread, proviso, data, offers, kind)
    if "non_normality" in problems and examination.shape:
        offers = remedies.for_problem("non_normality")
        yield pattern_findings.non_normality(examination.shape, proviso, data.fit.nobs, offers)


def _serial(
    data: FittedData[LeastSquares],
    sample: Sample,
    examination: Examination,
    sums: ResidualSums,
    kind: CovarianceKind | None,
) -> Iterator[Finding]:
    if data.fit.absorption:
        yield from unclustered(data, kind)
        return
    if examination.projection is None or _order_obstacle(sample, examination):
        return
    if sample.is_whole:
        test, proviso = DurbinWatson.of(examination.projection), examination.proviso
    else:  # a sample has no neighbours
        test, proviso = DurbinWatson.of(sample.projection, sums.steps), ""
    if is_serial(test):
        yield pattern_findings.autocorrelation(test, proviso, data, kind)


def _order_obstacle(sample: Sample, examination: Examination) -> str | None:
    response = sample.matrix.target
    steps = np.diff(response)
    if (np.diff(sample.positions) == 0).any():
        return "the subset repeats rows, and their copies lie side by side"
    # A trend makes a series nearly sorted too, but then the residuals are small beside its steps.
    if ((steps >= 0).all() or (steps <= 0).all()) and sample.fit.r_squared < 0.95:
        return "the rows are sorted by the response"
    if examination.curves and not sample.is_whole:
        return "the curve must be dealt with first"
    return None


def _single_rows(sample: Sample, examination: Examination, remedies: Remedies) -> Iterator[Finding]:
    outlying = row_findings.outlying_rows(sample, examination)
    influential = row_findings.influential_rows(sample)
    if outlying and not remedies.explain_outliers():
        yield row_findings.outlier(outlying, influential)
    if influential:
        yield row_findings.influence(influential, remedies.for_problem("influence"))
    # In a panel, leverage mostly says how small a row's level is.
    if not sample.fit.absorption and (remote := row_findings.remote_rows(sample, influential)):
        yield row_findings.high_leverage(remote)


def _limits(sample: Sample, examination: Examination, findings: list[Finding]) -> list[str]:
    notes = []
    if examination.projection is None:
        is_short = sample.fit.df_residual < LEAST_DF + 3
        reason = "there are too few rows" if is_short else "too little is left in the residuals"
        skipped = ["spread", "normality", "autocorrelation"]
        if not examination.curves:
            skipped.insert(0, "curvature")
        notes.append(f"Not checked: {listing(skipped)}, because {reason}.")
    else:
        if not findings:
            notes.append(
                "Looked for: curvature, interactions, uneven spread, "
                "non-normal or correlated errors, outliers, leverage, influence and collinearity."
            )
        if "heteroscedasticity" in examination.sizes():
            notes.append("Not checked: normality, which cannot be judged until the spread is even.")
        if not sample.fit.absorption and (obstacle := _order_obstacle(sample, examination)):
            notes.append(f"Not checked: autocorrelation, because {obstacle}.")
        if sample.fit.nobs < _FEW_ROWS:
            notes.append(
                f"With only {sample.fit.nobs} rows, only large departures can be detected."
            )
    if not sample.is_whole:
        notes.append(
            f"Curvature, spread, shape and remedies were judged on {sample}. "
            "The most extreme rows were found among all of them."
        )
    return [*notes, _BEYOND_RESIDUALS]
