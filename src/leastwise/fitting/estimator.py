"""An estimator: a way to fit a formula, together with its options.

`update`, `by=`, cross-validation, the bootstrap, saving, the command line and `Regressor` are each
written once, against this class.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.learn import learn_design
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.folds import Folds


@dataclass(frozen=True)
class Estimator(ABC):
    """A subclass has its options as fields. They must be values that JSON can hold."""

    function: ClassVar[str]  # the function that users call, such as "lm"
    can_absorb: ClassVar[bool] = False  # whether the formula may have effects after a bar

    @property
    def name(self) -> str:
        """Its key in the registry, which saved models and the command line use."""
        return self.function

    @property
    def label(self) -> str:
        """What a table of several models calls it."""
        return self.name

    @property
    def call_arguments(self) -> list[str]:
        """The options that a summary prints in the call, such as `family = binomial`."""
        return []

    @abstractmethod
    def fit(self, problem: Problem) -> Fit:
        """Estimate the coefficients of the problem's design from its rows."""

    @abstractmethod
    def restore(self, linearization: Linearization, state: Mapping[str, Any]) -> Fit:
        """Rebuild a saved fit. `state` is what its `saved_state` gave, and cannot be trusted."""

    def fit_recipe(
        self, recipe: Recipe, source: Source, contrasts: Contrasts = None
    ) -> FittedData[Fit]:
        """Learn the design from the rows, and then fit it."""
        self.require_suitable(recipe.formula)

        def fitted(source: Source) -> FittedData[Fit]:
            design = learn_design(recipe, source, contrasts)
            return FittedData(self.fit(Problem(design, source)), source)

        return despite_stray_cells(source.with_codes(recipe.codes), fitted)

    def require_suitable(self, formula: Formula) -> None:
        """Refuse a formula that this estimator cannot fit, before any row is read."""
        if formula.absorbed and not self.can_absorb:
            raise LeastwiseError(
                f"{self.function} absorbs no effects. Move them before the | as factors."
            )

    @property
    def option_names(self) -> list[str]:
        return [field.name for field in fields(self)]

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """The same estimator with some options changed. They are checked as new ones are."""
        return replace(self, **options) if options else self

    def columns(self, source: Source) -> list[str]:
        """The columns that it reads besides the formula's own, which a pickle must keep."""
        return []

    # The shortcuts of least squares. Every other estimator is fitted afresh to the rows.

    def shares_passes(self, formula: Formula) -> bool:
        """Whether groups and responses can be fitted together, from their triangles alone."""
        return False

    def fits_triangles(self, formula: Formula) -> bool:
        """Whether `fit_triangle` can fit this formula."""
        return False

    def fit_triangle(self, training: Linearization, folds: "Folds") -> Fit:
        """The fit to the rows behind a triangle. `folds` are those rows in parts, for tuning."""
        raise NotImplementedError
