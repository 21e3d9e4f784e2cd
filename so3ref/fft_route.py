"""The transforms on SO(3) as three-dimensional FFTs (Lemma B.1 of arXiv:2503.09456).

The grid is equiangular: ``beta = linspace(0, pi, n_beta)``, with ``alpha`` and ``gamma`` equally
spaced from 0. The lemma transforms ``x sin(beta)``, extended by zero. That function has kinks at
the poles, so its sampled transform aliases. Here ``x`` itself is extended smoothly, and the
factor enters as an exact convolution of Fourier coefficients.
"""

import numpy as np

from so3ref.spectra import degree_rows, sizes
from so3ref.wigner import i_power, orders, wigner_delta


def _d_series(l: int, order: int) -> np.ndarray:
    """Coefficient of ``exp(-i s beta)`` in ``d^l_mn``, as ``[s + l, m + l, n + order]``."""
    m, n, delta = orders(l), orders(order), wigner_delta(l)
    delta_n = delta[:, np.clip(n, -l, l) + l] * (np.abs(n) <= l)
    return i_power(m[:, None] - n) * delta[:, :, None] * delta_n[:, None, :]


def _sine_moment(j: int) -> complex:
    """The integral of ``exp(i j beta) sin(beta)`` from 0 to ``pi``."""
    if abs(j) == 1:
        return 1j * j * np.pi / 2
    return 0j if j % 2 else complex(2 / (1 - j**2))


def _check_resolution(n_beta: int, n_alpha: int, n_gamma: int, lmax: int, order: int) -> None:
    if n_beta < lmax + 2 or n_alpha <= 2 * lmax or n_gamma <= 2 * order:
        shape = f"{n_beta} x {n_alpha} x {n_gamma}"
        raise ValueError(f"{shape} points are too few for lmax {lmax} and order {order}")


def fft_analysis(values: np.ndarray, lmax: int, order: int | None = None) -> np.ndarray:
    """Coefficients ``[..., l, m + lmax, n + order]`` of ``values[..., beta, alpha, gamma]``.

    Exact for signals of degree up to ``n_beta - 2``.
    """
    order = lmax if order is None else order
    n_beta, n_alpha, n_gamma = values.shape[-3:]
    _check_resolution(n_beta, n_alpha, n_gamma, lmax, order)
    m, n, s, t = orders(lmax), orders(order), orders(lmax), orders(n_beta - 2)
    rings = np.fft.ifft2(values)[..., m[:, None], n]
    beyond_south_pole = (-1.0) ** (m[:, None] + n) * rings[..., -2:0:-1, :, :]
    series = np.fft.ifft(np.concatenate([rings, beyond_south_pole], axis=-3), axis=-3)[..., t, :, :]
    # moments[s] is the area mean of a ring's value times exp(i s beta).
    convolution = np.vectorize(_sine_moment)(s[:, None] - t) / 2
    moments = np.einsum("st,...tmn->...smn", convolution, series)
    c = np.zeros((*values.shape[:-3], lmax + 1, m.size, n.size), complex)
    for l in range(lmax + 1):
        rows = degree_rows(l, lmax)
        products = _d_series(l, order).conj() * moments[..., rows, rows, :]
        c[..., l, rows, :] = (2 * l + 1) * products.sum(axis=-3)
    return c


def fft_synthesis(c: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Values ``[..., beta, alpha, gamma]`` on the equiangular grid of that shape."""
    lmax, order = sizes(c)
    n_beta, n_alpha, n_gamma = shape
    _check_resolution(n_beta, n_alpha, n_gamma, lmax, order)
    torus = np.zeros((*c.shape[:-3], 2 * n_beta - 2, n_alpha, n_gamma), complex)
    for l in range(lmax + 1):
        s, m, n = np.ix_(orders(l), orders(l), orders(order))
        terms = c[..., l, None, degree_rows(l, lmax), :] * _d_series(l, order)
        torus[..., s, m, n] += terms
    return np.fft.fftn(torus, axes=(-3, -2, -1))[..., :n_beta, :, :]
