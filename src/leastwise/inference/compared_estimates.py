"""Tables of estimates side by side, such as the average slopes of several models."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.fitting.summary_text import heading_of
from leastwise.inference.comparison_style import (
    ComparisonOptions,
    Line,
    decimal,
    legend,
    paired_lines,
    table_parts,
)
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, as_names, require_choice, suggestion

_STATISTICS = ["response", "nobs"]  # A table of slopes remembers these of its model.


def estimates_parts(
    tables: Sequence[Table], headings: Sequence[str], style: ComparisonOptions
) -> dict[str, Any]:
    """The keyword arguments of the table that `compare` makes from tables of estimates."""
    for table in tables:
        _require_estimates(table, style)
    labels = _shown_labels(tables, style)
    lines = paired_lines(labels, [_cells(table, labels, style) for table in tables])
    lines += style.added_lines(len(tables))
    lines += _statistic_lines(tables, style)

    # Each table's intervals were made at its own level, which only a table of slopes remembers.
    levels = {table._facts.get("level") for table in tables}
    if style.intervals and len(levels - {None}) > 1:
        raise LeastwiseError("The tables have intervals of different levels. Give them one level=.")
    has_tests = any("p_value" in table.columns for table in tables)
    notes = [legend(style, levels.pop() if len(levels) == 1 else None, has_tests)]
    for note in dict.fromkeys(note for table in tables for note in table.notes):
        about = [name for name, x in zip(headings, tables, strict=True) if note in x.notes]
        notes.append(note if len(about) == len(tables) else f"{', '.join(about)}: {note}")
    return table_parts(lines, headings, notes, style)


def _require_estimates(table: Table, style: ComparisonOptions) -> None:
    needed = {"estimate", "conf_low", "conf_high"} if style.intervals else {"estimate", "std_error"}
    if absent := sorted(needed - set(table.columns)):
        raise LeastwiseError(
            f"A table to compare needs the column {absent[0]}. Give tables from slopes(), "
            "estimate(), means() or pairwise()."
        )
    for label, count in Counter(table.rows).items():
        if count > 1:
            raise LeastwiseError(f"A table has several rows named '{label}'. Keep only one.")


def _shown_labels(tables: Sequence[Table], style: ComparisonOptions) -> dict[str, str]:
    """A map from each row that `keep` and `drop` leave, in their order, to its new label."""
    # A slope such as `sex: male - female | year = 1` also goes by its predictor's name.
    terms: dict[str, str] = {}
    for table in tables:
        terms |= dict(zip(table.rows, table._keys.get("term", table.rows), strict=True))
    kept = list(terms) if style.keep is None else _matching("keep", style.keep, terms)
    dropped = [] if style.drop is None else _matching("drop", style.drop, terms)

    rename = {} if style.rename is None else style.rename
    if not (isinstance(rename, Mapping) and all(isinstance(x, str) for x in rename.values())):
        raise LeastwiseError('rename must map names to labels, as in {"educ": "Education"}.')
    for name in rename:
        if name not in terms and name not in terms.values():
            raise _no_such_row("rename", name, terms)
    labels = {}
    for row in kept:
        if row not in dropped:
            term = terms[row]
            labels[row] = rename.get(row, row.replace(term, rename.get(term, term), 1))
    return labels


def _matching(argument: str, given: Any, terms: Mapping[str, str]) -> list[str]:
    """The rows that the user picks out by their labels, their predictors or patterns with `*`."""
    found = []
    for name in as_names(argument, given):
        pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", name))), re.DOTALL)
        rows = [row for row, term in terms.items() if name in (row, term)]
        rows = rows or list(filter(pattern.fullmatch, terms))
        if not rows:
            raise _no_such_row(argument, name, terms)
        found += rows
    return found


def _no_such_row(argument: str, name: object, terms: Mapping[str, str]) -> LeastwiseError:
    hint = suggestion(str(name), terms)
    return LeastwiseError(f"{argument} has '{name}', which is no row of the tables. {hint}")


def _cells(
    table: Table, labels: Mapping[str, str], style: ComparisonOptions
) -> dict[str, tuple[str, str]]:
    """One table's two cells for each label: the estimate, and its standard error or interval."""
    cells = {}
    for row in filter(labels.__contains__, table.rows):
        if labels[row] in cells:
            raise LeastwiseError("rename gives two rows of one table the same label.")
        estimate = table[row, "estimate"]
        stars = style.stars_for(table[row, "p_value"]) if "p_value" in table.columns else ""
        below = ["conf_low", "conf_high"] if style.intervals else ["std_error"]
        uncertainty = style.bracketed([table[row, name] for name in below])
        cells[labels[row]] = (
            decimal(estimate, style.digits) + stars,
            "" if math.isnan(estimate) else uncertainty,
        )
    return cells


def _statistic_lines(tables: Sequence[Table], style: ComparisonOptions) -> list[Line]:
    names = _STATISTICS if style.statistics is None else as_names("statistics", style.statistics)
    lines = []
    for name in names:
        require_choice("With tables, each of statistics", name, _STATISTICS)
        cells = [str(table._facts.get(name, "")) for table in tables]
        if any(cells):
            lines.append((heading_of(name), cells))
    return lines
