from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import so3ref

LMAX, SPINS = 3, [0, 1, -2]
GRID = so3ref.gauss_grid(LMAX + 1, 2 * LMAX + 1, 2 * LMAX + 1)
POINTS, GENERIC = Rotation.random(3, rng=0), Rotation.random(rng=1)
X, PSI = so3ref.random_signal(LMAX, shape=(2,))
FIELDS = np.stack([so3ref.column(so3ref.random_signal(LMAX, 2, (2,), 5), p) for p in SPINS], 1)


def signal(c):
    return partial(so3ref.evaluate, c)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal((*shape, 2)) @ [1, 1j] / 3


def equivariance_error(layer, x=FIELDS, act=so3ref.rotate):
    expected = act(layer(x), GENERIC)
    return np.linalg.norm(layer(act(x, GENERIC)) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("order", [1, LMAX])
@pytest.mark.parametrize(
    ("action", "translate"),
    [(so3ref.left_action, so3ref.left_translate), (so3ref.right_action, so3ref.right_translate)],
)
def test_actions_move_the_argument(action, translate, order):
    c = so3ref.random_signal(LMAX, order)
    expected = translate(signal(c), GENERIC)(POINTS)
    assert_allclose(so3ref.evaluate(action(c, GENERIC), POINTS), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "integral", "action"),
    [
        (so3ref.left_convolution, so3ref.left_convolution_integral, so3ref.left_action),
        (so3ref.right_covariance, so3ref.right_covariance_integral, so3ref.right_action),
    ],
)
def test_convolution_theorems(formula, integral, action):
    expected = integral(signal(X), signal(PSI), GRID)(POINTS)
    assert_allclose(so3ref.evaluate(formula(X, PSI), POINTS), expected, atol=1e-12)
    assert equivariance_error(lambda x: formula(x, PSI), X, action) < 1e-14


@pytest.mark.parametrize("spin", [0, 1, -2, 4])
def test_smoothing_keeps_one_column(spin):
    expected = so3ref.smoothing_integral(signal(X), spin, 9)(POINTS)
    assert_allclose(so3ref.evaluate(so3ref.smooth(X, spin), POINTS), expected, atol=1e-12)


def test_smoothing_layer_equals_its_defining_integrals():
    x, psi = so3ref.embed(FIELDS[0, 1], 1), so3ref.embed(FIELDS[1, 1], 1)
    w = FIELDS[1, 1].conj() / (2 * np.arange(LMAX + 1)[:, None] + 1)
    gain, offset, grid = 0.3 - 0.2j, 0.1j, so3ref.layer_grid(LMAX, LMAX, 1.5)
    z = signal(so3ref.left_convolution(x, psi))
    smoothed = so3ref.smoothing_integral(
        lambda at: so3ref.activate(gain * z(at) + offset, "silu"), 2, grid.gamma.size
    )
    values = smoothed(grid._replace(gamma=np.zeros(1)).rotations).reshape(grid.shape[:2])
    y = so3ref.smoothing_layer(FIELDS[:1, 1:2], w[None, None], [1], [2], gain=gain, offset=offset)
    assert_allclose(y[0, 0], so3ref.sphere_analysis(values, 2, grid, LMAX), atol=1e-13)


def test_layer_grid():
    assert so3ref.layer_grid(16, 2, 1.5).shape == (26, 50, 16)
    assert so3ref.layer_grid(11, 11, 1).shape == (12, 24, 24)


def test_equivariance_is_exact_for_a_polynomial_and_otherwise_improves_with_oversampling():
    options = {"gain": noise(3), "offset": noise(3), "normalize": True, "conjugates": True}
    w = noise(3, 6, LMAX + 1, 5)
    layer = partial(so3ref.smoothing_layer, w=w, in_spins=SPINS, out_spins=[2, 0, 1], **options)
    assert equivariance_error(partial(layer, activation="quadratic")) < 1e-13
    errors = [equivariance_error(partial(layer, oversample=s)) for s in (1, 1.5, 3)]
    assert errors[0] > 10 * errors[1] > 100 * errors[2]


def test_normalisation_gives_unit_mean_square_and_ignores_absent_weights():
    w = np.zeros((2, 3, LMAX + 1, 3), complex)
    w[..., 2] = noise(2, 3, LMAX + 1)
    y = so3ref.smoothing_layer(FIELDS, w, SPINS, [1, 1], "identity", normalize=True, eps=0)
    assert_allclose(so3ref.degree_power(y).sum(axis=-1).mean(axis=1), 1)


