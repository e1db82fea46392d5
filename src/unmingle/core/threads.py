"""A shared pool of threads for kernels and FFTs, which release the GIL."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from operator import call
from threading import Lock
from typing import TypeVar, cast

import numpy as np

from unmingle.core import checks
from unmingle.core.cores import available_cores
from unmingle.kernels.simd import tickets

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 32
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "unmingle")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """Use at most this many threads inside the block; None means one for each core."""
    token = _limit.set(None if threads is None else checks.whole("threads", threads, 1))
    try:
        yield
    finally:
        _limit.reset(token)


def count() -> int:
    """Return the number of threads to use, the caller's included."""
    return min(_limit.get() or MOST_THREADS, available_cores(), MOST_THREADS)


def even_parts(length: int, most: float, unit: int = 1) -> list[slice]:
    """Cut a range into tasks of whole `unit`s, each about `most` long or less.

    They are alike and a power of two in number, so that threads finish together.
    """
    units = -(-length // unit)
    parts = min(units, 2 ** math.ceil(math.log2(max(1, length / most))))
    edges = (min(length, unit * (units * n // parts)) for n in range(parts + 1))
    return [slice(*ends) for ends in pairwise(edges)] if units else []


class _Helper:
    """Lends work to a thread of the pool.

    The pool keeps what it was given until that thread next runs, which on a busy machine is long
    after the work is over. So it gets only a list, which gives up the work and the arrays in it.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._offer = offer = [work]
        self._future = _pool().submit(lambda: offer.pop()())

    def recall(self) -> None:
        """Wait for the work to end, unless it never began."""
        if not self._future.cancel():
            self._future.result()
        self._offer.clear()


def for_each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run `task` on every item, in no fixed order, and return the results in that of the items.

    The tasks share out the threads among them, for what they run in turn.
    """
    queue, results = enumerate(items), dict[int, Result]()
    workers = max(1, min(count(), len(items)))
    each = count() // workers

    def drain() -> None:
        with limited_to(each):
            for number, item in queue:
                results[number] = task(item)

    helpers = [_Helper(drain) for _ in range(workers - 1)]
    drain()
    for helper in helpers:
        helper.recall()
    return [results[number] for number in range(len(items))]


def together(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Run two different tasks side by side."""
    return cast(tuple[Item, Result], tuple(for_each(call, [first, second])))


class Crew:
    """Runs pass after pass of a kernel that shares out its work through `kernels.tickets`."""

    def __init__(self, work: Callable[[np.ndarray, int], bool], size: int) -> None:
        self._work = work
        self._counters = np.zeros(tickets.SLOTS, np.int64)
        self._alarms = [Lock() for _ in range(size - 1)]  # unlocked means "wake up"
        self._helpers = [_Helper(partial(self._help, worker)) for worker in range(1, size)]

    def run_pass(self, adapting: bool) -> None:
        """Return when the whole pass is done."""
        self._counters[tickets.ADAPTING] = adapting
        self._counters[tickets.REQUESTED] += 1
        self._wake()
        while not self._work(self._counters, 0):
            time.sleep(1e-5)  # a helper is still busy, and may need this core

    def dismiss(self) -> None:
        """Send the helpers back to the pool."""
        self._counters[tickets.CLOSED] = 1
        self._wake()
        for helper in self._helpers:
            helper.recall()

    def _wake(self) -> None:
        for alarm in self._alarms:
            if alarm.locked():
                alarm.release()

    def _help(self, worker: int) -> None:
        while self._alarms[worker - 1].acquire() and not self._counters[tickets.CLOSED]:
            self._work(self._counters, worker)
