"""Tables of adjusted means, and of their differences."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.effects.averaging import MOST_ROWS, Averaging
from leastwise.effects.dimensions import Dimension, label
from leastwise.effects.multiplicity import ADJUSTMENTS, adjusted_for_family, family_caveats
from leastwise.effects.settings import written
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.group_sums import distinct
from leastwise.fitting.links import IDENTITY, LOG, Link
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Call, Name
from leastwise.inference.coefficients import estimates_table, ratio_name, tidy_columns
from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_choice, require_probability

# These are the headings that R's emmeans prints.
HEADINGS = {
    "std_error": "SE",
    "conf_low": "lower.CL",
    "conf_high": "upper.CL",
    "statistic": "t.ratio",
    "p_value": "p.value",
}


_TRANSFORMATIONS = ("log", "log2", "log10", "log1p", "sqrt", "exp")


def link_for(fit: Fit, scale: str) -> Link:
    """The link to undo, for results on the `scale` that the user's `type=` names."""
    require_choice("type", scale, ["link", "response"])
    link = fit.link_to_data
    response = fit.design.formula.response
    is_transformed = isinstance(response, Call) and response.function in _TRANSFORMATIONS
    if scale == "response" and link.is_identity and is_transformed:
        raise LeastwiseError(
            f'type="response" can undo a link or a natural log, but not {response}. Use predict() '
            "with back_transform=."
        )
    return link if scale == "response" else IDENTITY


def means_table(
    covariance: Covariance, averaging: Averaging, level: float, link: Link = IDENTITY
) -> Table:
    """The adjusted mean of each cell with its confidence interval, as `emmeans` gives it.

    Means are averaged, and intervals are made, on the scale of η. Then the `link` is undone.
    """
    averaging.require_not_absorbed([*averaging.by, *averaging.chosen])
    means = covariance.estimates(averaging.grid.predictions())
    df = np.full(averaging.grid.size, means.df)
    columns = {"estimate": means.values, "std_error": means.std_errors, "df": df}
    notes = notes_on(averaging, means.values, link) + means.caveats
    if covariance.fit.effects.hold_intercept:
        weighted = ", with the fit's working weights" if covariance.fit.family else ""
        notes.append(f"The absorbed effects are at their mean over the rows{weighted}.")
    cells, groups = cell_names(averaging), group_names(averaging)
    return estimates_table(
        [cell + group for cell, group in zip(cells, groups, strict=True)],
        back_transformed(columns | means.limits(level), link),
        [*notes, f"Confidence level used: {level:.12g}", *covariance.notes],
        keys=keys_of(averaging, averaging.names + averaging.by),
        headings=HEADINGS | {"estimate": "emmean" if link.is_identity else "response"},
    )


@np.errstate(all="ignore")
def back_transformed(columns: dict[str, Vector], link: Link) -> dict[str, Vector]:
    """The columns with the link undone. Standard errors follow by the delta method."""
    if link.is_identity:
        return columns
    low, high = link.interval(columns["estimate"], columns["conf_low"], columns["conf_high"])
    return columns | {
        "estimate": link.mean(columns["estimate"]),
        "std_error": columns["std_error"] * np.abs(link.slope(columns["estimate"])),
        "conf_low": low,
        "conf_high": high,
    }


def _differences_of_means(means: Combinations, link: Link, a: Indices, b: Indices) -> Combinations:
    """The differences between the cells `a` and `b` in the response's units, linearized."""
    values, gradients = (
        link.mean(means.values),
        link.slope(means.values)[:, None] * means.coordinates,
    )
    return Combinations(values[a] - values[b], gradients[a] - gradients[b])


def pairwise_table(
    covariance: Covariance, averaging: Averaging, adjust: str, level: float, link: Link
) -> Table:
    """The differences between pairs of means, with p-values and intervals adjusted by `adjust`.

    Each group of `by` is a family of comparisons, and is adjusted on its own. Undoing a `link`
    gives ratios if it is a log or a logit, and otherwise differences in the response's units.
    """
    require_probability("level", level)
    require_choice("adjust", adjust, list(ADJUSTMENTS))
    families = families_of(averaging)
    pairs = [_pairs(cells, adjust) for cells in families]
    # Each mean is its row of `multipliers` times the coefficients, plus its offset. So the
    # difference of two means is the combination whose multipliers are the difference of two rows.
    multipliers = averaging.grid.multipliers()
    offsets = averaging.grid.offsets()
    parts = []
    caveats: list[str] = []
    sizes = set()  # the numbers of means in the families
    for a, b in pairs:
        if link.is_identity or link.ratio_name:
            found = averaging.grid.model.difference(multipliers[a] - multipliers[b])
            found = found.plus(offsets[a] - offsets[b])
        else:
            found = _differences_of_means(averaging.grid.predictions(), link, a, b)
        # A mean from which no difference can be estimated is not in the family.
        is_estimable = ~np.isnan(found.values)
        size = len(np.union1d(a[is_estimable], b[is_estimable]))
        sizes.add(size)
        family = covariance.estimates(found)
        unadjusted = tidy_columns(family, level)
        get_covariance = partial(covariance.between, found.coordinates)
        parts.append(unadjusted | adjusted_for_family(adjust, family, size, level, get_covariance))
        caveats += family_caveats(adjust, family)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    first, second = np.hstack(pairs)
    names, groups = cell_names(averaging), group_names(averaging)
    sign = "/" if link.ratio_name else "-"
    contrasts = [f"{names[a]} {sign} {names[b]}" for a, b in zip(first, second, strict=True)]
    method = f"{ADJUSTMENTS[adjust]} for a family of {listing(sorted(sizes), last='or')} estimates"
    notes = [*notes_on(averaging, columns["estimate"], link), *dict.fromkeys(caveats)]
    if link.ratio_name:
        columns = back_transformed(columns, LOG)
        notes.append(f"Each estimate is {ratio_name(covariance.fit)}, and each test is against 1.")
    by = {name: [keys[a] for a in first] for name, keys in keys_of(averaging, averaging.by).items()}
    has_z_tests = np.isinf(family.df).all()
    return estimates_table(
        [contrast + groups[a] for contrast, a in zip(contrasts, first, strict=True)],
        columns,
        [*notes, f"P values and {percent(level)} intervals: {method}.", *covariance.notes],
        keys={"contrast": contrasts} | by,
        headings=HEADINGS | {"statistic": "z.ratio" if has_z_tests else "t.ratio"},
    )


