import copy
import io
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import so3gpu
from so3gpu.layers import Convolution, Dropout, Sequential, SmoothingLayer
from so3gpu.spectrum import random_spectra

torch = pytest.importorskip("torch")
from so3gpu.torch import Module, rotate  # noqa: E402

LMAX = 2
F64 = {"dtype": "float64"}


def spectra(spins=(1, 0), seed=0, dtype="float64"):
    return torch.from_numpy(random_spectra(LMAX, spins, 2, seed, dtype))


def network(seed=0, dropout=0.0, dtype="float64"):
    options = {"order": 1, "knots": 2, "conjugates": True, "normalize": True, "dropout": dropout}
    return Sequential(
        SmoothingLayer(LMAX, [1, 0], [0, 1], seed=seed, dtype=dtype, **options),
        Dropout(dropout, dtype=dtype),
        Convolution(LMAX, [0, 1], [1], seed=seed, dtype=dtype),
    )


def loss_of(y):
    return (y.abs() ** 2).sum()


def gradients(module, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(module.parameters()))])


def gradcheck(function, *inputs):
    return torch.autograd.gradcheck(function, [x.detach().clone().requires_grad_() for x in inputs])


@pytest.mark.parametrize("name", ["analysis", "synthesis", "adjoint_analysis", "adjoint_synthesis"])
@pytest.mark.parametrize("numbers", [torch.float64, torch.complex128])
@pytest.mark.parametrize("on_group", [False, True])
def test_transforms_pass_gradcheck(name, numbers, on_group):
    grid = so3gpu.Grid.from_coords([-90, -30, 30, 90], np.arange(5) * 72 + 10)
    sphere = so3gpu.SphereTransform(grid, LMAX, spin=1, **F64)
    transform = so3gpu.SO3Transform(1, **F64) if on_group else sphere
    takes_values = name in ("analysis", "adjoint_synthesis")
    shape = transform.value_shape if takes_values else transform.spectrum_shape
    x = torch.randn(shape, dtype=numbers, generator=torch.Generator().manual_seed(0))
    method = getattr(transform, name)
    np.testing.assert_array_equal(Module(method)(x), method(x.numpy()))
    assert gradcheck(Module(method), x)


def test_rotation_passes_gradcheck():
    turns, x = Rotation.random(2, rng=0), spectra([1])
    np.testing.assert_array_equal(rotate(x, turns), so3gpu.rotate(x.numpy(), turns))
    assert gradcheck(lambda c: rotate(c, turns), x)
    assert gradcheck(lambda c: rotate(c, list(turns)), x)


@pytest.mark.parametrize("training", [True, False])
def test_a_network_with_dropout_passes_gradcheck_in_inputs_and_parameters(training):
    layer = network(dropout=0.2)
    module, before = Module(layer).train(training), layer.flat.value.copy()
    names, weights = zip(*module.named_parameters(), strict=True)

    def run(x, *weights):
        torch.manual_seed(1)
        return torch.func.functional_call(module, dict(zip(names, weights, strict=True)), x)

    assert run(spectra(), *weights).abs().max() > 0.1
    assert gradcheck(run, spectra(), *(1.5 * weight for weight in weights))
    np.testing.assert_array_equal(layer.flat.value, before)
    assert not layer.flat.grad.any()


def test_dropout_follows_the_mode_and_the_seed():
    layer, x = network(dropout=0.3), spectra()
    module = Module(layer)
    torch.manual_seed(0)
    first, second = module(x), module(x)
    torch.manual_seed(0)
    with torch.no_grad():
        again = module(x)
    assert torch.equal(first, again) and not torch.equal(first, second)
    assert first.requires_grad and not again.requires_grad
    np.testing.assert_array_equal(module.eval()(x).detach(), layer(x.numpy()))
    with torch.inference_mode():
        np.testing.assert_array_equal(module(x), layer(x.numpy()))
    assert not np.array_equal(layer.forward(x.numpy())[0], layer(x.numpy()))


