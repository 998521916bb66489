"""Choosing between rival explanations of the residuals: bad rows, a curve, or the wrong scale.

Each can mimic the others, so a group of outliers is weighed against curves and transformations. If
the group is to blame, the other problems are judged on the remaining rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.advice import other_fits, pattern_findings, row_findings
from leastwise.advice.curvature import straightened
from leastwise.advice.examination import OUTLIER_RISK, Examination, examine, fitted_to
from leastwise.advice.findings import Finding
from leastwise.advice.masking import OutlierGroup, outlying_group, robust_fit_to
from leastwise.advice.remedies import Remedies
from leastwise.advice.suspects import Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.linalg.projection import Projection
from leastwise.support.distributions import t_p_value

# Among errors with long tails, an outlier must be this many times further out than the next row.
_FAR_APART = 2.5
# Outliers count as shifted by one common amount if giving them their own intercept leaves at most
# this multiple of the residual standard error that deleting them leaves.
_COMMON_SHIFT_RATIO = 2.0
# A curve rivals a group of outliers if its residual standard error is within this ratio of theirs.
_AS_GOOD = 1.25


@dataclass
class Diagnosis:
    """The explanation chosen for a least-squares fit's residuals, and the findings that follow.

    Attributes:
        fitted: The model refitted to the randomly drawn rows of the sample.
        kind: The covariance in use, or None for the classical one.
        robust: The MM fit to the same rows, if one could be made.
        group: The group of outliers that is to blame, if there is one.
        examination: The symptoms of the fit, without the rows of any such group.
        remedies: The other formulas that were tried.
    """

    sample: Sample
    fitted: FittedChunk
    kind: CovarianceKind | None

    def __post_init__(self) -> None:
        self.robust = robust_fit_to(self.fitted)
        self.remedies = Remedies(examine(self.fitted))
        self.group = None
        rest = None
        group = outlying_group(self.robust, self.fitted)
        # The random rows hold only some of the outliers. Unless those mask one another, they are
        # better found one at a time in the whole sample, which has all of the most extreme rows.
        if group and (self.sample.is_whole or group.is_masked):
            rest = self._examine_without(group.suspects)
            self.group = group if self._is_to_blame(group, rest) else None
        self.examination = self.remedies.before
        if self.group and rest:
            self.examination = replace(rest, is_of_rest=True)
        elif (
            self.examination.has_outliers
            and not self.examination.pattern_kinds
            and self.remedies.cure
        ):
            # A change of scale cures the outliers, so they are the tip of a pattern that setting
            # them aside has hidden.
            self.examination = examine(self.fitted, sets_aside=False)
            self.remedies = Remedies(self.examination)

    def findings(self) -> list[Finding]:
        """The findings about the residuals, with the likeliest cause first."""
        return self._findings_blaming(self.group) if self.group else self._findings_for_all_rows()

    def _examine_without(self, suspects: Suspects) -> Examination:
        others = np.delete(np.arange(self.fitted.chunk.size), suspects.rows)
        return examine(fitted_to(self.fitted.fit.design, self.fitted.chunk[others]))

    def _is_to_blame(self, group: OutlierGroup, rest: Examination) -> bool:
        """Whether the group's rows are real outliers, and not the result of a wrong formula.

        `rest` is the examination of the other rows.
        """
        if _has_long_tails(rest) and group.gap < _FAR_APART:
            return False
        if rest.curves and self._curve_explains(group, rest):
            return False
        if self.remedies.cure:
            return False
        # The wrong scale scatters rows. It does not put them all off by one amount.
        is_shifted = group.variance_with_shift < (_COMMON_SHIFT_RATIO * group.deletion.sigma) ** 2
        if is_shifted and len(group.suspects) > 1 and not rest.curves:
            return True
        return not self.remedies.explain_group(group, may_add_terms=bool(rest.curves))

    def _findings_blaming(self, group: OutlierGroup) -> list[Finding]:
        """The findings about a group of outliers, followed by any patterns in the other rows."""
        is_straight = not self.examination.curves
        offers = other_fits.robust_for_rows(group.robust, group.suspects) if is_straight else []
        if group.is_masked:
            findings = [row_findings.masked_outliers(group.deletion, offers, self.sample.is_whole)]
        else:
            influential = row_findings.influential_rows(self.fitted)
            influential = influential[np.isin(influential.rows, group.suspects.rows)]
            findings = [row_findings.outlier(group.suspects, influential, offers)]
            if influential:
                findings.append(row_findings.influence(influential, []))
        if len(self.remedies.before.curves) == 1 and self._curve_explains(group, self.examination):
            curve = pattern_findings.nonlinearity(
                self.remedies.before, self.remedies.for_problem("nonlinearity"), group.suspects
            )
            # The other rows show no curve, so the curve comes first only if it fits clearly better.
            is_better = _AS_GOOD**2 * self._with_curves_added.variance < group.variance_with_shift
            findings.insert(0 if is_better else len(findings), curve)
        return [*findings, *self._patterns(Remedies(self.examination))]

    def _findings_for_all_rows(self) -> list[Finding]:
        """The findings when no group is to blame: patterns, outliers, influence and leverage."""
        findings = list(self._patterns(self.remedies))
        outlying = self._outliers()
        influential = row_findings.influential_rows(self.sample)
        if outlying and not self.remedies.explain_outliers():
            cure = self.remedies.cure
            finding = row_findings.outlier(outlying, influential, [cure] if cure else [])
            findings.insert(0 if self._outweigh_curves(outlying) else len(findings), finding)
        if influential and self._makes_the_curve(influential[:1]):
            offers = self.remedies.for_problem("nonlinearity")
            curve = pattern_findings.nonlinearity(self.examination, offers, influential[:1])
            findings = [curve if x.kind == "nonlinearity" else x for x in findings]
            findings.insert(0, replace(row_findings.influence(influential, []), is_remark=False))
        elif influential:
            offers = self.remedies.for_problem("influence")
            findings.append(row_findings.influence(influential, offers))
        # In a panel, leverage mostly says how small a row's level is.
        if not self.sample.fit.effects.levels:
            remote = row_findings.remote_rows(self.sample, influential)
            if remote:
                findings.append(row_findings.high_leverage(remote))
        return findings

    def _makes_the_curve(self, row: Suspects) -> bool:
        """Whether the curve disappears without this row, and no change of scale explains it."""
        found = self.examination
        if not (found.curves and self.sample.is_whole) or found.has_outliers or self.remedies.cure:
            return False
        return not self._examine_without(row).curves

    def _patterns(self, remedies: Remedies) -> Iterator[Finding]:
        """Yield the findings about curves, uneven spread and non-normality, with their remedies."""
        found = remedies.before
        data = self.sample.data
        problems = found.sizes()
        if "nonlinearity" in problems:
            yield pattern_findings.nonlinearity(found, remedies.for_problem("nonlinearity"))
        if "heteroscedasticity" in problems and found.spread:
            offers = remedies.for_problem("heteroscedasticity")
            yield pattern_findings.heteroscedasticity(
                found.spread, found.proviso, data, offers, self.kind
            )
        if "non_normality" in problems and found.shape:
            offers = remedies.for_problem("non_normality")
            if not (offers or found.shape.is_skewed or found.curves or self.group):
                offers = other_fits.robust_for_tails(self.robust, self.fitted)
            yield pattern_findings.non_normality(found.shape, found.proviso, data.fit.nobs, offers)

    def _outliers(self) -> Suspects:
        """The rows that fail the Bonferroni outlier test, unless another problem explains them."""
        sample = self.sample
        sizes = np.abs(np.nan_to_num(sample.influence.studentized))
        suspects = Suspects.ranked(sample, bonferroni(sizes, sample.fit) < OUTLIER_RISK, sizes)
        explanations = self.examination.pattern_kinds
        if not (suspects and explanations):
            return suspects
        if explanations == {"nonlinearity"} and sample.is_whole:
            return self._outlying_despite_curves(suspects)
        # A pattern makes large residuals too, so only the rows beyond a wide gap are outliers.
        largest = np.append(np.sort(sizes)[::-1], 0)[: len(suspects) + 1]
        gaps = np.flatnonzero(largest[:-1] > _FAR_APART * largest[1:])
        return suspects[: max(gaps + 1, default=0)]

    def _outweigh_curves(self, outlying: Suspects) -> bool:
        """Whether the outliers hold more of the residual sum of squares than any curve explains."""
        share = (
            np.square(self.sample.weighted_residuals[outlying.rows]).sum()
            / self.sample.fit.residual_squares
        )
        return all(share > curve.share for curve in self.examination.curves)

    @cached_property
    def _with_curves_added(self) -> Projection:
        """The projection of all the rows, outliers included, with the curves in the model."""
        return straightened(self.fitted)[1]

    def _outlying_despite_curves(self, suspects: Suspects) -> Suspects:
        """The suspects that still fail the Bonferroni test once the curves are in the model."""
        projection = self._with_curves_added
        p_values = t_p_value(projection.studentized[suspects.rows], projection.df - 1)
        return suspects[self.fitted.fit.nobs * p_values < OUTLIER_RISK]

    def _curve_explains(self, group: OutlierGroup, rest: Examination) -> bool:
        """Whether curves fit about as well as deleting the group, and make its rows ordinary."""
        variance = (rest.projection or rest.fitted.projection).variance
        is_as_good = self._with_curves_added.variance < _AS_GOOD**2 * variance
        return is_as_good and not self._outlying_despite_curves(group.suspects)


def _has_long_tails(examination: Examination) -> bool:
    """Whether the errors are uneven or non-normal, either of which makes large residuals common."""
    return bool(examination.sizes().keys() & {"heteroscedasticity", "non_normality"})
