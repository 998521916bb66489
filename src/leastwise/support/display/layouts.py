"""R's layouts for tables of tests: coefficient tables and analyses of variance.

A layout is a function that turns the numbers of a `Table` into the text of a `TextTable`.
"""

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

# What R prints above each column of a table of tests.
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
    """Lay out the steps of a search, leaving blank the changes that the starting model lacks."""
    text = plain_layout(table)
    columns = []
    for column in text.columns:
        cells = ["" if cell == "NA" else cell for cell in column.cells]
        columns.append(replace(column, cells=cells))
    return replace(text, columns=columns)


def estimates_layout(table: Table) -> TextTable:
    """Lay out estimates to four significant digits, with p-values written as in a summary."""
    text = plain_layout(table, digits=4)
    columns = [
        replace(column, cells=format_p_values(table[name], 3)) if name == "p_value" else column
        for name, column in zip(table.columns, text.columns, strict=True)
    ]
    return replace(text, columns=columns)


def coefficient_layout(table: Table, digits: int = 4) -> TextTable:
    """Lay out a coefficient table as R's `printCoefmat` does.

    The columns must be the estimate, its standard error, any df, the statistic and the p-value. All
    before the statistic share one format, with enough decimals to give the smallest of them
    `digits` significant digits.
    """
    *leading, statistics, p_values = (values.tolist() for _, values in table.items())
    estimates, shared = leading[0], [x for values in leading for x in values]
    sizes = [abs(x) for x in shared if x and math.isfinite(x)]
    decimals = max(1, digits - 1 - math.floor(math.log10(min(sizes, default=1))))
    texts = format_numbers([round(x, decimals) for x in shared], digits, "NaN")
    texts = [text.rjust(max(map(len, texts))) for text in texts] if len(leading) > 2 else texts
    formatted = [
        *(texts[k * len(table) : (k + 1) * len(table)] for k in range(len(leading))),
        format_numbers([round(x, digits - 1) for x in statistics], digits, "NaN"),
        format_p_values(p_values, digits - 1, "NaN"),
    ]
    for row, estimate in enumerate(estimates):
        if math.isnan(estimate):  # R prints NA, and not NaN, for an aliased coefficient
            for cells in formatted:
                cells[row] = "NA"
    columns = list(map(TextColumn, map(table.heading, table.columns), formatted))
    return _starred(table, columns, p_values)


def anova_layout(table: Table, shown: Sequence[str] = (), digits: int = 5) -> TextTable:
    """Lay out an analysis of variance as R does, with missing cells left blank.

    Columns other than the statistic and the p-value are rounded to `digits` digits of their largest
    value. `shown` names the columns to print, which by default are all of them.
    """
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
    """Return the table's text, with significance stars and their legend if any p is below 0.1."""
    if not any(p < 0.1 for p in p_values):
        return TextTable(table.rows, columns)
    marks = TextColumn("", [stars(p) for p in p_values], flush_left=True)
    return TextTable(table.rows, [*columns, marks], legend=[_LEGEND])
