import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw


def test_dates_and_instants_are_never_confused():
    days = pd.date_range("2024-01-01", periods=5)
    fit = lw.lm(
        "y ~ day", pd.DataFrame({"day": days, "y": [1, 3, 2, 5, 4]}), subset="day > '2024-01-01'"
    )
    for day in (days[2], dt.date(2024, 1, 3), "2024-01-03"):
        close(fit.predict({"day": day}), fit.fitted()[1])


def daily(zone=None, start="2021-03-01", hour=0):
    t = pd.date_range(start, periods=40, tz=zone) + pd.Timedelta(hours=hour)
    return pd.DataFrame({"t": t, "y": np.sin(np.arange(40)), "wait": pd.Timedelta(days=7)})


FORMS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow-backed": lambda table: pl.from_pandas(table).to_pandas(use_pyarrow_extension_array=True),
    "objects": lambda table: {name: table[name].tolist() for name in table},
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
}
COUNTS = {
    "t >= '2021-03-11'": 30,
    "t < as.Date('2021-03-11') + 7": 17,
    "7 + as.Date('2021-03-11') > t": 17,
    "t < as.Date('2021-03-11') + wait": 17,
    "as.Date(t) + wait < '2021-03-18'": 10,
    "t + wait < as.Date('2021-03-18')": 10,
    "as.Date(t) == '2021-03-20'": 1,
    "as.Date(t) - as.Date('2021-03-01') < 7": 7,
    "t < pmin(as.Date('2021-03-11'), as.Date('2021-03-21'))": 10,
    "pmax(t, as.Date('2021-03-11')) <= '2021-03-11'": 11,
    "t < ifelse(y > 2, t, as.Date('2021-03-11'))": 10,
    "t < min(as.Date(t)) + 3": 3,
    "t %in% c('2021-03-02', '2021-03-05')": 2,
    "t %in% as.Date(c('2021-03-02', '2021-03-05'))": 2,
    "!is.na(cut(t, c(as.Date('2021-03-02'), as.Date('2021-03-05'))))": 3,
}


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "Europe/Berlin"])
@pytest.mark.parametrize("form", FORMS)
def test_dates_mean_the_same_beside_any_times(form, zone):
    data = FORMS[form](daily(zone))
    assert {x: lw.lm("y ~ 1", data, subset=x).nobs for x in COUNTS} == COUNTS


@given(
    st.sampled_from(
        ["America/New_York", "Australia/Lord_Howe", "dateutil/Europe/London", "+05:30"]
    ),
    st.integers(0, 23),
    st.sampled_from(["2021-03-01", "2021-10-01"]),
)
def test_the_date_of_an_instant_is_the_local_one(zone, hour, start):
    table = daily(zone, start, hour)
    days = lw.model_matrix("~ 0 + as.Date(t)", table)
    assert np.ravel(days).tolist() == [(x - dt.date(1970, 1, 1)).days for x in table.t.dt.date]


def test_new_times_are_put_on_the_fits_clock(tmp_path):
    table = daily("Asia/Tokyo", hour=1)
    fit = lw.lm("y ~ t + I(t >= '2021-03-11')", table)
    fit.save(tmp_path / "model.json")
    naive = table.t.dt.tz_localize(None)
    for t in (table.t.dt.tz_convert("UTC"), naive, naive.astype(str), table.t.astype(str)):
        close(lw.load(tmp_path / "model.json").predict({"t": t}), fit.fitted())
    refused(lambda: fit.update(data=table.assign(t=naive)).predict(table), "no time zone")


def test_offsets_in_a_file_are_kept_or_their_loss_is_refused(tmp_path):
    def fit(zone, subset):
        daily(zone).to_csv(tmp_path / "times.csv", index=False)
        return lw.lm("y ~ t", tmp_path / "times.csv", subset=subset)

    for zone in ("UTC", "Asia/Tokyo", "Pacific/Honolulu"):
        assert fit(zone, "t >= '2021-03-11'").nobs == fit(zone, "t > '2021-03-10'").nobs == 30
    refused(lambda: fit("Europe/Berlin", "t >= '2021-03-11'"), "no one time zone")
    assert fit("Europe/Berlin", "t >= '2021-03-11T00:00+01:00'").nobs == 30


