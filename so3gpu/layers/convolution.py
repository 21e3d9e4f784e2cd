"""The linear layer that ends a network."""

from collections.abc import Sequence

import numpy as np

from so3gpu.layers.base import Backward, Footprint
from so3gpu.layers.filters import FilterLayer, Knots
from so3gpu.spectrum import Array, conjugate, parity, real_part, support


class Convolution(FilterLayer):
    """A convolution alone, which needs only the output's own column of the filter.

    ``y[o, l, m] = sum over i of x[i, l, m] w[o, i, l]``

    It is exactly equivariant. The parameters are those of :class:`SmoothingLayer`, and with
    ``real_scalars`` each output of spin 0 is the real part of that sum.

    Examples
    --------
    >>> Convolution(lmax=7, in_spins=[0, 1, 1], out_spins=[1], knots=3).weight.shape
    (1, 3, 3)
    """

    def __init__(
        self,
        lmax: int,
        in_spins: Sequence[int],
        out_spins: Sequence[int],
        knots: Knots = None,
        conjugates: bool = False,
        real_scalars: bool = True,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(lmax, in_spins, out_spins, None, knots, conjugates, seed, device, dtype)
        asarray = self.backend.asarray
        self._support = asarray(np.stack([support(lmax, spin) for spin in self.out_spins]))
        self._signs = asarray(parity(np.array(self.in_spins))[:, None])
        scalars = np.equal(self.out_spins, 0) & real_scalars
        self._scalars = asarray(scalars[:, None, None], bool) if scalars.any() else None

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        xp, inputs, outputs = self.backend.xp, len(self.in_spins), len(self.out_spins)
        x = self.spectra(x, inputs, self.lmax)
        self.spare_memory(len(x), training)
        w = self.filter()[..., 0]
        if self.conjugates:
            # A network ends in few channels, so conjugate those instead of the inputs.
            w = xp.concatenate([w[:, :inputs], w[:, inputs:].conj() * self._signs])
        y = self._mix(w, x)
        if self.conjugates:
            y = y[:, :outputs] + conjugate(y[:, outputs:], 0)

        def backward(dy: Array) -> Array:
            dy = self._restrict(self.spectra(dy, outputs, self.lmax, len(x)))
            if self.conjugates:
                dy = xp.concatenate([dy, conjugate(dy, 0)], axis=1)
            products = self.backend.matmul(dy.conj().transpose(0, 2, 1, 3), x.transpose(0, 2, 3, 1))
            d_mixed = products.sum(axis=0).transpose(1, 2, 0)
            dw, finish = self._filter_gradient()
            dw[:, :inputs, :, 0] += d_mixed[:outputs].conj()
            if self.conjugates:
                dw[:, inputs:, :, 0] += d_mixed[outputs:] * self._signs
            finish()
            return self._mix(w.conj().transpose(1, 0, 2), dy)

        return self._restrict(y), backward

    def footprint(self, batch: int) -> Footprint:
        spectrum = batch * (self.lmax + 1) * (2 * self.lmax + 1) * self.backend.complex.itemsize
        x, y = len(self.in_spins) * spectrum, len(self.out_spins) * spectrum
        return Footprint(kept=x, passing=2 * x + 4 * y)

    def _mix(self, w: Array, x: Array) -> Array:
        by_degree = self.backend.xp.ascontiguousarray(w.transpose(2, 0, 1))
        return self.backend.matmul(by_degree, x.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)

    def _restrict(self, y: Array) -> Array:
        """Project on what the outputs can be. It is its own adjoint."""
        if self._scalars is not None:
            y = self.backend.xp.where(self._scalars, real_part(y), y)
        return self.backend.xp.ascontiguousarray(y * self._support)
