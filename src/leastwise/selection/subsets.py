"""For each number of terms, the model with the least residual sum of squares."""

from collections.abc import Sequence

import numpy as np

from leastwise.formula.formula import Term
from leastwise.linalg.basics import r_factor, unit_rows
from leastwise.linalg.submodels import Submodel
from leastwise.selection.branch_and_bound import BranchAndBound, projected_out
from leastwise.selection.scope import Scope
from leastwise.support import limits
from leastwise.support.arrays import Vector
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError, require_count


def require_searchable(terms: Sequence[Term]) -> None:
    """Refuse a model with no terms, or with too many to search all their subsets."""
    if not 1 <= len(terms) <= limits.SUBSET_TERMS:
        raise LeastwiseError(
            f"best_subsets takes from 1 to the limit of {limits.SUBSET_TERMS} terms, "
            f"and this model has {len(terms)}. Use step()."
        )


def best_of_each_size(scope: Scope, max_size: int | None) -> list[list[Term]]:
    """The terms of the best model with one term, with two, and so on up to any `max_size`.

    A model may have an interaction only together with its margins.
    """
    if max_size is not None:
        require_count("max_size", max_size, least=1)
    most = min(max_size or len(scope.terms), len(scope.terms))
    whole = scope.submodel(scope.terms)
    own = _own_columns(scope, whole)
    if own is None:
        return _by_refitting(scope, whole, most)
    order = _backward_order(scope, whole, own)
    # The search holds a set of terms as an integer with a bit for each.
    bits = {term: 1 << i for i, term in enumerate(order)}
    margins = [sum(bits[margin] for margin in scope.margins(term)) for term in order]
    search = BranchAndBound([len(own[term]) for term in order], margins, most)
    for terms, rss in _backward_path(scope, whole, order, own):
        search.offer(rss, sum(bits.values()) - sum(bits[term] for term in terms))
    place = {column: i for i, column in enumerate(sorted(whole.columns))}
    directions = unit_rows(whole.inverse[[place[j] for term in order for j in own[term]]])
    search.run(directions, whole.qty, whole.rss)
    return [
        [t for t in scope.terms if not search.dropped[len(order) - size] & bits[t]]
        for size in range(1, most + 1)
    ]


def pick(size: int | str, scope: Scope, models: Sequence[Sequence[Term]]) -> Sequence[Term]:
    """The model with `size` terms or, if `size` names a criterion, the best model by that.

    `models` holds the best model of each size, from one term up.
    """
    if isinstance(size, str):
        values = criteria(scope, models)[size]
        losses = -values if size == "adj_r_squared" else values
        size = int(np.nan_to_num(losses, nan=np.inf).argmin()) + 1
    return models[size - 1]


def best_subset(size: int | str, max_size: int, scope: Scope) -> Sequence[Term]:
    """The terms that a search of all subsets and then `pick` choose, on a fold's training rows.

    Those rows may lack a level, and so even a whole term. The model may then be smaller than
    `size`.
    """
    scope = scope.without_absent_levels()
    if isinstance(size, str):
        return pick(size, scope, best_of_each_size(scope, max_size))
    return best_of_each_size(scope, size)[-1]


def criteria(scope: Scope, chosen: Sequence[Sequence[Term]]) -> dict[str, Vector]:
    """The RSS, R², adjusted R², Mallows's Cp and BIC of each of the `chosen` models.

    They are as R's package leaps reports them. Cp takes σ² from the model with all the terms, and
    the BIC is n log(1 − R²) + rank × log n, which leaves out what is the same for every model.
    """
    whole = scope.submodel(scope.terms)
    null = whole.of(scope.columns([]))
    count = scope.fit.nobs
    changes = [whole.change_to(scope.columns(terms)) for terms in chosen]
    rss, rank = np.add(changes, [whole.rss, whole.rank]).T
    rss[rss**0.5 <= whole.triangle.noise()[-1]] = 0  # what an exact fit leaves is rounding
    unexplained = ratio(rss, null.rss)
    with np.errstate(divide="ignore"):
        bic = count * np.log(unexplained) + rank * np.log(count)
    return {
        "rss": rss,
        "r_squared": 1 - unexplained,
        "adj_r_squared": 1 - ratio(unexplained * (count - null.rank), count - rank),
        "cp": ratio(rss, ratio(whole.rss or np.nan, count - whole.rank)) - count + 2 * rank,
        "bic": bic,
    }


