"""Tests of linear equations among the coefficients."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.arrays import Vector
from leastwise.covariance.covariance import Covariance
from leastwise.design.design import Design
from leastwise.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.display.table import Table
from leastwise.errors import LeastwiseError, listing, suggestion
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Chain, Expression, Group, Literal, Name, Unary
from leastwise.linalg.basics import column_norms


class Hypothesis(Table):
    """An F test, printed as `car::linearHypothesis` prints it.

    Attributes:
        statistic: The F statistic.
        p_value: Its p-value.
        df: The number of independent equations.
    """

    def __init__(self, covariance: Covariance, given: Sequence[str | Sequence[str]]) -> None:
        fit = covariance.fit
        groups = (each if isinstance(each, list | tuple) else [each] for each in given)
        equations: list[Any] = [equation for group in groups for equation in group]
        basis, departures = _orthonormal_departures(covariance, equations)
        test = covariance.joint_test(basis, departures)
        self.df, self.statistic, self.p_value = test.df, test.statistic, test.p_value
        sum_sq = float(departures @ departures)
        columns = {
            "df_residual": [test.df_residual + self.df, test.df_residual],
            "rss": [fit.rss + sum_sq, fit.rss],
            "df": [np.nan, self.df],
            "sum_sq": [np.nan, sum_sq],
            "statistic": [np.nan, self.statistic],
            "p_value": [np.nan, self.p_value],
        }
        if covariance.description:  # sums of squares say nothing of a robust test
            del columns["rss"], columns["sum_sq"]
        models = ["Model 1: restricted model", f"Model 2: {fit.design.formula}"]
        super().__init__(
            ["1", "2"],
            {name: np.array(values, float) for name, values in columns.items()},
            headings=TEST_HEADINGS | {"statistic": "F"},
            layout=anova_layout,
            title=["Linear hypothesis test:", *equations, "", *models, ""],
            notes=covariance.notes + covariance.why_no_error(basis),
        )


def _orthonormal_departures(
    covariance: Covariance, equations: Sequence[str]
) -> tuple[Vector, Vector]:
    """The equations restated as orthonormal rows, and how far the fit is from each."""
    fit = covariance.fit
    if not equations or not all(isinstance(equation, str) for equation in equations):
        raise LeastwiseError(
            'Give one or more equations over coefficient names, such as "TV = Radio".'
        )
    sides = np.array([_Equation(equation, fit.design).multipliers() for equation in equations])
    combinations = fit.combine(sides[:, :-1])
    for equation, value, row in zip(equations, combinations.values, sides, strict=True):
        if not row[:-1].any():
            raise LeastwiseError(f"'{equation}' says nothing about any coefficient.")
        if np.isnan(value):
            raise LeastwiseError(
                f"'{equation}' cannot be tested, because some of its coefficients are aliased."
            )
    lengths = column_norms(combinations.coordinates.T)
    gaps = (combinations.values + sides[:, -1]) / lengths
    scaled = sides[:, :-1] / np.abs(sides[:, :-1]).max(axis=1, keepdims=True)
    basis, r = np.linalg.qr((combinations.coordinates / lengths[:, None]).T)
    is_repeated = len(r) < len(gaps) or np.linalg.matrix_rank(scaled) < len(gaps)
    if is_repeated or np.abs(r.diagonal()).min() < 1e-13:
        raise LeastwiseError("The equations repeat or contradict one another. Leave one out.")
    return basis.T, np.linalg.solve(r.T, gaps)


class _Equation:
    """`left - right` as multipliers of the constant and the terms' columns, then a number."""

    def __init__(self, text: str, design: Design) -> None:
        self.text, self.design = text, design
        self.columns = {name: j for j, name in enumerate(design.names, design.in_model.start)}

    def multipliers(self) -> Vector:
        left, *right = re.split("==?", self._with_names_replaced())
        if len(right) > 1:
            raise LeastwiseError(
                f"'{self.text}' has more than one =. Give each equation separately."
            )
        try:
            sides = [parse_expression(side) for side in (left, *(right or ["0"]))]
        except LeastwiseError:
            raise self._not_understood() from None
        with np.errstate(all="ignore"):
            result = self._linear(sides[0]) - self._linear(sides[1])
        if not np.isfinite(result).all():
            raise self._not_understood()
        return result

    def _with_names_replaced(self) -> str:
        """Coefficient names hold spaces and operators, so they are found before parsing."""
        spellings = self.columns | {f"`{n}`": j for n, j in self.columns.items()}
        squeezed = {name.replace(" ", ""): j for name, j in spellings.items()} | spellings
        options = sorted((name for name in squeezed if name in self.text), key=len, reverse=True)
        pattern = rf"(?<![\w.])({'|'.join(map(re.escape, options)) or '(?!)'})(?![\w.])"
        replaced = re.sub(pattern, lambda match: f" _{squeezed[match[1]]}_ ", self.text)
        return re.sub(r"(?<=[\d.])\s+(?=_\d+_)", "*", replaced)  # car writes 2 x for 2*x

    def _linear(self, node: Expression) -> Vector:
        result: Vector = np.zeros(self.design.width + 2)
        match node:
            case Group():
                return self._linear(node.inner)
            case Literal(value=float(number)):
                result[-1] = number
            case Name(name=name) if re.fullmatch(r"_\d+_", name) and name not in self.text:
                result[int(name.strip("_"))] = 1
            case Name(name=name):
                raise LeastwiseError(
                    f"The model has no coefficient '{name}'. {suggestion(name, self.columns)}"
                )
            case Unary(operator="+" | "-"):
                return self._linear(node.operand) * (-1 if node.operator == "-" else 1)
            case Chain():
                result = self._linear(node.children[0])
                for symbol, operand in zip(node.operators, node.children[1:], strict=True):
                    result = self._combined(result, symbol, self._linear(operand))
            case _:
                raise self._not_understood()
        return result

    def _combined(self, left: Vector, symbol: str, right: Vector) -> Vector:
        if symbol in ("+", "-"):
            return left + right if symbol == "+" else left - right
        if symbol in ("*", "/") and not right[:-1].any():
            return np.asarray(left * right[-1] if symbol == "*" else left / right[-1])
        if symbol == "*" and not left[:-1].any():
            return np.asarray(left[-1] * right)
        raise self._not_understood()

    def _not_understood(self) -> LeastwiseError:
        return LeastwiseError(
            f"'{self.text}' is not a linear equation in the coefficients, such as 2*a - b = 1. "
            f"The coefficients are {listing(self.columns, most=12)}."
        )
