"""However a series is laid out and split, it reads the same."""

import zipfile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_fields import complex_wind, flow_over_the_pole, winds

from so3gpu import Grid, InputError, data

GRIDS = [Grid.equiangular(7), Grid.equiangular(6, poles=False), Grid.gaussian(6)]
NAMES = [
    ("u10", "v10"),
    ("UWND", "VWND"),
    ("uas", "vas"),
    ("10m_u_component_of_wind", "10m_v_component_of_wind"),
    ("zonal", "other"),
]
AXES = [("time", "latitude", "longitude"), ("valid_time", "lat", "lon"), ("T", "YY", "XX")]
UNITS = {"m/s": 1, "m s**-1": 1, "knots": 3600 / 1852, "cm s-1": 100}


@settings(max_examples=40)
@given(draws=st.data())
def test_any_layout_gives_the_same_wind(tmp_path_factory, draws):
    def pick(*options):
        return draws.draw(st.sampled_from(options))

    grid, folder = pick(*GRIDS), tmp_path_factory.mktemp("layout")
    clean = winds(4, *grid.shape).assign_coords(latitude=grid.latitude)[["u10", "v10"]]
    units, (u, v), axes = pick(*UNITS), pick(*NAMES), pick(*AXES)
    calendar = pick("standard", "noleap", "360_day")
    times = xr.date_range("2026-01-01", periods=4, freq="6h", calendar=calendar)
    whole = (clean * UNITS[units]).assign_coords(time=times)
    for name, side in (("u10", "eastward"), ("v10", "northward")):
        whole[name].attrs = {"units": units}
        if u == "zonal":
            whole[name].attrs["standard_name"] = f"{side}_wind"
    spans = pick([[0, 1, 2, 3]], [[3, 1], [0, 2]], [[2, 3], [0, 1, 2]], [0, 1, 2, 3])
    groups = pick([["u10", "v10"]], [["v10"], ["u10"]])
    paths, packed = [], pick(False, True)
    for part in (whole[group].isel(time=span) for span in spans for group in groups):
        part = part.isel(latitude=slice(None, None, pick(1, -1)))
        columns = np.arange(12 + pick(0, 1)) + pick(0, -6, 1, 5)
        columns = columns[:: pick(1, -1)]
        part = part.isel(longitude=columns % 12).assign_coords(longitude=columns * 30.0)
        for name, unit in (("latitude", "degrees_north"), ("longitude", "degrees_east")):
            part[name] = (name, part[name].values.astype(pick("f4", "f8")), {"units": unit})
        if extra := pick(None, "number", "height"):
            part = part.expand_dims({extra: [10]})
        part = part.transpose(*draws.draw(st.permutations(list(part.dims))))
        packing = {"dtype": "i2", "scale_factor": UNITS[units] / 1000, "_FillValue": -32767}
        for array in part.values():
            array.encoding = packing if packed else {}
        renames = dict(zip(("u10", "v10", *AXES[0]), (u, v, *axes), strict=True))
        part = part.rename({old: new for old, new in renames.items() if old in part.variables})
        paths.append(folder / f"{len(paths)}{pick('.nc', '', '.NC4')}")
        part.to_netcdf(paths[-1], format=pick("NETCDF4", "NETCDF3_64BIT"))

    dataset = data.open_fields(draws.draw(st.permutations(paths)))
    values = data.read_values(dataset, data.find_field(dataset, "wind"), range(4), "m/s")
    values = values[:, np.argsort(-dataset.latitude.values)]
    values = values[:, :, np.argsort(dataset.longitude.values % 360)]
    np.testing.assert_allclose(values, complex_wind(clean), atol=1e-3 if packed else 1e-12)
    assert data.grid_of(dataset).lmax == grid.lmax
    assert data.format_time(dataset.time.values[-1]) == "2026-01-01 18:00"


def slices(size):
    """xarray itself fails on an empty slice that runs backwards."""
    return st.slices(size).filter(lambda s: range(size)[s] or (s.step or 1) > 0)


@given(
    frames=st.one_of(st.integers(-4, 3), slices(4), st.lists(st.integers(0, 3), max_size=6)),
    rows=st.one_of(st.integers(-7, 6), slices(7), st.lists(st.integers(0, 6), min_size=1)),
    columns=st.one_of(st.integers(0, 11), slices(12)),
)
def test_lazy_arrays_index_like_loaded_ones(frames, rows, columns):
    clean = winds()
    lazy = data.open_fields([clean.isel(time=[3, 0]), clean.isel(time=[1, 2])])
    key = {"time": frames, "latitude": rows, "longitude": columns}
    np.testing.assert_array_equal(lazy.u10.isel(key), clean.u10.isel(key), strict=False)


