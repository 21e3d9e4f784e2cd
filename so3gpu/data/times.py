"""Times in any calendar: decoding, durations, and frames paired by timestamp."""

import re
import warnings
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from so3gpu.data.units import units_of
from so3gpu.errors import InputError

Duration: TypeAlias = str | timedelta | np.timedelta64

_DATE = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?Z?)?)?)?")
_CALENDARS = {"360": "360_day", "365": "noleap", "no_leap": "noleap", "366": "all_leap"}


def parse_duration(text: Duration) -> np.timedelta64:
    """A span of time such as ``"24h"``, ``"1d"`` or ``"90min"``.

    >>> parse_duration("1d") == parse_duration("24h")
    np.True_
    """
    advice = f"{text!r} is not a duration: give a number with its unit, such as 24h, 1d or 30min"
    if isinstance(text, str):
        # A bare number has no unit, and "m" could be minutes or months.
        if re.search(r"(\d|\d\s*m)\s*$", text.lower()) and text.strip() != "0" and ":" not in text:
            raise InputError(advice)
        text = re.sub(r"(?<=[\d ])[dw](?![a-z])", lambda unit: unit[0].upper(), text.lower())
    try:
        span = pd.Timedelta(text)
    except (ValueError, OverflowError) as error:
        raise InputError(advice) from error
    if pd.isna(span) or span != span.round("s"):
        raise InputError(advice)
    return np.timedelta64(round(span.total_seconds()), "s")


def format_duration(span: Duration) -> str:
    """Text that :func:`parse_duration` reads back, in hours where they are whole."""
    seconds = _in_seconds(span)
    unit, size = next(
        pair for pair in (("h", 3600), ("min", 60), ("s", 1)) if not seconds % pair[1]
    )
    return f"{seconds // size}{unit}"


def format_time(time: Any) -> str:
    """A date to the minute, or the label of a frame without a date."""
    time = np.asarray(time)[()]
    if isinstance(time, np.datetime64):
        return str(time.astype("datetime64[s]")).replace("T", " ").removesuffix(":00")
    if isinstance(time, np.timedelta64):
        return f"step {format_duration(time)}"
    if hasattr(time, "calendar"):
        return time.isoformat(" ", "seconds").removesuffix(":00")
    return f"time {time:g}" if isinstance(time, np.number) else f"time {time}"


def calendar_of(times: np.ndarray) -> str | None:
    """The calendar of these times, or None if they are not dates."""
    if times.dtype.kind == "M":
        return "standard"
    return getattr(times.flat[0], "calendar", None) if times.size else None


def has_dates(dataset: xr.Dataset | xr.DataArray) -> bool:
    """Whether the frames have dates, and not just numbers."""
    return calendar_of(dataset["time"].values) is not None


def shift_times(times: np.ndarray, span: Duration) -> np.ndarray:
    """Dates of any calendar, later by ``span``."""
    span = parse_duration(span)
    return times + (span if times.dtype.kind == "M" else span.item())


def seconds_since_first(times: np.ndarray) -> np.ndarray:
    """Whole seconds from the first of these dates to each."""
    return (times - times[:1]).astype("timedelta64[s]").astype(np.int64)


def frames_between(
    dataset: xr.Dataset, start: Any = None, until: Any = None, every: Duration | None = None
) -> np.ndarray:
    """Indices of the frames from ``start`` (inclusive) to ``until`` (exclusive).

    With ``every``, only those that are a multiple of that span after the first of them.
    """
    times = dataset["time"].values
    inside = np.ones(times.size, bool)
    if start is not None:
        inside &= _comparable(times) >= _parse_date(start, times)
    if until is not None:
        inside &= _comparable(times) < _parse_date(until, times)
    frames = np.flatnonzero(inside)
    if every is None:
        return frames
    if not has_dates(dataset) or _in_seconds(every) <= 0:
        raise InputError(f"frames every {every} need a positive span, and data with dates")
    return frames[seconds_since_first(times[frames]) % _in_seconds(every) == 0]


def require_frames(
    dataset: xr.Dataset, start: Any = None, until: Any = None, every: Duration | None = None
) -> np.ndarray:
    """Like :func:`frames_between`, but a period without frames is an error."""
    frames = frames_between(dataset, start, until, every)
    if not frames.size:
        first, last = map(format_time, dataset["time"].values[[0, -1]])
        raise InputError(f"no frame is left: the data runs from {first} to {last}")
    return frames


