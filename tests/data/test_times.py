import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sample_fields import winds

from so3gpu import InputError, data


@pytest.mark.parametrize(
    ("text", "hours"),
    [("24h", 24), ("1d", 24), ("0h", 0), ("6H", 6), ("90min", 1.5), ("1d6h", 30), ("2 days", 48)],
)
def test_durations(text, hours):
    assert data.parse_duration(text) / np.timedelta64(1, "h") == hours
    assert data.parse_duration(data.format_duration(text)) == data.parse_duration(text)


@pytest.mark.parametrize("text", ["24", "1m", "1M", "soon", "", "nat", "1y", "1e30h"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(InputError, match="not a duration"):
        data.parse_duration(text)


@given(
    st.sets(st.integers(0, 20), min_size=1),
    st.lists(st.integers(-3, 3), min_size=1, max_size=3),
    st.sampled_from(["standard", "360_day"]),
)
def test_frames_are_paired_by_timestamp(present, offsets, calendar):
    present = sorted(present)
    times = xr.date_range("2026-01-01", periods=21, freq="6h", calendar=calendar)[present]
    dataset = xr.Dataset(coords={"time": times})
    found = data.frame_pairs(dataset, [f"{6 * k}h" for k in offsets], "2026-01-01T12", "2026-01-05")
    expected = [
        [present.index(base + k) for k in offsets]
        for base in range(-5, 25)
        if all(base + k in present and 2 <= base + k < 16 for k in offsets)
    ]
    assert found.tolist() == expected
    assert found.shape[1] == len(offsets)


def test_dates_are_those_of_the_datas_calendar():
    times = xr.date_range("2026-02-28", periods=4, calendar="360_day")
    model = data.open_fields(winds().assign_coords(time=times))
    assert data.frames_between(model, start="2026-02-30").tolist() == [2, 3]
    real = data.open_fields(winds())
    assert data.frames_between(real, "1000", "3000-01-01", every="12h").tolist() == [0, 2]
    for dataset, date in ((real, "2026-02-30"), (model, "2026-01-31"), (real, "01/02/2026")):
        with pytest.raises(InputError, match="is not a date"):
            data.frames_between(dataset, until=date)


def with_times(values, **attrs):
    return data.open_fields(winds().assign_coords(time=("time", values, attrs)))


@pytest.mark.parametrize(
    ("values", "units"),
    [
        (np.float32(np.arange(4) / 24 + 365), "days since 2025-01-01"),
        (np.arange(4) / 24 + 365, "Days since 2025-1-1 0:0:0"),
        (np.arange(4) + 17750832.0, "hours since 1-1-1 00:00:0.0"),
        (np.arange(4) + 2, "hours since 2026-01-01 00:00:00 +02:00"),
        (np.arange(4) / 24 + 20260101, "day as %Y%m%d.%f"),
        ([f"2026-01-01T0{hour}:00" for hour in range(4)], ""),
    ],
)
def test_time_encodings_give_exact_hours(values, units):
    expected = np.arange("2026-01-01T00", "2026-01-01T04", dtype="datetime64[h]")
    np.testing.assert_array_equal(with_times(values, units=units).time, expected)


def test_whole_numbers_that_spell_days_are_dates():
    assert data.format_time(with_times(20260101 + 100 * np.arange(4)).time[3]) == "2026-04-01 00:00"


def test_steps_without_a_start_still_pair(tmp_path):
    raw = winds().rename(time="step").assign_coords(step=("step", [0, 6, 18, 24], {"units": "h"}))
    path, dataset = tmp_path / "steps.nc", data.open_fields(raw)
    data.write_pieces([dataset.isel(time=[0]), dataset.isel(time=[1, 2, 3])], path)
    np.testing.assert_array_equal(xr.load_dataset(path, decode_timedelta=True).time, dataset.time)
    assert data.frame_pairs(dataset, ["0h", "6h"]).tolist() == [[0, 1], [2, 3]]


def test_dates_beyond_nanoseconds_are_kept():
    dataset = with_times(np.arange(4), units="days since 2299-12-30", calendar="standard")
    assert data.format_time(dataset.time.values[-1]) == "2300-01-02 00:00"


def test_frames_without_dates_pair_only_with_themselves():
    dataset = with_times(np.arange(4), units="months since 1990-01-01")
    assert data.frame_pairs(dataset, ["0h", "0h"]).tolist() == [[i, i] for i in range(4)]
    with pytest.raises(InputError, match=r"no dates.*0h"):
        data.frame_pairs(dataset, ["0h", "24h"])
    with pytest.raises(InputError, match="no dates"):
        data.frame_pairs(dataset, ["0h"], until="2026-01-01")


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        lambda days: days.to_period("D"),
        lambda days: days.date,
        lambda days: days.strftime("%Y-%m-%dT01:00:00.000+01:00").tolist(),
    ],
)
def test_times_as_pandas_gives_them_are_dates_in_utc(spell):
    days = pd.date_range("2026-01-01", periods=4)
    dataset = data.open_fields(winds().assign_coords(time=spell(days)))
    np.testing.assert_array_equal(dataset.time, days)
    second = pd.Timestamp("2026-01-02 09:00", tz="Asia/Tokyo")
    assert data.frames_between(dataset, second).tolist() == [1, 2, 3]


def test_a_missing_time_is_refused(save):
    dataset = winds()
    dataset["time"] = dataset.time.where(np.arange(4) != 2).values
    for source in dataset, save(dataset):
        with pytest.raises(InputError, match="time axis has missing values"):
            data.open_fields(source)
