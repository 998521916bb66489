"""One design's columns as combinations of another's, found without any rows.

A submodel is not always a slice of columns: dropping `x` from `x + x:f` recodes `x:f`. But any
coding of a factor is a mixture of the constant and its contrasts. Expanding each factor of a term
that way splits the term into *pure* terms, in which every factor has its contrasts, and the larger
design either spans a pure term or does not.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.arrays import Matrix
from leastwise.design.coding import CodedTerm, Part
from leastwise.design.design import Design


def shared_columns(design: Design, other: Design) -> list[int] | None:
    """The columns of `design` that make up `other`, if it simply is some of them."""
    known = {term.term.label: term for term in design.terms}
    columns: list[int] = []
    for term in other.terms:
        twin = known.get(term.term.label)
        if twin is None or (term.factors and twin.parts != term.parts):
            return None
        columns += twin.columns
    return columns


def express(design: Design, other: Design) -> Matrix | None:
    """M with `[1, X_other, y] = [1, X, y] @ M`, or None if the terms alone do not show one."""
    spanned = {pure: term for term in reversed(design.terms) for pure in pure_terms(term)}
    own = {v.text: Part(variable) for v, variable in design.variables.items()}
    matrix = np.zeros((design.width + 2, other.width + 2))
    matrix[0, 0] = matrix[-1, -1] = 1
    for term in other.terms:
        mixtures = {_key(part): _mixture(own[_key(part)], part) for part in term.parts}
        droppable = [key for key, (constant, _) in mixtures.items() if constant.any()]
        for dropped in subsets(droppable):
            pure = term.term.members - dropped
            if pure and pure not in spanned:
                return None
            supplier = spanned[pure] if pure else None
            rows = supplier.columns if supplier else range(1)
            block = _block(supplier.parts if supplier else (), term.parts, pure, mixtures, own)
            matrix[rows.start : rows.stop, term.start : term.start + term.width] += block
    return matrix


def _key(part: Part) -> str:
    return part.variable.expression.text


def subsets(keys: list[str]) -> Iterator[frozenset[str]]:
    for size in range(len(keys) + 1):
        yield from map(frozenset, itertools.combinations(keys, size))


def pure_terms(term: CodedTerm) -> Iterator[frozenset[str]]:
    for dropped in subsets([_key(part) for part in term.parts if part.all_levels]):
        yield term.term.members - dropped


def _mixture(pure: Part, part: Part) -> tuple[Matrix, Matrix]:
    """How much of the constant, and of each of the pure part's columns, the part's columns hold."""
    if part == pure:
        return np.zeros(part.width), np.eye(part.width)
    contrasts = pure.coding()
    weights = np.linalg.solve(np.column_stack([np.ones(len(contrasts)), contrasts]), part.coding())
    weights[np.abs(weights) < 1e-14] = 0
    return weights[0], weights[1:]


def _block(
    supplied: tuple[Part, ...],
    wanted: tuple[Part, ...],
    pure: frozenset[str],
    mixtures: dict[str, tuple[Matrix, Matrix]],
    own: dict[str, Part],
) -> Matrix:
    """From the supplying term's columns, through one pure term, to the wanted term's columns."""
    count = len(supplied)
    axis_out = {_key(part): count + i for i, part in enumerate(wanted)}
    factors: list[Any] = [np.ones(()), []]
    for axis, part in enumerate(supplied):
        if (key := _key(part)) in pure:
            through = own[key].coding() @ mixtures[key][1] if part.all_levels else mixtures[key][1]
            factors += [through, [axis, axis_out[key]]]
        else:  # the columns for all levels add up to the constant
            factors += [np.ones(part.width), [axis]]
    for key in axis_out.keys() - pure:
        factors += [mixtures[key][0], [axis_out[key]]]
    slowest_first = [*reversed(range(count)), *reversed(axis_out.values())]
    block: Matrix = np.einsum(*factors, slowest_first)
    return block.reshape(int(np.prod(block.shape[:count])), -1)
