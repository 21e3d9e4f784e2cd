"""Finding fields by name and meaning, on levels, in other units and with masks."""

import json

import numpy as np
import pytest
import xarray as xr
from sample_fields import complex_wind, winds

from so3gpu import InputError, data


def named(*names, **attrs):
    """An opened dataset with these variables. Keywords give variables with attributes."""
    frame = winds(1).u10.drop_attrs()
    arrays = dict.fromkeys(names, frame) | {n: frame.assign_attrs(a) for n, a in attrs.items()}
    return data.open_fields(xr.Dataset(arrays))


@pytest.mark.parametrize(
    "pair",
    [
        *("u,v", "U,V", "ua,va", "u100,v100", "10u,10v", "U10M,V10M", "u850,v850", "ugrd,vgrd"),
        *("UGRD_10maboveground,VGRD_10maboveground", "wind_u,wind_v", "uwind,vwind"),
        *("eastward_wind,northward_wind", "zonal_wind,meridional_wind", "x_wind,y_wind"),
        *("10U_GDS0_SFC,10V_GDS0_SFC", "U_GRD_GDS0_HTGL,V_GRD_GDS0_HTGL"),
        "u-component_of_wind_isobaric,v-component_of_wind_isobaric",
    ],
)
def test_usual_names_of_the_wind(pair):
    u, v = pair.split(",")
    assert data.find_field(named(v, "vo", "w", u), "wind").variables == (u, v)


@pytest.mark.parametrize("pair", ["uo,vo", "u_current,v_current", "u_ice,v_ice", "ust,vst"])
def test_other_vectors_are_not_taken_for_the_wind(pair):
    dataset = named(*pair.split(","))
    assert [field.name for field in data.list_fields(dataset)] == [pair]
    with pytest.raises(InputError, match="no wind"):
        data.find_field(dataset, "wind")


def test_standard_names_outrank_names():
    east, north = {"standard_name": "eastward_wind"}, {"standard_name": "northward_wind"}
    assert data.find_field(named(u=north, v=east), "wind").variables == ("v", "u")
    sea = {
        n: {"standard_name": f"{s}ward_sea_water_velocity"}
        for n, s in (("u", "east"), ("v", "north"))
    }
    assert data.find_field(named(**sea), "current").variables == ("u", "v")
    with pytest.raises(InputError, match="no wind"):
        data.find_field(named(**sea), "wind")


def test_two_candidates_are_listed():
    dataset = named("u10", "v10", "u100", "v100", "t2m", "t", "sst")
    with pytest.raises(InputError, match="wind could be u10,v10 or u100,v100"):
        data.find_field(dataset, "wind")
    with pytest.raises(InputError, match="temperature could be t2m or t:"):
        data.find_field(dataset, "temperature")


def test_case_matters_only_where_it_must():
    assert data.find_field(named("UO", "VO"), "uo, vo").variables == ("UO", "VO")
    assert data.find_field(named("Ps", "PS"), "PS").variables == ("PS",)
    with pytest.raises(InputError, match="Ps or PS"):
        data.find_field(named("Ps", "PS"), "ps")


@pytest.mark.parametrize("name", ["v10,u10", "u10,u10", "u10,v10,t2m", "u10,", "u10,w", "rain"])
def test_what_is_not_a_field_is_refused(name):
    with pytest.raises(InputError):
        data.find_field(data.open_fields(winds()), name)


def test_a_field_survives_json_and_is_found_again_by_meaning():
    trained = data.find_field(data.open_fields(winds()), "u10,v10")
    assert data.Field.from_json(json.loads(json.dumps(trained.to_json()))) == trained
    found = data.match_field(named("u100", "v100", "uas", "vas"), trained)
    assert (found.name, found.variables) == ("u10,v10", ("uas", "vas"))
    with pytest.raises(InputError, match="needed at 10 m, but the data has it at 100 m"):
        data.match_field(named("u100", "v100"), trained)
    with pytest.raises(InputError, match="cannot be converted"):
        data.match_field(named(u10={"units": "Pa"}, v10={"units": "Pa"}), trained)


@pytest.fixture
def levels():
    parts = [winds(seed=seed).rename(u10="u", v10="v", t2m="t") for seed in (0, 1)]
    return xr.concat(parts, xr.DataArray([85000.0, 50000.0], dims="plev", attrs={"units": "Pa"}))


@pytest.mark.parametrize("level", [500, "500", 50000, [500.0]])
def test_a_pressure_level_is_chosen_in_either_unit(read, levels, level):
    by_file = [levels.isel(plev=0), levels.isel(plev=1)]
    for source in (levels, by_file):
        np.testing.assert_array_equal(read(source, level=level), complex_wind(winds(seed=1)))


def test_levels_are_never_guessed(levels):
    for level, message in ((None, r"2 levels \(500, 850 hPa\)"), (700, "choose from 500, 850")):
        with pytest.raises(InputError, match=message):
            data.open_fields(levels, level)
    with pytest.raises(InputError, match="has no levels"):
        data.open_fields(winds(), 500)
    trained = data.find_field(data.open_fields(levels, 500), "wind")
    with pytest.raises(InputError, match="needed at 500 hPa"):
        data.match_field(data.open_fields(levels, 850), trained)


