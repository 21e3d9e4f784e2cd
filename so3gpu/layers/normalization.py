"""Normalisation and dropout of whole fields, which commute with rotations exactly."""

import numpy as np

from so3gpu.layers.base import Backward, Layer, check_rate
from so3gpu.spectrum import Array, lmax_of

EPSILON = 1e-6
"""Added to a mean square before dividing by its root."""


class Normalize(Layer):
    """Divide each sample by ``sqrt(mean over channels of ||x||^2 + 1e-6)``."""

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.checked(x, ("batch", "channel", "l", "m"), "spectra")
        degrees = self.backend.xp.arange(lmax_of(x) + 1, dtype=self.backend.real)
        weights = 1 / (x.shape[1] * (2 * degrees[:, None] + 1))

        def inner(a: Array, b: Array, weights: Array) -> Array:
            return ((a.conj() * b).real * weights).sum(axis=(1, 2, 3), keepdims=True)

        scale = (inner(x, x, weights) + EPSILON) ** -0.5

        def backward(dy: Array) -> Array:
            return scale * (dy - scale**2 * inner(x, dy, 1) * weights * x)

        return scale * x, backward


class Dropout(Layer):
    """In training, drop whole channels of each sample at this rate and scale up the rest."""

    def __init__(
        self, rate: float, seed: int = 0, device: str = "cpu", dtype: str = "float32"
    ) -> None:
        super().__init__(device, dtype)
        self.rate, self.seed = check_rate(rate), seed

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.checked(x, ("batch", "channel", "l", "m"), "spectra")
        keep: Array = 1
        if training:
            generator = np.random.default_rng(self._next_key(self.seed))
            draws = generator.random((self._first_sample + len(x), x.shape[1], 1, 1))
            keep = self.backend.asarray(
                (draws[self._first_sample :] >= self.rate) / (1 - self.rate)
            )
        return x * keep, lambda dy: dy * keep
