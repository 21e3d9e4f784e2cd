"""Exact interpolation of one component of a vector from a staggered grid."""

from functools import lru_cache

import numpy as np

from so3gpu.errors import InputError
from so3gpu.grid import Grid


def is_staggered(grid: Grid, other: Grid) -> bool:
    """Whether two grids have the same spacing, and so differ only by a shift."""
    steps = {(g.n_rings - (g.kind == "poles"), g.shape[1]) for g in (grid, other)}
    return len(steps) == 1


def unstagger(values: np.ndarray, source: Grid, target: Grid, name: str) -> np.ndarray:
    """An east or north component ``[frame, latitude, longitude]``, on the target grid.

    A component changes sign across a pole. So its even waves in longitude are sine series in
    colatitude and its odd waves are cosine series, and each is interpolated as such.
    """
    finite = np.isfinite(values)
    if (finite.any(axis=(1, 2)) & ~finite.all(axis=(1, 2))).any():
        raise InputError(
            f"{name} is on a staggered grid and has missing values, so it cannot be interpolated "
            "exactly: bring both components to one grid, for example with `cdo remapbil`"
        )
    waves = np.fft.rfft(values[..., np.argsort(source.columns)].astype(float))
    waves *= np.exp(1j * np.radians(target.origin - source.origin) * np.arange(waves.shape[-1]))
    moved = np.empty((len(values), target.shape[0], waves.shape[-1]), complex)
    for odd in (0, 1):
        moved[..., odd::2] = _interpolation(source, target, odd) @ waves[..., odd::2]
    return np.fft.irfft(moved, source.shape[1])[..., list(target.columns)]


@lru_cache(8)
def _interpolation(source: Grid, target: Grid, odd: int) -> np.ndarray:
    # A sine series is zero at the poles, so those rows say nothing about it.
    used = np.flatnonzero((np.sin(source.beta) > 1e-9) | bool(odd))
    wave, orders = (np.cos if odd else np.sin), np.arange(used.size) + 1 - odd
    matrix = np.zeros((target.shape[0], source.shape[0]))
    matrix[:, used] = np.linalg.solve(
        wave(np.outer(orders, source.beta[used])), wave(np.outer(orders, target.beta))
    ).T
    return matrix
