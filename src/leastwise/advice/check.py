"""`check`: examine a fit, and report causes rather than their echoes."""

from collections.abc import Iterator

import numpy as np

from leastwise.advice import pattern_findings, row_findings
from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF, Examination, examine, fitted_to
from leastwise.advice.findings import Check, Finding
from leastwise.advice.patterns import Order, order_of
from leastwise.advice.remedies import Remedies
from leastwise.diagnostics.assumptions import ResidualSums, sum_residuals, tests_table
from leastwise.diagnostics.cases import Cases
from leastwise.errors import listing
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows

_FEW_ROWS = 30
_BEYOND_RESIDUALS = (
    "Not checked, because residuals cannot show it: whether the rows were sampled independently, "
    "whether a variable is left out, and whether any relation is causal."
)


def check(rows: FittedRows, cases: Cases) -> Check:
    estimate, formula = rows.estimate, str(rows.estimate.design.formula)
    if not estimate.rss or estimate.df_residual < 2:
        is_exact = estimate.df_residual > 1
        reason = "the fit is exact" if is_exact else "there are almost as many coefficients as rows"
        notes = [f"Not checked: anything that needs residuals, because {reason}."]
        tests = tests_table(cases, None)
        return Check(formula, collinearity(estimate), tests, [], notes, was_checked=False)

    sums = sum_residuals(rows)
    with np.errstate(all="ignore"):
        examination = examine(_sample(cases))
        remedies = Remedies(examination)
        findings = [
            *_patterns(rows, cases, examination, remedies),
            *_serial(rows, cases, examination, sums),
            *_single_rows(cases, examination, remedies),
            *collinearity(estimate),
        ]
        tests = tests_table(cases, sums)

    notes = _limits(cases, examination, findings)
    possible = row_findings.possible_outliers(cases)
    confirmed = [row for finding in findings if finding.kind == "outlier" for row in finding.rows]
    if set(possible.labels).difference(confirmed):
        notes.insert(0, row_findings.possible_outliers_note(possible, sums.possible_outliers))
    return Check(formula, findings, tests, possible.labels, notes)


def _sample(cases: Cases) -> FittedChunk:
    if cases.is_whole:
        return cases.rows
    return fitted_to(cases.estimate.design, cases.chunk[cases.is_sampled])


def _patterns(
    rows: FittedRows, cases: Cases, examination: Examination, remedies: Remedies
) -> Iterator[Finding]:
    problems, proviso = examination.sizes(), examination.proviso
    if "nonlinearity" in problems:
        offers = remedies.for_problem("nonlinearity")
        yield pattern_findings.nonlinearity(examination.curves, offers)
    if "heteroscedasticity" in problems and examination.spread:
        offers = remedies.for_problem("heteroscedasticity")
        kind = "HC1" if (cases.rows.hat == 1).any() else "HC3"
        yield pattern_findings.heteroscedasticity(examination.spread, proviso, rows, kind, offers)
    if "non_normality" in problems and examination.shape:
        offers = remedies.for_problem("non_normality")
        yield pattern_findings.non_normality(examination.shape, proviso, rows.estimate.nobs, offers)


def _serial(
    rows: FittedRows, cases: Cases, examination: Examination, sums: ResidualSums
) -> Iterator[Finding]:
    if examination.residuals is None or _order_obstacle(cases, examination):
        return
    if cases.is_whole:
        order, proviso = order_of(examination.residuals), examination.proviso
    else:  # a sample has no neighbours
        order = Order.of(sums.squared_steps / rows.estimate.rss, None, rows.estimate.nobs)
        proviso = ""
    if order.is_problem:
        yield pattern_findings.autocorrelation(order, proviso, rows)


def _order_obstacle(cases: Cases, examination: Examination) -> str | None:
    response = cases.rows.rows.target
    steps = np.diff(response)
    # A trend makes a series nearly sorted too, but then the residuals are small beside its steps.
    if ((steps >= 0).all() or (steps <= 0).all()) and cases.estimate.r_squared < 0.95:
        return "the rows are sorted by the response"
    if examination.curves and not cases.is_whole:
        return "the curve must be dealt with first"
    return None


def _single_rows(cases: Cases, examination: Examination, remedies: Remedies) -> Iterator[Finding]:
    outlying = row_findings.outlying_rows(cases, examination)
    influential = row_findings.influential_rows(cases)
    if outlying and not remedies.explain_outliers():
        yield row_findings.outlier(outlying, influential)
    if influential:
        yield row_findings.influence(influential, remedies.for_problem("influence"))
    if remote := row_findings.remote_rows(cases, influential):
        yield row_findings.high_leverage(remote)


def _limits(cases: Cases, examination: Examination, findings: list[Finding]) -> list[str]:
    notes = []
    if examination.residuals is None:
        is_short = cases.estimate.df_residual < LEAST_DF + 3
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
        if obstacle := _order_obstacle(cases, examination):
            notes.append(f"Not checked: autocorrelation, because {obstacle}.")
        if cases.estimate.nobs < _FEW_ROWS:
            notes.append(
                f"With only {cases.estimate.nobs} rows, only large departures can be detected."
            )
    if not cases.is_whole:
        notes.append(
            f"Curvature, spread, shape and remedies were judged on {cases.sample_note()}. "
            "The most extreme rows were found among all of them."
        )
    return [*notes, _BEYOND_RESIDUALS]
