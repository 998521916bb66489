"""What is drawn for mixed models and repeated measures, against the textbook's dense formulas."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import LineCollection
from plots.drawn import points, texts
from scipy.stats import norm

import leastwise as lw

DATA = Path(__file__).parents[2] / "examples" / "data"
SLEEP = pl.read_csv(DATA / "sleepstudy.csv")
# The subjects leave on different days, and `dose` is constant within each.
UNEVEN = SLEEP.filter(pl.col("Days") <= 3 + pl.col("Subject") % 7).with_columns(
    dose=pl.col("Subject") % 5, noise=(pl.int_range(pl.len()) * 7 % 11).cast(float)
)
SUBJECTS = UNEVEN["Subject"].unique().sort().to_list()


def by_hand(fit, fixed):
    """Each subject's G Zᵀ V⁻¹ (y − Xβ) for `(Days | Subject)`, and that prediction's variances."""
    table = fit.variances()
    spreads, correlation = table["std_dev"][:2], table["corr_(Intercept)"][1]
    g = np.outer(spreads, spreads) * [[1, correlation], [correlation, 1]]
    beta = np.asarray(fit.coef)
    effects, variances = [], []
    for subject in SUBJECTS:
        rows = UNEVEN.filter(Subject=subject)
        z = np.column_stack([np.ones(len(rows)), rows["Days"]])
        gain = g @ z.T @ np.linalg.inv(z @ g @ z.T + table["variance"][2] * np.eye(len(rows)))
        left = rows["Reaction"].to_numpy() - beta[0] - rows[fixed].to_numpy() @ beta[1:]
        effects.append(gain @ left)
        variances.append((gain @ z @ g).diagonal())
    return np.array(effects), np.array(variances), g.diagonal()


def segments(ax):
    """The paths of the last collection of lines, which are the groups' if there are any."""
    found = [each for each in ax.collections if isinstance(each, LineCollection)]
    return found[-1].get_segments() if found else []


def caption(figure):
    return " ".join(figure.get_supxlabel().split())


@pytest.fixture(scope="module")
def fit():
    return lw.lmer("Reaction ~ Days + (Days | Subject)", UNEVEN)


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(1000), 3), rng.normal(size=3000)
    y = x + rng.normal(size=1000)[g] + rng.normal(size=3000)
    return pl.DataFrame({"y": y, "x": x, "g": g})


def test_a_caterpillar_sorts_and_names_the_levels_with_their_intervals(fit):
    effects, variances, whole = by_hand(fit, ["Days"])
    figure = fit.plot_random_effects(level=0.9)
    assert [ax.get_title() for ax in figure.axes] == ["Subject: intercept", "Subject: Days"]
    for k, ax in enumerate(figure.axes):
        order = np.argsort(effects[:, k])
        assert ax.lines[0].get_xdata() == pytest.approx(effects[order, k])
        assert texts(ax.get_yticklabels()) == [str(SUBJECTS[i]) for i in order]
        reach = norm.ppf(0.95) * np.sqrt(whole[k] - variances[order, k])
        expected = effects[order, k, None] + np.outer(reach, [-1, 1])
        assert np.array(segments(ax))[:, :, 0] == pytest.approx(expected)


def test_a_caterpillar_of_many_levels_shows_all_and_thins_the_bars(many):
    fit = lw.lmer("y ~ x + (1 | g)", many)
    figure = fit.plot_random_effects()
    (ax,) = figure.axes
    effects = fit.random_effects()["g"]["(Intercept)"]
    assert ax.lines[0].get_xdata() == pytest.approx(np.sort(effects))
    assert texts(ax.texts) == [str(effects.argmax()), str(effects.argmin())]
    assert len(segments(ax)) == 200
    assert "at most 200 levels" in caption(figure)


def test_a_saved_model_draws_the_grouping_that_is_named(tmp_path):
    lw.lmer("yield ~ nitro + (1 | Block/Variety)", DATA / "Oats.csv").save(tmp_path / "m")
    saved = lw.load(tmp_path / "m")
    (ax,) = saved.plot_random_effects("Block:Variety").axes
    assert len(ax.lines[0].get_xdata()) == 18
    with pytest.raises(lw.LeastwiseError, match=r"no grouping 'block'.*Block"):
        saved.plot_random_effects("block")


def test_the_effects_are_standardized_in_their_quantile_plots(fit):
    effects, variances, _ = by_hand(fit, ["Days"])
    figure = fit.plot(c=np.arange(len(UNEVEN)))
    assert texts(ax.title for ax in figure.axes[3:]) == [
        "Q-Q Subject: intercept",
        "Q-Q Subject: Days",
    ]
    for ax, standardized in zip(figure.axes[3:], (effects / np.sqrt(variances)).T, strict=True):
        assert points(ax)[:, 0] == pytest.approx(norm.ppf((np.arange(18) + 0.5) / 18))
        assert points(ax)[:, 1] == pytest.approx(np.sort(standardized))
    scaled = np.sort(np.asarray(fit.residuals()) / fit.variances()["std_dev"][2])
    assert points(figure.axes[1])[:, 1] == pytest.approx(scaled)


def test_a_variance_of_zero_has_no_quantile_plot():
    flat = lw.lmer("y ~ 1 + (1 | g)", {"y": [1.0, 2, 4, 4, 2, 1, 2, 4, 1], "g": list("aaabbbccc")})
    assert len(flat.plot().axes) == 3
    assert "variance is estimated as 0" in caption(flat.plot_random_effects())
    with pytest.raises(lw.LeastwiseError, match="variance above 0"):
        flat.plot("random")


