import itertools

import numpy as np
import pytest
from helpers import close, refused
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.text import Text
from plots.blemishes import blemishes
from plots.drawn import band, clouds, points

import leastwise as lw

EVERY_PANEL = [*range(1, 7), "studentized", "leverage", "histogram", "predictors", "order", "acf"]


@pytest.fixture(scope="module")
def mammals(data):
    return lw.lm("brain ~ body", data / "mammals.csv")


def test_the_default_grid(mammals):
    figure = mammals.plot()
    assert [ax.get_title() for ax in figure.axes] == [
        "Residuals vs Fitted",
        "Q-Q Residuals",
        "Scale-Location",
        "Residuals vs Leverage",
    ]
    close(points(figure.axes[0]), np.transpose([mammals.fitted(), mammals.residuals()]))
    assert {text.get_text() for text in figure.axes[0].texts} == {
        "African elephant",
        "Asian elephant",
        "Human",
    }


def test_labels_neither_collide_nor_leave_their_panel(mammals, plain):
    for fit in (mammals, plain):
        figure = fit.plot(EVERY_PANEL)
        figure.canvas.draw()
        for ax in figure.axes:
            boxes = [Text.get_window_extent(text) for text in ax.texts]
            assert all(
                ax.bbox.padded(2).contains(*corner) for box in boxes for corner in box.corners()
            )
            assert not any(a.padded(-2).overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_the_envelope_holds_each_point_of_a_normal_sample_95_times_in_100(plain):
    (ax,) = plain.plot(2).axes
    _, low, high = band(ax.collections[1])
    first, third = np.quantile(points(ax)[:, 1], [0.25, 0.75])
    draws = np.random.default_rng(0).normal(
        (first + third) / 2, (third - first) / 1.349, (9999, 32)
    )
    draws.sort()
    for share in ((draws < low).mean(axis=0), (draws > high).mean(axis=0)):
        assert share == pytest.approx(0.025, abs=0.006)


def test_a_quasi_family_has_no_envelope(mtcars):
    figure = lw.glm("carb ~ hp", mtcars, family="quasipoisson").plot(2)
    assert len(figure.axes[0].collections) == 1 and "envelope" not in figure.get_supxlabel()


def test_the_bubbles_have_the_areas_of_cooks_distances(plain):
    _, bubbles = clouds(plain.plot("influence").axes[0])
    table = plain.influence()
    order = np.argsort(-table["cooks_distance"])
    close(bubbles.get_offsets(), np.asarray(table[["hat", "rstudent"]])[order])
    shares = table["cooks_distance"][order] / table["cooks_distance"].max()
    close(bubbles.get_sizes() / bubbles.get_sizes().max(), shares)


@pytest.mark.parametrize("layout", [None, "tight", "constrained"])
def test_what_is_held_fixed_is_written_clear_of_the_users_panel(plain, layout):
    figure, ax = pyplot.subplots(figsize=(4.5, 4.5), layout=layout)
    plain.plot_fit(ax=ax, ylim=(10, 30))
    (note,) = ax.texts
    assert blemishes(figure) == [] and "Held fixed" in note.get_text()
    assert not note.get_window_extent().overlaps(ax.bbox)


def test_a_title_can_be_added_afterwards(plain):
    figure = plain.plot_fit()
    figure.axes[0].set_title("Later")
    assert blemishes(figure) == []


@pytest.mark.parametrize("values", [np.geomspace(1e-9, 1e13, 9), np.linspace(1e6, 1.1e6, 9)])
def test_log_ticks_keep_apart_in_a_narrow_panel(values):
    figure, ax = pyplot.subplots(figsize=(2.8, 3), layout="constrained")
    lw.lm("y ~ log(x)", {"x": values, "y": np.arange(9) % 4}).plot_fit(ax=ax, interval=None)
    assert blemishes(figure) == [] and len(ax.get_xticks()) > 1


def test_axes_and_style_are_the_callers(mammals):
    figure, ax = pyplot.subplots()
    assert mammals.plot(1, ax=ax, marker="x", color="black", markersize=5) is figure
    assert (ax.collections[0].get_sizes(), len(ax.collections[0].get_paths()[0].vertices)) == (
        [25],
        4,
    )
    refused(lambda: mammals.plot(ax=ax), "4 panels")
    refused(lambda: mammals.plot(7), "which")
    refused(lambda: mammals.plot(1, colour="red"), "colour")


def test_many_points_become_a_density_that_keeps_the_extremes():
    x, y = np.random.default_rng(0).normal(size=(2, 250_000))
    y[1234] = 9
    figure = lw.lm("y ~ x", {"x": x, "y": y}).plot(1)
    (ax,) = figure.axes
    assert any(isinstance(each, QuadMesh) for each in ax.collections)
    assert len(points(ax)) < 5_000 and points(ax)[:, 1].max() > 8.9
    assert (
        "1235" in [text.get_text() for text in ax.texts]
        and "random sample" in figure.get_supxlabel()
    )


def test_the_fit_is_drawn_in_the_datas_units(mammals):
    fit = mammals.update("log(brain) ~ log(body)")
    (ax,) = fit.plot_fit().axes
    x, y = ax.lines[0].get_data()
    close(y, np.exp(fit.predict({"body": x})))
    assert (ax.get_xlabel(), ax.get_ylabel(), points(ax)[:, 1].max()) == ("body", "brain", 5712)


def test_a_line_for_each_level_or_value(mtcars):
    fit = lw.lm("mpg ~ wt * factor(cyl) + wt:hp", mtcars)
    assert [line.get_label() for line in fit.plot_fit("wt", by="cyl").axes[0].lines] == [
        "4",
        "6",
        "8",
    ]
    x, y = fit.plot_fit("wt", by="hp", at=[100, 200]).axes[0].lines[1].get_data()
    close(y, fit.predict({"wt": x, "hp": 200, "cyl": 8}))


def test_partial_plots_show_the_coefficient(plain, mtcars):
    x, y = points(plain.plot_partial("wt").axes[0]).T
    close(x, plain.update("wt ~ . - wt").residuals(), atol=1e-12)
    close(x @ y / (x @ x), plain.coef["wt"])
    x, y = points(plain.plot_partial("hp", "partial_residual").axes[0]).T
    close(y - plain.residuals(), plain.coef["hp"] * (x - x.mean()), atol=1e-12)


def test_pairs_and_profiles(data, plain):
    figure = lw.pairs(data / "delivery.csv")
    assert [ax.texts[0].get_text() for ax in figure.axes[:3]] == ["Time", "0.96", "0.89"]
    subsets = plain.best_subsets()
    close(subsets.plot().axes[1].lines[0].get_ydata(), subsets["bic"])
    assert plain.boxcox().plot().axes[0].get_title() == "Box-Cox Profile"
