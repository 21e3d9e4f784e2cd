import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from training_data import COMMAND, ONE_THREAD, as_options, fit, series, weights

import so3gpu
from so3gpu import Forecaster, InputError
from so3gpu.optimizers import Adam
from so3gpu.training import survey
from so3gpu.training.cache import Cache
from so3gpu.training.checkpoint import Checkpoint
from so3gpu.training.folder import claim
from so3gpu.training.loop import Trainer

RANDOM = {"dropout": 0.2, "mirror": True, "rotate": True, "average": 0.9}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    fit(series(), folder, **RANDOM)
    return folder


def assert_same_run(one, other):
    one, other = Checkpoint.read(one), Checkpoint.read(other)
    np.testing.assert_equal(one.arrays, other.arrays)
    histories = [[row | {"seconds": 0} for row in run.values["history"]] for run in (one, other)]
    assert histories[0] == histories[1]


def after_step(monkeypatch, number, action):
    step = Adam.step

    def stepping(adam):
        step(adam)
        if adam.steps == number:
            action(adam)

    monkeypatch.setattr(Adam, "step", stepping)


@pytest.mark.parametrize(
    ("step", "number"), [(3, signal.SIGINT), (5, signal.SIGTERM), (7, signal.SIGINT)]
)
def test_a_signal_saves_and_the_resumed_run_ends_bit_for_bit(
    unbroken, tmp_path, monkeypatch, capsys, step, number
):
    after_step(monkeypatch, step, lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        fit(series(), tmp_path, **RANDOM)
    so3gpu.train(series(), tmp_path, resume=True)
    assert f"resumed at step {step}\n" in capsys.readouterr().out
    assert_same_run(tmp_path, unbroken)


def test_a_signal_during_validation_loses_nothing(unbroken, tmp_path, monkeypatch):
    validate = Trainer._validate
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_validate", lambda t: signal.raise_signal(2) or validate(t))
        fit(series(), tmp_path, **RANDOM)
    fit(series(), tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


@posix
def test_real_runs_killed_at_many_moments_end_where_an_unbroken_one_does(tmp_path):
    series().to_netcdf(tmp_path / "winds.nc")
    script = Path(__file__).with_name("killed_runs.py")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=ONE_THREAD, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    steps = [int(word) for word in done.stdout.split()]
    assert steps == sorted(steps)
    assert len(set(steps)) >= 4
    assert_same_run(tmp_path / "killed", tmp_path / "unbroken")
    assert not list(tmp_path.glob("killed/.*.part"))


@posix
def test_the_command_holds_its_folder_and_saves_on_sigterm(tmp_path):
    series().to_netcdf(tmp_path / "winds.nc")
    words = [
        *COMMAND,
        "train",
        "winds.nc",
        "--out",
        "run",
        "--device",
        "cpu",
        *as_options(epochs=9999),
    ]
    with subprocess.Popen(words, cwd=tmp_path, env=ONE_THREAD, stdout=-1, text=True) as process:
        try:
            next(line for line in process.stdout if line.startswith("epoch"))
            with pytest.raises(InputError, match="in use by another run"):
                fit(series(), tmp_path / "run", resume=True)
            time.sleep(0.02)
        finally:
            process.terminate()
        rest = process.stdout.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert f"saved at step {Forecaster.load(tmp_path / 'run').record['step']}:" in rest


def test_a_full_disk_leaves_the_last_checkpoint(unbroken, tmp_path, monkeypatch):
    write = Path.write_bytes

    def half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        after_step(patch, 7, lambda _: patch.setattr(Path, "write_bytes", half))
        fit(series(), tmp_path, **RANDOM)
    assert [Forecaster.load(path).record["step"] for path in tmp_path.glob("*.h5")] == [5]
    fit(series(), tmp_path, resume=True)
    assert_same_run(tmp_path, unbroken)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_checkpoint(
    tmp_path, monkeypatch
):
    after_step(monkeypatch, 7, lambda adam: adam.model.flat.value.fill(np.nan))
    with pytest.raises(InputError, match=r"NaN.*checkpoint of step 5 is kept"):
        fit(series(), tmp_path)
    kept = Forecaster.load(tmp_path)
    assert len(kept.history) == 1
    assert np.isfinite(weights(kept)).all()


def test_the_folder_records_the_run_and_its_settings_repeat_it(unbroken, tmp_path):
    with (unbroken / "history.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file)] == ["5", "10"]
    assert so3gpu.__version__ in (unbroken / "versions.json").read_text()
    so3gpu.train(series(), tmp_path, config=unbroken / "settings.toml", quiet=True)
    assert_same_run(tmp_path, unbroken)


def test_a_folder_in_use_and_a_resume_that_differs_are_refused(unbroken, tmp_path):
    before = (unbroken / "checkpoint.h5").read_bytes()
    changed = series()
    changed["v10"][9, 4, 4] += 0.01
    for data, settings, words in [
        (series(), {}, "already holds a run"),
        (series(), {"resume": True, "epochs": 3}, r"epochs 2 \(not 3\)"),
        (series(), {"resume": True, "channels": 6}, r"channels 4 \(not 6\)"),
        (changed, {"resume": True}, "other data"),
        (series(), {"resume": True, "static": series().t2m[0]}, "other data"),
    ]:
        with pytest.raises(InputError, match=words):
            fit(data, unbroken, **settings)
    with claim(unbroken, resume=True), pytest.raises(InputError, match="in use"):
        fit(series(), unbroken, resume=True)
    finished = fit(series(), unbroken, resume=True)
    assert np.array_equal(weights(finished), weights(Forecaster.load(unbroken)))
    assert (unbroken / "checkpoint.h5").read_bytes() == before
    (tmp_path / "history.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already holds history\.csv"):
        fit(series(), tmp_path, resume=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_damage_anywhere_in_a_checkpoint_is_refused_or_harmless(unbroken, tmp_path):
    content, path = (unbroken / "checkpoint.h5").read_bytes(), tmp_path / "copy.h5"
    right, refused = Checkpoint.read(unbroken), 0
    for place in np.linspace(0, len(content) - 1, 40).astype(int):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            np.testing.assert_equal(vars(Checkpoint.read(path)), vars(right))
        except InputError:
            refused += 1
    assert refused > 30
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="damaged"):
        Forecaster.load(path)


def test_a_newer_format_and_a_folder_without_a_run_are_refused(unbroken, tmp_path):
    with pytest.raises(InputError, match="no checkpoint"):
        Forecaster.load(tmp_path)
    with h5py.File(shutil.copy(unbroken / "checkpoint.h5", tmp_path), "a") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(InputError, match=r"newer format.*upgrade"):
        Forecaster.load(tmp_path)


def test_frames_are_analysed_once_and_again_only_when_their_source_changes(tmp_path, monkeypatch):
    calls, path = [], tmp_path / "winds.nc"
    for owner, name in (Cache, "_analyse"), (survey, "survey"):
        inner = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, n=name, f=inner: calls.append(n) or f(*a))

    def run():
        calls.clear()
        return weights(fit(path, cache=tmp_path / "cache", batch_size=20))

    series(40).to_netcdf(path)
    first = run()
    assert calls == ["survey", "_analyse", "_analyse"]
    assert np.array_equal(run(), first)
    assert calls == []
    next(tmp_path.glob("cache/*/1.bin")).write_bytes(b"cut short")
    assert np.array_equal(run(), first)
    assert calls == ["_analyse"]
    status = path.stat()
    series(40, seed=1).to_netcdf(tmp_path / "new.nc")
    (tmp_path / "new.nc").replace(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert np.array_equal(run(), weights(fit(series(40, seed=1), batch_size=20)))
