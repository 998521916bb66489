"""Several models side by side, as a paper would show them."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.covariance.covariance import Covariance, Estimates
from leastwise.display.numbers import stars
from leastwise.display.table import Table, plain_layout
from leastwise.display.text_table import TextColumn, TextTable
from leastwise.fitting.fit import Fit
from leastwise.inference.coefficients import coefficient_estimates
from leastwise.inference.notes import inseparable, inseparable_notes


def comparison_table(covariances: Sequence[Covariance], names: Sequence[str], digits: int) -> Table:
    fits = [covariance.fit for covariance in covariances]
    estimates = list(map(coefficient_estimates, covariances))
    cells = [_coefficient_cells(*pair, digits) for pair in zip(fits, estimates, strict=True)]
    terms = list(dict.fromkeys(term for model in cells for term in model))
    lines = [
        (label, [model.get(term, ("", ""))[i] for model in cells])
        for term in terms
        for i, label in enumerate((term, ""))
    ]
    lines += [
        ("Response", [str(fit.design.formula.response) for fit in fits]),
        ("Observations", [str(fit.nobs) for fit in fits]),
        ("R-squared", [_decimal(fit.r_squared, digits) for fit in fits]),
        ("Adjusted R-squared", [_decimal(fit.adj_r_squared, digits) for fit in fits]),
        ("Residual std. error", [_decimal(fit.sigma, digits) for fit in fits]),
    ]
    notes = ["Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."]
    if all(map(fits[0].shares_rows, fits)):
        for name, penalty in (("AIC", 2), ("BIC", math.log(fits[0].nobs))):
            lines.append((name, [f"{fit.information_criterion(penalty):.1f}" for fit in fits]))
    else:
        notes.append(
            "The models differ in response, rows or weights, "
            "so AIC and BIC are not shown and R-squared is not comparable."
        )
    if len({fit.design.formula.intercept for fit in fits}) > 1:
        notes.append("Without an intercept, R-squared is measured about zero.")
    if len({covariance.description for covariance in covariances}) > 1:
        for name, covariance in zip(names, covariances, strict=True):
            notes.append(f"Standard errors of {name}: {covariance.description or 'classical'}.")
    else:
        notes += covariances[0].notes
    notes += dict.fromkeys(caveat for each in estimates for caveat in each.caveats)
    for name, fit in zip(names, fits, strict=True):
        notes += inseparable_notes(fit, f"† In {name}, ")
    labels, body = zip(*lines, strict=True)
    columns = zip(names, np.array(body, object).T, strict=True)
    return Table(labels, columns, layout=_layout, notes=notes)


def _coefficient_cells(fit: Fit, estimates: Estimates, digits: int) -> dict[str, tuple[str, str]]:
    """A coefficient that cannot be separated from others gets a dagger, and no stars."""
    marks = [stars(p_value).strip(".") for p_value in estimates.tests()["p_value"]]
    for column in inseparable(fit):
        marks[column - fit.design.in_model.start] = "†"
    figures = zip(fit.design.names, estimates.values, estimates.std_errors, marks, strict=True)
    return {
        name: (_decimal(b, digits) + mark, "" if math.isnan(b) else f"({_decimal(se, digits)})")
        for name, b, se, mark in figures
    }


def _decimal(value: float, digits: int) -> str:
    """Fixed decimals, unless they would leave fewer than two significant digits."""
    if math.isnan(value):
        return "NA"
    return f"{value:#.2g}" if 0 < abs(value) < 10 ** (1 - digits) else f"{value:.{digits}f}"


def _layout(table: Table) -> TextTable:
    """Stars and closing parentheses hang to the right, so that the digits line up."""

    blanks = [row for row, label in enumerate(table.rows, 1) if not label]
    rule = max(blanks, default=0)  # under the last standard error

    def hung(cell: str) -> str:
        return cell + " " * (3 - len(cell) + len(cell.rstrip("*)†")))

    def aligned(column: TextColumn) -> TextColumn:
        cells = [*map(hung, column.cells[:rule]), *(x + "   " for x in column.cells[rule:])]
        return TextColumn(column.heading + "   ", cells)

    return TextTable(
        table.rows,
        list(map(aligned, plain_layout(table).columns)),
        rules=[rule] * (0 < rule < len(table)),
    )