def test_convolution_is_the_smoothing_layer_without_activation():
    w = noise(2, 6, LMAX + 1, 5)
    expected = so3ref.smoothing_layer(FIELDS, w, SPINS, [-1, 2], "identity", conjugates=True)
    y = so3ref.convolution(FIELDS, w[[0, 1], :, :, [1, 4]], SPINS, [-1, 2], conjugates=True)
    assert_allclose(y, expected, atol=1e-13)


def test_conjugates_follow_all_the_plain_channels():
    w = np.zeros((1, 6, LMAX + 1))
    w[0, 4] = 1
    y = so3ref.convolution(FIELDS, w, SPINS, [-1], conjugates=True)
    assert_allclose(y[:, 0], so3ref.conjugate(FIELDS[:, 1], 1))


def test_spin_weighted_layer():
    w = noise(2, 3, LMAX + 1)
    layer = partial(so3ref.spin_weighted_layer, w=w, in_spins=SPINS, out_spins=[0, 1])
    linear = so3ref.convolution(FIELDS, w, SPINS, [0, 1])
    assert_allclose(layer(FIELDS, activation="identity"), linear, atol=1e-13)
    assert not layer(FIELDS, bias=[0, -100])[:, 1].any()
    assert equivariance_error(partial(layer, bias=-0.5, oversample=8)) < 2e-3


def test_group_layer_is_equivariant_and_smooths_to_the_smoothing_layer():
    x = np.stack([so3ref.embed(FIELDS[:, i], p, 2) for i, p in enumerate(SPINS)], axis=1)
    w = noise(1, 3, LMAX + 1, 3, 5)
    columns = np.stack([w[:, i, ..., p + 2] for i, p in enumerate(SPINS)], axis=1)
    expected = so3ref.smoothing_layer(FIELDS, columns, SPINS, [1], normalize=True)
    y = so3ref.group_layer(x, w, normalize=True)
    assert_allclose(so3ref.column(y, 1), expected, atol=1e-13)
    layer = partial(so3ref.group_layer, w=w, activation="quadratic")
    assert (
        equivariance_error(layer, so3ref.random_signal(LMAX, 2, (1, 3)), so3ref.left_action) < 1e-13
    )


def test_right_covariance_layer_follows_right_translations_only():
    x, w = FIELDS[:, 1:2], (PSI.conj() / (2 * np.arange(LMAX + 1)[:, None, None] + 1))[None, None]
    expected = so3ref.column(so3ref.right_covariance(so3ref.embed(x, 1), PSI), 1)
    assert_allclose(so3ref.right_covariance_layer(x, w, 1), expected, atol=1e-13)
    layer = partial(so3ref.right_covariance_layer, w=w, spin=1, bias=-0.3)
    assert_allclose(layer(np.exp(0.4j) * x), np.exp(0.4j) * layer(x), atol=1e-13)
    assert equivariance_error(layer, x) > 0.5


def test_invariant_features():
    features = so3ref.invariant_features(FIELDS, SPINS)
    assert_allclose(so3ref.invariant_features(so3ref.rotate(FIELDS, GENERIC), SPINS), features)
    values = so3ref.sphere_synthesis(FIELDS[:, 0], 0, GRID.beta, GRID.alpha)[..., None]
    assert_allclose(features[:, 0] + 1j * features[:, 1], GRID.mean(values))
    assert_allclose(features[:, 2 : LMAX + 3].sum(axis=1), GRID.mean(np.abs(values) ** 2))


@pytest.mark.parametrize(
    ("name", "at_minus_two", "at_one"),
    [
        ("identity", -2, 1),
        ("leaky_relu", -0.02, 1),
        ("relu", 0, 1),
        ("quadratic", 0, 0.75),
        ("silu", -0.2384058440442351, 0.7310585786300049),
        ("squareplus", 2**0.5 - 2, 0.6180339887498949),
    ],
)
def test_activations_act_on_real_and_imaginary_parts(name, at_minus_two, at_one):
    assert so3ref.activate(np.array(-2 + 1j), name) == pytest.approx(at_minus_two + 1j * at_one)


def test_magnitude_activation_keeps_the_phase():
    assert_allclose(so3ref.magnitude_relu(np.array([3 + 4j, 0.5j, 0]), -1), [2.4 + 3.2j, 0, 0])


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="choose from identity"):
        so3ref.activate(X, "gelu")
    with pytest.raises(ValueError, match="no column for spin 2"):
        so3ref.embed(FIELDS, 2, order=1)
