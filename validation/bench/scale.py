"""How time and memory grow, and whether the budget and the threads are respected."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.limits import set_memory_budget
from so3gpu.spectrum import random_spectra
from so3gpu.transforms import SphereTransform
from validation.bench.contest import OURS, Setting, Side, Task, Timing, contest
from validation.bench.layers import Case, layer_tasks
from validation.bench.report import Row, Section

# What varies, its values, the layer at each, and the power of the size that the time should follow.
_CURVES: list[tuple[str, tuple[int, ...], Callable[[int], Case], int]] = [
    ("lmax at order 2", (44, 89, 179, 359), lambda n: Case(n, 16, 16, 1, 2), 3),
    ("lmax at full order", (15, 31, 63, 127), lambda n: Case(n, 4, 4, 1), 4),
    ("batch", (1, 4, 16, 64), lambda n: Case(63, 16, 16, n, 2), 1),
    ("channels", (4, 16, 64), lambda n: Case(63, n, n, 2, 2), 1),
]
# Caches make a larger job a little slower for each operation.
_SLACK = 0.3


def curve_sections(setting: Setting) -> Iterator[Section]:
    """The layer and the sphere transform over a range of sizes."""
    count = 2 if setting.quick else None
    rows = []
    for name, sizes, case, power in _CURVES[:count]:
        sides = [Side(OURS, partial(layer_tasks, case(size))) for size in sizes[:count]]
        timings = contest(sides, setting.rounds)
        lengths = [size + name.startswith("lmax") for size in sizes[:count]]
        for size, timing, growth in zip(
            sizes[:count], timings, _growth(lengths, timings, power), strict=True
        ):
            estimate = {"estimate MB": timing.facts["estimate"] / 1e6}
            rows.append({"varied": name, "case": str(case(size))} | growth | estimate)
    note = (
        "Forward and backward, float32. A power is the slope from the row before, on logarithmic "
        f"axes. Target: at most {_SLACK} above the expected power, in time and in memory."
    )
    yield Section("Growth of the layer", note, rows)

    rows, degrees = [], (89, 179, 359, 719)[:count]
    for dtype in ("float32", "float64")[: 1 if setting.quick else 2]:
        sides = [Side(OURS, partial(_round_trip_tasks, lmax, dtype)) for lmax in degrees]
        timings = contest(sides, setting.rounds)
        growths = _growth([lmax + 1 for lmax in degrees], timings, 3)
        for lmax, timing, growth in zip(degrees, timings, growths, strict=True):
            worst = {"worst error": max(timing.facts["error by degree"])}
            rows.append({"dtype": dtype, "lmax": lmax} | growth | worst | timing.facts)
    note = (
        "Synthesis and analysis of one vector field, on the coarsest grid with poles that resolves "
        "it. The error is the round trip's at the worst degree, relative to that degree's norm."
    )
    yield Section("Growth of SphereTransform", note, rows)


def resource_sections(setting: Setting) -> Iterator[Section]:
    """One layer under other threads and a tight budget."""
    case = Case(31, 4, 8, 2) if setting.quick else Case(95, 4, 8, 2)
    needed = case.layer().memory(case.batch)
    variants = {
        "as it is": {},
        "a second run": {},
        "one thread": {"SO3GPU_THREADS": "1"},
        f"a budget of {1.05 * needed / 1e6:.0f} MB": {"SO3GPU_MEMORY": str(int(1.05 * needed))},
    }
    build = partial(_digest_tasks, case)
    sides = [Side(name, build, environment=changes) for name, changes in variants.items()]
    timings = contest(sides, setting.rounds)
    rows: list[Row] = []
    for timing, changes in zip(timings, variants.values(), strict=True):
        same = timing.facts["digest"] == timings[0].facts["digest"]
        allocated = timing.facts["allocated"]
        within = timing.cores <= 1.1 * int(changes.get("SO3GPU_THREADS", setting.threads))
        within &= allocated <= float(changes.get("SO3GPU_MEMORY", math.inf))
        row = {"run": timing.side, "ms": 1e3 * timing.seconds, "cores used": timing.cores}
        rows.append(
            row | {"allocated MB": allocated / 1e6, "same bits": same, "met": same and within}
        )
    seconds = _refusal_seconds()
    rows.append({"run": "refusing lmax 719 in 1 GB", "ms": 1e3 * seconds, "met": seconds < 1})
    note = (
        f"The layer {case}. Targets: the same bits in every run, no more cores than threads, the "
        "peak of allocated arrays within the budget, and a refusal within a second."
    )
    yield Section("Threads and the memory budget", note, rows)


def _growth(sizes: Sequence[int], timings: Sequence[Timing], expected: int) -> list[Row]:
    rows: list[Row] = [{"ms": 1e3 * t.seconds, "working MB": t.working / 1e6} for t in timings]
    for (before, row), (small, large) in zip(pairwise(rows), pairwise(sizes), strict=True):
        powers = [math.log(row[key] / before[key], large / small) for key in ("ms", "working MB")]
        row |= {"time power": powers[0], "memory power": powers[1], "expected": expected}
        row["met"] = max(powers) <= expected + _SLACK
    return rows


def _round_trip_tasks(lmax: int, dtype: str) -> list[Task]:
    sphere = SphereTransform(Grid.equiangular(lmax + 2), spin=1, dtype=dtype)
    c = random_spectra(lmax, [1], dtype=dtype)[0, 0]

    def step() -> np.ndarray:
        return sphere.analysis(sphere.synthesis(c))

    def facts() -> Row:
        errors = np.linalg.norm((step() - c)[1:], axis=1) / np.linalg.norm(c[1:], axis=1)
        return {"error by degree": [0.0, *errors.tolist()]}

    return [Task("round trip", step, facts=facts)]


def _digest_tasks(case: Case) -> list[Task]:
    import tracemalloc

    layer_tasks(Case(3, 1, 2, 1))[0].step()  # Loading Numba is not the layer's memory.
    tracemalloc.start()
    (task,) = layer_tasks(case)
    results = task.step()
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    digest = hashlib.sha256(b"".join(array.tobytes() for array in results)).hexdigest()
    return [replace(task, facts=lambda: {"digest": digest, "allocated": allocated})]


def _refusal_seconds() -> float:
    set_memory_budget("1GB")
    start = time.perf_counter()
    try:
        Case(719, 1, 2, 1).layer()
    except InputError:
        return time.perf_counter() - start
    finally:
        set_memory_budget(None)
    raise RuntimeError("a layer far past the memory budget was not refused")
