"""How the levels of a grouping are saved, for absorbed and for random effects."""

from typing import Any

import numpy as np
from pydantic import Field

from leastwise.design.effect_levels import EffectLevels
from leastwise.design.ids import Ids
from leastwise.formula.formula import Term
from leastwise.support.arrays import Labels
from leastwise.support.records import Number, Record, require_agreement


class SavedLevels(Record):
    """The levels of one grouping. Each innermost list has an entry for every level."""

    levels: list[list[Number] | list[str]]  # a list for each variable of the grouping
    # For each variable, what its levels lack if they have too many digits for a float.
    remainders: list[list[Number] | None] = Field(default_factory=list)

    @staticmethod
    def fields_of(levels: EffectLevels) -> dict[str, Any]:
        # In memory, a number too long for a float is complex, with its remainder as the imaginary
        # part.
        values = levels.values()
        return {
            "levels": [(x.real if np.iscomplexobj(x) else x).tolist() for x in values],
            "remainders": [x.imag.tolist() if np.iscomplexobj(x) else None for x in values],
        }

    def loaded(self, effect: Term, count: int, part: str) -> EffectLevels:
        """Check and rebuild `count` levels of the effect. `part` names the entry in an error."""
        is_shaped = len(self.levels) == len(effect) and {count} == set(map(len, self.levels))
        require_agreement(is_shaped and count > 0, part)
        labels = list(map(_labels, self.levels, self.remainders or [None] * len(self.levels)))
        is_distinct = len(set(zip(*labels, strict=True))) == count
        require_agreement(is_distinct and len(labels) == len(self.levels), part)
        return EffectLevels(effect, [Ids.joined([Ids(each, np.arange(count))]) for each in labels])


def _labels(levels: list[float] | list[str], remainders: list[float] | None) -> Labels:
    """Return one variable's levels as an array, with any remainders as the imaginary parts."""
    labels = np.array(levels, object if isinstance(levels[0], str) else float)
    return labels if remainders is None else labels.astype(float) + 1j * np.array(remainders)
