"""Sums over the degree, and their adjoints: between coefficients and rings.

For one pair, the images and fields are the columns of a real product with the table. A *tile*
is as many columns as a vector has lanes, and stays in registers for a block of rings.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from so3gpu.backends.cpu import threads
from so3gpu.backends.cpu.compiler import address, call, kernel, loop
from so3gpu.backends.cpu.simd import POINT, VECTOR, Code, Value
from so3gpu.backends.cpu.tables import Table
from so3gpu.backends.cpu.threads import next_task

# Neighbouring pairs share cache lines of the coefficients.
_PAIRS_PER_TASK = 8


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
        sample, channel, l, m, n = c.strides
        strides = np.empty((c.shape[2], 4), np.int64)
        strides[:, 0] = l * np.arange(c.shape[2]) + m * (c.shape[2] - 1) - n * columns.start
        strides[:, 1:] = sample, m, n
        return cls(c, strides, channel, range(c.shape[0]), range(c.shape[1]))

    def __getitem__(self, part: tuple[slice, slice]) -> Layout:
        return replace(self, samples=self.samples[part[0]], channels=self.channels[part[1]])


def contract(
    table: Table, c: Any, rings: np.ndarray, channels: tuple[int, ...] | None, adjoint: bool
) -> None:
    """Sum ``c`` over degrees into ``rings``, or with ``adjoint`` the rings into ``c``."""
    basis = table.basis
    layout = c if isinstance(c, Layout) else Layout.of(c, basis.columns)
    chosen = tuple(range(rings.shape[1])) if channels is None else channels
    fields = _fields(
        layout.samples, layout.channels, layout.channel_stride, chosen, rings.strides[:2]
    )
    block_step, n_step, m_step = rings.strides[2:5]
    centre = address(rings) + m_step * basis.lmax - n_step * basis.columns.start
    threads.run(
        _tiles,
        len(table.data) * table.images.shape[1] * max(len(fields), 4),
        (basis.lmax + 3) * VECTOR,
        _kernels(table.data.dtype.name, adjoint),
        adjoint,
        (address(table.data), table.data.shape[1] // 2),
        table.pairs,
        table.first,
        table.images,
        address(layout.data),
        layout.strides,
        fields,
        (centre, block_step, n_step, m_step),
    )


@cache
def _kernels(dtype: str, adjoint: bool) -> tuple[int, int]:
    product = project_tile if adjoint else expand_tile
    return kernel(move_run, dtype, outward=adjoint), kernel(product, dtype)


def _fields(
    samples: range, channels: range, stride: int, chosen: tuple[int, ...], steps: tuple[int, ...]
) -> np.ndarray:
    """For each field: its sample, its channel's offset, and the offset of its rings."""
    fields = np.empty((len(samples), len(chosen), 3), np.int64)
    sample, channel = np.arange(len(samples))[:, None], np.array(chosen, np.int64)
    fields[..., 0], fields[..., 1] = sample + samples.start, (channel + channels.start) * stride
    fields[..., 2] = sample * steps[0] + channel * steps[1]
    return fields.reshape(-1, 3)


@loop
def _tiles(
    counter: np.ndarray,
    scratch: np.ndarray,
    kernels: tuple[int, int],
    adjoint: bool,
    table: tuple[int, int],
    pairs: np.ndarray,
    first: np.ndarray,
    images: np.ndarray,
    coefficients: int,
    strides: np.ndarray,
    fields: np.ndarray,
    rings: tuple[int, int, int, int],
) -> None:
    (move, product), (data, width), (centre, block_step, n_step, m_step) = kernels, table, rings
    blocks, item = first.shape[1], VECTOR // width
    scratch[:] = 0
    spare = np.int64(scratch.ctypes.data)
    tile = spare + POINT
    # For each column, its first block of rings and the step to the next. For each run of columns
    # that are neighbours in memory: its first column, its length, its image and its field.
    slots, runs = np.empty((width, 2), np.int64), np.empty((width, 4), np.int64)
    while True:
        begin = next_task(counter) * _PAIRS_PER_TASK
        if begin >= len(pairs):
            return
        for pair in range(begin, min(begin + _PAIRS_PER_TASK, len(pairs))):
            lowest, start, n_images = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
            degrees, image, field = len(strides) - lowest, 0, 0
            while image < n_images:
                n_runs = 0
                for column in range(width):
                    if image == n_images:
                        slots[column, 0], slots[column, 1] = spare, 0
                        continue
                    slot = centre + fields[field, 2] + images[pair, image, 0] * m_step
                    slot += images[pair, image, 1] * n_step
                    mirrored = images[pair, image, 3]
                    slots[column, 0] = slot + mirrored * (blocks - 1) * block_step
                    slots[column, 1] = -block_step if mirrored else block_step
                    if (
                        column > 0
                        and field > 0
                        and fields[field, 0] == fields[field - 1, 0]
                        and fields[field, 1] == fields[field - 1, 1] + item
                    ):
                        runs[n_runs - 1, 1] += 1
                    else:
                        runs[n_runs, 0], runs[n_runs, 1] = column, 1
                        runs[n_runs, 2], runs[n_runs, 3] = image, field
                        n_runs += 1
                    image, field = (image, field + 1) if field + 1 < len(fields) else (image + 1, 0)
                skip = first.ctypes.data + 8 * blocks * pair
                vectors = data + start * VECTOR
                if adjoint:
                    call(product, vectors, degrees, blocks, skip, tile, slots.ctypes.data)
                for run in range(n_runs):
                    column, length, which, of = runs[run]
                    call(
                        move,
                        tile + column * item,
                        length,
                        coefficients + fields[of, 1],
                        fields[of, 0],
                        images.ctypes.data + 32 * (pair * images.shape[1] + which),
                        strides.ctypes.data,
                        lowest,
                        len(strides),
                    )
                if not adjoint:
                    call(product, vectors, degrees, blocks, skip, tile, slots.ctypes.data)


