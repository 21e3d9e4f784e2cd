"""The full-group layer of Cohen et al., and the ways onto SO(3) and back from it.

Its signals are ``x[batch, channel, l, m + lmax, n + order]``.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from so3gpu.backends import Backend
from so3gpu.backends.formulas import in_place
from so3gpu.errors import InputError
from so3gpu.layers.base import Backward, Footprint, Layer, check_spins
from so3gpu.layers.normalization import Normalize
from so3gpu.layers.parameters import Parameter
from so3gpu.layers.smoothing import LEAST_GAMMA, check_activation
from so3gpu.limits import check_memory
from so3gpu.spectrum import Array, real_part, support
from so3gpu.transforms.base import Transform
from so3gpu.transforms.group import group_basis
from so3gpu.wigner import check_degree


class GroupLayer(Layer):
    """Convolve and activate on SO(3), without smoothing: the paper's Remark 2.4.

    ::

        z[o, l, m, n] = sum over i, s of x[i, l, m, s] w[o, i, l, n, s]
        y[o] = activation(gain[o] z[o] + offset[o]), analysed up to |n| <= order

    A network enters such layers by :class:`Lift` and leaves them by :class:`Smooth`.

    Parameters
    ----------
    in_order, order
        The largest ``|s|`` of the input and ``|n|`` of the output. ``None`` is ``lmax``.
    activation
        As in :class:`SmoothingLayer`, like the remaining parameters, or ``None`` for ``y = z``.

    Examples
    --------
    >>> from so3gpu.layers import Sequential
    >>> from so3gpu.spectrum import random_spectra
    >>> network = Sequential(Lift(5, [1]), GroupLayer(5, 1, 2, in_order=1), Smooth(5, [0, 1]))
    >>> network(random_spectra(5, [1])).shape
    (1, 2, 6, 11)
    """

    def __init__(
        self,
        lmax: int,
        in_channels: int,
        out_channels: int,
        in_order: int | None = None,
        order: int | None = None,
        activation: str | None = "silu",
        oversample: float = 1.5,
        normalize: bool = False,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(device, dtype)
        self._basis = basis = group_basis(lmax, order, oversample, LEAST_GAMMA)
        self.lmax, self.order = basis.lmax, basis.columns[-1]
        self.in_order = group_basis(lmax, in_order).columns[-1]
        self.activation = activation and check_activation(activation)
        channels = check_channels(out_channels), check_channels(in_channels)

        rows, ins, outs = (_orders(lmax, k) for k in (lmax, self.in_order, self.order))
        self.weight, self._idle = random_blocks(self.backend, channels, outs, ins, seed)
        self._in_support = self.backend.asarray(rows[:, :, None] & ins[:, None, :])
        self._support = self.backend.asarray(rows[:, :, None] & outs[:, None, :])
        self.norm = Normalize(device, dtype) if normalize else None
        if activation:
            self.gain = Parameter(self.backend, np.ones(out_channels, complex), decay=False)
            self.offset = Parameter(self.backend, np.zeros(out_channels, complex), decay=False)
        shapes = (*basis.grid.shape, basis.n_gamma), self._support.shape
        self._transform = Transform(basis, *shapes, device, dtype)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.checked(x, ("batch", self.weight.shape[1], *self._in_support.shape), "x")
        self.spare_memory(len(x), training)
        z, convolution = self._convolve(self.backend.asarray(x, self.backend.complex))
        z, scaling = self._normalize(z)
        y, activation = self._activate(z) if self.activation else (z, lambda dz: dz)

        def backward(dy: Array) -> Array:
            dy = self.backend.asarray(self.backend.checked(dy, z.shape, "dy"), z.dtype)
            return convolution(scaling(activation(dy)))

        return y, backward

    def footprint(self, batch: int) -> Footprint:
        backend, basis, (outputs, inputs) = self.backend, self._basis, self.weight.shape[:2]
        x = batch * inputs * self._in_support.size * backend.complex.itemsize
        z = batch * outputs * self._support.size * backend.complex.itemsize
        weight = self.weight.value.nbytes
        if not self.activation:
            return Footprint(kept=x + z + weight, passing=3 * (x + z) + weight)
        values = outputs * math.prod(self._transform.value_shape) * backend.complex.itemsize
        work = 3 * values + backend.fixed_bytes(basis) + backend.work_bytes(basis)
        tables = frozenset([basis, replace(basis, dual=True)])
        return Footprint(tables, x + 2 * z + weight, 3 * (x + z) + weight + work)

    def _convolve(self, x: Array) -> tuple[Array, Backward]:
        matmul, (outputs, inputs, degrees, n, s) = self.backend.matmul, self.weight.shape

        def by_degree(c: Array) -> Array:
            return c.transpose(2, 0, 3, 1, 4).reshape(degrees, -1, c.shape[1] * c.shape[4])

        def by_sample(rows: Array, channels: int, exists: Array) -> Array:
            c = rows.reshape(degrees, len(x), 2 * degrees - 1, channels, -1)
            return self.backend.xp.ascontiguousarray(c.transpose(1, 3, 0, 2, 4) * exists)

        w = self.weight.value.transpose(2, 1, 4, 0, 3).reshape(degrees, inputs * s, outputs * n)
        rows = by_degree(x * self._in_support)

        def backward(dz: Array) -> Array:
            d_rows = by_degree(dz * self._support)
            dw = matmul(rows.conj().transpose(0, 2, 1), d_rows)
            self.weight.grad += dw.reshape(degrees, inputs, s, outputs, n).transpose(3, 1, 0, 4, 2)
            return by_sample(matmul(d_rows, w.conj().transpose(0, 2, 1)), inputs, self._in_support)

        return by_sample(matmul(rows, w), outputs, self._support), backward

    def _normalize(self, z: Array) -> tuple[Array, Backward]:
        """Each column counts as a channel of :class:`Normalize`, scaled to add up, not average."""
        if not self.norm:
            return z, lambda dz: dz
        batch, channels, degrees, rows, columns = z.shape

        def to_fields(c: Array) -> Array:
            return c.transpose(0, 1, 4, 2, 3).reshape(batch, -1, degrees, rows)

        def to_signals(c: Array) -> Array:
            return c.reshape(batch, channels, columns, degrees, rows).transpose(0, 1, 3, 4, 2)

        y, backward = self.norm.forward(to_fields(z) * columns**0.5)
        return to_signals(y) / columns**0.5, lambda dy: to_signals(backward(to_fields(dy)))

    def _activate(self, z: Array) -> tuple[Array, Backward]:
        """One sample at a time, and recomputed in backward, since a grid on SO(3) is large."""
        backend, transform = self.backend, self._transform
        gain, constant = self.gain.value[:, None, None, None], (..., 0, self.lmax, self.order)
        activate, take_back = in_place(str(self.activation))

        def flat(values: Array) -> Array:
            return values.reshape(-1).view(backend.real)

        def affine_values(c: Array) -> Array:
            c = gain * c
            c[constant] += self.offset.value
            return transform.synthesis(c)

        def backward(dy: Array) -> Array:
            d_affine = backend.empty(z.shape, z.dtype)
            for k in range(len(z)):
                d_values = transform.adjoint_analysis(dy[k])
                backend.update(take_back, flat(d_values), flat(affine_values(z[k])))
                transform.adjoint_synthesis(d_values, out=d_affine[k])
            self.gain.grad += (z.conj() * d_affine).sum(axis=(0, 2, 3, 4))
            self.offset.grad += d_affine[constant].sum(axis=0)
            return gain.conj() * d_affine

        y = backend.empty(z.shape, z.dtype)
        for k in range(len(z)):
            values = affine_values(z[k])
            backend.update(activate, flat(values))
            transform.analysis(values, out=y[k])
        return y, backward

    def _unused(self) -> int:
        return self._idle


class Lift(Layer):
    """Spectra of fields as signals on SO(3), each in the column of its spin.

    Attributes
    ----------
    order
        That of the signals: the largest ``|spin|``.
    """

    def __init__(
        self, lmax: int, spins: Sequence[int], device: str = "cpu", dtype: str = "float32"
    ) -> None:
        super().__init__(device, dtype)
        self.lmax, self.spins = check_degree(lmax), check_spins(spins, lmax)
        self.order = max(map(abs, self.spins))
        self._scalars = self.backend.asarray(np.equal(self.spins, 0)[:, None, None], bool)
        self._masks: dict[int, Array] = {}

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.spectra(x, len(self.spins), self.lmax)
        return self._lift(x, self.order), self._lower

    def _lift(self, x: Array, order: int) -> Array:
        return x[..., None] * self._places(order)

    def _lower(self, signal: Array) -> Array:
        return (signal * self._places(signal.shape[-1] // 2)).sum(axis=-1)

    def _places(self, order: int) -> Array:
        """1 at the coefficients ``[channel, l, m, n]`` that a field of each spin has."""
        if order not in self._masks:
            n = np.arange(-order, order + 1)
            places = [support(self.lmax, spin)[..., None] & (n == spin) for spin in self.spins]
            self._masks[order] = self.backend.asarray(np.stack(places))
        return self._masks[order]


class Smooth(Lift):
    """Signals on SO(3) as spectra of fields, one spin for each channel: the adjoint of Lift.

    A scalar is the real part of its column.
    """

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        shape = ("batch", len(self.spins), self.lmax + 1, 2 * self.lmax + 1, "n")
        x = self.backend.asarray(self.backend.checked(x, shape, "x"), self.backend.complex)
        order = x.shape[-1] // 2
        if order < self.order:
            raise InputError(f"signals of order {order} have no spin {self.order}: raise the order")

        def real_scalars(c: Array) -> Array:
            return self.backend.xp.where(self._scalars, real_part(c), c)

        return real_scalars(self._lower(x)), lambda dy: self._lift(real_scalars(dy), order)


def check_channels(count: int) -> int:
    """A number of channels."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"a number of channels must be a positive integer, not {count!r}")
    return int(count)


def random_blocks(
    backend: Backend, channels: tuple[int, int], outs: np.ndarray, ins: np.ndarray, seed: int
) -> tuple[Parameter, int]:
    """Weights ``[o, i, l, :, :]`` that carry the mean square over, and the count of unused reals.

    ``outs[l]`` and ``ins[l]`` say which rows and columns of each degree's matrix exist.
    """
    shape = (*channels, *outs.shape, ins.shape[1])
    needed = 4 * math.prod(shape) * backend.complex.itemsize
    check_memory(needed, backend.memory_budget(), "this filter", "lmax, order or channels")
    used = outs[:, :, None] & ins[:, None, :]
    scale = used / np.sqrt(2 * channels[1] * outs.sum(axis=1).clip(1))[:, None, None]
    noise = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
    weight = Parameter(backend, noise.view(np.complex64)[..., 0] * scale.astype(np.float32))
    return weight, 2 * math.prod(channels) * int((~used).sum())


def _orders(lmax: int, order: int) -> np.ndarray:
    """Where ``|n| <= l``, as ``[l, n + order]``."""
    return support(lmax)[:, lmax - order : lmax + order + 1]