def test_an_optimiser_trains_a_preset_between_transforms():
    model = so3gpu.models.preset("default", lmax=3, channels=2, blocks=2, knots=2)
    sphere = so3gpu.SphereTransform(so3gpu.Grid.gaussian(4), spin=1)
    whole = torch.nn.Sequential(Module(sphere), Module(model), Module(sphere.synthesis))
    c = random_spectra(3, [1], batch=2)
    x = torch.from_numpy(sphere.synthesis(c))
    adam = torch.optim.Adam(whole.parameters(), lr=0.05)
    for _ in range(80):
        adam.zero_grad()
        loss_of(whole(x) - 1j * x).backward()
        adam.step()
    assert np.linalg.norm(model(c) - 1j * c) < 0.1 * np.linalg.norm(c)


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_carries_the_weights(assign):
    source, other, file = Module(network(seed=0)), Module(network(seed=1)), io.BytesIO()
    assert list(source.state_dict()) == list(network().parameters())
    assert not torch.equal(source(spectra()), other(spectra()))
    torch.save(source.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=assign)
    assert torch.equal(source(spectra()), other(spectra()))


def test_two_passes_before_one_backward_add_their_gradients():
    module, a, b = Module(network()), spectra(seed=1), spectra(seed=2)
    apart = gradients(module, loss_of(module(a))) + gradients(module, loss_of(module(b)))
    torch.testing.assert_close(gradients(module, loss_of(module(a)) + loss_of(module(b))), apart)


def test_lazy_conjugates_and_strides_are_honoured_both_ways():
    module, x = Module(network()), spectra()
    strided = torch.stack([x, x], dim=-1)[..., 0].mT.contiguous().mT
    for view in (x.conj(), x.conj().imag, strided, x[:1].expand(x.shape)):
        assert torch.equal(module(view), module(torch.tensor(view.tolist(), dtype=view.dtype)))
    assert gradcheck(lambda c: module(c.conj()).conj().sum(dim=-1), x)


def test_a_deep_copy_has_weights_of_its_own():
    module, x = Module(network()), spectra()
    twin, before = copy.deepcopy(module), module(x)
    with torch.no_grad():
        twin.get_parameter("layers.2.weight").mul_(2)
    ours, theirs = loss_of(module(x)), loss_of(twin(x))
    torch.testing.assert_close(twin(x), 2 * before)
    assert torch.equal(module(x), before)
    torch.testing.assert_close(gradients(twin, theirs)[:8], 4 * gradients(module, ours)[:8])


def test_a_move_that_changes_nothing_is_allowed_and_any_other_refused():
    module, x = Module(network(dtype="float32")), spectra(dtype="float32")
    before = module(x)
    assert torch.equal(module.to("cpu").float().to(torch.float32)(x), before)
    for move in (module.double, module.half, lambda: torch.nn.Sequential(module).to("meta")):
        with pytest.raises(so3gpu.InputError, match="cannot move"):
            move()
    assert torch.equal(module(x), before)


def test_what_cannot_be_right_is_refused():
    module, x = Module(network()), spectra().requires_grad_()
    refusals = {
        "works in float64": lambda: module(spectra(dtype="float32")),
        "torch.Tensor": lambda: module(np.zeros(3)),
        "shape": lambda: module(x[0]),
        "first derivatives": lambda: torch.autograd.grad(
            module(x).real.sum(), x, create_graph=True
        ),
        "state_dict": lambda: torch.save(module, io.BytesIO()),
        "cannot wrap": lambda: Module(np.sin),
    }
    for message, call in refusals.items():
        with pytest.raises(so3gpu.InputError, match=message):
            call()
    loss = loss_of(module(x))
    with torch.no_grad():
        next(module.parameters()).add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_the_core_never_imports_torch():
    code = "import sys, so3gpu.models, so3gpu.losses; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
