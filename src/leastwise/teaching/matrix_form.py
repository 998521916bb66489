"""Regression worked in matrix form, by the normal equations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.escape import as_markdown
from leastwise.support.display.number_formats import format_p_values, percent
from leastwise.support.display.prose import Printable
from leastwise.support.distributions import f_p_value, t_multiplier, t_p_value
from leastwise.support.errors import LeastwiseError, listing, visible
from leastwise.teaching.notation import (
    Array,
    Equation,
    Heading,
    Line,
    Prose,
    as_row,
    number,
    operand,
)

# If the hand method and the solver share fewer digits than this, the worksheet explains why.
TRUSTED_DIGITS = 9


@dataclass(frozen=True)
class Exercise:
    """The numbers that a student would start from."""

    fit: LeastSquares
    x: Matrix  # without aliased columns
    y: Vector
    weights: Vector | None
    at: Vector | None  # a row of X at which to give intervals
    level: float  # the confidence level of those intervals
    offset_at: float  # the model's offset at that row, or 0


class Explanation(Printable):
    """A fit worked by the textbook formulas. Every quantity shown is an attribute.

    Attributes:
        n: The number of rows.
        X: The model matrix, with its column of ones.
        Y: The response.
        xtx: XᵀX.
        xtx_inverse: (XᵀX)⁻¹.
        xty: XᵀY.
        coefficients: (XᵀX)⁻¹XᵀY.
        fitted: The fitted values.
        residuals: The residuals.
        rss: The residual sum of squares.
        tss: The total sum of squares.
        ess: The explained sum of squares.
        r_squared: 1 − RSS/TSS.
        adj_r_squared: Adjusted R².
        sigma: The residual standard error.
        std_errors: The coefficients' standard errors.
        t_values: The coefficients' t statistics.
        p_values: The two-sided p-values of those t statistics.
        f_statistic: The F statistic for the test that all slopes are 0.
        t_critical: The critical value t* in the intervals, estimate ± t* × standard error.
        fit_at: The prediction at the chosen point.
        confidence_interval: The interval for the mean response at the chosen point.
        prediction_interval: The interval for one new response at the chosen point.
        difference: The textbook's coefficients minus those of `lm`'s solver.
        digits: The fewest leading digits that a textbook coefficient shares with the solver's.
    """

    def __init__(self, exercise: Exercise) -> None:
        self._exercise = exercise
        self._has_intercept = exercise.fit.design.formula.intercept
        self.X, self.Y = exercise.x, exercise.y
        self.n, self.p = self.X.shape
        self._w = np.ones(self.n) if exercise.weights is None else exercise.weights
        self.xtx = (self.X.T * self._w) @ self.X
        self.xty = (self.X.T * self._w) @ self.Y
        self._solve()
        self.fitted = self.X @ self.coefficients
        self.residuals = self.Y - self.fitted

        centre = np.average(self.Y, weights=self._w) if self._has_intercept else 0.0
        self.rss = (self._w * self.residuals**2).sum()
        self.tss = (self._w * (self.Y - centre) ** 2).sum()
        self.ess = (self._w * (self.fitted - centre) ** 2).sum()
        self.df_model = self.p - self._has_intercept
        self.df_residual = self.n - self.p
        self.r_squared = 1 - self.rss / self.tss
        variance = self.rss / self.df_residual
        self.adj_r_squared = 1 - variance / (self.tss / (self.n - self._has_intercept))
        self.f_statistic = self.ess / self.df_model / variance if self.df_model else np.nan

        self.sigma = np.sqrt(variance)
        # At a unit vector, xᵀ(XᵀX)⁻¹x is one entry of the diagonal of (XᵀX)⁻¹.
        self.std_errors = self.sigma * np.sqrt([self._leverage(row) for row in np.eye(self.p)])
        self.t_values = self.coefficients / self.std_errors
        self.p_values = t_p_value(self.t_values, self.df_residual)

        self.t_critical = float(t_multiplier(exercise.level, self.df_residual))
        self.fit_at = self.leverage_at = np.nan
        if exercise.at is not None:
            self.fit_at = float(exercise.at @ self.coefficients) + exercise.offset_at
            self.leverage_at = self._leverage(exercise.at)
        self.confidence_interval = self._interval(self.leverage_at)
        self.prediction_interval = self._interval(1 + self.leverage_at)

        self.difference = self.coefficients - exercise.fit.estimated.values
        self.digits = self._digits_of(self.coefficients)

    def __str__(self) -> str:
        blocks = [
            f"{number}. {title}\n" + "\n".join(line.text() for line in lines)
            for number, (title, lines) in enumerate(self._sections(), 1)
        ]
        return "\n\n".join([visible(self._title()), *blocks])

    def _repr_markdown_(self) -> str:
        blocks = [
            f"**{number}. {title}**\n\n" + "\n\n".join(line.markdown() for line in lines)
            for number, (title, lines) in enumerate(self._sections(), 1)
        ]
        return "\n\n".join([as_markdown(self._title()), *blocks])

    def _solve(self) -> None:
        """Set `xtx_inverse` and `coefficients`, from the normal equations XᵀX b = XᵀY."""
        try:
            self.xtx_inverse = np.linalg.inv(self.xtx)
        except np.linalg.LinAlgError:
            raise LeastwiseError(
                "The normal equations lose all their digits here: once rounded, XᵀX is singular. "
                "The fit itself is sound. Centre the predictors to work it by hand."
            ) from None
        self.coefficients = self.xtx_inverse @ self.xty

    def _leverage(self, row: Vector) -> float:
        """Return h = xᵀ(XᵀX)⁻¹x for a row x. The variance of xᵀb is σ²h."""
        return float(row @ self.xtx_inverse @ row)

    def _interval(self, variance_factor: float) -> tuple[float, float]:
        """Return ŷ₀ ± t* s √v, where v is h for the mean and 1 + h for a new response."""
        margin = self.t_critical * self.sigma * np.sqrt(variance_factor)
        return float(self.fit_at - margin), float(self.fit_at + margin)

    def _digits_of(self, coefficients: Vector) -> float:
        """Return how many digits these coefficients share with the solver's, from 0 to 16.

        That is −log₁₀ of the largest relative difference.
        """
        fit = self._exercise.fit
        std_errors = fit.default_covariance().std_errors(fit.estimated.coordinates)
        # A coefficient that is truly 0 has no digits to share, so the difference is taken relative
        # to its standard error. In an exact fit that is 0 too, and a millionth of |Y|/|x| stands
        # in.
        floor = np.fmax(std_errors, 1e-6 * np.linalg.norm(self.Y) / np.linalg.norm(self.X, axis=0))
        sizes = np.fmax(np.abs(fit.estimated.values), floor)
        worst = np.max(np.abs(coefficients - fit.estimated.values) / np.where(sizes, sizes, 1))
        return float(np.nan_to_num(-np.log10(np.clip(worst, 1e-16, 1)))) + 0.0

    def _sections(self) -> list[tuple[str, list[Line]]]:
        """Return each heading of the worksheet with the lines under it."""
        sections: list[tuple[str, list[Line]]] = []
        for line in self._worksheet():
            if isinstance(line, Heading):
                sections.append((line, []))
            else:
                sections[-1][1].append(line)
        return sections

    def _title(self) -> str:
        return f"{self._exercise.fit.design.formula}, worked by the textbook formulas"

    def _worksheet(self) -> Iterator[Heading | Line]:
        """Yield the headings and lines of the worked solution, in order."""
        w = "" if self._exercise.weights is None else "W"
        xtx = rf"X^\top {w}X"
        n, p = self.n, self.p
        yield Heading("The data")
        yield self._legend()
        yield Array(Equation("X"), self.X)
        yield Array(Equation("Y"), self.Y)
        yield Heading("The normal equations")
        yield Array(Equation(xtx), self.xtx)
        yield Array(Equation(f"({xtx})^{{-1}}"), self.xtx_inverse)
        yield Array(Equation(rf"X^\top {w}Y"), self.xty)
        yield Array(Equation(rf"b = ({xtx})^{{-1}}X^\top {w}Y"), self.coefficients)
        yield Heading("Fitted values and residuals")
        yield Equation(rf"\hat y = Xb = {as_row(self.fitted)}")
        yield Equation(rf"e = y - \hat y = {as_row(self.residuals)}")
        rss, tss, df = number(self.rss), number(self.tss), self.df_residual
        total_df = "(n - 1)" if self._has_intercept else "n"
        yield Heading("Sums of squares")
        yield from self._sums_of_squares(w.lower())
        yield Equation(
            rf"\mathrm{{adjusted}}\,R^2 = 1 - "
            rf"\frac{{\mathrm{{RSS}} / (n - p)}}{{\mathrm{{TSS}} / {total_df}}}"
            rf" = 1 - \frac{{{rss} / {df}}}{{{tss} / {n - self._has_intercept}}} = "
            rf"{number(self.adj_r_squared)}"
        )
        yield Heading("Standard errors and tests")
        yield Equation(
            rf"s = \sqrt{{\frac{{\mathrm{{RSS}}}}{{n - p}}}} = "
            rf"\sqrt{{\frac{{{rss}}}{{{n} - {p}}}}} = {number(self.sigma)}"
        )
        roots = rf"s\,\sqrt{{\mathrm{{diag}}\,({xtx})^{{-1}}}}"
        yield Equation(rf"\mathrm{{SE}}(b) = {roots} = {as_row(self.std_errors)}")
        yield Equation(rf"t = b / \mathrm{{SE}}(b) = {as_row(self.t_values)}")
        if k := self.df_model:
            model_df = "(p - 1)" if self._has_intercept else "p"
            f = self.f_statistic
            yield Equation(
                rf"F = \frac{{\mathrm{{ESS}} / {model_df}}}{{\mathrm{{RSS}} / (n - p)}}"
                rf" = \frac{{{number(self.ess)} / {k}}}{{{rss} / {df}}} = {number(f)}"
            )
            p_value = p_text(f_p_value(f, k, df))
            yield Prose(f"On {k} and {df} degrees of freedom, its p-value is {p_value}.")
        if self._exercise.at is not None:
            yield Heading("Intervals at the chosen point")
            yield Equation(rf"x_0 = {as_row(self._exercise.at)}")
            offset = f" + {operand(self._exercise.offset_at)}" if self._exercise.offset_at else ""
            yield Equation(rf"\hat y_0 = x_0^\top b{offset} = {number(self.fit_at)}")
            yield Equation(rf"h = x_0^\top ({xtx})^{{-1}}x_0 = {number(self.leverage_at)}")
            yield from self._intervals()
        yield Heading("Against the solver")
        yield self._comparison("The normal equations", self.coefficients)

    def _legend(self) -> Prose:
        """Return the paragraph that says what Y, X and any W hold."""
        fit = self._exercise.fit
        design = fit.design
        kept = [design.column_names[j] for j in fit.kept]
        aliased = [design.column_names[j] for j in fit.aliased]
        response = " - ".join(map(str, [design.formula.response, *design.formula.offsets]))
        columns = f"The p = {self.p} columns of X are" if self.p > 1 else "X has p = 1 column,"
        words = f"Y is {response}, in n = {self.n} rows. {columns} {listing(kept, most=12)}."
        if aliased:
            words += f" Aliased, and so left out: {listing(aliased)}."
        if self._exercise.weights is not None:
            words += " W is diagonal, and holds the weights w."
        return Prose(words)

    def _sums_of_squares(self, w: str = "") -> Iterator[Line]:
        """Yield the lines for RSS, TSS, ESS and R². `w` is the symbol of the weights, if any."""
        total, explained = r"(y - \bar y)", r"(\hat y - \bar y)"
        weighted = rf"{w}\," if w else ""
        if not self._has_intercept:
            total, explained = "y", r"\hat y"
            yield Prose("With no intercept, R measures these about zero, not about the mean.")
        yield Equation(rf"\mathrm{{RSS}} = \sum {weighted}e^2 = {number(self.rss)}")
        yield Equation(rf"\mathrm{{TSS}} = \sum {weighted}{total}^2 = {number(self.tss)}")
        yield Equation(rf"\mathrm{{ESS}} = \sum {weighted}{explained}^2 = {number(self.ess)}")
        yield Equation(
            rf"R^2 = 1 - \frac{{\mathrm{{RSS}}}}{{\mathrm{{TSS}}}} = 1 - "
            rf"\frac{{{number(self.rss)}}}{{{number(self.tss)}}} = {number(self.r_squared)}"
        )

    def _intervals(self) -> Iterator[Line]:
        """Yield the lines for the confidence and prediction intervals at the chosen point."""
        t, h = number(self.t_critical), number(self.leverage_at)

        def interval(extra: str, limits: tuple[float, float]) -> Equation:
            figures = rf"{number(self.fit_at)} \pm {t} \times {operand(self.sigma)} \times"
            formula = rf"\hat y_0 \pm t^*\,s\,\sqrt{{{extra}h}}"
            return Equation(rf"{formula} = {figures} \sqrt{{{extra}{h}}} = ({as_row(limits)})")

        yield Prose(
            f"For {percent(self._exercise.level)} on {self.df_residual} degrees of freedom, "
            f"t* = {t}. The confidence interval for the mean:"
        )
        yield interval("", self.confidence_interval)
        yield Prose("The prediction interval for one new response:")
        yield interval("1 + ", self.prediction_interval)

    def _comparison(self, method: str, coefficients: Vector) -> Prose:
        """Return a paragraph on how closely the coefficients from `method` match the solver's."""
        digits = self._digits_of(coefficients)
        gap = np.abs(coefficients - self._exercise.fit.estimated.values).max()
        words = (
            f"{method} and lm's solver agree to {int(digits)} digits; "
            f"the largest difference is {gap:.1g}."
        )
        if digits < TRUSTED_DIGITS:
            words += (
                " The normal equations lose digits here, because squaring the data squares its "
                "condition number. Trust lm's figures. Centring the predictors, or poly() for "
                "powers, would help the hand method."
            )
        return Prose(words)


def p_text(p_value: Vector | float) -> str:
    """Write a p-value to four significant digits, as R would."""
    return format_p_values([float(p_value)], 4)[0]
