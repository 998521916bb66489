import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from helpers import close, refused
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

CANNOT_APPLY = {
    "check_array_api_input": "It skips itself unless SciPy was started in its array API mode.",
}


@pytest.mark.parametrize(
    "estimator",
    [
        lw.Regressor(),
        lw.Regressor(method="ridge", penalty=0.01),
        lw.Regressor(family="poisson"),
        lw.Classifier(),
    ],
    ids=["lm", "ridge", "poisson", "classifier"],
)
def test_scikit_learns_own_checks(estimator):
    failures = {}
    for instance, check in estimator_checks_generator(estimator):
        try:
            check(instance)
        except Exception as error:
            failures[getattr(check, "func", check).__name__] = error
    assert failures.keys() <= CANNOT_APPLY.keys(), failures


def test_arrays_and_frames_in_a_pipeline(mtcars):
    x, y = mtcars.select("wt", "hp", "qsec"), mtcars["mpg"]
    want = cross_val_score(LinearRegression(), x, y)
    for table, scaler in [
        (x.to_numpy(), StandardScaler()),
        (x.to_pandas(), StandardScaler().set_output(transform="pandas")),
        (x, "passthrough"),
    ]:
        close(cross_val_score(make_pipeline(scaler, lw.Regressor()), table, y), want)
    named = lw.Regressor("~ wt + I(hp^2)").fit(x, y)
    close(named.predict(x.select("hp", "wt")), lw.lm("mpg ~ wt + I(hp^2)", mtcars).fitted())
    close(lw.Regressor("~ wt + I(hp^2)").fit(x.to_arrow(), y).predict(x.lazy()), named.predict(x))
    close(lw.Regressor("~ x0 + I(x1^2)").fit(x.to_numpy(), y).coef_, named.coef_)


def test_a_search_over_formulas_in_several_jobs(mixed):
    table = mixed.drop_nulls().to_pandas()
    grid = {"formula": ["~ x", "log(y) ~ x + ns(z, 4) + g + h"], "method": ["lm", "lasso"]}
    search = GridSearchCV(lw.Regressor(), grid, n_jobs=2, cv=3, error_score="raise")
    with joblib.parallel_config("threading"):  # processes take seconds to start
        search.fit(table.drop(columns="y"), table["y"])
    assert "ns" in search.best_params_["formula"] and search.best_score_ > 0.8


def test_the_response_is_never_a_predictor(mixed):
    want = np.exp(lw.lm("log(y) ~ .", mixed, weights="w").predict(mixed))
    for y in (None, mixed["y"]):
        fitted = lw.Regressor("log(y) ~ .").fit(mixed, y, mixed["w"])
        close(fitted.predict(mixed.drop("y")), want)


@pytest.mark.parametrize("method", ["lm", "lasso"])
def test_it_holds_no_rows(method):
    x = np.random.default_rng(0).normal(size=(20_000, 3))
    fitted = lw.Regressor(method=method).fit(x[:, :2], x.sum(axis=1), np.ones(20_000))
    assert len(pickle.dumps(fitted)) < 15_000
    refused(fitted.model_.predict, "rows")


def test_refusals(mtcars):
    refused(lambda: lw.Regressor("abs(mpg) ~ wt").fit(mtcars), "cannot be undone")
    refused(lambda: lw.Regressor("I(mpg / hp) ~ wt").fit(mtcars), "one column")
    refused(lambda: lw.Regressor(penalty=1).fit(mtcars, mtcars["mpg"]), "lasso")
    refused(lambda: lw.Regressor().fit(mtcars, [1, 2]), "y has 2 values")


def test_a_family_makes_it_a_generalized_linear_model(mtcars):
    x, y = mtcars.select("wt", "drat"), mtcars["carb"]
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y)
    ours = lw.Regressor(family="poisson").fit(x, y)
    close([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], 1e-8)
    close(ours.predict(x), theirs.predict(x), 1e-8)
    linked = lw.Regressor("mpg ~ wt", family="gamma", link="log").fit(mtcars)
    close(linked.predict(mtcars), lw.glm("mpg ~ wt", mtcars, family="gamma", link="log").fitted())
    refused(lambda: lw.Regressor("log(mpg) ~ wt", family="gamma").fit(mtcars), "link=")
    refused(lambda: lw.Regressor(method="lasso", family="poisson").fit(x, y), "family", "glm")
    refused(lambda: lw.Regressor(link="log").fit(x, y), "needs a family")


@pytest.mark.parametrize("name", ["Regressor", "Classifier"])
def test_scikit_learn_is_optional(name):
    code = f"import sys; sys.modules['sklearn'] = None; import leastwise as lw; lw.{name}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert b"leastwise[sklearn]" in done.stderr


def test_a_response_left_among_the_predictors_is_left_out(mtcars):
    fitted = lw.Regressor().fit(mtcars.select("mpg", "wt"), mtcars["mpg"])
    assert fitted.model_.terms == ["wt"]
