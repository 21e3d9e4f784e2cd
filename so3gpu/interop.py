"""Our spectra ``c[..., l, m + lmax]`` to and from those of ducc0, s2fft and torch-harmonics.

The converters are NumPy arithmetic and import none of those libraries. Each keeps leading axes,
and takes any array that NumPy can read. Below, ``k = sqrt(4 pi / (2l + 1))``.
"""

from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from so3gpu.errors import InputError
from so3gpu.spectrum import conjugate, lmax_of, parity


def to_ducc(c: ArrayLike, spin: int = 0) -> np.ndarray:
    """``alm[..., component, index]`` for ``ducc0.sht``, in the packed order that healpy shares.

    Spin 0 has one component, ``k conj(c[l, m])`` of the field's real part. A positive spin has
    two, E and B, whose maps are the real and imaginary parts of our values: -v and u of a vector.

    >>> to_ducc(np.ones((1, 1))).round(4)
    array([[3.5449+0.j]])
    """
    _check_spin(spin, "ducc0")
    parts = _split(c, spin)
    degrees = parts.shape[-1]
    m, l = np.triu_indices(degrees)
    alm = parts.reshape(*parts.shape[:-2], degrees**2).take(l * degrees + m, axis=-1)
    return -alm if spin else alm


def from_ducc(alm: ArrayLike, spin: int = 0) -> np.ndarray:
    """The inverse of :func:`to_ducc`, for coefficients with ``mmax = lmax``."""
    _check_spin(spin, "ducc0")
    alm = np.atleast_2d(_complex(alm))
    degrees = isqrt(2 * alm.shape[-1])
    if alm.shape[-2:] != (1 + bool(spin), degrees * (degrees + 1) // 2):
        raise InputError(
            f"ducc0's coefficients of spin {spin} have the shape "
            f"[..., {1 + bool(spin)}, (lmax + 1) (lmax + 2) / 2], not {alm.shape}"
        )
    l, m = np.ogrid[:degrees, :degrees]
    return _join((-alm if spin else alm).take(m * (2 * degrees - 1 - m) // 2 + l, axis=-1))


def to_s2fft(c: ArrayLike) -> np.ndarray:
    """``flm[..., l, m + lmax] = k (-1)^m c[l, -m]``, for ``L = lmax + 1`` and the same spin."""
    return _reflect(np.asarray(c)) * _norms(np.asarray(c))


def from_s2fft(flm: ArrayLike) -> np.ndarray:
    """The inverse of :func:`to_s2fft`."""
    return _reflect(np.asarray(flm)) / _norms(np.asarray(flm))


def to_s2fft_wigner(c: ArrayLike) -> np.ndarray:
    """``flmn[..., n + order, l, m + lmax]`` for ``s2fft.wigner``, from our spectra on SO(3).

    ``flmn[n, l, m] = 8 pi^2 / (2l + 1) (-1)^(m - n) c[l, -m, -n]``, with ``N = order + 1``.
    """
    c = np.moveaxis(np.asarray(c), -1, -3)
    return _reflect_wigner(c) * (2 * np.pi * _norms(c) ** 2)


def from_s2fft_wigner(flmn: ArrayLike) -> np.ndarray:
    """The inverse of :func:`to_s2fft_wigner`."""
    flmn = np.asarray(flmn)
    return np.moveaxis(_reflect_wigner(flmn) / (2 * np.pi * _norms(flmn) ** 2), -3, -1)


def to_torch_harmonics(c: ArrayLike, spin: int = 0) -> np.ndarray:
    """Coefficients for torch-harmonics, with its default normalisation and ``lmax + 1`` degrees.

    Spin 0 gives ``[..., l, m]`` of the field's real part, for ``InverseRealSHT``. Spin 1 gives
    ``[..., 2, l, m]`` for ``InverseRealVectorSHT``, whose maps are -v and u.
    """
    _check_spin(spin, "torch-harmonics", largest=1)
    parts = _split(c, spin)
    return parts * (1 / _potential_scales(parts)) if spin else parts[..., 0, :, :]


def from_torch_harmonics(coefficients: ArrayLike, spin: int = 0) -> np.ndarray:
    """The inverse of :func:`to_torch_harmonics`. Orders that are left out count as zero."""
    _check_spin(spin, "torch-harmonics", largest=1)
    half = _complex(coefficients)
    if half.ndim < 2 + spin or (spin and half.shape[-3] != 2):
        shape = "[..., 2, l, m]" if spin else "[..., l, m]"
        raise InputError(f"coefficients of spin {spin} have the shape {shape}, not {half.shape}")
    return _join(half * _potential_scales(half) if spin else half[..., None, :, :])


def _split(c: ArrayLike, spin: int) -> np.ndarray:
    """Orthonormal ``[part, l, m >= 0]`` of the real part and, with a spin, the imaginary part."""
    c = _complex(c)
    lmax = lmax_of(c)
    scale = _norms(c) / 2
    plus, minus = c[..., lmax:].conj(), c[..., lmax::-1] * _signs(lmax + 1)
    parts = np.empty((*c.shape[:-2], 1 + bool(spin), lmax + 1, lmax + 1), c.dtype)
    np.multiply(plus + minus, scale, out=parts[..., 0, :, :])
    if spin:
        np.multiply(plus - minus, 1j * scale, out=parts[..., 1, :, :])
    return parts


def _join(parts: np.ndarray) -> np.ndarray:
    """The inverse of :func:`_split`. It ignores ``m > l``, and takes missing orders as zero."""
    lmax = parts.shape[-2] - 1
    orders = min(parts.shape[-1], lmax + 1)
    c = np.zeros((*parts.shape[:-3], lmax + 1, 2 * lmax + 1), parts.dtype)
    parts = np.tril(parts[..., :orders])
    parts *= 1 / _norms(c)
    parts[..., 0].imag = 0  # The order 0 is its own mirror image.
    real, imag = parts[..., 0, :, :], 1j * parts[..., 1, :, :] if parts.shape[-3] > 1 else 0
    np.conjugate(real - imag, out=c[..., lmax:][..., :orders])
    np.multiply(real + imag, _signs(orders), out=c[..., lmax::-1][..., :orders])
    return c


def _complex(array: ArrayLike) -> np.ndarray:
    array = np.asarray(array)
    return array.astype(np.result_type(array, 1j), copy=False)


def _signs(count: int) -> np.ndarray:
    return parity(np.arange(count)).astype(np.float32)


def _reflect(c: np.ndarray) -> np.ndarray:
    return conjugate(c, 0).conj()


def _reflect_wigner(c: np.ndarray) -> np.ndarray:
    if c.ndim < 3 or c.shape[-3] % 2 == 0:
        raise InputError(f"spectra on SO(3) have an odd number of columns n, unlike {c.shape}")
    n = np.arange(c.shape[-3]) - c.shape[-3] // 2
    return _reflect(c[..., ::-1, :, :]) * parity(n).astype(np.int8)[:, None, None]


def _norms(c: np.ndarray) -> np.ndarray:
    return _by_degree(np.sqrt(4 * np.pi / (2 * np.arange(lmax_of(c) + 1) + 1)), c)


def _potential_scales(parts: np.ndarray) -> np.ndarray:
    """``-sqrt(l (l + 1))`` and its negative, but 1 at the degree 0, which no vector has."""
    l = np.arange(parts.shape[-2])
    return _by_degree(np.outer([-1, 1], np.sqrt(np.maximum(l * (l + 1), 1))), parts)


def _by_degree(factors: np.ndarray, c: np.ndarray) -> np.ndarray:
    return factors[..., None].astype(np.result_type(c.real, np.float32))


def _check_spin(spin: int, library: str, largest: float = np.inf) -> None:
    if not 0 <= spin <= largest:
        remedy = "convert so3gpu.spectrum.conjugate(c, spin)" if spin < 0 else "use spin 0 or 1"
        raise InputError(f"{library} has no spin {spin}: {remedy}")
