"""Group actions, convolutions and smoothing, acting on coefficients.

:mod:`so3ref.integrals` has the definitions that these formulas follow from.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from so3ref.spectra import degree_rows, dimensions, sizes
from so3ref.wigner import orders, wigner_D


def _padded_D(lmax: int, rotation: Rotation) -> np.ndarray:
    """``D^l_mn`` of one rotation as ``[l, m + lmax, n + lmax]``."""
    D = np.zeros((lmax + 1, 2 * lmax + 1, 2 * lmax + 1), complex)
    for l in range(lmax + 1):
        D[l, degree_rows(l, lmax), degree_rows(l, lmax)] = wigner_D(l, rotation)
    return D


def left_action(c: np.ndarray, rotation: Rotation) -> np.ndarray:
    """``(l_B x)(A) = x(B^-1 A)``, which is ``conj(D^l(B)) @ c^l``."""
    return _padded_D(sizes(c)[0], rotation).conj() @ c


def right_action(c: np.ndarray, rotation: Rotation) -> np.ndarray:
    """``(r_B x)(A) = x(A B^-1)``, which is ``c^l @ conj(D^l(B))``. The result has full order."""
    lmax, order = sizes(c)
    padded_to_full_order = c @ (orders(order)[:, None] == orders(lmax))
    return padded_to_full_order @ _padded_D(lmax, rotation).conj()


def rotate(c: np.ndarray, rotation: Rotation) -> np.ndarray:
    """Rotate the sphere spectra ``c[..., l, m + lmax]``, of any spin, by one rotation."""
    return left_action(c[..., None], rotation)[..., 0]


def left_convolution(x: np.ndarray, psi: np.ndarray) -> np.ndarray:
    """``y(A) = <x, l_A psi>``, which is ``y_mn = sum_s x_ms conj(psi_ns) / (2 l + 1)``."""
    return np.einsum("...ms,...ns->...mn", x, psi.conj()) / dimensions(sizes(x)[0])


def right_covariance(x: np.ndarray, psi: np.ndarray) -> np.ndarray:
    """``y(A) = <x, r_A psi>``, which is ``y_mn = sum_s x_sn conj(psi_sm) / (2 l + 1)``.

    ``psi`` has full order, since its columns become the rows of ``y``.
    """
    return np.einsum("...sn,...sm->...mn", x, psi.conj()) / dimensions(sizes(x)[0])


def smooth(c: np.ndarray, spin: int) -> np.ndarray:
    """The projection onto signals of one spin, which keeps the column ``n = spin``."""
    return c * (orders(sizes(c)[1]) == spin)


def column(c: np.ndarray, spin: int) -> np.ndarray:
    """The sphere spectrum ``[..., l, m + lmax]`` of the smoothed signal."""
    return smooth(c, spin).sum(axis=-1)
