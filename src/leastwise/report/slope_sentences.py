"""Sentences on the slopes of a predictor in an interaction or a curve, or under a link.

No single coefficient says how the response changes with such a predictor, so the report gives its
average slope, and its slopes at a few places.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.effects.slope_plan import weighting_note
from leastwise.effects.slopes import slopes_table
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.sample import Sample
from leastwise.plots.outcomes import is_of_chances
from leastwise.report.words import CoefficientSentences
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing

# These limits keep the page short.
_MOST_PREDICTORS = 8
_MOST_LEVELS = 6  # a factor with more levels is neither described nor used to break down a slope
# Under a link, only the slopes are in the response's own units, so more of them are worth the room.
_MOST_PREDICTORS_UNDER_LINK = 24
_MOST_LEVELS_UNDER_LINK = 12


@dataclass(frozen=True)
class Reading:
    """The slopes of one predictor."""

    name: str
    rows: list[dict[str, Any]]  # each has a name, a sentence, and the columns of a table of slopes


class Preface(NamedTuple):
    heading: str
    text: str


def slopes_preface(sample: Sample, found: list[Reading]) -> Preface:
    """The heading of the readings, and the sentences that introduce them."""
    fit = sample.fit
    averages = "Each figure is an average over the rows, with the other predictors as they are."
    if fit.link.is_identity:
        return Preface(
            "Slopes, through the curves and interactions",
            f"No one coefficient says how the response goes with these predictors. {averages}",
        )
    sentences = [
        f"Under the {fit.link.name} link, the same step in a predictor goes with a larger change "
        "in some rows than in others.",
        averages,
        "A slope is a rate, which holds for small steps.",
    ]
    if fit.is_weighted:
        sentences.append(weighting_note(fit))
    named = {*fit.design.absorbed_columns, *(reading.name for reading in found)}
    if omitted := [x.name for x in predictors_of(sample) if x.name not in named]:
        sentences.append(f"Not shown: {listing(omitted, most=6)}. See slopes().")
    units = "percentage points" if is_of_chances(fit) else "the units of the response"
    return Preface(f"Average slopes, in {units}", " ".join(sentences))


def readings(
    data: FittedData[Fit], sample: Sample, covariance: Covariance, interpreter: CoefficientSentences
) -> list[Reading]:
    """A reading for each of the first predictors that no single coefficient describes."""
    design = data.fit.design
    predictors = predictors_of(sample)
    if data.fit.link.is_identity:
        tangled = (x for x in predictors if _needs_slopes(design, x.name))
        chosen = [x for x in tangled if len(x.levels) <= _MOST_LEVELS][:_MOST_PREDICTORS]
    else:
        chosen = [x for x in predictors if len(x.levels) <= _MOST_LEVELS_UNDER_LINK]
        chosen = chosen[:_MOST_PREDICTORS_UNDER_LINK]
    found = []
    for x in chosen:
        rows: list[dict[str, Any]] = []
        try:
            for options in ({"by": None, "at": None}, *_breakdowns(design, x, predictors)):
                table = slopes_table(data, covariance, x.name, **options, level=0.95)
                rows += _rows_with_sentences(table, x, interpreter)
        except LeastwiseError:  # a fit that moves only in steps has no slope, so the plots must do
            continue
        if rows:
            found.append(Reading(x.name, rows))
    return found


def _columns_of_terms_with(design: Design, name: str) -> list[list[str]]:
    """For each term that reads the data's column `name`, all the columns that it reads."""
    every = (design.recipe.columns_of(term.variables) for term in design.formula.terms)
    return [columns for columns in every if name in columns]


def _needs_slopes(design: Design, name: str) -> bool:
    """Whether a predictor has a basis of several columns, several terms, or an interaction."""
    terms = _columns_of_terms_with(design, name)
    is_wide = any(
        len(v.suffixes) > 1 and v.expression.names() == [name] for v in design.variables.values()
    )
    return (
        is_wide
        or len(terms) > 1
        or (len(terms[0]) > 1 and any(len(t) > 1 for t in design.formula.terms))
    )


def _breakdowns(
    design: Design, x: Predictor, predictors: list[Predictor]
) -> Iterator[dict[str, Any]]:
    """Yield the `by` and `at` options for the further tables of the slopes of `x`.

    There is one table along `x` itself if its relation is curved, and one along the first predictor
    that it interacts with.
    """
    terms = _columns_of_terms_with(design, x.name)
    own = [
        term for term in design.terms if design.recipe.columns_of(term.term.variables) == [x.name]
    ]
    is_curved = not x.levels and sum(term.width for term in own) > 1
    partners = (p for p in predictors if p is not x and any(p.name in columns for columns in terms))
    along = [p for p in partners if len(p.levels) <= _MOST_LEVELS][:1]
    if is_curved:
        along.insert(0, x)
    for p in along:
        if p.levels or len(np.unique(p.values)) <= 2:
            yield {"by": p.name, "at": None}
        else:
            yield {"by": None, "at": {p.name: p.low_to_high()}}


def _rows_with_sentences(
    table: Table, x: Predictor, interpreter: CoefficientSentences
) -> Iterator[dict[str, Any]]:
    """Yield each estimable row of a table of slopes, with a sentence that says what it means."""
    for row, label in enumerate(table.rows):
        figures = {name: values[row] for name, values in table.items()}
        if np.isnan(figures["estimate"]):
            continue
        contrast = _contrast_in_words(table["contrast"][row], x)
        step = interpreter.difference(x.name, contrast, figures["estimate"])
        where = label.partition(" | ")[2]
        place = f"Where {where.replace(' = ', ' is ', 1)}" if where else "On average over the rows"
        if is_of_chances(interpreter.fit):
            figures |= {x: 100 * figures[x] for x in ("estimate", "conf_low", "conf_high")}
            figures["unit"] = " points"
        sentence = f"{place}, {step}."
        if interpreter.fit.infinite_columns and np.isnan(figures["std_error"]):
            del figures["p_value"]
            sentence += " This has no interval, because one of those levels has only one outcome."
        yield figures | {"name": label, "sentence": sentence}


def _contrast_in_words(contrast: str, x: Predictor) -> str:
    """The contrast "b - a" as "b rather than a".

    The levels are matched first, because a level may itself hold a dash, as an age of 18 - 25 does.
    """
    for baseline in x.levels:
        if (level := contrast.removesuffix(f" - {baseline}")) in x.levels:
            return f"{level} rather than {baseline}"
    return contrast.replace(" - ", " rather than ", 1)
