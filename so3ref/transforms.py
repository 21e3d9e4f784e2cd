"""Fourier transforms on SO(3) and on the sphere, as the direct sums that define them."""

import numpy as np
from scipy.spatial.transform import Rotation

from so3ref.quadrature import EulerGrid
from so3ref.spectra import degree_rows, dimensions, sizes
from so3ref.wigner import euler_angles, orders, wigner_d


def _d_table(lmax: int, n: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """``d^l_mn(beta)`` as ``[beta, l, m + lmax, n]``."""
    table = np.zeros((beta.size, lmax + 1, 2 * lmax + 1, n.size))
    for l in range(lmax + 1):
        table[:, l, degree_rows(l, lmax)] = wigner_d(l, beta, n)
    return table


def _waves(angles: np.ndarray, k: np.ndarray) -> np.ndarray:
    """``exp(-i k angle)`` as ``[angle, k]``."""
    return np.exp(-1j * np.outer(angles, k))


def evaluate(c: np.ndarray, at: Rotation) -> np.ndarray:
    """``x(A) = sum c^l_mn D^l_mn(A)`` at any list of rotations, as ``[..., rotation]``."""
    lmax, order = sizes(c)
    m, n = orders(lmax), orders(order)
    alpha, beta, gamma = np.atleast_1d(*euler_angles(at))
    D = np.einsum("pm,plmn,pn->plmn", _waves(alpha, m), _d_table(lmax, n, beta), _waves(gamma, n))
    return np.einsum("...lmn,plmn->...p", c, D)


def so3_synthesis(
    c: np.ndarray, beta: np.ndarray, alpha: np.ndarray, gamma: np.ndarray
) -> np.ndarray:
    """``x = sum c^l_mn D^l_mn`` on a product of any angles, as ``[..., beta, alpha, gamma]``."""
    lmax, order = sizes(c)
    m, n = orders(lmax), orders(order)
    rings = np.einsum("...lmn,blmn->...bmn", c, _d_table(lmax, n, beta))
    return _waves(alpha, m) @ rings @ _waves(gamma, n).T


def so3_analysis(
    values: np.ndarray, grid: EulerGrid, lmax: int, order: int | None = None
) -> np.ndarray:
    """``c^l_mn = (2 l + 1) <x, D^l_mn>`` by quadrature, as ``[..., l, m + lmax, n + order]``."""
    m, n = orders(lmax), orders(lmax if order is None else order)
    rings = _waves(grid.alpha, -m).T @ values @ _waves(grid.gamma, -n)
    rings *= grid.weights[:, None, None] / (grid.alpha.size * grid.gamma.size)
    return dimensions(lmax) * np.einsum("...bmn,blmn->...lmn", rings, _d_table(lmax, n, grid.beta))


def sphere_synthesis(c: np.ndarray, spin: int, beta: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """``x = sum c[l, m] exp(-i m alpha) d^l_m,spin(beta)``, as ``[..., beta, alpha]``.

    Examples
    --------
    The coefficient ``l = 1, m = 0`` of a scalar is ``cos(beta)``:

    >>> c = np.array([[0, 0, 0], [0, 1, 0]])
    >>> sphere_synthesis(c, 0, np.radians([0, 60]), np.zeros(1)).real.round(12).tolist()
    [[1.0], [0.5]]
    """
    lmax = c.shape[-2] - 1
    d = _d_table(lmax, np.array([spin]), beta)[..., 0]
    return np.einsum("...lm,blm->...bm", c, d) @ _waves(alpha, orders(lmax)).T


def sphere_analysis(values: np.ndarray, spin: int, grid: EulerGrid, lmax: int) -> np.ndarray:
    """Spectrum ``[..., l, m + lmax]`` of ``values[..., beta, alpha]``, by quadrature."""
    d = _d_table(lmax, np.array([spin]), grid.beta)[..., 0]
    rings = values @ _waves(grid.alpha, -orders(lmax)) * grid.weights[:, None] / grid.alpha.size
    return dimensions(lmax)[..., 0] * np.einsum("...bm,blm->...lm", rings, d)
