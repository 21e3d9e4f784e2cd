"""Each layer against its twin in the oracle, its equivariance, and its gradients.

Every activation, order and dropout setting compiles a kernel, so the cases share what they can.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

import so3ref
from so3gpu.layers import (
    Convolution,
    Dropout,
    Layer,
    Normalize,
    Pool,
    Residual,
    Skip,
    SmoothingLayer,
)
from so3gpu.layers.filters import FilterLayer
from so3gpu.spectrum import random_spectra
from validation.checks.measures import (
    Builder,
    equivariance_error,
    gradient_check,
    perturbed,
    relative_error,
)
from validation.checks.setting import Check, Setting

LMAX, IN_SPINS, OUT_SPINS = 7, (0, 1, -2), (2, 0, 1, -1)
X = random_spectra(LMAX, IN_SPINS, batch=2, dtype="float64") / LMAX

smoothing = partial(SmoothingLayer, LMAX, IN_SPINS, OUT_SPINS, order=2)
convolution = partial(Convolution, LMAX, IN_SPINS, OUT_SPINS)
SMOOTHING = {
    "SiLU, all options": partial(smoothing, knots=3, conjugates=True, normalize=True),
    "the paper's layer": partial(smoothing, order=None, activation="leaky_relu", oversample=1),
    "quadratic": partial(smoothing, activation="quadratic", conjugates=True, normalize=True),
    "squareplus": partial(smoothing, activation="squareplus"),
}
CONVOLUTIONS = {
    "convolution": partial(convolution, real_scalars=False),
    "convolution, options": partial(convolution, knots=3, conjugates=True),
}


def _wrapped(container: Builder, spins: tuple[int, ...], **options: Any) -> Layer:
    return container(SmoothingLayer(LMAX, IN_SPINS, spins, 2, activation="quadratic", **options))


EXACTLY_EQUIVARIANT: dict[str, Builder] = {
    "quadratic": SMOOTHING["quadratic"],
    "convolution, options": CONVOLUTIONS["convolution, options"],
    "normalisation": Normalize,
    "pooling": partial(Pool, LMAX - 3),
    "unpooling": partial(Pool, LMAX + 2),
    "residual": partial(_wrapped, Residual, IN_SPINS[:2]),
    "skip": partial(_wrapped, Skip, OUT_SPINS),
}
RANDOM: dict[str, Builder] = {
    "dropout of points": partial(smoothing, dropout=0.3),
    "dropout of channels": partial(Dropout, 0.5),
}


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    tolerance = setting.tolerance(LMAX, 4)
    for name, case in SMOOTHING.items():
        yield Check(f"so3ref, {name}", partial(smoothing_error, setting, case), tolerance)
    for name, twin in CONVOLUTIONS.items():
        yield Check(f"so3ref, {name}", partial(convolution_error, setting, twin), tolerance)
    for name, build in EXACTLY_EQUIVARIANT.items():
        yield Check(f"equivariance, {name}", partial(equivariance, setting, build), tolerance)
    every: dict[str, Builder] = {**SMOOTHING, **CONVOLUTIONS, **EXACTLY_EQUIVARIANT, **RANDOM}
    for name, build in every.items():
        yield gradient_check(name, setting, build, X)


def filter_of(setting: Setting, layer: FilterLayer) -> np.ndarray:
    """The weights at every degree, interpolated by SciPy between evenly spaced knots."""
    weight = setting.host(layer.weight.value)
    knots = np.linspace(0, layer.lmax, weight.shape[2])
    return make_interp_spline(knots, weight, k=1, axis=2)(np.arange(layer.lmax + 1))


def smoothing_error(setting: Setting, build: partial[SmoothingLayer]) -> float:
    """A smoothing layer against the oracle's, which gets the same options."""
    layer = perturbed(setting, build)
    options = {key: value for key, value in build.keywords.items() if key not in ("order", "knots")}
    options |= {"gain": setting.host(layer.gain.value), "offset": setting.host(layer.offset.value)}
    expected = so3ref.smoothing_layer(X, filter_of(setting, layer), IN_SPINS, OUT_SPINS, **options)
    return relative_error(setting.call(layer, X), expected)


def convolution_error(setting: Setting, build: partial[Convolution]) -> float:
    """A convolution against the oracle's, of whose scalars it may keep the real part."""
    layer = perturbed(setting, build)
    y = so3ref.convolution(X, filter_of(setting, layer), IN_SPINS, OUT_SPINS, layer.conjugates)
    if build.keywords.get("real_scalars", True):
        scalars = np.equal(OUT_SPINS, 0)
        y[:, scalars] = (y + so3ref.conjugate(y, 0))[:, scalars] / 2
    return relative_error(setting.call(layer, X), y)


def equivariance(setting: Setting, build: Builder) -> float:
    """A layer that aliases nothing commutes with generic rotations."""
    return equivariance_error(setting, perturbed(setting, build), X)
