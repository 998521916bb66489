"""What a summary says beyond R's text."""

import unicodedata
from collections.abc import Collection

from leastwise.design.design import INTERCEPT, Design
from leastwise.design.recode import pure_terms
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Term
from leastwise.support.errors import listing

# A summary has at most this many notes of each kind, so that they do not bury its figures.
_MOST_ALIASES = 6
_MOST_LOOKALIKES = 3  # for each factor


def summary_notes(fit: Fit) -> list[str]:
    """The notes under a summary that concern the fit and its design, and not its covariance."""
    design = fit.design
    notes = fit.notes + alias_notes(fit) + inseparable_notes(fit) + _time_notes(design)
    notes += _missing_margin_notes(design) + cohort_notes(design)
    if not fit.df_residual and fit.has(Has.TESTS):
        notes.append(
            "There are as many coefficients as rows, so the fit is exact and nothing can be tested."
        )
        notes += [
            f"{variable} has a level for every row. If it is an ID, leave it out."
            for variable in design.formula.predictors
            if len(design.variables[variable].levels) == fit.nobs
        ]
    recipe = design.recipe
    deleted = "some may have been deleted for a missing value in"
    if recipe.also_complete and fit.observations.incomplete:
        notes.append(
            f"The rows are those of the search, so {deleted} a variable that is not in this model. "
            "update() refits on all that are complete."
        )
    if recipe.other_responses and fit.observations.incomplete:
        others = listing(recipe.other_responses, last="or")
        notes.append(f"The rows are those of cbind(), so {deleted} {others}.")

    return notes + lookalike_levels(design)


def cohort_notes(design: Design) -> list[str]:
    """A note for each `sunab` term, whose coefficients are meant to be read as averages."""
    return [
        f"{term.term} has a coefficient for each cohort and period. event_study() averages them by "
        "period, and att() over all the treated rows. The controls are the rows whose cohort is "
        "missing or outside the periods."
        for term in design.terms
        if term.has_cohorts
    ]


def lookalike_levels(design: Design) -> list[str]:
    """Notes on levels of a factor that are probably one level misspelled, as "NY" and "ny " are."""
    notes = []
    for variable in design.formula.predictors:
        groups: dict[str, list[str]] = {}
        for level in design.variables[variable].levels:
            groups.setdefault(_normalized_level(level), []).append(level)
        alike = [group for group in groups.values() if len(group) > 1]
        notes += [
            f"The levels {listing(map(repr, group))} of {variable} differ only in case, spaces or "
            "small marks, but are fitted as different levels."
            for group in alike[:_MOST_LOOKALIKES]
        ]
    return notes


def _normalized_level(level: str) -> str:
    """The level without case, spaces, a final full stop or Unicode variants of its characters."""
    return "".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def _missing_margin_notes(design: Design) -> list[str]:
    """Notes on interactions whose coding assumes a lower-order term that the model lacks.

    In `x:z + x:f`, R gives f contrasts, as if there were a slope on x to depart from. One level of
    f is then left without a slope, and the fit depends on which level that is.
    """
    if not any(len(term.term) > 1 and term.factors for term in design.terms):
        return []
    # These are the sets of variables whose effects the model spans. The empty set is the constant.
    spanned = {frozenset[str](), *(pure for term in design.terms for pure in pure_terms(term))}
    notes = []
    for term in design.terms:
        for part in term.factors:
            if part.all_levels or part.has_fixed_coding:
                continue
            rest = Term(x for x in term.term.variables if x.text != part.label)
            if rest.members not in spanned:
                notes.append(
                    f"As in R, {term.term} lacks a column for one level of {part.label}, so the "
                    f"fit depends on how {part.label} is coded. Add the term {rest}."
                )
    return notes


def _time_notes(design: Design) -> list[str]:
    """Notes that give the unit of each date, time or duration that the model uses as a number."""
    notes = []
    for time, unit in design.time_units.items():
        is_span = design.kinds.get(time.names()[0]) == "span"
        origin = "" if is_span else " since 1970"
        singular = unit.removesuffix("s")
        note = f"{time} is counted in {unit}{origin}, so a slope on it is per {singular}."
        if unit == "seconds" and not is_span:
            note += f" For a slope per day, write as.Date({time})."
        notes.append(note)
    return notes


def inseparable(fit: Fit) -> dict[int, str]:
    """The kept columns on which an aliased column depends, each with the terms involved, in words.

    Such a column's coefficient holds the aliased column's effect too, and so means nothing alone.
    Its own term is named only if the dependency involves no other.
    """
    if not fit.dependencies:
        return {}
    term_of = [INTERCEPT, *(term.term.label for term in fit.design.terms for _ in term.columns)]
    partners: dict[int, dict[str, None]] = {}
    for aliased, involved in fit.dependencies.items():
        terms = dict.fromkeys(term_of[column] for column in [aliased, *involved] if column != 0)
        for column in involved:
            if column >= fit.design.in_model.start:  # a hidden intercept has no row to mark
                partners.setdefault(column, {}).update(terms)
    described = {}
    for column, terms in sorted(partners.items()):
        other_terms = [label for label in terms if label != term_of[column]]
        described[column] = listing(other_terms or terms)
    return described


def inseparable_notes(fit: Fit, mark: str = "", among: Collection[str] | None = None) -> list[str]:
    """Notes that name the coefficients that `inseparable` finds, grouped by the terms involved.

    Each note begins with `mark`. If `among` is given, only the coefficients that it names count.
    """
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
    """Notes that say why each aliased column has no estimate.

    If `about` is given, only the dependencies that involve one of those columns are explained.
    """
    names = fit.design.column_names
    dependencies = [
        (aliased, involved)
        for aliased, involved in fit.dependencies.items()
        if about is None or not {aliased, *involved}.isdisjoint(about)
    ]
    notes = []
    for aliased, involved in dependencies[:_MOST_ALIASES]:
        if fit.effects.hold_intercept:  # column 0, the constant, is then one of the effects
            others = [names[column] for column in involved if column != 0]
            cause = f"explained by {listing([*others, 'the absorbed effects'])}"
        elif involved:
            cause = f"a linear combination of {listing([names[column] for column in involved])}"
        else:
            cause = "zero in every row"
        notes.append(f"{names[aliased]} has no estimate, because it is {cause}.")
    if rest := [names[aliased] for aliased, _ in dependencies[_MOST_ALIASES:]]:
        notes.append(f"Also aliased: {listing(rest)}.")
    return notes
