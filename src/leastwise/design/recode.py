"""One design's columns as combinations of another's, found without any rows.

A submodel is not always a slice of columns: dropping `x` from `x + x:f` recodes `x:f`. But any
coding of a factor is a mixture of the constant and the factor's contrasts. So a term is a sum of
*pure* terms, in which every factor has its contrasts: `x:f` with a column for every level is made
of the pure terms `x` and `x:f`. To recode a term, find each of its pure terms in the other design.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from leastwise.design.coding import CodedTerm, Part, kronecker
from leastwise.design.design import Design
from leastwise.support.arrays import Indices, Matrix

PureTerm: TypeAlias = frozenset[str]  # the labels of its variables; empty for the constant


def shared_columns(design: Design, other: Design) -> list[int] | None:
    """Return the columns of `design` that are those of `other`, or None if any is not there."""
    known = {term.term.label: term for term in design.terms}
    columns: list[int] = []
    for term in other.terms:
        twin = known.get(term.term.label)
        if twin is None or (term.factors and twin.parts != term.parts):
            return None
        columns += twin.columns
    return columns


def recoding_matrix(
    design: Design, other: Design, terms: Sequence[CodedTerm] | None = None
) -> Matrix | None:
    """Return M with `[1, X_other, y] = [1, X, y] @ M`, or None if the terms alone show none.

    `terms` may stand in for the other design's own, with other codings of the same columns.
    """
    # Each pure term is taken from the first term of the design that spans it.
    holders = {
        pure: (term.columns, term.parts)
        for term in reversed(design.terms)
        for pure in pure_terms(term)
    }
    holders[PureTerm()] = range(1), ()
    contrasted = {v.text: Part(variable) for v, variable in design.variables.items()}
    matrix = np.zeros((design.width + 2, other.width + 2))
    matrix[0, 0] = matrix[-1, -1] = 1
    for term in other.terms if terms is None else terms:
        mixtures = {part.label: _mixture(part, contrasted[part.label]) for part in term.parts}
        # A part that has a share of the constant also yields the pure terms without that part.
        with_constant = [label for label, mixture in mixtures.items() if mixture[0].any()]
        for dropped in subsets(with_constant):
            pure = term.term.members - dropped
            if pure not in holders:
                return None
            columns, parts = holders[pure]
            holder_to_pure = kronecker([_to_pure_coding(pure, part, contrasted) for part in parts])
            shares = [
                mixture[1:] if label in pure else mixture[:1] for label, mixture in mixtures.items()
            ]
            pure_to_term = kronecker(shares)
            order = _reordering(pure, parts, term.parts, contrasted)
            matrix[np.ix_(columns, term.columns)] += holder_to_pure[:, order] @ pure_to_term
    return matrix


def subsets(labels: list[str]) -> Iterator[frozenset[str]]:
    """Yield every subset of the labels, from the empty one up."""
    for size in range(len(labels) + 1):
        yield from map(frozenset, itertools.combinations(labels, size))


def pure_terms(term: CodedTerm) -> Iterator[PureTerm]:
    """Yield the pure terms that a term spans.

    A factor with a dummy for every level spans the constant too, so it may be in or out.
    """
    for dropped in subsets([part.label for part in term.parts if part.all_levels]):
        yield term.term.members - dropped


def _mixture(part: Part, contrasted: Part) -> Matrix:
    """Return the part's columns as combinations of the constant and the variable's contrasts.

    The first row holds the constant's coefficients. `contrasted` is the same variable as a pure
    term codes it.
    """
    if part == contrasted:
        return np.eye(part.width + 1, part.width, -1)
    basis = np.column_stack([np.ones(len(part.variable.levels)), contrasted.coding()])
    shares = np.linalg.solve(basis, part.coding())
    return np.where(np.abs(shares) < 1e-14, 0.0, shares)  # rounding must not add a pure term


def _to_pure_coding(pure: PureTerm, part: Part, contrasted: Mapping[str, Part]) -> Matrix:
    """Return the matrix that turns a part's columns into its contrasts.

    If the pure term lacks this variable, the matrix turns them into the constant instead.
    """
    if part.label not in pure:
        return np.ones((part.width, 1))  # the columns for all levels add up to the constant
    return contrasted[part.label].coding() if part.all_levels else np.eye(part.width)


def _reordering(
    pure: PureTerm, held: Sequence[Part], wanted: Sequence[Part], contrasted: Mapping[str, Part]
) -> Indices:
    """Return the permutation of a pure term's columns from the order `held` to that `wanted`.

    `a:b` and `b:a` have the same columns in different orders, since the first part varies fastest.
    """
    before = [part.label for part in reversed(held) if part.label in pure]
    after = [part.label for part in reversed(wanted) if part.label in pure]
    widths = [contrasted[label].width for label in before]
    columns = np.arange(np.prod(widths, dtype=int)).reshape(widths)
    return columns.transpose([before.index(label) for label in after]).ravel()
