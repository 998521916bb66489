import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import FORMULA, Pieces, assert_same_answers, close, refused

import leastwise as lw
from leastwise.data.files.parquet import ParquetFile
from leastwise.data.sources import quantiles
from leastwise.data.sources.frames import PolarsFrame
from leastwise.design.matrix import ModelMatrix


@pytest.mark.parametrize("pattern", ["*.parquet", "part-*.text"])
def test_files_give_the_in_memory_answer(folder, in_memory, pattern):
    assert_same_answers(lw.lm(FORMULA, folder / pattern), in_memory)


@pytest.mark.parametrize(
    ("formula", "passes"),
    [
        ("y ~ x * log(z) + I(x > 5) + poly(z, 2, raw = TRUE)", 1),
        ("y ~ x + g * h", 1),
        ("y ~ poly(x, 3) + scale(w) + ns(z, 4) + g", 2),
        ("y ~ I((x - mean(x)) / sd(z))", 2),
        ("y ~ poly(scale(x), 2)", 3),
    ],
)
def test_passes(mixed, formula, passes):
    source = Pieces(*mixed.iter_slices(100))
    fit = lw.lm(formula, source)
    repr(fit), fit.tidy(), fit.aic
    assert source.passes == passes
    assert source.columns_read == {
        name
        for name in "yxzwgh"
        if name in lw.formula.parser.parse_expression(formula.replace("~", "+")).names()
    }


def test_a_numeric_formula_reads_a_lazy_or_dask_frame_once(mixed):
    seen = []

    def counting(part):
        seen.append(len(part))
        return part

    frame = mixed.to_pandas()
    for data in (
        mixed.lazy().map_batches(counting, streamable=True),
        dd.from_pandas(frame, npartitions=4).map_partitions(counting, meta=frame[:0]),
    ):
        seen.clear()
        with dask.config.set(scheduler="synchronous"):
            lw.lm("y ~ x + z", data)
        assert sum(seen) == mixed.height


def test_quantiles_stay_exact_past_the_sketch(mixed, monkeypatch):
    monkeypatch.setattr(quantiles, "CAPACITY", 16)
    formula = "y ~ bs(x, 6) + I(z > median(round(z)))"
    source = Pieces(*mixed.iter_slices(37))
    streamed, expected = lw.lm(formula, source), lw.lm(formula, mixed)
    assert streamed._fit.design.recipe.learned == expected._fit.design.recipe.learned
    close(
        streamed.summary().residuals.values,
        np.quantile(expected.residuals(), [0, 0.25, 0.5, 0.75, 1]),
    )


