"""What there is to fit. The fit and every later pass get their rows here, and so see the same."""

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

# How an estimator changes the rows before it solves: by reweighting them, for example.
RowTransform: TypeAlias = Callable[[ModelMatrix], ModelMatrix]
Encoder: TypeAlias = Callable[..., ModelMatrix]


@dataclass(frozen=True)
class Problem:
    design: Design
    source: Source
    transform: RowTransform | None = None
    # A fit to much the same rows, from which an estimator that iterates may start.
    start: "Fit | None" = None

    @property
    def encoder(self) -> Encoder:
        """`encode` for a pass. It may travel to a cluster, and so must not hold the source."""
        return partial(encode, self.design, self.transform)


def encode(
    design: Design, transform: RowTransform | None, chunk: Chunk, assume_finite: bool = False
) -> ModelMatrix:
    return transform(design.encode(chunk)) if transform else design.encode(chunk, assume_finite)
