"""A one-way analysis of variance, worked from the groups' means."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from leastwise.support.arrays import Indices
from leastwise.support.distributions import f_p_value
from leastwise.support.errors import listing
from leastwise.teaching.matrix_form import Exercise, Explanation, p_text
from leastwise.teaching.notation import Equation, Heading, Line, Prose, as_row, number, operand

_TERMS_WRITTEN = 4  # a longer sum shows only its first and last terms


class OneWayExplanation(Explanation):
    """The worked solution for one factor, as a one-way analysis of variance.

    It has all the attributes of `Explanation`, and those below.

    Attributes:
        levels: The names of the groups.
        counts: The number of rows in each group.
        means: The mean response of each group.
        grand_mean: The mean response of all rows.
        ss_between: The sum of squares between the groups.
        ss_groups: The sum of squares within each group.
        ss_within: The total of `ss_groups`.
        ms_between: The mean square between the groups.
        ms_within: The mean square within the groups.
    """

    def __init__(self, exercise: Exercise, groups: Indices) -> None:
        """`groups` gives each row's level of the factor, numbered from 0."""
        super().__init__(exercise)
        self._factor = exercise.fit.design.terms[0].parts[0].variable
        self.levels = list(self._factor.levels)
        self.counts = np.bincount(groups)
        self.means = np.bincount(groups, self.Y) / self.counts
        self.grand_mean = self.Y.mean()
        self.ss_between = float(self.counts @ (self.means - self.grand_mean) ** 2)
        self.ss_groups = np.bincount(groups, (self.Y - self.means[groups]) ** 2)
        self.ss_within = self.ss_groups.sum()
        self.ms_between = self.ss_between / self.df_model
        self.ms_within = self.ss_within / self.df_residual

    def _worksheet(self) -> Iterator[Heading | Line]:
        n, k = self.n, len(self.levels)
        grand_mean = operand(self.grand_mean)
        between, within = number(self.ss_between), number(self.ss_within)
        total = number(self.ss_between + self.ss_within)
        yield Heading("The groups")
        yield Prose(
            f"y is {self._exercise.fit.design.formula.response}, in n = {n} rows. The k = {k} "
            f"groups of {self._factor.expression} are {listing(self.levels, most=12)}."
        )
        yield Equation(rf"n_j = {as_row(self.counts.tolist())}")
        yield Equation(rf"\bar y_j = {as_row(self.means)}")
        yield Equation(rf"\bar y = \sum n_j\,\bar y_j / n = {number(self.grand_mean)}")

        pairs = zip(self.counts, self.means, strict=True)
        squares = [rf"{count} \times ({number(mean)} - {grand_mean})^2" for count, mean in pairs]
        yield Heading("Sums of squares")
        yield Prose("Between the groups, each mean is set against the mean of all rows:")
        yield Equation(
            rf"\mathrm{{SSB}} = \sum n_j\,(\bar y_j - \bar y)^2 = {_sum(squares)} = {between}"
        )
        yield Prose("Within the groups, each row is set against its own group's mean:")
        by_group = _sum(list(map(number, self.ss_groups)))
        yield Equation(rf"\mathrm{{SSW}} = \sum (y - \bar y_j)^2 = {by_group} = {within}")
        yield Equation(rf"\mathrm{{TSS}} = \mathrm{{SSB}} + \mathrm{{SSW}} = {total}")
        yield Equation(
            rf"R^2 = \frac{{\mathrm{{SSB}}}}{{\mathrm{{TSS}}}} = \frac{{{between}}}{{{total}}} "
            rf"= {number(self.r_squared)}"
        )

        msb, msw = number(self.ms_between), number(self.ms_within)
        yield Heading("The F test")
        yield Equation(
            rf"\mathrm{{MSB}} = \frac{{\mathrm{{SSB}}}}{{k - 1}} = "
            rf"\frac{{{between}}}{{{k - 1}}} = {msb}"
        )
        yield Equation(
            rf"\mathrm{{MSW}} = \frac{{\mathrm{{SSW}}}}{{n - k}} = "
            rf"\frac{{{within}}}{{{n - k}}} = {msw}"
        )
        yield Equation(
            rf"F = \frac{{\mathrm{{MSB}}}}{{\mathrm{{MSW}}}} = \frac{{{msb}}}{{{msw}}} "
            rf"= {number(self.f_statistic)}"
        )
        p_value = p_text(f_p_value(self.f_statistic, k - 1, n - k))
        yield Prose(f"On {k - 1} and {n - k} degrees of freedom, its p-value is {p_value}.")

        yield Heading("The same, as a regression")
        yield Equation(rf"s = \sqrt{{\mathrm{{MSW}}}} = {number(self.sigma)}")
        yield Equation(f"b = {as_row(self.coefficients)}")
        if self._factor.contrast == "treatment":
            yield Prose(
                f"The intercept is the mean of {self.levels[0]}, and each other coefficient is a "
                "group's mean less that one."
            )
        yield Prose("explain(matrix=True) works these by the normal equations.")


def _sum(terms: list[str]) -> str:
    """Write the terms as a sum, abbreviated if there are many."""
    is_long = len(terms) > _TERMS_WRITTEN
    return " + ".join([terms[0], r"\ldots", terms[-1]] if is_long else terms)
