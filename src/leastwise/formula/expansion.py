"""The algebra of terms: what `+ - : * / ^ %in% .` make of the right side of a formula."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from leastwise.formula.indicators import order_of, split_indicators
from leastwise.formula.syntax import Chain, Dot, Expression, Group, Literal, Name, Unary
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError

# A term is a set of variables, held as an integer whose bit i is set if the term has variable i.
# The interaction of two terms is then their bitwise or. A dict serves as an ordered set of terms.
_Terms: TypeAlias = dict[int, None]

_TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})
# Many products can be the same term, so the limit on terms alone would not bound the running time.
_MOST_PRODUCTS = 3_000_000


class Expansion:
    """The terms that the right side of a formula expands to.

    `terms` holds each term as a tuple of its variables, with lower orders first. `variables`
    numbers the variables in order of first appearance, as R does. `intercept` says whether the
    model has one. `removed_in_vain` holds the terms of each subtraction that removed nothing, which
    may be a typing mistake.
    """

    def __init__(self, right: Expression, dot: Sequence[str] | None) -> None:
        """Expand `right`, in which a dot stands for the columns named in `dot`."""
        self.variables: dict[Expression, int] = {}
        self.intercept = True
        self._dot = dot
        self._removing = False  # true under a minus sign, where 0 and 1 swap their meanings
        self._product_count = 0
        self._removed_in_vain: list[int] = []
        expanded = self._expand(right)
        in_order = list(self.variables)
        self.terms = sorted((_variables_of(term, in_order) for term in expanded), key=order_of)
        self.removed_in_vain = [_variables_of(term, in_order) for term in self._removed_in_vain]

    def _expand(self, node: Expression) -> _Terms:
        """Return the terms of a node. A node that is no operation on terms is one variable."""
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
        return _interaction_of_all(
            term for variable in split_indicators(node) for term in self._variable(variable)
        )

    def _variable(self, node: Expression) -> _Terms:
        """Return the term of one variable, and give the variable a bit if it has none yet."""
        bit = self.variables.setdefault(node, len(self.variables))
        return {1 << bit: None}

    def _every_column(self) -> _Terms:
        """Return a term for each column that the dot stands for."""
        if self._dot is None:
            raise LeastwiseError("The . in a formula has no meaning without data.")
        if len(self._dot) > limits.TERMS:
            raise _too_many_terms()
        terms: _Terms = {}
        for name in self._dot:
            terms.update(self._variable(Name(name)))
        return terms

    def _set_intercept(self, node: Literal) -> _Terms:
        """Let a 0 or a 1 remove or add the intercept, and return no terms. NULL does nothing."""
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
        """Delete the terms of `operand` from `terms`, and return what is left."""
        self._removing = not self._removing
        removed = self._expand(operand)
        self._removing = not self._removing
        if terms.keys().isdisjoint(removed):
            self._removed_in_vain.extend(removed)
        for term in removed:
            terms.pop(term, None)
        return terms

    def _combine(self, left: _Terms, symbol: str, operand: Expression, whole: Chain) -> _Terms:
        """Return the terms of `left symbol operand`. Messages quote the `whole` expression."""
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
        if symbol == "/":  # (a + b) / c is a + b + a:b:c
            return left | self._interactions(_interaction_of_all(left), right)
        # The operator is %in%, and a %in% (b + c) is a:b:c.
        return self._interactions(left, _interaction_of_all(right))

    def _power(self, node: Chain) -> _Terms:
        """Return the terms of `(a + b + c)^k`, which are all products of up to k of its terms."""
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
        """Return the interaction of each term of `left` with each term of `right`."""
        products: _Terms = {}
        for first in left:
            self._product_count += len(right)
            if self._product_count > _MOST_PRODUCTS:
                raise _too_many_terms()
            products.update({first | second: None for second in right})
            _within_limit(products)
        return products


def is_random(variable: Expression) -> bool:
    """Return whether a variable of an expansion is a random effect, such as `1 | school`."""
    return isinstance(variable, Chain) and variable.operators[0] in ("|", "||")


def _interaction_of_all(terms: Iterable[int]) -> _Terms:
    """Return the single term that has every variable of the given terms."""
    return {reduce(operator.or_, terms): None}


def _variables_of(term: int, variables: Sequence[Expression]) -> tuple[Expression, ...]:
    """Return the variables whose bits are set in `term`, from the lowest bit up."""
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
