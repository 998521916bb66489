"""Functions of the coefficients, written over their names: `2 TV - Radio`, or `a / b`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit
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
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in "exp expm1 log log2 log10 sqrt".split()},
    "abs": lambda x: x * np.sign(np.real(x)),
    "plogis": lambda x: 1 / (1 + np.exp(-x)),
}
_NUMBER = r"(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


class Quantity:
    """An expression or, for an equation, its left side less its right."""

    def __init__(self, text: str, design: Design) -> None:
        self.text = text
        self._columns = {name: j for j, name in enumerate(design.names, design.in_model.start)}
        self._terms, self._used = design.terms, dict[str, int]()
        left, *right = re.split("==?", self._with_names_replaced())
        if len(right) > 1:
            raise LeastwiseError(f"'{text}' has more than one =. Give each equation separately.")
        try:
            sides = [parse_expression(side) for side in (left, *(right or ["0"]))]
        except LeastwiseError:
            raise self._not_understood() from None
        self._tree = Chain(sides, ["-"])
        self.is_linear = self._degree(self._tree) <= 1
        self.columns = list(self._used.values())  # of the triangle
        if not self.columns:
            raise LeastwiseError(f"'{text}' says nothing about any coefficient.")

    @np.errstate(all="ignore")
    def at(self, coefficients: Matrix) -> Vector:
        """From a row of values for each of `columns`."""
        return np.asarray(self._value(self._tree, dict(zip(self._used, coefficients, strict=True))))

    def linearized(self, fit: Fit) -> Combinations:
        """Its value, with the coordinates of its gradient: the delta method."""
        point = np.zeros(len(self.columns)) if self.is_linear else self.estimates(fit).values
        # An imaginary step gives the derivative with no cancellation (Squire and Trapp, 1998).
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
        return Combinations(value + found.values * self.is_linear, found.coordinates)

    def estimates(self, fit: Fit) -> Combinations:
        """Of the coefficients that it uses. An aliased one counts as 0."""
        whole = fit.estimated
        picks = np.equal.outer(self.columns, fit.kept)
        return Combinations(picks @ whole.values, picks @ whole.coordinates)

    def _with_names_replaced(self) -> str:
        """Coefficient names hold spaces and operators, so they are found before parsing."""
        spellings = self._columns | {f"`{name}`": j for name, j in self._columns.items()}
        squeezed = {name.replace(" ", ""): j for name, j in spellings.items()} | spellings
        options = sorted((name for name in squeezed if name in self.text), key=len, reverse=True)
        names = "|".join(map(re.escape, options)) or "(?!)"

        def replaced(match: re.Match[str]) -> str:
            self._used[name := f"_{squeezed[match[2]]}_"] = squeezed[match[2]]
            return f" {match[1]} * {name} " if match[1] else f" {name} "  # as in car, 2x is 2 * x

        return re.sub(rf"(?<![\w.])(?:({_NUMBER})\s*)??({names})(?![\w.])", replaced, self.text)

    def _degree(self, node: Expression) -> int:
        """0 for a constant, 1 if it is linear, and else 2. It also checks every node."""
        degrees = [self._degree(child) for child in node.children]
        match node:
            case Literal(value=float()):
                return 0
            case Name(name=name) if name in self._used and name not in self.text:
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
        if isinstance(node, Name | Literal):
            return coefficients[node.name] if isinstance(node, Name) else node.value
        result, *rest = (self._value(child, coefficients) for child in node.children)
        if isinstance(node, Chain):
            for symbol, operand in zip(node.operators, rest, strict=True):
                result = _OPERATORS[symbol](result, operand)
        if isinstance(node, Call):
            return _FUNCTIONS[node.function](result)
        return -result if isinstance(node, Unary) and node.operator == "-" else result

    def _unknown(self, name: str) -> LeastwiseError:
        own = [
            x
            for t in self._terms
            if len(t.term) == 1 and name in t.term.variables[0].names()
            for x in t.names()
        ]
        hint = f"Those made from it are {listing(own)}." if own else suggestion(name, self._columns)
        return LeastwiseError(f"The model has no coefficient '{name}'. {hint}")

    def _not_understood(self) -> LeastwiseError:
        return LeastwiseError(
            f"'{self.text}' is not arithmetic on the coefficients, such as 2*a - b = 1. "
            f"The coefficients are {listing(self._columns, most=12)}, and the functions "
            f"{listing(sorted(_FUNCTIONS))}."
        )


def flattened(given: Any, example: str) -> list[str]:
    """Arguments that are each a text or a list of them."""
    groups = (each if isinstance(each, list | tuple) else [each] for each in given)
    texts = [text for group in groups for text in group]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise LeastwiseError(f"Give one or more {example}.")
    return texts
