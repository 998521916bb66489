"""From one model to others: changing it, and searching for its terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, cast

from leastwise.api.model.base import ModelBase
from leastwise.api.results import Subsets
from leastwise.covariance.kinds import OwnCovariance, Vcov, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.estimators.refitting import updated
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.selection.history import History
from leastwise.selection.scope import RefittingScope, Scope, scope_terms
from leastwise.selection.single_terms import add1_table
from leastwise.selection.stepwise import Rules, search_of
from leastwise.selection.subsets import best_of_each_size, require_searchable
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError


class RefittingMethods(ModelBase):
    def update(self, change: str = "~ .", data: Data = None, **arguments: Any) -> Self:
        """Return a new model, fitted with a changed formula, other data or other options.

        Args:
            change: The new formula, in which `.` stands for what was on that side of the `~`, as in
                `"log(.) ~ . - age"`.
            data: Other data to fit. By default, the model's own.
            **arguments: New values for `weights`, `subset`, `contrasts`, `vcov`, `unit`, `time` or
                the estimator's own options, such as `method` or `penalty`. Any not given stay as
                they were.
        """
        is_same_formula = isinstance(change, str) and change == "~ ."
        has_vcov = "vcov" in arguments
        kind = kind_of(arguments.pop("vcov")) if has_vcov else self._covariance_kind()
        if is_same_formula and has_vcov and data is None and not arguments:
            return _model_with_vcov(type(self), kind, self._data, self._history)
        if data is not None and not has_vcov and kind and kind.goes_by_position:
            raise LeastwiseError(
                "The fit's clusters went by the positions of its own rows. Give vcov= again."
            )
        formula = (
            self._fit.design.formula
            if is_same_formula
            else self._fit.design.formula.updated(change)
        )
        source = None if data is None else open_source(data, keep=True)
        refitted = updated(self._data, formula, source, arguments)
        # The note that a search overstates the evidence still applies while any term that the
        # search chose remains, unless the rows are new.
        keeps_terms = not set(formula.terms).isdisjoint(self._fit.design.formula.terms)
        was_searched = keeps_terms and (data is None or refitted.fit.shares_rows(self._fit))
        chosen_by = self._history.chosen_by if was_searched else None
        # New instruments, or the loss of all, change the class of the model too.
        return cast(
            Self,
            _model_with_vcov(self._class_for(refitted.fit), kind, refitted, History(chosen_by)),
        )

    @classmethod
    def _class_for(cls, fit: Fit) -> type[ModelBase]:
        """Return the class of the models that have such a fit."""
        return cls

    def add1(self, scope: str | Sequence[str], vcov: Vcov = None) -> Table:
        """Return a table of the test and the AIC for adding each term of `scope` by itself.

        `scope` gives the candidates, as in `"~ . + age + sex"`, or `"~ .^2"` for all interactions.
        """
        return add1_table(self._fit, self._scope(scope), self._covariance_kind(vcov))

    def step(
        self,
        direction: str = "both",
        criterion: str = "aic",
        scope: str | Sequence[str] | None = None,
        enter: float = 0.05,
        leave: float = 0.1,
        keep: str | Sequence[str] = (),
    ) -> Self:
        """Return the model that a stepwise search chooses, adding or dropping one term at a time.

        Every candidate is fitted to the same rows. The result's `steps` holds the path taken.

        Args:
            direction: `"both"`, `"forward"` or `"backward"`.
            criterion: `"aic"`, `"bic"`, `"adj_r_squared"` or `"p"`.
            scope: Terms that may be added to this model, such as `"~ .^2"`. Without it the search
                is among the model's own terms, and `"forward"` starts from the intercept.
            enter: With the criterion `"p"`, a term is added if its p-value is below this.
            leave: With the criterion `"p"`, a term is dropped if its p-value is above this.
            keep: Terms that stay in every model.
        """
        rules = Rules(direction, criterion, enter, leave)
        if criterion == "p" and self._covariance_kind():
            raise LeastwiseError(
                "A search on p-values uses classical tests, and this model has robust errors. "
                'Choose another criterion, or first call update(vcov="classical").'
            )
        searched = self._scope(scope)
        start = () if direction == "forward" and scope is None else self._fit.design.formula.terms
        search = search_of(searched, start, searched.named(keep), rules)
        history = History(str(rules), search.path(), search=search.repeatable())
        return _model_with_vcov(
            type(self), self._covariance_kind(), searched.fit_of(search.terms), history
        )

    def best_subsets(self, max_size: int | None = None) -> Subsets[Self]:
        """Return a table of the best model for each number of terms, up to `max_size`.

        The best has the least residual sum of squares. A factor enters or leaves as a whole, and an
        interaction enters only with its main effects. The table's `model` method fits one.
        """
        self._least_squares_data("best_subsets()")
        require_searchable(self._fit.design.formula.terms)
        scope = self._scope(None)
        return Subsets(
            scope,
            best_of_each_size(scope, max_size),
            partial(_model_with_vcov, type(self), self._covariance_kind()),
        )

    def _scope(self, scope: str | Sequence[str] | None) -> Scope:
        """Return the terms that a search may use: the model's own, and any that `scope` adds."""
        what, was_chosen = "A search for terms", bool(self._history.chosen_by)
        terms = () if scope is None else scope_terms(self._fit.design.formula, scope)
        if self._fit.has(Has.DEVIANCE):
            self._fit.require(Has.MAXIMUM_LIKELIHOOD | Has.EVERY_COLUMN, what)
            return RefittingScope(self._data, terms, was_chosen)
        return Scope(self._least_squares_data(what), terms, was_chosen)


Model = TypeVar("Model", bound=ModelBase)


def _model_with_vcov(
    model: type[Model], vcov: Vcov, data: FittedData[Fit], history: History
) -> Model:
    """Return a model of the class `model`, whose default kind of standard error is `vcov`."""
    return model(data, replace(history, vcov=OwnCovariance.of(data, vcov)))
