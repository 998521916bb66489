"""A pickle is the saved format, with the columns that the model uses and no others."""

from dataclasses import replace
from typing import Any, TypeAlias

from leastwise.covariance.kinds import OwnCovariance
from leastwise.data.sources.row_order import RowOrder
from leastwise.data.sources.source import Source
from leastwise.estimators.reestimated import start_of
from leastwise.fitting.absorption import Absorption
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.observations import noted_covariates
from leastwise.saving.covariances import GivenAsArray
from leastwise.saving.facts import saved_facts
from leastwise.saving.load import from_json
from leastwise.saving.save import as_json, require_no_rows
from leastwise.selection.history import History
from leastwise.selection.scope import Repeatable

State: TypeAlias = tuple[
    str, Source | None, RowOrder | None, OwnCovariance | None, Absorption | None, Repeatable | None
]


def packed(data: FittedData[Fit], history: History) -> State:
    """The covariance goes as it is, since a pickle may keep clusters that came as an array."""
    fit, own, noted, facts = data.fit, history.vcov, data.fit.observations, None
    source = data.pickled_source(own.kind.columns(data.source) if own and data.source else [])
    if source and source.lacks_rows:
        require_no_rows([fit.design.recipe.subset], "a pickle holds only the rows of its subset")
        if own and own.kind.goes_by_position:  # the array has a value for each row left out too
            own = replace(own, kind=GivenAsArray())
    if source is None:
        facts = saved_facts(data)
    elif names := noted_covariates(fit.design):  # one of a batch of groups has yet to note them
        noted = replace(noted, covariates=data.covariates(names))
    text = as_json(fit, replace(history, vcov=None), noted, facts)
    return text, source, fit.observations.order, _of_fit(own, None), fit.absorption, history.search


def unpacked(state: State) -> tuple[FittedData[Fit], History]:
    text, source, order, own, absorption, search = state
    loaded, history = from_json(text)
    fit = loaded.fit
    fit.observations = start_of(fit).observations = replace(fit.observations, order=order)
    fit.absorption = fit.transform = absorption  # with what passes over the rows need
    data = FittedData(fit, source) if source else loaded
    return data, replace(history, vcov=_of_fit(own, fit), search=search)


def _of_fit(own: OwnCovariance | None, fit: Any) -> OwnCovariance | None:
    return own and replace(own, covariance=replace(own.covariance, fit=fit))
