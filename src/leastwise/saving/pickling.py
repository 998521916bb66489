"""What a pickle keeps of a model: the columns that it uses, in the rows that it uses."""

from dataclasses import replace

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.saving.covariances import GivenAsArray
from leastwise.saving.save import require_no_rows
from leastwise.selection.history import History


def for_pickle(data: FittedData[Fit], history: History) -> tuple[FittedData[Fit], History]:
    """Return a model's data and history, cut down to what its pickle should hold."""
    if data.source is None:
        return data, history
    fit, vcov = data.fit, history.vcov
    extra_columns = list(fit.estimator.columns(data.source))
    if vcov:
        extra_columns += vcov.kind.columns(data.source)
    source = data.pickled_source(extra_columns)
    if source and source.lacks_rows:
        require_no_rows([fit.design.recipe.subset], "a pickle holds only the rows of its subset")
        if vcov and vcov.kind.goes_by_position:
            # An array of clusters also has values for the rows that are left out, so it must go.
            vcov = replace(vcov, kind=GivenAsArray())
    return FittedData(fit, source), replace(history, vcov=vcov)
