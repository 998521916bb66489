"""Cross-validation that repeats, without each fold, all that was done to make the model."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.diagnostics.cross_validation import CrossValidation, leave_one_out, sums_of_errors
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.folds import FoldAssignment, FoldPlan, Folds, require_no_peeking
from leastwise.formula.formula import Term
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.selection.history import History
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.errors import LeastwiseError, warn

_FEW = 100  # so many rows or groups are by default left out one at a time


def cross_validate(
    data: FittedData[LeastSquares], history: History, plan: FoldPlan
) -> CrossValidation:
    source, search = data.problem.source, history.search
    require_no_peeking((search.scope.fit if search else data.fit).design)
    if history.chosen_by and not search:
        raise LeastwiseError(
            f"These terms come from {history.chosen_by} on the same rows, so their error would be "
            "too small. A search cannot be repeated in each fold after update() or another search. "
            "Cross-validate the model that one search returns, or score() new rows."
        )
    if not search and plan.is_random and plan.folds in (None, data.fit.nobs):
        sums = data.reduce(leave_one_out, operator.add, is_dense=not data.fit.large_factor)
        return _result(sums, data.fit, data.fit.nobs, "Leave-one-out cross-validation")
    widest = search.scope.fit if search else data.fit

    def refit(training: Triangle, _: Folds) -> Fit:
        solution = solve(training, widest.design.formula.intercept)
        fit = LeastSquares(widest.design, widest.observations, training, solution)
        return search.repeated(fit) if search else fit

    deal = plan.deal(FittedData(widest, source), _FEW)
    if search:
        return validated(deal, refit, history.chosen_by, search.scope.terms)
    return validated(deal, refit)


def validated(
    deal: FoldAssignment,
    refit: Callable[[Triangle, Folds], Fit],
    repeated: str | None = None,
    candidates: Sequence[Term] = (),
) -> CrossValidation:
    """`refit` is given the training rows, both whole and as folds."""
    fits = [refit(training, inner) for training, _, inner in deal.folds().splits()]
    lead = deal.lead

    def errors(parts: Iterator[Chunk]) -> Vector:
        sums = np.zeros(4)
        for fit, part in zip(fits, list(parts)[lead:], strict=True):
            if part.size:
                matrix = fit.design.encode(part)
                missed = fit.linear_predictor(matrix)[1]
                if len(fit.aliased):
                    missed[np.isnan(fit.predict(matrix, False).values)] = np.nan
                sums += sums_of_errors(matrix.weighted(missed), matrix.weights)
        return sums

    result = _result(deal.reduce(errors, operator.add), deal.data.fit, len(fits), deal.description)
    used = [terms_used(fit) for fit in fits]
    shares = np.array([np.mean([term in terms for terms in used]) for term in candidates])
    chosen = NamedValues([term.label for term in candidates], shares) if candidates else None
    return replace(result, repeated=repeated, chosen=chosen)


def terms_used(fit: Fit) -> list[Term]:
    """Those with a coefficient other than 0."""
    coefficients, first = fit.coefficients, fit.design.in_model.start
    return [x.term for x in fit.design.terms if coefficients[np.subtract(x.columns, first)].any()]


def _result(sums: Vector, fit: Fit, folds: int, method: str) -> CrossValidation:
    press, weight, predicted, unpredicted = sums.tolist()
    if not predicted:
        raise LeastwiseError(
            "No row can be predicted from the other folds. They have too few rows for the "
            f"{len(fit.kept):,} coefficients, or a factor in the model has its own levels in each."
        )
    result = CrossValidation(press, int(predicted), folds, weight, method, int(unpredicted))
    for note in result.notes:
        warn(note)
    return result
