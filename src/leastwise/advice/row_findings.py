"""Findings about single rows: outliers, high leverage and influence."""

from collections.abc import Sequence

import numpy as np

from leastwise.advice.curvature import straightened
from leastwise.advice.examination import OUTLIER_RISK, Examination, cooks_limit
from leastwise.advice.findings import Finding, Offer
from leastwise.arrays import Indices, Mask, Vector
from leastwise.diagnostics.assumptions import POSSIBLE_OUTLIER, bonferroni
from leastwise.diagnostics.cases import Cases
from leastwise.display.numbers import in_prose, p_in_prose
from leastwise.errors import listing, plural
from leastwise.inference.covariance import Covariance
from leastwise.inference.distributions import t_p_value

_NAMED = 5
# When something else makes long tails, an outlier must be this many times further out than the
# rest.
_APART = 2.5


def outliers(cases: Cases, examination: Examination) -> Finding | None:
    rstudent = cases.measure("rstudent")
    p_values = bonferroni(rstudent, cases.estimate)
    rows = _ranked(p_values < OUTLIER_RISK, np.abs(rstudent))
    explanations = examination.sizes().keys() - {"influence"}
    if len(rows) and explanations == {"nonlinearity"} and cases.is_whole:
        straight = straightened(cases.rows)[1]
        rows = rows[
            cases.estimate.nobs * t_p_value(straight.studentized[rows], straight.df - 1)
            < OUTLIER_RISK
        ]
    elif len(rows) and explanations:
        sizes = np.append(np.sort(np.abs(np.nan_to_num(rstudent)))[::-1], 0)[: len(rows) + 1]
        rows = rows[: max(np.flatnonzero(sizes[:-1] > _APART * sizes[1:]) + 1, default=0)]
    if not len(rows):
        return None
    worst = rows[0]
    observed = cases.rows.fitted[worst] + cases.rows.residuals[worst]
    whose = "its" if len(rows) == 1 else f"for {_named(cases, rows[:1])} the"
    message = (
        f"{_named(cases, rows, capital=True)} {'is' if len(rows) == 1 else 'are'} further from "
        "the fit than chance "
        f"explains: {whose} response is {in_prose(observed, 4)} where the model gives "
        f"{in_prose(cases.rows.fitted[worst], 4)} "
        f"(studentized residual {rstudent[worst]:.1f}, Bonferroni {p_in_prose(p_values[worst])}). "
        f"{_effect_of_deleting(cases, rows, with_sigma=True)}"
    )
    advice = (
        "Check the data for an error. If there is none, report the fit with and without "
        f"{'it' if len(rows) == 1 else 'them'}{_how_to_omit(cases, rows)}."
    )
    return Finding("outlier", message, advice, rows=_labels(cases, rows))


def influential_rows(cases: Cases) -> Indices:
    distances = cases.measure("cooks_distance")
    return _ranked(distances > cooks_limit(cases.estimate), distances)


def influence(cases: Cases, rows: Indices, offers: Sequence[Offer]) -> Finding:
    distances = listing(
        (in_prose(d, 2) for d in cases.measure("cooks_distance")[rows[:_NAMED]]), most=_NAMED
    )
    message = (
        f"{_named(cases, rows, capital=True)} {'pulls' if len(rows) == 1 else 'pull'} the fit a "
        f"long way (Cook's distance {distances}, "
        f"where more than {cooks_limit(cases.estimate):.1f} is large). "
        f"{_effect_of_deleting(cases, rows)}"
    )
    advice = (
        "Check the data there, and report the fit with and without "
        f"{'it' if len(rows) == 1 else 'them'}{_how_to_omit(cases, rows)}. "
        "Influence alone is no reason to delete a row."
    )
    return Finding("influence", message, advice, offers, rows=_labels(cases, rows))


def high_leverage(cases: Cases, already_named: Indices) -> Finding | None:
    hat, average = cases.rows.hat, cases.estimate.rank / cases.estimate.nobs
    is_high = (hat > max(3 * average, 0.2)) | (hat > max(20 * average, 0.05)) | (hat == 1)
    is_high[already_named] = False
    rows = _ranked(is_high, hat)
    if not len(rows):
        return None
    exact = rows[hat[rows] == 1]
    if len(exact):
        message = (
            f"{_named(cases, exact, capital=True)} {'has' if len(exact) == 1 else 'have'} a "
            "leverage of 1, as when a level has a single row. "
            "The fit passes through such a row whatever its response, "
            "so a coefficient rests on it alone and no residual can expose an error in it."
        )
        return Finding(
            "high_leverage",
            message,
            "Merge rare levels, or gather more rows like it.",
            rows=_labels(cases, exact),
        )
    message = (
        f"{_named(cases, rows, capital=True)} {'lies' if len(rows) == 1 else 'lie'} far from the "
        "others in the predictors (leverage up to "
        f"{hat[rows[0]]:.2f}, against an average of {in_prose(average, 2)}), "
        f"so the fit there rests on few rows. {_effect_of_deleting(cases, rows)}"
    )
    advice = (
        "This is no fault in itself. Check that the predictor values are right, "
        "and be wary of predictions out there."
    )
    return Finding("high_leverage", message, advice, rows=_labels(cases, rows))


