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

# The keys, among a model's statistics, of a column's codes and of their labels.
_CODES = "codes({})"
_LABELS = "labels({})"


def declared_labels(name: str, source: Source) -> Learned:
    """Return the codes and labels that the source declares for a column, as frozen statistics."""
    if not (pairs := source.value_labels(name)):
        return {}
    are_text = all(isinstance(code, str) for code, _ in pairs)
    if not are_text:
        # Stata also labels its missing values, such as .a, whose codes are text or NaN.
        pairs = [
            (code, label) for code, label in pairs if not isinstance(code, str) and code == code
        ]
    codes = [code if are_text else float(code) for code, _ in pairs]
    return {_CODES.format(name): codes, _LABELS.format(name): [label for _, label in pairs]}


def is_about_labels(key: str) -> bool:
    """Whether the key of a frozen statistic is one that `declared_labels` makes."""
    return key.startswith((_CODES.removesuffix("{})"), _LABELS.removesuffix("{})")))


def labels_by_code(x: Operand) -> dict[Any, str]:
    """Return the label of each code, or nothing unless `x` is a labelled factor column."""
    if not (isinstance(x.expression, Name) and isinstance(x.value, Factor)):
        return {}
    codes, labels = (x.learned.get(key.format(x.expression.name), ()) for key in (_CODES, _LABELS))
    return dict(zip(codes, labels, strict=True))


def numeric_codes(x: Operand) -> Vector | None:
    """Return each row's code, or None unless `x` is a labelled column whose codes are numbers."""
    labels = labels_by_code(x)
    if not labels or isinstance(next(iter(labels)), str):
        return None
    given = x.factor()
    code_counts = Counter(labels.values())
    codes = {label: code for code, label in labels.items()}
    for level in _used_levels(given):
        if code_counts[level] != 1:
            raise LeastwiseError(
                f"The label '{level}' of {x.expression} has no one code. Use it as a factor."
            )
    return given.mapped([codes.get(level, np.nan) for level in given.levels])


def require_answers(x: Operand) -> None:
    """Refuse a row with a label such as "Don't know", whose code is not a point on the scale."""
    for level in _used_levels(x.factor()):
        if means_no_answer(level):
            option = scan_with(missing={x.expression.names()[0]: level})
            raise LeastwiseError(
                f"{x.expression} has the label '{level}', whose code is no measurement. Give "
                f"{option}, or leave those rows out with subset=."
            )


def _used_levels(factor: Factor) -> list[str]:
    return [factor.levels[code] for code in np.unique(factor.codes[factor.codes >= 0])]
