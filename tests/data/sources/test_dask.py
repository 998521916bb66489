import os
import pickle
import signal
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from helpers import FORMULA, assert_same_answers, close, refused

import leastwise as lw


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_gives_the_in_memory_answer(client, mixed, in_memory):
    frame = dd.from_pandas(mixed.sort("h", maintain_order=True).to_pandas(), npartitions=11)
    assert_same_answers(lw.lm(FORMULA, frame), in_memory)
    refused(
        lambda: lw.lm("y ~ I(1 / (h == 'h3'))", frame, subset="h >= 'h3'"),
        f"row {(mixed['h'] <= 'h3').sum() + 1}",
    )
    close(
        lw.lm("y ~ z", frame, weights=np.arange(600)).coef,
        in_memory.update("~ z", weights=np.arange(600)).coef,
    )


@pytest.mark.parametrize(
    "fitting",
    [
        lambda data: lw.lm("y ~ x | h", data, vcov=lw.Cluster("h")),
        lambda data: lw.glm("I(y > 27) ~ x", data, family="binomial"),
        lambda data: lw.lmer("y ~ x + (1 | h)", data),
        lambda data: lw.ivreg("y ~ z | I(z^2)", data),
        lambda data: lw.rlm("y ~ x", data),
        lambda data: lw.lm("y ~ x", data, by="g", vcov="HC1"),
    ],
)
def test_the_tasks_of_other_estimators_can_travel_to_workers(client, mixed, fitting):
    fit = fitting(dd.from_pandas(mixed.to_pandas(), npartitions=2))
    close(fit.tidy()["std_error"], fitting(mixed).tidy()["std_error"], 1e-6)


def test_no_rows_reach_the_client(client, monkeypatch):
    sizes, compute = [], dask.compute
    monkeypatch.setattr(
        dask,
        "compute",
        lambda *tasks: sizes.append(len(pickle.dumps(found := compute(*tasks)))) or found,
    )
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(100_000, 2)), ["y", "x"]).to_pandas()
    assert lw.lm("y ~ poly(x, 2) + cut(x, 3)", dd.from_pandas(table, npartitions=9)).tidy(
        vcov="HC3"
    ).shape == (5, 6)
    assert max(sizes) < 5_000


def test_the_command_line_uses_a_scheduler(client, folder, in_memory):
    for pattern in ("*.parquet", "*.text"):
        command = [
            sys.executable,
            "-m",
            "leastwise",
            "fit",
            FORMULA,
            str(folder / pattern),
            "--scheduler",
            client.scheduler.address,
        ]
        before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        assert (
            subprocess.run(command, capture_output=True, text=True).stdout
            == f"{in_memory.summary()}\n"
        )
        assert (
            sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
            > before + 20
        )


def test_a_worker_killed_during_the_fit_changes_nothing(client, mixed, tmp_path):
    marker, frame = tmp_path / "killed", mixed.to_pandas()

    def dying_once(part):
        if 400 in part.index and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    fit = lw.lm(
        "y ~ x + z",
        dd.from_pandas(frame, npartitions=12).map_partitions(dying_once, meta=frame[:0]),
    )
    assert marker.exists()
    assert str(fit.summary()) == str(lw.lm("y ~ x + z", mixed).summary())