def families_of(averaging: Averaging) -> list[Indices]:
    """The positions of the cells in each group of `by`. A group's cells are consecutive."""
    _, groups = distinct([averaging.cells[d] for d in averaging.by], averaging.grid.size)
    return np.split(np.arange(len(groups)), np.flatnonzero(np.diff(groups)) + 1)


def _pairs(cells: Indices, adjust: str) -> Indices:
    """The pairs of cells to compare, as two rows. Each difference is the first less the second.

    Dunnett's method compares each cell with the first, and the other methods compare all pairs.
    """
    if adjust == "dunnett":
        return np.array([cells[1:], np.full(len(cells) - 1, cells[0])])
    if len(cells) * (len(cells) - 1) // 2 > MOST_ROWS:
        raise LeastwiseError(
            f"The {len(cells):,} levels make more than the limit of {MOST_ROWS:,} pairs."
        )
    return cells[np.array(np.triu_indices(len(cells), 1))]


def keys_of(averaging: Averaging, dimensions: Sequence[Dimension]) -> dict[str, list[Any]]:
    return {_key_name(averaging, d): averaging.keys(d) for d in dimensions}


def _key_name(averaging: Averaging, dimension: Dimension) -> str:
    """The name of a dimension's key column: `cyl` for `factor(cyl)`, which reads one column."""
    if isinstance(dimension, str):
        return dimension
    columns = averaging.design.recipe.columns_of([dimension.expression])
    return columns[0] if len(columns) == 1 else label(dimension)


def cell_names(averaging: Averaging) -> list[str]:
    """For each cell, the values of the dimensions that are compared, such as `A, low`."""
    by_dimension = map(averaging.keys, averaging.names)
    return [", ".join(map(written, keys)) for keys in zip(*by_dimension, strict=True)]


def group_names(averaging: Averaging) -> list[str]:
    """For each cell, the end of its label that names its group, such as ` | wool = A`."""
    if not averaging.by:
        return [""] * averaging.grid.size
    by_dimension = [[f"{label(d)} = {written(x)}" for x in averaging.keys(d)] for d in averaging.by]
    return [f" | {', '.join(settings)}" for settings in zip(*by_dimension, strict=True)]


def notes_on(averaging: Averaging, estimates: Vector, undone: Link) -> list[str]:
    """The notes that say what was averaged or held, and how to read the `estimates`."""
    notes = []
    if averaged := listing(map(label, averaging.averaged)):
        how = ", in proportion to their rows" if averaging.is_proportional else ""
        notes.append(f"Results are averaged over the levels of: {averaged}{how}.")
    if nested := listing(f"{label(inner)} in {label(outer)}" for outer, inner in averaging.nests):
        notes.append(f"Nested: {nested}.")

    held = {d: f"{label(d)} = {written(x)}" for d, x in averaging.held.items()}
    if at_mean := listing(text for d, text in held.items() if d not in averaging.chosen):
        notes.append(f"Held at the mean: {at_mean}.")
    if at_choice := listing(text for d, text in held.items() if d in averaging.chosen):
        notes.append(f"Held at: {at_choice}.")
    # A nested factor is written as an interaction, which the note on nesting has explained.
    if not nested and (interactions := listing(_hidden_interactions(averaging))):
        notes.append(f"Because of {interactions}, the differences depend on the other variables.")

    response = averaging.design.formula.response
    link = averaging.data.fit.link
    if link != undone and link.is_identity:
        notes.append("The log is undone, so these are geometric means, which estimate medians.")
    elif link != undone:
        notes.append(
            f'Results are on the {link.name} scale. For the response\'s, give type="response".'
        )
    elif link.is_identity and not isinstance(response, Name):
        notes.append(f"Results are on the scale of {response}.")
    if np.isnan(estimates).any() and averaging.data.fit.infinite_columns:
        notes.append(
            "NA: this has no finite estimate, because it involves a level with separation or a "
            "cell that is empty. Use at= to leave that level out."
        )
    elif np.isnan(estimates).any():
        notes.append(
            "NA: the data cannot estimate this, as when a cell is empty or other effects explain a "
            "variable."
        )
    return notes


def _hidden_interactions(averaging: Averaging) -> list[Term]:
    """The interactions of the first factor with a variable that is neither shown nor fixed.

    Differences between that factor's levels are then averages of differences that vary.
    """
    fixed = set(map(label, averaging.cells))
    fixed |= {label(d) for d, values in averaging.chosen.items() if len(values) == 1}
    first = label(averaging.names[0])
    terms = averaging.design.formula.terms
    return [term for term in terms if first in term.members and not fixed >= term.members]
