"""`Classifier`. scikit-learn's own checks of it are beside those of `Regressor`."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import close, refused
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import leastwise as lw

SEPARATED = pl.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]})
TIED = SEPARATED.with_columns(x=np.array([1.0, 2, 3, 3, 5, 6]))


@pytest.fixture(scope="module")
def cases(mixed):
    return mixed.drop_nulls().select("x", "z", "g", "w", high=pl.col("y") > 27)


def test_it_is_logistic_regression_without_a_penalty(cases):
    x, y = cases.select("x", "z").to_numpy(), np.where(cases["high"], "high", "low")
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    ours = lw.Classifier().fit(x, y, cases["w"])
    theirs.fit(x, y, cases["w"].to_numpy())
    assert (ours.classes_.tolist(), ours.firth_) == (["high", "low"], False)
    assert (ours.predict(x) == theirs.predict(x)).all()
    close(ours.coef_, theirs.coef_, 1e-8)
    close(ours.intercept_, theirs.intercept_, 1e-8)
    close(ours.predict_proba(x), theirs.predict_proba(x), 1e-7)
    close(*(cross_val_score(each, x, y, scoring="neg_log_loss") for each in (ours, theirs)), 1e-7)


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (2, 7)])
def test_the_classes_may_be_a_column_of_x_and_are_never_a_predictor(cases, labels):
    table = cases.with_columns(high=np.array(labels)[cases["high"].cast(int)])
    want = lw.glm("high ~ .", cases, family="binomial").fitted()
    for formula, y in [("high ~ .", None), ("high ~ .", table["high"]), ("~ .", table["high"])]:
        fitted = lw.Classifier(formula).fit(table, y)
        assert tuple(fitted.classes_) == labels
        close(fitted.predict_proba(table.drop("high"))[:, 1], want)
        close(fitted.score(table, table["high"]), np.mean((want > 0.5) == cases["high"].to_numpy()))


def test_the_decision_is_positive_where_the_second_class_is_likelier(cases):
    fitted = lw.Classifier("high ~ x + g", link="cloglog").fit(cases)
    want = lw.glm("high ~ x + g", cases, family="binomial", link="cloglog").fitted()
    close(fitted.predict_proba(cases)[:, 1], want)
    assert ((fitted.decision_function(cases) > 0) == (want > 0.5)).all()


@pytest.mark.parametrize("table", [SEPARATED, TIED], ids=["complete", "quasi-complete"])
def test_separation_brings_in_firths_penalty_with_one_warning(table):
    with pytest.warns(lw.LeastwiseWarning, match="Firth's penalized fit is used") as caught:
        fitted = lw.Classifier("y ~ x").fit(table)
    assert fitted.firth_ and len(caught) == 1
    close(fitted.model_.coef, lw.glm("y ~ x", table, family="binomial", firth=True).coef)
    close(lw.Classifier("y ~ x", firth=True).fit(table).coef_, fitted.coef_)


def test_without_the_penalty_separation_is_as_in_glm():
    for options in ({"firth": False}, {"link": "probit"}):
        refused(lambda o=options: lw.Classifier("y ~ x", **o).fit(SEPARATED), "separated by x")
    with pytest.warns(lw.LeastwiseWarning, match="There is separation"):
        fitted = lw.Classifier("y ~ x", firth=False).fit(TIED)
    close(fitted.coef_, [[np.inf, 0]])
    close(fitted.predict_proba(TIED)[:, 1], [0, 0, 0.5, 0.5, 1, 1])


def test_a_row_with_a_missing_predictor_gets_the_more_common_class(cases):
    new = {"x": [np.nan, 11, -2]}
    for cut in (25, 30):
        y = (cases["x"] + 5 * cases["w"] + 16 > cut).to_numpy()
        fitted = lw.Classifier().fit(cases.select("x"), y)
        assert np.isnan(fitted.predict_proba(new)[0]).all()
        with pytest.warns(lw.LeastwiseWarning, match="cannot predict 1 row"):
            assert fitted.predict(new).tolist() == [cut == 25, True, False]


def test_more_classes_go_through_one_against_the_rest(cases):
    x, y = cases.select("x", "z").to_numpy(), cases["g"].to_numpy()
    refused(lambda: lw.Classifier().fit(x, y), "3 classes", "OneVsRestClassifier")
    first = OneVsRestClassifier(lw.Classifier()).fit(x, y).decision_function(x)[:, 0]
    close(first, lw.glm('I(g == "A") ~ x + z', cases, family="binomial").predict(type="link"))


def test_it_holds_no_rows():
    x = np.random.default_rng(0).normal(size=(20_000, 3))
    assert len(pickle.dumps(lw.Classifier().fit(x[:, :2], x.sum(axis=1) > 0))) < 15_000


def test_refusals(cases):
    refused(lambda: lw.Classifier("I(w > 1) ~ x").fit(cases), "must be a column")
    refused(lambda: lw.Classifier("high ~ x", firth="yes").fit(cases), '"auto"')
    refused(lambda: lw.Classifier("high ~ x").fit(cases, ~cases["high"]), "another column")
    refused(lambda: lw.Classifier("high ~ x").fit(cases.filter("high")), "only one class")
    weights = cases["high"].cast(float)
    refused(lambda: lw.Classifier("high ~ x").fit(cases, None, weights), "class False", "zero")
