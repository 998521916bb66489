"""The fit of a generalized linear model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.data.sources.source import Source
from leastwise.design.matrix import ModelMatrix
from leastwise.design.outcomes import TRIALS
from leastwise.estimators.absorbed.effects import AbsorbedEffects
from leastwise.estimators.glm.families import ExponentialFamily, Gaussian, NegativeBinomial, Poisson
from leastwise.estimators.glm.firth import jeffreys_penalty
from leastwise.estimators.glm.newton import least_objective
from leastwise.estimators.glm.predictor import LinearPredictor
from leastwise.estimators.glm.separation import Separation
from leastwise.estimators.glm.tally import response_of
from leastwise.estimators.glm.working import Working
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit, RestrictedDeviance, WorkingRows
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.summary_text import SummaryText, deleted_rows_lines, likelihood_figures
from leastwise.support.arrays import Vector
from leastwise.support.caching import cached_property
from leastwise.support.display.number_formats import format_number, format_numbers
from leastwise.support.errors import listing, plural

if TYPE_CHECKING:
    from leastwise.estimators.glm.estimator import GeneralizedLinear

_FEW_ROWS_A_LEVEL = 30  # with fewer, the bias of a logit with absorbed effects is worth a note


@dataclass(frozen=True)
class Findings:
    """What the search found besides the estimate. With the linearization, it is the whole fit."""

    deviance: float
    null_deviance: float
    log_likelihood: float  # NaN if there is none
    theta: float  # of a negative binomial; infinite for any other family
    theta_error: float
    iterations: int
    moments: tuple[float, float, float]  # the total weight, and the response's mean and spread
    has_trials: bool  # whether a binomial response is a proportion of several trials
    has_fractions: bool  # whether some count is not a whole number
    separation: Separation
    separated: int  # the number of rows that it predicts without fail
    aliased: Sequence[int]  # the columns that are so for another reason than separation


class GeneralizedFit(Fit):
    """The fit whose linearization is the last step of iteratively reweighted least squares.

    Separated rows stay among the rows of the fit, with an infinite η and no working weight. So the
    columns that only they could estimate are aliased in the linearization.
    """

    estimator: "GeneralizedLinear"
    family: ExponentialFamily

    def __init__(
        self, estimator: "GeneralizedLinear", linearization: Linearization, found: Findings
    ) -> None:
        super().__init__(estimator, linearization)
        self.found, self.link, self.family = found, estimator.link_function, estimator.distribution
        self.has_theta = isinstance(self.family, NegativeBinomial)
        if self.has_theta:
            is_finite = math.isfinite(found.theta)
            self.family = NegativeBinomial(theta=found.theta) if is_finite else Poisson()
        # The coefficients at infinity were estimated too, and use their degrees of freedom.
        self._at_infinity = [j for j in self.aliased.tolist() if j not in found.aliased]
        self.df_residual = max(self.df_residual - len(self._at_infinity), 0)
        self.kind = "a generalized linear model"
        self.instead = "Use drop1() to test its terms, and check() and plot() to examine it."
        self.abilities = Fit.abilities | Has.LEVERAGE | Has.PROJECTION
        self.abilities |= Has.TERM_ORDER | Has.DEVIANCE
        if not estimator.firth:
            self.abilities |= Has.MAXIMUM_LIKELIHOOD
        if isinstance(self.family, Gaussian) and self.link.is_identity:
            self.abilities |= Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO

    @property
    def deviance(self) -> float:
        return self.found.deviance

    @property
    def scale(self) -> float:
        """Return the root of Pearson's estimate of the dispersion, or 1 if the family fixes it."""
        if not self.family.has_dispersion:
            return 1.0
        return math.sqrt(self.residual_squares / self.df_tests) if self.df_tests else math.nan

    @property
    def df_tests(self) -> float:
        """Return ∞ for z tests, or else the df of the dispersion, without the separated rows."""
        if not self.family.has_dispersion:
            return math.inf
        return max(self.df_residual - self.found.separated + len(self._at_infinity), 0)

    # What it says of the rows

    def without_effects(self, matrix: ModelMatrix) -> tuple[Vector, Vector]:
        linear, residuals = super().without_effects(matrix)
        if self.found.separation:
            linear = linear + self.found.separation.limits(matrix)
        return linear, residuals

    def predict(self, matrix: ModelMatrix, with_coordinates: bool) -> Combinations:
        """Return η for any rows. One like the separated rows gets ±∞, with no standard error."""
        found = super().predict(matrix, with_coordinates)
        if not self.found.separation:
            return found
        limits = self.found.separation.limits(matrix) + 0 * self.effects.of_new_rows(matrix).values
        return replace(found, values=np.where(limits != 0, limits, found.values))

    def working_rows(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> WorkingRows:
        rows = Working.at(self.family, self.link, response_of(matrix), linear, matrix.weights)
        regressors = self.effects.regressors(replace(matrix, weights=rows.weights))
        return WorkingRows(regressors, np.where(np.isinf(linear), 0, rows.residuals))

    def weighted_residuals(self, matrix: ModelMatrix, linear: Vector, residuals: Vector) -> Vector:
        """Return Pearson's residuals, (y − μ) √(w / V(μ))."""
        means = self.family.inside(response_of(matrix) - residuals)
        return matrix.weighted(residuals / np.sqrt(self.family.variance(means)))

    def trials(self, matrix: ModelMatrix) -> Vector | float:
        if not self.found.has_trials:
            return 1.0
        return matrix.variables.get(TRIALS, 1.0 if matrix.weights is None else matrix.weights)

    def has_deviance(self, found: float) -> bool:
        """Return whether a deviance recomputed from the rows is this fit's, but for rounding."""
        weight, mean, _ = self.found.moments
        sizes = weight * (1 + mean) if self.family.is_discrete else 0
        rounding = 1e-12 * (np.nan_to_num(self.found.null_deviance, posinf=0) + sizes)
        return bool(abs(found - self.deviance) <= 1e-7 * self.deviance + rounding)

    @property
    def response_moments(self) -> tuple[float, float, float]:
        return self.found.moments

    # Separation

    @cached_property
    def dependencies(self) -> dict[int, list[int]]:
        return {j: x for j, x in self._all_dependencies.items() if j not in self._at_infinity}

    @cached_property
    def _all_dependencies(self) -> dict[int, list[int]]:
        return Fit(self.estimator, self.linearization).dependencies

    @cached_property
    def infinite_columns(self) -> dict[int, float]:
        """Return the limit of each coefficient that separation moves: ±∞, or NaN if it has none."""
        involved = {k for j in self._at_infinity for k in (j, *self._all_dependencies[j])}
        limits = dict.fromkeys(sorted(involved), math.nan)
        for direction in reversed(self.found.separation.directions):
            values = direction.values.copy()
            values[0] -= direction.shift @ values
            sizes = np.abs(values) * np.maximum(np.abs(direction.shift), 1)
            moved = (j for j in limits if sizes[j] > 1e-8 * sizes.max())
            limits |= {j: math.copysign(math.inf, values[j]) for j in moved}
        return limits

    @property
    def separation_note(self) -> str:
        design = self.design
        names = [
            design.column_names[j] for j in self.infinite_columns if j >= design.in_model.start
        ]
        rows, remedy = plural(self.found.separated, "row"), "merge the level with another"
        if self.link.name == self.family.canonical and not design.formula.absorbed:
            remedy += " or give firth=True"
        return (
            f"There is separation: {rows} can be predicted without fail, as when a level has only "
            f"one outcome. Such rows are set aside, and the others are fitted. No finite estimate "
            f"exists for {listing(names)}. drop1() still tests each term. For finite estimates, "
            f"{remedy}."
        )

    # Other fits

    def restricted_deviance(self, source: Source) -> RestrictedDeviance:
        """Return a function that refits the model with some coefficients held, and θ as it is."""
        likelihood = self.estimator.likelihood_of(Problem(self.design, source))
        likelihood = replace(likelihood, family=self.family)
        noise = 1e-7 * np.nan_to_num(self.scale**2) + 1e-14 * self.deviance
        penalty = jeffreys_penalty(self.linearization.solution) if self.estimator.firth else 0.0

        def restricted(fixed: Mapping[int, float]) -> tuple[float, int]:
            start = None if self.found.separation else self._nearest(fixed, likelihood.passes.shift)
            step = least_objective(replace(likelihood, fixed=fixed), start, noise)
            return step.objective - step.decrement + penalty, step.rank + self.effects.parameters

        return restricted

    def _nearest(self, fixed: Mapping[int, float], shift: Vector) -> LinearPredictor:
        """Return the best point with these coefficients held, if the deviance were quadratic."""
        estimated, places = self.estimated, np.isin(self.kept, list(fixed))
        gaps = np.array([fixed[j] for j in self.kept[places]]) - estimated.values[places]
        move = estimated.coordinates @ np.linalg.lstsq(estimated.coordinates[places], gaps)[0]
        values = estimated.values + move
        values[places] = estimated.values[places] + gaps
        point = LinearPredictor.of_coefficients(shift, self.kept, values)
        if not isinstance(effects := self.effects, AbsorbedEffects):
            return point
        slopes = self.linearization.solution.padded(move)[1:]
        pairs = zip(effects.values, effects.parts, strict=True)
        return replace(point, by_level=[own - part[:, :-1] @ slopes for own, part in pairs])

    # What is shown and saved

    @cached_property
    def figures(self) -> dict[str, float]:
        found = self.found
        figures = {"deviance": found.deviance, "null_deviance": found.null_deviance}
        if self.family.has_dispersion:
            figures["dispersion"] = self.scale**2
        if self.has_theta:
            figures["theta"] = found.theta
        if math.isnan(found.log_likelihood):
            return figures
        parameters = self.parameters + (self.family.has_dispersion or self.has_theta)
        return figures | likelihood_figures(found.log_likelihood, parameters, self.nobs)

    @property
    def summary_text(self) -> SummaryText:
        found = self.found
        title = f"Negative Binomial({found.theta:.5g})" if self.has_theta else self.family.name
        deviances = format_numbers([found.null_deviance, found.deviance], 5, "NaN")
        df = [str(self._df_null), str(self.df_residual)]
        sizes = [max(map(len, texts)) for texts in (deviances, df)]
        lines = [
            *self.effects.summary_lines(self.design.formula),
            f"(Dispersion parameter for {title} family taken to be "
            f"{format_number(self.scale**2, missing='NaN')})",
            "",
            *(
                f"{name:>8} deviance: {value:>{sizes[0]}}  "
                f"on {count:>{sizes[1]}}  degrees of freedom"
                for name, value, count in zip(("Null", "Residual"), deviances, df, strict=True)
            ),
            *deleted_rows_lines(self.observations),
            f"AIC: {format_number(self.figures.get('aic', math.nan), 5)}",
            "",
            f"Number of Fisher Scoring iterations: {found.iterations}",
        ]
        if self.has_theta and math.isfinite(found.theta):
            decimals = max(2 - math.floor(math.log10(found.theta_error)), 0)
            lines += [
                "",
                f"              Theta:  {found.theta:.{decimals}f}",
                f"          Std. Err.:  {found.theta_error:.{decimals}f}",
                "",
                f" 2 x log-likelihood:  {2 * found.log_likelihood:.3f}",
            ]
        return SummaryText(lines)

    @property
    def brief_lines(self) -> list[str]:
        figures = [self.found.null_deviance, self.deviance, self.figures.get("aic", math.nan)]
        null, deviance, aic = (format_number(float(f"{x:.4g}")) for x in figures)
        return [
            f"Degrees of Freedom: {self._df_null} Total (i.e. Null);  {self.df_residual} Residual",
            *deleted_rows_lines(self.observations),
            f"Null Deviance:\t    {null} ",
            f"Residual Deviance: {deviance} \tAIC: {aic}",
        ]

    @property
    def _df_null(self) -> int:
        return self.nobs - self.design.formula.intercept

    @property
    def notes(self) -> list[str]:
        found, notes = self.found, self.effects.notes
        if levels := self.design.response_levels:
            response = self.design.formula.response
            notes.append(
                f"The model is of the chance that {response} is {levels[1]}, and not {levels[0]}."
            )
        if found.separated:
            notes.append(self.separation_note)
        if self.estimator.firth:
            notes.append(
                "The estimates maximise Firth's penalized likelihood. If there is separation, "
                "trust confint() and drop1(), which use that likelihood, more than these z tests."
            )
        if found.has_fractions:
            notes.append(self.fraction_note("Some counts are not whole numbers"))
        if self.has_theta and math.isinf(found.theta):
            notes.append(
                "The counts vary no more than Poisson's do, so theta is infinite and this is the "
                'fit of family="poisson".'
            )
        return notes + self._bias_notes()

    def fraction_note(self, opening: str) -> str:
        name = self.family.name
        return (
            f"{opening}, which no {name} count can be. The estimates stand, but there is no "
            f'likelihood, and the classical errors are wrong. Use family="quasi{name}", or robust '
            "errors with vcov=."
        )

    def _bias_notes(self) -> list[str]:
        """Return a note if the levels are so small as to bias the fit (Neyman and Scott, 1948).

        Poisson's model is free of that bias.
        """
        levels = self.effects.levels
        if not (levels and (self.family.is_of_proportions or self.has_theta)):
            return []
        rows = (self.found.moments[0] if self.found.has_trials else self.nobs) / levels[0].count
        if rows >= _FEW_ROWS_A_LEVEL:
            return []
        opening = f"With about {rows:.0f} rows for each {levels[0].label}, "
        if self.has_theta:
            return [
                f"{opening}theta is too large and the errors too small. Cluster them with vcov=."
            ]
        return [
            f"{opening}the coefficients are biased away from 0, by roughly "
            f"{1 / max(rows - 1, 1):.0%}, and more levels do not cure that. A linear model, lm() "
            "with the same effects, has no such bias."
        ]

    def saved_state(self) -> Mapping[str, Any]:
        from leastwise.estimators.glm.record import saved_state

        return saved_state(self.linearization, self.found)
