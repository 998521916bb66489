"""Stepwise search, one term at a time."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Term
from leastwise.inference.deviance_tables import fall_in_deviance
from leastwise.selection.history import steps_table
from leastwise.selection.scope import RefittingScope, RepeatableSearch, Scope, aic
from leastwise.support.display.table import Table
from leastwise.support.distributions import f_p_value, ratio
from leastwise.support.errors import LeastwiseError, listing, require_choice, require_probability

# The values of `criterion=`, each with its name in words.
CRITERIA = {"aic": "AIC", "bic": "BIC", "adj_r_squared": "adjusted R-squared", "p": "p-value"}
_TIE = 1e-9  # smaller gains than this are rounding


@dataclass(frozen=True)
class Rules:
    """The options of `step`.

    With the criterion `"p"`, a term is added if its p-value is below `enter`, and dropped if its
    p-value is above `leave`.
    """

    direction: str
    criterion: str
    enter: float
    leave: float

    def __post_init__(self) -> None:
        require_choice("direction", self.direction, ["both", "forward", "backward"])
        require_choice("criterion", self.criterion, list(CRITERIA))
        require_probability("enter", self.enter)
        require_probability("leave", self.leave)

    def __str__(self) -> str:
        kind = "stepwise" if self.direction == "both" else self.direction
        return f"a {kind} search on {CRITERIA[self.criterion]}"


@dataclass(frozen=True)
class _Move:
    """The adding or dropping of one term: the model that results, and the test of the change."""

    label: str  # "+ x" or "- x"
    terms: list[Term]
    deviance: float  # For least squares, this is the RSS.
    rank: int
    df: int = 0  # the change in rank, which is 0 for a term that is wholly aliased
    statistic: float = math.nan
    df_residual: float = 0  # of the larger model, or infinite for a chi-squared test
    figures: Mapping[str, float] = field(default_factory=dict)  # of the fit, if one was made

    @property
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_residual))

    def significance(self) -> tuple[float, float]:
        """A key that sorts moves from the least significant to the most.

        The F statistic decides between p-values that underflow to 0.
        """
        return -self.p_value, self.statistic


class Search(ABC):
    """A stepwise search from the terms in `start`, which never drops those in `keep`.

    The search runs when it is constructed. `terms` is then the chosen model, and `path()` shows the
    steps that led there. A subclass says how a model is fitted and judged.
    """

    deviance_name: str  # what the path calls the column of deviances

    def __init__(
        self, scope: Scope, start: Sequence[Term], keep: Sequence[Term], rules: Rules
    ) -> None:
        self.scope, self.keep, self.rules = scope, set(keep), rules
        self.count = scope.fit.nobs
        self.arguments = (start, keep, rules)
        self.terms = list(dict.fromkeys([*start, *keep]))
        self.moves = [self._start()]
        if not self.moves[0].deviance:
            raise LeastwiseError(
                "The starting model fits exactly, so no criterion can judge it. "
                'With more columns than rows, use direction="forward".'
            )
        if rules.criterion == "p":
            self._by_p_value()
        else:
            self._by_score()

    def repeatable(self) -> RepeatableSearch | None:
        """The same search for cross-validation to run on other rows, or None if it cannot."""
        return RepeatableSearch.of(self.scope, partial(_terms_chosen, *self.arguments))

    def path(self) -> Table:
        """A table with a row for the start and for each move, and the criterion after it."""
        columns: dict[str, ArrayLike] = {
            "df": [move.df or np.nan for move in self.moves],
            "df_residual": [self.count - move.rank for move in self.moves],
            self.deviance_name: [move.deviance for move in self.moves],
        }
        if self.rules.criterion == "p":
            columns["p_value"] = [move.p_value for move in self.moves]
        else:
            columns[self.rules.criterion] = list(map(self._criterion, self.moves))
        return steps_table([move.label for move in self.moves], columns)

    @abstractmethod
    def _start(self) -> _Move:
        """The starting model, which is also made the current one."""

    @abstractmethod
    def _move(self, label: str, terms: list[Term]) -> _Move:
        """The move from the current model to the one with these `terms`."""

    @abstractmethod
    def _take(self, move: _Move) -> None:
        """Make the move's model the current one, and add the move to the path."""

    @abstractmethod
    def _score(self, move: _Move) -> float:
        """The criterion of the model that a move leads to, on a scale on which lower is better."""

    def _criterion(self, move: _Move) -> float:
        """The criterion as the path shows it."""
        return self._score(move)

    def _worth_adding(self) -> list[Term]:
        """The terms that could be the best one to add."""
        return self.scope.addable(self.terms)

    def _by_score(self) -> None:
        """Take the move that lowers the score most, until none lowers it.

        As in R, a term that adds nothing to the rank is dropped first. Every move lowers the score
        or removes such a term, so the search cannot cycle.
        """
        while True:
            drops, additions = self._drops(), self._additions()
            if idle := [move for move in drops if not move.df]:
                self._take(idle[-1])
                continue
            best = self.moves[-1]
            for move in drops + additions:
                if self._score(move) < self._score(best) - _TIE:
                    best = move
            if best is self.moves[-1]:
                return
            self._take(best)

    def _by_p_value(self) -> None:
        """In each round, add the best term if it passes `enter`, and drop any that fail `leave`.

        The search ends when a round starts from a model that began an earlier one, so it cannot
        cycle.
        """
        tried: set[frozenset[Term]] = set()
        while (model := frozenset(self.terms)) not in tried:
            tried.add(model)
            best = max(self._additions(), key=_Move.significance, default=None)
            if best and best.p_value < self.rules.enter:
                self._take(best)
            while drops := self._drops():
                idle = [move for move in drops if not move.df]
                worst = idle[-1] if idle else min(drops, key=_Move.significance)
                if not (idle or worst.p_value > self.rules.leave):
                    break
                self._take(worst)

    def _drops(self) -> list[_Move]:
        """The moves that drop one term from the current model."""
        if self.rules.direction == "forward":
            return []
        candidates = (term for term in self.scope.droppable(self.terms) if term not in self.keep)
        return [self._move(f"- {x}", [t for t in self.terms if t is not x]) for x in candidates]

    def _additions(self) -> list[_Move]:
        """The moves that add one term, raise the rank, and leave a residual degree of freedom."""
        is_full = not self.moves[-1].deviance or self.moves[-1].rank + 1 >= self.count
        if self.rules.direction == "backward" or is_full:
            return []
        moves = (self._move(f"+ {t}", [*self.terms, t]) for t in self._worth_adding())
        return [move for move in moves if move.df and move.df_residual]


