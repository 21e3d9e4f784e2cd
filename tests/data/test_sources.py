"""Formats, damaged files, and reading no more than is asked for."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import netCDF4
import numpy as np
import pytest
import xarray as xr
from sample_fields import complex_wind, winds

from so3gpu import InputError, data
from so3gpu.data import reader


@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize(
    "form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "NETCDF4"]
)
def test_truncated_netcdf_is_refused(read, save, form, unlimited):
    path = save(winds(), format=form, engine="netcdf4", unlimited_dims=unlimited)
    np.testing.assert_array_equal(read(path), complex_wind(winds()))
    whole = path.read_bytes()
    for size in (20, len(whole) // 2, len(whole) - 4):
        cut = path.with_name(f"{size}.nc")
        cut.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"truncated.*again"):
            data.open_fields(cut)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Log in</html>", "not netCDF, GRIB"),
        (b"PK\x03\x04 ", "truncated"),
    ],
)
def test_other_content_is_refused_even_within_a_pattern(save, tmp_path, content, message):
    save(winds())
    (tmp_path / "bad.nc").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.nc.*{message}"):
        data.open_fields(str(tmp_path / "*"))


def test_folders_patterns_and_odd_names(read, save, tmp_path):
    clean = winds(20)
    for frame in range(20):
        save(clean.isel(time=[frame]), f"wind [{frame}].nc")
    (tmp_path / "README.txt").write_text("Converted from GRIB files.")
    for source in (tmp_path, str(tmp_path / "*"), tmp_path.glob("*.nc")):
        np.testing.assert_array_equal(read(source), complex_wind(clean))
    assert len(read(tmp_path / "wind [3].nc")) == 1
    with pytest.raises(InputError, match="no such file"):
        data.open_fields(tmp_path / "*.grib")
    with pytest.raises(InputError, match="no files"):
        data.open_fields([])


def test_frames_that_were_never_written_are_missing(save):
    path = save(winds(), unlimited_dims=["time"], encoding={"t2m": {"_FillValue": None}})
    with netCDF4.Dataset(path, "a") as file:
        file["time"][4] = 24
    dataset = data.open_fields(path)
    with pytest.raises(InputError, match="t2m is wholly missing at 2026-01-02 00:00"):
        data.read_filled(dataset, data.find_field(dataset, "t2m"), range(5))


def test_chunks_of_many_frames_are_unpacked_once(save, monkeypatch):
    clean, fetched = winds(12), []
    path = save(clean, encoding={"t2m": {"zlib": True, "chunksizes": (5, 4, 4)}})
    fetch = reader._fetch
    monkeypatch.setattr(reader, "_LIBRARY_CACHE", 0)
    monkeypatch.setattr(reader, "_fetch", lambda *args: fetched.append(args) or fetch(*args))
    dataset = data.open_fields(path)
    np.testing.assert_array_equal([frame.values for frame in dataset.t2m], clean.t2m)
    assert len(fetched) == 3
    np.testing.assert_array_equal(dataset.t2m[[11, 0, 6, 4]], clean.t2m[[11, 0, 6, 4]])


def write_grib(path, messages, edition=2):
    """Constant fields: each message is a dictionary of ecCodes keys, with its ``value``."""
    pytest.importorskip("cfgrib")
    import eccodes

    grid = {
        "Ni": 12,
        "Nj": 7,
        "iDirectionIncrementInDegrees": 30,
        "jDirectionIncrementInDegrees": 30,
    }
    for corner, (lat, lon) in {"First": (90, 0), "Last": (-90, 330)}.items():
        grid[f"latitudeOf{corner}GridPointInDegrees"] = lat
        grid[f"longitudeOf{corner}GridPointInDegrees"] = lon
    with path.open("wb") as file:
        for message in messages:
            handle = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
            for key, setting in (grid | {"dataDate": 20260101, "dataTime": 0} | message).items():
                if key != "value":
                    eccodes.codes_set(handle, key, setting)
            eccodes.codes_set_values(handle, np.full(84, float(message["value"])))
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)
    return path


@pytest.mark.parametrize("edition", [1, 2])
def test_grib_is_read_without_leaving_an_index(read, tmp_path, edition):
    messages = [
        {"shortName": name, "level": level, "step": step, "value": sign * (level + step)}
        for step in (6, 0)
        for name, sign, levels in (("u", 1, (300, 500, 850)), ("v", -1, (500, 850)))
        for level in levels
    ]
    path = write_grib(tmp_path / "forecast", messages, edition)
    np.testing.assert_array_equal(read(path, level=500)[:, 0, 0], [500 + 500j, 506 + 506j])
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        data.open_fields(path, level=500)


def test_one_grib_name_on_two_kinds_of_level_gives_two_winds(read, tmp_path):
    kinds = [{"level": 500, "value": 1}, {"typeOfLevel": "tropopause", "value": 2}]
    path = write_grib(tmp_path / "a", [{"shortName": n} | kind for n in "uv" for kind in kinds])
    with pytest.raises(InputError, match="could be u,v or u_tropopause,v_tropopause"):
        read(path)
    assert read(path, level=500)[0, 0, 0] == -1 + 1j
    assert read(path, "u_tropopause,v_tropopause")[0, 0, 0] == -2 + 2j


def test_duplicates_within_a_grib_file_must_agree(read, tmp_path):
    message = {"shortName": "t", "level": 500, "value": 250}
    assert read(write_grib(tmp_path / "same", [message, message]), "t").shape == (1, 7, 12)
    with pytest.raises(InputError, match=r"t in .* conflicting duplicates at 2026-01-01 00:00"):
        read(write_grib(tmp_path / "differ", [message, message | {"value": 251}]), "t")


@pytest.fixture(scope="module")
def arco(tmp_path_factory):
    """A store laid out like ARCO-ERA5: hundreds of variables, and 4 of 100,000 hours filled."""
    zarr = pytest.importorskip("zarr")
    path, clean = tmp_path_factory.mktemp("cloud") / "era5.zarr", winds()
    attrs = {"valid_time_start": "1900-01-02", "valid_time_stop": "1900-01-03"}
    group = zarr.open_group(path, mode="w", zarr_format=2, attributes=attrs)
    axes = {"time": np.arange(100_000), "level": np.array([500, 850])}
    axes |= {name: clean[name].values.astype("f4") for name in ("latitude", "longitude")}
    for name, values in axes.items():
        units = {"time": "hours since 1900-01-01", "level": "Hectopascal(hPa)"}.get(name, "degrees")
        attributes = {"_ARRAY_DIMENSIONS": [name], "units": units}
        group.create_array(name, data=values, fill_value=None, attributes=attributes)
    names = [f"{height}{c}_component_of_wind" for height in ("10m_", "100m_", "") for c in "uv"]
    for name in names + [f"mean_surface_flux_number_{number}" for number in range(200)]:
        dims = [dim for dim in axes if dim != "level" or name[0] in "uv"]
        shape = [axes[dim].size for dim in dims]
        array = group.create_array(
            name,
            shape=shape,
            chunks=(1, *shape[1:]),
            dtype="f8",
            fill_value=np.nan,
            attributes={"_ARRAY_DIMENSIONS": dims, "units": "m s**-1"},
        )
        if name.startswith("100m"):
            array[24:28] = clean[f"{name[5]}10"].values
    zarr.consolidate_metadata(path, zarr_format=2)
    return path


def test_a_cloud_store_needs_no_level_for_surface_fields(arco):
    dataset = data.open_fields(arco)
    assert dataset.sizes["time"] == 48
    with pytest.raises(InputError, match=r"10m_u_component_of_wind,10m_v.* or .*"):
        data.find_field(dataset, "wind")
    with pytest.raises(InputError, match="2 levels"):
        data.find_field(dataset, "u_component_of_wind,v_component_of_wind")
    wind = data.find_field(dataset, "100m_u_component_of_wind,100m_v_component_of_wind")
    assert (wind.quantity, wind.level) == ("wind", "100 m")
    np.testing.assert_array_equal(data.read_filled(dataset, wind, range(4)), complex_wind(winds()))
    with pytest.raises(InputError, match="wholly missing at 1900-01-02 04:00"):
        data.read_filled(dataset, wind, [3, 4])


def test_a_url_is_asked_only_for_the_frames_that_are_read(arco):
    pytest.importorskip("aiohttp")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=arco.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            dataset = data.open_fields(f"{url}/era5.zarr")
            assert not [path for path in requests if "wind" in path or "flux" in path]
            requests.clear()
            field = data.find_field(dataset, "100m_u_component_of_wind")
            values = data.read_values(dataset, field, [3, 0])
            assert sorted(path.rpartition("/")[2] for path in requests) == ["24.0.0", "27.0.0"]
            with pytest.raises(InputError, match="address is that of a Zarr store") as refusal:
                data.open_fields(f"{url}/absent.zarr?token=hidden")
        finally:
            server.shutdown()
    np.testing.assert_array_equal(values, winds().u10[[3, 0]])
    assert "hidden" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_zarr_3_under_any_name(read, tmp_path):
    pytest.importorskip("zarr")
    winds().to_zarr(tmp_path / "store", zarr_format=3, consolidated=False)
    np.testing.assert_array_equal(read(tmp_path / "store"), complex_wind(winds()))


def test_opening_an_opened_dataset_changes_nothing():
    raw = winds().expand_dims(level=[500, 850])
    once = data.open_fields(raw, level=500)
    xr.testing.assert_identical(data.open_fields(once.copy(deep=True), level=500), once)


@pytest.mark.parametrize("source", [None, np.zeros((3, 4)), [3], {"u10": "winds.nc"}])
def test_what_is_no_source_is_refused(source):
    with pytest.raises(InputError, match="give paths, or an xarray"):
        data.open_fields(source)


def test_only_the_latest_files_stay_open(read, save):
    whole = winds(frames=reader._OPEN_FILES + 2)
    paths = [save(whole.isel(time=[k]), f"{k:02}.nc") for k in range(whole.sizes["time"])]
    dataset = data.open_fields(paths)
    np.testing.assert_array_equal(dataset.t2m, whole.t2m)
    whole.to_netcdf(paths[0])  # netCDF refuses to replace a file that is open.
    dataset.close()
    whole.to_netcdf(paths[-1])
