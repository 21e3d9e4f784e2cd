"""The indices and signs that steer the kernels, so that no convention lives in C."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from so3gpu.backends.arrays import tables
from so3gpu.backends.base import Spins
from so3gpu.spectrum import Array, parity
from so3gpu.wigner import Basis


class Indices(NamedTuple):
    """What the kernels know of a basis.

    Attributes
    ----------
    owners
        The pair of each row of the table.
    starts, lowest
        Each pair's first row, followed by the end of the last, and its lowest degree.
    images
        ``[pair, image, (m + lmax, column, sign at even l, sign at odd l)]``.
    sources
        For each ``[n, m]`` of rings, ``2 (pair * images + image) + mirrored``, or else -1.
    rows, columns
        The data's row of each ring, or else -1, and the place in ``alpha`` of each column.
    """

    owners: Array
    starts: Array
    lowest: Array
    images: Array
    sources: Array
    rows: Array
    columns: Array


@dataclass
class Table(tables.Table):
    """A table with its indices, and ``roots[gamma, n] = exp(i n gamma)`` for sums over gamma.

    It also caches the :func:`routes` that start with it, each with the other tables that it uses.
    """

    indices: Indices
    roots: Array
    routes: dict[tuple, tuple[Array, list[Table]]] = field(default_factory=dict)


@dataclass
class Packed:
    """Coefficients as ``data[sample, channel, offsets[m + lmax, n + order] + l]``.

    Only ``l >= max(|m|, |n|)`` is stored, which is a third of the box at full order. The
    ``factors`` are the inputs and the filter that were mixed, with the degree as their last axis.
    """

    data: Array
    offsets: Array
    factors: tuple[Array, Array]

    def __getitem__(self, part: tuple[slice, slice]) -> Packed:
        return replace(self, data=self.data[part])


def index(basis: Basis) -> Indices:
    """The indices of a basis, on the host."""
    groups, (m, n, sign, mirrored) = tables.group_pairs(basis.lmax, basis.columns), basis.images
    n_rings, n_slots, n_alpha = tables.rings_shape(basis)
    depths = np.concatenate([np.full(g.pairs.stop - g.pairs.start, g.depth) for g in groups])
    sources, present = np.full((n_slots, n_alpha), -1), sign != 0
    numbers = 2 * np.arange(sign.size).reshape(sign.shape) + mirrored
    sources[n[present] % n_slots, m[present] % n_alpha] = numbers[present]
    rows = np.full(n_rings, -1)
    rows[list(basis.grid.rows)] = range(len(basis.grid.rows))
    return Indices(
        owners=np.repeat(np.arange(depths.size), depths),
        starts=np.append(0, np.cumsum(depths)),
        lowest=basis.pairs[0],
        images=np.stack([m + basis.lmax, n - basis.columns[0], sign, sign * parity(mirrored)], -1),
        sources=sources,
        rows=rows,
        columns=np.array(basis.grid.columns),
    )


def routes(spins: Spins) -> np.ndarray:
    """What steers the direct sums, on the host: ``[channel, n, m]`` of rings, or one for all.

    Each holds the address of its first row of a table or else 0, its lowest degree, its four
    numbers of :attr:`Indices.images`, and whether its rings are mirrored.
    """
    found = []
    for table, _ in spins:
        at = index(table.basis)
        image, mirrored = np.divmod(at.sources.clip(0), 2)
        pair = image // at.images.shape[1]
        address = (table.data.data.ptr + at.starts[pair] * table.data.strides[0]) * (
            at.sources >= 0
        )
        found.append(
            np.dstack([address, at.lowest[pair], at.images.reshape(-1, 4)[image], mirrored])
        )
    owners = sorted((channel, k) for k, (_, channels) in enumerate(spins) for channel in channels)
    chosen = found if len(spins) == 1 else [found[k] for _, k in owners]
    return np.array(chosen, np.int64, order="C")


def count_images(basis: Basis) -> int:
    """The most images that a pair can have, found without listing them."""
    return 2 if len(basis.columns) == 1 else 8


def index_bytes(basis: Basis) -> int:
    """Memory of a basis's indices."""
    last = tables.group_pairs(basis.lmax, basis.columns)[-1]
    n_rings, n_slots, n_alpha = tables.rings_shape(basis)
    by_pair = last.pairs.stop * (2 + 4 * count_images(basis))
    return 8 * (last.rows.stop + by_pair + 1 + (n_slots + 1) * n_alpha + n_rings)


def packed_size(lmax: int, order: int) -> int:
    """Coefficients in one field of :class:`Packed`."""
    top = min(order, lmax) + 1
    return top * (4 * top**2 - 1) // 3 + (2 * top - 1) * ((lmax + 1) ** 2 - top**2)


def packed_offsets(lmax: int, order: int) -> np.ndarray:
    """The ``offsets`` of :class:`Packed`, on the host."""
    m, n = np.ogrid[-lmax : lmax + 1, -order : order + 1]
    lowest = np.maximum(abs(m), abs(n))
    return np.cumsum(lmax + 1 - lowest).reshape(lowest.shape) - (lmax + 1)
