import contextlib
import datetime as dt
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

VERSION_1 = Path(__file__).parent / "saved" / "version-1.json"


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ g:x + .", {}),
        (
            "log(y) ~ poly(x, 3) * g + ns(z, 3) + offset(w / 9)",
            {"weights": "w", "contrasts": {"g": "sum"}},
        ),
        (
            "y ~ 0 + cut(z, 3) + I(x - mean(x)) + I(2 * x) + x + as.numeric(factor(round(w))) + g",
            {"subset": "z > median(z)"},
        ),
        ("y ~ x + g + day + I(x > 5.000000000000001)", {"subset": "1:9"}),
    ],
)
@pytest.mark.parametrize("repeats", [1, 40])
def test_a_loaded_model_is_the_same(mixed, tmp_path, formula, arguments, repeats):
    table = pl.concat([mixed] * repeats).with_columns(
        day=dt.date(2024, 1, 1) + pl.duration(days=pl.col("z").round())
    )
    fit = lw.lm(formula, table, **arguments)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    new = table.head(9)
    assert np.array_equal(
        loaded.predict(new, "confidence"), fit.predict(new, "confidence"), equal_nan=True
    )
    for view in (
        str,
        lambda m: m.summary(),
        lambda m: m.anova(2),
        lambda m: m.means("g"),
        lambda m: m.step().tidy(),
        lambda m: m.aic,
    ):
        assert str(view(loaded)) == str(view(fit))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_no_rows_are_saved_and_what_needs_them_says_so(plain, tmp_path, mtcars):
    plain.save(tmp_path / "model.json")
    assert "Mazda" not in (tmp_path / "model.json").read_text()
    loaded = lw.load(tmp_path / "model.json")
    for needs_rows in (
        loaded.residuals,
        loaded.check,
        loaded.plot,
        lambda: loaded.tidy(vcov="HC3"),
        lambda: loaded.update("~ . + am"),
    ):
        refused(needs_rows, "rows")
    close(loaded.update("~ . - hp").coef, lw.lm("mpg ~ wt + factor(cyl)", mtcars).coef)
    close(loaded.update(data=mtcars).residuals(), plain.residuals())


def test_format_version_1_opens_whole(mtcars):
    """That version wrote the file, from the same call as here. It must never be rewritten."""
    fit = lw.lm(
        "log(mpg) ~ poly(wt, 2) + factor(cyl) + scale(hp) + ns(qsec, 2) + drat",
        mtcars,
        subset="gear < 5",
        contrasts={"cyl": "sum"},
    )
    fit, loaded = fit.step(keep=fit.terms[:4]), lw.load(VERSION_1)
    close(loaded.predict(mtcars, "prediction"), fit.predict(mtcars, "prediction"), 1e-12)
    for view in (lambda m: m.summary(), lambda m: m.steps, lambda m: m.means("cyl")):
        assert str(view(loaded)) == str(view(fit))


def test_a_failed_save_leaves_the_old_file(plain, tmp_path, monkeypatch):
    plain.update(". ~ 1").save(path := tmp_path / "model.json")
    old = path.read_text()

    def disk_full(self, *_, **__):
        self.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", disk_full)
    refused(lambda: plain.save(path), "No space")
    assert (path.read_text(), list(tmp_path.iterdir())) == (old, [path])


