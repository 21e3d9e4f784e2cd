"""What a fresh process waits for before its first result."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from validation.bench.contest import Setting
from validation.bench.report import Row, Section

_IMPORTS = """
import time, numpy as np, so3gpu, so3gpu.backends.cpu
from so3gpu.layers import SmoothingLayer
from so3gpu.spectrum import random_spectra
start = time.perf_counter()
"""
_SPHERE = """
plan = so3gpu.SphereTransform(so3gpu.Grid.equiangular({lmax} + 2), spin=1)
plan.synthesis(plan.analysis(np.ones(plan.value_shape, np.complex64)))
"""
_GROUP = """
plan = so3gpu.SO3Transform({lmax})
plan.synthesis(np.zeros(plan.spectrum_shape, np.complex64))
"""
_LAYER = """
y, backward = SmoothingLayer({lmax}, [1], [0, 1], order=2).forward(random_spectra({lmax}, [1]))
backward(y)
"""
_PLANS = {
    "SphereTransform, both directions": _SPHERE,
    "layer of order 2, forward and backward": _LAYER,
    "SO3Transform of full order, synthesis": _GROUP,
}


def startup_sections(setting: Setting) -> Iterator[Section]:
    """``--help``, a first call, and plans with their first use, since tables are built then."""
    repeats, lmax = (1, 31) if setting.quick else (3, 179)
    seconds = statistics.median(s for s, _ in _runs(["-m", "so3gpu", "--help"], 2 * repeats - 1))
    rows: list[Row] = [{"work": "so3gpu --help", "s": seconds, "target s": 0.3}]
    runs = _runs(["-c", _IMPORTS + _LAYER.format(lmax=15)], repeats)
    compiled = sum(output.count("data saved") for _, output in runs)
    seconds = statistics.median(s for s, _ in runs)
    first = {"work": "Python, imports and a first layer", "s": seconds}
    rows.append(first | {"kernels compiled": compiled, "met": not compiled})
    for name, script in _PLANS.items():
        program = _IMPORTS + script.format(lmax=lmax) + "print(time.perf_counter() - start)"
        seconds = statistics.median(
            float(o.split()[-1]) for _, o in _runs(["-c", program], repeats)
        )
        rows.append({"work": f"{name}, lmax {lmax}", "s": seconds, "target s": 2.0})
    rows = [row | {"met": row["s"] < row["target s"]} if "target s" in row else row for row in rows]
    note = (
        "Fresh processes with a warm kernel cache. A plan's time runs from after the imports to "
        "the end of its first use."
    )
    yield Section("Start-up", note, rows)


def _runs(arguments: list[str], repeats: int) -> list[tuple[float, str]]:
    """Wall time and output of Python with these arguments, after a run that fills the caches."""
    runs = []
    # With this Numba prints "data saved" for each function that it had to compile.
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for _ in range(repeats + 1):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise RuntimeError(f"a start-up run failed:\n{done.stderr}")
        runs.append((time.perf_counter() - start, done.stdout))
    return runs[1:]