def test_large_factors_build_no_dummies(monkeypatch):
    rng, widths, write = np.random.default_rng(0), [], ModelMatrix.write
    monkeypatch.setattr(
        ModelMatrix,
        "write",
        lambda self, out, *rest: widths.append(len(out)) or write(self, out, *rest),
    )
    table = {
        "y": rng.normal(size=20_000),
        "x": rng.normal(size=20_000),
        "f": rng.integers(50, size=20_000),
        "g": rng.integers(6, size=20_000),
    }
    fit = lw.lm("y ~ factor(f) * x + factor(f) * factor(g)", table)
    assert (fit.rank, len(fit.residuals()), max(widths)) == (350, 20_000, 3)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_changed_file_is_an_error(mixed, tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    getattr(mixed, f"write_{suffix}")(path)
    fits = [lw.lm("y ~ z", data) for data in (path, getattr(pl, f"scan_{suffix}")(path))]
    getattr(mixed.with_columns(pl.col("y") + (pl.int_range(600) == 5)), f"write_{suffix}")(path)
    for fit in fits:
        for rereads in (fit.summary, fit.augment, lambda fit=fit: fit.update("~ . + w")):
            refused(rereads, "changed")


def test_a_file_without_a_column_is_named(mixed, tmp_path):
    mixed.write_parquet(tmp_path / "a.parquet")
    mixed.drop("x").write_parquet(tmp_path / "b.parquet")
    refused(lambda: lw.lm("y ~ x", tmp_path), "b.parquet", "'x'")


def test_predictions_stream_to_a_file(folder, in_memory, tmp_path):
    expected = in_memory.predict(parts := folder / "*.parquet", "prediction")
    for name, read in (("out.csv", lw.read), ("out.parquet", pl.read_parquet)):
        in_memory.write_predictions(parts, tmp_path / name, interval="prediction")
        close(read(tmp_path / name).drop("row"), expected, 1e-15)


def test_a_source_that_reorders_its_rows_is_not_trusted_for_their_order(mixed):
    source = Pieces(mixed)
    source.is_query = True
    fit = lw.lm("y ~ x", source)
    before = str(fit.summary(vcov="HC3"))
    source.frames = [mixed.reverse()]
    assert str(fit.summary(vcov="HC3")) == before
    refused(fit.residuals, "order")
    refused(lambda: fit.tidy(vcov=lw.NeweyWest()), "order")


def test_augment_keeps_each_row_of_a_grouping_with_its_own_fit(mixed):
    grouped = mixed.drop_nulls().lazy().group_by(pl.col("z").round(1)).agg(pl.mean("y", "x"))
    rows = lw.lm("y ~ x", grouped).augment().collect()
    close(rows["fitted"] + rows["residual"], rows["y"])


def test_predictions_never_replace_what_a_query_may_be_reading(mixed, in_memory, tmp_path):
    mixed.write_parquet(path := tmp_path / "rows.parquet")
    refused(lambda: in_memory.write_predictions(pl.scan_parquet(path), path), "is an input")
    for _ in range(2):
        in_memory.write_predictions(pl.scan_parquet(path), tmp_path / "out.parquet")
    assert pl.read_parquet(path).equals(mixed)


def test_an_interruption_leaves_no_file(mixed, in_memory, tmp_path):
    class Interrupted(Pieces):
        def chunks(self, *arguments, **options):
            yield next(super().chunks(*arguments, **options))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        in_memory.write_predictions(Interrupted(mixed), tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []


def test_a_frame_in_long_pieces_gives_the_answer_of_a_whole_one():
    rng = np.random.default_rng(0)
    whole = pl.DataFrame(rng.normal(size=(400_000, 2)), ["x", "y"])
    pieces = pl.concat([whole[:70_001], whole[70_001:70_002], whole[70_002:]], rechunk=False)
    assert pieces.n_chunks() == 3
    fit, expected = lw.lm("y ~ x", pieces), lw.lm("y ~ x", whole)
    close(fit.tidy(), expected.tidy())
    close(fit.residuals(), expected.residuals(), 1e-9, 1e-12)


def test_a_wide_model_is_not_factored_once_for_each_piece():
    piece = pl.DataFrame({"x": np.arange(70_000.0)})
    frame = PolarsFrame(pl.concat([piece] * 3, rechunk=False))
    assert len(frame.runs(["x"], 2**20)) == 3
    assert frame.runs(["x"], 16 * 5_000**2) == [slice(0, 210_000)]


@pytest.mark.parametrize("formula", ["y ~ poly(x, 20)", "y ~ poly(x, 20) | g"])
def test_the_model_matrix_is_never_built(formula):
    rng = np.random.default_rng(0)
    part = pl.DataFrame({"x": rng.random(5_000), "y": rng.random(5_000), "g": np.arange(5_000) % 9})
    pieces = Pieces(*[part] * 60)
    tracemalloc.start()
    lw.lm(formula, pieces)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60 * 5_000 * 20 * 8 / 4


@pytest.mark.parametrize(("room", "readings"), [(2**20, 1), (1_000, 3)])
def test_small_parquet_is_read_once(mixed, tmp_path, monkeypatch, room, readings):
    mixed.write_parquet(path := tmp_path / "a.parquet")
    frames, seen = ParquetFile._frames, []
    monkeypatch.setattr(ParquetFile, "_frames", lambda *given: seen.append(1) or frames(*given))
    monkeypatch.setattr("leastwise.data.files.file_source.KEPT_BYTES", room)
    fit = lw.lm("y ~ z", path)
    close(fit.fitted() + fit.residuals(), mixed["y"])
    assert len(seen) == readings
