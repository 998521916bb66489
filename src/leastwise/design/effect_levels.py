"""The levels of an absorbed effect. There may be millions, so they are held in arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.collation import in_level_order
from leastwise.design.evaluate import evaluate
from leastwise.design.ids import Ids, Numbering
from leastwise.design.operand import Learned
from leastwise.formula.formula import Term
from leastwise.support.arrays import Indices, Labels, Mask
from leastwise.support.caching import cached_property


def ids_of(effect: Term, chunk: Chunk, learned: Learned) -> list[Ids]:
    """Return the ids of the chunk's rows in each of the effect's variables."""
    return [Ids.of(x, slice(None)) for x in evaluate(effect.variables, chunk, learned)]


@dataclass(frozen=True)
class EffectLevels:
    """The levels of one absorbed effect. Each is a combination of its variables' values."""

    effect: Term
    variables: Sequence[Ids]  # for each variable, its id at every level of the effect

    @property
    def label(self) -> str:
        return self.effect.as_effect

    @property
    def count(self) -> int:
        return len(self.variables[0].codes)

    def codes(self, rows: Sequence[Ids]) -> Indices:
        """Return the level of each row, or −1 if the effect has no such level.

        `rows` holds the rows' ids in each of the effect's variables, as `ids_of` returns them.
        """
        if len(rows) == 1:
            return self._numberings[0].places_of(rows[0])
        *of_variables, of_combinations = self._numberings
        places = [x.places_of(ids) for x, ids in zip(of_variables, rows, strict=True)]
        return of_combinations.find(self._combined_codes(places))

    def only(self, levels: Mask) -> "EffectLevels":
        """Return the effect with only the levels that the mask selects."""
        return EffectLevels(self.effect, [Ids(x.labels, x.codes[levels]) for x in self.variables])

    def values(self) -> list[Labels]:
        """Return, for each variable, its value at every level."""
        return [ids.labels[ids.codes] for ids in self.variables]

    def order(self) -> Indices:
        """Return the permutation that sorts the levels, with the first variable varying slowest."""
        return np.lexsort([_ranks(ids.labels)[ids.codes] for ids in reversed(self.variables)])

    @cached_property
    def _numberings(self) -> list[Numbering]:
        """A lookup for each variable's labels and, if there are several, for their combinations."""
        if len(self.variables) == 1:
            return [Numbering(self.values()[0])]
        keys = self._combined_codes([ids.codes for ids in self.variables])
        return [*(Numbering(ids.labels) for ids in self.variables), Numbering(keys)]

    def _combined_codes(self, codes: Sequence[Indices]) -> Indices:
        """Return one integer for each combination of the variables' codes, which may include −1."""
        sizes = [ids.count + 1 for ids in self.variables]
        return np.ravel_multi_index([each + 1 for each in codes], sizes)

    def __getstate__(self) -> dict[str, object]:
        """Leave the cached lookups out of a pickle, since they can be built again."""
        return {"effect": self.effect, "variables": self.variables}


def _ranks(labels: Labels) -> Labels:
    """Return numbers that sort as the labels do when they are the levels of a factor."""
    if labels.dtype != object:
        return labels
    return Numbering(np.array(in_level_order(labels), object)).find(labels)
