"""Global latitude-longitude grids, and the quadrature that makes analysis on them exact."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from so3gpu.errors import InputError

# Files round their coordinates. Within this share of a grid step, a point is taken as on the grid.
_TOLERANCE = 0.02
_REMEDY = "regrid the data to a global regular or Gaussian grid, for example with `cdo remapcon`"


@dataclass(frozen=True)
class Grid:
    """Rings of latitude with equally spaced longitudes, in the order that the data has them.

    Build one with :meth:`from_coords`, :meth:`gaussian` or :meth:`equiangular`.

    Attributes
    ----------
    kind
        ``"gaussian"``, ``"poles"`` (equiangular from pole to pole, where the rows at the poles
        may be left out) or ``"centred"`` (equiangular and cell-centred).
    n_rings
        Rings of the complete grid of that kind, which are numbered from the north.
    rows
        The ring of each row of the data.
    columns
        The place of each column of the data, in steps east of ``origin``.
    origin
        Longitude of the first column, in degrees.

    Examples
    --------
    >>> Grid.from_coords(np.linspace(90, -90, 181), np.arange(360)).lmax
    179
    """

    kind: str
    n_rings: int
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    origin: float = 0.0

    @classmethod
    def from_coords(cls, latitude: ArrayLike, longitude: ArrayLike) -> Grid:
        """Recognise a global grid from its coordinates in degrees, in any order."""
        latitude, longitude = _axis(latitude, "latitude"), _axis(longitude, "longitude")
        kind, n_rings, rows = _match_rings(latitude)
        return cls(kind, n_rings, rows, _match_columns(longitude), float(longitude[0]))

    @classmethod
    def gaussian(cls, n_latitude: int, n_longitude: int | None = None) -> Grid:
        """Gauss-Legendre rings from north to south, by default with twice as many longitudes."""
        return cls._complete("gaussian", n_latitude, n_longitude)

    @classmethod
    def equiangular(
        cls, n_latitude: int, n_longitude: int | None = None, poles: bool = True
    ) -> Grid:
        """Equally spaced rings from north to south, with both poles or cell-centred."""
        return cls._complete("poles" if poles else "centred", n_latitude, n_longitude)

    @classmethod
    def _complete(cls, kind: str, n_latitude: int, n_longitude: int | None) -> Grid:
        bands = n_latitude - (kind == "poles")
        n_longitude = 2 * bands if n_longitude is None else n_longitude
        if not all(isinstance(n, int | np.integer) and n > 0 for n in (bands, n_longitude)):
            raise InputError(
                "a grid needs whole numbers of latitudes and longitudes, at least 1 (2 with "
                f"poles), not {n_latitude} x {n_longitude}"
            )
        return cls(kind, n_latitude, tuple(range(n_latitude)), tuple(range(n_longitude)))

    def __repr__(self) -> str:
        return f"Grid({self.kind}, {self.shape[0]} x {self.shape[1]}, lmax={self.lmax})"

    @property
    def shape(self) -> tuple[int, int]:
        """Numbers of latitudes and longitudes."""
        return len(self.rows), len(self.columns)

    @property
    def lmax(self) -> int:
        """Largest degree that analysis on this grid recovers exactly."""
        rings = self.n_rings - (2 if self.kind == "poles" else 1)
        if self._lacks_pole:
            rings -= 1
        return min(rings, (len(self.columns) - 1) // 2)

    @property
    def beta(self) -> np.ndarray:
        """Colatitude of each row, in radians."""
        return self.ring_beta[list(self.rows)]

    @property
    def alpha(self) -> np.ndarray:
        """Longitude of each column, in radians."""
        return np.radians(self.longitude)

    @property
    def latitude(self) -> np.ndarray:
        """Latitude of each row, in degrees."""
        return np.round(90 - np.degrees(self.beta), 13) + 0.0

    @property
    def longitude(self) -> np.ndarray:
        """Longitude of each column, in degrees east, within one turn from ``origin``."""
        return self.origin + np.array(self.columns) * 360 / len(self.columns)

    @property
    def ring_beta(self) -> np.ndarray:
        """Colatitudes of the complete grid, north to south and symmetric about the equator."""
        return _colatitudes(self.kind, self.n_rings)

    @cached_property
    def area_weights(self) -> np.ndarray:
        """Share of the sphere's area that belongs to each row. The weights sum to 1."""
        if self.kind == "gaussian":
            return gauss_legendre(self.n_rings)[1][list(self.rows)]
        half_step = (self.ring_beta[1] - self.ring_beta[0]) / 2 if self.n_rings > 1 else np.pi / 2
        north, south = np.clip([self.beta - half_step, self.beta + half_step], 0, np.pi)
        bands = np.cos(north) - np.cos(south)
        return bands / bands.sum()

    def quadrature(self, parity: int) -> np.ndarray:
        """Matrix ``Q`` over the complete rings with ``f @ Q @ g`` the area mean of ``f g``.

        A longitudinal wave ``m`` of a spin-``p`` field is a cosine series in colatitude if
        ``parity = (m + p) % 2`` is 0, and a sine series otherwise. ``Q`` interpolates both
        factors as such series and integrates their product exactly, which reaches twice the
        degree that any diagonal weights on equiangular rings do.
        """
        if self.kind == "gaussian":
            return np.diag(gauss_legendre(self.n_rings)[1])
        used = np.arange(self.n_rings)
        if self.kind == "poles" and (parity or self._lacks_pole):
            used = used[1:-1]
        wave, orders = (np.sin if parity else np.cos), np.arange(used.size) + parity
        nodes, weights = gauss_legendre(self.n_rings + 1)
        interpolation = np.zeros((self.n_rings, nodes.size))
        interpolation[used] = np.linalg.solve(
            wave(np.outer(orders, self.ring_beta[used])), wave(np.outer(orders, nodes))
        )
        return (interpolation * weights) @ interpolation.T

    @property
    def _lacks_pole(self) -> bool:
        return len(self.rows) < self.n_rings


