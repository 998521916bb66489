"""What a report says about instruments: which they are, how strong, and whether they agree."""

from leastwise.advice.findings import Check
from leastwise.estimators.instruments.classical_tests import sargan
from leastwise.fitting.fit import Fit
from leastwise.inference.instrument_strength import WEAK, Strength, strength_notes
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import listing


def instrument_paragraphs(fit: Fit, strength: Strength, is_robust: bool, check: Check) -> list[str]:
    """A paragraph on the instruments and their strength, and one on their validity.

    `is_robust` says whether the report's standard errors are other than the classical ones. The
    page shows the `check` next, so whatever that says is left out here: what must be assumed, and
    any finding that the instruments are weak or disagree.
    """
    formula = fit.design.formula
    endogenous, instruments = listing(formula.endogenous), listing(formula.instruments, most=8)
    is_one = len(formula.instruments) == 1
    tests = [
        in_prose(test.statistic) + (f" for {name}" if len(strength.tests) > 1 else "")
        for name, test in strength.tests.items()
    ]
    which = [f"The {'instrument' if is_one else 'instruments'} for {endogenous}: {instruments}."]
    if tests and not strength.weak:
        kind = "classical " if is_robust and not strength.is_robust else ""
        verdict = f"above the {WEAK} that is usually asked for"
        which.append(f"The {kind}first-stage F is {listing(tests)}, {verdict}.")
        which += strength_notes(strength, is_robust=False)
    meaning = "If the effect varies, the estimate is for the rows that the instruments move."
    is_reported = any(x.kind == "invalid_instruments" for x in [*check.findings, *check.remarks])
    agreement = "" if is_reported else _agreement(fit, is_robust)
    return [" ".join(which), f"{meaning} {agreement}".strip()]


def _agreement(fit: Fit, is_robust: bool) -> str:
    """The sentence on Sargan's test, or "" if there are too few instruments for it."""
    statistic, df = sargan(fit)
    if not df:
        return ""
    p_value = float(chi_squared_p_value(statistic, df))
    test = (
        "Sargan's test, which assumes independent errors of one spread,"
        if is_robust
        else "Sargan's test"
    )
    if p_value < 0.05:
        return (
            f"{test} finds that the instruments disagree ({p_in_prose(p_value)}), so one may be "
            "invalid."
        )
    return f"{test} finds no disagreement among them ({p_in_prose(p_value)})."
