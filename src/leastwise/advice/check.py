"""`check`: examine a fit, and report causes rather than their echoes."""

import numpy as np

from leastwise.advice import pattern_findings, row_findings
from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF, Examination, examine, fitted_to
from leastwise.advice.findings import Check, Finding
from leastwise.advice.patterns import Order, order_of
from leastwise.advice.remedies import Remedies
from leastwise.diagnostics.assumptions import ResidualSums, sum_residuals, tests_table
from leastwise.diagnostics.cases import Cases
from leastwise.diagnostics.fitted_rows import FittedRows

_FEW_ROWS = 30
_BEYOND_RESIDUALS = (
    "Not checked, because residuals cannot show it: whether the rows were sampled independently, "
    "whether a variable is left out, and whether any relation is causal."
)


def check(rows: FittedRows, cases: Cases) -> Check:
    estimate, formula = rows.estimate, str(rows.estimate.design.formula)
    if not estimate.rss or estimate.df_residual < 2:
        reason = (
            "the fit is exact"
            if estimate.df_residual > 1
            else "the model has almost as many coefficients as rows"
        )
        notes = [f"Not checked: anything that needs residuals, because {reason}."]
        return Check(
            formula, collinearity(estimate), tests_table(cases, None), [], notes, was_checked=False
        )
    sums = sum_residuals(rows)
    with np.errstate(all="ignore"):
        sample = (
            cases.rows
            if cases.is_whole
            else fitted_to(estimate.design, cases.chunk[cases.is_sampled])
        )
        examination = examine(sample)
        remedies = Remedies(examination)
        findings = [
            *_patterns(rows, cases, examination, remedies),
            *_serial(rows, cases, examination, sums),
            *_single_rows(cases, examination, remedies),
            *collinearity(estimate),
        ]
        possible, notes = row_findings.possible_outliers(cases, sums.possible_outliers)
        return Check(
            formula,
            findings,
            tests_table(cases, sums),
            possible,
            notes + _limits(cases, examination, findings),
        )


def _patterns(
    rows: FittedRows, cases: Cases, examination: Examination, remedies: Remedies
) -> list[Finding]:
    problems, findings = examination.sizes(), []
    if "nonlinearity" in problems:
        findings.append(
            pattern_findings.nonlinearity(examination.curves, remedies.for_problem("nonlinearity"))
        )
    if "heteroscedasticity" in problems and examination.spread:
        offers = remedies.for_problem("heteroscedasticity")
        findings.append(
            pattern_findings.heteroscedasticity(
                examination.spread, rows, bool((cases.rows.hat == 1).any()), offers
            )
        )
    if "non_normality" in problems and examination.shape:
        findings.append(
            pattern_findings.non_normality(
                examination.shape, rows.estimate.nobs, remedies.for_problem("non_normality")
            )
        )
    return findings


def _serial(
    rows: FittedRows, cases: Cases, examination: Examination, sums: ResidualSums
) -> list[Finding]:
    if examination.residuals is None or _order_obstacle(cases, examination):
        return []
    if cases.is_whole:
        order = order_of(examination.residuals)
    else:
        order = Order.of(sums.squared_steps / rows.estimate.rss, None, rows.estimate.nobs)
    return [pattern_findings.autocorrelation(order, rows)] if order.is_problem else []


def _order_obstacle(cases: Cases, examination: Examination) -> str | None:
    response = cases.rows.rows.target
    steps = np.diff(response)
    # A trend makes a series nearly sorted too, but then the residuals are small beside its steps.
    if ((steps >= 0).all() or (steps <= 0).all()) and cases.estimate.r_squared < 0.95:
        return "the rows are sorted by the response"
    return (
        "the curve must be dealt with first" if examination.curves and not cases.is_whole else None
    )


def _single_rows(cases: Cases, examination: Examination, remedies: Remedies) -> list[Finding]:
    influential = row_findings.influential_rows(cases)
    findings = [
        None if remedies.explain_outliers() else row_findings.outliers(cases, examination),
        row_findings.influence(cases, influential, remedies.for_problem("influence"))
        if len(influential)
        else None,
        row_findings.high_leverage(cases, influential),
    ]
    return [finding for finding in findings if finding]


def _limits(cases: Cases, examination: Examination, findings: list[Finding]) -> list[str]:
    notes = []
    if examination.residuals is None:
        reason = (
            "there are too few rows"
            if cases.estimate.df_residual < LEAST_DF + 3
            else "nothing else is left in the residuals"
        )
        notes.append(
            "Not checked: spread, normality and "
            f"autocorrelation{'' if examination.curves else ', nor curvature'}, because {reason}."
        )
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
