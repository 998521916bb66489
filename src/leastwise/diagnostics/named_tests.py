"""`fit.test`: one classical test of a model's assumptions or instruments, by its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics import residual_tests
from leastwise.estimators.instruments.classical_tests import sargan, wu_hausman
from leastwise.fitting.covariance import FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.instrument_strength import strength_of
from leastwise.support.display.number_formats import format_general, format_p_values
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import LeastwiseError, require_choice, visible

OF_INSTRUMENTS = ("weak_instruments", "wu_hausman", "sargan")
# These are the options of each test that has any.
_OPTIONS = {"breusch_godfrey": "order", "levene": "by", "weak_instruments": "of"}
_CLASSICAL = "This test assumes independent errors of one spread."
_MEANINGS = {
    "breusch_godfrey": "The errors are correlated over time.",
    "breusch_pagan": "The spread of the errors changes with the predictors.",
    "white": "The spread of the errors changes with the predictors, their squares or their "
    "products.",
    "levene": "The spread of the errors differs between the groups.",
    "durbin_watson": "Neighbouring errors are positively correlated.",
    "reset": "The fit misses a curve.",
    "shapiro_wilk": "The errors are not normal.",
    "outlier": "The largest studentized residual is more than chance explains.",
    "weak_instruments": "The instruments explain something. To be strong, they need an F above 10.",
    "wu_hausman": "Least squares would give another answer, so the instruments are needed.",
    "sargan": "The instruments disagree, so at least one of them is not valid.",
}


@dataclass(frozen=True, repr=False)
class NamedTest(Printable):
    """The result of `LinearModel.test`.

    Attributes:
        name: The name of the test.
        statistic: Its statistic, which is F if there are two degrees of freedom.
        p_value: Its p-value.
        df: Its degrees of freedom, if it has any.
    """

    name: str
    statistic: float
    p_value: float
    df: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    __test__ = False  # This keeps pytest from taking the class for a test.

    def __str__(self) -> str:
        figures = [f"statistic = {format_general(self.statistic, 5).strip()}"]
        if self.df:
            figures.append(f"df = {' and '.join(f'{x:.6g}' for x in self.df)}")
        p_value = format_p_values([self.p_value], 4)[0]
        figures.append(f"p-value {p_value}" if "<" in p_value else f"p-value = {p_value}")
        notes = list(self.notes)
        if meaning := _MEANINGS.get(self.name):
            notes.insert(0, f"A small p-value says: {meaning}")
        return "\n".join([f"{self.name}: {', '.join(figures)}", *map(wrapped, map(visible, notes))])


def named_test(
    data: FittedData[Fit],
    kind: CovarianceKind | None,
    name: str,
    options: dict[str, Any],
    of_check: Callable[[], Table],
) -> NamedTest:
    """Return the test called `name`. `of_check` gives the table of the tests that `check` has."""
    for option, value in options.items():
        if value is not None and not (isinstance(name, str) and _OPTIONS.get(name) == option):
            (taker,) = (test for test, own in _OPTIONS.items() if own == option)
            raise LeastwiseError(f"{option} is an option of the test {taker} only.")
    if name in OF_INSTRUMENTS:
        return _of_instruments(data, kind, name, options["of"])
    if name == "breusch_godfrey":
        order = 1 if options["order"] is None else options["order"]
        return _chi_squared(name, *residual_tests.breusch_godfrey(data, order))
    if name == "white":
        return _chi_squared(name, *residual_tests.white(data))
    if name == "levene":
        return _f(name, residual_tests.levene(data, options["by"]))
    table = of_check()
    require_choice(
        "The test", name, [*table.rows, "breusch_godfrey", "white", "levene", *OF_INSTRUMENTS]
    )
    notes = tuple(note for note in table.notes if name in note)
    if kind and name in ("reset", "outlier"):
        notes += (_CLASSICAL,)
    return NamedTest(name, table[name, "statistic"], table[name, "p_value"], notes=notes)


def _of_instruments(
    data: FittedData[Fit], kind: CovarianceKind | None, name: str, column: str | None
) -> NamedTest:
    fit = data.fit
    if not fit.design.formula.instruments:
        raise LeastwiseError(f"{name} is a test of instruments. Give some, as in y ~ w | x ~ z.")
    classical = (_CLASSICAL,) if kind else ()
    if name == "wu_hausman":
        return _f(name, wu_hausman(fit), classical)
    if name == "sargan":
        statistic, df = sargan(fit)
        untestable = ("There is no test without more instruments than endogenous terms.",)
        return _chi_squared(name, statistic, df, classical if df else untestable)
    strength = strength_of(data, kind)
    tests = strength.tests
    notes: tuple[str, ...] = () if strength.is_robust else classical
    if column is None:
        column = min(tests, key=lambda x: np.nan_to_num(tests[x].statistic))
        if len(tests) > 1:
            notes += (f"This is for {column}, whose instruments are weakest. Choose with of=.",)
    require_choice("of", column, list(tests))
    return _f(name, tests[column], notes)


def _f(name: str, test: FTest, notes: tuple[str, ...] = ()) -> NamedTest:
    return NamedTest(name, test.statistic, test.p_value, (test.df, test.df_residual), notes)


def _chi_squared(name: str, statistic: float, df: int, notes: tuple[str, ...] = ()) -> NamedTest:
    return NamedTest(name, statistic, chi_squared_p_value(statistic, df), (df,), notes)
