"""What a report says about instruments: which they are, how strong, and what must be assumed."""

from leastwise.fitting.fit import Fit
from leastwise.inference.first_stage import sargan
from leastwise.inference.instrument_strength import WEAK, Strength, strength_notes
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.distributions import chi_squared_p_value
from leastwise.support.errors import listing


def instrument_paragraphs(fit: Fit, strength: Strength, is_robust: bool) -> list[str]:
    """A paragraph on the instruments and their strength, and one on their validity.

    `is_robust` says whether the report's standard errors are other than the classical ones.
    """
    formula = fit.design.formula
    endogenous, instruments = listing(formula.endogenous), listing(formula.instruments, most=8)
    is_one = len(formula.instruments) == 1
    tests = [
        in_prose(test.statistic) + (f" for {name}" if len(strength.tests) > 1 else "")
        for name, test in strength.tests.items()
    ]
    which = [f"The {'instrument' if is_one else 'instruments'} for {endogenous}: {instruments}."]
    if tests:
        kind = "classical " if is_robust and not strength.is_robust else ""
        verdict = "" if strength.weak else f", above the {WEAK} that is usually asked for"
        which.append(f"The {kind}first-stage F is {listing(tests)}{verdict}.")
    which += strength_notes(strength, is_robust=False)
    assumed = (
        f"You must assume that {'the' if is_one else 'each'} instrument is related to "
        f"{formula.response} only through {endogenous}, given the rest of the model. No test can "
        "show that. If the effect varies, the estimate is for the rows that the instruments move."
    )
    return [" ".join(which), f"{assumed} {_agreement(fit, is_robust)}".strip()]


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
