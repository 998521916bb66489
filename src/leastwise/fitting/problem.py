"""The problem that an estimator is given: a design, and the rows to fit it to.

The fit and every later pass encode their rows here, so that all of them see the same rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix

if TYPE_CHECKING:
    from leastwise.fitting.fit import Fit
    from leastwise.fitting.observations import Observations
    from leastwise.linalg.triangle import Triangle

# An estimator may change the rows before it solves, for example by reweighting them.
RowTransform: TypeAlias = Callable[[ModelMatrix], ModelMatrix]
# An encoder turns a chunk into a model matrix. It is `encode` with its first two arguments bound.
Encoder: TypeAlias = Callable[..., ModelMatrix]


@dataclass(frozen=True)
class Problem:
    """A design and a source of rows, with an optional change to those rows and a starting point."""

    design: Design
    source: Source
    transform: RowTransform | None = None
    # An estimator that iterates may start from this fit to much the same rows.
    start: "Fit | None" = None
    keeps_sample: bool = False  # This asks the first pass to put a sample in its `Observations`.
    # If the pass that found the design's levels also reduced the rows, this is its result.
    reduced: "tuple[Observations, Triangle] | None" = None

    @property
    def encoder(self) -> Encoder:
        """Return the function that turns a chunk into this problem's model matrix.

        The function may be sent to a cluster, and so must not hold the source.
        """
        return partial(encode, self.design, self.transform)


def encode(
    design: Design, transform: RowTransform | None, chunk: Chunk, assume_finite: bool = False
) -> ModelMatrix:
    """Return the model matrix of a chunk, after any transform.

    `assume_finite` skips the search for missing values in plain numeric columns. It is ignored if
    there is a transform, which must not be given incomplete rows.
    """
    return transform(design.encode(chunk)) if transform else design.encode(chunk, assume_finite)
