"""What a model remembers besides its fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leastwise.covariance.kinds import OwnCovariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.residual_quartiles import ResidualSummary, summarise_residuals
from leastwise.selection.scope import RepeatableSearch
from leastwise.support.display.layouts import TEST_HEADINGS, path_layout
from leastwise.support.display.table import Table

_HEADINGS = TEST_HEADINGS | {
    "df_residual": "Resid. Df",
    "deviance": "Resid. Dev",
    "bic": "BIC",
    "adj_r_squared": "Adj. R2",
}


@dataclass(frozen=True)
class History:
    """How a model came about, its own covariance, and what it keeps in place of its rows."""

    chosen_by: str | None = None  # the search that chose the terms, in words
    steps: Table | None = None  # the path of a stepwise search
    residuals: ResidualSummary | None = None  # kept by a saved model, which has no rows
    vcov: OwnCovariance | None = None  # the covariance that `vcov=` made the model's default
    # The search that `chosen_by` names, for cross-validation to repeat. It is None once the model
    # has been updated or searched again.
    search: RepeatableSearch | None = None

    def residual_summary(self, data: FittedData[Fit]) -> ResidualSummary | None:
        """The residuals as a summary shows them, or None if it shows none."""
        if not data.fit.shows_residuals:
            return None
        return self.residuals or summarise_residuals(data)

    @property
    def notes(self) -> list[str]:
        if self.chosen_by is None:
            return []
        return [
            f"These terms were chosen by {self.chosen_by} on the same data. "
            "The p-values and intervals ignore that search, so they overstate the evidence. "
            "To judge the search by its predictions, use cross_validate()."
        ]


def steps_table(moves: Sequence[str], columns: Mapping[str, ArrayLike]) -> Table:
    """The path of a stepwise search, with a row for each of the `moves`, such as `- x`."""
    floats = {name: np.array(values, float) for name, values in columns.items()}
    headings = _HEADINGS | {"p_value": "p-value"} if "deviance" in columns else _HEADINGS
    return Table(moves, floats, headings=headings, layout=path_layout)
