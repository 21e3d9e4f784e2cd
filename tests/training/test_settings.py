import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from training_data import fit, series

from so3gpu import InputError, models
from so3gpu.training import Settings
from so3gpu.training.ranks import split
from so3gpu.training.samples import split_samples


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\x7f"), min_size=1), st.floats(0, 9)
)
def test_settings_survive_toml(name, rate):
    settings = Settings.from_values({"input": name, "learning_rate": rate, "order": None})
    assert Settings.from_values(tomllib.loads(settings.to_toml())) == settings


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"epochs": 0}, "epochs must be an integer of at least 1"),
        ({"epochs": 1.5}, "epochs must be an integer"),
        ({"learning_rate": float("nan")}, "learning_rate must be a number"),
        ({"validation": 1}, "below 1"),
        ({"mirror": "yes"}, "true or false"),
        ({"loss": "l1"}, "area or paper"),
        ({"epoch": 3}, "did you mean epochs"),
        ({"input": []}, "input is empty"),
    ],
)
def test_a_bad_setting_is_named(values, words):
    with pytest.raises(InputError, match=words):
        Settings.from_values(values)


def test_arguments_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    config = tmp_path / "run.toml"
    config.write_text("epochs = 9\nlearning-rate = 0.002\nuntil = 2026-01-04\n[options]\nknots = 2")
    settings = fit(series(), config=config, epochs=1, lmax=None).settings
    assert (settings.epochs, settings.learning_rate, settings.until) == (1, 0.002, "2026-01-04")
    assert (settings.options["knots"], settings.lmax) == (2, 7)
    assert settings.clip == models.PRESETS["default"].recipe.clip


@given(st.sets(st.integers(0, 79), max_size=6), st.integers(1, 2), st.integers(1, 2))
def test_pairs_follow_timestamps_and_never_cross_a_split(gaps, history, rollout):
    data = series(80).isel(time=sorted(set(range(80)) - gaps))
    settings = Settings(lead="12h", history=history, rollout=rollout, until="2026-01-18")
    found, times = split_samples(data, settings), data.time.values
    for samples in found.training, found.validation:
        assert samples.shape[1] == history + rollout
        assert (np.diff(times[samples]) == np.timedelta64(12, "h")).all()
    assert found.training.max() < found.validation.min()
    assert times[found.validation.max()] < np.datetime64("2026-01-18")


def test_validation_dates_stride_and_cap():
    dates = {"until": "2026-01-11", "validate_from": "2026-01-15", "validate_until": "2026-01-18"}
    found = split_samples(series(80), Settings(lead="6h", stride="24h", max_samples=4, **dates))
    assert found.training[:, 0].tolist() == [0, 12, 24, 36]
    assert found.validation[:, 0].tolist() == [56, 60, 64]
    assert found.climate.tolist() == list(range(40))


@given(st.integers(0, 40), st.integers(1, 9))
def test_shards_cover_a_batch_once_and_evenly(count, parts):
    shards = split(range(count), parts)
    assert [place for shard in shards for place in shard] == list(range(count))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
