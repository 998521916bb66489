"""The formula functions that turn one kind of column into another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leastwise.data.sources.columns import Factor, Logical
from leastwise.data.sources.spelling import is_number
from leastwise.design.factors import factor, level_order, unseen_level
from leastwise.design.operand import Basis, Operand, Value, elementwise
from leastwise.design.value_labels import numeric_codes, require_answers

# The spellings that R's as.logical() accepts.
_TRUTHS = {
    **dict.fromkeys(["TRUE", "True", "true", "T"], 1.0),
    **dict.fromkeys(["FALSE", "False", "false", "F"], 0.0),
}


def as_numeric(x: Operand) -> Value:
    """R's `as.numeric`.

    A labelled column gives its codes, and a factor gives the positions of its levels, from 1. Text
    is parsed, and becomes missing where it is not a number.
    """
    if (numbers := numeric_codes(x)) is not None:
        require_answers(x)
        return numbers
    if (order := level_order(x)) is not None:
        codes = x.factor().codes_among(order)
        if (unseen := (codes < 0) & ~x.missing()).any():
            raise unseen_level(x, int(unseen.argmax()), order)
        return np.where(codes < 0, np.nan, codes + 1.0)
    if isinstance(x.value, Factor):
        return x.value.mapped([float(y) if is_number(y) else np.nan for y in x.value.levels])
    if isinstance(x.value, tuple | np.ndarray):
        return x.value
    return x.numbers() if x.is_constant else x.vector()


def as_integer(x: Operand) -> Value:
    return elementwise(np.trunc, replace(x, value=as_numeric(x)))


def as_logical(x: Operand) -> Logical:
    """R's `as.logical`, except that text which spells neither TRUE nor FALSE is refused.

    R makes such text missing, and so would drop its rows without a warning.
    """
    if not isinstance(x.value, Factor):
        return Logical(np.abs(np.sign(x.numbers() if x.is_constant else x.vector())))
    truths = x.value.mapped([_TRUTHS.get(level, np.nan) for level in x.value.levels])
    if (unread := np.isnan(truths) & ~x.missing()).any():
        row = int(unread.argmax())
        level = x.value.levels[x.value.codes[row]]
        raise x.must_be(f"TRUE or FALSE, but {x.chunk.name_row(row)} holds '{level}'")
    return Logical(truths)


def as_factor(x: Operand) -> Factor:
    """R's `as.factor`. Unlike `factor`, it keeps the unused levels of an existing factor."""
    return x.value if isinstance(x.value, Factor) and not x.value.is_text else factor(x)


def as_ordered(x: Operand) -> Factor:
    return replace(as_factor(x), ordered=True)


def as_character(x: Operand) -> Factor:
    values = x.factor()
    return Factor(values.codes, values.levels, is_text=True)


def as_vector(x: Operand) -> Value:
    """R's `as.vector`, which turns a factor into text and a one-column matrix into a column."""
    if isinstance(x.value, Factor):
        return as_character(x)
    return x.vector() if isinstance(x.value, Basis) else x.value
