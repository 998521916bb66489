"""Stepwise search, one term at a time."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from leastwise.formula.formula import Term
from leastwise.selection.history import steps_table
from leastwise.selection.scope import RepeatableSearch, Scope, aic
from leastwise.support.display.table import Table
from leastwise.support.distributions import f_p_value
from leastwise.support.errors import LeastwiseError, require_choice, require_probability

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
    """The adding or dropping of one term: the model that results, and the F test of the change."""

    label: str  # "+ x" or "- x"
    terms: list[Term]
    rss: float
    rank: int
    df: int = 0  # the change in rank, which is 0 for a term that is wholly aliased
    statistic: float = math.nan
    df_residual: int = 0  # of the larger model

    @property
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_residual))

    def significance(self) -> tuple[float, float]:
        """A key that sorts moves from the least significant to the most.

        The F statistic decides between p-values that underflow to 0.
        """
        return -self.p_value, self.statistic


class Search:
    """A stepwise search from the terms in `start`, which never drops those in `keep`.

    The search runs when it is constructed. `terms` is then the chosen model, and `path()` shows the
    steps that led there.
    """

    def __init__(
        self, scope: Scope, start: Sequence[Term], keep: Sequence[Term], rules: Rules
    ) -> None:
        self.scope, self.keep, self.rules = scope, set(keep), rules
        self.count = scope.fit.nobs
        self.arguments = (start, keep, rules)
        self.terms = list(dict.fromkeys([*start, *keep]))
        self.current = scope.submodel(self.terms)
        self.plain_columns = scope.plain_columns()
        self.moves = [_Move("<start>", self.terms, self.current.rss, self.current.rank)]
        if not self.current.rss:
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
        rss, rank = np.array([(move.rss, move.rank) for move in self.moves]).T
        columns: dict[str, ArrayLike] = {
            "df": [move.df or np.nan for move in self.moves],
            "df_residual": self.count - rank,
            "rss": rss,
        }
        criterion = self.rules.criterion
        if criterion == "p":
            columns["p_value"] = [move.p_value for move in self.moves]
        elif criterion == "adj_r_squared":
            null = self.current.of([0] if self.scope.formula.intercept else [])
            total_variance = null.rss / (self.count - null.rank)
            columns[criterion] = 1 - rss / (self.count - rank) / total_variance
        else:
            columns[criterion] = [self._score(move) for move in self.moves]
        return steps_table([move.label for move in self.moves], columns)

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

    def _score(self, move: _Move) -> float:
        """The criterion of the model that a move leads to, on a scale on which lower is better."""
        if self.rules.criterion == "adj_r_squared":
            # Adjusted R² rises exactly when the residual variance falls.
            return aic(move.rss / (self.count - move.rank), 0, self.count)
        penalty = 2 if self.rules.criterion == "aic" else math.log(self.count)
        return aic(move.rss, move.rank, self.count, penalty)

    def _drops(self) -> list[_Move]:
        """The moves that drop one term from the current model."""
        if self.rules.direction == "forward":
            return []
        candidates = (term for term in self.scope.droppable(self.terms) if term not in self.keep)
        return [self._move(f"- {x}", [t for t in self.terms if t is not x]) for x in candidates]

    def _additions(self) -> list[_Move]:
        """The moves that add one term, raise the rank, and leave a residual degree of freedom."""
        is_full = not self.current.rss or self.current.rank + 1 >= self.count
        if self.rules.direction == "backward" or is_full:
            return []
        addable = self.scope.addable(self.terms)
        # Among terms of one column, every criterion prefers the one that takes most from the RSS.
        # So only that term, and any that tie with it to within rounding, need be tried.
        plain = [term for term in addable if term in self.plain_columns]
        gains = self.current.gains([self.plain_columns[term] for term in plain])
        is_beaten = gains < (1 - 1e-6) * np.nanmax(gains, initial=0)
        beaten = set(itertools.compress(plain, is_beaten))
        moves = (self._move(f"+ {t}", [*self.terms, t]) for t in addable if t not in beaten)
        return [move for move in moves if move.df and move.df_residual]

    def _move(self, label: str, terms: list[Term]) -> _Move:
        """The move from the current model to the one with these `terms`."""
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
        self.moves.append(replace(move, rss=self.current.rss))


def _terms_chosen(
    start: Sequence[Term], keep: Sequence[Term], rules: Rules, scope: Scope
) -> list[Term]:
    """The terms that a search chooses. It is no closure, so that a model with it can be pickled."""
    return Search(scope, start, keep, rules).terms
