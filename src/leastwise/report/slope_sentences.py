"""A predictor in an interaction or a curve, told by its slopes: no coefficient tells it alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.effects.slopes import slopes_table
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.sample import Sample
from leastwise.report.words import Interpreter
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError

_MOST_PREDICTORS, _MOST_LEVELS = 8, 6


@dataclass(frozen=True)
class Reading:
    name: str
    rows: list[dict[str, Any]]  # as for the coefficients


def readings(
    data: FittedData[Fit], sample: Sample, covariance: Covariance, words: Interpreter
) -> list[Reading]:
    design, predictors = data.fit.design, predictors_of(sample)
    tangled = [
        x for x in predictors if _is_tangled(design, x.name) and len(x.levels) <= _MOST_LEVELS
    ]
    found = []
    for x in tangled[:_MOST_PREDICTORS]:
        try:
            rows = [
                row
                for options in ({"by": None, "at": None}, *_breakdowns(design, x, predictors))
                for row in _rows(
                    slopes_table(data, covariance, x.name, **options, level=0.95), x, words
                )
            ]
        except LeastwiseError:  # it moves only in steps, and the plots must do
            continue
        found += [Reading(x.name, rows)] * bool(rows)
    return found


def _own_terms(design: Design, name: str) -> list[list[str]]:
    """The columns that each of its terms reads."""
    every = (design.recipe.columns_of(term.variables) for term in design.formula.terms)
    return [columns for columns in every if name in columns]


def _is_tangled(design: Design, name: str) -> bool:
    terms = _own_terms(design, name)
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
    """Along its own curve, and by the first predictor that it interacts with."""
    terms = _own_terms(design, x.name)
    own = [
        term for term in design.terms if design.recipe.columns_of(term.term.variables) == [x.name]
    ]
    is_curved = not x.levels and sum(term.width for term in own) > 1
    partners = (p for p in predictors if p is not x and any(p.name in columns for columns in terms))
    for p in [x] * is_curved + [p for p in partners if len(p.levels) <= _MOST_LEVELS][:1]:
        if p.levels or len(np.unique(p.values)) <= 2:
            yield {"by": p.name, "at": None}
        else:
            yield {"by": None, "at": {p.name: p.low_to_high()}}


def _rows(table: Table, x: Predictor, words: Interpreter) -> Iterator[dict[str, Any]]:
    for row, label in enumerate(table.rows):
        figures = {name: values[row] for name, values in table.items()}
        if np.isnan(b := figures["estimate"]):
            continue
        step, where = (
            words.difference(x.name, _in_words(table["contrast"][row], x), b),
            label.partition(" | ")[2],
        )
        place = f"Where {where.replace(' = ', ' is ', 1)}" if where else "On average over the rows"
        yield figures | {"name": label, "sentence": f"{place}, {step}."}


def _in_words(contrast: str, x: Predictor) -> str:
    """A level may itself hold a dash, as an age of 18 - 25 does."""
    for baseline in x.levels:
        if (level := contrast.removesuffix(f" - {baseline}")) in x.levels:
            return f"{level} rather than {baseline}"
    return contrast.replace(" - ", " rather than ", 1)
