"""What a pickle keeps of a model: the columns that it uses, in the rows that it uses."""

from dataclasses import replace

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.saving.covariances import GivenAsArray
from leastwise.saving.save import require_no_rows
from leastwise.selection.history import History


def for_pickle(data: FittedData[Fit], history: History) -> tuple[FittedData[Fit], History]:
    if data.source is None:
        return data, history
    fit, own = data.fit, history.vcov
    also = [*fit.estimator.columns(data.source), *(own.kind.columns(data.source) if own else [])]
    source = data.pickled_source(also)
    if source and source.lacks_rows:
        require_no_rows([fit.design.recipe.subset], "a pickle holds only the rows of its subset")
        if own and own.kind.goes_by_position:  # the array has a value for each row left out too
            own = replace(own, kind=GivenAsArray())
    return FittedData(fit, source), replace(history, vcov=own)