class _LeastSquaresSearch(Search):
    """A search in which every model follows from the scope's triangle."""

    deviance_name = "rss"

    def _start(self) -> _Move:
        self.current = self.scope.submodel(self.terms)
        self.plain_columns = self.scope.plain_columns()
        return _Move("<start>", self.terms, self.current.rss, self.current.rank)

    def _score(self, move: _Move) -> float:
        if self.rules.criterion == "adj_r_squared":
            # Adjusted R² rises exactly when the residual variance falls.
            return aic(move.deviance / (self.count - move.rank), 0, self.count)
        penalty = 2 if self.rules.criterion == "aic" else math.log(self.count)
        return aic(move.deviance, move.rank, self.count, penalty)

    def _criterion(self, move: _Move) -> float:
        if self.rules.criterion != "adj_r_squared":
            return self._score(move)
        null = self.current.of([0] if self.scope.formula.intercept else [])
        total_variance = null.rss / (self.count - null.rank)
        return 1 - move.deviance / (self.count - move.rank) / total_variance

    def _worth_adding(self) -> list[Term]:
        addable = self.scope.addable(self.terms)
        # Among terms of one column, every criterion prefers the one that takes most from the RSS.
        # So only that term, and any that tie with it to within rounding, need be tried.
        plain = [term for term in addable if term in self.plain_columns]
        gains = self.current.gains([self.plain_columns[term] for term in plain])
        is_beaten = gains < (1 - 1e-6) * np.nanmax(gains, initial=0)
        beaten = set(itertools.compress(plain, is_beaten))
        return [term for term in addable if term not in beaten]

    def _move(self, label: str, terms: list[Term]) -> _Move:
        current = self.current
        change = current.change_to(self.scope.columns(terms))
        rss = current.rss + change.rss
        rank = current.rank + change.rank
        df = abs(change.rank)
        df_residual = self.count - max(rank, current.rank)
        least = min(rss, current.rss)
        statistic = abs(change.rss) * df_residual / (df * least) if df and least > 0 else math.inf
        return _Move(label, terms, rss, rank, df, statistic, df_residual)

    def _take(self, move: _Move) -> None:
        self.terms = move.terms
        self.current = self.current.of(self.scope.columns(move.terms))
        self.moves.append(replace(move, deviance=self.current.rss))


class _LikelihoodSearch(Search):
    """A search that fits every model to the rows, and compares them by their likelihoods."""

    deviance_name = "deviance"

    def _start(self) -> _Move:
        self._fits: dict[frozenset[Term], Fit] = {}
        fit, criterion = self._fit(self.terms), self.rules.criterion
        if criterion != "p" and criterion not in fit.figures:
            others = [repr(name) for name in CRITERIA if name == "p" or name in fit.figures]
            raise LeastwiseError(
                f"This model has no {CRITERIA[criterion]}. "
                f"Give criterion={listing(others, last='or')}."
            )
        return _Move("<start>", self.terms, fit.deviance, fit.parameters, figures=fit.figures)

    def _fit(self, terms: list[Term]) -> Fit:
        if (key := frozenset(terms)) not in self._fits:
            try:
                self._fits[key] = self.scope.fit_of(terms).fit
            except LeastwiseError as error:
                formula = self.scope.formula.with_terms(terms)
                raise LeastwiseError(f"The search cannot fit {formula}. {error}") from error
        return self._fits[key]

    def _move(self, label: str, terms: list[Term]) -> _Move:
        fit = self._fit(terms)
        small, large = sorted([self._fit(self.terms), fit], key=lambda each: each.parameters)
        df = large.parameters - small.parameters
        statistic = float(ratio(max(fall_in_deviance(small, large), 0), df * large.scale**2))
        test = df, statistic, large.df_tests
        return _Move(label, terms, fit.deviance, fit.parameters, *test, fit.figures)

    def _take(self, move: _Move) -> None:
        self.terms = move.terms
        self.moves.append(move)

    def _score(self, move: _Move) -> float:
        return move.figures[self.rules.criterion]


def search_of(scope: Scope, start: Sequence[Term], keep: Sequence[Term], rules: Rules) -> Search:
    """Run a stepwise search from the terms in `start`, which never drops those in `keep`."""
    kind = _LikelihoodSearch if isinstance(scope, RefittingScope) else _LeastSquaresSearch
    return kind(scope, start, keep, rules)


def _terms_chosen(
    start: Sequence[Term], keep: Sequence[Term], rules: Rules, scope: Scope
) -> list[Term]:
    """The terms that a search chooses. It is no closure, so that a model with it can be pickled."""
    return search_of(scope, start, keep, rules).terms
