"""The options of a generalized linear model, and the course of its fit.

A fit checks the responses in a first pass (`passes.py`), and maximises the likelihood by Newton's
method (`newton.py`). A negative binomial then estimates θ too (`theta.py`). The last step is a
weighted regression, which becomes the `Linearization` that every later method uses.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from leastwise.estimators.glm.families import FAMILIES, ExponentialFamily, NegativeBinomial, Poisson
from leastwise.estimators.glm.generalized_fit import Findings, GeneralizedFit
from leastwise.estimators.glm.likelihood import Likelihood
from leastwise.estimators.glm.link_functions import LINKS
from leastwise.estimators.glm.newton import LARGE_ROWS, Maximum, maximised
from leastwise.estimators.glm.null_model import null_deviance
from leastwise.estimators.glm.panel_passes import PanelPasses
from leastwise.estimators.glm.passes import Passes
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.rough_start import RoughFit
from leastwise.estimators.glm.theta import with_theta
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.group_effects import NO_EFFECTS, GroupEffects
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.links import Link
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.linalg.basics import NARROW
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.display.prose import capitalized
from leastwise.support.errors import LeastwiseError, require_choice, require_switch, warn

_OTHER_NAMES = {"logistic": "binomial", "logit": "binomial", "normal": "gaussian"}


@dataclass(frozen=True)
class GeneralizedLinear(Estimator):
    """The estimator behind `glm`. A `link` of None stands for the family's default."""

    family: str | None = None
    link: str | None = None
    firth: bool = False

    function, can_absorb = "glm", True

    def __post_init__(self) -> None:
        require_switch("firth", self.firth)
        object.__setattr__(self, "firth", bool(self.firth))
        if self.family is None:  # as in the registry. Fitting will ask for one.
            return
        name = self.family.lower() if isinstance(self.family, str) else self.family
        if isinstance(name, str) and name in _OTHER_NAMES:
            raise LeastwiseError(f'For that model, give family="{_OTHER_NAMES[name]}".')
        require_choice("family", name, list(FAMILIES))
        object.__setattr__(self, "family", name)
        family = self.distribution
        if self.link is not None:
            require_choice(f"For the {name} family, link", self.link, family.links)
        is_canonical = self.link_function.name == family.canonical
        if self.firth and (family.has_dispersion or not is_canonical):
            raise LeastwiseError(
                "firth=True is for the binomial family with the logit link, and for the poisson "
                "family with the log link."
            )

    @property
    def distribution(self) -> ExponentialFamily:
        """Return the family that `family` names. Without one, raise an error that lists them."""
        if self.family is None:
            raise LeastwiseError(
                'glm needs a family: family="binomial" for a response of yes or no, "poisson" or '
                '"negative_binomial" for counts, or "gamma" for amounts above 0. The others are '
                '"gaussian", "quasibinomial" and "quasipoisson".'
            )
        return FAMILIES[self.family]

    @property
    def link_function(self) -> Link:
        return LINKS[self.link or self.distribution.links[0]]

    @property
    def label(self) -> str:
        """Return the model's short name for tables, such as "Probit" or "Firth logit"."""
        family, link = self.distribution, self.link_function.name
        if family.is_of_proportions and not family.is_quasi:
            name = (
                link if link in ("logit", "probit", "cloglog", "cauchit") else f"binomial, {link}"
            )
        else:
            name = family.name.replace("_", " ") + ("" if link == family.links[0] else f", {link}")
        return f"Firth {name}" if self.firth else capitalized(name)

    @property
    def call_arguments(self) -> list[str]:
        family, link = self.distribution, self.link_function.name
        named = family.name if link == family.links[0] else f'{family.name}(link = "{link}")'
        return [f"family = {named}", *(["firth = TRUE"] if self.firth else [])]

    @property
    def takes_outcomes(self) -> bool:
        return self.distribution.is_of_proportions

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return the estimator with other options. A new family brings its own default link."""
        return super().with_options({"link": None, **options} if "family" in options else options)

    def is_like(self, other: Estimator) -> bool:
        return isinstance(other, GeneralizedLinear) and self.label == other.label

    def require_suitable(self, formula: Formula) -> None:
        super().require_suitable(formula)
        if self.distribution and self.firth and formula.absorbed:
            raise LeastwiseError(
                "firth=True absorbs no effects. Move them before the | as factors."
            )

    def instead_of_random_effects(self, formula: Formula) -> str:
        group = formula.random[0].group_label
        return (
            "Mixed models are for a normal response only. Leave the term out, and either give "
            f'vcov=lw.Cluster("{group}") or absorb the groups by ending the formula with | {group}.'
        )

    def fit(self, problem: Problem) -> GeneralizedFit:
        """Return the fit, with a warning of separation or of a count that is not a whole number."""
        likelihood = self.likelihood_of(problem)
        passes, family = likelihood.passes, likelihood.family
        _require_variation(likelihood)
        has_theta = isinstance(family, NegativeBinomial)
        if has_theta:
            likelihood = replace(likelihood, family=Poisson())
        found, theta_error = maximised(likelihood, _start(likelihood, problem.start)), math.nan
        if has_theta:
            found, theta_error = with_theta(found)
        fit = GeneralizedFit(self, _linearization(found), _findings(found, theta_error, has_theta))
        if passes.tally.fraction:
            warn(fit.fraction_note(passes.tally.fraction))
        if fit.found.separated:
            warn(fit.separation_note)
        return fit

    def likelihood_of(self, problem: Problem) -> Likelihood:
        """Return the likelihood of the problem's rows. Making it takes one pass over them."""
        family, link = self.distribution, self.link_function
        if problem.design.formula.absorbed:
            return Likelihood(PanelPasses(problem, family, link), family, link)
        return Likelihood(Passes(problem, family), family, link, self.firth)

    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> GeneralizedFit:
        from leastwise.estimators.glm.record import restored

        return GeneralizedFit(self, *restored(linearization, state))


