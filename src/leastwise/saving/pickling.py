"""A pickle is the saved format, with the columns that the model uses and no others."""

from dataclasses import replace
from typing import Any, TypeAlias

from leastwise.covariance.kinds import OwnCovariance
from leastwise.estimators.reestimated import start_of
from leastwise.fitting.absorption import Absorption
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.observations import noted_covariates
from leastwise.saving.load import from_json
from leastwise.saving.save import as_json
from leastwise.selection.history import History
from leastwise.selection.scope import Repeatable
from leastwise.sources.row_order import RowOrder
from leastwise.sources.source import Source

State: TypeAlias = tuple[
    str, Source | None, RowOrder | None, OwnCovariance | None, Absorption | None, Repeatable | None
]


def packed(data: FittedData[Fit], history: History) -> State:
    """The covariance goes as it is, since a pickle may keep clusters that came as an array."""
    fit, source, own = data.fit, data.source, history.vcov
    if source:
        clusters = own.kind.columns(source) if own else []
        source = source.only(list(dict.fromkeys([*fit.design.recipe.columns, *clusters])))
    noted = fit.observations
    if source and noted_covariates(fit.design):  # one of a batch of groups has yet to note them
        noted = replace(noted, covariates=data.covariates())
    text = as_json(fit, replace(history, vcov=None), noted)
    return text, source, fit.observations.order, _of_fit(own, None), fit.absorption, history.search


def unpacked(state: State) -> tuple[FittedData[Fit], History]:
    text, source, order, own, absorption, search = state
    fit, history = from_json(text)
    fit.observations = start_of(fit).observations = replace(fit.observations, order=order)
    fit.absorption = fit.transform = absorption  # with what passes over the rows need
    return FittedData(fit, source), replace(history, vcov=_of_fit(own, fit), search=search)


def _of_fit(own: OwnCovariance | None, fit: Any) -> OwnCovariance | None:
    return own and replace(own, covariance=replace(own.covariance, fit=fit))
