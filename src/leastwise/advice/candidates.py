"""Other formulas that a statistician would try, and one footing on which to compare them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice.curvature import Curve
from leastwise.diagnostics.boxcox import powered
from leastwise.fitting.fitted import FittedChunk
from leastwise.formula.formula import Formula
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name, call
from leastwise.support.arrays import Vector

# What is harder to read must fit better. Each is a share of the residual standard error.
_FOR_POWER = {1: 0.0, 0: 0.01, 0.5: 0.04, -1: 0.06}
_FOR_LOG, _FOR_RECIPROCAL, _FOR_COLUMN, _FOR_SPLINE = 0.008, 0.025, 0.01, 0.05
_FOR_SOME_LOGS, _FOR_NEW_TERMS = 0.015, 0.04  # on top of a log of the response
_MOST_CODES, _FEW_PREDICTORS, _WIDE = 7, 3, 100
_MOST_LOSS = 1.05  # chance alone moves it about this much
_UNDO: dict[float, Callable[[Vector], Vector]] = {
    1: np.positive,
    0: np.exp,
    0.5: lambda z: z * np.abs(z),
    -1: np.reciprocal,
}


@dataclass(frozen=True)
class Candidate:
    formula: Formula
    awkwardness: float = 0.0
    power: float = 1  # of the response
    adds_terms: bool = False

    def with_power(self, power: float, awkwardness: float = 0.0) -> "Candidate":
        assert self.formula.response
        formula = replace(self.formula, response=powered(self.formula.response, power))
        awkwardness += self.awkwardness + _FOR_POWER[power]
        return Candidate(formula, awkwardness, power, self.adds_terms)

    def cost(self, before: FittedChunk, after: FittedChunk) -> float:
        """The change in BIC / 2n, with the Jacobian, and the awkwardness. Below 0 is a gain."""
        n, added = before.fit.nobs, after.fit.rank - before.fit.rank
        misfit = np.log(max(after.fit.residual_squares / before.fit.residual_squares, 1e-20)) / 2
        if self.power != 1:
            y = before.matrix.target
            y = np.maximum(y, y[y > 0].min() / 4)  # at 0 itself a root is infinitely steep
            misfit -= np.log(abs(self.power) or 1) + (self.power - 1) * np.log(y).mean()
        return float(misfit + added * (np.log(n) / (2 * n) + _FOR_COLUMN) + self.awkwardness)

    def is_sensible(self, before: FittedChunk, after: FittedChunk) -> bool:
        """It has no new aliased column, and predicts no worse and nothing impossible."""
        if after.fit.nobs != before.fit.nobs or len(after.fit.aliased) > len(before.fit.aliased):
            return False
        # A fit to a response that reaches 0 can hardly help straying below it.
        least, negatives = before.matrix.target.min(), (_UNDO[self.power](after.values) < 0).sum()
        if least >= 0 and negatives > (0 if least else (before.values < 0).sum()):
            return False
        return self.loss(before, after) <= _MOST_LOSS

    def loss(self, before: FittedChunk, after: FittedChunk) -> float:
        """Its mean absolute error in the data's units, as a multiple of the model's."""
        misses = before.values + before.residuals - _UNDO[self.power](after.values)
        total = np.abs(before.matrix.weighted(misses)).sum()
        return float(total / np.abs(before.weighted_residuals).sum())


def candidates(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    formula = fitted.fit.design.formula
    others = {str(x.formula): x for x in (*_rescaled(fitted, curves), *_extended(fitted, curves))}
    right_sides = list(others.values())
    if fitted.fit.rank > _WIDE:  # each fit is slow
        right_sides = right_sides[:1] + [x for x in right_sides[1:] if x.adds_terms][:1]
    yield from right_sides
    y = fitted.matrix.target
    if not isinstance(formula.response, Name) or formula.offsets or y.min() < 0 or _is_code(y):
        return
    yield Candidate(formula).with_power(0.5)
    if y.min() > 0:
        yield Candidate(formula).with_power(-1)
        yield Candidate(formula).with_power(0)
        for each in right_sides:
            is_mixed = any(_is_amount(v, fitted) for v in each.formula.predictors)
            yield each.with_power(
                0, _FOR_NEW_TERMS if each.adds_terms else _FOR_SOME_LOGS * is_mixed
            )


def _rescaled(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    formula = fitted.fit.design.formula
    amounts = [v for v in formula.predictors if _is_amount(v, fitted)]
    curved = list(dict.fromkeys(v for curve in curves for v in curve.variables if v in amounts))
    singly = [[v] for v in amounts] if len(amounts) <= _FEW_PREDICTORS else []
    for chosen in filter(None, [curved[:1], curved, amounts, *singly]):
        logged = formula.with_variables({v: call("log", v) for v in chosen})
        yield Candidate(logged, _FOR_LOG * len(chosen))
    for v in curved[:1]:
        yield Candidate(formula.with_variables({v: powered(v, -1)}), _FOR_RECIPROCAL)


def _extended(fitted: FittedChunk, curves: Sequence[Curve]) -> Iterator[Candidate]:
    """With the terms of the clearest curve, of the first two, and so on."""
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
            yield Candidate(spline, _FOR_SPLINE, adds_terms=True)


def _plain_column(variable: Expression, fitted: FittedChunk) -> Vector | None:
    """Its numbers, if it appears in the formula only as itself."""
    if not isinstance(variable, Name):
        return None
    values = fitted.chunk.columns.get(variable.name)
    others = (other for other in fitted.fit.design.formula.predictors if other != variable)
    is_alone = not any(variable.name in other.names() for other in others)
    return values if is_alone and isinstance(values, np.ndarray) else None


def _is_amount(variable: Expression, fitted: FittedChunk) -> bool:
    """Positive, and of enough range for a log to differ from it."""
    values = _plain_column(variable, fitted)
    if values is None or _is_code(values) or len(np.unique(values)) < 3:
        return False
    return bool(0 < 1.2 * values.min() <= values.max())


def _is_code(values: Vector) -> bool:
    """A few small whole numbers are more likely labels or ranks than amounts."""
    is_small = np.ptp(values) < 10 and not (values % 1).any()
    return bool(is_small and len(np.unique(values)) <= _MOST_CODES)
