"""The commands that inspect files and write functions of their fields."""

import json
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from sample_fields import winds
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from so3gpu import Grid, InputError, data, fields, set_memory_budget
from so3gpu.cli import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    winds().to_netcdf("winds.nc")


def run(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def written(line):
    run(f"{line} --out out.nc --overwrite")
    return xr.load_dataset("out.nc")


def test_inspect_reports_what_it_found():
    raw = winds(8).isel(time=[0, 1, 2, 5, 6, 7]).expand_dims(level=[500, 850]).copy(deep=True)
    raw.u10[..., 0, :6] = raw.v10[..., 0, :6] = raw.t2m[:, 4] = raw.t2m[:, 2, 1, 1] = np.nan
    raw.t2m.attrs["units"] = "[bold]K\x1b[2J"
    raw.to_netcdf("gaps.nc")
    text = " ".join(run("inspect gaps.nc").split())
    for fact in (
        "equiangular, 7 x 12",
        "lmax 5",
        "6 frames from 2026-01-01 00:00 to 2026-01-02 18:00, every 6h",
        "2 frames absent: 2 after 2026-01-01 12:00",
        "level 500, 850",
        "u10,v10 wind 1 m s-1 each level 7.14%, a fixed mask",
        "[bold]K?[2J",
        "moving at 2026-01-01 12:00; 1 frame wholly missing (2026-01-02 12:00)",
    ):
        assert fact in text
    summary = json.loads(run("inspect gaps.nc --json --field wind --level 850"))
    assert [(f["spin"], f["axes"]) for f in summary["fields"]] == [(1, [])]


def test_inspect_sees_months_as_one_step():
    months = xr.date_range("2026-01-01", periods=6, freq="MS")[[0, 1, 2, 5]]
    winds().assign_coords(time=months).to_netcdf("monthly.nc")
    time = json.loads(run("inspect monthly.nc --json"))["time"]
    assert (time["step"], time["gaps"]) == ("month", [{"after": "2026-03-01 00:00", "frames": 2}])


def test_commands_write_what_the_functions_return():
    clean = winds()
    u, v, turn = clean.u10, clean.v10, Rotation.from_euler("ZYZ", [10, -20, 30], degrees=True)
    potentials = [fields.stream_function(u, v), fields.velocity_potential(u, v)]
    for line, arrays in {
        "extract --from 2026-01-01T06 --every 12h": clean.isel(time=[1, 3]).values(),
        "regrid --to gaussian:4": fields.regrid(clean, Grid.gaussian(4)).values(),
        "regrid --to out.nc --field wind": fields.regrid((u, v), Grid.gaussian(4)),
        "rotate --euler 10 -20 30": fields.rotate(clean, turn).values(),
        "truncate --lmax 2 --field t2m": [fields.truncate(clean.t2m, 2)],
        "vorticity --radius 2": [fields.vorticity(u, v, 2)],
        "divergence --lmax 3": [fields.divergence(u, v, lmax=3)],
        "gradient": fields.gradient(clean.t2m),
        "helmholtz": [*potentials, *fields.helmholtz(u, v).values()],
        "spectrum": fields.power_spectra(u, v).values(),
    }.items():
        result = written(f"{line} winds.nc")
        xr.testing.assert_allclose(result, xr.Dataset({a.name: a for a in arrays}), atol=1e-18)
        assert all(array.attrs["units"] for array in result.values())


def test_levels_that_are_not_chosen_are_all_written():
    winds().expand_dims(level=[500, 850]).to_netcdf("levels.nc")
    assert written("vorticity levels.nc").vorticity.sizes["level"] == 2
    assert len(written("vorticity levels.nc --level 500 --level 850")) == 2


def test_a_static_field_stays_static():
    winds().t2m.isel(time=0, drop=True).rename("z").to_netcdf("orography.nc")
    assert written("regrid orography.nc --to 45").z.shape == (5, 8)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("truncate --lmax 2 --out winds.nc", "exists"),
        ("regrid --to 7 --out out.nc", "not a grid"),
        ("vorticity --field t2m --out out.nc", "needs a vector"),
        ("extract --from 2027 --out out.nc", "no frame is left"),
        ("truncate --lmax -1 --out out.nc", "lmax"),
    ],
)
def test_a_refused_command_writes_nothing(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        run(f"{line} winds.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["winds.nc"]


def test_a_series_larger_than_the_budget_streams():
    block = winds(25, 61, 120)[["u10", "v10"]]
    later = (block.time + k * np.timedelta64(150, "h") for k in range(12))
    data.write_pieces((block.assign_coords(time=time) for time in later), "long.nc")
    budget = 12 * block.nbytes // 2
    run("vorticity long.nc --until 2026-01-02 --out warm.nc")
    set_memory_budget(budget)
    tracemalloc.start()
    try:
        run("vorticity long.nc --out out.nc")
        series = data.open_fields("long.nc")
        power = fields.power_spectra(series.u10, series.v10)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        set_memory_budget(None)
    assert peak < budget
    expected = fields.power_spectra(block.u10, block.v10).rotational_power
    np.testing.assert_allclose(power.rotational_power[-25:], expected)
    with xr.open_dataset("out.nc") as result:
        np.testing.assert_allclose(result.vorticity[-25:], fields.vorticity(block.u10, block.v10))
