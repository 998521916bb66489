"""From one model to others: changing it, and searching for its terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from leastwise.api.results import Subsets
from leastwise.covariance.kinds import OwnCovariance, Vcov, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.estimators.refitting import updated
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.selection.history import History
from leastwise.selection.scope import Scope, scope_terms
from leastwise.selection.single_terms import add1_table
from leastwise.selection.stepwise import Rules, Search
from leastwise.selection.subsets import best_of_each_size, require_searchable
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    pass


from leastwise.api.model.base import ModelBase


class RefittingMethods(ModelBase):
    def update(self, change: str = "~ .", data: Data = None, **arguments: Any) -> Self:
        """Fit a changed formula, where `.` stands for what was there: `"log(.) ~ . - age"`.

        `data`, `weights`, `subset`, `contrasts`, `vcov` and the estimator's own options, such as
        `method` or `penalty`, stay as they were unless they are given.
        """
        is_same = isinstance(change, str) and change == "~ ."
        has_vcov = "vcov" in arguments
        kind = kind_of(arguments.pop("vcov")) if has_vcov else self._kind()
        if is_same and has_vcov and data is None and not arguments:
            return _with_errors(type(self), kind, self._data, self._history)
        if data is not None and not has_vcov and kind and kind.goes_by_position:
            raise LeastwiseError(
                "The fit's clusters went by the positions of its own rows. Give vcov= again."
            )
        formula = self._fit.design.formula if is_same else self._fit.design.formula.updated(change)
        source = None if data is None else open_source(data, keep=True)
        refitted = updated(self._data, formula, source, arguments)
        # The search still stands behind terms that it chose, unless the rows are new.
        keeps_terms = not set(formula.terms).isdisjoint(self._fit.design.formula.terms)
        was_searched = keeps_terms and (data is None or refitted.fit.shares_rows(self._fit))
        chosen_by = self._history.chosen_by if was_searched else None
        return _with_errors(type(self), kind, refitted, History(chosen_by))

    def add1(self, scope: str | Sequence[str], vcov: Vcov = None) -> Table:
        """The test and the AIC for adding each term of `scope`, such as `"~ . + age"`."""
        return add1_table(self._ordinary("add1()").fit, self._scope(scope), self._kind(vcov))

    def step(
        self,
        direction: str = "both",
        criterion: str = "aic",
        scope: str | Sequence[str] | None = None,
        enter: float = 0.05,
        leave: float = 0.1,
        keep: str | Sequence[str] = (),
    ) -> Self:
        """Choose terms one at a time, on fixed rows. The path is in the result's `steps`.

        Args:
            direction: `"both"`, `"forward"` or `"backward"`.
            criterion: `"aic"`, `"bic"`, `"adj_r_squared"` or `"p"`.
            scope: Terms that may be added to this model, such as `"~ .^2"`. Without it the search
                is among the model's own terms, and `"forward"` starts from the intercept.
            enter: With `"p"`, a term is added while its p-value is below this.
            leave: With `"p"`, a term is dropped while its p-value is above this.
            keep: Terms that stay in every model.
        """
        rules = Rules(direction, criterion, enter, leave)
        if criterion == "p" and self._kind():
            raise LeastwiseError(
                "A search on p-values uses classical tests, and this model has robust errors. "
                'Choose another criterion, or first call update(vcov="classical").'
            )
        searched = self._scope(scope)
        start = () if direction == "forward" and scope is None else self._fit.design.formula.terms
        search = Search(searched, start, searched.named(keep), rules)
        history = History(str(rules), search.path(), search=search.repeatable())
        return _with_errors(type(self), self._kind(), searched.fit_of(search.terms), history)

    def best_subsets(self, max_size: int | None = None) -> Subsets[Self]:
        """The best model for each number of terms. Factors stay whole, and margins stay in."""
        require_searchable(self._fit.design.formula.terms)
        scope = self._scope(None)
        return Subsets(
            scope,
            best_of_each_size(scope, max_size),
            partial(_with_errors, type(self), self._kind()),
        )

    def _scope(self, scope: str | Sequence[str] | None) -> Scope:
        data = self._ordinary("A search for terms")
        terms = () if scope is None else scope_terms(self._fit.design.formula, scope)
        return Scope(data, terms, was_chosen=bool(self._history.chosen_by))


Model = TypeVar("Model", bound=ModelBase)


def _with_errors(model: type[Model], vcov: Vcov, data: FittedData[Fit], history: History) -> Model:
    """A model of this class, with this kind of standard error as its own."""
    return model(data, replace(history, vcov=OwnCovariance.of(data, vcov)))
