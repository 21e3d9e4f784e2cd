"""Files as their providers wrote them."""

import numpy as np
import pytest
import xarray as xr

from so3gpu import InputError, data

GFS = "gfs.t00z.pgrb2.1p00.f000.2018100718"


@pytest.fixture
def files(real_data):
    def files(pattern):
        if pattern.endswith(".grib") or pattern == GFS:
            pytest.importorskip("cfgrib")
        return str(real_data / "files" / pattern)

    return files


@pytest.mark.parametrize(
    ("pattern", "level", "latitude", "longitude", "u", "v"),
    [
        ("era5_tl31_19590102T00.nc", 500, -47.07, 270, 3.59, 13.39),
        ("?as_rectilinear_grid_2D.nc", None, -45.70, 270, 9.46, 0.09),
        ("?wnd_2022_day5.nc", 500, -45, 270, 35.73, 14.85),
        ("941110_UV.cdf", None, -45, 270, 15.42, -7.69),
        ("nc4uvt.nc", 500, -46.04, 270, 15.21, 2.89),
        (GFS, None, -45, 270, 14.80, -0.54),
        ("tuv.grib", None, -45, 270, 11.75, -0.25),
        ("uv_on_different_levels.grib", 500, -45, 270, 17.28, -0.67),
        ("coads_climatology.cdf", None, 15, 321, -6.47, -3.04),
    ],
)
def test_the_wind_has_its_known_value(files, pattern, level, latitude, longitude, u, v):
    dataset = data.open_fields(files(pattern), level)
    wind = data.find_field(dataset, "wind")
    assert dataset[wind.variables[0]].dims == ("time", "latitude", "longitude")
    (row,) = np.flatnonzero(abs(dataset.latitude - latitude) < 0.01)
    (column,) = np.flatnonzero(dataset.longitude % 360 == longitude)
    value = data.read_values(dataset, wind, [0], "m s-1")[0, row, column]
    assert (value.imag, -value.real) == pytest.approx((u, v), abs=0.0051)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("data_stream-oper_stepType-instant.nc", "regional.*use global data"),
        ("regular_gg_sfc.grib", r"u10 is the eastward.*\(v\) component is missing: add the file"),
        ("reduced_gg.grib", "reduced Gaussian.*regular grid"),
        ("camse_unstructured_grid.nc", "unstructured.*regrid"),
        ("?wnd_2022_day5.nc", "17 levels.*500.*--level"),
        ("era5_tl31_19590102T00.nc", "37 levels.*500.*--level"),
    ],
)
def test_refusals_name_the_cause_and_the_remedy(files, read, pattern, message):
    with pytest.raises(InputError, match=message):
        read(files(pattern))


def test_a_level_that_only_u_has_is_refused(files, read):
    with pytest.raises(InputError, match="v has no level 850: choose from 500, 700, 1000"):
        read(files("uv_on_different_levels.grib"), level=850)


def test_todays_era5_download_works_when_it_is_global(files, read, save):
    raw = xr.load_dataset(files("data_stream-oper_stepType-instant.nc"))
    spread = raw.assign_coords(
        latitude=np.linspace(90, -90, 32), longitude=np.arange(37) * 360 / 37
    )
    path = save(spread)
    np.testing.assert_array_equal(data.open_fields(path).time, raw.valid_time)
    np.testing.assert_array_equal(read(path), 1j * raw.u10 - raw.v10)


@pytest.mark.parametrize(
    ("pattern", "name", "share"),
    [
        ("fields_with_missing_values.grib", "temperature", 0.66),
        ("coads_climatology.cdf", "wind", 0.45),
    ],
)
def test_missing_values_are_nan(files, read, pattern, name, share):
    assert np.isnan(read(files(pattern), name)).mean() == pytest.approx(share, abs=0.01)


def test_the_moving_gaps_of_ship_data_are_refused(files):
    dataset = data.open_fields(files("coads_climatology.cdf"))
    wind = data.find_field(dataset, "wind")
    assert dataset.sizes["time"] == 12
    assert not data.has_dates(dataset)
    with pytest.raises(InputError, match="UWND has missing values at time 366"):
        data.read_filled(dataset, wind, [0], data.missing_mask(dataset, wind))


def test_a_staggered_wind_comes_to_one_grid_in_its_own_calendar(files):
    dataset = data.open_fields(files("um_360day_?a.nc"))
    assert dataset.time.values[0].calendar == "360_day"
    u, v = (xr.load_dataset(files(f"um_360day_{n}.nc"))[n].values[0, 0] for n in ("ua", "va"))
    np.testing.assert_array_equal(dataset.ua[0], u)
    rows = (v[1:] + v[:-1]) / 2
    neighbours = (rows + np.roll(rows, -1, axis=1)) / 2
    assert np.corrcoef(dataset.va.values[0, 1:-1].ravel(), neighbours.ravel())[0, 1] > 0.99


def test_the_series_has_the_known_pairs_and_persistence_error(real_data):
    dataset = data.open_fields(real_data / "series")
    assert len(data.frame_pairs(dataset, ["0h", "24h"], until="2026-08-01")) == 265
    pairs = data.frame_pairs(dataset, ["0h", "24h"], start="2026-08-01")
    wind = data.find_field(dataset, "wind")
    before, after = (data.read_filled(dataset, wind, frames) for frames in pairs.T)
    squares = (abs(after - before) ** 2).mean(axis=(0, 2)) @ data.grid_of(dataset).area_weights
    assert (len(pairs), np.sqrt(squares)) == (24, pytest.approx(6.487, abs=1e-3))
