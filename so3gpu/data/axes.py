"""What each axis of a variable means. CF metadata decides first, and the usual names second."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from so3gpu.data.units import conversion
from so3gpu.errors import InputError
from so3gpu.grid import Grid

_STANDARD_NAMES = {
    "latitude": "latitude",
    "longitude": "longitude",
    "time": "time|forecast_reference_time",
    "step": "forecast_period",
    "member": "realization",
    "level": r"air_pressure|height|depth|altitude|model_level_number"
    r"|(atmosphere|ocean)_\w+_coordinate",
}
# Possessive, so that the s of a plain "degrees" is never read as south.
_DEGREES = "deg(?:ree)?+s?+[_ .]*"
_UNITS = {
    "latitude": f"{_DEGREES}(n(orth)?|s(outh)?)",
    "longitude": f"{_DEGREES}(e(ast)?|w(est)?)",
    "time": r"\w+ since .*|day as .*",
}
_NAMES = {
    "latitude": r"(\w*_|[a-z])?lat(itude)?s?(_\w*|\d*)",
    "longitude": r"(\w*_|[a-z])?lon(g|gitude)?s?(_\w*|\d*)",
    "time": r"(valid_?)?time(_counter|\d*)|date",
    "step": "step|lead(_?time)?|prediction_timedelta|forecast_(period|hour)",
    "member": r"number|members?(_id)?|ens(emble)?(_?member)?\d*|reali[sz]ation|sample_member",
    "expver": "expver",
    "level": r"(\w*_|[a-z])?lev(el)?s?(_\w*|\d*)|p|z|pres(sure)?|pfull|isobaric\w*|height\w*"
    r"|depth\w*|alt(itude)?|hybrid|sigma|theta|layer",
}
_REGRID = "regrid it to a global regular or Gaussian grid, for example with `cdo remapcon,n80`"


def role_of(name: Hashable, variable: xr.Variable | None) -> str | None:
    """One of latitude, longitude, time, step, level, member and expver, or None."""
    attrs = {} if variable is None else variable.attrs
    for key, patterns in (("standard_name", _STANDARD_NAMES), ("units", _UNITS)):
        if role := _first_match(patterns, attrs.get(key, "")):
            return role
    if variable is not None and variable.dtype.kind in "Mm":
        return "time" if variable.dtype.kind == "M" else "step"
    if attrs.get("axis") == "T" or (variable is not None and _holds_cftime(variable)):
        return "time"
    if attrs.get("axis") == "Z" or "positive" in attrs or pressure_scale(attrs):
        return "level"
    if role := _first_match(_NAMES, name):
        return role
    rotated = str(attrs.get("standard_name")).startswith("grid_")
    if rotated or not str(attrs.get("units", "deg")).lower().startswith("deg"):
        return None
    return {"Y": "latitude", "X": "longitude"}.get(str(attrs.get("axis", name)).upper())


def pressure_scale(attrs: Mapping) -> float | None:
    """The factor to hPa, if these are the attributes of a pressure."""
    rule = conversion(str(attrs.get("units") or "1"), "hPa")
    return rule[0] if rule else None


@dataclass(frozen=True, eq=False)
class Plane:
    """The horizontal axes of a variable: their names, and their coordinates in degrees."""

    dims: tuple[Hashable, Hashable]
    latitude: np.ndarray
    all_longitudes: np.ndarray

    @cached_property
    def columns(self) -> np.ndarray:
        """The columns that remain when a repeated meridian keeps its smallest longitude."""
        longitude = self.all_longitudes
        first = np.sort(np.unique(longitude, return_index=True)[1])
        return first[longitude[first] < longitude.min() + 360 - 90 / longitude.size]

    @property
    def seam(self) -> np.ndarray:
        """For each of all the longitudes, the remaining column that stands for it."""
        steps = (self.all_longitudes - self.grid.origin) * self.columns.size / 360
        return np.argsort(self.grid.columns)[np.rint(steps).astype(int) % self.columns.size]

    @property
    def longitude(self) -> np.ndarray:
        """Longitudes without a repeated seam."""
        return self.all_longitudes[self.columns]

    @cached_property
    def grid(self) -> Grid:
        """The global grid that these points form."""
        return Grid.from_coords(self.latitude, self.longitude)

    def order_for(self, other: "Plane") -> tuple[np.ndarray, np.ndarray] | None:
        """The rows and columns that give the points of ``other``, or None for another grid."""
        mine, theirs = self.grid, other.grid
        n = mine.shape[1]
        shift = (theirs.origin - mine.origin) * n / 360
        same_rings = (mine.kind, mine.n_rings) == (theirs.kind, theirs.n_rings)
        if not same_rings or n != theirs.shape[1] or abs(shift - round(shift)) > 0.02:
            return None
        if sorted(mine.rows) != sorted(theirs.rows):
            return None
        rows = np.argsort(mine.rows)[np.array(theirs.rows) - min(mine.rows)]
        columns = np.argsort(mine.columns)[(np.array(theirs.columns) + round(shift)) % n]
        return rows, self.columns[columns]


def has_plane(coords: Mapping[Hashable, xr.Variable]) -> bool:
    """Whether these coordinates span latitudes and longitudes, on a grid of any kind."""
    roles = {role_of(name, coord) for name, coord in coords.items() if coord.ndim}
    return roles >= {"latitude", "longitude"}


def find_plane(variable: xr.Variable, coords: Mapping[Hashable, xr.Variable]) -> Plane:
    """The plane of a variable among its candidate coordinates, or the reason why it has none."""
    if variable.attrs.get("GRIB_gridType") == "sh":
        raise InputError("it holds spherical harmonics: make a grid of them with `cdo sp2gp`")
    latitude, longitude = (_best(role, coords) for role in ("latitude", "longitude"))
    if latitude is None or longitude is None:
        raise InputError(
            f"its axes ({', '.join(map(str, variable.dims))}) have no latitude and longitude: give "
            f"them coordinates in degrees_north and degrees_east or, on another grid, {_REGRID}"
        )
    if latitude.ndim == 1 and latitude.dims == longitude.dims:
        rings = np.unique(latitude.values, return_counts=True)[1]
        if rings.size**2 < latitude.size and np.ptp(rings):
            raise InputError(
                "it is on a reduced Gaussian grid, whose rings differ in length: ask the archive "
                "for a regular grid, or convert it with `cdo setgridtype,regular`"
            )
        raise InputError(f"it is on an unstructured grid of {latitude.size} points: {_REGRID}")
    latitude, longitude = _along_one_axis(latitude), _along_one_axis(longitude)
    if latitude.ndim > 1 or longitude.ndim > 1 or latitude.dims == longitude.dims:
        raise InputError(f"it is on a curvilinear, rotated or projected grid: {_REGRID}")
    plane = Plane((latitude.dims[0], longitude.dims[0]), _degrees(latitude), _degrees(longitude))
    if not plane.grid.lmax:
        raise InputError(
            f"its {latitude.size} x {longitude.size} points are a section or a mean, and not a "
            "map: use global data"
        )
    return plane


def _best(role: str, coords: Mapping[Hashable, xr.Variable]) -> xr.Variable | None:
    """The coordinate with this role that says so most clearly."""
    found = {
        name: coord
        for name, coord in coords.items()
        if coord.size and coord.ndim and coord.dtype.kind in "iuf" and role_of(name, coord) == role
    }

    def clarity(name: Hashable) -> tuple[bool, ...]:
        attrs = found[name].attrs
        rotated = str(attrs.get("standard_name")).startswith("grid_") or name in ("rlat", "rlon")
        stated = attrs.get("standard_name") == role or _first_match(_UNITS, attrs.get("units"))
        return not rotated, bool(stated), _first_match(_NAMES, name) == role, found[name].ndim == 1

    if not found:
        return None
    best = max(found, key=clarity)
    if not clarity(best)[0]:
        raise InputError(f"it is on a curvilinear grid with a rotated pole: {_REGRID}")
    return found[best]


def _along_one_axis(coord: xr.Variable) -> xr.Variable:
    """Undo ``meshgrid``: drop the axes along which a coordinate is constant."""
    for dim in coord.dims:
        if coord.ndim > 1 and float(abs(coord - coord.isel({dim: 0})).max(skipna=False)) < 1e-4:
            coord = coord.isel({dim: 0})
    return coord


def _degrees(coord: xr.Variable) -> np.ndarray:
    """Degrees north or east."""
    values, units = coord.values.astype(float), str(coord.attrs.get("units")).strip().lower()
    if re.fullmatch(f"{_DEGREES}(w(est)?|s(outh)?)", units):
        return 0 - values
    return np.degrees(values) if units.startswith("rad") else values


def _holds_cftime(variable: xr.Variable) -> bool:
    is_object = variable.dtype == object and variable.size > 0
    return is_object and hasattr(variable.values.flat[0], "calendar")


def _first_match(patterns: Mapping[str, str], text: object) -> str | None:
    text = str(text).strip().lower()
    return next((role for role, pattern in patterns.items() if re.fullmatch(pattern, text)), None)
