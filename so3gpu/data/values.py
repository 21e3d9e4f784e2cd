"""Reading the frames of a field as arrays, and keeping missing values out of the transforms."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from so3gpu.data.names import Field
from so3gpu.data.selection import require_single
from so3gpu.data.times import format_time
from so3gpu.data.units import convert_units, units_of
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.limits import memory_budget

_BLOCK_BYTES = 2**28  # Larger blocks are no faster.


def grid_of(dataset: xr.Dataset | xr.DataArray) -> Grid:
    """The grid of an opened dataset."""
    return Grid.from_coords(dataset["latitude"].values, dataset["longitude"].values)


def block_size(frame_bytes: int) -> int:
    """How many frames to work on at once, if each needs this much memory."""
    return max(1, min(memory_budget() // 4, _BLOCK_BYTES) // max(1, frame_bytes))


def frame_blocks(count: int, frame_bytes: int) -> Iterator[slice]:
    """Slices over ``count`` frames that fit the memory budget if each needs ``frame_bytes``."""
    step = block_size(frame_bytes)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def read_values(
    dataset: xr.Dataset, field: Field, frames: ArrayLike | slice, units: str | None = None
) -> np.ndarray:
    """Values ``[frame, latitude, longitude]``: real for a scalar, ``-v + i u`` for a vector.

    Only these frames are read, in any order. They are converted to ``units``, by default the
    field's own. Missing values are NaN: use :func:`read_filled` before a transform.
    """
    return _combine(_components(dataset, field, frames, units))


def missing_mask(dataset: xr.Dataset, field: Field) -> np.ndarray:
    """``[latitude, longitude]``, True where the field always lacks a value, as on land.

    It is taken from a few frames across the series; :func:`read_filled` holds the rest to it.
    """
    frames = np.unique(np.linspace(0, dataset.sizes["time"] - 1, 3).astype(int))
    mask = np.zeros(grid_of(dataset).shape, bool)
    for name, values in zip(
        field.variables, _components(dataset, field, frames, None), strict=True
    ):
        if np.isnan(values).all():
            refuse_missing(name, format_time(dataset["time"].values[0]), values[0])
        mask |= np.isnan(values).all(axis=0)
    return mask


def read_filled(
    dataset: xr.Dataset,
    field: Field,
    frames: ArrayLike | slice,
    mask: np.ndarray | None = None,
    units: str | None = None,
    fill: ArrayLike = 0.0,
) -> np.ndarray:
    """Like :func:`read_values`, with ``fill`` wherever ``mask`` is True, whatever stands there.

    A NaN or an infinity anywhere else is refused, with the variable and the time.
    """
    components = _components(dataset, field, frames, units)
    for name, values in zip(field.variables, components, strict=True):
        bad = ~np.isfinite(values) if mask is None else ~(np.isfinite(values) | mask)
        if bad.any():
            first = int(bad.any(axis=(1, 2)).argmax())
            time = format_time(dataset["time"].values[_indices(frames)][first])
            refuse_missing(name, time, values[first], mask)
    values = _combine(components)
    if mask is None or not mask.any():
        return values
    return np.where(mask, np.asarray(fill, values.dtype), values)


def refuse_missing(
    name: str, time: str, frame: np.ndarray, mask: np.ndarray | None = None
) -> NoReturn:
    """Say what is wrong with a frame that has values that are not finite, outside any mask."""
    if np.isnan(frame).all():
        raise InputError(
            f"{name} is wholly missing at {time}: add the file that holds it, "
            "or leave that time out"
        )
    masked = mask is not None and mask.any()
    bad = frame[~(np.isfinite(frame) | (mask if masked else False))]
    kind = "infinite" if np.isinf(bad).any() else "missing"
    rule = " outside its fixed mask, which may not move" if masked else ""
    raise InputError(
        f"{name} has {kind} values at {time} ({bad.size} of {frame.size} points{rule}): "
        "fill them, for example with `cdo setmisstonn`, or leave them out"
    )


def _indices(frames: ArrayLike | slice) -> np.ndarray | slice:
    return frames if isinstance(frames, slice) else np.atleast_1d(np.asarray(frames, int))


def _components(
    dataset: xr.Dataset, field: Field, frames: ArrayLike | slice, units: str | None
) -> list[np.ndarray]:
    components = []
    for name in field.variables:
        variable = dataset.variables[name]
        if variable.ndim > 3:
            require_single(dataset[name])
        part = variable.isel(time=_indices(frames)).compute()
        values = part.transpose("time", "latitude", "longitude").values
        values = values.astype(np.result_type(values, np.float32), copy=not values.flags.owndata)
        stated = units_of(variable) or field.units
        components.append(convert_units(values, stated, units or field.units, name))
    return components


def _combine(components: list[np.ndarray]) -> np.ndarray:
    if len(components) == 1:
        return components[0]
    # Assigned by parts, since 1j * inf would make a NaN, and in half the memory.
    values = np.empty(components[0].shape, np.result_type(*components, np.complex64))
    values.imag, values.real = components[0], -components[1]
    return values
