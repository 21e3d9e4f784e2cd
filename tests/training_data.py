"""Tiny series that a tiny network can learn, for the tests of training."""

import os
import sys
from functools import cache

import numpy as np
import xarray as xr

import so3gpu
from so3gpu import Grid, SphereTransform
from so3gpu.spectrum import random_spectra, real_part, to_vector

TINY = {"lmax": 5, "channels": 4, "blocks": 2, "lead": "6h", "epochs": 2, "batch_size": 4}
COMMAND = [sys.executable, "-m", "so3gpu"]
ONE_THREAD = os.environ | {"SO3GPU_THREADS": "1", "PYTHONUNBUFFERED": "1"}


def series(frames=24, rows=9, degree=4, seed=0):
    """Band-limited wind and temperature that drift east, 6-hourly: the same on every grid."""
    return _series(frames, rows, degree, seed).copy(deep=True)


@cache
def _series(frames, rows, degree, seed):
    grid = Grid.equiangular(rows)
    mean, *shocks = random_spectra(degree, [1, 0], frames + 1, seed, "float64")
    drift, states = np.exp(0.3j * np.arange(-degree, degree + 1)), [shocks[0]]
    for shock in shocks[1:]:
        states.append(0.9 * drift * states[-1] + 0.3 * shock)
    c = np.array(states) + mean
    u, v = to_vector(SphereTransform(grid, degree, 1, dtype="float64").synthesis(c[:, 0]))
    t = SphereTransform(grid, degree, 0, dtype="float64").synthesis(real_part(c[:, 1])).real
    dims, speed = ("time", "latitude", "longitude"), {"units": "m s-1"}
    times = np.datetime64("2026-01-01", "ns") + np.arange(frames) * np.timedelta64(6, "h")
    return xr.Dataset(
        {"u10": (dims, u, speed), "v10": (dims, v, speed), "t2m": (dims, t + 280, {"units": "K"})},
        {"time": times, "latitude": grid.latitude, "longitude": grid.longitude},
    )


def with_land(data):
    """The same series with a continent where nothing is known."""
    return data.where((abs(data.latitude) > 30) | (abs(data.longitude - 90) > 50))


def fit(data, out=None, **settings):
    return so3gpu.train(data, out, **{"quiet": True} | TINY | settings)


def weights(forecaster):
    return forecaster.model.flat.value


def as_options(**settings):
    """The command line's words for the settings that `fit` would use."""
    words = []
    for name, value in (TINY | settings).items():
        flag = "--" + name.replace("_", "-")
        if name in ("channels", "blocks", "dropout"):
            words += ["--option", f"{name}={value}"]
        else:
            words += [flag] if value is True else [flag, str(value)]
    return words
