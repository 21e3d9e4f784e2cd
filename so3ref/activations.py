"""Pointwise nonlinearities."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

Activation = Callable[[np.ndarray], np.ndarray]

ACTIVATIONS: dict[str, Activation] = {
    "identity": lambda x: x,
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "quadratic": lambda x: x / 2 + x**2 / 4,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * expit(x),
    "squareplus": lambda x: (x + np.sqrt(x**2 + 4)) / 2 - 1,
}


def activate(z: np.ndarray, activation: str | Activation) -> np.ndarray:
    """``sigma(Re z) + i sigma(Im z)``, for a name in :data:`ACTIVATIONS` or a real function."""
    if isinstance(activation, str):
        if activation not in ACTIVATIONS:
            raise ValueError(f"no activation {activation!r}: choose from {', '.join(ACTIVATIONS)}")
        activation = ACTIVATIONS[activation]
    return activation(z.real) + 1j * activation(z.imag)


def magnitude_relu(z: np.ndarray, bias: ArrayLike) -> np.ndarray:
    """``relu(|z| + bias) z / |z|`` for a real bias, and 0 at ``z = 0``. It keeps the phase."""
    return np.maximum(np.abs(z) + bias, 0) * np.sign(z)
