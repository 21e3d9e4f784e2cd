"""Product grids in the Euler angles, and the weights that integrate on them."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len
from scipy.spatial.transform import Rotation


class EulerGrid(NamedTuple):
    """Points ``[beta, alpha, gamma]`` of SO(3). Its first two axes are a grid on the sphere.

    ``alpha`` and ``gamma`` are equally spaced. ``weights`` belong to ``beta`` and sum to 1.
    """

    beta: np.ndarray
    alpha: np.ndarray
    gamma: np.ndarray
    weights: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        """Numbers of values of ``beta``, ``alpha`` and ``gamma``."""
        return self.beta.size, self.alpha.size, self.gamma.size

    @property
    def rotations(self) -> Rotation:
        """Every point as a rotation, in one flat list."""
        beta, alpha, gamma = np.meshgrid(self.beta, self.alpha, self.gamma, indexing="ij")
        return Rotation.from_euler("ZYZ", np.stack([alpha, beta, gamma], axis=-1).reshape(-1, 3))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Haar integral of ``values[..., beta, alpha, gamma]``."""
        return values.mean(axis=(-2, -1)) @ self.weights


def circle(n: int) -> np.ndarray:
    """``n`` equally spaced angles from 0."""
    return 2 * np.pi * np.arange(n) / n


def gauss_grid(n_beta: int, n_alpha: int, n_gamma: int = 1) -> EulerGrid:
    """Gauss-Legendre rings from north to south.

    Analysis on it is exact if ``n_beta > lmax``, ``n_alpha > 2 lmax`` and ``n_gamma > 2 order``.
    """
    nodes, weights = np.polynomial.legendre.leggauss(n_beta)
    return EulerGrid(np.arccos(-nodes), circle(n_alpha), circle(n_gamma), weights / 2)


def layer_grid(lmax: int, order: int, oversample: float = 1.0) -> EulerGrid:
    """The grid on which a layer samples its activation."""
    return gauss_grid(
        ceil(oversample * (lmax + 1)),
        next_fast_len(ceil(oversample * (2 * lmax + 1))),
        max(next_fast_len(ceil(oversample * (2 * order + 1))), 16),
    )
