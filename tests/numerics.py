"""Random arrays, comparisons and awkward inputs that the tests of the core share."""

import numpy as np
from hypothesis import strategies as st

from so3gpu import Grid

TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
dtypes = st.sampled_from(list(TOLERANCE))
seeds = st.integers(0, 2**31)


def noise(shape, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary


def assert_close(found, expected, tolerance=TOLERANCE["float64"]):
    """The largest difference is small beside the largest expected value, or beside 1."""
    assert np.shape(found) == np.shape(expected)
    scale = max(np.abs(expected).max(initial=0), 1)
    assert np.abs(found - expected).max(initial=0) <= tolerance * scale


def inner(a, b):
    return np.vdot(a, b).real


def assert_gradients(layer, x, step=1e-6):
    """A float64 layer's backward agrees with central differences along random directions."""

    def run(x):
        layer.seek(0)
        return layer.forward(x)

    layer.zero_grad()
    y, backward = run(x)
    dy, direction = noise(y.shape, 1), noise(x.shape, 2)
    dx = backward(dy)
    change = run(x + step * direction)[0] - run(x - step * direction)[0]
    assert_close(inner(dx, direction), inner(dy, change) / (2 * step), 1e-6)
    for parameter in layer.parameters().values():
        start, direction = parameter.value.copy(), noise(parameter.shape, 3)
        direction = direction if np.iscomplexobj(start) else direction.real
        ends = []
        for sign in (1, -1, 0):
            parameter.value = start + sign * step * direction
            ends.append(inner(dy, run(x)[0]))
        assert_close(inner(parameter.grad, direction), (ends[0] - ends[1]) / (2 * step), 1e-6)


def disguises(array):
    """The same numbers in the forms in which users' arrays come."""
    frozen = array.copy()
    frozen.flags.writeable = False
    strided = np.repeat(array, 2, axis=-1)[..., ::2]
    reversed_twice = np.flip(np.flip(array).copy())
    swapped = array.astype(array.dtype.newbyteorder())
    misaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    fortran = np.asfortranarray(array)
    return [frozen, strided, reversed_twice, swapped, misaligned, fortran, array.tolist()]


@st.composite
def coordinates(draw):
    """Latitudes and longitudes of any supported grid, in any order and from any meridian."""
    rows = draw(st.integers(4, 37))
    latitude = {
        "gaussian": np.degrees(np.arcsin(np.polynomial.legendre.leggauss(rows)[0])),
        "centred": (np.arange(rows) + 0.5) * 180 / rows - 90,
        "both poles": np.linspace(-90, 90, rows),
        "south pole": np.linspace(-90, 90, rows + 1)[:-1],
        "north pole": np.linspace(-90, 90, rows + 1)[1:],
        "no pole": np.linspace(-90, 90, rows + 2)[1:-1],
    }
    latitude = latitude[draw(st.sampled_from(list(latitude)))]
    columns = draw(st.sampled_from([1, 2, 3, 8, 13, 20, 26, 37, 45, 49, 72]))
    origin = draw(st.sampled_from([0, -180, 180 / columns, 17.3, 725]))
    longitude = origin + np.arange(columns) * 360 / columns
    generator = np.random.default_rng(draw(seeds))
    orders = st.sampled_from([np.copy, np.flip, generator.permutation])
    return draw(orders)(latitude), draw(orders)(longitude)


grids = coordinates().map(lambda axes: Grid.from_coords(*axes))
