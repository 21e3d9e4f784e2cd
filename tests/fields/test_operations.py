import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sample_fields import flow_over_the_pole, winds
from scipy.spatial.transform import Rotation

from so3gpu import Grid, InputError, fields

GRIDS = {
    "poles": Grid.equiangular(9),
    "centred": Grid.equiangular(8, 15, poles=False),
    "gaussian": Grid.gaussian(7, 16),
    "shifted": Grid.from_coords(np.linspace(-90, 90, 10), np.arange(-173, 180, 20)),
    "no poles": Grid.from_coords(np.linspace(-80, 80, 17), np.arange(0, 360, 20)),
}
each_grid = pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)


def labelled(grid, values):
    return xr.DataArray(values, {"lat": grid.latitude, "lon": grid.longitude})


def frame(grid):
    """Position, east and north as Cartesian vectors ``[latitude, longitude, 3]``."""
    b, a = np.meshgrid(grid.beta, grid.alpha, indexing="ij")
    position = np.stack([np.sin(b) * np.cos(a), np.sin(b) * np.sin(a), np.cos(b)], axis=-1)
    east = np.stack([-np.sin(a), np.cos(a), 0 * a], axis=-1)
    return position, east, np.cross(position, east)


def flow(grid, axis, pull=(0, 0, 0)):
    """Solid rotation about ``axis``, plus the gradient of ``(pull . position)^2``."""
    position, east, north = frame(grid)
    velocity = np.cross(axis, position) + 2 * (position @ pull)[..., None] * np.array(pull)
    return tuple(labelled(grid, (velocity * unit).sum(axis=-1)) for unit in (east, north))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-12, rtol=0)


X, PULL = np.array([1.0, 0, 0]), np.array([0.6, 0, 0.8])


@each_grid
def test_derivatives_of_a_flow_over_the_pole(grid):
    u, v = flow(grid, X, PULL)
    x, potential = frame(grid)[0] @ X, (frame(grid)[0] @ PULL) ** 2 - 1 / 3
    assert_close(fields.vorticity(u, v, radius=2), x)
    assert_close(fields.divergence(u, v, radius=2), -3 * potential)
    assert_close(fields.stream_function(u, v, radius=2), -2 * x)
    assert_close(fields.velocity_potential(u, v, radius=2), 2 * potential)
    assert_close(fields.gradient(labelled(grid, 2 * potential), radius=2), flow(grid, 0 * X, PULL))


@each_grid
def test_split_and_spectra_of_a_flow_over_the_pole(grid):
    u, v = flow(grid, X, PULL)
    parts = fields.helmholtz(u, v)
    assert_close([parts.u_rotational, parts.v_rotational], flow_over_the_pole(u.lat, u.lon))
    assert_close([parts.u_divergent, parts.v_divergent], flow(grid, 0 * X, PULL))
    assert_close(fields.truncate((u, v), 1), flow(grid, X))
    power = fields.power_spectra(u, v, lmax=3)
    assert_close(power.rotational_power, [0, 2 / 3, 0, 0])
    assert_close(power.divergent_power, [0, 0, 8 / 15, 0])
    height = labelled(grid, 2 + frame(grid)[0][..., 2])
    assert_close(fields.power_spectrum(height, lmax=2), [4, 1 / 3, 0])
    assert_close(fields.coefficients(height).sel(degree=1, order=0), 1)


@given(st.sampled_from(list(GRIDS.values())), st.integers(0, 99))
def test_rotation_carries_scalars_and_vectors(grid, seed):
    rotation = Rotation.from_quat(np.random.default_rng(seed).standard_normal(4))
    turned = flow(grid, rotation.apply(X), rotation.apply(PULL))
    assert_close(fields.rotate(flow(grid, X, PULL), rotation), turned)
    position = frame(grid)[0]
    scalar = fields.rotate(labelled(grid, (position @ PULL) ** 3), rotation)
    assert_close(scalar, (position @ rotation.apply(PULL)) ** 3)


