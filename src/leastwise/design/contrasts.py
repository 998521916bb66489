"""How a factor's levels become columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.data.sources.columns import Factor, label_of
from leastwise.data.sources.convert import library_of
from leastwise.design.conversions import as_factor
from leastwise.design.factors import learned_levels, with_first_level
from leastwise.design.operand import Operand
from leastwise.design.polynomials import lanczos
from leastwise.support.arrays import Matrix
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, plural, require_choice

KINDS = ("treatment", "sum", "helmert", "poly")
MOST_POLYNOMIAL_LEVELS = 95  # R's own limit


@dataclass(frozen=True)
class OwnContrasts:
    """A matrix that the user gave."""

    levels: tuple[str, ...]
    names: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]  # one for each level


Contrast: TypeAlias = str | OwnContrasts
Contrasts: TypeAlias = Mapping[str, Any] | None  # as the user gives them, by factor


def contrast_matrix(kind: Contrast, count: int) -> Matrix:
    """A row for each of `count` levels, and one column fewer."""
    if isinstance(kind, OwnContrasts):
        return np.array(kind.rows)
    if kind == "treatment":
        return np.eye(count, count - 1, -1)
    if kind == "sum":
        return np.vstack([np.eye(count - 1), np.full(count - 1, -1.0)])
    if kind == "helmert":
        return np.eye(count, count - 1, -1) * np.arange(1, count) - np.tri(count - 1, count).T
    scores = np.arange(count) - (count - 1) / 2
    polynomials = lanczos(scores, np.ones(count), count - 1)[2][1:].T
    return np.where(np.abs(polynomials) < 1e-15, 0.0, polynomials)


def contrast_names(kind: Contrast, levels: Sequence[str]) -> list[str]:
    if isinstance(kind, OwnContrasts):
        return list(kind.names)
    if kind == "treatment":
        return list(levels[1:])
    numbers = range(1, len(levels))
    if kind == "poly":
        return [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in numbers]
    return [str(number) for number in numbers]


def contrast_table(kind: Contrast, levels: Sequence[str]) -> Table:
    return Table.of_matrix(levels, contrast_names(kind, levels), contrast_matrix(kind, len(levels)))


def as_contrast(given: Any, factor: str, levels: Sequence[str]) -> Contrast:
    """From a kind's name, a matrix, a dict of columns, or a table with the levels as its rows."""
    if isinstance(given, str):
        kind = given.removeprefix("contr.")
        require_choice(f"The contrast for {factor}, unless it is a matrix,", kind, KINDS)
        return kind
    labels, names, matrix = _unpacked(given, factor)
    count = len(levels)
    if labels is not None:
        if sorted(labels) != sorted(levels):
            raise LeastwiseError(
                f"The contrasts for {factor} are for the levels {listing(labels)}, "
                f"but the rows used have {listing(levels)}."
            )
        matrix = matrix[[labels.index(level) for level in levels]]
    if matrix.shape != (count, count - 1):
        raise LeastwiseError(
            f"The contrasts for {factor} need a row for each of {listing(levels)}, and "
            f"{plural(count - 1, 'column')}. The matrix is {len(matrix)} by {matrix.shape[1]}."
        )
    whole = np.column_stack([np.ones(count), matrix])
    sizes = np.abs(whole).max(axis=0)
    if not (np.isfinite(whole).all() and sizes.all() and np.linalg.cond(whole / sizes) < 1e10):
        raise LeastwiseError(
            f"The contrasts for {factor} must be finite, and independent of one another and of "
            "the constant."
        )
    names = names or [str(number) for number in range(1, count)]
    return OwnContrasts(tuple(levels), tuple(names), tuple(map(tuple, matrix.tolist())))


def _unpacked(given: Any, factor: str) -> tuple[list[str] | None, list[str] | None, Matrix]:
    """Any labels of the rows, any names of the columns, and the numbers."""
    if isinstance(given, OwnContrasts):
        return list(given.levels), list(given.names), np.array(given.rows)
    labels = given.rows if isinstance(given, Table) else None
    if (
        library_of(given) == "pandas"
        and hasattr(given, "iloc")
        and type(given.index).__name__ != "RangeIndex"
    ):
        labels = list(map(label_of, given.index))
    keys = list(given if isinstance(given, Mapping) else getattr(given, "columns", []))
    try:
        numbers = np.transpose(list(given.values())) if isinstance(given, Mapping) else given
        matrix = np.asarray(numbers, float)
    except (TypeError, ValueError):
        matrix = np.array(np.nan)
    if matrix.ndim not in (1, 2) or not matrix.size:
        kinds = listing(map(repr, KINDS), last="or")
        raise LeastwiseError(f"The contrast for {factor} must be {kinds}, or a matrix of numbers.")
    names = (
        keys if all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys) else None
    )
    return labels, names, matrix.reshape(len(matrix), -1)


@dataclass(frozen=True, eq=False)
class Contrasted(Factor):
    """What `C` makes."""

    contrast: str = "treatment"


def with_contrast(
    object: Operand, contr: Operand | None = None, *, base: Operand | None = None
) -> Contrasted:
    """R's `C(f, sum)` and `C(f, base = 2)`, and patsy's `C(f, Sum)` and `C(f, Treatment("b"))`."""
    x = replace(object, value=as_factor(object))
    word, *reference = (contr and contr.labels()) or ["treatment"]
    kind = word.lower().removeprefix("contr.")
    require_choice("The contrast in C()", kind, [*KINDS, "sas"])
    if base and (reference or kind != "treatment"):
        raise base.must_be("left out: only treatment contrasts have a base")
    if base or reference or kind == "sas":
        levels = learned_levels(object)
        first = levels[base.whole_number("base", 1, len(levels)) - 1] if base else levels[-1]
        if contr and reference:
            first = _patsy_reference(contr.constants()[-1], levels)
        x, kind = replace(x, value=with_first_level(x, first)), "treatment"
    return replace(Contrasted(**vars(x.factor())), contrast=kind)


def treatment(reference: Operand | None = None) -> tuple[Any, ...]:
    return ("treatment", *(reference.constants()[:1] if reference else ()))


def _patsy_reference(reference: object, levels: Sequence[str]) -> str:
    """A level or, if it is a number and no level, a position from 0."""
    is_position = isinstance(reference, float) and reference in range(-len(levels), len(levels))
    label = label_of(reference)
    return levels[int(label)] if is_position and label not in levels else label
