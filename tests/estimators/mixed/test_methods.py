"""What a mixed model prints, refuses and advises, and its part in the rest of the package."""

import json
import pickle
import re
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import close, refused

import leastwise as lw
from leastwise.cli import run
from leastwise.support import limits

ORACLE = Path(__file__).parents[2] / "oracle"
R = json.loads((ORACLE / "mixed.json").read_text(encoding="utf-8"))
TABLE = pl.read_csv(ORACLE / "mixed_table.csv", null_values="NA").with_row_index("row")
SLEEP = "Reaction ~ Days + (Days | Subject)"
NEW = {"Days": [1, 5, 5], "Subject": [308, 372, 999]}


@pytest.fixture(scope="module")
def sleep(data):
    return pl.read_csv(data / "sleepstudy.csv")


@pytest.fixture(scope="module")
def fit(sleep):
    return lw.lmer(SLEEP, sleep)


def advised(message, data):
    """Run the call that a message gives."""
    call = re.search(r'lw\.\w+\(".*?", data(, \w+=("(\\.|[^"])*"|\w+))*\)', str(message))[0]
    return eval(call, {"lw": lw, "data": data})


def error_of(call):
    with pytest.raises(lw.LeastwiseError) as caught:
        call()
    return str(caught.value)


@pytest.mark.parametrize("case", R["summaries"], ids=lambda case: case["formula"])
def test_the_summary_has_the_lines_of_lmertest(case, data):
    fit = lw.lmer(case["formula"], data / f"{case['table']}.csv", reml=case["reml"])
    ours = [line.rstrip() for line in str(fit.summary()).splitlines()]
    theirs = [line.rstrip() for line in case["lines"]]
    body = theirs[theirs.index("") :]
    assert ours[ours.index("") :][: len(body)] == body


def test_a_balanced_split_plot_has_the_f_tests_of_aov(data):
    formula = "yield ~ Variety * factor(nitro) + Error(Block/Variety)"
    fit = advised(error_of(lambda: lw.lm(formula, data / "Oats.csv")), data / "Oats.csv")
    for kind in (1, 2, 3):
        for name, want in R["split_plot"].items():
            close(fit.anova(type=kind)[name], want, 1e-5)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_without_variance_the_weighted_tests_are_those_of_lm(kind):
    fit = lw.lmer("y ~ a * b + (1 | idle)", TABLE, weights="w")
    assert fit.variances()["variance"][0] == 0
    plain = lw.lm("y ~ a * b", TABLE, weights="w").anova(type=kind)
    close(fit.anova(type=kind)["statistic"], [plain[term, "statistic"] for term in fit.terms], 1e-7)


@pytest.mark.parametrize(
    ("formula", "subset", "reason"),
    [
        ("y ~ x + (1 | school)", "school == 1", "school has only one level"),
        ("y ~ x + (1 | item) + (1 | school)", "school == 1", "school has only one level"),
        ("y ~ x + (1 | class/row)", "u > 0", "just one row"),
        ("y ~ x + (1 | class) + (1 | school:room)", "u > 0", "put the rows in the same groups"),
        ("y ~ x + (x + u + b | pupil)", "u > 0", "cannot be told from the residuals"),
        ("y ~ factor(school) + (1 | school)", "u > 0", "either fixed or random"),
    ],
)
def test_a_variance_without_an_estimate_is_refused_with_a_call_that_runs(formula, subset, reason):
    table = TABLE.drop_nulls()
    message = error_of(lambda: lw.lmer(formula, table, subset=subset, weights="w"))
    assert reason in message
    assert advised(message, table).nobs == lw.lm("y ~ x", table, subset=subset).nobs


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x", "needs a random effect"),
        ("y ~ x + 1 | school", "inside parentheses, as in y ~ x + (1 | school)"),
        ("y ~ x + (a || school)", "Write (a | school) or"),
        ("y ~ x * (1 | school)", "cannot be part of an interaction"),
        ("y ~ x + (0 | school)", "has no effect"),
        ("y ~ x + (offset(u) | school)", "only be 1, 0 and predictors"),
        ("y ~ x + (1 | school | item)", "not a random effect"),
        ("y ~ x + (1 | 2)", ""),
        ("y ~ x + (1 | shcool)", "school"),
        ("y ~ x + (1 | school) + (x | school)", "(0 + x | school)"),
        ("y ~ x + (x + I(2 * x) | school)", "follows from the others"),
        ("y ~ x + (factor(rater) | school)", "variances and correlations, and the limits"),
        ("school ~ x + (1 | school)", "constant within the groups"),
    ],
)
def test_refused_formulas(formula, words):
    refused(lambda: lw.lmer(formula, TABLE), words)


def test_lm_answers_a_random_term_with_the_call_of_lmer(sleep, fit):
    assert str(advised(error_of(lambda: lw.lm(SLEEP, sleep)), sleep)) == str(fit)


