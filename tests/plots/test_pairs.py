import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Pieces, close, refused
from matplotlib.colors import to_hex
from plots.drawn import clouds, points, texts

import leastwise as lw


@pytest.fixture(scope="module")
def seats(data):
    return pl.read_csv(data / "Carseats.csv").select("Sales", "Price", "ShelveLoc")


def test_factors_are_shown_and_identifiers_are_not(seats):
    frame = seats.with_columns(dear=pl.col("Price") > 120, id=pl.format("s{}", pl.int_range(400)))
    figure = lw.pairs(Pieces(*frame.sort("ShelveLoc").iter_slices(90)))
    assert len(figure.axes) == 16 and "left out: id" in figure.get_supxlabel()
    assert texts(figure.axes[8].get_yticklabels()) == ["Bad", "Good", "Medium"]
    assert texts(figure.axes[12].get_yticklabels()) == ["FALSE", "TRUE"]
    assert [bar.get_height() for bar in figure.axes[10].patches] == [96, 85, 219]
    assert texts(figure.axes[1].texts) == ["−0.44"]
    refused(lambda: lw.pairs(frame, ["Sales", "id"]), "not 1", "id")


def test_groups_have_colours_and_a_legend(seats):
    figure = lw.pairs(seats, by="ShelveLoc", color={"Good": "red"})
    (legend,), (cloud,) = figure.legends, clouds(figure.axes[2])
    assert texts(legend.get_texts()) == ["Bad", "Good", "Medium"]
    is_red = np.array([to_hex(colour) == "#ff0000" for colour in cloud.get_facecolor()])
    good = seats.filter(ShelveLoc="Good").drop("ShelveLoc")
    assert sorted(map(tuple, cloud.get_offsets()[is_red].tolist())) == sorted(good.rows())
    is_square = [len(path.vertices) == 5 and path.vertices[0, 0] < 0 for path in cloud.get_paths()]
    assert is_square == is_red.tolist()
    assert legend.legend_handles[1].get_color() == "red"
    refused(lambda: lw.pairs(seats, by="ShelveLoc", color={"Best": "red"}), "Best")
    refused(lambda: lw.pairs(seats, by="Price"), "8 levels")


def test_no_group_is_painted_over_the_others(seats):
    (cloud,) = clouds(lw.pairs(seats.sort("ShelveLoc"), by="ShelveLoc").axes[2])
    assert len(set(map(to_hex, cloud.get_facecolor()[-30:]))) == 3


def test_factors_have_quartiles_and_counts_above_the_diagonal(data):
    table = lw.read(data / "warpbreaks.csv").filter(pl.col("breaks") > 20)
    axes = lw.pairs(table).axes
    medians = table.group_by("wool").agg(pl.col("breaks").median()).sort("wool")["breaks"]
    close(axes[1].lines[0].get_ydata(), medians.to_numpy())
    counts = table.group_by("tension", "wool").len().sort("tension", "wool")["len"].to_numpy()
    areas = axes[5].collections[0].get_sizes()
    close(areas / areas.sum(), counts / counts.sum())


def test_years_have_whole_ticks():
    figure = lw.pairs({"year": [2006, 2007, 2008, 2008], "y": [1.5, 2, 4, 3]})
    assert texts(figure.axes[2].get_xticklabels()) == ["2006", "2007", "2008"]


def test_a_missing_group_keeps_its_rows():
    figure = lw.pairs({"x": [1, 2, 3], "y": [2, 1, 5], "g": ["a", None, "a"]}, by="g")
    assert texts(figure.legends[0].get_texts()) == ["a", "NA"] and len(points(figure.axes[2])) == 3


def test_bins(seats):
    assert len(lw.pairs(seats, bins=7).axes[4].patches) == 7


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series])
def test_the_correlation_of_two_vectors(kind):
    r = lw.cor(kind([1.0, 2.0, 3.0, np.nan, 9.0]), kind([2.0, 4.0, 7.0, 1.0, np.nan]))
    assert type(r) is float and r == pytest.approx(np.corrcoef([1, 2, 3], [2, 4, 7])[0, 1])


def test_misuse(seats):
    refused(lambda: lw.cor([1, 2, 3]), "two vectors")
    refused(lambda: lw.cor([1, 2, 3], [1, 2]), "length")
    refused(lambda: lw.cor(seats, seats["Sales"]), "columns must")
    refused(lambda: lw.pairs([1, 2], [3, 4]), "table")
    refused(lambda: lw.pairs(seats, ["Sales", "Prize"]), "Price")
