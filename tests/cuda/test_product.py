"""Transforms, layers, losses and Adam on a GPU: the same results, no waiting, bounded memory."""

import inspect
from functools import partial

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import so3gpu
from so3gpu import Grid, SO3Transform, SphereTransform, layers, losses, rotate
from so3gpu.backends import get_backend
from so3gpu.backends.cuda import backend as cuda_backend
from so3gpu.models import PRESETS, preset
from so3gpu.optimizers import Adam
from so3gpu.spectrum import random_spectra
from validation import run
from validation.checks import FAMILIES, Setting, family_checks

from .count import MODELS, count_step

LMAX, SPINS = 5, (0, 1, 0)
X = random_spectra(LMAX, SPINS, batch=2, dtype="float64") / LMAX
SIGNAL = X[..., None] * [1, 2j, -1]
ANY = {"lmax": LMAX, "in_spins": SPINS, "out_spins": (0, 1, 0, -2)}


def around(container):
    return lambda **where: container(layers.Convolution(LMAX, SPINS, SPINS, **where))


LAYERS = {
    "Bottleneck": (partial(layers.Bottleneck, SPINS, [range(1, 4)] * 3), X),
    "Convolution": (partial(layers.Convolution, **ANY, knots=3, conjugates=True), X),
    "Dense": (partial(layers.Dense, 11, 4), X[:, 0, -1].real),
    "Dropout": (partial(layers.Dropout, 0.4), X),
    "GroupLayer": (partial(layers.GroupLayer, LMAX, 3, 2, 1, 2, normalize=True), SIGNAL),
    "InvariantHead": (partial(layers.InvariantHead, LMAX, SPINS, 3), X),
    "Invariants": (partial(layers.Invariants, LMAX, SPINS), X),
    "Lift": (partial(layers.Lift, LMAX, SPINS), X),
    "Normalize": (layers.Normalize, X),
    "Pool": (partial(layers.Pool, 8), X),
    "Residual": (around(layers.Residual), X),
    "RightCovarianceLayer": (partial(layers.RightCovarianceLayer, LMAX, 1, 3, 2), X),
    "Sequential": (around(layers.Sequential), X),
    "Skip": (around(layers.Skip), X),
    "Smooth": (partial(layers.Smooth, LMAX, SPINS), SIGNAL),
    "SmoothingLayer": (partial(layers.SmoothingLayer, **ANY, order=2, dropout=0.3), X),
    "SpinWeightedLayer": (partial(layers.SpinWeightedLayer, **ANY, normalize=True), X),
}


def assert_like_the_cpu(gpu, work):
    """`work(device)` gives arrays, which must be on that device, in the CPU's types."""
    backend = get_backend(gpu, "float64")
    for got, want in zip(work(gpu), work("cpu"), strict=True):
        assert (got.device.id, got.dtype) == (backend.index, want.dtype)
        tolerance = 1000 * np.finfo(want.dtype).eps * np.abs(want).max(initial=0)
        np.testing.assert_allclose(backend.to_host(got), want, 0, tolerance, equal_nan=False)


@pytest.fixture
def budget():
    yield so3gpu.set_memory_budget
    so3gpu.set_memory_budget(None)


@pytest.mark.parametrize("family", FAMILIES)
def test_validation_passes_on_the_stand_in(ledger, family):
    checks = family_checks(family, Setting("cuda", "float32"))
    results = [run.measure(family, "float32", check) for check in checks]
    assert results and not [result for result in results if not result.passed]


def test_every_layer_is_covered():
    classes = inspect.getmembers(layers, inspect.isclass)
    assert {name for name, kind in classes if issubclass(kind, layers.Layer)} == {"Layer", *LAYERS}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(gpu, name):
    build, x = LAYERS[name]

    def work(device):
        layer = build(device=device, dtype="float64")
        for parameter in layer.parameters().values():
            parameter.value = 0.1 + layer.backend.to_host(parameter.value)
        y, backward = layer.forward(x)
        return y, backward(layer.backend.to_host(y) ** 2), layer.flat.grad, layer(x)

    assert_like_the_cpu(gpu, work)


def test_transforms_and_rotation(gpu):
    grid = Grid.from_coords(np.linspace(-90, 90, 9), np.arange(12) * 30 - 173)

    def work(device):
        sphere = SphereTransform(grid, LMAX, spin=1, device=device)
        group = SO3Transform(LMAX, 1, device=device, oversample=1.5)
        values, signal = sphere.synthesis(X), group.adjoint_analysis(SIGNAL)
        c = sphere.analysis(values[:, ::2].imag, out=sphere.analysis(values[:, :2]))
        turned = rotate(c, Rotation.random(2, rng=0))
        return values, signal, c, turned, group.adjoint_synthesis(signal), sphere.synthesis(X[:0])

    assert_like_the_cpu(gpu, work)


def test_losses(gpu):
    grid = Grid.gaussian(*X.shape[2:])

    def work(device):
        x = get_backend(device).asarray(X)
        scores, weights = x[:, 0, -1].real, losses.area_weights(grid)
        yield from losses.spectral_mse(x, X[::-1])
        yield from losses.distance(x, X[::-1], weights)
        yield from losses.paper_mse(x, X[::-1], grid)
        yield from losses.squared_error(scores, np.ones(scores.shape))
        yield from losses.cross_entropy(scores, [3, 7])

    assert_like_the_cpu(gpu, work)


