"""Cut a raw dataset into pieces: one variable at one level, for one member, along time."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.data.axes import Plane, find_plane, has_plane, pressure_scale, role_of
from so3gpu.data.times import calendar_of, decode_times
from so3gpu.data.units import conversion, units_of
from so3gpu.errors import InputError


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a piece, and their places along its axis ``dim`` if it has one.

    They are the times at which the values are valid, unless a forecast ``step`` is given, in hours.
    """

    values: np.ndarray
    dim: Hashable | None
    places: np.ndarray
    units: str = ""
    step: float | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """The frames ``variable[where]``, still on disk. A static field has no timeline."""

    name: str
    label: str
    dataset: xr.Dataset
    variable: xr.Variable
    where: dict[Hashable, int]
    plane: Plane
    timeline: Timeline | None
    level: Any
    level_units: str
    member: Any
    preliminary: np.ndarray
    """Whether ERA5 marks the piece, or each of its frames, as not yet final."""

    @property
    def step(self) -> float | None:
        """The forecast step, where several forecasts cover the same period."""
        return self.timeline.step if self.timeline else None

    @property
    def units(self) -> str:
        """The units that the file states, or an empty text."""
        return units_of(self.variable)


@dataclass(frozen=True)
class _Choice:
    """One place on an axis that is not time, and what it means."""

    where: dict[Hashable, int]
    value: Any = None


def cut(label: str, dataset: xr.Dataset, left_out: dict[str, str]) -> Iterator[Piece]:
    """The pieces of every variable on a global grid. ``left_out`` gets the reasons for the rest."""
    bounds = {v.attrs.get(key) for v in dataset.variables.values() for key in ("bounds", "edges")}
    # Some files do not mark their coordinates as such. Beside marked ones, sin_lat is a field.
    unmarked = not has_plane(dataset.coords.variables)
    coords = {
        name: variable
        for name, variable in dataset.variables.items()
        if name not in bounds
        and (name in dataset.coords or _is_stray_coordinate(name, variable, unmarked))
    }
    # Variables with the same axes share one layout, which keeps a store of hundreds quick.
    layouts: dict[tuple, _Layout] = {}
    for name, variable in dataset.variables.items():
        if name in coords or name in bounds or str(name).endswith(("_bnds", "_bounds")):
            continue
        if not variable.ndim or variable.dtype.kind not in "biuf":
            continue
        own = _coordinates_of(variable, coords)
        if variable.ndim == 1 and variable.dims[0] in own and not has_plane(own):
            continue  # Weights, or the coefficients of levels.
        key = (variable.dims, tuple(own))
        try:
            if "refusal" in variable.encoding:
                raise InputError(variable.encoding["refusal"])
            if key not in layouts:
                layouts[key] = _Layout(dataset, variable, own)
            yield from layouts[key].pieces(str(name), label, variable)
        except InputError as error:
            reason = f"cannot use {name} in {label}: {error}"
            left_out.setdefault(str(name), reason)


def _is_stray_coordinate(name: Hashable, variable: xr.Variable, horizontal: bool) -> bool:
    role = role_of(name, variable)
    if role in ("latitude", "longitude"):
        return horizontal or variable.ndim == 1
    return role in ("time", "expver") and variable.ndim <= 1


def _coordinates_of(variable: xr.Variable, coords: dict) -> dict[Hashable, xr.Variable]:
    """xarray hands a scalar level to all variables, but the file says whose it is."""
    stated = variable.encoding.get("coordinates")
    return {
        name: coord
        for name, coord in coords.items()
        if set(coord.dims) <= set(variable.dims)
        and (coord.ndim or not stated or name in stated.split() or role_of(name, coord) != "level")
    }


