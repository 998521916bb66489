"""Unstructured errors: a variance for each time, and a correlation for each pair of times.

This is the mixed model for repeated measures (MMRM) of clinical trials. The errors of a unit have
the covariance σ² L Lᵀ, less the rows and columns of any times that it missed. The parameters are
the entries of the lower triangular L, except for the first, which is 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.sandwich import Unseen
from leastwise.design.ids import Ids, places_within
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.gls.correlated_fit import CorrelatedFit
from leastwise.estimators.gls.held_rows import held_rows
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.reestimated import CoefficientShift
from leastwise.estimators.reml.criterion import Criterion
from leastwise.estimators.reml.degrees import EstimatedVariances
from leastwise.estimators.reml.search import Deviance, Point, lowest_minimum
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.summary_text import DIGITS, SummaryText, deleted_rows_lines
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Matrix, Vector
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.errors import LeastwiseError, visible


class UnstructuredFit(CorrelatedFit):
    """A fit whose errors have the `covariance` between the `times`. Its σ is the first time's."""

    shows_f_test = False
    allows_for = ("heteroscedasticity",)
    usual_anova_type = 3

    def __init__(
        self,
        estimator: Estimator,
        start: Linearization,
        shift: CoefficientShift,
        log_likelihood: float | None,
        times: Sequence[str],
        covariance: Matrix,
        changes: Matrix,
    ) -> None:
        super().__init__(estimator, start, shift, log_likelihood)
        self.times, self.covariance, self.changes = list(times), covariance, changes
        self.variance_parameters = len(times) * (len(times) + 1) // 2

    def default_covariance(self) -> Covariance:
        shift = self.coefficient_shift
        unseen = Unseen(shift.lone_rows)
        return _ByTime(self, self.df_tests, meat=shift.meat, unseen=unseen, changes=self.changes)

    def decorrelated(self, weighted: Matrix, matrix: ModelMatrix) -> Matrix:
        """Replace each row by what its unit's earlier rows do not predict, with the spread σ."""
        occasions = Occasions.of(self.design, matrix.chunk)
        units = occasions.units.codes
        if self.design.recipe.time:
            places = np.array([self.times.index(name) for name in occasions.time_names()])
            times = places[occasions.times.codes]
        else:
            times = places_within(units)
        table = np.zeros((occasions.units.count, len(self.times), *weighted.shape[:-1]))
        table[units, times] = weighted.T
        patterns, kinds = _patterns(units, times, table.shape[:2])
        roots = np.linalg.cholesky(_of_patterns(self.covariance / self.scale**2, patterns))
        whitened = np.einsum("ust,ut...->us...", np.linalg.inv(roots)[kinds], table)
        return np.asarray(whitened[units, times].T)

    @property
    def summary_text(self) -> SummaryText:
        recipe = self.design.recipe
        spreads = np.sqrt(self.covariance.diagonal())
        correlations = self.covariance / np.outer(spreads, spreads)
        columns = [TextColumn("Std.Dev.", format_numbers(spreads.tolist(), DIGITS))]
        for j, name in enumerate(self.times[:-1]):
            cells = [f"{x:.3f}" if i > j else "" for i, x in enumerate(correlations[:, j])]
            columns.append(TextColumn(name, cells))
        by_time = f"by {recipe.time}" if recipe.time else "by place"
        heading = f"Errors within {recipe.unit}, {by_time}, with their correlations:"
        return SummaryText(
            [
                f"Unstructured errors, by REML: log likelihood {self.log_likelihood:.2f}",
                "The tests have Satterthwaite's degrees of freedom",
                *deleted_rows_lines(self.observations),
            ],
            above=[visible(heading), *TextTable(self.times, columns).plain().split("\n")],
        )

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.gls.record import SavedUnstructuredFit

        return SavedUnstructuredFit.state_of(
            self.coefficient_shift,
            log_likelihood=self.log_likelihood,
            times=self.times,
            covariance=self.covariance.tolist(),
            changes=self.changes.tolist(),
        )


@dataclass(frozen=True, kw_only=True)
class _ByTime(EstimatedVariances):
    """The covariance of the coefficients, for errors that have no one variance to predict with."""

    def new_responses(self, found: Combinations, weights: Vector | None) -> Estimates:
        raise LeastwiseError(
            "A prediction interval needs errors of one spread, and unstructured errors have one "
            'for each time, which the summary gives. Use interval="confidence".'
        )


def unstructured_fit(estimator: Estimator, data: FittedData[LeastSquares]) -> UnstructuredFit:
    """Return the REML fit, given the least-squares fit and its rows."""
    start, recipe = data.fit.linearization, data.fit.design.recipe
    if recipe.unit is None:
        raise LeastwiseError(
            "Unstructured errors are for repeated measures. Give unit=, such as the patient, and "
            "time=, such as the visit."
        )
    occasions, rows = held_rows(data)
    occasions.order()  # This refuses a repeated time.
    deviance = _UnstructuredDeviance(occasions, rows)
    cause = (
        f"There may be too few units for {len(deviance.start) + 1} variances and correlations, or "
        'a time at which the response is fitted exactly. Try correlation="ar1", or lw.lmer.'
    )
    minimum = lowest_minimum(deviance, [deviance.start], cause)
    if minimum.is_flat:
        raise LeastwiseError(f"The data does not determine every correlation. {cause}")
    criterion, root = deviance.at(minimum.parameters).criterion, deviance.root(minimum.parameters)
    shift = criterion.shift_from(start)
    return UnstructuredFit(
        estimator,
        start,
        shift,
        criterion.log_likelihood(start),
        occasions.time_names(),
        shift.sigma**2 * root @ root.T,
        start.solution.rss * minimum.changes,
    )