def _require_variation(likelihood: Likelihood) -> None:
    """Refuse responses that all lie on one bound, for which the intercept would be infinite."""
    tally, response = likelihood.passes.tally, likelihood.passes.design.formula.response
    is_at_bound = tally.mean in (likelihood.family.lowest, likelihood.family.highest)
    if is_at_bound and not likelihood.is_firth:
        raise LeastwiseError(
            f"{response} is {tally.mean:g} in every row, so nothing can be said of what changes it."
        )


def _start(likelihood: Likelihood, nearby: Fit | None) -> LinearPredictor | None:
    """Return the point at which to start the search, or None to start from the responses.

    The estimates of a `nearby` fit are the best start. Without one, many rows get a rough fit in
    single precision, which spares most of the exact passes.
    """
    passes, design = likelihood.passes, likelihood.passes.design
    if design.formula.absorbed:
        return None
    if nearby and not nearby.infinite_columns:
        return LinearPredictor.of_coefficients(passes.shift, nearby.kept, nearby.estimated.values)
    is_sparse = any(term.is_grouped and term.width > NARROW for term in design.terms)
    if passes.tally.count <= LARGE_ROWS or is_sparse:  # exact passes are then about as quick
        return None
    rough = RoughFit(likelihood.family, likelihood.link, passes.shift, passes.tally.mean)
    return rough.start(passes.sample, design.formula.intercept)


def _linearization(found: Maximum) -> Linearization:
    """Return the weighted least squares whose solution is the estimate.

    The last step regressed the working residuals on the columns, and so its solution is only a
    move. Adding η to those residuals gives the working response, whose regression is the estimate
    itself. As η is a combination of the columns, that can be done in the triangle, with no further
    pass.
    """
    step, regression = found.step, found.step.regression
    estimate, triangle, passes = step.next_point, regression.triangle, found.likelihood.passes
    columns = np.arange(len(estimate.shift))
    own_move = LinearPredictor.of_solution(estimate.shift, columns, regression.solution)
    added = estimate.plus(own_move, -1).in_triangle(triangle)
    r, shift, slack = triangle.r.copy(), triangle.shift.copy(), triangle.slack.copy()
    r[1:, -1] += added[1:]
    shift[-1] += added[0] / r[0, 0]
    slack[-1] += np.abs(estimate.values) @ slack[:-1]
    effects: GroupEffects = NO_EFFECTS
    if within := regression.within:
        # The effects are measured from their weighted mean, which the hidden intercept holds.
        first, *others = estimate.by_level
        weights = within.solver.weights
        mean = sum(map(np.dot, weights, estimate.by_level)) / weights[0].sum()
        effects = replace(within.effects(regression.solution), values=[first - mean, *others])
        shift[-1] += mean
    triangle = Triangle(r, shift, triangle.count, slack)
    solution = solve(triangle, passes.design.formula.intercept)
    return Linearization(passes.design, passes.observations, triangle, solution, effects)


def _findings(found: Maximum, theta_error: float, has_theta: bool) -> Findings:
    """Return the deviances, the likelihood and the other figures that the triangle lacks."""
    likelihood, deviance = found.likelihood, max(found.step.deviance, 0)
    passes, family, separation = likelihood.passes, likelihood.family, likelihood.separation
    tally = passes.tally.under(family) if has_theta else passes.tally
    log_likelihood = family.log_likelihood(deviance, tally.saturated, tally.count, tally.weight)
    return Findings(
        deviance=deviance,
        null_deviance=null_deviance(likelihood, tally),
        log_likelihood=math.nan if family.is_quasi or tally.fraction else log_likelihood,
        theta=getattr(family, "theta", math.inf),
        theta_error=theta_error,
        iterations=found.iterations,
        moments=(tally.weight, tally.mean, math.sqrt(tally.squares / tally.weight)),
        has_trials=tally.has_trials,
        has_fractions=bool(tally.fraction),
        separation=separation,
        separated=separation.count_in(passes) if separation else 0,
        aliased=found.aliased.tolist(),
    )
