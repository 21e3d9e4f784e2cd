"""One frame of a scalar or a vector, which can be sampled anywhere on the sphere."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import xarray as xr
from scipy.ndimage import map_coordinates

from so3gpu.data.axes import Plane
from so3gpu.data.times import calendar_of, format_time
from so3gpu.data.units import convert_units, units_of
from so3gpu.errors import InputError
from so3gpu.fields.labelled import plane_of
from so3gpu.grid import Grid

Field: TypeAlias = xr.DataArray | tuple[xr.DataArray, xr.DataArray]
"""A scalar, or the east and north components of a vector."""


def components_of(field: Field) -> tuple[xr.DataArray, ...]:
    """The one or two arrays of a field, which lie on the same global grid."""
    components = tuple(field) if isinstance(field, tuple | list) else (field,)
    if len(components) not in (1, 2):
        raise InputError("a field is one DataArray, or the pair (u, v) of a vector")
    for component in components:
        plane_of(component)
    try:
        return xr.align(*components, join="exact", copy=False)
    except ValueError as error:
        raise InputError(
            "u and v differ in their coordinates: so3gpu.open_fields brings them to one grid"
        ) from error


@dataclass(frozen=True)
class Surface:
    """``values[latitude, longitude]``: real, or ``u + i v`` for a vector, and NaN if missing."""

    values: np.ndarray
    grid: Grid
    name: str = ""
    units: str = ""
    time: str = ""

    @classmethod
    def of(cls, field: Field, like: Surface | None = None) -> Surface:
        """A labelled field's only frame, in the order and the units of ``like`` if it is given."""
        first, *rest = components = components_of(field)
        plane = plane_of(first)
        others = [dim for dim in first.dims if dim not in plane.dims]
        for dim in others:
            if first.sizes[dim] != 1:
                raise InputError(
                    f"a map shows one frame, and {first.name or 'the field'} has "
                    f"{first.sizes[dim]} along {dim}: choose one, as in .isel({dim}=0)"
                )
        name, units = str(first.name or "field"), like.units if like else units_of(first)
        parts = [
            convert_units(c.squeeze(others).transpose(*plane.dims).values, units_of(c), units, name)
            for c in components
        ]
        known = np.isfinite(parts).all(axis=0)
        u, *v = np.where(known, parts, np.nan).astype(float)
        values = u + 1j * v[0] if rest else u
        times = first["time"].values if "time" in first.coords else np.empty(0)
        time = format_time(times.flat[0]) if calendar_of(times) else ""
        if not known.any():
            raise InputError(
                f"{name} is wholly missing{time and f' at {time}'}: choose another frame"
            )
        if like is None:
            label = "speed" if rest else str(first.attrs.get("long_name") or name)
            return cls(values[:, plane.columns], plane.grid, label, units, time)
        order = plane.order_for(Plane(plane.dims, like.grid.latitude, like.grid.longitude))
        if order is None or bool(rest) != like.is_vector:
            raise InputError(
                "the fields to compare must both be scalars or both be vectors, on one grid: "
                "so3gpu.fields.regrid changes the grid"
            )
        return replace(like, values=values[np.ix_(*order)], time=time)

    @property
    def is_vector(self) -> bool:
        return np.iscomplexobj(self.values)

    @property
    def shade(self) -> np.ndarray:
        """What the colours show: a scalar itself, or a vector's length."""
        return abs(self.values) if self.is_vector else self.values

    @property
    def rms(self) -> float:
        """The root of the area mean of the square, where there are values."""
        weights = self.grid.area_weights[:, None] * ~np.isnan(self.values)
        return float(np.sqrt(np.nansum(weights * abs(self.values) ** 2) / weights.sum()))

    def at(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """Values between the grid's points, and NaN where the nearer ones are missing."""
        rings, filled, known = self._sorted
        row = np.interp(latitude, rings, np.arange(rings.size))
        place = np.broadcast_arrays(row, (longitude - self.grid.origin) * known.shape[1] / 360)
        total, weight = (
            map_coordinates(a, place, order=1, mode="grid-wrap") for a in (filled, known)
        )
        return total * np.where(weight >= 0.5, 1 / np.maximum(weight, 0.5), np.nan)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.argsort(self.grid.latitude)
        values = self.values[np.ix_(rows, np.argsort(self.grid.columns))]
        return self.grid.latitude[rows], np.nan_to_num(values), 1.0 - np.isnan(values)
