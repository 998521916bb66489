"""The finding that rows come in groups, with a mixed model and clustered errors as its remedies."""

from dataclasses import dataclass, replace

from leastwise.advice.curvature import straightened
from leastwise.advice.examination import attempted
from leastwise.advice.findings import Finding, Offer, as_code
from leastwise.advice.groupings import Grouping, clearest_grouping
from leastwise.advice.other_columns import WiderRows
from leastwise.advice.other_fits import as_call
from leastwise.advice.pattern_findings import NOTABLE_RATIO, most_changed
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.data.sources.memory import ChunkSource
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.abilities import Has
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.syntax import Name
from leastwise.support.display.number_formats import in_prose, p_in_prose

_LEAST_CORRELATION = 0.05  # a smaller one is a problem only if it widens a standard error
_FEW_GROUPS = 10  # fewer are better fitted as a factor, and are too few to cluster by


@dataclass(frozen=True)
class GroupedRows:
    """The finding about a grouping. `mixed` is any fit with a random intercept that it offers."""

    finding: Finding
    mixed: FittedChunk | None = None


def grouped_rows(rows: WiderRows, kind: CovarianceKind | None) -> GroupedRows | None:
    """The finding about the model's own residuals, or a remark if `kind` allows for the groups."""
    fitted = rows.fitted
    if rows.formula.absorbed or not (
        grouping := clearest_grouping(rows, fitted.weighted_residuals)
    ):
        return None
    can_add_terms = fitted.fit.has(Has.SUMS_OF_SQUARES)
    if can_add_terms:
        # Groups that differ in a predictor also share the error of a missing curve.
        curves, projection = straightened(fitted)
        if curves and not (grouping := clearest_grouping(rows, projection.residuals)):
            return None
    name = Name(grouping.name)
    errors = _std_errors(rows.sample.data, grouping, kind)
    if not _matters(grouping, errors):
        return None
    if kind and kind.allows_correlation and not _is_wider(errors):
        message = f"{_evidence(grouping)} The model's standard errors allow for this."
        return GroupedRows(Finding("grouped_rows", message, "", terms=[name.name], is_remark=True))
    offers, mixed = [], None
    if can_add_terms:
        mixed = rows.trial(rows.formula.updated(f"~ . + (1 | {name})"), ESTIMATORS["lmer"])
    if mixed:
        offers.append(as_call(mixed.fit, _mixed_gain(mixed.fit, name, errors, rows)))
    if errors:
        gain = f"the standard error of {errors[0]} is {in_prose(errors[2])}"
        offers.append(Offer("", gain, function="update", arguments=(_clustered(grouping),)))
    advice = _if_few(grouping) or "Clustering keeps the estimates as they are."
    message = f"{_evidence(grouping)} {_effect(errors)}"
    return GroupedRows(Finding("grouped_rows", message, advice, offers, terms=[name.name]), mixed)


def grouped_rows_of_offer(rows: WiderRows, better: FittedChunk, offer: Offer) -> list[Finding]:
    """Any finding about groups in the residuals of `better`, which is the fit of a `glm` offer."""
    if rows.formula.absorbed:
        return []
    residuals = rows.padded(better, better.deviance_residuals)
    if not (grouping := clearest_grouping(rows, residuals)):
        return []
    data = FittedData(better.fit, ChunkSource(rows.with_columns(better, grouping.name)))
    errors = _std_errors(data, grouping, None)
    if not (errors and _matters(grouping, errors)):
        return []
    name, own, wider = errors
    gain = f"the standard error of {name} goes from {in_prose(own)} to {in_prose(wider)}"
    clustered = replace(offer, gain=gain, arguments=(*offer.arguments, _clustered(grouping)))
    message = f"{_evidence(grouping)} Neither model allows for that."
    advice = _if_few(grouping) or "leastwise has no mixed model for such a response."
    return [Finding("grouped_rows", message, advice, [clustered], terms=[grouping.name])]


def _std_errors(
    data: FittedData[Fit], grouping: Grouping, kind: CovarianceKind | None
) -> tuple[str, float, float] | None:
    """The coefficient whose standard error clustering raises most, with that before and after."""
    by = Cluster(str(Name(grouping.name)))
    return attempted(lambda: most_changed(data, by, kind, only_larger=True))


def _is_wider(errors: tuple[str, float, float] | None) -> bool:
    return errors is not None and errors[2] > NOTABLE_RATIO * errors[1]


def _matters(grouping: Grouping, errors: tuple[str, float, float] | None) -> bool:
    return grouping.correlation >= _LEAST_CORRELATION or _is_wider(errors)


def _clustered(grouping: Grouping) -> str:
    return f"vcov=lw.Cluster({as_code(str(Name(grouping.name)))})"


def _evidence(grouping: Grouping) -> str:
    return (
        f"Residuals with the same {grouping.name} have a correlation of {grouping.correlation:.2f} "
        f"({grouping.ids.count:,} groups, {p_in_prose(grouping.p_value)})."
    )


def _if_few(grouping: Grouping) -> str:
    """The advice for a grouping with few levels, which is empty for any other."""
    if grouping.ids.count >= _FEW_GROUPS:
        return ""
    return f"With so few groups, you could add factor({Name(grouping.name)}) as a term instead."


def _effect(errors: tuple[str, float, float] | None) -> str:
    if errors is None:
        return "The standard errors take them to be independent."
    name, own, clustered = errors
    if _is_wider(errors):
        return (
            f"Standard errors are too small: that of {name} is {in_prose(own)}, and clustered it "
            f"is {in_prose(clustered)}."
        )
    return (
        "The standard errors ignore that, though clustering shows little harm to those of slopes."
    )


def _mixed_gain(
    mixed: Fit, name: Name, errors: tuple[str, float, float] | None, rows: WiderRows
) -> str:
    """What the mixed model says of the coefficient in `errors`, or else of the groups' spread."""
    names = [mixed.design.column_names[column] for column in mixed.kept]
    # A standard error from a sample of the rows cannot be set beside those from all of them.
    if errors is None or errors[0] not in names or not rows.sample.is_whole:
        spread = mixed.effects.random_levels[0].covariance[0, 0] ** 0.5
        return f"the effects of {name} have a standard deviation of {in_prose(spread)}"
    place = names.index(errors[0])
    std_error = mixed.default_covariance().std_errors(mixed.estimated.coordinates)[place]
    return (
        f"{errors[0]} is {in_prose(mixed.estimated.values[place])}, with a standard error of "
        f"{in_prose(std_error)}"
    )
