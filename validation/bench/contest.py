"""Time several programs in alternation, each in a fresh process of its own.

A process for each side keeps their memory, allocators and thread pools apart.
"""

import ctypes
import multiprocessing
import os
import platform
import re
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

OURS = "so3gpu"
# Long enough for the OpenMP threads of the side before to stop spinning.
_PAUSE = 0.03
# Short steps repeat for this long in each turn, so that they run with warm caches and threads.
_BURST = 0.04
# A step that has had this many seconds sits out the remaining rounds.
_ENOUGH = 3.0


class Disagreement(RuntimeError):
    """Two sides do not compute the same thing, so their times cannot be compared."""


@dataclass(frozen=True)
class Setting:
    """Where and how thoroughly to measure."""

    device: str = "cpu"
    threads: int = 1
    quick: bool = False

    @property
    def rounds(self) -> int:
        """Turns that each side gets."""
        return 2 if self.quick else 5


@dataclass(frozen=True)
class Task:
    """One way to do one operation.

    Attributes
    ----------
    step
        The timed work. It returns once its device has finished.
    errors
        Maps what ``step`` returns to a relative error and its limit, for each thing checked.
    facts
        Further figures, gathered after the warm-up.
    """

    operation: str
    step: Callable[[], Any]
    errors: Callable[[Any], Mapping[str, tuple[float, float]]] = lambda _: {}
    route: str = ""
    facts: Callable[[], dict[str, Any]] = dict


@dataclass(frozen=True)
class Side:
    """A program in a contest.

    Its process imports ``modules``, then calls ``build``, which itself imports what it ``needs``.
    """

    name: str
    build: Callable[[], Sequence[Task]]
    modules: tuple[str, ...] = ("numba", "so3gpu.layers")
    environment: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()

    @property
    def installed(self) -> bool:
        """Whether the packages that it needs are there."""
        return all(find_spec(module.partition(".")[0]) for module in self.modules + self.needs)


@dataclass
class Timing:
    """What one task achieved.

    ``peak`` is the most resident bytes of its whole process, and ``working`` is the part of that
    which came after the imports. ``cores`` is processor time over wall time.
    """

    side: str
    operation: str
    route: str
    errors: Mapping[str, tuple[float, float]]
    facts: dict[str, Any]
    peak: int
    working: int
    times: list[float] = field(default_factory=list)
    processor_time: float = 0.0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def cores(self) -> float:
        return self.processor_time / sum(self.times)

    @property
    def error(self) -> float | None:
        return max((error for error, _ in self.errors.values()), default=None)


def contest(sides: Sequence[Side], rounds: int) -> list[Timing]:
    """Warm up and check every task of the installed sides, then time them in turn."""
    with ExitStack() as stack:
        pipes = [stack.enter_context(_worker(side)) for side in sides if side.installed]
        turns = [(pipe, *entry) for pipe in pipes for entry in enumerate(_receive(pipe))]
        for _, _, timing in turns:
            _require_agreement(timing)
        for _ in range(rounds):
            for pipe, number, timing in turns:
                if sum(timing.times) < _ENOUGH:
                    time.sleep(_PAUSE)
                    pipe.send(number)
                    times, processor_time = _receive(pipe)
                    timing.times += times
                    timing.processor_time += processor_time
    return [timing for _, _, timing in turns]


def fastest(timings: Sequence[Timing], side: str, operation: str = "") -> Timing | None:
    """A side's best route for an operation, or None if the side did not run."""
    routes = [t for t in timings if t.side == side and operation in ("", t.operation)]
    return min(routes, key=lambda timing: timing.seconds, default=None)


def ours(timings: Sequence[Timing], operation: str = "", side: str = OURS) -> Timing:
    """Like :func:`fastest`, for a side that always runs."""
    timing = fastest(timings, side, operation)
    assert timing is not None
    return timing


def relative_error(found: Any, expected: Any) -> float:
    """The norm of the difference over the norm of what was expected."""
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def matches(expected: Any, limit: float) -> Callable[[Any], dict[str, tuple[float, float]]]:
    """The ``errors`` of a task whose step should return this array."""
    return lambda found: {"result": (relative_error(found, expected), limit)}


@contextmanager
def saved(**arrays: np.ndarray) -> Iterator[Path]:
    """A temporary file from which every side loads the same inputs and expected results."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays.npz")
        np.savez(path, allow_pickle=False, **arrays)
        arrays.clear()
        yield path


def keep_freed_memory() -> None:
    """Stop glibc from unmapping large blocks, whose page faults can double a peer's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)


def _require_agreement(timing: Timing) -> None:
    for name, (error, limit) in timing.errors.items():
        if not error <= limit:
            who = ", ".join(filter(None, [timing.side, timing.route, timing.operation]))
            raise Disagreement(f"{who}: the {name} is off by {error:.1e}, over {limit:.0e}")


@contextmanager
def _worker(side: Side) -> Iterator[Any]:
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    process = context.Process(target=_serve, args=(side, far), daemon=True)
    process.start()
    far.close()
    try:
        yield near
    finally:
        process.terminate()
        process.join()
        near.close()


def _receive(pipe: Any) -> Any:
    try:
        message = pipe.recv()
    except EOFError:
        raise RuntimeError("a side's process died, perhaps for lack of memory") from None
    if isinstance(message, str):
        raise RuntimeError(f"a side failed:\n{message}")
    return message


def _serve(side: Side, pipe: Any) -> None:
    try:
        os.environ.update(side.environment)
        for module in side.modules:
            import_module(module)
        imported = _peak_bytes()
        tasks = side.build()
        for task in tasks:
            task.step()
        # Read before the checks, whose own arrays are no part of the work.
        peak = _peak_bytes()
        reports = [(task, task.facts(), task.errors(task.step())) for task in tasks]
        pipe.send(
            [
                Timing(side.name, task.operation, task.route, errors, facts, peak, peak - imported)
                for task, facts, errors in reports
            ]
        )
        while True:
            pipe.send(_burst(tasks[pipe.recv()].step))
    except Exception:
        pipe.send(traceback.format_exc())


def _burst(step: Callable[[], Any]) -> tuple[list[float], float]:
    times: list[float] = []
    processor = time.process_time()
    while sum(times) < _BURST:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times, time.process_time() - processor


def _peak_bytes() -> int:
    if sys.platform == "linux":
        # There getrusage would also count the parent's memory from before the exec.
        status = Path("/proc/self/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
