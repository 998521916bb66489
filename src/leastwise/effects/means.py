"""Tables of adjusted means, and of their differences."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.effects.averaging import MOST_ROWS, Averaging
from leastwise.effects.dimensions import Dimension, label
from leastwise.effects.multiplicity import ADJUSTMENTS, adjusted
from leastwise.effects.settings import written
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.group_sums import distinct
from leastwise.formula.syntax import Name
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_choice, require_probability

_HEADINGS = {
    "std_error": "SE",
    "conf_low": "lower.CL",
    "conf_high": "upper.CL",
    "statistic": "t.ratio",
    "p_value": "p.value",
}


def means_table(covariance: Covariance, averaging: Averaging, level: float) -> Table:
    averaging.require_not_absorbed([*averaging.by, *averaging.chosen])
    means = covariance.estimates(averaging.grid.predictions())
    df = np.full(averaging.grid.size, means.df)
    columns = {"estimate": means.values, "std_error": means.std_errors, "df": df}
    notes = _notes(averaging, means.values) + means.caveats
    if covariance.fit.effects.hold_intercept:
        notes.append("The absorbed effects are at their mean over the rows.")
    return estimates_table(
        list(map(str.__add__, _cell_names(averaging), _group_names(averaging))),
        columns | means.limits(level),
        [*notes, f"Confidence level used: {level:.12g}", *covariance.notes],
        keys=_keys(averaging, averaging.names + averaging.by),
        headings=_HEADINGS | {"estimate": "emmean"},
    )


def pairwise_table(
    covariance: Covariance, averaging: Averaging, adjust: str, level: float
) -> Table:
    require_probability("level", level)
    require_choice("adjust", adjust, list(ADJUSTMENTS))
    families = _families(averaging)
    pairs = [_pairs(cells, adjust) for cells in families]
    multipliers, offsets = averaging.grid.multipliers(), averaging.grid.offsets()
    parts, caveats, sizes = [], list[str](), set()
    for a, b in pairs:
        found = averaging.grid.model.difference(multipliers[a] - multipliers[b])
        found = found.plus(offsets[a] - offsets[b])
        # A mean from which no difference can be estimated is not in the family.
        size = len(np.union1d(*(cells[~np.isnan(found.values)] for cells in (a, b))))
        sizes.add(size)
        family, between = (
            covariance.estimates(found),
            partial(covariance.between, found.coordinates),
        )
        parts.append(tidy_columns(family, level) | adjusted(adjust, family, size, level, between))
        if family.draws is not None and adjust in ("tukey", "scheffe", "dunnett") and len(a) > 1:
            caveats.append("This method uses the bootstrap's standard errors, not its percentiles.")
        caveats += family.caveats
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    first, second = np.hstack(pairs)
    names, groups = _cell_names(averaging), _group_names(averaging)
    contrasts = [f"{names[a]} - {names[b]}" for a, b in zip(first, second, strict=True)]
    method = f"{ADJUSTMENTS[adjust]} for a family of {listing(sorted(sizes), last='or')} estimates"
    notes = [*_notes(averaging, columns["estimate"]), *dict.fromkeys(caveats)]
    by = {name: [keys[a] for a in first] for name, keys in _keys(averaging, averaging.by).items()}
    return estimates_table(
        [contrast + groups[a] for contrast, a in zip(contrasts, first, strict=True)],
        columns,
        [*notes, f"P values and {percent(level)} intervals: {method}.", *covariance.notes],
        keys={"contrast": contrasts} | by,
        headings=_HEADINGS,
    )


def _families(averaging: Averaging) -> list[Indices]:
    """The cells of each group of `by`, which lie together."""
    _, groups = distinct([averaging.cells[d] for d in averaging.by], averaging.grid.size)
    return np.split(np.arange(len(groups)), np.flatnonzero(np.diff(groups)) + 1)


def _pairs(cells: Indices, adjust: str) -> Indices:
    if adjust == "dunnett":
        return np.array([cells[1:], np.full(len(cells) - 1, cells[0])])
    if len(cells) * (len(cells) - 1) // 2 > MOST_ROWS:
        raise LeastwiseError(
            f"The {len(cells):,} levels make more than the limit of {MOST_ROWS:,} pairs."
        )
    return cells[np.array(np.triu_indices(len(cells), 1))]


def _keys(averaging: Averaging, dimensions: Sequence[Dimension]) -> dict[str, list[Any]]:
    return {key_name(averaging, d): averaging.keys(d) for d in dimensions}


def key_name(averaging: Averaging, dimension: Dimension) -> str:
    """A factor goes by the one column that it is made from."""
    if isinstance(dimension, str):
        return dimension
    columns = averaging.design.recipe.columns_of([dimension.expression])
    return columns[0] if len(columns) == 1 else label(dimension)


def _cell_names(averaging: Averaging) -> list[str]:
    return [
        ", ".join(map(written, x)) for x in zip(*map(averaging.keys, averaging.names), strict=True)
    ]


def _group_names(averaging: Averaging) -> list[str]:
    each = [[f"{label(d)} = {written(x)}" for x in averaging.keys(d)] for d in averaging.by]
    return [f" | {', '.join(x)}" for x in zip(*each, strict=True)] or [""] * averaging.grid.size


def _notes(averaging: Averaging, estimates: Vector) -> list[str]:
    formula, chosen = averaging.design.formula, averaging.chosen
    how = ", in proportion to their rows" * averaging.is_proportional
    averaged = listing(map(label, averaging.averaged))
    held = [(d in chosen, f"{label(d)} = {written(x)}") for d, x in averaging.held.items()]
    at_mean, at_choice = (listing(x for own, x in held if own == side) for side in (False, True))
    nested = listing(f"{label(inner)} in {label(outer)}" for outer, inner in averaging.nests)
    shown = set(map(label, averaging.cells))
    fixed = shown | {label(d) for d, values in chosen.items() if len(values) == 1}
    own = (term for term in formula.terms if label(averaging.names[0]) in term.members)
    crossed = "" if nested else listing(term for term in own if not fixed >= term.members)
    link = averaging.data.fit.link
    is_transformed = link.is_identity and not isinstance(formula.response, Name)
    has_gaps = np.isnan(estimates).any()
    applies = {
        f"Results are averaged over the levels of: {averaged}{how}.": averaged,
        f"Nested: {nested}.": nested,
        f"Held at the mean: {at_mean}.": at_mean,
        f"Held at: {at_choice}.": at_choice,
        f"Because of {crossed}, the differences depend on the other variables.": crossed,
        f"Results are on the scale of {formula.response}.": is_transformed,
        f"Results are on the {link.name} scale, and not the response's.": not link.is_identity,
        "NA: the data cannot estimate this, as when a cell is empty or other effects explain a "
        "variable.": has_gaps,
    }
    return [note for note, is_true in applies.items() if is_true]
