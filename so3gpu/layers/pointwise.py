"""Activations at the points of the sphere, from spectra of one spin to spectra of that spin.

Each is called with spectra ``[batch, channel, l, m + lmax]``, one real bias for each channel and
the bytes that it may use. Its backward returns the gradients of the spectra and of the bias.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from so3gpu.backends import Backend
from so3gpu.backends.base import Pointwise, Rings, Table
from so3gpu.spectrum import Array
from so3gpu.transforms.group import group_basis

Activated = tuple[Array, Callable[[Array], tuple[Array, Array]]]


class SphereActivation:
    """``sigma(z + bias)`` on the real and imaginary part of scalars, in the fused kernel."""

    def __init__(
        self, backend: Backend, lmax: int, spin: int, oversample: float, activation: str = "relu"
    ) -> None:
        self.backend, self.activation = backend, activation
        grid_basis = group_basis(lmax, 0, oversample)
        basis = replace(grid_basis, columns=range(spin, spin + 1), n_gamma=1)
        self.bases = basis, replace(basis, dual=True)

    def __call__(self, z: Array, bias: Array, spare: int) -> Activated:
        backend, xp = self.backend, self.backend.xp
        lift, lower = self._tables
        y = xp.zeros_like(z)
        for part, rings, smooth in self._slabs(z, spare):
            self._activate(rings, bias[part[1]], smooth, z[part].shape[:2])
            backend.sum_rings(lower, smooth, y[part][..., None])

        def backward(dy: Array) -> tuple[Array, Array]:
            dz, d_bias = xp.zeros_like(z), xp.zeros_like(bias)
            for part, rings, d_smooth in self._slabs(z, spare):
                backend.sum_degrees(lower, dy[part][..., None], d_smooth)
                each = self._activate_backward(rings, bias[part[1]], d_smooth, z[part].shape[:2])
                d_bias[part[1]] += each.sum(axis=0)
                backend.sum_rings(lift, rings, dz[part][..., None])
            return dz, d_bias

        return y, backward

    @property
    def work_bytes(self) -> int:
        """Memory of a slab of one field."""
        backend, basis = self.backend, self.bases[0]
        return backend.fixed_bytes(basis) + 2 * backend.work_bytes(basis)

    @cached_property
    def _tables(self) -> list[Table]:
        return [self.backend.table(basis) for basis in self.bases]

    def _slabs(self, z: Array, spare: int) -> Iterator[tuple[tuple[slice, slice], Rings, Rings]]:
        """Each slab's place, its rings summed from ``z``, and room for as many more."""
        backend, (lift, lower) = self.backend, self._tables
        share = spare * backend.work_bytes(lift.basis) // self.work_bytes
        for part in backend.slabs(lift.basis, len(z), z.shape[1], share):
            samples, channels = z[part].shape[:2]
            rings = backend.rings(lift, samples, channels, reuse="slab")
            backend.sum_degrees(lift, z[part][..., None], rings)
            yield part, rings, backend.rings(lower, samples, channels, reuse="smooth")

    def _activate(self, rings: Rings, bias: Array, smooth: Rings, fields: tuple[int, int]) -> None:
        self.backend.activate(self._tables[0], self._step(bias, fields), rings, smooth)

    def _activate_backward(
        self, rings: Rings, bias: Array, d_smooth: Rings, fields: tuple[int, int]
    ) -> Array:
        """Replace the rings by their gradient, and return that of the bias for each field."""
        step = self._step(bias, fields)
        return self.backend.activate_backward(self._tables[0], step, rings, d_smooth)[1].real

    def _step(self, bias: Array, fields: tuple[int, int]) -> Pointwise:
        xp, dtype = self.backend.xp, self.backend.complex
        gain, phases = xp.ones(fields, dtype), xp.ones((len(bias), 1), dtype)
        return Pointwise(self.activation, gain, bias.astype(dtype), phases)


class MagnitudeActivation(SphereActivation):
    """``relu(|z| + bias) z / |z|``, which keeps the phase and so suits any spin."""

    @property
    def work_bytes(self) -> int:
        rows, columns = self.bases[0].grid.shape
        return super().work_bytes + 6 * rows * columns * self.backend.complex.itemsize

    def _activate(self, rings: Rings, bias: Array, smooth: Rings, fields: tuple[int, int]) -> None:
        lift, lower = self._tables
        z = self._values(lift, rings, fields)
        z *= self._factors(z, bias)[0]
        self.backend.values_to_rings(lower, z, smooth)

    def _activate_backward(
        self, rings: Rings, bias: Array, d_smooth: Rings, fields: tuple[int, int]
    ) -> Array:
        lift, lower = self._tables
        z, dy = self._values(lift, rings, fields), self._values(lower, d_smooth, fields)
        gain, inverse = self._factors(z, bias)
        z *= inverse
        outward = z.real * dy.real + z.imag * dy.imag
        dy *= gain
        z *= outward * inverse * bias[:, None, None, None]
        dy -= z
        self.backend.values_to_rings(lift, dy, rings)
        return outward.sum(axis=(2, 3, 4))

    def _values(self, table: Table, rings: Rings, fields: tuple[int, int]) -> Array:
        backend = self.backend
        values = backend.xp.empty((*fields, *table.basis.grid.shape, 1), backend.complex)
        backend.rings_to_values(table, rings, values)
        return values

    def _factors(self, z: Array, bias: Array) -> tuple[Array, Array]:
        """What multiplies ``z``, and ``1 / |z|``. Both are 0 where the unit is off."""
        length, bias = abs(z), bias[:, None, None, None]
        on = length >= -bias
        inverse = on / (length + (length == 0))
        return on + bias * inverse, inverse
