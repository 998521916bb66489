"""The levels of an absorbed effect. There may be millions, so they are arrays and never names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.collation import in_level_order
from leastwise.design.evaluate import evaluate
from leastwise.design.ids import Ids, Numbering
from leastwise.design.operand import Learned
from leastwise.formula.formula import Term
from leastwise.support.arrays import Indices, Labels, Mask


def ids_of(effect: Term, chunk: Chunk, learned: Learned) -> list[Ids]:
    """For each of the effect's variables."""
    return [Ids.of(x, slice(None)) for x in evaluate(effect.variables, chunk, learned)]


@dataclass(frozen=True)
class EffectLevels:
    effect: Term
    variables: Sequence[Ids]  # each with a row for every level

    @property
    def label(self) -> str:
        return self.effect.as_effect

    @property
    def count(self) -> int:
        return len(self.variables[0].codes)

    def codes(self, rows: Sequence[Ids]) -> Indices:
        """The level of each row, from the ids of its variables, or −1 if that is unknown."""
        if len(rows) == 1:
            return self._numberings[0].places_of(rows[0])
        *own, of_combinations = self._numberings
        places = [x.places_of(ids) for x, ids in zip(own, rows, strict=True)]
        return of_combinations.find(self._keys(places))

    def only(self, levels: Mask) -> "EffectLevels":
        return EffectLevels(self.effect, [Ids(x.labels, x.codes[levels]) for x in self.variables])

    def values(self) -> list[Labels]:
        """For each variable, its value at every level."""
        return [ids.labels[ids.codes] for ids in self.variables]

    def order(self) -> Indices:
        """As R would sort the levels, by the first variable first."""
        return np.lexsort([_ranks(ids.labels)[ids.codes] for ids in reversed(self.variables)])

    @cached_property
    def _numberings(self) -> list[Numbering]:
        """Of the one variable, or of each and then of their combinations."""
        if len(self.variables) == 1:
            return [Numbering(self.values()[0])]
        keys = self._keys([ids.codes for ids in self.variables])
        return [*(Numbering(ids.labels) for ids in self.variables), Numbering(keys)]

    def _keys(self, codes: Sequence[Indices]) -> Indices:
        sizes = [ids.count + 1 for ids in self.variables]
        return np.ravel_multi_index([each + 1 for each in codes], sizes)

    def __getstate__(self) -> dict[str, object]:
        return {"effect": self.effect, "variables": self.variables}


def _ranks(labels: Labels) -> Labels:
    """Numbers that sort as the labels do."""
    if labels.dtype != object:
        return labels
    return Numbering(np.array(in_level_order(labels), object)).find(labels)
