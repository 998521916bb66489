"""Syntax trees for the expressions in a formula."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from leastwise.support.display.number_formats import format_number

# A name starts with a letter, an underscore, or a dot that no digit follows. It goes on with those,
# digits, and any other character beyond ASCII, except for the usual spaces, punctuation and signs.
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))(?:[\w.]|[^\x00-\xbf\u2000-\u2bff\u3000\ufeff×÷])*"
_PLAIN_NAME = re.compile(f"(?!_){NAME_PATTERN}")  # R quotes a name that starts with an underscore
_RESERVED = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA .".split()
)
_UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})  # R prints no spaces around these operators
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})


class Expression:
    """A node of a syntax tree.

    `text` is the expression as R would print it. Two expressions are equal if their texts are.
    """

    text: str
    children: tuple["Expression", ...] = ()

    def rebuilt(self, children: Sequence["Expression"]) -> "Expression":
        """Return a node like this one, but with other children."""
        return self

    def walk(self) -> Iterator["Expression"]:
        """Yield this node and every node below it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()

    def names(self) -> list[str]:
        """Return the names in the expression, in order of first use, but not those of functions."""
        return list(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    def substituted(
        self, replacement: Callable[["Expression"], "Expression | None"]
    ) -> "Expression":
        """Return a copy of the tree in which some nodes are replaced.

        `replacement` is called on each node from the top down. It returns the new node, or None to
        keep the node and go on to its children.
        """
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
    """The name of a column, or of a constant such as `pi`.

    In `d$x` the frame `d` affects only the printed text. The column is still looked up in the data.
    """

    def __init__(self, name: str, frame: str | None = None) -> None:
        self.name = name
        self.frame = frame
        self.text = quoted_name(name)
        if frame is not None:
            self.text = f"{quoted_name(frame)}${self.text}"


class Dot(Expression):
    """The `.` that stands for all other columns, or in an update for part of the old formula."""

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
    """A prefix operator and its operand, as in `-x` or `!x`."""

    def __init__(self, operator: str, operand: Expression) -> None:
        self.operator, self.operand = operator, operand
        self.children = (operand,)
        self.text = operator + operand.text

    def rebuilt(self, children: Sequence[Expression]) -> Expression:
        return Unary(self.operator, children[0])


class Chain(Expression):
    """Operands joined by binary operators of one precedence, as in `a + b - c`.

    The operators apply from the left. The node is flat, so that a sum of thousands of terms does
    not become a tree that is thousands of levels deep.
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
    """A call of a function.

    `spelling` is the function's name as typed, and `function` is that name without any package.
    `children` are the arguments, and `keywords` holds the keyword of each, or None.
    """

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
    """Return the name, in backticks if a formula needs them."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED else _quoted(name, "`")


def _quoted(text: str, mark: str) -> str:
    return mark + text.translate(_ESCAPES).replace(mark, "\\" + mark) + mark
