"""Looking for what the formula leaves out: powers of a predictor, and interactions."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.evaluate import evaluate
from leastwise.fitting.fitted import FittedChunk
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Name, call, is_call
from leastwise.linalg.basics import column_norms, row_products
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import f_p_value, ratio

# The chance of a false alarm, shared out among the probes of each family.
RISKS = {"power": 0.007, "interaction": 0.004, "fitted": 0.002}
LEAST_SHARE = 0.02  # of the residual sum of squares; less than this hardly moves a prediction
_MOST_POWERED, _MOST_CROSSED, _WIDEST_INTERACTION = 30, 7, 12
_ROUNDS = 3


@dataclass(frozen=True)
class Probe:
    family: str
    variables: tuple[Expression, ...]
    columns: Matrix
    formula: Formula | None = None  # the model with these columns added, if a formula can say it


@dataclass(frozen=True)
class Curve:
    family: str
    variables: tuple[Expression, ...]
    formula: Formula | None
    directions: Matrix
    squares: float
    share: float
    p_value: float


def straightened(fitted: FittedChunk) -> tuple[list[Curve], Projection]:
    """The curves found, clearest first, and the residuals without them."""
    projection, curves = fitted.projection, list[Curve]()
    while len(curves) < _ROUNDS and (curve := _clearest(fitted, projection)):
        curves.append(curve)
        projection = projection.extended(curve.directions)
    return curves, projection


def _clearest(fitted: FittedChunk, projection: Projection) -> Curve | None:
    probes = _probes(fitted, projection)
    tried = [curve for probe in probes if (curve := _tried(probe, fitted, projection))]
    families = [curve.family for curve in tried]
    total = sum(RISKS.values()) / sum(RISKS[family] for family in set(families)) if tried else 1
    found = [
        curve
        for curve in tried
        if curve.share >= LEAST_SHARE
        and curve.p_value < total * RISKS[curve.family] / families.count(curve.family)
        and _survives_uneven_spread(curve, projection)
    ]
    return max((c for c in found if not _has_simpler(c, found)), key=_merit, default=None)


def _has_simpler(curve: Curve, found: list[Curve]) -> bool:
    """A square that does most of what a square and a cube do is the better advice."""
    return any(
        (other.family, other.variables) == (curve.family, curve.variables)
        and len(other.directions) < len(curve.directions)
        and other.squares > 0.6 * curve.squares
        for other in found
    )


def _merit(curve: Curve) -> tuple[bool, float]:
    """A curve that can be put in a formula comes first, and then the gain in BIC decides."""
    count = curve.directions.shape[1]
    gain = -count * np.log1p(-min(curve.share, 1 - 1e-12)) - len(curve.directions) * np.log(count)
    return curve.formula is not None, gain


def _tried(probe: Probe, fitted: FittedChunk, projection: Projection) -> Curve | None:
    directions = projection.new_directions(fitted.as_regressors(probe.columns))
    df = projection.df - len(directions)
    if not len(directions) or df < 2 or projection.rss < 1e-18 * fitted.residual_squares:
        return None
    squares = float(np.square(directions @ projection.residuals).sum())
    statistic = ratio(squares / len(directions), max(projection.rss - squares, 0) / df)
    p_value = float(f_p_value(statistic, len(directions), df))
    share = squares / projection.rss
    if share < LEAST_SHARE:  # it will not be chosen, so its directions need no memory
        directions = directions[:, :0]
    return Curve(probe.family, probe.variables, probe.formula, directions, squares, share, p_value)


def _survives_uneven_spread(curve: Curve, projection: Projection) -> bool:
    """A few wild rows at one end can pass for a curve. A robust (HC2) test is not fooled."""
    effects = curve.directions @ projection.residuals
    straight = projection.extended(curve.directions)
    scores = curve.directions * np.nan_to_num(straight.residuals / np.sqrt(straight.visible))
    statistic = effects @ np.linalg.pinv(scores @ scores.T) @ effects / len(effects)
    return curve.share > 0.999 or bool(f_p_value(statistic, len(effects), straight.df) < 0.02)


def main_effects(fitted: FittedChunk) -> list[CodedTerm]:
    """The first term of one variable for each of the data's columns, strongest first."""
    fit, firsts = fitted.fit, dict[frozenset[str], CodedTerm]()
    for term in fitted.fit.design.terms:
        if len(term.term) == 1:
            firsts.setdefault(frozenset(term.term.variables[0].names()), term)
    strengths = np.zeros(fit.design.width + 1)
    strengths[fit.kept] = np.abs(fit.estimated.values) / column_norms(fit.estimated.coordinates.T)
    return sorted(firsts.values(), key=lambda term: -strengths[term.columns].max())


