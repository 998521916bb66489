"""`check` for an estimator other than least squares, which looks at its working residuals.

If the model is right, the weighted and decorrelated working residuals are uncorrelated and have
equal variance. So adding a column to their regression is a score test, and the tests that serve
least squares serve here too.
"""

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from leastwise.advice import pattern_findings, within_units
from leastwise.advice.autocorrelation import order_obstacle, time_obstacle
from leastwise.advice.closing_notes import BEYOND_RESIDUALS
from leastwise.advice.collinearity import collinearity
from leastwise.advice.curvature import Curve, straightened
from leastwise.advice.examination import LEAST_DF, OUTLIER_RISK, Examination, fitted_to, refitted
from leastwise.advice.findings import Check, Finding, Offer
from leastwise.advice.mistakes import dates_as_numbers, missing_codes
from leastwise.advice.patterns import is_serial, shape_of, spread_of
from leastwise.advice.row_findings import possible_outliers
from leastwise.advice.suspects import Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.single_clusters import orthonormal_basis
from leastwise.design.matrix import ModelMatrix
from leastwise.diagnostics.assumptions import (
    POSSIBLE_OUTLIER,
    bonferroni,
    shapiro_wilk,
    tests_table,
)
from leastwise.diagnostics.durbin_watson import DurbinWatson
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.problem import encode
from leastwise.fitting.sample import Sample
from leastwise.linalg.basics import unit_rows
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Matrix
from leastwise.support.caching import cached_property
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.prose import capitalized
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing

_DISCOUNTED = 3.5  # this many robust standard deviations out, a row keeps a fifth of its weight
# The kinds of finding that an estimator may allow for, with the words that a note uses for them.
_TOLERABLE_KINDS = {"non_normality": "non-normal errors", "outlier": "outliers"}


class WorkingChunk(FittedChunk):
    """Some rows of a fit, whose `projection` is that of the decorrelated working rows."""

    def __init__(self, fit: Fit, matrix: ModelMatrix, correlations: Fit | None = None) -> None:
        """The rows are decorrelated by `fit`, unless `correlations` gives another fit for that."""
        super().__init__(fit, matrix)
        self._decorrelated = (correlations or fit).decorrelated

    def as_regressors(self, columns: Matrix) -> Matrix:
        return self._decorrelated(super().as_regressors(columns), self.matrix)

    @cached_property
    def projection(self) -> Projection:
        """The regression of the decorrelated working residuals on the decorrelated regressors."""
        fit = self.fit
        q = orthonormal_basis(unit_rows(self._decorrelated(self.q, self.matrix)).T).T
        residuals = self._decorrelated(self.score_factors, self.matrix)
        # The residuals are orthogonal to the regressors over all the rows, but not in a sample.
        residuals = residuals - (q @ residuals) @ q
        leverage = np.einsum("ij,ij->j", q, q) + fit.effects.leverage(self.regressors)
        df = round(self.matrix.size - leverage.sum())
        squares = float(residuals @ residuals)
        return Projection(residuals, leverage, squares, self.matrix.size - df, df, q)


