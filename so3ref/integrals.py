"""Convolutions and smoothing as the integrals that define them.

A signal here is any function from a list of rotations to one complex value for each. Nothing in
this module knows about Wigner matrices, so it can judge the formulas in coefficients.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from so3ref.quadrature import EulerGrid, circle

Signal = Callable[[Rotation], np.ndarray]


def left_translate(x: Signal, by: Rotation) -> Signal:
    """``(l_B x)(A) = x(B^-1 A)``."""
    return lambda at: x(by.inv() * at)


def right_translate(x: Signal, by: Rotation) -> Signal:
    """``(r_B x)(A) = x(A B^-1)``."""
    return lambda at: x(at * by.inv())


def inner_product(x: Signal, y: Signal, grid: EulerGrid) -> complex:
    """``<x, y>``, the Haar integral of ``x conj(y)``."""
    points = grid.rotations
    return complex(grid.mean((x(points) * y(points).conj()).reshape(grid.shape)))


def left_convolution_integral(x: Signal, psi: Signal, grid: EulerGrid) -> Signal:
    """``y(A) = <x, l_A psi>``."""
    return lambda at: np.array([inner_product(x, left_translate(psi, A), grid) for A in at])


def right_covariance_integral(x: Signal, psi: Signal, grid: EulerGrid) -> Signal:
    """``y(A) = <x, r_A psi>``."""
    return lambda at: np.array([inner_product(x, right_translate(psi, A), grid) for A in at])


def smoothing_integral(x: Signal, spin: int, n_points: int) -> Signal:
    """``(S_q x)(A)``, the mean of ``exp(i q t) x(A Z(t))`` over ``n_points`` angles ``t``."""

    def smoothed(at: Rotation) -> np.ndarray:
        turns = [(t, Rotation.from_euler("Z", t)) for t in circle(n_points)]
        return np.mean([np.exp(1j * spin * t) * x(at * Z) for t, Z in turns], axis=0)

    return smoothed
