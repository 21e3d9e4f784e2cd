import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numerics import TOLERANCE, assert_close, assert_gradients, disguises, dtypes, noise, seeds
from scipy.spatial.transform import Rotation

import so3ref
from so3gpu import InputError, rotate
from so3gpu.layers import (
    Convolution,
    Dropout,
    Normalize,
    Pool,
    Residual,
    Sequential,
    Skip,
    SmoothingLayer,
)
from so3gpu.models import preset
from so3gpu.spectrum import random_spectra, real_part, resize

SPINS, DOUBLE = [1, 0, 2], {"dtype": "float64"}


def smoothing(out_spins=SPINS, lmax=5, **options):
    return SmoothingLayer(lmax, SPINS, out_spins, 2, activation="quadratic", **options, **DOUBLE)


def default_model():
    model = preset("default", 5, SPINS, [1], channels=3, activation="quadratic", **DOUBLE)
    model.flat.value[...] += 0.1 * noise(model.flat.value.shape).real
    return model


LAYERS = {
    "smoothing": lambda: smoothing(knots=3, conjugates=True, normalize=True),
    "convolution": lambda: Convolution(5, SPINS, [0, 1], knots=3, conjugates=True, **DOUBLE),
    "normalize": lambda: Normalize(**DOUBLE),
    "dropout": lambda: Dropout(0.4, **DOUBLE),
    "pool": lambda: Pool(3, **DOUBLE),
    "unpool": lambda: Pool(7, **DOUBLE),
    "sequential": lambda: Sequential(smoothing(), Pool(3, **DOUBLE), smoothing(lmax=3, seed=1)),
    "tied": lambda: Sequential(*[smoothing(normalize=True)] * 2),
    "residual": lambda: Residual(smoothing([1, 0])),
    "skip": lambda: Skip(smoothing([0])),
    "default model": default_model,
}


@pytest.fixture
def x():
    return random_spectra(5, SPINS, 2, **DOUBLE) / 6


@pytest.fixture(params=LAYERS)
def layer(request):
    return LAYERS[request.param]()


def passes(layer, x, dy):
    layer.seek(0), layer.zero_grad()
    y, backward = layer.forward(x)
    return y, backward(dy), layer.flat.grad.copy()


class TestEveryLayer:
    def test_gradients(self, layer, x):
        assert_gradients(layer, x)

    def test_equivariance(self, layer, x):
        turn = Rotation.from_euler("ZYZ", [0.4, 1.1, -2.3])
        assert_close(layer(rotate(x, turn)), rotate(layer(x), turn))

    def test_samples_are_independent(self, layer, x):
        expected = layer(x[:1])
        x[1, 0, 2, 5] = np.nan
        y = layer(x)
        assert_close(y[:1], expected)
        assert np.isnan(y[1]).any()

    def test_any_form_of_an_array_gives_the_same_and_is_left_alone(self, layer, x):
        dy = noise(layer(x).shape)
        for arrays in [(x, dy), ((9 * x.real).astype(int), (9 * dy.real).astype(int))]:
            copies = [array.astype(complex) for array in arrays]
            expected = passes(layer, *(array.copy() for array in copies))
            for pair in [arrays, *zip(*map(disguises, arrays), strict=True)]:
                for found, truth in zip(passes(layer, *pair), expected, strict=True):
                    assert_close(found, truth)
            assert all(map(np.array_equal, arrays, copies))

    def test_backward_can_wait_for_other_calls_and_run_twice(self, layer, x):
        dy = noise(layer(x).shape)
        y, dx, grad = passes(layer, x, dy)
        layer.seek(0), layer.zero_grad()
        first, backward = layer.forward(x)
        other, other_backward = layer.forward(np.concatenate([2 * x, x]))
        once = backward(dy)
        other_backward(0 * other)
        twice = backward(2 * dy)
        assert np.array_equal(first, y) and np.array_equal(once, dx)
        assert_close(twice, 2 * dx)
        assert_close(layer.flat.grad, 3 * grad)
        assert not np.shares_memory(first, x) and not np.shares_memory(once, dy)

    def test_a_gradient_of_another_shape_is_refused(self, layer, x):
        y, backward = layer.forward(x)
        for dy in (y[:1], y[:, :0], np.concatenate([y, y], axis=1), resize(y, 2), y[0]):
            with pytest.raises(InputError, match="must have the shape"):
                backward(dy)


spin_lists = st.lists(st.integers(-2, 2), min_size=1, max_size=9)