@given(st.sampled_from(list(GRIDS.values())), st.sampled_from(list(GRIDS.values())))
def test_regridding_between_any_two_grids_is_exact(source, target):
    u, v = flow(source, X, PULL)
    moved = fields.regrid(xr.Dataset({"u": u, "v": v, "note": 3}), target)
    assert_close([moved.u, moved.v], flow(target, X, PULL))
    assert_close(moved.lat, target.latitude)
    assert moved.note == 3
    assert_close(fields.regrid((moved.u, moved.v), u), (u, v))


def test_regridding_drops_fine_scales_instead_of_aliasing_them():
    fine = Grid.equiangular(19)
    wave = labelled(fine, np.sin(fine.beta)[:, None] ** 8 * np.cos(8 * fine.alpha))
    assert_close(fields.regrid(wave, Grid.equiangular(5)), np.zeros((5, 8)))


def test_other_axes_are_a_batch_in_any_order_and_any_block_size():
    series = winds(5).expand_dims(level=[1, 2, 3]) * xr.DataArray([1, 2, 3], dims="level")
    series = series.transpose("longitude", "level", "latitude", "time")
    whole = fields.vorticity(series.u10, series.v10.transpose(), radius=1)
    assert whole.dims == series.u10.dims
    one = series.isel(time=3, level=1)
    xr.testing.assert_allclose(whole.isel(time=3, level=1), fields.vorticity(one.u10, one.v10, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("so3gpu.fields.labelled.block_size", lambda _: 2)
        assert_close(fields.vorticity(series.u10, series.v10, radius=1), whole)


def test_a_repeated_seam_column_comes_back():
    u, v = (c.isel(lon=[*range(16), 0]) for c in flow(GRIDS["poles"], X))
    u, v = (c.assign_coords(lon=np.linspace(0, 360, 17)) for c in (u, v))
    expected = 2 * np.cos(np.radians(u.lat)) * np.cos(np.radians(u.lon))
    xr.testing.assert_allclose(fields.vorticity(u, v, radius=1), expected, atol=1e-12)


def test_units_are_converted_and_stated():
    clean = winds()
    knots = [(c * 3600 / 1852).assign_attrs(units="knots") for c in (clean.u10, clean.v10)]
    expected = fields.vorticity(clean.u10, clean.v10)
    for u, v in (knots, (clean.u10, knots[1])):
        xr.testing.assert_allclose(fields.vorticity(u, v), expected, rtol=1e-10, atol=0)
    assert fields.vorticity(*knots).units == "s-1"
    assert fields.stream_function(*knots).units == "m2 s-1"
    assert fields.gradient(clean.t2m)[0].units == "K m-1"
    assert fields.power_spectra(clean.u10, clean.v10).rotational_power.units == "m2 s-2"


def test_bad_input_is_refused():
    clean, holed = winds(), winds()
    holed.v10[2, 1, 1] = np.nan
    shifted = clean.v10.assign_coords(longitude=clean.longitude + 15)
    for call, message in [
        (lambda: fields.vorticity(holed.u10, holed.v10), "v10 has missing .* 2026-01-01 12:00"),
        (lambda: fields.vorticity(clean.u10, shifted), "differ along longitude"),
        (lambda: fields.vorticity(clean.u10, clean.t2m), "cannot be converted"),
        (lambda: fields.vorticity(clean.u10.values, clean.v10.values), "DataArray"),
        (lambda: fields.vorticity(clean.u10, clean.v10, radius=0), "radius"),
        (lambda: fields.truncate(clean.t2m[:, :3], 1), "regional"),
        (lambda: fields.truncate(clean, 6), "lmax 6 is above 5"),
        (lambda: fields.truncate(clean.u10, 2), "u10 is one component of a wind"),
        (lambda: fields.rotate(clean, Rotation.identity(2)), "one scipy"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    "name", ["vorticity", "divergence", "stream_function", "velocity_potential"]
)
def test_a_real_wind_matches_windspharm(real_data, name):
    reference = xr.load_dataset(real_data / "files" / "windspharm_reference.nc")
    result = getattr(fields, name)(reference.u, reference.v)
    expected = reference[name.replace("stream_function", "streamfunction")]
    assert result.dtype == np.float32
    assert abs(result - expected).max() < 1e-6 * abs(expected).max()
