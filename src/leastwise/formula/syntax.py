"""Expressions as trees. Each knows its text as R would write it, which is also its identity."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from leastwise.support.display.number_formats import format_number

NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))(?:[\w.]|[^\x00-\xbf\u2000-\u2bff\u3000\ufeff×÷])*"
_PLAIN_NAME = re.compile(f"(?!_){NAME_PATTERN}")
_RESERVED = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA .".split()
)
_UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})


class Expression:
    text: str
    children: tuple["Expression", ...] = ()

    def rebuilt(self, children: Sequence["Expression"]) -> "Expression":
        """The same node over other children."""
        return self

    def walk(self) -> Iterator["Expression"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def names(self) -> list[str]:
        """The names that it reads, in order of first use."""
        return list(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    def substituted(
        self, replacement: Callable[["Expression"], "Expression | None"]
    ) -> "Expression":
        """With each node for which `replacement` has an answer replaced by it."""
        return replacement(self) or self.rebuilt(
            [c.substituted(replacement) for c in self.children]
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


class Name(Expression):
    """A column. In `d$x` the frame is only part of how it is written."""

    def __init__(self, name: str, frame: str | None = None) -> None:
        self.name, self.frame = name, frame
        self.text = (
            quoted_name(name) if frame is None else f"{quoted_name(frame)}${quoted_name(name)}"
        )


class Dot(Expression):
    text = "."


class Literal(Expression):
    """A number, a string, TRUE, FALSE, NA (a NaN) or NULL (None)."""

    def __init__(self, value: float | str | bool | None) -> None:
        self.value = value
        if isinstance(value, str):
            self.text = _quoted(value, '"')
        elif isinstance(value, float):
            self.text = format_number(value, 15)
            if math.isfinite(value) and float(self.text) != value:  # it must parse back exactly
                self.text = repr(value).removesuffix(".0")
        else:
            self.text = {True: "TRUE", False: "FALSE", None: "NULL"}[value]


class Word(Literal):
    """A function given by its bare name, as `sum` is in `C(f, sum)`."""

    def __init__(self, name: str) -> None:
        self.value, self.text = name, quoted_name(name)


class Group(Expression):
    """Parentheses, which R keeps in the names that it prints."""

    def __init__(self, inner: Expression) -> None:
        self.inner = inner
        self.children = (inner,)
        self.text = f"({inner.text})"

    def rebuilt(self, children: Sequence[Expression]) -> Expression:
        return Group(children[0])


class Unary(Expression):
    def __init__(self, operator: str, operand: Expression) -> None:
        self.operator, self.operand = operator, operand
        self.children = (operand,)
        self.text = operator + operand.text

    def rebuilt(self, children: Sequence[Expression]) -> Expression:
        return Unary(self.operator, children[0])


class Chain(Expression):
    """`a + b - c`: operators of one precedence, applied from the left.

    Flat, so that a sum of thousands of terms is not a tree thousands deep.
    """

    def __init__(self, operands: Sequence[Expression], operators: Sequence[str]) -> None:
        self.children, self.operators = tuple(operands), tuple(operators)
        self.text = operands[0].text + "".join(
            (operator if operator in _UNSPACED else f" {operator} ") + operand.text
            for operator, operand in zip(operators, operands[1:], strict=True)
        )

    def rebuilt(self, children: Sequence[Expression]) -> Expression:
        return Chain(children, self.operators)


class Call(Expression):
    def __init__(self, spelling: str, arguments: Sequence[tuple[str | None, Expression]]) -> None:
        self.spelling = spelling
        self.function = spelling.rpartition("::")[2]  # splines::ns is ns
        self.keywords = tuple(keyword for keyword, _ in arguments)
        self.children = tuple(value for _, value in arguments)
        written = (f"{quoted_name(key)} = {x.text}" if key else x.text for key, x in arguments)
        self.text = f"{spelling}({', '.join(written)})"

    def rebuilt(self, children: Sequence[Expression]) -> Expression:
        return Call(self.spelling, list(zip(self.keywords, children, strict=True)))


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, [(None, argument) for argument in arguments])


def is_call(expression: Expression, function: str) -> bool:
    return isinstance(expression, Call) and expression.function == function


def without_parentheses(expression: Expression) -> Expression:
    while isinstance(expression, Group):
        expression = expression.inner
    return expression


def quoted_name(name: str) -> str:
    """The name, in backticks if a formula needs them."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED else _quoted(name, "`")


def _quoted(text: str, mark: str) -> str:
    return mark + text.translate(_ESCAPES).replace(mark, "\\" + mark) + mark
