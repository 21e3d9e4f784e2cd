"""Recipes for tables of Wigner's ``d^l_mn(beta)``, in float64. Every sign convention is here.

Up to sign and the mirror ``beta -> pi - beta``, each ``(m, n)`` is an *image* of a *pair*
``M >= N >= 0``. A table stores the pairs alone, and one real product serves all their images.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import parity

MAX_DEGREE = 1799
"""Largest ``lmax``: past it, the recurrence would start below the range of float64."""

HEADROOM = 2.0**960
"""Recurrences run on ``d`` times this, since start values far below 1e-308 can grow to order 1."""


class Images(NamedTuple):
    """Arrays ``[pair, image]`` with ``d^l_mn(beta) = sign * d^l_MN(beta)``.

    Where ``mirrored``, the right side is ``sign * (-1)^l * d^l_MN(pi - beta)``. The places past
    a pair's last image have ``sign == 0``.
    """

    m: np.ndarray
    n: np.ndarray
    sign: np.ndarray
    mirrored: np.ndarray


@dataclass(frozen=True)
class Basis:
    """The functions ``d^l_mn`` on a grid's rings, for ``l <= lmax`` and ``n`` in ``columns``.

    The ``dual`` basis has the quadrature, ``2l + 1`` and the means over the longitudes and the
    ``n_gamma`` values of gamma folded in, so that projecting on it is analysis.
    """

    grid: Grid
    lmax: int
    columns: range
    n_gamma: int = 1
    dual: bool = False

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """``M`` and ``N`` of each stored pair, with ``M``, its lowest degree, ascending."""
        return np.divmod(np.unique(self._pair_keys), self.lmax + 1)

    @cached_property
    def images(self) -> Images:
        """The ``(m, n)`` that each pair serves."""
        m, n = self._slots
        mirrored = m * n < 0
        folded = np.where(mirrored, -n, n)
        negated_or_swapped = (m + folded < 0) ^ (abs(m) < abs(n))
        sign = parity(m * mirrored) * parity((m - n) * negated_or_swapped)
        order = np.argsort(self._pair_keys, kind="stable")
        counts = np.unique(self._pair_keys, return_counts=True)[1]
        present = np.arange(counts.max(initial=1)) < counts[:, None]
        table = np.zeros((4, *present.shape), np.int64)
        table[:, present] = np.stack([m, n, sign, mirrored])[:, order]
        return Images(*table)

    @cached_property
    def size(self) -> int:
        """Number of values in the table, found without building anything large."""
        smaller = np.arange(self.lmax + 1)
        wanted = np.isin(smaller, np.abs(self.columns))
        pairs = np.where(wanted, smaller + 1, np.cumsum(wanted))
        return int(pairs @ (self.lmax + 1 - smaller)) * self.grid.n_rings

    @cached_property
    def fold(self) -> np.ndarray:
        """What multiplies ``d[l, ring]`` from the right, indexed by the parity of ``M + N``.

        It is a diagonal ``[2, ring]`` where that is enough, else ``[2, ring, ring]``.
        """
        if not self.dual:
            return np.ones((2, self.grid.n_rings))
        matrices = np.stack([self.grid.quadrature(0), self.grid.quadrature(1)])
        matrices /= self.grid.shape[1] * self.n_gamma
        return np.einsum("pjj->pj", matrices).copy() if self.grid.kind == "gaussian" else matrices

    @property
    def degree_scale(self) -> np.ndarray:
        """What multiplies each degree of the table."""
        return 2.0 * np.arange(self.lmax + 1) + 1 if self.dual else np.ones(self.lmax + 1)

    @cached_property
    def _slots(self) -> tuple[np.ndarray, np.ndarray]:
        columns = np.array([n for n in self.columns if abs(n) <= self.lmax], np.int64)
        m, n = np.meshgrid(np.arange(-self.lmax, self.lmax + 1), columns, indexing="ij")
        return m.ravel(), n.ravel()

    @cached_property
    def _pair_keys(self) -> np.ndarray:
        m, n = np.abs(self._slots)
        return np.maximum(m, n) * (self.lmax + 1) + np.minimum(m, n)


def check_degree(lmax: int) -> int:
    """Refuse a degree that is no integer from 0 to ``MAX_DEGREE``."""
    if not isinstance(lmax, int | np.integer) or not 0 <= lmax <= MAX_DEGREE:
        raise InputError(f"lmax must be an integer from 0 to {MAX_DEGREE}, not {lmax!r}")
    return int(lmax)


def start_values(m: np.ndarray, n: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """``HEADROOM * d^m_mn(beta)`` as ``[pair, beta]``, for pairs ``m >= n >= 0``."""
    binomials = map(math.comb, (2 * m).tolist(), (m + n).tolist())
    log_binomial = np.array([math.log2(binomial) for binomial in binomials])
    with np.errstate(divide="ignore"):
        halves = np.log2([np.sin((np.pi - beta) / 2), np.sin(beta / 2)]).clip(-1e4)
    exponent = log_binomial[:, None] / 2 + np.outer(m + n, halves[0]) + np.outer(m - n, halves[1])
    # The headroom joins the whole part of the exponent, where it costs no digits.
    whole = np.floor(exponent).clip(-1900)
    fraction = np.where(whole > -1900, np.exp2((exponent - whole).clip(0)), 0)
    scaled = np.ldexp(fraction, whole.astype(np.int32) + int(math.log2(HEADROOM)))
    return parity(m - n)[:, None] * scaled


def recurrence(l: np.ndarray | int, m: np.ndarray, n: np.ndarray) -> np.ndarray:
    """``(a, b, c)`` of ``d^(l+1) = (a cos(beta) - b) d^l - c d^(l-1)``, for ``l >= m >= n``."""
    degree = np.maximum(l, m).astype(float)
    here = np.sqrt((degree**2 - m**2) * (degree**2 - n**2))
    above = np.sqrt(((degree + 1) ** 2 - m**2) * ((degree + 1) ** 2 - n**2))
    below = np.maximum(degree, 1) * above
    steps = (degree + 1) * (2 * degree + 1) / above, (2 * degree + 1) * m * n / below
    return np.stack([*steps, (degree + 1) * here / below])


def right_angle_matrices(lmax: int) -> Iterator[np.ndarray]:
    """``d^l(pi / 2)`` as ``[m + l, n + l]``, for ``l`` from 0 to ``lmax``."""
    m, n = np.tril_indices(lmax + 1)
    start = start_values(m, n, np.array([np.pi / 2]))[:, 0]
    previous, current = np.zeros((2, m.size))
    for l in range(lmax + 1):
        begun = slice((l + 1) * (l + 2) // 2)
        current[begun][-l - 1 :] = start[begun][-l - 1 :]
        lower = np.zeros((l + 1, l + 1))
        lower[m[begun], n[begun]] = current[begun] / HEADROOM
        signs = parity(np.arange(l + 1))
        quarter = lower + np.tril(lower, -1).T * np.outer(signs, signs)
        half = np.hstack([(parity(l) * signs)[:, None] * quarter[:, :0:-1], quarter])
        yield np.vstack([parity(np.arange(2 * l + 1)) * half[:0:-1], half])
        _, b, c = recurrence(l, m[begun], n[begun])
        previous[begun] = -b * current[begun] - c * previous[begun]
        previous, current = current, previous


@lru_cache(maxsize=4)
def right_angle_recurrence(lmax: int) -> tuple[np.ndarray, np.ndarray]:
    """``edge[l, n]`` and ``ladder[l, m]``, which give the rows of one ``d^l(pi / 2)`` in turn.

    ``edge = HEADROOM d_ln``, and ``ladder[m - 1] d_(m-1)n = 2 n d_mn - ladder[m] d_(m+1)n``, for
    ``m, n >= 0``. That runs from the tiny entries to the large ones, so it is stable.
    """
    l, n = np.ogrid[: lmax + 1, : lmax + 1]
    ratios = np.where(n < l, -np.sqrt((l + n + 1) / (l - n).clip(1)), 1)
    ratios[:, -1:] = np.ldexp(HEADROOM, -l)
    edge = np.tril(np.cumprod(ratios[:, ::-1], axis=1)[:, ::-1])
    return edge, np.sqrt(((l - n) * (l + n + 1)).clip(0))
