"""The saved format. It is data only: expressions are text for our own parser."""

from typing import Annotated, Any, Final, Literal, TypeAlias

from pydantic import Field, JsonValue

from leastwise.data.sources.columns import ColumnKind
from leastwise.support.records import Count, MatrixRows, Number, Record, Size

FORMAT: Final = "leastwise model"
FORMAT_OF_SEVERAL: Final = "leastwise models"
VERSION: Final = 3


Statistics = dict[str, list[Number] | list[str]]


class SavedFormula(Record):
    response: str | None
    terms: list[Annotated[list[str], Field(min_length=1)]]
    intercept: bool
    offsets: list[str]
    typed: str | None
    absorbed: list[Annotated[list[str], Field(min_length=1)]] = []


class SavedVariable(Record):
    suffixes: Annotated[list[str], Field(min_length=1)]
    levels: list[str]
    contrast: (
        Literal["treatment", "sum", "helmert", "poly"] | dict[str, list[Number]]
    )  # or by column


class SavedDesign(Record):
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


class SavedGroup(Record):
    grouping: SavedDesign
    cell: list[str | tuple[Number, Number]]  # a number comes with the remainder that it lacks


class SavedTriangle(Record):
    """Each matrix holds its rows from the diagonal on."""

    r: list[list[Number]]
    shift: list[Number]
    slack: list[Size]
    count: Annotated[Count, Field(ge=1)]
    products_high: list[list[Number]] | None
    products_low: list[list[Number]] | None


class SavedObservations(Record):
    used: Count
    incomplete: Count
    log_weights: Number
    least_weight: Size
    greatest_weight: Size


class SavedSolution(Record):
    """Stored, and not only recomputed, so that predictions keep their last bit."""

    coefficients: list[Number]
    shifted_coefficients: list[Number]
    rss: Size


class SavedSteps(Record):
    moves: list[str]
    columns: dict[str, list[float | None]]


class SavedHC(Record):
    name: Literal["HC0", "HC1", "HC2", "HC3", "HC4"]


class SavedNeweyWest(Record):
    name: Literal["NeweyWest"]
    lags: Count | None


class SavedCR1(Record):
    name: Literal["CR1"]
    by: list[str]  # empty if the clusters were given as an array
    is_default: bool = False  # whether the number of clusters chose this kind
    advises_cr2: bool = False


class SavedCR2(Record):
    """Each stack has a flattened matrix for each principal component, and none for a cluster."""

    name: Literal["CR2"]
    by: list[str]
    is_default: bool = False
    kernel: MatrixRows
    own: MatrixRows
    shared: MatrixRows
    overlap: MatrixRows
    mean: MatrixRows


class SavedBriefCR2(Record):
    name: Literal["CR2 in brief"]
    by: list[str]
    is_default: bool
    by_coefficient: list[Size]
    of_all_slopes: Number | None


class SavedBootstrap(Record):
    name: Literal["Bootstrap"]
    by: list[str] | None  # None for rows
    seed: Annotated[int, Field(ge=0)]
    moves: MatrixRows
    blind: MatrixRows


SavedKind: TypeAlias = (
    SavedHC | SavedNeweyWest | SavedCR1 | SavedCR2 | SavedBriefCR2 | SavedBootstrap
)


class SavedCovariance(Record):
    kind: Annotated[SavedKind, Field(discriminator="name")]
    df: Count | None  # None for z tests
    description: str
    remarks: list[str]
    meat: MatrixRows
    unseen: MatrixRows  # principal axes


class SavedEstimator(Record):
    name: str  # in the registry
    options: dict[str, JsonValue]
    state: dict[str, Any]  # which the estimator itself checks


class SavedOccupancy(Record):
    nests: list[tuple[str, str]]
    cells: dict[str, list[Number]]  # by the label of a factor, or of a column of two values
    weights: list[Size]


class SavedFacts(Record):
    """What a fresh model would read its rows for."""

    margins: SavedTriangle | None
    occupancy: SavedOccupancy
    smearing: Number | None


class SavedModel(Record):
    format: Literal["leastwise model"]
    version: Literal[1, 2, 3]
    design: SavedDesign
    triangle: SavedTriangle
    tally: SavedObservations
    solution: SavedSolution
    covariates: dict[str, Annotated[list[Number], Field(max_length=2)]]
    extents: dict[str, tuple[Number, Number]] = {}
    residual_names: list[str]
    residuals: list[Number] | None  # None if its summary shows none
    chosen_by: str | None
    steps: SavedSteps | None
    vcov: SavedCovariance | None = None
    estimator: SavedEstimator
    facts: SavedFacts | None = None  # None if it was first saved in an earlier version


class SavedModels(Record):
    """The models of several groups or responses."""

    format: Literal["leastwise models"]
    version: Literal[3]
    responses: list[str]
    formula: str
    grouping: SavedDesign
    cells: Annotated[list[list[str | tuple[Number, Number]]], Field(min_length=1)]
    keyless: Count
    # For each group in turn, the model of each response, or else why there is none.
    models: list[SavedModel | str]
