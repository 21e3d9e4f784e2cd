import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numerics import assert_close, coordinates, grids

from so3gpu import Grid, InputError
from so3gpu.grid import gauss_legendre

ONE_DEGREE = np.linspace(90, -90, 181), np.arange(360.0)


@pytest.mark.parametrize(
    ("latitude", "columns", "kind", "lmax"),
    [
        (np.linspace(90, -90, 181), 360, "poles", 179),
        (np.linspace(-90, 90, 721), 1440, "poles", 719),
        (np.linspace(90, -90, 181), 101, "poles", 50),
        (np.arange(-89, 90), 360, "poles", 178),
        (np.arange(90, -90, -1), 360, "poles", 178),
        (np.arange(-89, 90, 2), 180, "centred", 89),
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(96)[0])), 192, "gaussian", 95),
    ],
)
def test_common_grids_are_recognised_from_rounded_coordinates(latitude, columns, kind, lmax):
    longitude = np.arange(columns) * 360 / columns
    grid = Grid.from_coords(*(np.round(axis, 3).astype("f") for axis in (latitude, longitude)))
    assert (grid.kind, grid.lmax, grid.shape) == (kind, lmax, (len(latitude), columns))


@given(coordinates())
@settings(max_examples=100)
def test_a_grid_gives_back_its_coordinates_in_their_order(axes):
    grid = Grid.from_coords(*axes)
    assert_close(grid.latitude, axes[0])
    assert_close(np.exp(1j * grid.alpha), np.exp(1j * np.radians(axes[1])))
    assert Grid.from_coords(grid.latitude, grid.longitude) == grid


def test_longitudes_may_wrap_in_the_middle():
    longitude = np.r_[0:180, -180:0]
    assert Grid.from_coords(ONE_DEGREE[0], longitude) == Grid.equiangular(181)


@given(grids)
def test_area_weights_are_positive_shares_that_follow_the_rows(grid):
    weights = grid.area_weights
    assert (weights > 0).all()
    assert_close(weights.sum(), 1)
    assert abs(weights @ np.cos(grid.beta) ** 2 - 1 / 3) < 2 / grid.shape[0] ** 2


@pytest.mark.parametrize("n", [1, 2, 3, 16, 97])
def test_gaussian_rings_are_those_of_numpy(n):
    nodes, weights = np.polynomial.legendre.leggauss(n)
    beta, found = gauss_legendre(n)
    assert_close(np.cos(beta), nodes[::-1])
    assert_close(found, weights / 2)


@given(grids, st.integers(0, 1))
def test_quadrature_integrates_products_of_waves_exactly(grid, parity):
    wave, orders = (np.sin if parity else np.cos), np.arange(parity, grid.lmax + 1)
    nodes, weights = np.polynomial.legendre.leggauss(2 * grid.n_rings)
    coarse, fine = (wave(np.outer(orders, beta)) for beta in (grid.ring_beta, np.arccos(nodes)))
    assert_close(coarse @ grid.quadrature(parity) @ coarse.T, fine * weights / 2 @ fine.T)


@pytest.mark.parametrize(
    ("latitude", "longitude", "message"),
    [
        (np.arange(30, 60), None, "from 30 to 59 are regional"),
        (np.radians(ONE_DEGREE[0]), None, "are regional"),
        (90 * np.sin(np.linspace(-1.57, 1.57, 40)), None, "neither equally spaced nor Gaussian"),
        (np.r_[90, ONE_DEGREE[0][:-1]], None, "global grid"),
        (np.zeros((3, 4)), None, r"latitude must be one finite value.*\(3, 4\)"),
        ([], None, "latitude must be one finite value"),
        (None, [0, np.nan], "longitude must be one finite value"),
        (None, np.arange(361), "a meridian appears twice"),
        (None, np.arange(90), "from 0 to 89 are regional or unevenly spaced"),
    ],
)
def test_other_grids_are_refused_with_the_cause(latitude, longitude, message):
    axes = [
        a if a is not None else b for a, b in zip((latitude, longitude), ONE_DEGREE, strict=True)
    ]
    with pytest.raises(InputError, match=message):
        Grid.from_coords(*axes)


@pytest.mark.parametrize("make", [Grid.gaussian, Grid.equiangular])
@pytest.mark.parametrize("sizes", [(0,), (-3, 8), (4, -1), (4, 0), (4.5,), (4, 8.0)])
def test_impossible_sizes_are_refused(make, sizes):
    with pytest.raises(InputError, match="a grid needs whole numbers"):
        make(*sizes)
