"""Every operation of a backend as plain array code, for NumPy and CuPy alike.

It is the test oracle of the fused kernels on both devices, and the base of the CUDA backend.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from so3gpu.backends import formulas
from so3gpu.backends.arrays import rotation, tables
from so3gpu.backends.arrays.tables import Table
from so3gpu.backends.base import ArrayMath, Backend, Coefficients, Pointwise
from so3gpu.backends.base import Table as AnyTable
from so3gpu.spectrum import Array, parity
from so3gpu.wigner import Basis

Channels = tuple[int, ...] | None


class _Places(NamedTuple):
    """Where a group's ``[pair, image, degree]`` lie in coefficients, and in rings."""

    coefficients: tuple[Array, Array, Array]
    signs: Array
    rings: tuple[Array, Array, Array]
    present: Array


class ArrayBackend(Backend):
    """Rings are complex arrays ``[sample, channel, ring, n, m]``, ready for an FFT.

    The places between the positive and the negative waves hold zeros on the way to values, and
    are ignored on the way back.

    Examples
    --------
    >>> ArrayBackend("cpu", "float64", np).complex
    dtype('complex128')
    """

    @property
    def slab_bytes(self) -> int:
        return 1 << 29

    def table_bytes(self, basis: Basis) -> int:
        return math.prod(tables.table_shape(basis)) * self.real.itemsize

    def rings_bytes(self, basis: Basis) -> int:
        return math.prod(tables.rings_shape(basis)) * self.complex.itemsize

    def work_bytes(self, basis: Basis) -> int:
        return 12 * self._planes_bytes(basis)

    def fixed_bytes(self, basis: Basis) -> int:
        return tables.building_bytes(basis)

    def mixed_bytes(self, lmax: int, order: int) -> int:
        return (lmax + 1) * (2 * lmax + 1) * (2 * order + 1) * self.complex.itemsize

    def build_table(self, basis: Basis) -> AnyTable:
        return tables.build(self, basis, self._recur)

    def matmul(self, a: Array, b: Array) -> Array:
        return self.xp.matmul(a, b)

    def rotate(self, c: Array, turns: np.ndarray) -> Array:
        return rotation.rotate(self, c, turns)

    def rings(self, table: Table, samples: int, channels: int, reuse: str | None = None) -> Array:
        return self.xp.empty((samples, channels, *tables.rings_shape(table.basis)), self.complex)

    def sum_degrees(
        self, table: AnyTable, c: Coefficients, rings: Array, channels: Channels = None
    ) -> None:
        chosen = self._indices(range(c.shape[1]) if channels is None else channels)
        c, sums = c[:, chosen], self.xp.zeros_like(rings[:, chosen])
        for matrices, at in self._groups(table):
            terms = self.xp.where(at.signs != 0, c[:, :, *at.coefficients] * at.signs, 0)
            sums[:, :, *at.rings] = self._product(terms, matrices)[:, :, at.present]
        rings[:, chosen] = sums

    def sum_rings(
        self, table: AnyTable, rings: Array, c: Coefficients, channels: Channels = None
    ) -> None:
        chosen = self._indices(range(c.shape[1]) if channels is None else channels)
        rings, sums = rings[:, chosen], c[:, chosen]
        for matrices, at in self._groups(table):
            shape = (*rings.shape[:2], *at.present.shape, rings.shape[2])
            terms, stored = self.xp.zeros(shape, self.complex), at.signs != 0
            terms[:, :, at.present] = rings[:, :, *at.rings]
            products = self._product(terms, matrices.swapaxes(1, 2)) * at.signs
            sums[:, :, *(index[stored] for index in at.coefficients)] = products[:, :, stored]
        c[:, chosen] = sums

    def rings_to_values(self, table: AnyTable, rings: Array, values: Array) -> None:
        self._read_planes(table, self._to_planes(table.basis, rings), values)

    def values_to_rings(self, table: AnyTable, values: Array, rings: Array) -> None:
        planes = rings
        if rings.shape[3] != table.basis.n_gamma:
            shape = (*rings.shape[:3], table.basis.n_gamma, rings.shape[4])
            planes = self.xp.empty(shape, self.complex)
        self._write_planes(table, values, planes)
        self._from_planes(planes, rings)

    def activate(self, table: AnyTable, step: Pointwise, rings: Array, smooth: Array) -> None:
        value = self._respond(step, self._to_planes(table.basis, rings), slope=False)
        circle = (value * step.phases[:, None, :, None]).sum(axis=3, keepdims=True)
        self._from_planes(circle, smooth)

    def activate_backward(
        self, table: AnyTable, step: Pointwise, rings: Array, d_smooth: Array
    ) -> tuple[Array, Array]:
        z = self._to_planes(table.basis, rings)
        slope = self._respond(step, z, slope=True)
        d_value = self._fft(d_smooth, 1, inverse=False) * step.phases.conj()[:, None, :, None]
        d_affine = slope.real * d_value.real + 1j * (slope.imag * d_value.imag)
        gradients = (z.conj() * d_affine).sum(axis=(2, 3, 4)), d_affine.sum(axis=(2, 3, 4))
        self._from_planes(step.gain.conj()[..., None, None, None] * d_affine, rings)
        return gradients

    def mix(
        self, x: Array, w: Array, signs: Array | None, measure: bool
    ) -> tuple[Coefficients, Array | None]:
        z = self.xp.einsum("bilm,oiln->bolmn", self._extend(x, signs), self._triangle(w))
        return z, (abs(z) ** 2).sum(axis=(1, 3, 4)) if measure else None

    def empty_like(self, z: Coefficients) -> Coefficients:
        return self.xp.zeros_like(z)

    def mix_backward(
        self,
        x: Array,
        w: Array,
        signs: Array | None,
        z: Coefficients,
        dz: Coefficients,
        d_energy: Array | None,
        dw: Array,
    ) -> Array:
        if d_energy is not None:
            dz += 2 * d_energy[:, None, :, None, None] * z
        dw += self.xp.einsum("bilm,bolmn->oiln", self._extend(x, signs).conj(), dz)
        dx = self.xp.einsum("oiln,bolmn->bilm", self._triangle(w).conj(), dz)
        if signs is None:
            return dx
        return dx[:, : len(signs)] + (signs[:, None] * dx[:, len(signs) :].conj())[..., ::-1]

    def _indices(self, numbers: object) -> Array:
        return self.xp.asarray(np.array(numbers, np.int64))

    def _planes_bytes(self, basis: Basis) -> int:
        return basis.grid.n_rings * basis.n_gamma * basis.grid.shape[1] * self.complex.itemsize

    def _recur(self, start: Array, steps: Array, cosine: Array, scale: Array) -> Array:
        d = self.xp.empty((*scale.shape, cosine.size), np.float64)
        previous, current = self.xp.zeros_like(start), start
        for k in range(scale.shape[1]):
            d[:, k] = current * scale[:, k, None]
            a, b, c = steps[:, :, k, None]
            previous, current = current, (a * cosine - b) * current - c * previous
        return d

    def _groups(self, table: Table) -> Iterator[tuple[Array, _Places]]:
        """Each group's matrices ``[pair, degree, ring]``, and the places of its images."""
        basis, (n_rings, n_slots, n_alpha) = table.basis, tables.rings_shape(table.basis)
        ring = np.arange(n_rings)
        for group in table.groups:
            m, n, sign, mirrored = (part[group.pairs, :, None] for part in basis.images)
            l = basis.pairs[0][group.pairs, None, None] + np.arange(group.depth)
            signs, present = sign * parity(l * mirrored) * (l <= basis.lmax), sign[..., 0] != 0
            places = np.broadcast_arrays(l, m + basis.lmax, n - basis.columns[0])
            l, wave, column = (self._indices(index * (signs != 0)) for index in places)
            slots = np.where(mirrored, ring[::-1], ring), n % n_slots, m % n_alpha
            rings, n, m = (self._indices(index[present]) for index in slots)
            signs, present = self.asarray(signs), self.asarray(present, bool)
            at = _Places((l, wave, column), signs, (rings, n, m), present)
            yield table.matrices(group)[..., :n_rings], at

    def _product(self, terms: Array, matrices: Array) -> Array:
        """Complex ``[sample, channel, pair, image, k]`` times real ``[pair, k, j]``."""
        parts = self.xp.stack([terms.real, terms.imag]).transpose(3, 0, 1, 2, 4, 5)
        product = self.matmul(parts.reshape(len(parts), -1, parts.shape[-1]), matrices)
        real, imag = product.reshape(*parts.shape[:-1], -1).transpose(1, 2, 3, 0, 4, 5)
        return real + 1j * imag

    def _fft(self, array: Array, axes: int, inverse: bool) -> Array:
        """The unscaled transform of the last ``axes`` axes. It may use up the array."""
        if inverse:
            return self.xp.fft.ifftn(array, axes=tuple(range(-axes, 0)), norm="forward")
        return self.xp.fft.fftn(array, axes=tuple(range(-axes, 0)))

    def _to_planes(self, basis: Basis, rings: Array) -> Array:
        """The values ``[sample, channel, ring, gamma, alpha]`` of rings."""
        planes, order = rings, rings.shape[3] // 2
        if rings.shape[3] != basis.n_gamma:
            planes = self.xp.zeros((*rings.shape[:3], basis.n_gamma, rings.shape[4]), self.complex)
            planes[..., : order + 1, :] = rings[..., : order + 1, :]
            planes[..., basis.n_gamma - order :, :] = rings[..., order + 1 :, :]
        return self._fft(planes, 1 + (basis.n_gamma > 1), inverse=False)

    def _from_planes(self, planes: Array, rings: Array) -> None:
        """The adjoint of :meth:`_to_planes`."""
        n_gamma, order = planes.shape[3], rings.shape[3] // 2
        waves = self._fft(planes, 1 + (n_gamma > 1), inverse=True)
        if rings.shape[3] != n_gamma:
            rings[..., : order + 1, :] = waves[..., : order + 1, :]
            rings[..., order + 1 :, :] = waves[..., n_gamma - order :, :]
        elif waves is not rings:
            rings[...] = waves

    def _read_planes(self, table: AnyTable, planes: Array, values: Array) -> None:
        rows, columns = map(self._indices, (table.basis.grid.rows, table.basis.grid.columns))
        values[...] = planes.swapaxes(3, 4)[:, :, rows[:, None], columns]

    def _write_planes(self, table: AnyTable, values: Array, planes: Array) -> None:
        rows, columns = map(self._indices, (table.basis.grid.rows, table.basis.grid.columns))
        planes[...] = 0
        planes.swapaxes(3, 4)[:, :, rows[:, None], columns] = self.asarray(values, self.complex)

    def _respond(self, step: Pointwise, z: Array, slope: bool) -> Array:
        """The activation's value or slope after dropout, for the real and the imaginary part."""
        xp, affine = (
            self.xp,
            step.gain[..., None, None, None] * z + step.offset[:, None, None, None],
        )
        functions = ArrayMath(self)
        activation, result = formulas.ACTIVATIONS[step.activation], xp.empty_like(z)
        real, imag = (activation(x, functions)[slope] for x in (affine.real, affine.imag))
        if step.threshold:
            samples, channels, n_rings, n_gamma, n_alpha = z.shape
            fields = (step.first_field + xp.arange(samples * channels)).astype(np.uint32)
            keys = formulas.field_key(np.uint32(step.key), fields).reshape(samples, -1, 1, 1, 1)
            points = xp.arange(n_rings * n_alpha * n_gamma).astype(np.uint32)
            points = points.reshape(n_rings, n_alpha, n_gamma).swapaxes(1, 2)
            kept = formulas.survivors(keys, points, step.threshold)
            real, imag = real * kept[0], imag * kept[1]
        result.real[...], result.imag[...] = real, imag
        return result

    def _extend(self, x: Array, signs: Array | None) -> Array:
        if signs is not None:
            x = self.xp.concatenate([x, signs[:, None] * x[..., ::-1].conj()], axis=1)
        return self._triangle(x)

    def _triangle(self, array: Array) -> Array:
        """``array[..., l, wave]`` where ``|wave| <= l``, and zero elsewhere."""
        l, waves = (self.xp.arange(size) for size in array.shape[-2:])
        return self.xp.where(abs(waves - waves.size // 2) <= l[:, None], array, 0)
