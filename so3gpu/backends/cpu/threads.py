"""Run a compiled loop on several threads that draw tasks from one counter.

Tasks write to separate places, so results do not depend on the number of threads or on who
took what. Idle threads sleep, so the pool shares cores well with other processes.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from threadpoolctl import ThreadpoolController

from so3gpu import limits
from so3gpu.backends.cpu.compiler import loop
from so3gpu.backends.cpu.memory import workspace

# Vector operations below which waking another thread costs more than it saves.
_WORK_PER_THREAD = 200_000
_local = threading.local()


def run(function: Callable[..., Any], work: float, scratch: int, *arguments: Any) -> None:
    """Call ``function(counter, scratch bytes, *arguments)`` on as many threads as pay."""
    counter = np.zeros(1, np.int64)

    def share() -> None:
        function(counter, workspace("scratch", scratch), *arguments)

    if work < 2 * _WORK_PER_THREAD or getattr(_local, "alone", False):
        return share()
    available = limits.threads()
    helpers = min(available, int(work // _WORK_PER_THREAD)) - 1
    started = [_pool(available - 1).submit(copy_context().run, share) for _ in range(helpers)]
    try:
        share()
    finally:
        # Even after an interrupt: the helpers write through addresses that the caller keeps alive.
        for helper in started:
            if not helper.cancel():
                helper.result()


def each(function: Callable[[Any], Any], items: Sequence[Any]) -> list:
    """``function`` of each item, on all threads. The loops that it runs stay on its thread."""
    results: list = [None] * len(items)

    def take(counter: np.ndarray, _: np.ndarray) -> None:
        _local.alone = True
        try:
            while (k := draw(counter)) < len(items):
                results[k] = function(items[k])
        finally:
            _local.alone = False

    run(take, len(items) * _WORK_PER_THREAD, 0)
    return results


@intrinsic
def next_task(typing: Any, counter: Any) -> Any:
    """Draw the next task's number, in a Numba loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, context.get_constant(numba.int64, 1), "monotonic")

    return numba.int64(counter), generate


@loop
def draw(counter: np.ndarray) -> int:
    """Draw the next task's number, in Python."""
    return next_task(counter)


class _SerialBlas:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = self._blas.limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


@cache
def serial_blas() -> _SerialBlas:
    """A context that holds BLAS to one thread. Its own threads would spin on our cores."""
    return _SerialBlas()


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="so3gpu")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.cache_clear)
