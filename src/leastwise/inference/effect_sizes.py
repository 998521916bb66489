"""How large the effects are, on scales that do not depend on units."""

from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.inference.anova import anova_table
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio


def effect_sizes_table(fit: LeastSquares) -> Table:
    """Three measures of the size of each term, from its type 2 sum of squares SS.

    Partial R² is SS / (SS + RSS), added R² is SS / TSS, and Cohen's f² is SS / RSS.
    """
    table = anova_table(fit, 2).head(-1)  # the last row is that of the residuals
    sum_sq = table["sum_sq"]

    columns = {
        "df": table["df"],
        "partial_r_squared": ratio(sum_sq, sum_sq + fit.rss),
        "added_r_squared": ratio(sum_sq, fit.total_squares),
        "cohens_f_squared": ratio(sum_sq, fit.rss),
    }
    note = "Each term comes after all those that do not contain it, as in type 2 tests."
    return Table(table.rows, columns, layout=estimates_layout, notes=[note])
