"""Functions of the coefficients, written over their names: `2 TV - Radio`, or `a / b`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit
from leastwise.formula.lags import Lagged
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Name, Unary
from leastwise.inference.summary_notes import alias_notes
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, listing, suggestion

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
# Each function must take complex numbers, since `linearized` differentiates by an imaginary step.
# `np.abs` would return the modulus, and so lose the derivative.
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in "exp expm1 log log2 log10 sqrt".split()},
    "abs": lambda x: x * np.sign(np.real(x)),
    "plogis": lambda x: 1 / (1 + np.exp(-x)),
}
# A number such as 2, .5 or 1e-3. The group is atomic, so that `2e3` is never read as 2 times `e3`.
_NUMBER = r"(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


class CoefficientFunction:
    """A function of the coefficients, parsed from an expression or an equation.

    An equation stands for its left side less its right side, which is 0 if the equation holds.

    Attributes:
        text: The expression as the user wrote it.
        is_linear: Whether it is linear in the coefficients.
        columns: The columns whose coefficients it uses. Column 0 is the constant.
    """

    def __init__(self, text: str, design: Design) -> None:
        self.text = text
        self._column_of = {name: j for j, name in enumerate(design.names, design.in_model.start)}
        self._terms = design.terms
        self._placeholders: dict[str, int] = {}  # `_with_names_replaced` fills this in
        left, *right = re.split("==?", self._with_names_replaced())
        if len(right) > 1:
            raise LeastwiseError(f"'{text}' has more than one =. Give each equation separately.")
        try:
            sides = [parse_expression(side) for side in (left, *(right or ["0"]))]
        except LeastwiseError:
            raise self._not_understood() from None
        self._tree = Chain(sides, ["-"])
        self.is_linear = self._degree(self._tree) <= 1
        self.columns = list(self._placeholders.values())
        if not self.columns:
            raise LeastwiseError(f"'{text}' says nothing about any coefficient.")

    @np.errstate(all="ignore")
    def at(self, coefficients: Matrix) -> Vector:
        """The function's value at each of several points.

        `coefficients` has a row for each of `self.columns`, and a column for each point.
        """
        by_placeholder = dict(zip(self._placeholders, coefficients, strict=True))
        return np.asarray(self._value(self._tree, by_placeholder))

    def linearized(self, fit: Fit) -> Combinations:
        """The function's value at the estimates, with the coordinates of its gradient.

        Those give its standard error by the delta method, which is exact if it is linear.
        """
        # A linear function is expanded about 0, where its value is its constant term.
        point = np.zeros(len(self.columns)) if self.is_linear else self.estimates(fit).values
        # f′(b) = Im f(b + ih) / h involves no cancellation (Squire and Trapp, 1998). So the step h
        # can be about 2⁻¹⁰⁰ of each coefficient, at which the error of truncation vanishes.
        steps = np.ldexp(1.0, np.frexp(point)[1] - 100)
        gradient = np.zeros((1, fit.design.width + 1))
        gradient[0, self.columns] = self.at(point[:, None] + 1j * np.diag(steps)).imag / steps
        value = self.at(point[:, None])
        if not (np.isfinite(value).all() and np.isfinite(gradient).all()):
            raise LeastwiseError(f"'{self.text}' is infinite or undefined at the estimates.")
        if not gradient.any():
            raise LeastwiseError(f"'{self.text}' says nothing about any coefficient.")
        found = fit.combine(gradient)
        if np.isnan(found.values[0]):
            raise LeastwiseError(
                f"'{self.text}' has no answer, because some of its coefficients are aliased. "
                + " ".join(alias_notes(fit, self.columns)[:2])
            )
        # Only a linear function, whose `value` is so far its constant term, adds gradient × b.
        return Combinations(value + found.values * self.is_linear, found.coordinates)

    def estimates(self, fit: Fit) -> Combinations:
        """The estimates of the coefficients that the function uses, with 0 for an aliased one."""
        whole = fit.estimated
        picks = np.equal.outer(self.columns, fit.kept)
        return Combinations(picks @ whole.values, picks @ whole.coordinates)

    def _with_names_replaced(self) -> str:
        """The text with each coefficient's name replaced by a placeholder, `_3_` for column 3.

        A name such as `I(x - 1)` holds spaces and operators, so it must be found before parsing. It
        may be written in backticks or without its spaces. The placeholders are recorded.
        """
        named = {name: [j] for name, j in self._column_of.items()}
        # The label of a distributed lag stands for the sum of its coefficients, the long-run
        # effect.
        lags = (x for x in self._terms if any(isinstance(v, Lagged) for v in x.term.variables))
        named |= {x.term.label: list(x.columns) for x in lags if not x.factors}
        exact = named | {f"`{name}`": j for name, j in named.items()}
        spellings = {name.replace(" ", ""): j for name, j in exact.items()} | exact
        # The longest names are tried first, so that `x:z` is not taken for `x`.
        present = sorted((name for name in spellings if name in self.text), key=len, reverse=True)
        names = "|".join(map(re.escape, present)) or "(?!)"  # the last pattern matches nothing

        def replaced(match: re.Match[str]) -> str:
            multiplier, name = match.groups()
            placeholders = {f"_{column}_": column for column in spellings[name]}
            self._placeholders |= placeholders
            placeholder = f"({' + '.join(placeholders)})"
            if multiplier:  # as in R's package car, 2x means 2 * x
                return f" {multiplier} * {placeholder} "
            return f" {placeholder} "

        return re.sub(rf"(?<![\w.])(?:({_NUMBER})\s*)??({names})(?![\w.])", replaced, self.text)

    def _degree(self, node: Expression) -> int:
        """0 if the node is constant, 1 if it is linear in the coefficients, and more otherwise.

        It raises for an unknown name or operation, so `_value` need not check for those.
        """
        degrees = [self._degree(child) for child in node.children]
        match node:
            case Literal(value=float()):
                return 0
            case Name(name=name) if name in self._placeholders and name not in self.text:
                return 1
            case Name(name=name):
                raise self._unknown(name)
            case Group() | Unary(operator="+" | "-") | Chain(operators=("+" | "-", *_)):
                return max(degrees)
            case Chain(operators=("*" | "/", *_)):
                signs = zip(("*", *node.operators), degrees, strict=True)
                return sum(degree * (2 if sign == "/" else 1) for sign, degree in signs)
            case Chain(operators=("^",)):
                return 2 * max(degrees)
            case Call(function=function, keywords=(None,)) if function in _FUNCTIONS:
                return 2 * max(degrees)
        raise self._not_understood()

    def _value(self, node: Expression, coefficients: Mapping[str, Any]) -> Any:
        """The value of a node, where `coefficients` maps each placeholder to its values."""
        if isinstance(node, Name):
            return coefficients[node.name]
        if isinstance(node, Literal):
            return node.value
        result, *rest = (self._value(child, coefficients) for child in node.children)
        if isinstance(node, Chain):
            for symbol, operand in zip(node.operators, rest, strict=True):
                result = _OPERATORS[symbol](result, operand)
        if isinstance(node, Call):
            return _FUNCTIONS[node.function](result)
        return -result if isinstance(node, Unary) and node.operator == "-" else result

    def _unknown(self, name: str) -> LeastwiseError:
        """The error for a name that is no coefficient. If it is a variable, its own are listed."""
        made_from_it = []
        for term in self._terms:
            if len(term.term) == 1 and name in term.term.variables[0].names():
                made_from_it += term.names()
        if made_from_it:
            hint = f"Those made from it are {listing(made_from_it)}."
        else:
            hint = suggestion(name, self._column_of)
        return LeastwiseError(f"The model has no coefficient '{name}'. {hint}")

    def _not_understood(self) -> LeastwiseError:
        return LeastwiseError(
            f"'{self.text}' is not arithmetic on the coefficients, such as 2*a - b = 1. "
            f"The coefficients are {listing(self._column_of, most=12)}, and the functions "
            f"{listing(sorted(_FUNCTIONS))}."
        )


def as_texts(given: Any, example: str) -> list[str]:
    """One flat list from arguments that are each a text or a list of texts.

    `example` completes the sentence "Give one or more ...", with which anything else is refused.
    """
    groups = (each if isinstance(each, list | tuple) else [each] for each in given)
    texts = [text for group in groups for text in group]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise LeastwiseError(f"Give one or more {example}.")
    return texts
