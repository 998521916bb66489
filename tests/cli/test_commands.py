import json
import shlex
import shutil
import subprocess
import sys

import polars as pl
import pytest
from helpers import close

import leastwise as lw
from leastwise.cli import run


@pytest.fixture
def command(capsys, data, tmp_path, monkeypatch):
    """Runs in a folder that holds cars.csv. Gives the status, the output and the errors."""
    shutil.copy(data / "mtcars.csv", tmp_path / "cars.csv")
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        try:
            status = run(list(arguments))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


def test_fit_from_standard_input(data, mtcars):
    done = subprocess.run(
        [sys.executable, "-m", "leastwise", "fit", "mpg ~ wt", "-"],
        input=(data / "mtcars.csv").read_bytes(),
        capture_output=True,
    )
    assert (done.returncode, done.stdout.decode()) == (
        0,
        f"{lw.lm('mpg ~ wt', mtcars).summary()}\n",
    )


def test_json_with_every_fitting_option(command, mtcars):
    formula = "mpg ~ wt + I(2 * wt) + factor(cyl)"
    _, out, _ = command(
        "fit",
        formula,
        "cars.csv",
        "--json",
        "--weights",
        "hp",
        "--subset=-c(3)",
        "--contrast",
        "cyl=sum",
        "--cluster",
        "carb",
    )
    expected = lw.lm(formula, mtcars, weights="hp", subset=[-3], contrasts={"cyl": "sum"}).tidy(
        vcov=lw.Cluster("carb")
    )
    close([row["std_error"] for row in json.loads(out)["coefficients"]], expected["std_error"])
    assert "NaN" not in out


def test_save_then_predict(command, mtcars):
    command("fit", "mpg ~ wt", "cars.csv", "--save", "model.json")
    expected = lw.lm("mpg ~ wt", mtcars).predict(mtcars, "prediction")
    for model in (["model.json"], ["mpg ~ wt", "cars.csv"]):
        assert command("predict", *model, "--new", "cars.csv", "--interval", "prediction") == (
            0,
            f"{expected}\n",
            "",
        )
    command("predict", "model.json", "cars.csv", "-o", "out.parquet")
    close(pl.read_parquet("out.parquet")["fit"], expected["fit"], 0)


