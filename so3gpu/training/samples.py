"""Which frames make up the samples, and which samples are held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.data import format_duration, format_time, frame_pairs, frames_between, parse_duration
from so3gpu.data.times import has_dates, seconds_since_first
from so3gpu.errors import InputError
from so3gpu.training.settings import Settings


@dataclass(frozen=True)
class Split:
    """Frames ``[sample, history + rollout]`` in order of time, and those of the climatology."""

    training: np.ndarray
    validation: np.ndarray
    climate: np.ndarray

    @property
    def used(self) -> np.ndarray:
        """Every frame of a sample, once."""
        return np.union1d(self.training, self.validation)


def find_samples(
    dataset: xr.Dataset,
    lead: str,
    history: int,
    steps: int,
    start: Any = None,
    until: Any = None,
    stride: str | None = None,
) -> np.ndarray:
    """Frames ``[sample, history + steps]``, one lead apart. Having none is an error."""
    span, count = parse_duration(lead), dataset.sizes["time"]
    samples = np.empty((0, 0), int)
    if history + steps <= count or not span:
        offsets = [k * span for k in range(1 - history, steps + 1)]
        samples = frame_pairs(dataset, offsets, start, until)
    if not len(samples):
        raise InputError(_why_none(dataset, lead, history + steps, start, until))
    if stride is None:
        return samples
    if not has_dates(dataset) or parse_duration(stride) <= np.timedelta64(0, "s"):
        raise InputError(f"the stride {stride} must be positive, and needs frames with dates")
    seconds = seconds_since_first(dataset["time"].values[samples[:, 0]])
    return samples[seconds % parse_duration(stride).astype(np.int64) == 0]


def split_samples(dataset: xr.Dataset, settings: Settings) -> Split:
    """Training and validation samples. No training sample reaches into the validation period."""
    shape = settings.lead, settings.history, settings.rollout
    samples = find_samples(dataset, *shape, settings.start, settings.until, settings.stride)
    if settings.validate_from or settings.validate_until:
        # What follows `until` is kept for testing, unless the validation dates say otherwise.
        start = settings.validate_from or settings.start
        dates = start, settings.validate_until or settings.until
        validation = find_samples(dataset, *shape, *dates, settings.stride)
    else:
        held = max(1, round(settings.validation * len(samples))) if settings.validation else 0
        validation = samples[len(samples) - held :]
    training = samples
    if len(validation):
        training = samples[(samples[:, -1] < validation.min()) | (samples[:, 0] > validation.max())]
    if not len(training):
        raise InputError(
            f"none of the {len(samples)} pairs is left for training beside the validation period: "
            "use more data, shorten that period, or set validation to 0"
        )
    training = spread(training, settings.max_samples or len(training))
    return Split(training, validation, frames_between(dataset, settings.start, settings.until))


def spread(samples: np.ndarray, count: int) -> np.ndarray:
    """At most ``count`` samples, evenly spaced among these."""
    return samples[np.linspace(0, len(samples) - 1, min(count, len(samples))).round().astype(int)]


def _why_none(dataset: xr.Dataset, lead: str, length: int, start: Any, until: Any) -> str:
    times = dataset["time"].values
    wanted = f"no pairs at a lead of {lead}" if length <= 2 else f"no {length} frames {lead} apart"
    wanted += f" from {start}" * (start is not None) + f" before {until}" * (until is not None)
    found = f"{times.size} frame(s) from {format_time(times[0])} to {format_time(times[-1])}"
    if times.size > 1 and has_dates(dataset):
        step = np.timedelta64(int(np.diff(seconds_since_first(times)).min()), "s")
        found += f", at least {format_duration(step)} apart"
    return f"{wanted}: the data has {found}; choose a lead and dates that fit it"
