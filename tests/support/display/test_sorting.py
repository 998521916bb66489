"""Sorting and rounding a table."""

import numpy as np
from helpers import refused, trimmed

import leastwise as lw

TABLE = lw.Table(
    list("abcd"),
    {"x": [2.0, np.nan, -0.001, 2.0], "df": [3.0] * 4, "p_value": [0.5, 1e-9, 0.126, np.nan]},
    keys={"dose": ["10", "2", "2", "1"], "name": ["b", "C", "a", "b"]},
    remarks=["", "", "odd", ""],
)


def test_sorting_is_stable_and_leaves_nan_last():
    assert TABLE.sort("x").rows == list("cadb")
    assert TABLE.sort("x", descending=True).rows == list("adcb")
    assert TABLE.sort(["name", "dose"]).rows == list("cdab")
    assert TABLE.sort("dose").to_polars()["note"].to_list() == ["", "", "odd", ""]
    refused(lambda: TABLE.sort("y"), "no column 'y'")


def test_a_rounded_table_holds_and_prints_its_decimals():
    assert TABLE.round(2)["c", "p_value"] == 0.13
    assert trimmed(TABLE.round(2)).splitlines() == [
        "       x df p_value",
        "a   2.00  3    0.50",
        "b     NA  3   <0.01",
        "c † 0.00  3    0.13",
        "d   2.00  3      NA",
    ]
    refused(lambda: TABLE.round(0.5), "whole number")
