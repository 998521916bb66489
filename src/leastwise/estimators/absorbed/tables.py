"""`fixed_effects`: the absorbed effects themselves, normalized as fixest does."""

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
    """A table for each effect, from its `estimates` and the connected `sets` of each pair.

    The first effect that was written holds the intercept. In each connected set, the first level
    of every other effect is 0.
    """
    found = fit.effects
    effects = [x.effect for x in found.levels]
    first, *others = map(effects.index, fit.design.formula.absorbed)
    values, orders = [x.copy() for x in estimates], [x.order() for x in found.levels]
    values[first] += fit.estimated.values[0]
    tables = {}
    for k in others:
        own, firsts = sets[k, first] if k < first else sets[first, k][::-1]
        _, leading = np.unique(own[orders[k]], return_index=True)
        baselines = values[k][orders[k][leading]]
        values[k] -= baselines[own]
        values[first] += baselines[firsts]
    for k in (first, *others):
        levels, order = found.levels[k], orders[k]
        keys = _keys(fit.design, levels, order)
        labels = ["_".join(map(label_of, row)) for row in zip(*keys.values(), strict=True)]
        columns: dict[str, Labels] = {"estimate": values[k][order]}
        if len(effects) == 2 and sets[0, 1][k].any():
            columns["set"] = sets[0, 1][k][order] + 1
        tables[levels.label] = Table(labels, columns, keys=keys, notes=found.notes)
    return tables


def _keys(design: Design, levels: EffectLevels, order: Labels) -> dict[str, Labels]:
    """Whole numbers become integers again, so that they join to the data, and times their text."""
    keys = {}
    for variable, values in zip(levels.effect.variables, levels.values(), strict=True):
        name = getattr(variable, "name", variable.text)
        unit = "days" if traits(variable).counts_days else design.kinds.get(name)
        if values.dtype != object and (unit == "days" or unit == "seconds"):
            clock = Times(values, unit, design.zones.get(name))
            values = np.array(list(map(clock.label, identities(values).tolist())), object)
        if np.iscomplexobj(values):
            values = np.array(list(map(whole_number, values)), object)
        is_whole = values.dtype != object and not (values % 1).any()
        keys[name] = values[order].astype(int if is_whole else values.dtype)
    return keys
