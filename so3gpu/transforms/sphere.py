"""Spin-weighted harmonic transforms on any supported grid."""

from dataclasses import replace

import numpy as np

from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import Array
from so3gpu.transforms.base import Transform
from so3gpu.wigner import Basis, check_degree


class SphereTransform(Transform):
    """Between values ``[..., latitude, longitude]`` and spectra ``c[..., l, m + lmax]``.

    ``x(beta, alpha) = sum of c[l, m] exp(-i m alpha) d^l_(m, spin)(beta)``

    Scales finer than ``lmax`` that the grid resolves are projected out, not aliased.

    Parameters
    ----------
    grid
        The grid, in the data's own order.
    lmax
        The largest degree, by default ``grid.lmax``.
    spin
        0 for a scalar, 1 for the values ``-v + i u`` of a vector, or any other integer.
    device, dtype
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; ``"float32"`` or ``"float64"``.

    Examples
    --------
    >>> grid = Grid.equiangular(19)
    >>> height = np.cos(grid.beta)[:, None] * np.ones(grid.shape)
    >>> c = SphereTransform(grid, lmax=3).analysis(height)
    >>> round(float(c[1, 3].real), 5)
    1.0
    """

    def __init__(
        self,
        grid: Grid,
        lmax: int | None = None,
        spin: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        lmax = check_degree(grid.lmax if lmax is None else lmax)
        if lmax > grid.lmax:
            raise InputError(
                f"lmax {lmax} is above {grid.lmax}, the largest degree that this "
                f"{grid.shape[0]} x {grid.shape[1]} grid resolves: lower lmax"
            )
        if not isinstance(spin, int | np.integer) or abs(spin) > lmax:
            raise InputError(f"the spin must be an integer from -{lmax} to {lmax}, not {spin!r}")
        self.grid, self.spin = grid, int(spin)
        # Whole steps of the origin only reorder the columns. What is left is a phase.
        n_alpha = grid.shape[1]
        steps = round(grid.origin * n_alpha / 360)
        columns = tuple((column + steps) % n_alpha for column in grid.columns)
        basis = Basis(replace(grid, columns=columns, origin=0.0), lmax, range(spin, spin + 1))
        super().__init__(basis, grid.shape, (lmax + 1, 2 * lmax + 1), device, dtype)
        rest = np.radians(grid.origin - steps * 360 / n_alpha)
        phases = np.exp(-1j * rest * np.arange(-lmax, lmax + 1))
        self._phases = self.backend.asarray(phases) if rest else None

    def _turn(self, c: Array, adjoint: bool) -> Array:
        if self._phases is None:
            return c
        if not adjoint:
            return c * self._phases
        c *= self._phases.conj()
        return c
