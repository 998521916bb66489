import numpy as np
import pytest
from helpers import close, refused
from scipy import stats

import leastwise as lw


def test_boxcox(r, plain, mtcars):
    weighted = lw.lm("mpg ~ wt + hp", mtcars, weights="carb")
    close([plain.boxcox().power, weighted.boxcox().power], r["boxcox"], atol=1e-3)
    result, logs = plain.boxcox(), np.log(mtcars["mpg"].to_numpy()).sum()

    def likelihood(power):
        return (
            plain.update(f"I((mpg^{power} - 1) / {power}) ~ .").log_likelihood + (power - 1) * logs
        )

    close(
        [likelihood(result.power) - likelihood(end) for end in result.interval],
        [stats.chi2.ppf(0.95, 1) / 2] * 2,
        0.01,
    )
    assert result.formula == "log(mpg) ~ wt + hp + factor(cyl)"
    refused(lw.lm("vs ~ wt", mtcars).boxcox, "positive", "Mazda RX4")


@pytest.mark.parametrize("span", [0.5, 5, 25])
def test_boxcox_holds_however_many_orders_of_magnitude_the_response_spans(span):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    y = np.exp(span * (x + rng.normal(0, 0.05, 200)))
    fit = lw.lm("y ~ x", {"x": x, "y": y})

    def likelihood(power):
        changed = fit.update(f"I((y^{power} - 1) / {power}) ~ .")
        return changed.log_likelihood + (power - 1) * np.log(y).sum()

    result = fit.boxcox()
    drops = [likelihood(result.power) - likelihood(end) for end in result.interval]
    close(drops, [stats.chi2.ppf(0.95, 1) / 2] * 2, 0.01)
    assert result.rounded == 0
