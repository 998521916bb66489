"""Other formulas that a statistician would try, and a cost by which to compare them.

The cost is the change in BIC / 2n plus a penalty for being harder to read. Its unit is the log of
the residual standard error, so a penalty of 0.01 demands a fit that is about 1% closer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.curvature import Curve
from leastwise.diagnostics.boxcox import powered
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Formula
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name, call
from leastwise.support.arrays import Vector

# A formula that is harder to read must fit better, by these penalties.
_POWER_PENALTIES = {1: 0.0, 0: 0.01, 0.5: 0.04, -1: 0.06}  # by power of the response; 0 is the log
_LOG_PENALTY = 0.008  # for each predictor that is logged
_RECIPROCAL_PENALTY = 0.025  # for the reciprocal of a predictor
_COLUMN_PENALTY = 0.01  # for each added coefficient, on top of BIC's own penalty
_SPLINE_PENALTY = 0.05
# With the response logged, it costs extra to leave a positive predictor unlogged, or to add terms.
_MIXED_SCALES_PENALTY = 0.015
_NEW_TERMS_PENALTY = 0.04

_MOST_CODES = 7  # a column with more distinct values is not taken for a set of codes
_FEW_PREDICTORS = 3  # with no more positive predictors than this, the log of each is tried alone
_WIDE_RANK = 100  # with more coefficients than this, each fit is slow and fewer are tried
# A candidate's mean absolute error may be this multiple of the model's, which chance alone allows.
_MOST_ERROR_RATIO = 1.05
# That error is mostly the largest rows' if the spread grows with the response. So a candidate whose
# cost shows a far better fit, with errors about 40% smaller, is allowed more.
_FAR_BETTER_COST = -0.5
_MOST_ERROR_RATIO_IF_FAR_BETTER = 1.25
_MOST_ZEROS = 0.1  # no root can spread out a pile of zeros that holds a larger share of the rows
# For each power of the response, what becomes of the coefficients.
MEANINGS: dict[float, str] = {
    1: "",
    0: "effects become ratios, not differences",
    0.5: "effects become differences in square roots, not in means",
    -1: "effects become differences in reciprocals, with signs reversed",
}
# For each power of the response, the function that takes fitted values back to the data's units.
_BACK_TRANSFORMS: dict[float, Callable[[Vector], Vector]] = {
    1: np.positive,
    0: np.exp,
    0.5: lambda z: z * np.abs(z),
    -1: np.reciprocal,
}


@dataclass(frozen=True)
class Candidate:
    """A formula to try in place of the model's.

    In the methods, `before` is the fit of the model and `after` is the fit of the candidate to the
    same rows.
    """

    formula: Formula
    penalty: float = 0.0  # for being harder to read
    power: float = 1  # the power to which the response is raised, where 0 means the log
    adds_terms: bool = False

    def with_power(self, power: float, penalty: float = 0.0) -> "Candidate":
        """This candidate with its response raised to `power`, and any extra `penalty` added."""
        assert self.formula.response
        formula = replace(self.formula, response=powered(self.formula.response, power))
        penalty += self.penalty + _POWER_PENALTIES[power]
        return Candidate(formula, penalty, power, self.adds_terms)

    def cost(self, before: FittedChunk, after: FittedChunk) -> float:
        """The change in BIC / 2n plus the penalties. A negative cost is an improvement.

        The Jacobian of the transformation makes likelihoods comparable between powers of the
        response, as in Box and Cox (1964).
        """
        n = before.fit.nobs
        added = after.fit.rank - before.fit.rank
        misfit = np.log(max(after.fit.residual_squares / before.fit.residual_squares, 1e-20)) / 2
        if self.power != 1:
            y = before.matrix.target
            y = np.maximum(y, y[y > 0].min() / 4)  # at 0 itself a root is infinitely steep
            misfit -= np.log(abs(self.power) or 1) + (self.power - 1) * np.log(y).mean()
        return float(misfit + added * (np.log(n) / (2 * n) + _COLUMN_PENALTY) + self.penalty)

    def is_sensible(self, before: FittedChunk, after: FittedChunk) -> bool:
        """Whether the candidate keeps every row, aliases no new column, and predicts acceptably.

        Its predictions must be about as accurate as the model's, and must not be negative for a
        response that never is.
        """
        if after.fit.nobs != before.fit.nobs or len(after.fit.aliased) > len(before.fit.aliased):
            return False
        least_response = before.matrix.target.min()
        negatives = (_BACK_TRANSFORMS[self.power](after.values) < 0).sum()
        # A fit to a response that reaches 0 can hardly help straying below it, so there the
        # candidate may have as many negative fitted values as the model has.
        allowed_negatives = 0 if least_response else (before.values < 0).sum()
        if least_response >= 0 and negatives > allowed_negatives:
            return False
        is_far_better = self.cost(before, after) < _FAR_BETTER_COST
        allowed_ratio = _MOST_ERROR_RATIO_IF_FAR_BETTER if is_far_better else _MOST_ERROR_RATIO
        return self.error_ratio(before, after) <= allowed_ratio

    def error_ratio(self, before: FittedChunk, after: FittedChunk) -> float:
        """The candidate's mean absolute error in the data's units, divided by the model's."""
        misses = before.values + before.residuals - _BACK_TRANSFORMS[self.power](after.values)
        total = np.abs(before.matrix.weighted(misses)).sum()
        return float(total / np.abs(before.weighted_residuals).sum())


