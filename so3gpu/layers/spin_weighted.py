"""The spin-weighted layer of Esteves et al., which never leaves the sphere."""

from collections.abc import Sequence

import numpy as np

from so3gpu.layers.base import Backward, Footprint
from so3gpu.layers.convolution import Convolution
from so3gpu.layers.filters import Knots
from so3gpu.layers.normalization import Normalize
from so3gpu.layers.parameters import Parameter
from so3gpu.layers.pointwise import MagnitudeActivation, SphereActivation
from so3gpu.layers.smoothing import check_activation
from so3gpu.spectrum import Array


class SpinWeightedLayer(Convolution):
    """A :class:`Convolution`, then an activation on the sphere: the paper's "sCNN".

    ::

        z[o, l, m] = sum over i of x[i, l, m] w[o, i, l]
        y[o] = activation(z[o] + bias[o])                       for a scalar, on Re and Im apart
        y[o] = relu(|z[o]| + bias[o]) z[o] / |z[o]|             for any other spin

    The bias is real and starts at 0. The parameters are those of :class:`SmoothingLayer`.

    Examples
    --------
    >>> from so3gpu.spectrum import random_spectra
    >>> layer = SpinWeightedLayer(lmax=7, in_spins=[1], out_spins=[0, 1, 2])
    >>> layer(random_spectra(7, [1])).shape, layer.weight.shape
    ((1, 3, 8, 15), (3, 1, 8))
    """

    def __init__(
        self,
        lmax: int,
        in_spins: Sequence[int],
        out_spins: Sequence[int],
        knots: Knots = None,
        conjugates: bool = False,
        activation: str = "relu",
        oversample: float = 1.5,
        normalize: bool = False,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(lmax, in_spins, out_spins, knots, conjugates, False, seed, device, dtype)
        self.activation = check_activation(activation)
        self.bias = Parameter(self.backend, np.zeros(len(self.out_spins)), decay=False)
        self.norm = Normalize(device, dtype) if normalize else None
        self._by_spin = [
            (
                (MagnitudeActivation if spin else SphereActivation)(
                    self.backend, lmax, spin, oversample, activation
                ),
                self._channels_of(spin),
            )
            for spin in sorted(set(self.out_spins))
        ]

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        xp, spare = self.backend.xp, self.spare_memory(len(x), training)
        z, convolution = super().forward(x)
        z, scaling = self.norm.forward(z) if self.norm else (z, lambda dz: dz)
        y, steps = xp.empty_like(z), []
        for activate, channels in self._by_spin:
            y[:, channels], step = activate(z[:, channels], self.bias.value[channels], spare)
            steps.append((step, channels))

        def backward(dy: Array) -> Array:
            dy = self.spectra(dy, len(self.out_spins), self.lmax, len(z))
            dz = xp.empty_like(z)
            for step, channels in steps:
                dz[:, channels], d_bias = step(dy[:, channels])
                self.bias.grad[channels] += d_bias
            return convolution(scaling(dz))

        return y, backward

    def footprint(self, batch: int) -> Footprint:
        linear, activations = super().footprint(batch), [pair[0] for pair in self._by_spin]
        z = linear.kept // len(self.in_spins) * len(self.out_spins)
        return Footprint(
            frozenset(basis for activation in activations for basis in activation.bases),
            linear.kept + (2 if self.norm else 1) * z,
            linear.passing + max(activation.work_bytes for activation in activations),
        )

    def _channels_of(self, spin: int) -> slice | Array:
        """The outputs of one spin: as a slice where they are neighbours, which saves copies."""
        found = np.flatnonzero(np.equal(self.out_spins, spin))
        if found[-1] - found[0] + 1 == len(found):
            return slice(int(found[0]), int(found[-1]) + 1)
        return self.backend.asarray(found, np.int64)
