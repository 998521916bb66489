"""The tables of `fixed_effects()`: the absorbed effects themselves, normalized as fixest does."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.data.sources.long_numbers import identities, whole_number
from leastwise.data.sources.times import Times
from leastwise.design.design import Design
from leastwise.design.effect_levels import EffectLevels
from leastwise.design.functions import traits
from leastwise.fitting.fit import Fit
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
        levels, order = absorbed.levels[k], orders[k]
        keys = _keys(fit.design, levels, order)
        labels = ["_".join(map(label_of, row)) for row in zip(*keys.values(), strict=True)]
        columns: dict[str, Labels] = {"estimate": values[k][order]}
        if len(effects) == 2 and sets[0, 1][k].any():  # there is more than one connected set
            columns["set"] = sets[0, 1][k][order] + 1
        tables[levels.label] = Table(labels, columns, keys=keys, notes=absorbed.notes)
    return tables


def _keys(design: Design, levels: EffectLevels, order: Labels) -> dict[str, Labels]:
    """Return a column for each variable of an effect, with its value in every level, in `order`.

    Whole numbers become integers again, so that the table joins to the data. Times become text.
    """
    keys = {}
    for variable, values in zip(levels.effect.variables, levels.values(), strict=True):
        name = getattr(variable, "name", variable.text)
        unit = "days" if traits(variable).counts_days else design.kinds.get(name)
        if values.dtype != object and (unit == "days" or unit == "seconds"):
            clock = Times(values, unit, design.zones.get(name))
            exact_values = identities(values).tolist()
            values = np.array(list(map(clock.label, exact_values)), object)
        if np.iscomplexobj(values):  # an integer too long for a float is held in two parts
            values = np.array(list(map(whole_number, values)), object)
        is_whole = values.dtype != object and not (values % 1).any()
        keys[name] = values[order].astype(int if is_whole else values.dtype)
    return keys
