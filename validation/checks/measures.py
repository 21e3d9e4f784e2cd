"""Errors that any linear map, layer or model can be measured by."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

import so3ref
from so3gpu.layers import Layer, Parameter
from so3gpu.spectrum import Array
from validation.checks.setting import Check, Setting

Map = Callable[[Array], Array]
Builder = Callable[..., Layer]
"""Makes the same layer for any ``device`` and ``dtype``, which it takes as keywords."""

STEP = 1e-7
"""Of finite differences: short enough to cross no kink of a ReLU, long enough for float64."""

GENERIC = Rotation.from_euler("ZYZ", [[0.7, 1.1, -2.3], [-1.9, 2.4, 0.4]])
"""Rotations that map no grid onto itself, since one that does would hide all aliasing."""


def noise(shape: tuple[int, ...], seed: int = 0) -> np.ndarray:
    """Seeded complex numbers with standard Gaussian parts."""
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]


def relative_error(found: ArrayLike, expected: ArrayLike) -> float:
    """``|found - expected| / |expected|`` in the Euclidean norm. Shapes must be equal."""
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        raise ValueError(f"the shape is {found.shape}, and should be {expected.shape}")
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def worst(errors: Iterable[float]) -> float:
    """The largest error. Unlike ``max``, it never drops a NaN."""
    return float(np.max(list(errors)))


def adjoint_error(setting: Setting, forward: Map, adjoint: Map, x: np.ndarray) -> float:
    """The gap between ``Re<A x, y>`` and ``Re<x, A* y>``, over their typical size."""
    image = setting.call(forward, x)
    gaps = []
    for seed in (1, 2):
        y = noise(image.shape, seed)
        gaps.append(np.vdot(image, y).real - np.vdot(x, setting.call(adjoint, y)).real)
    return float(np.linalg.norm(gaps) / np.linalg.norm(image))


def equivariance_error(
    setting: Setting,
    function: Map,
    x: np.ndarray,
    rotate_input: Callable[[np.ndarray, Rotation], np.ndarray] = so3ref.rotate,
    rotate_output: Callable[[np.ndarray, Rotation], np.ndarray] = so3ref.rotate,
) -> float:
    """``f(B x)`` against ``B f(x)`` for generic rotations ``B``, which the oracle applies.

    Signals on SO(3) rotate by ``so3ref.left_action``, and invariant outputs by ``lambda y, _: y``.
    """
    y = setting.call(function, x)
    return worst(
        relative_error(setting.call(function, rotate_input(x, turn)), rotate_output(y, turn))
        for turn in GENERIC
    )


def perturbed(setting: Setting, build: Builder) -> Any:
    """A new layer with noise on its parameters, whose start values of 0 and 1 would hide faults."""
    layer = build(**setting.options)
    values = layer.flat.value
    values += setting.backend.asarray(0.2 * noise(values.shape).real)
    return layer


def difference_tolerance(setting: Setting, lmax: int, steps: int = 1) -> float:
    """Rounding of a backward pass, and that of float64 magnified by a finite difference."""
    return setting.tolerance(lmax, 2 * steps) + Setting().tolerance(lmax) / STEP


def gradient_error(setting: Setting, build: Builder, x: np.ndarray) -> float:
    """Backward against central differences, for the input and for each parameter in turn.

    The loss is ``Re<y, dy>`` for a random ``dy``, and each direction is random too. Differences
    always come from a float64 twin of the layer, so float32 gradients are held to float32 rounding.
    A parameter with no effect on the output gives NaN, and fails.
    """
    exact = Setting(setting.device, "float64")
    layer, twin = perturbed(setting, build), perturbed(exact, build)
    twin.flat.value[...] = layer.flat.value
    y, backward = layer.forward(setting.backend.asarray(x))
    dy = _direction(setting.host(y), seed=1)
    dx = setting.call(backward, dy)

    def loss(x: np.ndarray) -> float:
        twin.seek(0)  # The same dropout every time.
        return float(np.vdot(exact.call(lambda x: twin.forward(x)[0], x), dy).real)

    def loss_after(parameter: Parameter, change: np.ndarray) -> float:
        before = parameter.value.copy()
        parameter.value = before + exact.backend.asarray(change)
        value = loss(x)
        parameter.value = before
        return value

    # Entries of x that are zero lie outside the spectrum, where the gradient is anyone's choice.
    inside = x != 0
    errors = [slope_error(lambda change: loss(x + change * inside), dx * inside)]
    for name, parameter in twin.parameters().items():
        gradient = setting.host(layer.parameters()[name].grad)
        errors.append(slope_error(partial(loss_after, parameter), gradient))
    return worst(errors)


def gradient_check(
    name: str, setting: Setting, build: Builder, x: np.ndarray, steps: int = 4
) -> Check:
    """The row for :func:`gradient_error`, where ``steps`` counts the operations of one pass."""
    tolerance = difference_tolerance(setting, x.shape[2] - 1, steps)
    return Check(f"gradient, {name}", partial(gradient_error, setting, build, x), tolerance)


def slope_error(loss_after: Callable[[np.ndarray], float], gradient: np.ndarray) -> float:
    """A gradient against the slopes of ``loss_after(change)`` in three random directions."""
    directions = [_direction(gradient, seed) for seed in (2, 3, 4)]
    slopes = [(loss_after(STEP * d) - loss_after(-STEP * d)) / (2 * STEP) for d in directions]
    return relative_error([np.vdot(gradient, d).real for d in directions], slopes)


def _direction(like: np.ndarray, seed: int) -> np.ndarray:
    direction = noise(like.shape, seed)
    return direction if np.iscomplexobj(like) else direction.real
