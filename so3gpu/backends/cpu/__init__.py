"""The CPU backend: NumPy arrays, and Numba kernels whose vector lanes are rings."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from so3gpu import limits
from so3gpu.backends.base import Backend, Coefficients, Part, Pointwise
from so3gpu.backends.cpu import activation, degrees, mixing, planes, rotation, tables, threads
from so3gpu.backends.cpu.degrees import Layout
from so3gpu.backends.cpu.memory import recycled, workspace
from so3gpu.backends.cpu.simd import POINT, VECTOR
from so3gpu.backends.cpu.tables import Table
from so3gpu.wigner import Basis

Channels = tuple[int, ...] | None

_CACHE, _LARGEST_SLAB = 1 << 21, 1 << 29
# With more threads, the Python between a slab's loops would keep them waiting for each other.
_MOST_SLAB_THREADS = 4
_POINTS_AT_ONCE = 1 << 16


class CpuBackend(Backend):
    """Rings are real arrays ``[sample, channel, block, n, m, (real, imaginary), lane]``."""

    def __init__(self, dtype: str) -> None:
        super().__init__("cpu", dtype, np)

    @property
    def slab_bytes(self) -> int:
        return limits.threads() * _CACHE

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return recycled(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return recycled(shape, dtype, zeroed=True)

    def update(self, formula: Callable[..., None], *operands: Any) -> None:
        # In pieces, so that the formula's temporaries stay in the cache.
        whole = super().update

        def run(begin: int) -> None:
            part = slice(begin, begin + _POINTS_AT_ONCE)
            whole(formula, *(x[part] if np.ndim(x) else x for x in operands))

        threads.each(run, range(0, len(operands[0]), _POINTS_AT_ONCE))

    def slab_fields(self, basis: Basis) -> int:
        # Rings that fit the cache, or else enough fields to use whole cache lines of coefficients.
        rings = self.rings_bytes(basis)
        return max(self.slab_bytes // rings, min(8, _LARGEST_SLAB // rings))

    def map_slabs(
        self, work: Callable[[Part], Any], basis: Basis, samples: int, channels: int, spare: int
    ) -> list:
        # Small slabs go whole to one thread each: their rings then stay in that core's cache, and
        # no thread waits for another between the steps.
        count, rings = limits.threads(), self.rings_bytes(basis)
        size = max(_CACHE // rings, 8) * rings
        if 1 < count <= _MOST_SLAB_THREADS and size <= min(spare // count, 16 * _CACHE):
            parts = list(self.slabs(basis, samples, channels, size))
            if len(parts) % count == 0 or len(parts) > 2 * count:
                return threads.each(work, parts)
        return super().map_slabs(work, basis, samples, channels, spare)

    def table_bytes(self, basis: Basis) -> int:
        return basis.size // basis.grid.n_rings * tables.count_blocks(basis, self.real) * VECTOR

    def rings_bytes(self, basis: Basis) -> int:
        return math.prod(self._rings_shape(basis)[:3]) * POINT

    def work_bytes(self, basis: Basis) -> int:
        return self.rings_bytes(basis)

    def fixed_bytes(self, basis: Basis) -> int:
        return limits.threads() * planes.scratch_bytes(basis)

    def mixed_bytes(self, lmax: int, order: int) -> int:
        return int(mixing.field_sizes(lmax, order).sum()) * self.complex.itemsize

    def build_table(self, basis: Basis) -> Table:
        return tables.build(basis, self.real)

    def for_real_values(self, table: Table) -> Table:
        return table.half if table.basis.columns == range(1) else table

    def matmul(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.ndim == b.ndim == 2:
            with threads.serial_blas():
                return a @ b
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        result = recycled((*batch, a.shape[-2], b.shape[-1]), np.result_type(a, b))
        # The cut depends on the shapes alone, so the result is the same on any number of threads.
        views = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
        left, right, out = (x.swapaxes(0, int(np.argmax(batch))) for x in (*views, result))
        step = max(1, len(out) // 16)

        def multiply(counter: np.ndarray, _: np.ndarray) -> None:
            while (begin := step * threads.draw(counter)) < len(out):
                part = slice(begin, begin + step)
                np.matmul(left[part], right[part], out=out[part])

        with threads.serial_blas():
            threads.run(multiply, result.size * a.shape[-1] / 4, 0)
        return result

    def rotate(self, c: np.ndarray, turns: np.ndarray) -> np.ndarray:
        return rotation.rotate(_for_loops(c, self.complex), _for_loops(turns, self.complex))

    def rings(
        self, table: Table, samples: int, channels: int, reuse: str | None = None
    ) -> np.ndarray:
        shape = (samples, channels, *self._rings_shape(table.basis))
        if reuse is None:
            return recycled(shape, self.real)
        room = workspace(reuse, math.prod(shape) * self.real.itemsize)
        return room.view(self.real).reshape(shape)

    def sum_degrees(
        self, table: Table, c: Coefficients, rings: np.ndarray, channels: Channels = None
    ) -> None:
        degrees.contract(table, c, rings, channels, adjoint=False)

    def sum_rings(
        self, table: Table, rings: np.ndarray, c: Coefficients, channels: Channels = None
    ) -> None:
        degrees.contract(table, c, rings, channels, adjoint=True)

    def rings_to_values(self, table: Table, rings: np.ndarray, values: np.ndarray) -> None:
        planes.exchange(table, rings, values, adjoint=False)

    rings_to_real = rings_to_values

    def values_to_rings(self, table: Table, values: np.ndarray, rings: np.ndarray) -> None:
        planes.exchange(table, rings, np.ascontiguousarray(values), adjoint=True)

    def activate(
        self, table: Table, step: Pointwise, rings: np.ndarray, smooth: np.ndarray
    ) -> None:
        activation.activate(table, step, rings, smooth, backward=False)

    def activate_backward(
        self, table: Table, step: Pointwise, rings: np.ndarray, d_smooth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        gradients = activation.activate(table, step, rings, d_smooth, backward=True)
        assert gradients is not None
        return gradients[..., 0], gradients[..., 1]

    def mix(
        self, x: np.ndarray, w: np.ndarray, signs: np.ndarray | None, measure: bool
    ) -> tuple[Layout, np.ndarray | None]:
        z, energy = mixing.mix(*self._plain(x, w, signs), measure)
        return z, energy if measure else None

    def empty_like(self, z: Layout) -> Layout:
        return replace(z, data=recycled(z.data.shape, self.complex))

    def mix_backward(
        self,
        x: np.ndarray,
        w: np.ndarray,
        signs: np.ndarray | None,
        z: Layout,
        dz: Layout,
        d_energy: np.ndarray | None,
        dw: np.ndarray,
    ) -> np.ndarray:
        return mixing.mix_backward(*self._plain(x, w, signs), z, dz, self._matrix(d_energy), dw)

    def _plain(
        self, x: np.ndarray, w: np.ndarray, signs: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _for_loops(x, self.complex), _for_loops(w, self.complex), self._matrix(signs)

    def _matrix(self, array: np.ndarray | None) -> np.ndarray:
        return _for_loops(np.empty((0, 0)) if array is None else array, self.real)

    def _rings_shape(self, basis: Basis) -> tuple[int, ...]:
        blocks, lanes = tables.count_blocks(basis, self.real), VECTOR // self.real.itemsize
        return blocks, len(basis.columns), 2 * basis.lmax + 1, 2, lanes


def _for_loops(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The one array type that the loops are compiled for."""
    return np.require(array, dtype, ["C", "A", "W"])