@np.errstate(all="ignore")
def check_working_residuals(sample: Sample, kind: CovarianceKind | None) -> Check:
    """Check a fit by its working residuals. `kind` is the covariance in use, if one was chosen."""
    fit = sample.fit
    rows, has_neighbours = _rows_to_examine(sample)
    as_fitted = rows
    overlaps = collinearity(LeastSquares(fit.linearization), sample)
    formula = str(fit.design.formula)
    if rows.projection.df < LEAST_DF or not rows.projection.rss:
        note = "Not checked: anything that needs residuals, because there are too few rows."
        return Check(formula, overlaps, tests_table(sample, None), [], [note], was_checked=False)
    if not fit.has(Has.INDEPENDENT_ROWS):
        rows = _with_fair_correlations(rows)
    curves, projection = straightened(rows)
    found = Examination(
        rows, largest_cooks=0.0, has_outliers=False, curves=curves, projection=projection
    )
    findings = [*missing_codes(sample), *dates_as_numbers(sample)]
    if curves:
        findings.append(pattern_findings.nonlinearity(found, _offers(rows, curves[0])))
    sought, unchecked = ["curvature", "interactions"], []
    if fit.has(Has.ADDITIVE_ERRORS):
        findings += _about_errors(sample, rows, found, kind)
        sought.append("uneven spread")
        if obstacle := _order_obstacle(sample, found, has_neighbours):
            unchecked.append(f"Not checked: autocorrelation, because {obstacle}.")
        else:
            findings += _serial_correlation(sample, found, kind)
            sought.append("correlated errors")
        sought += [words for name, words in _TOLERABLE_KINDS.items() if name not in fit.allows_for]
    findings += overlaps
    problems = [finding for finding in findings if not finding.is_remark]
    remarks = [finding for finding in findings if finding.is_remark]
    notes = [remark.message for remark in remarks]
    if not problems:
        notes.append(f"Looked for: {listing([*sought, 'collinearity'])}.")
    notes += unchecked
    if not sample.is_whole:
        drawn = f"{rows.matrix.size:,} rows of whole units" if has_neighbours else str(sample)
        notes.append(f"Patterns were judged on {drawn}.")
    tests = _tests(sample, as_fitted)
    possible = possible_outliers(sample)
    if "heteroscedasticity" in fit.allows_for:  # a raw residual has the spread of its own time
        sizes = np.abs(as_fitted.projection.studentized)
        possible = Suspects.ranked(as_fitted, sizes > POSSIBLE_OUTLIER, sizes)
    return Check(formula, problems, tests, possible.labels, [*notes, BEYOND_RESIDUALS], remarks)


def _rows_to_examine(sample: Sample) -> tuple[WorkingChunk, bool]:
    """The rows in which to look for patterns, and whether each has its neighbours among them."""
    fit = sample.fit
    needs_units = fit.design.recipe.unit and not sample.is_whole
    if needs_units and (chunk := within_units.sampled_units(sample)) is not None:
        return WorkingChunk(fit, encode(fit.design, fit.rows_used, chunk)), True
    return WorkingChunk(fit, sample.matrix[np.flatnonzero(sample.is_sampled)]), sample.is_whole


def _with_fair_correlations(rows: WorkingChunk) -> WorkingChunk:
    """The same rows, decorrelated in a way that cannot hide a missing curve.

    A curve that is left out passes for correlation, and decorrelating then removes it. So if the
    least-squares residuals suggest a curve, the correlations are estimated with it in the model.
    """
    curves, _ = straightened(fitted_to(rows.fit.design, rows.chunk))
    if not (curves and curves[0].formula):
        return rows
    try:
        return WorkingChunk(rows.fit, rows.matrix, refitted(rows, curves[0].formula).fit)
    except LeastwiseError:
        return rows


def _offers(rows: WorkingChunk, curve: Curve) -> list[Offer]:
    """An offer of the formula with the curve's terms, if its refit shows less of a curve."""
    if curve.formula is None:
        return []
    try:
        after = refitted(rows, curve.formula)
    except LeastwiseError:
        return []
    curves_left, _ = straightened(WorkingChunk(after.fit, after.matrix))
    if not curves_left:
        return [Offer(str(curve.formula), "the pattern goes")]
    shares = f"the share falls from {curve.share:.0%} to {curves_left[0].share:.0%}"
    return [Offer(str(curve.formula), shares)] if curves_left[0].share < curve.share else []


