"""Lags, leads and differences, which read other rows and so are not evaluated a chunk at a time.

Each stands in a formula for a column that is added to the data before anything else is done. So to
all later code it is a `Name`, whose text is the call.
"""

from collections.abc import Callable, Iterable

from leastwise.formula.syntax import Call, Dot, Expression, Name

# What each spelling does. The single letters are those of fixest and of dynlm.
KINDS = {
    **dict.fromkeys(["lag", "l", "L"], "lag"),
    **dict.fromkeys(["lead", "f"], "lead"),
    **dict.fromkeys(["diff", "d"], "diff"),
}
# These give the same few numbers for every row, and `diff` of them is R's, as in diff(range(x)).
_SUMMARIES = frozenset("c seq rep range quantile mean median min max sd var sum length".split())


class Lagged(Name):
    """The column that a call such as `lag(x, 1)`, `lead(x)` or `diff(log(x))` stands for."""

    def __init__(self, call: Call) -> None:
        self.call, self.kind = call, KINDS[call.function]
        self.name = self.text = call.text
        self.frame = None

    def substituted(self, replacement: Callable[[Expression], Expression | None]) -> Expression:
        if replaced := replacement(self):
            return replaced
        return as_lagged(
            self.call.rebuilt([x.substituted(replacement) for x in self.call.children])
        )


def as_lagged(call: Expression) -> Expression:
    """Return a call as a `Lagged` if it is one, and otherwise unchanged."""
    if not (isinstance(call, Call) and call.function in KINDS):
        return call
    is_of_constants = call.function == "diff" and not any(map(_varies, call.children[:1]))
    return call if is_of_constants else Lagged(call)


def lags_in(expressions: Iterable[Expression | None]) -> list[Lagged]:
    """Return the outermost lags in some expressions, each once."""
    nodes = (node for x in expressions if x for node in x.walk())
    return list(dict.fromkeys(node for node in nodes if isinstance(node, Lagged)))


def names_behind(expression: Expression) -> list[str]:
    """Return the names in an expression, with each lag replaced by the names that it reads."""
    lags = {lag.name: lag for lag in lags_in([expression])}
    nested = (names_behind(lags[x].call) if x in lags else [x] for x in expression.names())
    return list(dict.fromkeys(name for names in nested for name in names))


def _varies(node: Expression) -> bool:
    if isinstance(node, Call) and node.function in _SUMMARIES:
        return False
    return isinstance(node, Name | Dot) or any(map(_varies, node.children))
