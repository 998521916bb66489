"""Looking for what the formula leaves out: powers of a predictor, and interactions.

A probe is a few columns that might be missing from the model. Each is tested with the F test for
adding its columns, which needs no refit. A probe that passes is called a curve, even if it is an
interaction.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.evaluate import evaluate
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Name, call, is_call
from leastwise.linalg.basics import column_norms, row_products
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_p_value, ratio

# The chance of a false alarm for each family, which is divided among its probes (Bonferroni).
RISKS = {"power": 0.007, "interaction": 0.004, "fitted": 0.002}
# A curve must explain this share of the residual sum of squares. Less hardly moves a prediction.
LEAST_SHARE = 0.02
# These limits bound the work on a wide model.
_MOST_POWERED = 30  # powers are tried for this many of the strongest numeric predictors
_MOST_CROSSED = 7  # interactions are tried among this many of the strongest predictors
_WIDEST_INTERACTION = 12  # an interaction with more columns is not tried
_MOST_CURVES = 3


@dataclass(frozen=True)
class Probe:
    """Columns that the model may lack, with one row of `columns` for each.

    The `family` is "power", "interaction", or "fitted" for the square and cube of the linear
    predictor, as in Ramsey's RESET.
    """

    family: str
    variables: tuple[Expression, ...]
    columns: Matrix
    formula: Formula | None = None  # the model with these columns added, if a formula can say it


@dataclass(frozen=True)
class Curve:
    """The result of testing a probe. The first three fields are the probe's own."""

    family: str
    variables: tuple[Expression, ...]
    formula: Formula | None
    directions: Matrix  # an orthonormal basis for what the probe adds to the model's columns
    squares: float  # the fall in the residual sum of squares
    share: float  # that fall as a share of the residual sum of squares
    p_value: float


# From a curve's directions to the share of the residual sum of squares that bears on them.
Relevance: TypeAlias = Callable[[Matrix], float]


def straightened(
    fitted: FittedChunk, relevance: Relevance | None = None
) -> tuple[list[Curve], Projection]:
    """The curves found, clearest first, and the projection with those curves added to the model.

    Without a `relevance`, each curve's share is of the whole residual sum of squares.
    """
    projection = fitted.projection
    curves: list[Curve] = []
    while len(curves) < _MOST_CURVES and (curve := _clearest(fitted, projection, relevance)):
        curves.append(curve)
        projection = projection.extended(curve.directions)
    return curves, projection


def _clearest(
    fitted: FittedChunk, projection: Projection, relevance: Relevance | None
) -> Curve | None:
    """The best curve that is both significant and large enough to matter, or None."""
    probes = probes_for(fitted, projection)
    tried = [curve for x in probes if (curve := _test_probe(x, fitted, projection, relevance))]
    found = [
        curve
        for curve in significant(tried)
        if curve.share >= LEAST_SHARE and _survives_uneven_spread(curve, projection)
    ]
    return max((c for c in found if not has_simpler(c, found)), key=_merit, default=None)


def significant(tried: list[Curve]) -> list[Curve]:
    """The curves whose p-values are small enough, given how many of each family were tried."""
    if not tried:
        return []
    families = [curve.family for curve in tried]
    # The risk of a family that has no probes is shared out among the other families.
    risk_scale = sum(RISKS.values()) / sum(RISKS[family] for family in set(families))
    return [
        curve
        for curve in tried
        if curve.p_value < risk_scale * RISKS[curve.family] / families.count(curve.family)
    ]


def has_simpler(curve: Curve, found: list[Curve]) -> bool:
    """Whether fewer powers of the same variable explain most of what this curve does.

    A square that does most of the work of a square and a cube is the better advice.
    """
    return any(
        (other.family, other.variables) == (curve.family, curve.variables)
        and len(other.directions) < len(curve.directions)
        and other.squares > 0.6 * curve.squares
        for other in found
    )


def _merit(curve: Curve) -> tuple[bool, float]:
    """The key that ranks curves: first whether a formula can express one, then its gain in BIC."""
    n = curve.directions.shape[1]
    gain = -n * np.log1p(-min(curve.share, 1 - 1e-12)) - len(curve.directions) * np.log(n)
    return curve.formula is not None, gain


def _test_probe(
    probe: Probe, fitted: FittedChunk, projection: Projection, relevance: Relevance | None
) -> Curve | None:
    """The F test for adding a probe's columns, or None if they add nothing or cannot be tested."""
    directions = projection.new_directions(fitted.as_regressors(probe.columns))
    df = projection.df - len(directions)
    if not len(directions) or df < 2 or projection.rss < 1e-18 * fitted.deviance:
        return None
    squares = float(np.square(directions @ projection.residuals).sum())
    statistic = ratio(squares / len(directions), max(projection.rss - squares, 0) / df)
    p_value = float(f_p_value(statistic, len(directions), df))
    share = squares / projection.rss
    if relevance:
        share /= share + (1 - share) * relevance(directions)
    if share < LEAST_SHARE:  # it will not be chosen, so its directions need no memory
        directions = directions[:, :0]
    return Curve(probe.family, probe.variables, probe.formula, directions, squares, share, p_value)


