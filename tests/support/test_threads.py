"""Work that is shared among threads gives the same answers, and leaves BLAS as it found it."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from leastwise.support.caching import cached_property
from leastwise.support.threads import in_threads


def blas_threads(_=None):
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be limited.

    with threadpool_limits(2, "blas"):
        yield


def test_results_come_in_order_although_a_later_item_ends_first():
    second_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_is_done.wait(10)
        second_is_done.set()
        return number

    assert list(in_threads(work, range(9), threads=2)) == list(range(9))


def test_only_a_few_items_are_taken_ahead():
    items = iter(range(100))
    results = in_threads(str, items, threads=3)
    assert next(results) == "0"
    assert next(items) == 4
    results.close()


def test_the_work_keeps_the_callers_handling_of_overflow():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        list(in_threads(np.exp, [1.0, 1e4], threads=2))


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_has_one_thread_until_the_last_of_two_callers_ends():
    first, second = (in_threads(blas_threads, range(2), threads=2) for _ in range(2))
    assert next(first) == next(second) == {1}
    assert list(first) == [{1}]
    assert blas_threads() == {1}
    assert list(second) == [{1}]
    assert blas_threads() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_an_error_gives_blas_its_threads_back():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda x: 1 / x, [1, 0], threads=2))
    assert blas_threads() == {2}


def test_two_objects_can_compute_one_cached_property_at_once():
    both_have_begun = threading.Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def place(self):
            return both_have_begun.wait()

    assert sorted(in_threads(lambda x: x.place, [Slow(), Slow()], threads=2)) == [0, 1]


_ANSWERS = """
import hashlib, numpy as np, leastwise as lw
from leastwise.support.threads import CORES
rng, rows = np.random.default_rng(0), 300_000
data = {name: rng.normal(size=rows) for name in "abcy"} | {"g": rng.integers(12, size=rows)}
data["a"][::50] = np.nan
fit = lw.lm("y ~ a * b + c + factor(g)", data)
few = lw.lm("y ~ a", {name: x[:3000] for name, x in data.items()}, vcov=lw.Bootstrap(400))
found = [fit.vcov("HC3"), fit.vcov(lw.Cluster("g", "CR1")), fit.residuals(), few.vcov()]
found.append(lw.rlm("y ~ a + b", data).vcov())
print(CORES, hashlib.md5(b"".join(np.asarray(x).tobytes() for x in found)).hexdigest())
"""


def test_the_answers_do_not_depend_on_the_number_of_threads():
    def answers(**variables):
        environment = os.environ | {"LEASTWISE_THREADS": "", "OMP_NUM_THREADS": "1"} | variables
        command = [sys.executable, "-c", _ANSWERS]
        return subprocess.check_output(command, env=environment, text=True).split()

    (one, alone), (five, shared) = answers(), answers(LEASTWISE_THREADS="5")
    assert (one, five) == ("1", "5")
    assert alone == shared
