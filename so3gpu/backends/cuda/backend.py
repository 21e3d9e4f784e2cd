"""The array backend on CuPy, with fused kernels for its gathers, its mixing and its activation."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from so3gpu import limits
from so3gpu.backends.arrays import ArrayBackend, Channels, tables
from so3gpu.backends.base import Coefficients, Pointwise, Spins
from so3gpu.backends.cuda import blas, degrees, kernels, layouts, streams
from so3gpu.backends.cuda.devices import load_cupy
from so3gpu.backends.cuda.kernels import TILE
from so3gpu.backends.cuda.layouts import Indices, Packed, Table
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis

# The share of the memory budget that one layer may spend to spare recomputing its rings.
KEPT_SHARE = 1 / 256


class CudaBackend(ArrayBackend):
    """One GPU. Its operations run on the current stream and never wait for it.

    They must be called within :meth:`current`, as transforms and layers do.
    """

    def __init__(self, device: str, dtype: str) -> None:
        super().__init__(device, dtype, load_cupy())
        self.index = int(device.partition(":")[2])
        self._cufft = import_module("cupyx.scipy.fft")
        self._launch, self._source = kernels.Launcher(self.xp), kernels.fixed_source(dtype)
        with self.current() as gpu:
            self._capacity, self._copying = gpu.mem_info[1], self.xp.cuda.Stream(non_blocking=True)
        self._sums = degrees.Sums(self, self._run)
        self._offsets: dict[tuple[int, int], Array] = {}

    def current(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.index)

    def asarray(self, array: Any, dtype: Any = None) -> Array:
        with self.current():
            return super().asarray(array, dtype)

    def prefetch(self, batches: Iterable[dict[str, np.ndarray]]) -> Iterator[dict[str, Array]]:
        return streams.prefetch(self, self._copying, batches)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def synchronize(self) -> None:
        self.xp.cuda.Device(self.index).synchronize()

    def memory_budget(self) -> int:
        return limits.memory_budget(self._capacity)

    def slabs(
        self, basis: Basis, samples: int, channels: int, spare: int
    ) -> Iterator[tuple[slice, slice]]:
        # CuPy's FFT plans count points in 32 bits.
        most = (2**31 - 1) * self.complex.itemsize // self._planes_bytes(basis)
        return super().slabs(basis, samples, channels, min(spare, most * self.work_bytes(basis)))

    def table_bytes(self, basis: Basis) -> int:
        return super().table_bytes(basis) + layouts.index_bytes(basis)

    def work_bytes(self, basis: Basis) -> int:
        last, width = (
            tables.group_pairs(basis.lmax, basis.columns)[-1],
            tables.table_shape(basis)[1],
        )
        products = layouts.count_images(basis) * (last.rows.stop + last.pairs.stop * width)
        # The last slab's rings outlive the making of the next, and cuFFT may want room of its own.
        rings = self.rings_bytes(basis)
        planes = self._planes_bytes(basis)
        return products * self.complex.itemsize + 2 * rings + planes * (1 + (planes != rings))

    def mixing_bytes(self, inputs: int, weights: int) -> int:
        return inputs + weights

    def kept_bytes(self, basis: Basis, fields: int) -> int:
        size = fields * self.rings_bytes(basis)
        return size if size <= min(self.slab_bytes, KEPT_SHARE * self.memory_budget()) else 0

    def mixed_bytes(self, lmax: int, order: int) -> int:
        return layouts.packed_size(lmax, order) * self.complex.itemsize

    def build_table(self, basis: Basis) -> Table:
        plain = super().build_table(basis)
        indices = Indices(*map(self._indices, layouts.index(basis)))
        waves = np.arange(len(basis.columns) // 2 + 1 if tables.is_small(basis) else 1)
        roots = np.exp(2j * np.pi * np.outer(np.arange(basis.n_gamma), waves) / basis.n_gamma)
        table = Table(basis, plain.groups, plain.data, indices, self.asarray(roots))
        self.synchronize()  # Other streams may use the table next.
        return table

    def matmul(self, a: Array, b: Array) -> Array:
        shared = a.ndim == 2
        plain = shared or a.shape[:-2] == b.shape[:-2]
        if not (plain and b.ndim > 1 and a.size and b.size and a.shape[-1] == b.shape[-2]):
            return super().matmul(a, b)
        dtype = np.result_type(a.dtype, b.dtype, np.float32)
        a, b = (self.xp.ascontiguousarray(x, dtype) for x in (a, b))
        out = self.xp.empty((*b.shape[:-2], a.shape[-2], b.shape[-1]), dtype)
        sizes = math.prod(b.shape[:-2]), a.shape[-2], a.shape[-1], b.shape[-1]
        blas.multiply(self.xp, a, b, out, sizes, shared=shared)
        return out

    def update(self, formula: Callable[..., None], *operands: Any) -> None:
        ranks = tuple(x.ndim if isinstance(x, self.xp.ndarray) else None for x in operands)
        arguments = (
            float(x) if rank is None else x for x, rank in zip(operands, ranks, strict=True)
        )
        source = kernels.update_source(self.dtype, formula, ranks)
        self._launch(source, "update", operands[0].size, *arguments)

    def sum_degrees(
        self, table: Table, c: Coefficients, rings: Array, channels: Channels = None
    ) -> None:
        self._contract(table, c, rings, channels, adjoint=False)

    def sum_rings(
        self, table: Table, rings: Array, c: Coefficients, channels: Channels = None
    ) -> None:
        self._contract(table, c, rings, channels, adjoint=True)

    def rings_to_real(self, table: Table, rings: Array, values: Array) -> None:
        self.rings_to_values(table, rings, values)  # Its kernel stores the parts that there are.

    def raise_spins(self, spins: Spins, spectra: Array, rings: Array) -> None:
        if degrees.is_direct(spins[0][0].basis, rings):
            self._sums.direct(spins, spectra[..., None], rings, adjoint=False)
        else:
            super().raise_spins(spins, spectra, rings)

    def lower_spins(self, spins: Spins, rings: Array) -> Array:
        basis = spins[0][0].basis
        if not degrees.is_direct(basis, rings):
            return super().lower_spins(spins, rings)
        shape = *rings.shape[:2], basis.lmax + 1, 2 * basis.lmax + 1
        spectra = self.xp.empty(shape, self.complex)
        self._sums.direct(spins, spectra[..., None], rings, adjoint=True)
        return spectra

    def along_degrees(self, matrix: Array, w: Array, total: Array | None = None) -> Array:
        (outputs, inputs, inner, columns), rows, add = w.shape, len(matrix), total is not None
        # A new filter is stored with the degree last, as the mixing reads it.
        shape = outputs, inputs, columns, rows
        target = self.xp.empty(shape, self.complex) if total is None else total
        arrays = self.xp.ascontiguousarray(matrix), self._plain(w), target
        self._run("along_degrees", target.size, *arrays, int(add), rows, inner, columns)
        return target if add else target.swapaxes(2, 3)

    def add_samples(self, totals: tuple[Array, Array], terms: tuple[Array, Array]) -> None:
        self._run("add_samples", totals[0].size, *totals, *map(self._plain, terms), len(terms[0]))

    def add_leading(self, x: Array, update: Array) -> Array:
        y, sizes = self.xp.empty(x.shape, self.complex), (x.size // len(x), update.size // len(x))
        self._run("add_leading", y.size, self._plain(x), self._plain(update), y, *sizes)
        return y

    def activate(self, table: Table, step: Pointwise, rings: Array, smooth: Array) -> None:
        self._activate(table, step, rings, smooth, None)
        self._fft_in_place(smooth, 1, inverse=True)

    def activate_backward(
        self, table: Table, step: Pointwise, rings: Array, d_smooth: Array
    ) -> tuple[Array, Array]:
        d_circle = self._fft(d_smooth, 1, inverse=False)
        shares = self.xp.empty((2, *rings.shape[:2], rings.shape[2] * rings.shape[4]), self.complex)
        self._activate(table, step, rings, d_circle, shares)
        d_gain, d_offset = shares.sum(axis=-1)
        return d_gain, d_offset

    def mix(
        self, x: Array, w: Array, signs: Array | None, measure: bool
    ) -> tuple[Packed, Array | None]:
        (batch, _, depth, waves), outputs = x.shape, len(w)
        shape = depth - 1, w.shape[3] // 2
        if shape not in self._offsets:
            self._offsets[shape] = self._indices(layouts.packed_offsets(*shape))
        data = self.xp.empty((batch, outputs, layouts.packed_size(*shape)), self.complex)
        shares = self.xp.empty((batch, depth, outputs * waves), self.real) if measure else None
        z = Packed(
            data, self._offsets[shape], (self._by_degree(x, signs), self._by_degree(w, None))
        )
        threads = batch * outputs * waves * depth
        self._run("mix", threads, *z.factors, data, shares, *_mixing_sizes(w, z))
        return z, None if shares is None else shares.sum(axis=-1)

    def empty_like(self, z: Packed) -> Packed:
        return replace(z, data=self.xp.empty(z.data.shape, self.complex))

    def mix_backward(
        self,
        x: Array,
        w: Array,
        signs: Array | None,
        z: Packed,
        dz: Packed,
        d_energy: Array | None,
        dw: Array,
    ) -> Array:
        (batch, channels, depth, waves), (outputs, inputs, _, columns) = x.shape, w.shape
        if d_energy is not None:
            d_energy = self.xp.ascontiguousarray(d_energy, self.real)
        given, sizes = (z.data, dz.data, d_energy), _mixing_sizes(w, z)
        threads = outputs * -(-inputs // TILE) * columns * depth
        self._run("mix_weights", threads, z.factors[0], *given, dw, *sizes, batch)
        dx = self.xp.empty(x.shape, self.complex)
        threads = batch * -(-channels // TILE) * waves * depth
        self._run("mix_inputs", threads, z.factors[1], *given, dx, *sizes, signs)
        return dx

    def _run(self, name: str, threads: int, *arguments: Any) -> None:
        self._launch(self._source, name, threads, *arguments)

    def _recur(self, start: Array, steps: Array, cosine: Array, scale: Array) -> Array:
        d = self.xp.empty((*scale.shape, cosine.size), np.float64)
        self._run("recur", start.size, start, steps, cosine, scale, d, *d.shape)
        return d

    def _contract(
        self, table: Table, c: Coefficients, rings: Array, channels: Channels, adjoint: bool
    ) -> None:
        if isinstance(c, Packed) and channels is None and degrees.is_direct(table.basis, rings):
            self._sums.direct([(table, ())], c, rings, adjoint)
        else:
            self._sums.batched(table, c, rings, channels, adjoint)

    def _plain(self, array: Array) -> Array:
        return self.xp.ascontiguousarray(array, self.complex)

    def _fft(self, array: Array, axes: int, inverse: bool) -> Array:
        # Only this interface works in place, and these norms spare CuPy's pass that rescales.
        transform = self._cufft.ifftn if inverse else self._cufft.fftn
        norm = "forward" if inverse else "backward"
        return transform(array, axes=tuple(range(-axes, 0)), norm=norm, overwrite_x=True)

    def _fft_in_place(self, array: Array, axes: int, inverse: bool) -> None:
        # CuPy transforms one axis of a view in a copy.
        if (result := self._fft(array, axes, inverse)) is not array:
            array[...] = result

    def _read_planes(self, table: Table, planes: Array, values: Array) -> None:
        self._move_values(table, self.xp.ascontiguousarray(planes), values, adjoint=False)

    def _write_planes(self, table: Table, values: Array, planes: Array) -> None:
        self._move_values(table, planes, self.xp.ascontiguousarray(values), adjoint=True)

    def _move_values(self, table: Table, planes: Array, values: Array, adjoint: bool) -> None:
        at, (samples, channels, n_rings, n_gamma, n_alpha) = table.indices, planes.shape
        threads = samples * channels * n_rings * -(-n_gamma // 4) * n_alpha
        reals = values.reshape(-1).view(self.real), values.itemsize // self.real.itemsize
        sizes = n_rings, values.shape[2], n_alpha, n_gamma
        self._run("move_values", threads, int(adjoint), planes, *reals, at.rows, at.columns, *sizes)

    def _activate(
        self, table: Table, step: Pointwise, rings: Array, circle: Array, shares: Array | None
    ) -> None:
        """Fill the circle, or with ``shares`` take its gradient back into the rings."""
        basis, (_, channels, n_rings, _, n_alpha) = table.basis, rings.shape
        order = len(basis.columns) // 2 if tables.is_small(basis) else None
        axes, backward = 1 + (order is None), shares is not None
        if not step.resumed:
            self._fft_in_place(rings, axes, inverse=False)
        gains = step.gain if step.gain.strides[0] else step.gain[0]
        constants = gains, step.offset, step.phases
        self._launch(
            kernels.activation_source(self.dtype, step.activation, order, backward),
            "activate",
            circle.size,
            *(rings, circle, shares),
            *map(self._plain, constants),
            *(table.roots, gains.size, channels, n_rings, n_alpha, basis.n_gamma),
            *(int(step.threshold), int(step.key), int(step.first_field)),
        )
        if backward:
            self._fft_in_place(rings, axes, inverse=True)

    def _by_degree(self, array: Array, signs: Array | None) -> Array:
        """Contiguous, with the last two axes swapped. With signs, the conjugate channels follow."""
        first, channels, depth, waves = array.shape
        if signs is None and (swapped := array.swapaxes(2, 3)).flags.c_contiguous:
            return self._plain(swapped)
        copies = 1 if signs is None else 2
        target = self.xp.empty((first, copies * channels, waves, depth), self.complex)
        self._run(
            "by_degree", target.size, self._plain(array), signs, target, channels, depth, waves
        )
        return target


def _mixing_sizes(w: Array, z: Packed) -> tuple[Any, ...]:
    outputs, inputs, depth, columns = w.shape
    return z.offsets, z.data.shape[2], inputs, outputs, depth - 1, columns // 2
