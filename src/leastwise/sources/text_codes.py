"""Numbering the distinct texts of a Polars column."""

from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Indices

if TYPE_CHECKING:
    import polars as pl


def text_codes(texts: "pl.Series") -> tuple[Indices, list[str]]:
    """A code for each row, or −1 if it is missing, and the text of each code.

    Polars hashes text many times faster than it makes categories of it. So each slot of a table
    elects one of the rows that hash to it, and rows whose text is another's try again.
    """
    codes, levels = np.full(len(texts), -1), list[str]()
    rows = np.flatnonzero(texts.is_not_null().to_numpy()) if texts.has_nulls() else None
    while len(waiting := texts if rows is None else texts.gather(rows)):
        size = 2 ** min(len(waiting).bit_length() + 1, 22)
        slots = waiting.hash(len(levels)).to_numpy().view(np.intp) & (size - 1)
        table = np.zeros(size, np.int32)
        table[slots] = np.arange(1, len(waiting) + 1, dtype=np.int32)
        used = np.flatnonzero(table != 0)
        elected = waiting.gather(table[used] - 1)
        table[used] = np.arange(len(used))
        places = table.take(slots)
        codes[slice(None) if rows is None else rows] = places + len(levels)
        others = np.flatnonzero((elected.gather(places) != waiting).to_numpy())
        rows, levels = others if rows is None else rows[others], levels + elected.to_list()
    return codes, levels
