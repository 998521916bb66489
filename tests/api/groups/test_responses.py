"""`cbind(y1, y2) ~ x` gives what a fit of each gives, on the rows that are complete in all."""

import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, assert_same_answers, close, refused

import leastwise as lw


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("z + h", {}),
        ("0 + z + I(z^2)", {"weights": "w", "vcov": "HC1"}),
        ("z + I(2 * z)", {"subset": "w > 1"}),
        ("z + offset(w)", {"vcov": "HC3"}),
    ],
)
@pytest.mark.parametrize("by", [None, "g"])
def test_each_equals_its_own_fit(mixed, right, options, by):
    fits = lw.lm(f"cbind(log(y), tall = y > 27, x) ~ {right}", mixed, by=by, **options)
    responses = {"log(y)": "log(y)", "tall": "I(y > 27)", "x": "x"}
    groups = ["A", "b", "c"] if by else [None]
    assert list(fits) == [(g, y) if by else y for g in groups for y in responses]
    tables = [mixed.drop_nulls().filter(g=g) if by else mixed.drop_nulls() for g in groups]
    models = [lw.lm(f"{y} ~ {right}", x, **options) for x in tables for y in responses.values()]
    close(fits.tidy(), np.vstack([model.tidy() for model in models]), 1e-8, 1e-12)
    close(fits.glance(), np.vstack([model.glance() for model in models]), 1e-8, 1e-12)
    assert list(fits.glance().to_pandas()["response"]) == list(responses) * len(groups)
    predicted = fits.predict(tables[0])
    assert predicted.columns == list(responses)
    close(predicted, np.transpose([model.predict(tables[0]) for model in models[:3]]), atol=1e-12)
    for ours, theirs in zip(fits.values(), models, strict=True):
        close(ours.residuals(), theirs.residuals(), atol=1e-10)


def test_it_is_one_pass(mixed):
    source = Pieces(*mixed.iter_slices(100))
    fits = lw.lm("cbind(y, x, w) ~ z", source)
    assert len(fits.tidy()) == 6 and source.passes == 1
    source.frames = source.frames[::-1]
    refused(fits["y"].residuals, "changed their order")


def test_large_data_and_responses_that_sum_to_one():
    rng = np.random.default_rng(0)
    x, share = rng.normal(size=100_000), rng.uniform(size=100_000)
    table = pl.DataFrame({"x": x, "a": share, "b": 1 - share, "c": 3 * x}).with_columns(
        pl.when(pl.int_range(100_000) != 5).then("a")
    )
    fits = lw.lm("cbind(a, b, c) ~ .", table)
    assert str(fits.formula) == "cbind(a, b, c) ~ x"
    close(fits["b"].tidy(), lw.lm("b ~ x", table.drop_nulls()).tidy())
    assert fits["c"].rss == 0 and fits["c"].nobs == 99_999


def test_a_model_is_like_any_other(mixed, tmp_path):
    model = lw.lm("cbind(y, w) ~ poly(z, 2) + h", mixed)["y"]
    expected = lw.lm("y ~ poly(z, 2) + h", mixed)
    assert_same_answers(pickle.loads(pickle.dumps(model)), expected)
    model.save(tmp_path / "y.json")
    assert str(lw.load(tmp_path / "y.json").summary()) == str(expected.summary())
    assert "cbind()" in lw.lm("cbind(y, x) ~ z", mixed)["y"].summary().notes[0]


def test_intervals_have_columns_for_each(mixed):
    fits = lw.lm("cbind(y, w) ~ z", mixed)
    table = fits.predict({"z": [2, 3]}, "confidence")
    assert table.columns == ["y_fit", "y_lwr", "y_upr", "w_fit", "w_lwr", "w_upr"]
    close(table["w_upr"], fits["w"].predict({"z": [2, 3]}, "confidence")["upr"])
    assert fits.glance().rows == ["y", "w"] and fits.tidy().rows[1] == "z | y"
    close(fits.predict()["y"], fits["y"].fitted())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("cbind() ~ z", "must list the responses"),
        ("cbind(y, y) ~ z", "a name of its own"),
        ("cbind(y, z) ~ z", "z cannot be one of the responses"),
        ("cbind(y, cbind(x, w)) ~ z", "cannot be one of the responses"),
        ("cbind(h, y) ~ z", "h must be numeric"),
        ("cbind(poly(x, 2), y) ~ z", "one column"),
        ("cbind(y, 1) ~ z", "1 must be"),
        ("cbind(log(w - 1), y) ~ z", "log(w - 1) is undefined in row"),
        ("cbind(y, nope) ~ z", "no column 'nope'"),
    ],
)
def test_refusals(mixed, formula, words):
    refused(lambda: lw.lm(formula, mixed), words)
    refused(lambda: lw.lm(formula, mixed, by="g"), words)
