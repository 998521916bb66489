"""How strong a model's instruments are, and what its summary says of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.estimators.instruments.classical_tests import first_stage_tests, sargan, wu_hausman
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.anderson_rubin import Pieces, anderson_rubin_set
from leastwise.inference.first_stage import endogenous_columns, robust_first_stage_tests
from leastwise.support.display.layouts import anova_layout
from leastwise.support.display.number_formats import in_prose
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import listing

WEAK = 10  # Instruments are weak if their first-stage F is below this (Staiger and Stock, 1997).


@dataclass(frozen=True)
class Strength:
    """The first-stage test of each endogenous column, and whether those tests are robust.

    `pieces` is the 95% Anderson–Rubin set, if the instruments of a lone such column are weak.
    """

    tests: Mapping[str, FTest]
    pieces: Pieces | None
    is_robust: bool

    @property
    def weak(self) -> list[str]:
        return [name for name, test in self.tests.items() if not test.statistic >= WEAK]


def strength_of(data: FittedData[Fit], kind: CovarianceKind | None) -> Strength:
    """Return the strength under this kind of covariance, or the classical one if it must be."""

    def found() -> Strength:
        own = kind if all(endogenous_columns(data.fit).values()) else None
        tests = robust_first_stage_tests(data, own) if own else first_stage_tests(data.fit)
        strength = Strength(tests, None, bool(own))
        if strength.weak and len(tests) == 1:
            return Strength(tests, anderson_rubin_set(data, own, 0.95), bool(own))
        return strength

    # A kind that holds an array is not remembered, since a pickle must not keep that.
    return (
        found()
        if kind and kind.goes_by_position and data.source
        else data.fact((Strength, kind), found)
    )


def diagnostic_table(fit: Fit, strength: Strength) -> Table:
    """Return the tests of the instruments, as R's `ivreg` lays them out."""
    is_one = len(strength.tests) == 1
    tests = {
        "Weak instruments" if is_one else f"Weak instruments ({name})": test
        for name, test in strength.tests.items()
    }
    tests["Wu-Hausman"] = wu_hausman(fit)
    figures = [(x.df, x.df_residual, x.statistic, x.p_value) for x in tests.values()]
    statistic, df = sargan(fit)
    figures.append((df, np.nan, statistic, chi_squared_p_value(statistic, df)))
    return Table.of_matrix(
        [*tests, "Sargan"],
        ["df", "df_residual", "statistic", "p_value"],
        np.array(figures, float),
        headings={"df": "df1", "df_residual": "df2", "p_value": "p-value"},
        layout=partial(anova_layout, digits=4),
    )


def strength_notes(strength: Strength, is_robust: bool) -> list[str]:
    """Return a summary's notes on the instruments. `is_robust` says whether its errors are."""
    notes = []
    if is_robust:
        others = "Wu-Hausman and Sargan tests" if strength.is_robust else "diagnostic tests"
        notes.append(f"The {others} assume independent errors of one spread.")
    if strength.pieces is not None:
        notes.append(
            f"The instruments are weak: the first stage's F is not above {WEAK}. The estimate for "
            f"{strength.weak[0]} is then biased towards that of least squares, and its test and "
            f"interval are wrong. The 95% Anderson–Rubin set, which is right, "
            f"{in_words(strength.pieces)}."
        )
    elif strength.weak:
        notes.append(
            f"The instruments are weak for {listing(strength.weak)}: the first stage's F is not "
            f"above {WEAK}. The estimates are then biased, and their tests and intervals are wrong."
        )
    elif len(strength.tests) > 1:
        notes.append(
            "With several endogenous terms, each F can be large although the instruments cannot "
            "tell them apart."
        )
    return notes


def in_words(pieces: Pieces) -> str:
    """Return the end of a sentence about a confidence set, such as "runs from 1 to 2"."""
    if not pieces:
        return "is empty, which says that the instruments disagree with one another"
    if np.isnan(pieces).any():
        return "cannot be found, since these standard errors show nothing of some instrument"
    if len(pieces) == 1 and np.isfinite(pieces).all():
        return f"runs from {in_prose(pieces[0][0], 4)} to {in_prose(pieces[0][1], 4)}"
    if np.isinf(pieces[0]).all():
        return "is the whole line, so the data says nothing of this effect"

    def piece(low: float, high: float) -> str:
        if np.isinf([low, high]).any():
            return (
                f"all below {in_prose(high, 4)}"
                if np.isinf(low)
                else f"all above {in_prose(low, 4)}"
            )
        return f"from {in_prose(low, 4)} to {in_prose(high, 4)}"

    return f"is {listing(piece(*each) for each in pieces)}"
