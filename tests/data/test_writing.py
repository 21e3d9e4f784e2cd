import numpy as np
import pytest
import xarray as xr
from sample_fields import winds

from so3gpu import InputError, data
from so3gpu.atomic import atomic_write


def test_packing_is_not_inherited(save, tmp_path):
    packing = {"dtype": "i2", "scale_factor": 1e-3, "_FillValue": -32767}
    opened = xr.load_dataset(save(winds(), encoding={"u10": packing}))
    opened.u10.attrs["valid_range"] = [-32, 32]
    opened.u10.values *= 1000
    data.write_netcdf(opened, tmp_path / "out.nc")
    stored = xr.load_dataset(tmp_path / "out.nc", decode_cf=False)
    np.testing.assert_array_equal(stored.u10, opened.u10)
    assert stored.u10.attrs.keys() == {"units", "_FillValue"}
    assert stored.latitude.units == "degrees_north"
    assert stored.Conventions.startswith("CF")


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_pieces_make_the_whole(tmp_path, calendar):
    times = xr.date_range("2026-02-28", periods=4, freq="25h", calendar=calendar)
    steps = np.array([6, 12], "timedelta64[h]").astype("timedelta64[ns]")
    whole = winds().assign_coords(time=times).expand_dims(step=steps, axis=1).copy(deep=True)
    whole.u10[3, 0, 0, 0] = np.nan
    data.write_pieces((whole.isel(time=part) for part in ([0], [1, 2], [3])), tmp_path / "out.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "out.nc", decode_timedelta=True), whole)


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path):
    def failing():
        yield winds()
        raise KeyboardInterrupt

    path = tmp_path / "out.nc"
    path.write_text("precious")
    with pytest.raises(InputError, match=r"exists.*--overwrite"):
        data.write_pieces(failing(), path)
    with pytest.raises(KeyboardInterrupt):
        data.write_pieces(failing(), path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "precious")
    data.write_netcdf(winds(), path, overwrite=True)
    xr.testing.assert_equal(xr.load_dataset(path), winds())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "new" / "model.h5"
    with pytest.raises(InputError, match="exists"), atomic_write(path) as partial:
        partial.write_text("mine")
        assert not list(path.parent.glob("*.h5"))
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_a_failed_write_leaves_no_new_folder(tmp_path):
    with pytest.raises(InputError, match="nothing to write"):
        data.write_pieces([], tmp_path / "new" / "inner" / "out.nc")
    assert not list(tmp_path.iterdir())
