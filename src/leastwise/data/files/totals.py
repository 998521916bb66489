"""This module recognises a row that sums a run of other rows, more closely than chance allows.

Such a row would enter a fit as a huge outlier. Each match gets a rough probability of being a
coincidence, and counts only if that is tiny. The probabilities are heuristic scores, not the
p-values of any exact test.

A long file is searched in *outline*. Its ends and its largest rows stay as they are, and each
stretch of rows between them is replaced by its sum, which is called a *lump*.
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

# An outline has a matrix with a row for each numeric column of the file, and a column for each kept
# row or lump. Its second item has the line of each kept row, and 0 for each lump.
Outline: TypeAlias = tuple[Matrix, Indices]

# A match counts if the chance of such a coincidence, anywhere in the file, is below the first
# limit. The second, laxer limit is for a row with a label such as Total.
_CHANCE = 3e-5
_CHANCE_IF_LABELLED = 0.05
_COLUMNS = 6  # only the first few numeric columns are watched, to bound the cost
_MOST_OUTLINES = 32  # the outlines of blocks are merged when there are more, to bound the memory
_TOTAL_ROW_LABEL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|mean|average)\W*")
_TOTAL_LEVEL_NAME = re.compile(r"(?i)((grand |sub)?totals?|sum|all|overall|both|world)\b")
# Rows with these labels may follow a row of totals, and do not show that the data goes on.
_STATISTIC_LABEL = re.compile(r"(?i)\s*(sd|se|std?\.? ?dev|median|min|max|count|n)\W*")
_EDGE = 200  # the rows that an outline keeps at each end, and on each side of the largest value


class TotalsWatch:
    """A watch sees each block of one file in turn, and looks for totals when the table ends."""

    def __init__(self) -> None:
        self._outlines: list[Outline] = []
        self._count = 0
        # This is the greatest value of the first numeric column, and the raw text of its row.
        self._largest = -np.inf, b""

    @np.errstate(all="ignore")
    def see(self, frame: pl.DataFrame, block: Block) -> int | None:
        """Take in one block, whose converted columns are `frame`.

        After the last block, return the line of a row that looks like a total or a mean, if there
        is one. After any other block, return None.
        """
        if frame.height and (numbers := [x for x in frame if x.dtype == pl.Float64][:_COLUMNS]):
            self._outlines.append(_outline([x.to_numpy() for x in numbers], block.lines))
            self._count += frame.height
            self._note_largest(numbers[0], block)
        if len(self._outlines) > (_MOST_OUTLINES if block.ending is None else 1):
            values, lines = map(np.hstack, zip(*self._outlines, strict=True))
            self._outlines = [_outline(list(values), lines)]
        if not (block.ending and self._outlines and self._count > 3):
            return None
        values, lines = self._outlines[0]
        labelled = _labelled(block.ending)
        for step in (1, -1):  # a total may stand below its run, or above it
            for chance, at in _suspects(values[:, ::step], lines[::step] > 0, self._count):
                line = int(lines[::step][at])
                if chance < (_CHANCE_IF_LABELLED if line in labelled else _CHANCE):
                    return line
        return next((line for line, is_proof in labelled.items() if is_proof), None)

    @np.errstate(all="ignore")
    def doubtful_cells(self, block: Block) -> list[tuple[int, str]]:
        """Return the position and text of each cell that could name a level that totals the rest.

        Such a level, like a region Total in each year, includes the row with the largest value, so
        only that row's cells are considered. A cell is doubtful if it has a name such as Total or,
        in a short table, if the rows that share it add up to half of a column. `block` is the
        table's last block.
        """
        text = self._largest[1].decode()
        if "\n" in text[:-1]:  # a row that spans several lines is not examined
            return []
        cells = next(csv.reader([text.rstrip("\n")], delimiter=block.parts[0].separator), [])
        words = [(j, x.strip()) for j, x in enumerate(cells) if re.search(r"[^\W\d]{2}", x)]
        if not words or self._count < 6:
            return []
        return [
            (j, x) for j, x in words if _TOTAL_LEVEL_NAME.match(x) or self._holds_half(x, block)
        ]

    def _holds_half(self, word: str, block: Block) -> bool:
        """Return whether the rows with this word in a cell sum to half of some numeric column.

        The answer is False unless the whole table is in the outline and in the block's first part.
        """
        values, lines = self._outlines[0]
        rows = block.parts[0]
        if not len(lines) == len(rows.lines) == self._count:
            return False
        cell = re.compile(
            re.escape(word.encode()) + rb'(?=[" ]*[\n%s])' % re.escape(rows.separator.encode())
        )
        starts = [found.start() for found in cell.finditer(rows.data)]
        own = np.unique(rows.starts.searchsorted(starts, "right") - 1)
        return bool((np.abs(2 * values[:, own].sum(axis=1) / values.sum(axis=1) - 1) < 1e-9).any())

    def _note_largest(self, column: pl.Series, block: Block) -> None:
        """Remember the row of this column's greatest value, if it is the greatest so far."""
        row = column.arg_max()
        if row is not None and (value := column[row]) > self._largest[0]:
            for part in block.parts:
                if row < len(part.lines):
                    self._largest = value, part.data[part.starts[row] : part.starts[row + 1]]
                    return
                row -= len(part.lines)


