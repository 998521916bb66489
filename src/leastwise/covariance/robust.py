"""Sandwich covariances. Each kind is a way to estimate the meat from the scores qᵢ eᵢ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Matrix, Vector
from leastwise.covariance.covariance import Covariance
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.operand import Operand
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.errors import LeastwiseError, plural, require_choice, require_count, warn
from leastwise.fitting.arguments import PerRow, columns_used, per_row
from leastwise.fitting.fitted_rows import FittedChunk, FittedRows
from leastwise.formula.syntax import Chain
from leastwise.linalg.basics import cross_products
from leastwise.sources.columns import LARGEST_EXACT_INTEGER, Factor

# What each squared residual is multiplied by, given the leverage h, n rows and p coefficients.
# White (1980), MacKinnon and White (1985), Cribari-Neto (2004).
_INFLATIONS: dict[str, Callable[[FittedChunk, int, int], Any]] = {
    "HC0": lambda rows, n, p: 1.0,
    "HC1": lambda rows, n, p: np.divide(n, n - p),
    "HC2": lambda rows, n, p: 1 / (1 - rows.hat),
    "HC3": lambda rows, n, p: 1 / (1 - rows.hat) ** 2,
    "HC4": lambda rows, n, p: 1 / (1 - rows.hat) ** np.minimum(4, n * rows.hat / p),
}


@dataclass(frozen=True, eq=False)
class Cluster:
    """Standard errors that allow any correlation within groups of rows.

    They carry the HC1 correction, G/(G − 1) × (n − 1)/(n − p). Tests have G − 1 df.

    Attributes:
        by: A column, an expression such as `"interaction(firm, year)"`, or an array.
    """

    by: PerRow


@dataclass(frozen=True)
class NeweyWest:
    """Standard errors that allow correlation between nearby rows, taken in the data's order.

    Bartlett weights, with no prewhitening and no small-sample correction.

    Attributes:
        lags: How many rows apart the correlation may reach. By default, ⌊4 (n/100)^(2/9)⌋.
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            require_count("lags", self.lags)


Kind: TypeAlias = str | Cluster | NeweyWest | None


def is_classical(kind: Kind) -> bool:
    if isinstance(kind, Cluster | NeweyWest):
        return False
    if kind is not None:
        require_choice(
            "vcov, unless it is a Cluster or NeweyWest,",
            kind.upper() if isinstance(kind, str) and kind != "classical" else kind,
            ["classical", *_INFLATIONS],
        )
    return kind in (None, "classical")


def robust_covariance(rows: FittedRows, kind: Kind) -> Covariance:
    if isinstance(kind, Cluster):
        covariance = _clustered(rows, kind)
    elif isinstance(kind, NeweyWest):
        covariance = _newey_west(rows, kind)
    else:
        covariance = _heteroscedastic(rows, str(kind).upper())
    if rows.estimate.df_residual:
        return covariance
    return replace(covariance, meat=np.full((rows.estimate.rank,) * 2, np.nan))


def _heteroscedastic(rows: FittedRows, kind: str) -> Covariance:
    n, p = rows.estimate.nobs, rows.estimate.rank

    def meat(chunk: FittedChunk) -> tuple[Matrix, str | None]:
        inflation = _INFLATIONS[kind](chunk, n, p)
        scores = chunk.q * (chunk.errors * np.sqrt(inflation))
        if np.ndim(inflation) and np.isinf(inflation).any():
            return np.full((p, p), np.nan), chunk.rows.chunk.name_row(int(inflation.argmax()))
        return cross_products(scores), None

    total, exact_row = rows.reduce(meat, lambda a, b: (a[0] + b[0], a[1] or b[1]), any_order=True)
    if exact_row and n > p:
        warn(
            f"{kind} standard errors are undefined, because {exact_row} has leverage 1. Use HC1, "
            "or leave that row out."
        )
    return Covariance(rows.estimate, n - p, total, f"heteroscedasticity-consistent ({kind})")


@dataclass(frozen=True)
class _GroupSums:
    """Sums of scores by group. They are pooled only now and then, so that merging stays linear."""

    keys: list[NDArray[Any]]
    sums: list[Matrix]

    def merge(self, other: "_GroupSums") -> "_GroupSums":
        both = _GroupSums(self.keys + other.keys, self.sums + other.sums)
        return both.pooled() if sum(map(len, both.keys[1:])) > len(both.keys[0]) else both

    def pooled(self) -> "_GroupSums":
        parts = [keys for keys in self.keys if len(keys)] or self.keys
        if len({keys.dtype for keys in parts}) > 1:
            raise LeastwiseError("The clusters are numbers in some rows and text in others.")
        keys, groups = np.unique(np.concatenate(parts), return_inverse=True)
        return _GroupSums([keys], [_sum_by(groups, np.hstack(self.sums), len(keys))])


