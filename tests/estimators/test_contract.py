"""Every estimator serves every method, or says why not and what to do, however it was obtained."""

import functools
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import as_if_alone, close
from matplotlib.figure import Figure

import leastwise as lw
from leastwise.cli import run
from scripts.contract import CALLS, SETUPS, TABLE, fitted, fresh_outcomes, manual_table, outcome

pytestmark = pytest.mark.parametrize("setup", SETUPS)
fresh = functools.cache(fresh_outcomes)

ALWAYS = "summary tidy glance fitted residuals augment update score plot report lw.compare save"
# These need no rows, and so a loaded model has them if a fresh one does.
WITHOUT_ROWS = "summary tidy glance vcov predict score estimate means pairwise hypothesis"
WITHOUT_ROWS += " calibrate means(contrast=) means(letters=True)"
REMEDY = re.compile(r"\b(Fit|fit|Use|use|List|Give|Judge|Move|move|They follow|cluster by|Set)\b")
# Drawing is slow, and one plot shows that the rows have come through.
DRAWN_ONCE = {"report", "plot", "plot_partial", "plot_means", "plot_pairwise", "plot_coef"}


def assert_alike(got, want, name):
    assert type(got) is type(want), (name, got)
    if isinstance(want, np.ndarray):
        close(got, want, 1e-7, 1e-9)
    elif isinstance(want, Figure):
        close(got.axes[0].dataLim, want.axes[0].dataLim, 1e-7)
    else:
        assert as_if_alone(got) == as_if_alone(want), name


def test_a_fresh_model_answers_or_explains(setup):
    refusals = {name: str(x) for name, x in fresh(setup).items() if isinstance(x, Exception)}
    assert refusals.keys().isdisjoint(ALWAYS.split())
    for name, message in refusals.items():
        assert message.count(".") >= 2 and REMEDY.search(message), (name, message)


def test_an_unpickled_model_gives_the_same_answers(setup):
    twin = pickle.loads(pickle.dumps(fitted(setup, vcov=None)))
    own_columns = TABLE.select(twin._data.source.names)  # A pickle drops the other columns.
    assert_alike(
        outcome(CALLS["check"], twin), outcome(CALLS["check"], fitted(setup, own_columns)), "check"
    )
    for name in CALLS.keys() - DRAWN_ONCE - {"augment", "check"}:
        got = outcome(CALLS[name], twin)
        if "unit" not in str(got) or "unit" in str(twin.formula):  # a pickle drops other columns
            assert_alike(got, fresh(setup)[name], name)


def test_a_loaded_model_gives_the_same_answers_or_asks_for_the_rows(setup, tmp_path):
    fitted(setup).save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    for name in CALLS.keys() - {"plot_means", "plot_pairwise", "plot_coef"}:
        got = outcome(CALLS[name], loaded)
        if name in WITHOUT_ROWS.split() or "needs the rows" not in str(got):
            assert_alike(got, fresh(setup)[name], name)
    close(loaded.update(data=TABLE).coef, loaded.coef)


def test_the_model_of_a_group_is_that_of_its_rows(setup, tmp_path):
    fits, rows = fitted(setup, by="half"), TABLE.filter("half")
    alone = fitted(setup, rows)
    for name in CALLS.keys() - DRAWN_ONCE:
        assert_alike(outcome(CALLS[name], fits[True]), outcome(CALLS[name], alone), name)
    fits.save(tmp_path / "fits.json")
    for each in (fits, lw.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))):
        assert str(each.summary()[True]) == str(alone.summary())
        close(each.tidy()[-len(alone.coef) :], alone.tidy(), 1e-7)
        close(each.glance()[1:], alone.glance(), 1e-7)
        close(each.predict(TABLE)[: len(rows)], alone.predict(rows), 1e-7)
        close(each.score(TABLE)[1:], [alone.score(rows).values()], 1e-7)
        if not isinstance(
            intervals := outcome(lambda m: m.confint(method="wald"), alone), Exception
        ):
            close(each.confint(method="wald")[-len(alone.coef) :], intervals, 1e-7)


def test_weights_gaps_and_a_stream_change_nothing_else(setup):
    gappy = TABLE.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("x"), w=1 + pl.col("z"))
    streamed, whole = (
        fitted(setup, gappy.lazy(), weights="w"),
        fitted(setup, gappy[3:], weights="w"),
    )
    for name in ("tidy", "glance", "predict", "fitted", "cross_validate"):
        assert_alike(outcome(CALLS[name], streamed), outcome(CALLS[name], whole), name)


COMMANDS = {
    "fit": "summary",
    "check": "check",
    "anova": "anova",
    "effects": "slopes",
    "compare": "lw.compare",
    "explain": "explain",
}


def test_the_command_line_agrees(setup, tmp_path, capsys):
    (name, formula, options), path = SETUPS[setup], tmp_path / "d.parquet"
    TABLE.write_parquet(path)
    flags = [f"--{option}={value}" for option, value in {"estimator": name, **options}.items()]
    for command, method in COMMANDS.items():
        status, want = run([command, formula, str(path), *flags]), fresh(setup)[method]
        printed = capsys.readouterr()
        assert bool(status) == isinstance(want, Exception), command
        assert str(want).split()[-3:] == (printed.err if status else printed.out).split()[-3:]
    for extra in (["fit", "--by=half"], ["predict"], ["plot", f"--output={tmp_path}/p.png"]):
        assert not run([extra[0], formula, str(path), *flags, *extra[1:]])


def test_the_manual_has_the_table_of_what_works(setup):
    page = Path(__file__).parents[2] / "docs" / "estimators.md"
    table = manual_table({each: fresh(each) for each in SETUPS})
    assert setup in table and table in page.read_text(encoding="utf-8")
