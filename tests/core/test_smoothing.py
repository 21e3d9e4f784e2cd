import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numerics import TOLERANCE, assert_close, assert_gradients, dtypes, noise, seeds
from scipy.spatial.transform import Rotation

import so3ref
from so3gpu import InputError, rotate
from so3gpu.backends.formulas import ACTIVATIONS
from so3gpu.layers import SmoothingLayer
from so3gpu.spectrum import random_spectra


@st.composite
def shapes(draw):
    """A layer's sizes and switches, with channel counts on both sides of the vector widths."""
    lmax = draw(st.sampled_from([0, 1, 2, 5, 8, 10]))
    spin = st.integers(-min(lmax, 2), min(lmax, 2))
    counts = st.sampled_from([1, 2, 3, 5, 8, 9, 17])
    in_spins, out_spins = (
        draw(st.lists(spin, min_size=n, max_size=n)) for n in draw(st.tuples(counts, counts))
    )
    return {
        "lmax": lmax,
        "in_spins": in_spins,
        "out_spins": out_spins,
        "order": draw(st.sampled_from([0, 1, 2, 8, None])),
        "oversample": draw(st.sampled_from([1, 1.5])),
        "conjugates": draw(st.booleans()),
        "normalize": draw(st.booleans()),
    }


def build(batch=2, seed=0, **options):
    """A layer with a generic gain and offset, and an input for it."""
    options = {"lmax": 5, "in_spins": [1, 0], "out_spins": [0, 1, -2], "order": 2} | options
    layer = SmoothingLayer(**{"dtype": "float64", "seed": seed} | options)
    layer.gain.value, layer.offset.value = noise((2, len(layer.out_spins)), seed)
    x = random_spectra(layer.lmax, layer.in_spins, batch, seed, layer.backend.dtype)
    return layer, x / (layer.lmax + 1)


def oracle(layer, x, oversample=1.5, w=None):
    w = layer.weight.value if w is None else w
    affine = layer.gain.value, layer.offset.value
    spins, switches = (layer.in_spins, layer.out_spins), (layer.normalize, layer.conjugates)
    return so3ref.smoothing_layer(x, w, *spins, layer.activation, oversample, *affine, *switches)


@given(shapes(), st.sampled_from([1, 2, 3, 5]), dtypes, seeds)
@settings(max_examples=40)
def test_any_layer_is_the_oracles(shape, batch, dtype, seed):
    layer, x = build(batch, seed, dtype=dtype, **shape)
    y = layer(x)
    assert y.real.dtype == dtype
    assert_close(y, oracle(layer, x, shape["oversample"]), TOLERANCE[dtype])


@given(shapes(), st.sampled_from([1, 3]), st.sampled_from([None, 1, 3]), seeds)
def test_any_layers_gradients(shape, batch, knots, seed):
    assert_gradients(*build(batch, seed, knots=knots, **shape))


@given(shapes(), seeds)
@settings(max_examples=10)
def test_float32_gradients_are_the_float64_ones(shape, seed):
    results = []
    for dtype in TOLERANCE:
        layer, x = build(3, seed, dtype=dtype, **shape)
        y, backward = layer.forward(x)
        results.append((backward(noise(y.shape)), layer.flat.grad))
    for single, double in zip(*results, strict=True):
        assert_close(single, double, TOLERANCE["float32"])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(activation):
    layer, x = build(activation=activation)
    assert_close(layer(x), oracle(layer, x))
    assert_gradients(layer, x, step=1e-7)
    x[1, 0, 3, 5] = np.nan
    y, backward = layer.forward(x)
    assert np.isnan(y[1]).any(axis=(1, 2)).all() and np.isfinite(y[0]).all()
    assert np.isnan(backward(y)[1]).any()


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("size", [0, 1e-20, 30, 1e4, 1e12])
def test_silu_holds_at_any_magnitude(size, dtype):
    layer, x = build(dtype=dtype)
    y, backward = layer.forward(size * x)
    assert_close(y, oracle(layer, size * x), TOLERANCE[dtype])
    assert np.isfinite(backward(np.ones_like(y))).all()


@pytest.mark.parametrize("knots", [1, 3, [0, 1, 5], [1.5, 3], 99])
def test_a_filter_is_linear_between_its_knots(knots):
    layer, x = build(knots=knots, conjugates=True)
    degrees = np.linspace(0, 5, min(knots, 6)) if isinstance(knots, int) else knots
    w = np.apply_along_axis(lambda v: np.interp(range(6), degrees, v), 2, layer.weight.value)
    assert_close(layer(x), oracle(layer, x, w=w))


