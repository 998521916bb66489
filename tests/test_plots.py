import io
import itertools
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import close, refused
from matplotlib import pyplot
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.text import Text

import leastwise as lw
from leastwise.report.words import Interpreter

EVERY_PANEL = [1, 2, 3, 4, 5, 6, "studentized", "leverage", "histogram", "predictors"]


@pytest.fixture(scope="module")
def mammals(data):
    return lw.lm("brain ~ body", data / "mammals.csv")


def points(ax):
    return np.concatenate(
        [each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)]
    )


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


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ 1",
        "mpg ~ 0",
        "mpg ~ factor(carb)",
        "1/mpg ~ factor(am) * factor(vs)",
        "wt ~ I(2 * wt)",
    ],
)
def test_odd_models_have_a_report(mtcars, tmp_path, formula):
    lw.lm(formula, mtcars).report(tmp_path / "report.html")
    assert "The fitted equation" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("formula", "name", "sentence"),
    [
        (
            "mpg ~ wt",
            "wt",
            "Each additional unit of wt goes with an average mpg that is 5.34 lower.",
        ),
        (
            "log(mpg) ~ log(wt)",
            "log(wt)",
            "A 10% higher wt goes with a typical mpg that is 7.71% lower.",
        ),
        (
            "log(mpg) ~ factor(am)",
            "factor(am)1",
            "Having am = 1 rather than 0 goes with a typical mpg that is 41.4% higher.",
        ),
        (
            "mpg ~ wt * factor(am)",
            "wt",
            (
                "Where am is 0, each additional unit of wt goes with an average mpg that is 3.79 "
                "lower."
            ),
        ),
        (
            "mpg ~ wt * factor(am)",
            "wt:factor(am)1",
            "The slope of mpg on wt is 5.3 lower when am is 1 than when it is 0.",
        ),
        ("mpg ~ 0 + factor(cyl)", "factor(cyl)6", "The average mpg is 19.7 when cyl is 6."),
        (
            "mpg ~ wt + I(wt^2)",
            "wt",
            "Part of the curve in wt. It has no reading on its own: see the plot of the fit.",
        ),
    ],
)
def test_coefficients_in_words(mtcars, formula, name, sentence):
    fit = lw.lm(formula, mtcars)
    assert dict(zip(fit.coef, Interpreter(fit._fit).sentences(), strict=True))[name] == sentence


HOSTILE = ["<script>alert(1)</script>", r"$\frac{$ 50% a_b|c", "\x1b[31m=cmd()"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    import pandas as pd

    rng = np.random.default_rng(0)
    table = {
        "y": rng.normal(size=30) + 9 * (np.arange(30) == 0),
        HOSTILE[0]: rng.normal(size=30),
        HOSTILE[1]: HOSTILE * 10,
    }
    fit = lw.lm("y ~ .", pd.DataFrame(table, index=[f"{HOSTILE[i % 3]}{i}" for i in range(30)]))
    fit.report(path := tmp_path_factory.mktemp("report") / "hostile.html")
    return fit, path


def test_users_text_stays_text(hostile):
    fit, path = hostile
    printed = [
        fit,
        fit.summary(),
        fit.check(),
        fit.influence(),
        fit.anova(),
        fit.coef,
        fit.explain(),
        fit.means(HOSTILE[1]),
    ]
    assert not any("\x1b" in str(result) for result in printed)
    pages = [
        path.read_text(encoding="utf-8"),
        fit.summary()._repr_html_(),
        fit.check()._repr_html_(),
        fit.tidy().to_markdown(),
        fit.explain()._repr_markdown_(),
    ]
    assert not any("<script>" in page for page in pages)
    assert r"\$\textbackslash{}frac\{\$ 50\% a\_b\textbar{}c" in fit.influence().to_latex()
    for figure in (fit.plot(EVERY_PANEL), fit.plot_fit(), fit.plot_partial()):
        figure.savefig(io.BytesIO())  # Matplotlib would fail on the unfinished \frac


@pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("CI"), reason="needs Chromium"
)
def test_the_report_fits_a_phone_in_a_real_browser(hostile, tmp_path):
    page = hostile[1].read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!data:)', page)
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "phone.html").write_text(
        """<iframe src="report.html" width="360" height="640" onload="
        const d = this.contentDocument, root = d.documentElement;
        const images = [...d.images].filter(image => image.naturalWidth);
        document.title = [root.scrollWidth <= root.clientWidth, d.scripts.length, images.length]
        "></iframe>"""
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    command = [
        "chromium",
        *flags.split(),
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run(
        [*command, (tmp_path / "phone.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    assert "<title>true,0,6</title>" in done.stdout


def test_coefficients_that_aliasing_makes_arbitrary_get_no_reading(data):
    fit = lw.lm("breaks ~ wool:tension", data / "warpbreaks.csv")
    assert not any(map(str.isdigit, "".join(Interpreter(fit._fit).sentences())))
