"""Recognising a row that sums a run of others, more closely than chance allows.

A long file is searched in outline: its ends and its largest rows stay as they are, and each
stretch between them is lumped into its sum.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from leastwise.data.files.blocks import Block
from leastwise.data.files.delimited_rows import Row
from leastwise.support.arrays import Indices, Mask, Matrix, Vector

Outline: TypeAlias = tuple[Matrix, Indices]  # a row for each column, and lines (0 for a lump)

_CHANCE = 3e-5  # of such a coincidence anywhere in the file
_COLUMNS = 6
_LABEL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|mean|average)\W*")
_WHOLE = re.compile(r"(?i)((grand |sub)?totals?|sum|all|overall|both|world)\b")
_STATISTIC = re.compile(r"(?i)\s*(sd|se|std?\.? ?dev|median|min|max|count|n)\W*")
_EDGE = 200  # rows kept at each end, and on each side of the largest


class TotalsWatch:
    def __init__(self) -> None:
        self._outlines: list[Outline] = []
        self._count = 0
        self._largest = -np.inf, b""  # the greatest value of the first numeric column, with its row

    @np.errstate(all="ignore")
    def see(self, frame: pl.DataFrame, block: Block) -> int | None:
        """At the end of the table, the line of any such row."""
        if frame.height and (numbers := [x for x in frame if x.dtype == pl.Float64][:_COLUMNS]):
            self._outlines.append(_outline([x.to_numpy() for x in numbers], block.lines))
            self._count += frame.height
            self._note_largest(numbers[0], block)
        if len(self._outlines) > (32 if block.ending is None else 1):
            values, lines = map(np.hstack, zip(*self._outlines, strict=True))
            self._outlines = [_outline(list(values), lines)]
        if not (block.ending and self._outlines and self._count > 3):
            return None
        (values, lines), labelled = self._outlines[0], _labelled(block.ending)
        for step in (1, -1):  # a total may stand below its run, or above it
            for chance, at in _suspects(values[:, ::step], lines[::step] > 0, self._count):
                line = int(lines[::step][at])
                if chance < (0.05 if line in labelled else _CHANCE):
                    return line
        return next((line for line, is_proof in labelled.items() if is_proof), None)

    @np.errstate(all="ignore")
    def doubtful_cells(self, block: Block) -> list[tuple[int, str]]:
        """The positions and words of any cells that could name a level that totals the others.

        Such a level, as for a region Total in each year, has the largest row. Its name gives it
        away or, in a short table, the rows that have its name add up to half of a column.
        """
        text, separator = self._largest[1].decode(), block.parts[0].separator
        cells = (
            next(csv.reader([text.rstrip("\n")], delimiter=separator), [])
            if "\n" not in text[:-1]
            else []
        )
        words = [(j, x.strip()) for j, x in enumerate(cells) if re.search(r"[^\W\d]{2}", x)]
        if not words or self._count < 6:
            return []
        return [(j, x) for j, x in words if _WHOLE.match(x) or self._holds_half(x, block)]

    def _holds_half(self, word: str, block: Block) -> bool:
        (values, lines), rows = self._outlines[0], block.parts[0]
        if not len(lines) == len(rows.lines) == self._count:
            return False
        cell = re.compile(
            re.escape(word.encode()) + rb'(?=[" ]*[\n%s])' % re.escape(rows.separator.encode())
        )
        starts = [found.start() for found in cell.finditer(rows.data)]
        own = np.unique(rows.starts.searchsorted(starts, "right") - 1)
        return bool((np.abs(2 * values[:, own].sum(axis=1) / values.sum(axis=1) - 1) < 1e-9).any())

    def _note_largest(self, column: pl.Series, block: Block) -> None:
        row = column.arg_max()
        if row is not None and (value := column[row]) > self._largest[0]:
            for part in block.parts:
                if row < len(part.lines):
                    self._largest = value, part.data[part.starts[row] : part.starts[row + 1]]
                    return
                row -= len(part.lines)


def is_total_level(level: str, frames: Iterable[pl.DataFrame], column: str) -> bool:
    """Whether the rows with this level add up to all the others, which are at least twice as many.

    A name such as Total allows for rounding. Any other needs two columns that agree exactly.
    """
    sums: Any = 0
    for frame in frames:
        values = np.nan_to_num(frame.select(pl.col(pl.Float64)).to_numpy(), posinf=0, neginf=0)
        values = np.column_stack([np.ones(frame.height), values])
        is_own = (frame[column].cast(pl.String) == level).fill_null(False).to_numpy()
        sums = sums + np.array([values[is_own].sum(axis=0), values[~is_own].sum(axis=0)])
    (count, *own), (other_count, *others) = sums
    is_named = _WHOLE.match(level) is not None
    agree = np.isclose(own, others, rtol=2e-3 if is_named else 1e-9, atol=0) & (np.abs(own) > 0)
    return bool(count >= 2 and other_count >= 2 * count and agree.sum() >= (1 if is_named else 2))


def _labelled(ending: list[Row]) -> dict[int, bool]:
    """The lines with a label such as Total that no others have, and whether that is proof."""
    labels = {row.line: x for row in ending for x in row.cells if _LABEL.fullmatch(x)}
    others = (
        x.line
        for x in ending
        if x.line not in labels and not any(map(_STATISTIC.fullmatch, x.cells))
    )
    last_of_data, uses = max(others, default=np.inf), Counter(labels.values())
    is_sub = {line: "sub" in x.lower() for line, x in labels.items()}
    return {
        i: i > last_of_data or is_sub[i] for i, x in labels.items() if uses[x] == 1 or is_sub[i]
    }


def _outline(columns: Sequence[Vector], lines: Indices) -> Outline:
    if len(lines) <= 10 * _EDGE:
        return np.nan_to_num(columns, posinf=0, neginf=0), lines
    is_kept, has_lumps, columns = np.zeros(len(lines), bool), not lines.all(), list(columns)
    is_kept[:_EDGE] = is_kept[-_EDGE:] = True
    for j, column in enumerate(columns):
        if not np.isfinite(largest := np.maximum(column.max(), -column.min())):
            columns[j] = column = np.nan_to_num(column, posinf=0, neginf=0)
        sample = np.sort(np.abs(column[:: len(column) // 200]))
        if not largest <= (bar := 4 * sample[-len(sample) // 10]):
            sizes = np.abs(column * (lines > 0) if has_lumps else column)
            top = int(sizes.argmax())
            is_kept[max(top - _EDGE, 0) : top + _EDGE] = True
            for step in (-1, 1) if sizes[top] > 25 * bar else ():  # where its run would end
                end = top + step * np.abs(column[top::step].cumsum() - 2 * column[top]).argmin()
                is_kept[max(end - 1, 0) : end + 2] = True
            large = np.flatnonzero(sizes > bar)[:_EDGE]  # and their neighbours, which may double
            is_kept[np.clip(large[:, None] + [-1, 0, 1], 0, len(lines) - 1)] = True
    starts = np.flatnonzero(is_kept | np.roll(is_kept, 1))
    return np.array([np.add.reduceat(x, starts) for x in columns]), lines[starts] * is_kept[starts]


def _suspects(values: Matrix, is_row: Mask, count: int) -> Iterator[tuple[float, int]]:
    """Rows that match the sum of a run just above them, each with the chance of that."""
    above, rows = np.cumsum(values, axis=1) - values, np.arange(len(is_row))
    steps = np.diff(np.sort(values, axis=1), axis=1)
    least = np.min(steps, axis=1, where=steps > 0, initial=np.inf, keepdims=True)

    def closeness(starts: Indices, ends: Indices) -> Vector:
        misses = np.abs(above[:, ends] - above[:, starts] - values[:, ends])
        shares = np.fmin((2 * misses + least / 100) / np.abs(values[:, ends]), 1)
        return np.where(is_row[ends] & (ends - starts > 1), shares.prod(axis=0), 1)

    # Subtotals follow one another from the top, and prove together what none might alone.
    start, chance, found = 0, 1.0, list[int]()
    while len(found) < 8 and (shares := closeness(rows[:1] + start, rows)).min() < 0.01:
        at = int(np.argmax(shares <= min(shares.min() * 1e3, 0.01)))
        run = above[:, at] - above[:, start]
        summed = values[np.abs(values[:, at] - run) <= 0.01 * np.abs(run) + 1e-8]
        is_new = not (summed[:, at] == summed[:, found].T).all(axis=1).any()  # designs repeat
        found.append(at)
        places = at - start if start else 0.1 if at == rows[-1] else count / 10
        chance *= min(places * _chance(values, is_row, start, at), 1) if is_new else 1
        yield chance, found[0]
        start = min(at + 1, rows[-1])
    # Any other run starts where the sum so far falls short by just the row's value.
    for j, order in enumerate(above.argsort(axis=1, kind="stable")):
        borders = (above[j, order[1:]] + above[j, order[:-1]]) / 2
        starts = order[borders.searchsorted(above[j] - values[j])]
        at = int((shares := closeness(starts, rows)).argmin())
        if shares[at] < 0.01 and (length := at - starts[at]) > 2:
            yield count * length / 4 * _chance(values, is_row, starts[at], at), at
    # A sum of all the other rows may stand anywhere, as World does in the alphabet.
    halves = np.fmin(np.abs(values.sum(axis=1, keepdims=True) / values - 2), 1).prod(axis=0)
    if halves[at := int(np.where(is_row, halves, 1).argmin())] < 0.01:
        rolled = np.roll(values, -at - 1, axis=1), np.roll(is_row, -at - 1)
        yield count / 10 * _chance(*rolled, 0, rows[-1]), at
    # The last row may instead be an average, unless it is the centre of a design.
    misses = np.abs(values[:, -1] - above[:, -1] / (count - 1)) / values[:, is_row].std(axis=1)
    is_new = (values[:, :-1] != values[:, -1:]).all(axis=1) & (np.sum(steps > 0, axis=1) > 4)
    yield np.clip(3 * misses[is_new], 1e-3, 1).prod(), rows[-1]


def _chance(values: Matrix, is_row: Mask, start: int, at: int) -> float:
    """That an ordinary row would come this close to the sums of the rows from `start`."""
    total, run = values[:, [at]], values[:, start:at][:, is_row[start:at]]
    both, sizes = np.hstack([total, run]), np.abs(total[:, 0])
    scale = 10 ** (11 - np.ceil(np.log10(np.abs(both).max(axis=1) + 1e-280)))
    last_digits = np.gcd.reduce(np.rint(both.T * scale).astype(np.int64)) / scale
    misses = 2 * np.abs(total[:, 0] - values[:, start:at].sum(axis=1)) + last_digits
    # A row that repeats or doubles another proves nothing: doubling gives the sum of all before.
    gaps = np.abs(total - np.hstack([run, 2 * run, 0 * total])).min(axis=1)
    order = np.argsort(misses / gaps)
    # Each further column counts only for what the earlier ones do not already say of it.
    spreads = np.abs(np.diagonal(np.linalg.qr(run[order].T)[1]))
    gaps[order[1 : len(spreads)]] = np.minimum(gaps[order[1 : len(spreads)]], spreads[1:])
    # Logarithms, fractions and differences match exactly by accident, but do not also stand out.
    every = np.abs(values[:, is_row])
    larger, typical = (
        (sizes <= every.T).mean(axis=0),
        np.sort(every)[:, 3 * (every.shape[1] - 1) // 4],
    )
    is_whole = start == 0 and at == len(is_row) - 1
    floors = np.where((sizes > 3 * typical) | is_whole, 1e-5, 0.05)
    first, *further = np.maximum(misses / gaps, floors)[order]
    rarity = larger * np.clip(typical / sizes, 1 / both.shape[1], 1)
    # A column that does not match counts against, unless it is empty or holds the mean.
    is_mean = np.isclose(total[:, 0], run.sum(axis=1) / run.shape[1], rtol=0.005)
    odds = np.where(
        ((sizes > 0) & ~is_mean)[order[1:]], [3 * x if x < 0.5 else 10 for x in further], 1
    )
    return float(np.fmin(first * rarity[order[0]] * odds.prod(), 1))
