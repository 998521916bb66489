"""Whether a continuous response has the spread and the shape that its family assumes."""

from collections.abc import Iterator

from leastwise.advice.findings import Finding, Offer
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.pattern_findings import effect_on_errors, non_normality
from leastwise.advice.patterns import Spread, shape_of, spread_of
from leastwise.covariance.hc import Heteroscedastic
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import p_in_prose
from leastwise.support.display.prose import capitalized

# Under these families the variance is constant, grows as the mean, and grows as its square.
_FAMILIES = ("gaussian", "quasipoisson", "gamma")


def about_amounts(rows: Rows, sample: Sample, proviso: str) -> Iterator[Finding]:
    """Yield a finding about uneven spread, or else about errors that should be normal.

    `proviso` is empty, or opens the message with a phrase such as "with the curve allowed for, ".
    """
    if rows.family.is_discrete:
        return
    spread = _spread(rows)
    if spread and spread.is_problem:
        yield _uneven_spread(spread, rows, sample, proviso)
    elif rows.family.name == "gaussian" and (shape := shape_of(rows.projection)).is_problem:
        yield non_normality(shape, proviso, sample.fit.nobs, [])


def _spread(rows: Rows) -> Spread | None:
    return spread_of(rows.fitted, rows.projection)


def _uneven_spread(spread: Spread, rows: Rows, sample: Sample, proviso: str) -> Finding:
    name = "HC1" if sample.fit.effects.levels else "HC3"
    effect = "The model's robust standard errors allow for this."
    if not rows.is_robust:
        effect = effect_on_errors(sample.data, Heteroscedastic(name), proviso)
    message = capitalized(
        f"{proviso}the Pearson residuals are {spread.ratio:.1f} times as wide {spread.wide} as "
        f"{spread.narrow} ({p_in_prose(spread.p_value)}), so the variance does not follow the "
        f"{rows.family.name} family. That does not bias the coefficients. {effect}"
    )
    offers = _other_family(spread, rows)
    advice = f'{"Or keep" if offers else "Keep"} the family and use update(vcov="{name}").'
    terms = [spread.driver] if spread.driver else []
    return Finding(
        "heteroscedasticity", message, advice, offers, terms=terms, is_remark=rows.is_robust
    )


def _other_family(spread: Spread, rows: Rows) -> list[Offer]:
    """An offer of the family that leaves the most even spread, if that is no longer a problem."""
    cures = []
    for family in _FAMILIES:
        if family == rows.family.name.lower():
            continue
        after = rows.with_options(family=family)
        if after and (left := _spread(after)) and not left.is_problem:
            cures.append((left.ratio, family, after))
    if not cures:
        return []
    ratio, family, best = min(cures, key=lambda cure: cure[0])
    gain = f"the ratio of spreads falls from {spread.ratio:.1f} to {ratio:.1f}"
    return [best.as_offer(gain, family)]
