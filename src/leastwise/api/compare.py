"""`anova` and `compare`, the functions that take several models."""

import itertools
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.api.results import Comparison
from leastwise.api.slips import guided
from leastwise.covariance.kinds import Vcov
from leastwise.estimators.ols.estimator import ordinary_fit
from leastwise.fitting.abilities import Has
from leastwise.inference.anova import nested_table
from leastwise.inference.compared_estimates import estimates_parts
from leastwise.inference.comparison import response_mean
from leastwise.inference.comparison_style import USUAL_STARS, ComparisonOptions
from leastwise.inference.deviance_tables import nested_deviance_table
from leastwise.inference.likelihood_ratios import likelihood_ratio_table
from leastwise.inference.nested_models import require_nested, require_same_rows
from leastwise.inference.robust_anova import nested_wald_table
from leastwise.support.display.paper_table import PaperTable
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, as_names


def anova(*models: LinearModel, vcov: Vcov = None) -> Table:
    """Return the F or likelihood-ratio tests between nested models of the same rows.

    Each model is tested against the one before it, as in R's `anova`. A single model gives its own
    table, as `model.anova()` does. Mixed models are first refitted by maximum likelihood.

    Args:
        *models: The models, usually from the smallest to the largest.
        vcov: The kind of standard error, as for `lm`. By default, the models' own. With robust
            errors the tests are Wald tests, each on the covariance of the larger model.
    """
    _require_models(models)
    if len(models) == 1:
        return models[0].anova(vcov=vcov)
    if vcov is None and any(
        model._covariance_kind() != models[0]._covariance_kind() for model in models
    ):
        raise LeastwiseError("The models have different kinds of standard error. Give vcov=.")
    if any(model.formula.bars for model in models):
        if any(model._covariance_kind(vcov) for model in models):
            raise LeastwiseError('A test of a mixed model needs vcov="classical".')
        return likelihood_ratio_table([model._data for model in models])
    if not all(model._fit.estimator.is_like(models[0]._fit.estimator) for model in models):
        raise LeastwiseError(
            "The models were fitted by different estimators or with different options, so neither "
            "is a special case of the other. Set them side by side with lw.compare()."
        )
    models[0]._fit.require(Has.TESTS, "A test between models")

    # Whatever the estimator, nesting is judged on the least-squares fits of the same designs.
    least_squares = {id(model): ordinary_fit(model._data) for model in models}
    largest = min(models, key=lambda model: model.df_residual)
    with_largest = [(model, largest) for model in models] if len(models) > 2 else []
    for pair in [*itertools.pairwise(models), *with_largest]:
        small, large = sorted(pair, key=lambda model: -model.df_residual)
        require_same_rows(small._fit, large._fit)
        require_nested(least_squares[id(small)].fit, least_squares[id(large)])

    # No test uses the covariance of the smallest model, so it gets the one that costs nothing.
    smallest = max(models, key=lambda model: model.df_residual)
    covariances = [
        model._covariance("classical" if model is smallest else vcov) for model in models
    ]
    if all(x.is_classical and x.fit.has(Has.DEVIANCE) for x in covariances):
        largest._fit.require(Has.MAXIMUM_LIKELIHOOD, "A test between models")
        return nested_deviance_table([model._fit for model in models])
    if not all(x.is_classical and x.fit.has(Has.SUMS_OF_SQUARES) for x in covariances):
        return nested_wald_table([model._data for model in models], covariances)
    return nested_table([least_squares[id(model)].fit for model in models])


