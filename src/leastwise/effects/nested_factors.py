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


def find_nests(design: Design, seen: Mixture) -> list[tuple[Dimension, Dimension]]:
    """The pairs of an outer factor and an inner one that is nested in it.

    `seen` holds the combinations of levels that occur in the rows. The nesting may show in those,
    or in the formula, as it does in `a / b`.
    """
    size = len(seen.weights)

    def count(*dimensions: Dimension) -> int:
        return len(distinct([seen.values[d] for d in dimensions], size)[0])

    def terms_of(d: Dimension) -> set[object]:
        return {term for term in design.formula.terms if label(d) in term.members}

    def is_nested(outer: Dimension, inner: Dimension) -> bool:
        # In the rows, each inner level occurs with only one outer level.
        if 1 < count(outer) < count(inner) == count(outer, inner):
            return True
        # In the formula, the inner factor appears only with the outer one, and some cell is empty.
        is_only_with_outer = set() < terms_of(inner) < terms_of(outer)
        return is_only_with_outer and count(outer, inner) < count(outer) * count(inner)

    return [pair for pair in itertools.permutations(seen.values, 2) if is_nested(*pair)]


def nested_weights(
    seen: Mixture, cells: Mapping[Dimension, Vector], is_proportional: bool
) -> Mixture:
    """The mixture that averages each cell over the nested combinations that occur within it.

    `seen` holds those combinations, and `cells` the values of the dimensions that the table shows.
    If `is_proportional`, the combinations keep the weights in `seen`. Otherwise the weight is split
    equally among the outer levels, then equally among the inner levels of each, and so on.
    """
    size = len(seen.weights)
    shown = [d for d in seen.values if d in cells]
    # The dimensions that are averaged over go from outer to inner, which is by number of levels.
    free = sorted(
        (d for d in seen.values if d not in cells),
        key=lambda d: (len(set(seen.values[d])), label(d)),
    )
    if is_proportional:
        weights = seen.weights[:, 0]
    else:
        weights = np.ones(size)
        for depth in range(len(free)):
            _, parents = distinct([seen.values[d] for d in shown + free[:depth]], size)
            children, _ = distinct([parents, seen.values[free[depth]]], size)
            weights = weights / np.bincount(parents[children])[parents]
    by_cell = weights[:, None]
    for d in shown:
        by_cell = by_cell * (seen.values[d][:, None] == cells[d])
    return Mixture({d: seen.values[d] for d in free}, ratio(by_cell, by_cell.sum(axis=0)))