def _clustered(rows: FittedRows, cluster: Cluster) -> Covariance:
    """Liang and Zeger (1986)."""
    by, source = per_row(
        "cluster",
        cluster.by.lstrip("~ ") if isinstance(cluster.by, str) else cluster.by,
        rows.source,
    )
    if by is None or (isinstance(by, Chain) and "+" in by.operators):
        raise LeastwiseError(
            "Cluster takes one column, expression or array. Two-way clustering is not offered."
        )

    def by_group(chunk: FittedChunk) -> _GroupSums:
        keys, groups = _groups(
            evaluate_frozen(by, chunk.rows.chunk, chunk.estimate.design.recipe.learned), chunk
        )
        return _GroupSums(
            [keys], [_sum_by(groups, (chunk.q * chunk.errors)[:, chunk.counted], len(keys))]
        )

    columns, with_clusters = columns_used([by], source), replace(rows, source=source)
    found = despite_stray_cells(
        source, lambda: with_clusters.reduce(by_group, _GroupSums.merge, columns, any_order=True)
    )
    (sums,) = found.pooled().sums
    n, p, count = rows.estimate.nobs, rows.estimate.rank, sums.shape[1]
    if count < 2:
        raise LeastwiseError(f"Clustered errors need at least two clusters, and {by} has one.")
    correction = count / (count - 1) * (n - 1) / max(n - p, 1)
    name = by.text.replace("`(cluster)`", "the given groups")
    return Covariance(
        rows.estimate,
        count - 1,
        correction * sums @ sums.T,
        f"clustered by {name} ({count:,} clusters)",
    )


def _groups(x: Operand, chunk: FittedChunk) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if x.is_constant:
        raise x.must_be("a column, to define clusters")
    if (absent := x.missing()).any():
        raise LeastwiseError(
            f"The cluster {x.expression} is missing in {x.chunk.name_row(int(absent.argmax()))}."
        )
    if isinstance(x.value, Factor):
        codes, groups = np.unique(x.value.codes[chunk.counted], return_inverse=True)
        return np.array(x.value.levels, object)[codes], groups
    if np.abs(x.vector()).max(initial=0) > LARGEST_EXACT_INTEGER:
        raise x.must_be("text to define clusters: its numbers are too long to tell apart")
    return np.unique(x.vector()[chunk.counted], return_inverse=True)


def _sum_by(groups: NDArray[np.intp], scores: Matrix, count: int) -> Matrix:
    sums = np.array([np.bincount(groups, row, count) for row in scores], float)
    return sums.reshape(len(scores), count)


@dataclass(frozen=True)
class _Run:
    """The meat of a run of rows, and the scores at its ends, which pair with its neighbours'."""

    meat: Matrix
    head: Matrix
    tail: Matrix
    lags: int

    @classmethod
    def of(cls, scores: Matrix, lags: int) -> "_Run":
        return cls(
            _bartlett(scores, lags),
            scores[:, :lags].copy(),
            scores[:, max(scores.shape[1] - lags, 0) :].copy(),
            lags,
        )

    def merge(self, other: "_Run") -> "_Run":
        lags = self.lags
        across = (
            _bartlett(np.hstack([self.tail, other.head]), lags)
            - _bartlett(self.tail, lags)
            - _bartlett(other.head, lags)
        )
        tail = np.hstack([self.tail, other.tail])
        head = np.hstack([self.head, other.head])[:, :lags]
        return _Run(
            self.meat + other.meat + across, head, tail[:, max(tail.shape[1] - lags, 0) :], lags
        )


def _bartlett(scores: Matrix, lags: int) -> Matrix:
    """Σ (1 − |i − j| / (lags + 1)) sᵢ sⱼᵀ, which is the mean square of the moving sums."""
    running = np.pad(scores, [(0, 0), (lags + 1, lags)]).cumsum(axis=1)
    windows: Vector = running[:, lags + 1 :] - running[:, : -(lags + 1)]
    return windows @ windows.T / (lags + 1)


def _newey_west(rows: FittedRows, kind: NeweyWest) -> Covariance:
    """Newey and West (1987)."""
    n = rows.estimate.nobs
    lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1) if kind.lags is None else int(kind.lags)
    if lags >= n:
        raise LeastwiseError(f"lags must be less than the number of rows, {n:,}.")
    run = rows.reduce(
        lambda chunk: _Run.of((chunk.q * chunk.errors)[:, chunk.counted], lags), _Run.merge
    )
    return Covariance(
        rows.estimate, rows.estimate.df_residual, run.meat, f"Newey-West ({plural(lags, 'lag')})"
    )