@pytest.mark.parametrize("axis", ["month", "record"])
def test_a_single_leftover_axis_is_time(read, axis):
    clean = winds()
    raw = clean.drop_vars("time").rename(time=axis)
    raw = raw.assign_coords(month=[1, 2, 3, 4]) if axis == "month" else raw
    np.testing.assert_array_equal(read(raw), complex_wind(clean))


def test_two_unknown_axes_are_refused():
    with pytest.raises(InputError, match="not clear what its axes scenario mean"):
        data.open_fields(winds().expand_dims(scenario=2))


def test_steps_from_one_start_are_the_time_axis(save):
    clean = winds()
    raw = clean.rename(time="step").assign_coords(step=clean.time.values - clean.time.values[0])
    dataset = data.open_fields(save(raw.assign_coords(time=clean.time.values[0])))
    np.testing.assert_array_equal(dataset.time, clean.time)


def forecasts(hours):
    steps = np.array(hours, "timedelta64[h]").astype("timedelta64[ns]")
    return xr.concat([winds(seed=hour) for hour in hours], xr.DataArray(steps, dims="step"))


def test_short_forecasts_that_follow_each_other_make_one_series(save):
    raw = forecasts([3, 6])
    dataset = data.open_fields(save(raw))
    assert (np.diff(dataset.time) == np.timedelta64(3, "h")).all()
    np.testing.assert_array_equal(dataset.u10[3], raw.u10.isel(time=1, step=1))


def test_overlapping_forecasts_keep_their_steps(save):
    path = save(raw := forecasts([24, 48]))
    with pytest.raises(InputError, match=r"2 steps \(24, 48 hours\).*overlap"):
        data.open_fields(path)
    kept = data.open_all(path)
    np.testing.assert_array_equal(kept.u10, raw.u10.transpose("time", "step", ...))
    second_day = data.open_fields(kept.sel(step=48))
    np.testing.assert_array_equal(second_day.time, raw.time + np.timedelta64(2, "D"))


def test_a_field_without_time_stands_in_every_frame():
    clean = winds()
    dataset = data.open_fields([clean, clean.t2m.isel(time=0, drop=True).rename("orography")])
    np.testing.assert_array_equal(dataset.orography[3], clean.t2m[0])


def test_coordinates_may_be_a_mesh_in_data_variables(read):
    clean = winds()
    lat, lon = xr.broadcast(clean.latitude, clean.longitude)
    raw = clean.assign(XLAT=lat, XLONG=lon).drop_vars(["latitude", "longitude"])
    raw = raw.rename_dims(latitude="south_north", longitude="west_east")
    np.testing.assert_array_equal(read(raw), complex_wind(clean))
    raw["XLAT"] = raw.XLAT + np.sin(raw.XLONG)
    with pytest.raises(InputError, match=r"curvilinear.*regrid"):
        read(raw)


@pytest.mark.parametrize(
    ("axis", "units", "factor"),
    [
        ("longitude", "degrees_west", -1),
        ("longitude", "Deg. W", -1),
        ("latitude", "degreesS", -1),
        ("latitude", "degrees", 1),
        ("latitude", "degs", 1),
        ("longitude", "Radians", np.pi / 180),
    ],
)
def test_coordinates_count_in_their_own_units(axis, units, factor):
    clean = winds()
    raw = clean.assign_coords({axis: (axis, clean[axis].values * factor, {"units": units})})
    xr.testing.assert_allclose(data.open_fields(raw), data.open_fields(clean))


def test_a_function_of_latitude_is_a_field_and_a_repeated_label_is_a_seam():
    raw = winds().assign(sin_lat=winds().t2m[0].drop_vars("time")).isel(longitude=[*range(12), 0])
    assert data.open_fields(raw).sin_lat.shape == (4, 7, 12)


def test_a_rotated_pole_is_not_taken_for_the_true_one():
    with pytest.raises(InputError, match="rotated pole"):
        data.open_fields(winds().rename(latitude="rlat", longitude="rlon"))


def test_a_zonal_mean_is_not_a_map():
    with pytest.raises(InputError, match="7 x 1 points are a section or a mean"):
        data.open_fields(winds().isel(longitude=[0]))


def test_a_grid_without_its_poles_is_global():
    assert data.grid_of(data.open_fields(winds(rows=9).isel(latitude=slice(1, -1)))).kind == "poles"


