from datetime import timedelta

import numpy as np
import pytest
import xarray as xr
from training_data import fit, series, weights, with_land

import so3gpu
from so3gpu import Forecaster, InputError, SphereTransform, limits
from so3gpu.layers import Convolution, Sequential
from so3gpu.losses import area_weights
from so3gpu.spectrum import random_spectra
from so3gpu.training.loop import Trainer
from so3gpu.training.objective import Objective
from so3gpu.training.stepping import Pose, Stepper


def linear(lmax, in_spins, out_spins, seed, device, dtype):
    options = {"conjugates": True, "seed": seed, "device": device, "dtype": dtype}
    return Sequential(Convolution(lmax, in_spins, out_spins, **options))


class Probe(so3gpu.layers.Layer):
    """Returns its first channel, and keeps what it was shown."""

    def __init__(self, **_):
        super().__init__()
        self.shown = []

    def forward(self, x, training=True):
        self.shown.append(x)
        return x[:, :1], lambda dy: np.zeros_like(x)


def fit_own(data, factory, out=None, **settings):
    return so3gpu.train(
        data, out, model=factory, **{"lead": "6h", "lmax": 4, "epochs": 1, "quiet": True} | settings
    )


def test_training_beats_climatology_on_later_frames():
    data = series(80)
    trained = fit(data, until="2026-01-17", epochs=6, learning_rate=0.02, average=0.0)
    scores = trained.evaluate(data, start="2026-01-17").scores["wind"]
    assert scores["model"]["rmse"] < 0.9 * scores["climatology"]["rmse"]


def test_nothing_after_until_touches_the_run():
    data, other = series(), series()
    other["u10"][16:] = np.nan
    one, two = (fit(d, until="2026-01-05") for d in (data, other))
    assert np.array_equal(weights(one), weights(two))
    wind = (1j * data.u10 - data.v10).values[:16]
    climate, area = one.task.climates[0], one.task.grid.area_weights
    np.testing.assert_allclose(climate.mean, wind.mean(0), atol=1e-12)
    assert climate.scale == pytest.approx(np.sqrt(wind.var(0).mean(1) @ area))


@pytest.mark.parametrize(
    ("masked", "loss", "posed"),
    [(False, "area", True), (True, "area", True), (False, "paper", False)],
)
def test_gradient_of_a_rollout_from_past_frames(masked, loss, posed):
    data = with_land(series()) if masked else series()
    fields = {"input": ["wind", "t2m"], "target": ["t2m", "wind"], "history": 2, "rollout": 3}
    trained = fit_own(data, linear, dtype="float64", loss=loss, **fields)
    flat, rng = trained.model.flat, np.random.default_rng(0)
    objective = Objective(Stepper(trained.model, trained.task), trained.settings)
    spectra = random_spectra(4, [1, 0], 15, dtype="float64").reshape(3, 5, 2, 5, 9)
    batch = {"spectra": spectra, "values": rng.normal(size=(3, 5, 2, 9, 16)) + 0j}
    pose = Pose.draw([0], range(3), posed, posed)
    pose = Pose(np.array([True, False, True]), pose.rotations) if posed else pose
    value = objective.learn(batch, pose, 1.0)
    assert value == pytest.approx(objective.value(batch, pose))
    direction, start, ends = rng.normal(size=flat.value.size), flat.value.copy(), []
    for step in 1e-6, -1e-6:
        flat.value[:] = start + step * direction
        ends.append(objective.value(batch, pose))
    assert (ends[0] - ends[1]) / 2e-6 == pytest.approx(flat.grad @ direction, rel=1e-6)


def test_a_mirrored_sample_is_the_flipped_planet_with_the_same_latitude():
    data = with_land(series())
    flipped = data.copy(data={name: data[name].values[:, ::-1] for name in data})
    flipped["v10"] = flipped.v10.copy(data=-flipped.v10.values)
    shown = []
    for source, mirrored in (data, True), (flipped, False):
        trained = fit_own(source, Probe)
        stepper = Stepper(trained.model, trained.task)
        x = stepper.inputs.transform("analysis", stepper.inputs.read(source, [3]))
        y = stepper.step([x], Pose(np.array([mirrored])), training=False)[0]
        np.testing.assert_allclose(y, x, atol=1e-6)
        shown.append(trained.model.shown[-1])
    own = [f"{name} of wind" for name in ("mean", "spread", "mask")]
    assert trained.task.static_names == ["sin(latitude)", *own]
    np.testing.assert_allclose(*shown, atol=1e-5)


def test_a_scalar_that_changes_sign_in_a_mirror_is_not_mirrored_unasked(monkeypatch):
    from dataclasses import replace

    usual = so3gpu.models.PRESETS["default"]
    mirroring = replace(usual, recipe=replace(usual.recipe, mirror=True))
    monkeypatch.setitem(so3gpu.models.PRESETS, "default", mirroring)
    data = series().assign(vo=series().t2m.drop_attrs())
    chosen = {name: fit_own(data, Probe, target=name).settings.mirror for name in data}
    assert chosen == {"u10": True, "v10": False, "t2m": True, "vo": False}