@pytest.mark.parametrize("order", [2, None])
def test_the_quadratic_layer_is_exactly_equivariant(order):
    layer, x = build(activation="quadratic", order=order, conjugates=True, normalize=True)
    turn = Rotation.from_euler("ZYZ", [0.4, 1.1, -2.3])
    assert_close(layer(rotate(x, turn)), rotate(layer(x), turn))


def test_what_lies_outside_the_support_has_no_effect_and_no_gradient():
    layer, x = build(in_spins=[0, 0], order=None, normalize=True)
    used = abs(np.arange(-5, 6)) <= np.arange(6)[:, None]
    expected = layer(x)
    layer.weight.value += ~used
    y, backward = layer.forward(x + ~used)
    assert_close(y, expected)
    assert not backward(noise(y.shape))[..., ~used].any()
    assert not layer.weight.grad[..., ~used].any()
    assert layer.n_parameters == 2 * (3 * 2 * used.sum() + 2 * 3)


class TestDropout:
    def test_inference_drops_nothing(self):
        layer, x = build(dropout=0.5)
        assert np.array_equal(layer(x), build()[0](x))

    @pytest.mark.parametrize("rate", [0.1, 0.5])
    @pytest.mark.parametrize("order", [2, 8])
    def test_points_are_dropped_independently_at_the_rate(self, rate, order):
        layer = SmoothingLayer(8, [0], [0] * 8, order, activation="identity", dropout=rate)
        layer.offset.value = 1 + 1j
        means = layer.forward(np.zeros((250, 1, 9, 17)))[0][:, :, 0, 8]
        grid = so3ref.layer_grid(8, order, 1.5)
        variance = rate / (1 - rate) * (grid.weights**2).sum() / np.prod(grid.shape[1:])
        scores = (means - (1 + 1j)) / np.sqrt(variance)
        # Each bound is over four standard errors of its estimate from 2000 fields.
        assert abs(scores.mean()) < 0.13
        assert abs(scores.real.var() - 1) < 0.13 and abs(scores.imag.var() - 1) < 0.13
        assert abs((scores.real * scores.imag).mean()) < 0.1
        assert abs((scores[1:] * scores[:-1].conj()).mean()) < 0.2
        assert abs((scores[:, 1:] * scores[:, :-1].conj()).mean()) < 0.2

    @pytest.mark.parametrize("order", [2, None])
    def test_backward_uses_the_masks_of_its_forward(self, order):
        assert_gradients(*build(lmax=8, order=order, dropout=0.3, normalize=True))

    def test_masks_follow_the_step_the_call_and_the_seed(self):
        layer, x = build(dropout=0.3)

        def calls(step):
            layer.seek(step)
            return [layer.forward(x)[0].tobytes() for _ in range(2)]

        first, second = calls(7), calls(8)
        assert calls(7) == first
        layer.seed += 1
        assert len({*first, *second, *calls(7)}) == 6

    @given(st.integers(1, 4))
    def test_a_split_batch_draws_the_masks_of_the_whole(self, cut):
        layer, x = build(5, dropout=0.3)
        parts = []
        for part in (slice(0, None), slice(0, cut), slice(cut, None)):
            layer.seek(3, part.start)
            parts.append(layer.forward(x[part])[0])
        assert_close(np.concatenate(parts[1:]), parts[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "tanh"}, "no activation 'tanh': choose from .*silu"),
        ({"dropout": 1}, "dropout must be from 0 to 0.999"),
        ({"dropout": -0.1}, "dropout must be from 0 to 0.999"),
        ({"in_spins": 3}, "one integer from -5 to 5 for each channel"),
        ({"in_spins": []}, "one integer from -5 to 5 for each channel"),
        ({"out_spins": [6]}, "one integer from -5 to 5 for each channel"),
        ({"out_spins": [0.5]}, "one integer from -5 to 5 for each channel"),
        ({"knots": 0}, "knots must be at least 1"),
        ({"knots": [3, 1]}, "list of rising degrees"),
        ({"knots": [np.nan]}, "list of rising degrees"),
        ({"knots": 2.5}, "list of rising degrees"),
        ({"order": -1}, "order must be None or an integer"),
        ({"oversample": 0.9}, "oversample must be from 1 to 8"),
        ({"lmax": 5.0}, "lmax must be an integer"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        build(**options)
