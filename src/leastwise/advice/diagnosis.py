"""Choosing between rival explanations of the residuals: bad rows, a curve, or the wrong scale.

Each can mimic the others, so a group of outliers is weighed against curves and transformations. If
the group is to blame, the other problems are judged on the remaining rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice import other_fits, pattern_findings, row_findings
from leastwise.advice.curvature import straightened
from leastwise.advice.examination import (
    OUTLIER_RISK,
    Examination,
    examine,
    failing_bonferroni,
    fitted_to,
)
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.masking import OutlierGroup, outlying_group, robust_fit_to
from leastwise.advice.remedies import Remedies
from leastwise.advice.replicates import agree_with_replicates
from leastwise.advice.suspects import MOST_NAMED, Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.linalg.projection import Projection
from leastwise.support.caching import cached_property
from leastwise.support.distributions import t_p_value

# Among errors with long tails, an outlier must be this many times further out than the next row.
_FAR_APART = 2.5
# Outliers count as shifted by one common amount if giving them their own intercept leaves at most
# this multiple of the residual standard error that deleting them leaves.
_COMMON_SHIFT_RATIO = 2.0
# A curve rivals a group of outliers if its residual standard error is within this ratio of theirs.
_AS_GOOD = 1.25
# A pattern that is only a remark excuses a residual up to this multiple of the Bonferroni bound.
_EXCUSED = {"heteroscedasticity": 1.5, "non_normality": 2.5}
_ROBUST_MEANING = "it describes typical rows, not the mean"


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
            omitted = "those rows" if self.group.is_population else "outliers"
            self.examination = replace(rest, is_of_rest=True, omitted=omitted)
        elif self.examination.has_outliers and self._outliers_are_a_pattern():
            # The outliers are the tip of a pattern that setting them aside has hidden.
            self.examination = examine(self.fitted, sets_aside=False)
            self.remedies = Remedies(self.examination)

    def findings(self) -> list[Finding]:
        """The findings about the residuals, with the likeliest cause first."""
        return self._findings_blaming(self.group) if self.group else self._findings_for_all_rows()

    def notes(self, found: list[Finding]) -> list[str]:
        """A note on the rows that fail the outlier test, unless something in `found` covers them.

        Smaller residuals than these are no more than chance explains.
        """
        is_covered = any(x.formulas or x.kind in ("outlier", "second_population") for x in found)
        named = {row for finding in found for row in finding.rows}
        suspects = _failing(self.sample)
        if is_covered or not suspects or suspects[:1].labels[0] in named:
            return []
        return [row_findings.extreme_rows_note(suspects)]

    def _outliers_are_a_pattern(self) -> bool:
        """Whether their replicates agree with the outliers, or a change of scale cures them."""
        suspects = _failing(self.fitted)
        if agree_with_replicates(suspects, self.fitted.residuals).all():
            return True
        return bool(not self.examination.pattern_kinds and self.remedies.cure)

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
        if self.remedies.cure or self.remedies.rescaling_for(group.suspects.rows):
            return False
        if group.is_population and self._is_part_of_pattern(group, rest):
            return False
        agree = agree_with_replicates(group.suspects, group.deletion.residuals)
        if agree.mean() > 0.5 and straightened(self.fitted)[0]:
            return False
        # The wrong scale scatters rows. It does not put them all off by one amount.
        is_shifted = group.variance_with_shift < (_COMMON_SHIFT_RATIO * group.deletion.sigma) ** 2
        if is_shifted and len(group.suspects) > 1 and not rest.curves:
            return True
        return not self.remedies.explain_group(group, may_add_terms=bool(rest.curves))

    def _is_part_of_pattern(self, group: OutlierGroup, rest: Examination) -> bool:
        """Whether a large group is the end of a bend, of a widening spread or of a wrong scale."""
        found = self.remedies.before
        if found.curves and rest.curves:
            return True
        if found.curves and group.adjoins_others:
            is_mostly_curve = self._with_curves_added.rss < self.fitted.projection.rss / 2
            if is_mostly_curve or self._curve_explains(group, rest):
                return True
        if group.is_on_both_sides and "heteroscedasticity" in found.pattern_kinds:
            return True
        return self.remedies.rescaling_disperses(group)

    def _findings_blaming(self, group: OutlierGroup) -> list[Finding]:
        """The findings about a group of outliers, followed by any patterns in the other rows."""
        is_straight = not self.examination.curves
        offers = other_fits.robust_for_rows(group.robust, group.suspects) if is_straight else []
        offers = _as_robust(offers)
        if group.is_population:
            findings = [row_findings.second_population(group.deletion, self.sample.is_whole)]
        elif group.is_masked:
            findings = [row_findings.masked_outliers(group.deletion, offers, self.sample.is_whole)]
        else:
            findings = [row_findings.outlier(group.suspects, offers)]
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
        influential = row_findings.influential_rows(self.sample)
        rival = influential[:1] if influential and self._makes_the_curve(influential[:1]) else None
        findings = self._patterns(self.remedies, None if rival else influential, rival)
        if outlying := self._outliers(findings):
            place = 0 if self._outweigh_curves(outlying) else len(findings)
            findings.insert(place, self._about_outliers(outlying))
        if rival:
            findings.insert(0, replace(row_findings.influence(influential, []), is_remark=False))
        else:
            findings += self._influence(influential, findings)
        # In a panel, leverage mostly says how small a row's level is.
        if not self.sample.fit.effects.levels:
            remote = row_findings.remote_rows(self.sample, influential)
            if remote and (finding := row_findings.high_leverage(remote)):
                findings.append(finding)
        if any(x.formulas and not x.is_remark for x in findings):
            # Under a new formula other rows will stand out, so remarks on these would be idle.
            return [x for x in findings if not (x.is_remark and x.rows)]
        return findings

    def _about_outliers(self, outlying: Suspects) -> Finding:
        """The finding about the rows, or about the scale if another one makes them ordinary."""
        offer = self.remedies.rescaling_for(outlying.rows) if self.sample.is_whole else None
        if offer := offer or self.remedies.cure:
            return pattern_findings.wrong_scale(outlying, offer)
        return row_findings.outlier(outlying, [])

    def _influence(self, influential: Suspects, earlier: list[Finding]) -> list[Finding]:
        """Any finding about influential rows or a pair of them, unless `earlier` ones name rows."""
        named = [row for finding in earlier for row in finding.rows]
        unnamed = influential[~np.isin(influential.labels, named)]
        offers = [] if named else self.remedies.for_problem("influence")
        single = [row_findings.influence(unnamed, offers)] if unnamed else []
        if named or any(not x.is_remark for x in single) or any(x.formulas for x in earlier):
            return single
        pair = row_findings.influential_pair(self.sample)
        if not pair:
            return single
        return [row_findings.joint_influence(pair, self.remedies.rescaling_for_pair())]

    def _makes_the_curve(self, row: Suspects) -> bool:
        """Whether the curve disappears without this row, and no change of scale explains it."""
        found = self.examination
        if not (found.curves and self.sample.is_whole) or found.has_outliers or self.remedies.cure:
            return False
        return not self._examine_without(row).curves

    def _patterns(
        self, remedies: Remedies, influential: Suspects | None = None, rival: Suspects | None = None
    ) -> list[Finding]:
        """The findings about patterns. Problems that share a cure are merged into the first.

        The `influential` rows may be one of those problems. A `rival` is a row on which the curve
        rests.
        """
        first, others = remedies.problems[:1], remedies.problems[1:]
        findings = []
        for finding in self._separate_patterns(remedies, rival):
            if finding.kind in first and not finding.is_remark:
                found = remedies.before
                findings.append(
                    pattern_findings.with_side_effects(finding, found, others, influential)
                )
            elif finding.kind not in others:
                findings.append(finding)
        return findings

    def _separate_patterns(self, remedies: Remedies, rival: Suspects | None) -> Iterator[Finding]:
        """Yield the findings about curves, uneven spread and non-normality, with their remedies."""
        found = remedies.before
        data = self.sample.data
        problems = found.sizes()
        if "nonlinearity" in problems:
            yield pattern_findings.nonlinearity(found, remedies.for_problem("nonlinearity"), rival)
        if "heteroscedasticity" in problems and found.spread:
            offers = remedies.for_problem("heteroscedasticity")
            yield pattern_findings.heteroscedasticity(
                found.spread, found.proviso, data, offers, self.kind
            )
        if "non_normality" in problems and found.shape:
            offers = remedies.for_problem("non_normality")
            if not (offers or found.shape.is_skewed or found.curves or self.group):
                offers = _as_robust(other_fits.robust_for_tails(self.robust, self.fitted))
            yield pattern_findings.non_normality(found.shape, found.proviso, data.fit.nobs, offers)

    def _outliers(self, patterns: list[Finding]) -> Suspects:
        """The rows that fail the Bonferroni outlier test, unless the `patterns` explain them."""
        sample = self.sample
        suspects = _failing(sample)
        explanations = self.examination.pattern_kinds
        if not (suspects and explanations):
            return suspects
        if self.remedies.explain_outliers():
            return suspects[:0]
        if explanations == {"nonlinearity"} and sample.is_whole:
            suspects = self._outlying_despite_curves(suspects)
        else:
            suspects = suspects[: self._count_beyond_pattern(suspects, patterns)]
        if self.examination.curves and suspects:
            suspects = suspects[~agree_with_replicates(suspects, sample.residuals)]
        if sample.is_whole:
            suspects = suspects[~self.remedies.explain_rows(suspects.rows)]
        return suspects

    def _count_beyond_pattern(self, suspects: Suspects, patterns: list[Finding]) -> int:
        """How many of the furthest suspects are outliers, though a pattern makes large residuals.

        They lie beyond a wide gap. If the pattern is only a remark, so that nothing else would warn
        of them, it is enough that they are few and far beyond the bound of the test.
        """
        sizes = np.abs(np.nan_to_num(self.sample.influence.studentized))
        largest = np.append(np.sort(sizes)[::-1], 0)[: len(suspects) + 1]
        count = max(np.flatnonzero(largest[:-1] > _FAR_APART * largest[1:]) + 1, default=0)
        if all(finding.is_remark for finding in patterns):
            excused = max(_EXCUSED[finding.kind] for finding in patterns)
            huge = (bonferroni(largest / excused, self.sample.fit) < OUTLIER_RISK).sum()
            if huge <= MOST_NAMED:
                count = max(count, huge)
        return int(count)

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


def _failing(fitted: FittedChunk) -> Suspects:
    """The rows that fail the Bonferroni outlier test, the furthest first."""
    sizes = np.abs(np.nan_to_num(fitted.influence.studentized))
    return Suspects.ranked(fitted, failing_bonferroni(fitted), sizes)


def _as_robust(offers: list[Offer]) -> list[Offer]:
    """The offers of a robust fit, with what that does to the meaning of the coefficients."""
    return [replace(offer, meaning=_ROBUST_MEANING) for offer in offers]


def _has_long_tails(examination: Examination) -> bool:
    """Whether the errors are uneven or non-normal, either of which makes large residuals common."""
    return bool(examination.sizes().keys() & {"heteroscedasticity", "non_normality"})
