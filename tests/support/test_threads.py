"""Work that is shared among threads gives the same answers, and leaves BLAS as it found it."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from leastwise.support.caching import cached_property
from leastwise.support.threads import in_threads

_PRELUDE = """
import contextlib, threading, threadpoolctl
from leastwise.support.threads import in_threads, one_blas_thread
def blas(_=None):
    return {each["num_threads"] for each in threadpoolctl.threadpool_info()}
threadpoolctl.threadpool_limits(2)
threadpoolctl.OpenBLASController.clear_controlling_thread()
"""


def run_alone(code):
    """What the code prints in a process of its own, where nothing else has limited BLAS."""
    command = [sys.executable, "-c", _PRELUDE + code]
    return subprocess.check_output(command, text=True, timeout=60).strip()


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


def test_blas_has_one_thread_only_meanwhile():
    assert run_alone("print(*in_threads(blas, [1, 2]), blas())") == "{1} {1} {2}"


def test_blas_gets_its_threads_back_although_a_worker_outlives_an_error():
    code = """
has_begun, may_end = threading.Event(), threading.Event()
def work(number):
    if number:
        has_begun.set()
        with one_blas_thread():
            may_end.wait()
    else:
        has_begun.wait()
        raise ValueError
with contextlib.suppress(ValueError):
    list(in_threads(work, [0, 1]))
may_end.set()
[each.join() for each in threading.enumerate()[1:]]
print(blas())
"""
    assert run_alone(code) == "{2}"


def test_blas_gets_its_threads_back_although_the_first_caller_ends_first():
    code = """
has_begun, may_end = threading.Event(), threading.Event()
def second():
    with one_blas_thread():
        has_begun.set()
        may_end.wait()
with one_blas_thread():
    (thread := threading.Thread(target=second)).start()
    has_begun.wait()
may_end.set()
thread.join()
print(blas())
"""
    assert run_alone(code) == "{2}"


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