def test_crossed_groupings_past_the_limit_are_refused_quickly():
    rng, levels = np.random.default_rng(0), limits.CROSSED_EFFECTS + 500
    a, b = rng.integers(levels, size=(2, 6 * levels))
    data, start = {"y": rng.normal(size=len(a)), "a": a, "b": b}, time.process_time()
    refused(
        lambda: lw.lmer("y ~ (1 | a) + (1 | b)", data), "crossed", f"{limits.CROSSED_EFFECTS:,}"
    )
    assert time.process_time() - start < 3


@pytest.mark.parametrize("others", ["", " + (1 | item)"])
def test_a_variance_of_0_gives_a_call_with_the_same_estimates(others):
    options = {"weights": "w", "subset": 'b == "yes" | u > -1', "reml": False}
    fit = lw.lmer(f"y ~ a + (1 | idle){others}", TABLE, contrasts={"a": "sum"}, **options)
    (note,) = fit.variances().notes
    assert "(1 | idle) is estimated as 0" in note
    simpler = advised(note, TABLE)
    close(simpler.fitted(), fit.fitted(), 1e-6)
    close(simpler.log_likelihood, fit.log_likelihood)


@pytest.mark.parametrize(
    ("term", "finding"),
    [
        ("(x | idle)", "a correlation of -1"),
        ("(I(-x) | idle)", "a correlation of +1"),
        ("(0 + a | idle)", "one follows from the others"),
    ],
)
def test_a_singular_covariance_gives_a_simpler_call(term, finding):
    fit = lw.lmer(f"weak ~ x + {term}", TABLE)
    (note,) = fit.variances().notes
    assert finding in note
    assert finding in " ".join(str(fit.summary()).split())
    assert str(advised(note, TABLE).formula) == "weak ~ x + (1 | idle)"


def test_the_higher_of_two_peaks_is_found():
    """The figures are lme4's. From the usual start, the search ends 0.31 and 0.21 lower."""
    data = {
        "y": [0.5631, 0.0214, -2.2329, -0.1593, -0.9441, -2.1456, -0.8012, 2.8953, -1.3233],
        "x": [-2.973, -3.427, -3.153, -3.629, -2.916, -5.173, -0.202, 1.938, -1.145],
        "g": [0, 0, 0, 0, 0, 0, 1, 1, 1],
    }
    close(lw.lmer("y ~ x + (x || g)", data, reml=False).log_likelihood, -13.794406, 0, 1e-5)
    data = {
        "y": [
            0.4488,
            0.7985,
            1.8142,
            4.2694,
            4.0163,
            4.7277,
            4.126,
            1.5518,
            -0.7222,
            -2.3763,
            -3.2282,
            -1.0387,
        ],
        "x": [
            -1.42,
            -0.855,
            -0.24,
            -1.744,
            -0.157,
            -0.578,
            -0.17,
            -2.582,
            -1.91,
            -3.58,
            -6.213,
            -3.173,
        ],
        "g": [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2],
        "h": [2, 2, 2, 1, 2, 2, 3, 3, 2, 2, 3, 0],
        "w": [
            3.42,
            4.42,
            0.5,
            1.73,
            0.45,
            0.24000000000000002,
            2.4899999999999998,
            0.99,
            0.86,
            0.17,
            2.8699999999999997,
            0.38,
        ],
    }
    fit = lw.lmer("y ~ x + (x | g) + (1 | h)", data, reml=False, weights="w")
    close(fit.log_likelihood, -18.637337, 0, 1e-5)


def test_a_slope_that_never_changes_within_a_level_gets_a_note():
    summary = lw.lmer("y ~ kind + (kind | class)", TABLE).summary()
    assert "cannot tell some of these variances" in str(summary)


def test_estimate_hypothesis_slopes_and_pairwise_agree():
    fit = lw.lmer("y ~ a * x + (u | class) + (1 | item)", TABLE, weights="w")
    columns = ["estimate", "std_error", "df", "p_value"]
    slope, slopes = fit.estimate("x + aMid:x"), fit.slopes("x", by="a")
    close([slopes[name][2] for name in columns], [slope[name][0] for name in columns], 1e-7)
    close(fit.hypothesis("x + aMid:x = 0").p_value, slope["p_value"][0], 1e-7)
    close(fit.hypothesis("alow:x = 0", "aMid:x = 0").p_value, fit.anova()["a:x", "p_value"], 1e-7)

    additive = fit.update("~ . - a:x")
    pairs, low = additive.pairwise("a"), additive.estimate("-alow")
    close([pairs[name][0] for name in columns[:3]], [low[name][0] for name in columns[:3]], 1e-7)


def test_an_aliased_term_has_no_denominator_df():
    table = lw.lmer("y ~ u + I(2 * u) + x + (1 | class)", TABLE).anova(type=2)
    assert np.isnan(table["df_residual"]).tolist() == [True, True, False]


