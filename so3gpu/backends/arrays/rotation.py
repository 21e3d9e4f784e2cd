"""Rotation as two batched products with ``d^l(pi / 2)`` for each run of degrees."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from so3gpu.backends.base import Backend
from so3gpu.spectrum import Array, lmax_of
from so3gpu.wigner import right_angle_matrices

_BAND_VALUES = 1 << 20
# Past this degree the matrices (11 lmax^3 / 2 bytes in float32) are rebuilt instead of kept.
_LARGEST_KEPT = 255


def rotate(backend: Backend, c: Array, turns: np.ndarray) -> Array:
    """See :meth:`Backend.rotate`."""
    lmax, result = lmax_of(c), backend.zeros(c.shape, backend.complex)
    first, middle, last = backend.asarray(turns.swapaxes(1, 2)[..., None].copy())
    for degrees, delta in (_kept_bands if lmax <= _LARGEST_KEPT else _bands)(backend, lmax):
        waves = slice(lmax + 1 - degrees.stop, lmax + degrees.stop)
        band = c[:, :, degrees, waves].transpose(2, 3, 0, 1) * first[waves]
        band = _real_product(backend, delta, band) * middle[waves]
        band = _real_product(backend, delta.transpose(0, 2, 1), band) * last[waves]
        result[:, :, degrees, waves] = band.transpose(2, 3, 0, 1)
    return result


def _real_product(backend: Backend, matrices: Array, band: Array) -> Array:
    pairs = backend.xp.ascontiguousarray(band).reshape(*band.shape[:2], -1).view(backend.real)
    return backend.matmul(matrices, pairs).view(backend.complex).reshape(band.shape)


def _bands(backend: Backend, lmax: int) -> Iterator[tuple[slice, Array]]:
    """``d^l(pi / 2)`` for runs of degrees, each padded to the size of its largest."""
    matrices, begin = right_angle_matrices(lmax), 0
    while begin <= lmax:
        stop = min(begin + min(32, 1 + _BAND_VALUES // (2 * begin + 1) ** 2), lmax + 1)
        band = np.zeros((stop - begin, 2 * stop - 1, 2 * stop - 1), backend.real)
        for k, matrix in enumerate(itertools.islice(matrices, stop - begin)):
            inner = slice(len(band) - 1 - k, len(band) - 1 - k + len(matrix))
            band[k, inner, inner] = matrix
        yield slice(begin, stop), backend.asarray(band)
        begin = stop


@lru_cache(maxsize=4)
def _kept_bands(backend: Backend, lmax: int) -> list[tuple[slice, Array]]:
    return list(_bands(backend, lmax))