@cache
def gauss_legendre(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Colatitudes from north to south, and weights that sum to 1.

    Newton's method on the cosine series of the Legendre polynomial works in the angle itself,
    which keeps the digits near the poles that library routines lose in ``cos(beta)``.
    """
    k = np.arange(n + 1)
    central = np.cumprod(np.append(1.0, 1 - 0.5 / k[1:]))
    series, orders = central * central[::-1], n - 2 * k
    north = np.pi * (k[: (n + 1) // 2] + 0.75) / (n + 0.5)
    for _ in range(6):
        angles = np.outer(north, orders)
        slope = -(np.sin(angles) * (orders * series)).sum(axis=1)
        north -= (np.cos(angles) * series).sum(axis=1) / slope
    beta = np.append(north, np.pi - north[: n // 2][::-1])
    weights = np.append(slope, slope[: n // 2][::-1]) ** -2.0
    beta.flags.writeable = weights.flags.writeable = False
    return beta, weights


def _colatitudes(kind: str, n: int) -> np.ndarray:
    if kind == "gaussian":
        return gauss_legendre(n)[0]
    return np.linspace(0, np.pi, n) if kind == "poles" else (np.arange(n) + 0.5) * np.pi / n


def _axis(values: ArrayLike, name: str) -> np.ndarray:
    axis = np.asarray(values, dtype=float)
    if axis.ndim != 1 or axis.size == 0 or not np.isfinite(axis).all():
        raise InputError(
            f"{name} must be one finite value for each row or column, not an array of shape "
            f"{axis.shape}: {_REMEDY}"
        )
    return axis


def _match_rings(latitude: np.ndarray) -> tuple[str, int, tuple[int, ...]]:
    """The kind of grid nearest to these latitudes, its ring count, and the ring of each row."""
    n, beta = latitude.size, np.radians(90 - latitude)
    # Each candidate is a kind, its rings, and the first ring that the data has.
    candidates = [("centred", n, 0), ("poles", n + 2, 1), ("poles", n + 1, 0), ("poles", n + 1, 1)]
    candidates += [("poles", n, 0)] * (n > 1)
    if n < 10_000:  # A longer axis is a list of points, and its Gaussian nodes would be slow.
        candidates.insert(0, ("gaussian", n, 0))
    misfits = [
        np.abs(np.sort(beta) - _colatitudes(kind, rings)[first : first + n]).max()
        for kind, rings, first in candidates
    ]
    if min(misfits) > _TOLERANCE * np.pi / n:
        reaches_poles = max(beta.min(), np.pi - beta.max()) < 1.5 * np.pi / n
        cause = "are neither equally spaced nor Gaussian" if reaches_poles else "are regional"
        raise InputError(
            f"the {n} latitudes from {latitude.min():g} to {latitude.max():g} {cause}, and the "
            f"transforms need a global grid: use global data, or {_REMEDY}"
        )
    kind, rings, first = candidates[int(np.argmin(misfits))]
    return kind, rings, tuple((first + np.argsort(np.argsort(beta))).tolist())


def _match_columns(longitude: np.ndarray) -> tuple[int, ...]:
    n = longitude.size
    steps = (longitude - longitude[0]) * n / 360
    columns = np.rint(steps).astype(int) % n
    if np.abs(steps - np.rint(steps)).max() <= _TOLERANCE and np.unique(columns).size == n:
        return tuple(columns.tolist())
    if np.unique(np.round(longitude % 360, 4) % 360).size < n:
        raise InputError("a meridian appears twice among the longitudes: drop the repeated column")
    raise InputError(
        f"the {n} longitudes from {longitude.min():g} to {longitude.max():g} are regional or "
        f"unevenly spaced, and the transforms need a global grid: use global data, or {_REMEDY}"
    )
