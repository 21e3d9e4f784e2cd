import json

import numpy as np
import pytest
import xarray as xr
from training_data import as_options, fit, series, with_land
from typer.testing import CliRunner

import so3gpu
from so3gpu import InputError
from so3gpu.cli import app


@pytest.fixture(scope="module")
def trained():
    return fit(series(), input=["wind", "t2m"], until="2026-01-05", activation="quadratic")


def by_hand(forecast, truth, mean, grid):
    """Scores from labelled arrays of u10 and v10."""
    area = xr.DataArray(grid.area_weights, dims="latitude")

    def average(x):
        return x.weighted(area).mean(["latitude", "longitude"])

    def dot(a, b):
        return a.u10 * b.u10 + a.v10 * b.v10

    error, f, t = forecast - truth, forecast - mean, truth - mean
    return {
        "rmse": np.sqrt(average(dot(error, error)).mean()),
        "distance": average(np.sqrt(dot(error, error))).mean(),
        "acc": (average(dot(f, t)) / np.sqrt(average(dot(f, f)) * average(dot(t, t)))).mean(),
        "bias": [average(error[name]).mean() for name in ("u10", "v10")],
    }


@pytest.mark.parametrize("masked", [False, True])
def test_scores_of_each_lead_are_those_of_the_written_forecast(trained, masked):
    data = with_land(series()) if masked else series()
    trained = fit(data, until="2026-01-05") if masked else trained
    mean, test = data.isel(time=slice(16)).mean("time"), data.isel(time=[16, 17, 18, 20, 21, 22])
    result = trained.evaluate(data.drop_isel(time=[19, 23]), start="2026-01-05", steps=2)
    assert [(lead.lead, lead.pairs) for lead in result.leads] == [("6h", 4), ("12h", 2)]
    forecast = trained.predict(test, steps=2)
    for step, starts in enumerate([[16, 17, 20, 21], [16, 20]]):
        now = data.isel(time=starts)
        truth = data.isel(time=np.add(starts, step + 1)).assign_coords(time=now.time)
        model = forecast.isel(step=step).sel(time=now.time)
        for name, guess in {"model": model, "persistence": now, "blend": (now + mean) / 2}.items():
            for key, value in by_hand(guess, truth, mean, trained.task.grid).items():
                found = result.leads[step].scores["wind"][name][key]
                np.testing.assert_allclose(found, value, rtol=1e-4, atol=1e-5)


def test_details_add_up_to_the_score(trained):
    result = trained.evaluate(series())
    details, rmse = result.details["wind"], result.scores["wind"]["model"]["rmse"]
    rows = details.rmse_by_latitude["model"] ** 2 @ trained.task.grid.area_weights
    assert np.sqrt(rows) == pytest.approx(rmse)
    assert np.sqrt(details.spectra["model"].sum()) == pytest.approx(rmse, rel=0.02)
    np.testing.assert_allclose(details.truth.u10, series().u10[1], atol=1e-4)
    assert result.seen == 16


def test_an_exact_model_scores_alike_under_rotation(trained):
    result = trained.evaluate(series(rows=33), rotate=True)
    assert 0 < result.equivariance_error < 1e-5
    rotated, plain = (s["wind"]["model"]["rmse"] for s in (result.scores, result.unrotated))
    assert rotated != plain
    assert rotated == pytest.approx(plain, rel=1e-3)


def test_rotation_exposes_a_model_that_is_not_equivariant():
    class Drift(so3gpu.layers.Layer):
        def forward(self, x, training=True):
            return x[:, :1] * np.exp(0.3j * np.arange(-4, 5)), lambda dy: np.zeros_like(x)

    settings = {"lead": "6h", "lmax": 4, "epochs": 1, "quiet": True}
    result = so3gpu.train(series(), model=lambda **_: Drift(), **settings).evaluate(
        series(), rotate=True
    )
    assert result.equivariance_error > 0.3
    rotated, plain = (s["wind"]["model"]["rmse"] for s in (result.scores, result.unrotated))
    assert rotated > 1.2 * plain


