"""Limits on the size of a task, so that it is refused before it exhausts memory or time.

Each limit is checked before the work that it guards begins. A "cell" is one number in an array.
"""

# Formulas and the columns that they make
FORMULA_CHARACTERS = 300_000
NESTING_DEPTH = 50  # of parentheses, calls and other expressions within one another
TERMS = 8_000  # after operators such as * and ^ are expanded
MODEL_COLUMNS = 8_000  # of the model matrix, and so also the levels of one factor
DEGREE = 50  # of a polynomial or a spline
SEQUENCE_LENGTH = 1_000_000  # of a vector that a formula makes, as with seq() or rep()
HELD_VALUES = 10_000_000  # streamed values held at once, for rank() and reorder()
# With more levels than this, a factor or a grouping that has one for every row is refused as an ID.
IDENTIFIER_LEVELS = 1_000

# Best subsets
SUBSET_TERMS = 40
# Terms that are aliased, or that recode one another, need a slower search that refits each model.
ENTANGLED_SUBSET_TERMS = 20

# Estimators
ABSORBED_EFFECTS = 20  # terms after the bar
ABSORBED_CELLS = 500_000_000  # absorbed levels × columns
RANDOM_FACTORS = 12  # groupings with random effects
RANDOM_PARAMETERS = 120  # variances and correlations of the random effects
RANDOM_CELLS = 200_000_000  # levels × random effects × columns, for one grouping
CROSSED_EFFECTS = 8_000  # random effects of all crossed groupings but the largest
CROSSED_CELLS = 100_000_000  # numbers held to tie the largest crossed grouping to the others
REPEATED_CELLS = 200_000_000  # rows × columns that gls holds, given a unit or a time
DISTINCT_GAPS = 20_000  # between neighbouring times, for AR(1) errors
UNSTRUCTURED_TIMES = 15  # distinct times, for unstructured errors
LAGGED_CELLS = 1_000_000_000  # rows × the lagged variables and their lags, which are held in memory
ROBUST_COLUMNS = 300  # for the MM estimate
GROUP_CELLS = 200_000_000  # groups × columns², for by=

# Cross-validation
FOLDS = 1_000
FOLD_CELLS = 500_000_000  # folds × columns²

# Clustered standard errors
CLUSTER_WAYS = 6  # clustering variables in multiway clustering
CLUSTER_CELLS = 50_000_000  # numbers held for all the clusters, by CR2 and the bootstrap
CR2_COLUMNS = 1_000  # with unequal weights, each column counts twice
CR2_WORK = 200_000_000_000  # clusters × columns³; also the operations in one joint test
# A saved model keeps the sums behind CR2's degrees of freedom only up to this size. Past it, the
# model keeps just the degrees of freedom that its summary needs.
SAVED_CR2_CELLS = 5_000_000
SAVED_DEFAULT_CR2_CELLS = 200_000  # the same limit, if CR2 was not asked for by name

# The bootstrap
BOOTSTRAP_COLUMNS = 500
BOOTSTRAP_CELLS = 20_000_000  # draws × columns
REFITTED_ROWS = 200_000_000  # draws × rows, for a bootstrap that fits each draw afresh

# Worked solutions
EXPLAINED_CELLS = 10_000_000  # rows × columns of the matrix X that explain() holds

# Files
ROW_CHARACTERS = 10_000_000  # in one row of a text file
FILE_COLUMNS = 100_000  # in a text file
SHEET_CELLS = 50_000_000  # rows × columns of a worksheet