def test_an_offset_that_changes_late_in_a_file_is_noticed(tmp_path):
    t = pd.date_range("2021-03-01", periods=900, freq="h", tz="Europe/London")
    pd.DataFrame({"t": t, "y": np.sin(np.arange(900))}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    refused(lambda: lw.lm("y ~ as.Date(t)", path), "no one time zone")
    assert lw.lm("y ~ t", path).nobs == 900


def test_a_datetime_less_a_date_has_no_clear_unit():
    refused(lambda: lw.lm("y ~ 1", daily(), subset="t - as.Date('2021-03-01') < 7"), "unclear")
    seconds = lw.model_matrix("~ 0 + I(t - '2021-03-01')", daily())
    assert np.ravel(seconds)[:2].tolist() == [0, 86_400]


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
@pytest.mark.parametrize(
    "wrap", [np.array, list, np.ma.array, lambda x: np.array(list(x), object), pa.array]
)
def test_numpy_times_are_seconds_whatever_their_unit(unit, wrap):
    spans = (np.array([1, 2, 4]) * np.timedelta64(1, "h")).astype(f"m8[{unit}]")
    for values in (spans, np.datetime64(0, unit) + spans):
        assert np.ravel(lw.model_matrix("~ 0 + t", {"t": wrap(values)})).tolist() == [
            3600,
            7200,
            14400,
        ]


@pytest.mark.parametrize(
    ("dated", "counted"),
    [
        ("ns(d, knots = as.Date('2024-01-02'))", "ns(n, knots = 13)"),
        ("ns(t, knots = as.Date('2024-01-02'))", "ns(n, knots = 13)"),
        ("ns(d, knots = median(d))", "ns(n, knots = 23.5)"),
        ("ns(t, knots = c(median(d), '2024-01-02'))", "ns(n, knots = c(13, 23.5))"),
        (
            "bs(as.numeric(d), knots = as.Date(c('2024-01-02', '2024-01-09')))",
            "bs(n, knots = c(13, 20))",
        ),
        ("ns(t, 3, Boundary.knots = c(min(d) + 2, max(d)))", "ns(n, 3, Boundary.knots = c(2, 47))"),
        ("scale(d, center = as.Date('2024-01-02'), scale = FALSE)", "I(n - 13)"),
        ("scale(t, center = as.Date('2024-01-02'), scale = 86400)", "I(n - 13)"),
        ("cut(t, c(-Inf, as.Date('2024-01-02'), Inf))", "I(n > 13)"),
        ("I(as.character(d) == as.Date('2024-01-02'))", "I(n == 13)"),
    ],
)
def test_a_date_serves_wherever_a_constant_does(dated, counted):
    t, n = pd.date_range("2023-12-20", periods=48, tz="Asia/Tokyo"), np.arange(48)
    table = pd.DataFrame({"t": t, "d": t.date, "n": n, "y": np.sin(n / 5)})
    close(lw.lm(f"y ~ {dated}", table).coef, lw.lm(f"y ~ {counted}", table).coef, 1e-7)
    close(lw.lm("y ~ ns(d, knots = as.Date('2024-01-02'))", table).rss, 13.88231, 1e-6)


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "2024-09-08"),
        ("America/Santiago", "2024-04-07"),
        ("America/Havana", "2024-03-10"),
        ("America/Havana", "2024-11-03"),
        ("America/Sao_Paulo", "2018-11-04"),
        ("Asia/Beirut", "2024-03-31"),
        ("Asia/Amman", "2021-10-29"),
    ],
)
def test_a_day_starts_at_its_first_instant_when_clocks_change_at_midnight(zone, day):
    t = pd.date_range(pd.Timestamp(day) - pd.Timedelta(days=1), periods=48, freq="h", tz=zone)
    table, before = pd.DataFrame({"t": t, "y": np.arange(48)}), t.strftime("%Y-%m-%d") < day
    for subset in (f"t < '{day}'", f"t < as.Date('{day}')"):
        assert lw.lm("y ~ 1", table, subset=subset).nobs == before.sum()


@pytest.mark.filterwarnings("ignore:.*far outside the data")
def test_text_with_a_zone_is_refused_beside_times_without():
    fit, text = lw.lm("y ~ t", daily()), "2024-01-02T00:00+09:00"
    for t in (text, pd.Timestamp(text), "2024-01-02 00:00-0030"):
        refused(lambda t=t: fit.predict({"t": [t]}), "no time zone, but t has one")
    refused(lambda: fit.update(subset=f"t < '{text}'"), "no time zone", text)
    close(fit.predict({"t": ["2024-01-02T00:00+00:00"]}), fit.predict({"t": ["2024-01-02"]}))
