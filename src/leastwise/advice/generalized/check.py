"""`check` for a generalized linear model, which reports causes rather than their side effects.

A missing curve passes for overdispersion, overdispersion makes extra zeros and outliers, and one
wild row can mimic them all. So curves are taken out first, the dispersion is judged on what
remains, and the zeros are judged once the dispersion is allowed for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice import closing_notes, pattern_findings
from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF
from leastwise.advice.findings import Check, Finding
from leastwise.advice.generalized import dispersion, single_rows
from leastwise.advice.generalized.amounts import about_amounts
from leastwise.advice.generalized.curves import Step, curves_in, least_p_value, nonlinearity
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.generalized.sparse_outcomes import few_events, separation
from leastwise.advice.generalized.table import tests_table
from leastwise.advice.generalized.zeros import about_zeros, zeros_of
from leastwise.advice.mistakes import dates_as_numbers, missing_codes
from leastwise.advice.panel_units import unclustered, whole_units
from leastwise.advice.patterns import is_serial
from leastwise.advice.row_findings import possible_outliers
from leastwise.advice.suspects import Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import repeats_rows
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.fitting.sample import Sample
from leastwise.support.errors import listing

_MOST_BLAMED = 3  # more outliers than this are a pattern, and not its cause
_WIDENING_KINDS = {
    "nonlinearity",
    "overdispersion",
    "excess_zeros",
    "heteroscedasticity",
    "non_normality",
}
_NO_TRACE = 0.05  # rows are blamed for a pattern only if it has a larger p-value in the others


@dataclass(frozen=True)
class _Symptoms:
    """The curves of a fit, and the dispersion of the fit `straight` that allows for them."""

    steps: list[Step]
    straight: Rows
    spread: dispersion.Dispersion | None

    @classmethod
    def of(cls, rows: Rows) -> "_Symptoms":
        steps, straight = curves_in(rows)
        return cls(steps, straight, dispersion.dispersion_of(straight))

    @property
    def is_overdispersed(self) -> bool:
        return bool(self.spread and self.spread.is_high)

    @property
    def proviso(self) -> str:
        """A phrase to open a sentence about `straight`, which is empty if that is the model."""
        return "with the shape allowed for, " if any(x.cured for x in self.steps) else ""


@np.errstate(all="ignore")
def check_generalized(sample: Sample, kind: CovarianceKind | None) -> Check:
    """Check a fit that has a family. `kind` is the covariance in use, if one was chosen."""
    fit = sample.fit
    whole = Rows(sample, fit, is_robust=kind is not None)
    rows = _rows_to_examine(sample, whole)
    codes = list(missing_codes(sample))
    found = [*codes, *dates_as_numbers(sample), *separation(sample, whole)]
    notes = []
    if codes:
        notes.append(closing_notes.ECHOES)
    elif rows is None:
        notes.append("Not checked: the residuals, because too little is left in them.")
    else:
        found += dispersion.not_counts(rows)
        found += _about_residuals(sample, whole, rows, kind)
    found += [*few_events(sample, whole), *collinearity(fit, sample)]
    problems = [finding for finding in found if not finding.is_remark]
    remarks = [finding for finding in found if finding.is_remark]
    notes = [*(remark.message for remark in remarks), *notes]
    if rows and not codes:
        notes += _limits(sample, rows, is_sound=not problems)
    return Check(
        str(fit.design.formula),
        problems,
        tests_table(rows, whole),
        possible_outliers(sample).labels,
        [*notes, closing_notes.BEYOND_RESIDUALS],
        remarks,
        was_checked=rows is not None,
    )


def _rows_to_examine(sample: Sample, whole: Rows) -> Rows | None:
    """The fit to the random rows that are not separated, or None if it has no residuals to judge.

    A sample of large data also holds the most extreme rows, which would exaggerate any pattern.
    """
    rows: Rows | None = whole
    if not sample.is_whole:
        has_units = bool(sample.fit.effects.levels)
        rows = whole.on(whole_units(sample) if has_units else sample.chunk[sample.is_sampled])
    rows = rows and rows.unseparated()
    if rows is None or rows.df < (1 if rows.has_known_variance else LEAST_DF):
        return None
    is_exact = rows.fitted.deviance <= 1e-12 * rows.fit.figures.get("null_deviance", 0)
    return None if is_exact or not rows.fit.residual_squares else rows


def _about_residuals(
    sample: Sample, whole: Rows, rows: Rows, kind: CovarianceKind | None
) -> list[Finding]:
    """The findings about patterns and single rows, with the likeliest cause first."""
    symptoms = _Symptoms.of(rows)
    outlying = single_rows.outlying_rows(whole)
    is_estimated = symptoms.is_overdispersed or not rows.has_known_variance
    scale = rows.dispersion if is_estimated else rows.unit
    pulling, influence = single_rows.influence(whole, sample, scale) or (outlying[:0], None)
    is_contradicted = influence is not None and not influence.is_remark
    culprits = outlying if outlying and not is_contradicted else pulling
    rest = _cured_by_deleting(culprits, symptoms, whole) if sample.is_whole else None
    makes_curve = bool(rest and symptoms.steps and culprits is pulling)
    # A row that the others accept is no explanation of overdispersion.
    if rest and (makes_curve or is_contradicted or outlying):
        symptoms = rest
    patterns = list(_patterns(symptoms, rows, sample, kind))
    # A pattern makes large residuals too, so then only a row beyond a wide gap is to blame. The
    # same holds for a quasi family, which says nothing of its tails.
    has_pattern = rows.family.is_quasi or any(x.kind in _WIDENING_KINDS for x in patterns)
    is_apart = single_rows.stands_apart(np.abs(np.nan_to_num(sample.influence.studentized)))
    if has_pattern:
        outlying = outlying[is_apart[outlying.rows]]
    if symptoms.steps and sample.is_whole:  # a row that the cured curve fits is no outlier
        remaining = single_rows.outlying_rows(symptoms.straight).labels
        outlying = outlying[np.isin(outlying.labels, remaining)]
    about_rows = [single_rows.outlier(outlying, whole, sample)] if outlying else []
    if influence and pulling.labels != outlying.labels:
        if makes_curve:
            rival = "Either the relation bends out there, or the data is off."
            message = f"{influence.message} The residuals show a curve only with it. {rival}"
            influence = replace(influence, message=message, is_remark=False)
        elif symptoms.steps or (has_pattern and not is_apart[pulling.rows].any()):
            influence = replace(influence, is_remark=True)
        about_rows.append(influence)
    return [*about_rows, *patterns]


def _cured_by_deleting(suspects: Suspects, symptoms: _Symptoms, whole: Rows) -> _Symptoms | None:
    """The symptoms of the other rows, if a few suspects alone make the curves or the dispersion."""
    has_symptoms = symptoms.steps or symptoms.is_overdispersed or not whole.family.is_discrete
    if not (has_symptoms and 0 < len(suspects) <= _MOST_BLAMED):
        return None
    rest = whole.on(whole.fitted.chunk[np.delete(np.arange(len(whole.y)), suspects.rows)])
    rest = rest and rest.unseparated()
    if rest is None or rest.df < LEAST_DF:
        return None
    if symptoms.steps and least_p_value(symptoms.steps[0].curve, rest) < _NO_TRACE:
        return None
    left = _Symptoms.of(rest)
    has_trace = left.spread and left.spread.p_value < _NO_TRACE and left.spread.ratio > 1.1
    return None if left.steps or has_trace else left


def _patterns(
    symptoms: _Symptoms, rows: Rows, sample: Sample, kind: CovarianceKind | None
) -> Iterator[Finding]:
    straight, spread, proviso = symptoms.straight, symptoms.spread, symptoms.proviso
    if symptoms.steps:
        yield nonlinearity(symptoms.steps, rows)
    wider = None
    if symptoms.is_overdispersed and straight.is_count:
        wider = straight.with_options(family="negative_binomial")
        wider = wider and wider.unseparated()
    about_zero = list(about_zeros(straight, wider))
    yield from about_zero
    if spread and spread.is_high:
        finding = dispersion.overdispersion(spread, straight, wider, proviso)
        zeros = zeros_of(straight)
        if zeros and zeros.are_many and wider and not about_zero:
            explained = f"{zeros.in_prose('model')}, and the negative binomial accounts for that."
            finding = replace(finding, message=f"{finding.message} Also, {explained}")
        if any(each.kind == "excess_zeros" for each in about_zero):
            advice = "The extra zeros cause some or all of this, so try the two parts first."
            finding = replace(finding, advice=advice)
        yield finding
    elif spread and spread.is_low and not (rows.is_robust or about_zero):
        yield dispersion.underdispersion(spread, straight)
    yield from about_amounts(straight, sample, proviso)
    if sample.fit.effects.levels:
        yield from unclustered(sample.data, kind)
    elif _has_order(sample, rows):
        test = DurbinWatson.of((wider or straight).projection)
        if is_serial(test):
            if symptoms.is_overdispersed:  # it would pass for an effect of the correlation
                proviso = "with the overdispersion allowed for, "
            yield pattern_findings.autocorrelation(test, proviso, sample.data, [], kind)


def _has_order(sample: Sample, rows: Rows) -> bool:
    """Whether serial correlation can be judged. Rows of 0 or 1 are often grouped by outcome."""
    if rows.is_binary or not sample.is_whole or rows.df < LEAST_DF or (rows.copies != 1).any():
        return False
    # Tables of counts are often sorted by the count within each group, or have their zeros first.
    steps = np.sign(np.diff(rows.y))
    is_sorted = abs(steps.sum()) > 2 * np.abs(steps).sum() ** 0.5
    is_zero = rows.y == 0
    has_zeros_apart = is_zero.sum() > LEAST_DF and np.count_nonzero(np.diff(is_zero)) == 1
    return not (is_sorted or has_zeros_apart or repeats_rows(sample))


def _limits(sample: Sample, rows: Rows, is_sound: bool) -> Iterator[str]:
    """Yield notes on what the check looked for, what it could not judge, and the rows it used."""
    if is_sound:
        sought = ["curvature", "interactions", "a wrong link"]
        if dispersion.dispersion_of(rows):
            sought.append("overdispersion")
        if rows.is_count:
            sought.append("too many zeros")
        sought += ["separation", "too few events"] if rows.family.is_discrete else ["uneven spread"]
        if _has_order(sample, rows) and not sample.fit.effects.levels:
            sought.append("correlated errors")
        sought += ["outliers", "influence", "collinearity"]
        yield f"Looked for: {listing(sought, most=len(sought))}."
    if rows.is_binary:
        yield (
            "Not checked: overdispersion, which single outcomes of 0 or 1 cannot show. If the rows "
            "come in groups, cluster the standard errors."
        )
    if rows.has_sampling_weights and not rows.is_robust:
        yield (
            "The weights look like sampling weights, and were checked as such. The classical "
            "standard errors take them for counts of separate observations. If they are not, use "
            'update(vcov="HC1").'
        )
    yield from closing_notes.rows_examined(sample)
