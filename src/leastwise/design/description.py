"""The figures of R's `summary` for each column of a source, exact at any size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical, numbers_in
from leastwise.data.sources.quantiles import Sketch, quantiles
from leastwise.data.sources.source import Source, merge_each
from leastwise.data.sources.times import Times
from leastwise.design.levels import LevelCounts
from leastwise.design.operand import Operand
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.display.descriptions import MISSING, Description

_FIGURES = ["Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max."]


def describe(source: Source) -> dict[str, Description]:
    """Return the description of each column of the source, by name."""
    return retry_on_stray_cells(source, _describe_columns)


def _describe_columns(source: Source) -> dict[str, Description]:
    names = source.names
    in_memory = source.in_memory
    kinds = source.schema(names).columns

    def summarise(chunk: Chunk) -> list[_ColumnSummary]:
        return [_ColumnSummary.of(chunk, name, kinds[name], in_memory) for name in names]

    merged: list[_ColumnSummary] = source.reduce(summarise, merge_each, names)
    return {
        name: summary.described(name, kinds[name], source)
        for name, summary in zip(names, merged, strict=True)
    }


@dataclass(frozen=True)
class _ColumnSummary:
    """A summary of one column in some chunks, which merges with that of other chunks."""

    rows: int
    present: int  # the number of rows that are not missing
    total: float
    sketch: Sketch | None  # for the quantiles of numbers and times
    levels: LevelCounts | None  # for factors, text and truth values

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, chunk: Chunk, name: str, kind: Column, in_memory: bool) -> _ColumnSummary:
        if isinstance(kind, Factor | Logical):
            factor = Operand(Name(name), chunk.columns[name], chunk, {}).factor()
            levels = LevelCounts.of(Name(name), factor)
            return cls(chunk.size, int((factor.codes >= 0).sum()), 0, None, levels)
        values = _present_values(name, chunk)
        return cls(chunk.size, len(values), values.sum(), Sketch.of(values, in_memory), None)

    def merge(self, other: _ColumnSummary) -> _ColumnSummary:
        return _ColumnSummary(
            self.rows + other.rows,
            self.present + other.present,
            self.total + other.total,
            self.sketch and other.sketch and self.sketch.merge(other.sketch),
            self.levels and other.levels and self.levels.merge(other.levels),
        )

    @np.errstate(all="ignore")
    def described(self, name: str, kind: Column, source: Source) -> Description:
        """Return the column's counts by level, or else its extremes, quartiles and mean.

        `kind` is the column in a chunk of no rows. Exact quartiles may need a second pass over
        `source`.
        """
        missing = {MISSING: self.rows - self.present} if self.present < self.rows else {}
        if self.levels and self.levels.overflowed:
            return Description({"Length": self.rows} | missing, "text")
        if self.levels:
            declared = kind.levels if isinstance(kind, Factor) and kind.keeps_unused else []
            counts = {x: self.levels.counts[x] for x in declared or self.levels.in_order()}
            return Description(
                counts | missing, "logical" if isinstance(kind, Logical) else "factor"
            )
        figures = np.full(len(_FIGURES), np.nan)
        if self.sketch and self.present:
            quartiles = quantiles(
                self.sketch,
                np.linspace(0, 1, 5).tolist(),
                lambda task, merge: source.reduce(
                    lambda c: task(_present_values(name, c)), merge, [name]
                ),
            )
            figures = np.insert(quartiles, 3, self.total / self.present)
        label = None
        if isinstance(kind, Times) and not kind.is_span:
            label = partial(_time_label, kind)
        return Description(dict(zip(_FIGURES, figures, strict=True)) | missing, "numbers", label)


def _present_values(name: str, chunk: Chunk) -> Vector:
    values = numbers_in(chunk.columns[name])
    return values[~np.isnan(values)]


def _time_label(clock: Times, value: float) -> str:
    return clock.label(float(np.floor(value))) if np.isfinite(value) else "NA"
