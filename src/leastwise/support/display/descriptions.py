"""Summaries of columns, laid out as R's `summary` prints them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import numpy as np

from leastwise.support.display.named import NamedValues
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.prose import Printable
from leastwise.support.display.table import UnknownNameError
from leastwise.support.display.text_table import (
    TextColumn,
    TextTable,
    named_vector,
    padded,
    width_of,
)
from leastwise.support.errors import suggestion, visible

MISSING = "NA's"
_DIGITS = 4  # significant digits, as in R's printed summary
_MOST_LEVELS = 100  # R's limit on the counts shown for one factor by itself
_MOST_LINES = 7  # R's limit on the counts shown for each factor of a table


class Description(NamedValues):
    """The summary of one column: its quartiles and mean, or the count of each level.

    Read a figure by the name that R gives it, as in `["Median"]` or `["NA's"]`, or by its level.
    """

    def __init__(
        self,
        figures: Mapping[str, float],
        kind: Literal["numbers", "factor", "logical", "text"],
        time_label: Callable[[float], str] | None = None,
    ) -> None:
        """`time_label` is given for a column of times, and writes a number as such a time."""
        super().__init__(list(figures), np.array(list(figures.values()), float))
        self._kind, self._time_label = kind, time_label

    def __str__(self) -> str:
        cells = self.cells(_MOST_LEVELS)
        if not cells:
            return "integer(0)"
        return named_vector([name for name, _ in cells], [text for _, text in cells])

    def cells(self, most: int) -> list[tuple[str, str]]:
        """Return the name and the printed value of each figure.

        If there are more than `most` counts, the rarest levels are pooled as "(Other)".
        """
        figures = dict(self.items())
        missing = [(MISSING, f"{figures.pop(MISSING):.0f}")] if MISSING in figures else []
        if self._kind == "numbers":
            # R rounds away whatever lies below the eighth digit of the largest figure.
            largest = max((abs(x) for x in figures.values() if math.isfinite(x)), default=0) or 1
            decimals = max(8 - math.ceil(math.log10(largest)), 0)
            values = [round(x, decimals) for x in figures.values()]
            label = self._time_label
            texts = list(map(label, figures.values())) if label else format_numbers(values, _DIGITS)
            return [*zip(figures, texts, strict=True), *missing]
        room = most - len(missing)
        if len(figures) > room:
            commonest = sorted(figures.items(), key=lambda pair: -pair[1])
            rest = sum(count for _, count in commonest[room - 1 :])
            figures = dict(commonest[: room - 1]) | {"(Other)": rest}
        counts = [(level, f"{count:.0f}") for level, count in figures.items()]
        if self._kind == "text":
            return [*counts, ("Class", "character"), *missing]
        if self._kind == "logical":
            return [("Mode", "logical"), *counts, *missing]
        return [*counts, *missing]

    def lines(self) -> list[str]:
        """Return the aligned `name:value` lines that stand for this column in a table's summary."""
        cells = [(visible(name), text) for name, text in self.cells(_MOST_LINES)]
        name_width = max((width_of(name) for name, _ in cells), default=0)
        value_width = max((width_of(text) for _, text in cells), default=0)
        lines = []
        for name, text in cells:
            flush_left = self._kind in ("logical", "text") or (
                self._kind == "numbers" and name == MISSING
            )
            value = padded(text, value_width, flush_left)
            lines.append(f"{padded(name, name_width, flush_left=True)}:{value}  ")
        return lines


class DataSummary(Printable, Mapping[str, Description]):
    """The summary of each column of a table, read by name: `s["wt"]["Median"]`."""

    def __init__(self, columns: Mapping[str, Description]) -> None:
        self._columns = columns

    def __getitem__(self, name: str) -> Description:
        if name not in self._columns:
            hint = suggestion(str(name), self._columns)
            raise UnknownNameError(f"There is no column '{name}'. {hint}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __str__(self) -> str:
        bodies = {name: column.lines() for name, column in self._columns.items()}
        height = max(map(len, bodies.values()), default=0)
        columns = [
            TextColumn(_over_the_colon(name, lines), lines + [""] * (height - len(lines)), True)
            for name, lines in bodies.items()
        ]
        return TextTable([""] * height, columns).plain()


def _over_the_colon(name: str, lines: list[str]) -> str:
    """Indent a column's name so that it is centred over the colons of its `name:value` lines."""
    place = width_of(lines[0].partition(":")[0]) if lines else 0
    return " " * int(place - width_of(name) / 2) + name
