"""An estimator: a way to fit a formula, together with its options.

`update`, `by=`, cross-validation, the bootstrap, saving, the command line and `Regressor` are each
written once, against this class.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.learn import learn_design
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.fitting.first_pass import problem_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.quartiles import expect_quartiles
from leastwise.formula.formula import Formula, parse_formula
from leastwise.formula.parser import parse_sides
from leastwise.formula.syntax import Chain, Expression, Group, Literal, is_call
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.folds import Folds


@dataclass(frozen=True)
class Estimator(ABC):
    """The base class of all estimators.

    A subclass declares its options as dataclass fields, whose values JSON must be able to hold.
    """

    function: ClassVar[str]  # This names the function that users call, such as "lm".
    can_absorb: ClassVar[bool] = False  # This says whether the formula may have effects after |.

    has_random_effects: ClassVar[bool] = False  # This says whether it takes terms such as (1 | g).
    has_instruments: ClassVar[bool] = False  # This says whether the formula may have instruments.

    @property
    def name(self) -> str:
        """Return the estimator's key in the registry, used by saved models and the command line."""
        return self.function

    @property
    def label(self) -> str:
        """Return the estimator's name as it is printed in a table of several models."""
        return self.name

    @property
    def call_arguments(self) -> list[str]:
        """Return the options that a summary prints in the call, such as `family = binomial`."""
        return []

    @property
    def takes_outcomes(self) -> bool:
        """Return whether the response may be two levels, or `cbind(successes, failures)`."""
        return False

    @property
    def by_maximum_likelihood(self) -> "Estimator":
        """Return the estimator whose likelihoods can be compared across different fixed effects."""
        return self

    def is_like(self, other: "Estimator") -> bool:
        """Return whether the two estimators fit the same formula in the same way."""
        return self == other

    @abstractmethod
    def fit(self, problem: Problem) -> Fit:
        """Estimate the coefficients of the problem's design from its rows."""

    @abstractmethod
    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> Fit:
        """Rebuild a saved fit from its linearization and from what `Fit.saved_state` returned.

        The `state` was read from a file, and so must be validated.
        """

    def fit_recipe(
        self, recipe: Recipe, source: Source, contrasts: Contrasts = None
    ) -> FittedData[Fit]:
        """Return the fit with its data, after learning the design (levels, knots) from the rows.

        If a late cell of a file shows that a column was read as the wrong kind, both steps are
        repeated.
        """
        self.require_suitable(recipe.formula)
        if self.takes_outcomes:
            recipe = replace(recipe, takes_outcomes=True)
        if recipe.formula.has_bound_response and not recipe.takes_outcomes:
            raise LeastwiseError("Fit one response at a time, without cbind().")

        def fitted(source: Source) -> FittedData[Fit]:
            if self.starts_from_least_squares(recipe.formula) and not source.in_memory:
                problem = problem_of(recipe, source, contrasts)
            else:
                problem = Problem(
                    learn_design(recipe, source, contrasts), source, keeps_sample=True
                )
            data = FittedData(self.fit(problem), source)
            if samples := data.fit.observations.sample:
                rows = samples.pop().joined()
                if data.fit.shows_residuals:
                    expect_quartiles(data, rows)
            return data

        return retry_on_stray_cells(source.with_codes(recipe.codes), fitted)

    def has_several_responses(self, formula: Formula) -> bool:
        """Return whether the formula's response is a `cbind` that stands for several models."""
        return formula.has_bound_response and not self.takes_outcomes

    def require_suitable(self, formula: Formula) -> None:
        """Refuse a formula that this estimator cannot fit, before any row is read."""
        if any(is_call(variable, "Error") for variable in formula.predictors):
            raise LeastwiseError(
                "The strata of Error() are random effects, which give the same F tests in a "
                f"balanced design. Use {_mixed_call(formula)}.anova()."
            )
        if formula.bars and not self.has_random_effects:
            raise LeastwiseError(
                f"({formula.bars[0]}) is a random effect, which {self.function} does not have. "
                f"{self.instead_of_random_effects(formula)} For a logical or, put the condition "
                "in I()."
            )
        if formula.instruments and not self.has_instruments:
            raise LeastwiseError(f"{self.function} takes no instruments. Use lw.lm or lw.ivreg.")
        if formula.absorbed and not self.can_absorb:
            raise LeastwiseError(
                f"{self.function} absorbs no effects. Move them before the | as factors."
            )

    def parsed(self, formula: str | Formula, columns: Sequence[str] | None) -> Formula:
        """Return the formula as this estimator's function reads it, given the data's columns."""
        return parse_formula(formula, columns)

    def for_formula(self, formula: Formula) -> "Estimator":
        """Return the estimator that fits this formula in this one's place, usually this one."""
        return self

    def instead_of_random_effects(self, formula: Formula) -> str:
        """Return the advice for a formula whose random effects this estimator cannot fit."""
        return f"Use {_mixed_call(formula)}."

    @property
    def option_names(self) -> list[str]:
        return [field.name for field in fields(self)]

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return this estimator with some options changed. They are validated as new ones are."""
        return replace(self, **options) if options else self

    def columns(self, source: Source) -> list[str]:
        """Return the columns that the options read, which a pickle must keep with the formula's."""
        return []

    # The methods below are shortcuts for estimators that need only the triangle of the rows. Any
    # other estimator is fitted afresh to the rows of each group, response or fold.

    def starts_from_least_squares(self, formula: Formula) -> bool:
        """Return whether `fit` begins with `Linearization.of` the problem that it is given."""
        return self.fits_triangles(formula)

    def shares_passes(self, formula: Formula) -> bool:
        """Return whether one pass can fit all the groups and responses, from their triangles."""
        return False

    def fits_triangles(self, formula: Formula) -> bool:
        """Return whether `fit_triangle` can fit this formula."""
        return False

    def fit_triangle(self, training: Linearization, folds: "Folds") -> Fit:
        """Return the fit to the training rows of a cross-validation, from their triangle alone.

        `folds` divides those same rows again, for an estimator that must tune a penalty.
        """
        raise NotImplementedError


def _mixed_call(formula: Formula) -> str:
    """Return the call of `lmer` that fits a formula, with any `Error(a/b)` as `(1 | a/b)`."""

    def as_random(node: Expression) -> Expression | None:
        is_strata = is_call(node, "Error") and len(node.children) == 1
        return Group(Chain([Literal(1.0), *node.children], ["|"])) if is_strata else None

    _, right = parse_sides(str(formula))
    return f"lw.lmer({Literal(f'{formula.response} ~ {right.substituted(as_random)}')}, data)"
