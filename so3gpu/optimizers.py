"""Adam on the flat parameter buffer, and its schedule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from so3gpu.errors import InputError
from so3gpu.layers import Layer
from so3gpu.spectrum import Array

Schedule = Callable[[int], float]
"""The learning rate of each step, counted from 0."""


def one_cycle(peak: float, steps: int, warmup: float = 0.05) -> Schedule:
    """Rise linearly to ``peak`` over the ``warmup`` share of the steps, then fall as a cosine."""
    rising = max(1, round(warmup * steps))

    def rate(step: int) -> float:
        if step < rising:
            return peak * (step + 1) / rising
        return (
            peak * (1 + math.cos(math.pi * min(1, (step + 1 - rising) / (steps + 1 - rising)))) / 2
        )

    return rate


class Adam:
    """Adam with decoupled weight decay and clipping of the gradient's norm.

    Real and imaginary parts are separate numbers to it. A step never waits for the device.

    Attributes
    ----------
    steps, moments
        All its state: the steps taken, and the running means ``[2, parameters]``.

    Examples
    --------
    >>> from so3gpu.layers import Convolution
    >>> from so3gpu.losses import spectral_mse
    >>> from so3gpu.spectrum import random_spectra
    >>> layer, x = Convolution(3, [1], [1]), random_spectra(3, [1])
    >>> adam = Adam(layer, one_cycle(0.3, steps=200))
    >>> for _ in range(200):
    ...     y, backward = layer.forward(x)
    ...     loss, gradient = spectral_mse(y, 2 * x)
    ...     _ = backward(gradient)
    ...     adam.step()
    >>> bool(loss < 1e-4)
    True
    """

    def __init__(
        self,
        model: Layer,
        learning_rate: float | Schedule = 1e-3,
        weight_decay: float = 0.0,
        clip: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
    ) -> None:
        self.model, self.clip, self.betas, self.epsilon = model, clip, betas, epsilon
        self.schedule = learning_rate if callable(learning_rate) else lambda _: learning_rate
        sizes = self.schedule(0), weight_decay, clip or 0, *betas
        if not (all(size >= 0 for size in sizes) and max(betas) < 1 and epsilon > 0):
            raise InputError(
                "Adam needs a learning_rate, weight_decay and clip of at least 0, betas from 0 to "
                "below 1, and an epsilon above 0"
            )
        self.steps = 0
        with model.backend.current():
            self.moments = model.backend.xp.zeros((2, model.flat.value.size), model.backend.real)
        parameters = model.parameters().values()
        decay = np.repeat(
            [p.decay * weight_decay for p in parameters], [p.room for p in parameters]
        )
        self._decay = model.backend.asarray(decay) if weight_decay else None

    def step(self) -> None:
        """Move the parameters against their gradients, then set the gradients to zero."""
        backend, (value, grad) = self.model.backend, self.model.flat
        rate, (slow, slower) = float(self.schedule(self.steps)), self.betas
        self.steps += 1
        with backend.current():
            if self.clip:
                backend.update(_clip, grad, (grad * grad).sum(), self.clip)
            if self._decay is not None:
                backend.update(_shrink, value, self._decay, rate)
            unbiased = rate / (1 - slow**self.steps), 1 - slower**self.steps
            numbers = 1 - slow, 1 - slower, *unbiased, self.epsilon
            backend.update(_move, value, grad, *self.moments, *numbers)


# Each of these is one kernel on a GPU.


def _clip(grad: Array, squared_norm: Array, limit: float, functions: Any) -> None:
    grad *= limit / functions.maximum(functions.sqrt(squared_norm), limit)


def _shrink(value: Array, decay: Array, rate: float, functions: Any) -> None:
    value *= 1 - rate * decay


def _move(
    value: Array,
    grad: Array,
    mean: Array,
    square: Array,
    mean_share: float,
    square_share: float,
    rate: float,
    square_bias: float,
    epsilon: float,
    functions: Any,
) -> None:
    mean += mean_share * (grad - mean)
    square += square_share * (grad * grad - square)
    value -= rate * mean / (functions.sqrt(square / square_bias) + epsilon)
    grad[...] = 0
