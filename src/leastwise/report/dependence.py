"""What a report says about rows that are not independent: random effects and repeated measures."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.design.evaluate import evaluate_frozen
from leastwise.effects.overlap import has_rows_like
from leastwise.fitting.fit import Fit
from leastwise.fitting.group_effects import RandomLevels
from leastwise.fitting.sample import Sample
from leastwise.plots.export import as_data_uri
from leastwise.plots.outcomes import has_repeated_measures
from leastwise.plots.random_effects import plot_caterpillars, random_effects_of
from leastwise.support.display.number_formats import in_prose
from leastwise.support.distributions import normal_quantile
from leastwise.support.errors import listing

MOST_EFFECTS = 6  # at most this many random effects are plotted
_REACH = float(normal_quantile(0.975))  # 95% of a normal lies within this many standard deviations


def random_pieces(fit: Fit) -> Iterator[str]:
    """Yield the piece of the equation for each random effect, such as `+ b₂[Subject] × Days`."""
    for symbol, name in _symbols(fit):
        yield f"+ {symbol}" if name == INTERCEPT else f"+ {symbol} × {name}"


def dependence_notes(fit: Fit) -> list[str]:
    """The sentences under the equation that say how the rows depend on one another."""
    if fit.effects.random_levels:
        method = "REML" if fit.is_reml else "maximum likelihood"
        text = (
            "Each b is a random effect, with its own value for every level of the grouping in "
            f"brackets. The values are taken to be normal about 0, and the fit is by {method}."
        )
        return [text, *fit.notes]
    if not has_repeated_measures(fit):
        return []
    errors = f"The errors of rows with the same {fit.design.recipe.unit}"
    if "rho" in fit.figures:
        text = (
            f"{errors} have the correlation {in_prose(fit.figures['rho'])} when they are one step "
            "apart in time, and its square at two steps."
        )
    else:
        text = (
            f"{errors} have their own spread at each time, and their own correlation for each pair "
            "of times. The summary at the end gives them."
        )
    return [f"{text} The estimates and their intervals allow for that.", *fit.notes]


def random_effect_paragraphs(sample: Sample) -> list[str]:
    """A paragraph on the spread of each grouping's effects, and one on the shares of variance."""
    fit = sample.fit
    groupings = fit.effects.random_levels
    if not groupings:
        return []
    paragraphs = [" ".join(_spread_sentences(sample, each)) for each in groupings]
    return [*paragraphs, " ".join(_share_sentences(fit))]


def caterpillar_plots(fit: Fit) -> list[tuple[str, str]]:
    """A picture, as a data URI, and a caption for each of the first effects that vary."""
    plots = []
    for effect in [x for x in random_effects_of(fit) if x.variance][:MOST_EFFECTS]:
        what = "intercept" if effect.name == INTERCEPT else f"coefficient of {effect.name}"
        text = (
            f"What each level of {effect.group} adds to the {what}, with 95% intervals. "
            "The fewer rows a level has, the more it is drawn towards 0."
        )
        plots.append((as_data_uri(partial(plot_caterpillars, [effect], 0.95, style={})), text))
    return plots


def _symbols(fit: Fit) -> Iterator[tuple[str, str]]:
    """Yield each random effect's symbol in the equation, and its name."""
    effects = [(x, k) for x in fit.effects.random_levels for k in range(len(x.names))]
    for number, (each, k) in enumerate(effects, 1):
        subscript = str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
        symbol = f"b{subscript if len(effects) > 1 else ''}[{each.label}]"
        yield symbol, each.names[k]


def _spread_sentences(sample: Sample, each: RandomLevels) -> Iterator[str]:
    """Yield the sentences on how far the levels of one grouping differ."""
    spreads = np.sqrt(each.covariance.diagonal())
    slopes = [name for name in each.names if name != INTERCEPT]
    # The levels of a nested grouping vary about their outer level, and not about the population.
    is_alone = len(sample.fit.effects.random_levels) == 1
    centre = "the population's" if is_alone else "what the other effects give"
    yield f"{each.label} has {each.levels.count:,} levels."
    is_at_zero = _has_rows_at_zero(sample, slopes)
    for name, spread in zip(each.names, spreads, strict=True):
        if name == INTERCEPT and not is_at_zero:
            yield f"Their intercepts hold at a {listing(slopes)} of 0, which is outside the data."
            continue
        if name != INTERCEPT:
            subject = f"Their coefficients of {name}"
        elif slopes:
            verb = "is" if len(slopes) == 1 else "are"
            subject = f"Their intercepts, where {listing(slopes)} {verb} 0,"
        else:
            subject = "Their intercepts"
        if spread:
            yield (
                f"{subject} have a standard deviation of {in_prose(spread)}, so about 95% lie "
                f"within {in_prose(_REACH * spread)} of {centre}."
            )
        else:
            yield f"{subject} differ no more than chance would make them."
    if len(spreads) == 2 and each.covariance[0, 1] and (is_at_zero or len(slopes) == 2):
        yield f"The correlation of the two is {each.covariance[0, 1] / spreads.prod():z.2f}."


def _has_rows_at_zero(sample: Sample, names: list[str]) -> bool:
    """Whether some rows are like one in which the named random slopes' variables are all 0."""
    recipe = sample.fit.design.recipe
    slopes = [x for x in recipe.formula.random_slopes if x.text in names]
    columns = [evaluate_frozen(x, sample.chunk, recipe.learned).numbers() for x in slopes]
    are_levels = [False] * len(columns)
    return bool(has_rows_like(columns, are_levels, np.zeros((len(columns), 1)))[0])


def _share_sentences(fit: Fit) -> Iterator[str]:
    """Yield the sentences on σ, the intraclass correlation, and the two kinds of R²."""
    figures, groupings = fit.figures, fit.effects.random_levels
    row = "A row of weight 1" if fit.is_weighted else "A row"
    yield (
        f"{row} varies about the mean of its own groups with a standard deviation of "
        f"{in_prose(fit.scale)}."
    )
    where = " in such a row" if fit.is_weighted else ""
    yield (
        f"Of the variance that the fixed effects leave{where}, "
        f"{_percentage(figures['icc'])} is due to the random effects. "
        "That is the intraclass correlation."
    )
    if any(x.names != [INTERCEPT] for x in groupings):
        yield "With random slopes it differs from row to row, and this is its overall value."
    elif not fit.is_weighted:
        shared = listing(x.label for x in groupings)
        yield f"It is also the correlation between the errors of two rows with the same {shared}."
    yield (
        f"The marginal R² is the share of the variance of {fit.design.formula.response} that the "
        "fixed effects explain, and the conditional R² adds the random effects."
    )


def _percentage(share: float) -> str:
    return f"{100 * share:.1f}%"
