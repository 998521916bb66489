"""`lmer`, which fits a linear mixed model, and the model that it returns."""

from typing import TYPE_CHECKING, Any, cast

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel
from leastwise.api.model.base import Names
from leastwise.covariance.kinds import Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.mixed.estimator import LinearMixed
from leastwise.estimators.mixed.mixed_fit import MixedFit
from leastwise.estimators.mixed.wording import variance_table
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.level_tables import level_table
from leastwise.formula.formula import Formula
from leastwise.support.display.table import Table
from leastwise.support.errors import require_switch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leastwise.plots.canvas import AxesArgument


def lmer(
    formula: str | Formula,
    data: Data = None,
    *,
    reml: bool = True,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    unit: PerRow = None,
    time: PerRow = None,
    by: Names | None = None,
) -> "MixedModel | Any":
    """Fit a linear mixed model, for rows that come in groups such as schools or patients.

    Its tests have Satterthwaite's degrees of freedom, as those of R's lmerTest do.

    Args:
        formula: As for `lm`, with random effects in parentheses: `(1 | g)` for intercepts,
            `(x | g)` for intercepts and correlated slopes, `(x || g)` for uncorrelated ones, and
            `(1 | a/b)` for b within a. Several such terms may be nested or crossed.
        data: Any kind of data that `lm` takes.
        reml: Whether to estimate the variances by REML, or else by maximum likelihood.
        weights: As for `lm`. The residual variance of a row is σ² over its weight.
        subset: As for `lm`.
        contrasts: As for `lm`.
        vcov: Only `"classical"`, since the model itself allows for the groups.
        unit: As for `lm`. It serves only lags, and makes no random effect.
        time: As for `lm`.
        by: As for `lm`.

    Returns:
        A `MixedModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    options |= {"unit": unit, "time": time}
    return fit_formula(LinearMixed(reml), formula, data, **options, vcov=vcov, by=by)


class MixedModel(LinearModel, estimator=LinearMixed):
    """The `LinearModel` that `lmer` returns. Its `coef` are the fixed effects."""

    def variances(self) -> Table:
        """Return the `variance` and `std_dev` of each random effect, and of the residuals.

        A column such as `corr_(Intercept)` has the correlations with an earlier effect.
        """
        return variance_table(cast(MixedFit, self._fit))

    def random_effects(self, se: bool = False) -> dict[str, Table]:
        """Return, for each grouping, a table of every level's predicted effects.

        With `se`, a column such as `se_(Intercept)` has their standard deviations given the data.
        """
        require_switch("se", se)
        tables = {}
        for each in self._fit.effects.random_levels:
            columns = dict(zip(each.names, each.values, strict=True))
            if se:
                columns |= {f"se_{x}": y for x, y in zip(each.names, each.std_errors, strict=True)}
            tables[each.label] = level_table(self._fit.design, each.levels, columns, ":")
        return tables

    def plot_random_effects(
        self,
        group: str | None = None,
        *,
        level: float = 0.95,
        ax: "AxesArgument" = None,
        **style: Any,
    ) -> "Figure":
        """Draw a caterpillar plot of each random effect: its levels, sorted, with their intervals.

        Args:
            group: The grouping to show, named as in `random_effects`. By default, all of them.
            level: The probability of each interval, given the fixed effects and the variances.
            ax: Matplotlib axes to draw in, one for each effect.
            **style: `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, and options for the points such
                as `marker`, `markersize` or `color`.
        """
        from leastwise.plots.random_effects import plot_random_effects

        return plot_random_effects(self._fit, group, level, ax, style)