def test_accumulation_equals_the_large_batch():
    common = {"batch_size": 5, "dropout": 0.2, "rotate": True, "mirror": True, "dtype": "float64"}
    whole, parts = (fit(series(), epochs=1, accumulate=n, **common) for n in (1, 3))
    np.testing.assert_allclose(weights(parts), weights(whole), atol=1e-10)
    assert parts.history[0]["train_loss"] == pytest.approx(whole.history[0]["train_loss"])


def test_the_best_weights_are_kept_and_patience_ends_the_run(tmp_path, monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0, 2.5, 0.0]), []

    def validate(trainer):
        seen.append(trainer.average.copy())
        return next(losses)

    monkeypatch.setattr(Trainer, "_validate", validate)
    trained = fit_own(series(), linear, tmp_path, epochs=5, patience=2)
    assert len(trained.history) == 4
    assert not np.array_equal(seen[1], seen[3])
    assert np.array_equal(weights(trained), seen[1])
    assert np.array_equal(weights(Forecaster.load(tmp_path, model=linear)), seen[1])
    with pytest.raises(InputError, match="same factory"):
        Forecaster.load(tmp_path)


def test_the_moving_average_is_what_is_kept(monkeypatch):
    path, step = [], so3gpu.optimizers.Adam.step

    def noting(adam):
        step(adam)
        path.append(adam.model.flat.value.copy())

    monkeypatch.setattr(so3gpu.optimizers.Adam, "step", noting)
    trained = fit_own(series(), linear, average=0.8)
    shares = 0.8 ** np.arange(len(path))[::-1]
    np.testing.assert_allclose(weights(trained), shares @ path / shares.sum(), atol=1e-5)


def test_values_under_the_mask_change_neither_loss_nor_gradient():
    data, other = with_land(series()), with_land(series())
    other["u10"] = other.u10.fillna(1e6)
    one, two = fit(data), fit(other)
    assert np.array_equal(weights(one), weights(two))
    assert one.history[-1]["validation_loss"] == two.history[-1]["validation_loss"]
    forecast = one.predict(data, steps=2)
    assert (forecast.u10.isnull() == data.u10.isnull()).all()
    assert np.isfinite(one.evaluate(data, rotate=True).scores["wind"]["model"]["rmse"])


def test_static_fields_come_from_any_grid():
    tasks = [
        fit_own(series(), Probe, static=series(rows=rows).t2m[0].drop_vars("time")).task
        for rows in (9, 13)
    ]
    assert tasks[0].static_names[-1] == "t2m"
    one, two = (task.statics[-1].ravel()[9:] for task in tasks)
    assert abs(np.vdot(one, two)) == pytest.approx(np.linalg.norm(one) * np.linalg.norm(two))
    with pytest.raises(InputError, match="changes with time"):
        fit_own(series(), Probe, static=series().t2m)


def test_a_same_time_task_trains_an_autoencoder_with_no_way_around_it():
    options = {"lead": "0h", "lmax": 7, "channels": 2, "latent_size": 30}
    trained = so3gpu.train(series(), epochs=1, quiet=True, **options)
    assert isinstance(trained.model, so3gpu.models.Autoencoder)
    assert not trained.task.static_names
    scores = trained.evaluate(series()).scores["wind"]
    assert list(scores) == ["model", "climatology", "truncation"]
    sphere, data = SphereTransform(trained.task.grid, trained.model.truncation_degree, 1), series()
    wind = (1j * data.u10 - data.v10).values
    lost = abs(sphere.synthesis(sphere.analysis(wind)) - wind) ** 2
    expected = np.sqrt(lost.mean((0, 2)) @ sphere.grid.area_weights)
    assert scores["truncation"]["rmse"] == pytest.approx(expected, rel=1e-4)


def test_levels_become_channels_and_the_choice_is_remembered():
    data = xr.concat([series(seed=k)[["u10", "v10"]] for k in range(3)], "level")
    data = data.rename(u10="u", v10="v").assign_coords(
        level=("level", [250, 500, 850], {"units": "hPa"})
    )
    with pytest.raises(InputError, match="--level"):
        fit_own(data, linear)
    assert list(fit_own(data, linear, level=[500, 850]).evaluate(data).scores) == [
        "wind_500",
        "wind_850",
    ]
    trained = fit_own(data, linear, level=500)
    assert trained.evaluate(data).to_json() == trained.evaluate(data.sel(level=500)).to_json()
    with pytest.raises(InputError, match="500"):
        trained.evaluate(data, level=850)


