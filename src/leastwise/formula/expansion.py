"""The algebra of terms: what `+ - : * / ^ %in% .` make of the right side of a formula."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from leastwise.formula.syntax import Chain, Dot, Expression, Group, Literal, Name, Unary
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError

# A term is a set of variables, held as the bits of an integer. Dicts serve as ordered sets.
_Terms: TypeAlias = dict[int, None]

_TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})
_MOST_PRODUCTS = 3_000_000


class Expansion:
    """Expands one right side, keeping its variables in order of first appearance, as R does."""

    def __init__(
        self, right: Expression, dot: Sequence[str] | None, known: Sequence[Expression] = ()
    ) -> None:
        """`known` are the variables of an existing model, which stand whatever they hold."""
        self.variables: dict[Expression, int] = {}
        self.intercept = True
        self._dot, self._known = dot, known
        self._removing = False
        self._products = 0
        self._vain: list[int] = []
        expanded = sorted(self._expand(right), key=int.bit_count)
        in_order = list(self.variables)
        self.terms = [_members(term, in_order) for term in expanded]
        self.removed_in_vain = [_members(term, in_order) for term in self._vain]

    def _expand(self, node: Expression) -> _Terms:
        match node:
            case Group():
                return self._expand(node.inner)
            case Dot():
                return self._every_column()
            case Literal():
                return self._set_intercept(node)
            case Unary(operator="+"):
                return self._expand(node.operand)
            case Unary(operator="-"):
                return self._remove({}, node.operand)
            case Chain(operators=("^",)):
                return self._power(node)
            case Chain() if _TERM_OPERATORS.issuperset(node.operators):
                terms = self._expand(node.children[0])
                for symbol, operand in zip(node.operators, node.children[1:], strict=True):
                    terms = _within_limit(self._combine(terms, symbol, operand, node))
                return terms
            case Chain(operators=("|", *_)) if node not in self._known:
                raise LeastwiseError(
                    f"In {node}, the | would mark a random effect, which lm does not have. For a "
                    f"fixed effect of each group, end the formula with | {node.children[-1]}, "
                    "outside any parentheses. For a logical or, put the condition in I()."
                )
        return self._variable(node)

    def _variable(self, node: Expression) -> _Terms:
        return {1 << self.variables.setdefault(node, len(self.variables)): None}

    def _every_column(self) -> _Terms:
        if self._dot is None:
            raise LeastwiseError("The . in a formula has no meaning without data.")
        columns = _within_limit(dict.fromkeys(range(len(self._dot))))
        return {term: None for i in columns for term in self._variable(Name(self._dot[i]))}

    def _set_intercept(self, node: Literal) -> _Terms:
        if node.value is None:
            return {}
        if isinstance(node.value, str):
            raise LeastwiseError(
                f"{node} is a string. For a column, use backticks: `{node.value}`."
            )
        if node.value not in (0, 1):
            raise LeastwiseError(
                f"The number {node} cannot be a term: only 0 and 1 can, for the intercept. "
                "Put arithmetic inside I(), as in I(2 * x)."
            )
        self.intercept = bool(node.value) != self._removing
        return {}

    def _remove(self, terms: _Terms, operand: Expression) -> _Terms:
        self._removing = not self._removing
        removed = self._expand(operand)
        self._removing = not self._removing
        if terms.keys().isdisjoint(removed):
            self._vain.extend(removed)
        for term in removed:
            terms.pop(term, None)
        return terms

    def _combine(self, left: _Terms, symbol: str, operand: Expression, whole: Chain) -> _Terms:
        if symbol == "-":
            return self._remove(left, operand)
        right = self._expand(operand)
        if symbol == "+":
            left.update(right)
            return left
        if not (left and right):
            raise LeastwiseError(
                f"In {whole}, {symbol} needs a variable on each side. For arithmetic, "
                f"write I({whole})."
            )
        if symbol == ":":
            return self._interactions(left, right)
        if symbol == "*":
            return left | right | self._interactions(left, right)
        if symbol == "/":
            return left | self._interactions(_united(left), right)
        return self._interactions(left, _united(right))

    def _power(self, node: Chain) -> _Terms:
        base_node, exponent = node.children
        base = self._expand(base_node)
        order = exponent.value if isinstance(exponent, Literal) else None
        if len(base) < 2 and not isinstance(base_node, Dot):
            raise LeastwiseError(
                f"In a formula ^ crosses terms, so {node} is not a power. Write I({node})."
            )
        if not (isinstance(order, float) and order.is_integer() and order >= 1):
            raise LeastwiseError(
                f"In {node}, the order of interaction must be a whole number. "
                f"For arithmetic, write I({node})."
            )
        terms = base
        for _ in range(min(int(order), len(base) + 1) - 1):
            terms = self._interactions(base, terms)
        return terms

    def _interactions(self, left: _Terms, right: _Terms) -> _Terms:
        products: _Terms = {}
        for first in left:
            self._products += len(right)
            if self._products > _MOST_PRODUCTS:
                raise _too_many_terms()
            products.update({first | second: None for second in right})
            _within_limit(products)
        return products


def _united(terms: Iterable[int]) -> _Terms:
    return {reduce(operator.or_, terms): None}


def _members(term: int, variables: Sequence[Expression]) -> tuple[Expression, ...]:
    members = []
    while term:
        lowest = term & -term
        members.append(variables[lowest.bit_length() - 1])
        term ^= lowest
    return tuple(members)


def _within_limit(terms: _Terms) -> _Terms:
    if len(terms) > limits.TERMS:
        raise _too_many_terms()
    return terms


def _too_many_terms() -> LeastwiseError:
    return LeastwiseError(
        f"The formula expands to more than the limit of {limits.TERMS:,} terms. "
        "Name fewer variables, or lower the order of the interactions."
    )