def possible_outliers(cases: Cases, count: int) -> tuple[list[str], list[str]]:
    """The rows beyond ±3, and a note on them. `count` is over all the data."""
    rstudent = cases.measure("rstudent")
    beyond = np.abs(rstudent) > POSSIBLE_OUTLIER
    rows = _ranked(beyond & (cases.is_whole | cases.is_extreme), np.abs(rstudent))
    if not len(rows):
        return [], []
    shown = [f"{cases.labels[row]} ({rstudent[row]:.1f})" for row in rows[:8]]
    shown += [f"{count - len(shown):,} more"] * (count > len(shown))
    expected = cases.estimate.nobs * float(
        t_p_value(POSSIBLE_OUTLIER, cases.estimate.df_residual - 1)
    )
    note = (
        "Possible outliers, with a studentized residual beyond ±3: "
        f"{'row' if count == 1 else 'rows'} {listing(shown, most=9)}. "
        f"Chance alone gives about {in_prose(expected, 1 if expected < 1 else 2)} in "
        f"{plural(cases.estimate.nobs, 'row')}."
    )
    return _labels(cases, rows), [note]


def _effect_of_deleting(cases: Cases, rows: Indices, with_sigma: bool = False) -> str:
    """The coefficient that moves by the most standard errors, in closed form."""
    estimate, solution = cases.estimate, cases.estimate.solution
    q, errors = cases.rows.q[:, rows], cases.rows.errors[rows]
    remaining = np.eye(len(q)) - q @ q.T
    without = f"Without {_named(cases, rows) if len(rows) == 1 else 'them'}"
    if not len(q) or np.linalg.eigvalsh(remaining)[0] < 1e-10 or estimate.df_residual <= len(rows):
        return f"{without}, the model cannot be estimated." if len(q) else ""
    pull = np.linalg.solve(remaining, q @ errors)
    moves = -solution.root @ pull
    in_errors: Vector = np.abs(moves) / Covariance.classical(estimate).standard_errors(
        solution.root
    )
    in_errors[: int(estimate.design.formula.intercept and estimate.rank > 1)] = -1
    most = int(in_errors.argmax())
    column, before = solution.kept[most], solution.coefficients[most]
    is_slope = any(
        column in term.columns and term.width == len(term.term) == len(term.numerics)
        for term in estimate.design.terms
    )
    what = (
        f"the {'slope' if is_slope else 'coefficient'} of {estimate.design.column_names[column]}"
        if column
        else "the intercept"
    )
    text = (
        f"{without}, {what} {_movement(before, before + moves[most])} ({in_errors[most]:.1f} "
        "standard errors)"
    )
    if with_sigma:
        rss = max(float(estimate.rss - errors @ errors - (q @ errors) @ pull), 0)
        text += (
            ", and the residual standard error "
            f"{_movement(estimate.sigma, (rss / (estimate.df_residual - len(rows))) ** 0.5)}"
        )
    return text + "."


def _movement(before: float, after: float) -> str:
    if in_prose(before) == in_prose(after):
        return f"stays at {in_prose(before)}"
    return f"{'rises' if after > before else 'falls'} from {in_prose(before)} to {in_prose(after)}"


def _how_to_omit(cases: Cases, rows: Indices) -> str:
    if cases.estimate.design.recipe.subset or len(rows) > 10:
        return ""
    numbers = ", ".join(map(str, np.sort(cases.positions[rows]) + 1))
    return f': subset="-c({numbers})"'


def _ranked(chosen: Mask, sizes: Vector) -> Indices:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(-sizes[rows], kind="stable")]


def _labels(cases: Cases, rows: Indices) -> list[str]:
    return [str(label) for label in cases.labels[rows]]


def _named(cases: Cases, rows: Indices, capital: bool = False) -> str:
    labels = [
        f"'{label}'" if isinstance(label, str) and not label.isdecimal() else label
        for label in cases.labels[rows]
    ]
    return f"{'Row' if capital else 'row'}{'s' * (len(rows) > 1)} {listing(labels, most=_NAMED)}"
