"""Undoing the transformation of a response, to give predictions in the data's own units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.evaluate import evaluate
from leastwise.design.functions import traits
from leastwise.design.recipe import Recipe
from leastwise.formula.syntax import Call, Chain, Expression, Group, Name, Unary
from leastwise.support.arrays import Matrix

_Step = Callable[[Any], Any]


@dataclass(frozen=True)
class Inverse:
    """The function from a transformed response, such as `log(y + 1)`, back to its `column`."""

    column: str
    steps: list[_Step]  # the inverse of each operation, from the outermost inward
    may_lose_sign: bool  # whether the response has ^ or /, whose inverse may assume a positive sign

    def __call__(self, values: Matrix) -> Matrix:
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = step(values)
        return values


def inverse_of(recipe: Recipe) -> Inverse | None:
    """Return the response's inverse, or None unless it is a monotone function of one column."""
    node = recipe.formula.response
    steps = []
    while node is not None and not isinstance(node, Name):
        peeled = _peel(node, recipe)
        if peeled is None:
            return None
        node, step = peeled
        steps.append(step)
    if not (node and recipe.formula.response):
        return None
    chains = (x for x in recipe.formula.response.walk() if isinstance(x, Chain))
    return Inverse(node.name, steps, any({"^", "/"}.intersection(x.operators) for x in chains))


def log_base(expression: Expression | None) -> float | None:
    """Return the base if the expression is a logarithm to a constant base, and otherwise None."""
    if not (expression and traits(expression).log_base) or len(expression.children) == 1:
        return traits(expression).log_base
    base = expression.children[1]
    return None if base.names() else _number(base)


def _number(constant: Expression) -> float:
    return evaluate([constant], Chunk({}, 0), {})[0].number()


def _peel(node: Expression, recipe: Recipe) -> tuple[Expression, _Step] | None:
    """Return the operand of the outermost operation and that operation's inverse, or else None."""
    match node:
        case Group() | Unary(operator="+"):
            return node.children[0], np.positive
        case Unary(operator="-"):
            return node.operand, np.negative
        case Call(children=(inner,)) if inverse := traits(node).inverse:
            return inner, inverse
        case Call() if base := log_base(node):
            return node.children[0], lambda z: base**z
        case Chain():
            *first, right = node.children
            left = Chain(first, node.operators[:-1]) if len(first) > 1 else first[0]
            is_column = [bool(recipe.columns_of([side])) for side in (left, right)]
            if sum(is_column) == 1:
                inner, constant = (left, right) if is_column[0] else (right, left)
                step = _undo(node.operators[-1], _number(constant), is_column[0])
                return (inner, step) if step else None
    return None


def _undo(symbol: str, c: float, column_first: bool) -> _Step | None:
    """Return the function that solves `z = y symbol c` for y, or None if there is none here.

    `c` is a constant. Unless `column_first`, the equation is `z = c symbol y`.
    """

    def root(z: Matrix) -> Matrix:
        if c > 0 and c % 2 == 1:  # an odd power keeps the sign
            return np.asarray(np.sign(z) * np.abs(z) ** (1 / c))
        return np.asarray(np.maximum(z, 0) ** (1 / c))

    steps: dict[str, _Step] = {"+": lambda z: z - c, "*": lambda z: z / c}
    if column_first:
        steps |= {"-": lambda z: z + c, "/": lambda z: z * c, "^": root}
    else:  # c / y nears zero as y grows, so a z at or past zero gives infinity
        steps |= {"-": lambda z: c - z, "/": lambda z: abs(c) / np.maximum(z * np.sign(c), 0)}
    return steps.get(symbol)
