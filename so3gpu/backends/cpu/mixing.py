"""Mix channels degree by degree, into coefficients packed as ``[l][sample][m][n][channel]``.

Only ``|m|, |n| <= l`` is stored, which is a third of the box at full order.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numba
import numpy as np

from so3gpu.backends.cpu import threads
from so3gpu.backends.cpu.compiler import call, kernel, loop
from so3gpu.backends.cpu.degrees import Layout
from so3gpu.backends.cpu.memory import recycled
from so3gpu.backends.cpu.simd import REGISTERS, VECTOR, Code, Value
from so3gpu.backends.cpu.threads import next_task


@cache
def field_sizes(lmax: int, order: int) -> np.ndarray:
    """Number of coefficients that one field has at each degree."""
    l = np.arange(lmax + 1)
    return (2 * l + 1) * (2 * np.minimum(l, order) + 1)


@lru_cache(256)
def _packing(
    batch: int, outputs: int, lmax: int, order: int, item: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each degree starts, and where the last ends, and the strides of the layout."""
    sizes, l = outputs * field_sizes(lmax, order), np.arange(lmax + 1)
    starts, per_m = batch * np.cumsum([0, *sizes]), sizes // (2 * l + 1)
    centres = starts[:-1] + l * per_m + np.minimum(l, order) * outputs
    return starts, np.stack([centres, sizes, per_m, np.full_like(l, outputs)], axis=1) * item


def mix(
    x: np.ndarray, w: np.ndarray, signs: np.ndarray, measure: bool
) -> tuple[Layout, np.ndarray]:
    batch, outputs, lmax, order = len(x), len(w), x.shape[2] - 1, w.shape[3] // 2
    starts, strides = _packing(batch, outputs, lmax, order, x.itemsize)
    z = recycled((int(starts[-1]),), x.dtype)
    energy = np.zeros((batch * measure, lmax + 1), signs.dtype)
    _run(_mix, x, w, signs, z, energy)
    return Layout(z, strides, x.itemsize, range(batch), range(outputs)), energy


def mix_backward(
    x: np.ndarray,
    w: np.ndarray,
    signs: np.ndarray,
    z: Layout,
    dz: Layout,
    d_energy: np.ndarray,
    dw: np.ndarray,
) -> np.ndarray:
    dx = recycled(x.shape, x.dtype)
    _run(_mix_backward, x, w, signs, z.data, dz.data, d_energy, dw, dx)
    return dx