def learn(model, adam, x):
    y, backward = model.forward(x)
    backward(losses.spectral_mse(y, x[:, :1])[1])
    adam.step()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_adam_takes_the_same_steps_and_repeats_them_exactly(gpu, dtype):
    def work(device):
        model = preset(
            "default", LMAX, SPINS, [0], blocks=2, channels=3, device=device, dtype=dtype
        )
        adam = Adam(model, np.float64(0.05), weight_decay=0.1, clip=0.1, epsilon=1e-4)
        for _ in range(3):
            learn(model, adam, model.backend.asarray(X))
        return model.flat.value, model.flat.grad, adam.moments

    assert_like_the_cpu(gpu, work)
    np.testing.assert_array_equal(work(gpu)[0].get(), work(gpu)[0].get())


@pytest.mark.parametrize("name", PRESETS)
def test_a_step_neither_waits_nor_uploads(ledger, name):
    ledger.dry = True
    model = preset(name, 7, device="cuda:1")
    adam = Adam(model, clip=1.0)
    x = model.backend.asarray(random_spectra(7, model.in_spins, batch=2))
    for _ in range(2):
        with ledger.counting() as counts, np.errstate(all="ignore"):
            learn(model, adam, x)
    assert counts.launches["cuBLAS"] and (counts.waits, counts.uploads) == ([], 0)


def test_arrays_pass_without_copies(gpu):
    layer = layers.SmoothingLayer(**ANY, order=2, device=gpu)
    x = layer.backend.asarray(X)
    before = x.get()
    assert layer.spectra(x, 3, LMAX) is x
    first = layer(x)
    kept = first.get()
    layer.forward(x[::-1])[1](first)
    np.testing.assert_array_equal(x.get(), before)
    np.testing.assert_array_equal(first.get(), kept)


@pytest.mark.parametrize("order", [2, None])
def test_slabs_keep_within_the_budget_and_change_nothing(ledger, budget, monkeypatch, order):
    monkeypatch.setattr(cuda_backend, "KEPT_SHARE", 0)
    x, results = random_spectra(9, SPINS, batch=4), []
    for tight in (False, True):
        held = ledger.held
        layer = layers.SmoothingLayer(9, SPINS, [0, 1] * 3, order, dropout=0.3, device="cuda")
        limit = layer.memory(len(x))
        budget(limit if tight else None)
        with ledger.counting() as counts:
            y, backward = layer.forward(x)
            results.append([y.get(), backward(y).get(), layer.flat.grad.get()])
        assert (counts.peak - held <= limit) == tight
        del layer, y, backward
    for whole, sliced in zip(*results, strict=True):
        np.testing.assert_allclose(sliced, whole, atol=1e-5 * np.abs(whole).max())


@pytest.mark.parametrize("order", [2, None])
@pytest.mark.parametrize("slabs", [1, 6])
def test_kept_rings_are_estimated_and_a_second_call_recomputes_them(
    ledger, monkeypatch, order, slabs
):
    held, x = ledger.held, random_spectra(9, SPINS, batch=2)
    layer = layers.SmoothingLayer(9, SPINS, [0, 1, 1], order, 3, True, dropout=0.3, device="cuda")
    monkeypatch.setattr(layer.backend, "slab_fields", lambda _: 6 // slabs)
    with ledger.counting() as whole:
        y, backward = layer.forward(x)
        with ledger.counting() as first:
            dx = backward(y).get()
        with ledger.counting() as second:
            np.testing.assert_array_equal(backward(y).get(), dx)
    assert first.launches["activate"] == slabs
    assert first.launches["cuFFT"] < second.launches["cuFFT"]
    assert whole.peak - held <= layer.memory(len(x))


def test_the_papers_model_takes_a_few_hundred_launches():
    paper = count_step("paper-wind", MODELS["paper-wind"])[0]
    assert paper.launches.total() < 400 and paper.peak < 3e9 and paper.bytes < 35e9


def test_the_default_model_takes_fewer_launches_than_the_papers():
    default, paper = (count_step(name, MODELS[name])[0] for name in ("default", "paper-wind"))
    assert default.launches.total() < paper.launches.total()


def test_batches_are_copied_one_ahead(gpu):
    backend, taken = get_backend(gpu), []

    def batches():
        for k in range(4):
            taken.append(k)
            yield {"x": np.full((300, 500), k + 1j)}

    for k, batch in enumerate(backend.prefetch(batches())):
        assert len(taken) == min(k + 2, 4) and batch["x"].dtype == np.complex64
        with backend.current():
            assert bool((batch["x"] == k + 1j).all())
    assert k == 3


def test_pytorch_shares_the_device(gpu):
    torch = pytest.importorskip("torch")
    from so3gpu.torch import Module

    def work(device):
        layer = layers.SmoothingLayer(**ANY, order=2, device=device, dtype="float64")
        module = Module(layer)
        x = torch.from_numpy(X).to(module.weight.device).requires_grad_()
        module(x).abs().square().sum().backward()
        return [tensor.grad.numpy(force=True) for tensor in (x, module.weight)]

    for got, want in zip(work(gpu), work("cpu"), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)
