"""Contrasts, which say how the levels of a factor become model columns."""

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
_MOST_CONDITION = 1e10  # a user's contrasts count as dependent from this condition number up


@dataclass(frozen=True)
class OwnContrasts:
    """A contrast matrix that the user gave, with its levels and the names of its columns."""

    levels: tuple[str, ...]
    names: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]  # one for each level


Contrast: TypeAlias = str | OwnContrasts  # a string is one of `KINDS`
Contrasts: TypeAlias = Mapping[str, Any] | None  # the user's `contrasts=`, by the name of a factor


def contrast_matrix(kind: Contrast, count: int) -> Matrix:
    """Return the contrast matrix for `count` levels: a row for each, and one column fewer."""
    if isinstance(kind, OwnContrasts):
        return np.array(kind.rows)
    if kind == "treatment":
        return np.eye(count, count - 1, -1)
    if kind == "sum":
        return np.vstack([np.eye(count - 1), np.full(count - 1, -1.0)])
    if kind == "helmert":
        return np.eye(count, count - 1, -1) * np.arange(1, count) - np.tri(count - 1, count).T
    # The kind is "poly": orthonormal polynomials in equally spaced scores, without the constant.
    scores = np.arange(count) - (count - 1) / 2
    _, _, by_degree = lanczos(scores, np.ones(count), count - 1)
    polynomials = by_degree[1:].T
    return np.where(np.abs(polynomials) < 1e-15, 0.0, polynomials)


def contrast_names(kind: Contrast, levels: Sequence[str]) -> list[str]:
    """Return the suffix that R adds to the factor's name for each column of contrasts."""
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
    """Check the contrast that the user gave for a factor, and return it as a `Contrast`.

    `given` is the name of a kind, a matrix, a dict of columns, or a table whose rows are labelled
    with the levels. `factor` is the factor's name, for messages.
    """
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
    basis = np.column_stack([np.ones(count), matrix])
    sizes = np.abs(basis).max(axis=0)
    can_be_scaled = np.isfinite(basis).all() and sizes.all()
    if not (can_be_scaled and np.linalg.cond(basis / sizes) < _MOST_CONDITION):
        raise LeastwiseError(
            f"The contrasts for {factor} must be finite, and independent of one another and of "
            "the constant."
        )
    names = names or [str(number) for number in range(1, count)]
    return OwnContrasts(tuple(levels), tuple(names), tuple(map(tuple, matrix.tolist())))


def _unpacked(given: Any, factor: str) -> tuple[list[str] | None, list[str] | None, Matrix]:
    """Return the row labels, column names and numbers of a user's contrast matrix.

    The labels are None, and the names are None or empty, if the matrix does not have usable ones.
    """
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
    are_names = all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys)
    names = keys if are_names else None
    return labels, names, matrix.reshape(len(matrix), -1)


@dataclass(frozen=True, eq=False)
class Contrasted(Factor):
    """A factor that carries the kind of contrast that `C()` gave it."""

    contrast: str = "treatment"


def with_contrast(
    object: Operand, contr: Operand | None = None, *, base: Operand | None = None
) -> Contrasted:
    """R's `C(f, sum)` and `C(f, base = 2)`, and patsy's `C(f, Sum)` and `C(f, Treatment("b"))`."""
    x = replace(object, value=as_factor(object))
    words = contr.labels() if contr else []
    word, *reference = words or ["treatment"]
    kind = word.lower().removeprefix("contr.")
    require_choice("The contrast in C()", kind, [*KINDS, "sas"])
    if base and (reference or kind != "treatment"):
        raise base.must_be("left out: only treatment contrasts have a base")
    if base or reference or kind == "sas":  # SAS takes the last level as the reference
        levels = learned_levels(object)
        first = levels[base.whole_number("base", 1, len(levels)) - 1] if base else levels[-1]
        if contr and reference:
            first = _patsy_reference(contr.constants()[-1], levels)
        x = replace(x, value=with_first_level(x, first))
        kind = "treatment"
    return replace(Contrasted(**vars(x.factor())), contrast=kind)


def treatment(reference: Operand | None = None) -> tuple[Any, ...]:
    """patsy's `Treatment`, which gives `C()` the word "treatment" and any reference level."""
    return ("treatment", *(reference.constants()[:1] if reference else ()))


def _patsy_reference(reference: object, levels: Sequence[str]) -> str:
    """Return the level that patsy's reference means.

    A number that is not itself a level is a position, counted from 0 or, if negative, from the end.
    """
    is_position = isinstance(reference, float) and reference in range(-len(levels), len(levels))
    label = label_of(reference)
    return levels[int(label)] if is_position and label not in levels else label
