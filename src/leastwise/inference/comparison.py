"""Several models side by side, as a paper would show them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.covariance.covariance import Covariance
from leastwise.display.grid import Grid
from leastwise.display.numbers import stars
from leastwise.display.table import Table, plain_layout
from leastwise.fitting.estimate import Estimate
from leastwise.inference.anova import share_rows
from leastwise.inference.coefficients import coefficient_table

_CRITERIA: dict[str, Callable[[Estimate], float]] = {
    "AIC": lambda estimate: estimate.information_criterion(2),
    "BIC": lambda estimate: estimate.information_criterion(math.log(estimate.nobs)),
}


def comparison_table(covariances: Sequence[Covariance], names: Sequence[str], digits: int) -> Table:
    estimates = [covariance.estimate for covariance in covariances]
    cells = [
        _coefficient_cells(coefficient_table(covariance), digits) for covariance in covariances
    ]
    terms = list(dict.fromkeys(term for model in cells for term in model))
    rows = [
        (label, [model.get(term, ("", ""))[i] for model in cells])
        for term in terms
        for i, label in enumerate((term, ""))
    ]
    responses = [str(e.design.formula.response) for e in estimates]
    rows += [
        ("Response", responses),
        ("Observations", [str(e.nobs) for e in estimates]),
        ("R-squared", [_decimal(e.r_squared, digits) for e in estimates]),
        ("Adjusted R-squared", [_decimal(e.adj_r_squared, digits) for e in estimates]),
        ("Residual std. error", [_decimal(e.sigma, digits) for e in estimates]),
    ]
    notes = ["Standard errors in parentheses. * p < 0.05, ** p < 0.01, *** p < 0.001."]
    if len(set(responses)) == 1 and all(share_rows(estimates[0], e) for e in estimates):
        rows += [
            (name, [f"{criterion(e):.1f}" for e in estimates])
            for name, criterion in _CRITERIA.items()
        ]
    else:
        notes.append(
            "The models differ in response, rows or weights, "
            "so AIC and BIC are not shown and R-squared is not comparable."
        )
    if len({e.design.formula.intercept for e in estimates}) > 1:
        notes.append("Without an intercept, R-squared is measured about zero.")
    kinds = [covariance.kind or "classical" for covariance in covariances]
    if len(set(kinds)) == 1:
        notes += covariances[0].notes
    else:
        notes += [
            f"Standard errors of {name}: {kind}." for name, kind in zip(names, kinds, strict=True)
        ]
    labels, body = zip(*rows, strict=True)
    columns = zip(names, np.array(body, object).T, strict=True)
    return Table(labels, columns, layout=partial(_layout, rule=2 * len(terms)), notes=notes)


def _coefficient_cells(table: Table, digits: int) -> dict[str, tuple[str, str]]:
    figures = zip(table.rows, table["estimate"], table["std_error"], table["p_value"], strict=True)
    return {
        term: ("NA", "")
        if math.isnan(b)
        else (_decimal(b, digits) + stars(p).strip("."), f"({_decimal(se, digits)})")
        for term, b, se, p in figures
    }


def _decimal(value: float, digits: int) -> str:
    """Fixed decimals, unless they would leave fewer than two significant digits."""
    if math.isnan(value):
        return "NA"
    return f"{value:#.2g}" if 0 < abs(value) < 10 ** (1 - digits) else f"{value:.{digits}f}"


def _layout(table: Table, rule: int) -> Grid:
    """Stars and closing parentheses hang to the right, so that the digits line up."""

    def hung(cell: str) -> str:
        return cell + " " * (3 - len(cell) + len(cell.rstrip("*)")))

    grid = plain_layout(table)
    columns = [
        replace(
            c,
            heading=c.heading + "   ",
            cells=[*map(hung, c.cells[:rule]), *(x + "   " for x in c.cells[rule:])],
            flush_left=False,
        )
        for c in grid.columns
    ]
    return replace(grid, columns=columns, rules=[rule])
