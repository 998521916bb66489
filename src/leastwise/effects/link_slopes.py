"""The sums behind the average slopes of a fit with a link, and their gradients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.design.matrix import ModelMatrix
from leastwise.effects.focus import Focus
from leastwise.effects.term_sums import TermSums
from leastwise.fitting.fit import Fit
from leastwise.support.arrays import Indices, Matrix, Vector


def changes_through_link(
    fit: Fit,
    foci: Sequence[Focus],
    rows: TermSums,
    groups: Indices,
    observed: ModelMatrix,
    weights: Vector | None,
) -> NDArray[Any]:
    """Return one setting's part of `SlopePlan.sums`, by contrast, group and column.

    A slope is a difference of the mean μ(η) between two scenarios, divided by their distance.
    The gradient of μ(η) in the coefficients is μ′(η) x. But absorbed effects move with the
    coefficients, and take back the part of x that they explain in the `observed` rows.
    """
    design = rows.design
    count = len(rows.sizes)
    effects, explained = fit.effects.of_rows(observed), _explained_by_effects(fit, observed)
    counts = 1 if weights is None else weights

    def predictor(scenario: ModelMatrix) -> Vector:
        linear = fit.without_effects(replace(scenario, terms=fit.design.terms))[0]
        return linear if effects is None else linear + effects

    def totals(scenario: ModelMatrix, linear: Vector, size: Any) -> Matrix:
        """Each group's sums of μ′(η) x and then of μ(η), with every row divided by `size`."""
        slopes = fit.link.slope(linear) / size
        sums = TermSums(design, scenario, groups, count, slopes)
        by_term = [sums.of(term.parts)[0] for term in design.terms]
        means = np.bincount(groups, fit.link.mean(linear) / size, count)
        found = np.column_stack([sums.sizes, *by_term, means])
        for column, part in enumerate(explained):
            found[:, column] -= np.bincount(groups, slopes * part, count)
        return found

    blocks = []
    for focus in foci:
        scenarios, size = focus.scenarios(design, rows.matrix)
        (baseline, before), *others = ((each, predictor(each)) for each in scenarios)
        first = totals(baseline, before, size / counts)
        for scenario, after in others:
            change = totals(scenario, after, size / counts) - first
            # A mean that separation puts on its bound has no gradient, but is not thereby
            # known.
            crosses = (np.isinf(before) | np.isinf(after)) & (before != after)
            change[np.unique(groups[crosses]), 0] = np.inf
            blocks.append(change)
    return np.array(blocks)


def _explained_by_effects(fit: Fit, matrix: ModelMatrix) -> Matrix:
    """What any absorbed effects explain of each column of [1, X], with a row for each column."""
    if not fit.design.formula.absorbed:
        return np.empty((0, matrix.size))
    return np.asarray(matrix.dense() - fit.effects.regressors(matrix).dense())
