"""The codes behind the levels of a labelled column, such as 8, 12 and 16 for years of school.

They are kept among a model's statistics, so that new data may give either codes or labels.
"""

from collections import Counter
from typing import Any

import numpy as np

from leastwise.data.sources.columns import Factor
from leastwise.data.sources.source import Source
from leastwise.data.sources.spelling import means_no_answer
from leastwise.design.operand import Learned, Operand
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, scan_with

_CODES, _LABELS = "codes({})", "labels({})"


def declared_labels(name: str, source: Source) -> Learned:
    if not (pairs := source.value_labels(name)):
        return {}
    are_text = all(isinstance(code, str) for code, _ in pairs)
    # Stata also labels its missing values, such as .a, whose codes are no numbers.
    pairs = [
        (code, label)
        for code, label in pairs
        if are_text or (not isinstance(code, str) and code == code)
    ]
    codes = [code if are_text else float(code) for code, _ in pairs]
    return {_CODES.format(name): codes, _LABELS.format(name): [label for _, label in pairs]}


def is_about_labels(key: str) -> bool:
    return key.startswith((_CODES[:-3], _LABELS[:-3]))


def labels_by_code(x: Operand) -> dict[Any, str]:
    """Empty unless it is a labelled column that is given as its labels."""
    if not (isinstance(x.expression, Name) and isinstance(x.value, Factor)):
        return {}
    codes, labels = (x.learned.get(key.format(x.expression.name), ()) for key in (_CODES, _LABELS))
    return dict(zip(codes, labels, strict=True))


def numeric_codes(x: Operand) -> Vector | None:
    """Each row's code, if this is a column of labelled numbers."""
    labels = labels_by_code(x)
    if not labels or isinstance(next(iter(labels)), str):
        return None
    given, uses = x.factor(), Counter(labels.values())
    codes = {label: code for code, label in labels.items()}
    for level in (given.levels[code] for code in np.unique(given.codes[given.codes >= 0])):
        if uses[level] != 1:
            raise LeastwiseError(
                f"The label '{level}' of {x.expression} has no one code. Use it as a factor."
            )
    return given.mapped([codes.get(level, np.nan) for level in given.levels])


def require_answers(x: Operand) -> None:
    """The code of "Don't know" is no point on a scale."""
    given = x.factor()
    for level in (given.levels[code] for code in np.unique(given.codes[given.codes >= 0])):
        if means_no_answer(level):
            option = scan_with(missing={x.expression.names()[0]: level})
            raise LeastwiseError(
                f"{x.expression} has the label '{level}', whose code is no measurement. Give "
                f"{option}, or leave those rows out with subset=."
            )
