"""What the training period says about a field: its mean, its spread and where it exists."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from so3gpu.backends import Backend
from so3gpu.data import Field, convert_units, read_filled
from so3gpu.data.units import conversion
from so3gpu.grid import Grid
from so3gpu.losses import area_weights
from so3gpu.spectrum import resize
from so3gpu.transforms import SphereTransform

_DESCRIPTIVE = ("standard_name", "long_name", "level", "level_units")


@dataclass(frozen=True)
class Climate:
    """A field with its statistics. The network sees ``(values - centre) / scale``.

    Attributes
    ----------
    attrs
        What describes each of its variables in a forecast.
    mean, mask
        ``[latitude, longitude]``: the mean over time, and True where the field has no values.
    offset
        A constant to subtract instead of the mean, or None.
    """

    field: Field
    attrs: list[dict]
    mean: np.ndarray
    mask: np.ndarray
    offset: float | None
    scale: float

    @classmethod
    def from_moments(
        cls,
        field: Field,
        attrs: list[dict],
        grid: Grid,
        mask: np.ndarray,
        mean: np.ndarray,
        square: np.ndarray,
        anomalies: bool,
    ) -> Climate:
        """From the means over time of the values and of their squared lengths."""
        weights = area_weights(grid, ~mask)
        # No vector is the same everywhere, so only a scalar has a constant to remove.
        offset = 0.0 if field.spin else float((weights * mean).sum().real)
        total = float((weights * square).sum())
        variance = total - (float((weights * abs(mean) ** 2).sum()) if anomalies else offset**2)
        # The spread of a field that never changes is rounding, which must not be magnified.
        scale = (variance if variance > 1e-12 * total else total or 1.0) ** 0.5
        mean = mean if field.spin else mean.real
        return cls(field, attrs, mean, mask, None if anomalies else offset, scale)

    @property
    def centre(self) -> np.ndarray | float:
        """What is subtracted from the values."""
        return self.mean if self.offset is None else self.offset

    def read(self, dataset: xr.Dataset, frames: np.ndarray) -> np.ndarray:
        """Scaled values ``[frame, latitude, longitude]``, which are zero under the mask."""
        values = read_masked(dataset, self.field, frames, self.mask)
        return np.where(self.mask, 0, (values - self.centre) / self.scale)

    def named_as(self, field: Field, dataset: xr.Dataset) -> Climate:
        """In the names and the units of the same field in other data."""
        units = self.field.units, field.units
        mean, scale = convert_units(self.mean, *units, field.name), (conversion(*units) or (1,))[0]
        offset = self.offset
        if offset is not None:
            offset = float(convert_units(np.array(offset), *units))
        field = replace(field, units=field.units or self.field.units)
        return Climate(field, describe(dataset, field), mean, self.mask, offset, self.scale * scale)

    def moved(self, source: Grid, target: Grid, backend: Backend) -> Climate:
        """On another grid. The same points in another order keep their values exactly."""
        nearest = np.ix_(*_nearest(source, target))
        if same_points(source, target):
            return replace(self, mean=self.mean[nearest], mask=self.mask[nearest])
        lmax, where = min(source.lmax, target.lmax), (backend.device, backend.dtype)
        there, back = (SphereTransform(g, lmax, self.field.spin, *where) for g in (source, target))
        mean = backend.to_host(back.synthesis(there.analysis(_extended(self.mean, self.mask))))
        return replace(self, mean=mean if self.field.spin else mean.real, mask=self.mask[nearest])


def read_masked(
    dataset: xr.Dataset, field: Field, frames: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Values that are zero under the mask. Any other missing value is refused."""
    return read_filled(dataset, field, frames, mask if mask.any() else None)


def describe(dataset: xr.Dataset, field: Field) -> list[dict]:
    """The attributes of each of a field's variables that also hold for its forecast."""
    return [
        {key: np.asarray(attrs[key]).tolist() for key in _DESCRIPTIVE if key in attrs}
        for attrs in (dataset.variables[name].attrs for name in field.variables)
    ]


def static_spectrum(
    values: np.ndarray, mask: np.ndarray, spin: int, grid: Grid, lmax: int, backend: Backend
) -> np.ndarray:
    """The spectrum of a fixed field on any grid, centred and scaled to a mean square of 1."""
    field = Field("", (), spin)
    own = Climate.from_moments(field, [], grid, mask, values, abs(values) ** 2, anomalies=False)
    sphere = SphereTransform(grid, min(lmax, grid.lmax), spin, backend.device, backend.dtype)
    scaled = np.where(mask, 0, (values - own.centre) / own.scale)
    return resize(backend.to_host(sphere.analysis(scaled)), lmax)


def same_points(one: Grid, other: Grid) -> bool:
    """Whether two grids differ at most in the order of their rows and columns."""
    rings = [(grid.kind, grid.n_rings, sorted(grid.rows), grid.shape) for grid in (one, other)]
    steps = (one.origin - other.origin) * one.shape[1] / 360
    return rings[0] == rings[1] and abs(steps - round(steps)) < 1e-3


def _nearest(source: Grid, target: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The source's nearest row and column to each of the target's."""
    rows = abs(target.beta[:, None] - source.beta).argmin(axis=1)
    return rows, np.cos(target.alpha[:, None] - source.alpha).argmax(axis=1)


def _extended(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """With the nearest value under the mask, since a step at a coast would ring."""
    if not mask.any():
        return values
    from scipy.ndimage import distance_transform_edt

    return values[tuple(distance_transform_edt(mask, return_distances=False, return_indices=True))]
