"""The pictures of the fit against its predictors, with captions that say each thing once."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from leastwise.design.coding import CodedTerm
from leastwise.effects.events import event_terms
from leastwise.effects.predictors import Predictor, predictors_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.sample import Sample
from leastwise.plots.estimates import plot_coefficients
from leastwise.plots.export import as_data_uri
from leastwise.plots.fitted_line import plot_slice
from leastwise.plots.looks import MOST_GROUPS
from leastwise.plots.outcomes import is_generalized
from leastwise.plots.partial import instrument_caution, plot_partial
from leastwise.plots.slices import Slice
from leastwise.report.ties import Ties

_MOST_PICTURES = 6


class _Picture(NamedTuple):
    image: str  # a data URI
    own: list[str]  # the sentences that are about this picture alone
    general: list[str]  # the sentences that explain every picture of its kind


def fit_pictures(
    sample: Sample, covariance: Covariance, ties: Ties, has_intervals: bool
) -> list[tuple[str, str]]:
    """A picture, as a data URI, and a caption for the fit against each of the first predictors.

    Without `has_intervals`, as when the instruments are weak, no picture has bands.
    """
    said = set(covariance.notes)  # the page gives these beside the intervals
    found = []
    for picture in _pictures(sample, covariance, ties, has_intervals):
        general = [sentence for sentence in picture.general if sentence not in said]
        said.update(general)
        found.append((picture.image, " ".join([*picture.own, *general])))
        if len(found) == _MOST_PICTURES:
            break
    return found


def _pictures(
    sample: Sample, covariance: Covariance, ties: Ties, has_intervals: bool
) -> Iterator[_Picture]:
    """Yield a picture for each predictor, from any event study and the endogenous ones on.

    Two predictors that interact share one picture, with a line for each of some values of one.
    """
    design = sample.fit.design
    studies = []
    if has_intervals and sample.fit.has(Has.TESTS):
        # A factor of periods with no treatment is an ordinary predictor.
        studies = [x for x in event_terms(design) if x.has_cohorts or len(x.parts) > 1]
    yield from (_event_study(covariance, term) for term in studies)
    every = (p.with_two_values_as_levels() for p in predictors_of(sample))
    # A column such as agesq cannot be held fixed while age moves along the axis.
    omitted = {*design.absorbed_columns, *design.recipe.columns_of(ties.computed)}
    omitted.update(design.recipe.columns_of(v for x in studies for v in x.term.variables))
    predictors = [p for p in every if p.name not in omitted]
    endogenous = design.recipe.columns_of(v for t in design.formula.endogenous for v in t.variables)
    predictors.sort(key=lambda p: p.name not in endogenous)
    columns = [set(design.recipe.columns_of(term.variables)) for term in design.formula.terms]
    # The columns of one matrix, such as several lags, share a term but do not interact.
    joint = [
        used
        for term, used in zip(design.formula.terms, columns, strict=True)
        if len(term) > 1 or not design.is_matrix(term.variables[0])
    ]
    drawn = set()
    for x in predictors:
        own_terms = [t for t, used in zip(design.terms, columns, strict=True) if x.name in used]
        if sample.fit.effects.hold_intercept and _is_one_slope(own_terms, sample.fit):
            yield _within_effects(sample, own_terms[0])
            continue
        partners = [
            p
            for p in predictors
            if p is not x
            and len(p.levels) <= MOST_GROUPS
            and any({x.name, p.name} <= used for used in joint)
        ]
        by = partners[0] if partners else None
        if by and x.levels and not by.levels:  # the number goes along the axis
            x, by = (by, x) if len(x.levels) <= MOST_GROUPS else (x, None)
        lines = by.name if by else None
        view = Slice(sample, covariance, x.name, lines, None, two_values_as_levels=True)
        if (shown := frozenset(p.name for p in (view.x, view.by) if p)) in drawn:
            continue
        drawn.add(shown)
        is_alone = all(used == {x.name} for used in columns if x.name in used)
        if view.is_among_rows:
            yield _slice(view, has_intervals)
        elif is_alone and not (view.shows_rates or sample.fit.infinite_columns):
            yield _differences(sample, x)
        else:
            picture = _slice(view, has_intervals)
            picture.own.append(
                "No row is like some of these settings, so trust only its differences."
            )
            yield picture


def _slice(view: Slice, has_intervals: bool) -> _Picture:
    """The data and the fit against one predictor, with the others held at typical values."""
    fit = view.sample.fit
    bands = ", with 95% bands" if view.has_bands and has_intervals else ""
    own = [f"The data and the fit against {view.x.name}{bands}."]
    general = []
    if view.groupings:
        general.append(
            "The fit and its band are those of the population, and not of any one group."
        )
    if view.shows_rates:
        general.append("Each point is the observed rate among like rows, with its 95% interval.")
    if view.points.is_adjusted and is_generalized(fit):
        general.append("An adjusted point stands to the line as it does to its own fitted value.")
    elif view.points.is_adjusted and view.groupings:
        general.append("An adjusted point keeps its random effects and its residual.")
    elif view.points.is_adjusted:
        general.append("An adjusted point is its line's value plus its residual.")
    for note in view.notes(with_prediction_band=False):
        is_general = note in view.covariance.notes or note in view.general_notes()
        (general if is_general else own).append(note)
    return _Picture(
        as_data_uri(partial(plot_slice, view, "auto" if bands else None, 0.95, style={})),
        own,
        general,
    )


def _event_study(covariance: Covariance, term: CodedTerm) -> _Picture:
    """The effect of a `sunab` or `i` term in each period."""
    labels = {name: name for name in term.names()}
    is_ratio = bool(covariance.fit.link.ratio_name)
    draw = partial(
        plot_coefficients, [("", covariance)], labels, None, is_ratio, False, 0.95, style={}
    )
    own = "The effect in each period, with 95% intervals."
    if term.has_cohorts:
        own = "The cohorts' average effect at each time since treatment, with 95% intervals."
    general = "The open circle is the baseline, and any crossed point has no standard error."
    return _Picture(as_data_uri(draw), [own], [general])


def _differences(sample: Sample, x: Predictor) -> _Picture:
    """The partial residuals of a predictor, which show differences and so need no typical row."""
    draw = partial(plot_partial, sample, x.name, "partial_residual", style={})
    general = [
        "The dashed fit shows differences from the average, since no rows have typical values of "
        "the other predictors all along the axis. A solid curve is a smooth of the points.",
        *instrument_caution(sample.fit),
    ]
    own = f"The part of the fit that comes from {x.name}, with the residuals added."
    return _Picture(as_data_uri(draw), [own], general)


def _is_one_slope(terms: Sequence[CodedTerm], fit: Fit) -> bool:
    """Whether the terms have a single column between them, and its estimate is finite."""
    if sum(x.width for x in terms) != 1:
        return False
    return terms[0].start in fit.kept and terms[0].start not in fit.infinite_columns


def _within_effects(sample: Sample, term: CodedTerm) -> _Picture:
    """The added-variable plot of a term in a model with absorbed effects.

    A plot against the raw values would make any slope look certain, because the effects absorb most
    of their spread and the fit never uses it.
    """
    label = term.term.label
    draw = partial(plot_partial, sample, label, "added_variable", style={})
    response = "working response" if is_generalized(sample.fit) else "response"
    if term.term in sample.fit.design.formula.endogenous:
        label = f"the part of {label} that the instruments predict"
    own = (
        f"The {response} against {label}, after the effects and the other predictors are taken "
        "out of both."
    )
    general = "The coefficient rests on this variation alone, and is the slope of the line."
    return _Picture(as_data_uri(draw), [own], [general])
