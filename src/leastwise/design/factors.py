"""The formula functions that make and rearrange factors.

A chunk sees only some of the levels, so it cannot number them. These functions give each level a
sort key instead, and the keys from all chunks decide the final order.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from leastwise.data.sources.columns import Factor, SortKey
from leastwise.data.sources.times import Times
from leastwise.design.collation import collation_key
from leastwise.design.operand import Operand, Value, is_true, too_many_levels
from leastwise.design.statistics import Levels, Moments, learned
from leastwise.formula.syntax import call
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, suggestion

# The sort keys of a relevelled factor start with one of these, so that the reference comes first.
_REFERENCE = "relevel: first"
_OTHER = "relevel: later"


def factor(
    x: Operand,
    levels: Operand | None = None,
    labels: Operand | None = None,
    *,
    ordered: Operand | None = None,
) -> Factor:
    """R's `factor`. A value that is not among the given `levels` becomes missing."""
    result = x.factor()
    is_ordered = is_true(ordered, result.ordered)
    if levels or labels:
        if levels and isinstance(x.value, Times) and not x.value.is_span:
            times = levels.constant_numbers(x.value).tolist()
            levels = replace(levels, value=tuple(map(x.value.label, times)))
        order = levels.labels() if levels else learned_levels(x)
        if levels and len(set(order)) < len(order):
            raise levels.must_be("free of repeated levels")
        result = Factor.declared(result.codes_among(order), order)
    if labels:
        result = _relabelled(result, labels)
    return replace(result, is_text=False, ordered=is_ordered, keeps_unused=bool(levels))


def ordered(x: Operand, levels: Operand | None = None, labels: Operand | None = None) -> Factor:
    return replace(factor(x, levels, labels), ordered=True)


def droplevels(x: Operand) -> Factor:
    if not isinstance(x.value, Factor) and not x.missing().all():
        raise x.must_be("a factor for droplevels()")
    return factor(x)


def relevel(x: Operand, ref: Operand) -> Factor:
    """R's `relevel`, which makes `ref` the first level, and so the reference."""
    if x.factor().ordered:
        raise x.must_be("an unordered factor for relevel()")
    if isinstance(ref.value, str):
        first = ref.value  # `require_reference` checks later that some row has this level
    else:  # as in R, a number is a position among the levels
        levels = learned_levels(x)
        first = levels[ref.whole_number("position of the reference level", 1, len(levels)) - 1]
    return with_first_level(x, first)


def with_first_level(x: Operand, first: str) -> Factor:
    """Return `x` as an unordered factor with the level `first` moved to the front.

    The keys of the other levels record `first`, so that `require_reference` can name it.
    """
    result = replace(x.factor(), is_text=False, ordered=False)
    keys = [
        (_REFERENCE,) if level == first else (_OTHER, first, key)
        for level, key in zip(result.levels, _sort_keys(result), strict=True)
    ]
    return replace(result, keys=keys)


def require_reference(variable: object, levels: Sequence[str], first_key: SortKey | None) -> None:
    """Refuse a `relevel` whose reference level is in no row of the fit.

    `first_key` is the sort key of the first of the `levels` that were found.
    """
    if first_key and first_key[0] == _OTHER:
        name = first_key[1]
        raise LeastwiseError(
            f"In {variable}, no row of the fit has the level '{name}'. {suggestion(name, levels)}"
        )


def interaction(
    *factors: Operand, drop: Operand | None = None, sep: Operand | None = None
) -> Factor:
    """R's `interaction`, in which the first factor varies fastest. Unused levels are dropped."""
    if not factors:
        raise LeastwiseError("interaction() needs at least one factor.")
    return crossed(factors, "".join(sep.labels()) if sep else ".")


def crossed(operands: Sequence[Operand], separator: str, first_slowest: bool = False) -> Factor:
    """Return a factor with a level for each combination of the operands' levels that occurs.

    A level is named by joining its parts with `separator`. In the order of the levels, the first
    operand varies fastest unless `first_slowest`.
    """
    parts = [operand.factor() for operand in operands]
    codes = np.array([part.codes for part in parts])
    complete = (codes >= 0).all(axis=0)
    joint = np.zeros(complete.sum(), np.intp)
    for part, part_codes in zip(parts, codes[:, complete], strict=True):
        # Renumbering after each factor keeps the joint codes from overflowing.
        cells = joint * len(part.levels) + part_codes
        _, first_rows, joint = np.unique(cells, return_index=True, return_inverse=True)
    if len(first_rows) > limits.MODEL_COLUMNS:
        raise too_many_levels(operands[0].expression, len(first_rows))
    combinations = codes[:, complete][:, first_rows].T.tolist()
    keys_by_part = [_sort_keys(part) for part in parts]
    joint_codes = np.full(codes.shape[1], -1)
    joint_codes[complete] = joint
    levels, joint_keys = [], []
    for cell in combinations:
        names = [part.levels[code] for part, code in zip(parts, cell, strict=True)]
        levels.append(separator.join(names))
        key = tuple(keys[code] for keys, code in zip(keys_by_part, cell, strict=True))
        joint_keys.append(key if first_slowest else key[::-1])
    return Factor(joint_codes, levels, joint_keys)


