"""Small fields with known values, for the tests of files and of field operations."""

import numpy as np
import xarray as xr


def flow_over_the_pole(latitude, longitude):
    """Solid rotation about the x axis: it crosses the north pole from 90 E towards 90 W."""
    phi, lam = np.meshgrid(np.radians(latitude), np.radians(longitude), indexing="ij")
    return -np.sin(phi) * np.cos(lam), np.sin(lam)


def winds(frames=4, rows=7, columns=12, start="2026-01-01", seed=0):
    """A clean 6-hourly series of random u10, v10 and t2m."""
    values = np.random.default_rng(seed).uniform(-20, 20, (3, frames, rows, columns))
    dims = ("time", "latitude", "longitude")
    return xr.Dataset(
        {
            "u10": (dims, values[0], {"units": "m s-1"}),
            "v10": (dims, values[1], {"units": "m s-1"}),
            "t2m": (dims, values[2] + 280, {"units": "K"}),
        },
        {
            "time": np.datetime64(start, "ns") + np.arange(frames) * np.timedelta64(6, "h"),
            "latitude": np.linspace(90, -90, rows),
            "longitude": np.arange(columns) * 360 / columns,
        },
    )


def complex_wind(dataset):
    return (1j * dataset["u10"] - dataset["v10"]).values
