"""The paper's layer: convolve onto SO(3), activate there, and smooth back onto the sphere."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from so3gpu.backends.base import Coefficients, Part, Pointwise, Rings, Spins, Table
from so3gpu.backends.formulas import ACTIVATIONS, DROPOUT_LEVELS
from so3gpu.errors import InputError
from so3gpu.layers.base import Backward, Footprint, check_rate
from so3gpu.layers.filters import FilterLayer, Knots
from so3gpu.layers.normalization import EPSILON
from so3gpu.layers.parameters import Parameter
from so3gpu.spectrum import Array, parity
from so3gpu.transforms.group import group_basis
from so3gpu.wigner import Basis

# At a small order more values of gamma cost little, and they cut the activation's aliasing.
LEAST_GAMMA = 16


def check_activation(name: str) -> str:
    """The name of an activation."""
    if name not in ACTIVATIONS:
        raise InputError(f"no activation {name!r}: choose from {', '.join(ACTIVATIONS)}")
    return name


class SmoothingLayer(FilterLayer):
    """Map spectra ``[batch, channel, l, m + lmax]`` of any spins to spectra of any other spins.

    ::

        z[o, l, m, n] = sum over i of x[i, l, m] w[o, i, l, n]       |n| <= min(l, order)
        y[o] = column out_spins[o] of activation(gain[o] z[o] + offset[o])

    The activation acts on the real and the imaginary part apart, at each point of SO(3).

    Parameters
    ----------
    lmax
        The largest degree.
    in_spins, out_spins
        One spin for each channel.
    order
        The largest ``|n|`` of the filter. ``None`` is ``lmax``, as in the paper, and costs
        O(lmax^4). A small order costs O(lmax^3).
    knots
        Make the filter linear in ``l`` between this many evenly spaced knots, or between knots at
        these degrees. Such a filter is local and has few weights.
    conjugates
        Also mix in each channel's conjugate, which tells divergence from vorticity.
    activation
        ``"silu"``, ``"squareplus"``, ``"quadratic"``, ``"leaky_relu"``, ``"relu"`` or
        ``"identity"``.
    oversample
        How much finer the activation is sampled than ``z`` needs. Equivariance improves with it,
        and is exact for ``"quadratic"`` from 1.5.
    normalize
        First divide each sample's ``z`` by its root mean square over SO(3) and the channels.
    dropout
        The share of activated values that training drops.
    seed
        Seeds the weights and the dropout.
    device, dtype
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; ``"float32"`` or ``"float64"``.

    Examples
    --------
    >>> from so3gpu.spectrum import random_spectra
    >>> layer = SmoothingLayer(lmax=7, in_spins=[1], out_spins=[0, 1, 2], order=2)
    >>> y, backward = layer.forward(random_spectra(7, [1], batch=4))
    >>> y.shape, backward(y).shape
    ((4, 3, 8, 15), (4, 1, 8, 15))
    """

    def __init__(
        self,
        lmax: int,
        in_spins: Sequence[int],
        out_spins: Sequence[int],
        order: int | None = None,
        knots: Knots = None,
        conjugates: bool = False,
        activation: str = "silu",
        oversample: float = 1.5,
        normalize: bool = False,
        dropout: float = 0.0,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        check_activation(activation)
        self._basis = basis = group_basis(lmax, order, oversample, LEAST_GAMMA)
        self.order, self.activation, self.normalize = basis.columns[-1], activation, normalize
        self.dropout = check_rate(dropout)
        super().__init__(
            lmax, in_spins, out_spins, self.order, knots, conjugates, seed, device, dtype
        )
        backend, outputs = self.backend, len(self.out_spins)
        self.gain = Parameter(backend, np.ones(outputs, complex), decay=False)
        self.offset = Parameter(backend, np.zeros(outputs, complex), decay=False)

        self._by_spin = {
            Basis(basis.grid, self.lmax, range(spin, spin + 1), dual=True): tuple(
                o for o in range(outputs) if self.out_spins[o] == spin
            )
            for spin in sorted(set(self.out_spins))
        }
        turns = np.outer(self.out_spins, np.arange(basis.n_gamma)) / basis.n_gamma
        self._phases = backend.asarray(np.exp(2j * np.pi * turns) / basis.n_gamma)
        signs = parity(np.subtract.outer(self.in_spins, np.arange(-lmax, lmax + 1)))
        self._signs = backend.asarray(signs) if conjugates else None
        self._norm_weights = backend.asarray(1 / (outputs * (2 * np.arange(lmax + 1) + 1)))
        self.spare_memory(batch=1, training=False)

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        backend, outputs = self.backend, len(self.out_spins)
        x = self.spectra(x, len(self.in_spins), self.lmax)
        batch, spare = len(x), self.spare_memory(len(x), training)
        lift, spins = self._tables

        w = self.filter()
        z, energy = backend.mix(x, w, self._signs, self.normalize)
        scale = None
        if energy is not None:
            scale = ((energy * self._norm_weights).sum(axis=1, keepdims=True) + EPSILON) ** -0.5
        step = self._pointwise(batch, scale, training)
        smooth = backend.rings(spins[0][0], batch, outputs, reuse="smooth")
        keep = training and backend.kept_bytes(self._basis, batch * outputs)

        def activate(part: Part, rings: Rings, local: Pointwise) -> tuple | None:
            backend.activate(lift, local, rings, _cut(smooth, part))
            return (part, rings, replace(local, resumed=True)) if keep else None

        kept = list(filter(None, self._in_slabs(activate, z, step, spare)))
        y = backend.lower_spins(spins, smooth)

        def backward(dy: Array) -> Array:
            d_smooth = backend.rings(spins[0][0], batch, outputs, reuse="smooth")
            backend.raise_spins(spins, self.spectra(dy, outputs, self.lmax, batch), d_smooth)
            dz = backend.empty_like(z)

            def take_back(part: Part, rings: Rings, local: Pointwise) -> tuple[Array, Array]:
                share = backend.activate_backward(lift, local, rings, _cut(d_smooth, part))
                backend.sum_rings(lift, rings, dz[part])
                return share

            # Rings cost an SO(3) grid a channel. They are recomputed unless a GPU had room to keep
            # them, and also in a second call, since the first uses them up.
            shares = [take_back(*slab) for slab in kept] or self._in_slabs(
                take_back, z, step, spare
            )
            kept.clear()
            d_gain, d_offset = (self._join(pieces) for pieces in zip(*shares, strict=True))
            d_energy = None
            if scale is not None:
                d_log_scale = (step.gain.conj() * d_gain).real.sum(axis=1, keepdims=True)
                d_energy = -0.5 * scale**2 * d_log_scale * self._norm_weights
                d_gain = scale * d_gain
            backend.add_samples((self.gain.grad, self.offset.grad), (d_gain, d_offset))
            dw, finish = self._filter_gradient()
            dx = backend.mix_backward(x, w, self._signs, z, dz, d_energy, dw)
            finish()
            return dx

        return y, backward

    def footprint(self, batch: int) -> Footprint:
        backend, basis, fields = self.backend, self._basis, batch * len(self.out_spins)
        spectrum = (self.lmax + 1) * (2 * self.lmax + 1) * backend.complex.itemsize
        z = fields * backend.mixed_bytes(self.lmax, self.order)
        x, y = batch * len(self.in_spins) * spectrum, fields * spectrum
        smooth = fields * backend.rings_bytes(next(iter(self._by_spin)))
        slab = backend.fixed_bytes(basis) + backend.work_bytes(basis)
        w = len(self.out_spins) * self.weight.shape[1] * (self.lmax + 1) * len(basis.columns)
        w *= backend.complex.itemsize
        # Between knots, the filter, its gradient and its transpose are arrays of their own.
        spread = 0 if self._interpolation is None else w
        passing = x + 2 * y + z + smooth + slab + 2 * spread
        kept = x + z + spread + backend.kept_bytes(basis, fields)
        kept += backend.mixing_bytes(x * (1 + self.conjugates), w)
        return Footprint(frozenset([basis, *self._by_spin]), kept, passing)

    @cached_property
    def _tables(self) -> tuple[Table, Spins]:
        """Built on first use, so that a whole model is checked against the budget before any."""
        table = self.backend.table
        return table(self._basis), [(table(basis), own) for basis, own in self._by_spin.items()]

    def _join(self, pieces: Sequence[Array]) -> Array:
        """``[sample, channel]`` from the pieces of the slabs, which follow one another."""
        if len(pieces) == 1:
            return pieces[0]
        joined = self.backend.xp.concatenate([piece.reshape(-1) for piece in pieces])
        return joined.reshape(-1, len(self.out_spins))

    def _pointwise(self, batch: int, scale: Array | None, training: bool) -> Pointwise:
        gain = self.gain.value
        gain = (
            self.backend.xp.broadcast_to(gain, (batch, len(gain)))
            if scale is None
            else gain * scale
        )
        step = Pointwise(self.activation, gain, self.offset.value, self._phases)
        threshold = round(self.dropout * DROPOUT_LEVELS) if training else 0
        if not threshold:
            return step
        return replace(
            step,
            phases=step.phases / (1 - threshold / DROPOUT_LEVELS),
            threshold=threshold,
            key=self._next_key(self.seed),
            first_field=self._first_sample * len(self.out_spins),
        )

    def _in_slabs(
        self, task: Callable[..., Any], z: Coefficients, step: Pointwise, spare: int
    ) -> list:
        """``task`` of each slab's place, its rings summed from ``z``, and its share of ``step``."""
        backend, lift, (batch, outputs) = self.backend, self._tables[0], step.gain.shape

        def work(part: Part) -> Any:
            samples, channels = part
            local = replace(
                step,
                gain=step.gain[part],
                offset=step.offset[channels],
                phases=step.phases[channels],
                first_field=step.first_field + samples.start * outputs + channels.start,
            )
            rings = backend.rings(lift, len(local.gain), len(local.offset), reuse="slab")
            backend.sum_degrees(lift, z[part], rings)
            return task(part, rings, local)

        spare += backend.work_bytes(self._basis)
        return backend.map_slabs(work, self._basis, batch, outputs, spare)


def _cut(rings: Rings, part: Part) -> Rings:
    """A slab of rings. The whole is itself, not a view, which CuPy's FFT would copy."""
    piece = rings[part]
    return rings if piece.shape == rings.shape else piece
