"""From labelled arrays to blocks of spectra, and from blocks of results back to labels."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import prod

import numpy as np
import xarray as xr

from so3gpu.data.axes import Plane, find_plane
from so3gpu.data.times import format_time
from so3gpu.data.units import convert_units, units_of
from so3gpu.data.values import block_size, refuse_missing
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import from_vector, to_vector
from so3gpu.transforms import SphereTransform

# Complex copies of a frame that are alive at once, from reading it to storing the results.
_COPIES = 8
_LEVEL = ("level", "level_units")
# Derivatives amplify rounding, so float32 data is analysed in float64 while the tables are small.
_LARGEST_PROMOTED = 383


def plane_of(array: xr.DataArray) -> Plane:
    """The horizontal axes of an array, whatever their names."""
    if not isinstance(array, xr.DataArray):
        raise InputError(
            f"a field is an xarray.DataArray, not a {type(array).__name__}: for plain arrays "
            "use so3gpu.SphereTransform"
        )
    try:
        return find_plane(array.variable, array.coords.variables)
    except InputError as error:
        raise InputError(f"cannot use {array.name or 'the field'}: {error}") from None


class Labelled:
    """A scalar, or the east and north components of a vector, to be analysed up to ``lmax``.

    The default degree is the largest that the grid resolves.
    """

    def __init__(self, *components: xr.DataArray, lmax: int | None = None) -> None:
        self.components, self.first, self.spin = components, components[0], len(components) - 1
        self.plane, *_ = map(plane_of, components)
        if len(components) > 2:
            raise InputError("a field is one DataArray, or the pair (u, v) of a vector")
        if any(component.dtype.kind not in "biuf" for component in components):
            raise InputError("a field has real values: give a vector as its two components")
        _check_aligned(self.first, components[-1])
        self.units = units_of(self.first) or units_of(components[-1])
        self.lmax = self.plane.grid.lmax if lmax is None else lmax
        self.batch = tuple(dim for dim in self.first.dims if dim not in self.plane.dims)
        self.dtype = np.result_type(np.float32, *(component.dtype for component in components))
        self._precision = np.dtype(float) if self.lmax <= _LARGEST_PROMOTED else self.dtype
        self._sphere = _transform(self.plane.grid, self.lmax, self.spin, self._precision.name)

    def named(self, result: xr.DataArray, name: str, units: str) -> xr.DataArray:
        """A new quantity at the input's level. ``units`` count only if the input states its own."""
        attrs = {key: self.first.attrs[key] for key in _LEVEL if key in self.first.attrs}
        attrs["long_name"] = name.replace("_", " ")
        return result.rename(name).assign_attrs(attrs | ({"units": units} if self.units else {}))

    def to_scalars(
        self, c: np.ndarray, plane: Plane | None = None, real: bool = True
    ) -> np.ndarray:
        """Values of spin-0 spectra, or their real part, by default at the input's own points."""
        return self._synthesis(c, 0, plane or self.plane, real)

    def to_vectors(self, c: np.ndarray, plane: Plane | None = None) -> tuple[np.ndarray, ...]:
        """East and north components of spin-1 spectra."""
        return to_vector(self._synthesis(c, 1, plane or self.plane, real=False))

    def maps(
        self, operation: Callable[[np.ndarray], Sequence[np.ndarray]], plane: Plane | None = None
    ) -> list[xr.DataArray]:
        """The maps that ``operation`` makes of the spectra, with the axes of the input."""
        if plane is None:
            axes = {dim: self.first[dim].variable for dim in self.plane.dims}
            results = self.apply(operation, axes, prod(self.plane.grid.shape))
            coords = self.first.coords
            return [
                xr.DataArray(result.variable.transpose(*self.first.dims), coords)
                for result in results
            ]
        points = {"degrees_north": plane.latitude, "degrees_east": plane.all_longitudes}
        axes = {
            dim: xr.Variable([dim], values, {"units": units})
            for dim, (units, values) in zip(self.plane.dims, points.items(), strict=True)
        }
        results = self.apply(operation, axes, prod(plane.grid.shape))
        return [result.transpose(*self.first.dims) for result in results]

    def apply(
        self,
        operation: Callable[[np.ndarray], Sequence[np.ndarray]],
        axes: Mapping[Hashable, xr.Variable],
        points: int = 0,
    ) -> list[xr.DataArray]:
        """Run ``operation`` on blocks of spectra. Its results end in ``axes``, of ``points``."""
        shape = tuple(self.first.sizes[dim] for dim in self.batch)
        frame_bytes = (
            2 * _COPIES * self._precision.itemsize * max(points, prod(self.plane.grid.shape))
        )
        results: list[np.ndarray] = []
        for key in _blocks(shape, block_size(frame_bytes)):
            parts = operation(self._sphere.analysis(self._read(key)))
            if not results:
                narrowest = np.complex64 if np.iscomplexobj(parts[0]) else np.float32
                dtype = np.result_type(self.dtype, narrowest)
                results = [np.empty(shape + part.shape[len(shape) :], dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[key] = part
        kept = {k: c for k, c in self.first.coords.items() if set(c.dims) <= set(self.batch)}
        dims = (*self.batch, *axes)
        return [xr.DataArray(result, {**kept, **axes}, dims) for result in results]

    def _read(self, key: tuple[slice, ...]) -> np.ndarray:
        components = []
        for component in self.components:
            block = component.isel(dict(zip(self.batch, key, strict=True))).compute()
            values = block.variable.transpose(*self.batch, *self.plane.dims).values
            if self.plane.columns.size < values.shape[-1]:
                values = values[..., self.plane.columns]
            name = str(component.name or "the field")
            if not (finite := np.isfinite(values).all(axis=(-2, -1))).all():
                place = np.unravel_index(finite.argmin(), finite.shape)
                refuse_missing(name, _describe(block, self.batch, place), values[place])
            values = values.astype(self._precision, copy=False)
            components.append(convert_units(values, units_of(component), self.units, name))
        return from_vector(*components) if self.spin else components[0]

    def _synthesis(self, c: np.ndarray, spin: int, plane: Plane, real: bool) -> np.ndarray:
        values = _transform(plane.grid, self.lmax, spin, self._precision.name).synthesis(c, real)
        return (
            values if plane.columns.size == plane.all_longitudes.size else values[..., plane.seam]
        )


@lru_cache(maxsize=4)
def _transform(grid: Grid, lmax: int, spin: int, dtype: str) -> SphereTransform:
    return SphereTransform(grid, lmax, spin, dtype=dtype)


def _blocks(shape: tuple[int, ...], frames: int) -> Iterator[tuple[slice, ...]]:
    """Slices that cover the batch axes, each with at most this many frames."""
    if prod(shape) <= frames:
        yield (slice(None),) * len(shape)
        return
    step = max(1, frames // prod(shape[1:]))
    for first in range(0, shape[0], step):
        for rest in _blocks(shape[1:], frames):
            yield slice(first, first + step), *rest


def _check_aligned(u: xr.DataArray, v: xr.DataArray) -> None:
    for dim in {*u.dims, *v.dims}:
        if u.sizes.get(dim) != v.sizes.get(dim) or not np.array_equal(u[dim], v[dim]):
            raise InputError(
                f"{u.name or 'u'} and {v.name or 'v'} differ along {dim}: so3gpu.open_fields "
                "brings the components of a vector to one grid, also where they are staggered"
            )


def _describe(block: xr.DataArray, dims: Sequence[Hashable], place: Sequence) -> str:
    labels = [
        format_time(block[dim].values[i]) if dim == "time" else f"{dim} {block[dim].values[i]}"
        for dim, i in zip(dims, place, strict=True)
    ]
    if "time" in block.coords and not block["time"].ndim:
        labels.insert(0, format_time(block["time"].values))
    return ", ".join(labels) or "its only frame"
