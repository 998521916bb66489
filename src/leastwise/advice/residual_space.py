"""Residuals from which further columns can be taken out, without refitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.fitting.fitted_rows import FittedChunk


@dataclass(frozen=True)
class Residuals:
    errors: Vector  # weighted
    q: Matrix  # orthonormal rows that span everything taken out so far

    @classmethod
    def of(cls, rows: FittedChunk) -> "Residuals":
        return cls(rows.errors, rows.q)

    @property
    def df(self) -> int:
        return len(self.errors) - len(self.q)

    @cached_property
    def rss(self) -> float:
        return float(self.errors @ self.errors)

    @cached_property
    def hat(self) -> Vector:
        return np.asarray(np.einsum("ij,ij->j", self.q, self.q))

    @cached_property
    def standardized(self) -> Vector:
        """NaN where the leverage is 1."""
        return self.errors / np.sqrt(
            self.rss / self.df * np.where(self.hat < 1 - 1e-8, 1 - self.hat, np.nan)
        )

    @property
    def studentized(self) -> Vector:
        r = self.standardized
        return r * np.sqrt((self.df - 1) / np.maximum(self.df - r * r, 0))

    def new_directions(self, columns: Matrix) -> Matrix:
        """An orthonormal basis for what the (weighted) columns add."""
        lengths = np.linalg.norm(columns, axis=1, keepdims=True)
        columns = columns / np.where(lengths, lengths, 1)
        left_over = columns - (columns @ self.q.T) @ self.q
        squares, axes = np.linalg.eigh(left_over @ left_over.T)
        new = squares > 1e-10
        return np.asarray((axes[:, new] / np.sqrt(squares[new])).T @ left_over)

    def without(self, directions: Matrix) -> "Residuals":
        return Residuals(
            self.errors - (directions @ self.errors) @ directions, np.vstack([self.q, directions])
        )
