"""Proving that a block of text is a plain table, at the speed of a few array operations.

Polars pads short rows, lets long ones pass once columns are selected, and loses rows after a stray
quotation mark. It is given only blocks in which none of that can happen.
"""

import numpy as np

from leastwise.arrays import Indices, Mask

_LINE_FEED, _QUOTE = b'\n"'


def regular_lines(block: bytes, separator: str, width: int) -> int:
    """The number of lines if each is one ended row of `width` cells, and else 0."""
    text = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(text == _LINE_FEED)
    before = _RunningCount(text == ord(separator))
    separators = before(ends)
    if b'"' in block:
        quotes = np.flatnonzero(text == _QUOTE)
        quotes_before = quotes.searchsorted(ends)
        outside = np.append(text[quotes[::2] - 1], text[quotes[1::2] + 1])
        may_border = (outside == ord(separator)) | (outside == _LINE_FEED) | (outside == _QUOTE)
        if (quotes_before % 2).any() or not may_border.all():
            return 0
        quoted = np.append(0, (before(quotes[1::2]) - before(quotes[::2])).cumsum())
        separators -= quoted[quotes_before // 2]
    is_regular = np.array_equal(separators, (width - 1) * np.arange(1, len(ends) + 1))
    return len(ends) if is_regular else 0


class _RunningCount:
    """How many marks lie before any position, from one count for each 64 of them."""

    def __init__(self, marks: Mask) -> None:
        packed = np.packbits(marks, bitorder="little")
        self.words = np.pad(packed, (0, -len(packed) % 8)).view("<u8")
        self.totals = np.bitwise_count(self.words).cumsum(dtype=np.intp)

    def __call__(self, positions: Indices) -> Indices:
        word, bit = positions >> 6, (positions & 63).astype(np.uint64)
        return np.asarray(self.totals[word] - np.bitwise_count(self.words[word] >> bit))
