"""What a network's channels mean, and the way between them and values on a grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.backends import Backend
from so3gpu.data import Field, grid_of, match_field, missing_mask
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import Array, lmax_of
from so3gpu.training.climate import Climate, same_points
from so3gpu.transforms import SphereTransform

LATITUDE = "sin(latitude)"


@dataclass(frozen=True)
class Task:
    """The fields that a network reads and predicts.

    Its input channels are the ``inputs`` of each frame, the latest first, then the ``statics``.

    Attributes
    ----------
    climates
        Each field once. ``inputs`` and ``targets`` are places in this list.
    statics, static_names
        Spectra ``[channel, l, m + lmax]`` of the fixed inputs, and what they are.
    """

    grid: Grid
    climates: list[Climate]
    inputs: list[int]
    targets: list[int]
    statics: np.ndarray
    static_names: list[str]

    @property
    def lmax(self) -> int:
        """The network's degree."""
        return lmax_of(self.statics)

    def fitted_to(self, dataset: xr.Dataset, backend: Backend, with_targets: bool) -> Task:
        """The task on the grid of other data, in its names and units.

        Without ``with_targets``, a field that is only predicted need not be in the data.
        """
        grid = grid_of(dataset)
        if grid.lmax < self.lmax:
            raise InputError(
                f"the model works at degree {self.lmax}, and this {grid.shape[0]} x "
                f"{grid.shape[1]} grid resolves only {grid.lmax}: use finer data, or bring it to "
                "a finer grid with `so3gpu regrid`"
            )
        climates = []
        for place, trained in enumerate(self.climates):
            climate = trained.moved(self.grid, grid, backend)
            try:
                climate = climate.named_as(match_field(dataset, trained.field), dataset)
            except InputError:
                if with_targets or place in self.inputs:
                    raise
            else:
                if trained.mask.any() and not same_points(self.grid, grid):
                    coasts = missing_mask(dataset, climate.field)
                    climate = replace(climate, mask=climate.mask | coasts)
            climates.append(climate)
        return replace(self, grid=grid, climates=climates)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values and arrays, from which :meth:`from_stored` builds the task again."""
        fields = [
            {"field": c.field.to_json(), "attrs": c.attrs, "offset": c.offset, "scale": c.scale}
            for c in self.climates
        ]
        values = {"grid": asdict(self.grid), "fields": fields, "statics": self.static_names}
        arrays = {"statics": self.statics}
        for place, climate in enumerate(self.climates):
            arrays |= {f"mean_{place}": climate.mean, f"mask_{place}": climate.mask}
        return values | {"inputs": self.inputs, "targets": self.targets}, arrays

    @classmethod
    def from_stored(cls, values: dict[str, Any], arrays: dict[str, np.ndarray]) -> Task:
        """The inverse of :meth:`to_stored`."""
        axes = {key: tuple(values["grid"][key]) for key in ("rows", "columns")}
        climates = [
            Climate(
                **one | {"field": Field.from_json(one["field"])},
                mean=arrays[f"mean_{place}"],
                mask=arrays[f"mask_{place}"],
            )
            for place, one in enumerate(values["fields"])
        ]
        ends = values["inputs"], values["targets"]
        grid = Grid(**values["grid"] | axes)
        return cls(grid, climates, *ends, arrays["statics"], values["statics"])


class Channels:
    """Some of a task's fields as the channels of ``[sample, channel, ...]`` arrays on a device."""

    def __init__(
        self, task: Task, places: Sequence[int], backend: Backend, lmax: int | None = None
    ) -> None:
        self.backend, self.climates = backend, [task.climates[place] for place in places]
        self.spins = [climate.field.spin for climate in self.climates]
        self.valid = ~np.stack([climate.mask for climate in self.climates])
        where = backend.device, backend.dtype
        self._spheres = {
            spin: SphereTransform(task.grid, lmax or task.lmax, spin, *where)
            for spin in set(self.spins)
        }

    def read(self, dataset: xr.Dataset, frames: np.ndarray) -> Array:
        """Scaled values of these frames."""
        values = np.stack([climate.read(dataset, frames) for climate in self.climates], axis=1)
        return self.backend.asarray(values)

    def transform(self, operation: str, x: Array) -> Array:
        """Apply ``"analysis"``, ``"synthesis"`` or an adjoint, with each channel's own spin."""
        if len(self._spheres) == 1:
            return getattr(self._spheres[self.spins[0]], operation)(x)
        parts = [getattr(self._spheres[p], operation)(x[:, k]) for k, p in enumerate(self.spins)]
        return self.backend.xp.stack(parts, axis=1)


def pick(x: Array, places: Sequence[int], xp: Any) -> Array:
    """Some channels of ``x``, without sending their indices to the device."""
    if list(places) == list(range(x.shape[1])):
        return x
    return xp.stack([x[:, place] for place in places], axis=1)