@guided
def compare(
    *models: Any,
    names: Sequence[str] | None = None,
    vcov: Vcov | Sequence[Vcov] = None,
    digits: int = 3,
    keep: Names | None = None,
    drop: Names | None = None,
    rename: Mapping[str, str] | None = None,
    indicate: Names | Mapping[str, Names] | None = None,
    stars: bool | Sequence[float] = USUAL_STARS,
    statistics: Sequence[str] | None = None,
    intervals: bool = False,
    level: float = 0.95,
    caption: str | None = None,
    label: str | None = None,
    add_rows: Mapping[str, Sequence[Any]] | None = None,
) -> Comparison | Any:
    """Return a table of models side by side, with a column for each.

    Print the result, `plot` it, or `save` it as LaTeX, HTML, Markdown or Word.

    Args:
        *models: The fitted models. Or else tables of estimates, such as those of `slopes`, which
            bring their own standard errors and intervals.
        names: A heading for each model. By default they are numbered (1), (2) and so on.
        vcov: One kind of standard error for all the models, or a list with one for each.
        digits: The number of decimal places. Small numbers get more, to show two significant
            digits.
        keep: The rows to show, in order: coefficients, terms, columns, or patterns such as `"x*"`.
        drop: The rows to leave out, named as for `keep`.
        rename: New labels for coefficients, or for variables in every coefficient that has them.
        indicate: Terms to show as one row of Yes and No, as in `{"Year effects": "year"}`.
        stars: The p-values below which an estimate gets one star, two, and so on; or False for no
            stars.
        statistics: The figures in the last rows. The default ones are `response`, `nobs`,
            `r_squared`, `adj_r_squared`, `within_r_squared`, `sigma`, `aic` and `bic`. A mixed
            model adds `groups`, `random_sd`, `icc`, `marginal_r_squared` and
            `conditional_r_squared`. The others are `response_mean`, `log_likelihood`,
            `statistic`, `df_residual` and `vcov`.
        intervals: Whether to show confidence intervals in place of standard errors.
        level: The confidence level of the intervals.
        caption: The table's title.
        label: The name by which LaTeX refers to the table, such as `"tab:wages"`.
        add_rows: Rows of your own, each with a cell for every column: `{"Sample": ["All", "Men"]}`.

    Returns:
        A `Comparison`. That of tables has all its methods but `plot`.
    """
    table_count = sum(isinstance(model, Table) for model in models)
    if 0 < table_count < len(models):
        raise LeastwiseError("Compare either models or tables. For a model, give its slopes().")
    if not table_count:
        _require_models(models)
    style = ComparisonOptions(
        digits,
        keep,
        drop,
        rename,
        indicate,
        stars,
        statistics,
        intervals,
        level,
        caption,
        label,
        add_rows,
    )
    kinds: Sequence[Any] = vcov if isinstance(vcov, list | tuple) else [vcov] * len(models)
    numbers = [f"({number + 1})" for number in range(len(models))]
    headings = numbers if names is None else _headings(names)
    if not len(kinds) == len(headings) == len(models):
        raise LeastwiseError(
            f"names, and a list for vcov, need one entry for each of the {len(models)} models."
        )
    if table_count:
        if vcov is not None or indicate is not None or level != 0.95:
            raise LeastwiseError(
                "vcov, level and indicate are for models. Give vcov or level to the method that "
                "makes each table, and use add_rows for rows of Yes and No."
            )
        return PaperTable(**estimates_parts(models, headings, style))
    wants_means = statistics is not None and "response_mean" in as_names("statistics", statistics)
    means = [response_mean(model._data) for model in models] if wants_means else []
    table = Comparison(list(map(LinearModel._covariance, models, kinds)), headings, style, means)
    for name, model in zip(headings, models, strict=True):
        table.notes += [f"{name}: {note}" for note in model._history.notes]
    return table


def _require_models(models: Sequence[object]) -> None:
    if not models or not all(isinstance(model, LinearModel) for model in models):
        raise LeastwiseError(
            "Give one or more fitted models, each as an argument of its own. "
            "For fits by group, write *fits.values()."
        )


def _headings(names: Any) -> list[str]:
    """Return `names` as a list of text. Years and the keys of groups may be headings too."""
    is_several = isinstance(names, Iterable) and not isinstance(names, str | Mapping)
    given = list(names) if is_several else [names]
    if not (is_several or isinstance(names, str)) or any(isinstance(x, list) for x in given):
        raise LeastwiseError(f"names must be a list of headings, not {reprlib.repr(names)}.")
    return list(map(str, given))
