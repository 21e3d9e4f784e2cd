"""Fourier sums in alpha and gamma, for one field and one block of rings at a time.

A *plane* is ``[n][alpha]`` points: the rings after the FFT in alpha. One *line* of it, at a single
alpha, then becomes the points along gamma. Nothing larger than a plane ever exists.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from so3gpu.backends.cpu import fft, threads
from so3gpu.backends.cpu.compiler import as_points, call, kernel, loop
from so3gpu.backends.cpu.memory import address
from so3gpu.backends.cpu.simd import POINT, VECTOR, Code, Complex, Value
from so3gpu.backends.cpu.tables import Table
from so3gpu.backends.cpu.threads import next_task
from so3gpu.wigner import Basis


class Shape(NamedTuple):
    """Sizes and addresses that every step on a plane needs."""

    lmax: int
    order: int
    n_alpha: int
    n_gamma: int
    row: int
    affine: int
    zero: int
    one: int


def shape_of(basis: Basis, real: np.dtype) -> Shape:
    n_alpha, units = basis.grid.shape[1], address(_units(real))
    # An odd number of points in a row spreads a line over all the sets of the cache.
    sizes = basis.lmax, len(basis.columns) // 2, n_alpha, basis.n_gamma, (n_alpha | 1) * POINT
    return Shape(*sizes, kernel(affine, real), units, units + POINT)


def scratch_bytes(basis: Basis) -> int:
    """Room for a plane, one more row and a line."""
    return ((len(basis.columns) + 1) * (basis.grid.shape[1] | 1) + basis.n_gamma) * POINT


def work(rings: np.ndarray, basis: Basis) -> int:
    """Roughly the vector operations of the Fourier sums of these rings."""
    return 40 * math.prod(rings.shape[:3]) * basis.grid.shape[1] * basis.n_gamma


@cache
def _units(real: np.dtype) -> np.ndarray:
    return as_points(np.array([[0j], [1]]), real)


def affine(
    code: Code,
    target: Value,
    target_step: Value,
    source: Value,
    source_step: Value,
    count: Value,
    factor: Value,
    addend: Value,
) -> None:
    """``target[k] = source[k] * factor + addend``, on points."""
    scale, shift = code.load_point(factor), code.load_point(addend)
    with code.loop(0, count) as k:
        point = code.load_point(source + k * source_step)
        code.store_point(target + k * target_step, point * scale + shift)


@loop
def wrap(s: Shape, points: int, n: int, waves: int, step: int, top: int, factor: int) -> None:
    """Put the waves ``-top..top``, times a factor, in the order of an FFT of length ``n``."""
    call(s.affine, points + (n - top) * POINT, POINT, waves, step, top, factor, s.zero)
    call(s.affine, points, POINT, waves + top * step, step, top + 1, factor, s.zero)
    call(s.affine, points + (top + 1) * POINT, POINT, s.zero, 0, n - 2 * top - 1, s.one, s.zero)


@loop
def unwrap(s: Shape, points: int, n: int, waves: int, step: int, top: int, factor: int) -> None:
    """The adjoint of :func:`wrap`, given the conjugate factor."""
    call(s.affine, waves, step, points + (n - top) * POINT, POINT, top, factor, s.zero)
    call(s.affine, waves + top * step, step, points, POINT, top + 1, factor, s.zero)


def exchange(table: Table, rings: np.ndarray, values: np.ndarray, adjoint: bool) -> None:
    """Sum ``rings`` into ``values``, or with ``adjoint`` the values into the rings."""
    basis, real = table.basis, table.data.dtype
    alpha, gamma = fft.plan(basis.grid.shape[1], real), fft.plan(basis.n_gamma, real)
    threads.run(
        _exchange,
        work(rings, basis),
        scratch_bytes(basis),
        kernel(transpose_points, real, adjoint=adjoint, real=values.dtype == real),
        adjoint,
        table.halved,
        shape_of(basis, real),
        alpha.passes,
        gamma.passes,
        alpha.places[table.columns],
        gamma.places,
        table.rows,
        address(rings),
        (address(values), values.shape[0] * values.shape[1], values.shape[2], values.itemsize),
    )


@loop
def _exchange(
    counter: np.ndarray,
    scratch: np.ndarray,
    transpose: int,
    adjoint: bool,
    halved: bool,
    s: Shape,
    alpha: np.ndarray,
    gamma: np.ndarray,
    alpha_places: np.ndarray,
    gamma_places: np.ndarray,
    rows: np.ndarray,
    rings: int,
    values: tuple[int, int, int, int],
) -> None:
    (data, fields, n_rows, item), (blocks, lanes) = values, rows.shape
    columns, waves, kept = 2 * s.order + 1, (2 * s.lmax + 1) * POINT, s.lmax + 1
    plane = np.int64(scratch.ctypes.data)
    line = plane + columns * s.row
    starts = np.empty(lanes, np.int64)
    targets = starts.ctypes.data
    while True:
        task = next_task(counter)
        if task >= fields * blocks:
            return
        field, block = divmod(task, blocks)
        source = rings + task * columns * waves
        for lane in range(lanes):
            row = field * n_rows + rows[block, lane]
            starts[lane] = (
                data + row * s.n_alpha * s.n_gamma * item if rows[block, lane] >= 0 else 0
            )
        for n in range(0 if adjoint else columns):
            if halved:
                call(s.affine, plane, POINT, source + s.lmax * POINT, POINT, kept, s.one, s.zero)
                rest = plane + kept * POINT
                call(s.affine, rest, POINT, s.zero, 0, s.n_alpha - kept, s.one, s.zero)
            else:
                wrap(s, plane + n * s.row, s.n_alpha, source + n * waves, POINT, s.lmax, s.one)
            fft.transform(alpha, plane + n * s.row, adjoint)
        if s.n_gamma == 1:
            call(transpose, plane, alpha_places.ctypes.data, s.n_alpha, targets, 0)
        for column in range(s.n_alpha if s.n_gamma > 1 else 0):
            first = plane + alpha_places[column] * POINT
            if not adjoint:
                wrap(s, line, s.n_gamma, first, s.row, s.order, s.one)
                fft.transform(gamma, line, adjoint)
            offset = column * s.n_gamma * item
            call(transpose, line, gamma_places.ctypes.data, s.n_gamma, targets, offset)
            if adjoint:
                fft.transform(gamma, line, adjoint)
                unwrap(s, line, s.n_gamma, first, s.row, s.order, s.one)
        for n in range(columns if adjoint else 0):
            fft.transform(alpha, plane + n * s.row, adjoint)
            if halved:
                call(s.affine, source + s.lmax * POINT, POINT, plane, POINT, kept, s.one, s.zero)
            else:
                unwrap(s, plane + n * s.row, s.n_alpha, source + n * waves, POINT, s.lmax, s.one)


def transpose_points(
    code: Code,
    points: Value,
    places: Value,
    count: Value,
    rows: Value,
    offset: Value,
    adjoint: bool,
    real: bool,
) -> None:
    """Write ``points[places[k]]`` to entry ``k`` of each lane's row, or read it from there.

    A lane whose row has the address 0 is skipped, or reads as zero.
    """
    parts = 1 if real else 2
    with code.loop(0, count, code.lanes // parts) as begin:
        slots = [
            points + code.index(places, code.minimum(begin + k, count - 1)) * POINT
            for k in range(code.lanes // parts)
        ]
        starts = [code.index(rows, lane) for lane in range(code.lanes)]
        masks = [code.first_lanes(code.where(s > 0, (count - begin) * parts, 0)) for s in starts]
        entries = [start + offset + begin * parts * code.item for start in starts]
        if adjoint:
            vectors: Any = code.transpose(list(map(code.load, entries, masks)))
            # Backwards, so that the last point is written after the padding that repeats its place.
            for k, slot in reversed(list(enumerate(slots))):
                pair = (vectors[k], 0) if real else vectors[2 * k : 2 * k + 2]
                code.store_point(slot, Complex(*pair))
        else:
            vectors = [code.load(slot + part * VECTOR) for slot in slots for part in range(parts)]
            for entry, vector, mask in zip(entries, code.transpose(vectors), masks, strict=True):
                code.store(entry, vector, mask)
