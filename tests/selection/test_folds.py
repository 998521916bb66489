import numpy as np
import pytest
from helpers import Pieces, close, refused

import leastwise as lw


def test_leave_one_out_is_refitting(mtcars):
    fit = lw.lm("mpg ~ wt + offset(qsec)", mtcars, weights="carb")
    errors = [
        mtcars["mpg"][i] - fit.update(subset=[-i - 1]).predict(mtcars[i])[0] for i in range(32)
    ]
    close(fit.cross_validate().press, mtcars["carb"].to_numpy() @ np.square(errors))


def test_k_fold_is_refitting_whatever_the_chunks(mixed):
    table = mixed.drop_nulls()
    folds = np.random.default_rng([3, 0]).permutation(table.height) % 5
    errors = [
        table.filter(folds == k)["y"].to_numpy()
        - lw.lm("y ~ x * g", table.filter(folds != k)).predict(table.filter(folds == k))
        for k in range(5)
    ]
    for source in (mixed, Pieces(*mixed.iter_slices(77))):
        close(
            lw.lm("y ~ x * g", source).cross_validate(5, seed=3).rmse,
            np.sqrt(np.mean(np.concatenate(errors) ** 2)),
        )


def test_a_lone_level_cannot_be_cross_validated(mtcars):
    fit = lw.lm("mpg ~ factor(carb)", mtcars)
    refused(fit.cross_validate, "Ferrari Dino")
    refused(lambda: fit.cross_validate(4), "factor(carb)")


@pytest.mark.parametrize("folds", [None, 4])
def test_the_scale_of_the_weights_does_not_change_the_rmse(plain, folds):
    close(plain.update(weights=100).cross_validate(folds).rmse, plain.cross_validate(folds).rmse)
