"""A sentence for one contrast of a factor, in the wording that its coding calls for."""

import numpy as np

from leastwise.design.contrasts import OwnContrasts
from leastwise.design.functions import subject_of
from leastwise.report.pieces import Piece
from leastwise.report.response_words import ResponseWords
from leastwise.report.statements import Amount, Estimate, Statement
from leastwise.report.steps import Step
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing


def contrast_statement(words: ResponseWords, piece: Piece, b: Estimate, verb: str) -> Statement:
    """The statement for the coefficient `b`. `verb` joins the contrast to the change."""
    variable = piece.part.variable
    name, levels = subject_of(piece.variable), variable.levels
    change, amount = words.change(b)
    if variable.contrast == "treatment" and len(levels) == 2:
        return Statement(f"{step_between(piece).subject} {verb} {change}", amount)
    if variable.contrast == "treatment":
        lead = f"compared with {name} = {levels[0]}, another level {verb} {change}"
        return Statement(lead, amount, f"for {name} = {piece.level}")
    if variable.contrast == "sum":
        lead = f"compared with the average of all levels of {name}, a level {verb} {change}"
        return Statement(lead, amount, f"for {piece.level}")
    if variable.contrast == "helmert":
        # The kth Helmert coefficient is 1 / (k + 1) of the difference that is described.
        change, amount = words.change(b.times(piece.index + 2))
        lead = f"compared with the average of those before it, a level of {name} {verb} {change}"
        return Statement(lead, amount, f"for {levels[piece.index + 1]}")
    amount = Amount.of_value(b, is_change=True)
    if isinstance(variable.contrast, OwnContrasts):
        lead = f"the means of {words.linear} by {name} add up to"
        return Statement(lead, amount, f"when weighted {_weights_of_means(piece)}")
    degree = piece.index + 1
    shape = {1: "linear", 2: "quadratic", 3: "cubic"}.get(degree, f"degree {degree}")
    lead = f"the trend in {words.linear} across the ordered levels of {name} is"
    return Statement(lead, amount, f"in its {shape} part")


def step_between(piece: Piece) -> Step:
    """The step from the baseline to the level of a treatment contrast."""
    name, levels = str(subject_of(piece.variable)), piece.part.variable.levels
    if levels == ("FALSE", "TRUE"):
        return Step(1.0, f"{name} true rather than false", (name, "false", "true"))
    return Step.of_levels(name, levels[0], piece.level)


def _weights_of_means(piece: Piece) -> str:
    """The weights of the level means in a contrast from the user's own matrix.

    They are a row of the inverse of the coding matrix, and not the coding's own column.
    """
    levels = piece.part.variable.levels
    coding = np.column_stack([np.ones(len(levels)), piece.part.coding()])
    weights = np.linalg.inv(coding)[piece.index + 1]
    return listing(
        f"{in_prose(weight)} for {level}"
        for weight, level in zip(weights, levels, strict=True)
        if abs(weight) > 1e-12 * np.abs(weights).max()
    )
