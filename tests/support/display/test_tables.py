import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close, refused

import leastwise as lw


def test_tables(plain):
    table = plain.tidy()
    assert (
        table["wt", "estimate"]
        == table["estimate"][1]
        == plain.coef["wt"]
        == dict(plain.coef)["wt"]
    )
    assert table.to_pandas().loc["hp", "p_value"] == table.to_polars().row(2, named=True)["p_value"]
    assert table.to_markdown().splitlines()[3].startswith("| wt | -3.18")
    assert r"std\_error" in table.to_latex()
    refused(lambda: table["estimat"], "'estimate'")
    assert "<table>" in plain.summary()._repr_html_()


def test_arithmetic_on_coefficients_keeps_their_names(plain):
    assert np.exp(plain.coef)["wt"] == np.exp(plain.coef["wt"])
    doubled = plain.coef
    doubled *= 2
    assert doubled.round(1)["wt"] == round(2 * plain.coef["wt"], 1)
    close(np.ones(5) @ plain.coef, sum(plain.coef.values()))


INDEXES = {
    "default": None,
    "shuffled": np.random.default_rng(0).permutation(600) + 5,
    "text": [f"r{i}" for i in range(600)],
    "dates": pd.date_range("2020-01-01", periods=600, name="day"),
    "two levels": pd.MultiIndex.from_product([range(60), list("abcdefghij")]),
}


@pytest.mark.parametrize(
    ("index", "kind"),
    [(index, "pandas") for index in INDEXES] + [(x, "dask") for x in ("default", "text", "dates")],
)
def test_a_table_of_rows_joins_back_to_its_pandas_frame(mixed, index, kind):
    frame = mixed.to_pandas()
    frame = frame if INDEXES[index] is None else frame.set_axis(INDEXES[index])
    data = dd.from_pandas(frame, npartitions=3, sort=False) if kind == "dask" else frame
    fit, used = lw.lm("y ~ x + g", data), frame.dropna()
    for table in (fit.influence(), fit.dfbetas(), lw.model_matrix("~ x", data)):
        assert table.to_pandas().index.equals(used.index)
    some = used.iloc[[30, 2, 11]]
    close(some.join(fit.predict(some, "prediction").to_pandas())["fit"], fit.fitted()[[30, 2, 11]])


def test_a_table_of_rows_from_elsewhere_has_the_index_that_pandas_would_give(data, mixed, tmp_path):
    mixed.to_pandas()[100:].to_csv(numbered := tmp_path / "numbered.csv")
    for source, frame, formula in (
        (mixed, mixed.to_pandas().dropna(), "y ~ x"),
        (numbered, pd.read_csv(numbered, index_col=0).dropna(), "y ~ x"),
        (data / "mtcars.csv", pd.read_csv(data / "mtcars.csv", index_col=0), "mpg ~ wt"),
    ):
        assert lw.lm(formula, source).influence().to_pandas().index.equals(frame.index)


def test_a_row_number_cannot_pass_for_a_pandas_index(data):
    frame = pd.read_csv(data / "delivery.csv")
    fit = lw.lm("Time ~ Cases + Distance", frame)
    (finding,) = fit.check().findings
    assert finding.rows == ["9"] and "row 9 [index 8] pulls" in finding.message
    assert (
        "numbered from 1" in str(fit.influence())
        and "numbered from 1" in fit.plot().get_supxlabel()
    )
    refused(lambda: fit.update("~ log(30 - Cases)"), "row 9 [index 8]")
    assert "row 108 pulls" in str(fit.update(data=frame.set_axis(range(100, 125))).check())


def test_coefficients_keep_their_names_in_frames(plain):
    other = plain.update("~ hp + qsec + wt + am")
    assert pd.Series(plain.coef)["wt"] == pd.DataFrame([plain.coef, other.coef])["wt"][0]
    side_by_side = pd.DataFrame({"plain": plain.coef, "other": other.coef})
    assert side_by_side.loc["wt"].tolist() == [plain.coef["wt"], other.coef["wt"]]
    assert np.array([plain.coef, other.coef]).shape == (2, 5)
    assert pickle.loads(pickle.dumps(plain.coef)).items() == plain.coef.items()


def test_a_level_is_printed_with_all_its_digits(plain):
    for result in (plain.pairwise("cyl", level=0.995), plain.boxcox(0.995)):
        assert "99.5% interval" in str(result)


def test_rows_and_columns_of_a_table(plain):
    table = plain.influence()
    whole = np.asarray(table)
    for part, want in [
        (table.head(), whole[:6]),
        (table.tail(2), whole[-2:]),
        (table.head(-30), whole[:2]),
        (table.tail(-30), whole[30:]),
        (table.tail(0), whole[:0]),
        (table[3:9:2], whole[3:9:2]),
        (table[table["hat"] > 0.25], whole[whole[:, 0] > 0.25]),
        (table[["dffits", "hat"]], whole[:, [4, 0]]),
        (table[["Valiant"], :2], whole[5:6, :2]),
        (table[:2, "hat"], whole[:2, 0]),
    ]:
        close(part, want, 0)
    assert table.tail(1).rows == ["Volvo 142E"]
    refused(lambda: table.head(2.5), "whole numbers")


def test_a_part_prints_in_its_tables_layout(plain):
    for table in (plain.anova(), plain.summary().coefficients, lw.compare(plain), plain.tidy()):
        assert str(table[:]) == str(table)
        for part in (table.head(1), table.tail(2), table[:0], table[table.columns[:1]]):
            assert all(label in str(part) for label in part.rows)
            assert part.to_latex().count(r"\\") == len(part) + 1


def test_csv_keeps_every_digit_and_overwrites_only_itself(plain, tmp_path):
    path = tmp_path / "table.csv"
    for _ in range(2):
        plain.tidy().to_csv(path)
    close(lw.read(path).drop(""), plain.tidy(), 0)
    refused(lambda: plain.anova().to_csv(path), "exists")
    assert lw.Table(["=a()"], {"@b": [np.nan]}).to_csv() == """"",'@b\n'=a(),NA\n"""


def test_several_coefficients_keep_their_names(mtcars):
    coef = lw.lm("mpg ~ wt + qsec", mtcars).coef
    assert list(coef[coef < 0]) == ["wt"] and list(coef[1:]) == ["wt", "qsec"]
    assert coef[["qsec", "wt"]].items() == [("qsec", coef[2]), ("wt", coef[1])]
