"""Regression on one predictor, worked from its sums."""

from collections.abc import Iterator

import numpy as np

from leastwise.support.arrays import Vector
from leastwise.teaching.matrix_form import Exercise, Explanation, p_text
from leastwise.teaching.notation import Equation, Heading, Line, Prose, as_row, number, operand


class SimpleExplanation(Explanation):
    """The worked solution for a straight line, from the sums of x and y.

    It has all the attributes of `Explanation`, and those below.

    Attributes:
        x: The predictor.
        y: The response.
        sum_x: Σx.
        sum_y: Σy.
        sum_xx: Σx².
        sum_yy: Σy².
        sum_xy: Σxy.
        mean_x: x̄.
        mean_y: ȳ.
        sxx: Σ(x − x̄)².
        syy: Σ(y − ȳ)².
        sxy: Σ(x − x̄)(y − ȳ).
        slope: The slope from the centred sums, Sxy / Sxx.
        intercept: The intercept from the centred sums, ȳ − slope × x̄.
        slope_raw: The slope from the raw sums, (nΣxy − ΣxΣy) / (nΣx² − (Σx)²).
        intercept_raw: The intercept from the raw sums, (Σy − slope_raw × Σx) / n.
        correlation: Pearson's r between x and y.
        correlation_squared: r², which equals R².
        se_slope: The slope's standard error.
        se_intercept: The intercept's standard error.
        t_slope: The slope's t statistic.
        t_intercept: The intercept's t statistic.
        at: The x at which the intervals are given.
    """

    def __init__(self, exercise: Exercise) -> None:
        super().__init__(exercise)
        assert exercise.at is not None
        self.at = float(exercise.at[1])
        self.correlation = self.sxy / np.sqrt(self.sxx * self.syy)
        self.correlation_squared = self.correlation**2
        self.se_intercept, self.se_slope = self.std_errors
        self.t_intercept, self.t_slope = self.t_values

    def _solve(self) -> None:
        """Find the line twice: from the raw sums, and more accurately from the centred sums."""
        x, y, n = self.X[:, 1], self.Y, self.n
        self.x, self.y = x, y
        self.sum_x, self.sum_y = x.sum(), y.sum()
        self.sum_xx, self.sum_yy, self.sum_xy = (x * x).sum(), (y * y).sum(), (x * y).sum()
        determinant = n * self.sum_xx - self.sum_x**2
        self.slope_raw = (n * self.sum_xy - self.sum_x * self.sum_y) / determinant
        self.intercept_raw = (self.sum_y - self.slope_raw * self.sum_x) / n
        self.xtx_inverse = np.array([[self.sum_xx, -self.sum_x], [-self.sum_x, n]]) / determinant

        self.mean_x, self.mean_y = self.sum_x / n, self.sum_y / n
        dx, dy = x - self.mean_x, y - self.mean_y
        self.sxx, self.syy, self.sxy = (dx * dx).sum(), (dy * dy).sum(), (dx * dy).sum()
        self.slope = self.sxy / self.sxx
        self.intercept = self.mean_y - self.slope * self.mean_x
        self.coefficients = np.array([self.intercept, self.slope])

    def _leverage(self, row: Vector) -> float:
        """Return h = 1/n + (x − x̄)²/Sxx for the row (1, x).

        The row's first entry may also be 0, which gives the slope's variance factor 1/Sxx.
        """
        constant, x = row
        return float(constant**2 / self.n + (x - constant * self.mean_x) ** 2 / self.sxx)

    def _worksheet(self) -> Iterator[Heading | Line]:
        design = self._exercise.fit.design
        n = self.n
        sum_x, sum_y, mean_x = operand(self.sum_x), operand(self.sum_y), operand(self.mean_x)
        sxx, s = number(self.sxx), operand(self.sigma)
        b0, b1 = number(self.intercept), operand(self.slope)
        yield Heading("The sums")
        yield Prose(f"x is {design.names[1]} and y is {design.formula.response}, in n = {n} rows.")
        yield Equation(rf"\sum x = {number(self.sum_x)}")
        yield Equation(rf"\sum y = {number(self.sum_y)}")
        yield Equation(rf"\sum x^2 = {number(self.sum_xx)}")
        yield Equation(rf"\sum y^2 = {number(self.sum_yy)}")
        yield Equation(rf"\sum xy = {number(self.sum_xy)}")
        top = rf"{n} \times {operand(self.sum_xy)} - {sum_x} \times {sum_y}"
        bottom = rf"{n} \times {operand(self.sum_xx)} - {sum_x}^2"
        left_over = rf"{number(self.sum_y)} - {operand(self.slope_raw)} \times {sum_x}"
        yield Heading("The line, from the raw sums")
        yield Equation(
            r"b_1 = \frac{n\,\sum xy - \sum x\,\sum y}{n\,\sum x^2 - (\sum x)^2}"
            rf" = \frac{{{top}}}{{{bottom}}} = {number(self.slope_raw)}"
        )
        yield Equation(
            r"b_0 = \frac{\sum y - b_1\,\sum x}{n}"
            rf" = \frac{{{left_over}}}{{{n}}} = {number(self.intercept_raw)}"
        )
        yield Heading("The same line, from the centred sums")
        yield Equation(rf"\bar x = \sum x / n = {number(self.mean_x)}")
        yield Equation(rf"\bar y = \sum y / n = {number(self.mean_y)}")
        yield Equation(rf"S_{{xx}} = \sum (x - \bar x)^2 = {sxx}")
        yield Equation(rf"S_{{yy}} = \sum (y - \bar y)^2 = {number(self.syy)}")
        yield Equation(rf"S_{{xy}} = \sum (x - \bar x)(y - \bar y) = {number(self.sxy)}")
        yield Equation(
            rf"b_1 = \frac{{S_{{xy}}}}{{S_{{xx}}}} = \frac{{{number(self.sxy)}}}{{{sxx}}} "
            rf"= {number(self.slope)}"
        )
        yield Equation(
            rf"b_0 = \bar y - b_1\,\bar x = {number(self.mean_y)} - {b1} \times {mean_x} "
            rf"= {b0}"
        )
        yield Heading("Fitted values and residuals")
        yield Equation(rf"\hat y = b_0 + b_1\,x = {as_row(self.fitted)}")
        yield Equation(rf"e = y - \hat y = {as_row(self.residuals)}")
        yield Heading("Sums of squares")
        yield from self._sums_of_squares()
        yield Equation(
            rf"r = \frac{{S_{{xy}}}}{{\sqrt{{S_{{xx}}\,S_{{yy}}}}}} = "
            rf"{number(self.correlation)}"
        )
        yield Equation(
            rf"R^2 = r^2 = {operand(self.correlation)}^2 = "
            rf"{number(self.correlation_squared)}"
        )
        yield Heading("Standard errors and tests")
        yield Equation(
            rf"s = \sqrt{{\frac{{\mathrm{{RSS}}}}{{n - 2}}}} = "
            rf"\sqrt{{\frac{{{number(self.rss)}}}{{{n - 2}}}}} = {number(self.sigma)}"
        )
        yield Equation(
            rf"\mathrm{{SE}}(b_1) = \frac{{s}}{{\sqrt{{S_{{xx}}}}}} = "
            rf"\frac{{{s}}}{{\sqrt{{{sxx}}}}} = {number(self.se_slope)}"
        )
        yield Equation(
            r"\mathrm{SE}(b_0) = s\,\sqrt{\frac{1}{n} + \frac{\bar x^2}{S_{xx}}}"
            rf" = {s} \times \sqrt{{\frac{{1}}{{{n}}} + \frac{{{mean_x}^2}}{{{sxx}}}}} = "
            rf"{number(self.se_intercept)}"
        )
        yield Equation(
            rf"t_1 = \frac{{b_1}}{{\mathrm{{SE}}(b_1)}} = "
            rf"\frac{{{number(self.slope)}}}{{{number(self.se_slope)}}} = "
            rf"{number(self.t_slope)}"
        )
        yield Equation(
            rf"t_0 = \frac{{b_0}}{{\mathrm{{SE}}(b_0)}} = "
            rf"\frac{{{b0}}}{{{number(self.se_intercept)}}} = {number(self.t_intercept)}"
        )
        yield Prose(
            f"On {n - 2} degrees of freedom, the two-sided p-values are "
            f"{p_text(self.p_values[1])} for the slope and {p_text(self.p_values[0])} for "
            "the intercept."
        )
        yield Heading(f"Intervals at x = {number(self.at)}")
        yield Equation(
            rf"\hat y_0 = b_0 + b_1\,x_0 = {b0} + {b1} \times {operand(self.at)} = "
            rf"{number(self.fit_at)}"
        )
        yield Equation(
            r"h = \frac{1}{n} + \frac{(x_0 - \bar x)^2}{S_{xx}}"
            rf" = \frac{{1}}{{{n}}} + \frac{{({number(self.at)} - {mean_x})^2}}{{{sxx}}} "
            rf"= {number(self.leverage_at)}"
        )
        yield from self._intervals()
        yield Heading("Against the solver")
        raw = np.array([self.intercept_raw, self.slope_raw])
        yield self._comparison("The raw-sum formulas", raw)
        yield self._comparison("The centred formulas", self.coefficients)
