"""Factors whose levels lie within those of another, as classes do within schools."""

import itertools
from collections.abc import Mapping

import numpy as np

from leastwise.design.design import Design
from leastwise.effects.dimensions import Dimension, label
from leastwise.effects.grid import Mixture
from leastwise.fitting.group_sums import distinct
from leastwise.support.arrays import Vector
from leastwise.support.distributions import ratio


def nests(design: Design, seen: Mixture) -> list[tuple[Dimension, Dimension]]:
    """Each outer factor with an inner one, by the rows or else by the formula, as in `a / b`."""
    size = len(seen.weights)

    def count(*dimensions: Dimension) -> int:
        return len(distinct([seen.values[d] for d in dimensions], size)[0])

    def terms_of(d: Dimension) -> set[object]:
        return {term for term in design.formula.terms if label(d) in term.members}

    return [
        (outer, inner)
        for outer, inner in itertools.permutations(seen.values, 2)
        if 1 < count(outer) < count(inner) == count(outer, inner)
        or (
            set() < terms_of(inner) < terms_of(outer)
            and count(outer, inner) < count(outer) * count(inner)
        )
    ]


def nested_weights(
    seen: Mixture, cells: Mapping[Dimension, Vector], is_proportional: bool
) -> Mixture:
    """Each cell is averaged over its own combinations: equally at each depth, or by size."""
    size = len(seen.weights)
    shown = [d for d in seen.values if d in cells]
    free = sorted(
        (d for d in seen.values if d not in cells),
        key=lambda d: (len(set(seen.values[d])), label(d)),
    )
    weights = seen.weights[:, 0] if is_proportional else np.ones(size)
    for depth in range(0 if is_proportional else len(free)):
        _, parents = distinct([seen.values[d] for d in shown + free[:depth]], size)
        children, _ = distinct([parents, seen.values[free[depth]]], size)
        weights = weights / np.bincount(parents[children])[parents]
    by_cell = weights[:, None]
    for d in shown:
        by_cell = by_cell * (seen.values[d][:, None] == cells[d])
    return Mixture({d: seen.values[d] for d in free}, ratio(by_cell, by_cell.sum(axis=0)))
