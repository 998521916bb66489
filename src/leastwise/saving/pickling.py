"""A pickle is the saved format, with the columns that the model uses and no others."""

from dataclasses import replace
from typing import TypeAlias

from leastwise.estimators.ols import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.saving.load import from_json
from leastwise.saving.save import as_json
from leastwise.selection.history import History
from leastwise.sources.row_order import RowOrder
from leastwise.sources.source import Source

State: TypeAlias = tuple[str, Source | None, RowOrder | None]


def packed(data: FittedData[LeastSquares], history: History) -> State:
    source = data.source and data.source.only(data.fit.design.recipe.columns)
    return (
        as_json(data.fit, history, data.fit.observations),
        source,
        data.fit.observations.order,
    )


def unpacked(state: State) -> tuple[FittedData[LeastSquares], History]:
    text, source, order = state
    fit, history = from_json(text)
    fit.observations = replace(fit.observations, order=order)
    return FittedData(fit, source), history