@pytest.mark.parametrize(
    ("edit", "word"),
    [
        (lambda text: text[:500], "not a whole model"),
        (lambda text: "[" * 100_000, "not a whole model"),
        (lambda text: text.replace('"version":1', '"version":99'), "Upgrade"),
        (lambda text: text.replace("scale(hp)", "__import__('os')"), "__import__"),
        (lambda text: text.replace('"coefficients":[', '"coefficients":[1'), "coefficients"),
    ],
)
def test_damage_is_named(tmp_path, edit, word):
    (tmp_path / "model.json").write_text(edit(VERSION_1.read_text()))
    refused(lambda: lw.load(tmp_path / "model.json"), word)


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@settings(max_examples=15 * settings().max_examples)
@given(
    st.integers(0, 10**6),
    st.sampled_from(
        [
            ...,
            "as it was",
            None,
            True,
            0,
            -1,
            7,
            0.0,
            1e-320,
            1e299,
            2**70,
            "",
            "wt",
            "f(",
            "pi",
            [],
            [0.0],
            ["a"],
            [[]],
            {},
        ]
    ),
)
def test_any_damage_gives_a_working_model_or_our_error(tmp_path_factory, mtcars, choice, value):
    record = json.loads(VERSION_1.read_text())
    every = list(places(record))
    node, key = every[choice % len(every)]
    if value is ...:
        del node[key]
    elif value != "as it was":
        node[key] = value
    (path := tmp_path_factory.getbasetemp() / "damaged.json").write_text(json.dumps(record))
    try:
        loaded = lw.load(path)
    except lw.LeastwiseError as error:
        assert value != "as it was" and "damaged.json" in str(error)
        return
    with warnings.catch_warnings(action="ignore"):
        assert "Coefficients" in str(loaded.summary())
        with contextlib.suppress(lw.LeastwiseError):  # a level may have been renamed
            assert len(loaded.predict(mtcars)) == 32


def test_format_version_1_keeps_its_reading_of_zones_float32_and_bars(tmp_path):
    """Release 0.1.0 wrote the file, and gave these predictions."""
    loaded = lw.load(VERSION_1.with_name("version-1-types.json"))
    t = pd.date_range("2021-03-10", periods=4, tz="Asia/Tokyo")
    v = np.array([0.1, 0.2, 0.2, 0.1], np.float32)
    new = {"t": t, "v": v, "a": [0, 1, 0, 0], "b": [0, 0, 0, 1]}
    loaded.save(tmp_path / "again.json")
    for model in (loaded, lw.load(tmp_path / "again.json")):
        close(
            model.predict(new),
            [-0.2638364517377523, -0.2976452516683117, 1.708577679405567, 0.835738047854433],
            1e-12,
        )
    assert loaded.update("~ . - factor(v)").terms[-1] == "a | b"


def test_format_version_2_opens_whole():
    """That version wrote the file, from the same call as here. It must never be rewritten."""
    table = pd.DataFrame({"t": pd.date_range("2021-03-01", periods=20, tz="Asia/Tokyo")})
    fit = lw.lm("y ~ as.Date(t) + I(t >= '2021-03-11')", table.assign(y=np.sin(np.arange(20))))
    loaded = lw.load(VERSION_1.with_name("version-2.json"))
    close(loaded.predict(table), fit.fitted())
    assert str(loaded.summary()) == str(fit.summary())


def test_format_version_1_keeps_its_utc_dates_and_its_plain_sums_of_dates(tmp_path):
    """Release 0.1.0 wrote the file, and gave these predictions."""
    loaded = lw.load(VERSION_1.with_name("version-1-dates.json"))
    z = pd.date_range("2024-01-01 22:00", periods=48, freq="7h", tz="America/New_York")
    g = [dt.date(2024, 1, 2 + row % 3) for row in range(48)]
    new = pd.DataFrame({"t": [x.isoformat() for x in z], "da": z.date, "g": g, "z": z})
    expected = [1.0958060348681062, 0.8737983221802356, 0.849458873675739, -0.17117449000669635]
    loaded.save(tmp_path / "again.json")
    for model in (loaded, lw.load(tmp_path / "again.json")):
        close(model.predict(new.iloc[[0, 1, 2, 30]]), expected)
        close(model.predict(new.assign(t=z).iloc[[0, 1, 2, 30]]), expected)


def test_a_dropped_variable_leaves_no_values_behind(mtcars, tmp_path):
    lw.lm("mpg ~ hp + rank(qsec)", mtcars).update("~ . - rank(qsec)").save(tmp_path / "model.json")
    assert "qsec" not in (tmp_path / "model.json").read_text()


def test_saved_draws_cannot_be_matched_to_the_seed(mtcars, tmp_path):
    lw.lm("mpg ~ wt", mtcars, vcov=lw.Bootstrap(50)).save(tmp_path / "model.json")
    moves = json.loads((tmp_path / "model.json").read_text())["vcov"]["kind"]["moves"]
    assert moves == sorted(moves, key=lambda move: move[::-1])