def _probes(fitted: FittedChunk, projection: Projection) -> Iterator[Probe]:
    formula, mains = fitted.fit.design.formula, main_effects(fitted)
    for term in [term for term in mains if term.numerics][:_MOST_POWERED]:
        yield from _powers(term, fitted, projection)
    strongest = sorted(mains[:_MOST_CROSSED], key=lambda term: term.start)
    for a, b in itertools.combinations(strongest, 2):
        crossed = Term([*a.term.variables, *b.term.variables])
        if a.width * b.width <= _WIDEST_INTERACTION and crossed not in formula.terms:
            first, second = (fitted.matrix.product(term.parts) for term in (a, b))
            if formula.intercept:  # centring changes nothing then, but keeps the digits
                first, second = (x - x.mean(axis=1, keepdims=True) for x in (first, second))
            extended = formula.with_terms([*formula.terms, crossed])
            yield Probe("interaction", crossed.variables, row_products(first, second), extended)
    if len(mains) != 1 or mains[0].width > 1:
        z = _standardized(fitted.linear)
        yield Probe("fitted", (), np.array([z * z, z * z * z]))


def _powers(term: CodedTerm, fitted: FittedChunk, projection: Projection) -> Iterator[Probe]:
    """The next power of a variable, and the next two."""
    design, (variable,) = fitted.fit.design, term.term.variables
    is_poly = is_call(variable, "poly") and len(variable.names()) == 1
    if term.width > 1 and not is_poly:
        return
    base = variable.children[0] if is_poly else variable
    values = evaluate([base], fitted.chunk, design.recipe.learned)[0].vector()
    z = _standardized(values) if design.formula.intercept else values / (np.abs(values).max() or 1)
    distinct = len(np.unique(values[:2000]))
    if distinct < term.width + 5:
        distinct = len(np.unique(values))
    # Through k distinct values, a polynomial of degree k − 1 already passes exactly.
    candidates = range(term.width + 1, min(term.width + 5, distinct))
    weighted = ((k, fitted.as_regressors(_power(z, k)[None])) for k in candidates)
    new = (degree for degree, column in weighted if len(projection.new_directions(column)))
    degrees: list[int] = []
    for degree in itertools.islice(new, 2):
        degrees.append(degree)
        if is_poly:
            higher = call("poly", base, Literal(float(degree)))
            formula = design.formula.with_variables({variable: higher})
        else:
            powers = (_power_term(base, k) for k in range(2, degree + 1))
            formula = design.formula.with_terms(dict.fromkeys([*design.formula.terms, *powers]))
        yield Probe("power", (base,), np.array([_power(z, k) for k in degrees]), formula)


def _power_term(base: Expression, degree: int) -> Term:
    if is_call(base, "I"):
        base = base.children[0]
    enclosed = base if isinstance(base, Name | Call) else Group(base)
    return Term([call("I", Chain([enclosed, Literal(float(degree))], ["^"]))])


def _power(z: Vector, degree: int) -> Vector:
    return np.asarray(np.prod([z] * degree, axis=0))  # many times quicker than z**degree


def _standardized(values: Vector) -> Vector:
    centred = values - values.mean()
    return np.asarray(centred / (column_norms(centred[:, None]) / len(values) ** 0.5 or 1))
