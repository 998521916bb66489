"""DuckDB relations, and functions that return Arrow streams."""

import pickle
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_sqlite import dbapi
from helpers import FORMULA, assert_same_answers, close, refused

import leastwise as lw


@pytest.fixture
def duck(mixed):
    with duckdb.connect() as connection:
        connection.from_arrow(mixed.with_row_index("id").to_arrow()).to_table("rows")
        yield connection


@pytest.fixture
def cursor(mixed):
    with dbapi.connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("rows", mixed.to_arrow())
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "70"})
        yield cursor


def querying(cursor, sql="select * from rows"):
    def rows():
        cursor.execute(sql)
        return cursor.fetch_record_batch()

    return rows


@pytest.fixture(params=["duckdb", "sqlite"])
def database(request):
    """The data, and a function that runs a statement on its connection."""
    if request.param == "duckdb":
        connection = request.getfixturevalue("duck")
        return connection.table("rows"), connection.execute
    cursor = request.getfixturevalue("cursor")
    return querying(cursor), cursor.execute


def test_a_database_gives_the_answers_of_a_frame(database, mixed):
    rows, _ = database
    fit, expected = lw.lm(FORMULA, rows), lw.lm(FORMULA, mixed)
    assert_same_answers(fit, expected)
    close(fit.predict(rows), expected.predict(mixed))
    assert pl.DataFrame(fit.augment()).select(mixed.columns).equals(mixed)


@pytest.mark.parametrize(
    "fitting",
    [
        lambda rows: lw.lm("y ~ x | h", rows, weights="w", vcov=lw.Cluster("h")),
        lambda rows: lw.lm("y ~ x", rows, weights=np.arange(600), subset="z > 2"),
        lambda rows: lw.glm("I(y > 27) ~ x + g", rows, family="binomial"),
        lambda rows: lw.lmer("y ~ x + (1 | h)", rows),
        lambda rows: lw.lm("y ~ x", rows, by="g"),
    ],
)
def test_models_are_pickled_and_saved_without_the_connection(database, mixed, fitting, tmp_path):
    rows, execute = database
    fit, expected = fitting(rows), fitting(mixed)
    pickled = pickle.dumps(fit)
    fit.save(tmp_path / "model.json")
    execute("drop table rows")
    assert str(lw.load(tmp_path / "model.json").summary()) == str(expected.summary())
    close(pickle.loads(pickled).predict(), expected.predict(), 1e-6)


@pytest.mark.parametrize("change", ["update rows set y = 0 where z > 8", "delete from rows"])
def test_changed_rows_are_an_error(database, change):
    rows, execute = database
    fit = lw.lm("y ~ x", rows)
    execute(change)
    refused(lambda: fit.vcov("HC3"), "changed")
    execute("drop table rows")
    refused(lambda: fit.vcov("HC1"), "Cannot read", "rows")


def test_a_change_before_pickling_is_noticed_after_it(duck):
    fit = lw.lm("y ~ x", duck.table("rows"))
    duck.execute("update rows set y = 0 where z > 8")
    refused(lambda: pickle.loads(pickle.dumps(fit)).vcov("HC3"), "changed")


def test_only_the_models_columns_are_asked_for_or_pickled(duck):
    rows = duck.sql("select *, error('read ' || g)::double as trap, 'Ann Smith' as who from rows")
    fit = lw.lm("y ~ x + g", rows, vcov="HC1")
    assert b"Ann Smith" not in pickle.dumps(fit)
    refused(lambda: lw.lm("y ~ trap", rows), "Cannot read the DuckDB relation")


def test_names_need_no_quoting_and_an_enum_keeps_its_order(duck, mixed):
    columns = """y as "a.""b", x as "*", g::enum('c', 'b', 'A', 'none') as g, z as w, w"""
    rows = duck.sql(f"select {columns} from rows")
    fit = lw.lm('`a."b` ~ `*` + g', rows)
    assert list(fit.coef)[2:] == ["gb", "gA"]
    close(fit.sigma, lw.lm("y ~ x + g", mixed).sigma)
    refused(lambda: lw.lm("w ~ g", rows), "'w' is repeated")


def test_an_error_leaves_the_connection_free():
    with duckdb.connect() as duck:
        rows = duck.sql("select i as y, i % 9 as x, [i] as list from range(2000000) t(i)")
        for formula in ("y ~ log(x)", "y ~ list"):
            with pytest.raises(lw.LeastwiseError) as caught:
                lw.lm(formula, rows)
            assert duck.sql("select 1").fetchall() == [(1,)], caught.value


@pytest.mark.parametrize(
    ("sql", "has_order"),
    [
        ("from rows where id in (1, 2, 3, 5, 8, 13, 21, 34) limit 7", True),
        ("from rows join (select g, avg(z) as m from rows group by g) using (g)", False),
        ("select distinct x, y from rows", False),
        ("from rows order by g", False),
        ("select x, y from rows order by id", False),
        ("from rows order by g, id desc limit 90", True),
        ('select x, y, id as "my id" from rows order by 3', True),
        ("from rows join (select g, avg(z) as m from rows group by g) using (g) order by id", True),
    ],
)
def test_rows_are_matched_by_position_only_if_they_have_an_order(duck, sql, has_order):
    rows = duck.sql(sql)
    fit, expected = lw.lm("y ~ x", rows), lw.lm("y ~ x", rows.pl())
    close(fit.vcov("HC3"), expected.vcov("HC3"))
    if has_order:
        close(fit.residuals(), expected.residuals(), atol=1e-10)
    else:
        refused(fit.residuals, "no fixed order")
        refused(lambda: fit.predict(rows), "no fixed order")


