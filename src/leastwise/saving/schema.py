"""The saved format. It is data only: expressions are text for our own parser."""

from typing import Annotated, Final, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from leastwise.data.sources.columns import ColumnKind
from leastwise.support.errors import LeastwiseError

FORMAT: Final = "leastwise model"
VERSION: Final = 3

Number = Annotated[float, Field(gt=-1e300, lt=1e300)]
Size = Annotated[float, Field(ge=0, lt=1e300)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Statistics = dict[str, list[Number] | list[str]]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class SavedFormula(_Record):
    response: str | None
    terms: list[Annotated[list[str], Field(min_length=1)]]
    intercept: bool
    offsets: list[str]
    typed: str | None
    absorbed: list[Annotated[list[str], Field(min_length=1)]] = []


class SavedVariable(_Record):
    suffixes: Annotated[list[str], Field(min_length=1)]
    levels: list[str]
    contrast: (
        Literal["treatment", "sum", "helmert", "poly"] | dict[str, list[Number]]
    )  # or by column


class SavedDesign(_Record):
    formula: SavedFormula
    columns: list[str]
    weights: str | None
    subset: str | None
    also_complete: list[str]
    statistics: Statistics
    subset_statistics: Statistics
    variables: dict[str, SavedVariable]
    kinds: dict[str, ColumnKind]
    zones: dict[str, Annotated[str, Field(min_length=1)]] = {}
    decimal: Literal[".", ","] | None = None
    percentages: list[str] = []
    other_responses: list[str] = []
    group: "SavedGroup | None" = None


class SavedGroup(_Record):
    grouping: SavedDesign
    cell: list[str | tuple[Number, Number]]  # a number comes with the remainder that it lacks


class SavedTriangle(_Record):
    """Each matrix holds its rows from the diagonal on."""

    r: list[list[Number]]
    shift: list[Number]
    slack: list[Size]
    count: Annotated[Count, Field(ge=1)]
    products_high: list[list[Number]] | None
    products_low: list[list[Number]] | None


class SavedObservations(_Record):
    used: Count
    incomplete: Count
    log_weights: Number
    least_weight: Size
    greatest_weight: Size


class SavedSolution(_Record):
    """Stored, and not only recomputed, so that predictions keep their last bit."""

    coefficients: list[Number]
    shifted_coefficients: list[Number]
    rss: Size


class SavedSteps(_Record):
    moves: list[str]
    columns: dict[str, list[float | None]]


Rows: TypeAlias = list[list[Number]]


class SavedHC(_Record):
    name: Literal["HC0", "HC1", "HC2", "HC3", "HC4"]


class SavedNeweyWest(_Record):
    name: Literal["NeweyWest"]
    lags: Count | None


class SavedCR1(_Record):
    name: Literal["CR1"]
    by: list[str]  # empty if the clusters were given as an array
    is_default: bool = False  # whether the number of clusters chose this kind
    advises_cr2: bool = False


class SavedCR2(_Record):
    """Each stack has a flattened matrix for each principal component, and none for a cluster."""

    name: Literal["CR2"]
    by: list[str]
    is_default: bool = False
    kernel: Rows
    own: Rows
    shared: Rows
    overlap: Rows
    mean: Rows


class SavedBriefCR2(_Record):
    name: Literal["CR2 in brief"]
    by: list[str]
    is_default: bool
    by_coefficient: list[Size]
    of_all_slopes: Number | None


class SavedBootstrap(_Record):
    name: Literal["Bootstrap"]
    by: list[str] | None  # None for rows
    seed: Annotated[int, Field(ge=0)]
    moves: Rows
    blind: Rows


SavedKind: TypeAlias = (
    SavedHC | SavedNeweyWest | SavedCR1 | SavedCR2 | SavedBriefCR2 | SavedBootstrap
)


class SavedCovariance(_Record):
    kind: Annotated[SavedKind, Field(discriminator="name")]
    df: Count
    description: str
    remarks: list[str]
    meat: Rows
    unseen: Rows  # principal axes


class SavedEffect(_Record):
    place: Count  # in the formula
    levels: list[list[Number] | list[str]]  # by variable
    remainders: list[list[Number] | None] = []  # of levels that have too many digits for a float
    values: Annotated[list[Number], Field(min_length=1)]
    null: Rows


class SavedAbsorption(_Record):
    effects: Annotated[list[SavedEffect], Field(min_length=1)]
    sets: list[tuple[list[Count], list[Count]]]
    rank: Count
    is_rank_exact: bool
    singletons: Count
    total_squares: Number


class SavedDeparture(_Record):
    """Of another estimator from least squares."""

    method: Literal["mm", "huber", "ar1"]
    move: list[Number]
    sigma: Annotated[float, Field(gt=0, lt=1e300)]
    meat: Rows
    lone_rows: Rows  # principal axes
    slight: Count = 0  # rows of little weight
    rho: Annotated[float, Field(gt=-1, lt=1)] = 0.0


class SavedPenalty(_Record):
    method: Literal["lasso", "ridge"]
    choice: Size | Literal["min", "1se"]
    curve: list[tuple[Size, Size, Size]]  # penalties, with their errors and standard errors
    folds: str


class SavedOccupancy(_Record):
    nests: list[tuple[str, str]]
    cells: dict[str, list[Number]]  # by the label of a factor, or of a column of two values
    weights: list[Size]


class SavedFacts(_Record):
    """What a fresh model would read its rows for."""

    margins: SavedTriangle | None
    occupancy: SavedOccupancy
    smearing: Number | None


class SavedModel(_Record):
    format: Literal["leastwise model"]
    version: Literal[1, 2, 3]
    design: SavedDesign
    triangle: SavedTriangle
    tally: SavedObservations
    solution: SavedSolution
    covariates: dict[str, Annotated[list[Number], Field(max_length=2)]]
    extents: dict[str, tuple[Number, Number]] = {}
    residual_names: list[str]
    residuals: list[Number] | None  # a pickle keeps the rows instead
    chosen_by: str | None
    steps: SavedSteps | None
    vcov: SavedCovariance | None = None
    absorption: SavedAbsorption | None = None
    departure: SavedDeparture | None = None
    penalty: SavedPenalty | None = None
    facts: SavedFacts | None = None  # a pickle keeps the rows instead


def require_agreement(condition: bool, part: str) -> None:
    if not condition:
        raise LeastwiseError(f"The entry for its {part} does not agree with the rest.")
