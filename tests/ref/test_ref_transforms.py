from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

import so3ref

spare = st.integers(0, 3)


def random_field(lmax, spin):
    return so3ref.column(so3ref.random_signal(lmax), spin)


@given(st.integers(0, 6), st.integers(0, 6), spare, spare, spare)
def test_round_trip_and_parseval_on_the_group(lmax, order, i, j, k):
    c = so3ref.random_signal(lmax, order, shape=(2,))
    grid = so3ref.gauss_grid(lmax + 1 + i, 2 * lmax + 1 + j, 2 * order + 1 + k)
    values = so3ref.so3_synthesis(c, grid.beta, grid.alpha, grid.gamma)
    assert_allclose(so3ref.so3_analysis(values, grid, lmax, order), c, atol=1e-12)
    assert_allclose(grid.mean(np.abs(values) ** 2), so3ref.squared_norm(c), rtol=1e-12)


def test_synthesis_is_the_sum_of_wigner_matrices():
    c, grid = so3ref.random_signal(2), so3ref.gauss_grid(2, 3, 4)
    blocks = [c[l, 2 - l : 3 + l, 2 - l : 3 + l] for l in range(3)]
    expected = sum((so3ref.wigner_D(l, grid.rotations) * blocks[l]).sum((1, 2)) for l in range(3))
    assert_allclose(so3ref.evaluate(c, grid.rotations), expected, atol=1e-13)
    assert_allclose(so3ref.so3_synthesis(c, *grid[:3]).ravel(), expected, atol=1e-13)


@given(st.integers(0, 8), st.integers(-3, 3), spare, spare)
def test_round_trip_on_the_sphere(lmax, spin, i, j):
    c, grid = random_field(lmax, spin), so3ref.gauss_grid(lmax + 1 + i, 2 * lmax + 1 + j)
    values = so3ref.sphere_synthesis(c, spin, grid.beta, grid.alpha)
    assert_allclose(so3ref.sphere_analysis(values, spin, grid, lmax), c, atol=1e-12)


@given(st.integers(0, 6), st.integers(0, 4), spare, spare, spare)
def test_fft_route_equals_the_direct_sums(lmax, order, i, j, k):
    c = so3ref.random_signal(lmax, order, shape=(2,))
    shape = (lmax + 2 + i, 2 * lmax + 1 + j, 2 * order + 1 + k)
    angles = np.linspace(0, np.pi, shape[0]), so3ref.circle(shape[1]), so3ref.circle(shape[2])
    values = so3ref.so3_synthesis(c, *angles)
    assert_allclose(so3ref.fft_synthesis(c, shape), values, atol=1e-12)
    assert_allclose(so3ref.fft_analysis(values, lmax, order), c, atol=1e-12)


def test_fft_route_projects_finer_scales_and_refuses_a_coarse_grid():
    c = so3ref.random_signal(6, 1)
    values = so3ref.fft_synthesis(c, (8, 13, 3))
    assert_allclose(so3ref.fft_analysis(values, 3, 1), c[:4, 3:10], atol=1e-13)
    with pytest.raises(ValueError, match="too few"):
        so3ref.fft_analysis(values, 7, 1)


@pytest.mark.parametrize(("l", "m"), [(0, 0), (3, 1), (4, -3), (5, 2)])
def test_scalar_basis_agrees_with_scipy(l, m):
    grid = so3ref.gauss_grid(6, 11)
    harmonic = sph_harm_y(l, m, grid.beta[:, None], grid.alpha)
    expected = np.zeros((6, 11))
    expected[l, m + 5] = np.sqrt((2 * l + 1) / (4 * np.pi))
    assert_allclose(so3ref.sphere_analysis(harmonic.conj(), 0, grid, 5), expected, atol=1e-13)


