"""Recognising a last row that sums up the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?"
    r"(totals?|totale|totaal|sums?|summe|suma|gesamt|insgesamt|合计|合計)\b.{0,20}"
)
_AVERAGE = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne|media|promedio|overall|all)\W*")
_PLAIN_TOTAL = re.compile(r"(?i)(grand )?totals?\W*")


@dataclass
class TotalsWatch:
    """Keeps running sums, so that the last row can be judged however long the file is."""

    sums: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    tail: pl.DataFrame | None = None
    last_row: Sequence[str] = ()

    def see(self, frame: pl.DataFrame, last_row: Sequence[str]) -> None:
        if frame.height:
            self.tail, self.last_row = frame.tail(300), last_row
        for column in frame:
            if column.dtype == pl.Float64:
                self.sums[column.name] = self.sums.get(column.name, 0.0) + float(column.sum())
                self.counts[column.name] = self.counts.get(column.name, 0) + column.count()

    def found(self, cells_above: set[str]) -> bool:
        """`cells_above` holds text seen in other rows: a level called Total labels no total."""
        if self.tail is None:
            return False
        last = {
            name: self.tail[name][-1] for name in self.sums if self.tail[name].dtype == pl.Float64
        }
        last = {name: value for name, value in last.items() if value and self.counts[name] > 2}
        values = np.array(list(last.values()), float)
        rest = np.array([self.sums[name] for name in last]) - values
        means = rest / [self.counts[name] - 1 for name in last]
        above = cells_above.union(
            *(column.head(-1).to_list() for column in self.tail if not column.dtype.is_numeric())
        )
        labels = [cell for cell in map(str.strip, self.last_row) if cell not in above]
        if any(map(_PLAIN_TOTAL.fullmatch, labels)):
            return True
        if any(map(_TOTAL.fullmatch, labels)):
            return bool(np.isclose(values, rest, rtol=0.01, atol=0).any())
        if any(map(_AVERAGE.fullmatch, labels)):
            return bool(np.isclose(values, means, rtol=0.01, atol=0).any())
        # With no label, only a coincidence in two columns of several rows is beyond chance.
        long = np.array([self.counts[name] > 5 for name in last], bool)
        matches = np.isclose(values, rest, rtol=1e-4, atol=0) & long & (np.abs(values) > 3)
        return int(matches.sum()) >= (2 if all(map(str.strip, self.last_row)) else 1)
