"""Sums over pairs, from which the scores of one forecast of one field follow."""

from typing import Any

import numpy as np

from so3gpu.backends import Backend
from so3gpu.grid import Grid
from so3gpu.losses import area_weights
from so3gpu.spectrum import Array, lmax_of, to_vector


class Tally:
    """Area-weighted errors over the valid points. Fields come as departures from climatology."""

    def __init__(self, grid: Grid, valid: np.ndarray, spin: int, backend: Backend) -> None:
        self.grid, self.valid, self.spin, self.backend = grid, valid, spin, backend
        self.pairs, self._rows = 0, np.zeros((2, grid.shape[0]))
        self._bias, self._correlation = 0j, 0.0
        # The weight of one point of each row.
        self._weights = area_weights(grid, valid).max(axis=1)

    def add(self, forecast: Array, truth: Array) -> None:
        """Count values ``[pair, latitude, longitude]``, which are zero where not valid."""
        error = forecast - truth
        length = abs(error)
        product = (forecast.conj() * truth).real
        terms = (
            length**2,
            length,
            error.real,
            error.imag,
            product,
            abs(forecast) ** 2,
            abs(truth) ** 2,
        )
        rows = self.backend.to_host(self.backend.xp.stack([x.sum(axis=-1) for x in terms]))
        *_, real, imaginary, product, own, other = rows.astype(float) @ self._weights
        self.pairs += len(error)
        self._rows += rows[:2].sum(axis=1, dtype=float)
        self._bias += complex(real.sum(), imaginary.sum())
        with np.errstate(invalid="ignore", divide="ignore"):
            self._correlation += (product / np.sqrt(own * other)).sum()

    def scores(self) -> dict[str, Any]:
        """``rmse``, ``distance``, ``paper_distance``, ``acc`` and ``bias``.

        The anomaly correlation of climatology is NaN. A vector's bias is ``[east, north]``.
        """
        squares, lengths = self._rows / self.pairs
        bias = self._bias / self.pairs
        return {
            "rmse": float(np.sqrt(squares @ self._weights)),
            "distance": float(lengths @ self._weights),
            "paper_distance": float(lengths @ np.sin(self.grid.beta) / self.valid.sum()),
            "acc": float(self._correlation / self.pairs),
            "bias": list(to_vector(bias)) if self.spin else bias.real,
        }

    def rmse_by_latitude(self) -> np.ndarray:
        """For each row of the grid, or NaN where it has no valid point."""
        with np.errstate(invalid="ignore"):
            return np.sqrt(self._rows[0] / (self.pairs * self.valid.sum(axis=1)))


def degree_power(c: Array, backend: Backend) -> np.ndarray:
    """Each degree's part ``[..., l]`` of the area mean of the squared length."""
    power = backend.to_host((abs(c) ** 2).sum(axis=-1))
    return power / (2.0 * np.arange(lmax_of(c) + 1) + 1)
