"""Sums between coefficients and rings: batched products, or one direct kernel for a small job."""

from collections.abc import Callable
from typing import Any

from so3gpu.backends.arrays import Channels, tables
from so3gpu.backends.base import Backend, Coefficients, Spins
from so3gpu.backends.cuda import blas, layouts
from so3gpu.backends.cuda.kernels import FIELDS
from so3gpu.backends.cuda.layouts import Packed, Table
from so3gpu.spectrum import Array
from so3gpu.wigner import Basis

# An estimate of the work that takes a large card as long as the launches that it saves.
MOST_DIRECT_TERMS = 1 << 26


def is_direct(basis: Basis, rings: Array) -> bool:
    """Whether a layer's job is small enough for :meth:`Sums.direct`."""
    samples, channels, n_rings, n_slots, _ = rings.shape
    terms = samples * channels * n_rings * n_slots * (basis.lmax + 1) ** 2
    return tables.is_small(basis) and terms <= MOST_DIRECT_TERMS


class Sums:
    """Both routes on one device. They fill the rings, or with ``adjoint`` the coefficients."""

    def __init__(self, backend: Backend, run: Callable[..., None]) -> None:
        self._backend, self._run = backend, run
        self._chosen: dict[tuple[int, ...], Array] = {}

    def direct(self, spins: Spins, c: Coefficients, rings: Array, adjoint: bool) -> None:
        """One launch for all channels. A lone table serves them all, whatever it lists."""
        first, (samples, channels, n_rings, n_slots, n_alpha) = spins[0][0], rings.shape
        key = tuple((id(table), chosen) for table, chosen in spins)
        if key not in first.routes:
            # The routes hold addresses, so the other tables must live as long as they do.
            others = [table for table, _ in spins[1:]]
            first.routes[key] = self._backend.xp.asarray(layouts.routes(spins)), others
            self._backend.synchronize()  # Other streams may use them next.
        slots, quads, lmax = n_slots * n_alpha, first.data.shape[1] // 4, first.basis.lmax
        self._run(
            "sum_rings" if adjoint else "sum_degrees",
            samples * channels * slots * (lmax + 1 if adjoint else quads),
            *(*_place(c), rings, first.routes[key][0], slots * (len(spins) > 1)),
            *(channels, n_rings, slots, quads, lmax),
        )

    def batched(
        self, table: Table, c: Coefficients, rings: Array, channels: Channels, adjoint: bool
    ) -> None:
        """A gather, one real product for each group of pairs, and a scatter."""
        xp, at, (rows, width) = self._backend.xp, table.indices, table.data.shape
        (pairs, images, _), (n_rings, n_slots, n_alpha) = at.images.shape, rings.shape[2:]
        count = rings.shape[1] if channels is None else len(channels)
        fields = len(rings) * count
        if not fields:
            return
        if channels is not None and channels not in self._chosen:
            self._chosen[channels] = xp.asarray(channels, "int64")
        chosen = (None if channels is None else self._chosen[channels], count, fields)
        lines = 2 * images * fields
        terms = xp.empty((rows, lines), self._backend.real)
        sums = xp.empty((pairs, lines, width), self._backend.real)

        def move_degrees() -> None:
            steering = at.owners, at.starts, at.lowest, at.images, rows, images, table.basis.lmax
            arrays = *_place(c), terms, *chosen
            self._run("move_degrees", fields * rows, int(adjoint), *arrays, *steering)

        def move_rings() -> None:
            threads = -(-fields // FIELDS) * n_slots * tables.round_up(n_alpha, 4) * width
            arrays = rings, *_steps(rings)[:2], sums, *chosen, at.sources
            self._run(
                "move_rings", threads, int(adjoint), *arrays, n_rings, width, n_slots, n_alpha
            )

        (move_rings if adjoint else move_degrees)()
        for group in table.groups:
            matrices, batch = table.data[group.rows], group.pairs.stop - group.pairs.start
            by_degree, by_ring = terms[group.rows], sums[group.pairs]
            if adjoint:
                sizes = batch, lines, width, group.depth
                blas.multiply(xp, by_ring, matrices, by_degree, sizes, transpose=True)
            else:
                sizes = batch, lines, group.depth, width
                blas.multiply(xp, by_degree, matrices, by_ring, sizes)
        (move_degrees if adjoint else move_rings)()


def _steps(array: Array) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def _place(c: Coefficients) -> tuple[Any, ...]:
    """The array, its offsets if it is packed, and the steps along its five axes."""
    if isinstance(c, Packed):
        return c.data, c.offsets, *_steps(c.data)[:2], 1, c.offsets.shape[1], 1
    return c, None, *_steps(c)
