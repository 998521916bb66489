"""A few rows under suspicion: how to name them, and what the fit would be without them."""

from dataclasses import dataclass

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Indices, Mask, Matrix, Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing

MOST_NAMED = 5  # a message names at most this many rows
NOTABLE_MOVE = 0.5  # a coefficient that moves by fewer standard errors is not quoted
_STEADY_SIGMA = 0.97  # a residual standard error that keeps this share of its size hardly falls


@dataclass(frozen=True)
class Suspects:
    """Some rows of a fit. An empty set of suspects is false."""

    fitted: FittedChunk
    rows: Indices  # positions within `fitted`, the worst first

    @classmethod
    def ranked(cls, fitted: FittedChunk, chosen: Mask, sizes: Vector) -> "Suspects":
        """The rows that the mask `chosen` selects, in descending order of `sizes`."""
        rows = np.flatnonzero(chosen)
        return cls(fitted, rows[np.argsort(-sizes[rows], kind="stable")])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Mask) -> "Suspects":
        return Suspects(self.fitted, self.rows[chosen])

    @property
    def labels(self) -> list[str]:
        return [str(label) for label in self.fitted.chunk[self.rows].names().labels]

    @property
    def quoted_labels(self) -> list[str]:
        return self.fitted.chunk[self.rows].names().in_prose()

    def __str__(self) -> str:
        return f"{self.either('row', 'rows')} {listing(self.quoted_labels, most=MOST_NAMED)}"

    def either(self, one: str, several: str) -> str:
        """The singular wording if there is one suspect, and otherwise the plural."""
        return one if len(self) == 1 else several

    def with_and_without(self) -> str:
        """The advice to fit both ways, with the `subset=` that omits the rows if that is simple."""
        advice = f"report the fit with and without {self.either('it', 'them')}"
        if self.fitted.fit.design.recipe.subset or len(self) > 10:
            return advice
        numbers = ",".join(map(str, np.sort(self.fitted.chunk.positions()[self.rows]) + 1))
        return f'{advice}: subset="-c({numbers})"'

    def without(self) -> str:
        """The opening of a sentence about deleting the rows, such as "Without row 7"."""
        return f"Without {self.either(str(self), 'them')}"

    def effect_of_deleting(self) -> str:
        """A sentence on the coefficient that would move most if the rows were deleted."""
        deletion = self.deletion()
        effect = (
            deletion.coefficient_change() if deletion else "some coefficient cannot be estimated"
        )
        return f"{self.without()}, {effect}."

    def deletion(self) -> "Deletion | None":
        """The fit without these rows, or None if the other rows cannot determine it.

        Nothing is refitted. With Qₛ the suspects' rows of Q and eₛ their weighted residuals, the
        estimate in coordinates falls by the pull (I − QₛᵀQₛ)⁻¹ Qₛᵀeₛ.
        """
        fit = self.fitted.fit
        q = self.fitted.q[:, self.rows]
        residuals = self.fitted.weighted_residuals[self.rows]
        hidden = int(fit.effects.hold_intercept)  # the effects' own axes span the intercept's
        q = np.vstack([q[hidden:], fit.effects.columns_of_q(self.fitted.matrix[self.rows])])
        remaining = np.eye(len(q)) - q @ q.T
        df = fit.df_residual - len(self)
        if df < 1 or not len(q) or np.linalg.eigvalsh(remaining)[0] < 1e-10:
            return None
        pull = np.linalg.solve(remaining, q @ residuals)
        rss = max(float(fit.residual_squares - residuals @ residuals - (q @ residuals) @ pull), 0)
        pull = np.append(np.zeros(hidden), pull[: fit.rank - hidden])
        return Deletion(self, pull, remaining, (rss / df) ** 0.5, df)


@dataclass(frozen=True)
class Deletion:
    """What a least-squares fit would be without some of its rows."""

    suspects: Suspects
    pull: Vector  # how far the suspects move the fit, on axes in which the bread is the identity
    remaining: Matrix  # QᵀQ over the other rows
    sigma: float  # the residual standard error of the other rows
    df: int  # their residual degrees of freedom

    @property
    def moves(self) -> Vector:
        """The change in each kept coefficient when the suspects are deleted."""
        return -self.suspects.fitted.fit.estimated.coordinates @ self.pull

    @property
    def residuals(self) -> Vector:
        """Every row's weighted residual from the fit to the non-suspects.

        The formula holds only for a fit with no absorbed effects.
        """
        fitted = self.suspects.fitted
        return fitted.weighted_residuals + self.pull @ fitted.q

    @property
    def studentized(self) -> Vector:
        """Each suspect's residual, over the standard error of predicting it from the others."""
        rows = self.suspects.rows
        q = self.suspects.fitted.q[:, rows]
        variances = 1 + np.einsum("ij,ij->j", q, np.linalg.solve(self.remaining, q))
        return np.asarray(self.residuals[rows] / (self.sigma * np.sqrt(variances)))

    @property
    def in_standard_errors(self) -> Vector:
        """The size of each coefficient's move, in standard errors of the full fit."""
        return sizes_of_moves(self.suspects.fitted.fit, self.moves)

    @property
    def changes_little(self) -> bool:
        """Whether no coefficient moves notably, and the residual standard error hardly falls."""
        is_steady = self.sigma > _STEADY_SIGMA * self.suspects.fitted.fit.scale
        return bool(is_steady and (self.in_standard_errors < NOTABLE_MOVE).all())

    def coefficient_change(self) -> str:
        """A clause on the coefficient that moves by the most standard errors."""
        fit = self.suspects.fitted.fit
        most = int(self.in_standard_errors.argmax())
        if self.in_standard_errors[most] < NOTABLE_MOVE:
            return "no coefficient moves much"
        before = fit.estimated.values[most]
        return (
            f"{column_in_prose(fit, most)} {movement(before, before + self.moves[most])} "
            f"({self.in_standard_errors[most]:.1f} standard errors)"
        )

    def sigma_change(self) -> str:
        change = movement(self.suspects.fitted.fit.scale, self.sigma)
        return f"the residual standard error {change}"


def sizes_of_moves(fit: Fit, moves: Vector) -> Vector:
    """The absolute `moves` of the kept coefficients, in the fit's default standard errors.

    Unless it is the only coefficient, the intercept gets -1, so that it is never the largest.
    """
    sizes: Vector = np.abs(moves) / fit.default_covariance().std_errors(fit.estimated.coordinates)
    if fit.design.formula.intercept and fit.rank > 1:
        sizes[0] = -1
    return sizes


def column_in_prose(fit: Fit, kept: int) -> str:
    """A name such as "the slope of x" for the coefficient at place `kept` among the kept ones."""
    if not (column := fit.kept[kept]):
        return "the intercept"
    (term,) = (term for term in fit.design.terms if column in term.columns)
    # A variable that is also in a power or a product has no single slope.
    others = (_names_in(other) for other in fit.design.terms if other is not term)
    is_alone = len(term.term) == 1 and all(map(_names_in(term).isdisjoint, others))
    is_slope = is_alone and term.width == 1 and not term.factors
    return f"the {'slope' if is_slope else 'coefficient'} of {fit.design.column_names[column]}"


def _names_in(term: CodedTerm) -> set[str]:
    return {name for variable in term.term.variables for name in variable.names()}


def movement(before: float, after: float) -> str:
    """A phrase such as "rises from 1.2 to 3.4"."""
    if in_prose(before) == in_prose(after):
        return f"stays at {in_prose(before)}"
    return f"{'rises' if after > before else 'falls'} from {in_prose(before)} to {in_prose(after)}"
