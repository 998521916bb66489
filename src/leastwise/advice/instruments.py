"""`check` for a model with instruments.

Its residuals are correlated with the endogenous predictors by construction, so a search for curves
or for outlying rows would mislead. What can be judged is the instruments and the standard errors.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.advice.collinearity import collinearity
from leastwise.advice.examination import LEAST_DF
from leastwise.advice.findings import Check, Finding, Offer
from leastwise.advice.grouped_rows import grouped_rows
from leastwise.advice.mistakes import dates_as_numbers, missing_codes
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.panel_units import unclustered
from leastwise.advice.pattern_findings import NOTABLE_RATIO, most_changed
from leastwise.advice.row_findings import possible_outliers
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import Heteroscedastic
from leastwise.estimators.instruments.classical_tests import sargan, wu_hausman
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.inference.instrument_strength import WEAK, Strength, in_words, strength_of
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value, f_p_value, ratio
from leastwise.support.errors import listing

_SARGAN_RISK = 0.02
_SPREAD_RISK = 0.02


@np.errstate(all="ignore")
def check_instruments(sample: Sample, kind: CovarianceKind | None) -> Check:
    """Check a fit with instruments. `kind` is the covariance in use, if one was chosen."""
    fit = sample.fit
    formula = fit.design.formula
    strength = strength_of(sample.data, kind)
    statistic, df = sargan(fit)
    agreement = statistic, chi_squared_p_value(statistic, df)
    codes = list(missing_codes(sample))
    found = [*codes, *dates_as_numbers(sample), *_weak(strength)]
    has_residuals = bool(fit.residual_squares) and fit.df_residual >= LEAST_DF
    if has_residuals and not codes:
        found += [*_disagreeing(agreement[1], kind), *_about_std_errors(sample, kind)]
    # The second stage's own inflation only restates the strength of the instruments.
    found += collinearity(fit, sample) if not strength.weak else []
    problems = [finding for finding in found if not finding.is_remark]
    remarks = [finding for finding in found if finding.is_remark]
    notes = [remark.message for remark in remarks]
    if not problems:
        sought = ["weak instruments", *(["instruments that disagree"] if df else [])]
        notes.append(f"Looked for: {listing([*sought, 'uneven spread', 'groups of rows'])}.")
    notes.append(
        "Not checked: curves, outliers and serial correlation. No test can show that "
        f"{listing(formula.instruments)} can affect {formula.response} only through "
        f"{listing(formula.endogenous)}, which the estimate assumes."
    )
    tests = _tests(sample, strength, agreement)
    possible = possible_outliers(sample).labels
    return Check(str(formula), problems, tests, possible, notes, remarks, has_residuals)


def _weak(strength: Strength) -> Iterator[Finding]:
    if not strength.weak:
        return
    sizes = listing(f"{in_prose(strength.tests[x].statistic)} for {x}" for x in strength.weak)
    message = (
        f"The first stage's F is {sizes}, where at least {WEAK} is needed. The estimate is then "
        "biased towards that of least squares, and its test and interval are wrong."
    )
    advice = "Look at first_stage(), and seek stronger instruments."
    if strength.pieces is not None:
        advice = (
            'Report confint(method="anderson_rubin"), which holds however weak they are. At 95% it '
            f"{in_words(strength.pieces)}."
        )
    yield Finding("weak_instruments", message, advice, terms=strength.weak)


def _disagreeing(p_value: float, kind: CovarianceKind | None) -> Iterator[Finding]:
    """Yield a finding if Sargan's test rejects. It is a remark where the errors may not suit it."""
    if not p_value < _SARGAN_RISK:
        return
    message = (
        f"The instruments give different estimates (Sargan {p_in_prose(p_value)}). Either one of "
        "them affects the response directly, or the effect differs among those whom each moves."
    )
    if kind:
        message += " That test assumes independent errors of one spread."
    advice = "Fit the model with each instrument alone, and compare the estimates."
    is_remark = bool(kind and kind.allows_correlation)
    yield Finding("invalid_instruments", message, advice, is_remark=is_remark)


def _about_std_errors(sample: Sample, kind: CovarianceKind | None) -> list[Finding]:
    """The finding about groups of rows or else about uneven spread, which clustering also cures."""
    fitted = FittedChunk(sample.fit, sample.matrix[np.flatnonzero(sample.is_sampled)])
    if sample.fit.effects.levels:
        grouped = unclustered(sample.data, kind)
    else:
        found = grouped_rows(WiderRows(sample, fitted), kind)
        grouped = [found.finding] if found else []
    if grouped or kind or (p_value := _spread_p_value(fitted)) >= _SPREAD_RISK:
        return grouped
    changed = most_changed(sample.data, Heteroscedastic("HC1"))
    if not changed or max(changed[1:]) < NOTABLE_RATIO * min(changed[1:]):
        return []
    name, usual, robust = changed
    message = (
        "The size of the residuals changes with the instruments or the other predictors "
        f"({p_in_prose(p_value)}), so the standard errors are unreliable."
    )
    gain = f"the standard error of {name} goes from {in_prose(usual)} to {in_prose(robust)}"
    offer = Offer.of_update(gain, vcov="HC1")
    return [Finding("heteroscedasticity", message, "The estimates stay as they are.", [offer])]


def _spread_p_value(fitted: FittedChunk) -> float:
    """Test the absolute residuals against the second stage's columns and their squares.

    Those columns are made of the instruments alone, and so hold nothing of the errors.
    """
    sizes, q = np.abs(fitted.weighted_residuals), fitted.q
    columns = np.column_stack([np.ones(len(sizes)), *q, np.square(q).sum(axis=0)])
    slopes, _, rank, _ = np.linalg.lstsq(columns, sizes)
    left, df = np.square(sizes - columns @ slopes).sum(), len(sizes) - rank
    statistic = ratio(ratio(len(sizes) * sizes.var() - left, rank - 1), ratio(left, df))
    return float(np.nan_to_num(f_p_value(statistic, rank - 1, df), nan=1))


def _tests(sample: Sample, strength: Strength, agreement: tuple[float, float]) -> Table:
    """The tests of the instruments, of which the first is for the weakest first stage."""
    weakest = min(strength.tests.values(), key=lambda test: test.statistic, default=None)
    results = [
        (x.statistic, x.p_value) if x else (np.nan, np.nan)
        for x in (weakest, wu_hausman(sample.fit))
    ]
    names = ["weak_instruments", "wu_hausman", "sargan"]
    figures = np.array([*results, agreement])
    return Table.of_matrix(names, ["statistic", "p_value"], figures, layout=estimates_layout)
