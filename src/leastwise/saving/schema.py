"""The saved format, as records that Pydantic checks when a file is read.

A file holds data only. Expressions are saved as text for the formula parser, and never as Python
code. The names of the fields are the keys in the file, so they cannot change within a version.
"""

from typing import Annotated, Any, Final, Literal, TypeAlias

from pydantic import Field, JsonValue

from leastwise.data.sources.columns import ColumnKind
from leastwise.support.records import Count, MatrixRows, Number, Record, Size

FORMAT: Final = "leastwise model"
FORMAT_OF_SEVERAL: Final = "leastwise models"
VERSION: Final = 3


# What a formula's functions learned from the data, such as the knots of a spline.
Statistics = dict[str, list[Number] | list[str]]


class SavedFormula(Record):
    """An expanded formula. Each term and absorbed effect is a list of its variables' text."""

    response: str | None
    terms: list[Annotated[list[str], Field(min_length=1)]]
    intercept: bool
    offsets: list[str]
    typed: str | None  # the right side as the user wrote it
    absorbed: list[Annotated[list[str], Field(min_length=1)]] = []
    endogenous: list[Count] = []  # the places of those terms
    instruments: list[Annotated[list[str], Field(min_length=1)]] = []
    bars: list[str] = []  # the random effects, each with its parentheses


class SavedVariable(Record):
    """How one predictor is coded as columns."""

    suffixes: Annotated[list[str], Field(min_length=1)]  # what its columns add to its name
    levels: list[str]  # empty unless it is a factor
    # The name of a standard contrast, or the user's own matrix as named columns.
    contrast: Literal["treatment", "sum", "helmert", "poly"] | dict[str, list[Number]]


class SavedDesign(Record):
    """All that is needed to turn new rows into the model's columns."""

    formula: SavedFormula
    columns: list[str]  # which of the names in the expressions are columns of the data
    weights: str | None
    subset: str | None
    unit: str | None = None
    time: str | None = None
    also_complete: list[str]  # further variables that had to be present for a row to be used
    statistics: Statistics
    subset_statistics: Statistics  # those of the functions in `subset`
    variables: dict[str, SavedVariable]
    kinds: dict[str, ColumnKind]  # the kind of each column of the data
    zones: dict[str, Annotated[str, Field(min_length=1)]] = {}  # the time zones of columns
    decimal: Literal[".", ","] | None = None  # the decimal mark in the files that were fitted
    percentages: list[str] = []  # the columns that those files wrote with a % sign
    # If the response is a factor, these are its levels for 0 and for 1.
    response_levels: tuple[str, str] | tuple[()] = ()
    other_responses: list[str] = []  # the rest of a cbind(), whose complete rows the model shares
    group: "SavedGroup | None" = None


class SavedGroup(Record):
    """The group to which one of the models of a `by=` was fitted."""

    grouping: SavedDesign  # the design of the variables in `by=`
    # The group's value of each variable. A number is a pair: the nearest float, and the remainder
    # of an integer that has too many digits for a float.
    cell: list[str | tuple[Number, Number]]


class SavedTriangle(Record):
    """The R factor of the weighted `[1, X, y] − shift`.

    Every matrix here is triangular or symmetric, so each row is saved from the diagonal on.
    """

    r: list[list[Number]]
    shift: list[Number]
    slack: list[Size]  # each column's rounding error beyond that of a Householder QR
    count: Annotated[Count, Field(ge=1)]  # the number of rows of positive weight
    # The two halves of the cross products in double-double precision, if the fit had those.
    products_high: list[list[Number]] | None
    products_low: list[list[Number]] | None


class SavedObservations(Record):
    """The counts and weights of the rows."""

    used: Count  # including rows of zero weight
    incomplete: Count  # the rows that were dropped for a missing value
    log_weights: Number  # the sum of the logarithms of the positive weights
    least_weight: Size
    greatest_weight: Size


class SavedSolution(Record):
    """The least-squares solution.

    It could be recomputed from the triangle, but is stored so that predictions keep their last bit.
    """

    coefficients: list[Number]
    shifted_coefficients: list[Number]
    rss: Size


class SavedSteps(Record):
    """The table of a stepwise search, with a row for each move."""

    moves: list[str]
    columns: dict[str, list[float | None]]  # None stands for a number that is not finite


class SavedHC(Record):
    name: Literal["HC0", "HC1", "HC2", "HC3", "HC4"]


class SavedNeweyWest(Record):
    name: Literal["NeweyWest"]
    lags: Count | None


class SavedDriscollKraay(Record):
    name: Literal["DriscollKraay"]
    lags: Count | None


class SavedSurvey(Record):
    name: Literal["Survey"]
    strata: str | None
    cluster: str | None
    had_array: bool  # whether either was given as an array, which is not kept
    has_clusters: bool


class SavedCR1(Record):
    name: Literal["CR1"]
    by: list[str]  # empty if the clusters were given as an array
    is_default: bool = False  # whether the user left the choice between CR1 and CR2 open
    advises_cr2: bool = False  # whether a summary recommends CR2


