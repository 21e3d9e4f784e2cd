"""Rotation degree by degree, with each ``d^l(pi / 2)`` made in the cache and used there twice.

Since ``d[m, -n] = (-1)^(l + m) d[m, n]`` and ``d[-m, n] = (-1)^(l + n) d[m, n]``, the quarter
``m, n >= 0`` is enough. It is stored as four blocks, by the parities of ``m`` and ``n``, and the
fields are folded to match: ``[parity of m, parity of n, (field, real or imaginary), order // 2]``.
"""

import numpy as np

from so3gpu.backends.cpu import threads
from so3gpu.backends.cpu.compiler import loop
from so3gpu.backends.cpu.memory import recycled
from so3gpu.backends.cpu.threads import next_task
from so3gpu.wigner import HEADROOM, right_angle_recurrence

_FIELDS_AT_ONCE = 32


def rotate(c: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """See :meth:`Backend.rotate`."""
    result, degrees, real = recycled(c.shape, c.dtype, zeroed=True), c.shape[2], c.real.dtype
    fields, half = c.reshape(-1, *c.shape[2:]), (degrees + 1) // 2
    scratch = 4 * half * (half + 4 * _FIELDS_AT_ONCE) * real.itemsize
    work = degrees**2 * (degrees // 8 + len(fields) * (8 + degrees // 32))
    arguments = *right_angle_recurrence(degrees - 1), turns, fields, result.reshape(fields.shape)
    with threads.serial_blas():
        threads.run(_rotate, work, scratch, real, *arguments)
    return result


@loop
def _rotate(
    counter: np.ndarray,
    scratch: np.ndarray,
    real: np.dtype,
    edge: np.ndarray,
    ladder: np.ndarray,
    turns: np.ndarray,
    c: np.ndarray,
    result: np.ndarray,
) -> None:
    lmax, room, channels = len(edge) - 1, scratch.view(real), len(c) // turns.shape[1]
    while True:
        l = lmax - next_task(counter)
        if l < 0:
            return
        half = l // 2 + 1
        d, spare = room[: 4 * half * half].reshape(4, half, half), room[4 * half * half :]
        _fill_quarter(edge[l, : l + 1], ladder[l], d)
        for begin in range(0, len(c), _FIELDS_AT_ONCE):
            count = min(_FIELDS_AT_ONCE, len(c) - begin)
            both = spare[: 16 * count * half].reshape(2, 4, 2 * count, half)
            outer, inner = both[0], both[1]
            outer[:, :, -1] = 0
            for k in range(count):
                _fold(c[begin + k, l], turns[0, (begin + k) // channels], l, outer, 2 * k)
            for block in range(4):
                np.dot(outer[block], d[block].T, inner[block])
            for k in range(count):
                _turn_folded(turns[1, (begin + k) // channels], l, inner, 2 * k)
            for block in range(4):
                np.dot(inner[block], d[block], outer[block])
            for k in range(count):
                _unfold(outer, 2 * k, turns[2, (begin + k) // channels], l, result[begin + k, l])


@loop
def _fill_quarter(edge: np.ndarray, ladder: np.ndarray, d: np.ndarray) -> None:
    """Here and below, a block's number is ``2 * ((l + m) % 2) + (l + n) % 2``."""
    l, half = len(edge) - 1, d.shape[1]
    d[:, -1] = 0
    for odd in range(2):
        first = (l + odd) % 2
        twice_n, current, above = np.zeros(half), np.zeros(half), np.zeros(half)
        for n in range(first, l + 1, 2):
            twice_n[n // 2], current[n // 2] = 2 * n, edge[n]
        for m in range(l, -1, -1):
            row = d[2 * ((l + m) % 2) + odd, m // 2]
            up, down = ladder[m], 1 / ladder[m - 1] if m else 0.0
            for j in range(half):
                value = current[j]
                # Subnormal products are slow, and these are far below any precision.
                row[j] = (value if abs(value) > 1e-22 * HEADROOM else 0.0) * (1 / HEADROOM)
                current[j], above[j] = (twice_n[j] * value - up * above[j]) * down, value


@loop
def _fold(c: np.ndarray, turn: np.ndarray, l: int, folded: np.ndarray, row: int) -> None:
    """Turn one degree, and add and subtract the orders ``n`` and ``-n``."""
    centre = len(c) // 2
    for n in range(l + 1):
        plus, minus = c[centre + n] * turn[centre + n], c[centre - n] * turn[centre - n]
        even, odd = (plus + minus, plus - minus) if n else (plus, plus)
        _put(folded, (l + n) % 2, row, n // 2, even)
        _put(folded, (l + n) % 2 + 2, row, n // 2, odd)


@loop
def _turn_folded(turn: np.ndarray, l: int, folded: np.ndarray, row: int) -> None:
    """Unfold the orders ``m`` and ``-m``, turn them, and fold them again."""
    centre = len(turn) // 2
    for m in range(l + 1):
        block = 2 * ((l + m) % 2)
        even, odd = _get(folded, block, row, m // 2), _get(folded, block + 1, row, m // 2)
        plus, minus = (even + odd) * turn[centre + m], (even - odd) * turn[centre - m]
        even, odd = (plus + minus, plus - minus) if m else (plus, plus)
        _put(folded, block, row, m // 2, even)
        _put(folded, block + 1, row, m // 2, odd)


@loop
def _unfold(folded: np.ndarray, row: int, turn: np.ndarray, l: int, c: np.ndarray) -> None:
    centre = len(c) // 2
    for n in range(l + 1):
        block = (l + n) % 2
        even, odd = _get(folded, block, row, n // 2), _get(folded, block + 2, row, n // 2)
        c[centre - n] = (even - odd) * turn[centre - n]
        c[centre + n] = (even + odd) * turn[centre + n]


@loop
def _get(folded: np.ndarray, block: int, row: int, place: int) -> complex:
    return complex(folded[block, row, place], folded[block, row + 1, place])


@loop
def _put(folded: np.ndarray, block: int, row: int, place: int, value: complex) -> None:
    folded[block, row, place], folded[block, row + 1, place] = value.real, value.imag
