"""Exact operations on labelled fields: xarray in and out, batched over all other axes.

Each goes through the spherical harmonics of the field's own grid, with vectors as spin-1 fields,
so that the poles are points like any other. The results are exact for a field that the grid
resolves. Axes may have any names and order, and lazy inputs are read block by block.
"""

from so3gpu.fields.calculus import (
    EARTH_RADIUS,
    divergence,
    gradient,
    helmholtz,
    stream_function,
    velocity_potential,
    vorticity,
)
from so3gpu.fields.resampling import regrid, rotate, truncate
from so3gpu.fields.spectra import coefficients, power_spectra, power_spectrum

__all__ = [
    "EARTH_RADIUS",
    "coefficients",
    "divergence",
    "gradient",
    "helmholtz",
    "power_spectra",
    "power_spectrum",
    "regrid",
    "rotate",
    "stream_function",
    "truncate",
    "velocity_potential",
    "vorticity",
]
