"""`pad=True`: results with a place for every row of the data, as R's `na.exclude` gives them.

The rows are those of the whole table that the model was given, whatever `subset` or `by` chose.
"""

from collections.abc import Callable

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Vector
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_switch


def for_each_row(data: FittedData[Fit], task: Callable[[FittedChunk], Vector], pad: bool) -> Vector:
    """Return the value of `task` for each row used. With `pad`, every other row gets NaN."""
    require_switch("pad", pad)
    if not pad:
        return data.gather(task, is_dense=False)
    names, values = data.named(task, counted_only=False, is_dense=False)
    padded = np.full(data.problem.source.count(), np.nan)
    padded[names.positions] = values
    return padded


def padded_if(pad: bool, table: Table, source: Source | None) -> Table:
    """Return a table of some rows of `source`. With `pad`, it gets a row of NaN for each other."""
    require_switch("pad", pad)
    if not pad:
        return table
    own = table._rows
    assert isinstance(own, RowNames) and source is not None
    if own.index is None:
        every = RowNames(np.arange(source.count()))
    elif whole := source.unfiltered():
        every = RowNames.joined(list(whole.map(Chunk.names, whole.names[:1])))
    else:
        raise LeastwiseError(
            "pad=True needs the labels of the rows that were left out, which a pickle does not "
            "keep. Fit the model again with update(data=...)."
        )
    columns = []
    for name, values in table.items():
        padded = np.full(len(every), np.nan)
        padded[own.positions] = values
        columns.append((name, padded))
    return table._part(every, columns, table._layout, ())
