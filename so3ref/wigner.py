"""Wigner's matrices, in the convention ``A = Z(alpha) Y(beta) Z(gamma)``."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def orders(largest: int) -> np.ndarray:
    """The integers from ``-largest`` to ``largest``, which index an ``m`` or an ``n`` axis."""
    return np.arange(-largest, largest + 1)


def i_power(k: np.ndarray) -> np.ndarray:
    """``i^k`` for integers, without rounding."""
    return np.array([1, 1j, -1, -1j])[k % 4]


@lru_cache(maxsize=64)
def wigner_delta(l: int) -> np.ndarray:
    """``Delta = d^l(pi / 2)`` as ``[s + l, m + l]``, by recursion in ``s``.

    With ``a_s = sqrt((l - s)(l + s + 1))``, each column obeys
    ``a_s Delta[s + 1] + a_(s-1) Delta[s - 1] = 2 m Delta[s]``. It grows from the edge ``s = l``
    towards ``s = 0``, so that direction is stable, and a symmetry gives the other half.
    """
    m = orders(l)
    half = np.zeros((l + 2, m.size))
    # The true edge underflows at high degree. Start from its sign, and normalise at the end.
    half[l] = (-1.0) ** (l - m)
    for s in range(l, 0, -1):
        above, below = np.sqrt((l - s) * (l + s + 1)), np.sqrt((l + s) * (l - s + 1))
        half[s - 1] = (2 * m * half[s] - above * half[s + 1]) / below
        half[:, np.abs(half[s - 1]) > 1e100] *= 1e-100
    delta = np.concatenate([(-1.0) ** (l + m) * half[l:0:-1], half[: l + 1]])
    delta /= np.linalg.norm(delta, axis=0)
    delta.flags.writeable = False
    return delta


def wigner_d(l: int, beta: ArrayLike, columns: ArrayLike | None = None) -> np.ndarray:
    """``d^l_mn(beta) = i^(m-n) sum_s Delta_sm Delta_sn exp(-i s beta)``.

    Parameters
    ----------
    l
        Degree.
    beta
        One angle in radians, or an array of them, whose axes come first in the result.
    columns
        The values of ``n`` to compute, by default all. A column with ``|n| > l`` is zero.

    Returns
    -------
    The real array ``[..., m + l, n + l]``.

    Examples
    --------
    >>> float(wigner_d(1, 0.7)[1 + 1, 0 + 1].round(12))
    -0.455530695206
    """
    m = s = orders(l)
    n = m if columns is None else np.asarray(columns)
    delta = wigner_delta(l)
    delta_n = delta[:, np.clip(n, -l, l) + l] * (np.abs(n) <= l)
    waves = np.exp(-1j * np.multiply.outer(beta, s))
    series = np.einsum("sm,sn,...s->...mn", delta, delta_n, waves, optimize=True)
    return (i_power(m[:, None] - n) * series).real


def euler_angles(rotation: Rotation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``alpha``, ``beta`` and ``gamma``, from the quaternion so that the poles are no exception."""
    x, y, z, w = np.moveaxis(rotation.as_quat(), -1, 0)
    half_sum, half_difference = np.arctan2(z, w), np.arctan2(-x, y)
    beta = 2 * np.arctan2(np.hypot(x, y), np.hypot(z, w))
    return half_sum + half_difference, beta, half_sum - half_difference


def wigner_D(l: int, rotation: Rotation) -> np.ndarray:
    """``D^l_mn = exp(-i m alpha) d^l_mn(beta) exp(-i n gamma)`` as ``[..., m + l, n + l]``."""
    alpha, beta, gamma = euler_angles(rotation)
    left, right = (np.exp(-1j * np.multiply.outer(angle, orders(l))) for angle in (alpha, gamma))
    return left[..., :, None] * wigner_d(l, beta) * right[..., None, :]
