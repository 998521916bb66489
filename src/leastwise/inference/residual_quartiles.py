"""The residuals, as a summary shows them."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.quartiles import residual_quartiles

QUARTILE_NAMES = ("Min", "1Q", "Median", "3Q", "Max")
FEW_DF = 5  # with at most this many residual degrees of freedom, R lists every residual


@dataclass(frozen=True)
class ResidualSummary:
    """The quartiles of the weighted residuals, or all of them if there are few."""

    names: Sequence[str]
    values: Sequence[float]
    has_labels: bool = False  # whether the names are the data's own, and not row numbers

    def without_labels(self) -> "ResidualSummary":
        """A copy with numbers in place of the data's row labels, which could name people."""
        if not self.has_labels:
            return self
        return ResidualSummary([str(row + 1) for row in range(len(self.values))], self.values)


def summarise_residuals(data: FittedData[Fit]) -> ResidualSummary:
    """The residuals for a summary: their quartiles, all of them if df is small, or none at 0 df."""
    if not data.fit.df_residual:
        return ResidualSummary([], [])
    if data.fit.df_residual <= FEW_DF:
        names, values = data.named(
            lambda fitted: fitted.weighted_residuals, counted_only=False, any_order=True
        )
        return ResidualSummary(list(map(str, names.labels)), values.tolist(), names.is_labelled)

    return ResidualSummary(QUARTILE_NAMES, residual_quartiles(data).tolist())