def test_written_cells_cannot_run_in_a_spreadsheet(command, tmp_path):
    (tmp_path / "new.csv").write_text(",wt\n=1+1,3\n@SUM(A1),9\n-2,3\n")
    command("predict", "mpg ~ wt", "cars.csv", "--new", "new.csv", "-o", "out.csv")
    written = pl.read_csv("out.csv")
    assert written["row"].to_list() == ["'=1+1", "'@SUM(A1)", "-2"] and written["fit"][1] < 0


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["fit", "--vcov", "NeweyWest:2"], "Newey-West (2 lags)"),
        (["check"], "Check of mpg ~ wt + hp + drat"),
        (["check", "--json"], '"findings": []'),
        (["anova", "--type", "2"], "Type II"),
        (["anova", "--against", "~ . - drat"], "Model 1: mpg ~ wt + hp\n"),
        (["select", "--criterion", "bic"], "Chosen: mpg ~ wt + hp\n"),
        (["select", "--best-subsets"], "Chosen: mpg ~ wt + hp\n"),
        (["select", "--folds", "4"], "Each fold repeated a stepwise search on AIC."),
        (["select", "--ridge", "--penalty", "0.5"], "Penalty: 0.5\n"),
        (["select", "--lasso", "--penalty", "1se", "--groups", "carb"], "by group on 32 rows"),
        (["explain", "--at", "wt=3", "--at", "hp=100", "--at", "drat=4"], "x₀ = 1, 3, 100, 4"),
    ],
)
def test_commands_that_print(command, arguments, wanted):
    status, out, err = command(arguments[0], "mpg ~ wt + hp + drat", "cars.csv", *arguments[1:])
    assert (status, err) == (0, "") and wanted in out


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["plot", "-o", "a.png"], b"\x89PNG"),
        (["plot", "--which", "fit", "-o", "a.pdf"], b"%PDF"),
        (["report", "-o", "a.html"], b"<!doctype"),
    ],
)
def test_commands_that_write(command, tmp_path, arguments, start):
    assert command(arguments[0], "mpg ~ wt", "cars.csv", *arguments[1:]) == (0, "", "")
    assert (tmp_path / arguments[-1]).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["fit", "mpg ~ wtt", "cars.csv"], "Did you mean 'wt'?"),
        (["fit", "mpg ~ wt", "absent.csv"], "absent.csv"),
        (["fit", "mpg ~ wt"], "FILE"),
        (["fit", "mpg ~ wt", "cars.csv", "--vcov", "hc7"], "HC4"),
        (["fit", "mpg ~ wt", "cars.csv", "--save", "no/folder.json"], "Cannot write"),
        (["fit", "mpg ~ wt", "cars.csv", "--save", "cars.csv"], "is an input"),
        (["predict", "mpg ~ wt", "cars.csv", "-o", "link.csv"], "is an input"),
        (["report", "mpg ~ wt", "cars.csv", "-o", "./cars.csv"], "is an input"),
        (["predict", "cars.csv", "--new", "cars.csv"], "not a whole model"),
        (["plot", "mpg ~ wt", "cars.csv", "-o", "a.doc"], ".png"),
    ],
)
def test_mistakes_give_one_short_message(command, data, tmp_path, arguments, wanted):
    (tmp_path / "link.csv").symlink_to("cars.csv")
    status, out, err = command(*arguments)
    assert (
        status and not out and err.startswith("Error: ") and wanted in err and err.count("\n") <= 2
    )
    assert (tmp_path / "cars.csv").read_bytes() == (data / "mtcars.csv").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def test_redirected_input_is_not_overwritten(data, tmp_path):
    path = shutil.copy(data / "mtcars.csv", tmp_path / "cars.csv")
    with path.open() as file:
        arguments = [sys.executable, "-m", "leastwise", "fit", "mpg ~ wt", "-", "--save", path]
        done = subprocess.run(arguments, stdin=file, capture_output=True, text=True)
    assert "is an input" in done.stderr
    assert path.read_bytes() == (data / "mtcars.csv").read_bytes()


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("y,x\n1,2\n2,<5\n4,3\n3,9\n", "--missing '<5'"),
        ("y,x\n1,2\n2,5\n4,3\n\nMore\na,b,c\n1,2,3\n", "--lines 1:5"),
        ("1,2\n2,5\n4,3\n", "--names x,y"),
        ("y,x,g\n1,2,a\n2,5,b\n4,3,c\n3,3,d\n10,13,Total\n", "--keep-totals"),
    ],
)
def test_a_refusal_spells_its_option_for_the_shell(command, tmp_path, text, flags):
    (tmp_path / "a.csv").write_text(text)
    assert flags in command("fit", "y ~ x", "a.csv")[2]
    assert command("fit", "y ~ x", "a.csv", *shlex.split(flags))[0] == 0


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ("", lambda fit: fit.slopes()),
        ("--slopes wt --by cyl", lambda fit: fit.slopes("wt", "cyl")),
        ("--means cyl --at wt=2,3", lambda fit: fit.means("cyl", at={"wt": [2, 3]})),
        ("--pairwise cyl --adjust holm", lambda fit: fit.pairwise("cyl", adjust="holm")),
        ("--estimate 2*wt --vcov hc3", lambda fit: fit.estimate("2*wt", vcov="HC3")),
        ("--cluster carb --vcov CR2", lambda fit: fit.slopes(vcov=lw.Cluster("carb", "CR2"))),
        ("--cluster carb --cluster hp", lambda fit: fit.slopes(vcov=lw.Cluster("carb + hp"))),
        ("--vcov Bootstrap:50:3", lambda fit: fit.slopes(vcov=lw.Bootstrap(50, 3))),
    ],
)
def test_effects(command, mtcars, options, call):
    _, out, _ = command("effects", "mpg ~ wt * factor(cyl)", "cars.csv", *options.split())
    assert out == call(lw.lm("mpg ~ wt * factor(cyl)", mtcars)).to_text() + "\n"


