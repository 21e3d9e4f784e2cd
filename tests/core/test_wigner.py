import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numerics import assert_close

import so3ref
from so3gpu import Grid, InputError, SphereTransform, wigner


def interpolate(rings, grid, odd, beta):
    """``d^l_mn`` is a cosine series in beta, or a sine series if ``m + n`` is odd."""
    wave, orders = (np.sin if odd else np.cos), np.arange(odd, grid.n_rings + odd)
    return wave(orders * beta) @ np.linalg.solve(wave(np.outer(grid.beta, orders)), rings)


@pytest.mark.parametrize(
    ("l", "m", "n", "beta", "d"),
    [
        (1, 1, 0, 0.7, -0.455530695206086),
        (5, -2, 3, 2.1, -0.36962504969621),
        (179, 100, -37, 1.2, -0.0625495337572083),
        (719, 300, 280, 0.2, 0.0637327399204013),
    ],
)
def test_the_tables_hold_values_from_mpmath(l, m, n, beta, d):
    # In float64 the largest table would take 1.3 GB.
    dtype, tolerance = ("float64", 1e-13) if l < 200 else ("float32", 1e-7)
    grid = Grid.equiangular(l + 1, poles=False)
    c = np.zeros((l + 1, 2 * l + 1))
    c[l, l + m] = 1
    meridian = SphereTransform(grid, l, spin=n, dtype=dtype).synthesis(c)[:, 0]
    assert_close(interpolate(meridian, grid, (m + n) % 2, beta), d, tolerance)


@given(st.integers(0, 6), st.integers(-6, 6), st.integers(1, 13))
def test_each_slot_is_one_image_of_a_stored_pair(lmax, first, count):
    first = int(np.clip(first, -lmax, lmax))
    basis = wigner.Basis(Grid.gaussian(3), lmax, range(first, min(first + count, lmax + 1)))
    d, mirror = so3ref.wigner_d(lmax, 0.7), (-1) ** lmax * so3ref.wigner_d(lmax, np.pi - 0.7)
    pair, _ = present = np.nonzero(basis.images.sign)
    m, n, sign, mirrored = (part[present] for part in basis.images)
    stored = tuple(index[pair] + lmax for index in basis.pairs)
    assert_close(sign * np.where(mirrored, mirror[stored], d[stored]), d[m + lmax, n + lmax])
    slots = [(m, n) for m in range(-lmax, lmax + 1) for n in basis.columns]
    assert sorted(zip(m, n, strict=True)) == slots
    assert basis.size == 3 * (lmax + 1 - basis.pairs[0]).sum()


def test_right_angle_matrices_are_the_oracles():
    for l, matrix in enumerate(wigner.right_angle_matrices(20)):
        assert_close(matrix, so3ref.wigner_d(l, np.pi / 2))
    assert l == 20


@pytest.mark.parametrize("m", [600, 660, 720])
def test_start_values_far_below_float64_grow_to_the_right_size(m):
    mpmath = pytest.importorskip("mpmath")
    l, beta = wigner.MAX_DEGREE, np.array([0.42])
    pair = np.array([m]), np.array([0])
    previous, current = 0, wigner.start_values(*pair, beta)[0, 0]
    for a, b, c in wigner.recurrence(np.arange(m, l), *pair).T:
        previous, current = current, (a * np.cos(beta[0]) - b) * current - c * previous
    with mpmath.workdps(40):
        exact = mpmath.spherharm(l, m, beta[0], 0).real * mpmath.sqrt(4 * mpmath.pi / (2 * l + 1))
    assert abs(exact) > 1e-3
    assert_close(current / wigner.HEADROOM, float(exact), 1e-11)


@pytest.mark.parametrize("lmax", [-1, 1800, 3.0, "3", None])
def test_impossible_degrees_are_refused(lmax):
    with pytest.raises(InputError, match="lmax must be an integer from 0 to 1799"):
        wigner.check_degree(lmax)
