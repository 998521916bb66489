"""Whether the data has rows of both the kinds that a coefficient compares."""

from collections.abc import Sequence

import numpy as np

from leastwise.effects.predictors import has_two_values
from leastwise.fitting.sample import Sample
from leastwise.formula.syntax import Expression
from leastwise.report.pieces import Piece
from leastwise.report.zero_settings import why_zero_is_unreadable


def why_no_rows(
    sample: Sample, pieces: Sequence[Piece], partners: Sequence[Expression]
) -> str | None:
    """The reason, if any, why a column's levels lack rows where its `partners` are 0."""
    if not partners:
        return None
    cells = [{p.variable: float(p.index) for p in pieces if p.part.all_levels}]
    for piece in pieces:
        if ends := _ends(sample, piece):
            cells = [cell | {piece.variable: end} for cell in cells for end in ends]
    reasons = (why_zero_is_unreadable(sample, partners, cell) for cell in cells)
    return next(filter(None, reasons), None)


def why_levels_are_apart(sample: Sample, piece: Piece) -> str:
    """A caveat if the two levels that are compared share no value of some other predictor."""
    if not (ends := _ends(sample, piece)):
        return ""
    design, variables = sample.fit.design, sample.matrix.variables
    are_in = [np.ravel(variables[piece.variable.text]) == end for end in ends]
    if not all(rows.any() for rows in are_in):  # a sample may miss a rare level
        return ""
    for other in design.formula.predictors:
        values = variables[other.text]
        if other == piece.variable or design.variables[other].is_factor or len(values) > 1:
            continue
        first, second = (values[0][rows] for rows in are_in)
        if first.max() < second.min() or second.max() < first.min():
            return f"The two levels do not overlap in {other}, so this is an extrapolation."
    return ""


def _ends(sample: Sample, piece: Piece) -> tuple[float, float] | None:
    """The two values that a treatment contrast or a variable of two values compares."""
    if piece.is_against_baseline:
        return 0.0, piece.index + 1.0
    values = sample.matrix.variables[piece.variable.text]
    if piece.part.variable.is_factor or piece.part.width > 1 or not has_two_values(values):
        return None
    return float(values.min()), float(values.max())