def test_likelihood_ratios(sleep, fit):
    plain, simpler = lw.lm("Reaction ~ Days", sleep), fit.update("~ Days + (1 | Subject)")
    likelihoods = [x.update(reml=False).log_likelihood for x in (simpler, fit)]
    table = lw.anova(plain, simpler, fit)
    close(table["statistic"][1:], 2 * np.diff([plain.log_likelihood, *likelihoods]))
    close(table["df"][1:], [1, 2])
    other = fit.update("~ Days + I(Days^2) + (0 + Days | Subject)")
    refused(lambda: lw.anova(simpler, other), "not nested", "(1 | Subject)")


def test_cross_validation_by_group_predicts_new_groups(sleep):
    few, squares = sleep.head(50), 0
    for subject in few["Subject"].unique():
        is_held_out = pl.col("Subject") == subject
        training = lw.lmer("Reaction ~ Days + (1 | Subject)", few.filter(~is_held_out))
        held_out = few.filter(is_held_out)
        squares += ((held_out["Reaction"] - training.predict(held_out, random=False)) ** 2).sum()
    found = lw.lmer("Reaction ~ Days + (1 | Subject)", few).cross_validate(groups="Subject")
    close(found.rmse, (squares / 50) ** 0.5, 1e-7)


def test_by_and_cbind():
    formula, table = "y ~ x + (u | class)", TABLE.drop_nulls()
    models = lw.lmer(formula, table, by="kind")
    day = table.filter(kind="day")
    alone = lw.lmer(formula, day)
    assert str(models["day"].variances()) == str(alone.variances())
    close(models.predict(day, "prediction"), alone.predict(day, "prediction"))
    close(models.predict(day["kind", "x"], random=False), alone.predict(day, random=False))
    close(
        models.predict(day["kind", "x", "u"], "prediction", random=False),
        alone.predict(day, "prediction", random=False),
    )
    both = lw.lmer("cbind(weak, y) ~ x + (u | class)", day)
    close(both["y"].tidy(), alone.tidy())


def test_a_saved_model(fit, sleep, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = lw.load(tmp_path / "fit.json")
    for method in ("tidy", "anova", "variances", "glance"):
        close(getattr(loaded, method)(), getattr(fit, method)())
    close(loaded.random_effects(se=True)["Subject"], fit.random_effects(se=True)["Subject"])
    close(loaded.predict(NEW), fit.predict(NEW))
    close(
        loaded.predict(NEW, "prediction", random=False),
        fit.predict(NEW, "prediction", random=False),
    )
    refused(lambda: loaded.predict(NEW, "confidence"), "random=False", "update(data=")
    close(loaded.update(data=sleep).predict(NEW, "confidence"), fit.predict(NEW, "confidence"))


def test_a_saved_model_holds_no_row(tmp_path):
    """Even a level with a single row does not show that row's values."""
    table = TABLE.drop_nulls().with_columns(pl.col("y", "x", "u") + np.pi / 1000)
    lw.lmer("y ~ x + (u | pupil) + (1 | item)", table).save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text(encoding="utf-8")
    numbers = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)
    for name in ("y", "x", "u"):
        inner = np.unique(table[name])[1:-1]  # The range of a predictor is saved.
        assert np.abs(numbers[:, None] - inner).min() > 1e-9


def test_a_damaged_file_is_refused(fit, tmp_path):
    path = tmp_path / "fit.json"
    fit.save(path)
    text = path.read_text(encoding="utf-8")

    def holder_of(key, node):
        children = node.values() if isinstance(node, dict) else node
        if isinstance(node, dict) and key in node:
            return node
        found = (holder_of(key, x) for x in children if isinstance(x, dict | list))
        return next(filter(None, found), None)

    for key in ("to_own_units", "root", "values", "std_errors", "changes", "factors"):
        for damage in (lambda x: [], lambda x: [x[0][:-1], *x[1:]], lambda x: "text"):
            record = json.loads(text)
            state = holder_of("residual_squares", holder_of("is_flat", record))
            holder = state if key in state else state["factors"][0]
            if key == "factors":
                holder[key] = holder[key] * 2
            else:
                holder[key] = damage(holder[key])
            path.write_text(json.dumps(record), encoding="utf-8")
            refused(lambda: lw.load(path))


def test_a_pickled_model():
    fit, new = lw.lmer("y ~ x + (u | class) + (1 | item)", TABLE), TABLE.head(5)
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.summary()) == str(fit.summary())
    close(again.predict(new, "prediction"), fit.predict(new, "prediction"))


def test_regressor(fit, sleep):
    close(lw.Regressor(SLEEP, method="lmer").fit(sleep).predict(sleep), fit.fitted())


def test_the_command_line(fit, sleep, data, capsys):
    by_day = lw.gls("Reaction ~ Days", sleep, unit="Subject", time="Days")
    for model, flags in [
        (fit, []),
        (fit.update(reml=False), ["--ml"]),
        (by_day, ["--estimator", "ar1", "--unit", "Subject", "--time", "Days"]),
    ]:
        assert run(["fit", str(model.formula), str(data / "sleepstudy.csv"), *flags]) == 0
        assert capsys.readouterr().out == f"{model.summary()}\n"