def _about_errors(
    sample: Sample, rows: WorkingChunk, found: Examination, kind: CovarianceKind | None
) -> Iterator[Finding]:
    """Yield the findings about uneven spread, outliers and non-normality.

    These apply only to a model whose errors add to its fitted values.
    """
    fit = sample.fit
    projection = found.projection
    proviso = found.proviso
    assert projection is not None
    spread = spread_of(rows, projection)
    shape = shape_of(projection)
    if is_uneven := bool(spread and spread.is_problem):
        assert spread is not None
        yield pattern_findings.heteroscedasticity(spread, proviso, sample.data, [], kind)
    if "outlier" in fit.allows_for:
        yield from _discounted_rows(sample)
    elif not is_uneven:
        yield from _outliers(rows, projection)
    if shape.is_problem and not is_uneven and "non_normality" not in fit.allows_for:
        yield pattern_findings.non_normality(shape, proviso, fit.nobs, [])


def _order_obstacle(sample: Sample, found: Examination, has_neighbours: bool) -> str | None:
    """The reason why serial correlation is not judged, as a clause, or None if it is."""
    recipe = sample.fit.design.recipe
    if recipe.unit and within_units.has_free_correlations(sample.fit):
        return "the model estimates the correlation of every pair of times"
    if not recipe.time and within_units.has_hidden_gaps(sample):
        return "without time= the gaps between the rows are not known here"
    if not has_neighbours:
        return "the sampled rows are not neighbours"
    if recipe.time:
        return time_obstacle(sample)
    return None if recipe.unit else order_obstacle(sample, found)


def _serial_correlation(
    sample: Sample, found: Examination, kind: CovarianceKind | None
) -> Iterator[Finding]:
    """Yield a finding if the decorrelated residuals of neighbours are still related."""
    rows, projection = found.fitted, found.projection
    assert projection is not None
    if sample.fit.design.recipe.unit:
        yield from within_units.correlation_left(projection, rows, found.proviso)
    elif is_serial(test := DurbinWatson.of(within_units.in_order_of_time(projection, rows))):
        yield pattern_findings.autocorrelation(test, found.proviso, sample.data, [], kind)


def _outliers(rows: WorkingChunk, projection: Projection) -> Iterator[Finding]:
    """Yield a finding about the rows whose working residuals fail the Bonferroni test."""
    sizes = np.abs(np.nan_to_num(projection.studentized))
    if suspects := Suspects.ranked(rows, bonferroni(sizes, rows.fit) < OUTLIER_RISK, sizes):
        message = (
            f"{capitalized(suspects)} {suspects.either('is', 'are')} further from the fit than "
            f"chance explains, by up to {sizes.max():.1f} standard deviations."
        )
        advice = f"Check the data for an error. If there is none, {suspects.with_and_without()}."
        yield Finding("outlier", message, advice, rows=suspects.labels)


def _discounted_rows(sample: Sample) -> Iterator[Finding]:
    """Yield a remark about the rows to which a robust fit gives little weight."""
    sizes = np.abs(sample.weighted_residuals) / sample.fit.scale
    if suspects := Suspects.ranked(sample, sizes > _DISCOUNTED, sizes):
        message = (
            f"{capitalized(suspects)} {suspects.either('lies', 'lie')} more than {_DISCOUNTED:g} "
            "robust standard deviations from the fit, which discounts "
            f"{suspects.either('it', 'them')}."
        )
        advice = "Check the data there for an error."
        yield Finding("outlier", message, advice, rows=suspects.labels, is_remark=True)


def _tests(sample: Sample, rows: WorkingChunk) -> Table:
    """The table of tests, with NaN for those that do not hold for working residuals."""
    table = tests_table(sample, None)
    results = np.array(table)
    projection = rows.projection
    recipe = sample.fit.design.recipe
    if sample.is_whole and not (recipe.unit or (recipe.time and time_obstacle(sample))):
        in_order = within_units.in_order_of_time(projection, rows)
        results[table.rows.index("durbin_watson")] = astuple(DurbinWatson.of(in_order))
    if sample.fit.has(Has.ADDITIVE_ERRORS) and not sample.fit.allows_for:
        results[table.rows.index("shapiro_wilk")] = shapiro_wilk(projection.residuals)
    note = "A test that is NA holds only for least squares."
    return Table.of_matrix(
        table.rows, table.columns, results, layout=estimates_layout, notes=[note]
    )
