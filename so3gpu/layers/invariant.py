"""From whole fields to numbers that no rotation changes."""

from collections.abc import Sequence

import numpy as np

from so3gpu.layers.base import Backward, Footprint, Layer, check_spins
from so3gpu.layers.containers import Sequential
from so3gpu.layers.group import check_channels
from so3gpu.layers.parameters import Parameter
from so3gpu.spectrum import Array, support
from so3gpu.wigner import check_degree


class Invariants(Layer):
    """Real features ``[batch, feature]`` of spectra.

    In order: the real parts of the scalar channels' means, their imaginary parts, and for each
    channel the power of each degree, ``sum over m of |x[l, m]|^2 / (2l + 1)``.

    Attributes
    ----------
    features
        Their number.
    """

    def __init__(
        self, lmax: int, spins: Sequence[int], device: str = "cpu", dtype: str = "float32"
    ) -> None:
        super().__init__(device, dtype)
        self.lmax, self.spins = check_degree(lmax), check_spins(spins, lmax)
        self._scalars = self.backend.asarray(np.flatnonzero(np.equal(self.spins, 0)), np.int64)
        exists = np.stack([support(lmax, spin) for spin in self.spins])
        self._weights = self.backend.asarray(exists / (2 * np.arange(lmax + 1) + 1)[:, None])
        self.features = 2 * len(self._scalars) + len(self.spins) * (lmax + 1)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x, count = self.spectra(x, len(self.spins), self.lmax), len(self._scalars)
        means = x[:, :, 0, self.lmax][:, self._scalars]
        power = ((x.conj() * x).real * self._weights).sum(axis=-1).reshape(len(x), -1)

        def backward(dy: Array) -> Array:
            dy = self.backend.checked(dy, (len(x), self.features), "the features' gradient")
            dx = 2 * dy[:, 2 * count :].reshape(*x.shape[:3], 1) * self._weights * x
            d_means = dx[:, :, 0, self.lmax]
            d_means[:, self._scalars] += dy[:, :count] + 1j * dy[:, count : 2 * count]
            return dx

        return self.backend.xp.concatenate([means.real, means.imag, power], axis=1), backward

    def footprint(self, batch: int) -> Footprint:
        x = batch * self._weights.size * self.backend.complex.itemsize
        return Footprint(kept=x, passing=3 * x)


class Dense(Layer):
    """``asinh(scale x) @ weight + bias`` on real features ``[batch, feature]``.

    ``asinh`` is linear near 0 and logarithmic far from it, which suits powers that span decades.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        scale: float = 1.0,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(device, dtype)
        shape, self.scale = (check_channels(inputs), check_channels(outputs)), scale
        noise = np.random.default_rng(seed).standard_normal(shape)
        self.weight = Parameter(self.backend, noise / np.sqrt(inputs))
        self.bias = Parameter(self.backend, np.zeros(outputs), decay=False)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        backend, (inputs, outputs) = self.backend, self.weight.shape
        x = self.scale * backend.checked(x, ("batch", inputs), "features")
        squashed, w = backend.xp.arcsinh(x), self.weight.value

        def backward(dy: Array) -> Array:
            dy = backend.checked(dy, (len(x), outputs), "the outputs' gradient")
            self.weight.grad += backend.matmul(squashed.T, dy)
            self.bias.grad += dy.sum(axis=0)
            return backend.matmul(dy, w.T) * self.scale / backend.xp.sqrt(1 + x * x)

        return backend.matmul(squashed, w) + self.bias.value, backward


class InvariantHead(Sequential):
    """Map spectra to real numbers ``[batch, outputs]``: class scores, or regression values.

    :class:`Invariants` feed two :class:`Dense` layers with ``hidden`` units between them. The
    result is exactly invariant.

    Examples
    --------
    >>> from so3gpu.spectrum import random_spectra
    >>> InvariantHead(lmax=7, spins=[0, 1], outputs=3)(random_spectra(7, [0, 1], batch=5)).shape
    (5, 3)
    """

    def __init__(
        self,
        lmax: int,
        spins: Sequence[int],
        outputs: int,
        hidden: int = 32,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        invariants = Invariants(lmax, spins, device, dtype)
        # A field of mean square 1 has about 1 / (lmax + 1) in each degree.
        first = Dense(invariants.features, hidden, lmax + 1, seed, device, dtype)
        super().__init__(invariants, first, Dense(hidden, outputs, 1, seed + 1, device, dtype))
