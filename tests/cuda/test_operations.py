"""The fused kernels of both devices, against the plain array form of each operation."""

import mmap
from dataclasses import replace

import numpy as np
import pytest

from so3gpu import Grid
from so3gpu.backends import Pointwise, get_backend
from so3gpu.backends.arrays import ArrayBackend, tables
from so3gpu.backends.cuda import degrees
from so3gpu.backends.formulas import ACTIVATIONS
from so3gpu.spectrum import parity
from so3gpu.transforms.group import group_basis
from so3gpu.wigner import Basis

from .standin.arrays import ndarray

PLAIN = ArrayBackend("cpu", "float64", np)
SHUFFLED = Grid.from_coords(
    np.linspace(-90, 90, 11)[1:], np.roll(np.arange(14) * 360 / 14, 3)[::-1]
)
BASES = {
    "one point": Basis(Grid.gaussian(1, 1), 0, range(1)),
    "scalar": Basis(Grid.gaussian(7, 15), 6, range(1), dual=True),
    "spin -2, no pole": Basis(SHUFFLED, 5, range(-2, -1), dual=True),
    "spin 1, centred": Basis(Grid.equiangular(9, 20, poles=False), 8, range(1, 2), dual=True),
    "order 2": group_basis(5, 2),
    "order 2, oversampled": group_basis(4, 2, 1.5, 16),
    "full order": replace(group_basis(9, None), dual=True),
}


