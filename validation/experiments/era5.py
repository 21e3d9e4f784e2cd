"""The paper's own sample of ERA5: its variables, its years, its times and its 1 degree grid."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from so3gpu import Grid
from so3gpu.data import grid_of, open_fields, write_pieces
from so3gpu.errors import InputError
from so3gpu.fields import regrid
from validation.experiments.tasks import Source

LABEL = "ERA5, sampled as in the paper"
GRID = Grid.equiangular(181, 360)
# As the Climate Data Store names them, and as ARCO-ERA5 does.
VARIABLES = {
    "u100": "100m_u_component_of_wind",
    "v100": "100m_v_component_of_wind",
    "t2m": "2m_temperature",
}
WIND, TEMPERATURE = "u100,v100", "t2m"
TRAINING, VALIDATION, TEST = range(2000, 2010), range(2020, 2022), range(2022, 2024)
DAY = np.timedelta64(1, "D")


def starts(year: int) -> np.ndarray:
    """Noon on each day of a test year, or on 52 days a week apart of any other."""
    days = np.arange(365) if year in TEST else 7 * np.arange(52)
    return np.datetime64(f"{year}-01-01T12", "ns") + days * DAY


def extract(files: Sequence[str], folder: Path) -> tuple[Source, Source]:
    """Copy the sample into ``folder``, a year to a file, skipping the years that are there.

    Returns the sources for forecasts, and for same-time tasks, which lack the frames a day later.
    Times that the data lacks are left out, so that a part of the archive gives a smaller study.
    """
    dataset = _variables(open_fields(list(files)))
    times, paths = dataset["time"].values, []
    for years in TRAINING, VALIDATION, TEST:
        if not any(np.isin(starts(year), times).any() for year in years):
            raise InputError(
                f"the paper's protocol needs noons of {years[0]} to {years[-1]}, weekly from 1 "
                "January or daily in the test years, and the data has none"
            )
    folder.mkdir(parents=True, exist_ok=True)
    every = np.concatenate([starts(year) for year in (*TRAINING, *VALIDATION, *TEST)])
    frames = np.flatnonzero(np.isin(times, np.union1d(every, every + DAY)))
    years_of_frames = times[frames].astype("datetime64[Y]")
    for year in np.unique(years_of_frames):
        paths.append(path := folder / f"{year}.nc")
        if not path.exists():
            pieces = (_coarsened(dataset.isel(time=[k])) for k in frames[years_of_frames == year])
            write_pieces(pieces, path)
    sample, dates = open_fields(paths), (f"{VALIDATION[0]}-01-01", f"{TEST[0]}-01-01")
    same_time = sample.isel(time=np.flatnonzero(np.isin(sample["time"].values, every)))
    return Source(LABEL, paths, *dates), Source(LABEL, same_time, *dates)


def _variables(dataset: xr.Dataset) -> xr.Dataset:
    for names in VARIABLES.keys(), VARIABLES.values():
        if all(name in dataset for name in names):
            return dataset[list(names)].rename(dict(zip(names, VARIABLES, strict=True)))
    raise InputError(
        "the paper's protocol needs the 100 m wind and the 2 m temperature, as "
        f"{', '.join(VARIABLES)} or as {', '.join(VARIABLES.values())}"
    )


def _coarsened(frame: xr.Dataset) -> xr.Dataset:
    """On the paper's grid, unless the data is no finer than that."""
    return regrid(frame, GRID) if grid_of(frame).lmax > GRID.lmax else frame.load()
