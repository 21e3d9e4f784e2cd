import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import so3gpu
from so3gpu import Grid, InputError
from so3gpu.layers import Convolution, Sequential, SmoothingLayer
from so3gpu.optimizers import Adam, one_cycle
from so3gpu.spectrum import from_vector
from so3gpu.tensors import TensorTransform, from_tensor, to_tensor
from validation.checks.measures import GENERIC, noise, relative_error

GRID = Grid.equiangular(7, 13)


def tangent_components(matrix):
    """T_ee, T_en and T_nn of a constant tensor in space."""
    beta, alpha = np.meshgrid(GRID.beta, GRID.alpha, indexing="ij")
    east = np.stack([-np.sin(alpha), np.cos(alpha), 0 * alpha], axis=-1)
    north = np.stack(
        [-np.cos(beta) * np.cos(alpha), -np.cos(beta) * np.sin(alpha), np.sin(beta)], -1
    )
    return np.stack(
        [np.vecdot(a @ matrix, b) for a, b in [(east, east), (east, north), (north, north)]]
    )


def test_rotating_the_spectra_rotates_the_tensor_in_space():
    matrix, turn = np.array([[1, 2, -1], [2, -3, 0.5], [-1, 0.5, 0.7]]), GENERIC[0].as_matrix()
    transform = TensorTransform(GRID, 2, dtype="float64")
    c = so3gpu.rotate(transform.analysis(tangent_components(matrix)), GENERIC[0])
    assert (
        relative_error(transform.synthesis(c), tangent_components(turn @ matrix @ turn.T)) < 1e-13
    )


def test_rank_one_is_a_vector():
    components = noise((2, 3, 4)).real
    np.testing.assert_allclose(from_tensor(components)[0], from_vector(*components))


@given(st.integers(0, 6))
def test_components_come_back(rank):
    components = noise((2, rank + 1, 3, 4), rank).real
    assert relative_error(to_tensor(from_tensor(components), rank), components) < 1e-13


@given(st.integers(0, 4))
def test_adjoints(rank):
    transform = TensorTransform(GRID, rank, dtype="float64")
    values, c = noise((2, rank + 1, *GRID.shape)).real, noise((2, len(transform.spins), 6, 11))
    assert np.vdot(transform.analysis(values), c).real == pytest.approx(
        np.vdot(values, transform.adjoint_analysis(c))
    )
    assert np.vdot(transform.synthesis(c), values) == pytest.approx(
        np.vdot(c, transform.adjoint_synthesis(values)).real
    )


def test_a_network_learns_the_square_of_a_tensor():
    transform = TensorTransform(GRID, 2, lmax=4)
    spins, hidden = transform.spins, (0, 0, 2, 2)
    network = Sequential(
        SmoothingLayer(4, spins, hidden, 2, knots=1, conjugates=True, activation="quadratic"),
        Convolution(4, hidden, spins, knots=1),
    )
    matrices = noise((8, 3, 3)).real / 2
    components = np.stack([tangent_components(m + m.T) for m in matrices])
    ee, en, nn = components.swapaxes(0, 1)
    squares = np.stack([ee**2 + en**2, en * (ee + nn), nn**2 + en**2], axis=1)
    x, adam = transform.analysis(components), Adam(network, one_cycle(0.1, 300))
    for _ in range(300):
        y, backward = network.forward(x)
        error = transform.synthesis(y) - squares
        backward(transform.adjoint_synthesis(error))
        adam.step()
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(squares)


@pytest.mark.parametrize(
    "call",
    [
        lambda: TensorTransform(GRID, -1),
        lambda: TensorTransform(GRID, 2).analysis(np.ones((2, *GRID.shape))),
        lambda: to_tensor(np.ones((1, 3, 4), complex), 2),
        lambda: from_tensor(np.ones((3, 3, 4), complex)),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
