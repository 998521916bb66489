"""Functions of several models."""

import itertools
from collections.abc import Sequence
from typing import Any

from leastwise.covariance.robust import Kind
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
    for pair in [
        *itertools.pairwise(models),
        *((model, largest) for model in models if len(models) > 2),
    ]:
        small, large = sorted(pair, key=lambda model: model.rank)
        require_nested(small._estimate, large._estimate, large._verified_source)
    return nested_table([model._estimate for model in models])


def compare(
    *models: LinearModel,
    names: Sequence[str] | None = None,
    vcov: Kind | Sequence[Kind] = None,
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
    headings = (
        [f"({number + 1})" for number in range(len(models))]
        if names is None
        else list(map(str, names))
    )
    if not len(kinds) == len(headings) == len(models):
        raise LeastwiseError(
            f"names, and a list for vcov, need one entry for each of the {len(models)} models."
        )
    table = comparison_table(
        [model._covariance(kind) for model, kind in zip(models, kinds, strict=True)],
        headings,
        digits,
    )
    table.notes += [
        f"{name}: {note}"
        for name, model in zip(headings, models, strict=True)
        for note in model._history.notes
    ]
    return table


def _require_models(models: Sequence[object]) -> None:
    if not models or not all(isinstance(model, LinearModel) for model in models):
        raise LeastwiseError("Give one or more fitted models, each as an argument of its own.")
