"""A file as numbered rows of text cells, before anything is known about its contents."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Indices
from leastwise.errors import LeastwiseError, plural

HEAD_ROWS = 300
LAST_ROWS = 8


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class Request:
    """Which cells to read."""

    header_line: int
    width: int  # cells in a row
    columns: Sequence[int]
    numeric: Sequence[int]  # those among them that may be parsed at once as plain numbers


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame  # columns named by position
    lines: Indices
    last_rows: Sequence[Row]  # whole, since a totals row may be labelled in any column
    done: float


class Sheet(ABC):
    separator: str | None = None  # None for a workbook, whose cells are already apart
    line_word = "line"

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name

    @abstractmethod
    def head(self) -> list[Row]:
        """The first rows that are not empty."""

    @abstractmethod
    def cells(self, request: Request) -> Iterator[Cells]:
        """The rows below the header, a run at a time. Empty rows are skipped."""

    def quotes_first_cell(self, line: int) -> bool:
        """Whether one of the head's lines begins with a quotation mark."""
        return False

    def place(self, line: int) -> str:
        return f"{self.line_word} {line} of {self.name}"

    def gathered(self, rows: Iterable[Row], request: Request, done: float) -> Cells:
        kept = [
            row for row in rows if row.line > request.header_line and any(map(str.strip, row.cells))
        ]
        for row in kept:
            if len(row.cells) < request.width or any(map(str.strip, row.cells[request.width :])):
                raise LeastwiseError(
                    f"The row at {self.place(row.line)} has "
                    f"{plural(len(row.cells), 'cell')}, but the table has "
                    f"{plural(request.width, 'column')}: "
                    f"{(self.separator or ' | ').join(row.cells)[:80]}"
                )
        columns = [
            pl.Series(str(j), [row.cells[j] for row in kept], pl.String) for j in request.columns
        ]
        lines = np.array([row.line for row in kept], np.intp)
        return Cells(pl.DataFrame(columns), lines, kept[-LAST_ROWS:], done)