def test_each_group_has_a_line_over_its_own_range_and_keeps_its_points():
    fit = lw.lmer("Reaction ~ Days + noise + (Days | Subject)", UNEVEN)
    effects, *_ = by_hand(fit, ["Days", "noise"])
    intercept, slope, of_noise = np.asarray(fit.coef)
    height = intercept + of_noise * UNEVEN["noise"].mean()
    (ax,) = fit.plot_fit("Days").axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(height + slope * x)
    for subject, (up, tilt), path in zip(SUBJECTS, effects, segments(ax), strict=True):
        x, y = path.T
        assert (x[0], x[-1]) == (0, 3 + subject % 7)
        assert y == pytest.approx(height + up + (slope + tilt) * x)
    adjusted = UNEVEN["Reaction"] - of_noise * (UNEVEN["noise"] - UNEVEN["noise"].mean())
    assert points(ax)[:, 1] == pytest.approx(adjusted.to_numpy())


def test_a_predictor_that_is_constant_within_groups_gets_no_lines():
    fit = lw.lmer("Reaction ~ Days + dose + (Days | Subject)", UNEVEN)
    effects, *_ = by_hand(fit, ["Days", "dose"])
    up, tilt = effects[np.searchsorted(SUBJECTS, UNEVEN["Subject"])].T
    _, slope, of_dose = np.asarray(fit.coef)
    days, dose = UNEVEN["Days"].to_numpy(), UNEVEN["dose"].to_numpy()
    figure = fit.plot_fit("dose")
    assert not segments(figure.axes[0])
    assert "No level of Subject has a line" in caption(figure)
    # A point moves to the mean day along its own subject's slope.
    moved = UNEVEN["Reaction"].to_numpy() - (slope + tilt) * (days - days.mean())
    assert points(figure.axes[0])[:, 1] == pytest.approx(moved)

    # Partial plots keep the subjects' effects for dose, and take them out for Days.
    residuals = np.asarray(fit.residuals())
    marginal = residuals + up + tilt * days
    within, between = fit.plot_partial(kind="partial_residual").axes
    assert points(within)[:, 1] == pytest.approx(residuals + slope * (days - days.mean()))
    assert points(between)[:, 1] == pytest.approx(marginal + of_dose * (dose - dose.mean()))
    for ax, b, expected in zip(
        fit.plot_partial().axes, (slope, of_dose), (residuals, marginal), strict=True
    ):
        x, y = points(ax).T
        assert y - b * x == pytest.approx(expected)


def test_a_slope_that_is_only_random_can_be_plotted():
    fit = lw.lmer("Reaction ~ 1 + (Days | Subject)", UNEVEN)
    lines = segments(fit.plot_fit().axes[0])
    slopes = [np.polyfit(*path.T, 1)[0] for path in lines]
    assert slopes == pytest.approx(fit.random_effects()["Subject"]["Days"])


def test_nested_lines_include_the_outer_effects_and_a_factor_joins_its_levels():
    oats = pl.read_csv(DATA / "Oats.csv")
    fit = lw.lmer("yield ~ Variety + nitro + (1 | Block/Variety)", oats)
    starts = [path[0, 1] for path in segments(fit.plot_fit("nitro").axes[0])]
    unfed = np.asarray(fit.fitted())[oats["nitro"].to_numpy() == 0]
    assert sorted(starts) == pytest.approx(np.sort(unfed))

    figure = fit.plot_fit("Variety")
    means = fit.means("Variety")["estimate"]
    blocks = fit.random_effects()["Block"]["(Intercept)"]
    assert np.array(segments(figure.axes[0]))[:, :, 1] == pytest.approx(blocks[:, None] + means)
    assert "each level of Block, at the average Variety:Block." in caption(figure)


def test_of_crossed_groupings_the_one_with_a_slope_has_the_lines():
    data = UNEVEN.with_columns(pl.col("Reaction") + 200 * (pl.col("noise") % 3))
    figure = lw.lmer("Reaction ~ Days + (1 | noise) + (Days | Subject)", data).plot_fit()
    assert "each level of Subject, at the average noise." in caption(figure)
    figure = lw.lmer("Reaction ~ Days + (1 | noise) + (1 | Subject)", data).plot_fit()
    assert "each level of noise, at the average Subject." in caption(figure)


def test_many_groups_are_sampled_alike_in_any_order_of_the_rows(many):
    figures = [lw.lmer("y ~ x + (1 | g)", x).plot_fit() for x in (many, many.reverse().lazy())]
    first, second = (np.array(segments(figure.axes[0])) for figure in figures)
    assert len(first) == 50
    assert first == pytest.approx(second, abs=1e-5)
    assert "a random 50 of the 1,000 levels of g" in caption(figures[0])


def test_group_lines_are_in_the_units_of_a_logged_response():
    fit = lw.lmer("log(Reaction) ~ Days + (1 | Subject)", UNEVEN, weights="1 + noise")
    starts = [path[0, 1] for path in segments(fit.plot_fit(without=[2]).axes[0])]
    assert starts == pytest.approx(np.exp(np.asarray(fit.fitted()))[UNEVEN["Days"].to_numpy() == 0])


def test_repeated_measures_show_normalized_residuals():
    fit = lw.gls("Reaction ~ Days", SLEEP, unit="Subject", time="Days")
    rho, sigma = (fit.glance()[name][0] for name in ("rho", "sigma"))
    root = np.linalg.cholesky(sigma**2 * rho ** np.abs(np.subtract.outer(range(10), range(10))))
    expected = np.linalg.solve(root, np.asarray(fit.residuals()).reshape(18, 10).T)
    _, quantiles, _ = fit.plot().axes
    assert points(quantiles)[:, 1] == pytest.approx(np.sort(expected.ravel()))