@pytest.mark.parametrize("method", ["event_study", "att"])
def test_effects_of_an_event_study(command, data, method):
    formula, path = "log(homicide) ~ sunab(cohort, year) | state + year", str(data / "castle.csv")
    option = f"--{method.replace('_', '-')}"
    _, out, _ = command("effects", formula, path, option, "--level", "0.9")
    assert out == getattr(lw.lm(formula, path), method)(level=0.9).to_text() + "\n"
    status, _, error = command("effects", formula, path, option, "--by", "state")
    assert status and f"{option} takes no --by" in error


def test_compare(command, mtcars):
    options = ["--with", "~ . + hp", "--rename", "wt=Weight", "--format", "latex"]
    _, out, _ = command("compare", "mpg ~ wt", "cars.csv", *options)
    models = [lw.lm(formula, mtcars) for formula in ("mpg ~ wt", "mpg ~ wt + hp")]
    assert out == lw.compare(*models, rename={"wt": "Weight"}).to_latex() + "\n"


def test_fit_by_group(command, mtcars):
    fits = lw.lm("mpg ~ wt", mtcars, by="am", vcov="HC1")
    status, out, _ = command("fit", "mpg ~ wt", "cars.csv", "--by", "am", "--vcov", "HC1")
    assert (status, out) == (0, "".join(f"am = {k}:\n{x.summary()}\n\n" for k, x in fits.items()))


def test_groups_and_responses_as_json(command, mtcars):
    formula = "cbind(mpg, hp) ~ factor(vs)"
    status, out, err = command("fit", formula, "cars.csv", "--by", "cyl", "--json")
    result = json.loads(out)
    assert status == 0 and "2 models could not be fitted" in err and result["missing_keys"] == 0
    assert result["models"][3]["key"] == {"cyl": 6, "response": "hp"}
    close(result["models"][3]["sigma"], lw.lm("hp ~ vs", mtcars, subset="cyl == 6").sigma)
    assert result["failures"][0]["key"] == {"cyl": 8, "response": "mpg"}
    assert "only one level" in result["failures"][0]["cause"]
    assert (
        "Note: cyl = 8, hp has no model." in command("fit", formula, "cars.csv", "--by", "cyl")[1]
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check 'cbind(mpg, hp) ~ wt' cars.csv", "check takes one model"),
        ("predict 'cbind(mpg, hp) ~ wt' cars.csv", "predict takes one model"),
        ("anova 'mpg ~ wt' cars.csv --by am", "Only fit takes --by"),
    ],
)
def test_commands_that_take_one_model_say_so(command, line, words):
    status, out, err = command(*shlex.split(line))
    assert status and not out and words in err


def test_a_saved_lasso_predicts(command, mtcars):
    formula = "mpg ~ wt + hp + factor(cyl)"
    command("select", formula, "cars.csv", "--lasso", "--subset", "cyl < 8", "--save", "m.json")
    command("predict", "m.json", "--new", "cars.csv", "--unseen", "nan", "-o", "out.csv")
    want = lw.lasso(formula, mtcars, subset="cyl < 8").predict(mtcars, unseen="nan")
    close(pl.read_csv("out.csv", null_values="NA")["fit"].to_numpy(), want)
    status, _, err = command("predict", "m.json", "--new", "cars.csv", "--interval", "prediction")
    assert status and "no standard errors" in err


def test_at_takes_a_level_as_it_is_written(command, tmp_path):
    rows = (
        f"{h},{x},{slope * x + x % 2}" for h, slope in [("1.1", 3), ("1.10", 7)] for x in (0, 1, 2)
    )
    (tmp_path / "k.csv").write_text("\n".join(["h,x,y", *rows]))
    given = ["effects", "y ~ x * factor(h)", "k.csv", "--slopes", "x", "--at", "h=1.10"]
    assert command(*given)[1].splitlines()[1].split()[:5] == ["x", "|", "h", "=", "1.10"]
    assert "twice" in command(*given, "--at", "h=1.1")[2]


def test_lines_are_those_of_the_fitted_file(command):
    _, output, _ = command("predict", "mpg ~ wt", "cars.csv", "--lines", "1:6", "--new", "cars.csv")
    assert len(output.splitlines()) == 33