def holed():
    data = series()
    data["u10"][7, 2, 3] = np.nan
    return data


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        (lambda: "absent.nc", {}, "no such file"),
        (series, {"input": "humidity"}, "has no humidity"),
        (holed, {}, "u10 has missing values at 2026-01-02 18:00"),
        (lambda: series().isel(latitude=slice(4)), {}, "regional"),
        (series, {"lmax": 8}, "lmax 8 is above 7"),
        (series, {"lead": "5h"}, "no pairs at a lead of 5h.* 6h apart"),
        (series, {"lead": "-6h"}, "0h or more"),
        (series, {"until": "2025-01-01"}, "no pairs"),
        (series, {"history": 10**9}, "frames 6h apart"),
        (lambda: series(2), {}, "left for training"),
        (series, {"input": ["wind", "u10,v10"]}, "named twice"),
        (series, {"input": "t2m", "target": "wind", "rollout": 2}, "does not predict"),
        (series, {"model": "best"}, "no model 'best'"),
        (series, {"widths": 3}, "no option 'widths'"),
        (series, {"channels": "many"}, "check their values"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_folder(tmp_path, data, settings, words):
    with pytest.raises(InputError, match=words):
        fit(data(), tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())


def test_a_model_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="the output must have the shape"):
        fit_own(series(), Probe, target=["wind", "t2m"])


def test_a_job_that_cannot_fit_is_refused_before_the_data_is_read(monkeypatch):
    monkeypatch.setitem(limits._chosen, "memory", 10**6)
    with pytest.raises(InputError, match=r"training on .* needs about .* GB.*--accumulate"):
        fit(holed(), batch_size=16, rollout=4)


def test_a_refused_run_leaves_none_of_the_folders_that_it_made(tmp_path):
    with pytest.raises(InputError, match="no pairs"):
        fit(series(), tmp_path / "runs" / "first", lead="5h")
    assert not list(tmp_path.iterdir())


def test_a_source_can_be_rewritten_after_each_use(tmp_path):
    path = tmp_path / "winds.nc"
    series().to_netcdf(path)
    forecaster = fit(path, epochs=1)
    for use in forecaster.evaluate, forecaster.predict:
        series(seed=1).to_netcdf(path)
        use(path)
    series().to_netcdf(path)
    assert (
        forecaster.evaluate(path).scores["wind"]["model"]
        == (forecaster.evaluate(series()).scores["wind"]["model"])
    )


def test_the_spread_is_a_static_field_and_a_fixed_field_has_none():
    data = series()
    data["t2m"] = data.t2m[0].drop_vars("time").broadcast_like(data.u10)
    task = fit(data, input=["wind", "t2m"], epochs=1).task
    statics = dict(zip(task.static_names, task.statics, strict=True))
    spread = np.sqrt(data.u10.var("time") + data.v10.var("time")).values
    weights = area_weights(task.grid)
    spread -= (weights * spread).sum()
    spread /= np.sqrt((weights * spread**2).sum())
    expected = SphereTransform(task.grid, task.lmax, 0).analysis(spread)
    np.testing.assert_allclose(statics["spread of wind"], expected, atol=1e-5)
    assert not statics["spread of t2m"].any()


def test_a_model_that_learned_both_mirror_images_forecasts_their_mean():
    forecaster = fit(series(), mirror=True, epochs=1)
    frames = [random_spectra(5, [1], 2, seed=1)]
    one_way = Stepper(forecaster.model, forecaster.task)
    plain, mirrored = (
        next(one_way.forecast(frames, 1, Pose(np.full(2, way)))) for way in (False, True)
    )
    assert abs(plain - mirrored).max() > 1e-4
    both = next(forecaster.stepper(forecaster.task).forecast(frames, 1))
    np.testing.assert_allclose(both, (plain + mirrored) / 2, atol=1e-6)
    autoencoder = fit(series(), mirror=True, epochs=1, lead="0h", lmax=7)
    assert not autoencoder.stepper(autoencoder.task).both_ways


def test_the_times_of_other_variables_do_not_matter():
    data = series()
    wind = data[["u10", "v10"]].isel(time=slice(0, 20, 2))
    alone, beside = (fit(x, lead="12h", epochs=1) for x in (wind, [wind, data.t2m]))
    np.testing.assert_array_equal(weights(beside), weights(alone))
    assert alone.evaluate([wind, data.t2m]).to_json() == alone.evaluate(wind).to_json()
    xr.testing.assert_identical(alone.predict([wind, data.t2m]), alone.predict(wind))


def test_settings_may_be_pythons_own_objects():
    data = series()
    spelled = fit(data, input="u10,v10", lead="24h", until="2026-01-06", epochs=1)
    given = fit(data, input=[("u10", "v10")], lead=timedelta(1), until=data.time[20], epochs=1)
    np.testing.assert_array_equal(weights(given), weights(spelled))
    assert given.evaluate(data, start=data.time[16]).pairs == 4


@pytest.mark.parametrize("model", [Probe(), lambda lmax: Probe()])
def test_a_model_that_is_no_factory_is_refused(model):
    with pytest.raises(InputError, match="takes a function that builds a layer"):
        so3gpu.train(series(), model=model, lmax=5, quiet=True)


def test_a_static_field_with_levels_is_refused_with_a_remedy_that_works():
    data = series()
    with pytest.raises(InputError, match=r"several levels or members.*so3gpu extract"):
        fit(data, static=data.t2m[0].expand_dims(level=[500, 850]))
