"""Numbering the units of a cross-validation, and assigning them to folds at random.

A *unit* is a row, a group or a distinct time. Its number, and so its fold, does not depend on how
the rows happen to be cut into chunks.
"""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor
from leastwise.data.sources.source import Source
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.id_variables import complete_ids, require_no_arithmetic, with_ids_as_codes
from leastwise.design.ids import Ids, Numbering
from leastwise.design.recipe import columns_used
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Indices

# Up to this many units are shuffled all together into folds of equal size, for which they must
# first be counted. More units are shuffled within blocks of about this size, and need no count.
BLOCK_ROWS = 2**16


def random_folds(numbers: Indices, folds: int, seed: int, total: int) -> Indices:
    """Return the random fold of each of some units, which are numbered from 0 among `total`."""
    # The block size is rounded up to a multiple of `folds`, so that each fold gets an equal share.
    block_size = folds * -(-BLOCK_ROWS // folds)
    blocks = range(numbers.min() // block_size, numbers.max() // block_size + 1)
    length = block_size if total > BLOCK_ROWS else total
    shuffled = [np.random.default_rng([seed, block]).permutation(length) for block in blocks]
    fold_of_unit: Indices = np.concatenate(shuffled) % folds
    return fold_of_unit.take(numbers - blocks[0] * block_size)


def row_numbers(data: FittedData[Fit]) -> Callable[[Chunk], Indices]:
    """Return a function that numbers the fit's rows of positive weight consecutively from 0.

    The function takes a chunk of those rows. If the fit may have left out some rows of the data,
    a pass is needed to count how many remain in each chunk.
    """
    fit = data.fit
    recipe = fit.design.recipe
    is_partial = recipe.subset or data.problem.source.is_partial or fit.effects.levels
    if not (fit.observations.incomplete or is_partial or fit.is_weighted):
        return Chunk.positions

    def size_by_start(fitted: FittedChunk) -> dict[int, int]:
        positions = fitted.chunk.positions()[fitted.counted]
        return {positions[0]: len(positions)} if len(positions) else {}

    # A chunk is identified by the position in the data of its first row of positive weight.
    sizes = data.reduce(size_by_start, lambda a, b: a | b, is_dense=False)
    first_numbers = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    return lambda chunk: first_numbers[chunk.positions()[0]] + np.arange(chunk.size)


def key_numbers(
    data: FittedData[Fit], role: str, given: PerRow
) -> tuple[FittedData[Fit], list[str], Callable[[Chunk], Indices], int]:
    """Number the distinct groups or times in ascending order, which takes one pass.

    `role` is "groups" or "time", and `given` is the user's argument of that name. The results are
    the fit with a source that can read that argument, the data columns that it reads, a function
    that gives the number of each row's group or time, and how many distinct ones there are.
    """
    fit = data.fit
    key, source = per_row(role, given, data.problem.source, fit.design.recipe.variables)
    assert key is not None
    columns = columns_used([key], source)
    ids_in = partial(_ids, role, key, fit.design)
    if role == "groups":
        require_no_arithmetic("groups", key)
        source = with_ids_as_codes(source, columns, fit.design)

    def labels_in(fitted: FittedChunk) -> Ids:
        ids = ids_in(counted_rows(fitted))
        return Ids.joined([Ids(ids.labels, ids.codes[:0])])

    def all_labels(source: Source) -> tuple[FittedData[Fit], Ids]:
        readable = FittedData(fit, source)
        labels = readable.reduce(
            labels_in, lambda *both: Ids.joined(both), columns, is_dense=False, any_order=True
        )
        return readable, labels

    data, known = retry_on_stray_cells(source, all_labels)
    numbering = Numbering(known.labels)
    return data, columns, lambda chunk: numbering.places_of(ids_in(chunk)), known.count


def counted_rows(fitted: FittedChunk) -> Chunk:
    """Return the rows of positive weight, which are the only ones that belong to a fold."""
    return fitted.chunk[fitted.counted]


def _ids(role: str, key: Expression, design: Design, chunk: Chunk) -> Ids:
    """Return each row's group or time, refusing missing values and times that have no order."""
    values = evaluate_frozen(key, chunk, design.recipe.learned)
    if role == "time" and isinstance(values.value, Factor):
        raise values.must_be("numbers or dates, to put the rows in order")
    return complete_ids("group" if role == "groups" else "time", values)
