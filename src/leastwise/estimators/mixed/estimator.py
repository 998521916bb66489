"""`lmer`: the options of a linear mixed model, and the course of its fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.estimators.mixed.calls import SimplerCalls
from leastwise.estimators.mixed.effects import FactorEffects
from leastwise.estimators.mixed.factors import random_factors
from leastwise.estimators.mixed.identification import require_identified, require_sensible
from leastwise.estimators.mixed.likelihood import MixedDeviance
from leastwise.estimators.mixed.mixed_fit import MixedFit, Variances
from leastwise.estimators.mixed.products import standardized
from leastwise.estimators.mixed.reading import read_rows
from leastwise.estimators.reestimated import require_residuals
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.support.errors import LeastwiseError, require_switch


@dataclass(frozen=True)
class LinearMixed(Estimator):
    """The estimator behind `lmer`. Without `reml` it maximises the ordinary likelihood."""

    reml: bool = True

    function, has_random_effects = "lmer", True

    def __post_init__(self) -> None:
        require_switch("reml", self.reml)
        object.__setattr__(self, "reml", bool(self.reml))

    @property
    def label(self) -> str:
        return "Mixed, REML" if self.reml else "Mixed, ML"

    @property
    def call_arguments(self) -> list[str]:
        return [] if self.reml else ["REML = FALSE"]

    @property
    def by_maximum_likelihood(self) -> "LinearMixed":
        return LinearMixed(reml=False)

    def require_suitable(self, formula: Formula) -> None:
        if formula.absorbed:
            raise LeastwiseError(
                "In lmer a | must be inside parentheses, as in y ~ x + "
                f"(1 | {formula.absorbed[0]}). It absorbs no effects."
            )
        super().require_suitable(formula)
        if not formula.bars:
            raise LeastwiseError(
                "lmer needs a random effect, such as the (1 | school) of y ~ x + (1 | school). "
                "Without one, use lw.lm."
            )

    def fit(self, problem: Problem) -> MixedFit:
        factors = random_factors(problem.design)
        require_sensible(factors)
        start, own, between = read_rows(problem, factors)
        require_residuals(start, "no variances to estimate")
        products, pairs = standardized(start, factors, own, between)
        del own, between  # With millions of levels, they are much of the memory.
        nobs = start.solution.count
        require_identified(products, pairs, nobs, SimplerCalls(problem.design.recipe, self.reml))

        deviance = MixedDeviance(products, pairs, nobs, self.reml)
        minimum = deviance.minimum()
        roots = deviance.without_negligible(minimum.parameters)
        solved, criterion = deviance.solved(roots)
        shift, rss = criterion.shift_from(start), start.solution.rss

        # The criterion's RSS includes the penalty on the effects, Σ bᵀG⁻¹b, which is Σ bᵀ ZᵀV⁻¹r.
        effects, penalty = [], 0.0
        for each, root, solution in zip(products, roots, solved.factors, strict=True):
            values = criterion.residual @ solution.effects
            penalty += float(np.vdot(values, criterion.residual @ solution.scores))
            units = each.to_own_units
            variances = np.einsum("ij,jkl,ik->il", units, solution.covariances, units)
            effects.append(
                FactorEffects(
                    each.factor,
                    each.levels,
                    units,
                    root=shift.sigma * root,
                    values=rss**0.5 * units @ values,
                    std_errors=shift.sigma * np.sqrt(np.maximum(variances, 0)),
                )
            )
        found = Variances(
            effects,
            changes=rss * minimum.changes,
            log_likelihood=criterion.log_likelihood(start),
            residual_squares=rss * (criterion.rss - penalty),
            is_flat=minimum.is_flat,
        )
        return MixedFit(self, start, shift, found, solved)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> MixedFit:
        from leastwise.estimators.mixed.record import restored

        return MixedFit(self, linearization, *restored(linearization, state))
