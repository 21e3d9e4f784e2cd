"""Writing CF netCDF: unpacked, atomically, and piece by piece along time."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from so3gpu import __version__
from so3gpu.atomic import atomic_write
from so3gpu.data.times import calendar_of
from so3gpu.data.values import frame_blocks
from so3gpu.errors import InputError

COORDINATE_ATTRS = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
}
# These describe how the input was stored, or point to variables that the output lacks.
_STALE = (
    *("_", "GRIB_", "scale_factor", "add_offset", "missing_value", "valid_", "actual_range"),
    *("unpacked_valid_range", "precision", "least_significant_digit", "bounds", "coordinates"),
    *("grid_mapping", "cell_measures", "ancillary_variables", "formula_terms"),
)


def portable_attrs(attrs: Mapping) -> dict[Any, Any]:
    """The attributes that stay true, and can be stored, when the values are written anew."""
    return {
        key: int(value) if isinstance(value, bool) else value
        for key, value in attrs.items()
        if not str(key).startswith(_STALE)
        and np.asarray(value).dtype.kind in "biufSU"
        and not (key == "standard_name" and value == "unknown")
    }


def write_netcdf(dataset: xr.Dataset, path: str | os.PathLike, overwrite: bool = False) -> None:
    """Write a dataset as CF netCDF-4. A lazy one is copied in bounded memory.

    The input's packing is never inherited, since new values need not fit its range. The file
    appears only when it is complete, and replaces another only with ``overwrite``.
    """
    count = dataset.sizes.get("time", 0)
    blocks = frame_blocks(count, 4 * dataset.nbytes // max(count, 1))
    pieces = (dataset.isel(time=block) for block in blocks) if count else [dataset]
    write_pieces(pieces, path, overwrite)


def write_pieces(
    pieces: Iterable[xr.Dataset], path: str | os.PathLike, overwrite: bool = False
) -> list[str]:
    """Like :func:`write_netcdf`, for datasets that follow each other along ``time``.

    Only one piece is in memory at once, and none is asked for if ``path`` is refused. Returns
    the names of the variables.
    """
    with atomic_write(path, overwrite) as partial:
        length = 0
        for piece in map(_encoded, pieces):
            if partial.exists():
                _append(piece, partial, length)
            else:
                unlimited = ["time"] if "time" in piece.dims else []
                piece.to_netcdf(partial, engine="netcdf4", unlimited_dims=unlimited)
            length += piece.sizes.get("time", 0)
            names = [str(name) for name in piece.data_vars]
            del piece
        if not partial.exists():
            raise InputError(f"there is nothing to write to {path}")
    return names


def _append(piece: xr.Dataset, path: os.PathLike, start: int) -> None:
    import netCDF4

    with netCDF4.Dataset(path, "a") as file:
        for name, variable in piece.variables.items():
            if "time" in variable.dims:
                target = file[str(name)]
                along = slice(start, start + piece.sizes["time"])
                key = tuple(along if dim == "time" else slice(None) for dim in target.dimensions)
                target[key] = variable.transpose(*target.dimensions).values


def _encoded(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset as it is stored, with dates as numbers that every piece counts alike."""
    dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False, decode_coords=False)
    variables = {}
    for name, variable in dataset.variables.items():
        attrs = portable_attrs(variable.attrs) | COORDINATE_ATTRS.get(str(name), {})
        stored = xr.Variable(variable.dims, variable.values, attrs)
        if stored.dtype.kind in "MO" and (calendar := calendar_of(stored.values)):
            is_start = name == "time" and "step" in dataset.dims
            calendar = "proleptic_gregorian" if stored.dtype.kind == "M" else calendar
            stored.attrs = {"standard_name": "forecast_reference_time" if is_start else "time"} | {
                key: value for key, value in attrs.items() if key not in ("units", "calendar")
            }
            stored.encoding = {"units": "seconds since 1970-01-01", "calendar": calendar}
            stored.encoding["dtype"] = np.dtype(np.int64)
            stored = xr.coders.CFDatetimeCoder().encode(stored)
        elif stored.dtype.kind == "m" and "time" in stored.dims:
            stored.encoding = {"units": "seconds", "dtype": np.dtype(np.int64)}
            stored = xr.coders.CFTimedeltaCoder().encode(stored)
        stored.encoding = {"_FillValue": None} if name in dataset.coords else {}
        variables[name] = stored
    attrs = portable_attrs(dataset.attrs) | {"Conventions": "CF-1.11"}
    attrs.setdefault("source", f"so3gpu {__version__}")
    return xr.Dataset(variables, attrs=attrs).set_coords(list(dataset.coords))