def cut(
    x: Operand,
    breaks: Operand,
    labels: Operand | None = None,
    include_lowest: Operand | None = None,
    right: Operand | None = None,
    dig_lab: Operand | None = None,
    ordered_result: Operand | None = None,
) -> Value:
    """R's `cut`: the interval that each value lies in, which is missing outside the breaks.

    With `labels = FALSE` the result is the number of the interval, from 1, and not a factor.
    """
    edges = _cut_points(x, breaks)
    values = x.vector()
    bounds = x.comparable(replace(breaks, value=tuple(edges)))
    on_right = is_true(right, default=True)
    closed_end = is_true(include_lowest)
    codes = bounds.searchsorted(values, "left" if on_right else "right") - 1
    if closed_end and on_right:
        codes[values == bounds[0]] = 0
    elif closed_end:
        codes[values == bounds[-1]] = len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if labels and labels.constants() == (False,):
        return np.where(codes < 0, np.nan, codes + 1.0)
    digits = dig_lab.whole_number("number of digits", 1, 17) if dig_lab else 3
    result = Factor.declared(codes, _interval_labels(edges, digits, on_right, closed_end))
    if labels:
        result = _relabelled(result, labels)
    return replace(result, ordered=is_true(ordered_result))


def level_order(x: Operand) -> list[str] | None:
    """Return the levels of `x` in the whole data, in order, or None if it is not a factor.

    Plain text is not a factor here, unless the variable was a factor in the fit.
    """
    statistic = Levels(x.expression)
    is_factor = isinstance(x.value, Factor) and not x.value.is_text
    return list(learned(statistic, x)) if is_factor or statistic.key in x.learned else None


def learned_levels(x: Operand) -> list[str]:
    """Return the levels that `x` has in the whole data when it is taken as a factor.

    The levels of numbers and text are frozen under the name `factor(x)`. Under the name `x`, they
    would make `level_order` take x for a factor in every other term.
    """
    statistic = Levels(call("factor", x.expression))
    order = None if statistic.key in x.learned else level_order(x)
    return list(learned(statistic, x)) if order is None else order


def unseen_level(x: Operand, row: int, known: Sequence[str]) -> LeastwiseError:
    """Return the error for a row whose level is not among those `known` from the fit."""
    values = x.factor()
    level = values.levels[values.codes[row]]
    return LeastwiseError(
        f"{x.expression} is '{level}' in {x.chunk.name_row(row)}, "
        f"a level that the fit did not see. {suggestion(level, known)}"
    )


def _sort_keys(values: Factor) -> Sequence[SortKey]:
    """Return the sort key of each level, which is alphabetical unless the factor has its own."""
    return values.keys or [collation_key(level) for level in values.levels]


def _relabelled(values: Factor, labels: Operand) -> Factor:
    """Return the factor with its levels renamed, as R's `labels` does.

    A single label is numbered for each level. Levels that get the same label are merged.
    """
    names, count = labels.labels(), len(values.levels)
    if len(names) == 1 < count:
        names = [f"{names[0]}{number + 1}" for number in range(count)]
    if len(names) != count:
        raise labels.must_be(f"{count} labels, one for each level")
    distinct = list(dict.fromkeys(names))
    return Factor.declared(Factor(values.codes, names).codes_among(distinct), distinct)


def _cut_points(x: Operand, breaks: Operand) -> Vector:
    """Return the breaks in order. A single number asks for that many intervals of equal width."""
    edges = np.sort(breaks.constant_numbers(x.value))
    if len(edges) > limits.MODEL_COLUMNS or not len(edges) or (edges[1:] == edges[:-1]).any():
        raise breaks.must_be(f"distinct breaks, at most {limits.MODEL_COLUMNS:,}")
    if len(edges) > 1:
        return edges
    count = breaks.whole_number("number of intervals", 2, limits.MODEL_COLUMNS)
    *_, least, greatest = learned(Moments(x.expression), x)
    margin = ((greatest - least) or abs(least) or 1) / 1000  # so that the extremes fall inside
    if least == greatest:
        return np.linspace(least - margin, greatest + margin, count + 1)
    inner = np.linspace(least, greatest, count + 1)[1:-1]
    return np.array([least - margin, *inner, greatest + margin])


def _interval_labels(edges: Vector, digits: int, on_right: bool, closed_end: bool) -> list[str]:
    """Return R's names for the intervals between `edges`, such as `(0,10]`.

    The ends have `digits` significant digits, or as many more as it takes to tell them apart.
    `on_right` closes each interval on the right, and `closed_end` also closes the outermost open
    end.
    """
    for shown in range(digits, 18):
        ends = [f"{edge + 0.0:.{shown}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({a},{b}]" if on_right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed_end:
        end = 0 if on_right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels
