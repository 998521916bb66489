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
    holders = {pure: (t.columns, t.parts) for t in reversed(design.terms) for pure in pure_terms(t)}
    holders[PureTerm()] = range(1), ()
    contrasted = {v.text: Part(variable) for v, variable in design.variables.items()}
    matrix = np.zeros((design.width + 2, other.width + 2))
    matrix[0, 0] = matrix[-1, -1] = 1
    for term in other.terms:
        mixtures = {part.label: _mixture(part, contrasted[part.label]) for part in term.parts}
        for dropped in subsets([label for label, m in mixtures.items() if m[0].any()]):
            if (pure := term.term.members - dropped) not in holders:
                return None
            columns, parts = holders[pure]
            holder_to_pure = kronecker([_toward(pure, part, contrasted) for part in parts])
            pure_to_term = kronecker([m[1:] if x in pure else m[:1] for x, m in mixtures.items()])
            order = _reordering(pure, parts, term.parts, contrasted)
            matrix[np.ix_(columns, term.columns)] += holder_to_pure[:, order] @ pure_to_term
    return matrix


def subsets(labels: list[str]) -> Iterator[frozenset[str]]:
    for size in range(len(labels) + 1):
        yield from map(frozenset, itertools.combinations(labels, size))


def pure_terms(term: CodedTerm) -> Iterator[PureTerm]:
    """Those that a term spans. A factor with a column for every level spans the constant too."""
    for dropped in subsets([part.label for part in term.parts if part.all_levels]):
        yield term.term.members - dropped


def _mixture(part: Part, contrasted: Part) -> Matrix:
    """The part's columns as mixtures of the constant (first row) and the contrasts (the rest)."""
    if part == contrasted:
        return np.eye(part.width + 1, part.width, -1)
    basis = np.column_stack([np.ones(len(part.variable.levels)), contrasted.coding()])
    shares = np.linalg.solve(basis, part.coding())
    return np.where(np.abs(shares) < 1e-14, 0.0, shares)


def _toward(pure: PureTerm, part: Part, contrasted: Mapping[str, Part]) -> Matrix:
    """From a part's columns to its contrasts or, if the pure term lacks it, to the constant."""
    if part.label not in pure:
        return np.ones((part.width, 1))  # the columns for all levels add up to the constant
    return contrasted[part.label].coding() if part.all_levels else np.eye(part.width)


def _reordering(
    pure: PureTerm, held: Sequence[Part], wanted: Sequence[Part], contrasted: Mapping[str, Part]
) -> Indices:
    """`a:b` and `b:a` have the same columns in another order, as the first part varies fastest."""
    before, after = ([p.label for p in parts[::-1] if p.label in pure] for parts in (held, wanted))
    widths = [contrasted[label].width for label in before]
    columns = np.arange(np.prod(widths, dtype=int)).reshape(widths)
    return columns.transpose([before.index(label) for label in after]).ravel()
