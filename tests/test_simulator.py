from itertools import islice

import numpy as np
import pytest
import xarray as xr

import so3gpu
from so3gpu.data import find_field, grid_of
from so3gpu.data.simulator import (
    DAY,
    GRAVITY,
    RADIUS,
    ROTATION_RATE,
    ShallowWater,
    simulate,
    unit_vectors,
)
from so3gpu.spectrum import from_vector, random_spectra, real_part


def mean(water, values):
    return water.grid.area_weights @ values.mean(axis=-1)


def values_of(water, state):
    wind, height = water.spectra(state)
    return water.vectors.synthesis(wind), water.scalars.synthesis(height).real


def after(water, state, interval, count):
    return next(islice(water.run(state, interval), count - 1, None))


@pytest.fixture(scope="module")
def series():
    return simulate(frames=160, lmax=15)


@pytest.mark.parametrize("tilt", [0, 0.7, np.pi / 2])
def test_geostrophic_flow_about_any_axis_is_steady(tilt):
    """Case 2 of Williamson et al. (1992). At a right angle the flow crosses both poles."""
    axis, speed = np.array([-np.sin(tilt), 0, np.cos(tilt)]), 40.0
    water = ShallowWater(lmax=10, depth=2400, axis=axis)
    north, east = np.radians(water.grid.latitude)[:, None], water.grid.alpha
    u = speed * (np.cos(north) * np.cos(tilt) + np.cos(east) * np.sin(north) * np.sin(tilt))
    wind = from_vector(u, -speed * np.sin(east) * np.sin(tilt))
    drop = (RADIUS * ROTATION_RATE * speed + speed**2 / 2) / GRAVITY
    height = 3000 - drop * (unit_vectors(water.grid) @ axis) ** 2

    later = values_of(water, after(water, water.state(wind, height), DAY, 5))
    np.testing.assert_allclose(later[0], wind, rtol=0, atol=1e-9)
    np.testing.assert_allclose(later[1], height, rtol=0, atol=1e-8)

    unbalanced = values_of(water, after(water, water.state(-wind, height), DAY / 8, 1))
    assert abs(unbalanced[1] - height).max() > 100


def test_a_ripple_on_a_still_planet_has_the_frequency_of_a_gravity_wave():
    water = ShallowWater(lmax=6, depth=4000, axis=(0, 0, 0))
    x, y, _ = np.moveaxis(unit_vectors(water.grid), -1, 0)
    ripple = 1e-3 * x * y  # of degree 2
    state = after(water, water.state(0 * ripple, 4000 + ripple), DAY, 1)
    expected = ripple * np.cos(np.sqrt(6 * GRAVITY * 4000) / RADIUS * DAY)
    np.testing.assert_allclose(values_of(water, state)[1] - 4000, expected, rtol=0, atol=1e-8)


def test_free_flow_over_a_mountain_keeps_its_mass_and_its_energy():
    water = ShallowWater(lmax=15, depth=5000)
    water.orography = 400 * unit_vectors(water.grid)[..., 0] ** 3
    stream = real_part(random_spectra(15, [0], dtype="float64"))[0, 0]
    stream[5:] = stream[0] = 0
    wind = water.vectors.synthesis(8j * stream)
    start = water.state(wind, water.balanced_height(wind))

    def budgets(state):
        wind, height = values_of(water, state)
        fluid = height - water.orography
        energy = fluid * abs(wind) ** 2 + GRAVITY * (height - 5000) ** 2
        return mean(water, fluid), mean(water, energy)

    end = after(water, start, 1800, 48)
    assert abs(values_of(water, end)[0] - wind).max() > 10
    assert budgets(end)[0] == pytest.approx(budgets(start)[0], rel=1e-13)
    assert budgets(end)[1] == pytest.approx(budgets(start)[1], rel=1e-4)


def test_the_forced_series_keeps_its_mass(series):
    means = so3gpu.SphereTransform(grid_of(series), 15).analysis(series.height.values)[:, 0, 15]
    np.testing.assert_allclose(means, 5500, rtol=1e-6)


def test_the_series_stays_lively_and_never_repeats(series):
    wind = from_vector(series.u.values, series.v.values)[80:]

    def change(lag):
        return np.sqrt(np.mean(abs(wind[lag:] - wind[:-lag]) ** 2))

    assert abs(wind).max() < 150
    assert 5 < change(4) < min(map(change, range(12, 60)))


def test_a_seed_fixes_the_weather_on_any_grid(series):
    xr.testing.assert_identical(simulate(2, 15), series.isel(time=slice(2)))
    assert abs(simulate(1, 15, seed=1).v - series.v).max() > 5
    finer = simulate(1, 15, grid=so3gpu.Grid.equiangular(49))
    np.testing.assert_allclose(finer.u[0, ::2, ::2], series.u[0], atol=1e-3)


def test_the_series_opens_like_a_file(series):
    data = so3gpu.open_fields(series)
    assert find_field(data, "wind").variables == ("u", "v")
    assert find_field(data, "height").units == "m"
    assert str(data.time.values[5]).startswith("2026-01-02T06")


@pytest.mark.parametrize(
    "arguments", [{"frames": 0}, {"lmax": 7}, {"seed": -1}, {"frames": 2.5}, {"frames": 10**12}]
)
def test_bad_sizes_are_refused(arguments):
    with pytest.raises(so3gpu.InputError, match=next(iter(arguments))):
        simulate(**arguments)
