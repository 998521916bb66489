"""Recognising a row that sums up others, among the first rows of a file or its last."""

import re
from collections import Counter

import numpy as np
import polars as pl

from leastwise.arrays import Mask, Vector
from leastwise.files.header import Header
from leastwise.files.sheet import HEAD_ROWS, LAST_ROWS, Cells

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?|.{1,30} )?"
    r"(totals?|totale|totaal|sums?|summe|suma|gesamt|insgesamt|合计|合計)\b.{0,20}"
)
_AVERAGE = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne|media|promedio|overall|all)\W*")
_OTHER_SUMMARY = re.compile(r"(?i)(sd|se|st\.? ?dev|std\.?( dev)?|median|min|max|count|n)\W*")
_PLAIN_TOTAL = re.compile(r"(?i)(grand )?totals?\W*")
_SUBTOTAL = re.compile(r"(?i)sub-? ?total\W*")


class TotalsWatch:
    """Keeps running sums, so that those rows can be judged however long the file is."""

    def __init__(self, header: Header) -> None:
        self._texts = {row.line: row.cells for row in header.body}
        self._sums: Vector | float = 0.0
        self._counts: Vector | float = 0.0
        self._numbers: dict[int, Vector] = {}  # by line, for the first rows and the last
        self._levels: pl.DataFrame | None = None

    def see(self, frame: pl.DataFrame, cells: Cells) -> None:
        if not frame.height:
            return
        numeric = [column for column in frame if column.dtype == pl.Float64]
        self._sums += np.array([column.sum() for column in numeric], float)
        self._counts += np.array([column.count() for column in numeric], float)
        first = slice(0 if self._numbers else HEAD_ROWS)
        for rows in (first, slice(-LAST_ROWS, None)):
            lines = cells.lines[rows].tolist()
            values = np.reshape([c[rows].to_numpy() for c in numeric], (len(numeric), len(lines)))
            self._numbers.update(zip(lines, values.T, strict=True))
        self._texts.update(cells.last_rows)
        self._levels = frame.tail(HEAD_ROWS)

    @np.errstate(all="ignore")
    def found(self) -> int | None:
        """The line of such a row."""
        lines = [line for line in self._numbers if line in self._texts]
        if not lines:
            return None
        values = np.array([self._numbers[line] for line in lines])
        labels = self._summary_labels(lines)
        is_data = np.array([label is None for label in labels])
        filled = np.flatnonzero(~np.isnan(values).all(axis=1))
        last_data = max(filled[is_data[filled]], default=-1)
        counts = self._counts - (~np.isnan(values[~is_data])).sum(axis=0)
        sums = self._sums - np.nansum(values[~is_data], axis=0)
        group_start = 0
        for row in np.flatnonzero(~is_data).tolist():
            label, group, group_start = str(labels[row]), values[group_start:row], row + 1
            if _PLAIN_TOTAL.fullmatch(label) and row > last_data:
                return lines[row]
            if _TOTAL.fullmatch(label):
                matches = _agree(values[row], sums, counts)
                matches |= _agree(values[row], np.nansum(group, axis=0), len(group))
            else:
                matches = _agree(values[row], sums / np.maximum(counts, 1), counts)
                matches &= bool(_AVERAGE.fullmatch(label))
            if matches.any() and (row > last_data or 2 * matches.sum() > len(matches)):
                return lines[row]
        if last_data >= 0 and self._sums_up_the_rest(lines[last_data], sums, counts):
            return lines[last_data]
        return None

    def _summary_labels(self, lines: list[int]) -> list[str | None]:
        """A word that several rows hold is a level, and labels no total."""
        assert self._levels is not None
        uses = Counter(cell.strip() for line in lines for cell in set(self._texts[line]))
        for column in self._levels:
            if not column.dtype.is_numeric():
                uses |= Counter(column.to_list())
        labels = {
            cell
            for cell, count in uses.items()
            if isinstance(cell, str)
            and not cell[:1].isdigit()
            and (_SUBTOTAL.fullmatch(cell) if count > 1 else _is_summary(cell))
        }
        return [
            next((cell for cell in map(str.strip, self._texts[line]) if cell in labels), None)
            if labels
            else None
            for line in lines
        ]

    def _sums_up_the_rest(self, line: int, sums: Vector, counts: Vector) -> bool:
        """With no label, one column can agree by chance, unless the row has a gap for a label."""
        values = self._numbers[line]
        matches = _agree(values, sums - values, counts - 4, 1e-4) & (np.abs(values) > 3)
        return int(matches.sum()) >= (2 if all(map(str.strip, self._texts[line])) else 1)


def _is_summary(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (_TOTAL, _AVERAGE, _OTHER_SUMMARY))


def _agree(values: Vector, expected: Vector, count: Vector | int, tolerance: float = 0.01) -> Mask:
    is_close = np.isclose(values, expected, rtol=tolerance, atol=0)
    return np.asarray(is_close & (values != 0) & (count >= 2))
