import numpy as np
import pandas as pd
import pytest
from helpers import close, refused
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from plots.drawn import clouds, points, texts

import leastwise as lw


@pytest.fixture(scope="module")
def table():
    """z matters far more than x, so raw points would miss a band that holds z fixed."""
    rng, n = np.random.default_rng(1), 2_000
    x, z, w, e = (
        rng.uniform(1, 9, n),
        rng.uniform(1, 9, n),
        rng.uniform(5, 50, n),
        rng.normal(size=n),
    )
    y = 20 + x + 5 * z
    noisy = {
        "y": y + e,
        "by_x": y + e * x / 3,
        "by_w": y + e / w**0.5,
        "grown": np.exp(y / 9 + e / 9),
    }
    return {"x": x, "z": z, "w": w, "g": rng.choice(["a", "b", "c"], n), **noisy}


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("y ~ x + z + g", None),
        ("log(grown) ~ x + z", None),
        ("y ~ x + offset(5 * z)", None),
        ("by_x ~ x + z", "1 / x^2"),
        ("by_w ~ x + z", "w"),
    ],
)
def test_the_prediction_band_covers_its_share_of_the_points(table, formula, weights):
    (ax,) = lw.lm(formula, table, weights=weights).plot_fit("x", interval="prediction").axes
    (x, y), band = points(ax).T, ax.lines[1].get_xydata()
    low, high = (
        np.interp(x, *side.T) for side in (band[: len(band) // 2], band[len(band) // 2 + 1 :])
    )
    assert len(x) == 2_000 and 0.93 < np.mean((low < y) & (y < high)) < 0.97


def test_points_are_adjusted_on_the_models_scale_and_say_so(table):
    fit = lw.lm("log(grown) ~ x + z", table)
    figure = fit.plot_fit("x")
    on_line = fit.predict({"x": table["x"], "z": table["z"].mean()})
    close(points(figure.axes[0])[:, 1], np.exp(on_line + fit.residuals()))
    assert figure.axes[0].get_ylabel() == "grown (adjusted)"
    assert "adjusted to these values" in figure.get_supxlabel().replace("\n", " ")
    _, ax = pyplot.subplots()
    fit.plot_fit("x", ax=ax)
    assert "adjusted" in ax.texts[0].get_text()


def test_with_nothing_held_the_points_are_raw(table):
    (ax,) = lw.lm("y ~ x", table, weights="w").plot_fit().axes
    assert ax.get_ylabel() == "y" and (points(ax)[:, 1] == table["y"]).all()


def test_with_a_numeric_by_each_row_moves_to_the_nearest_line(table):
    fit = lw.lm("y ~ x * z", table)
    (ax,) = fit.plot_fit("x", by="z", at=[2, 8]).axes
    for cloud, z, rows in zip(clouds(ax), (2, 8), (table["z"] < 5, table["z"] > 5), strict=True):
        expected = fit.predict({"x": table["x"], "z": z}) + fit.residuals()
        close(cloud.get_offsets()[:, 1], np.asarray(expected)[rows])


def test_levels_without_a_line_have_no_points(table):
    figure = lw.lm("y ~ x + g", table).plot_fit("x", by="g", at=["c"])
    close(points(figure.axes[0])[:, 1], table["y"][table["g"] == "c"])
    assert "left" in figure.get_supxlabel()


def test_where_nothing_is_estimable_the_raw_points_remain(table):
    (ax,) = lw.lm("y ~ x + twice", table | {"twice": 2 * table["x"]}).plot_fit("x").axes
    close(points(ax)[:, 1], table["y"])


@pytest.mark.parametrize(
    ("formula", "scales"),
    [
        ("log(y) ~ log(x)", ("log", "log")),
        ("log10(y) ~ x", ("linear", "log")),
        ("y ~ poly(log2(x), 2)", ("log", "linear")),
        ("log(y, 3) ~ log(x / z)", ("log", "log")),
        ("log1p(y) ~ x + log(x)", ("linear", "linear")),
        ("sqrt(y) ~ log(x + 1)", ("linear", "linear")),
    ],
)
def test_a_logged_variable_gets_a_log_axis(table, formula, scales):
    (ax,) = lw.lm(formula, table).plot_fit("x").axes
    assert (ax.get_xscale(), ax.get_yscale()) == scales


def test_log_axes_read_plainly_and_can_be_overridden(data, table):
    fit = lw.lm("log(brain) ~ log(body)", data / "mammals.csv")
    (ax,) = fit.plot_fit().axes
    assert texts(ax.get_yticklabels()) == ["0.1", "1", "10", "100", "1,000", "10,000"]
    assert 0.01 < ax.get_ylim()[0] < 0.14
    assert fit.plot_fit(xscale="linear").axes[0].get_xscale() == "linear"
    assert fit.plot("predictors").axes[0].get_xscale() == "log"
    refused(lambda: fit.plot_fit(xlim=(0, 5)), "positive", "xscale='linear'")
    refused(lambda: lw.lm("y ~ x", table | {"x": -table["x"]}).plot_fit(xscale="log"), "positive")


def test_density_cells_are_even_on_log_axes():
    x, e = np.random.default_rng(0).lognormal(size=(2, 25_000))
    (ax,) = lw.lm("log(y) ~ log(x)", {"x": x, "y": x * e}).plot_fit().axes
    (mesh,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    close(mesh.get_coordinates()[0, :, 0], np.geomspace(x.min(), x.max(), 91))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_read_as_dates_on_every_axis(zone):
    table = {"t": pd.date_range("2001", periods=80, freq="MS", tz=zone), "y": np.sin(range(80))}
    fit = lw.lm("y ~ t", table)
    for ax in (
        fit.plot_fit().axes[0],
        fit.plot("predictors").axes[0],
        fit.plot_partial(kind="partial_residual").axes[0],
        lw.pairs(table).axes[2],
    ):
        labels = texts(ax.get_xticklabels())
        assert len(labels) > 1 and set(labels) <= set(map(str, range(2000, 2009)))
        assert points(ax)[0, 0] == np.datetime64("2001-01-01").astype(int)
    assert fit.plot_fit(xlim=("1970-01-02", "1970-01-04")).axes[0].get_xlim() == (1, 3)


def test_legends_and_notes_keep_off_the_points(table):
    _, ax = pyplot.subplots(figsize=(4.4, 3.5), layout="constrained")
    lw.lm("w ~ x + z", table).plot_fit("x", ax=ax).canvas.draw()
    places = ax.transData.transform(points(ax))
    for box in (ax.get_legend(), ax.texts[0]):
        assert box.get_window_extent().count_contains(places) == 0


def test_the_line_without_some_rows(mtcars, data):
    refit = lw.lm("mpg ~ wt", mtcars, subset=[-17, -20])
    numbered = pd.DataFrame(mtcars.drop("").to_dict(as_series=False), index=range(101, 133))
    for source, rows in [
        (mtcars, ["Chrysler Imperial", "Toyota Corolla"]),
        (data / "mtcars.csv", [20, 17]),
        (numbered, [117, 120]),
        (numbered, numbered.index.isin([117, 120])),
    ]:
        (ax,) = lw.lm("mpg ~ wt", source).plot_fit(without=rows).axes
        x, y = ax.lines[1].get_data()
        close(y, refit.predict({"wt": x}))
        close(ax.collections[-1].get_offsets(), [[5.345, 14.7], [1.835, 33.9]])
    refused(lambda: lw.lm("mpg ~ wt", numbered).plot_fit(without=17), "no row has that label")
