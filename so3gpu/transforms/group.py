"""Fourier transforms on the rotation group."""

import math

import numpy as np
from scipy.fft import next_fast_len

from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.transforms.base import Transform
from so3gpu.wigner import Basis, check_degree


def group_basis(
    lmax: int, order: int | None, oversample: float = 1.0, least_gamma: int = 1
) -> Basis:
    """The Wigner functions with ``|n| <= order``, on Gaussian rings and fast FFT lengths."""
    lmax = check_degree(lmax)
    if order is not None and (not isinstance(order, int | np.integer) or order < 0):
        raise InputError(f"order must be None or an integer of at least 0, not {order!r}")
    if not 1 <= oversample <= 8:
        raise InputError(f"oversample must be from 1 to 8, not {oversample!r}")
    order = lmax if order is None else min(int(order), lmax)
    n_beta, n_alpha, n_gamma = (
        math.ceil(oversample * n) for n in (lmax + 1, 2 * lmax + 1, 2 * order + 1)
    )
    grid = Grid.gaussian(n_beta, next_fast_len(n_alpha))
    return Basis(grid, lmax, range(-order, order + 1), max(next_fast_len(n_gamma), least_gamma))


class SO3Transform(Transform):
    """Between values ``[..., beta, alpha, gamma]`` and ``c[..., l, m + lmax, n + order]``.

    ``x(alpha, beta, gamma) = sum of c[l, m, n] exp(-i m alpha) d^l_mn(beta) exp(-i n gamma)``

    Parameters
    ----------
    lmax
        The largest degree.
    order
        The largest ``|n|``, by default and at most ``lmax``.
    device, dtype
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; ``"float32"`` or ``"float64"``.
    oversample
        How much finer the grid is than exact analysis needs.

    Attributes
    ----------
    alpha, beta, gamma
        The Euler angles of the grid, in radians. ``beta`` is Gaussian.

    Examples
    --------
    >>> group = SO3Transform(lmax=4, order=1)
    >>> group.analysis(np.ones(group.value_shape)).shape
    (5, 9, 3)
    """

    def __init__(
        self,
        lmax: int,
        order: int | None = None,
        device: str = "cpu",
        dtype: str = "float32",
        oversample: float = 1.0,
    ) -> None:
        basis = group_basis(lmax, order, oversample)
        spectrum_shape = (basis.lmax + 1, 2 * basis.lmax + 1, len(basis.columns))
        super().__init__(basis, (*basis.grid.shape, basis.n_gamma), spectrum_shape, device, dtype)
        self.order = basis.columns[-1]
        self.alpha, self.beta = basis.grid.alpha, basis.grid.beta
        self.gamma = 2 * np.pi * np.arange(basis.n_gamma) / basis.n_gamma
