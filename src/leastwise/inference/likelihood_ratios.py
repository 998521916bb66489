"""Likelihood-ratio tests between models that may differ in their random effects."""

from collections.abc import Sequence

import numpy as np

from leastwise.estimators.ols.estimator import ordinary_fit
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.inference.nested_models import require_nested
from leastwise.support.display.layouts import CHI_SQUARED_HEADINGS, TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import LeastwiseError

_REFITTED = (
    "The models were refitted by maximum likelihood, since REML's likelihoods cannot be compared "
    "between different fixed effects."
)
_BOUNDARY = (
    "A variance cannot be below 0, so the p-value for adding a random effect is too large, by up "
    "to a factor of about 2."
)


def likelihood_ratio_table(models: Sequence[FittedData[Fit]]) -> Table:
    """Return the test of each model against the one before it, as lme4's `anova` gives it."""
    for data in models:
        formula = data.fit.design.formula
        if formula.absorbed or not (formula.bars or data.fit.has(Has.SUMS_OF_SQUARES)):
            raise LeastwiseError(
                "A mixed model can be tested only against another, or against lm without absorbed "
                "effects. Set them side by side with lw.compare()."
            )
    fits = list(map(_by_maximum_likelihood, models))
    tests = [[np.nan] * 3]
    notes = [_REFITTED] if fits != [data.fit for data in models] else []
    for later in range(1, len(fits)):
        small, large = sorted([later - 1, later], key=lambda k: fits[k].likelihood_parameters)
        _require_special_case(models[small], models[large])
        gain = fits[large].figures["log_likelihood"] - fits[small].figures["log_likelihood"]
        statistic = max(2 * gain, 0)
        df = fits[large].likelihood_parameters - fits[small].likelihood_parameters
        tests.append([statistic, df, chi_squared_p_value(statistic, df) if df else np.nan])
        if df > fits[large].rank - fits[small].rank and _BOUNDARY not in notes:
            notes.append(_BOUNDARY)

    columns = {"parameters": [float(fit.likelihood_parameters) for fit in fits]}
    columns |= {x: [fit.figures[x] for fit in fits] for x in ("aic", "bic", "log_likelihood")}
    columns["deviance"] = [-2 * x for x in columns["log_likelihood"]]
    columns |= dict(zip(["statistic", "df", "p_value"], np.transpose(tests), strict=True))
    own = {"parameters": "npar", "bic": "BIC", "log_likelihood": "logLik", "deviance": "-2*log(L)"}
    formulas = [f"Model {number}: {fit.design.formula}" for number, fit in enumerate(fits, 1)]
    return Table(
        np.arange(1, len(fits) + 1),
        columns,
        headings=TEST_HEADINGS | CHI_SQUARED_HEADINGS | own,
        layout=anova_layout,
        title=["Likelihood ratio tests", "", *formulas],
        notes=notes,
    )


def _by_maximum_likelihood(data: FittedData[Fit]) -> Fit:
    estimator = data.fit.estimator.by_maximum_likelihood
    if estimator == data.fit.estimator:
        return data.fit
    return estimator.fit(Problem(data.fit.design, data.verified_source()))


def _require_special_case(small: FittedData[Fit], large: FittedData[Fit]) -> None:
    inner, outer = small.fit.design.formula, large.fit.design.formula
    for term in inner.random:
        if not any(map(term.is_within, outer.random)):
            raise LeastwiseError(
                f"The models are not nested: {outer} lacks {term}. Compare them by AIC instead, "
                "with reml=False."
            )
    require_nested(ordinary_fit(small).fit, ordinary_fit(large))
