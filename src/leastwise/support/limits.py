"""The stated limits. Each is checked before the work that it guards begins."""

FORMULA_CHARACTERS = 300_000
NESTING_DEPTH = 50
TERMS = 8_000
MODEL_COLUMNS = 8_000
DEGREE = 50
SEQUENCE_LENGTH = 1_000_000
HELD_VALUES = 10_000_000  # of a stream, for rank() and reorder()
IDENTIFIER_LEVELS = 1_000  # past this, a factor with a level for every row is refused
SUBSET_TERMS = 40
ENTANGLED_SUBSET_TERMS = 20
ABSORBED_EFFECTS = 20
ABSORBED_CELLS = 500_000_000  # levels × columns
ROBUST_COLUMNS = 300
FOLDS = 1_000
FOLD_CELLS = 500_000_000  # folds × columns²
CLUSTER_WAYS = 6
CLUSTER_CELLS = 50_000_000  # numbers held for the clusters, by CR2 and the bootstrap
GROUP_CELLS = 200_000_000  # groups × columns², for by=
CR2_COLUMNS = 1_000  # weights count each twice
CR2_WORK = 200_000_000_000  # clusters × columns³, and as many steps for a joint test
SAVED_CR2_CELLS = 5_000_000  # past this, only the coefficients' degrees of freedom are saved
SAVED_DEFAULT_CR2_CELLS = 200_000  # the same, if CR2 was not asked for by name
BOOTSTRAP_COLUMNS = 500
BOOTSTRAP_CELLS = 20_000_000  # draws × columns
REFITTED_ROWS = 200_000_000  # draws × rows, for a bootstrap that fits each draw afresh
EXPLAINED_CELLS = 10_000_000
ROW_CHARACTERS = 10_000_000
FILE_COLUMNS = 100_000
SHEET_CELLS = 50_000_000
