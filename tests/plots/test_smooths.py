import json
from pathlib import Path

import numpy as np
import pytest
from helpers import refused
from matplotlib.colors import to_hex
from plots.drawn import band, clouds, points, texts

import leastwise as lw

R = json.loads((Path(__file__).parents[1] / "oracle" / "smooths.json").read_text(encoding="utf-8"))


def curves(ax):
    return [line for line in ax.lines if line.get_linestyle() == "-." and len(line.get_xdata())]


@pytest.mark.parametrize(
    ("case", "file", "formula", "weights", "smooth"),
    [
        ("plain", "mtcars", "mpg ~ wt", None, True),
        ("weighted", "mtcars", "mpg ~ wt", "carb", True),
        ("narrow", "airquality", "Ozone ~ Temp", None, 0.4),
        ("logged", "mammals", "log(brain) ~ log(body)", None, True),
        ("many", "Boston", "medv ~ lstat", None, True),
    ],
)
def test_the_curve_and_its_band_are_those_of_r(data, case, file, formula, weights, smooth):
    (ax,) = lw.lm(formula, data / f"{file}.csv", weights=weights).plot_fit(smooth=smooth).axes
    scaled = np.log10 if case == "logged" else np.asarray
    (curve,) = curves(ax)
    assert scaled(curve.get_ydata()) == pytest.approx(R[case]["fit"], rel=1e-8)
    # Boston has over 400 distinct values, so its residuals come from an interpolated curve.
    tolerance = 1e-5 if case == "many" else 1e-8
    _, low, high = band(ax.collections[-1])
    assert scaled(low) == pytest.approx(R[case]["low"], rel=tolerance)
    assert scaled(high) == pytest.approx(R[case]["high"], rel=tolerance)


def test_each_group_has_a_curve_through_its_own_adjusted_points(data):
    fit = lw.lm("Sales ~ Price + Age + US", data / "Carseats.csv")
    (ax,) = fit.plot_fit("Price", by="US", smooth=True, interval=None).axes
    assert ax.collections[:] == clouds(ax)
    for cloud, curve in zip(clouds(ax), curves(ax), strict=True):
        x, y = np.asarray(cloud.get_offsets()).T
        (alone,) = curves(lw.lm("y ~ x", {"x": x, "y": y}).plot_fit(smooth=True).axes[0])
        assert curve.get_xydata() == pytest.approx(alone.get_xydata())
        assert to_hex(curve.get_color()) == to_hex(cloud.get_facecolor()[0])


def test_a_group_that_is_too_small_is_named(mtcars):
    figure = lw.lm("mpg ~ wt + factor(carb)", mtcars).plot_fit(smooth=1)
    assert "Too few values for a loess curve: carb = 3, 6 and 8." in figure.get_supxlabel()


def test_a_smooth_that_has_no_meaning_is_refused(plain, mtcars):
    refused(lambda: plain.plot_fit("cyl", smooth=True), "levels")
    refused(lambda: plain.plot_fit(smooth="loess"), "smooth=0.5")
    refused(lambda: plain.plot_fit(smooth=0), "smooth=0.5")
    refused(lambda: lw.lm("mpg ~ cyl", mtcars).plot_fit(smooth=True), "too few distinct")
    refused(lambda: lw.glm("am ~ wt", mtcars, family="binomial").plot_fit(smooth=True), "bins=")


def test_the_line_and_the_points_have_their_own_colours(plain):
    (ax,) = plain.plot_fit(line_color="red", color="black").axes
    cloud, shading = ax.collections
    assert {to_hex(line.get_color()) for line in ax.lines} == {"#ff0000"}
    assert [to_hex(x.get_facecolor()[0]) for x in (cloud, shading)] == ["#000000", "#ff0000"]
    assert len(points(ax)) == 32 and "Loess" not in texts(ax.get_legend().get_texts())
    refused(lambda: plain.plot_fit(line_color="no such"), "line_color")
    refused(lambda: plain.plot_fit(by="cyl", line_color="red"), "color={level")
