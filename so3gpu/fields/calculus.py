"""Derivatives of fields on a sphere, and the potentials of a flow.

With ``lam = sqrt(l (l + 1))`` on the unit sphere, the spin-1 spectrum ``c`` of a vector gives::

    divergence + i vorticity              = lam c
    velocity potential + i stream function = -c / lam
"""

import numpy as np
import xarray as xr

from so3gpu.data.meanings import quantity
from so3gpu.data.units import times_metres
from so3gpu.errors import InputError
from so3gpu.fields.labelled import Labelled
from so3gpu.spectrum import lmax_of, real_part

EARTH_RADIUS = 6371220.0
"""The default radius, in metres."""

_ROTATIONAL = ("vorticity", "stream_function")
_WIND_STANDARD_NAMES = {
    "vorticity": "atmosphere_relative_vorticity",
    "divergence": "divergence_of_wind",
    "stream_function": "atmosphere_horizontal_streamfunction",
    "velocity_potential": "atmosphere_horizontal_velocity_potential",
}


def vorticity(
    u: xr.DataArray, v: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> xr.DataArray:
    """Relative vorticity, positive where the flow turns anticlockwise as seen from above.

    Parameters
    ----------
    u, v
        East and north components. Speeds in other units are converted to metres a second.
    radius
        Of the sphere, in metres.
    lmax
        The largest degree to keep, by default the largest that the grid resolves.

    Examples
    --------
    >>> latitude, longitude = np.linspace(90, -90, 7), np.arange(0, 360, 30)
    >>> v = xr.DataArray(np.zeros((7, 12)), {"lat": latitude, "lon": longitude})
    >>> u = v + np.cos(np.radians(v.lat))
    >>> round(float(vorticity(u, v, radius=1).sel(lat=90, lon=0)), 12)
    2.0
    """
    return _scalars_of_flow(["vorticity"], u, v, radius, lmax, power=1)[0]


def divergence(
    u: xr.DataArray, v: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> xr.DataArray:
    """Horizontal divergence. The parameters are those of :func:`vorticity`."""
    return _scalars_of_flow(["divergence"], u, v, radius, lmax, power=1)[0]


def stream_function(
    u: xr.DataArray, v: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> xr.DataArray:
    """The field of zero mean whose Laplacian is the vorticity."""
    return _scalars_of_flow(["stream_function"], u, v, radius, lmax, power=-1)[0]


def velocity_potential(
    u: xr.DataArray, v: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> xr.DataArray:
    """The field of zero mean whose gradient is the divergent part of the flow."""
    return _scalars_of_flow(["velocity_potential"], u, v, radius, lmax, power=-1)[0]


def potentials(
    u: xr.DataArray, v: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> list[xr.DataArray]:
    """The stream function and the velocity potential, for the cost of one of them."""
    return _scalars_of_flow(["stream_function", "velocity_potential"], u, v, radius, lmax, power=-1)


def gradient(
    field: xr.DataArray, radius: float = EARTH_RADIUS, lmax: int | None = None
) -> tuple[xr.DataArray, xr.DataArray]:
    """East and north components of a scalar's gradient, per metre."""
    _check_radius(radius)
    scalar, name = Labelled(field, lmax=lmax), field.name or "field"
    size, units = times_metres(scalar.units, -1)
    east, north = scalar.maps(lambda c: scalar.to_vectors(_scaled(c, -size / radius, 1)))
    return (
        scalar.named(east, f"eastward_gradient_of_{name}", units),
        scalar.named(north, f"northward_gradient_of_{name}", units),
    )


def helmholtz(u: xr.DataArray, v: xr.DataArray, lmax: int | None = None) -> xr.Dataset:
    """Split a flow into a part without divergence and a part without vorticity.

    The result has ``u_rotational``, ``v_rotational``, ``u_divergent`` and ``v_divergent``.
    """
    flow = Labelled(u, v, lmax=lmax)

    def split(c: np.ndarray) -> tuple[np.ndarray, ...]:
        divergent = real_part(c)
        return *flow.to_vectors(c - divergent), *flow.to_vectors(divergent)

    names = ("u_rotational", "v_rotational", "u_divergent", "v_divergent")
    parts = zip(names, flow.maps(split), strict=True)
    return xr.Dataset({name: flow.named(part, name, flow.units) for name, part in parts})


def _scalars_of_flow(
    names: list[str], u: xr.DataArray, v: xr.DataArray, radius: float, lmax: int | None, power: int
) -> list[xr.DataArray]:
    """Parts of ``power (lam / radius)^power c``, which covers both lines of the formula."""
    _check_radius(radius)
    flow = Labelled(u, v, lmax=lmax)
    size, units = times_metres(flow.units, -power)

    def parts(c: np.ndarray) -> list[np.ndarray]:
        c = _scaled(c, size * power / radius**power, power)
        if names[1:]:
            both = flow.to_scalars(c, real=False)
            return [both.imag if name in _ROTATIONAL else both.real for name in names]
        return [flow.to_scalars(-1j * c if names[0] in _ROTATIONAL else c)]

    results = [flow.named(*pair, units) for pair in zip(flow.maps(parts), names, strict=True)]
    if flow.units and quantity(str(u.name), u.attrs, is_component=True) == "wind":
        for name, result in zip(names, results, strict=True):
            result.attrs["standard_name"] = _WIND_STANDARD_NAMES[name]
    return results


def _scaled(c: np.ndarray, factor: float, power: int) -> np.ndarray:
    """``factor lam^power c``, with nothing at degree 0."""
    l = np.arange(1, lmax_of(c) + 1)
    scale = np.append(0, factor * np.sqrt(l * (l + 1)) ** power)
    return c * scale[:, None].astype(c.real.dtype)


def _check_radius(radius: float) -> None:
    if not 0 < radius < np.inf:
        raise InputError(f"the radius must be a positive number of metres, not {radius}")
