"""Forecasts as labelled datasets and as netCDF files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.atomic import check_writable
from so3gpu.data import format_time, frames_between, parse_duration, write_pieces
from so3gpu.data.sources import Sources
from so3gpu.errors import InputError
from so3gpu.limits import check_memory, memory_budget
from so3gpu.spectrum import to_vector
from so3gpu.training.climate import Climate
from so3gpu.training.forecaster import Run, as_forecaster, read_start
from so3gpu.training.samples import find_samples
from so3gpu.training.stepping import Stepper


def predict(
    run: Run,
    data: Sources,
    *,
    steps: int = 1,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    start: Any = None,
    until: Any = None,
    level: Any = None,
    member: Any = None,
    device: str | None = None,
) -> xr.Dataset | None:
    """Forecast from every frame, as ``(time, step, latitude, longitude)``.

    ``time`` is the start and ``step`` the lead. Names, units and grid are the data's, and masked
    points are NaN.

    Parameters
    ----------
    run
        A :class:`Forecaster`, a run folder or a checkpoint.
    data
        Files or a dataset, on any grid that resolves the model's degree.
    steps
        Steps of the rollout.
    out, overwrite
        A netCDF file to write, in bounded memory, instead of returning the forecast.
    start, until
        Start from the frames from ``start`` (inclusive) to ``until`` (exclusive).
    """
    if out is not None:
        check_writable(out, overwrite)
    forecaster = as_forecaster(run, device)
    with forecaster.meet(data, level, member, steps, with_targets=False) as (dataset, stepper):
        lead, history = forecaster.settings.lead, forecaster.settings.history
        pasts = find_samples(dataset, lead, history, 0, until=until)
        pasts = pasts[np.isin(pasts[:, -1], frames_between(dataset, start))]
        if not len(pasts):
            last = format_time(dataset["time"].values[-1])
            raise InputError(f"no forecast starts from {start}: the data ends at {last}")
        size = steps * stepper.targets.valid.size * stepper.backend.complex.itemsize
        needed = size * (4 if out else 4 + 2 * len(pasts))
        lower = "the steps" if out else "the steps or the period (or write a file with out=)"
        check_memory(needed, memory_budget(), "this forecast", lower)
        leads = (parse_duration(lead) * np.arange(1, steps + 1)).astype("timedelta64[ns]")
        blocks = forecaster.blocks(len(pasts), 4 * size + 64 * stepper.inputs.valid.size)
        pieces = (_forecast(stepper, dataset, pasts[block], leads) for block in blocks)
        if out is None:
            return xr.concat(list(pieces), "time")
        write_pieces(pieces, out, overwrite)
    return None


def as_dataset(
    climates: Sequence[Climate], values: Sequence[np.ndarray], coords: Mapping, *leading: str
) -> xr.Dataset:
    """Fields ``[*leading, latitude, longitude]`` as their variables, NaN under their masks."""
    dims, variables = (*leading, "latitude", "longitude"), {}
    for climate, field_values in zip(climates, values, strict=True):
        field = climate.field
        parts = to_vector(field_values) if field.spin else [field_values.real]
        for name, attrs, part in zip(field.variables, climate.attrs, parts, strict=True):
            units = {"units": field.units} if field.units else {}
            variables[name] = dims, np.where(climate.mask, np.nan, part), attrs | units
    return xr.Dataset(
        variables, {dim: getattr(coords[dim], "variable", coords[dim]) for dim in dims}
    )


def _forecast(
    stepper: Stepper, dataset: xr.Dataset, pasts: np.ndarray, leads: np.ndarray
) -> xr.Dataset:
    backend, targets = stepper.backend, stepper.targets
    times = dataset["time"].variable[pasts[:, -1]]
    values = np.empty((len(pasts), leads.size, *targets.valid.shape), backend.complex)
    with np.errstate(over="ignore", invalid="ignore"):
        for step, y in enumerate(stepper.forecast(read_start(stepper, dataset, pasts), leads.size)):
            scaled = backend.to_host(targets.transform("synthesis", y))
            for k, climate in enumerate(targets.climates):
                values[:, step, k] = climate.centre + climate.scale * scaled[:, k]
            if not np.isfinite(values[:, step]).all():
                raise InputError(f"the forecast blows up at step {step + 1}: take fewer steps")
    step_axis = xr.Variable("step", leads, {"standard_name": "forecast_period"})
    coords = {**dataset.coords, "time": times, "step": step_axis}
    return as_dataset(targets.climates, list(np.moveaxis(values, 2, 0)), coords, "time", "step")