def frame_pairs(
    dataset: xr.Dataset, offsets: Sequence[Duration], start: Any = None, until: Any = None
) -> np.ndarray:
    """Frames ``[sample, offset]`` that stand at these offsets from a common time.

    Frames are matched by timestamp, so a gap in the series costs samples and never shifts one.
    All lie from ``start`` (inclusive) to ``until`` (exclusive), which are dates in the data's
    own calendar. The result may be empty.
    """
    frames = frames_between(dataset, start, until)
    steps = np.array([_in_seconds(offset) for offset in offsets])
    if not steps.any():
        return np.repeat(frames[:, None], steps.size, axis=1)
    if not has_dates(dataset) and dataset["time"].dtype.kind != "m":
        raise InputError(
            "the frames have no dates, so they cannot be paired across time: "
            "use a lead of 0h, or data with a CF time axis"
        )
    seconds = seconds_since_first(dataset["time"].values[frames])
    wanted = seconds[:, None] + steps - steps[0]
    found = pd.Index(seconds).get_indexer(pd.Index(wanted.ravel())).reshape(wanted.shape)
    return frames[found[(found >= 0).all(axis=1)]]


def decode_times(variable: xr.Variable) -> np.ndarray:
    """Dates to the second: datetime64 where the calendar allows, else cftime objects.

    Values that name no date, such as those of a climatology in the year 0, stay as they are.
    """
    values, units = variable.values, units_of(variable)
    if _has_missing(values):
        raise InputError("its time axis has missing values: the file may be incomplete")
    if units.startswith("day as %Y%m%d") or (not units and _are_day_numbers(values)):
        days = pd.to_datetime(values.ravel().astype(int).astype(str), format="%Y%m%d")
        values = (days + pd.to_timedelta(values.ravel() % 1, "D")).values.reshape(values.shape)
    elif values.dtype.kind in "iuf" and " since " in units.lower():
        values = _from_cf(values, units, str(variable.attrs.get("calendar", "standard")).lower())
    elif values.dtype.kind in "OU" and all(map(_is_date, values.flat)):
        stamps = pd.to_datetime(values.ravel(), utc=True, format="ISO8601", errors="coerce")
        if not stamps.hasnans:  # Else a day such as 30 February, of a calendar that nobody states.
            values = stamps.tz_localize(None).values.reshape(values.shape)
    if calendar_of(values) is None:
        return values
    # Fractions of a day miss the hour by rounding, which would break pairing by timestamp.
    precision = "min" if variable.dtype == np.float32 else "s"
    if values.dtype.kind == "M":
        dates = pd.DatetimeIndex(values.ravel()).round(precision).values.astype("datetime64[s]")
    else:
        dates = xr.CFTimeIndex(values.ravel()).round(precision).values
        real = calendar_of(dates) in ("standard", "proleptic_gregorian") and min(dates).year > 1582
        if real:
            dates = np.array([one.isoformat() for one in dates], "datetime64[s]")
    return dates.reshape(values.shape)


def _from_cf(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    unit, origin = re.split(" since ", units, maxsplit=1, flags=re.IGNORECASE)
    attrs = {
        "units": f"{unit.lower()} since {origin}",
        "calendar": _CALENDARS.get(calendar, calendar),
    }
    numbers = values.astype(float if values.dtype.kind == "f" else np.int64).ravel()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            dates = xr.coders.CFDatetimeCoder().decode(xr.Variable("time", numbers, attrs)).values
    except (ValueError, OverflowError):
        return values
    return dates.reshape(values.shape)


def _are_day_numbers(values: np.ndarray) -> bool:
    """Whether these are integers such as 20260101, as in some monthly ERA5 downloads."""
    if values.dtype.kind not in "iu" or not ((values > 18e6) & (values < 22e6)).all():
        return False
    return not pd.to_datetime(values.ravel().astype(str), format="%Y%m%d", errors="coerce").hasnans


def _has_missing(times: np.ndarray) -> bool:
    """xarray stores a missing time as the least integer, and does not declare it."""
    if times.dtype.kind == "i":
        return bool((times == np.iinfo(np.int64).min).any())
    return bool(np.any(pd.isna(times)))


def _is_date(value: object) -> bool:
    return isinstance(value, date) or bool(
        isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value)
    )


def _in_seconds(span: Duration) -> int:
    return int(parse_duration(span).astype(np.int64))


def _comparable(times: np.ndarray) -> np.ndarray:
    """Nanoseconds overflow when they are compared with a date after 2262."""
    return times.astype("datetime64[s]") if times.dtype.kind == "M" else times


def _parse_date(when: Any, times: np.ndarray) -> Any:
    calendar = calendar_of(times)
    if calendar is None:
        raise InputError(f"the frames have no dates, so {when} selects nothing: leave it out")
    if isinstance(when, xr.DataArray):
        when = when.values
    if getattr(when, "tzinfo", None):
        when = pd.Timestamp(when).tz_convert(None)
    text = re.sub(r"(:\d\d)\.\d+$", r"\1", str(when))
    match = _DATE.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", text.strip()))
    if not match:
        raise InputError(f"{text!r} is not a date: write it as 2026-08-01 or 2026-08-01T06:00")
    first = {"year": 1, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
    parts = {key: int(part or first[key]) for key, part in zip(first, match.groups(), strict=True)}
    try:
        if times.dtype.kind == "M":
            return np.datetime64("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*parts.values()))
        return times[0].replace(**parts)
    except ValueError as error:
        raise InputError(f"{text} is not a date of the data's {calendar} calendar") from error