class _Layout:
    """The meaning of every axis of a variable."""

    def __init__(self, dataset: xr.Dataset, variable: xr.Variable, coords: dict) -> None:
        self.dataset, self.coords, self.sizes = dataset, coords, variable.sizes
        self.plane = find_plane(variable, coords)
        if not variable.size:
            raise InputError("it has no frames: the file may be incomplete")
        self.roles = {name: role_of(name, coord) for name, coord in coords.items()}
        self.free = [dim for dim in variable.dims if dim not in self.plane.dims]
        self.timelines = self._dated_timelines()
        self.levels, level = self._choices("level")
        self.members, _ = self._choices("member")
        self.versions, version = self._choices("expver")
        self.level_units = "" if level is None else units_of(level)
        if level is not None and (scale := pressure_scale(level.attrs)):
            self.level_units = "hPa"
            self.levels = [_Choice(c.where, _plain(c.value * scale)) for c in self.levels]
        self.version_by_frame = next(
            (c for name, c in coords.items() if self.roles[name] == "expver" and c is not version),
            None,
        )
        self._use_leftover_axes()

    def pieces(self, name: str, label: str, variable: xr.Variable) -> Iterator[Piece]:
        attrs = variable.attrs
        for time, level, member, version in product(
            self.timelines, self.levels, self.members, self.versions
        ):
            expver = version.value or attrs.get("GRIB_experimentVersionNumber", 1)
            by_frame = self.version_by_frame
            if by_frame is not None and time.value and by_frame.dims == (time.value.dim,):
                expver = by_frame.values[time.value.places]
            # What we write or return keeps its one level in attributes.
            noted = level.value is None and "level_units" in attrs
            yield Piece(
                name,
                label,
                self.dataset,
                variable,
                dict.fromkeys(self.free, 0)
                | time.where
                | level.where
                | member.where
                | version.where,
                self.plane,
                time.value,
                _plain(attrs.get("level")) if noted else level.value,
                attrs["level_units"] if noted else self.level_units,
                member.value,
                np.isin(np.asarray(expver).astype(str), ("5", "5.0", "0005")),
            )

    def _named(self, role: str) -> list[Hashable]:
        return [name for name in self.coords if self.roles[name] == role]

    def _choices(self, role: str) -> tuple[list[_Choice], xr.Variable | None]:
        """The places along the axis with this role, or the one value of a scalar coordinate."""
        for dim in self.free:
            along = [name for name in self._named(role) if self.coords[name].dims == (dim,)]
            if along or (dim not in self.coords and role_of(dim, None) == role):
                self.free.remove(dim)
                coord = self.coords[dim if dim in along else along[0]] if along else None
                values = np.arange(self.sizes[dim]) if coord is None else coord.values
                return [_Choice({dim: i}, _plain(value)) for i, value in enumerate(values)], coord
        for name in self._named(role):
            if not (coord := self.coords[name]).ndim:
                return [_Choice({}, _plain(coord.values))], coord
        return [_Choice({})], None

    def _dated_timelines(self) -> list[_Choice]:
        """The times at which the values are valid: one timeline for each forecast step."""
        names = [n for n in self._named("time") if set(self.coords[n].dims) <= set(self.free)]
        if not names:
            return [_Choice({})]

        def preference(name: Hashable) -> tuple[bool, ...]:
            coord = self.coords[name]
            is_start = coord.attrs.get("standard_name") == "forecast_reference_time"
            return name == "valid_time", coord.size > 1, not is_start, name in self.free

        name = max(names, key=preference)
        coord = self.coords[name]
        dims, values = coord.dims, decode_times(coord)
        steps = [self.coords[n] for n in self._named("step")]
        is_start = name != "valid_time" and not preference(name)[2]
        if calendar_of(values) and steps and (is_start or set(steps[0].dims) - set(dims)):
            dims, values = _add_step(dims, values, steps[0])
        self.free = [dim for dim in self.free if dim not in dims]
        units = "" if calendar_of(values) else units_of(coord)
        if sum(size > 1 for size in values.shape) > 1 and _interleaved(values, dims, steps):
            return self._forecasts(dims, names, steps)
        if not dims:
            return [_Choice({}, self._timeline(values.reshape(1), None, units))]
        longest = int(np.argmax(values.shape))
        others, values = dims[:longest] + dims[longest + 1 :], np.moveaxis(values, longest, -1)
        return [
            _Choice(
                dict(zip(others, index, strict=True)),
                self._timeline(values[index], dims[longest], units),
            )
            for index in np.ndindex(values.shape[:-1])
        ]

    def _forecasts(self, dims: tuple, times: list, steps: list[xr.Variable]) -> list[_Choice]:
        """Forecasts that overlap make no single series, so each step keeps the times of starts."""
        starts = [self.coords[name] for name in times if self.coords[name].ndim == 1]
        if not starts or not steps or {*starts[0].dims, *steps[0].dims} != set(dims):
            raise InputError(f"its times repeat along {dims}: select one value of either axis")
        values, (dim,) = decode_times(starts[0]), starts[0].dims
        return [
            _Choice(
                {steps[0].dims[0]: i},
                Timeline(values, dim, np.arange(values.size), step=_plain(hours)),
            )
            for i, hours in enumerate(_spans(steps[0]) / np.timedelta64(1, "h"))
        ]

    def _timeline(self, values: np.ndarray, dim: Hashable | None, units: str) -> Timeline:
        """ARCO stores lay out their time axis decades ahead, and state which part is filled."""
        attrs, places = self.dataset.attrs, np.arange(values.size)
        if values.dtype.kind == "M" and {"valid_time_start", "valid_time_stop"} <= attrs.keys():
            first = np.datetime64(attrs["valid_time_start"])
            last = np.datetime64(attrs.get("valid_time_stop_era5t", attrs["valid_time_stop"]))
            places = np.flatnonzero((values >= first) & (values < last + 1))
        return Timeline(values[places], dim, places, units)

    def _use_leftover_axes(self) -> None:
        """One axis that is neither a level nor a member is time, if nothing else is."""
        long = [dim for dim in self.free if self.sizes[dim] > 1]
        timeline = self.timelines[0].value
        if len(long) + bool(timeline and timeline.dim is not None) > 1:
            raise InputError(
                f"it is not clear what its axes {', '.join(map(str, long))} mean: select one value "
                "of each, or name them time, level or member"
            )
        if long or (self.free and not timeline and self.free[0] in self.coords):
            dim = (long or self.free)[0]
            self.free.remove(dim)
            coord = self.coords.get(dim, xr.Variable([dim], np.arange(self.sizes[dim])))
            is_span = self.roles.get(dim) == "step" and (units_of(coord) or coord.dtype.kind == "m")
            values = _spans(coord) if is_span else decode_times(coord)
            if values.dtype.kind not in "iufmM":  # Names such as those of seasons have no order.
                values = np.arange(values.size)
            units = "forecast step" if is_span else units_of(coord)
            self.timelines = [_Choice({}, Timeline(values, dim, np.arange(values.size), units))]


