"""The abilities of a fit, such as having standard errors or leverage.

Code outside `estimators/` asks whether a fit has an ability, and never which estimator made it.
"""

from enum import Flag, auto


class Has(Flag):
    """An ability that some methods need of a fit. `NEEDS`, below, describes each one."""

    NOTHING = 0
    TESTS = auto()
    SCORES = auto()
    LEVERAGE = auto()
    PROJECTION = auto()
    SUMS_OF_SQUARES = auto()
    TERM_ORDER = auto()
    ADDITIVE_ERRORS = auto()
    MEAN_ERROR_OF_ZERO = auto()
    INDEPENDENT_ROWS = auto()
    EVERY_COLUMN = auto()
    DEVIANCE = auto()
    MAXIMUM_LIKELIHOOD = auto()


# Each phrase completes the sentence "It needs ...", in the message that refuses a method.
NEEDS = {
    Has.TESTS: "standard errors",
    Has.SCORES: "each row's own term in the estimating equations",
    Has.LEVERAGE: "the leverage of each row on its own fitted value",
    Has.PROJECTION: "a hat matrix for its working regressors",
    Has.SUMS_OF_SQUARES: "the sums of squares of a least-squares fit",
    Has.TERM_ORDER: "a fit that splits into the parts that each term adds in turn",
    Has.ADDITIVE_ERRORS: "errors of one spread that add to the fitted values",
    Has.MEAN_ERROR_OF_ZERO: "a fit of the mean, which counts every row in full",
    Has.INDEPENDENT_ROWS: "rows that can be left out or resampled one by one",
    Has.EVERY_COLUMN: "a coefficient for every column of the model",
    Has.DEVIANCE: "a deviance that can be minimised with some coefficients held fixed",
    Has.MAXIMUM_LIKELIHOOD: "a likelihood without a penalty, by which two models can be compared",
}
