"""Training, scoring and prediction on a GPU, and checkpoints that move between devices."""

import numpy as np
import pytest

from so3gpu import Forecaster, Grid, evaluate, predict, train
from so3gpu.data.simulator import simulate
from so3gpu.training.cache import Cache
from so3gpu.training.loop import Trainer

SMALL = {
    "lmax": 5,
    "blocks": 2,
    "channels": 2,
    "epochs": 2,
    "dtype": "float64",
    "quiet": True,
    "batch_size": 2,
}
SMALL |= {"lead": "6h", "input": ["wind", "height"], "target": ["wind", "height"], "batch_size": 2}
EVERYTHING = {"history": 2, "rollout": 2, "mirror": True, "rotate": True, "average": 0.9}
EVERYTHING |= {"loss": "paper", "dropout": 0.1, "accumulate": 2, "weight_decay": 0.1}


@pytest.fixture(scope="module")
def data():
    return simulate(10, lmax=15, grid=Grid.equiangular(17))


def weights(forecaster):
    return forecaster.model.backend.to_host(forecaster.model.flat.value)


@pytest.fixture(params=["resident", "streamed"])
def records(request, monkeypatch):
    """Whether the training data fits on the device."""
    if request.param == "streamed":
        monkeypatch.setattr(Cache, "keep_on_device", lambda *_: None)
    return {} if request.param == "resident" else EVERYTHING


def test_training_learns_what_the_cpu_learns(gpu, data, records):
    on_gpu, on_cpu = (train(data, device=device, **SMALL, **records) for device in (gpu, "cpu"))
    assert on_gpu.model.backend.device == gpu
    np.testing.assert_allclose(weights(on_gpu), weights(on_cpu), atol=1e-7)


def test_no_step_waits_for_the_device(ledger, data, records, monkeypatch):
    step, waits = Trainer._step, []

    def counted(*arguments):
        with ledger.counting() as counts:
            step(*arguments)
        waits.append(counts.waits)

    monkeypatch.setattr(Trainer, "_step", counted)
    train(data, device="cuda:1", **SMALL, **records)
    # The first step builds the tables.
    assert len(waits) > 2 and not any(waits[1:])


def test_a_checkpoint_scores_and_predicts_alike_on_both(gpu, data, tmp_path):
    train(data, tmp_path / "run", device=gpu, **SMALL)
    scores, forecasts = [], []
    for device in (gpu, "cpu"):
        forecaster = Forecaster.load(tmp_path / "run", device)
        found = evaluate(forecaster, data, steps=2, rotate=True)
        scores.append([rows[name]["rmse"] for rows in found.scores.values() for name in rows])
        forecasts.append(predict(forecaster, data, steps=2).to_dataarray().values)
    assert scores[0] == pytest.approx(scores[1], rel=1e-6)
    np.testing.assert_allclose(*forecasts, rtol=1e-5, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("first", ["gpu", "cpu"])
def test_a_run_resumes_on_the_other_device(gpu, data, tmp_path, monkeypatch, first):
    devices = (gpu, "cpu") if first == "gpu" else ("cpu", gpu)
    whole, finish = train(data, **SMALL), Trainer._finish_epoch

    def interrupted(trainer):
        finish(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_finish_epoch", interrupted)
        train(data, tmp_path / "run", device=devices[0], **SMALL)
    resumed = train(data, tmp_path / "run", device=devices[1], resume=True, quiet=True)
    np.testing.assert_allclose(weights(resumed), weights(whole), atol=1e-7)
