"""The smoothing layer's relatives, beyond their rows in the validation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import so3gpu
import so3ref
from so3gpu import InputError
from so3gpu.layers import (
    Bottleneck,
    GroupLayer,
    InvariantHead,
    Lift,
    RightCovarianceLayer,
    Smooth,
    SpinWeightedLayer,
)
from so3gpu.losses import cross_entropy, squared_error
from so3gpu.models import invariant_network
from so3gpu.optimizers import Adam
from so3gpu.spectrum import random_spectra
from validation.checks.measures import GENERIC, relative_error, slope_error

spin_lists = st.lists(st.integers(-2, 2), min_size=1, max_size=5)


@given(st.integers(2, 9), spin_lists, spin_lists, st.booleans(), st.sampled_from([1, 1.5, 2]))
def test_spin_weighted_layer_is_its_twin(lmax, ins, outs, conjugates, oversample):
    options = {"conjugates": conjugates, "oversample": oversample}
    layer = SpinWeightedLayer(lmax, ins, outs, dtype="float64", **options)
    layer.bias.value = np.linspace(-1, 1, len(outs))
    x = random_spectra(lmax, ins, batch=2, dtype="float64")
    expected = so3ref.spin_weighted_layer(
        x, layer.weight.value, ins, outs, layer.bias.value, **options
    )
    assert relative_error(layer(x), expected) < 1e-12


def test_spin_weighted_layer_does_not_depend_on_its_slabs(monkeypatch):
    layer = SpinWeightedLayer(6, [1], [0, 0, 0, 1, 1, 1], dtype="float64")
    layer.bias.value = np.linspace(-1, 1, 6)

    def results():
        layer.zero_grad()
        y, backward = layer.forward(random_spectra(6, [1], batch=3))
        return np.concatenate([y.ravel(), backward(y).ravel(), layer.flat.grad])

    whole = results()
    monkeypatch.setattr(layer, "spare_memory", lambda *_: 1)
    assert relative_error(results(), whole) < 1e-13


@pytest.mark.parametrize("bias", [-1, 0, 1])
def test_calm_gives_calm_and_finite_gradients(bias):
    layer = SpinWeightedLayer(4, [1], [1])
    layer.bias.value = bias
    y, backward = layer.forward(np.zeros((1, 1, 5, 9), complex))
    assert not y.any()
    assert np.isfinite(backward(random_spectra(4, [1]))).all()


@given(st.integers(2, 5), st.sampled_from([0, 1, None]), st.sampled_from([0, 2, None]))
def test_group_layer_is_its_twin(lmax, in_order, order):
    layer = GroupLayer(lmax, 2, 3, in_order, order, "leaky_relu", dtype="float64")
    x = so3ref.random_signal(lmax, in_order, (2, 2))
    assert relative_error(layer(x), so3ref.group_layer(x, layer.weight.value, "leaky_relu")) < 1e-12


def test_smoothing_undoes_lifting():
    x = random_spectra(4, [1, -2])
    signal = Lift(4, [1, -2])(x)
    np.testing.assert_array_equal(signal[:, 1], so3ref.embed(x[:, 1], -2))
    np.testing.assert_array_equal(Smooth(4, [1, -2])(signal), x)


def test_right_covariance_is_the_oracles_product_and_does_not_rotate():
    layer = RightCovarianceLayer(4, 1, 1, 1, activate=False, dtype="float64")
    x = random_spectra(4, [1], dtype="float64")
    psi = layer.weight.value[0, 0].conj() * (2 * np.arange(5) + 1)[:, None, None]
    expected = so3ref.column(so3ref.right_covariance(so3ref.embed(x, 1), psi), 1)
    assert relative_error(layer(x), expected) < 1e-13
    assert (
        relative_error(layer(so3gpu.rotate(x, GENERIC[0])), so3gpu.rotate(expected, GENERIC[0]))
        > 0.5
    )


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(4, 7)), min_size=1, max_size=3), st.booleans()
)
def test_a_bottleneck_holds_exactly_its_size(bounds, real):
    spins = [0 if real else k for k in range(len(bounds))]
    neck = Bottleneck(spins, [range(*pair) for pair in bounds], real, dtype="float64")
    latent = neck(random_spectra(7, spins, batch=neck.size + 5, dtype="float64"))
    assert np.linalg.matrix_rank(latent.view(float).reshape(len(latent), -1)) == neck.size
    assert relative_error(neck.unpack(neck.pack(latent)), latent) < 1e-14


def test_classifier_tells_vortices_from_sources_in_any_orientation():
    def flows(seed, count):
        labels = np.arange(count) % 2
        potential = so3gpu.spectrum.real_part(random_spectra(5, [1], count, seed)) / 2
        return potential * np.where(labels, 1j, 1)[:, None, None, None], labels

    network = invariant_network(5, [1], outputs=2, channels=4)
    adam = Adam(network, 0.02)
    for step in range(60):
        x, labels = flows(step, 8)
        scores, backward = network.forward(x)
        backward(cross_entropy(scores, labels)[1])
        adam.step()
    x, labels = flows(1000, 40)
    turned = so3gpu.rotate(x, Rotation.random(40, rng=0))
    np.testing.assert_array_equal(network(turned).argmax(axis=1), labels)


def test_head_regresses_a_fields_amplitude():
    head, amplitudes = InvariantHead(5, [1], outputs=1), np.linspace(0.5, 2, 16)[:, None]
    x = random_spectra(5, [1]) / 3 * amplitudes[..., None, None]
    adam = Adam(head, 0.01)
    for _ in range(200):
        values, backward = head.forward(x)
        loss, gradient = squared_error(values, amplitudes)
        backward(gradient)
        adam.step()
    assert loss < 0.02 * amplitudes.var()


@pytest.mark.parametrize(
    ("loss", "target", "value"),
    [(cross_entropy, [0, 2], np.log(3)), (squared_error, np.full((2, 3), 1002.0), 4)],
)
def test_losses_of_the_head(loss, target, value):
    level = np.full((2, 3), 1000.0)
    assert loss(level, target)[0] == pytest.approx(value)
    scores = level + np.arange(6).reshape(2, 3)
    assert (
        slope_error(lambda change: loss(scores + change, target)[0], loss(scores, target)[1]) < 1e-4
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SpinWeightedLayer(4, [1], [0], activation="tanh"), "no activation"),
        (lambda: GroupLayer(4, 0, 1), "positive integer"),
        (lambda: GroupLayer(4, 1, 1, 1)(random_spectra(4, [1])), "shape"),
        (lambda: GroupLayer(300, 999, 999), "memory budget"),
        (lambda: RightCovarianceLayer(300, 1, 999, 999), "memory budget"),
        (lambda: Smooth(4, [2])(Lift(4, [1])(random_spectra(4, [1]))), "raise the order"),
        (lambda: Bottleneck([1], [range(3)], real=True), "scalars"),
        (lambda: cross_entropy(np.zeros((2, 3)), [0, 3]), "from 0 to 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
