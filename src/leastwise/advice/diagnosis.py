"""Choosing between rival accounts of the residuals: bad rows, a curve, or the wrong scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.advice import other_fits, pattern_findings, row_findings
from leastwise.advice.curvature import straightened
from leastwise.advice.examination import OUTLIER_RISK, Examination, examine, fitted_to
from leastwise.advice.findings import Finding
from leastwise.advice.masking import Group, outlying_group, robust_fit_to
from leastwise.advice.remedies import Remedies
from leastwise.advice.suspects import Suspects
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.linalg.projection import Projection
from leastwise.support.distributions import t_p_value

_FAR_APART = 2.5  # in long tails, an outlier is this many times further out than the next row
_ALIKE = 2.0  # an intercept of their own leaves at most this multiple of the error without them
_AS_GOOD = 1.25  # a curve rivals a group if its residual standard error is within this ratio


@dataclass
class Diagnosis:
    """`fitted` is a fit to the random part of the sample, and `kind` that of the errors in use."""

    sample: Sample
    fitted: FittedChunk
    kind: CovarianceKind | None

    def __post_init__(self) -> None:
        self.robust = robust_fit_to(self.fitted)
        self.remedies = Remedies(examine(self.fitted))
        self.group, rest = None, None
        group = outlying_group(self.robust, self.fitted)
        # A sample holds all of the most extreme rows, and its random part only some.
        if group and (self.sample.is_whole or group.is_masked):
            rest = self._without(group.suspects)
            self.group = group if self._is_to_blame(group, rest) else None
        self.examination = self.remedies.before
        if self.group and rest:
            self.examination = replace(rest, is_of_rest=True)
        elif (
            self.examination.has_outliers
            and not self.examination.pattern_kinds
            and self.remedies.cure
        ):
            # They are the tip of a pattern, which setting them aside has hidden.
            self.examination = examine(self.fitted, sets_aside=False)
            self.remedies = Remedies(self.examination)

    def findings(self) -> list[Finding]:
        """The cause first."""
        return self._blaming(self.group) if self.group else self._as_fitted()

    def _without(self, suspects: Suspects) -> Examination:
        others = np.delete(np.arange(self.fitted.chunk.size), suspects.rows)
        return examine(fitted_to(self.fitted.fit.design, self.fitted.chunk[others]))

    def _is_to_blame(self, group: Group, rest: Examination) -> bool:
        if _has_long_tails(rest) and group.gap < _FAR_APART:
            return False
        if rest.curves and self._curve_explains(group, rest):
            return False
        if self.remedies.cure:
            return False
        # The wrong scale scatters rows. It does not put them all off by one amount.
        is_shifted = group.variance_with_shift < (_ALIKE * group.deletion.sigma) ** 2
        if is_shifted and len(group.suspects) > 1 and not rest.curves:
            return True
        return not self.remedies.dissolve(group, may_add_terms=bool(rest.curves))

    def _blaming(self, group: Group) -> list[Finding]:
        is_straight = not self.examination.curves
        offers = other_fits.robust_for_rows(group.robust, group.suspects) if is_straight else []
        if group.is_masked:
            rows = [row_findings.masked_outliers(group.deletion, offers, self.sample.is_whole)]
        else:
            influential = row_findings.influential_rows(self.fitted)
            influential = influential[np.isin(influential.rows, group.suspects.rows)]
            rows = [row_findings.outlier(group.suspects, influential, offers)]
            rows += [row_findings.influence(influential, [])] if influential else []
        if len(self.remedies.before.curves) == 1 and self._curve_explains(group, self.examination):
            curve = pattern_findings.nonlinearity(
                self.remedies.before, self.remedies.for_problem("nonlinearity"), group.suspects
            )
            # The other rows show no curve, so it must beat the group clearly.
            is_better = _AS_GOOD**2 * self._straight.variance < group.variance_with_shift
            rows.insert(0 if is_better else len(rows), curve)
        return [*rows, *self._patterns(Remedies(self.examination))]

    def _as_fitted(self) -> list[Finding]:
        findings = list(self._patterns(self.remedies))
        outlying, influential = self._outliers(), row_findings.influential_rows(self.sample)
        if outlying and not self.remedies.explain_outliers():
            cure = self.remedies.cure
            finding = row_findings.outlier(outlying, influential, [cure] if cure else [])
            findings.insert(0 if self._leads(outlying) else len(findings), finding)
        if influential and self._bends_alone(influential[:1]):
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
            findings += [row_findings.high_leverage(remote)] if remote else []
        return findings

    def _bends_alone(self, row: Suspects) -> bool:
        """Whether the other rows show nothing of the curve, and no change of scale explains it."""
        found = self.examination
        if not (found.curves and self.sample.is_whole) or found.has_outliers or self.remedies.cure:
            return False
        return not self._without(row).curves

    def _patterns(self, remedies: Remedies) -> Iterator[Finding]:
        found, data = remedies.before, self.sample.data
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
        """Those that fail the Bonferroni test, unless another problem explains them."""
        sample = self.sample
        sizes = np.abs(np.nan_to_num(sample.influence.studentized))
        suspects = Suspects.ranked(sample, bonferroni(sizes, sample.fit) < OUTLIER_RISK, sizes)
        explanations = self.examination.pattern_kinds
        if not (suspects and explanations):
            return suspects
        if explanations == {"nonlinearity"} and sample.is_whole:
            return self._despite_curve(suspects)
        largest = np.append(np.sort(sizes)[::-1], 0)[: len(suspects) + 1]
        gaps = np.flatnonzero(largest[:-1] > _FAR_APART * largest[1:])
        return suspects[: max(gaps + 1, default=0)]

    def _leads(self, outlying: Suspects) -> bool:
        """Whether they account for more of the residuals than any curve does."""
        share = (
            np.square(self.sample.weighted_residuals[outlying.rows]).sum()
            / self.sample.fit.residual_squares
        )
        return all(share > curve.share for curve in self.examination.curves)

    @cached_property
    def _straight(self) -> Projection:
        """What the curves leave, with no row set aside."""
        return straightened(self.fitted)[1]

    def _despite_curve(self, suspects: Suspects) -> Suspects:
        p_values = t_p_value(self._straight.studentized[suspects.rows], self._straight.df - 1)
        return suspects[self.fitted.fit.nobs * p_values < OUTLIER_RISK]

    def _curve_explains(self, group: Group, rest: Examination) -> bool:
        variance = (rest.projection or rest.fitted.projection).variance
        is_as_good = self._straight.variance < _AS_GOOD**2 * variance
        return is_as_good and not self._despite_curve(group.suspects)


def _has_long_tails(examination: Examination) -> bool:
    return bool(examination.sizes().keys() & {"heteroscedasticity", "non_normality"})
