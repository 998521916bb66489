"""Every public method and command, on small and large, narrow, wide and many-levelled models.

A fourth shape, `factor`, has 15 levels, which are too few for the short cuts of a large factor.

Each time is set beside a fit of the same model, and beside statsmodels where that has the call.
Give sizes, shapes or names of calls to run only those, as in `10000 levels check`.
"""

import contextlib
import io
import itertools
import pickle
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks.tools import numeric_table
from leastwise.cli import run

SIZES, SHAPES = (100, 10_000, 1_000_000), ("narrow", "wide", "levels", "factor")
SOURCES = ("pandas", "polars", "parquet")
PATIENCE = 150  # seconds. A call that would take longer, judged by the size before, is skipped.


def table_for(rows, shape):
    """With weights, clusters, a factor, and one value in fifty missing."""
    rng = np.random.default_rng(rows)
    columns = min(rows // 5, 60) if shape == "wide" else 4
    levels = min(rows // 8, {"levels": 500, "factor": 15}.get(shape, 3))
    ids = {"f": rng.integers(levels, size=rows), "id": rng.integers(max(rows // 50, 12), size=rows)}
    table = numeric_table(rows, columns, seed=rows, overlap=0.3, real=4).with_columns(
        pl.col("y") + 20 + pl.Series(np.sin(ids["f"])),
        pl.when(pl.Series(rng.random(rows) > 0.02)).then(pl.col("x1")),
        f=pl.Series([f"level {i}" for i in range(levels)]).gather(ids["f"]),
        id=ids["id"],
        w=rng.uniform(0.9, 1.1, rows),
    )
    table = table.with_columns(t=pl.int_range(pl.len()).over("id"))
    return table, "y ~ " + " + ".join([*(f"x{j}" for j in range(columns)), "f"])


def calls(formula, data, path, out):
    """Each takes a fresh fit, so that nothing is remembered from another call."""

    def drawn(name, *arguments):
        return lambda fit: getattr(fit, name)(*arguments).savefig(out / "plot.png")

    def command(name, *options, formula=formula):
        def work(_):
            with contextlib.redirect_stdout(io.StringIO()):
                if run([name, formula, str(path), "--weights", "w", *map(str, options)]):
                    raise lw.LeastwiseError(name)

        return work

    plain = (
        "tidy glance confint vcov fitted residuals influence dfbetas augment vif boxcox check "
        "anova lack_of_fit slopes effect_sizes drop1 step best_subsets cross_validate explain"
    )
    binary = formula.replace("y ~", "I(y > 22) ~")
    instrumented = formula.replace("x0 + ", "") + " | x0 ~ I(x0^3)"
    over_time = {"unit": "id", "time": "t"}
    estimators = {
        "logistic": lambda: lw.glm(binary, data, family="binomial"),
        "quasipoisson": lambda: lw.glm(formula, data, family="quasipoisson", weights="w"),
        "lmer": lambda: lw.lmer(f"{formula} + (1 | id)", data, weights="w"),
        "instruments": lambda: lw.lm(instrumented, data, weights="w"),
        "lags": lambda: lw.lm(f"{formula} + lag(x0, 1:2)", data, weights="w", **over_time),
    }
    then = {
        "": lambda fit: fit.tidy(),
        "summary": lambda fit: str(fit.summary()),
        "check": lambda fit: fit.check(),
        "slopes": lambda fit: fit.slopes("x0"),
    }
    kinds = {"HC3": "HC3", "cluster": lw.Cluster("id"), "CR2": lw.Cluster("id", "CR2")}
    kinds |= {"NeweyWest": lw.NeweyWest(), "bootstrap": lw.Bootstrap(200)}
    return {
        "lm": lambda _: lw.lm(formula, data, weights="w").tidy(),
        "summary": lambda fit: str(fit.summary()),
        **{name: lambda fit, name=name: getattr(fit, name)() for name in plain.split()},
        **{name: lambda fit, kind=kind: fit.tidy(vcov=kind) for name, kind in kinds.items()},
        "anova 3": lambda fit: fit.anova(3),
        "hypothesis": lambda fit: fit.hypothesis("x0 = x1"),
        "estimate": lambda fit: fit.estimate("x0 / x1"),
        "means": lambda fit: fit.means("f"),
        "pairwise": lambda fit: fit.pairwise("f"),
        "predict": lambda fit: fit.predict(data),
        "intervals": lambda fit: fit.predict(data, "confidence"),
        "write_predictions": lambda fit: fit.write_predictions(data, out / "new.parquet"),
        "update": lambda fit: fit.update("~ . - x0"),
        "add1": lambda fit: fit.add1("~ . + I(x0^2)"),
        "10 folds": lambda fit: fit.cross_validate(10),
        "compare": lambda fit: lw.compare(fit, fit).to_latex(),
        "save and load": lambda fit: [fit.save(out / "fit.json"), lw.load(out / "fit.json")],
        "pickle": lambda fit: pickle.loads(pickle.dumps(fit)),
        **{name: drawn(name) for name in ("plot", "plot_fit")},
        "plot_partial": drawn("plot_partial", ["x0", "x1"]),
        "plot_coef": drawn("plot_coef", "x*"),
        "plot_means": drawn("plot_means", "f"),
        "report": lambda fit: fit.report(out / "report.html"),
        "absorbed": lambda _: lw.lm(f"{formula[:-4]} | f + id", data, weights="w").tidy(),
        "by": lambda _: lw.lm(formula[:-4], data, weights="w", by="f").tidy(),
        "rlm": lambda _: lw.rlm(formula, data, weights="w").tidy(),
        "huber": lambda _: lw.rlm(formula, data, weights="w", method="huber").tidy(),
        "gls": lambda _: lw.gls(formula, data, weights="w").tidy(),
        "lasso": lambda _: lw.lasso(formula, data, weights="w"),
        "ridge": lambda _: lw.ridge(formula, data, weights="w"),
        **{
            f"{name}{also and ' and '}{also}": lambda _, fitted=fitted, also=also: then[also](
                fitted()
            )
            for name, fitted in estimators.items()
            for also in then
        },
        "wild bootstrap": lambda fit: fit.tidy(vcov=lw.Bootstrap(cluster="id", kind="wild")),
        "Survey": lambda fit: fit.tidy(vcov=lw.Survey(cluster="id")),
        "Classifier": lambda _: lw.Classifier(binary).fit(pl.read_parquet(path)),
        "leastwise fit --family": command("fit", "--family", "quasipoisson"),
        "leastwise fit, mixed": command("fit", formula=f"{formula} + (1 | id)"),
        "leastwise fit, instruments": command("fit", formula=instrumented),
        "score": lambda fit: fit.score(data),
        "Regressor": lambda _: lw.Regressor(formula).fit(pl.read_parquet(path)),
        "pairs": lambda _: lw.pairs(data, ["y", "x0", "x1", "f"]).savefig(out / "plot.png"),
        "lw.summary": lambda _: lw.summary(data),
        "cor": lambda _: lw.cor(data),
        "model_matrix": lambda _: lw.model_matrix(formula, data),
        **{f"leastwise {x}": command(x) for x in ("fit", "anova", "effects", "compare", "select")},
        **{f"leastwise {x}": command(x) for x in ("check", "explain")},
        "leastwise plot": command("plot", "-o", out / "command.png"),
        "leastwise report": command("report", "-o", out / "command.html"),
        "leastwise predict": command("predict", "-o", out / "new.parquet"),
    }


def peers(formula, frame):
    frame = frame.dropna()

    def fit(**options):
        return smf.wls(formula, frame, weights=frame["w"]).fit(**options)

    return {
        "lm": lambda _: fit().bse,
        "summary": lambda _: str(fit().summary()),
        "HC3": lambda _: fit(cov_type="HC3").bse,
        "cluster": lambda _: fit(cov_type="cluster", cov_kwds={"groups": frame["id"]}).bse,
        "NeweyWest": lambda _: fit(cov_type="HAC", cov_kwds={"maxlags": 4}).bse,
        "anova": lambda _: sm.stats.anova_lm(fit()),
        "predict": lambda _: fit().predict(frame),
        "intervals": lambda _: fit().get_prediction(frame).conf_int(),
        "huber": lambda _: smf.rlm(formula, frame).fit().bse,
    }


def timed(work, fresh):
    """The best of a few runs, or None if the call refuses this model."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        argument, start = fresh(), time.perf_counter()
        try:
            work(argument)
        except lw.LeastwiseError:
            return None
        times.append(time.perf_counter() - start)
        matplotlib.pyplot.close("all")
    return min(times)


def survey(out, wanted):
    sizes, shapes = ([x for x in own if str(x) in wanted] or own for own in (SIZES, SHAPES))
    names, before = wanted - {*map(str, SIZES), *SHAPES}, {}
    for rows, shape in itertools.product(sizes, shapes):
        table, formula = table_for(rows, shape)
        table.write_parquet(path := out / "table.parquet")
        source = SOURCES[(SIZES.index(rows) + SHAPES.index(shape)) % 3]
        data = {"pandas": table.to_pandas, "polars": table.clone, "parquet": lambda p=path: p}[
            source
        ]()
        model = lw.lm(formula, data, weights="w")
        has_peer = rows * model.rank <= 10**6
        theirs = peers(formula, table.to_pandas()) if has_peer else {}

        def fresh(data=model._data):
            return lw.LinearModel(type(data)(data.fit, data.source))

        for name, work in calls(formula, data, path, out).items():
            is_too_large = name in ("dfbetas", "model_matrix") and rows * model.rank > 10**8
            if name != "lm" and (is_too_large or (names and name not in names)):
                continue
            if name != "lm" and 30 * before.get((shape, name), 0) > PATIENCE and rows > 10_000:
                print(f"| {name} | {rows:,} {shape} {source} | skipped | | |", flush=True)
            elif (ours := timed(work, fresh)) is not None:
                before[shape, name] = ours
                fits, lead = ours / before[shape, "lm"], ""
                if name in theirs:  # both are timed from the frame to the answer
                    whole = ours + before[shape, "lm"] * (name not in ("lm", "huber"))
                    lead = f"{timed(theirs[name], fresh) / whole:.1f}"
                cells = (
                    name,
                    f"{rows:,} {shape} {source}",
                    f"{1000 * ours:,.1f}",
                    f"{fits:.1f}",
                    lead,
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    matplotlib.use("agg")
    import matplotlib.pyplot

    warnings.simplefilter("ignore")
    print("| Call | Model | ms | Fits | Times as fast as statsmodels |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        survey(Path(folder), set(sys.argv[1:]))