def test_duckdb_may_be_set_to_keep_no_order(duck):
    duck.execute("set preserve_insertion_order = false")
    refused(lw.lm("y ~ x", duck.table("rows")).residuals, "no fixed order")


def test_a_function_whose_rows_move_gives_nothing_by_position(cursor, mixed):
    rows = querying(cursor, "select * from rows order by random()")
    fit = lw.lm("y ~ x", rows)
    close(fit.vcov("HC3"), lw.lm("y ~ x", mixed).vcov("HC3"))
    refused(fit.residuals, "order")
    refused(lambda: fit.predict(rows), "no fixed order")
    refused(lambda: lw.lm("y ~ x", rows, weights=np.arange(600)), "no fixed order")


def test_a_function_is_called_to_survey_its_rows_and_then_once_a_pass(mixed):
    calls = []
    lw.lm("y ~ x", lambda: calls.append(1) or mixed.to_arrow().to_reader(50))
    assert len(calls) == 2


def test_a_cursor_left_midway_loses_no_rows_unnoticed(cursor):
    """SQLite's driver resumes such a query where it stopped. A driver that restarts it is fine."""
    rows = querying(cursor)
    rows().close()
    try:
        assert lw.lm("y ~ z", rows).nobs == 600
    except lw.LeastwiseError as error:
        assert "530 rows, and now has 600" in str(error)
    assert lw.lm("y ~ z", rows).nobs == 600


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_function_may_return_a_new_cursor(cursor):
    def executed():
        return cursor.connection.cursor().execute("select * from rows")

    assert lw.lm("y ~ z + g", executed, vcov="HC1").nobs == 600
    refused(lambda: lw.lm("y ~ z", lambda: executed().fetch_record_batch()), "cursor itself")


def test_a_stream_keeps_its_labels_and_the_order_of_its_dictionaries():
    def batch(levels, start):
        codes = pa.DictionaryArray.from_arrays([0, 1, 0, 1], levels)
        return pa.record_batch({"y": np.arange(start, start + 4) ** 2, "g": codes})

    table = pa.Table.from_batches([batch(["mid", "hi"], 0), batch(["lo", "mid"], 4)])
    assert list(lw.lm("y ~ g", table.to_reader).coef) == ["(Intercept)", "gmid", "ghi"]
    frame = pd.DataFrame({"y": [1, 3, 2, 7], "x": [1, 2, 3, 4]}, index=list("abcd"))
    assert str(lw.lm("y ~ .", lambda: frame).influence()) == str(lw.lm("y ~ .", frame).influence())


def test_functions_that_cannot_serve(mixed):
    reader, tables = mixed.to_arrow().to_reader(), iter([mixed, mixed.drop("z")])
    refused(lambda: lw.lm("y ~ x", lambda: reader), "same stream twice")
    refused(lambda: lw.lm("y ~ x", lambda: next(tables)), "other columns")
    refused(lambda: lw.lm("y ~ x", lambda: [1, 2]), "must return an Arrow stream", "list")
    refused(lambda: lw.lm("y ~ x", pl.read_csv), "needs arguments")
    refused(lambda: lw.lm("y ~ x", lambda: mixed[:0]), "no rows")


def test_a_drivers_error_does_not_show_its_password():
    def rows():
        raise RuntimeError("cannot open postgresql://ann:hunter2@127.0.0.1/sales")

    with pytest.raises(lw.LeastwiseError, match=r"postgresql://127\.0\.0\.1/sales") as caught:
        lw.lm("y ~ x", rows)
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)


def test_a_reader_may_fill_the_same_arrays_again():
    def batches():
        rng, x, y = np.random.default_rng(0), np.empty(500), np.empty(500)
        for slope in range(6):
            x[:] = rng.normal(size=500)
            y[:] = slope * x + rng.normal(size=500)
            yield pa.record_batch({"x": x, "y": y})

    schema = pa.schema({"x": pa.float64(), "y": pa.float64()})
    whole = {name: np.hstack([np.array(each[name]) for each in batches()]) for name in "xy"}
    fit = lw.lm("y ~ x", lambda: pa.RecordBatchReader.from_batches(schema, batches()))
    close(fit.coef, lw.lm("y ~ x", whole).coef)


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_database_or_its_cursor_is_told_what_to_give(connect, tmp_path):
    with closing(connect(tmp_path / "shop.db")) as connection:
        connection.execute("create table sales as select 1 as x, 2 as y")
        with pytest.raises(lw.LeastwiseError, match="Give a function that runs the query"):
            lw.lm("y ~ x", connection.execute("select * from sales"))
    with pytest.raises(lw.LeastwiseError, match=r"shop\.db is a database"):
        lw.lm("y ~ x", tmp_path / "shop.db")
