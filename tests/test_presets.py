"""The presets: their sizes at the paper's resolution, and their behaviour at a small one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from so3gpu import InputError
from so3gpu.layers import Convolution, SmoothingLayer
from so3gpu.losses import spectral_mse
from so3gpu.models import PRESETS, Autoencoder, autoencoder_for, preset
from so3gpu.optimizers import Adam
from so3gpu.spectrum import random_spectra, real_part, resize
from validation.checks.measures import relative_error

AUTOENCODERS = [name for name in PRESETS if name.endswith("autoencoder")]


def blocks(model):
    kinds = SmoothingLayer | Convolution
    return [layer for _, layer in model.named_layers() if isinstance(layer, kinds)]


@pytest.mark.parametrize(
    ("name", "degrees", "channels"),
    [
        ("paper-wind", [179, 100, 50, 100, 179], [2, 8, 30, 8, 1]),
        ("paper-autoencoder", [179, 100, 50, 5, 50, 100, 179], [2, 4, 7, 7, 4, 2, 1]),
        ("spin-weighted", [179, 150, 100, 50, 100, 150, 179], [4, 32, 128, 256, 48, 16, 1]),
    ],
)
def test_the_authors_sizes(name, degrees, channels):
    model = preset(name)
    layers = blocks(model)
    assert [layer.lmax for layer in layers] == degrees
    assert [len(layer.out_spins) for layer in layers] == channels
    for layer in layers[:-1] if name.startswith("paper") else []:
        assert (layer.order, layer.activation) == (layer.lmax, "leaky_relu")
    if name == "paper-wind":
        # The authors also store every column of the last filter, of which only one has an effect.
        unused = len(layers[-1].in_spins) * (180**2 - 180)
        assert round(unused / 1e6, 2) == 0.32
        assert round((model.n_parameters / 2 + unused) / 1e6, 2) == 4.28


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_learns_and_is_rebuilt_from_its_settings(name):
    model = preset(name, lmax=6, **({"latent_size": 30} if name == "autoencoder" else {}))
    x = real_part(random_spectra(6, [1], batch=2)) / 3
    np.testing.assert_array_equal(preset(**model.settings)(x), model(x))
    before, adam = spectral_mse(model(x), x)[0], Adam(model, 0.003)
    for _ in range(8):
        y, backward = model.forward(x)
        backward(spectral_mse(y, x)[1])
        adam.step()
    assert spectral_mse(model(x), x)[0] < 0.95 * before


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_everything_passes_through_at_most_512_numbers(name):
    assert 490 < preset(name).latent_size <= 512
    model, x = preset(name, lmax=21), random_spectra(21, [1]) / 6
    model.flat.value[...] += 0.01 * np.random.default_rng(0).standard_normal(model.flat.value.size)
    numbers = model.pack(model.encode(x))
    assert numbers.shape == (1, preset(name).latent_size)
    assert relative_error(model.decode(model.unpack(numbers)), model(x)) < 1e-6
    np.testing.assert_array_equal(model.truncate(x), resize(resize(x, 15), 21))


def test_default_autoencoder_starts_as_a_projection_that_favours_the_rotational_part():
    x = random_spectra(21, [1])
    divergent, rotational = real_part(x), x - real_part(x)
    expected = resize(resize(rotational, 20), 21) + resize(resize(divergent, 7), 21)
    assert relative_error(preset("autoencoder", 21, channels=2)(x), expected) < 1e-6


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=3), st.integers(40, 400))
def test_latent_never_exceeds_its_size_and_is_lossless_if_all_fits(spins, size):
    model = preset("autoencoder", 5, spins, spins, latent_size=size, blocks=0, encoder_blocks=0)
    x = random_spectra(5, spins)
    x[:, np.equal(spins, 0)] = real_part(x[:, np.equal(spins, 0)])
    numbers = sum((36 - spin**2) * (2 if spin else 1) for spin in spins)
    assert min(numbers, size - 11) <= model.latent_size <= size
    assert (relative_error(model(x), x) < 1e-6) == (size >= numbers)


@pytest.mark.parametrize("name", ["default", "paper-wind", "spin-weighted", *AUTOENCODERS])
def test_a_target_that_is_the_input_gets_an_autoencoder(name):
    assert isinstance(preset(autoencoder_for(name), lmax=3), Autoencoder)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("autoencoder", {"in_spins": [0]}, "returns its input"),
        ("autoencoder", {"latent_size": 2}, "raise latent_size"),
        ("paper-wind", {"channels": [2, 4]}, "do not fit"),
        ("right-covariance", {"in_spins": [0]}, "one spin"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        preset(name, lmax=7, **options)
