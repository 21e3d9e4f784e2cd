"""Join the pieces of any number of files into one lazy dataset."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from xarray.core import indexing

from so3gpu.data.axes import Plane
from so3gpu.data.lazy import Catalogue, Series, Stack
from so3gpu.data.meanings import vector_pairs
from so3gpu.data.pieces import Piece, cut
from so3gpu.data.reader import Reader, close_files
from so3gpu.data.selection import (
    Variables,
    distinct,
    is_chosen,
    require_single,
    select_level,
    select_member,
)
from so3gpu.data.sources import Sources, open_sources
from so3gpu.data.staggered import is_staggered
from so3gpu.data.times import calendar_of
from so3gpu.data.units import convert_units
from so3gpu.data.writing import COORDINATE_ATTRS, portable_attrs
from so3gpu.errors import InputError
from so3gpu.limits import memory_budget

Levels: TypeAlias = float | str | Sequence[float | str] | None

# Duplicate times are compared whenever they are read, and this many values already on opening.
_EARLY_CHECK_VALUES = 2**24


def open_fields(paths: Sources, level: Levels = None, member: Any = None) -> xr.Dataset:
    """Open global fields lazily, as ``(time, latitude, longitude)`` under their own names.

    Parameters
    ----------
    paths
        netCDF, GRIB or zip files, Zarr stores, URLs, folders, patterns or xarray datasets: one
        or several, split in any way and given in any order.
    level
        The level to take, in hPa if it is a pressure. With several, each becomes a variable of
        its own, such as ``u_500``. Variables without levels need none; beside them, those with
        levels keep a ``level`` axis until one is chosen.
    member
        The ensemble member to take.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> coords = {"lon": np.arange(-180, 181, 30), "lat": np.arange(-90, 91, 30)}
    >>> raw = xr.DataArray(np.zeros((13, 7)), coords, name="T")
    >>> dict(open_fields(raw)["T"].sizes)
    {'time': 1, 'latitude': 7, 'longitude': 12}
    """
    dataset = open_all(paths, level, member)
    # A static field such as the orography is not what the user came for.
    arrays = list(dataset.data_vars.values())
    varying = [array for array in arrays if not array.encoding["static"]] or arrays
    if all(array.ndim > 3 for array in varying):
        require_single(varying[0])
    return dataset


def open_all(paths: Sources, level: Levels = None, member: Any = None) -> xr.Dataset:
    """Like :func:`open_fields`, but levels and members that are not chosen always stay as axes.

    ``encoding["left_out"]`` of the result has the reason for each variable that it lacks.
    """
    left_out: dict[str, str] = {}
    variables = select_member(_gather(paths, left_out), member, left_out)
    variables = select_level(variables, level, left_out)
    plane = _common_plane(variables, left_out)
    times, time_attrs = _common_times(piece for pieces in variables.values() for piece in pieces)
    shown = times
    if (
        times.dtype.kind == "M"
        and (times.astype("datetime64[ns]").astype(times.dtype) == times).all()
    ):
        shown = times.astype("datetime64[ns]")
    coords = {
        "time": xr.Variable("time", shown, time_attrs),
        "latitude": xr.Variable("latitude", plane.latitude, COORDINATE_ATTRS["latitude"]),
        "longitude": xr.Variable("longitude", plane.longitude, COORDINATE_ATTRS["longitude"]),
    }
    catalogues: dict[tuple, Catalogue] = {}
    series_count = len({(p.name, p.level, p.member, p.step) for g in variables.values() for p in g})
    room = memory_budget() // (4 * series_count)
    arrays = {
        name: _join(pieces, times, plane, coords, catalogues, room)
        for name, pieces in variables.items()
    }
    dataset = xr.Dataset(arrays, coords)
    dataset.encoding["left_out"] = {k: why for k, why in left_out.items() if k not in variables}
    for name, pieces in variables.items():
        dataset.variables[name].encoding["chosen"] = is_chosen(pieces[0], level)
    opened = [piece.dataset for pieces in variables.values() for piece in pieces]
    dataset.set_close(partial(close_files, opened))
    return dataset


def at_times_of(dataset: xr.Dataset, names: Iterable[str]) -> xr.Dataset:
    """A newly opened dataset without the frames that only other variables brought."""
    held = np.any([dataset.variables[name].encoding["held"] for name in names], axis=0)
    return dataset if held.all() or not held.any() else dataset.isel(time=np.flatnonzero(held))


def _gather(paths: Sources, left_out: dict[str, str]) -> Variables:
    """All pieces by name. A file with nothing usable is an error, and never skipped."""
    variables: Variables = defaultdict(list)
    reasons: dict[str, dict[str, str]] = defaultdict(dict)
    size: dict[str, int] = {}
    for label, dataset in open_sources(paths):
        size |= {str(name): variable.size for name, variable in dataset.variables.items()}
        for piece in cut(label, dataset, reasons[label]):
            variables[piece.name].append(piece)
    if not reasons:
        raise InputError("no files were given")
    used = {piece.label for pieces in variables.values() for piece in pieces}
    for label, why in reasons.items():
        if label not in used:
            largest = max(why, key=size.__getitem__, default="")
            raise InputError(why.get(largest, f"{label} holds no fields"))
        for name in why.keys() & variables.keys():
            # Going on with the other files' frames would quietly shorten the series.
            if variables[name][0].timeline and all(p.label != label for p in variables[name]):
                raise InputError(why[name])
        left_out |= why
    return _split_kinds_of_level(variables)


def _split_kinds_of_level(variables: Variables) -> Variables:
    """GRIB uses one name on pressure levels, at the tropopause and so on: tell them apart."""
    result: Variables = {}
    for name, pieces in variables.items():
        kinds = defaultdict(list)
        for piece in pieces:
            attrs = piece.variable.attrs
            kinds[attrs.get("GRIB_typeOfLevel"), attrs.get("GRIB_stepType")].append(piece)
        labels = [label for group in kinds.values() for label in {p.label for p in group}]
        if len(labels) == len(set(labels)):  # No file has two kinds, so they are one series.
            result[name] = pieces
            continue
        for (level, step), group in kinds.items():
            suffix = [] if level == "isobaricInhPa" else [level]
            suffix += [step] * (step != "instant" and sum(kind[0] == level for kind in kinds) > 1)
            own = "_".join([name, *filter(None, suffix)])
            result.setdefault(own, []).extend(replace(piece, name=own) for piece in group)
    return result


def _common_plane(variables: Variables, left_out: dict[str, str]) -> Plane:
    """The grid of most variables. Those on another are dropped from ``variables``, or refused."""
    pairs = vector_pairs({name: pieces[0].variable.attrs for name, pieces in variables.items()})
    groups: dict[Plane, set[str]] = {}
    home: dict[Plane, Plane] = {}
    for name, pieces in variables.items():
        for plane in dict.fromkeys(piece.plane for piece in pieces):
            if plane not in home:
                home[plane] = next((other for other in groups if plane.order_for(other)), plane)
            groups.setdefault(home[plane], set()).add(name)
    staggered = {
        name
        for u, v in pairs
        for name in (u, v)
        if home[variables[u][0].plane] is not home[variables[v][0].plane]
    }

    def votes(plane: Plane) -> tuple[int, ...]:
        varying = {name for name in groups[plane] if variables[name][0].timeline}
        return len(varying - staggered), len(groups[plane] - staggered), *plane.grid.shape

    common = max(groups, key=votes)
    example = min(groups[common], key=lambda name: (variables[name][0].timeline is None, name))

    def fits(piece: Piece) -> bool:
        if home[piece.plane] is common:
            return True
        return piece.name in staggered and is_staggered(piece.plane.grid, common.grid)

    used = {piece.label for pieces in variables.values() for piece in pieces if fits(piece)}
    for name, pieces in list(variables.items()):
        variables[name] = [piece for piece in pieces if fits(piece)]
        for piece in (piece for piece in pieces if not fits(piece)):
            left_out[name] = (
                f"{name} in {piece.label} is on {_describe(piece.plane)}, but {example} is on "
                f"{_describe(common)}: open them apart, or bring them to one grid with "
                "`so3gpu regrid`"
            )
            loses_frames = variables[name] and piece.timeline
            if piece.label not in used or loses_frames or name in staggered:
                raise InputError(left_out[name])
        if not variables[name]:
            del variables[name]
    return common


def _describe(plane: Plane) -> str:
    rows, columns = plane.grid.shape
    corner = f"{plane.latitude.min():g}, {plane.longitude.min():g}"
    return f"a {rows} x {columns} grid from latitude, longitude {corner}"


def _common_times(pieces: Iterable[Piece]) -> tuple[np.ndarray, dict[str, str]]:
    """Every time that some piece has, sorted, and the attributes of that axis."""
    timelines = {piece.timeline: piece.label for piece in pieces if piece.timeline}
    kinds = {}
    for timeline, label in timelines.items():
        calendar = calendar_of(timeline.values)
        undated = f"times that are not dates ({timeline.units or 'no units'})"
        dated = f"the {calendar} calendar" + " with forecast steps" * (timeline.step is not None)
        kinds[dated if calendar else undated] = label
    if len(kinds) > 1:
        listing = " and ".join(f"{label} has {kind}" for kind, label in kinds.items())
        raise InputError(f"{listing}, which do not make one series: open them apart")
    if not timelines:
        return np.zeros(1, int), {}
    times = np.unique(np.concatenate([timeline.values for timeline in timelines]))
    first = next(iter(timelines))
    if not times.size:
        raise InputError("no frame lies between the store's valid_time_start and valid_time_stop")
    if first.step is not None:
        return times, {"standard_name": "forecast_reference_time"}
    # As `units`, text such as "months since 1990" would make other readers try to decode it.
    return times, {"long_name": first.units} if first.units and not calendar_of(times) else {}


def _join(
    pieces: list[Piece], times: np.ndarray, plane: Plane, coords: dict, catalogues: dict, room: int
) -> xr.Variable:
    """One lazy variable. Its axes of levels and members, if any, are added to ``coords``."""
    first = pieces[0]
    units = next((piece.units for piece in pieces if piece.units), "")
    for other, label in {piece.units: piece.label for piece in pieces}.items():
        convert_units(np.zeros(0), other, units, f"{first.name} in {label}")
    attrs = portable_attrs(first.variable.attrs) | ({"units": units} if units else {})
    choices = {key: distinct(pieces, key) for key in ("step", "member", "level")}
    axes = {key: values for key, values in choices.items() if len(values) > 1}
    level_units = next((piece.level_units for piece in pieces if piece.level_units), "")
    if len(choices["level"]) == 1:
        attrs |= {"level": choices["level"][0], "level_units": level_units}
    cells = defaultdict(list)
    for piece in pieces:
        cells[tuple(axes[key].index(getattr(piece, key)) for key in axes)].append(piece)
    series = np.full([len(values) for values in axes.values()], None)
    for place, group in cells.items():
        key = tuple(piece.timeline for piece in group)
        if key not in catalogues:
            catalogues[key] = Catalogue.of(group, times)
        series[place] = Series(group, catalogues[key], times, plane, units, Reader(room))
    _check_duplicates(next(one for one in series.flat if one is not None))
    dims = [_axis(key, values, level_units, coords) for key, values in axes.items()]
    data = indexing.LazilyIndexedArray(Stack(series))
    static, held = all(piece.timeline is None for piece in pieces), np.zeros(times.size, bool)
    for one in filter(None, series.flat):
        held[one.catalogue.frames] = not static
    encoding = {"static": static, "held": held}
    return xr.Variable(("time", *dims, "latitude", "longitude"), data, attrs, encoding)


def _check_duplicates(series: Series) -> None:
    frames = series.catalogue.frames
    limit = max(1, _EARLY_CHECK_VALUES // np.prod(series.plane.grid.shape))
    repeated = np.unique(frames[1:][frames[1:] == frames[:-1]])[:limit]
    for block in filter(len, np.array_split(repeated, 8)):
        series.read(block, np.dtype(float))


def _axis(key: str, values: list, units: str, coords: dict) -> str:
    """The name of the axis with these values. Variables with other levels get another axis."""
    attrs = {
        "step": {"standard_name": "forecast_period", "units": "hours"},
        "member": {"standard_name": "realization"},
        "level": {"axis": "Z"} | ({"units": units} if units else {}),
    }[key]
    axis, number = key, 1
    while axis in coords and (coords[axis].values.tolist(), coords[axis].attrs) != (values, attrs):
        number += 1
        axis = f"{key}_{number}"
    coords[axis] = xr.Variable(axis, values, attrs)
    return axis
