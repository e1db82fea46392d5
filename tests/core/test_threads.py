"""How work is shared out, and how BLAS is kept out of its way."""

import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmingle.core import threads


def test_results_come_in_order_and_nested_tasks_keep_within_the_limit():
    with threads.limited_to(2):
        results = threads.for_each(lambda n: (n, threads.count()), range(9))
    assert results == [(n, 1) for n in range(9)]


def as_tasks(work):
    threads.for_each(work, range(4))


def as_crew(work):
    crew = threads.Crew(work, 2)
    crew.run_pass(True)
    crew.dismiss()


@pytest.mark.parametrize("run", [as_tasks, as_crew])
def test_a_thread_that_comes_late_keeps_no_array_alive(run, monkeypatch):
    monkeypatch.setattr(threads, "available_cores", lambda: 2)
    array, free = np.ones(3), Event()
    watched = weakref.ref(array)
    with ThreadPoolExecutor(1) as busy:
        busy.submit(free.wait)
        monkeypatch.setattr(threads, "_pool", lambda: busy)
        run(partial(lambda values, *_: values.all(), array))
        del array
        freed = watched() is None
        free.set()
    assert freed


@given(st.integers(0, 5000), st.floats(0.1, 6000), st.integers(1, 32))
def test_even_parts_cover_a_range_in_whole_units_of_like_size(length, most, unit):
    parts = threads.even_parts(length, most, unit)
    assert [n for part in parts for n in range(length)[part]] == list(range(length))
    sizes = [part.stop - part.start for part in parts]
    assert all(part.start % unit == 0 for part in parts)
    assert all(0 < size < most + 2 * unit and size > max(sizes) - 2 * unit for size in sizes)


def test_blas_is_held_until_the_last_of_several_jobs_ends():
    code = """if True:
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier

        import numpy, threadpoolctl
        from unmingle.core import blas

        def show():
            print(max(each["num_threads"] for each in threadpoolctl.threadpool_info()))

        def job(stays):
            with blas.single_threaded():
                both_in.wait()
                if stays:
                    first_out.wait()
                    return show()
            first_out.wait()

        both_in, first_out = Barrier(2), Barrier(2)
        show()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(job, [False, True]))
        show()
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    shown = subprocess.check_output([sys.executable, "-c", code], env=environment)
    before, during, after = map(int, shown.split())
    assert (during, after) == (1, before)
