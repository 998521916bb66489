"""Functions of several models."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.covariance.kinds import Vcov
from leastwise.display.table import Table
from leastwise.errors import LeastwiseError, require_count
from leastwise.inference.anova import nested_table
from leastwise.inference.comparison import comparison_table
from leastwise.inference.nesting import require_nested
from leastwise.model import LinearModel


def anova(*models: LinearModel) -> Table:
    """F tests between nested models fitted to the same rows. One model gives its own table."""
    _require_models(models)
    if len(models) == 1:
        return models[0].anova()
    largest = max(models, key=lambda model: model.rank)
    with_largest = [(model, largest) for model in models] if len(models) > 2 else []
    for pair in [*itertools.pairwise(models), *with_largest]:
        small, large = sorted(pair, key=lambda model: model.rank)
        require_nested(small._fit, large._data)
    return nested_table([model._fit for model in models])


def compare(
    *models: LinearModel,
    names: Sequence[str] | None = None,
    vcov: Vcov | Sequence[Vcov] = None,
    digits: int = 3,
) -> Table:
    """Models side by side. Print it, or use `to_markdown`, `to_html` or `to_latex`.

    Args:
        *models: The models.
        names: A heading for each. By default, their numbers.
        vcov: One kind of standard error for all, or a list with one for each.
        digits: Decimal places. Small numbers get more, to show two significant digits.
    """
    _require_models(models)
    require_count("digits", digits)
    kinds: Sequence[Any] = vcov if isinstance(vcov, list | tuple) else [vcov] * len(models)
    numbers = [f"({number + 1})" for number in range(len(models))]
    headings = numbers if names is None else list(map(str, np.ravel(np.array(names, object))))
    if not len(kinds) == len(headings) == len(models):
        raise LeastwiseError(
            f"names, and a list for vcov, need one entry for each of the {len(models)} models."
        )
    table = comparison_table(list(map(LinearModel._covariance, models, kinds)), headings, digits)
    for name, model in zip(headings, models, strict=True):
        table.notes += [f"{name}: {note}" for note in model._history.notes]
    return table


def _require_models(models: Sequence[object]) -> None:
    if not models or not all(isinstance(model, LinearModel) for model in models):
        raise LeastwiseError("Give one or more fitted models, each as an argument of its own.")
