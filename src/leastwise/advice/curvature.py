"""Looking for what the formula leaves out: powers of a predictor, and interactions."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.advice.residual_space import Residuals
from leastwise.arrays import Matrix, Vector
from leastwise.design.coding import CodedTerm
from leastwise.design.evaluate import evaluate
from leastwise.distributions import f_p_value, ratio
from leastwise.fitting.fitted_rows import FittedChunk
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Call, Chain, Expression, Group, Literal, Name, call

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


def straightened(rows: FittedChunk) -> tuple[list[Curve], Residuals]:
    """The curves found, clearest first, and the residuals without them."""
    residuals, curves = Residuals.of(rows), list[Curve]()
    while len(curves) < _ROUNDS and (curve := _clearest(rows, residuals)):
        curves.append(curve)
        residuals = residuals.without(curve.directions)
    return curves, residuals


def _clearest(rows: FittedChunk, residuals: Residuals) -> Curve | None:
    tried = [
        curve for probe in _probes(rows, residuals) if (curve := _tried(probe, rows, residuals))
    ]
    families = [curve.family for curve in tried]
    total = sum(RISKS.values()) / sum(RISKS[family] for family in set(families)) if tried else 1
    found = [
        curve
        for curve in tried
        if curve.share >= LEAST_SHARE
        and curve.p_value < total * RISKS[curve.family] / families.count(curve.family)
        and _survives_uneven_spread(curve, residuals)
    ]

    return max(
        (curve for curve in found if not _has_simpler(curve, found)), key=_merit, default=None
    )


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


def _tried(probe: Probe, rows: FittedChunk, residuals: Residuals) -> Curve | None:
    directions = residuals.new_directions(rows.weighted(probe.columns))
    df = residuals.df - len(directions)
    if not len(directions) or df < 2 or residuals.rss < 1e-18 * rows.rss:
        return None
    squares = float(np.square(directions @ residuals.errors).sum())
    statistic = ratio(squares / len(directions), max(residuals.rss - squares, 0) / df)
    p_value = float(f_p_value(statistic, len(directions), df))
    share = squares / residuals.rss
    if share < LEAST_SHARE:  # it will not be chosen, so its directions need no memory
        directions = directions[:, :0]
    return Curve(probe.family, probe.variables, probe.formula, directions, squares, share, p_value)


def _survives_uneven_spread(curve: Curve, residuals: Residuals) -> bool:
    """A few wild rows at one end can pass for a curve. A robust (HC2) test is not fooled."""
    effects = curve.directions @ residuals.errors
    errors = residuals.errors - effects @ curve.directions
    unexplained = 1 - residuals.hat - np.square(curve.directions).sum(axis=0)
    scores = curve.directions * errors / np.sqrt(np.maximum(unexplained, 1e-8))
    statistic = effects @ np.linalg.pinv(scores @ scores.T) @ effects / len(effects)
    return curve.share > 0.999 or bool(
        f_p_value(statistic, len(effects), residuals.df - len(effects)) < 0.02
    )


def main_effects(rows: FittedChunk) -> list[CodedTerm]:
    """The first term of one variable for each of the data's columns, strongest first."""
    solution, firsts = rows.estimate.solution, dict[frozenset[str], CodedTerm]()
    for term in rows.estimate.design.terms:
        if len(term.term) == 1:
            firsts.setdefault(frozenset(term.term.variables[0].names()), term)
    strengths = np.abs(
        solution.spread(solution.shifted_coefficients / np.linalg.norm(solution.inverse, axis=1))
    )
    return sorted(firsts.values(), key=lambda term: -strengths[term.columns].max())


def _probes(rows: FittedChunk, residuals: Residuals) -> Iterator[Probe]:
    formula, mains = rows.estimate.design.formula, main_effects(rows)
    for term in [term for term in mains if term.numerics][:_MOST_POWERED]:
        yield from _powers(term, rows, residuals)
    for a, b in itertools.combinations(
        sorted(mains[:_MOST_CROSSED], key=lambda term: term.start), 2
    ):
        crossed = Term([*a.term.variables, *b.term.variables])
        if a.width * b.width <= _WIDEST_INTERACTION and crossed not in formula.terms:
            first, second = (rows.rows.product(term.parts) for term in (a, b))
            if formula.intercept:  # centring changes nothing then, but keeps the digits
                first, second = (x - x.mean(axis=1, keepdims=True) for x in (first, second))
            columns = (first[:, None] * second).reshape(-1, rows.rows.size)
            yield Probe(
                "interaction",
                crossed.variables,
                columns,
                formula.with_terms([*formula.terms, crossed]),
            )
    if len(mains) != 1 or mains[0].width > 1:
        z = _standardized(rows.fitted)
        yield Probe("fitted", (), np.array([z * z, z * z * z]))


def _powers(term: CodedTerm, rows: FittedChunk, residuals: Residuals) -> Iterator[Probe]:
    """The next power of a variable, and the next two."""
    design, (variable,) = rows.estimate.design, term.term.variables
    is_poly = (
        isinstance(variable, Call) and variable.function == "poly" and len(variable.names()) == 1
    )
    if term.width > 1 and not is_poly:
        return
    base = variable.children[0] if is_poly else variable
    values = evaluate([base], rows.rows.chunk, design.recipe.learned)[0].vector()
    z = _standardized(values) if design.formula.intercept else values / (np.abs(values).max() or 1)
    distinct = len(np.unique(values[:2000]))
    if distinct < term.width + 5:
        distinct = len(np.unique(values))
    # Through k distinct values, a polynomial of degree k − 1 already passes exactly.
    candidates = range(term.width + 1, min(term.width + 5, distinct))
    new = (
        k for k in candidates if len(residuals.new_directions(rows.weighted(_power(z, k)[None])))
    )
    degrees: list[int] = []
    for degree in itertools.islice(new, 2):
        degrees.append(degree)
        if is_poly:
            formula = design.formula.with_variables(
                {variable: call("poly", base, Literal(float(degree)))}
            )
        else:
            formula = design.formula.with_terms(
                dict.fromkeys(
                    [*design.formula.terms, *(_power_term(base, k) for k in range(2, degree + 1))]
                )
            )
        yield Probe("power", (base,), np.array([_power(z, k) for k in degrees]), formula)


def _power_term(base: Expression, degree: int) -> Term:
    if isinstance(base, Call) and base.function == "I":
        base = base.children[0]
    enclosed = base if isinstance(base, Name | Call) else Group(base)
    return Term([call("I", Chain([enclosed, Literal(float(degree))], ["^"]))])


def _power(z: Vector, degree: int) -> Vector:
    return np.asarray(np.prod([z] * degree, axis=0))  # many times quicker than z**degree


def _standardized(values: Vector) -> Vector:
    return np.asarray((values - values.mean()) / (values.std() or 1))
