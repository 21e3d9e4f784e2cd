"""The same field turned, smoothed, or on other points."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import xarray as xr

from so3gpu import transforms
from so3gpu.data.axes import Plane, has_plane
from so3gpu.data.meanings import quantity
from so3gpu.data.names import list_fields
from so3gpu.data.writing import portable_attrs
from so3gpu.errors import InputError
from so3gpu.fields.labelled import Labelled, plane_of
from so3gpu.grid import Grid

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

Fields = TypeVar("Fields", xr.DataArray, tuple[xr.DataArray, xr.DataArray], xr.Dataset)


def rotate(field: Fields, rotation: Rotation, lmax: int | None = None) -> Fields:
    """Carry a field along with a rotation of the sphere. Vectors turn with it.

    Parameters
    ----------
    field
        A scalar, the pair ``(u, v)`` of a vector, or a dataset, whose vectors are found as in
        :func:`so3gpu.data.list_fields`. The result has the same form.
    rotation
        One SciPy ``Rotation``. The x axis points to 0 E on the equator, y to 90 E, z north.
    lmax
        The largest degree to keep, by default the largest that the grid resolves.
    """
    if not getattr(rotation, "single", False):
        raise InputError("give one scipy.spatial.transform.Rotation for the whole field")
    return _resample(field, lmax, None, lambda c: transforms.rotate(c, rotation))


def truncate(field: Fields, lmax: int) -> Fields:
    """Keep the degrees up to ``lmax``, on the same grid. ``field`` is as in :func:`rotate`."""
    return _resample(field, lmax, None)


def regrid(
    field: Fields, grid: Grid | xr.DataArray | xr.Dataset, lmax: int | None = None
) -> Fields:
    """The field on another grid, or on the grid of other data. ``field`` is as in :func:`rotate`.

    The degrees that both grids resolve carry over exactly and the rest are dropped, so nothing
    is aliased and the global mean is kept. Sharp edges, as in a land mask, ring.

    >>> latitude, longitude = np.linspace(90, -90, 7), np.arange(0, 360, 30)
    >>> ones = xr.DataArray(np.ones((7, 12)), {"lat": latitude, "lon": longitude})
    >>> dict(regrid(ones, Grid.gaussian(16)).sizes)
    {'lat': 16, 'lon': 32}
    """
    if isinstance(grid, Grid):
        target = Plane(("latitude", "longitude"), grid.latitude, grid.longitude)
    elif isinstance(grid, xr.Dataset):
        target = plane_of(grid[_gridded(grid)[0]])
    else:
        target = plane_of(grid)
    return _resample(field, lmax, target)


def parse_grid(text: str) -> Grid:
    """A spacing in degrees, or ``poles:N``, ``centred:N`` or ``gaussian:N`` with N latitudes.

    >>> parse_grid("1.5").shape, parse_grid("gaussian:32").shape, parse_grid("centred:4x9").shape
    ((121, 240), (32, 64), (4, 9))
    """
    if named := re.fullmatch(r"(poles|centred|gaussian):(\d{1,4})(?:x(\d{1,5}))?", text.lower()):
        kind, rows, columns = named[1], int(named[2]), int(named[3]) if named[3] else None
        if kind == "gaussian":
            return Grid.gaussian(rows, columns)
        return Grid.equiangular(rows, columns, poles=kind == "poles")
    spacing = float(text) if re.fullmatch(r"\d*\.?\d+", text) else 0
    if not 0.02 <= spacing <= 90 or abs(180 / spacing - round(180 / spacing)) > 0.01:
        raise InputError(
            f"{text!r} is not a grid: give a spacing in degrees that divides 180 (0.02 at the "
            "finest), poles:N, centred:N or gaussian:N with N latitudes, or a file"
        )
    return Grid.equiangular(round(180 / spacing) + 1)


def _resample(
    field: Fields,
    lmax: int | None,
    target: Plane | None,
    change: Callable[[np.ndarray], np.ndarray] = lambda c: c,
) -> Fields:
    def resample(*components: xr.DataArray) -> list[xr.DataArray]:
        degree = lmax
        if degree is None and target is not None:
            degree = min(plane_of(components[0]).grid.lmax, target.grid.lmax)
        source = Labelled(*components, lmax=degree)
        if source.spin:
            results = source.maps(lambda c: source.to_vectors(change(c), target), target)
        else:
            _refuse_lone_component(source.first)
            results = source.maps(lambda c: [source.to_scalars(change(c), target)], target)
        units = {"units": source.units} if source.units else {}
        return [
            result.rename(old.name).assign_attrs(portable_attrs(old.attrs) | units)
            for result, old in zip(results, components, strict=True)
        ]

    if isinstance(field, tuple | list):
        return tuple(resample(*field))  # type: ignore[return-value]
    if not isinstance(field, xr.Dataset):
        return resample(field)[0]
    groups = _groups(field)
    results = {new.name: new for group in groups for new in resample(*(field[n] for n in group))}
    old_axes = {dim for name in results for dim in plane_of(field[name]).dims}
    return (field if target is None else field.drop_dims(old_axes)).assign(results)


def _groups(dataset: xr.Dataset) -> list[tuple[str, ...]]:
    """The variables of each field."""
    groups = [field.variables for field in list_fields(dataset[_gridded(dataset)])]
    counts = Counter(name for group in groups for name in group)
    if shared := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{', '.join(shared)} can pair in several ways: pass each (u, v) apart")
    return groups


def _gridded(dataset: xr.Dataset) -> list[str]:
    names = [
        str(name) for name, array in dataset.data_vars.items() if has_plane(array.coords.variables)
    ]
    if not names:
        raise InputError("the dataset has no variable with a latitude and a longitude")
    return names


def _refuse_lone_component(array: xr.DataArray) -> None:
    kind = quantity(str(array.name), array.attrs, is_component=True)
    if kind in ("wind", "current") and "units" in array.attrs:
        raise InputError(
            f"{array.name} is one component of a {kind}, which would come out wrong as a scalar: "
            "give it together with the other component, or rename it if it is no component"
        )
