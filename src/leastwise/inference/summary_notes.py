"""What a summary says beyond R's text."""

import unicodedata
from collections.abc import Collection

from leastwise.design.design import INTERCEPT, Design
from leastwise.design.recode import pure_terms
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Term
from leastwise.support.errors import listing

_MOST_ALIASES = 6


def summary_notes(fit: Fit) -> list[str]:
    design = fit.design
    notes = fit.notes + alias_notes(fit) + inseparable_notes(fit) + _time_notes(design)
    notes += _missing_margin_notes(design)
    if not fit.df_residual and fit.has(Has.TESTS):
        notes.append(
            "There are as many coefficients as rows, so the fit is exact and nothing can be tested."
        )
        notes += [
            f"{variable} has a level for every row. If it is an ID, leave it out."
            for variable in design.formula.predictors
            if len(design.variables[variable].levels) == fit.nobs
        ]
    recipe, deleted = design.recipe, "some may have been deleted for a missing value in"
    if recipe.also_complete and fit.observations.incomplete:
        notes.append(
            f"The rows are those of the search, so {deleted} a variable that is not in this model. "
            "update() refits on all that are complete."
        )
    if recipe.other_responses and fit.observations.incomplete:
        others = listing(recipe.other_responses, last="or")
        notes.append(f"The rows are those of cbind(), so {deleted} {others}.")

    return notes + lookalike_levels(design)


def lookalike_levels(design: Design) -> list[str]:
    notes = []
    for variable in design.formula.predictors:
        groups: dict[str, list[str]] = {}
        for level in design.variables[variable].levels:
            groups.setdefault(_essence(level), []).append(level)
        alike = [group for group in groups.values() if len(group) > 1]
        notes += [
            f"The levels {listing(map(repr, group))} of {variable} differ only in case, spaces or "
            "small marks, but are fitted as different levels."
            for group in alike[:3]
        ]
    return notes


def _essence(level: str) -> str:
    return "".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def _missing_margin_notes(design: Design) -> list[str]:
    """R gives f contrasts in `x:z + x:f`, as if there were a slope on x to depart from."""
    if not any(len(term.term) > 1 and term.factors for term in design.terms):
        return []
    spanned = {frozenset[str](), *(pure for term in design.terms for pure in pure_terms(term))}
    notes = []
    for term in design.terms:
        for part in (part for part in term.factors if not part.all_levels):
            rest = Term(x for x in term.term.variables if x.text != part.label)
            if rest.members not in spanned:
                notes.append(
                    f"As in R, {term.term} lacks a column for one level of {part.label}, so the "
                    f"fit depends on how {part.label} is coded. Add the term {rest}."
                )
    return notes


def _time_notes(design: Design) -> list[str]:
    notes = []
    for time, unit in design.time_units.items():
        is_span = design.kinds.get(time.names()[0]) == "span"
        notes.append(
            f"{time} is counted in {unit}{'' if is_span else ' since 1970'}, so a slope on it is "
            f"per {unit[:-1]}."
        )
        if unit == "seconds" and not is_span:
            notes[-1] += f" For a slope per day, write as.Date({time})."
    return notes


def inseparable(fit: Fit) -> dict[int, str]:
    """The kept columns that share in a dependency, each with the other terms that do."""
    if not fit.dependencies:
        return {}
    labels = [INTERCEPT, *(term.term.label for term in fit.design.terms for _ in term.columns)]
    partners: dict[int, dict[str, None]] = {}
    for aliased, involved in fit.dependencies.items():
        terms = dict.fromkeys(labels[column] for column in [aliased, *involved] if column)
        for column in (column for column in involved if column >= fit.design.in_model.start):
            partners.setdefault(column, {}).update(terms)
    return {
        column: listing([label for label in terms if label != labels[column]] or terms)
        for column, terms in sorted(partners.items())
    }


def inseparable_notes(fit: Fit, mark: str = "", among: Collection[str] | None = None) -> list[str]:
    by_partner: dict[str, list[str]] = {}
    for column, others in inseparable(fit).items():
        if among is None or fit.design.column_names[column] in among:
            by_partner.setdefault(others, []).append(fit.design.column_names[column])
    return [
        f"{mark}{listing(names, most=4)} cannot be separated from {others}. Such an estimate and "
        "its test depend on which column was left out, and mean nothing alone."
        for others, names in list(by_partner.items())[:_MOST_ALIASES]
    ]


def alias_notes(fit: Fit, about: Collection[int] | None = None) -> list[str]:
    """For all the aliased columns, or those that have to do with some."""
    names, notes = fit.design.column_names, []
    found = [
        (j, kept)
        for j, kept in fit.dependencies.items()
        if about is None or not {j, *kept}.isdisjoint(about)
    ]
    for column, involved in found[:_MOST_ALIASES]:
        others = [names[j] for j in involved if j or not fit.effects.hold_intercept]
        cause = f"a linear combination of {listing(others)}" if involved else "zero in every row"
        if fit.effects.hold_intercept:
            cause = f"explained by {listing([*others, 'the absorbed effects'])}"
        notes.append(f"{names[column]} has no estimate, because it is {cause}.")
    if rest := [names[column] for column, _ in found[_MOST_ALIASES:]]:
        notes.append(f"Also aliased: {listing(rest)}.")
    return notes