def _run(
    function: Callable[..., None],
    x: np.ndarray,
    w: np.ndarray,
    signs: np.ndarray,
    *rest: np.ndarray,
) -> None:
    outputs, inputs, degrees, columns = w.shape
    starts, _ = _packing(len(x), outputs, degrees - 1, columns // 2, x.itemsize)
    scratch = (len(x) * x.shape[3] + outputs * columns) * inputs * x.itemsize + 4 * VECTOR
    product = kernel(complex_product, signs.dtype)
    threads.run(function, len(rest[0]) * (inputs + 4), scratch, product, starts, x, w, signs, *rest)


@loop
def _operands(
    scratch: np.ndarray, x: np.ndarray, w: np.ndarray, l: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Room for one degree of ``x`` and of ``w``, and the largest ``|n|`` at that degree."""
    top, room = min(l, w.shape[3] // 2), scratch[: len(scratch) // 16 * 16].view(x.dtype)
    w_size, x_size = w.shape[1] * (2 * top + 1) * len(w), w.shape[1] * len(x) * (2 * l + 1)
    return room[w_size : w_size + x_size], room[:w_size], top


@loop
def _pack_x(x: np.ndarray, signs: np.ndarray, l: int, flip: bool, flat: np.ndarray) -> None:
    """``[input][sample][m]``, with the conjugate channels; all conjugated once more by ``flip``."""
    batch, inputs, degrees, _ = x.shape
    count, begin = 2 * l + 1, degrees - 1 - l
    packed = flat.view(signs.dtype).reshape(-1, batch, 2 * count)
    turn = signs.dtype.type(-1 if flip else 1)
    for i in range(inputs):
        for b in range(batch):
            source, target = x[b, i, l, begin : begin + count].view(signs.dtype), packed[i, b]
            for m in range(count):
                target[2 * m], target[2 * m + 1] = source[2 * m], source[2 * m + 1] * turn
            if len(signs):
                target, sign = packed[inputs + i, b], signs[i, begin : begin + count]
                for m in range(count):
                    mirror = numba.uint64(2 * (count - 1 - m))
                    target[2 * m] = source[mirror] * sign[m]
                    target[2 * m + 1] = -source[mirror + numba.uint64(1)] * sign[m] * turn


@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})
def _sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * values[k]
    return total


@loop
def _mix(
    counter: np.ndarray,
    scratch: np.ndarray,
    product: int,
    starts: np.ndarray,
    x: np.ndarray,
    w: np.ndarray,
    signs: np.ndarray,
    z: np.ndarray,
    energy: np.ndarray,
) -> None:
    outputs, inputs, degrees, columns = w.shape
    while True:
        l = degrees - 1 - next_task(counter)
        if l < 0:
            return
        xs, ws, top = _operands(scratch, x, w, l)
        rows, width = len(xs) // inputs, len(ws) // inputs
        _pack_x(x, signs, l, False, xs)
        for i in range(inputs):
            for o in range(outputs):
                source, target = w[o, i, l, columns // 2 - top :], ws[i * width + o :]
                for n in range(2 * top + 1):
                    target[numba.uint64(n * outputs)] = source[n]
        block = z[starts[l] : starts[l] + rows * width]
        call(
            product, block.ctypes.data, xs.ctypes.data, ws.ctypes.data, rows, width, inputs, 1, rows
        )
        samples = block.view(signs.dtype).reshape(len(x), -1)
        for b in range(len(energy)):
            energy[b, l] = _sum_of_squares(samples[b])


@loop
def _mix_backward(
    counter: np.ndarray,
    scratch: np.ndarray,
    product: int,
    starts: np.ndarray,
    x: np.ndarray,
    w: np.ndarray,
    signs: np.ndarray,
    z: np.ndarray,
    dz: np.ndarray,
    d_energy: np.ndarray,
    dw: np.ndarray,
    dx: np.ndarray,
) -> None:
    outputs, inputs, degrees, columns = w.shape
    while True:
        l = degrees - 1 - next_task(counter)
        if l < 0:
            return
        xs, ws, top = _operands(scratch, x, w, l)
        rows, width, count = len(xs) // inputs, len(ws) // inputs, 2 * l + 1
        for b in range(len(d_energy)):
            begin, factor = starts[l] + b * count * width, d_energy[b, l] + d_energy[b, l]
            values = z[begin : begin + count * width].view(signs.dtype)
            gradient = dz[begin : begin + count * width].view(signs.dtype)
            for k in range(len(values)):
                gradient[k] += factor * values[k]

        block = dz[starts[l] :].ctypes.data
        _pack_x(x, signs, l, True, xs)
        call(product, ws.ctypes.data, xs.ctypes.data, block, inputs, width, rows, rows, 1)
        for i in range(inputs):
            for o in range(outputs):
                source, target = ws[i * width + o :], dw[o, i, l, columns // 2 - top :]
                for n in range(2 * top + 1):
                    target[n] += source[numba.uint64(n * outputs)]

        for o in range(outputs):
            for i in range(inputs):
                source, target = w[o, i, l, columns // 2 - top :], ws[o * inputs + i :]
                for n in range(2 * top + 1):
                    target[numba.uint64(n * outputs * inputs)] = source[n].conjugate()
        call(product, xs.ctypes.data, block, ws.ctypes.data, rows, inputs, width, width, 1)
        _unpack_x(xs, signs, l, dx)


@loop
def _unpack_x(flat: np.ndarray, signs: np.ndarray, l: int, dx: np.ndarray) -> None:
    """The adjoint of :func:`_pack_x`, from ``[sample][m][input]``."""
    batch, inputs, degrees, _ = dx.shape
    count, begin = 2 * l + 1, degrees - 1 - l
    packed = flat.view(signs.dtype).reshape(batch, count, -1)
    for b in range(batch):
        for i in range(inputs):
            dx[b, i, l] = 0
            target = dx[b, i, l, begin : begin + count].view(signs.dtype)
            plain, extra = numba.uint64(2 * i), numba.uint64(2 * (inputs + i))
            for m in range(count):
                real, imag = packed[b, m, plain], packed[b, m, plain + numba.uint64(1)]
                if len(signs):
                    mirror = numba.uint64(count - 1 - m)
                    sign = signs[i, numba.uint64(begin) + mirror]
                    real += sign * packed[b, mirror, extra]
                    imag -= sign * packed[b, mirror, extra + numba.uint64(1)]
                target[2 * m], target[2 * m + 1] = real, imag


def complex_product(
    code: Code,
    c: Value,
    a: Value,
    b: Value,
    rows: Value,
    width: Value,
    depth: Value,
    a_row: Value,
    a_step: Value,
) -> None:
    """``c[r, j] = sum over k of a[r * a_row + k * a_step] b[k, j]``, in complex numbers.

    It reads up to a vector past the end of ``b``.
    """
    item, per_vector = 2 * code.item, code.lanes // 2
    height = REGISTERS * 3 // 16
    swap = [lane ^ 1 for lane in range(code.lanes)]
    times_i = code.vector([-1, 1] * per_vector)

    def strip(begin: Value, vectors: int) -> None:
        with code.loop(0, rows, height) as top:
            # Past the last row, the last row is computed again.
            tile = [code.minimum(top + r, rows - 1) for r in range(height)]
            sums = [[code.sums(2) for _ in range(vectors)] for _ in tile]
            with code.loop(0, depth) as k:
                start = b + (k * width + begin) * item
                right = [code.load(start + v * VECTOR) for v in range(vectors)]
                for row, totals in zip(tile, sums, strict=True):
                    left = code.broadcast_complex(a + (row * a_row + k * a_step) * item)
                    for vector, (by_real, by_imag) in zip(right, totals, strict=True):
                        by_real.add(left.real * vector)
                        by_imag.add(left.imag * vector)
            for row, totals in zip(tile, sums, strict=True):
                for v, (by_real, by_imag) in enumerate(totals):
                    turned = code.shuffle(by_imag.value, by_imag.value, swap) * times_i
                    mask = code.first_lanes((width - begin - v * per_vector) * 2)
                    place = c + (row * width + begin) * item + v * VECTOR
                    code.store(place, by_real.value + turned, mask)

    with code.loop(0, width, 2 * per_vector) as begin:
        for vectors, fits in (2, width - begin > per_vector), (1, width - begin < per_vector + 1):
            with code.when(fits):
                strip(begin, vectors)
