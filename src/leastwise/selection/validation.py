"""Cross-validation that repeats, without each fold, all that was done to make the model."""

import operator
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.learn import learn_design, statistics_to_keep
from leastwise.design.recipe import complete_rows
from leastwise.diagnostics.cross_validation import CrossValidation, leave_one_out, sums_of_errors
from leastwise.effects.new_rows import with_seen_levels
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import contrasts_for
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import FoldAssignment, FoldPlan, Folds, require_no_peeking
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Term
from leastwise.selection.history import History
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.errors import LeastwiseError, LeastwiseWarning, warn

_FEW = 100  # up to this many rows or groups, each is by default a fold of its own


def cross_validate(data: FittedData[Fit], history: History, plan: FoldPlan) -> CrossValidation:
    """The model's error of prediction over the folds that `plan` asks for.

    If `history` holds the search that chose the terms, that search is repeated without each fold.
    Otherwise least squares leaves out one row at a time by default, which needs no refitting.
    """
    fit, search = data.fit, history.search
    fit.require(Has.INDEPENDENT_ROWS, "cross_validate()")
    source = data.problem.source
    require_no_peeking((search.scope.fit if search else data.fit).design)
    if history.chosen_by and not search:
        raise LeastwiseError(
            f"These terms come from {history.chosen_by} on the same rows, so their error would be "
            "too small. A search cannot be repeated in each fold after update() or another search. "
            "Cross-validate the model that one search returns, or score() new rows."
        )
    if search:
        assignment = plan.deal(FittedData(search.scope.fit, source), _FEW)
        widest = [LeastSquares(training) for training, _ in _training_sets(assignment)]
        rows = assignment.training_rows() if search.needs_rows else [None] * len(widest)
        fits = list(map(search.repeated, widest, rows))
        return score_folds(assignment, fits, history.chosen_by, search.scope.terms)
    has_closed_form = fit.has(Has.SUMS_OF_SQUARES) and fit.effects.has_exact_leverage
    if has_closed_form and plan.is_random and plan.folds in (None, fit.nobs):
        sums = data.reduce(leave_one_out, operator.add, is_dense=not fit.large_factor)
        return _result(sums, fit, fit.nobs, "Leave-one-out cross-validation")
    assignment = plan.deal(data, _FEW)
    return score_folds(assignment, fits_without_each_fold(assignment))


def fits_without_each_fold(assignment: FoldAssignment) -> list[Fit]:
    """For each fold, the model fitted to that fold's training rows.

    The fits come from the folds' triangles if the estimator allows that. They come from the rows
    otherwise, and also if a statistic such as a spline's knots must be learned again.
    """
    fit = assignment.data.fit
    estimator, design = fit.estimator, fit.design
    frozen = statistics_to_keep(design)
    must_relearn = len(frozen) < len(design.recipe.learned)
    if estimator.fits_triangles(design.formula) and not must_relearn:
        return [estimator.fit_triangle(*each) for each in _training_sets(assignment)]
    recipe = replace(design.recipe, learned=frozen)
    contrasts = contrasts_for(design, design.formula)
    fits = []
    for number, rows in enumerate(assignment.training_rows(), 1):
        try:
            with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
                own = learn_design(recipe, rows, contrasts) if must_relearn else design
                fits.append(estimator.fit(Problem(own, rows)))
        except LeastwiseError as error:
            raise LeastwiseError(
                f"The model cannot be fitted without fold {number}. {error}"
            ) from error
    return fits


def _training_sets(assignment: FoldAssignment) -> Iterator[tuple[Linearization, Folds]]:
    """For each fold, least squares on its training rows, and those rows as folds of their own.

    An estimator that chooses a penalty needs the inner folds.
    """
    whole = assignment.data.fit.linearization
    for training, _, inner in assignment.folds().splits():
        yield whole.of_triangle(training), inner


def score_folds(
    assignment: FoldAssignment,
    fits: Sequence[Fit],
    repeated: str | None = None,
    candidates: Sequence[Term] = (),
) -> CrossValidation:
    """The result of predicting each fold by its own fit among `fits`, in one pass.

    `repeated` names any choice that each fit made again, among the terms that are `candidates`.
    """
    lead = assignment.lead  # in time order, this many first parts serve only for training

    def errors(parts: Iterator[Chunk]) -> Vector:
        pairs = zip(fits, list(parts)[lead:], strict=True)
        return sum((_errors_of(fit, part) for fit, part in pairs if part.size), np.zeros(5))

    sums = assignment.reduce(errors, operator.add)
    result = _result(sums, fits[0], len(fits), assignment.description)
    used = [terms_used(fit) for fit in fits]
    shares = np.array([np.mean([term in terms for terms in used]) for term in candidates])
    chosen = NamedValues([term.label for term in candidates], shares) if candidates else None
    return replace(result, repeated=repeated, chosen=chosen)


def _errors_of(fit: Fit, held_out: Chunk) -> Vector:
    """The `sums_of_errors` of a fit's predictions for some held-out rows.

    A row with a level that the fit never saw counts as not predicted.
    """
    design = fit.design
    frame = complete_rows(
        design.recipe.variables, design.in_fitted_units(held_out), design.recipe.learned
    )
    matrix = design.with_response(with_seen_levels(design, frame))
    assert matrix.response is not None
    y, means = matrix.response, fit.link.mean(fit.predict(matrix, False).values)
    deviances = fit.family.deviances(y, fit.family.inside(means)) if fit.family else None
    sums = sums_of_errors(matrix.weighted(y - means), matrix.weights, deviances)
    sums[-1] += held_out.size - matrix.size
    return sums


def terms_used(fit: Fit) -> list[Term]:
    """The terms that have a coefficient other than 0, as those that a lasso keeps do."""
    coefficients, first = fit.coefficients, fit.design.in_model.start
    return [x.term for x in fit.design.terms if coefficients[np.subtract(x.columns, first)].any()]


def _result(sums: Vector, fit: Fit, folds: int, method: str) -> CrossValidation:
    """The result from the total `sums_of_errors`. It warns if some rows were not predicted."""
    press, deviance, weight, predicted, unpredicted = sums.tolist()
    if not predicted:
        raise LeastwiseError(
            "No row can be predicted from the other folds. They have too few rows for the "
            f"{len(fit.kept):,} coefficients, or a factor in the model has its own levels in each."
        )
    result = CrossValidation(press, int(predicted), folds, weight, method, int(unpredicted))
    if fit.family:
        result = replace(result, deviance=deviance / weight)
    for note in result.notes:
        warn(note)
    return result