def test_data_in_a_group_is_found(read, save):
    np.testing.assert_array_equal(read(save(winds(), group="model/out")), complex_wind(winds()))


def test_a_zip_named_nc_is_unpacked(read, save, tmp_path):
    clean = winds().rename(time="valid_time")
    waves = winds(rows=5, columns=8).rename(time="valid_time", t2m="swh")[["swh"]]
    with zipfile.ZipFile(tmp_path / "download.nc", "w") as archive:
        for name, part in {
            "instant": clean[["u10", "v10"]],
            "max": clean[["t2m"]],
            "wave": waves,
        }.items():
            archive.write(save(part, name), f"data_stream-{name}.nc")
    np.testing.assert_array_equal(read(tmp_path / "download.nc"), complex_wind(clean))
    with pytest.raises(InputError, match=r"swh .* 5 x 8 grid"):
        read(tmp_path / "download.nc", "swh")


def test_final_era5_wins_on_the_old_expver_axis(read, save):
    final, early = winds(), winds(seed=1)
    raw = xr.concat([early, final.where(final.time < final.time[2])], "expver")
    expected = np.concatenate([complex_wind(final)[:2], complex_wind(early)[2:]])
    np.testing.assert_array_equal(read(save(raw.assign_coords(expver=[5, 1]))), expected)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_final_era5_wins_between_downloads(read, save, names):
    final = winds(2).assign_coords(expver=("time", ["0001"] * 2), number=0)
    early = winds(seed=1).assign_coords(expver=("time", ["0005"] * 4), number=0)
    expected = np.concatenate([complex_wind(final), complex_wind(early)[2:]])
    np.testing.assert_array_equal(read([save(final, names[0]), save(early, names[1])]), expected)


def test_conflicting_duplicate_times_are_refused(save):
    paths = [save(winds(), "a.nc"), save(winds(start="2026-01-01T18", seed=1), "b.nc")]
    with pytest.raises(InputError, match=r"duplicates at 2026-01-01 18:00, in .*a.nc and .*b.nc"):
        data.open_fields(paths)
    with pytest.raises(InputError, match="duplicates at 2026-01-01 00:00"):
        data.open_fields(winds().assign_coords(time=winds().time.values[[0, 0, 1, 2]]))


def test_files_in_different_units_are_converted_or_refused(read):
    clean = winds()[["t2m"]]
    later = clean.isel(time=[2, 3]) - 273.15
    later.t2m.attrs["units"] = "degC"
    np.testing.assert_allclose(read([clean.isel(time=[0, 1]), later], "t2m"), clean.t2m)
    later.t2m.attrs["units"] = "m"
    with pytest.raises(InputError, match="t2m in dataset 2 is in 'm'"):
        data.open_fields([clean.isel(time=[0, 1]), later])


def test_files_on_different_grids_or_calendars_are_refused():
    with pytest.raises(InputError, match=r"5 x 12 grid.*7 x 12 grid"):
        data.open_fields([winds(), winds(rows=5, start="2027-01-01")])
    with pytest.raises(InputError, match=r"v10 in dataset 2 .* but u10"):
        data.open_fields([winds()[["u10"]], winds(rows=5, columns=8)[["v10"]]])
    with pytest.raises(InputError, match=r"standard calendar and .* noleap calendar"):
        data.open_fields([winds(), winds(start="2027-01-01").convert_calendar("noleap")])


def staggered_flow():
    """A C grid: u half a step east of the scalar, and v half a step north."""
    latitude, longitude = np.linspace(-90, 90, 7), np.arange(12) * 30.0
    coords = {"lat": latitude, "lon": longitude, "slat": latitude[:-1] + 15, "slon": longitude + 15}
    variables = {
        "u": (("lat", "slon"), flow_over_the_pole(latitude, coords["slon"])[0]),
        "v": (("slat", "lon"), flow_over_the_pole(coords["slat"], longitude)[1]),
        "T": (("lat", "lon"), np.ones((7, 12))),
    }
    return xr.Dataset(variables, coords)


def test_a_staggered_flow_over_the_pole_comes_exactly_to_the_scalars_grid(read):
    raw = staggered_flow()
    u, v = flow_over_the_pole(raw.lat, raw.lon)
    np.testing.assert_allclose(read(raw)[0], 1j * u - v, atol=1e-13)


def test_a_staggered_flow_with_land_is_refused_by_name(read):
    raw = staggered_flow()
    raw.v[2, 3] = np.nan
    with pytest.raises(InputError, match="v is on a staggered grid and has missing values"):
        read(raw)
