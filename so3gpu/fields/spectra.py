"""Harmonic coefficients of labelled fields, and their power by degree."""

import numpy as np
import xarray as xr

from so3gpu.data.units import squared
from so3gpu.fields.labelled import Labelled
from so3gpu.spectrum import lmax_of, real_part


def coefficients(
    field: xr.DataArray | tuple[xr.DataArray, xr.DataArray], lmax: int | None = None
) -> xr.DataArray:
    """The complex spectrum of a scalar or of ``(u, v)``, along ``degree`` and ``order``.

    Its values are the ``c[..., l, m + lmax]`` that the layers and :mod:`so3gpu.interop` take.
    """
    source = Labelled(*(field if isinstance(field, tuple | list) else [field]), lmax=lmax)
    order = xr.Variable("order", np.arange(-source.lmax, source.lmax + 1))
    (result,) = source.apply(lambda c: [c], {"degree": _degrees(source), "order": order})
    return result.rename("coefficients").assign_attrs(spin=source.spin)


def power_spectrum(field: xr.DataArray, lmax: int | None = None) -> xr.DataArray:
    """A scalar's power at each ``degree``. The sum is the area mean of its square."""
    scalar = Labelled(field, lmax=lmax)
    (power,) = scalar.apply(lambda c: [_power(c)], {"degree": _degrees(scalar)})
    return scalar.named(power, "power", squared(scalar.units))


def power_spectra(u: xr.DataArray, v: xr.DataArray, lmax: int | None = None) -> xr.Dataset:
    """The ``rotational_power`` and ``divergent_power`` of a flow at each ``degree``.

    Together they sum to the area mean of ``u^2 + v^2``, which is twice the kinetic energy.
    """
    flow = Labelled(u, v, lmax=lmax)

    def split(c: np.ndarray) -> list[np.ndarray]:
        divergent = real_part(c)
        return [_power(c - divergent), _power(divergent)]

    parts = flow.apply(split, {"degree": _degrees(flow)})
    names, units = ("rotational_power", "divergent_power"), squared(flow.units)
    return xr.Dataset({n: flow.named(p, n, units) for n, p in zip(names, parts, strict=True)})


def _power(c: np.ndarray) -> np.ndarray:
    return (abs(c) ** 2).sum(axis=-1) / (2 * np.arange(lmax_of(c) + 1) + 1)


def _degrees(source: Labelled) -> xr.Variable:
    attrs = {"long_name": "spherical harmonic degree", "units": "1"}
    return xr.Variable("degree", np.arange(source.lmax + 1), attrs)
