"""The smoothing layer's relatives, the invariant head, autoencoders and tensors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import so3ref
from so3gpu import Grid
from so3gpu.layers import (
    GroupLayer,
    InvariantHead,
    Invariants,
    RightCovarianceLayer,
    SpinWeightedLayer,
)
from so3gpu.models import preset
from so3gpu.spectrum import random_spectra
from so3gpu.tensors import TensorTransform, from_tensor
from validation.checks.layers import IN_SPINS, LMAX, OUT_SPINS, X, filter_of
from validation.checks.measures import (
    Builder,
    equivariance_error,
    gradient_check,
    noise,
    perturbed,
    relative_error,
    worst,
)
from validation.checks.setting import Check, Setting

VECTORS = random_spectra(LMAX, (1, 1), batch=2, dtype="float64") / LMAX
SIGNALS = so3ref.random_signal(LMAX, 1, (2, 3)) / LMAX
SMALL: dict[str, Any] = {"channels": 2, "activation": "quadratic"}

spin_weighted = partial(SpinWeightedLayer, LMAX, IN_SPINS, OUT_SPINS, knots=3, conjugates=True)
group = partial(GroupLayer, LMAX, 3, 2, in_order=1, order=2, normalize=True)
right_covariance = partial(RightCovarianceLayer, LMAX, 1, 2, 3)
head = partial(InvariantHead, LMAX, IN_SPINS, 3, hidden=4)
full_group = partial(preset, "full-group", LMAX, IN_SPINS, OUT_SPINS, **SMALL)
autoencoder = partial(preset, "autoencoder", LMAX, IN_SPINS, IN_SPINS, latent_size=99, **SMALL)


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    layer, network = setting.tolerance(LMAX, 4), setting.tolerance(LMAX, 12)
    for name, error in {
        "so3ref, spin-weighted": spin_weighted_error,
        "so3ref, full group": group_error,
        "so3ref, right covariance": right_covariance_error,
        "so3ref, invariants": invariants_error,
        "so3ref, tensors": tensor_error,
        "right covariance turns with the frames": frame_error,
        "invariance of the head": invariance,
    }.items():
        yield Check(name, partial(error, setting), layer)
    yield Check("equivariance, full-group network", partial(group_equivariance, setting), network)
    yield Check("the latent rotates with the input", partial(latent_equivariance, setting), network)
    # The magnitude activation aliases on any grid. A finer one must at least halve the error.
    yield Check("spin-weighted aliasing at 3 over 1", partial(aliasing_ratio, setting), 0.5)
    yield gradient_check("spin-weighted", setting, partial(spin_weighted, normalize=True), X)
    yield gradient_check("full group", setting, group, SIGNALS)
    yield gradient_check("full-group network", setting, full_group, X[:1], 12)
    yield gradient_check("right covariance", setting, right_covariance, VECTORS)
    yield gradient_check("invariant head", setting, head, X)
    yield gradient_check("autoencoder", setting, partial(autoencoder, blocks=1), X[:1], 12)


def spin_weighted_error(setting: Setting) -> float:
    """With biases of both signs, so that some points are cut off and some are pushed out."""
    layer = perturbed(setting, spin_weighted)
    w, bias = filter_of(setting, layer), setting.host(layer.bias.value)
    expected = so3ref.spin_weighted_layer(X, w, IN_SPINS, OUT_SPINS, bias, conjugates=True)
    return relative_error(setting.call(layer, X), expected)


def group_error(setting: Setting) -> float:
    """From signals of order 1 to signals of order 2."""
    layer = perturbed(setting, group)
    w, gain, offset = (setting.host(p.value) for p in (layer.weight, layer.gain, layer.offset))
    expected = so3ref.group_layer(SIGNALS, w, gain=gain, offset=offset, normalize=True)
    return relative_error(setting.call(layer, SIGNALS), expected)


def right_covariance_error(setting: Setting) -> float:
    """From two vector fields to three."""
    layer = perturbed(setting, right_covariance)
    w, bias = setting.host(layer.weight.value), setting.host(layer.bias.value)
    expected = so3ref.right_covariance_layer(VECTORS, w, 1, bias)
    return relative_error(setting.call(layer, VECTORS), expected)


def invariants_error(setting: Setting) -> float:
    """Means and powers."""
    found = setting.call(Invariants(LMAX, IN_SPINS, **setting.options), X)
    return relative_error(found, so3ref.invariant_features(X, IN_SPINS))


def tensor_error(setting: Setting) -> float:
    """The parts of ranks 0 to 4 against the oracle's, and the components back from spectra."""
    errors, grid = [], Grid.gaussian(LMAX + 1)
    for rank in range(5):
        transform = TensorTransform(grid, rank, **setting.options)
        c = setting.call(transform.analysis, noise((rank + 1, *grid.shape)).real)
        components = setting.call(transform.synthesis, c)
        expected = list(so3ref.from_tensor(list(components)).values())
        errors.append(relative_error(setting.call(from_tensor, components), expected))
        errors.append(relative_error(setting.call(transform.analysis, components), c))
    return worst(errors)


def frame_error(setting: Setting) -> float:
    """The right translations that keep a spin multiply each of its fields by one phase."""
    layer, phase = perturbed(setting, right_covariance), np.exp(0.7j)
    return relative_error(
        setting.call(layer, phase * VECTORS), phase * setting.call(layer, VECTORS)
    )


def invariance(setting: Setting) -> float:
    """The head's outputs stay as they are under generic rotations."""
    return equivariance_error(setting, perturbed(setting, head), X, rotate_output=lambda y, _: y)


def group_equivariance(setting: Setting) -> float:
    """Exact, with the quadratic activation."""
    return equivariance_error(setting, perturbed(setting, full_group), X)


def latent_equivariance(setting: Setting) -> float:
    """Of the encoder, and of the whole autoencoder."""
    model = perturbed(setting, partial(autoencoder, blocks=1))
    return worst(equivariance_error(setting, part, X) for part in (model.encode, model))


def aliasing_ratio(setting: Setting) -> float:
    """The share of the spin-weighted layer's equivariance error that oversampling leaves."""
    builders: list[Builder] = [partial(spin_weighted, oversample=s) for s in (3, 1)]
    fine, coarse = (equivariance_error(setting, perturbed(setting, b), X) for b in builders)
    return fine / coarse
