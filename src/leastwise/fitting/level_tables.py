"""Tables with a row for each level of a grouping, such as those of absorbed or random effects."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.data.sources.long_numbers import identities, whole_number
from leastwise.data.sources.times import Times
from leastwise.design.design import Design
from leastwise.design.effect_levels import EffectLevels
from leastwise.design.functions import traits
from leastwise.support.arrays import Labels
from leastwise.support.display.table import Table


def level_table(
    design: Design,
    levels: EffectLevels,
    columns: Mapping[str, Labels],
    separator: str,
    notes: Sequence[str] = (),
) -> Table:
    """Return the `columns`, which have a value for each level, with the levels sorted and named.

    The name of a level of several variables joins their values by the `separator`.
    """
    order = levels.order()
    keys = _keys(design, levels, order)
    labels = [separator.join(map(label_of, row)) for row in zip(*keys.values(), strict=True)]
    return Table(labels, {name: x[order] for name, x in columns.items()}, keys=keys, notes=notes)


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