@pytest.fixture(params=["cpu", "stand-in", pytest.param("hardware", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("ledger")
        return "cuda:1"
    return "cpu" if request.param == "cpu" else request.getfixturevalue("hardware")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal((*shape, 2)).view(complex)[..., 0]


def assert_same(backend, work, *arguments):
    with backend.current():
        results = [backend.to_host(array) for array in work(backend, *arguments)]
    for got, want in zip(results, work(PLAIN, *arguments), strict=True):
        tolerance = 100 * np.finfo(backend.real).eps * np.abs(want).max()
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, equal_nan=False)


def transform_both_ways(backend, basis, fields=(2, 3), channels=None):
    """Coefficients outside the triangle are noise going in, and must be left alone coming out."""
    table, shape = backend.table(basis), (basis.lmax + 1, 2 * basis.lmax + 1, len(basis.columns))
    c = backend.asarray(noise(*shape[::-1], *fields[::-1])).T
    values = backend.xp.empty((*fields, *basis.grid.shape, basis.n_gamma), backend.complex)
    rings = backend.rings(table, *fields)
    backend.sum_degrees(table, c, rings)
    backend.sum_degrees(table, 2 * c, rings, channels)
    backend.rings_to_values(table, rings, values)
    results = [values, backend.xp.empty(values.shape, backend.real)]
    backend.sum_degrees(table, c, rings)
    backend.rings_to_real(table, rings, results[1])
    for source in (noise(*values.shape), noise(*values.shape).real):
        results.append(backend.asarray(noise(*c.shape)))
        backend.values_to_rings(table, backend.asarray(source), rings)
        backend.sum_rings(table, rings, results[-1], channels)
    return results


def smooth_both_ways(backend, basis, activation, threshold=0, conjugates=True, inputs=3):
    """The inside of a layer, with every gradient."""
    xp, put, lmax, fields = backend.xp, backend.asarray, basis.lmax, (2, 3)
    lift, lower = (
        backend.table(basis),
        backend.table(Basis(basis.grid, lmax, range(1, 2), dual=True)),
    )
    x = put(noise(2, inputs, lmax + 1, 2 * lmax + 1) / (lmax + 1))
    w = put(noise(3, inputs * (1 + conjugates), lmax + 1, len(basis.columns)))
    signs = put(parity(np.add.outer(range(inputs), range(2 * lmax + 1)))) if conjugates else None
    phases = np.exp(2j * np.pi * np.outer([0, 1, -2], range(basis.n_gamma)) / basis.n_gamma)
    step = Pointwise(
        activation, put(noise(2, 3) / 4), put(noise(3)), put(phases), threshold, 2**32 - 9, 5
    )
    z, energy = backend.mix(x, w, signs, measure=True)
    rings, smooth = backend.rings(lift, *fields), backend.rings(lower, *fields)
    y, dz = xp.zeros((*fields, *x.shape[2:], 1), backend.complex), backend.empty_like(z)
    backend.sum_degrees(lift, z, rings)
    backend.activate(lift, step, rings, smooth)
    backend.sum_rings(lower, smooth, y)
    backend.sum_degrees(lower, put(noise(*y.shape)), smooth)
    backend.sum_degrees(lift, z, rings)
    d_gain, d_offset = backend.activate_backward(lift, step, rings, smooth)
    backend.sum_rings(lift, rings, dz)
    dw, d_energy = (
        put(noise(*w.shape, seed=1)),
        put(noise(2, lmax + 1).real) if conjugates else None,
    )
    return energy, y, d_gain, d_offset, backend.mix_backward(x, w, signs, z, dz, d_energy, dw), dw


def spins_both_ways(backend, grid, lmax, spins):
    """The spectra are a strided view, with noise where their spin has no coefficients."""
    own = [
        (
            backend.table(Basis(grid, lmax, range(spin, spin + 1), dual=True)),
            tuple(k for k in range(len(spins)) if spins[k] == spin),
        )
        for spin in sorted(set(spins))
    ]
    spectra = backend.asarray(noise(2, len(spins) + 1, lmax + 1, 2 * lmax + 1))[:, 1:]
    rings = backend.rings(own[0][0], 2, len(spins))
    backend.raise_spins(own, spectra, rings)
    lowered = backend.lower_spins(own, rings)
    values = backend.xp.empty((2, len(spins), *grid.shape, 1), backend.complex)
    backend.rings_to_values(own[0][0], rings, values)
    return lowered, values


@pytest.fixture(params=["direct", "batched"])
def route(request, monkeypatch):
    """A GPU's way of summing over degrees in a layer of small order."""
    if request.param == "batched":
        monkeypatch.setattr(degrees, "MOST_DIRECT_TERMS", 0)


@pytest.mark.parametrize("spins", [(0,), (-1, -1), (1, 0, -5, 0, 2)])
def test_all_spins_at_once(gpu, route, spins):
    for grid in (Grid.gaussian(7, 11), SHUFFLED):
        assert_same(get_backend(gpu, "float64"), spins_both_ways, grid, 5, spins)


@pytest.mark.parametrize(("lmax", "order"), [(1, 1), (10, 1), (7, None)])
def test_both_routes_of_a_small_order(gpu, route, lmax, order):
    assert_same(get_backend(gpu), smooth_both_ways, group_basis(lmax, order, 1.75, 16), "silu")


def test_the_steps_around_a_layer(gpu):
    def steps(backend):
        put = backend.asarray
        matrix, w, x = put(noise(7, 4).real), put(noise(2, 5, 4, 3)), put(noise(3, 4, 2, 3))
        totals, terms = (put(noise(5)), put(noise(5, seed=1))), put(noise(2, 3, 5))
        backend.add_samples(totals, tuple(terms))
        spread = backend.along_degrees(matrix, w)
        gathered = backend.along_degrees(matrix.T, spread, put(noise(*w.shape, seed=1)))
        return *totals, spread, gathered, backend.add_leading(x, x[::-1, 1:]), x

    assert_same(get_backend(gpu), steps)


@pytest.mark.parametrize("name", BASES)
def test_transforms(device, name):
    assert_same(get_backend(device, "float64"), transform_both_ways, BASES[name])


def test_chosen_channels_alone_are_touched(device):
    assert_same(get_backend(device), transform_both_ways, BASES["scalar"], (2, 5), (4, 0, 1))


@pytest.mark.parametrize("dual", [False, True])
def test_deep_padding_stays_finite(device, dual):
    basis = Basis(Grid.equiangular(181), 179, range(1, 2), dual=dual)
    assert_same(get_backend(device), transform_both_ways, basis, (1, 1))


def test_several_groups_of_pairs(device):
    basis = group_basis(31, None)
    assert len(tables.group_pairs(basis.lmax, basis.columns)) > 1
    assert_same(get_backend(device), transform_both_ways, basis, (1, 1))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(device, activation):
    assert_same(
        get_backend(device, "float64"), smooth_both_ways, group_basis(4, 2, 1.5, 16), activation
    )


@pytest.mark.parametrize(("lmax", "order"), [(4, 0), (4, 2), (7, None), (9, 8)])
def test_dropout_drops_the_same_points(device, lmax, order):
    basis = group_basis(lmax, order, 1.2, 16)
    assert_same(get_backend(device, "float64"), smooth_both_ways, basis, "silu", 20_000)


@pytest.mark.parametrize("conjugates", [False, True])
def test_more_inputs_than_a_thread_holds(device, conjugates):
    basis = group_basis(3, 2, 1.5, 16)
    assert_same(get_backend(device), smooth_both_ways, basis, "silu", 0, conjugates, 7)


@pytest.mark.parametrize(
    ("a", "b"),
    [((3, 4), (4, 5)), ((3, 4), (2, 6, 4, 5)), ((2, 3, 1), (2, 1, 5)), ((6, 3, 4), (2, 6, 4, 5))],
)
def test_matmul(gpu, a, b):
    def products(backend):
        left, right = backend.asarray(noise(*a)), backend.asarray(noise(*b[::-1])).T
        return [backend.matmul(x, y) for x in (left, left.real) for y in (right, right.real)]

    for dtype in ("float32", "float64"):
        assert_same(get_backend(gpu, dtype), products)


def test_the_plain_form_runs_on_the_gpu_too(gpu):
    fused = get_backend(gpu, "float64")
    plain = ArrayBackend(gpu, "float64", fused.xp)
    plain.current, plain.to_host = fused.current, fused.to_host
    assert_same(plain, transform_both_ways, BASES["spin -2, no pole"])
    assert_same(plain, smooth_both_ways, BASES["order 2, oversampled"], "silu", 20_000)


def test_a_slab_is_never_too_long_for_an_fft_plan(ledger):
    basis = group_basis(400, None)
    points = np.prod(tables.rings_shape(basis))
    sizes = [part.stop - part.start for _, part in get_backend("cuda").slabs(basis, 1, 64, 10**12)]
    assert sum(sizes) == 64 and 2**30 < max(sizes) * points < 2**31


@pytest.mark.skipif(not hasattr(mmap, "MAP_PRIVATE"), reason="needs sparse memory")
def test_offsets_past_32_bits(ledger):
    basis, step = BASES["scalar"], 2**31 + 64
    try:
        sparse = mmap.mmap(-1, 8 * (step + 1024), flags=mmap.MAP_PRIVATE)
    except OSError:
        pytest.skip("this system does not lend 17 GB of address space")
    far = np.ndarray((2, 1, 7, 13, 1), np.complex64, sparse, strides=(8 * step, 0, 104, 8, 8))
    far[...] = noise(*far.shape)
    backend = get_backend("cuda")
    table = backend.table(basis)
    near, rings = backend.asarray(far.copy()), backend.rings(table, 2, 1)
    for c in (near, ndarray(far)):
        backend.sum_degrees(table, c, rings)
        backend.sum_rings(table, rings, c)
    np.testing.assert_array_equal(far, near.get())
