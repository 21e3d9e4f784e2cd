"""Sums over the degree, and their adjoints: between coefficients and rings.

For one pair, the images and fields are the columns of a real product with the table. A *tile*
is as many columns as a vector has lanes, and stays in registers for a block of rings.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from so3gpu.backends.cpu import threads
from so3gpu.backends.cpu.compiler import call, kernel, loop
from so3gpu.backends.cpu.memory import address
from so3gpu.backends.cpu.simd import POINT, VECTOR, Code, Value
from so3gpu.backends.cpu.tables import Table
from so3gpu.backends.cpu.threads import next_task

# Within a task, each pair fetches the next one's memory.
_PAIRS_PER_TASK = 64


@dataclass(frozen=True)
class Layout:
    """Where coefficients lie in memory, with strides that may change from degree to degree.

    ``strides[l]`` has the offset of ``m = n = 0`` and the steps of sample, ``m`` and ``n``.
    """

    data: np.ndarray
    strides: np.ndarray
    channel_stride: int
    samples: range
    channels: range

    @classmethod
    def of(cls, c: np.ndarray, columns: range) -> Layout:
        """The layout of an array ``[sample, channel, l, m, column]``."""
        strides = _array_strides(c.strides, c.shape[2] - 1, columns.start)
        return cls(c, strides, c.strides[1], range(c.shape[0]), range(c.shape[1]))

    def __getitem__(self, part: tuple[slice, slice]) -> Layout:
        samples, channels = self.samples[part[0]], self.channels[part[1]]
        return Layout(self.data, self.strides, self.channel_stride, samples, channels)


@lru_cache(256)
def _array_strides(strides: tuple[int, ...], lmax: int, first_column: int) -> np.ndarray:
    sample, _, l, m, n = strides
    centre = m * lmax - n * first_column
    return np.array([(centre + l * degree, sample, m, n) for degree in range(lmax + 1)], np.int64)


def contract(
    table: Table, c: Any, rings: np.ndarray, channels: tuple[int, ...] | None, adjoint: bool
) -> None:
    """Sum ``c`` over degrees into ``rings``, or with ``adjoint`` the rings into ``c``."""
    basis = table.basis
    layout = c if isinstance(c, Layout) else Layout.of(c, basis.columns)
    chosen = tuple(range(rings.shape[1])) if channels is None else channels
    spacing = layout.channel_stride, layout.data.itemsize, *rings.strides[:2]
    fields = _fields(layout.samples, layout.channels, chosen, spacing)
    block_step, n_step, m_step = rings.strides[2:5]
    centre = address(rings) + m_step * basis.lmax - n_step * basis.columns.start
    threads.run(
        _tiles,
        # Fewer fields than this cost no less.
        len(table.data) * table.images.shape[1] * max(len(fields), 4 if adjoint else 2),
        (basis.lmax + 3) * VECTOR,
        _kernels(table, adjoint, layout is c, table.images.shape[1] * len(fields)),
        adjoint,
        (
            address(table.data),
            table.data.shape[1] // 2,
            min(len(table.pairs) // 32 + 1, _PAIRS_PER_TASK),
        ),
        table.pairs,
        table.first,
        table.images,
        address(layout.data),
        layout.strides,
        fields,
        (centre, block_step, n_step, m_step),
    )


def _kernels(table: Table, adjoint: bool, packed: bool, columns: int) -> tuple[int, int]:
    dtype, lanes = table.data.dtype, table.data.shape[1]
    # A single field fills only part of a tile.
    width = lanes if adjoint else min(lanes, 2 << (columns - 1).bit_length())
    product = project_tile if adjoint else expand_tile
    return kernel(move_run, dtype, outward=adjoint, packed=packed, halved=table.halved), kernel(
        product, dtype, columns=width
    )


@lru_cache(256)
def _fields(
    samples: range, channels: range, chosen: tuple[int, ...], spacing: tuple[int, ...]
) -> np.ndarray:
    """For each field: its sample, its channel's and rings' offsets, and if it extends a run."""
    stride, item, *steps = spacing
    fields = np.zeros((len(samples), len(chosen), 4), np.int64)
    sample, channel = np.arange(len(samples))[:, None], np.array(chosen, np.int64)
    fields[..., 0], fields[..., 1] = sample + samples.start, (channel + channels.start) * stride
    fields[..., 2] = sample * steps[0] + channel * steps[1]
    fields[:, 1:, 3] = np.diff(channel) * stride == item
    return fields.reshape(-1, 4)


@loop
def _tiles(
    counter: np.ndarray,
    scratch: np.ndarray,
    kernels: tuple[int, int],
    adjoint: bool,
    table: tuple[int, int, int],
    pairs: np.ndarray,
    first: np.ndarray,
    images: np.ndarray,
    coefficients: int,
    strides: np.ndarray,
    fields: np.ndarray,
    rings: tuple[int, int, int, int],
) -> None:
    (move, product), (data, width, chunk) = kernels, table
    (centre, block_step, n_step, m_step), blocks, item = rings, first.shape[1], VECTOR // width
    scratch[:] = 0
    spare = np.int64(scratch.ctypes.data)
    tile = spare + POINT
    # For each column: its first block of rings, the step to the next, and the way to the next
    # pair's. For each run of columns that are neighbours in memory: its start, length and source.
    slots, runs = np.empty((width, 3), np.int64), np.empty((width, 4), np.int64)
    while True:
        begin = next_task(counter) * chunk
        if begin >= len(pairs):
            return
        for pair in range(begin, min(begin + chunk, len(pairs))):
            lowest, start, n_images = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
            here, ahead = images[pair], images[min(pair + 1, len(pairs) - 1)]
            degrees, folded = len(strides) - lowest, pairs[pair, 3] * (blocks // 2)
            image, field = 0, 0
            while image < n_images:
                n_runs = 0
                for column in range(width):
                    if image == n_images:
                        slots[column, 0], slots[column, 1], slots[column, 2] = spare, 0, 0
                        continue
                    wave = here[image, 0] * m_step + here[image, 1] * n_step
                    slot, mirrored = centre + fields[field, 2] + wave, here[image, 3]
                    slots[column, 0] = slot + mirrored * (blocks - 1) * block_step
                    slots[column, 1] = -block_step if mirrored else block_step
                    slots[column, 2] = ahead[image, 0] * m_step + ahead[image, 1] * n_step - wave
                    if column > 0 and fields[field, 3]:
                        runs[n_runs - 1, 1] += 1
                    else:
                        runs[n_runs, 0], runs[n_runs, 1] = column, 1
                        runs[n_runs, 2], runs[n_runs, 3] = image, field
                        n_runs += 1
                    image, field = (image, field + 1) if field + 1 < len(fields) else (image + 1, 0)
                skip, vectors = first.ctypes.data + 8 * blocks * pair, data + start * VECTOR
                if adjoint:
                    call(product, vectors, degrees, blocks, folded, skip, tile, slots.ctypes.data)
                for run in range(n_runs):
                    call(
                        move,
                        tile + runs[run, 0] * item,
                        runs[run, 1],
                        coefficients + fields[runs[run, 3], 1],
                        fields[runs[run, 3], 0],
                        here.ctypes.data + 32 * runs[run, 2],
                        ahead.ctypes.data + 32 * runs[run, 2],
                        strides.ctypes.data,
                        lowest,
                        len(strides),
                    )
                if not adjoint:
                    call(product, vectors, degrees, blocks, folded, skip, tile, slots.ctypes.data)


def move_run(
    code: Code,
    tile: Value,
    length: Value,
    coefficients: Value,
    sample: Value,
    image: Value,
    next_image: Value,
    strides: Value,
    lowest: Value,
    stop: Value,
    outward: bool,
    packed: bool,
    halved: bool,
) -> None:
    """Copy neighbouring coefficients of every degree into a tile, or out of it, with their sign.

    Each degree is another cache line, in no pattern that the processor foresees, so the lines
    of the next pair are requested on the way. In ``halved`` rings a column also stands for the
    coefficient's twin at ``-m``.
    """
    m, n, sign, mirrored = (code.index(image, k) for k in range(4))
    next_m, next_n = (code.index(next_image, k) for k in range(2))
    factor, turn = code.sums(1)[0], code.convert(mirrored * -2 + 1)
    factor.add(code.convert(sign * (1 - (lowest & mirrored) * 2)))

    def places(l: Any) -> list[Value]:
        offset, per_sample, per_m, per_n = (code.index(strides, l * 4 + k) for k in range(4))
        origin = coefficients + offset + sample * per_sample
        return [origin + m * per_m + n * per_n, origin + next_m * per_m + next_n * per_n]

    first, step = (
        places(0),
        code.index(strides, code.minimum(stop - 1, 1) * 4) - code.index(strides, 0),
    )
    mask, across = code.first_lanes(length * 2), code.index(strides, 2) * -2
    conjugate = code.convert(1 - (m & 1) * 2) * code.vector([1, -1] * (code.lanes // 2))

    def emit(single: bool) -> None:
        with code.loop(lowest, stop) as l:
            place, ahead = places(l) if packed else (start + l * step for start in first)
            code.prefetch(ahead)
            row = tile + (l - lowest) * VECTOR
            source, target = (row, place) if outward else (place, row)
            if single and halved:
                twin, value = place + m * across, code.load_pair(source)
                code.prefetch(ahead + next_m * across)
                if outward:
                    code.store_pair(twin, value * conjugate)
                else:
                    value += code.load_pair(twin) * code.where(m > 0, conjugate, 0)
                code.store_pair(target, value)
            elif single:
                code.store_pair(target, code.load_pair(source) * factor.value)
            else:
                # A masked access waits for every line that the whole vector would touch.
                code.prefetch(ahead + (VECTOR - 1))
                code.store(target, code.load(source, mask) * factor.value, mask)
            factor.set(factor.value * turn)

    for single, condition in (True, length < 2), (False, length > 1):
        with code.when(condition):
            emit(single)


def expand_tile(
    code: Code,
    table: Value,
    degrees: Value,
    blocks: Value,
    folded: Value,
    skip: Value,
    tile: Value,
    slots: Value,
    columns: int,
) -> None:
    """``rings[column] = sum over l of table[l] tile[l, column]``.

    The first ``folded`` blocks also give their mirror images, from the even and odd degrees apart.
    """

    def sums(block: Value, start: Value, step: int, *offsets: int) -> list[list[Value]]:
        chains = [code.sums(columns) for _ in offsets]
        with code.loop(start + offsets[0], degrees, step) as first:
            for offset, totals in zip(offsets, chains, strict=True):
                with code.when((l := first + (offset - offsets[0])) < degrees):
                    d = code.load(table + (block * degrees + l) * VECTOR)
                    for column, total in enumerate(totals):
                        total.add(d * code.broadcast(tile + l * VECTOR + column * code.item))
        return [[total.value for total in totals] for totals in chains]

    # A narrow tile has too few sums to hide a multiply-add's latency, unless it takes both at once.
    passes = [(0, 1)] if columns < code.lanes else [(0,), (1,)]
    with code.loop(0, folded) as block:
        start = code.index(skip, block) & -2
        even, odd = (chain for offsets in passes for chain in sums(block, start, 2, *offsets))
        for column in range(columns):
            north, south = (_slot(code, slots, column, b)[0] for b in (block, blocks - 1 - block))
            code.store(north, even[column] + odd[column])
            code.store(south, code.reverse(even[column] - odd[column]))
    with code.loop(folded, blocks - folded) as block:
        for column, total in enumerate(sums(block, code.index(skip, block), 1, 0)[0]):
            place, oriented = _slot(code, slots, column, block)
            code.store(place, oriented(total))


def project_tile(
    code: Code,
    table: Value,
    degrees: Value,
    blocks: Value,
    folded: Value,
    skip: Value,
    tile: Value,
    slots: Value,
    columns: int,
) -> None:
    """``tile[l, column] = sum over rings of table[l] rings[column]``, folded in the same way."""

    def add(block: Value, start: Value, step: int, vectors: list[Value]) -> None:
        rings = code.transpose(vectors + [0] * (code.lanes - columns))
        with code.loop(start, degrees, step) as l:
            row = table + (block * degrees + l) * VECTOR
            # Four short chains hide the latency of a multiply-add.
            chains: list[Any] = [0, 0, 0, code.load(tile + l * VECTOR)]
            for lane, ring in enumerate(rings):
                chains[lane % 4] += ring * code.broadcast(row + lane * code.item)
            code.store(tile + l * VECTOR, (chains[0] + chains[1]) + (chains[2] + chains[3]))

    def load(block: Value) -> list[Value]:
        places = (_slot(code, slots, column, block) for column in range(columns))
        return [oriented(code.load(place)) for place, oriented in places]

    with code.loop(0, degrees) as l:
        code.store(tile + l * VECTOR, 0)
    with code.loop(0, folded) as block, code.loop(0, 2) as odd:
        sign = code.convert(1 - odd * 2)
        halves = zip(load(block), load(blocks - 1 - block), strict=True)
        vectors = [north + code.reverse(south) * sign for north, south in halves]
        add(block, (code.index(skip, block) & -2) + odd, 2, vectors)
    with code.loop(folded, blocks - folded) as block, code.when(code.index(skip, block) < degrees):
        add(block, code.index(skip, block), 1, load(block))


def _slot(code: Code, slots: Value, column: int, block: Value) -> tuple[Value, Any]:
    """A real column's address in the rings, and the map that reverses it if it is mirrored."""
    start, step, ahead = (code.index(slots, column // 2 * 3 + k) for k in range(3))
    place = start + block * step + column % 2 * VECTOR
    code.prefetch(place + ahead)
    mirrored = code.words(step >> 32) < 0
    return place, lambda vector: code.where(mirrored, code.reverse(vector), vector)
