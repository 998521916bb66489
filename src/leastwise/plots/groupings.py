"""The groupings of a mixed model, as the sampled rows show them."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.group_effects import RandomLevels
from leastwise.fitting.sample import Sample
from leastwise.support.arrays import Indices, Vector


@dataclass(frozen=True)
class Grouping:
    """The random effects of one grouping, with the level of each row of a sample."""

    effects: RandomLevels
    codes: Indices

    def is_constant(self, values: Vector | Indices) -> bool:
        """Whether the rows of each level all have the same one of the `values`."""
        of_level = np.zeros(self.effects.levels.count, values.dtype)
        of_level[self.codes] = values
        # The columns of a basis such as poly(x, 2) can differ by rounding between equal values.
        return bool(np.abs(of_level[self.codes] - values).max() <= 1e-12 * np.ptp(values))


def groupings_of(sample: Sample) -> list[Grouping]:
    """Each grouping that has random effects. Any other kind of model has none."""
    return [Grouping(x, x.codes(sample.chunk)) for x in sample.fit.effects.random_levels]


def effects_that_hide(sample: Sample, values: Vector) -> Vector:
    """Each row's random effects, from only the groupings within which the `values` are constant.

    Such effects take up whatever the model misses in a predictor with these values. Without them
    the residuals would hug its line, however badly it fitted.
    """
    hiding = (x for x in groupings_of(sample) if x.is_constant(values))
    return sum((x.effects.part(sample.chunk, x.codes) for x in hiding), np.zeros(len(values)))
