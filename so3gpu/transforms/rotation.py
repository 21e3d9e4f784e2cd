"""Exact rotation of spectra."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from so3gpu.backends import Backend, backend_of, on_device
from so3gpu.errors import InputError
from so3gpu.spectrum import Array, lmax_of
from so3gpu.wigner import check_degree, right_angle_matrices

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

_BAND_VALUES = 1 << 20
# Past this degree the matrices (11 lmax^3 / 2 bytes in float32) are rebuilt instead of kept.
_LARGEST_KEPT = 255


@on_device
def rotate(c: Array, rotation: Rotation | Sequence[Rotation]) -> Array:
    """Rotate fields of any spin by ``B``: ``x(A)`` becomes ``x(B^-1 A)``.

    ``c[l] -> conj(D^l(B)) @ c[l]``

    Parameters
    ----------
    c
        Spectra ``[..., l, m + lmax]``. The result has their device and precision.
    rotation
        A SciPy ``Rotation``, or one for each entry of the first axis.

    Examples
    --------
    >>> from scipy.spatial.transform import Rotation
    >>> height = np.array([[0, 0, 0], [0, 1, 0]], complex)
    >>> upside_down = rotate(height, Rotation.from_euler("y", 180, degrees=True))
    >>> bool(np.allclose(upside_down, -height))
    True
    """
    backend = backend_of(c)
    c = backend.checked(c, ("...", "l", "m"), "spectra")
    xp, lmax = backend.xp, check_degree(lmax_of(c))
    alpha, beta, gamma = _euler_angles(rotation, c.shape[:-2])
    m = np.arange(-lmax, lmax + 1)[:, None, None]
    # Y(beta) = Z(-pi/2) Y(-pi/2) Z(beta) Y(pi/2) Z(pi/2) leaves one fixed real matrix a degree.
    turns = np.exp(
        1j * m * np.stack([gamma + np.pi / 2, beta, alpha - np.pi / 2])[:, None, :, None]
    )
    first, middle, last = backend.asarray(turns)
    fields = backend.asarray(c, backend.complex).reshape(beta.size, -1, lmax + 1, 2 * lmax + 1)
    result = xp.zeros(fields.shape, backend.complex)
    for degrees, delta in (
        _kept_bands(backend, lmax) if lmax <= _LARGEST_KEPT else _bands(backend, lmax)
    ):
        waves = slice(lmax + 1 - degrees.stop, lmax + degrees.stop)
        band = fields[:, :, degrees, waves].transpose(2, 3, 0, 1) * first[waves]
        band = _real_product(backend, delta, band) * middle[waves]
        band = _real_product(backend, delta.transpose(0, 2, 1), band) * last[waves]
        result[:, :, degrees, waves] = band.transpose(2, 3, 0, 1)
    return result.reshape(c.shape)


def _real_product(backend: Backend, matrices: Array, band: Array) -> Array:
    pairs = backend.xp.ascontiguousarray(band).reshape(*band.shape[:2], -1).view(backend.real)
    return backend.matmul(matrices, pairs).view(backend.complex).reshape(band.shape)


def _euler_angles(rotation: Rotation | Sequence[Rotation], batch: tuple[int, ...]) -> np.ndarray:
    """ZYZ angles ``[3, rotation]``, from quaternions so that they stay exact at the poles."""
    listed = isinstance(rotation, list | tuple)
    if not all(hasattr(r, "as_quat") for r in (rotation if listed else [rotation])):
        raise InputError("a rotation must be a SciPy Rotation: see Rotation.from_matrix")
    quaternions = np.array([r.as_quat() for r in rotation]) if listed else rotation.as_quat()  # type: ignore[union-attr]
    if quaternions.ndim > 1 and quaternions.shape[:-1] not in (batch[:1], (1,)):
        raise InputError(
            f"{len(quaternions)} rotations do not match spectra with the leading axes {batch}: "
            "give one rotation, or one for each sample"
        )
    x, y, z, w = quaternions.reshape(-1, 4).T
    mean, half_gap = np.arctan2(z, w), np.arctan2(-x, y)
    beta = 2 * np.arctan2(np.hypot(x, y), np.hypot(z, w))
    return np.stack([mean + half_gap, beta, mean - half_gap])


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
