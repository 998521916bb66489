import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.sources.row_order import OrderChecksum


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = dict(zip("xy", rng.normal(size=(2, 20_000)), strict=True))
    return pl.DataFrame(columns | {"id": np.arange(20_000), "g": rng.integers(9, size=20_000)})


def in_dask(table):
    return dd.from_pandas(table.to_pandas(), npartitions=4)


def keys(table):
    return table.lazy().select("g").unique()


def joined(table):
    return table.lazy().join(keys(table), on="g")


UNORDERED = {
    "unique": lambda t: t.lazy().unique(),
    "join": lambda t: t.lazy().join(t.lazy().select("id"), on="id").filter(pl.col("id") >= 0),
    "grouping": lambda t: t.lazy().group_by("id").first(),
    "numbered afterwards": lambda t: t.lazy().unique().with_row_index(),
    "sorted with ties": lambda t: t.lazy().unique().sort("g"),
    "one tie": lambda t: joined(t).with_columns(k=pl.col("id").clip(1)).sort("k"),
    "key dropped": lambda t: joined(t).with_columns(k="g").sort("k").drop("k"),
    "key overwritten": lambda t: joined(t).with_columns(k="g").sort("k").with_columns(k="id"),
    "ties numbered": lambda t: joined(t).sort("g").with_row_index(),
    "ties joined": lambda t: joined(t).sort("g").join(keys(t), on="g", maintain_order="left"),
    "dask ties": lambda t: in_dask(t).shuffle("id").sort_values("g"),
    "dask index with ties": lambda t: in_dask(t).set_index("g", drop=False),
    "shuffled": lambda t: t.lazy().sort(pl.col("id").shuffle()),
    "dask merge": lambda t: in_dask(t).merge(in_dask(t.select("id")), on="id"),
    "dask shuffle": lambda t: in_dask(t).shuffle("g").assign(z=1),
}
ORDERED = {
    "plain": lambda t: t.lazy().filter(pl.col("id") >= 0),
    "unique in order": lambda t: t.lazy().unique(maintain_order=True),
    "sorted": lambda t: t.lazy().unique().sort("id"),
    "joined and sorted": lambda t: (
        joined(t).sort("id", "g").rename({"id": "k"}).select("x", "y", "k")
    ),
    "sorted and mapped": lambda t: joined(t).sort("id").map_batches(lambda frame: frame),
    "joined in order": lambda t: t.lazy().join(keys(t), on="g", maintain_order="left"),
    "as of ties": lambda t: (
        t.lazy()
        .with_columns(k=0)
        .sort("k", maintain_order=True)
        .join_asof(pl.LazyFrame().select(k=0), on="k")
    ),
    "dask": in_dask,
    "dask count": lambda t: (d := in_dask(t)).assign(k=d.g.nunique()),
    "dask index": lambda t: in_dask(t).shuffle("g").set_index("id"),
    "dask key dropped": lambda t: in_dask(t).shuffle("g").sort_values(["id", "g"])[["x", "y"]],
    "dask lookup": lambda t: in_dask(t).merge(pd.DataFrame({"g": range(9)}), on="g", how="left"),
    "dask sorted": lambda t: in_dask(t).shuffle("g").sort_values("id"),
}


@pytest.mark.parametrize("query", UNORDERED)
def test_nothing_is_matched_by_position_to_a_query_without_an_order(table, query):
    data, array = UNORDERED[query](table), table["g"].to_numpy()
    fit = lw.lm("y ~ x", data, weights=2)
    close(fit.coef, lw.lm("y ~ x", table).coef)
    for call in (
        lambda: lw.lm("y ~ x", data, weights=array),
        lambda: lw.lm("y ~ x", data, subset=array > 3),
        lambda: lw.lm("y ~ x", data, subset="1:100"),
        lambda: fit.vcov(lw.Cluster(array)),
        lambda: fit.vcov(lw.NeweyWest()),
        lambda: fit.predict(data),
        fit.residuals,
    ):
        refused(call, "order")
    close(fit.vcov(lw.Cluster("g")), lw.lm("y ~ x", table).vcov(lw.Cluster("g")))


@pytest.mark.parametrize("query", ORDERED)
def test_a_query_with_an_order_takes_arrays(table, query):
    data, weights = ORDERED[query](table), table["g"].to_numpy()
    fit, expected = lw.lm("y ~ x", data, weights=weights), lw.lm("y ~ x", table, weights="g")
    close(fit.predict(data), expected.fitted(), atol=1e-12)


@pytest.mark.parametrize("scan", [pl.scan_parquet, dd.read_parquet])
def test_a_cluster_column_that_changed_in_its_file_is_an_error(table, tmp_path, scan):
    table.write_parquet(path := tmp_path / "rows.parquet")
    fit = lw.lm("y ~ x", scan(path))
    table.with_columns(pl.col("g").reverse()).write_parquet(path)
    refused(lambda: fit.vcov(lw.Cluster("g")), "rows.parquet has changed")
    refused(lambda: fit.update("~ . + g"), "rows.parquet has changed")


def test_a_query_that_gives_other_clusters_later_keeps_its_first_answer(table):
    ids = table["g"].to_numpy().copy()
    fit = lw.lm("y ~ x", table.with_columns(g=ids).lazy())
    before = np.asarray(fit.vcov(lw.Cluster("g")))
    ids.sort()
    close(fit.vcov(lw.Cluster("g")), before, 0)


@pytest.mark.parametrize("wrap", [pl.DataFrame, lambda x: pd.DataFrame(x, copy=False)])
@pytest.mark.parametrize("change", ["two rows swapped", "clusters"])
def test_a_large_frame_changed_in_place_is_an_error(wrap, change):
    columns = dict(zip("xyg", np.random.default_rng(0).normal(size=(3, 400_000)), strict=True))
    fit = lw.lm("y ~ x", wrap(columns))
    if change == "clusters":
        columns["g"].sort()
        refused(lambda: fit.update("~ . + g"), "changed")
        refused(lambda: fit.vcov(lw.Cluster("round(g)")), "changed")
    else:
        for values in columns.values():
            values[[5, 77_777]] = values[[77_777, 5]]
        refused(lambda: fit.vcov(lw.NeweyWest()), "changed")
        refused(lambda: fit.vcov(lw.Cluster(np.arange(400_000) // 50)), "changed")


@given(st.lists(st.integers(-99, 99), max_size=40), st.integers(0, 40))
def test_the_checksum_is_the_same_however_the_rows_are_cut(values, cut):
    values = np.array(values, float)
    merged = OrderChecksum.of(values[:cut]).merge(OrderChecksum.of(values[cut:]))
    close([merged.total, merged.moment], [values.sum(), np.arange(len(values)) @ values], atol=1e-9)
