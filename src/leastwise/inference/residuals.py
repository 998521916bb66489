"""The residuals, as a summary shows them."""

from collections.abc import Callable

from leastwise.arrays import Vector
from leastwise.fitting.fitted_rows import FittedRows
from leastwise.inference.summary import FEW_DF, QUARTILE_NAMES, ResidualSummary
from leastwise.sources.quantiles import Sketch, quantiles
from leastwise.sources.source import T


def summarise_residuals(rows: FittedRows) -> ResidualSummary:
    estimate, in_memory = rows.estimate, rows.source.in_memory
    if not estimate.df_residual:
        return ResidualSummary([], [])
    if estimate.df_residual <= FEW_DF:
        labels, errors = rows.labelled(lambda chunk: chunk.errors, counted_only=False)
        return ResidualSummary([str(label) for label in labels], errors.tolist())

    def over_errors(task: Callable[[Vector], T], merge: Callable[[T, T], T]) -> T:
        return rows.reduce(lambda chunk: task(chunk.errors), merge, needs_q=False, any_order=True)

    sketch = over_errors(lambda errors: Sketch.of(errors, in_memory), Sketch.merge)
    quartiles = quantiles(sketch, [0, 0.25, 0.5, 0.75, 1], over_errors)
    return ResidualSummary(QUARTILE_NAMES, quartiles.tolist())
