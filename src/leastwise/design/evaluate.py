"""Evaluating an expression on a chunk. Nothing in a formula ever reaches Python's `eval`."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Logical
from leastwise.data.sources.times import Times
from leastwise.design import operators
from leastwise.design.functions import FUNCTIONS, traits
from leastwise.design.operand import (
    FORMAT_1,
    Basis,
    Learned,
    Operand,
    Value,
    matrix_columns,
    on_one_clock,
)
from leastwise.design.statistics import Statistic, UnlearnedError
from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Name, Unary
from leastwise.support.errors import LeastwiseError, listing

# These names are constants only if the data has no column of the same name.
NAMED_CONSTANTS = {"pi": math.pi, "T": True, "F": False, "True": True, "False": False}
_SMOOTH_OPERATORS = frozenset("+-*/^")
# In a model of the first saved format, only these functions give a time when they are given one.
_DATED_IN_FORMAT_1 = {"mean", "median", "min", "max"}


def evaluate(expressions: Sequence[Expression], chunk: Chunk, learned: Learned) -> list[Operand]:
    """Return the value of each expression on the chunk, using the frozen statistics in `learned`.

    If some statistics are not yet known, this raises `UnlearnedError` with all those that the next
    pass over the data can learn.
    """
    with np.errstate(all="ignore"):
        return _Evaluator(chunk, learned).each(expressions)


def evaluate_frozen(expression: Expression, chunk: Chunk, learned: Learned) -> Operand:
    """Evaluate an expression given after the fit, when no more statistics can be learned."""
    try:
        return evaluate([expression], chunk, learned)[0]
    except UnlearnedError:
        raise LeastwiseError(
            f"{expression} cannot be used here: it needs a statistic of a whole column."
        ) from None


def evaluate_between_steps(
    expression: Expression, nearby: Chunk, chunk: Chunk, learned: Learned
) -> Operand:
    """Evaluate an expression on `nearby`, with its step functions held at their values on `chunk`.

    `nearby` has the same rows as `chunk`, slightly moved. A finite difference between the two then
    never crosses a jump, such as that of `floor(x)` or `x > 3`.
    """
    with np.errstate(all="ignore"):
        return _Evaluator(nearby, learned, _Evaluator(chunk, learned)).one(expression)


def moves_smoothly(node: Expression, name: str) -> bool:
    """Whether the node depends on the column `name` other than through a step function."""
    if isinstance(node, Name):
        return node.name == name
    return not _is_step(node) and any(moves_smoothly(child, name) for child in node.children)


def jumps(expression: Expression, name: str) -> bool:
    """Whether the expression contains a step function of the column `name`."""
    return any(_is_step(node) and name in node.names() for node in expression.walk())


def _is_step(node: Expression) -> bool:
    """Whether the node is a step function, or an operator that jumps, such as `>` or `%%`."""
    return traits(node).is_step or (
        isinstance(node, Chain) and not _SMOOTH_OPERATORS.issuperset(node.operators)
    )


class _Evaluator:
    """Evaluates syntax trees on one chunk.

    If `for_steps` is given, that other evaluator supplies the value of every step function.
    """

    def __init__(
        self, chunk: Chunk, learned: Learned, for_steps: "_Evaluator | None" = None
    ) -> None:
        self.chunk = chunk
        self.learned = learned
        self.for_steps = for_steps

    def each(self, nodes: Sequence[Expression]) -> list[Operand]:
        """Evaluate all the nodes, and report the statistics that they lack in a single error."""
        operands = []
        wanted: list[Statistic] = []
        for node in nodes:
            try:
                operands.append(self.one(node))
            except UnlearnedError as error:
                wanted += error.statistics
        if wanted:
            raise UnlearnedError(wanted)
        return operands

    def one(self, node: Expression) -> Operand:
        if self.for_steps and _is_step(node):
            return self.for_steps.one(node)
        match node:
            case Name():
                return Operand(node, self.named(node.name), self.chunk, self.learned)
            case Literal():
                return Operand(node, _constant(node.value), self.chunk, self.learned)
            case Group():
                return self.one(node.inner)
            case Unary():
                operand = self.one(node.operand)
                return self.result(node, operators.unary(node.operator, operand), [operand])
            case Chain():
                left, *rest = self.each(node.children)
                for symbol, right in zip(node.operators, rest, strict=True):
                    left = self.result(node, operators.binary(symbol, left, right), [left, right])
                return left
            case Call():
                return self.call(node)
        raise LeastwiseError("A . stands for all other columns, and cannot be used inside a call.")

    def named(self, name: str) -> Value:
        """Return the column, the matrix of columns or the constant that a name stands for."""
        if name in self.chunk.columns:
            return self.chunk.columns[name]
        if parts := matrix_columns(name, self.learned):
            columns = [self.one(Name(part)).vector() for part in parts]
            return Basis(np.array(columns), list(parts.values()))
        return _constant(NAMED_CONSTANTS[name])

    def call(self, node: Call) -> Operand:
        """Evaluate the arguments of a call, and apply its function to them."""
        function = FUNCTIONS[node.function]
        arguments: Sequence[Operand]
        if function.only_learns:
            if node.keywords[:1] not in ((None,), ("x",), ()):
                raise LeastwiseError(f"In {node}, write the factor as the first argument.")
            arguments = [*self.each(node.children[:1]), *map(self.unread, node.children[1:])]
        else:
            arguments = self.each(node.children)
        clock = None
        gives_plain_number = FORMAT_1 in self.learned and node.function not in _DATED_IN_FORMAT_1
        if function.keeps_time and not gives_plain_number:
            clock, arguments = on_one_clock(arguments)
        positional, named = _match_arguments(node, function.apply, arguments)
        value = function.apply(*positional, **named)
        if clock and isinstance(value, np.ndarray):
            value = replace(clock, values=value)
        result = self.result(node, value, arguments)
        if function.undefined:
            result.undefined = function.undefined(named)
        return result

    def unread(self, node: Expression) -> Operand:
        """Return an argument without reading its columns, which new data need not have.

        The function uses only the expression of such an argument, to name a statistic. A constant
        is evaluated as usual.
        """
        if node.names() and node.text not in NAMED_CONSTANTS:
            return Operand(node, node.text, self.chunk, self.learned)
        return self.one(node)

    def result(self, node: Expression, value: Value, inputs: Sequence[Operand]) -> Operand:
        """Return a computed value as an operand, with a mask of the rows where it is undefined.

        A row is undefined if an input was, or if the value is NaN although no input is missing, as
        in `log(-1)`. Such a row is an error in a fit, whereas a missing value is only dropped.
        """
        result = Operand(node, value, self.chunk, self.learned)
        masks = [x.undefined for x in inputs if x.undefined is not None]
        if isinstance(value, np.ndarray | Basis | Times) and (absent := result.missing()).any():
            masks.append(absent & ~functools.reduce(np.logical_or, [x.missing() for x in inputs]))
        result.undefined = functools.reduce(np.logical_or, masks) if masks else None
        return result


def _constant(value: float | str | bool | None) -> Value:
    if isinstance(value, bool):
        return Logical(np.array(float(value)))
    return np.array(value) if isinstance(value, float) else value


_signature = functools.cache(inspect.signature)


def _match_arguments(
    node: Call, function: Callable[..., Any], arguments: Sequence[Operand]
) -> tuple[list[Operand], dict[str, Operand]]:
    """Match a call's arguments to the parameters of the Python `function`, by R's rule.

    Keywords match first, in full or as the start of one name, and the other arguments fill the
    remaining parameters in order. The result is the positional and the named arguments to pass.
    """
    parameters = _signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL]
    takes_any_number = len(names) < len(parameters)
    named: dict[str, Operand] = {}
    unnamed = []
    for keyword, argument in zip(node.keywords, arguments, strict=True):
        if keyword is None or not names:  # in cbind(a = log(x)), the keyword names the item
            unnamed.append(replace(argument, expression=Name(keyword)) if keyword else argument)
            continue
        is_by = keyword == "X" and "by" in names  # R's reorder has both x and X, and X is `by` here
        key = "by" if is_by else keyword.lower().replace(".", "_")
        matches = [key] if key in names else [name for name in names if name.startswith(key)]
        if len(matches) != 1 or matches[0] in named:
            known = listing(name.replace("_", ".").strip(".") for name in names)
            raise LeastwiseError(
                f"In {node}, '{keyword}' is unknown or repeated. The arguments are {known}."
            )
        named[matches[0]] = argument
    leading = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    for name in leading:
        if name not in named and unnamed:
            named[name] = unnamed.pop(0)
    optional = {p.name for p in parameters if p.default is None}
    if absent := [name for name in leading if name not in named and name not in optional]:
        raise LeastwiseError(f"{node} lacks its argument {absent[0]}.")
    if unnamed and not takes_any_number:
        raise LeastwiseError(f"{node} has too many arguments.")
    # An optional argument that is NULL counts as left out.
    named = {name: x for name, x in named.items() if x.value is not None or name not in optional}
    if not unnamed:
        return [], named
    # Python fills *args only if the parameters before it are given by position too.
    positional = [named.pop(name) for name in leading]
    return [*positional, *unnamed], named