def is_total_level(level: str, frames: Iterable[pl.DataFrame], column: str) -> bool:
    """Return whether the rows in which `column` is `level` add up to all the other rows.

    There must be at least two such rows, and twice as many others. With a name such as Total, it is
    enough that one column agrees within 0.2%, which allows for rounding. With any other name, two
    columns must agree exactly.
    """
    sums: Any = 0
    for frame in frames:
        values = np.nan_to_num(frame.select(pl.col(pl.Float64)).to_numpy(), posinf=0, neginf=0)
        values = np.column_stack([np.ones(frame.height), values])
        is_own = (frame[column].cast(pl.String) == level).fill_null(False).to_numpy()
        sums = sums + np.array([values[is_own].sum(axis=0), values[~is_own].sum(axis=0)])
    (count, *own), (other_count, *others) = sums
    is_named = _TOTAL_LEVEL_NAME.match(level) is not None
    agree = np.isclose(own, others, rtol=2e-3 if is_named else 1e-9, atol=0) & (np.abs(own) > 0)
    return bool(count >= 2 and other_count >= 2 * count and agree.sum() >= (1 if is_named else 2))


def _labelled(ending: list[Row]) -> dict[int, bool]:
    """Map each of the table's last lines that is labelled like Total to whether that is proof.

    The label alone is proof if it says subtotal, or if no row of data follows it. Any other label
    that several rows share is probably a level of a factor, and its lines are left out.
    """
    labels = {row.line: x for row in ending for x in row.cells if _TOTAL_ROW_LABEL.fullmatch(x)}
    others = (
        x.line
        for x in ending
        if x.line not in labels and not any(map(_STATISTIC_LABEL.fullmatch, x.cells))
    )
    last_of_data = max(others, default=np.inf)
    uses = Counter(labels.values())
    is_sub = {line: "sub" in x.lower() for line, x in labels.items()}
    return {
        line: line > last_of_data or is_sub[line]
        for line, label in labels.items()
        if uses[label] == 1 or is_sub[line]
    }


