"""The tables of `fixed_effects()`: the absorbed effects themselves, normalized as fixest does."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.fitting.level_tables import level_table
from leastwise.support.arrays import Indices, Labels, Vector
from leastwise.support.display.table import Table


def normalized_tables(
    fit: Fit, estimates: Sequence[Vector], sets: Mapping[tuple[int, int], tuple[Indices, Indices]]
) -> dict[str, Table]:
    """Return a table for each effect, with the estimate of every level.

    `estimates` has each effect's values before they are normalized. `sets` has, for each pair of
    effects, the connected set of every level of both. Within such a set, a constant can move from
    one effect to the other without changing the fit.

    The effect that comes first in the formula holds the intercept. In each connected set, the first
    level of every other effect is 0.
    """
    absorbed = fit.effects
    effects = [x.effect for x in absorbed.levels]
    # The effects are stored largest first. These are their places in the order of the formula.
    first, *others = map(effects.index, fit.design.formula.absorbed)
    values = [x.copy() for x in estimates]
    orders = [x.order() for x in absorbed.levels]
    values[first] += fit.estimated.values[0]  # the hidden intercept
    for k in others:
        if k < first:
            own_sets, first_sets = sets[k, first]
        else:
            first_sets, own_sets = sets[first, k]
        _, leading = np.unique(own_sets[orders[k]], return_index=True)
        baselines = values[k][orders[k][leading]]
        values[k] -= baselines[own_sets]
        values[first] += baselines[first_sets]

    tables = {}
    for k in (first, *others):
        levels = absorbed.levels[k]
        columns: dict[str, Labels] = {"estimate": values[k]}
        if len(effects) == 2 and sets[0, 1][k].any():  # there is more than one connected set
            columns["set"] = sets[0, 1][k] + 1
        tables[levels.label] = level_table(fit.design, levels, columns, "_", absorbed.notes)
    return tables
