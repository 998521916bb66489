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

# A column of the same name comes first.
NAMED_CONSTANTS = {"pi": math.pi, "T": True, "F": False, "True": True, "False": False}
_SMOOTH = frozenset("+-*/^")
_DATED_IN_FORMAT_1 = {"mean", "median", "min", "max"}


def evaluate(expressions: Sequence[Expression], chunk: Chunk, learned: Learned) -> list[Operand]:
    """Raises `UnlearnedError` with every statistic that could be learnt in the next pass."""
    with np.errstate(all="ignore"):
        return _Evaluator(chunk, learned).each(expressions)


def evaluate_frozen(expression: Expression, chunk: Chunk, learned: Learned) -> Operand:
    """For an expression given after the fit, when nothing more can be learnt."""
    try:
        return evaluate([expression], chunk, learned)[0]
    except UnlearnedError:
        raise LeastwiseError(
            f"{expression} cannot be used here: it needs a statistic of a whole column."
        ) from None


def evaluate_between_steps(
    expression: Expression, nearby: Chunk, chunk: Chunk, learned: Learned
) -> Operand:
    """At values `nearby` those of the chunk, but with no jump made on the way there."""
    with np.errstate(all="ignore"):
        return _Evaluator(nearby, learned, _Evaluator(chunk, learned)).one(expression)


def moves_smoothly(node: Expression, name: str) -> bool:
    """Whether a small change in the column changes it anywhere but at a jump."""
    if isinstance(node, Name):
        return node.name == name
    return not _is_step(node) and any(moves_smoothly(child, name) for child in node.children)


def jumps(expression: Expression, name: str) -> bool:
    return any(_is_step(node) and name in node.names() for node in expression.walk())


def _is_step(node: Expression) -> bool:
    return traits(node).is_step or (
        isinstance(node, Chain) and not _SMOOTH.issuperset(node.operators)
    )


class _Evaluator:
    def __init__(
        self, chunk: Chunk, learned: Learned, of_steps: "_Evaluator | None" = None
    ) -> None:
        self.chunk, self.learned, self.of_steps = chunk, learned, of_steps

    def each(self, nodes: Sequence[Expression]) -> list[Operand]:
        operands, wanted = [], list[Statistic]()
        for node in nodes:
            try:
                operands.append(self.one(node))
            except UnlearnedError as error:
                wanted += error.statistics
        if wanted:
            raise UnlearnedError(wanted)
        return operands

    def one(self, node: Expression) -> Operand:
        if self.of_steps and _is_step(node):
            return self.of_steps.one(node)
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
        if name in self.chunk.columns:
            return self.chunk.columns[name]
        if parts := matrix_columns(name, self.learned):
            columns = [self.one(Name(part)).vector() for part in parts]
            return Basis(np.array(columns), list(parts.values()))
        return _constant(NAMED_CONSTANTS[name])

    def call(self, node: Call) -> Operand:
        function, clock = FUNCTIONS[node.function], None
        arguments: Sequence[Operand] = self.each(
            node.children[:1] if function.only_learns else node.children
        )
        for child in node.children[len(arguments) :]:  # only their expressions are wanted
            is_unread = bool(child.names()) and child.text not in NAMED_CONSTANTS
            arguments = [
                *arguments,
                Operand(child, child.text, self.chunk, self.learned)
                if is_unread
                else self.one(child),
            ]
        is_plain = FORMAT_1 in self.learned and node.function not in _DATED_IN_FORMAT_1
        if function.keeps_time and not is_plain:
            clock, arguments = on_one_clock(arguments)
        positional, named = _matched(node, function.apply, arguments)
        value = function.apply(*positional, **named)
        if clock and isinstance(value, np.ndarray):
            value = replace(clock, values=value)
        result = self.result(node, value, arguments)
        if function.undefined:
            result.undefined = function.undefined(named)
        return result

    def result(self, node: Expression, value: Value, inputs: Sequence[Operand]) -> Operand:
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


def _matched(
    node: Call, function: Callable[..., Any], arguments: Sequence[Operand]
) -> tuple[list[Operand], dict[str, Operand]]:
    """R's rule: arguments match by name, or the start of one, and the rest in order."""
    parameters = _signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL]
    named: dict[str, Operand] = {}
    unnamed = []
    for keyword, argument in zip(node.keywords, arguments, strict=True):
        if keyword is None or not names:  # in cbind(a = log(x)), the keyword names the item
            unnamed.append(replace(argument, expression=Name(keyword)) if keyword else argument)
            continue
        is_by = keyword == "X" and "by" in names  # R's reorder has both x and X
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
    if unnamed and len(names) == len(parameters):
        raise LeastwiseError(f"{node} has too many arguments.")
    named = {name: x for name, x in named.items() if x.value is not None or name not in optional}
    return ([*map(named.pop, leading), *unnamed] if unnamed else []), named