def _own_columns(scope: Scope, whole: Submodel) -> dict[Term, list[int]] | None:
    """Each term's own columns, or None unless they are independent and the same in every model.

    Branch and bound needs both, since it drops a term by deleting its columns.
    """
    own = {}
    for term in scope.terms:
        margins = [t for t in scope.terms if t in scope.margins(term)]
        own[term] = sorted(scope.columns([*margins, term]) - scope.columns(margins))
    every = sorted(j for columns in [scope.columns([]), *own.values()] for j in columns)
    is_partition = every == sorted(whole.columns) and all(own.values())
    is_independent = whole.rank == len(every)
    # Without an intercept, the constant passes to whichever factor comes first in a model.
    term_holds_constant = not scope.formula.intercept and 0 in every
    return own if is_partition and is_independent and not term_holds_constant else None


def _backward_order(scope: Scope, whole: Submodel, own: dict[Term, list[int]]) -> list[Term]:
    """The reverse of the order in which backward elimination drops the terms."""
    place = {column: i for i, column in enumerate(sorted(whole.columns))}
    rows = {term: [place[j] for j in columns] for term, columns in own.items()}
    terms = list(scope.terms)
    dropped = []
    directions = unit_rows(whole.inverse)
    while terms:
        # Each is the root of the rise in RSS from dropping a column. A term goes by its largest.
        costs = np.abs(directions @ whole.qty).tolist()
        weakest = min(scope.droppable(terms), key=lambda t: max(costs[j] for j in rows[t]))
        terms.remove(weakest)
        dropped.append(weakest)
        directions = unit_rows(projected_out(directions[rows[weakest]], directions)[1])
    return dropped[::-1]


def _backward_path(
    scope: Scope, whole: Submodel, order: list[Term], own: dict[Term, list[int]]
) -> list[tuple[list[Term], float]]:
    """The terms and the RSS of each model that backward elimination passes through.

    These give the search its first bounds. Each model is the first few terms of `order`, so one QR
    decomposition in that order gives every RSS.
    """
    columns = [*scope.columns([]), *(j for term in order for j in own[term])]
    r = whole.triangle.r if 0 in columns else whole.triangle.shifted_by(0.0)
    # Entry k is the RSS after the first k columns.
    rss_after = np.cumsum(r_factor(r[:, [*columns, -1]])[::-1, -1] ** 2)[::-1]
    ends = len(scope.columns([])) + np.cumsum([len(own[term]) for term in order])
    return [(order[: size + 1], float(rss_after[end])) for size, end in enumerate(ends)]


def _by_refitting(scope: Scope, whole: Submodel, most: int) -> list[list[Term]]:
    """`best_of_each_size` for terms that are aliased or that recode one another.

    It is a branch and bound that fits one model at a time, and so is far slower.
    """
    if len(scope.terms) > limits.ENTANGLED_SUBSET_TERMS:
        raise LeastwiseError(
            f"With aliased columns, or terms that recode one another, best_subsets is limited to "
            f"{limits.ENTANGLED_SUBSET_TERMS} terms. Remove the aliased ones, or use step()."
        )
    best: dict[int, tuple[float, list[Term]]] = dict.fromkeys(range(1, most + 1), (np.inf, []))

    def visit(terms: list[Term], free: list[Term], bound: Submodel) -> None:
        """Try the model with these `terms`, and then those that also drop some of the `free` terms.

        `bound` has every column that any of those models could use, so none has a lower RSS.
        """
        if len(terms) in best and all(scope.margins(term) <= set(terms) for term in terms):
            columns = scope.columns(terms)
            rss = (bound if columns == bound.columns else bound.of(columns)).rss
            if rss < best[len(terms)][0]:
                best[len(terms)] = rss, terms
        rests = {term: [t for t in terms if t != term] for term in free}
        costs = {
            term: bound.rss + bound.change_to(scope.possible_columns(rest)).rss
            for term, rest in rests.items()
        }
        ranked = sorted(free, key=costs.__getitem__, reverse=True)
        for i in reversed(range(len(ranked))):
            term, later = ranked[i], ranked[i + 1 :]
            sizes = range(len(terms) - 1 - len(later), len(terms))
            if any(costs[term] < best[size][0] for size in sizes if size in best):
                visit(rests[term], later, bound.of(scope.possible_columns(rests[term])))

    visit(scope.terms, scope.terms, whole.of(scope.possible_columns(scope.terms)))
    return [terms for _, terms in best.values()]
