"""The study, at a size that shows only that its parts fit."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import so3gpu
from so3gpu.data import open_fields
from so3gpu.spectrum import random_spectra
from so3gpu.training.samples import find_samples
from validation.checks.measures import perturbed, slope_error
from validation.checks.setting import Setting
from validation.experiments import era5, tables
from validation.experiments.__main__ import app
from validation.experiments.planar import Planar
from validation.experiments.study import RATES, Effort, Study


def study(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def series(names, times, rows):
    coords = {
        "time": times,
        "latitude": np.linspace(90, -90, rows),
        "longitude": np.linspace(0, 360, 2 * rows - 2, endpoint=False),
    }
    shape = (len(names), *map(len, coords.values()))
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    return xr.Dataset({k: (list(coords), x) for k, x in zip(names, noise, strict=True)}, coords)


@pytest.fixture
def winds(tmp_path):
    times = np.datetime64("2026-01-01", "ns") + np.arange(20) * era5.DAY
    series(["u10", "v10", "t2m"], times, 9).to_netcdf(tmp_path / "winds.nc")
    return tmp_path / "winds.nc"


def test_study_of_a_users_file_resumes_and_refuses_other_settings(winds, tmp_path):
    pytest.importorskip("torch")
    out = tmp_path / "study"
    words = winds, "--out", out, "--quick", "--scalar", "t2m", "--lmax", 5, "--epochs", 1
    words += "--task", "scalar"
    assert study(*words, "--model", "paper").exit_code == 0
    assert "not empty" in study(*words).output
    assert "another seed" in study(*words, "--resume", "--seed", 1).output

    result = study(*words, "--resume")
    assert result.exit_code == 0
    assert "training scalar/paper" not in result.output
    results = json.loads((out / "results.json").read_text())
    found = results["tasks"]["scalar"]["models"]
    assert len(found) == 5
    assert found["cnn-static"]["NR"]["parameters"] >= found["default"]["NR"]["parameters"]
    assert found["cnn"]["NR"]["parameters"] >= found["paper"]["NR"]["parameters"]
    for name, runs in found.items():
        assert [runs[run]["settings"]["rotate"] for run in ("NR", "R")] == [False, True]
        assert runs["smaller"][0]["training_pairs"] < runs["NR"]["training_pairs"]
        assert runs["NR"]["settings"]["validate_until"] == results["tasks"]["scalar"]["period"][2]
        assert (runs["NR"]["equivariance_error"] > 0.5) == name.startswith("cnn")
        assert f"| {tables.score(runs, 'NR/R'):.3f} (" in result.output
    assert (out / "tables.md").read_text(encoding="utf-8") in result.output
    assert all((out / f"{name}.png").stat().st_size for name in ("rotation", "training_size"))


@pytest.mark.parametrize("best", RATES)
def test_search_finds_the_best_rate_and_tries_the_cnn_without_mirrors(best, monkeypatch):
    def train(task, model, choice):
        loss = abs(np.log(choice["learning_rate"] / best))
        return {"choice": choice, "validation_loss": loss, "settings": {"mirror": True}}

    runs = Study(Path(), Effort(1, 1), "cpu", print)
    monkeypatch.setattr(runs, "_train", train)
    assert runs._search(None, "cnn")[-1]["choice"] == {"learning_rate": best, "mirror": False}


@pytest.mark.parametrize("autoencoder", [False, True])
def test_cnn_has_true_gradients_and_is_circular_in_longitude(autoencoder):
    pytest.importorskip("torch")
    cnn = perturbed(Setting(), lambda **where: Planar(7, [1, 0], [0, 1], autoencoder, **where))
    x, dy = (random_spectra(7, spins, dtype="float64") / 8 for spins in ([1, 0], [0, 1]))
    y, backward = cnn.forward(x)
    backward(dy)
    start = cnn.flat.value.copy()

    def loss_after(change):
        cnn.flat.value[...] = start + change
        return np.vdot(cnn(x), dy).real

    half_turn = so3gpu.spectrum.parity(np.arange(-7, 8))
    np.testing.assert_allclose(cnn(x * half_turn), y * half_turn, atol=1e-10)
    assert slope_error(loss_after, cnn.flat.grad) < 1e-5


@pytest.mark.parametrize("lmax", [7, 23, 31, 47, 179])
def test_cnn_autoencoder_has_at_most_512_numbers_in_the_middle(lmax):
    torch = pytest.importorskip("torch")
    from validation.experiments.cnn import Autoencoder

    network = Autoencoder(2, 2, lmax, 4, 4)
    image = torch.zeros(1, 2, network.rows, 2 * network.rows)
    assert 490 < network.encode(image).numel() == network.latent_size <= 512
    assert network(image).shape == image.shape


def test_the_papers_protocol_on_a_store_like_arco_era5(tmp_path):
    pytest.importorskip("zarr")
    days = ["1999-01-01", "2000-01-01", "2009-01-08", "2015-01-01", "2020-01-08", "2023-12-31"]
    hours = np.array([11, 12, 36], "timedelta64[h]")
    times = np.add.outer(np.array(days, "datetime64[ns]"), hours).ravel()
    store = series(list(era5.VARIABLES.values()), times, 241)
    store["2m_temperature"][:] = 280 + 20 * np.sin(np.radians(store.latitude))
    store["temperature"] = store["2m_temperature"].expand_dims(level=[500, 850], axis=1)
    store.to_zarr(tmp_path / "arco.zarr", zarr_format=2)

    forecasts, same_time = era5.extract([str(tmp_path / "arco.zarr")], tmp_path / "study/era5")
    sample = open_fields(forecasts.data)
    assert dict(sample.sizes) == {"time": 8, "latitude": 181, "longitude": 360}
    assert abs(sample.t2m - 280 - 20 * np.sin(np.radians(sample.latitude))).max() < 1e-3
    noons = np.array([f"{days[k]}T12" for k in (1, 2, 4, 5)], "datetime64[ns]")
    np.testing.assert_array_equal(same_time.dataset.time, noons)
    np.testing.assert_array_equal(sample.time[find_samples(sample, "24h", 1, 1)[:, 0]], noons)

    words = "--paper", "--quick", "--resume", "--lmax", 5, "--epochs", 1, "--task", "autoencoder"
    result = study(tmp_path / "arco.zarr", "--out", tmp_path / "study", *words, "--model", "paper")
    assert "2 training and 1 test pairs" in result.output
    assert "| truncation |" in result.output


def test_the_papers_sample_has_52_weeks_or_365_days_a_year():
    assert [len(era5.starts(year)) for year in (2000, 2021, 2022)] == [52, 52, 365]
    assert set(np.diff(era5.starts(2004))) == {7 * era5.DAY}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--paper"], "100 m wind"),
        (["--test-from", "2030-01-01"], "20 of the 20 frames"),
        (["--scalar", "snow"], "snow"),
        (["--task", "rain"], "no task 'rain'"),
    ],
)
def test_bad_input_is_refused_before_any_training(winds, tmp_path, words, message):
    result = study(winds, "--out", tmp_path / "study", "--model", "paper", *words)
    assert (result.exit_code, message in result.output) == (1, True)
    assert not (tmp_path / "study").exists()
