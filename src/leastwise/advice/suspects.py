"""A few rows under suspicion: how to name them, and what the fit would be without them."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.support.arrays import Indices, Mask, Matrix, Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing

MOST_NAMED = 5


@dataclass(frozen=True)
class Suspects:
    fitted: FittedChunk
    rows: Indices  # the worst first

    @classmethod
    def ranked(cls, fitted: FittedChunk, chosen: Mask, sizes: Vector) -> "Suspects":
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
        return one if len(self) == 1 else several

    def with_and_without(self) -> str:
        """The advice to fit both ways, with the subset that does it."""
        advice = f"report the fit with and without {self.either('it', 'them')}"
        if self.fitted.fit.design.recipe.subset or len(self) > 10:
            return advice
        numbers = ",".join(map(str, np.sort(self.fitted.chunk.positions()[self.rows]) + 1))
        return f'{advice}: subset="-c({numbers})"'

    def without(self) -> str:
        return f"Without {self.either(str(self), 'them')}"

    def effect_of_deleting(self) -> str:
        deletion = self.deletion()
        effect = (
            deletion.coefficient_change() if deletion else "some coefficient cannot be estimated"
        )
        return f"{self.without()}, {effect}."

    def deletion(self) -> "Deletion | None":
        """In closed form. None if the other rows cannot determine the fit."""
        fit = self.fitted.fit
        q, residuals = self.fitted.q[:, self.rows], self.fitted.weighted_residuals[self.rows]
        hidden = int(fit.effects.hold_intercept)  # the effects' own axes span the intercept's
        q = np.vstack([q[hidden:], fit.effects.columns_of_q(self.fitted.matrix[self.rows])])
        remaining, df = np.eye(len(q)) - q @ q.T, fit.df_residual - len(self)
        if df < 1 or not len(q) or np.linalg.eigvalsh(remaining)[0] < 1e-10:
            return None
        pull = np.linalg.solve(remaining, q @ residuals)
        rss = max(float(fit.residual_squares - residuals @ residuals - (q @ residuals) @ pull), 0)
        pull = np.append(np.zeros(hidden), pull[: fit.rank - hidden])
        return Deletion(self, pull, remaining, (rss / df) ** 0.5, df)


@dataclass(frozen=True)
class Deletion:
    suspects: Suspects
    pull: Vector  # of the suspects on the fit, in its coordinates
    remaining: Matrix  # QᵀQ over the other rows
    sigma: float
    df: int

    @property
    def moves(self) -> Vector:
        """Of the coefficients."""
        return -self.suspects.fitted.fit.estimated.coordinates @ self.pull

    @property
    def residuals(self) -> Vector:
        """Of every row, weighted, from the fit to the others. No effects may be absorbed."""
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
        return sizes_of_moves(self.suspects.fitted.fit, self.moves)

    def coefficient_change(self) -> str:
        """Of the coefficient that moves most."""
        fit, most = self.suspects.fitted.fit, int(self.in_standard_errors.argmax())
        before = fit.estimated.values[most]
        return (
            f"{column_in_prose(fit, most)} {_movement(before, before + self.moves[most])} "
            f"({self.in_standard_errors[most]:.1f} standard errors)"
        )

    def sigma_change(self) -> str:
        movement = _movement(self.suspects.fitted.fit.scale, self.sigma)
        return f"the residual standard error {movement}"


def sizes_of_moves(fit: Fit, moves: Vector) -> Vector:
    """In standard errors. The intercept counts only if it is alone."""
    sizes: Vector = np.abs(moves) / fit.default_covariance().std_errors(fit.estimated.coordinates)
    if fit.design.formula.intercept and fit.rank > 1:
        sizes[0] = -1
    return sizes


def column_in_prose(fit: Fit, kept: int) -> str:
    if not (column := fit.kept[kept]):
        return "the intercept"
    is_slope = any(
        column in term.columns and term.width == 1 and not term.factors for term in fit.design.terms
    )
    return f"the {'slope' if is_slope else 'coefficient'} of {fit.design.column_names[column]}"


def _movement(before: float, after: float) -> str:
    if in_prose(before) == in_prose(after):
        return f"stays at {in_prose(before)}"
    return f"{'rises' if after > before else 'falls'} from {in_prose(before)} to {in_prose(after)}"