def _outline(columns: Sequence[Vector], lines: Indices) -> Outline:
    """Return the outline of some rows, which may already include lumps. Missing values count as 0.

    Up to 10 × `_EDGE` rows are all kept. Of more, it keeps both ends and the surroundings of
    unusually large values, since a total is far larger than the rows that it sums.
    """
    if len(lines) <= 10 * _EDGE:
        return np.nan_to_num(columns, posinf=0, neginf=0), lines
    columns = list(columns)
    has_lumps = not lines.all()
    is_kept = np.zeros(len(lines), bool)
    is_kept[:_EDGE] = is_kept[-_EDGE:] = True
    for j, column in enumerate(columns):
        if not np.isfinite(largest := np.maximum(column.max(), -column.min())):
            columns[j] = column = np.nan_to_num(column, posinf=0, neginf=0)
        # A value is large if it exceeds 4 times the 90th percentile of about 200 spaced values.
        sample = np.sort(np.abs(column[:: len(column) // 200]))
        bar = 4 * sample[-len(sample) // 10]
        if not largest <= bar:  # this also holds if `largest` is NaN
            sizes = np.abs(column * (lines > 0) if has_lumps else column)
            top = int(sizes.argmax())
            is_kept[max(top - _EDGE, 0) : top + _EDGE] = True
            if sizes[top] > 25 * bar:
                # So large a total may sum more rows than are kept. On each side, the rows at which
                # its run would end are kept too, so that no lump straddles that end.
                for step in (-1, 1):
                    misses = np.abs(column[top::step].cumsum() - 2 * column[top])
                    end = top + step * misses.argmin()
                    is_kept[max(end - 1, 0) : end + 2] = True
            # Other large rows are kept with their neighbours, which show if a series just doubles.
            large = np.flatnonzero(sizes > bar)[:_EDGE]
            is_kept[np.clip(large[:, None] + [-1, 0, 1], 0, len(lines) - 1)] = True
    starts = np.flatnonzero(is_kept | np.roll(is_kept, 1))
    return np.array([np.add.reduceat(x, starts) for x in columns]), lines[starts] * is_kept[starts]


def _suspects(values: Matrix, is_row: Mask, count: int) -> Iterator[tuple[float, int]]:
    """Yield (chance of a coincidence, position) for each row that could be a total or a mean.

    `values` is the matrix of an outline, and `is_row` is False for its lumps. `count` is the number
    of rows in the whole table. The chance of each match is multiplied by roughly the number of
    places where it could have occurred, as in a Bonferroni correction.
    """
    above = np.cumsum(values, axis=1) - values  # the sum of all the earlier rows
    rows = np.arange(len(is_row))
    # The least step between a column's distinct values limits how exact a match can claim to be.
    steps = np.diff(np.sort(values, axis=1), axis=1)
    least = np.min(steps, axis=1, where=steps > 0, initial=np.inf, keepdims=True)

    def closeness(starts: Indices, ends: Indices) -> Vector:
        """Return how far each row of `ends` is from the sum of the rows from `starts` up to it.

        The score is the product of the columns' relative errors: near 0 for a match, and at most 1.
        """
        misses = np.abs(above[:, ends] - above[:, starts] - values[:, ends])
        shares = np.fmin((2 * misses + least / 100) / np.abs(values[:, ends]), 1)
        return np.where(is_row[ends] & (ends - starts > 1), shares.prod(axis=0), 1)

    # Subtotals follow one another from the top, and prove together what none might alone.
    start, chance, found = 0, 1.0, list[int]()
    while len(found) < 8 and (shares := closeness(rows[:1] + start, rows)).min() < 0.01:
        at = int(np.argmax(shares <= min(shares.min() * 1e3, 0.01)))
        run = above[:, at] - above[:, start]
        summed = values[np.abs(values[:, at] - run) <= 0.01 * np.abs(run) + 1e-8]
        # A designed experiment repeats its values, so a repeated match is no further evidence.
        is_new = not (summed[:, at] == summed[:, found].T).all(axis=1).any()
        found.append(at)
        if start:
            places: float = at - start
        elif at == rows[-1]:
            places = 0.1  # the last row is where a total is expected, so it needs less evidence
        else:
            places = count / 10
        if is_new:
            chance *= min(places * _chance(values, is_row, start, at), 1)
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
    """Return the rough chance that an ordinary row would match a sum as well as row `at` does.

    The sum is that of the rows from `start` up to `at`. In each column, the chance is the error of
    the match divided by the row's distance from the values that an ordinary row might have. The
    best column's chance is then multiplied by a factor for each other column.
    """
    total = values[:, [at]]
    run = values[:, start:at][:, is_row[start:at]]
    both = np.hstack([total, run])
    sizes = np.abs(total[:, 0])
    # No match is closer than the unit to which a column is rounded. That unit is the greatest
    # common divisor of its values, taken to 11 significant digits.
    scale = 10 ** (11 - np.ceil(np.log10(np.abs(both).max(axis=1) + 1e-280)))
    last_digits = np.gcd.reduce(np.rint(both.T * scale).astype(np.int64)) / scale
    misses = 2 * np.abs(total[:, 0] - values[:, start:at].sum(axis=1)) + last_digits
    # A row that repeats or doubles another proves nothing: doubling gives the sum of all before.
    gaps = np.abs(total - np.hstack([run, 2 * run, 0 * total])).min(axis=1)
    order = np.argsort(misses / gaps)
    # Each further column counts only for what the earlier ones do not already say of it.
    spreads = np.abs(np.diagonal(np.linalg.qr(run[order].T)[1]))
    gaps[order[1 : len(spreads)]] = np.minimum(gaps[order[1 : len(spreads)]], spreads[1:])
    # Logarithms, fractions and differences can match exactly by accident. So a match is strong
    # evidence only if the row is also unusually large, or is the last row and sums all the others.
    every = np.abs(values[:, is_row])
    larger = (sizes <= every.T).mean(axis=0)  # the share of rows that are at least as large
    typical = np.sort(every)[:, 3 * (every.shape[1] - 1) // 4]  # the upper quartile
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