def _survives_uneven_spread(curve: Curve, projection: Projection) -> bool:
    """Whether the curve also passes a Wald test with a robust (HC2) covariance.

    A few wild rows at one end can pass for a curve in the F test, but not in this one. A curve that
    explains nearly everything is accepted untested, since it leaves only rounding error.
    """
    effects = curve.directions @ projection.residuals
    straight = projection.extended(curve.directions)
    scores = curve.directions * np.nan_to_num(straight.residuals / np.sqrt(straight.visible))
    statistic = effects @ np.linalg.pinv(scores @ scores.T) @ effects / len(effects)
    return curve.share > 0.999 or bool(f_p_value(statistic, len(effects), straight.df) < 0.02)


def main_effects(fitted: FittedChunk) -> list[CodedTerm]:
    """The first main effect of each predictor, in descending order of its largest |t|."""
    fit = fitted.fit
    firsts: dict[frozenset[str], CodedTerm] = {}
    for term in fit.design.terms:
        if len(term.term) == 1:
            firsts.setdefault(frozenset(term.term.variables[0].names()), term)
    strengths = np.zeros(fit.design.width + 1)
    strengths[fit.kept] = np.abs(fit.estimated.values) / column_norms(fit.estimated.coordinates.T)
    return sorted(firsts.values(), key=lambda term: -strengths[term.columns].max())


def probes_for(fitted: FittedChunk, projection: Projection) -> Iterator[Probe]:
    """Yield the probes for powers, for two-way interactions and for the fitted values."""
    formula = fitted.fit.design.formula
    mains = main_effects(fitted)
    for term in [term for term in mains if term.numerics][:_MOST_POWERED]:
        yield from _power_probes(term, fitted, projection)
    strongest = sorted(mains[:_MOST_CROSSED], key=lambda term: term.start)
    for a, b in itertools.combinations(strongest, 2):
        crossed = Term([*a.term.variables, *b.term.variables])
        if a.width * b.width <= _WIDEST_INTERACTION and crossed not in formula.terms:
            first, second = (fitted.matrix.product(term.parts) for term in (a, b))
            if formula.intercept:  # centring changes nothing then, but keeps the digits
                first, second = (x - x.mean(axis=1, keepdims=True) for x in (first, second))
            extended = formula.with_terms([*formula.terms, crossed])
            yield Probe("interaction", crossed.variables, row_products(first, second), extended)
    # With a single slope, the powers of the fitted values would repeat those of the predictor.
    if len(mains) != 1 or mains[0].width > 1:
        yield fitted_probe(fitted)


def fitted_probe(fitted: FittedChunk) -> Probe:
    """The probe with the square and the cube of the linear predictor."""
    z = _standardized(fitted.linear)
    return Probe("fitted", (), np.array([z * z, z * z * z]))


def _power_probes(term: CodedTerm, fitted: FittedChunk, projection: Projection) -> Iterator[Probe]:
    """Yield a probe with the lowest power that the model lacks, and one with the lowest two."""
    design = fitted.fit.design
    (variable,) = term.term.variables
    is_poly = is_call(variable, "poly") and len(variable.names()) == 1
    if term.width > 1 and not is_poly:
        return
    base = variable.children[0] if is_poly else variable
    values = evaluate([base], fitted.chunk, design.recipe.learned)[0].vector()
    z = _standardized(values) if design.formula.intercept else values / (np.abs(values).max() or 1)
    # The first rows usually show enough distinct values, which saves sorting them all.
    distinct = len(np.unique(values[:2000]))
    if distinct < term.width + 5:
        distinct = len(np.unique(values))
    # Through k distinct values, a polynomial of degree k − 1 already passes exactly.
    candidates = range(term.width + 1, min(term.width + 5, distinct))
    weighted = ((k, fitted.as_regressors(_power(z, k)[None])) for k in candidates)
    new_degrees = (degree for degree, column in weighted if len(projection.new_directions(column)))
    degrees: list[int] = []
    for degree in itertools.islice(new_degrees, 2):
        degrees.append(degree)
        if is_poly:
            higher = call("poly", base, Literal(float(degree)))
            formula = design.formula.with_variables({variable: higher})
        else:
            powers = (_power_term(base, k) for k in range(2, degree + 1))
            formula = design.formula.with_terms(dict.fromkeys([*design.formula.terms, *powers]))
        yield Probe("power", (base,), np.array([_power(z, k) for k in degrees]), formula)


def _power_term(base: Expression, degree: int) -> Term:
    """The term I(base^degree)."""
    if is_call(base, "I"):
        base = base.children[0]
    enclosed = base if isinstance(base, Name | Call) else Group(base)
    return Term([call("I", Chain([enclosed, Literal(float(degree))], ["^"]))])


def _power(z: Vector, degree: int) -> Vector:
    return np.asarray(np.prod([z] * degree, axis=0))  # many times quicker than z**degree


def _standardized(values: Vector) -> Vector:
    centred = values - values.mean()
    return np.asarray(centred / (column_norms(centred[:, None]) / len(values) ** 0.5 or 1))
