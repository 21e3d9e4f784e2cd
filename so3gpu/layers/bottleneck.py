"""The narrowest place of an autoencoder."""

from collections.abc import Sequence

import numpy as np

from so3gpu.errors import InputError
from so3gpu.layers.base import Backward, Layer, check_spins
from so3gpu.spectrum import Array, lmax_of, real_part, resize, support


class Bottleneck(Layer):
    """Keep a range of ``degrees`` of each channel, and with ``real`` only real scalar fields.

    What is left is spectra of the degree ``lmax``, which rotate like any others.

    Attributes
    ----------
    size
        The number of independent real numbers in a sample.

    Examples
    --------
    >>> Bottleneck([0, 0], [range(1, 19), range(1, 12)], real=True).size
    503
    """

    def __init__(
        self,
        spins: Sequence[int],
        degrees: Sequence[range],
        real: bool = False,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(device, dtype)
        self.degrees, self.real = tuple(degrees), real
        self.lmax = lmax = max(max(kept, default=0) for kept in degrees)
        self.spins = check_spins(spins, lmax)
        if len(degrees) != len(self.spins) or (real and any(self.spins)):
            raise InputError("a bottleneck needs degrees for each channel, and scalars to be real")
        wanted = np.array([np.isin(range(lmax + 1), kept) for kept in degrees])
        kept = wanted[..., None] & np.stack([support(lmax, spin) for spin in self.spins])
        # A real field's coefficients of m and -m hold two numbers between them.
        m = np.arange(-lmax, lmax + 1)
        free = kept[..., None] & (np.stack([m >= 0, m < 0], axis=-1) | (not real))
        self._kept, self._doubling = self.backend.asarray(kept), self.backend.asarray(2 - (m == 0))
        self._free = self.backend.asarray(np.flatnonzero(free), np.int64)
        self.size = len(self._free)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.checked(x, ("batch", len(self.spins), "l", "m"), "spectra")
        before = lmax_of(x)
        y = self._project(resize(self.backend.asarray(x, self.backend.complex), self.lmax))
        return y, lambda dy: resize(self._project(dy), before)

    def pack(self, latent: Array) -> Array:
        """The independent numbers ``[batch, size]`` of latent spectra."""
        latent = self.backend.xp.ascontiguousarray(self.spectra(latent, len(self.spins), self.lmax))
        return latent.view(self.backend.real).reshape(len(latent), -1)[:, self._free]

    def unpack(self, numbers: Array) -> Array:
        """The latent spectra that :meth:`pack` took these numbers from."""
        numbers = self.backend.checked(numbers, ("batch", self.size), "a packed latent")
        pairs = self.backend.xp.zeros((len(numbers), 2 * self._kept.size), self.backend.real)
        pairs[:, self._free] = numbers
        latent = pairs.view(self.backend.complex).reshape(-1, *self._kept.shape)
        return real_part(latent) * self._doubling if self.real else latent

    def _project(self, c: Array) -> Array:
        return (real_part(c) if self.real else c) * self._kept
