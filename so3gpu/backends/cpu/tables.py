"""Wigner tables for the CPU: ``[pair][block of rings][degree][lane]``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from so3gpu import wigner
from so3gpu.backends.cpu import threads
from so3gpu.backends.cpu.compiler import as_points, loop
from so3gpu.backends.cpu.memory import aligned
from so3gpu.backends.cpu.simd import VECTOR
from so3gpu.wigner import HEADROOM, Basis

_PAIRS_PER_TASK = 32
_FOLDED_VALUES = 1 << 20


@dataclass
class Table:
    """A basis in blocks of rings, one ring in each lane.

    Attributes
    ----------
    lanes
        The ring of each ``[block, lane]``, or -1 for padding.
    rows, columns
        The grid's row of each ``[block, lane]``, or -1 where it has none, and the grid's columns.
    masks
        A point for each block, which is 1 in the lanes that are rings and 0 in the padding.
    pairs
        For each pair, its lowest degree, its first vector in ``data``, its number of images, and
        whether its degrees are in turn even and odd about the equator.
    first
        For each ``[pair, block]``, how many degrees from the lowest are too small to matter.
    images
        ``[pair, image, (m, n, sign, mirrored)]``.
    halved
        Whether rings hold only ``m >= 0``, each wave together with the conjugate of its negative.
    """

    basis: Basis
    data: np.ndarray
    lanes: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    masks: np.ndarray
    pairs: np.ndarray
    first: np.ndarray
    images: np.ndarray
    halved: bool = False

    @cached_property
    def half(self) -> Table:
        """For a real scalar field, in which the waves ``-m`` repeat the others."""
        pairs, images = self.pairs.copy(), np.zeros_like(self.images[:, :1])
        pairs[:, 2], images[:, 0, 0], images[:, 0, 2] = 1, pairs[:, 0], 1
        return replace(self, pairs=pairs, images=images, halved=True)


def count_blocks(basis: Basis, real: np.dtype) -> int:
    """Vectors that hold one value for each ring."""
    return -(-basis.grid.n_rings * real.itemsize // VECTOR)


def build(basis: Basis, real: np.dtype) -> Table:
    """Run the recurrence for every pair, on all threads."""
    n_rings, blocks, width = basis.grid.n_rings, count_blocks(basis, real), VECTOR // real.itemsize
    # Padding goes in the middle, so that the mirror in the equator just reverses the lanes. A ring
    # on the equator is then stored twice, and only the first copy carries data.
    lanes, south = np.full((blocks, width), -1), n_rings // 2
    lanes.flat[: n_rings - south] = range(n_rings - south)
    lanes.flat[lanes.size - south :] = range(n_rings - south, n_rings)

    m, n = basis.pairs
    degrees = basis.lmax + 1 - m
    starts = blocks * (np.cumsum(degrees) - degrees)
    data = aligned((blocks * int(degrees.sum()), width), real)
    first = np.empty((m.size, blocks), np.int64)
    beta, fold, scale = basis.grid.ring_beta, basis.fold, basis.degree_scale / HEADROOM
    negligible = float(np.finfo(real).eps) / 256
    cosine, ones = np.cos(beta), np.ones(n_rings)
    step = max(1, min(_PAIRS_PER_TASK, _FOLDED_VALUES // ((basis.lmax + 1) * n_rings)))

    def fill(counter: np.ndarray, scratch: np.ndarray) -> None:
        room = scratch.view(np.float64).reshape(2, -1, n_rings)
        while (begin := step * threads.draw(counter)) < m.size:
            part = slice(begin, begin + step)
            start = wigner.start_values(m[part], n[part], beta)
            l = np.arange(m[begin], basis.lmax + 1)
            steps = wigner.recurrence(l, m[part, None], n[part, None])
            for k, pair in enumerate(range(m.size)[part]):
                d, weights = room[0, : degrees[pair]], fold[(m[pair] + n[pair]) % 2]
                diagonal = weights if weights.ndim == 1 else ones
                _recur(start[k], steps, k, cosine, scale, diagonal, d)
                if weights.ndim == 2:
                    d = np.matmul(d, weights, out=room[1, : len(d)])
                _pack(d, negligible, data[starts[pair] :], first[pair])

    with threads.serial_blas():
        threads.run(fill, basis.size, 16 * (basis.lmax + 1) * n_rings)
    counts = np.count_nonzero(basis.images.sign, axis=1)
    pairs, images = np.stack([m, starts, counts, n == 0], axis=1), np.stack(basis.images, axis=-1)
    row_of_ring = np.full(n_rings + 1, -1)
    row_of_ring[list(basis.grid.rows)] = np.arange(basis.grid.shape[0])
    places = row_of_ring[lanes], np.array(basis.grid.columns), as_points(lanes >= 0, real)
    return Table(basis, data, lanes, *places, pairs, first, images)


@loop
def _recur(
    start: np.ndarray,
    steps: np.ndarray,
    pair: int,
    cosine: np.ndarray,
    scale: np.ndarray,
    weights: np.ndarray,
    d: np.ndarray,
) -> None:
    """Fill ``d[degree, ring]`` with the top ``len(d)`` degrees of one pair."""
    previous, current = np.zeros_like(start), start.copy()
    for k in range(len(d)):
        a, b, c = steps[:, pair, k - len(d)]
        factor, row = scale[k - len(d)], d[k]
        for ring in range(len(start)):
            value = current[ring]
            # Subnormal numbers are slow, and these are far below any precision.
            row[ring] = (value if abs(value) > 1e-60 * HEADROOM else 0.0) * factor * weights[ring]
            current[ring] = (a * cosine[ring] - b) * value - c * previous[ring]
            previous[ring] = value


@loop
def _pack(d: np.ndarray, negligible: float, data: np.ndarray, first: np.ndarray) -> None:
    """Store one pair block by block, and find where each block starts to matter."""
    (degrees, n_rings), width = d.shape, data.shape[1]
    half, padded = (n_rings + 1) // 2, np.zeros(len(first) * width, data.dtype)
    blocks = padded.reshape(-1, width)
    first[:] = degrees
    for k in range(degrees):
        row, energy = d[k], 0.0
        for ring in range(0, n_rings, 4):
            energy += row[ring] * row[ring]
        floor = negligible * np.sqrt(energy / n_rings)
        for source, target in (row[:half], padded[:half]), (row[-half:], padded[-half:]):
            for ring in range(half):
                target[ring] = source[ring] if abs(source[ring]) > floor else 0.0
        for block in range(len(first)):
            place = block * degrees + k
            for lane in range(width):
                data[place, lane] = blocks[block, lane]
            if first[block] == degrees and blocks[block].any():
                first[block] = k