def test_another_layout_with_other_names_and_units_gives_the_same_forecast():
    # Noise puts scales into the mean that a spectral regridding would lose.
    data = series() + np.random.default_rng(0).normal(size=(9, 16))
    data = series().copy(data={name: data[name].values for name in data})
    trained = fit(data, input=["wind", "t2m"], epochs=1)
    other = xr.Dataset(
        {
            "uas": (data.u10 * 3.6).assign_attrs(units="km/h"),
            "vas": (data.v10 * 3.6).assign_attrs(units="km/h"),
            "tas": (data.t2m - 273.15).assign_attrs(units="degC"),
        }
    )
    other = other.isel(latitude=slice(None, None, -1)).roll(longitude=5, roll_coords=True)
    expected, found = (trained.predict(d, steps=2) for d in (data, other))
    assert found.tas.units == "degC"
    assert abs(found.uas / 3.6 - expected.u10).max(skipna=False) < 1e-4
    assert abs(found.tas + 273.15 - expected.t2m).max(skipna=False) < 1e-3
    assert (found.uas - expected.u10).shape == expected.u10.shape
    scores = [trained.evaluate(d).scores["wind"]["model"]["rmse"] for d in (data, other)]
    assert scores[1] == pytest.approx(3.6 * scores[0], rel=1e-5)
    other.uas.attrs["units"] = other.vas.attrs["units"] = "Pa"
    with pytest.raises(InputError):
        trained.predict(other)


def test_a_finer_grid_gives_the_same_forecast_and_a_coarse_one_is_refused(trained):
    fine = trained.predict(series(rows=17)).isel(
        latitude=slice(0, None, 2), longitude=slice(0, None, 2)
    )
    xr.testing.assert_allclose(fine, trained.predict(series()), atol=1e-3)
    with pytest.raises(InputError, match=r"degree 5.*resolves only 4"):
        trained.predict(series(rows=6))


def test_a_target_need_not_be_in_the_data_and_past_frames_delay_the_first_start():
    trained = fit(series(), input="temperature", target="wind", history=2, epochs=1)
    forecast = trained.predict(series()[["t2m"]])
    assert list(forecast) == ["u10", "v10"]
    assert np.array_equal(forecast.time, series().time[1:])
    with pytest.raises(InputError, match="second step needs temperature"):
        trained.predict(series(), steps=2)


def test_missing_values_that_training_never_saw_are_refused(trained):
    with pytest.raises(InputError, match="missing values at 2026-01-01 00:00"):
        trained.predict(with_land(series()))


def test_the_command_line_from_training_to_a_forecast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    series().to_netcdf("[red]winds.nc")

    def run(*words):
        return CliRunner().invoke(app, [*words, "[red]winds.nc"], catch_exceptions=False).stdout

    log = run("train", *as_options(until="2026-01-05", activation="quadratic"), "--out", "[b]run")
    assert "chosen automatically" in log
    assert "[b]run" in log
    found = json.loads(run("evaluate", "--from", "2026-01-05", "--json", "[b]run"))
    assert list(found) == ["pairs", "equivariance_error", "scores"]
    assert found["pairs"] == 7
    assert list(found["scores"]["wind"]) == ["model", "persistence", "climatology", "blend"]
    assert all(list(row) == ["rmse", "distance"] for row in found["scores"]["wind"].values())
    leads = json.loads(run("evaluate", "--steps", "3", "--json", "[b]run"))["leads"]
    assert leads[2]["scores"]["wind"]["climatology"]["acc"] is None
    assert "unrotated" in run("evaluate", "--rotate", "[b]run")

    run("predict", "--steps", "2", "--out", "forecast.nc", "[b]run")
    written = xr.load_dataset("forecast.nc", decode_timedelta=True)
    assert written.u10.dims == ("time", "step", "latitude", "longitude")
    assert written.u10.units == "m s-1"
    xr.testing.assert_allclose(written, so3gpu.predict("[b]run", series(), steps=2))
    with pytest.raises(InputError, match="--overwrite"):
        run("predict", "--out", "forecast.nc", "[b]run")


def test_baselines_on_the_real_series(real_data):
    files = real_data / "series"
    trained = fit(files, lead="24h", until="2026-08-01", max_samples=4, validation=0.01, epochs=1)
    result = trained.evaluate(files, start="2026-08-01", details=False)
    assert result.pairs == 24
    right = {"persistence": (6.487, 4.623), "climatology": (6.417, 5.165), "blend": (5.604, 4.244)}
    for name, values in right.items():
        found = result.scores["wind"][name]
        assert (found["rmse"], found["distance"]) == pytest.approx(values, abs=6e-4)
