"""A few rows under suspicion: how to name them, and what the fit would be without them."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Indices, Mask, Vector
from leastwise.covariance.covariance import Covariance
from leastwise.display.numbers import in_prose
from leastwise.errors import listing
from leastwise.fitting.sample import Sample

MOST_NAMED = 5


@dataclass(frozen=True)
class Suspects:
    sample: Sample
    rows: Indices  # the worst first

    @classmethod
    def ranked(cls, sample: Sample, chosen: Mask, sizes: Vector) -> "Suspects":
        rows = np.flatnonzero(chosen)
        return cls(sample, rows[np.argsort(-sizes[rows], kind="stable")])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Mask) -> "Suspects":
        return Suspects(self.sample, self.rows[chosen])

    @property
    def labels(self) -> list[str]:
        return [str(label) for label in self.sample.labels[self.rows]]

    @property
    def quoted_labels(self) -> list[str]:
        return self.sample.names[self.rows].in_prose()

    def __str__(self) -> str:
        return f"{self.either('row', 'rows')} {listing(self.quoted_labels, most=MOST_NAMED)}"

    def either(self, one: str, several: str) -> str:
        return one if len(self) == 1 else several

    def with_and_without(self) -> str:
        """The advice to fit both ways, with the subset that does it."""
        advice = f"report the fit with and without {self.either('it', 'them')}"
        if self.sample.fit.design.recipe.subset or len(self) > 10:
            return advice
        numbers = ",".join(map(str, np.sort(self.sample.positions[self.rows]) + 1))
        return f'{advice}: subset="-c({numbers})"'

    def without(self) -> str:
        return f"Without {self.either(str(self), 'them')}"

    def deletion(self) -> "Deletion | None":
        """In closed form. None if the other rows cannot determine the fit."""
        fit = self.sample.fit
        q, residuals = self.sample.q[:, self.rows], self.sample.weighted_residuals[self.rows]
        if fit.absorption:  # their axes span the intercept's
            q = np.vstack([q[1:], fit.absorption.axes(self.sample.matrix[self.rows])])
        remaining, df = np.eye(len(q)) - q @ q.T, fit.df_residual - len(self)
        if df < 1 or not len(q) or np.linalg.eigvalsh(remaining)[0] < 1e-10:
            return None
        pull = np.linalg.solve(remaining, q @ residuals)
        rss = max(float(fit.rss - residuals @ residuals - (q @ residuals) @ pull), 0)
        pull = np.append(0, pull[: fit.rank - 1]) if fit.absorption else pull
        return Deletion(self, -fit.estimated.coordinates @ pull, (rss / df) ** 0.5)


@dataclass(frozen=True)
class Deletion:
    suspects: Suspects
    moves: Vector  # of the coefficients
    sigma: float

    @property
    def in_standard_errors(self) -> Vector:
        """The intercept counts only if it is alone."""
        fit = self.suspects.sample.fit
        std_errors = Covariance.classical(fit).std_errors(fit.estimated.coordinates)
        sizes: Vector = np.abs(self.moves) / std_errors
        if fit.design.formula.intercept and fit.rank > 1:
            sizes[0] = -1
        return sizes

    def coefficient_change(self) -> str:
        """Of the coefficient that moves most."""
        fit, most = self.suspects.sample.fit, int(self.in_standard_errors.argmax())
        column, before = fit.kept[most], fit.estimated.values[most]
        is_slope = any(
            column in term.columns and term.width == 1 and not term.factors
            for term in fit.design.terms
        )
        name = fit.design.column_names[column]
        what = f"{'slope' if is_slope else 'coefficient'} of {name}" if column else "intercept"
        movement = _movement(before, before + self.moves[most])
        return f"the {what} {movement} ({self.in_standard_errors[most]:.1f} standard errors)"

    def sigma_change(self) -> str:
        movement = _movement(self.suspects.sample.fit.sigma, self.sigma)
        return f"the residual standard error {movement}"


def _movement(before: float, after: float) -> str:
    if in_prose(before) == in_prose(after):
        return f"stays at {in_prose(before)}"
    return f"{'rises' if after > before else 'falls'} from {in_prose(before)} to {in_prose(after)}"
