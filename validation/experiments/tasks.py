"""The paper's three tasks, with their data and their periods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.data import find_field, format_time, frames_between, grid_of, open_fields, read_values
from so3gpu.data.simulator import simulate
from so3gpu.errors import InputError
from so3gpu.training.survey import fingerprint

TITLES = {"wind": "Wind to wind", "scalar": "Scalar to wind", "autoencoder": "Wind autoencoder"}
TEST_SHARE, VALIDATION_SHARE = 0.1, 0.12


@dataclass(frozen=True)
class Source:
    """Data in three periods: training, then validation, then test, each from its date."""

    label: str
    data: Any
    validate_from: str
    test_from: str

    @classmethod
    def split(cls, label: str, data: Any, test_from: str | None = None) -> "Source":
        """Test on the latest frames, and validate on the latest of the rest."""
        dataset = open_fields(data)
        times = dataset["time"].values
        test_from = test_from or format_time(times[int((1 - TEST_SHARE) * len(times))])
        before = frames_between(dataset, None, test_from)
        if not 3 <= len(before) < len(times):
            raise InputError(
                f"{len(before)} of the {len(times)} frames lie before {test_from}, where the test "
                "period begins: the study needs frames to train, validate and test on"
            )
        first = before[int((1 - VALIDATION_SHARE) * len(before))]
        return cls(label, data, format_time(times[first]), test_from)

    @cached_property
    def dataset(self) -> xr.Dataset:
        """The data, opened."""
        return open_fields(self.data)

    def start_of(self, share: float) -> str:
        """The date from which the training period has this share of its frames left."""
        frames = frames_between(self.dataset, None, self.validate_from)
        return format_time(self.dataset["time"].values[frames[round((1 - share) * len(frames))]])


@dataclass(frozen=True)
class Task:
    """Predict ``wind`` from ``input``, one ``lead`` later, with networks of the degree ``lmax``."""

    name: str
    source: Source
    input: str
    wind: str
    lead: str
    lmax: int

    def describe(self) -> dict[str, Any]:
        """Plain values, which tell this task from any other."""
        source, dataset = self.source, self.source.dataset
        times = [format_time(time) for time in dataset["time"].values]
        ends = np.array([0, len(times) - 1])
        found = [find_field(dataset, name) for name in (self.input, self.wind)]
        return {one.name: getattr(self, one.name) for one in fields(self)} | {
            "source": source.label,
            "grid": "{} x {}".format(*grid_of(dataset).shape),
            "units": found[1].units,
            "period": [times[0], source.validate_from, source.test_from, times[-1]],
            "digest": fingerprint(times, *(read_values(dataset, field, ends) for field in found)),
        }


def three_tasks(
    forecasts: Source,
    same_time: Source,
    scalars: Source,
    wind: str,
    scalar: str,
    degrees: Sequence[int],
) -> list[Task]:
    """The tasks, each at its degree or at the largest that its grid resolves."""
    plans = (forecasts, wind, "24h"), (scalars, scalar, "0h"), (same_time, wind, "0h")
    return [
        Task(name, source, field, "wind" if source.label == SIMULATOR else wind, lead, degree)
        for name, (source, field, lead), wanted in zip(TITLES, plans, degrees, strict=True)
        for degree in [min(wanted, grid_of(source.dataset).lmax)]
    ]


SIMULATOR = "the shallow-water simulator"


def simulated(frames: int, lmax: int) -> Source:
    """A series of wind and height that needs no files."""
    return Source.split(SIMULATOR, simulate(frames, lmax))
