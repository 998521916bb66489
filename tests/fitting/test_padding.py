"""With pad=True, every result for each row lines up with the data."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, oracle_table, refused, stored_results

import leastwise as lw
from scripts.contract import SETUPS, TABLE, fitted, outcome

R = stored_results("padded")
D = oracle_table("small.csv")


@pytest.mark.parametrize("data", [D, D.lazy(), D.to_pandas(), Pieces(D[:30], D[30:])])
def test_padding_is_that_of_na_exclude(data):
    fit = lw.lm("y ~ x + a", data)
    close(fit.residuals(pad=True), R["residuals"])
    close(fit.fitted(pad=True), R["fitted"])
    close(fit.predict(pad=True), R["fitted"])
    close(fit.influence(pad=True)["cooks_distance"], R["cooks"])


@pytest.mark.parametrize("setup", SETUPS)
def test_every_estimator_pads_every_result(setup):
    gappy = TABLE.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("x"))
    fit = fitted(setup, gappy)
    for (
        name
    ) in "fitted residuals predict influence dfbetas model_matrix robustness_weights".split():
        plain = (
            outcome(lambda m, name=name: getattr(m, name)(), fit) if hasattr(fit, name) else None
        )
        if isinstance(plain, np.ndarray | lw.Table):
            padded = np.asarray(getattr(fit, name)(pad=True))
            assert np.isnan(padded[:3]).all()
            close(padded[3:], plain, atol=1e-12)


def test_a_subset_a_group_and_a_pickle_line_up_with_the_whole_table():
    part, fits = lw.lm("y ~ x", D, subset='b == "yes"'), lw.lm("y ~ x", D, by="b")
    want = part.augment()["fitted"]
    for fit in (part, fits["yes"]):
        for each in (fit, pickle.loads(pickle.dumps(fit))):
            close(each.fitted(pad=True), want)
            close(each.predict(interval="confidence", pad=True)["fit"], want)
    is_yes = (D["b"] == "yes").to_numpy()
    close(fits.predict(pad=True)[is_yes], want.to_numpy()[is_yes])


def test_a_padded_table_has_the_index_of_the_data(tmp_path):
    frame = D.to_pandas().set_axis([f"r{i}" for i in range(len(D))])
    fit = lw.lm("y ~ x", frame, subset="u > 0")
    assert fit.dfbetas(pad=True).to_pandas().index.equals(frame.index)
    assert fit.model_matrix(frame[:9], pad=True).rows == list(frame.index[:9])
    refused(lambda: pickle.loads(pickle.dumps(fit)).influence(pad=True), "update(data=")
    refused(lambda: fit.fitted(pad="yes"), "True or False")
    fit.save(tmp_path / "fit.json")
    refused(lambda: lw.load(tmp_path / "fit.json").residuals(pad=True), "needs the rows")
