"""Rotating shallow water on our own transforms: weather-like data that needs no download.

::

    dV/dt = -(vorticity + f) k x V - grad(g height + |V|^2 / 2)
    d height/dt = -div((height - orography) V)
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from so3gpu.data.writing import COORDINATE_ATTRS
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.limits import check_memory, memory_budget
from so3gpu.spectrum import from_vector, random_spectra, real_part, to_vector
from so3gpu.transforms import SphereTransform

RADIUS = 6371220.0
GRAVITY = 9.80616
ROTATION_RATE = 7.292e-5
DAY = 86400.0
FRAME_HOURS = 6

_COURANT = 2.4  # The fourth-order scheme is stable up to 2.8.
_SPIN_UP_FRAMES = 80
_JETS = ((48, 45), (24, -20), (-21, -20), (-45, 45))  # latitude, and eastward speed in m/s
_MOUNTAINS = ((35, 90), (45, 250), (-30, 290), (68, 320))  # latitude and longitude
_VARIABLES = {
    "u": {"standard_name": "eastward_wind", "long_name": "eastward wind", "units": "m s-1"},
    "v": {"standard_name": "northward_wind", "long_name": "northward wind", "units": "m s-1"},
    "height": {"standard_name": "geopotential_height", "long_name": "height", "units": "m"},
}


class ShallowWater:
    """One layer of fluid on a planet like the Earth, at first without forcing or damping.

    A state is two spectra: the vorticity, and ``height - i depth divergence / frequency``, in
    which gravity waves only turn the phase. Exponential Runge-Kutta steps integrate that turning
    exactly, so the wind alone limits their length, and a steady flow stays steady.

    Parameters
    ----------
    lmax
        The largest degree. Products are taken on a grid where they do not alias.
    depth
        The mean height in metres.
    axis
        The unit vector about which the planet turns.

    Attributes
    ----------
    orography
        The height of the ground on ``grid``.
    damping, target
        Each coefficient of the state relaxes to ``target`` at the rate ``damping``.
    """

    def __init__(
        self, lmax: int, depth: float, axis: ArrayLike = (0, 0, 1), dtype: str = "float64"
    ) -> None:
        self.lmax, self.depth = lmax, depth
        self.grid = Grid.gaussian(3 * lmax // 2 + 1, next_fast_len(3 * lmax + 1))
        self.scalars = SphereTransform(self.grid, lmax, spin=0, dtype=dtype)
        self.vectors = SphereTransform(self.grid, lmax, spin=1, dtype=dtype)
        self.coriolis = 2 * ROTATION_RATE * unit_vectors(self.grid) @ np.asarray(axis, float)
        self.orography = np.zeros(self.grid.shape)
        self.damping = np.zeros((2, *self.scalars.spectrum_shape))
        self.target = np.zeros_like(self.damping, complex)

        degrees = np.arange(lmax + 1)[:, None]
        self._wavenumber = np.sqrt(degrees * (degrees + 1)) / RADIUS
        self._wavelength = np.append([[0]], 1 / self._wavenumber[1:], axis=0)
        self._lag = self._wavelength * math.sqrt(depth / GRAVITY)

    def state(self, wind: np.ndarray, height: np.ndarray) -> np.ndarray:
        """The state with the wind ``-v + i u`` and the surface height given on ``grid``."""
        return self._pack(self.vectors.analysis(wind), self.scalars.analysis(height))

    def spectra(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spectra of a state's wind and height."""
        height = real_part(state[1])
        divergent = 1j * math.sqrt(GRAVITY / self.depth) * (state[1] - height)
        return 1j * self._wavelength * state[0] + divergent, height

    def balanced_height(self, wind: np.ndarray) -> np.ndarray:
        """The height on ``grid`` whose slope holds this wind against the Coriolis force."""
        potential = self._wavelength * real_part(1j * self.vectors.analysis(self.coriolis * wind))
        return self.depth + self.scalars.synthesis(potential, real=True) / GRAVITY

    def run(self, state: np.ndarray, interval: float) -> Iterator[np.ndarray]:
        """The states that follow this one, without end, every ``interval`` seconds."""
        frequency = self._wavenumber * math.sqrt(GRAVITY * self.depth)
        linear = -self.damping - 1j * np.stack([0 * frequency, frequency])
        forcing = self.damping * self.target
        weights = cache(lambda steps: _exponential_weights(linear, interval / steps))

        def rate(state: np.ndarray) -> np.ndarray:
            return self._tendency(state) + forcing

        while True:
            speed = abs(self.vectors.synthesis(self.spectra(state)[0])).max()
            if not speed < 1000:
                raise FloatingPointError("the shallow-water flow has blown up")
            fastest = max(speed * self.lmax / RADIUS, 2 * ROTATION_RATE)
            steps = math.ceil(interval * fastest / _COURANT)
            whole, half, stage, first, middle, last = weights(steps)
            for _ in range(steps):
                start = rate(state)
                a = half * state + stage * start
                at_a = rate(a)
                at_b = rate(half * state + stage * at_a)
                end = rate(half * a + stage * (2 * at_b - start))
                state = whole * state + first * start + middle * (at_a + at_b) + last * end
            yield state

    def _pack(self, wind: np.ndarray, height: np.ndarray) -> np.ndarray:
        both = self._wavenumber * wind  # divergence + i vorticity
        divergence = real_part(both)
        return np.stack([1j * (divergence - both), height - 1j * self._lag * divergence])

    def _tendency(self, state: np.ndarray) -> np.ndarray:
        """All of the equations but the gravity waves, in four transforms."""
        wind, height = self.spectra(state)
        wind = self.vectors.synthesis(wind)
        # Two real fields share a transform, at like sizes so that neither drowns in rounding.
        height[0, self.lmax] -= self.depth
        both = self.scalars.synthesis(height + 1j * RADIUS * state[0])
        carried = np.stack([both.imag / RADIUS + self.coriolis, both.real - self.orography])
        vorticity_flux, mass_flux = self.vectors.analysis(carried * wind)
        energy = self.scalars.analysis((wind.real**2 + wind.imag**2) / 2)
        acceleration = self._wavenumber * energy - 1j * vorticity_flux
        return self._pack(acceleration, -self._wavenumber * real_part(mass_flux))


