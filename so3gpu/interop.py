"""Our spectra ``c[..., l, m + lmax]`` to and from those of ducc0, s2fft and torch-harmonics.

The converters are NumPy arithmetic and import none of those libraries. Each keeps leading axes,
and takes any array that NumPy can read. Below, ``k = sqrt(4 pi / (2l + 1))``.
"""

from math import isqrt

import numpy as np
from numpy.typing import ArrayLike

from so3gpu.errors import InputError
from so3gpu.spectrum import conjugate, lmax_of, parity, real_part


def to_ducc(c: ArrayLike, spin: int = 0) -> np.ndarray:
    """``alm[..., component, index]`` for ``ducc0.sht``, in the packed order that healpy shares.

    Spin 0 has one component, ``k conj(c[l, m])`` of the field's real part. A positive spin has
    two, E and B, whose maps are the real and imaginary parts of our values: -v and u of a vector.

    >>> to_ducc(np.ones((1, 1))).round(4)
    array([[3.5449+0.j]])
    """
    _check_spin(spin, "ducc0")
    c = np.asarray(c) + 0j
    m, l = np.triu_indices(lmax_of(c) + 1)
    parts = [-real_part(c), -real_part(c / 1j)] if spin else [real_part(c)]
    return np.stack([_to_half(part)[..., l, m] for part in parts], axis=-2)


def from_ducc(alm: ArrayLike, spin: int = 0) -> np.ndarray:
    """The inverse of :func:`to_ducc`, for coefficients with ``mmax = lmax``."""
    _check_spin(spin, "ducc0")
    alm = np.atleast_2d(alm) + 0j
    degrees = isqrt(2 * alm.shape[-1])
    if alm.shape[-2:] != (1 + bool(spin), degrees * (degrees + 1) // 2):
        raise InputError(
            f"ducc0's coefficients of spin {spin} have the shape "
            f"[..., {1 + bool(spin)}, (lmax + 1) (lmax + 2) / 2], not {alm.shape}"
        )
    m, l = np.triu_indices(degrees)
    half = np.zeros((*alm.shape[:-1], degrees, degrees), alm.dtype)
    half[..., l, m] = alm
    parts = np.moveaxis(_from_half(half), -3, 0)
    return -(parts[0] + 1j * parts[1]) if spin else parts[0]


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
    c = np.asarray(c) + 0j
    if not spin:
        return _to_half(real_part(c))
    potentials = np.stack([-real_part(c), real_part(c / 1j)], axis=-3)
    return _to_half(potentials) / _wavenumbers(c)


def from_torch_harmonics(coefficients: ArrayLike, spin: int = 0) -> np.ndarray:
    """The inverse of :func:`to_torch_harmonics`. Orders that are left out count as zero."""
    _check_spin(spin, "torch-harmonics", largest=1)
    half = np.asarray(coefficients) + 0j
    if half.ndim < 2 + spin or (spin and half.shape[-3] != 2):
        shape = "[..., 2, l, m]" if spin else "[..., l, m]"
        raise InputError(f"coefficients of spin {spin} have the shape {shape}, not {half.shape}")
    c = _from_half(half)
    return (1j * c[..., 1, :, :] - c[..., 0, :, :]) * _wavenumbers(c) if spin else c


def _to_half(c: np.ndarray) -> np.ndarray:
    """Orthonormal coefficients ``[l, m >= 0]`` of a real scalar field."""
    return c[..., lmax_of(c) :].conj() * _norms(c)


def _from_half(half: np.ndarray) -> np.ndarray:
    degrees = half.shape[-2]
    c = np.zeros((*half.shape[:-1], 2 * degrees - 1), half.dtype)
    c[..., degrees - 1 : degrees - 1 + half.shape[-1]] = np.tril(half[..., :degrees]).conj()
    c[..., degrees - 1] /= 2  # The order 0 is its own mirror image.
    return (c + conjugate(c, 0)) / _norms(c)


def _reflect(c: np.ndarray) -> np.ndarray:
    return conjugate(c, 0).conj()


def _reflect_wigner(c: np.ndarray) -> np.ndarray:
    if c.ndim < 3 or c.shape[-3] % 2 == 0:
        raise InputError(f"spectra on SO(3) have an odd number of columns n, unlike {c.shape}")
    n = np.arange(c.shape[-3]) - c.shape[-3] // 2
    return _reflect(c[..., ::-1, :, :]) * parity(n).astype(np.int8)[:, None, None]


def _norms(c: np.ndarray) -> np.ndarray:
    return _by_degree(np.sqrt(4 * np.pi / (2 * np.arange(lmax_of(c) + 1) + 1)), c)


def _wavenumbers(c: np.ndarray) -> np.ndarray:
    """``sqrt(l (l + 1))``, but 1 at the degree 0, where a vector has nothing."""
    l = np.arange(lmax_of(c) + 1)
    return _by_degree(np.sqrt(np.maximum(l * (l + 1), 1)), c)


def _by_degree(factors: np.ndarray, c: np.ndarray) -> np.ndarray:
    return factors[:, None].astype(np.result_type(c.real, np.float32))


def _check_spin(spin: int, library: str, largest: float = np.inf) -> None:
    if not 0 <= spin <= largest:
        remedy = "convert so3gpu.spectrum.conjugate(c, spin)" if spin < 0 else "use spin 0 or 1"
        raise InputError(f"{library} has no spin {spin}: {remedy}")
