"""How `compare` writes its cells and lays them out, whether from models or from tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table, plain_layout
from leastwise.support.display.text_table import TextColumn, TextTable
from leastwise.support.errors import (
    LeastwiseError,
    as_names,
    plural,
    require_count,
    require_probability,
    require_switch,
)

Line: TypeAlias = tuple[str, list[str]]  # a label, and a cell for each model

USUAL_STARS = (0.05, 0.01, 0.001)  # the p-values below which there are one, two and three stars


@dataclass(frozen=True)
class ComparisonOptions:
    """The options of `compare`, as the user gave them. Its docstring says what each means."""

    digits: int = 3
    keep: Any = None
    drop: Any = None
    rename: Any = None
    indicate: Any = None
    stars: Any = USUAL_STARS
    statistics: Any = None
    intervals: bool = False
    level: float = 0.95
    caption: Any = None
    label: Any = None
    add_rows: Any = None

    def __post_init__(self) -> None:
        require_count("digits", self.digits)
        require_switch("intervals", self.intervals)
        require_probability("level", self.level)

    @property
    def thresholds(self) -> list[float]:
        """The p-values below which an estimate gets one star, two stars, and so on."""
        if self.stars is None or self.stars is False:
            return []
        given = USUAL_STARS if self.stars is True else self.stars
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        bounds: list[Any] = list(given) if is_several else [given]
        for bound in bounds:
            require_probability("Each threshold of stars", bound)
        return sorted(set(map(float, bounds)), reverse=True)

    def stars_for(self, p_value: float) -> str:
        return "*" * sum(p_value < threshold for threshold in self.thresholds)

    def bracketed(self, numbers: Sequence[float]) -> str:
        """The cell under an estimate, from its standard error or its two limits."""
        inner = ", ".join(decimal(x, self.digits) for x in numbers)
        return f"[{inner}]" if self.intervals else f"({inner})"

    def added_lines(self, count: int) -> list[Line]:
        """The rows of `add_rows`, each of which must have `count` cells."""
        given = {} if self.add_rows is None else self.add_rows
        if not isinstance(given, Mapping):
            raise LeastwiseError(
                'add_rows must map labels to cells, as in {"Sample": ["All", "Women"]}.'
            )
        lines = []
        for label, values in given.items():
            is_several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
            cells = [self._added_cell(x) for x in (values if is_several else [values])]
            if len(cells) != count or not str(label):
                raise LeastwiseError(
                    f"In add_rows, the row '{label}' needs a label and a list of "
                    f"{plural(count, 'cell')}, one for each column."
                )
            lines.append((str(label), cells))
        return lines

    def _added_cell(self, value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return "Yes" if value else "No"
        if isinstance(value, float | np.floating):
            return decimal(float(value), self.digits)
        return "" if value is None else str(value)

    @property
    def indicated(self) -> Mapping[str, Any]:
        """For each row of Yes and No, its label and the terms or coefficients that it replaces."""
        if isinstance(self.indicate, Mapping):
            return {str(label): names for label, names in self.indicate.items()}
        if self.indicate is None:
            return {}
        return {name: name for name in as_names("indicate", self.indicate)}


def paired_lines(
    labels: Mapping[str, str], cells: Sequence[Mapping[str, tuple[str, str]]]
) -> list[Line]:
    """Two lines for each label: the columns' estimates, and under them their uncertainties."""
    lines: list[Line] = []
    for label in dict.fromkeys(labels.values()):
        pairs = [column.get(label, ("", "")) for column in cells]
        lines.append((label, [estimate for estimate, _ in pairs]))
        lines.append(("", [uncertainty for _, uncertainty in pairs]))
    return lines


def table_parts(
    lines: Sequence[Line], headings: Sequence[str], notes: Sequence[str], style: ComparisonOptions
) -> dict[str, Any]:
    """The keyword arguments of a `PaperTable` that has these lines."""
    if not lines:
        raise LeastwiseError("With these options the table would have no rows.")
    rows, body = zip(*lines, strict=True)
    columns = zip(headings, np.array(body, object).T, strict=True)
    return {
        "rows": rows,
        "columns": columns,
        "layout": _layout,
        "notes": dict.fromkeys(notes),
        "caption": style.caption,
        "label": style.label,
    }


def legend(style: ComparisonOptions, level: float | None, has_tests: bool = True) -> str:
    """The note that says what stands under each estimate, and what the stars mean."""
    below = "Standard errors in parentheses."
    if style.intervals:
        below = f"{percent(level) if level else 'Confidence'} intervals in brackets."
    marks = ", ".join(f"{'*' * count} p < {x:g}" for count, x in enumerate(style.thresholds, 1))
    return f"{below} {marks}." if marks and has_tests else below


def decimal(value: float, digits: int) -> str:
    """The value to `digits` decimals, or to two significant digits if those would show fewer."""
    if math.isnan(value):
        return "NA"
    return f"{value:#.2g}" if 0 < abs(value) < 10 ** (1 - digits) else f"{value:.{digits}f}"


def _layout(table: Table) -> TextTable:
    """Lay out the table as text, with a rule between the coefficients and the rows below them.

    Stars, daggers and closing brackets hang in a margin of three characters on the right, so that
    the digits line up.
    """
    # A row without a label holds standard errors, and the last such row ends the coefficients.
    unlabelled = [row for row, label in enumerate(table.rows, 1) if not label]
    rule = max(unlabelled, default=0)

    def with_margin(cell: str) -> str:
        hanging = len(cell) - len(cell.rstrip("*)]†"))
        return cell + " " * (3 - hanging)

    def aligned(column: TextColumn) -> TextColumn:
        above = [with_margin(cell) for cell in column.cells[:rule]]
        below = [cell + "   " for cell in column.cells[rule:]]
        return TextColumn(column.heading + "   ", above + below)

    columns = list(map(aligned, plain_layout(table).columns))
    rules = [rule] if 0 < rule < len(table) else []
    return TextTable(table.rows, columns, rules=rules, is_for_paper=True)
