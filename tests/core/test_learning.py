"""Parameters, losses and the optimiser."""

import numpy as np
import pytest
from hypothesis import given
from numerics import assert_close, grids, inner, noise

from so3gpu import Grid, InputError, SphereTransform, losses
from so3gpu.layers import Layer, Parameter, Sequential
from so3gpu.optimizers import Adam, one_cycle
from so3gpu.spectrum import random_spectra

GRID = Grid.gaussian(6)


class Holder(Layer):
    """An odd number of reals, then complex numbers that are exempt from weight decay."""

    def __init__(self):
        super().__init__(dtype="float64")
        self.odd = Parameter(self.backend, np.array([1.0, 2, 3]))
        self.pair = Parameter(self.backend, np.array([[4 + 5j], [6 + 7j]]), decay=False)

    def forward(self, x, training=True):
        return x, lambda dy: dy


def test_parameters_are_views_of_the_flat_buffer():
    layer = Holder()
    assert layer.flat.value.tolist() == [1, 2, 3, 0, 4, 5, 6, 7]
    assert layer.n_parameters == 7
    layer.flat.value[5] = -1
    layer.pair.grad += 2j
    assert layer.pair.value[0, 0] == 4 - 1j
    assert layer.flat.grad.tolist() == [0, 0, 0, 0, 0, 2, 0, 2]
    layer.zero_grad()
    assert not layer.pair.grad.any()


def test_a_shared_layer_counts_once_and_keeps_its_numbers_in_each_container():
    a, b = Holder(), Holder()
    b.odd.value, b.odd.grad = 9, 8
    first, second = Sequential(a, b, a), Sequential(b, a)
    names = ["layers.0.odd", "layers.0.pair", "layers.1.odd", "layers.1.pair"]
    assert list(first.parameters()) == names and first.n_parameters == 14
    first.flat.value[8] = 10
    assert (second.flat.value[:3].tolist(), second.flat.grad[0]) == ([10, 9, 9], 8)
    assert np.shares_memory(second.flat.value, a.flat.value)


def test_a_parameter_copies_its_initial_value():
    initial = np.ones(2)
    Parameter(Holder().backend, initial).value[...] = 0
    assert initial.all()


def test_two_hand_worked_steps_of_adam():
    layer = Holder()
    adam = Adam(layer, 0.1, weight_decay=0.5, clip=5, betas=(0.5, 0.75), epsilon=1)
    layer.odd.grad, layer.pair.grad = [6, 0, 0], [[-8j], [0]]
    adam.step()
    # Clipped to (3, -4j), each gradient g moves its value by 0.1 g / (|g| + 1).
    assert_close(layer.odd.value, np.array([0.95 - 0.075, 1.9, 2.85]))
    assert_close(layer.pair.value, np.array([[4 + 5.08j], [6 + 7j]]))
    assert not layer.flat.grad.any()
    adam.step()
    # The unbiased moments are now -4 (1/4) / (3/4) and 16 (3/16) / (7/16).
    assert_close(layer.pair.value[0, 0], 4 + 1j * (5.08 + 0.1 * (4 / 3) / (np.sqrt(48 / 7) + 1)))


def test_adam_follows_pytorchs_adamw():
    torch = pytest.importorskip("torch")
    layer, schedule = Holder(), one_cycle(0.1, 20)
    adam = Adam(layer, schedule, weight_decay=0.3)
    ours = list(layer.parameters().values())
    twins = [torch.tensor(parameter.value) for parameter in ours]
    groups = [{"params": [t], "weight_decay": d} for t, d in zip(twins, (0.3, 0), strict=True)]
    peer = torch.optim.AdamW(groups)
    for step in range(20):
        layer.odd.grad, layer.pair.grad = noise((3,), step).real, noise((2, 1), step)
        for parameter, twin, group in zip(ours, twins, peer.param_groups, strict=True):
            twin.grad, group["lr"] = torch.tensor(parameter.grad), schedule(step)
        adam.step(), peer.step()
    for parameter, twin in zip(ours, twins, strict=True):
        assert_close(parameter.value, twin.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": -1},
        {"learning_rate": np.nan},
        {"weight_decay": -1},
        {"clip": -1},
        {"betas": (0.9, 1)},
        {"epsilon": 0},
    ],
)
def test_adam_refuses_settings_that_would_spoil_the_weights(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Adam(Holder(), **options)


@pytest.mark.parametrize("steps", [1, 2, 19, 200])
def test_one_cycle_rises_to_its_peak_and_falls_without_a_wasted_step(steps):
    rates = np.array([one_cycle(0.5, steps, warmup=0.1)(step) for step in range(steps)])
    top = rates.argmax()
    assert (rates[top], top) == (0.5, max(round(steps / 10) - 1, 0))
    assert (np.diff(rates[: top + 1]) > 0).all() and (np.diff(rates[top:]) < 0).all()
    assert rates.min() > 0 and (steps < 19 or rates[-1] < 0.01)


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, b: losses.mse(a, b, losses.area_weights(GRID)),
        lambda a, b: losses.distance(a, b, losses.area_weights(GRID)),
        lambda a, b: losses.paper_mse(a, b, GRID),
        lambda a, b: losses.paper_distance(a, b, GRID),
        lambda a, b: losses.spectral_mse(a[..., 1:], b[..., 1:]),
    ],
)
@pytest.mark.parametrize("kind", [np.real, np.asarray])
def test_each_loss_returns_its_gradient(loss, kind):
    prediction, target, direction = kind(noise((3, 2, 3, *GRID.shape)))
    gradient = loss(prediction, target)[1]
    up, down = (loss(prediction + step * direction, target)[0] for step in (1e-6, -1e-6))
    assert_close(inner(gradient, direction[..., -gradient.shape[-1] :]), (up - down) / 2e-6, 1e-7)
    assert not loss(target, target)[1].any()
    with pytest.raises(InputError, match="the prediction's shape"):
        loss(prediction, target[:1])


def test_the_spectral_loss_is_the_area_mean_on_the_grid():
    a, b = random_spectra(5, [1, 1, 1], 2, dtype="float64"), np.zeros((2, 3, 6, 11))
    synthesis = SphereTransform(GRID, spin=1, dtype="float64").synthesis
    on_grid = losses.mse(synthesis(a), synthesis(b), losses.area_weights(GRID))[0]
    assert_close(losses.spectral_mse(a, b)[0], on_grid)


@given(grids)
def test_a_constant_error_is_its_own_size_wherever_the_target_exists(grid):
    valid = noise(grid.shape).real > 0
    valid[0, 0] = True
    prediction, target = np.full((2, 3, *grid.shape), 3 + 4j), np.where(valid, 0, np.nan)
    arguments = prediction, np.broadcast_to(target, prediction.shape)
    for loss, expected in (losses.mse, 25), (losses.distance, 5):
        value, gradient = loss(*arguments, losses.area_weights(grid, valid))
        assert_close(value, expected)
        assert np.array_equal(gradient[0, 0] != 0, valid)


def test_the_papers_distance_of_a_unit_error_is_two_over_pi():
    grid = Grid.equiangular(90, poles=False)
    ones = np.ones((1, 1, *grid.shape))
    assert_close(losses.paper_distance(ones, 0 * ones, grid)[0], 2 / np.pi, 1e-4)


def test_a_field_without_a_valid_point_does_not_spoil_the_others():
    valid = np.ones((2, 1, *GRID.shape), bool)
    valid[1] = False
    value, gradient = losses.mse(valid + 1.0, 0.0 * valid, losses.area_weights(GRID, valid))
    assert_close(value, 4 / 2)
    assert gradient[0].all() and not gradient[1].any()