def simulate(
    frames: int = 400, lmax: int = 31, seed: int = 0, grid: Grid | None = None
) -> xr.Dataset:
    """A chaotic series of wind and height, every 6 hours from 2026-01-01.

    Two jets, forced beyond their stability, shed eddies over a few mountains.

    Parameters
    ----------
    frames
        The length of the series.
    lmax
        The largest degree of the flow, at least 15. The cost grows about as its fourth power.
    seed
        Seeds the first disturbance. Every seed has the same planet and climate.
    grid
        The grid of the result, by default equiangular with ``3 (lmax + 1) // 2`` steps from pole
        to pole.

    Returns
    -------
    xarray.Dataset
        ``u``, ``v`` and ``height`` over ``(time, latitude, longitude)``, in float32.

    Examples
    --------
    >>> dict(simulate(frames=3, lmax=15).sizes)
    {'time': 3, 'latitude': 25, 'longitude': 48}
    """
    for name, value, least in (("frames", frames, 1), ("lmax", lmax, 15), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
    grid = grid or Grid.equiangular(3 * (lmax + 1) // 2 + 1)
    shape = (len(_VARIABLES), frames, *grid.shape)
    check_memory(4 * math.prod(shape), memory_budget(), "this simulation", "frames or lmax")
    scalars, vectors = SphereTransform(grid, lmax, spin=0), SphereTransform(grid, lmax, spin=1)

    water = _stormy_planet(lmax)
    start = water.target.copy()
    start[0, 1:] += 3e-5 / lmax * real_part(random_spectra(lmax, [0], seed=seed))[0, 0, 1:]
    values = np.empty(shape, np.float32)
    states = water.run(start, FRAME_HOURS * 3600)
    for frame, state in zip(range(-_SPIN_UP_FRAMES, frames), states, strict=False):
        if frame >= 0:
            wind, height = water.spectra(state)
            values[:, frame] = (
                *to_vector(vectors.synthesis(wind)),
                scalars.synthesis(height, real=True),
            )

    time = np.datetime64("2026-01-01", "ns") + np.arange(frames) * np.timedelta64(FRAME_HOURS, "h")
    coords = {name: (name, getattr(grid, name), attrs) for name, attrs in COORDINATE_ATTRS.items()}
    variables = {
        name: (("time", *coords), part, attrs)
        for (name, attrs), part in zip(_VARIABLES.items(), values, strict=True)
    }
    title = f"Rotating shallow water at degree {lmax}, seed {seed}"
    return xr.Dataset(variables, {"time": time} | coords, {"title": title})


def unit_vectors(grid: Grid) -> np.ndarray:
    """The points of a grid, ``[latitude, longitude, xyz]``."""
    return _point(grid.latitude[:, None], grid.longitude)


def _point(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    north, east = np.broadcast_arrays(np.radians(latitude), np.radians(longitude))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _stormy_planet(lmax: int) -> ShallowWater:
    water = ShallowWater(lmax, depth=5500, dtype="float32")
    latitude = water.grid.latitude[:, None] + np.zeros(water.grid.shape)
    u = sum(speed * np.exp(-(((latitude - centre) / 9) ** 2)) for centre, speed in _JETS)
    wind = from_vector(u, 0)
    water.target = water.state(wind, water.balanced_height(wind))

    peaks = _point(*np.transpose(_MOUNTAINS))
    ground = 1500 * np.exp(25 * (unit_vectors(water.grid) @ peaks.T - 1)).sum(axis=-1)
    water.orography = water.scalars.synthesis(water.scalars.analysis(ground), real=True)

    # The zonal mean is held firmly and the eddies loosely; the finest scales are absorbed.
    l, m = np.ogrid[: lmax + 1, -lmax : lmax + 1]
    days = np.where(m == 0, 2, 20)
    water.damping[:] = (l > 0) * (1 / days + 2 * (l / lmax) ** 8) / DAY
    return water


def _exponential_weights(linear: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """The factors of a step of Cox and Matthews's scheme, for ``dx/dt = linear x + rate(x)``."""
    # The formulas cancel near zero, so each is taken as its mean over a circle about the point.
    z = step * linear[..., None] + np.exp(2j * np.pi * (np.arange(16) + 0.5) / 16)
    grown = np.exp(z)
    formulas = [
        (np.exp(z / 2) - 1) / z,
        (grown * (4 - 3 * z + z**2) - 4 - z) / z**3,
        2 * (grown * (z - 2) + 2 + z) / z**3,
        (grown * (4 - z) - 4 - 3 * z - z**2) / z**3,
    ]
    means = (step * formula.mean(axis=-1) for formula in formulas)
    return np.exp(step * linear), np.exp(step * linear / 2), *means
