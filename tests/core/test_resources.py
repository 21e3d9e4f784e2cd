"""Threads, processes and the memory budget."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from numerics import TOLERANCE, assert_close, noise
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_info, threadpool_limits

import so3gpu
from so3gpu import Grid, InputError, SO3Transform, SphereTransform, limits
from so3gpu.backends import get_backend
from so3gpu.backends.cpu import threads
from so3gpu.layers import Convolution, GroupLayer, SmoothingLayer
from so3gpu.models import preset
from so3gpu.spectrum import random_spectra


def smoothing(order):
    return SmoothingLayer(
        20, [1, 0, 2], [0, 1, 1, 0, 2], order, 4, True, normalize=True, dropout=0.2
    )


def passes(layer, batch=3):
    layer.seek(0), layer.zero_grad()
    y, backward = layer.forward(random_spectra(layer.lmax, layer.in_spins, batch))
    return y, backward(y), layer.flat.grad.copy()


def both_ways(transform):
    c = transform.analysis(noise((7, *transform.value_shape)))
    return c, transform.synthesis(c)


JOBS = {
    "small order": lambda: passes(smoothing(2)),
    "full order": lambda: passes(smoothing(None)),
    "convolution": lambda: passes(Convolution(20, [0, 1, 1], [1, 0], 3, True)),
    "sphere": lambda: both_ways(SphereTransform(Grid.equiangular(37), spin=1)),
    "group": lambda: both_ways(SO3Transform(12)),
    "group layer": lambda: [GroupLayer(15, 1, 3, 0, 2)(random_spectra(15, [0])[..., None])],
    "rotation": lambda: [
        so3gpu.rotate(random_spectra(40, [1], 3), Rotation.from_rotvec([1, 2, 3]))
    ],
}


def bits(job):
    return b"".join(array.tobytes() for array in JOBS[job]())


def peak_bytes(work):
    """The most memory that arrays take, on a new thread, whose workspaces start empty."""
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(work).result()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def eager_threads(monkeypatch):
    """Share out even the small jobs of these tests."""
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)


@pytest.mark.usefixtures("eager_threads")
class TestThreads:
    @pytest.mark.parametrize("job", JOBS)
    def test_their_number_changes_no_bit(self, job):
        results = set()
        for count in (1, 2, 3):
            so3gpu.set_threads(count)
            results.add(bits(job))
        assert len(results) == 1

    def test_python_threads_can_work_at_once(self):
        so3gpu.set_threads(2)
        expected = list(map(bits, JOBS))
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(bits, 3 * list(JOBS))) == 3 * expected

    def test_python_threads_can_share_a_fresh_model_for_inference(self):
        inputs = [random_spectra(20, [1, 0, 2], 1 + k % 3, seed=k) for k in range(12)]
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(smoothing(2), inputs))
        assert all(map(np.array_equal, found, map(smoothing(2), inputs)))

    def test_overlapping_calls_leave_blas_as_they_found_it(self):
        with threadpool_limits(2, "blas"), ExitStack() as second:
            before = threadpool_info()
            with threads.serial_blas():
                second.enter_context(threads.serial_blas())
            second.close()
            assert threadpool_info() == before

    @pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux alone")
    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_a_forked_child_computes_the_same(self):
        so3gpu.set_threads(2)
        expected = bits("small order")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(bits, ["small order"]).get(timeout=60) == expected


@pytest.mark.parametrize("order", [2, None])
def test_a_budget_that_forces_slabs_changes_no_bit_of_a_layer(order):
    layer = smoothing(order)
    expected = passes(layer)
    field = layer.backend.work_bytes(layer._basis)
    for further_fields in (0, 1, 2, 5, 9):
        so3gpu.set_memory_budget(layer.memory(3) + further_fields * field)
        assert all(map(np.array_equal, passes(layer), expected))
    so3gpu.set_memory_budget(layer.memory(3) - 1)
    with pytest.raises(InputError, match=r"a batch of 3 needs about .* lower the batch size"):
        passes(layer)


@pytest.mark.parametrize("job", ["sphere", "group"])
def test_a_transform_gives_the_same_bits_down_to_the_budget_that_it_refuses(job):
    expected = bits(job)
    with pytest.raises(InputError, match=r"7 field.* lower lmax or the fields in a call"):
        for budget in np.geomspace(8e6, 1e5, 60):
            so3gpu.set_memory_budget(int(budget))
            assert bits(job) == expected


@pytest.mark.parametrize(
    ("make", "batch"),
    [
        (lambda: SmoothingLayer(63, [1] * 8, [0, 1] * 4, 2, 6, True, normalize=True), 4),
        (lambda: SmoothingLayer(47, [1, 0], [0, 1], oversample=1), 2),
        (lambda: SmoothingLayer(31, [1] * 24, [0, 1] * 12, None, 4, oversample=1), 1),
        (lambda: Convolution(63, [1] * 16, [1, 0], 6, True), 8),
        (lambda: preset("default", 47), 4),
        (lambda: preset("paper-wind", 63), 2),
    ],
)
def test_a_pass_stays_near_its_estimate_when_that_is_the_budget(make, batch):
    so3gpu.set_threads(1)
    passes(make(), 1)  # Loading the kernels is no part of a pass.
    layer = make()
    estimate, x = layer.memory(batch), random_spectra(layer.lmax, layer.in_spins, batch)
    held = layer.flat.value.nbytes * 2 + x.nbytes
    so3gpu.set_memory_budget(estimate)

    def work():
        y, backward = layer.forward(x)
        backward(y)

    assert 0.5 * estimate < held + peak_bytes(work) < 1.1 * estimate


@pytest.mark.parametrize(
    "job",
    [
        lambda: SO3Transform(1799),
        lambda: SphereTransform(Grid.equiangular(721)),
        lambda: SmoothingLayer(719, [1], [1]),
        lambda: SmoothingLayer(179, [1] * 20, [1] * 20),
        lambda: SmoothingLayer(31, [1], [1] * 32)(
            np.broadcast_to(np.complex64(0), (999, 1, 32, 63))
        ),
        lambda: Convolution(31, [1], [1] * 16)(np.broadcast_to(np.complex64(0), (999, 1, 32, 63))),
        lambda: SO3Transform(15).analysis(np.broadcast_to(np.float32(0), (2999, 16, 32, 32))),
        lambda: preset("paper-wind", 719),
    ],
)
def test_a_job_past_the_budget_is_refused_before_it_takes_memory(job):
    so3gpu.set_memory_budget("200MB")

    def refuse():
        with pytest.raises(InputError, match=r"needs about .* GB.* budget is 0.2 GB: lower"):
            job()

    assert peak_bytes(refuse) < 100e6


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4GB", 4e9),
        (" 1.5 gib", 1.5 * 2**30),
        ("500M", 5e8),
        ("2e9", 2e9),
        (1234, 1234),
        (1e16, 1e16),
    ],
)
def test_sizes_are_read_as_people_write_them(text, size):
    so3gpu.set_memory_budget(text)
    assert limits.memory_budget() == size


@pytest.mark.parametrize("text", ["", "lots", "-1GB", "0", "4 GBs", "1e999", float("nan")])
def test_other_sizes_are_refused(text):
    with pytest.raises(InputError, match="a size such as 4GB"):
        so3gpu.set_memory_budget(text)


@pytest.mark.parametrize("count", [0, -1, 1.5, "many"])
def test_other_thread_counts_are_refused(count):
    with pytest.raises(InputError, match="a positive integer"):
        so3gpu.set_threads(count)


def test_a_call_overrides_our_variable_which_overrides_the_defaults(monkeypatch):
    for name in ("SO3GPU_THREADS", "OMP_NUM_THREADS", "SO3GPU_MEMORY"):
        monkeypatch.delenv(name, raising=False)
    assert 1 <= limits.threads() <= os.cpu_count()
    assert limits.memory_budget(capacity=1000) == 800
    monkeypatch.setenv("OMP_NUM_THREADS", "5,1")
    assert limits.threads() == 5
    monkeypatch.setenv("SO3GPU_THREADS", "6")
    monkeypatch.setenv("SO3GPU_MEMORY", "3kB")
    assert (limits.threads(), limits.memory_budget(1000)) == (6, 3000)
    so3gpu.set_threads(7), so3gpu.set_memory_budget(10)
    assert (limits.threads(), limits.memory_budget(1000)) == (7, 10)


PORTABLE = """
import numpy as np, so3gpu
from so3gpu.backends.cpu.simd import VECTOR
from so3gpu.spectrum import random_spectra

