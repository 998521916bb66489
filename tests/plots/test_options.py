import warnings

import matplotlib
import pytest
from helpers import refused
from matplotlib import pyplot
from matplotlib.colors import to_hex
from plots.drawn import clouds, texts

import leastwise as lw


@pytest.fixture(params=["plot", "plot_fit", "plot_partial", "pairs", "boxcox", "subsets"])
def plot(request, plain, mtcars):
    if request.param == "pairs":
        return lambda **options: lw.pairs(mtcars, ["mpg", "wt"], **options)
    if request.param in ("boxcox", "subsets"):
        return (plain.boxcox() if request.param == "boxcox" else plain.best_subsets()).plot
    return getattr(plain, request.param)


def test_every_plot_takes_the_shared_options(plot, request):
    figure = plot(title=r"$\frac{$", xlabel="across", ylabel="up", xlim=(1, 4), ylim=(-15, 15))
    ax = figure.axes[2 if "pairs" in request.node.name else 0]
    assert (ax.get_xlim(), ax.get_ylim()) == ((1, 4), (-15, 15))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")
    assert (figure.get_suptitle() or ax.get_title()) == r"\$\frac{\$"


def test_every_plot_refuses_what_it_cannot_use_and_leaves_no_figure(plot):
    for options, words in [
        ({"nonsense": 1}, ["nonsense"]),
        ({"main": "x"}, ["main", "title="]),
        ({"pch": 2}, ["marker="]),
        ({"log": "xy"}, ["xscale="]),
        ({"xlim": 3}, ["xlim"]),
        ({"title": ["a"]}, ["title"]),
        ({"color": {"a": "red"}}, ["by="]),
        ({"color": "no such colour"}, ["Matplotlib"]),
    ]:
        refused(lambda options=options: plot(**options), *words)
    assert pyplot.get_fignums() == []


def test_an_option_needs_a_panel_that_uses_it(plain):
    refused(lambda: plain.plot("histogram", nonsense=1), "nonsense")
    refused(lambda: plain.plot(bins=5), "bins", "histogram")
    refused(lambda: plain.plot([4, "acf", "histogram"], marker="s"), "marker", "points")
    refused(lambda: plain.plot(2, xscale="log"), "xscale")
    refused(lambda: plain.plot("histogram", bins=0), "bins")
    scatter, bars = plain.plot([1, "histogram"], bins=20, color="red", s=7).axes
    assert len(bars.patches) == 20 and to_hex(bars.patches[0].get_facecolor()) == "#ff0000"
    assert clouds(scatter)[0].get_sizes() == [7]


def test_a_levels_colour_is_on_its_points_line_band_and_legend(plain):
    (ax,) = plain.plot_fit("wt", by="cyl", color={6: "red", "8": "#0072B2"}).axes
    bands = [each for each in ax.collections if each not in clouds(ax)]
    for colours in (
        [each.get_facecolor()[0] for each in clouds(ax)],
        [each.get_facecolor()[0] for each in bands],
        [each.get_color() for each in ax.lines],
        [each.get_color() for each in ax.get_legend().legend_handles],
    ):
        assert list(map(to_hex, colours)) == ["#d55e00", "#ff0000", "#0072b2"]
    refused(lambda: plain.plot_fit("wt", by="cyl", color={5: "red"}), "'5'", "cyl")


def test_a_name_must_be_text(plain, mtcars):
    refused(lambda: plain.plot_fit(["wt"]), "x must")
    refused(lambda: plain.plot_fit("wt", by={"cyl": 1}), "by must")
    refused(lambda: plain.plot_partial([["wt"]]), "terms")
    refused(lambda: lw.pairs(mtcars, by=["cyl"]), "by must")


def test_missing_glyphs_come_from_another_font():
    """Matplotlib ships STIX, which has these circled letters. Its usual font does not."""
    table = {"y": [1, 2, 4, 3, 7, 5], "Ⓐ": ["Ⓑ", "Ⓒ", "Ⓓ"] * 2}
    before = dict(matplotlib.rcParams)
    figure = lw.lm("y ~ `Ⓐ`", table).plot_fit(title="Ⓔ")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure.canvas.draw()
    (ax,) = figure.axes
    assert texts(ax.get_xticklabels()) == ["Ⓑ", "Ⓒ", "Ⓓ"]
    assert all(len(x.get_fontfamily()) > 1 for x in [ax.title, *ax.get_xticklabels()])
    assert len(ax.yaxis.label.get_fontfamily()) == 1 and dict(matplotlib.rcParams) == before