@given(st.integers(2, 9), spin_lists, spin_lists, st.booleans(), st.booleans(), dtypes, seeds)
def test_a_convolution_is_the_oracles(lmax, ins, outs, conjugates, real, dtype, seed):
    layer = Convolution(lmax, ins, outs, None, conjugates, real, seed, dtype=dtype)
    x = random_spectra(lmax, ins, 3, seed, dtype)
    expected = so3ref.convolution(x, layer.weight.value, ins, outs, conjugates)
    scalars = np.equal(outs, 0) & real
    expected[:, scalars] = real_part(expected[:, scalars])
    assert_close(layer(x), expected, TOLERANCE[dtype])
    if dtype == "float64":
        assert_gradients(layer, x)


@pytest.mark.parametrize("kind", [Convolution, SmoothingLayer])
@pytest.mark.parametrize("shape", [(3, 6, 11), (2, 2, 6, 11), (2, 3, 5, 9), (0, 3, 6, 11)])
def test_spectra_of_another_shape_are_refused(kind, shape):
    message = r"the shape \[batch, 3, 6, 11\]" if shape[0] else "at least one sample"
    with pytest.raises(InputError, match=message):
        kind(5, SPINS, [0])(np.zeros(shape))


def test_normalised_values_have_a_mean_square_of_one(x):
    y, grid = Normalize(**DOUBLE)(100 * x), so3ref.gauss_grid(6, 11)
    values = [
        so3ref.sphere_synthesis(y[:, k], s, grid.beta, grid.alpha) for k, s in enumerate(SPINS)
    ]
    assert_close(grid.mean(np.abs(values)[..., None] ** 2).mean(axis=0), np.ones(2), 1e-8)
    assert not Normalize()(0 * x).any()


def test_dropout_drops_whole_channels_at_its_rate_however_the_batch_is_split():
    layer, x = Dropout(0.25, **DOUBLE), np.ones((500, 8, 2, 3))
    y = layer.forward(x)[0]
    assert set(np.unique(y)) == {0, 4 / 3} and (y == y[:, :, :1, :1]).all()
    assert abs((y == 0).mean() - 0.25) < 0.03
    layer.seek(0, first_sample=123)
    assert np.array_equal(layer.forward(x[123:])[0], y[123:])
    assert np.array_equal(layer(x), x)


def test_containers_are_their_formulas(x):
    inner, pool = smoothing([1, 0]), Pool(3, **DOUBLE)
    y = inner(x)
    assert np.array_equal(Sequential(inner, pool)(x), resize(y, 3))
    assert np.array_equal(Skip(inner)(x), np.concatenate([y, x], axis=1))
    assert np.array_equal(Residual(inner)(x), np.concatenate([x[:, :2] + y, x[:, 2:]], axis=1))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: Sequential(), "at least one layer"),
        (lambda x: Sequential(Pool(3), Pool(3, **DOUBLE)), "one device and dtype"),
        (lambda x: Residual(smoothing([1, 0, 2, 0]))(x), "does not fit"),
        (lambda x: Residual(Pool(3))(x), "does not fit"),
        (lambda x: Skip(Pool(3))(x), "pool back to its lmax"),
        (lambda x: Sequential(Pool(5)).forward(x, training=False)[1](x), "keeps nothing"),
        (lambda x: Pool(-1), "lmax must be an integer"),
        (lambda x: Pool(3)(x[..., 1:]), "spectra have the shape"),
        (lambda x: Normalize()(x[0]), "must have the shape"),
        (lambda x: Dropout(1.0), "dropout must be from 0"),
    ],
)
def test_misuse_is_named(misuse, message, x):
    with pytest.raises(InputError, match=message):
        misuse(x)


@pytest.mark.parametrize("name", ["default", "paper-wind", "paper-temperature"])
def test_a_presets_gradients(name):
    model = preset(name, 7, **DOUBLE)
    model.flat.value[...] += 0.1 * noise(model.flat.value.shape).real
    x = random_spectra(7, model.in_spins, 2, **DOUBLE)
    # A smaller step crosses no kink of the leaky ReLU.
    assert_gradients(model, x, step=1e-6 if name == "default" else 1e-8)


def test_the_default_model_starts_at_zero_and_its_seed_sets_its_weights():
    first, again, other = (preset("default", 5, seed=seed) for seed in (1, 1, 2))
    assert not first(random_spectra(5, [1])).any()
    assert np.array_equal(first.flat.value, again.flat.value)
    assert not np.array_equal(first.flat.value, other.flat.value)