@pytest.mark.parametrize("spin", [0, 1, 2, 3])
def test_analysis_agrees_with_ducc0(spin):
    ducc0, lmax = pytest.importorskip("ducc0"), 7
    grid = so3ref.gauss_grid(lmax + 1, 2 * lmax + 2)
    values = so3ref.sphere_synthesis(random_field(lmax, spin), spin, grid.beta, grid.alpha)
    values = values if spin else values.real
    maps = np.stack([values.real, values.imag]) if spin else values[None].copy()
    alm = ducc0.sht.analysis_2d(map=maps, spin=spin, lmax=lmax, geometry="GL")
    m, l = np.triu_indices(lmax + 1)
    c = so3ref.sphere_analysis(values, spin, grid, lmax)
    k = np.sqrt(4 * np.pi / (2 * l + 1))
    if spin:
        assert_allclose(k * c[l, lmax + m], -(alm[0].conj() + 1j * alm[1].conj()), atol=1e-12)
        assert_allclose(k * c[l, lmax - m], -((-1) ** m) * (alm[0] + 1j * alm[1]), atol=1e-12)
    else:
        assert_allclose(k * c[l, lmax + m].conj(), alm[0], atol=1e-12)


@given(st.integers(-3, 3))
def test_conjugate_spectrum_gives_conjugate_values(spin):
    c, (beta, alpha, *_) = random_field(4, spin), so3ref.gauss_grid(3, 4)
    values = so3ref.sphere_synthesis(so3ref.conjugate(c, spin), -spin, beta, alpha)
    assert_allclose(values, so3ref.sphere_synthesis(c, spin, beta, alpha).conj(), atol=1e-13)


def test_eastward_solid_rotation_has_positive_vorticity_in_the_north():
    grid = so3ref.gauss_grid(3, 5)
    u = np.outer(np.sin(grid.beta), np.ones(5))
    c = so3ref.sphere_analysis(so3ref.from_vector(u, 0 * u), 1, grid, 2)
    derivative = so3ref.sphere_synthesis(np.sqrt([[0], [2], [6]]) * c, 0, grid.beta, grid.alpha)
    assert_allclose(derivative[:, 0], 2j * np.cos(grid.beta), atol=1e-14)
    assert_allclose(so3ref.to_vector(so3ref.from_vector(u, 2 * u)), [u, 2 * u])


def tangent_components(axis, rank, grid):
    """East and north components of the tensor power of a constant vector in space."""
    beta, alpha = np.meshgrid(grid.beta, grid.alpha, indexing="ij")
    u = axis[1] * np.cos(alpha) - axis[0] * np.sin(alpha)
    v = axis[2] * np.sin(beta) - (axis[0] * np.cos(alpha) + axis[1] * np.sin(alpha)) * np.cos(beta)
    return [reduce(np.multiply, [u] * (rank - k) + [v] * k, u**0) for k in range(rank + 1)]


@pytest.mark.parametrize("rank", range(5))
def test_rotating_the_parts_of_a_tensor_rotates_the_tensor_in_space(rank):
    grid, rotation = so3ref.gauss_grid(rank + 1, 2 * rank + 1), Rotation.random(rng=1)
    axis = np.array([0.3, -1.1, 0.7])
    rotated = {}
    for spin, values in so3ref.from_tensor(tangent_components(axis, rank, grid)).items():
        c = so3ref.rotate(so3ref.sphere_analysis(values, spin, grid, rank), rotation)
        rotated[spin] = so3ref.sphere_synthesis(c, spin, grid.beta, grid.alpha)
    expected = tangent_components(rotation.apply(axis), rank, grid)
    assert_allclose(so3ref.to_tensor(rotated), expected, atol=1e-13)


def test_lifted_vector_is_its_components_in_the_frame_of_the_rotation():
    grid, axis = so3ref.gauss_grid(3, 4, 5), np.array([0.3, -1.1, 0.7])
    components = tangent_components(axis, 1, grid)
    values = so3ref.from_vector(*components)
    lifted, frames = so3ref.lift(values, 1, grid.gamma), grid.rotations.as_matrix()
    assert_allclose(lifted.ravel(), (frames[..., 0] + 1j * frames[..., 1]) @ axis, atol=1e-14)
    assert_allclose(so3ref.lower(lifted, 1, grid.gamma), values, atol=1e-14)
    assert_allclose(so3ref.from_tensor(components)[1], values)