def test_several_levels_become_channels(levels):
    dataset = data.open_fields([levels, winds()], level=[500, 850])
    for name in ("wind", "u,v"):
        found = [field.variables for field in data.find_fields(dataset, name)]
        assert found == [("u_500", "v_500"), ("u_850", "v_850")]
    np.testing.assert_array_equal(dataset.t_850, levels.t[0])
    np.testing.assert_array_equal(dataset.t2m, winds().t2m)


def test_a_member_is_chosen(read):
    ensemble = xr.concat([winds(), winds(seed=1)], xr.DataArray([0, 7], dims="number"))
    np.testing.assert_array_equal(read(ensemble, member="7"), complex_wind(winds(seed=1)))
    with pytest.raises(InputError, match=r"2 members \(0, 7\).*--member"):
        read(ensemble)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("meters/second", "M/S", 10),
        ("ms-1", "m s^-1", 10),
        ("metres per second", "cm.s-1", 1000),
        ("km·h⁻¹", "m s$^{-1}$", 10 / 3.6),
        ("℃", "K", 283.15),
        ("kt", "km/h", 18.52),
        ("Deg C", "K", 283.15),
        ("degrees_Celsius", "degF", 50),
        ("Hectopascal(hPa)", "Pa", 1000),
        ("MB", "Pa", 1000),
        ("N m**-2", "Pa", 10),
        ("G/KG", "kg kg**-1", 0.01),
        ("%", "(0 - 1)", 0.1),
        ("psu", "PSU", 10),
    ],
)
def test_units_convert(source, target, expected):
    assert data.convert_units(np.array(10.0), source, target) == pytest.approx(expected)


@pytest.mark.parametrize(("source", "target"), [("m", "m2 s-2"), ("K", "m/s"), ("psu", "1")])
def test_unlike_units_are_refused(source, target):
    with pytest.raises(InputError, match="cannot be converted"):
        data.convert_units(np.ones(1), source, target)


def test_each_component_is_converted_from_its_own_units(read):
    raw = winds()
    raw["v10"] = (raw.v10 * 100).assign_attrs(units="cm/s")
    np.testing.assert_allclose(read(raw), complex_wind(winds()))


@pytest.fixture
def ocean():
    raw = winds(6)
    raw.u10[:, 2, 3] = raw.v10[:, 4, 5] = np.nan
    return raw


def read_masked(raw):
    dataset = data.open_fields(raw)
    wind = data.find_field(dataset, "wind")
    mask = data.missing_mask(dataset, wind)
    return mask, data.read_filled(dataset, wind, range(6), mask)


def test_a_fixed_mask_is_filled_and_the_input_is_left_alone(ocean):
    mask, values = read_masked(ocean)
    assert np.argwhere(mask).tolist() == [[2, 3], [4, 5]]
    np.testing.assert_array_equal(values, np.where(mask, 0, complex_wind(winds(6))))
    assert np.isnan(ocean.u10[:, 2, 3]).all()


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ((0, 1, 1), np.nan, "v10 has missing values at 2026-01-01 00:00"),
        ((3, 1, 1), np.inf, "v10 has infinite values at 2026-01-01 18:00"),
        (0, np.nan, "v10 is wholly missing at 2026-01-01 00:00"),
        (slice(None), np.nan, "v10 is wholly missing"),
    ],
)
def test_gaps_that_move_are_refused_with_the_variable_and_time(ocean, where, value, message):
    ocean.v10[where] = value
    with pytest.raises(InputError, match=message):
        read_masked(ocean)


def test_a_time_that_one_component_lacks_is_named(ocean):
    with pytest.raises(InputError, match="v10 is wholly missing at 2026-01-02 06:00"):
        read_masked([ocean[["u10"]], ocean[["v10"]].isel(time=slice(5))])


@pytest.mark.parametrize(
    ("kind", "u", "v"),
    [
        ("wind", "ugrdprs", "vgrdprs"),
        ("wind", "VAR_10U", "VAR_10V"),
        ("wind", "UBOT", "VBOT"),
        ("wind", "wind_x", "wind_y"),
        ("current", "water_u", "water_v"),
    ],
)
def test_names_of_particular_archives(kind, u, v):
    dataset = data.open_fields(winds().rename(u10=u, v10=v))
    assert data.find_field(dataset, kind).variables == (u, v)


def test_a_level_in_the_name_is_not_taken_for_another():
    field = data.find_field(data.open_fields(winds().rename(u10="U850", v10="V850")), "wind")
    with pytest.raises(InputError, match="needed at 850, but the data has it at 200"):
        data.match_field(data.open_fields(winds().rename(u10="U200", v10="V200")), field)
    stated = winds().rename(u10="ua", v10="va").assign_coords(plev=((), 850, {"units": "hPa"}))
    assert data.match_field(data.open_fields(stated), field).variables == ("ua", "va")
