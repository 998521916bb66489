"""What a model remembers besides its fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leastwise.covariance.kinds import OwnCovariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.residual_quartiles import ResidualSummary, summarise_residuals
from leastwise.selection.scope import Repeatable
from leastwise.support.display.layouts import TEST_HEADINGS, path_layout
from leastwise.support.display.table import Table

_HEADINGS = TEST_HEADINGS | {"df_residual": "Resid. Df", "bic": "BIC", "adj_r_squared": "Adj. R2"}


@dataclass(frozen=True)
class History:
    chosen_by: str | None = None  # the search that chose the terms
    steps: Table | None = None
    residuals: ResidualSummary | None = None  # kept by a saved model, which has no rows
    vcov: OwnCovariance | None = None
    search: Repeatable | None = None  # the one that `chosen_by` names, while nothing has changed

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
    floats = {name: np.array(values, float) for name, values in columns.items()}
    return Table(moves, floats, headings=_HEADINGS, layout=path_layout)