class SavedCR2(Record):
    """CR2, with the matrices of `Satterthwaite`, which give the df of any contrast.

    `own`, `shared` and `overlap` each have a flattened matrix for every principal component of the
    clusters' matrices, and not one for every cluster.
    """

    name: Literal["CR2"]
    by: list[str]
    is_default: bool = False
    kernel: MatrixRows
    own: MatrixRows
    shared: MatrixRows
    overlap: MatrixRows
    mean: MatrixRows


class SavedBriefCR2(Record):
    """CR2 for a model so wide that only the degrees of freedom in its summary are saved."""

    name: Literal["CR2 in brief"]
    by: list[str]
    is_default: bool
    by_coefficient: list[Size]
    of_all_slopes: Number | None  # the Wishart df of the test that all slopes are 0, if it has one


class SavedBootstrap(Record):
    """A bootstrap, with a row of `moves` and of `blind` for each draw, in the fit's coordinates."""

    name: Literal["Bootstrap"]
    by: list[str] | None  # None if rows were resampled, and empty if the clusters were an array
    seed: Annotated[int, Field(ge=0)]
    moves: MatrixRows  # each draw's estimate less the fit's own
    blind: MatrixRows  # a direction that the draw cannot determine, or zeros


class SavedWild(Record):
    """The wild bootstrap, with the draws of each coefficient but no sums by cluster."""

    name: Literal["wild"]
    by: list[str]  # empty if the clusters were given as an array
    draws: Annotated[int, Field(ge=2)]
    seed: Annotated[int, Field(ge=0)]
    by_coefficient: list[MatrixRows]  # `SignedT.terms`, or nothing for one with no standard error
    of_all_slopes: Annotated[float, Field(ge=0, le=1)] | None  # the p-value of the overall F test


SavedKind: TypeAlias = (
    SavedHC
    | SavedNeweyWest
    | SavedDriscollKraay
    | SavedSurvey
    | SavedCR1
    | SavedCR2
    | SavedBriefCR2
    | SavedBootstrap
    | SavedWild
)


class SavedCovariance(Record):
    """The covariance that a model was fitted with: L × meat × Lᵀ, where L Lᵀ is the fit's bread."""

    kind: Annotated[SavedKind, Field(discriminator="name")]
    df: Count | None  # None for z tests
    description: str
    remarks: list[str]
    meat: MatrixRows
    unseen: MatrixRows  # the principal axes of the directions whose errors no residual shows


class SavedEstimator(Record):
    """The estimator, with whatever its fit needs besides the least-squares solution."""

    name: str  # its key in the registry of estimators
    options: dict[str, JsonValue]
    state: dict[str, Any]  # the estimator's own `restore` checks this


class SavedOccupancy(Record):
    """The combinations of categories that have rows, where means cannot average over all."""

    nests: list[tuple[str, str]]  # the labels of an outer category and of one nested in it
    # For the label of each factor or two-valued column, its value in every occupied combination.
    cells: dict[str, list[Number]]
    weights: list[Size]  # the total weight of each combination


class SavedStrength(Record):
    """The strength of the instruments, under the model's own covariance."""

    # For each endogenous column, the first stage's F and its two degrees of freedom.
    tests: dict[str, tuple[float | None, Count, float | None]]
    # The ends of each piece of the Anderson–Rubin set, if one is shown. None is an open end.
    pieces: list[tuple[Number | None, Number | None]] | None
    is_robust: bool


class SavedFacts(Record):
    """The answers for which a model that still had its rows would read them."""

    margins: SavedTriangle | None  # the triangle with the margins that the interactions lack
    occupancy: SavedOccupancy
    strength: SavedStrength | None = None
    smearing: Number | None  # the log of the factor that takes a logged response back to a mean


class SavedModel(Record):
    """The whole file of one model."""

    format: Literal["leastwise model"]
    version: Literal[1, 2, 3]
    design: SavedDesign
    triangle: SavedTriangle
    tally: SavedObservations
    solution: SavedSolution
    # Each numeric column's mean, or both its values if it has just two, or nothing if it has gaps.
    covariates: dict[str, Annotated[list[Number], Field(max_length=2)]]
    extents: dict[str, tuple[Number, Number]] = {}  # the ranges of the predictors
    cell_weights: dict[str, list[Size]] = {}  # the rows' weight in each column of a sunab term
    residual_names: list[str]
    residuals: list[Number] | None  # those that its summary shows, which are usually quartiles
    chosen_by: str | None  # the search that chose the terms
    steps: SavedSteps | None
    vcov: SavedCovariance | None = None
    estimator: SavedEstimator
    facts: SavedFacts | None = None  # None if it was first saved in an earlier version


class SavedModels(Record):
    """The whole file of the models of several groups or responses."""

    format: Literal["leastwise models"]
    version: Literal[3]
    responses: list[str]
    formula: str
    grouping: SavedDesign
    # The values that define each group, written as in `SavedGroup.cell`.
    cells: Annotated[list[list[str | tuple[Number, Number]]], Field(min_length=1)]
    rows_without_group: (
        Count  # the number of rows that are in no group, because their key is missing
    )
    # For each group in turn, the model of each response, or else why there is none.
    models: list[SavedModel | str]
