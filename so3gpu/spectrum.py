"""The layout of spectra, and the complex values that stand for vectors and tensors.

A field of spin ``p`` has the spectrum ``c[..., l, m + lmax]``, zero for ``l < max(|m|, |p|)``::

             m = -2  -1   0   1   2
    l = 0         .   .   c   .   .
    l = 1         .   c   c   c   .
    l = 2         c   c   c   c   c

The functions here work on NumPy and CuPy arrays alike, except where they create an array.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from so3gpu.errors import InputError

Array: TypeAlias = Any
"""A NumPy array on the CPU, a CuPy array on a GPU."""


def lmax_of(c: Array) -> int:
    """Largest degree of the spectra ``c[..., l, m + lmax]``."""
    if c.ndim < 2 or c.shape[-1] != 2 * c.shape[-2] - 1:
        raise InputError(f"spectra have the shape [..., lmax + 1, 2 lmax + 1], not {c.shape}")
    return c.shape[-2] - 1


def support(lmax: int, spin: int = 0) -> np.ndarray:
    """Where ``c[l, m + lmax]`` can differ from zero."""
    l, m = np.ogrid[: lmax + 1, -lmax : lmax + 1]
    return l >= np.maximum(abs(m), abs(spin))


def parity(k: Array) -> Array:
    """``(-1)^k`` for integers."""
    return 1 - 2 * (k % 2)


def resize(c: Array, lmax: int) -> Array:
    """A copy of the spectra, truncated or padded with zeros to the degree ``lmax``."""
    old = lmax_of(c)
    if lmax <= old:
        return c[..., : lmax + 1, old - lmax : old + lmax + 1].copy()
    padded = np.zeros_like(c, shape=(*c.shape[:-2], lmax + 1, 2 * lmax + 1), order="C")
    padded[..., : old + 1, lmax - old : lmax + old + 1] = c
    return padded


def conjugate(c: Array, spin: int) -> Array:
    """Spectrum of the complex conjugate, of spin ``-spin``: ``(-1)^(m - spin) conj(c[l, -m])``."""
    result = np.conjugate(c[..., ::-1])
    result[..., (lmax_of(c) + spin + 1) % 2 :: 2] *= -1
    return result


def mirror(c: Array) -> Array:
    """Reflect real fields of any spin in the equator: ``(-1)^l conj(c[l, -m])``."""
    result = np.conjugate(c[..., ::-1])
    result[..., 1::2, :] *= -1
    return result


def real_part(c: Array) -> Array:
    """Spectrum of the real part of a scalar field."""
    return (c + conjugate(c, 0)) / 2


def random_spectra(
    lmax: int, spins: Sequence[int], batch: int = 1, seed: int = 0, dtype: str = "float32"
) -> np.ndarray:
    """Seeded Gaussian spectra ``[batch, channel, l, m + lmax]`` with one spin for each channel."""
    shape = (batch, len(spins), lmax + 1, 2 * lmax + 1)
    noise = np.random.default_rng(seed).standard_normal((2, *shape))
    c = (noise[0] + 1j * noise[1]) * np.stack([support(lmax, spin) for spin in spins])
    return c.astype(np.result_type(dtype, np.complex64))


def from_vector(u: Array, v: Array) -> Array:
    """The spin-1 values ``-v + i u`` of a vector with east and north components."""
    return 1j * u - v


def to_vector(values: Array) -> tuple[Array, Array]:
    """East and north components of spin-1 values."""
    return values.imag, -values.real
