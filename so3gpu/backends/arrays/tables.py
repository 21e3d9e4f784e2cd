"""Wigner tables for batched products: ``[pair, degree, ring]``, in a few padded groups."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from so3gpu import wigner
from so3gpu.backends.base import Backend
from so3gpu.spectrum import Array
from so3gpu.wigner import HEADROOM, Basis

_SMALL_ORDER = 7
# More groups waste less on padding, but each costs a launch.
_MOST_GROUPS, _PAIRS_PER_GROUP = 8, 256
_VALUES_PER_TASK = 1 << 22


class Group(NamedTuple):
    """Pairs that are all padded to ``depth`` degrees, and their rows of the table."""

    pairs: slice
    rows: slice
    depth: int


@dataclass
class Table:
    """A basis as ``data[row, ring]``, with a row for each pair and degree, and zeros as padding."""

    basis: Basis
    groups: tuple[Group, ...]
    data: Array

    def matrices(self, group: Group) -> Array:
        """The view ``[pair, degree - M, ring]`` of one group."""
        return self.data[group.rows].reshape(-1, group.depth, self.data.shape[1])


def round_up(size: int, step: int) -> int:
    """The next multiple of ``step``."""
    return -(-size // step) * step


@lru_cache(maxsize=256)
def group_pairs(lmax: int, columns: range) -> tuple[Group, ...]:
    """Cut a basis's pairs into runs of similar depth, without listing the pairs."""
    lowest = np.arange(lmax + 1)
    wanted = np.isin(lowest, np.abs(columns))
    counts = np.where(wanted, lowest + 1, np.cumsum(wanted))
    degrees, counts = (lmax + 1 - lowest)[counts > 0], counts[counts > 0]
    parts = int(np.clip(counts.sum() // _PAIRS_PER_GROUP, 1, _MOST_GROUPS))
    # Depths in multiples of 4 keep every matrix aligned for vector loads.
    step = round_up(-(-int(degrees[0]) // parts), 4)
    depths = np.minimum(-(-degrees // step) * step, round_up(int(degrees[0]), 4))
    groups, pair, row = [], 0, 0
    for depth in np.unique(depths)[::-1].tolist():
        count = int(counts[depths == depth].sum())
        groups.append(Group(slice(pair, pair + count), slice(row, row + count * depth), depth))
        pair, row = pair + count, row + count * depth
    return tuple(groups)


def table_shape(basis: Basis) -> tuple[int, int]:
    """Rows, and rings with their padding."""
    return group_pairs(basis.lmax, basis.columns)[-1].rows.stop, round_up(basis.grid.n_rings, 8)


def is_small(basis: Basis) -> bool:
    """Whether rings store only their own columns, so that sums over gamma can be direct."""
    return len(basis.columns) <= 2 * _SMALL_ORDER + 1


def rings_shape(basis: Basis) -> tuple[int, int, int]:
    """``[ring, n, m]`` of one field. Each wave is stored at its number modulo the axis's length."""
    n_slots = len(basis.columns) if is_small(basis) else basis.n_gamma
    return basis.grid.n_rings, n_slots, basis.grid.shape[1]


def building_bytes(basis: Basis) -> int:
    """Memory that :func:`build` needs besides the table."""
    rows, width = table_shape(basis)
    dense = basis.grid.kind != "gaussian"
    task = min(rows * width, max(_VALUES_PER_TASK, round_up(basis.lmax + 1, 4) * width))
    return 8 * (4 * task + 2 * dense * width**2)


def build(backend: Backend, basis: Basis, recur: Callable[..., Array]) -> Table:
    """Fill a table on the backend's device, some pairs at a time.

    ``recur(start, steps, cosine, scale)`` gives ``d[pair, degree, ring]`` in float64, from
    ``start[pair, ring]``, ``steps[3, pair, degree]`` and ``scale[pair, degree]``.
    """
    xp, beta = backend.xp, basis.grid.ring_beta
    data = xp.zeros(table_shape(basis), backend.real)
    table = Table(basis, group_pairs(basis.lmax, basis.columns), data)
    cosine, fold = xp.asarray(np.cos(beta)), xp.asarray(basis.fold)
    scales = np.append(basis.degree_scale / HEADROOM, 0)
    for group in table.groups:
        step = max(1, _VALUES_PER_TASK // (group.depth * beta.size))
        for begin in range(0, group.pairs.stop - group.pairs.start, step):
            m, n = (numbers[group.pairs][begin : begin + step] for numbers in basis.pairs)
            l = np.minimum(m[:, None] + np.arange(group.depth), basis.lmax + 1)
            # The padding stops the recurrence, which would otherwise overflow there.
            steps = wigner.recurrence(l, m[:, None], n[:, None]) * (l < basis.lmax)
            start = wigner.start_values(m, n, beta)
            start, steps, scale = (xp.asarray(a, order="C") for a in (start, steps, scales[l]))
            d, odd = recur(start, steps, cosine, scale), xp.asarray((m + n) % 2)
            if fold.ndim == 3:
                flat = d.reshape(-1, beta.size)
                by_parity = (xp.matmul(flat, matrix).reshape(d.shape) for matrix in fold[::-1])
                d = xp.where(odd[:, None, None] == 1, *by_parity)
            elif basis.dual:
                d *= fold[odd][:, None]
            table.matrices(group)[begin : begin + step, :, : beta.size] = d
    return table