layer = so3gpu.layers.SmoothingLayer(10, [1, 0, 2], [0, 1, 2], 2, None, True, dropout=0.2)
y, backward = layer.forward(random_spectra(10, layer.in_spins, 3))
sphere = so3gpu.SphereTransform(so3gpu.Grid.equiangular(19), 10)
values = sphere.synthesis(y)
results = [y, backward(y), layer.flat.grad, values, sphere.analysis(values.real)]
"""


def test_a_processor_with_narrow_vectors_computes_the_same(tmp_path):
    changes = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    program = PORTABLE + "np.savez('results', VECTOR, *results)"
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | changes, check=True
    )
    with np.load(tmp_path / "results.npz") as saved:
        width, *results = saved.values()
    assert width < 64
    exec(PORTABLE, here := {})
    for found, expected in zip(results, here["results"], strict=True):
        assert_close(found, expected, TOLERANCE["float32"])


@pytest.mark.parametrize("size", [0, 1, 2**16, 3 * 2**16 + 5])
def test_an_update_in_pieces_reaches_every_point_once(size):
    def formula(total, term, factor, shift, functions):
        total += functions.sqrt(term) * factor + shift

    total, term = np.ones(size), np.arange(size) ** 2.0
    get_backend("cpu", "float64").update(formula, total, term, np.array(2.0), 0.5)
    assert np.array_equal(total, 1.5 + 2 * np.arange(size))
