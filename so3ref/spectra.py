"""The layout of coefficients.

A signal ``x = sum c^l_mn D^l_mn`` on SO(3) is stored as ``c[..., l, m + lmax, n + order]``.
A field of spin ``p`` on the sphere fills the column ``n = p`` alone, and is stored as
``c[..., l, m + lmax]``.
"""

import numpy as np

from so3ref.wigner import orders


def degree_rows(l: int, lmax: int) -> slice:
    """The part ``|m| <= l`` of an axis that runs from ``-lmax`` to ``lmax``."""
    return slice(lmax - l, lmax + l + 1)


def sizes(c: np.ndarray) -> tuple[int, int]:
    """``lmax`` and ``order`` of the coefficients of a signal on SO(3)."""
    return c.shape[-3] - 1, c.shape[-1] // 2


def dimensions(lmax: int) -> np.ndarray:
    """``2 l + 1`` for each degree, shaped to broadcast against ``[l, m, n]``."""
    return 2 * np.arange(lmax + 1)[:, None, None] + 1


def support(lmax: int, order: int) -> np.ndarray:
    """Where ``c[l, m + lmax, n + order]`` exists: ``|m| <= l`` and ``|n| <= l``."""
    l, m, n = np.ix_(np.arange(lmax + 1), orders(lmax), orders(order))
    return (np.abs(m) <= l) & (np.abs(n) <= l)


def embed(c: np.ndarray, spin: int, order: int | None = None) -> np.ndarray:
    """Write a sphere spectrum into the column ``n = spin`` of a signal on SO(3).

    ``order`` defaults to ``|spin|``, the least that holds the column.
    """
    order = abs(spin) if order is None else order
    if order < abs(spin):
        raise ValueError(f"order {order} has no column for spin {spin}")
    return c[..., None] * (orders(order) == spin) * support(c.shape[-2] - 1, order)


def conjugate(c: np.ndarray, spin: int) -> np.ndarray:
    """Sphere spectrum of the conjugate field, of spin ``-spin``: ``(-1)^(m-spin) conj(c_-m)``."""
    return (-1.0) ** (orders(c.shape[-2] - 1) - spin) * c[..., ::-1].conj()


def squared_norm(c: np.ndarray) -> np.ndarray:
    """Mean of ``|x|^2`` over SO(3), ``sum |c^l_mn|^2 / (2 l + 1)``."""
    return np.sum(np.abs(c) ** 2 / dimensions(sizes(c)[0]), axis=(-3, -2, -1))


def random_signal(
    lmax: int, order: int | None = None, shape: tuple[int, ...] = (), seed: int = 0
) -> np.ndarray:
    """Seeded Gaussian coefficients ``[*shape, l, m + lmax, n + order]``; full order by default."""
    exists = support(lmax, lmax if order is None else order)
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape, *exists.shape))
    return (real + 1j * imaginary) * exists
