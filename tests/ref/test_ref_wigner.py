import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import so3ref

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(
    ("l", "m", "n", "beta", "value"),
    [
        (1, 1, 0, 0.7, -0.455530695206086),
        (5, -2, 3, 2.1, -0.36962504969621),
        (179, 100, -37, 1.2, -0.0625495337572083),
        (719, 300, 280, 0.2, 0.0637327399204013),
    ],
)
def test_values_from_arbitrary_precision(l, m, n, beta, value):
    assert so3ref.wigner_d(l, beta)[m + l, n + l] == pytest.approx(value, abs=1e-14)


@given(st.integers(0, 30), st.floats(-7, 7))
def test_d_is_the_exponential_of_its_generator(l, beta):
    m = np.arange(-l, l)
    ladder = np.diag(np.sqrt((l - m) * (l + m + 1.0)), 1)
    assert_allclose(so3ref.wigner_d(l, beta), expm(beta / 2 * (ladder - ladder.T)), atol=1e-13)


def test_d_agrees_with_sympy():
    sympy = pytest.importorskip("sympy")
    wigner = pytest.importorskip("sympy.physics.wigner")
    # SymPy's matrix is for a passive rotation and lists m downwards; the two changes cancel.
    expected = np.array(wigner.wigner_d_small(sympy.Integer(3), sympy.Float(1.1, 30)), float)
    assert_allclose(so3ref.wigner_d(3, 1.1), expected, atol=1e-15)


def test_recursion_survives_degrees_whose_edge_underflows():
    columns = so3ref.wigner_delta(1100)[:, ::100]
    assert_allclose(columns.T @ columns, np.eye(23), atol=1e-13)


def test_columns_and_arrays_of_angles_select_from_the_full_matrix():
    beta = np.array([[0.0, 0.4, np.pi]])
    d = so3ref.wigner_d(2, beta, columns=[1, -3])
    assert d.shape == (1, 3, 5, 2)
    assert_allclose(d[0, 1, :, 0], so3ref.wigner_d(2, 0.4)[:, 3], atol=1e-15)
    assert not d[..., 1].any()


@pytest.mark.parametrize("beta", [0, 1e-9, 0.8, np.pi - 1e-9, np.pi])
def test_degree_one_is_the_rotation_matrix_in_the_spherical_basis(beta):
    rotation = Rotation.from_euler("ZYZ", [0.3, beta, -2.2])
    basis = np.array([[1, -1j, 0], [0, 0, np.sqrt(2)], [-1, -1j, 0]]).T / np.sqrt(2)
    expected = basis.conj().T @ rotation.as_matrix() @ basis
    assert_allclose(so3ref.wigner_D(1, rotation), expected, atol=2e-15)


@given(st.integers(0, 12), seeds)
def test_product_rule(l, seed):
    a, b = Rotation.random(2, rng=seed)
    product = so3ref.wigner_D(l, a) @ so3ref.wigner_D(l, b)
    assert_allclose(so3ref.wigner_D(l, a * b), product, atol=1e-13)


def test_matrix_entries_are_orthogonal_under_the_haar_measure():
    grid = so3ref.gauss_grid(3, 5, 6)
    entries = np.hstack([so3ref.wigner_D(l, grid.rotations).reshape(90, -1) for l in range(3)])
    gram = grid.mean(np.einsum("pi,pj->ijp", entries, entries.conj()).reshape(35, 35, 3, 5, 6))
    assert_allclose(gram, np.diag(1 / np.repeat([1, 3, 5], [1, 9, 25])), atol=1e-14)


def test_the_oracle_does_not_import_what_it_judges():
    code = "import sys, so3ref; sys.exit('so3gpu' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
