"""What a dataset holds, as plain values and as text for a person."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.data.names import Field, list_fields
from so3gpu.data.selection import listing
from so3gpu.data.times import calendar_of, format_duration, format_time, seconds_since_first
from so3gpu.data.units import units_of
from so3gpu.data.values import frame_blocks, grid_of

_SCAN_VALUES = 2**27  # A few seconds of reading.
_DAY = 86400
_KINDS = {"gaussian": "Gaussian", "poles": "equiangular", "centred": "equiangular, cell-centred"}


def summarise(
    dataset: xr.Dataset, fields: Sequence[Field] | None = None, scan: bool = False
) -> dict[str, Any]:
    """The grid, times, axes and fields of an opened dataset, as values that JSON can hold.

    Missing values are counted in every frame if the data is small or ``scan`` is set, and
    otherwise in as many frames as a few seconds allow.
    """
    fields = list_fields(dataset) if fields is None else fields
    grid, count = grid_of(dataset), dataset.sizes["time"]
    size = sum(dataset[name].size for field in fields for name in field.variables)
    checked = count if scan else min(count, _SCAN_VALUES * count // size)
    frames = np.linspace(0, count - 1, checked).round().astype(int)
    others = [dim for dim in dataset.dims if dim not in ("time", "latitude", "longitude")]
    return {
        "grid": {
            "kind": _KINDS[grid.kind],
            "shape": list(grid.shape),
            "latitude": dataset["latitude"].values[[0, -1]].tolist(),
            "longitude": dataset["longitude"].values[[0, -1]].tolist(),
            "lmax": grid.lmax,
        },
        "time": _times(dataset["time"].values),
        "axes": {
            dim: {"values": dataset[dim].values.tolist(), "units": units_of(dataset[dim])}
            for dim in others
        },
        "fields": [
            field.to_json()
            | {"axes": [dim for dim in dataset[field.variables[0]].dims if dim in others]}
            | {"missing": _missing(dataset, field, frames) if checked else None}
            for field in fields
        ],
        "frames_checked": checked,
        "left_out": dataset.encoding.get("left_out", {}),
    }


def describe(summary: dict[str, Any]) -> Iterator[str]:
    """The lines that ``so3gpu inspect`` prints for a summary."""
    grid, time = summary["grid"], summary["time"]
    yield (
        "grid    {kind}, {shape[0]} x {shape[1]}, latitude {latitude[0]:g} to {latitude[1]:g}, "
        "longitude {longitude[0]:g} to {longitude[1]:g}"
    ).format(**grid)
    yield f"degree  exact up to lmax {grid['lmax']}"
    yield f"times   {_describe_times(time)}"
    if time["step"] and time["step"] != "irregular":
        gaps = [f"{gap['frames']} after {gap['after']}" for gap in time["gaps"]]
        absent = sum(gap["frames"] for gap in time["gaps"])
        yield "gaps    " + (f"{_frames(absent)} absent: {listing(gaps, 6)}" if gaps else "none")
    for dim, axis in summary["axes"].items():
        yield f"{dim:7} {listing(axis['values'])} {axis['units']}".rstrip()
    rows = [("field", "is", "spin", "units", "level", "missing values")]
    rows += [
        (
            ",".join(field["variables"]),
            field["quantity"] if field["quantity"] in ("wind", "temperature", "current") else "-",
            str(field["spin"]),
            field["units"] or "-",
            ", ".join(f"each {dim}" for dim in field["axes"]) or field["level"] or "-",
            _describe_missing(field["missing"]),
        )
        for field in summary["fields"]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if summary["frames_checked"] < time["frames"]:
        yield (
            f"\nMissing values were sought in {summary['frames_checked']} of {time['frames']} "
            "frames. Name fewer fields with --field, or read everything with --scan."
        )
    for reason in summary["left_out"].values():
        yield f"left out: {reason}"


def _times(times: np.ndarray) -> dict[str, Any]:
    calendar = calendar_of(times)
    step, gaps = _cadence(times) if calendar and times.size > 1 else (None, [])
    first, last = map(format_time, times[[0, -1]])
    labels = {"frames": times.size, "first": first, "last": last}
    return labels | {"calendar": calendar, "step": step, "gaps": gaps}


def _cadence(times: np.ndarray) -> tuple[str, list[dict[str, Any]]]:
    """The commonest step, and the places where several of it pass between two frames."""
    steps = np.diff(seconds_since_first(times))
    values, counts = np.unique(steps, return_counts=True)
    usual = int(values[counts.argmax()])
    name, slack = format_duration(np.timedelta64(usual, "s")), 0
    # Months and years differ in length.
    for period, days in (("month", 30.4), ("year", 365.25)):
        if abs(usual / _DAY - days) < days / 12 and np.ptp(values % usual):
            name, usual, slack = period, round(days * _DAY), round(days * _DAY / 6)
    multiples = np.rint(steps / usual).astype(int)
    if multiples.min() < 1 or abs(steps - multiples * usual).max() > slack:
        return "irregular", []
    places = np.flatnonzero(multiples > 1)
    return name, [{"after": format_time(times[i]), "frames": int(multiples[i] - 1)} for i in places]


def _missing(dataset: xr.Dataset, field: Field, frames: np.ndarray) -> dict[str, Any]:
    """The share of points without a finite value, and the frames that training would refuse."""
    arrays = [dataset[name].variable for name in field.variables]
    shares, moved, empty = [], [], []
    masks: dict[int, np.ndarray] = {}
    for block in frame_blocks(frames.size, 4 * arrays[0].nbytes // dataset.sizes["time"]):
        for number, array in enumerate(arrays):
            lacking = ~np.isfinite(array.isel(time=frames[block]).values)
            for frame, bad in zip(frames[block], lacking, strict=True):
                if bad.all():
                    empty.append(frame)
                    continue
                shares.append(bad.mean())
                if (masks.setdefault(number, bad.copy()) != bad).any():
                    moved.append(frame)
    times = dataset["time"].values
    return {
        "share": float(np.mean(shares)) if shares else 1.0,
        "moves_at": format_time(times[min(moved)]) if moved else None,
        "empty_frames": [format_time(time) for time in times[sorted(set(empty))]],
    }


def _describe_times(time: dict[str, Any]) -> str:
    if not time["calendar"]:
        return f"{_frames(time['frames'])} without dates"
    span = f"from {time['first']} to {time['last']}" if time["step"] else f"at {time['first']}"
    step = {None: "", "irregular": ", at irregular steps"}.get(
        time["step"], f", every {time['step']}"
    )
    return f"{_frames(time['frames'])} {span}{step}, {time['calendar']} calendar"


def _describe_missing(missing: dict[str, Any] | None) -> str:
    if missing is None:
        return "not read"
    parts = []
    if 0 < missing["share"] < 1:
        where = f"moving at {missing['moves_at']}" if missing["moves_at"] else "a fixed mask"
        parts.append(f"{100 * missing['share']:.3g}%, {where}")
    if empty := missing["empty_frames"]:
        parts.append(f"{_frames(len(empty))} wholly missing ({listing(empty, 3)})")
    return "; ".join(parts) or "none"


def _frames(count: int) -> str:
    return f"{count} frame{'s' * (count != 1)}"
