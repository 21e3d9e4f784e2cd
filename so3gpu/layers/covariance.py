"""The right-covariance layer of the paper's Remark B.6."""

import numpy as np

from so3gpu.layers.base import Backward, Footprint, Layer, check_spins
from so3gpu.layers.group import check_channels, random_blocks
from so3gpu.layers.parameters import Parameter
from so3gpu.layers.pointwise import MagnitudeActivation
from so3gpu.spectrum import Array, support
from so3gpu.wigner import check_degree


class RightCovarianceLayer(Layer):
    """Mix the orders ``m`` within each degree, keeping the spin.

    ::

        z[o, l, m] = sum over i, s of x[i, l, s] w[o, i, l, s, m]
        y[o] = relu(|z[o]| + bias[o]) z[o] / |z[o]|

    It commutes with right translations, which for one spin are turns of every tangent frame by
    the same angle. It does **not** commute with rotations of the sphere, so it can learn
    geography. With ``activate=False`` it is the linear map alone, which ends a network.

    Examples
    --------
    >>> RightCovarianceLayer(lmax=3, spin=1, in_channels=1, out_channels=2).weight.shape
    (2, 1, 4, 7, 7)
    """

    def __init__(
        self,
        lmax: int,
        spin: int,
        in_channels: int,
        out_channels: int,
        activate: bool = True,
        oversample: float = 1.5,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(device, dtype)
        self.lmax, (self.spin,) = check_degree(lmax), check_spins([spin], lmax)
        channels = check_channels(out_channels), check_channels(in_channels)
        self.in_spins, self.out_spins = (spin,) * in_channels, (spin,) * out_channels
        exists = support(lmax, spin)
        self._support = self.backend.asarray(exists)
        self.weight, self._idle = random_blocks(self.backend, channels, exists, exists, seed)
        self._activation = MagnitudeActivation(self.backend, lmax, spin, oversample)
        self.bias = Parameter(self.backend, np.zeros(out_channels), False) if activate else None

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        matmul, (outputs, inputs, degrees, width, _) = self.backend.matmul, self.weight.shape
        x = self.spectra(x, inputs, self.lmax)
        batch, spare = len(x), self.spare_memory(len(x), training)

        def by_degree(c: Array) -> Array:
            return (c * self._support).transpose(2, 0, 1, 3).reshape(degrees, batch, -1)

        def by_sample(rows: Array) -> Array:
            c = rows.reshape(degrees, batch, -1, width).transpose(1, 2, 0, 3)
            return self.backend.xp.ascontiguousarray(c * self._support)

        w = self.weight.value.transpose(2, 1, 3, 0, 4).reshape(degrees, inputs * width, -1)
        rows = by_degree(x)
        y = by_sample(matmul(rows, w))
        if self.bias:
            y, activation = self._activation(y, self.bias.value, spare)

        def backward(dy: Array) -> Array:
            dy = self.spectra(dy, outputs, self.lmax, batch)
            if self.bias:
                dy, d_bias = activation(dy)
                self.bias.grad += d_bias
            d_rows = by_degree(dy)
            dw = matmul(rows.conj().transpose(0, 2, 1), d_rows)
            self.weight.grad += dw.reshape(degrees, inputs, width, -1, width).transpose(
                3, 1, 0, 2, 4
            )
            return by_sample(matmul(d_rows.conj(), w.transpose(0, 2, 1))).conj()

        return y, backward

    def footprint(self, batch: int) -> Footprint:
        weight, channels = self.weight.value.nbytes, len(self.in_spins) + len(self.out_spins)
        spectra = batch * channels * self._support.size * self.backend.complex.itemsize
        passing = weight + 3 * spectra + self._activation.work_bytes
        return Footprint(frozenset(self._activation.bases), weight + spectra, passing)

    def _unused(self) -> int:
        return self._idle