def _interleaved(times: np.ndarray, dims: tuple, steps: list[xr.Variable]) -> bool:
    """Whether a forecast reaches into the period of the next one."""
    if not steps or steps[0].ndim != 1 or steps[0].dims[0] not in dims:
        return np.unique(times).size < times.size
    by_start = np.moveaxis(times, dims.index(steps[0].dims[0]), -1)
    order = np.sort(np.sort(by_start, axis=0)).ravel()
    return not (order[1:] > order[:-1]).all()


def _spans(step: xr.Variable) -> np.ndarray:
    spans = step.values
    if spans.dtype.kind != "m":
        rule = conversion(units_of(step) or "1", "s")
        if rule is None:
            raise InputError("its forecast steps have no unit of time: set their units attribute")
        spans = np.rint(spans * rule[0])
    return np.asarray(spans).astype("timedelta64[s]")


def _add_step(dims: tuple, starts: np.ndarray, step: xr.Variable) -> tuple[tuple, np.ndarray]:
    spans = _spans(step)
    # Variables would turn these objects into other types, so they only broadcast the indices.
    i, j = xr.broadcast(
        xr.DataArray(np.arange(starts.size).reshape(starts.shape), dims=dims),
        xr.DataArray(np.arange(spans.size).reshape(spans.shape), dims=step.dims),
    )
    spans = spans if starts.dtype.kind == "M" else spans.astype(object)
    return i.dims, np.asarray(starts.ravel()[i.values] + spans.ravel()[j.values])


def _plain(value: Any) -> Any:
    """A level or member as a Python value, without the noise of float32."""
    value = np.asarray(value).item()
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.7g}")
    return value.decode() if isinstance(value, bytes) else value