class _UnstructuredDeviance(Deviance):
    """The REML deviance. Units that were measured at the same times share one *pattern*."""

    def __init__(self, occasions: Occasions, rows: Matrix) -> None:
        units, times, count = occasions.units.codes, occasions.times.codes, occasions.times.count
        _require_few_times(occasions, len(rows))
        self.nobs, shape = len(units), (occasions.units.count, count)
        self._patterns, kinds = _patterns(units, times, shape)
        self._units = np.bincount(kinds)
        # For each pair of times, this counts the units that were measured at both.
        together = (self._patterns.T * self._units) @ self._patterns
        _require_overlap(occasions, together)

        # Only each pattern's cross products matter, so the R factor of a QR stands for its units.
        table = np.zeros((*shape, len(rows)))
        table[units, times] = rows.T
        by_pattern = np.split(table[kinds.argsort(kind="stable")], self._units.cumsum()[:-1])
        factors = [np.linalg.qr(each.reshape(len(each), -1)).R for each in by_pattern]
        self._table = np.vstack(factors).reshape(-1, count, len(rows))
        self._kinds = np.repeat(np.arange(len(factors)), list(map(len, factors)))

        self._rows, self._columns = (each[1:] for each in np.tril_indices(count))
        self.counts = together[self._rows, self._columns].astype(float)
        # The search starts with no correlation, and the spread of each time's residuals.
        spreads = np.sqrt(np.square(table[..., -1]).sum(axis=0) / together.diagonal())
        spreads = np.maximum(spreads, 1e-6 * spreads.max())
        self.start = np.diag(spreads / spreads[0])[self._rows, self._columns]

    def root(self, parameters: Vector) -> Matrix:
        root = np.eye(self._patterns.shape[1])
        root[self._rows, self._columns] = parameters
        return root

    def sizes(self, parameters: Vector) -> Vector:
        return np.asarray(np.abs(self.root(parameters).diagonal())[self._rows] / 2)

    def at(self, parameters: Vector) -> Point:
        """With the scores U = V⁻¹A of each unit, the gradient in L is 2 Σ (V⁻¹ − U D Uᵀ) L.

        D is the derivative of the deviance with respect to AᵀV⁻¹A.
        """
        root, width = self.root(parameters), self._table.shape[2]
        covariances = _of_patterns(root @ root.T, self._patterns)
        logs = 2 * np.log(np.linalg.cholesky(covariances).diagonal(0, 1, 2)).sum(axis=1)
        inverses = np.linalg.inv(covariances) * self._patterns[:, None]
        scores = inverses[self._kinds] @ self._table
        products = self._table.reshape(-1, width).T @ scores.reshape(-1, width)
        criterion = Criterion.of(products, self._units @ logs, self.nobs, is_restricted=True)
        slope = np.tensordot(self._units, inverses, 1)
        slope -= np.tensordot(scores @ criterion.slope, scores, ((0, 2), (0, 2)))
        return Point(criterion, 2 * (slope @ root)[self._rows, self._columns], np.empty(0))


def _patterns(units: Any, times: Any, shape: tuple[int, ...]) -> tuple[Mask, Any]:
    """Return the distinct sets of times at which units were measured, and the set of each unit."""
    # A unit's times are the binary digits of one number.
    found = Ids.of_numbers(np.bincount(units, 2.0**times, shape[0]))
    return (found.labels.astype(int)[:, None] >> np.arange(shape[1])) % 2 == 1, found.codes


def _of_patterns(covariance: Matrix, patterns: Mask) -> Matrix:
    """Return the covariance of each pattern, padded by the identity at the times that it lacks."""
    return np.where(patterns[:, None] & patterns[..., None], covariance, np.eye(len(covariance)))


def _require_few_times(occasions: Occasions, width: int) -> None:
    count, most = occasions.times.count, limits.UNSTRUCTURED_TIMES
    if not 1 < count <= most or occasions.units.count * count * width > limits.REPEATED_CELLS:
        raise LeastwiseError(
            f"Unstructured errors need from 2 to {most} distinct times that the units share, and "
            f"at most {limits.REPEATED_CELLS:,} units × times × columns. There are {count:,} "
            'times. Give the planned visit as time=, or use correlation="ar1" or lw.lmer.'
        )


def _require_overlap(occasions: Occasions, together: Indices) -> None:
    """Refuse a pair of times that too few units have in common to give their correlation."""
    if together.min() < 2:
        first, second = np.unravel_index(together.argmin(), together.shape)
        names, recipe = occasions.time_names(), occasions.design.recipe
        raise LeastwiseError(
            f"Fewer than two levels of {recipe.unit} were measured at both {names[first]} and "
            f'{names[second]}, so that correlation is unknown. Use correlation="ar1" or lw.lmer.'
        )
