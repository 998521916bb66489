"""Keeping a few rows of many: a sample, and the extremes, each whole and with its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.arrays import Indices, Labels, Mask, Matrix
from leastwise.sources.chunk import Chunk, Origin
from leastwise.sources.columns import Column, Factor, Logical, Times, is_missing, numbers_in

EXTREMES = 100  # of each kind


@dataclass(frozen=True)
class Excerpt:
    """Rows that no longer hold on to the chunk that they came from."""

    columns: dict[str, Column]
    labels: Labels
    positions: Indices

    @classmethod
    def of(cls, chunk: Chunk, rows: Indices) -> "Excerpt":
        part = chunk[rows]
        return cls(dict(part.columns), part.labels(), part.positions())

    @classmethod
    def joined(cls, parts: Sequence["Excerpt"]) -> "Excerpt":
        parts = [part for part in parts if len(part.positions)] or parts[:1]
        columns = {
            name: _concatenate([part.columns[name] for part in parts]) for name in parts[0].columns
        }
        return cls(
            columns,
            np.concatenate([p.labels for p in parts]),
            np.concatenate([p.positions for p in parts]),
        )

    def __getitem__(self, rows: Indices) -> "Excerpt":
        return Excerpt(
            {name: c[rows] for name, c in self.columns.items()},
            self.labels[rows],
            self.positions[rows],
        )

    def chunk(self) -> Chunk:
        return Chunk(self.columns, len(self.labels), Origin(0, self.labels.view))


@dataclass(frozen=True)
class Sampling:
    """A random sample, and the rows with the highest scores. Selections of chunks merge."""

    samples: list[Excerpt]
    extremes: Excerpt
    scores: Matrix  # of the extremes, a row for each kind

    @classmethod
    def of(cls, chunk: Chunk, share: float, scores: Matrix) -> "Sampling":
        sampled = np.flatnonzero(_lottery(chunk.positions()) < share)
        highest = _highest(scores if share < 1 else scores[:0])
        return cls([Excerpt.of(chunk, sampled)], Excerpt.of(chunk, highest), scores[:, highest])

    def merge(self, other: "Sampling") -> "Sampling":
        scores = np.hstack([self.scores, other.scores])
        highest = _highest(scores)
        extremes = Excerpt.joined([self.extremes, other.extremes])[highest]
        return Sampling(self.samples + other.samples, extremes, scores[:, highest])

    def rows(self) -> tuple[Excerpt, Mask, Mask]:
        """All of them in the data's order, with which are sampled and which extreme."""
        sample = Excerpt.joined(self.samples)
        both = Excerpt.joined([sample, self.extremes])
        positions, firsts = np.unique(both.positions, return_index=True)
        return (
            both[firsts],
            np.isin(positions, sample.positions),
            np.isin(positions, self.extremes.positions),
        )


def _lottery(positions: Indices) -> Matrix:
    """A uniform number for each position, the same however the rows are chunked (SplitMix64)."""
    state = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return (state >> np.uint64(11)) / 2.0**53


def _highest(scores: Matrix) -> Indices:
    if scores.shape[1] <= EXTREMES and len(scores):
        return np.arange(scores.shape[1])
    return np.unique(
        np.array([np.argpartition(-row, EXTREMES)[:EXTREMES] for row in scores], np.intp)
    )


def _concatenate(parts: Sequence[Column]) -> Column:
    # A part in which a column is wholly missing does not know its kind.
    model = next((part for part in parts if not is_missing(part).all()), parts[0])
    if not isinstance(model, Factor) and not any(
        isinstance(p, Factor) and (p.codes >= 0).any() for p in parts
    ):
        values = np.concatenate([numbers_in(part) for part in parts])
        return replace(model, values=values) if isinstance(model, Logical | Times) else values
    factors = [
        part if isinstance(part, Factor) else Factor.of_numbers(numbers_in(part)) for part in parts
    ]
    keys: dict[str, Any] = {}
    for factor in factors:
        used = (
            range(len(factor.levels))
            if factor.keeps_unused
            else np.unique(factor.codes[factor.codes >= 0])
        )
        keys |= {factor.levels[code]: factor.keys and factor.keys[code] for code in used}
    levels = list(keys)
    codes = np.concatenate([factor.codes_among(levels) for factor in factors])
    first = next(part for part in (model, *parts) if isinstance(part, Factor))
    return replace(
        first, codes=codes, levels=levels, keys=list(keys.values()) if all(keys.values()) else None
    )