def move_run(
    code: Code,
    tile: Value,
    length: Value,
    coefficients: Value,
    sample: Value,
    image: Value,
    strides: Value,
    lowest: Value,
    stop: Value,
    outward: bool,
) -> None:
    """Copy neighbouring coefficients of every degree into a tile, or out of it, with their sign."""
    m, n, sign, mirrored = (code.index(image, k) for k in range(4))
    mask = code.first_lanes(length * 2)
    with code.loop(lowest, stop) as l:
        offset, per_sample, per_m, per_n = (code.index(strides, l * 4 + k) for k in range(4))
        place = coefficients + offset + sample * per_sample + m * per_m + n * per_n
        row = tile + (l - lowest) * VECTOR
        source, target = (row, place) if outward else (place, row)
        value = code.load(source, mask)
        code.store(target, code.where(sign * (1 - (l & mirrored) * 2) < 0, -value, value), mask)


def expand_tile(
    code: Code, table: Value, degrees: Value, blocks: Value, skip: Value, tile: Value, slots: Value
) -> None:
    """``rings[column] = sum over l of table[l] tile[l, column]``."""
    with code.loop(0, blocks) as block:
        sums = code.sums(code.lanes)
        with code.loop(code.index(skip, block), degrees) as l:
            d = code.load(table + (block * degrees + l) * VECTOR)
            for column, total in enumerate(sums):
                total.add(d * code.broadcast(tile + l * VECTOR + column * code.item))
        for column, total in enumerate(sums):
            place, oriented = _slot(code, slots, column, block)
            code.store(place, oriented(total.value))


def project_tile(
    code: Code, table: Value, degrees: Value, blocks: Value, skip: Value, tile: Value, slots: Value
) -> None:
    """``tile[l, column] = sum over rings of table[l] rings[column]``."""
    with code.loop(0, degrees) as l:
        code.store(tile + l * VECTOR, 0)
    with code.loop(0, blocks) as block, code.when(code.index(skip, block) < degrees):
        places = [_slot(code, slots, column, block) for column in range(code.lanes)]
        rings = code.transpose([oriented(code.load(place)) for place, oriented in places])
        with code.loop(code.index(skip, block), degrees) as l:
            row = table + (block * degrees + l) * VECTOR
            # Four short chains hide the latency of a multiply-add.
            chains: list[Any] = [0, 0, 0, code.load(tile + l * VECTOR)]
            for lane, ring in enumerate(rings):
                chains[lane % 4] += ring * code.broadcast(row + lane * code.item)
            code.store(tile + l * VECTOR, (chains[0] + chains[1]) + (chains[2] + chains[3]))


def _slot(code: Code, slots: Value, column: int, block: Value) -> tuple[Value, Any]:
    """A real column's address in the rings, and the map that reverses it if it is mirrored."""
    start, step = (code.index(slots, column // 2 * 2 + k) for k in range(2))

    def oriented(vector: Value) -> Value:
        return code.where(step < 0, code.shuffle(vector, vector, range(code.lanes)[::-1]), vector)

    return start + block * step + column % 2 * VECTOR, oriented
