"""R's layouts for tables of tests: coefficient tables and analyses of variance."""

import math
from collections.abc import Sequence
from dataclasses import replace

from leastwise.support.display.number_formats import (
    format_numbers,
    format_p_values,
    stars,
    zap_small,
)
from leastwise.support.display.table import Table, plain_layout
from leastwise.support.display.text_table import TextColumn, TextTable

_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
TEST_HEADINGS = {
    "df": "Df",
    "sum_sq": "Sum of Sq",
    "mean_sq": "Mean Sq",
    "rss": "RSS",
    "aic": "AIC",
    "df_residual": "Res.Df",
    "statistic": "F value",
    "p_value": "Pr(>F)",
}


CHI_SQUARED_HEADINGS = {"statistic": "Chisq", "p_value": "Pr(>Chisq)"}


def path_layout(table: Table) -> TextTable:
    """The steps of a search, of which the first has no change to show."""
    text = plain_layout(table)
    columns = [replace(c, cells=["" if x == "NA" else x for x in c.cells]) for c in text.columns]
    return replace(text, columns=columns)


def estimates_layout(table: Table) -> TextTable:
    """Four digits, with p-values as in a summary."""
    text = plain_layout(table, digits=4)
    columns = [
        replace(column, cells=format_p_values(table[name], 3)) if name == "p_value" else column
        for name, column in zip(table.columns, text.columns, strict=True)
    ]
    return replace(text, columns=columns)


def coefficient_layout(table: Table, digits: int = 4) -> TextTable:
    """Estimates and standard errors share a format, chosen so that the smallest shows."""
    estimate, error, statistic, p_value = (values.tolist() for _, values in list(table.items())[:4])
    sizes = [abs(x) for x in estimate + error if x and math.isfinite(x)]
    decimals = max(1, digits - 1 - math.floor(math.log10(min(sizes, default=1))))
    paired = format_numbers([round(x, decimals) for x in estimate + error], digits, "NaN")
    formatted = [
        paired[: len(table)],
        paired[len(table) :],
        format_numbers([round(x, digits - 1) for x in statistic], digits, "NaN"),
        format_p_values(p_value, digits - 1, "NaN"),
    ]
    for row in (row for row, value in enumerate(estimate) if math.isnan(value)):  # aliased
        for cells in formatted:
            cells[row] = "NA"
    columns = list(map(TextColumn, map(table.heading, table.columns), formatted))
    return _starred(table, columns, p_value)


def anova_layout(table: Table, shown: Sequence[str] = (), digits: int = 5) -> TextTable:
    """Missing cells are blank, and other columns are rounded beside their largest value."""
    columns = []
    for name in shown or table.columns:
        values = table[name].tolist()
        if name == "p_value":
            texts = format_p_values(values, digits - 1)
        elif name == "statistic":
            texts = format_numbers([round(x, digits - 1) for x in values], digits)
        else:
            texts = format_numbers(zap_small(values, digits), digits)
        cells = ["" if math.isnan(x) else text for x, text in zip(values, texts, strict=True)]
        columns.append(TextColumn(table.heading(name), cells))
    return _starred(table, columns, table["p_value"].tolist())


def _starred(table: Table, columns: list[TextColumn], p_values: Sequence[float]) -> TextTable:
    if not any(p < 0.1 for p in p_values):
        return TextTable(table.rows, columns)
    marks = TextColumn("", [stars(p) for p in p_values], flush_left=True)
    return TextTable(table.rows, [*columns, marks], legend=[_LEGEND])
