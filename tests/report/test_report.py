import io
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import leastwise as lw

EVERY_PANEL = [1, 2, 3, 4, 5, 6, "studentized", "leverage", "histogram", "predictors"]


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
def test_the_report_fits_a_phone_and_a_first_screen_in_a_real_browser(hostile, tmp_path):
    page = hostile[1].read_text(encoding="utf-8")
    assert not re.search(r'(src|href)="(?!data:)', page)
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "phone.html").write_text(
        """<iframe src="report.html" width="360" height="640" onload="
        const d = this.contentDocument, root = d.documentElement;
        const images = [...d.images].filter(image => image.naturalWidth);
        const fits = root.scrollWidth <= root.clientWidth;
        this.width = 1280;
        this.getBoundingClientRect();
        const first = ['img', '.passage', '.finding h3'].map(name => d.querySelector(name));
        const isFirst = first.every(each => each.getBoundingClientRect().bottom < 800);
        document.title = [fits, isFirst, d.scripts.length, images.length]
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
    assert "<title>true,true,0,6</title>" in done.stdout


def test_a_level_with_a_dash_and_a_panel_with_no_band(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "report.html"
    table = {"y": rng.normal(size=60), "x": rng.normal(size=60), "firm": np.arange(60) // 6}
    lw.lm("y ~ x * age", table | {"age": ["18 - 25", "26 - 40"] * 30}).report(path)
    assert "26 - 40 rather than 18 - 25 goes" in path.read_text(encoding="utf-8")
    lw.lm(
        "y ~ poly(x, 2) + z | firm", table | {"z": rng.normal(size=60)}, vcov=lw.Cluster("firm")
    ).report(path)
    page = path.read_text(encoding="utf-8")
    assert "There is no band" in page and "95% bands" not in page
    assert "against z, after the effects" in page
