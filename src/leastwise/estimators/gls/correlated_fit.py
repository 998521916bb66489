"""What the fits of `gls` share, whatever the correlation of their errors."""

from leastwise.estimators.reestimated import CoefficientShift, Reestimated
from leastwise.fitting.abilities import Has
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.summary_text import likelihood_figures


class CorrelatedFit(Reestimated):
    """A fit by REML. `log_likelihood` is None for a model that was saved without one."""

    abilities = Has.TESTS | Has.ADDITIVE_ERRORS | Has.MEAN_ERROR_OF_ZERO | Has.EVERY_COLUMN
    kind = "a fit with correlated errors"
    is_reml = True
    variance_parameters: int

    def __init__(
        self,
        estimator: Estimator,
        start: Linearization,
        shift: CoefficientShift,
        log_likelihood: float | None,
    ) -> None:
        super().__init__(estimator, start, shift)
        self.log_likelihood = log_likelihood

    @property
    def figures(self) -> dict[str, float]:
        """As in nlme, the BIC counts the n − p contrasts whose likelihood REML maximises."""
        if self.log_likelihood is None:
            return super().figures
        parameters = self.rank + self.variance_parameters
        return super().figures | likelihood_figures(
            self.log_likelihood, parameters, self.df_residual
        )