def candidates(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    """Yield the formulas to try: new right-hand sides first, then transformed responses.

    `curves` are the powers and interactions that the residuals showed, the clearest first. Only a
    plain, non-negative response with no offset is transformed.
    """
    formula = fitted.fit.design.formula
    right_sides = new_right_sides(fitted, curves)
    yield from right_sides
    y = fitted.matrix.target
    if not isinstance(formula.response, Name) or formula.offsets or y.min() < 0 or _is_code(y):
        return
    if (y == 0).mean() <= _MOST_ZEROS:
        yield Candidate(formula).with_power(0.5)
    if y.min() > 0:
        yield Candidate(formula).with_power(-1)
        yield Candidate(formula).with_power(0)
        for each in right_sides:
            if each.adds_terms:
                yield each.with_power(0, _NEW_TERMS_PENALTY)
            elif any(_is_amount(v, fitted) for v in each.formula.predictors):
                yield each.with_power(0, _MIXED_SCALES_PENALTY)
            else:
                yield each.with_power(0)


def new_right_sides(fitted: FittedChunk, curves: Sequence[Curve]) -> list[Candidate]:
    """The formulas to try that keep the response as it is."""
    proposed = [*_with_rescaled_predictors(fitted, curves), *_with_added_terms(fitted, curves)]
    distinct = list({str(candidate.formula): candidate for candidate in proposed}.values())
    if fitted.fit.rank > _WIDE_RANK:
        return distinct[:1] + [x for x in distinct[1:] if x.adds_terms][:1]
    return distinct


def _with_rescaled_predictors(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    """Yield formulas with logs of positive predictors, or with the reciprocal of a curved one.

    The logs are of the most clearly curved predictor, of all the curved ones, of all the positive
    ones, and of each alone if there are few.
    """
    formula = fitted.fit.design.formula
    amounts = [v for v in formula.predictors if _is_amount(v, fitted)]
    curved = list(dict.fromkeys(v for curve in curves for v in curve.variables if v in amounts))
    singly = [[v] for v in amounts] if len(amounts) <= _FEW_PREDICTORS else []
    for chosen in filter(None, [curved[:1], curved, amounts, *singly]):
        logged = formula.with_variables({v: call("log", v) for v in chosen})
        yield Candidate(logged, _LOG_PENALTY * len(chosen))
    for v in curved[:1]:
        yield Candidate(formula.with_variables({v: powered(v, -1)}), _RECIPROCAL_PENALTY)


def _with_added_terms(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    """Yield formulas that add the terms of the clearest curve, of the clearest two, and so on.

    A curved predictor that looks like a set of codes becomes a factor instead of gaining powers.
    """
    formula = extended = fitted.fit.design.formula
    for number, curve in enumerate(curves):
        if not curve.formula or curve.variables in [x.variables for x in curves[:number]]:
            continue
        v = curve.variables[0]
        values = _plain_column(v, fitted) if curve.family == "power" else None
        if values is not None and _is_code(values):
            extended = extended.with_variables({v: call("factor", v)})
        elif extended is formula:
            extended = curve.formula
        elif set(formula.terms) <= set(curve.formula.terms) & set(extended.terms):
            extended = formula.with_terms(dict.fromkeys(extended.terms + curve.formula.terms))
        yield Candidate(extended, adds_terms=True)
        # Past a cube, a spline is the better curve.
        powers = sum(len(x.directions) for x in curves if x.variables == curve.variables)
        if not number and powers > 2 and values is not None and len(np.unique(values)) > 10:
            spline = formula.with_variables({v: parse_expression(f"ns({v}, df = 5)")})
            yield Candidate(spline, _SPLINE_PENALTY, adds_terms=True)


def _plain_column(variable: Expression, fitted: FittedChunk) -> Vector | None:
    """The values of a numeric column that no other variable of the formula uses, or else None."""
    if not isinstance(variable, Name):
        return None
    values = fitted.chunk.columns.get(variable.name)
    others = (other for other in fitted.fit.design.formula.predictors if other != variable)
    is_alone = not any(variable.name in other.names() for other in others)
    return values if is_alone and isinstance(values, np.ndarray) else None


def _is_amount(variable: Expression, fitted: FittedChunk) -> bool:
    """Whether a variable is a positive column whose range is wide enough for a log to matter."""
    values = _plain_column(variable, fitted)
    if values is None or _is_code(values) or len(np.unique(values)) < 3:
        return False
    return bool(0 < 1.2 * values.min() <= values.max())


def _is_code(values: Vector) -> bool:
    """Whether the values are a few close whole numbers, which suggests labels or ranks."""
    is_small = np.ptp(values) < 10 and not (values % 1).any()
    return bool(is_small and len(np.unique(values)) <= _MOST_CODES)
